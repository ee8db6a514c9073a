"""What a verdict costs under 200 rules, as a multiple of its cost under 5. The goal is at most 3.

    python benchmarks/policy.py [--calls 500] [--no-taps]

Each figure is the best of several rounds of CPU time. Except in the first three rows, every rule names the same
tool, so that its name rules none out. Then the p99 gate is run with all those kinds of rule at once.
Last comes the same with taint, which must also index every reply. Exits 1 on a regression.
"""

import argparse
import json
import os
import sys
import tempfile
import time

from goals import Goals
from p99_gate import LIMIT, added_p99
from taps.rig import ECHO, TAPPED, Http, Stdio, http_server
from taps.traffic import calls

from mcp_audit.config.schema import resolve
from mcp_audit.config.validation import validate
from mcp_audit.policy.engine import Call, Engine
from mcp_audit.system.disk import LocalDisk

MOST_TIMES_5_RULES = 3
MOST_TIMES_FOR_TENFOLD_RULES = 14
TAINT_CEILING = 10  # in ms; indexing replies of 64 KiB is a known miss
FOLDER = os.path.abspath("/srv/projects")

goals = Goals()

# For each kind: the condition of rule n, and the tool and arguments of a call that it matches.
KINDS = {
    "tool names": lambda n: ({"tool": f"tool_{n}*"}, f"tool_{n}", {}),
    "paths": lambda n: ({"path": f"{FOLDER}/p{n}"}, "echo", {"path": f"{FOLDER}/p{n}/src/main.py"}),
    "URLs": lambda n: (
        {"url": f"https://*.h{n}.example"},
        "echo",
        {"url": f"https://docs.h{n}.example/a/b?c"},
    ),
    "programs": lambda n: (
        {"command": f"p{n} status"},
        "echo",
        {"command": f"p{n} status -s && p{n} status"},
    ),
    "subcommands": lambda n: ({"command": f"git s{n}"}, "echo", {"command": f"git s{n} -s && git s{n}"}),
    "arguments": lambda n: ({"args": {"repo": f"org/r{n}"}}, "echo", {"repo": f"org/r{n}"}),
}


def decision(n):
    return "deny" if n % 5 == 4 else "allow"


def ours(kind, count):
    return [{"decision": decision(n), "tool": "echo"} | KINDS[kind](n)[0] for n in range(count)]


def case(kind, count):
    """A config or a policy, and calls that its rules allow and deny."""
    names = [(f"tool_{n}", {"path": "src/main.py"}) for n in range(5)]
    if kind == "RBAC":
        return (
            {"policy": {"rbac": {"rules": [{decision(n): [f"tool_{n}*"]} for n in range(count)]}}},
            None,
            names,
        )
    if kind == "AgentFence":
        paths = {"paths": {"allow": ["src/**"], "deny": [".env"]}}
        tools = {f"tool_{n}*": {"decision": decision(n), "constraints": paths} for n in range(count)}
        return None, {"version": "0.1", "tools": tools}, names
    return None, {"version": 1, "rules": ours(kind, count)}, [KINDS[kind](n)[1:] for n in range(5)]


def prepare(kind, count, folder):
    *documents, made = case(kind, count)
    paths = [document and os.path.join(folder, f"{n}.yaml") for n, document in enumerate(documents)]
    for path, document in zip(paths, documents, strict=True):
        if path:
            with open(path, "w") as file:
                json.dump(document, file)
    engine = Engine(resolve(paths[0], None, paths[1], ()).access, LocalDisk())
    made = [Call("", "server", "tools/call", *one) for one in made]
    assert [engine.decide(call).verdict for call in made] == list(map(decision, range(5))), kind
    return engine, made


def cost(engine, made, count):
    batch = made * (count // len(made))
    began = time.process_time()
    for call in batch:
        engine.decide(call)
    return (time.process_time() - began) / len(batch)


def linting(folder):
    """`validate` on 3,000 rules of every kind, against 300: ten times as long is linear."""
    seconds = []
    for count in (300, 3000):
        rules = [rule for kind in KINDS for rule in ours(kind, count // len(KINDS))]
        with open(path := os.path.join(folder, "lint.yaml"), "w") as file:
            json.dump({"version": 1, "rules": rules}, file)
        began = time.process_time()
        validate(path, None)
        seconds.append(time.process_time() - began)
    growth = seconds[1] / seconds[0]
    verdict = goals.at_most(growth, MOST_TIMES_FOR_TENFOLD_RULES)
    print(f"validate, 3,000 rules: {seconds[1]:.1f} s, {growth:.1f} times 300, {verdict}")


def calls_with_subjects(count, size):
    """Every call also has a path, a URL and a command line for the rules to look at."""
    subjects = {
        name: value for kind in ("paths", "URLs", "programs") for name, value in KINDS[kind](1)[2].items()
    }
    members = b'"arguments": ' + json.dumps(subjects).encode()[:-1] + b", "
    return [request.replace(b'"arguments": {', members, 1) for request in calls(count, size)]


def through_taps(name, rules, ceiling=None):
    policy = json.dumps({"version": 1, "default": "allow", "rules": rules})
    requests = calls_with_subjects(5000, 200)
    requests[::20] = calls_with_subjects(250, 64 * 1024)
    with Stdio(ECHO) as direct, Stdio(TAPPED, policy=policy) as ours:
        added = {"stdio": added_p99(direct, ours, requests)}
    with http_server() as (direct, _, tapped), Http(tapped, policy=policy) as ours:
        added["HTTP"] = added_p99(direct, ours, requests)
    for transport, seconds in added.items():
        verdict = goals.at_most(seconds * 1e3, LIMIT * 1e3, ceiling)
        print(f"{transport}, {name}: {seconds * 1e3:+.2f} ms at p99, {verdict}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=500)
    parser.add_argument("--no-taps", action="store_true")
    options = parser.parse_args()
    print(f"{'rules on':<14}{'5 rules':>12}{'200 rules':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("RBAC", "AgentFence", *KINDS):
            engines = [prepare(kind, count, folder) for count in (5, 200)]
            rounds = [[cost(*one, options.calls) for one in engines] for _ in range(5)]
            few, many = map(min, zip(*rounds, strict=True))
            verdict = goals.at_most(many / few, MOST_TIMES_5_RULES)
            print(
                f"{kind:<14}{few * 1e6:>9.1f} µs{many * 1e6:>9.1f} µs{many / few:>8.2f}  {verdict}",
                flush=True,
            )
        linting(folder)
    if not options.no_taps:
        rules = [rule for kind in ("paths", "URLs", "programs", "arguments") for rule in ours(kind, 50)]
        through_taps("200 rules", rules)
        # The echo server's replies taint every call, so this rule must allow for the calls to go through.
        history = [{"decision": "allow", "tainted": True}, {"decision": "ask", "pin": "changed"}]
        through_taps("200 rules, taint and pins", rules + history, TAINT_CEILING)
    return goals.exit_status


if __name__ == "__main__":
    sys.exit(main())
