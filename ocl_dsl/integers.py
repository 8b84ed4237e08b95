"""Integer helpers for sizes and grids."""


def cdiv(x: int, y: int) -> int:
    """Return x / y, rounded up."""
    return -(-x // y)


def next_power_of_2(n: int) -> int:
    """Return the smallest power of two that is at least n, or 0 for 0."""
    whole = n if isinstance(n, int) else int(n)  # `int` would specialise a trace on the value.
    return 1 << (whole - 1).bit_length() if n > 0 else 0


def previous_power_of_2(n: int) -> int:
    """Return the largest power of two that is at most n, which must be positive."""
    return 1 << (n.bit_length() - 1)


def round_up(n: int, multiple: int) -> int:
    return cdiv(n, multiple) * multiple


def row_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step)
        step *= max(extent, 1)
    return tuple(reversed(strides))
