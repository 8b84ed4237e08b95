"""What other libraries call when they load. Merely having ocl-dsl installed must change nothing."""

import sys


def bitsandbytes() -> None:
    """If the bridge comes later, it finds bitsandbytes itself."""
    if backend := sys.modules.get("backend_bridge.libraries.bitsandbytes"):
        backend.install()
