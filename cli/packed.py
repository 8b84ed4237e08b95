"""The entry point of the archive that `python dev.py pack` makes. It needs only Python and torch.

It unpacks the archive's wheels into a temporary folder, and runs `ocl-tune check` from there.
"""

import ctypes.util
import os
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path


def _nvidia_in_a_container(folder: Path) -> dict[str, str]:
    """A container gets NVIDIA's driver without the file that registers it."""
    is_registered = "OCL_ICD_VENDORS" in os.environ or any(Path("/etc/OpenCL").glob("*/nvidia*"))
    if is_registered or not (driver := ctypes.util.find_library("nvidia-opencl")):
        return {}
    (folder / "nvidia.icd").write_text(driver)
    return {"OCL_ICD_VENDORS": str(folder)}


def main() -> int:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name,
        zipfile.ZipFile(sys.argv[0]) as archive,
    ):
        folder = Path(name)
        archive.extractall(folder)
        (pip,) = folder.glob("pip-*.whl")
        wheels, site = [x for x in folder.glob("*.whl") if x != pip], folder / "site"
        install = ("--isolated", "install", "--quiet", "--no-index", "--no-deps", "--target", site)
        quiet = ("--root-user-action=ignore", "--disable-pip-version-check")
        if status := subprocess.call([sys.executable, pip / "pip", *install, *quiet, *wheels]):
            print("Pack it again, with this machine's --python and --platform.", file=sys.stderr)
            return status
        paths = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": paths} | _nvidia_in_a_container(folder)
        command = [sys.executable, "-P", "-m", "ocl_tune", "check", *sys.argv[1:]]
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the check.
        return subprocess.call(command, env=environment)


if __name__ == "__main__":
    sys.exit(main())
