"""The defaults of a robot task that depend on its other keys."""

from collections.abc import Mapping, Sequence
from typing import Any

from bn_controller.coupling import Coupling
from bn_controller.search.algorithms.registry import ALGORITHMS
from bn_trainer.schema.default_coupling import DEFAULT_SPEED, build_default_coupling
from bn_trainer.schema.robot_settings import Stage
from bn_trainer.schema.task import NetworkSettings
from bn_trainer.schema.variants import Variant
from epuck_sim.sensors.ground import CENTRE_GROUND_SENSOR

MIN_HIDDEN_NODES = 6  # with tables, if `network.nodes` is omitted
MAX_COUPLED_NODES = 52  # with rules, whose masks hold these and 11 registers in 63 bits
TABLE_K, RULE_BIAS = 3, "chaotic"  # with rules, for the nodes that are searched as tables
TABLE_SEARCH_KEYS = [k for k in ALGORITHMS["auto"].method.schema.model_fields if k != "patience"]

_MAX_RULE_NODES, _MAX_RULE_K = 64, 12
_LED_STAGE_NODES = 16
_RULE_BUDGET, _EPISODE_BUDGET = 300_000, 10_000


def fill_genome_defaults(data: dict[str, Any], has_score: bool = False) -> dict[str, Any]:
    """Set `auto.genome` in an unparsed task, and the defaults of rules."""
    search, auto, network = (data.get(key, {}) for key in ("search", "auto", "network"))
    if not all(isinstance(section, Mapping) for section in (search, auto, network)):
        return data  # the schema reports it
    if search.get("algorithm", "auto") != "auto" or auto.get("stages"):
        return data
    has_table_settings = (
        "k" in network
        or network.get("bias", RULE_BIAS) != RULE_BIAS
        or any(search.get(key) is not None for key in TABLE_SEARCH_KEYS)
    )
    default_genome = "tables" if "coupling" in data and has_table_settings else "rules"
    if (auto.get("genome") or default_genome) != "rules":
        return data
    nodes = network.get("nodes", _MAX_RULE_NODES)
    k = min(_MAX_RULE_K, nodes - 1) if isinstance(nodes, int) else _MAX_RULE_K
    network = {"nodes": nodes, "k": k, "bias": RULE_BIAS, **network}
    if isinstance(budgets := search.get("budgets", {}), Mapping):
        budget = _EPISODE_BUDGET if has_score else _RULE_BUDGET
        search = {**search, "budgets": {"auto": budget, **budgets}}
    return data | {"auto": {**auto, "genome": "rules"}, "network": network, "search": search}


def build_offered_coupling(
    variants: Sequence[Variant], robot_count: int, speed: float | None
) -> Coupling:
    """The default coupling for the arenas and objectives of all `variants`."""
    arenas = [variant.arena for variant in variants]
    colours = {colour for arena in arenas for colour, _ in arena.markings}
    colours |= {colour for arena in arenas if arena.stripes for colour in arena.stripes.colours}
    return build_default_coupling(
        has_solids=any(arena.max_solid_count for arena in arenas) or robot_count > 1,
        has_lamps=any(arena.lamps for arena in arenas),
        floor=arenas[0].floor,
        colours=frozenset(colours | {arena.floor for arena in arenas}),
        has_leds=any(variant.objective.led_rule for variant in variants),
        is_swarm=robot_count > 1,
        speed=speed or DEFAULT_SPEED,
    )


def derive_led_stages(
    coupling: Coupling, terms: Sequence[str], network: NetworkSettings
) -> tuple[Stage, ...]:
    """LEDs do not move the robot, so `led_rule` can be met after the wheels are trained."""
    wheels = tuple(name for name, output in coupling.outputs.items() if not output.leds)
    leds = tuple(name for name in coupling.outputs if name not in wheels)
    inputs = tuple(
        name
        for name, entry in coupling.inputs.items()
        if entry.sense == "ground" and CENTRE_GROUND_SENSOR in entry.sensors
    )
    node_count = min(network.nodes - len(coupling.inputs) - len(wheels), _LED_STAGE_NODES)
    if not (leds and inputs) or node_count < max(len(leds), TABLE_K):
        return ()
    signal = Stage(
        name="signal", inputs=inputs, outputs=leds, nodes=node_count, terms=("led_rule",)
    )
    if not wheels:
        return (signal,)
    return Stage(name="drive", inputs=(*coupling.inputs,), outputs=wheels, terms=(*terms,)), signal
