"""What format 2 calls the library's kernels, planners and families of functions."""

_KERNELS = {
    "map_kernel": ("pointwise_kernel", "ROW_LENGTH="),
    "batch_kernel": ("foreach_kernel", "WORKING="),
    "alignment_kernel": ("ctc_kernel", "INDEX="),
    "sample_kernel": ("random_kernel", "DISTRIBUTION="),
}
"""With each new name goes a parameter that tells the library's kernel from a user's namesake."""
_PLANNERS = {"plan_map": "pointwise", "plan_batch": "foreach", "plan_sample": "random", "plan_": ""}
_FAMILIES = {
    "functions.cells.": "rnn_cells.",
    "functions.": "",
    "alignments.": "ctc.",
    "batches.": "foreach.",
    "convolution_gradients.": "convolution_backward.",
    "faults.": "device_errors.",
    "folds.": "combiners.",
    "maps.": "pointwise.",
    "patches.": "im2col.",
    "products.": "gemm.",
    "sampling.": "random.",
    "taps.": "resample_weights.",
    "walks.": "iterator.",
}


def kernel_in_format_2(kernel: str, variant: str) -> str:
    new, parameter = _KERNELS.get(kernel, (kernel, ""))
    return new if parameter in variant else kernel


def _in_misses(column: str, old: str, new: str) -> str:
    return f"UPDATE OR IGNORE misses SET {column} = replace({column}, '{old}', '{new}')"


TO_FORMAT_2 = (
    *(
        f"UPDATE OR IGNORE problems SET kernel = '{new}' "
        f"WHERE kernel = '{old}' AND instr(variant, '{parameter}')"
        for old, (new, parameter) in _KERNELS.items()
    ),
    *(_in_misses("bucket", f'["{old}"', f'["{new}"') for old, (new, _) in _KERNELS.items()),
    *(
        _in_misses("recipe", f'"{field}": "{old}', f'"{field}": "{new}')
        for field, names in (("planner", _PLANNERS), ("function", _FAMILIES))
        for old, new in names.items()
    ),
)
