"""Four words as one value in kernels, for the processor's vector instructions.

numba leaves loops this short scalar. Vectors support `&`, `|` and `^`. With compilation
disabled, they are numpy arrays.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from bn_trainer.bitwise.bits import Words

VECTOR_WIDTH = 4
Vector = Any


def allocate_vectors(*shape: int) -> Words:
    """Zeroed vectors, with their words as a last axis. None spans two cache lines."""
    shape = *shape, VECTOR_WIDTH
    buffer = np.zeros(math.prod(shape) + VECTOR_WIDTH, np.uint64)
    return buffer[-buffer.ctypes.data // 8 % VECTOR_WIDTH :][: math.prod(shape)].reshape(shape)


def load_vector(words: Words) -> Vector:
    """`words` must be four contiguous words."""
    return words.copy()


def broadcast_word(word: np.uint64) -> Vector:
    """Four copies of a word."""
    return np.full(VECTOR_WIDTH, word)


def store_vector(words: Words, value: Vector) -> None:
    words[:] = value


class _VectorType(types.Type):
    pass


_VECTOR, _WORDS = _VectorType("vector"), types.uint64[::1]
_IR_TYPE = ir.VectorType(ir.IntType(64), VECTOR_WIDTH)
register_model(_VectorType)(
    lambda manager, value_type: models.PrimitiveModel(manager, value_type, _IR_TYPE)
)


def _define_intrinsic(
    function: Callable[..., Any], signature: Any, emit_instructions: Callable[..., Any]
) -> None:
    """Compile `function`, for exactly `signature`, to `emit_instructions(builder, *operands)`."""

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        operands = list(values)
        if signature.args[0] == _WORDS:
            array = context.make_array(_WORDS)(context, builder, values[0])
            operands[0] = builder.bitcast(array.data, _IR_TYPE.as_pointer())
        result = emit_instructions(builder, *operands)
        return context.get_dummy_value() if signature.return_type == types.none else result

    unary = intrinsic(lambda _, a: (signature, generate_code))
    binary = intrinsic(lambda _, a, b: (signature, generate_code))
    implementation = (
        (lambda a: unary(a)) if len(signature.args) == 1 else (lambda a, b: binary(a, b))
    )
    overload(function, strict=False, jit_options={"_nrt": False})(
        lambda *argument_types: implementation if argument_types == signature.args else None
    )


def _emit_broadcast(builder: Any, word: Any) -> Any:
    first = builder.insert_element(_IR_TYPE(None), word, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), VECTOR_WIDTH)(None))


_define_intrinsic(load_vector, _VECTOR(_WORDS), lambda builder, words: builder.load(words, align=8))
_define_intrinsic(
    store_vector, types.none(_WORDS, _VECTOR), lambda builder, words, v: builder.store(v, words, 8)
)
_define_intrinsic(broadcast_word, _VECTOR(types.uint64), _emit_broadcast)
_define_intrinsic(operator.and_, _VECTOR(_VECTOR, _VECTOR), ir.IRBuilder.and_)
_define_intrinsic(operator.or_, _VECTOR(_VECTOR, _VECTOR), ir.IRBuilder.or_)
_define_intrinsic(operator.xor, _VECTOR(_VECTOR, _VECTOR), ir.IRBuilder.xor)
