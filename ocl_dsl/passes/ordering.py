"""What a kernel needs when its programs pass data to each other through atomics."""

from ocl_dsl.ir.nodes import Function


def passes_data(function: Function) -> bool:
    """Whether an atomic may order one program's plain stores before another's loads."""
    ops = list(function.body.walk())
    return any(op.attrs.get("ordered") for op in ops) and any(op.opcode == "store" for op in ops)


def bypass_caches(function: Function) -> None:
    """Make loads volatile where another program may have written: GPU caches are not coherent."""
    ops, written = list(function.body.walk()), function.written_buffers()
    if passes_data(function) and any(op.attrs.get("ordered") and op.results for op in ops):
        for op in ops:
            if op.opcode == "load" and op.attrs["root"].buffer in written:
                op.attrs["volatile"] = True
