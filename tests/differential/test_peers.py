import os

import pytest
from compare import Report, compare
from engines import Refusal


def test_no_row_differs_from_what_postgresql_and_duckdb_agree_on():
    socket_folder = os.environ.get("PHENOSQL_POSTGRES")
    if socket_folder is None:
        assert "CI" not in os.environ, "CI needs PHENOSQL_POSTGRES"
        pytest.skip("PHENOSQL_POSTGRES does not name a server's socket folder")
    report = compare(socket_folder, first_seed=0, queries=150)
    assert not report.faults, "\n\n".join(report.faults)
    assert report.counts["the peers agree"] > 120
    assert report.counts["of those, refused in every form"] < 8


@pytest.mark.parametrize(
    ("expected", "outcome", "is_fault"),
    [
        ([(1, 0.5)], [(1, 0.5 + 1e-9)], False),
        ([(1, 0.5)], Refusal("no", is_of_query=True), False),
        ([(1, 0.5)], [(1, 0.501)], True),
        ([(1,), (1,)], [(1,)], True),
        ([(None,)], [(0,)], True),
        (None, [(1,)], True),
    ],
)
def test_a_wrong_row_is_a_fault_and_a_refusal_is_not(expected, outcome, is_fault):
    report = Report()
    report.add("here", "SELECT", expected, {"bare": outcome})
    assert bool(report.faults) == is_fault
