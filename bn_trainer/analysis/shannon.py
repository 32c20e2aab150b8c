"""A node's function in another algebra, built by Shannon expansion."""

from collections.abc import Callable, Sequence

from bn_controller.network import Diagram, Rule


def expand_rule[T](
    rule: Rule | Diagram, operands: Sequence[T], select: Callable[[T, T, T], T], false: T, true: T
) -> T:
    """Apply `rule` to `operands`, given `select(condition, if_true, if_false)`."""
    if isinstance(rule, Diagram):
        values = [false, true]
        for position, low, high in rule.vertices[2:]:
            values.append(select(operands[position], values[high], values[low]))
        return values[len(rule.vertices) - 1]
    subtables = {"0": false, "1": true}

    def expand_table(table: str) -> T:
        if table not in subtables:
            half = len(table) // 2
            low, high = expand_table(table[:half]), expand_table(table[half:])
            subtables[table] = select(operands[-half.bit_length()], high, low)
        return subtables[table]

    return expand_table(rule.table)
