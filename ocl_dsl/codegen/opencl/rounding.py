"""Correctly rounded float32 division and square root, where a device's own may be 3 ulp off.

The device's result is a guess at 25 bits of the answer. Its remainder is small enough to be exact
in 32-bit integers, which correct it. So nothing rests on `fma`, or on denormal arithmetic.
"""

from ocl_dsl.codegen.opencl.conversions import suffix
from ocl_dsl.codegen.opencl.emitter import Emitter


def _unpacked(x: str) -> str:
    """A magnitude as 24 digits, of which the first is 1, and a biased exponent."""
    return f"""const UINT {x}_bits = as_UINT({x}) & 0x7FFFFFFFu;
  const UINT {x}_small = as_UINT(convert_FLOAT(as_INT({x}_bits))) - (149u << 23);
  const INT {x}_normal = as_INT({x}_bits < 0x800000u ? {x}_small : {x}_bits);
  const INT {x}_digits = ({x}_normal & 0x7FFFFF) | 0x800000, {x}_power = {x}_normal >> 23;"""


_DIVIDE = f"""FLOAT NAME(FLOAT x, FLOAT y) {{
  {_unpacked("x")}
  {_unpacked("y")}
  const INT doubled = as_INT(as_UINT(x_digits - y_digits) >> 31), top = x_digits << doubled;
  const INT power = x_power - y_power - doubled + 127;
  const FLOAT inverse = 1.0f / convert_FLOAT(y_digits);
  const INT guess = convert_INT(convert_FLOAT(top) * inverse * 0x1p24f);
  const INT error = as_INT((as_UINT(top) << 24) - as_UINT(guess) * as_UINT(y_digits));
  const INT steps = convert_INT(convert_FLOAT(error) * inverse + 64.5f) - 64;
  const INT rest = error - steps * y_digits;
  const UINT quotient = as_UINT(guess + steps + (rest >> 31));
  const UINT digits = quotient << 1 | (rest == 0 ? (UINT)(0) : (UINT)(1));
  const UINT lost = as_UINT(power > 0 ? (INT)(2) : power < -25 ? (INT)(28) : 3 - power);
  const UINT nearest = (digits + ((UINT)(1) << (lost - 1u)) - 1u + (digits >> lost & 1u)) >> lost;
  const UINT finite = power > 0 ? (as_UINT(power - 1) << 23) + nearest : nearest;
  const UINT sign = (as_UINT(x) ^ as_UINT(y)) & 0x80000000u;
  const FLOAT exact = as_FLOAT((power > 254 ? (UINT)(0x7F800000u) : finite) | sign);
  const FLOAT special = x / y;
  return ((x_bits - 1u < 0x7F7FFFFFu) & (y_bits - 1u < 0x7F7FFFFFu)) ? exact : special;
}}"""
_SQRT = f"""FLOAT NAME(FLOAT x) {{
  {_unpacked("x")}
  const INT top = x_digits << (~x_power & 1);
  const FLOAT rough = sqrt(convert_FLOAT(top) * 0x1p25f);
  const INT guess = convert_INT(rough);
  const INT error = as_INT((as_UINT(top) << 25) - as_UINT(guess) * as_UINT(guess));
  const FLOAT steps = convert_FLOAT(error) / (2.0f * rough);
  const UINT nearby = as_UINT(guess + convert_INT(steps + 64.5f) - 64);
  const INT root = as_INT(nearby) + (as_INT((as_UINT(top) << 25) - nearby * nearby) >> 31);
  const FLOAT exact = as_FLOAT(((x_power + 125) >> 1 << 23) + ((root + 1) >> 1));
  const FLOAT special = sqrt(x);
  return as_UINT(x) - 1u < 0x7F7FFFFFu ? exact : special;
}}"""


def name_for(out: Emitter, operation: str, width: int) -> str:
    """The function for `div` or `sqrt`."""
    name = f"rounded_{operation}_x{width}"
    definition = (_DIVIDE if operation == "div" else _SQRT).replace("NAME", name)
    for kind in ("FLOAT", "UINT", "INT"):
        definition = definition.replace(kind, kind.lower() + suffix(width))
    out.require(f"__attribute__((always_inline)) {definition}")
    return name
