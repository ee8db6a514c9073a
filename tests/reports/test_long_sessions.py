import json
import tracemalloc

import pytest

from tests.reports.test_report import written
from tests.support.logbook import Logbook, call


def write_calls(book, name, count):
    pairs = (
        call(at=n, arguments={"path": f"/f/{n}"}, text="x " * 5000, session_id=name) for n in range(count)
    )
    book.write(*(line for pair in pairs for line in pair))


@pytest.mark.slow
def test_a_long_session_stays_short_and_takes_no_more_memory(home, tmp_path):
    book = Logbook(home)
    for name, count in ("warm", 1), ("short", 500), ("long", 1000):
        write_calls(book, name, count)
    book.write(*call("odd", at=150, session_id="long", policy_flags=["would_deny"]))
    written(tmp_path / "warm.html", "warm")
    peaks = []
    for name in "short", "long":
        tracemalloc.start()
        page = written(tmp_path / f"{name}.html", name)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 3_000_000  # the 500 further calls are 5 MB of log
    assert "files/odd" in page.text and "calls left out here" in page.text and len(page.text) < 30_000
    with open(tmp_path / "long.html.receipt.jsonl") as receipt:
        assert json.loads(next(receipt))["events"] == 2002 == len(list(receipt)) - 1
