"""Chooses the slice of the costly tests that a commit runs, so that all are met over time."""

import functools
import subprocess
import zlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
THOROUGH_SLICES = 64


@functools.cache
def of_this_commit():
    """The first digits of the commit's hash. Outside a checkout, a checksum of the sources."""
    try:
        head = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        packages = sorted(path.parent for path in ROOT.glob("*/__init__.py"))
        sources = (path.read_bytes() for x in packages for path in sorted(x.rglob("*.py")))
        return zlib.crc32(b"".join(sources))
    return int(head.stdout[:7], 16)


def spaced_sample(names, count, rotation):
    """Evenly spaced names. Neighbours in a sorted list cost alike, so no sample is all costly."""
    return [names[(rotation + i * len(names) // count) % len(names)] for i in range(count)]


def thorough_slice(tests, rotation):
    return tests[rotation % THOROUGH_SLICES :: THOROUGH_SLICES]
