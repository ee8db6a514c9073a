"""What redaction costs: on real traffic, on text with no secret, and on text that is dense or hostile.

    python -m benchmarks.redaction [--sessions FILE] [--tools FILE] [--rounds 5] [--masks]

Each figure is a ratio of least CPU times in one run. "Passes" are of the redactor's own first RE2 pass over the same
bytes. With `--masks`, it prints each distinct mask that the sessions get, to be read and labelled.
"""

import argparse
import gzip
import json
import random
import sys
import tempfile
import time

from benchmarks.goals import Goals
from benchmarks.taps import traffic
from mcp_audit import journal
from mcp_audit.log.event import new_event
from mcp_audit.log.redaction import Redactor, scanner
from mcp_audit.pipeline.recording import Pipeline
from mcp_audit.settings import defaults
from mcp_audit.wire import exact

MOST_PASSES = 10
MOST_TIMES_PLAIN = 3
MOST_GROWTH = 4  # of the time per byte, when a text is eight times as long; 8 would be quadratic
KNOWN_SECRETS = 1000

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
        "curl a ",
    ),
    *("-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----\n", '"name":"token",', "eyJ", "%41", "QUJD"),
    *("a,token,", "a,token\n", "Cookie: a=", "\ndata:", "\x1b[0m", "textbox 'password' ", ") VALUES ("),
    *("pw:{", "pw|pw|", "<span>pw</span>", '<node password="true" '),
]


def hex_words(count):
    digits = random.Random(1)
    return [f"{digits.getrandbits(64):016x}" for _ in range(count)]


def dense(form, size):
    return "".join(form.replace("@", word) for word in hex_words(size // len(form.replace("@", "0" * 16))))


def least_time(work, rounds):
    times = []
    for _ in range(rounds):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def passes(values, known, rounds):
    """The time to scan and mask these values, in a home that knows so many secrets."""
    messages = [(value, exact.dumps(value)) for value in values]
    first_pass = scanner.hint_set(None)[0]
    with tempfile.TemporaryDirectory() as home:
        redactor = Redactor(defaults(home))
        redactor.find([{"token": word} for word in hex_words(known)])

        def redact():
            for value, compact in messages:
                event = {"result": value}
                redactor.mask(event, redactor.scan(event, compact))

        return least_time(redact, rounds) / least_time(
            lambda: [first_pass(one) for _, one in messages], rounds
        )


def time_to_log(text, rounds):
    message = exact.dumps({"content": [{"type": "text", "text": text}]})
    with tempfile.TemporaryDirectory() as home:
        settings = defaults(home)
        pipeline = Pipeline(settings, "server", lambda event: journal.append(settings, [event]))
        fields = {"source": "sdk", "session_id": "s", "direction": "response", "method": "tools/call"}
        return least_time(
            lambda: pipeline.add(new_event("result", result=exact.loads(message), **fields)), rounds
        )


def print_masks(path):
    """Each session has a home of its own, and its calls are masked in order."""
    masks = {}
    with gzip.open(path) as lines:
        for session in map(json.loads, lines):
            with tempfile.TemporaryDirectory() as home:
                redactor = Redactor(defaults(home))
                for call in session["calls"]:
                    for hit, *_ in redactor.scan(
                        {"arguments": call["arguments"], "result": call["result"]}
                    ).found:
                        before = hit.masked[max(0, hit.position - 40) : hit.position]
                        masks.setdefault(hit.secret, (session["source"], hit.name, before, hit.secret[:60]))
    print(*masks.values(), f"{len(masks)} distinct masks", sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sessions", help="real sessions; by default, made-up work on this checkout")
    parser.add_argument(
        "--tools", help="real tools, whose words make the plain text; by default, our manual's"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--masks", action="store_true")
    options = parser.parse_args()
    if options.masks:
        return print_masks(options.sessions or parser.error("--masks needs --sessions"))
    goals = Goals()
    work = traffic.coding_sessions(options.sessions) if options.sessions else traffic.work_on_this_checkout()
    kinds = {
        "sessions": [part for one in work for part in (one.arguments, one.result)],
        "words, 200 B": [traffic.prose(200, options.tools) for _ in range(10_000)],
        "words, 1 MiB": [traffic.prose(2**20, options.tools) for _ in range(3)],
    }
    for kind, values in kinds.items():
        for known in (0, KNOWN_SECRETS):
            count, name = passes(values, known, options.rounds), f"{kind}, {known} known secrets"
            print(f"{name:40} {count:5.1f} passes {goals.at_most(count, MOST_PASSES)}")
    plain = time_to_log(traffic.prose(10**6, options.tools), options.rounds)
    for form in DENSE:
        ratio = time_to_log(dense(form, 10**6), options.rounds) / plain
        print(f"{form!r:40} {ratio:5.1f} times plain text {goals.at_most(ratio, MOST_TIMES_PLAIN)}")
    with tempfile.TemporaryDirectory() as home:
        redactor = Redactor(defaults(home))
        for unit in HOSTILE:
            texts = [unit * (size // len(unit)) for size in (8000, 64000)]
            short, long = (least_time(lambda text=text: redactor.text(text), 2) / len(text) for text in texts)
            verdict = goals.at_most(long / short, MOST_GROWTH)
            print(f"{unit!r:40} {long * 1e6:5.2f} s/MB, growth {long / short:.1f} {verdict}")
    return goals.exit_status


if __name__ == "__main__":
    sys.exit(main())
