import pytest

from parity.cases import load_cases
from parity.run import run_case

SLOW = {"pvw-iv-forest", "pvw-late-forest"}


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, id=case.id, marks=[pytest.mark.slow] * (case.id in SLOW)) for case in load_cases()],
)
def test_case_is_no_gap(case):
    outcome = run_case(case)
    if outcome.verdict == "skipped":
        pytest.skip(outcome.reason)
    assert outcome.verdict != "gap", outcome.reason
