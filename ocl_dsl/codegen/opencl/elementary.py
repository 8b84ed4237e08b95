"""float32 exp, exp2, log, erf and tanh for CPUs, whose drivers' own take several times as long.

Each is within 2 units in the last place, and gives the same result at every vector width. The
polynomials are minimax fits, highest power first.
"""

from collections.abc import Sequence

from ocl_dsl.codegen.opencl.conversions import suffix
from ocl_dsl.codegen.opencl.emitter import Emitter

_EXP = (0.0013814517, 0.008368756, 0.041668393, 0.1666652, 0.49999994)
"""(exp(r) - 1 - r) / r^2, up to half of log(2) either way."""
_LOG = (
    -0.076344974,
    0.12761578,
    -0.13160183,
    0.14201757,
    -0.16623357,
    0.20001227,
    -0.2500082,
    0.3333333,
)
"""(log(1 + f) - f + f^2 / 2) / f^3, while 1 + f is within a factor of sqrt(2) of 1."""
_ERF = (
    7.853884e-05,
    -0.0008010201,
    0.0051883287,
    -0.026853813,
    0.112835854,
    -0.37612626,
    0.12837917,
)
"""erf(x) / x - 1 as a function of x^2, up to 1."""
_ERFC = (
    0.00025683737,
    -0.0025939744,
    0.014216214,
    -0.059842777,
    -1.2163697,
    -3.8072238,
    -2.6684167,
)
"""log2(erfc(1 + d)), for d up to 3."""
_TANH = (-0.005717038, 0.020650582, -0.053743497, 0.13331491, -0.33333284)
"""(tanh(x) - x) / x^3 as a function of x^2, up to x = 5/8."""


def _horner(coefficients: Sequence[float], x: str) -> str:
    text = f"{coefficients[0]}f"
    for coefficient in coefficients[1:]:
        text = f"({text} * {x} {'-' if coefficient < 0 else '+'} {abs(coefficient)}f)"
    return text


# Adding 0x1.8p23 rounds to a whole number, and leaves that in the low bits.
_EXP_OF_REST = f"const FLOAT near_one = {_horner(_EXP, 'r')} * (r * r) + r + 1.0f;"
# Two factors reach the subnormals. A zero factor spares the slow handling of an underflow.
_SCALED = """const INT power = as_INT(as_UINT(shifted) - 0x4B400000u), low = power >> 1;
  const FLOAT first = as_FLOAT((as_UINT(low) + 127u) << 23);
  const FLOAT second = as_FLOAT((as_UINT(power - low) + 127u) << 23);
  return near_one * first * (vanishes ? (FLOAT)(0.0f) : second);"""
_BODIES = {
    "exp": f"""const INT vanishes = x < -104.0f;
  x = (FLOAT)(-104.0f) > x ? (FLOAT)(-104.0f) : x;
  x = (FLOAT)(89.0f) < x ? (FLOAT)(89.0f) : x;
  const FLOAT shifted = x * 1.442695f + 0x1.8p23f, whole = shifted - 0x1.8p23f;
  const FLOAT rough = whole * -0x1.62e4p-1f + x, r = whole * -0x1.7f7d1cp-20f + rough;
  {_EXP_OF_REST}
  {_SCALED}""",
    "exp2": f"""const INT vanishes = x < -150.0f;
  x = (FLOAT)(-150.0f) > x ? (FLOAT)(-150.0f) : x;
  x = (FLOAT)(129.0f) < x ? (FLOAT)(129.0f) : x;
  const FLOAT shifted = x + 0x1.8p23f, r = (x - (shifted - 0x1.8p23f)) * 0.6931472f;
  {_EXP_OF_REST}
  {_SCALED}""",
    "log": f"""const INT tiny = x < 0x1p-126f;
  const UINT bits = as_UINT(tiny ? x * 0x1p23f : x) - 0x3F3504F3u;
  const FLOAT power = convert_FLOAT(as_INT(bits) >> 23) - (tiny ? (FLOAT)(23.0f) : (FLOAT)(0.0f));
  const FLOAT f = as_FLOAT((bits & 0x7FFFFFu) + 0x3F3504F3u) - 1.0f;
  const FLOAT curve = ({_horner(_LOG, "f")} * f - 0.5f) * (f * f);
  const FLOAT usual = power * 0x1.62e4p-1f + (power * 0x1.7f7d1cp-20f + curve + f);
  const FLOAT special = x == 0.0f ? (FLOAT)(-INFINITY) : x < 0.0f ? (FLOAT)(NAN) : x;
  return (x > 0.0f) & (x < INFINITY) ? usual : special;""",
    "erf": f"""const FLOAT size = as_FLOAT(as_UINT(x) & 0x7FFFFFFFu), square = x * x;
  const FLOAT d = ((FLOAT)(4.0f) < size ? (FLOAT)(4.0f) : size) - 1.0f;
  const FLOAT power = {_horner(_ERFC, "d")};
  const FLOAT shifted = power + 0x1.8p23f, r = (power - (shifted - 0x1.8p23f)) * 0.6931472f;
  {_EXP_OF_REST}
  const FLOAT far = 1.0f - near_one * as_FLOAT((as_UINT(shifted) + 127u) << 23);
  const FLOAT value = size < 1.0f ? {_horner(_ERF, "square")} * size + size : far;
  return as_FLOAT(as_UINT(value) | (as_UINT(x) & 0x80000000u));""",
    "tanh": f"""const FLOAT size = as_FLOAT(as_UINT(x) & 0x7FFFFFFFu), square = x * x;
  const FLOAT twice = ((FLOAT)(10.0f) < size ? (FLOAT)(10.0f) : size) * 2.0f;
  const FLOAT shifted = twice * 1.442695f + 0x1.8p23f, whole = shifted - 0x1.8p23f;
  const FLOAT rough = whole * -0x1.62e4p-1f + twice, r = whole * -0x1.7f7d1cp-20f + rough;
  {_EXP_OF_REST}
  const FLOAT far = 1.0f - 2.0f / (near_one * as_FLOAT((as_UINT(shifted) + 127u) << 23) + 1.0f);
  const FLOAT value = size < 0.625f ? {_horner(_TANH, "square")} * square * size + size : far;
  return as_FLOAT(as_UINT(value) | (as_UINT(x) & 0x80000000u));""",
}


def name_for(out: Emitter, function: str, width: int) -> str:
    """What to call in place of one of OpenCL's functions of a float32."""
    if out.spec.kind != "cpu" or function not in _BODIES:
        return function
    name = f"inline_{function}_x{width}"
    definition = (
        f"__attribute__((always_inline)) FLOAT {name}(FLOAT x) {{\n"
        f"  #pragma OPENCL FP_CONTRACT ON\n  {_BODIES[function]}\n}}"
    )
    if scaling := out.target.scaling(width):
        macro, scaled = scaling
        scaled = scaled.format(x="vanishes ? (FLOAT)(0.0f) : near_one", power="shifted - 0x1.8p23f")
        either = f"\n#ifdef {macro}\n  return {scaled};\n#else\n  {_SCALED}\n#endif"
        definition = definition.replace(_SCALED, either)
    for kind in ("FLOAT", "UINT", "INT"):
        definition = definition.replace(kind, kind.lower() + suffix(width))
    out.require(definition)
    return name
