"""Random changes to a rule list.

A register is useless until one rule writes it and another reads it, so a move adds both at once.
"""

import itertools
import random
from collections.abc import Callable

from bn_controller.coupling import Coupling, Input
from bn_controller.sensors import MESSAGE_SENSOR, SENSOR_COUNTS, SENSOR_INDICES, SENSOR_TYPES
from bn_trainer.automata.rule_list import (
    PHASE_WIDTH,
    Cube,
    ListRule,
    RuleCompiler,
    RuleList,
    join_masks,
    list_bits,
)

MAX_RULES = 14
_MAX_WHEEL_ACTIONS = 2**10
_TIMER_DURATIONS = 1, 2, 3, 5, 7, 10, 15, 22, 31  # ticks
_FURTHER_MOVE_PROBABILITY = 0.3
_TAXIS_PROBABILITY = 0.25  # of the moves that make an action depend on a register
_ALWAYS = Cube()

type _Rules = list[ListRule]


class RuleMutator:
    def __init__(
        self, coupling: Coupling, compiler: RuleCompiler, seed: int, uses_counters: bool
    ) -> None:
        """Without `uses_counters`, the only registers are the latches."""
        self._compiler, self._random = compiler, random.Random(seed)
        bits = {name: 1 << node for node, name in enumerate(compiler.names)}
        self._signal_bits = [
            bits[name] for name, output in coupling.outputs.items() if not output.wheel
        ]
        self._channels = [  # an output that sends, and an input that counts the messages
            (bits[output_name], bits[name])
            for output_name, output in coupling.outputs.items()
            for name, entry in coupling.inputs.items()
            if output.broadcast
            and (entry.sense, entry.sensors) == ("neighbours", (MESSAGE_SENSOR,))
        ]
        self._events_by_sense = [
            sense_bits
            for sense in ("ground", "ground", "light", "proximity")
            if (sense_bits := [bits[n] for n, e in coupling.inputs.items() if e.sense == sense])
        ]
        self._wheel_mask = compiler.output_mask - sum(self._signal_bits)
        actions = _list_wheel_actions(coupling, bits)
        self._forward_action = actions[max(actions, key=lambda speeds: (min(speeds), sum(speeds)))]
        self._wheel_actions = list(actions.values())
        # Reversing is seldom useful: the rear has the fewest sensors.
        self._action_weights = [1 if sum(speeds) < 0 else 4 for speeds in actions]
        self._mirrored_actions = {
            action: actions.get(speeds[::-1], action) for speeds, action in actions.items()
        }
        inputs = {_get_input_key(entry): bits[name] for name, entry in coupling.inputs.items()}
        self._mirrored_inputs = {
            bits[name]: inputs.get(_get_input_key(entry, mirror=True), bits[name])
            for name, entry in coupling.inputs.items()
        }
        self._inputs_by_sense = [
            sense_bits
            for sense in SENSOR_COUNTS
            if (sense_bits := [bits[n] for n, e in coupling.inputs.items() if e.sense == sense])
        ]
        self._sided_inputs_by_sense = [
            sided_bits
            for sense_bits in self._inputs_by_sense
            if (sided_bits := [bit for bit in sense_bits if self._mirrored_inputs[bit] != bit])
        ]
        self._turns = [a for s, a in actions.items() if s[0] != s[1] and sum(s) >= 0]
        self._moves: dict[Callable[[_Rules], None], float] = {
            self._add_input_rule: 3,
            self._add_taxis: 1,
            self._add_timer: 1.5 * uses_counters,
            self._add_latch: 2,
            self._add_sequence: 1 * uses_counters,
            self._add_register_write: 1,
            self._change_effect: 3,
            self._add_literal: 1.5,
            self._remove_literal: 1,
            self._replace_literal: 2,
            self._move_rule: 1,
            self._remove_rule: 2,
            self._add_signal: 3 * bool(self._channels and self._events_by_sense),
        }

    def create_initial_rules(self) -> RuleList:
        """The last rule has no condition, and stays last. At first it drives straight ahead."""
        return (ListRule(Cube(), self._forward_action),)

    def mutate_rules(self, parent: RuleList) -> RuleList:
        rules, moves, weights = list(parent), list(self._moves), list(self._moves.values())
        while True:
            self._random.choices(moves, weights)[0](rules)
            if self._random.random() >= _FURTHER_MOVE_PROBABILITY:
                break
        rules = self._remove_dead_rules(rules)
        return tuple(rules) if len(rules) <= MAX_RULES else parent

    def _remove_dead_rules(self, rules: _Rules) -> _Rules:
        """Remove the rules that cannot match, are shadowed, or write only unread registers."""
        compiler = self._compiler
        while True:
            set_mask = compiler.input_mask | join_masks(rule.effect.values for rule in rules)
            read_mask = join_masks(rule.condition.mask & ~rule.effect.mask for rule in rules)
            useful_mask = compiler.output_mask | read_mask & set_mask
            live_rules: _Rules = []
            for condition, effect in rules[:-1]:
                is_shadowed = any(
                    earlier.effect.mask == effect.mask and condition.implies(earlier.condition)
                    for earlier in live_rules
                )
                if effect.mask & useful_mask and not (is_shadowed or condition.values & ~set_mask):
                    live_rules.append(ListRule(condition, effect))
            if len(live_rules) == len(rules) - 1:
                return rules
            rules = [*live_rules, rules[-1]]

    def _add_input_rule(self, rules: _Rules, state: Cube = _ALWAYS) -> None:
        """Add a rule for `state`. Half of them come with their mirror image."""
        condition = self._sample_input_literal() if state.mask else self._sample_condition(rules)
        rule = ListRule(condition.merge(state), self._sample_action())
        self._insert_rules(rules, rule, *[self._mirror_rule(rule)] * self._sample_boolean(0.5))

    def _add_taxis(self, rules: _Rules, state: Cube = _ALWAYS) -> None:
        """Steer towards or away from what a pair of inputs senses, with the lowest priority."""
        if self._sided_inputs_by_sense and self._turns:
            bit = self._random.choice(self._random.choice(self._sided_inputs_by_sense))
            rule = ListRule(state.merge(Cube(bit, bit)), self._random.choice(self._turns))
            new_rules = [rule, self._mirror_rule(rule)]
            if state.mask.bit_count() == 1 and self._sample_boolean(0.5):  # else do the opposite
                new_rules += [
                    ListRule(c.merge(state.negate_literals()), self._mirrored_actions[action])
                    for c, action in new_rules
                ]
            rules[-1:-1] = new_rules

    def _add_timer(self, rules: _Rules) -> None:
        start = self._compiler.build_timer_start(self._random.choice(_TIMER_DURATIONS))
        running = Cube(self._compiler.running_mask, self._compiler.running_mask)
        index = self._sample_index(rules)
        condition, effect = rules[index]
        if (
            condition.mask
            and effect.mask & self._compiler.output_mask
            and self._sample_boolean(0.6)
        ):
            # After a rule stops matching, its action or another one continues for a while.
            action = effect if self._sample_boolean(0.6) else self._sample_action()
            rules.insert(index + self._sample_boolean(0.5), ListRule(running, action))
        else:
            condition = self._sample_condition(rules)
            self._add_reader(rules, running)
        rules.insert(0, ListRule(condition, start))

    def _add_latch(self, rules: _Rules) -> None:
        bit = self._select_latch(rules)
        self._add_reader(rules, Cube(bit, bit))
        if self._sample_boolean(0.5):
            rules.insert(0, ListRule(self._sample_input_literal(), Cube(bit, 0)))
        rules.insert(0, ListRule(self._sample_input_literal(), Cube(bit, bit)))

    def _add_signal(self, rules: _Rules) -> None:
        """Broadcast an event. Those that hear it either react, or remember and relay it."""
        output, message = (Cube(bit, bit) for bit in self._random.choice(self._channels))
        event = Cube(*[self._random.choice(self._random.choice(self._events_by_sense))] * 2)
        if self._sample_boolean(0.3):
            self._add_reader(rules, message)
            rules.insert(0, ListRule(event, output))
            return
        latch = Cube(*[self._select_latch(rules)] * 2)
        if self._sample_boolean(0.5):
            self._add_taxis(rules, latch)
        else:
            self._add_reader(rules, latch)
        rules[:0] = ListRule(event, latch), ListRule(message, latch), ListRule(latch, output)

    def _select_latch(self, rules: _Rules) -> int:
        """An unused one, if there is any."""
        latch_mask, used_mask = self._compiler.latch_mask, join_masks(r.effect.mask for r in rules)
        return self._random.choice(list_bits(latch_mask & ~used_mask or latch_mask))

    def _add_sequence(self, rules: _Rules) -> None:
        """Replace the phase's rules by a chain of events, which may be one input's edges."""
        phase_mask, build_phase = self._compiler.phase_mask, self._compiler.build_phase_cube
        rules[:] = [r for r in rules if not (r.condition.mask | r.effect.mask) & phase_mask]
        length, event = self._random.randrange(2, 2**PHASE_WIDTH), self._sample_input_literal()
        counts_edges, is_cyclic = self._sample_boolean(0.6), self._sample_boolean(0.25)
        self._add_reader(rules, build_phase(length - is_cyclic))
        for phase in range(length):
            next_phase = build_phase((phase + 1) % length if is_cyclic else phase + 1)
            rules.insert(0, ListRule(event.merge(build_phase(phase)), next_phase))
            event = event.negate_literals() if counts_edges else self._sample_input_literal()

    def _add_reader(self, rules: _Rules, state: Cube) -> None:
        """Make an action depend on `state`: in a new rule, or in a variant of an existing one."""
        index, choice = self._sample_index(rules), self._random.random()
        condition, effect = rules[index]
        is_negated = state.mask.bit_count() == 1 and self._sample_boolean(0.5)
        guard = state.negate_literals() if is_negated else state
        if self._sample_boolean(_TAXIS_PROBABILITY):
            self._add_taxis(rules, guard)
        elif choice < 0.5 or not (condition.mask and effect.mask & self._wheel_mask):
            if self._sample_boolean(0.4):
                self._add_input_rule(rules, state)
            else:
                self._insert_rules(rules, ListRule(state, self._sample_action()))
        elif choice < 0.75:
            action = (
                self._mirrored_actions[effect]
                if self._sample_boolean(0.5)
                else self._sample_action()
            )
            rules.insert(index, ListRule(condition.merge(state), action))
        else:
            rules[index] = ListRule(condition.merge(guard), effect)

    def _add_register_write(self, rules: _Rules) -> None:
        if effects := [r.effect for r in rules if not r.effect.mask & self._compiler.output_mask]:
            effect = self._resample_effect(self._random.choice(effects))
            self._insert_rules(rules, ListRule(self._sample_condition(rules), effect))

    def _change_effect(self, rules: _Rules) -> None:
        index = self._random.randrange(len(rules))
        rules[index] = rules[index]._replace(effect=self._resample_effect(rules[index].effect))

    def _add_literal(self, rules: _Rules) -> None:
        self._change_condition(
            rules, lambda condition: condition.merge(self._sample_literal(rules))
        )

    def _remove_literal(self, rules: _Rules) -> None:
        self._change_condition(rules, self._remove_random_literal)

    def _replace_literal(self, rules: _Rules) -> None:
        literal = self._sample_literal(rules)
        self._change_condition(rules, lambda cube: self._remove_random_literal(cube).merge(literal))

    def _move_rule(self, rules: _Rules) -> None:
        if len(rules) > 2:
            self._insert_rules(rules, rules.pop(self._sample_index(rules)))

    def _remove_rule(self, rules: _Rules) -> None:
        if len(rules) > 1:
            del rules[self._sample_index(rules)]

    def _change_condition(self, rules: _Rules, change: Callable[[Cube], Cube]) -> None:
        index = self._sample_index(rules)
        if rules[index].condition.mask and (condition := change(rules[index].condition)).mask:
            rules[index] = rules[index]._replace(condition=condition)

    def _remove_random_literal(self, condition: Cube) -> Cube:
        bit, phase_mask = self._random.choice(list_bits(condition.mask)), self._compiler.phase_mask
        return condition.remove_nodes(phase_mask if bit & phase_mask else bit)

    def _insert_rules(self, rules: _Rules, *new_rules: ListRule) -> None:
        index = self._random.randrange(len(rules))
        rules[index:index] = new_rules

    def _sample_index(self, rules: _Rules) -> int:
        """The index of a rule other than the last, if there is one."""
        return self._random.randrange(max(len(rules) - 1, 1))

    def _sample_condition(self, rules: _Rules) -> Cube:
        condition = self._sample_input_literal()
        return (
            condition.merge(self._sample_literal(rules)) if self._sample_boolean(0.3) else condition
        )

    def _sample_literal(self, rules: _Rules) -> Cube:
        """A literal over an input, or over a register that some rule writes."""
        compiler = self._compiler
        effects = [r.effect for r in rules if not r.effect.mask & compiler.output_mask]
        if not effects or self._sample_boolean(0.6):
            return self._sample_input_literal()
        effect = self._random.choice(effects).remove_nodes(compiler.timer_mask)
        if effect.mask == compiler.phase_mask:
            return compiler.build_phase_cube(0) if self._sample_boolean(0.2) else effect
        return effect.negate_literals() if self._sample_boolean(0.5) else effect

    def _sample_input_literal(self) -> Cube:
        if not self._inputs_by_sense:
            return Cube()
        bit = self._random.choice(self._random.choice(self._inputs_by_sense))
        return Cube(bit, bit * self._sample_boolean(0.7))

    def _sample_action(self) -> Cube:
        if self._signal_bits and (not self._wheel_mask or self._sample_boolean(0.4)):
            bit = self._random.choice(self._signal_bits)
            return Cube(bit, bit * self._sample_boolean(0.8))
        return self._random.choices(self._wheel_actions, self._action_weights)[0]

    def _resample_effect(self, effect: Cube) -> Cube:
        """Return new values for the same nodes."""
        compiler = self._compiler
        if effect.mask == self._wheel_mask:
            return self._random.choices(self._wheel_actions, self._action_weights)[0]
        if effect.mask & compiler.timer_mask:
            return compiler.build_timer_start(self._random.choice(_TIMER_DURATIONS))
        if effect.mask == compiler.phase_mask:
            return compiler.build_phase_cube(self._random.randrange(2**PHASE_WIDTH))
        return effect.negate_literals()

    def _mirror_rule(self, rule: ListRule) -> ListRule:
        condition = Cube(*map(self._mirror_inputs, rule.condition))
        return ListRule(condition, self._mirrored_actions.get(rule.effect, rule.effect))

    def _mirror_inputs(self, mask: int) -> int:
        return join_masks(self._mirrored_inputs.get(bit, bit) for bit in list_bits(mask))

    def _sample_boolean(self, probability: float) -> bool:
        return self._random.random() < probability


def _list_wheel_actions(coupling: Coupling, bits: dict[str, int]) -> dict[tuple[float, ...], Cube]:
    """Map each attainable pair of wheel speeds to the first assignment that gives it."""
    outputs = {bits[name]: output for name, output in coupling.outputs.items() if output.wheel}
    actions: dict[tuple[float, ...], Cube] = {}
    for values in itertools.islice(
        itertools.product((0, 1), repeat=len(outputs)), _MAX_WHEEL_ACTIONS
    ):
        assignment = dict(zip(outputs, values, strict=True))
        speeds = tuple(
            round(
                sum(o.speeds[assignment[bit]] for bit, o in outputs.items() if o.wheel == wheel), 9
            )
            for wheel in ("left", "right")
        )
        action = Cube(sum(outputs), sum(bit * value for bit, value in assignment.items()))
        actions.setdefault(speeds, action)
    return actions


def _get_input_key(entry: Input, mirror: bool = False) -> tuple[object, ...]:
    sensor_type = SENSOR_TYPES[SENSOR_INDICES[entry.sense]]
    mirrored = sensor_type.mirrored_sensors or range(sensor_type.sensor_count)[::-1]
    sensors = frozenset(mirrored[sensor] if mirror else sensor for sensor in entry.sensors)
    return entry.sense, sensors, entry.value_range, entry.relative
