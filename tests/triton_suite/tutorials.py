"""Runs Triton's tutorials 01 to 06 from a checkout, with their kernels unchanged.

Only their definitions are loaded; the checks here use smaller sizes than their own.
"""

import ast
import sys
from pathlib import Path
from types import SimpleNamespace

import torch

import ocl_dsl


def definitions(file):
    """A tutorial without its demonstrations, which start where it first makes or prints data."""
    tree = ast.parse(file.read_text(encoding="utf-8"))
    names = {"__name__": "tutorial"}
    for statement in tree.body:
        defines = isinstance(
            statement, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
        )
        if "tabulate" in ast.unparse(statement):
            continue
        if not defines and _demonstrates(statement):
            continue
        try:
            exec(compile(ast.Module([statement], []), str(file), "exec"), names)
        except NameError:
            if defines and "perf_report" not in ast.unparse(statement):
                raise
    return SimpleNamespace(**names)


def _demonstrates(statement):
    text = ast.unparse(statement)
    return any(word in text for word in ("torch.rand", "print(", ".run(", "test_"))


def close(got, expected, atol):
    torch.testing.assert_close(got.cpu().float(), expected.float(), atol=atol, rtol=0)


def vector_add(t):
    x, y = torch.rand(2, 10_001)
    close(t.add(x.to(t.DEVICE), y.to(t.DEVICE)), x + y, 0)


def softmax(t):
    x = torch.randn(183, 781)
    close(t.softmax(x.to(t.DEVICE)), x.softmax(1), 1e-6)


def matmul(t):
    a, b = torch.rand(200, 100).half() - 0.5, torch.rand(100, 150).half() - 0.5
    expected = torch.nn.functional.leaky_relu(a.float() @ b.float())
    close(t.matmul(a.to(t.DEVICE), b.to(t.DEVICE), "leaky_relu"), expected, 2e-3)


def dropout(t):
    x, keep = torch.rand(5000) + 1, (torch.rand(5000) > 0.5).int()
    close(t.dropout(x.to(t.DEVICE), keep.to(t.DEVICE), 0.5), x * keep * 2, 0)
    first, again, other = (t.seeded_dropout(x.to(t.DEVICE), 0.5, seed).cpu() for seed in (3, 3, 4))
    close(first, x * (again != 0) * 2, 0)
    assert 0.47 < (first == 0).float().mean() < 0.53 and not torch.equal(first, other)


def agree_with_gradients(ours, reference, inputs, device):
    theirs = [x.float().requires_grad_() for x in inputs]
    placed = [x.to(device).requires_grad_() for x in inputs]
    expected, got = reference(*theirs), ours(*placed)
    upstream = (torch.randn_like(expected) * 0.1).half()
    expected.backward(upstream.float())
    got.backward(upstream.to(device))
    close(got.detach(), expected.detach(), 1e-2)
    for x, y in zip(placed, theirs, strict=True):
        close(x.grad, y.grad, 1e-2)


def layer_norm(t):
    """With more rows than the tutorial has locks, so that programs share them."""
    inputs = torch.randn(600, 300).half(), torch.rand(300).half(), torch.rand(300).half()
    agree_with_gradients(
        lambda x, weight, bias: t.layer_norm(x, (300,), weight, bias, 1e-5),
        lambda x, weight, bias: torch.layer_norm(x, (300,), weight, bias),
        inputs,
        t.DEVICE,
    )


def attention(t):
    for causal in (False, True):
        agree_with_gradients(
            lambda *qkv, causal=causal: t.attention(*qkv, causal, 0.5, False),
            lambda *qkv, causal=causal: torch.nn.functional.scaled_dot_product_attention(
                *qkv, is_causal=causal, scale=0.5
            ),
            [(torch.randn(1, 2, 256, 64) * 0.5).half() for _ in range(3)],
            t.DEVICE,
        )


def main(checkout):
    ocl_dsl.triton_compat.install()
    torch.manual_seed(0)
    checks = (vector_add, softmax, matmul, dropout, layer_norm, attention)
    for number, check in enumerate(checks, 1):
        (file,) = Path(checkout, "python", "tutorials").glob(f"{number:02}-*.py")
        check(definitions(file))
        print(f"{file.name} is right", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
