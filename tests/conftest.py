import os
import tempfile

import pytest
import torch
from hypothesis import HealthCheck, settings

os.environ["GLASSGRAPH_OFFLINE"] = "1"
_home = tempfile.TemporaryDirectory(prefix="glassgraph-tests-", ignore_cleanup_errors=True)
os.environ["GLASSGRAPH_HOME"] = _home.name

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="a skipped browser or real-data test fails")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"Skipping is not allowed here. {report.longrepr[2]}"
    return report
