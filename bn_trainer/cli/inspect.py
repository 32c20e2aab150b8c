"""`bn-epuck inspect`: the dynamics of a network."""

import io
import sys
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Column, Table

from bn_trainer.cli.output import print_json, stderr, stdout, write_output_file
from bn_trainer.cli.parameters import Force, Json, NetworkPath

_MAX_ROWS = 16


def inspect(
    source: NetworkPath,
    pin: Annotated[
        list[str] | None, typer.Option(help="NODE=0 or NODE=1: make that node's rule a constant.")
    ] = None,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Enumerate all states, of up to 30 free nodes.")
    ] = False,
    samples: Annotated[
        int | None, typer.Option(help="Sample this many start states, at any size.")
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(
            help="Count a controller's states over this many unseen trials.",
            show_default="its training trials",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of all random sampling.")] = 0,
    plots: Annotated[
        Path | None,
        typer.Option(help="A directory for the state graph, space-time diagram and Derrida plot."),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Show a network's attractors, basins, transients, sensitivity and regime."""
    from bn_controller import InputError
    from bn_controller.bnet import get_network, load_network_file
    from bn_trainer.analysis import dynamics
    from bn_trainer.api import inspection

    if force and not plots:
        raise InputError("--force: has no effect without --plots; remove it")
    if seed and exhaustive and not plots and trials is None:
        raise InputError("--seed: has no effect with --exhaustive; remove it")
    pinned_values: dict[str, int] = {}
    for setting in pin or []:
        name, _, value = (part.strip() for part in setting.rpartition("="))
        if not name or value not in ("0", "1"):
            raise InputError(f"--pin: expected NODE=0 or NODE=1, not '{setting}'")
        if pinned_values.setdefault(name, int(value)) != int(value):
            raise InputError(f"--pin: '{name}' is pinned to both 0 and 1; keep one")
    model = load_network_file(source)
    summary = inspection.inspect(
        model, pin=pinned_values, exhaustive=exhaustive, samples=samples, trials=trials, seed=seed
    )
    if plots:
        from bn_trainer.analysis.plots import derrida_plot, plot_space_time, plot_state_graph

        network = dynamics.pin_nodes(get_network(model), pinned_values)
        for name, figure in {
            "state_graph.png": plot_state_graph(network, seed),
            "space_time.png": plot_space_time(network, seed=seed),
            "derrida.png": derrida_plot(network),
        }.items():
            figure.savefig(image := io.BytesIO(), format="png", dpi=120)
            write_output_file(plots / name, image.getvalue(), force)
            stderr.print(f"wrote {plots / name}", soft_wrap=True)
    sys.set_int_max_str_digits(0)  # a count of fixed points can have 20,000 digits
    if json:
        print_json(summary)
    else:
        _print_summary(summary)


def _print_summary(summary: dict[str, Any]) -> None:
    count, node_count, start_count = summary["attractor_count"], summary["nodes"], summary["starts"]
    fields = {"nodes": f"{node_count:,}"}
    fixed_point_count = summary["fixed_point_count"]
    is_exhaustive = summary["method"] == "exhaustive"
    if is_exhaustive:
        fields["attractors"] = f"{count:,}, exhaustive over all {start_count:,} states"
        if clamped_count := len(summary["clamped"]):
            fields["attractors"] += f" of the {node_count - clamped_count} non-constant nodes"
    else:
        origin = f"sampled from {start_count:,} starts"
        fields["attractors"] = f"{_format_count(count)} found, {origin}; more may exist"
    if fixed_point_count is None:
        fields["fixed points"] = "unknown: the exact search exceeded its size limit"
    else:
        fields["fixed points"] = f"{_format_count(fixed_point_count)}, counted exactly"
    if summary["unresolved"]:
        fields["unresolved"] = f"{summary['unresolved']:,} starts reached the step limit"
    frozen_count, core_size = len(summary["frozen"]), len(summary["frozen_core"])
    if summary["unresolved"] < start_count:
        transients = summary["transients"]
        fields["transients"] = "mean {mean:.2f} steps, longest {longest:,}".format_map(transients)
        fields["frozen nodes"] = (
            f"{frozen_count:,}, of which {core_size:,} have one value on all attractors"
            if is_exhaustive
            else f"{frozen_count:,} on the attractors found"
        )
    if core_size and not is_exhaustive:
        fields["frozen core"] = f"at least {core_size:,} nodes, proved by constant propagation"
    fields["sensitivity"] = f"{summary['sensitivity']:.3f} ({summary['regime']})"
    if summary["pattern_distance"] is not None:
        fields["pattern distance"] = str(summary["pattern_distance"])
    if "visited_states" in summary:
        fields["visited states"] = "{visited_states:,} in {trials:,} trials".format_map(summary)
        fields["entropy"] = f"{summary['entropy']:.3f} bits"
        fields |= {name: f"{summary[name]:.3f}" for name in ("disequilibrium", "complexity")}
    for name, text in fields.items():
        stdout.print(f"{name:<18}{text}", soft_wrap=True)

    rows: list[tuple[str, ...]] = [
        (f"{row['period']:,}", f"{row['basin']:,}", f"{row['share']:.2%}", row["state"])
        for row in summary["attractors"][:_MAX_ROWS]
    ]
    _print_table(("period", "basin", "share", "a state, in node order"), rows, count)
    if per_input := summary.get("per_input"):
        rows = [
            (row["input"], f"{row['attractors']:,}", ", ".join(map(str, row["periods"])))
            for row in per_input[:_MAX_ROWS]
        ]
        heading = "With" if is_exhaustive else "Found with"
        stdout.print(f"\n{heading} constant inputs ({', '.join(summary['inputs'])}):", end="")
        _print_table(("input", "attractors", "periods"), rows, len(per_input))


def _print_table(headings: tuple[str, ...], rows: list[tuple[str, ...]], total_count: int) -> None:
    if not rows:
        return
    columns = (Column(heading, justify="right", no_wrap=True) for heading in headings[:-1])
    table = Table(*columns, headings[-1], box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    stdout.print()
    stdout.print(table)
    if total_count > len(rows):
        stdout.print(f"and {_format_count(total_count - len(rows))} more; see --json")


def _format_count(count: int) -> str:
    return f"{count:,}" if count < 10**40 else f"about {Decimal(count):.3e}"
