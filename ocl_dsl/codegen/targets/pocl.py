"""PoCL, and the ways round its faults."""

import re

from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.syntax import statements as s
from ocl_dsl.codegen.syntax.expressions import Call, Expression, Name, binary, call
from ocl_dsl.codegen.targets.base import Target
from ocl_dsl.codegen.targets.builtin import Builtin, inline

_USUAL_ANGLE = "0x1p20f"
_SAFE_DOUBLES = 4
_MASKED_MOVES = {
    (4, 16): ("int", "dqusi512"),
    (2, 16): ("short", "dquhi256"),
    (1, 16): ("char", "dquqi128"),
    (4, 8): ("int", "d256"),
}


class Pocl(Target):
    has_clang_builtins = True
    caches_binaries = True
    copies_kernels = True

    def __init__(self, spec: DeviceSpec) -> None:
        super().__init__(spec)
        # Its first thread gets a whole share of a small grid, however uneven the programs.
        self.shares_grids_unevenly = spec.kind == "cpu"

    @classmethod
    def claims(cls, spec: DeviceSpec) -> bool:
        return spec.platform.startswith("Portable Computing Language")

    def math(self, function: str, type: str, width: int) -> Builtin | None:
        """In version 3, the float32 sine of a small angle is off by 0.01 beside a huge one.

        With AVX-512, a float64 `pow` beside a zero is wrong, and `fmod` may never return.
        `mul_hi` multiplies by halves.
        """
        if width == 1:
            return None
        if type == "uint" and function == "mul_hi":
            return _widening_mul_hi(width)
        if type == "float" and function in ("sin", "cos", "tan"):
            usually = f"if (all(fabs(x) < {_USUAL_ANGLE})) return {function}(x);\n  "
            return _lane_by_lane(function, type, width, "x", usually)
        if type == "double" and function in ("pow", "fmod", "remainder") and width > _SAFE_DOUBLES:
            return _lane_by_lane(function, type, width, "xy", "")
        return None

    def quotient(self, type: str, width: int) -> Builtin | None:
        """Processors divide integers a lane at a time. For 32 bits, doubles give the same."""
        if type not in ("int", "uint") or self.spec.kind != "cpu" or not self.spec.has_float64:
            return None
        vector = f"{type}{width}"
        x, y = (f"__builtin_convertvector({operand}, double{width})" for operand in "xy")
        return inline(
            *(vector, f"quotient_{vector}", f"{vector} x, {vector} y"),
            f"return __builtin_convertvector({x} / {y}, {vector});",
        )

    def scaling(self, width: int) -> tuple[str, str] | None:
        scaled = "__builtin_ia32_scalefps512_mask(\n      {x}, {power}, x, 0xFFFF, 4)"
        return ("__AVX512F__", scaled) if width == 16 else None

    def lookup(self, width: int) -> Builtin:
        """Its `shuffle` goes lane by lane."""
        halves = (f"__builtin_ia32_permvarsf256(table.{part}, i)" for part in ("hi", "lo"))
        macro, picked = {
            16: ("__AVX512F__", "__builtin_ia32_permvarsf512(table, i)"),
            8: ("__AVX2__", "i > 7 ? {} : {}".format(*halves)),
        }.get(width, ("", ""))
        if not macro:
            return super().lookup(width)
        return inline(
            *(f"float{width}", f"lookup_x{width}", f"float16 table, int{width} i"),
            *(f"#ifdef {macro}", f"return {picked};", "#else"),
            *(f"return shuffle(table, as_uint{width}(i));", "#endif"),
        )

    def masked_moves(self, itemsize: int, width: int) -> tuple[Builtin, Builtin] | None:
        is_offered = width == self.spec.vector_width and (itemsize, width) in _MASKED_MOVES
        return _masked_moves(itemsize, width) if is_offered and self.spec.kind == "cpu" else None

    def loop_start(self, start: Expression, local_id: Expression) -> Expression:
        """It keeps one copy of a variable that all work-items agree on, and may then update it
        once for each of them. A zero made from the id hides their agreement."""
        return start - (local_id >> 16)

    def mend_barriers(self, body: s.Body) -> None:
        if self.spec.driver.startswith(("5.", "6.")):
            _open_branches(body)
        _close_regions(body)
        _double_barriers(body)

    def prologue(self, body: s.Body) -> s.Body:
        """Code without effect, which steers how version 7 turns a work-group into loops.

        That adds barriers to each loop that all work-items reach. For a loop inside a branch it
        then copies the rest of the kernel, which grows exponentially, and runs the first work-item
        twice if that is the only one. It also miscompiles some loops that hold barriers of ours.
        """
        if re.match(r"[0-6]\.", self.spec.driver):
            return []
        calls = (x.function for x in s.expressions_in(body) if isinstance(x, Call))
        if not (s.has_barrier(body) or any("sub_group_" in name for name in calls)):
            # After this, it cannot prove that all work-items reach any loop.
            beyond = binary(">=", call("get_local_id", 0), call("get_local_size", 0))
            return [s.If(beyond, body=[s.Jump("return")])]
        # For a loop with barriers and two exits, it changes to its general method, CBS.
        never, (first, stop, step) = Name("never"), (Name(f"grid{i}") for i in range(3))
        turn = [s.Barrier(), s.If(binary("==", never, stop), body=[s.Jump("break")]), s.Barrier()]
        counter, advance = s.Declare("int", "never", first), s.Assign(never, step, "+=")
        return [s.For(binary("<", never, 0), counter, advance, body=turn)]


def _lane_by_lane(function: str, type: str, width: int, operands: str, usually: str) -> Builtin:
    vector = f"{type}{width}"
    name, lanes = f"apart_{function}_{vector}", [f"(({type}*)&{x})[i]" for x in operands]
    return Builtin(
        name,
        f"{vector} {name}({', '.join(f'{vector} {x}' for x in operands)}) {{\n"
        f"  {usually}#pragma unroll 1\n  for (int i = 0; i < {width}; i++)\n"
        f"    {lanes[0]} = {function}({', '.join(lanes)});\n"
        "  return x;\n}",
    )


def _masked_moves(itemsize: int, width: int) -> tuple[Builtin, Builtin]:
    element, kind = _MASKED_MOVES[itemsize, width]
    signed, bits, place = f"{element}{width}", f"u{element}{width}", "(void*)(size_t)start"
    if width == 16:
        macro, on = "__AVX512BW__", "__builtin_ia32_cvtd2mask512(on)"
        load = f"__builtin_ia32_load{kind}_mask({place}, ({signed})(0), {on})"
        store = f"__builtin_ia32_store{kind}_mask({place}, as_{signed}(x), {on})"
    else:
        macro, load = "__AVX2__", f"__builtin_ia32_maskload{kind}({place}, on)"
        store = f"__builtin_ia32_maskstore{kind}({place}, on, as_{signed}(x))"
    each = f"for (int i = 0; i < {width}; i++) if (((int*)&on)[i])"
    lane, stored = f"((u{element}*)&x)[i]", f"((__global u{element}*)start)[i]"
    return inline(
        *(bits, f"masked_load_{bits}", f"const __global void* start, int{width} on"),
        *(f"#ifdef {macro}", f"return as_{bits}({load});", "#else"),
        *(f"{bits} x = 0;", f"{each} {lane} = {stored};", "return x;", "#endif"),
    ), inline(
        *("void", f"masked_store_{bits}", f"__global void* start, int{width} on, {bits} x"),
        *(f"#ifdef {macro}", f"{store};", "#else", f"{each} {stored} = {lane};", "#endif"),
    )


def _widening_mul_hi(width: int) -> Builtin:
    narrow = f"uint{width}"
    x, y = (f"__builtin_convertvector({operand}, ulong{width})" for operand in "xy")
    return inline(
        *(narrow, f"widening_mul_hi_x{width}", f"{narrow} x, {narrow} y"),
        f"return __builtin_convertvector({x} * {y} >> 32, {narrow});",
    )


def _open_branches(body: s.Body) -> None:
    """If either arm of a branch holds a barrier, start and end both with one.

    Versions 5 and 6 can otherwise crash where the arms meet.
    """
    for statement in list(s.walk(body)):
        if isinstance(statement, s.If) and s.has_barrier([statement]):
            for arm in statement.bodies():
                arm[:] = [s.Barrier(), *arm, s.Barrier()]


def _close_regions(body: s.Body) -> None:
    """End each branch or loop that holds a barrier with one, and follow each such loop with one.

    Otherwise every work-item can take the first one's way through what comes next, or a loop's
    turns are miscounted.
    """
    for position, statement in reversed(list(enumerate(body))):
        for inner in filter(s.has_barrier, statement.bodies()):
            _close_regions(inner)
            inner.append(s.Barrier())
            if isinstance(statement, s.Loop):
                body.insert(position + 1, s.Barrier())


def _double_barriers(body: s.Body) -> None:
    """In a loop or a branch, version 3 adds a barrier to one side of a test that directly follows
    a lone barrier, and then sends all work-items the first one's way. Of two, neither is alone."""
    for position, statement in reversed(list(enumerate(body))):
        if isinstance(statement, s.Barrier):
            body.insert(position, statement)
        for inner in statement.bodies():
            _double_barriers(inner)
