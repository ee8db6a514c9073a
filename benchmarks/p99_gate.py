"""Fails if a tap adds 5 ms or more to the p99 of real tool calls: `python benchmarks/p99_gate.py [SESSIONS]`.

The calls are those of a file of recorded sessions, or else of work on this checkout. The median of a fixed number of
rounds counts. To show that the gate can fail, relays with a planted delay get the same rounds, and must be rejected.
"""

import argparse
import shlex
import statistics
import sys
import time

from taps import traffic
from taps.rig import ECHO, PEER, Http, Stdio, http_server, paced, percentile, replaying, tapped, warm_up

LIMIT = 0.005
PLANTED = "0.007"
ROUNDS, CALLS_IN_A_ROUND, INTERVAL = 5, 1000, 0.002
# The rules read every call's paths, URLs and commands. None stops a call or asks about it.
POLICY = """\
version: 1
default: allow
unclear: allow
relative_to: /srv/work
rules:
  - {id: sources, decision: allow, path: ['src/**', '~/work/**']}
  - {id: docs, decision: allow, url: 'https://*.example.com'}
  - {id: status, decision: allow, command: git status}
  - {id: deletes, decision: deny, tool: 'drop_*'}
"""
TAINT_POLICY = POLICY + "  - {id: tainted, decision: allow, tainted: true}\n"


def added_p99(direct, contender, requests):
    """Each round takes its calls from another part of `requests`."""
    warm_up(direct)
    warm_up(contender)
    added = []
    for number in range(ROUNDS):
        first = number * len(requests) // ROUNDS
        some = (requests[first:] + requests)[:CALLS_IN_A_ROUND]
        baseline, through = (percentile(paced(one, some, INTERVAL), 0.99) for one in (direct, contender))
        added.append(through - baseline)
        time.sleep(0.5)  # the recorder must not be at work during the next baseline
    return statistics.median(added)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", nargs="?")
    sessions = parser.parse_args().sessions
    exchanges = traffic.coding_sessions(sessions) if sessions else traffic.work_on_this_checkout()
    requests = traffic.replayed(exchanges)

    def check(name, direct, contender, must_pass=True):
        with contender:
            added = added_p99(direct, contender, requests)
        side = "under" if added < LIMIT else "over"
        print(f"{name}: {added * 1e3:+.2f} ms at p99, {side} the limit of {LIMIT * 1e3:g} ms", flush=True)
        return (added < LIMIT) == must_pass

    with replaying(exchanges) as results:
        server = [*ECHO, *results]
        slow_pipe = ["sh", "-c", f"{shlex.join([*PEER, 'slow', PLANTED])} | {shlex.join(server)}"]
        with Stdio(server) as direct:
            passed = [
                check("stdio", direct, Stdio(tapped(server))),
                check("stdio with a policy", direct, Stdio(tapped(server), policy=POLICY)),
                check("stdio with taint", direct, Stdio(tapped(server), policy=TAINT_POLICY)),
                check("stdio with a planted delay", direct, Stdio(slow_pipe), must_pass=False),
            ]
        with http_server(*results) as (direct, relay, tap):
            passed += [
                check("HTTP", direct, Http(tap)),
                check("HTTP with a policy", direct, Http(tap, policy=POLICY)),
                check("HTTP with taint", direct, Http(tap, policy=TAINT_POLICY)),
                check("HTTP with a planted delay", direct, Http([*relay, PLANTED]), must_pass=False),
            ]
    print(f"p99 gate: {'passed' if all(passed) else 'FAILED'}")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
