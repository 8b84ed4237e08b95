"""Drops a `min` or `max` that changes nothing, such as the clamp of a 4-bit code in a `gather`."""

from ocl_dsl.ir.nodes import Function, Op, Value

Bounds = tuple[int, int]


def _narrowed(op: Op, operands: list[Bounds]) -> Bounds | None:
    dtype = op.result.dtype
    match op.opcode, operands:
        case "cast", [(low, high)] if dtype.holds(low) and dtype.holds(high):
            return low, high
        case "and", _ if highs := [high for low, high in operands if low >= 0]:
            return 0, min(highs)
        case "shr", [(low, high), (by, most)] if 0 <= by == most < dtype.primitive_bitwidth:
            return low >> by, high >> by
        case "min" | "max", [a, b]:
            pick = min if op.opcode == "min" else max
            return pick(a[0], b[0]), pick(a[1], b[1])
    return None


def drop_idle_clamps(function: Function) -> None:
    known, same = dict[Value, Bounds | None](), dict[Value, Value]()

    def bounds(value: Value) -> Bounds:
        if value.constant is not None:
            return int(value.constant), int(value.constant)
        return known.get(value) or (value.dtype.lowest, value.dtype.highest)

    for op in function.body.walk():
        if len(op.results) == 1 and all(x.dtype.is_int() for x in (op.result, *op.operands)):
            known[op.result] = _narrowed(op, list(map(bounds, op.operands)))
            for kept, other in (op.operands, op.operands[::-1]) * (op.opcode in ("min", "max")):
                lower, upper = (kept, other) if op.opcode == "min" else (other, kept)
                if kept.shape == op.result.shape and bounds(lower)[1] <= bounds(upper)[0]:
                    same[op.result] = same.get(kept, kept)
    function.body.replace_uses(same)
