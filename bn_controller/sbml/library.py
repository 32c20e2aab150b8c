"""The optional dependency libSBML, and the limits that reading and writing share."""

from types import ModuleType

from bn_controller.common.schema import InputError

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 2_000  # of XML elements; libSBML recurses, and a stack overflow would end the process


def import_libsbml() -> ModuleType:
    try:
        import libsbml
    except ImportError:
        raise InputError(
            "SBML files need python-libsbml; install the extra `sbml`: pip install '.[sbml]'"
        ) from None
    return libsbml
