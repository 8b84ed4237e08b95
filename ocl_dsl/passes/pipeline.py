"""The order of the passes."""

from collections.abc import Callable, Mapping

from ocl_dsl.ir.nodes import Function
from ocl_dsl.ir.verifier import verify
from ocl_dsl.passes import bounds, cleanup, dots, induction, storage

Pass = Callable[[Function], None]
Observer = Callable[[str, Function], None]


def optimise(
    function: Function,
    staging: Mapping[str, Pass],
    late: Mapping[str, Pass],
    observe: Observer | None = None,
) -> None:
    """Rewrite a function in place for a schedule, whose own passes bring `dot` its operands."""
    passes: dict[str, Pass] = {
        "forward_unchanged": cleanup.forward_unchanged,
        "split_induction_tiles": induction.split_induction_tiles,
        "fold_accumulation": dots.fold_accumulation,
        "drop_idle_clamps": bounds.drop_idle_clamps,
        "remove_unused": cleanup.remove_unused,
        **staging,
        "hoist_invariants": cleanup.hoist_invariants,
        "merge_duplicates": cleanup.merge_duplicates,
        **late,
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
