"""Numbers on which conversions to fp8 can go wrong."""

import torch

TORCH_TYPES = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz)


def every_code(dtype):
    return torch.arange(256, dtype=torch.uint8).view(dtype)


def boundaries(values):
    """Each value and each tie between two, with their neighbours, and what is out of range."""
    sizes = values[values.isfinite()].abs().unique()
    sizes = torch.cat([sizes, 2 * sizes[-1:] - sizes[-2:-1]])
    points = torch.cat([sizes, (sizes[:-1] + sizes[1:]) / 2])
    near = [points.nextafter(torch.tensor(x, dtype=points.dtype)) for x in (0, torch.inf)]
    numbers = torch.cat([points, *near, torch.tensor([1e-30, 1e30, torch.inf, torch.nan])])
    return torch.cat([numbers, -numbers])


def assert_same(got, want):
    """To the bit, but any NaN will do for another."""
    got, want = got.double(), want.double()
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(got.signbit() & ~got.isnan(), want.signbit() & ~want.isnan())
