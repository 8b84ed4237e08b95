"""Makes every new Python process behave as if its driver miscompiled some kernels."""

import os

from tests.support import ROOT

_SITE = """
from ocl_dsl.runtime.driver import binaries

build = binaries.Build.__init__

def miscompile(self, device, name, source, options):
    for (device_name, kernel), (old, new) in {faults!r}.items():
        if device_name in device.name and kernel in name:
            source = source.replace(old, new)
    build(self, device, name, source, options)

binaries.Build.__init__ = miscompile
"""
_START = "const int program ="
WRONG = (_START, f"return; {_START}")
CRASH = (_START, f"*(volatile __global int*)(ulong)(8 * grid2) = 1; {_START}")
HANG = (_START, f"for (volatile int on = 1; on;) {{}} {_START}")


def planted(tmp_path, faults):
    """The environment for it. `faults` maps parts of a device's and a kernel's names to one."""
    folder = tmp_path / "planted"
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(_SITE.format(faults=faults))
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}
