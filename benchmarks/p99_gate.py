"""Fails if a tap adds 5 ms or more to the p99 of a tool call: `python benchmarks/p99_gate.py`.

Noise only ever adds time, so the best of a few rounds counts. To show that the gate can fail, it is also run
on relays with a planted delay, and must reject those.
"""

import shlex
import sys

from taps.rig import ECHO, PEER, POLICY, TAPPED, Http, Stdio, calls, http_server, paced, percentile, warm_up

LIMIT = 0.005
PLANTED = "0.012"
# The echo server's replies taint every call, so the rule must allow for the calls to go through.
TAINT_POLICY = POLICY + "  - {id: tainted, decision: allow, tainted: true}\n"


def added_p99(direct, contender, rounds, make_calls=calls):
    warm_up(direct)
    warm_up(contender)
    best = float("inf")
    for _ in range(rounds):
        requests = make_calls(2000, 200)
        requests[::20] = make_calls(100, 64 * 1024)
        baseline, through = (percentile(paced(one, requests, 0.001), 0.99) for one in (direct, contender))
        # A noisy round of the baseline must not excuse a slow contender.
        best = min(best, through - min(baseline, LIMIT))
        if best < LIMIT:
            break
    return best


def check(name, direct, contender, must_pass=True):
    with contender:
        added = added_p99(direct, contender, 10 if must_pass else 2)
    side = "under" if added < LIMIT else "over"
    print(f"{name}: {added * 1e3:+.2f} ms at p99, {side} the limit of {LIMIT * 1e3:g} ms", flush=True)
    return (added < LIMIT) == must_pass


def main():
    slow_pipe = ["sh", "-c", f"{shlex.join([*PEER, 'slow', PLANTED])} | {shlex.join(ECHO)}"]
    with Stdio(ECHO) as direct:
        results = [
            check("stdio", direct, Stdio(TAPPED)),
            check("stdio with a policy", direct, Stdio(TAPPED, policy=POLICY)),
            check("stdio with taint", direct, Stdio(TAPPED, policy=TAINT_POLICY)),
            check("stdio with a planted delay", direct, Stdio(slow_pipe), must_pass=False),
        ]
    with http_server() as (direct, relay, tapped):
        results += [
            check("HTTP", direct, Http(tapped)),
            check("HTTP with a policy", direct, Http(tapped, policy=POLICY)),
            check("HTTP with taint", direct, Http(tapped, policy=TAINT_POLICY)),
            check("HTTP with a planted delay", direct, Http([*relay, PLANTED]), must_pass=False),
        ]
    print(f"p99 gate: {'passed' if all(results) else 'FAILED'}")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
