"""The result of code generation, and the convention for launching it."""

from dataclasses import dataclass

from ocl_dsl.codegen.syntax.statements import Kernel
from ocl_dsl.ir.nodes import Function


@dataclass(frozen=True)
class Resources:
    """What one program uses."""

    group_size: int
    local_bytes: int = 0
    private_bytes: int = 0
    """Tiles held by each work-item."""
    scratch_bytes: int = 0
    """Tiles that fit nowhere else, held in global memory."""


@dataclass(frozen=True)
class KernelProgram:
    """An OpenCL C kernel. A program is one work-group, and they all lie along dimension 0.

    Its arguments are, in order:
    - for each parameter of `function`: a scalar as itself (half floats as float, booleans as
      int); a root as its buffer, then its offset and the buffer's length in elements, as longs;
    - the grid's three extents and the number of the launch's first program, as ints, so that a
      grid can run as several launches;
    - if it `takes_tickets`, the launch's number of programs, and a counter that it leaves at 0;
    - if it `waits`, 1 or 0 for whether this program runs alone, and an int. A program that is
      alone and waits in vain writes its number plus 1 there, and ends;
    - if it needs scratch, a buffer with `scratch_bytes` for each work-group.
    """

    name: str
    source: str
    tree: Kernel | None
    """The kernel in the source, without the definitions before it. It is not stored."""
    build_options: tuple[str, ...]
    function: Function
    resources: Resources
    group_shape: tuple[int, int]
    takes_tickets: bool
    """If so, any number of work-groups will do: each runs the next program until none is left."""
    runs_alone: bool
    """Whether it is right only with one program in each launch."""
    waits: bool
    """Whether a program may wait for any other, so that all must run at once or one by one."""
    can_idle: bool
    """Whether a launch in which every number is 0 does nothing."""
    is_open_ended: bool
    """Whether a program's work depends on what it reads."""
