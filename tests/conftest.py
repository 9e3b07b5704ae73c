"""Makes a skipped test show as one in CTest, and fail in CI."""

import os

import pytest

CTEST_SKIPPED = 77


def pytest_sessionfinish(session, exitstatus):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if exitstatus == pytest.ExitCode.OK and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED if os.getenv("CI") else CTEST_SKIPPED
