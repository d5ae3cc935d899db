import os

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI every data set is at hand, so a skip would hide a test that did not run."""
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("DDML_FAIL_ON_SKIP"):
        report.outcome, report.longrepr = "failed", f"Skipped, which CI does not allow: {report.longrepr[2]}"
    return report
