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


def has_device(config):
    return config.getoption("device") or config.getoption("fibers")


def is_excluded(path, config):
    if path.resolve().is_relative_to(TESTS / "cuda") and not has_device(config):
        return True
    chosen = config.getoption("framework")
    return chosen is not None and path.is_file() and framework_of(path) != chosen


def pytest_addoption(parser):
    parser.addoption(
        "--framework",
        choices=("numpy", "torch", "paddle"),
        help="run only the test files of this framework",
    )
    parser.addoption(
        "--device",
        choices=("cuda", "cpu"),
        help="make the framework's tensors there, with CUDA kernels on, and allow tests/cuda",
    )
    parser.addoption("--fibers", metavar="LIBRARY", help="as --device, with this stand-in driver")


def pytest_configure(config):
    # Tests must not fill the user's kernel cache, nor depend on what it holds.
    os.environ["SOT_CACHE_DIR"] = ""
    # Nor may a clock decide whether native code runs.
    os.environ["SOT_RACES"] = "0"
    if has_device(config):
        if config.getoption("framework") not in ("torch", "paddle"):
            raise pytest.UsageError("--device and --fibers need --framework torch or paddle")
        from tests.support import devices

        devices.choose(*map(config.getoption, ("device", "fibers", "framework")))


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
