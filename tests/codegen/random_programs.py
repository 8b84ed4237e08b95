"""Writes random tile programs. They compute in integers, so any order gives the same result."""

import math
import random

BUFFER_LENGTH = 4096
EXTENTS = (1, 2, 3, 4, 5, 8, 8, 12, 16, 16, 20, 32, 33)
HELPERS = """
@kernel
def affine(a, b, c, d):
    return a * c, b * c + d
"""


class ProgramWriter:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.extents = self.random.choices(EXTENTS, k=3)
        self.depth = 3 if seed % 4 == 0 else 2
        self.shapes = {}
        self.lines = []
        self.count = 0

    def program(self):
        for _ in range(2):
            self.define(1)
        self.statements(1, self.random.randint(1, self.depth + 1))
        for position, (name, shape) in enumerate(self.shapes.items()):
            offsets = self.offsets(shape, one_to_one=True)
            mask = self.mask(shape) if self.random.random() < 0.4 else None
            self.lines.append(f"    tl.store(log + {position * 1200} + {offsets}, {name}, {mask})")
        return "\n".join([HELPERS, "@kernel", "def program(x, y, z, log, n, m):", *self.lines])

    def shape(self):
        return tuple(self.random.choices(self.extents, k=self.random.choice([0, 1, 1, 2, 2, 2])))

    def emit(self, depth, text):
        self.lines.append("    " * depth + text)

    def define(self, depth):
        shape, self.count = self.shape(), self.count + 1
        self.emit(depth, f"v{self.count} = {self.tile(shape, self.depth)}")
        self.shapes[f"v{self.count}"] = shape

    def statements(self, depth, count):
        for _ in range(count):
            kinds = ["define", "update", "update", "store", "store", "swap", "atomic"]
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
            else:
                self.region(depth, kind)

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
            bounds = self.random.choice(["2", "n % 3", "m, m + 5, 2", "2, 0, -1"])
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
            f"({self.axis(shape, axis)} + {self.random.choice('01m')} "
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
        kinds += ["batched dot"] * (len(shape) == 3)

        def part(part_shape=shape):
            return self.tile(part_shape, depth - 1)

        extent = self.random.choice(self.extents)
        match self.random.choice(kinds):
            case "load":
                return self.load(shape)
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
