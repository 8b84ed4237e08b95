"""The order of the passes."""

from collections.abc import Callable

from ocl_dsl.ir.nodes import Function, Op
from ocl_dsl.ir.verifier import verify
from ocl_dsl.passes import cleanup, dots, induction, storage

Observer = Callable[[str, Function], None]


def optimise(
    function: Function,
    depth_for: Callable[[Op], int],
    packs: Callable[[Op, int], bool],
    observe: Observer | None = None,
) -> None:
    """Rewrite a function in place for a schedule, which decides how `dot` gets its operands."""
    passes: dict[str, Callable[[Function], None]] = {
        "forward_unchanged": cleanup.forward_unchanged,
        "split_induction_tiles": induction.split_induction_tiles,
        "fold_accumulation": dots.fold_accumulation,
        "remove_unused": cleanup.remove_unused,
        "slice_depth": lambda f: dots.slice_depth(f, depth_for),
        "pack_operands": lambda f: dots.pack_operands(f, packs),
        "hoist_invariants": cleanup.hoist_invariants,
        "merge_duplicates": cleanup.merge_duplicates,
        "remove_unused again": cleanup.remove_unused,
        "copy_yields": storage.copy_yields,
    }
    if observe:
        observe("the frontend", function)
    for name, run in passes.items():
        run(function)
        if observe:
            observe(name, function)
    verify(function)
