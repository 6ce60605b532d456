"""Splits the suite by framework, so that each runs in a process of its own."""

import os
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent


def framework_of(path):
    """Name the framework that a test file needs, going by its path under tests/."""
    name = str(path.resolve()).removeprefix(str(TESTS))
    return next((framework for framework in ("paddle", "torch") if framework in name), "numpy")


def is_excluded(path, config):
    chosen = config.getoption("framework")
    return chosen is not None and path.is_file() and framework_of(path) != chosen


def pytest_addoption(parser):
    parser.addoption(
        "--framework",
        choices=("numpy", "torch", "paddle"),
        help="run only the test files of this framework",
    )


def pytest_configure():
    # Tests must not fill the user's kernel cache, nor depend on what it holds.
    os.environ["SOT_CACHE_DIR"] = ""
    # Nor may a clock decide whether native code runs.
    os.environ["SOT_RACES"] = "0"


@pytest.fixture(autouse=True)
def _empty_caches():
    """Translations belong to a function, which several tests may wrap."""
    if owners := sys.modules.get("sot._owners"):
        owners.forget()


def pytest_itemcollected(item):
    if item.path.is_relative_to(TESTS / "frameworks") or item.path.is_relative_to(TESTS / "tools"):
        item.add_marker(pytest.mark.one_python)


def pytest_ignore_collect(collection_path, config):
    return is_excluded(collection_path, config) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session):
    # Files named on the command line never reach pytest_ignore_collect.
    config = session.config
    config.args = [
        argument
        for argument in config.args
        if not is_excluded(Path(argument.partition("::")[0]), config)
    ]
