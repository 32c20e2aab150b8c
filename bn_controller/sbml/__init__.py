"""Boolean models in SBML-qual, the Qualitative Models package of SBML Level 3."""

from bn_controller.sbml.reader import parse_sbml, read_sbml
from bn_controller.sbml.writer import to_sbml

__all__ = ["parse_sbml", "read_sbml", "to_sbml"]
