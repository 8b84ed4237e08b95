import importlib
import os

import pytest


def pytest_configure(config):
    """Some modules import the bridge as they are collected, before any fixture has run."""
    if config.getoption("no_executor"):
        os.environ["OCL_DSL_GUARD"] = "0"


@pytest.fixture(autouse=True)
def native_only(monkeypatch):
    """An op that reaches the CPU fails the test, unless the test asks for `fallback`."""
    importlib.import_module("backend_bridge")
    importlib.import_module("torch").manual_seed(0)
    monkeypatch.setenv("OCL_DSL_FALLBACK", "error")


@pytest.fixture
def fallback(monkeypatch):
    monkeypatch.setenv("OCL_DSL_FALLBACK", "silent")


@pytest.fixture
def has_executor():
    return importlib.import_module("torch").ocl.executor() == "native"
