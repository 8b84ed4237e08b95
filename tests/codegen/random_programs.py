"""Writes random tile programs whose results do not depend on the order of evaluation.

So they can be compared exactly. Elementwise float ops are correctly rounded, and a float that is
summed is first quantised, so that its sums are exact. Each program of a grid has its own part of
every buffer except `counts` and `sums`, to which all add atomically.
"""

import math
import random

DEFAULT_PROGRAMS = 14
"""PoCL 3 is slow to build some programs under the gpu schedule, so try any new default there."""
BUFFER_LENGTH = 4096
LOG_LENGTH = 24 * 1200
GRIDS = ((1,), (3,), (2, 2))
EXTENTS = (1, 2, 3, 4, 5, 8, 8, 12, 16, 16, 20, 32, 33)
HELPERS = """
@kernel
def affine(a, b, c, d):
    return a * c, b * c + d

@kernel
def quantised(x):
    return tl.floor(tl.clamp(x, -8.0, 8.0) * 4) * 0.25

@kernel
def bits(x):
    # Adding zero hides which of 0.0 and -0.0 a maximum has chosen.
    return (x + 0.0).to(tl.int32, bitcast=True)
"""


class ProgramWriter:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.extents = self.random.choices(EXTENTS, k=3)
        self.depth = 3 if seed % 4 == 0 else 2
        self.grid = GRIDS[seed % len(GRIDS)]
        self.shapes = {}
        self.float_shapes = {}
        self.lines = []
        self.count = 0

    def program(self):
        self.take_own_part()
        self.define(1)
        self.define_float(1)
        self.statements(1, self.random.randint(1, self.depth + 1))
        if math.prod(self.grid) > 1 and self.random.random() < 0.5:
            self.emit(1, self.shared_sum(self.shape()))
        logged = self.shapes | {f"bits({name})": x for name, x in self.float_shapes.items()}
        for position, (name, shape) in enumerate(logged.items()):
            offsets = self.offsets(shape, one_to_one=True)
            mask = self.mask(shape) if self.random.random() < 0.4 else None
            self.lines.append(f"    tl.store(log + {position * 1200} + {offsets}, {name}, {mask})")
        header = "def program(x, y, z, w, log, counts, sums, n, m):"
        return "\n".join([HELPERS, "@kernel", header, *self.lines])

    def take_own_part(self):
        if math.prod(self.grid) == 1:
            self.emit(1, "p = m * 0")
            return
        self.emit(1, "p = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)")
        lengths = dict.fromkeys("xyz", 3 * BUFFER_LENGTH) | {"w": BUFFER_LENGTH, "log": LOG_LENGTH}
        for name, length in lengths.items():
            self.emit(1, f"{name} += p * {length}")

    def shape(self):
        return tuple(self.random.choices(self.extents, k=self.random.choice([0, 1, 1, 2, 2, 2])))

    def emit(self, depth, text):
        self.lines.append("    " * depth + text)

    def define(self, depth):
        shape, self.count = self.shape(), self.count + 1
        self.emit(depth, f"v{self.count} = {self.tile(shape, self.depth)}")
        self.shapes[f"v{self.count}"] = shape

    def define_float(self, depth):
        shape, self.count = self.shape(), self.count + 1
        self.emit(depth, f"f{self.count} = {self.quantised(shape, self.depth)}")
        self.float_shapes[f"f{self.count}"] = shape

    def statements(self, depth, count):
        for _ in range(count):
            kinds = ["define", "update", "update", "store", "store", "swap", "atomic"]
            kinds += ["float update", "float update", "float write", "shared sum"]
            kind = self.random.choice(kinds + ["for", "for", "if", "while"] * (depth < 3))
            if kind == "define":
                self.define(depth)
            elif kind in ("update", "swap"):
                self.update(depth, swap=kind == "swap")
            elif kind == "store":
                shape = self.shape()
                pointer = f"{self.random.choice('xyz')} + {self.offsets(shape, one_to_one=True)}"
                self.emit(depth, f"tl.store({pointer}, {self.tile(shape, 2)}, {self.mask(shape)})")
            elif kind == "atomic":
                self.emit(depth, self.atomic(self.shape(), one_to_one=False))
            elif kind == "float update":
                self.update_float(depth)
            elif kind == "float write":
                self.emit(depth, self.float_write(self.shape()))
            elif kind == "shared sum":
                self.emit(depth, self.shared_sum(self.shape()))
            else:
                self.region(depth, kind)

    def float_write(self, shape):
        function = self.random.choice(["store", "store", "atomic_add", "atomic_max", "atomic_min"])
        offsets = self.offsets(shape, one_to_one=function == "store")
        return f"tl.{function}(w + {offsets}, {self.quantised(shape, 1)}, {self.mask(shape)})"

    def shared_sum(self, shape):
        root, term = self.random.choice([("counts", self.tile), ("sums", self.quantised)])
        return (
            f"tl.atomic_add({root} + {self.offsets(shape)}, {term(shape, 1)}, {self.mask(shape)})"
        )

    def update_float(self, depth):
        name, shape = self.random.choice(list(self.float_shapes.items()))
        term = self.float_dot(shape, 1) if len(shape) == 2 else self.quantised(shape, 1)
        change = self.random.choice([f"+= {term}", f"+= {term}", f"= {self.quantised(shape, 2)}"])
        self.emit(depth, f"{name} {change}")

    def atomic(self, shape, one_to_one):
        """Where places repeat, only the final contents are certain."""
        kind = self.random.choice(["add", "max", "min", "xor", "or"] + ["xchg"] * one_to_one)
        pointer = f"{self.random.choice('xyz')} + {self.offsets(shape, one_to_one)}"
        sem = self.random.choice([None, "relaxed"])
        return f"tl.atomic_{kind}({pointer}, {self.tile(shape, 1)}, {self.mask(shape)}, {sem!r})"

    def update(self, depth, swap):
        name, shape = self.random.choice(list(self.shapes.items()))
        other = self.random.choice([key for key, x in self.shapes.items() if x == shape])
        if swap:
            self.emit(depth, f"{name}, {other} = {other}, {name} + 1")
        else:
            step = self.tile(self.random.choice([shape, shape, ()]), 2)
            change = self.random.choice([f"+= {step}", f"= {self.tile(shape, 2)}"])
            self.emit(depth, f"{name} {change}")

    def region(self, depth, kind):
        visible = dict(self.shapes)
        headers = [f"if {self.tile((), 1)} % 2 == 0:", "else:"][: self.random.randint(1, 2)]
        if kind == "for":
            bounds = self.random.choice(["2", "n % 3", "p % 3", "m, m + 5, 2", "2, 0, -1"])
            headers = [f"for i{depth} in range({bounds}):"]
        if kind == "while":
            self.emit(depth, f"left{depth} = 3")
            headers = [f"while left{depth} > {self.tile((), 1)} % 2 + 1:"]
        for header in headers:
            self.emit(depth, header)
            if kind == "for":
                self.emit(depth + 1, f"turn{depth} = i{depth}")
                self.shapes[f"turn{depth}"] = ()
            if kind == "while":
                self.emit(depth + 1, f"left{depth} -= 1")
            self.statements(depth + 1, self.random.randint(1, 3))
            self.shapes = dict(visible)

    def axis(self, shape, axis):
        index = ", ".join(":" if other == axis else "None" for other in range(len(shape)))
        return f"tl.arange(0, {shape[axis]})[{index}]"

    def offsets(self, shape, one_to_one=False):
        axes, stride, terms = (
            list(range(len(shape))),
            1,
            [self.random.choice(["m * 0", "n", "m * 4", "m"])],
        )
        self.random.shuffle(axes)
        for axis in axes:
            along = self.axis(shape, axis)
            forms = [along, along, along, f"({shape[axis] - 1} - {along})"]
            forms += [] if one_to_one else [f"({along} + m) % n", f"{along} // 2"]
            terms.append(f"({self.random.choice(forms)}) * {stride}")
            stride *= shape[axis] + self.random.choice([0, 0, 1])
        return f"({' + '.join(terms)})"

    def mask(self, shape):
        terms = [
            f"({self.axis(shape, axis)} + {self.random.choice('01mp')} "
            f"{self.random.choice(['<', '<', '<', '>=', '<='])} {self.random.choice('nnm')})"
            for axis in range(len(shape))
        ]
        terms += [f"({self.tile(shape, 0)} % 3 != 0)", "(n > 0)"]
        return " & ".join(x for x in terms if self.random.random() < 0.5) or "(m >= 0)"

    def load(self, shape, other="7"):
        root = self.random.choice(["x", "y", "z", "x", "y", "tl.where(n > m, x, z)"])
        masked = f", {self.mask(shape)}, {other}" * (self.random.random() < 0.6)
        return f"tl.load({root} + {self.offsets(shape)}{masked})"

    def tile(self, shape, depth):
        names = [name for name, held in self.shapes.items() if held == shape]
        if depth == 0:
            leaves = [self.offsets(shape), f"tl.load(y + {self.offsets(shape)})"]
            return self.random.choice(names * 2 + leaves)
        kinds = ["leaf", "load", "binary", "binary", "where", "cast", "reduce", "broadcast"]
        kinds += ["reshape"] * (len(shape) > 0) + ["trans", "dot", "dot"] * (len(shape) == 2)
        kinds += ["atomic"] + ["rearrange", "rearrange", "scan"] * (len(shape) > 0)
        kinds += ["batched dot"] * (len(shape) == 3) + ["float", "float"]

        def part(part_shape=shape):
            return self.tile(part_shape, depth - 1)

        extent = self.random.choice(self.extents)
        match self.random.choice(kinds):
            case "load":
                return self.load(shape)
            case "float":
                return f"bits({self.floats(shape, depth)})"
            case "binary":
                symbol = self.random.choice(["+", "-", "*", "^", "//", "%", "&", ">>"])
                return f"({part()} {symbol} {part()})"
            case "where":
                return f"tl.where({part()} < {part()}, {part()}, {part(())})"
            case "cast":
                via = self.random.choice(["int8", "uint16", "int64", "int1", "float32", "float16"])
                return f"({part()} % 999).to(tl.{via}).to(tl.int32)"
            case "reduce" if len(shape) < 3 and math.prod(shape) * extent <= 1100:
                axis = self.random.randint(0, len(shape))
                whole = part((*shape[:axis], extent, *shape[axis:]))
                function = self.random.choice(["sum", "max", "min", "argmax", "xor_sum"])
                return f"tl.{function}({whole}, {axis})"
            case "broadcast" if shape:
                axis = self.random.randrange(len(shape))
                smaller = part(shape[:axis] + shape[axis + 1 :])
                return f"({part()} + tl.expand_dims({smaller}, {axis}))"
            case "reshape":
                source = self.random.choice([shape[::-1], (math.prod(shape),)])
                return f"tl.reshape({part(source)}, {shape})"
            case "trans":
                return f"tl.trans({part(shape[::-1])})"
            case "atomic":
                return self.atomic(shape, one_to_one=True)
            case "rearrange":
                return self.rearranged(shape, part, extent)
            case "scan":
                along = f"{self.random.randrange(len(shape))}"
                reverse = f"reverse={self.random.random() < 0.3}"
                if self.random.random() < 0.6:
                    return f"tl.cumsum({part()}, {along}, {reverse})"
                return f"tl.associative_scan(({part()}, {part()}), {along}, affine, {reverse})[1]"
            case "batched dot":
                sides = (*shape[:2], extent), (shape[0], extent, shape[2])
                if max(map(math.prod, sides)) <= 1100:
                    return f"tl.dot({part(sides[0])}, {part(sides[1])})"
            case "dot":
                sides = (shape[0], extent), (extent, shape[1])
                a, b = (self.random.choice([part(x), self.load(x, "0")]) for x in sides)
                return self.random.choice(
                    [f"tl.dot({a}, {b}, {part()})", f"({part()} + tl.dot({a}, {b}))"]
                )
        return self.tile(shape, 0)

    def quantised(self, shape, depth):
        return f"quantised({self.floats(shape, depth)})"

    def floats(self, shape, depth):
        """A float32 tile, which is finite."""
        if depth == 0:
            names = [name for name, held in self.float_shapes.items() if held == shape]
            masked = f", {self.mask(shape)}, -1.5" * (self.random.random() < 0.6)
            leaves = [f"tl.load(w + {self.offsets(shape)}{masked})"] * 2
            leaves.append(f"(({self.tile(shape, 0)} % 99).to(tl.float32) * 0.1)")
            return self.random.choice(names * 2 + leaves)
        kinds = ["multiply-add", "extreme", "where", "cast", "reduce", "reduce"]
        kinds += ["scan"] * (len(shape) > 0) + ["dot", "dot", "trans"] * (len(shape) == 2)

        def part(part_shape=shape):
            return self.floats(part_shape, depth - 1)

        extent = self.random.choice(self.extents)
        match self.random.choice(kinds):
            case "extreme":
                return f"tl.{self.random.choice(['maximum', 'minimum'])}({part()}, {part(())})"
            case "where":
                return f"tl.where({part()} < 0.5, tl.abs({part()}), 0.3)"
            case "cast":
                via = self.random.choice(["float16", "bfloat16", "int32"])
                return f"(tl.clamp({part()}, -99.0, 99.0) * 1.7).to(tl.{via}).to(tl.float32)"
            case "reduce" if len(shape) < 3 and math.prod(shape) * extent <= 1100:
                axis = self.random.randint(0, len(shape))
                whole = part((*shape[:axis], extent, *shape[axis:]))
                forms = [f"sum(quantised({whole})"] * 2 + [f"max({whole}", f"min({whole}"]
                return f"tl.{self.random.choice(forms)}, {axis})"
            case "scan":
                return f"tl.cumsum(quantised({part()}), {self.random.randrange(len(shape))})"
            case "dot":
                return self.float_dot(shape, depth - 1)
            case "trans":
                return f"tl.trans({part(shape[::-1])})"
        # The product is inexact, so contracting this into an FMA would show.
        return f"({part()} * 0.3 {self.random.choice('+-')} {part()})"

    def float_dot(self, shape, depth):
        extent = self.random.choice(self.extents)
        dtype = self.random.choice(["float32", "float32", "float16", "bfloat16"])
        sides = (shape[0], extent), (extent, shape[1])
        a, b = (f"{self.quantised(side, depth)}.to(tl.{dtype})" for side in sides)
        return f"tl.dot({a}, {b})"

    def rearranged(self, shape, part, extent):
        axis = self.random.randrange(len(shape))

        def resized(length):
            return (*shape[:axis], length, *shape[axis + 1 :])

        match self.random.choice(["flip", "sort", "gather", "cat", "split", "join", "block"]):
            case "gather" if math.prod(resized(extent)) <= 1100:
                return f"tl.gather({part(resized(extent))}, {part()} % 40, {axis})"
            case "cat" if shape[axis] > 1:
                first = self.random.randrange(1, shape[axis])
                halves = part(resized(first)), part(resized(shape[axis] - first))
                return f"tl.cat({', '.join(halves)}, dim={axis})"
            case "split" if len(shape) < 3 and math.prod(shape) <= 550:
                return f"tl.split({part((*shape, 2))})[{self.random.randint(0, 1)}]"
            case "join" if shape[-1] % 2 == 0:
                half = (*shape[:-1], shape[-1] // 2)
                return f"tl.interleave({part(half)}, {part(half)})"
            case "block":
                rank = len(shape)
                layout = f"[n] * {rank}, {(50, 40, 1)[-rank:]}, [m - 2] * {rank}"
                block = f"tl.make_block_ptr(x, {layout}, {shape})"
                return f"tl.load({block}, boundary_check={tuple(range(rank))})"
            case "sort":
                return f"tl.sort({part()}, {axis}, {self.random.random() < 0.5})"
        return f"tl.flip({part()}, {axis})"
