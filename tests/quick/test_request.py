"""The memory to request for a job whose growth has a bound."""

import pytest

from runvitals.analysis.request import plan_request

from support import MIB
from support.cases import Recording, process


@pytest.mark.parametrize(
    ("evidence", "mib", "is_a_floor"), [({"final_bytes": 1100 * MIB}, 1536, False), ({}, 512, True)]
)
def test_it_covers_where_the_growth_will_stop(evidence, mib, is_a_floor):
    recording = Recording()
    for t in range(1, 31):
        recording.sample(process(mib=100 + 10 * t))
    report = recording.end().report()
    [growth] = report.findings
    growth.evidence |= evidence
    request = plan_request(report.nodes[0], [recording.stream], [growth])
    assert (request.memory_bytes, request.memory_is_a_floor) == (mib * MIB, is_a_floor)
