"""Installs the folder `cli` as the package `ocl_tune`, so that it hides no user's own `cli`."""

import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CliAsOclTune(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root, "cli")
        if version != "editable":
            build_data["force_include"][str(folder)] = "ocl_tune"
            return
        self._scratch = tempfile.TemporaryDirectory()
        pointer = Path(self._scratch.name, "ocl_tune.py")
        pointer.write_text(f"__path__ = [{str(folder)!r}]\n", encoding="utf-8")
        build_data["force_include_editable"][str(pointer)] = pointer.name
