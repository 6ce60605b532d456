"""A pytest plugin that logs each test as it begins and ends, so that a crash loses nothing."""

import json
import os
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tools.libraries.runner import LOG_VARIABLE, WHOLE_MODULE, read_log

_LOG = Path(os.environ[LOG_VARIABLE])


def _write(**record: Any) -> None:
    with _LOG.open("a") as log:
        print(json.dumps(record), file=log)


def _name(node_id: str) -> str:
    return node_id.partition("::")[2] or WHOLE_MODULE


def _write_report(report: pytest.TestReport | pytest.CollectReport, value: object = None) -> None:
    detail = report.longreprtext if report.failed else ""
    _write(test=_name(report.nodeid), status=report.outcome, detail=detail, value=value)


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if not report.passed:
        _write_report(report)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Go on after the test that ended the last process."""
    done = read_log(_LOG).outcomes
    items[:] = [item for item in items if _name(item.nodeid) not in done]


def pytest_runtest_logstart(nodeid: str) -> None:
    _write(running=_name(nodeid))
    # Some tests draw without a seed.
    random.seed(0)
    np.random.seed(0)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" or not report.passed:
        _write_report(report, dict(report.user_properties).get("compared"))


def pytest_runtest_logfinish() -> None:
    _write(running=None)


def pytest_sessionfinish() -> None:
    if switch := sys.modules.get("sot._switch"):
        _write(translated=len(switch._translated))
