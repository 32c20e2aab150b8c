"""The sections of a run's report that explain its controller."""

from collections.abc import Iterator

from bn_trainer.reports.diagrams import (
    MAX_TABLE_STATES,
    draw_mode_diagram,
    draw_state_diagram,
    draw_state_table,
)
from bn_trainer.reports.html import Section, render_sections
from bn_trainer.verification.explanation import (
    MODES_NOTE,
    Explanation,
    format_behaviour_lines,
    format_proof_lines,
)

_MAX_LISTED_RULES = 200


class DisplayedExplanation(Explanation):
    """In a notebook, it displays as the sections of a report."""

    def _repr_html_(self) -> str:
        return render_sections(list(build_explanation_sections(self)))


def build_explanation_sections(explanation: Explanation) -> Iterator[Section]:
    yield Section("What it does", listing="\n".join(explanation.summary_lines))
    for proof in explanation.proofs:
        yield Section(proof.summary, listing="\n".join(format_proof_lines(proof)))
    yield Section(
        "Rules",
        explanation.summary,
        listing="\n".join(explanation.format_rule_lines(_MAX_LISTED_RULES)),
    )
    for behaviour in explanation.behaviours:
        title, text = f"{behaviour.name}: state machine", f"{behaviour.summary}."
        if figure := draw_state_diagram(behaviour):
            yield Section(title, f"{text} It starts in state 0.", figures=[figure])
            continue
        figures = []
        if figure := draw_mode_diagram(behaviour):
            figures.append(figure)
            text += f" {MODES_NOTE} A thick border marks those that can come first."
        if behaviour.machine and (figure := draw_state_table(behaviour)):
            figures.append(figure)
            is_truncated = len(behaviour.machine) > MAX_TABLE_STATES
            rows = f"of the first {MAX_TABLE_STATES} states" if is_truncated else "state"
            text += (
                " The grid gives the next state and the outputs for each combination of inputs,"
                f" with a dark dot for 1, in each {rows}. It starts in state 0."
            )
        listing = "\n".join(format_behaviour_lines(behaviour, full=False))
        yield Section(title, text, figures=figures, listing=listing)
