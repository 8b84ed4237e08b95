import re

import pytest

from tests.support import ROOT, run_python


def programs(page):
    """The tutorial's snippets follow on from each other. All others stand alone."""
    snippets = re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8"))
    return ["\n".join(snippets)] if page.stem == "tutorial" else snippets


PROGRAMS = {
    **{file.name: file.read_text(encoding="utf-8") for file in sorted(ROOT.glob("examples/*.py"))},
    **{
        f"{page.name} {number}": program
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        for number, program in enumerate(programs(page))
    },
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_examples_and_snippets_run(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    run_python(tmp_path, PROGRAMS[name], OCL_DSL_FALLBACK="error")


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{x.name}" for x in ROOT.glob("docs/*.md"))])
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(ROOT / page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", prose(target))
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]


def prose(page):
    return re.sub(r"(?s)```.*?```|`[^`]*\]\([^`]*`", "", page.read_text("utf-8"))
