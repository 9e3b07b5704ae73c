"""Keeps the slow tests apart, and makes a skipped test show as one in CTest and fail in CI."""

import os
from pathlib import Path

import pytest

CTEST_SKIPPED = 77

# Hundreds of tests call `inspect`, and only those in test_costs.py need it to build the model.
os.environ["ETCH_ESTIMATE"] = "1"


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the tests of slow.txt, and no others")


def pytest_collection_modifyitems(config, items):
    slow = Path(__file__).with_name("slow.txt").read_text().splitlines()
    wanted = config.getoption("--slow")
    items[:] = [item for item in items if (item.nodeid.removeprefix("tests/") in slow) == wanted]


def pytest_sessionfinish(session, exitstatus):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if exitstatus == pytest.ExitCode.OK and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED if os.getenv("CI") else CTEST_SKIPPED
