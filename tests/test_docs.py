import re

import pytest

from tests.support import ROOT, run_python

PROGRAMS = {
    **{file.name: file.read_text(encoding="utf-8") for file in sorted(ROOT.glob("examples/*.py"))},
    **{
        f"{page.name} {number}": snippet
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        for number, snippet in enumerate(
            re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8"))
        )
    },
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_examples_and_snippets_run(tmp_path, name):
    run_python(tmp_path, PROGRAMS[name], OCL_DSL_FALLBACK="error")
