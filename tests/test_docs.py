import importlib
import re
import shlex
import sys
from unittest import mock

import click
import pytest

import dev
from tests.support import ROOT, run_python


def programs(page):
    """The tutorial's snippets follow on from each other. All others stand alone."""
    snippets = re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8"))
    return ["\n".join(snippets)] if page.stem == "tutorial" else snippets


# Those that load a model are in tests/backend_bridge/libraries/test_examples.py.
EXAMPLES = sorted(x for x in ROOT.glob("examples/*.py") if x.stem not in ("chat", "finetune"))
PROGRAMS = {
    **{file.name: file.read_text(encoding="utf-8") for file in EXAMPLES},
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


def test_the_cpp_snippet_is_part_of_a_program_that_is_run():
    (snippet,) = re.findall(r"(?s)```cpp\n(.*?)```", (ROOT / "docs/cpp.md").read_text("utf-8"))
    program = (ROOT / "tests/backend_bridge/cpp/lifetimes.cpp").read_text("utf-8")
    for line in snippet.splitlines():
        assert line.partition("  //")[0] in program


def commands():
    pages = "\n".join(x.read_text("utf-8") for x in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    return sorted(set(re.findall(r"(?m)^(?:\w+=\w+ )?((?:ocl-tune|python) [^#\n]*)", pages)))


@pytest.mark.parametrize("command", commands())
def test_commands_that_take_too_long_to_run_here_are_understood(monkeypatch, command):
    for extra in ("matplotlib", "matplotlib.figure", "pyclblast"):
        monkeypatch.setitem(sys.modules, extra, mock.Mock())
    examples = {"SECONDS": "9", "N": "0"}
    words = [examples.get(x, x) for x in shlex.split(re.sub(r"[][]", "", command))]
    if words[:2] == ["python", "dev.py"]:
        assert words[2] in dev.TASKS
    if words[0] == "ocl-tune":
        words = ["-m", "cli.main", *words[1:]]
    if "-m" in words and not words[words.index("-m") + 1].startswith("examples."):
        module, *arguments = words[words.index("-m") + 1 :]
        found = importlib.import_module(module)
        main = getattr(found, "main", None) or importlib.import_module(f"{module}.__main__").main
        if isinstance(main, click.Group) and arguments[0] in main.commands:
            main = main.commands[arguments.pop(0)]
        main.make_context(module, arguments)


def prose(page):
    text = re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
    return re.sub(r"`[^`]*`", lambda code: code[0].replace("](", ""), text)
