"""The smallest kernel. It also shows whether this machine has a working OpenCL driver."""

import numpy as np

import ocl_dsl
import ocl_dsl.language as tl


@ocl_dsl.kernel
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


def main():
    x, y, out = np.random.default_rng(0).random((3, 10_001), np.float32)
    try:
        add[(ocl_dsl.cdiv(len(x), 1024),)](x, y, out, len(x), BLOCK=1024)
    except ocl_dsl.OclDslError as error:
        raise SystemExit(error) from None
    np.testing.assert_array_equal(out, x + y)
    print(f"OpenCL works. Devices: {', '.join(device.name for device in ocl_dsl.devices())}")


if __name__ == "__main__":
    main()
