"""An SBML-qual document as a `Network`."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bn_controller.common.files import read_text
from bn_controller.common.schema import InputError, require_type
from bn_controller.expressions import Expression, RuleBuilder, quote_name
from bn_controller.network import Diagram, Network, Rule
from bn_controller.sbml.conditions import (
    ConditionTranslator,
    Level,
    combine_conditions,
    negate_condition,
)
from bn_controller.sbml.library import MAX_BYTES, import_libsbml
from bn_controller.sbml.xml_filter import filter_document


def read_sbml(path: str | Path) -> Network:
    return parse_sbml(read_text(path, MAX_BYTES), path)


def parse_sbml(text: str, source: object = "sbml") -> Network:
    """The nodes are the qualitative species, in the document's order. Errors name `source`."""
    require_type("text", text, str, "a str")
    try:
        if len(text) > MAX_BYTES:
            raise InputError(f"larger than the limit of {MAX_BYTES >> 20} MB")
        libsbml = import_libsbml()
        document = libsbml.readSBMLFromString(filter_document(text))
        model = document.getModel() and document.getModel().getPlugin("qual")
        if not model or not model.getNumQualitativeSpecies():
            raise InputError(
                "the model has no qualitative species; "
                "SBML-qual is required, and reaction networks are not supported"
            )
        if error := document.getErrorWithSeverity(0, libsbml.LIBSBML_SEV_ERROR):
            raise InputError(f"line {error.getLine()}: not valid SBML: {error.getShortMessage()}")
        return _ModelReader(model).build_network()
    except InputError as error:
        raise InputError(f"{source}: {error!s:.400}") from None


@contextlib.contextmanager
def _locate_errors(element: Any, context: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"line {element.getLine()}: {context}{error}") from None


def _assign_names(species_list: Sequence[Any]) -> dict[str, str]:
    """Each id's node name: the species' `name` if it has a unique one, and otherwise the id."""
    labels = {species.getId(): species.getName() or species.getId() for species in species_list}
    counts = Counter(labels.values())
    names = {key: label if counts[label] == 1 else key for key, label in labels.items()}
    return names if len(set(names.values())) == len(names) else {key: key for key in names}


class _ModelReader:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._species: dict[str, Any] = {}
        for species in model.getListOfQualitativeSpecies():
            with _locate_errors(species):
                if self._species.setdefault(species.getId(), species) is not species:
                    raise InputError(f"two species have the id '{species.getId()}'; rename one")
        self._names = _assign_names(list(self._species.values()))
        self._levels = {
            key: Level((quote_name(name),), identifier=key) for key, name in self._names.items()
        }
        self._builder = RuleBuilder({name: i for i, name in enumerate(self._names.values())})
        self._translator = ConditionTranslator(self._check_compared_level)

    def build_network(self) -> Network:
        rules: dict[str, Rule | Diagram] = {}
        for key, species in self._species.items():
            with _locate_errors(species):
                rules[key] = self._create_default_rule(species)
        assigned_ids: set[str] = set()
        for transition in self._model.getListOfTransitions():
            with _locate_errors(transition):
                output_ids = self._read_outputs(transition, assigned_ids)
            with _locate_errors(
                transition, f"transition of {self._describe_species(output_ids[0])}: "
            ):
                if rule := self._build_rule(transition, output_ids):
                    rules |= dict.fromkeys(output_ids, rule)
        return Network({self._names[key]: rule for key, rule in rules.items()})

    def _describe_species(self, key: str) -> str:
        name = self._species[key].getName() or key
        return f"species {name!r:.100}" + (f" (id {key:.100})" if name != key else "")

    def _require_species(self, key: str) -> Any:
        if key not in self._species:
            raise InputError(f"'{key:.100}' is not the id of a qualitative species")
        return self._species[key]

    def _check_level(self, key: str, attribute: str, level: int) -> None:
        species = self._species[key]
        if level > 1:
            raise InputError(
                f"{self._describe_species(key)} is multi-valued ({attribute} {level}); "
                "only Boolean models are supported, so booleanise it first"
            )
        if species.isSetMaxLevel() and level > species.getMaxLevel():
            raise InputError(
                f"{self._describe_species(key)} has maxLevel 0 but {attribute} {level}"
            )

    def _check_compared_level(self, key: str, level: int) -> None:
        """Without a `maxLevel`, only its thresholds show that an input is multi-valued."""
        if level > 1 and not self._species[key].isSetMaxLevel():
            self._check_level(key, "no maxLevel, and the threshold", level)

    def _create_default_rule(self, species: Any) -> Rule:
        """The rule of a species that no transition assigns."""
        key = species.getId()
        if species.isSetMaxLevel():
            self._check_level(key, "maxLevel", species.getMaxLevel())
        if species.isSetInitialLevel():
            self._check_level(key, "initialLevel", species.getInitialLevel())
            if species.getConstant():
                return Rule((), str(species.getInitialLevel()))
        if species.isSetMaxLevel() and species.getMaxLevel() == 0:
            return Rule((), "0")
        return Rule.create_identity(self._names[key])

    def _read_outputs(self, transition: Any, assigned_ids: set[str]) -> list[str]:
        output_ids = [output.getQualitativeSpecies() for output in transition.getListOfOutputs()]
        if not output_ids:
            raise InputError("the transition has no output")
        for key in output_ids:
            if self._require_species(key).getConstant() and transition.isSetDefaultTerm():
                raise InputError(
                    f"{self._describe_species(key)} is constant, but a transition assigns it"
                )
            if key in assigned_ids:
                raise InputError(
                    f"{self._describe_species(key)} is an output twice; merge its transitions"
                )
            assigned_ids.add(key)
        return output_ids

    def _read_thresholds(self, transition: Any) -> dict[str, int | None]:
        """The `thresholdLevel` of each input that has an id."""
        thresholds: dict[str, int | None] = {}
        for source in transition.getListOfInputs():
            self._require_species(source.getQualitativeSpecies())
            level = source.getThresholdLevel() if source.isSetThresholdLevel() else None
            self._check_compared_level(source.getQualitativeSpecies(), level or 0)
            key = source.getId()
            if key and (key in self._species or thresholds.setdefault(key, level) != level):
                raise InputError(f"the id '{key}' of an input is already in use; rename it")
        return thresholds

    def _build_rule(self, transition: Any, output_ids: list[str]) -> Rule | Diagram | None:
        """None for a transition that has neither inputs nor terms."""
        thresholds = self._read_thresholds(transition)

        def resolve_identifier(key: str) -> Level:
            if key in self._levels:
                return self._levels[key]
            if key not in thresholds:
                raise InputError(f"'{key:.100}' is not a species or an input of this transition")
            if (threshold := thresholds[key]) is None:
                raise InputError(f"input '{key}' is used as a threshold but has no thresholdLevel")
            return Level(offset=threshold, identifier=key)

        terms = list(transition.getListOfFunctionTerms())
        if not transition.isSetDefaultTerm():
            if terms or transition.getNumInputs():
                raise InputError("it has no defaultTerm, so its function is not fully defined")
            return None
        default_level = transition.getDefaultTerm().getResultLevel()
        max_level = max([default_level, *(term.getResultLevel() for term in terms)])
        for key in output_ids:
            self._check_level(key, "resultLevel", max_level)
        conditions: tuple[list[str], list[str]] = [], []  # by resultLevel
        for term in terms:
            condition = self._translator.translate_math(term.getMath(), resolve_identifier)
            conditions[term.getResultLevel()].append(condition)
        is_off, is_on = (combine_conditions("or", group) for group in conditions)
        if all(conditions) and self._is_satisfiable(f"{is_off}&{is_on}"):
            raise InputError("terms with resultLevel 0 and 1 can both apply; make them exclusive")
        expression = Expression(negate_condition(is_off) if default_level else is_on)
        return self._builder.build_function(expression, len(output_ids))

    def _is_satisfiable(self, condition: str) -> bool:
        function = self._builder.build_function(Expression(condition))
        return "1" in function.table if isinstance(function, Rule) else len(function.vertices) > 1
