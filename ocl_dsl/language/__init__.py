"""The names that kernels use, conventionally imported as `tl`. They follow Triton's."""

from ocl_dsl.language import math
from ocl_dsl.frontend.values import constexpr
from ocl_dsl.ir.types import bfloat16, float16, float32, float64, int1, int8, int16, int32, int64, uint8, uint16, uint32, uint64
from ocl_dsl.language.core import arange, assume, cast, cdiv, full, max_constancy, max_contiguous, multiple_of, num_programs, program_id, range, static_assert, static_print, static_range, where, zeros, zeros_like
from ocl_dsl.language.math import PropagateNan, abs, ceil, clamp, cos, erf, exp, exp2, floor, fma, log, log2, maximum, minimum, rsqrt, sigmoid, sin, sqrt
from ocl_dsl.language.memory import debug_barrier, load, store
from ocl_dsl.language.reductions import dot, max, min, sum
from ocl_dsl.language.shaping import broadcast_to, expand_dims, permute, reshape, trans

__all__ = ['PropagateNan', 'abs', 'arange', 'assume', 'bfloat16', 'broadcast_to', 'cast', 'cdiv', 'ceil', 'clamp', 'constexpr', 'cos', 'debug_barrier', 'dot', 'erf', 'exp', 'exp2', 'expand_dims', 'float16', 'float32', 'float64', 'floor', 'fma', 'full', 'int1', 'int16', 'int32', 'int64', 'int8', 'load', 'log', 'log2', 'math', 'max', 'max_constancy', 'max_contiguous', 'maximum', 'min', 'minimum', 'multiple_of', 'num_programs', 'permute', 'program_id', 'range', 'reshape', 'rsqrt', 'sigmoid', 'sin', 'sqrt', 'static_assert', 'static_print', 'static_range', 'store', 'sum', 'trans', 'uint16', 'uint32', 'uint64', 'uint8', 'where', 'zeros', 'zeros_like']
