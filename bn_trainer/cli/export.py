"""`bn-epuck export`: a network in another tool's format."""

from pathlib import Path
from typing import Annotated

import typer

from bn_trainer.cli.output import stderr, write_output_file
from bn_trainer.cli.parameters import Force, NetworkPath

# A format's name is also its files' suffix.
FORMATS = "bnet", "c", "dot", "sbml"


def export(
    source: NetworkPath,
    output_format: Annotated[
        str | None,
        typer.Option("--format", help=f"{', '.join(FORMATS)}. By default, the suffix of --out."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The file to write. By default, print.")] = None,
    force: Force = False,
) -> None:
    """Write a network in another tool's format."""
    from bn_controller.common.schema import InputError, format_unknown_name

    if force and out is None:
        raise InputError("--force: has no effect without --out; remove it")
    output_format = (output_format or (out.suffix[1:] if out else "")).lower()
    if not output_format:
        raise InputError(f"--format: missing; use one of: {', '.join(FORMATS)}")
    if output_format not in FORMATS:
        raise InputError(f"--format: {format_unknown_name('format', output_format, FORMATS)}")
    text = _format_network(source, output_format)
    if out is None:
        print(text, end="")
    else:
        write_output_file(out, text.encode(), force)
        stderr.print(f"wrote {out}", soft_wrap=True)


def _format_network(source: Path, output_format: str) -> str:
    from bn_controller import Controller, InputError
    from bn_controller.bnet import get_network, load_network_file, to_bnet
    from bn_controller.dot import to_dot

    model = load_network_file(source)
    controller = model if isinstance(model, Controller) else None
    if output_format == "bnet":
        return to_bnet(get_network(model))
    if output_format == "dot":
        return to_dot(get_network(model), controller.coupling if controller else None)
    if output_format == "sbml":
        from bn_controller.sbml import to_sbml

        return to_sbml(get_network(model))
    if not controller:
        raise InputError(f"{source}: a network alone has no sensors or wheels; give a controller")
    from bn_trainer.export.c_source import generate_c_source

    return generate_c_source(controller)
