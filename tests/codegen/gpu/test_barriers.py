import pytest

from dev import OCLGRIND
from tests.support import run_python

pytestmark = pytest.mark.tools

PRODUCT_WITHOUT_A_BARRIER = """
    import dataclasses, os, re
    import numpy as np
    from ocl_dsl.runtime.driver.executable import KernelImage
    from tests.kernels import run_matmul

    def damaged(program, image_of=KernelImage.of):
        first, second = re.finditer(r"barrier\\(.*", program.source)
        gone = {"first": first, "second": second}.get(os.environ["REMOVED"])
        source = program.source
        source = source[: gone.start()] + source[gone.end() :] if gone else source
        return image_of(dataclasses.replace(program, source=source))

    KernelImage.of = damaged
    run_matmul(*np.ones((2, 32, 32), np.float32), (32, 32, 16))
"""


@pytest.mark.parametrize("removed", ["none", "first", "second"])
def test_oclgrind_catches_the_removal_of_either_barrier_of_a_product(
    tmp_path, empty_cache, removed
):
    result = run_python(tmp_path, PRODUCT_WITHOUT_A_BARRIER, launcher=OCLGRIND, REMOVED=removed)
    assert ("data race" in result.stderr) == (removed != "none")
