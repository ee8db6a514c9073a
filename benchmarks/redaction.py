"""What a result full of secrets costs on its way to the log, as a multiple of plain text of the same size.

    python -m benchmarks.redaction [--size 1000000] [--rounds 5]

Each figure is the least CPU time to parse, scan, redact and append one result. It exits 1 if a dense result costs
more than 3 times plain text, or if the time for a hostile text grows faster than the text.
"""

import argparse
import random
import sys
import tempfile
import time

from benchmarks.taps.rig import prose
from mcp_audit import journal
from mcp_audit.log.event import new_event
from mcp_audit.log.redaction import Redactor
from mcp_audit.pipeline.recording import Pipeline
from mcp_audit.settings import defaults
from mcp_audit.wire import exact

MOST_TIMES_PLAIN = 3
MOST_GROWTH = 4  # of the time per byte, when a text is eight times as long; 8 would be quadratic

DENSE = [
    "token=@ ",
    "token=@\n",
    "token=@&",
    "token=abc ",
    '"token": "@", ',
    "id=7 access_token=@ status=ok\n",
]
HOSTILE = [
    *(
        "token=",
        "token=token ",
        'password="',
        "password: a b ",
        "--password ",
        "<password>",
        "://a:",
        "curl -u ",
    ),
    *(
        "-----BEGIN PRIVATE KEY-----",
        '"name":"token",',
        "eyJ",
        "%41",
        "QUJD",
        "a,token,",
        "Cookie: a=",
        "\ndata:",
    ),
]


def dense(form, size):
    digits = random.Random(1)
    count = size // len(form.replace("@", "0" * 16))
    return "".join(form.replace("@", f"{digits.getrandbits(64):016x}") for _ in range(count))


def least_time(work, rounds):
    times = []
    for _ in range(rounds):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def time_to_log(text, rounds):
    message = exact.dumps({"content": [{"type": "text", "text": text}]})
    with tempfile.TemporaryDirectory() as home:
        settings = defaults(home)
        pipeline = Pipeline(settings, "server", lambda event: journal.append(settings, [event]))
        fields = {"source": "sdk", "session_id": "s", "direction": "response", "method": "tools/call"}
        return least_time(
            lambda: pipeline.add(new_event("result", result=exact.loads(message), **fields)), rounds
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    plain = time_to_log(prose(options.size), options.rounds)
    print(f"plain text: {plain * 1000:.1f} ms")
    missed = False
    for form in DENSE:
        ratio = time_to_log(dense(form, options.size), options.rounds) / plain
        missed |= ratio > MOST_TIMES_PLAIN
        print(f"{form!r:40} {ratio:5.1f} times plain text")
    with tempfile.TemporaryDirectory() as home:
        redactor = Redactor(defaults(home))
        for unit in HOSTILE:
            texts = [unit * (size // len(unit)) for size in (2000, 16000)]
            short, long = (least_time(lambda text=text: redactor.text(text), 2) / len(text) for text in texts)
            missed |= long > MOST_GROWTH * short
            print(f"{unit!r:40} {long * 1e6:5.2f} s/MB, growth {long / short:.1f}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
