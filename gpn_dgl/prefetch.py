"""A cache hint for numba, for loops that know their next random reads."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_FOR_READING, _KEEP_IN_ALL_LEVELS, _DATA_CACHE = map(ir.IntType(32), (0, 3, 1))


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts to load entry `index` of a contiguous array's flat data. It may be out of range."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        arguments = [address, _FOR_READING, _KEEP_IN_ALL_LEVELS, _DATA_CACHE]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments)

    return types.void(array, types.intp), emit
