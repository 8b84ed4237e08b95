from torch.testing import assert_close


def agree(function, *inputs, **tolerances):
    want = function(*(x.clone() for x in inputs))
    got = function(*(x.to("ocl") for x in inputs))
    assert got.is_ocl
    assert_close(got.cpu(), want, equal_nan=True, **tolerances)
    return got, want
