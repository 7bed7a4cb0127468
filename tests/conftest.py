import os
import signal

import pytest
from hypothesis import settings

import jobs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts a background command with SIGINT ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A missing MPI, gdb or server must fail a test, never skip it."""
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"tests may not be skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True, scope="session")
def private_cache():
    os.environ["MPIQUEUES_CACHE"] = os.path.join(jobs.SCRATCH.name, "cache")
    yield
    jobs.SCRATCH.cleanup()
