"""Names for hidden nodes, from the inputs that set them."""

from collections.abc import Collection, Mapping

from bn_controller.coupling import Coupling
from bn_controller.network import Rule
from bn_trainer.automata.conditions import list_products

_MAX_STEM_LENGTH = 40


def name_hidden_nodes(
    rules: Mapping[str, Rule], coupling: Coupling, taken_names: Collection[str]
) -> dict[str, Rule]:
    """A node that holds its value is `seen_<input>`, and any other `after_<input>`.

    One that `seen_<input>` sets together with a later event is `passed_<input>`. A node
    keeps its name unless one literal, or either of two inputs, is in each product that sets it.
    """
    coupled_names = {*coupling.inputs, *coupling.outputs}
    stems: dict[str, str] = {}
    for name in [name for name in rules if name not in coupled_names] * 2:  # `passed` needs two
        stems[name] = _derive_name(name, rules[name], coupling, stems)
    used_names, new_names = {*taken_names, *coupled_names, *rules}, {}
    for name, stem in stems.items():
        if stem:
            candidates = stem, *(f"{stem}_{number}" for number in range(2, len(used_names) + 2))
            new_names[name] = next(n for n in candidates if n == name or n not in used_names)
            used_names.add(new_names[name])
    return {
        new_names.get(name, name): Rule(tuple(new_names.get(n, n) for n in inputs), table)
        for name, (inputs, table) in rules.items()
    }


def _derive_name(name: str, rule: Rule, coupling: Coupling, stems: Mapping[str, str]) -> str:
    prefix, causes, earlier_causes = "after", set(), set[str]()
    for product in list_products(rule.table):
        literals = {rule.inputs[position]: value for position, value in product}
        if literals.get(name):
            prefix = "seen"
            continue
        # An input is the best cause, and then a literal without negation.
        ranked_sources = sorted(
            (source in coupling.outputs, format_literal(source, value).startswith("not_"), source)
            for source, value in literals.items()
            if source in coupling.inputs or source in coupling.outputs
        )
        if not ranked_sources:
            return ""
        source = ranked_sources[0][-1]
        causes.add(format_literal(source, literals[source]))
        latches = (stems.get(other, "") for other in literals if literals[other])
        earlier_causes |= {stem.removeprefix("seen_") for stem in latches if stem[:5] == "seen_"}
    if not (len(causes) == 1 or (len(causes) == 2 and causes <= coupling.inputs.keys())):
        return ""
    if prefix == "seen" and len(causes) == len(earlier_causes) == 1 and causes != earlier_causes:
        prefix, causes = "passed", earlier_causes
    return f"{prefix}_{'_or_'.join(sorted(causes))[:_MAX_STEM_LENGTH]}"


def format_literal(name: str, value: int) -> str:
    if value:
        return name
    return name.removeprefix("not_") if name.startswith("not_") else f"not_{name}"
