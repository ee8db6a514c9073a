"""Our policy format as a layer of the engine.

A call is split into parts, one for each path, URL and command in it. A part gets the strictest decision
among the rules that match it, or the default if none surely does, and the call gets that of its strictest
part. So order never matters, and a further deny rule can never allow more.
"""

from functools import cached_property
from itertools import product
from math import prod
from typing import Any

from mcp_audit.effects.call import Call
from mcp_audit.effects.vocabulary import HOLDERS
from mcp_audit.policy.match_level import NO, UNKNOWN, YES
from mcp_audit.policy.rule import CONDITIONS, SELECTORS, AccessRule, Facts, Part, names
from mcp_audit.policy.shortlist import Shortlist
from mcp_audit.policy.taint import tainted_argument
from mcp_audit.policy.targets import MOST_TARGETS, FoundTarget, TargetFinder, TooManyTargets
from mcp_audit.policy.verdict import DEFAULT_RULE, STRICTNESS, Disk, History, Judge, Verdict
from mcp_audit.wire.jsonrpc import TOOL_CALL

Names = tuple[str, str, str, str]  # client, server, method, name
Outcome = tuple[
    str, AccessRule | None, Part, bool
]  # the decision, whose it is, on what, and whether from doubt

_DOES = {"allow": "is allowed by", "ask": "needs approval under", "deny": "is denied by"}
_READ_ALL = frozenset(
    {"taint", "session_taint", "data_flow", "risky_action", "act"}
)  # checks that read every argument
_FILE_ACTIONS = {"read_file": "reading", "write_file": "writing"}


class Rules:
    def __init__(self, compiled: dict[str, Any], policy_hash: str, disk: Disk) -> None:
        self.rules: list[dict[str, Any]] = compiled["rules"]
        self.default: str = compiled["default"]
        self.unclear: str = compiled.get("unclear", "ask")
        self.taint_length: int = compiled.get("taint_length", 0)
        self.finder = TargetFinder(compiled.get("arguments", {}), compiled.get("relative_to", []), disk)
        self.policy_hash = policy_hash
        self.disk = disk
        self._built: dict[tuple[int, str], AccessRule] = {}

    def prepare(self, client: str, server: str, method: str, name: str) -> Verdict | Judge | None:
        if method not in SELECTORS:
            return None
        plan = Plan(self, (client, server, method, name))
        return (
            plan.judge if plan.checks or plan.kinds else plan.judge(Call(client, server, method, name), None)
        )

    def rule(self, number: int, project: str) -> AccessRule:
        """Built on first use, since a hook lives for one call."""
        if (number, project) not in self._built:
            self._built[number, project] = AccessRule(self.rules[number], project, self.disk)
        return self._built[number, project]


class Plan:
    """The rules that name one tool, prompt or resource, and what they ask about."""

    def __init__(self, layer: Rules, called: Names) -> None:
        self._layer = layer
        self._called = called
        truths = ((number, names(rule, *called)) for number, rule in enumerate(layer.rules))
        self._named = [(number, truth) for number, truth in truths if truth]
        self._sources = [layer.rules[number] for number, _ in self._named]
        asked = [key for key in CONDITIONS if any(key in rule for rule in self._sources)]
        self.checks = tuple(key.removesuffix("ed") for key in asked)
        self._value_names = tuple({name: None for rule in self._sources for name in rule.get("args", ())})
        self._shortlists: dict[str, Shortlist] = {}

    @cached_property
    def kinds(self) -> frozenset[str]:
        guarded = (
            rule
            for plan in self._file_plans.values()
            for rule in plan._sources
            if rule["decision"] != "allow"
        )
        files = ["file"] if any("path" in rule for rule in guarded) else []
        return frozenset([*files, *(kind for kind in HOLDERS if kind in self.checks)])

    @cached_property
    def _file_plans(self) -> dict[str, "Plan"]:
        return {action: Plan(self._layer, (*self._called[:2], TOOL_CALL, action)) for action in _FILE_ACTIONS}

    def judge(self, call: Call, history: History | None) -> Verdict:
        facts = self._facts(call, history)
        project = call.project or self._layer.disk.cwd
        try:
            found = self._layer.finder.find(call, self.kinds)
            parts = _parts(found.by_kind)
        except TooManyTargets:
            reason = (
                f"the call has more than {MOST_TARGETS} paths, URLs and commands, which is too many to judge"
            )
            return Verdict("deny", "limit", reason, self._layer.policy_hash)
        outcomes = [("", self._judge_part(part, facts, project)) for part in parts]
        if found.files:
            # A rule that allows any command at all allows its redirections too.
            free = self._judge_part(
                {kind: one for kind, one in parts[0].items() if kind != "command"}, facts, project
            )
            for action, file in found.files:
                plan = self._file_plans[action]
                outcome = plan._judge_file(
                    file, facts, project, needs_allow=free[1] is None and "command" in self.kinds
                )
                outcomes += [(_FILE_ACTIONS[action], outcome)] if outcome else []
        doing, outcome = max(outcomes, key=lambda pair: (STRICTNESS[pair[1][0]], pair[1][1] is not None))
        decision, rule, _, _ = outcome
        unknown = {"pin": facts.pin is None and call.method == TOOL_CALL, "taint": facts.tainted is None}
        unknown |= {"session_taint": facts.session_taint is None, "data_flow": facts.data_flow is None}
        skipped = tuple(check for check in self.checks if unknown.get(check))
        return Verdict(
            decision,
            rule.id if rule else DEFAULT_RULE,
            self._explain(call, doing, outcome) + (_risks_named(rule, facts) if rule else ""),
            self._layer.policy_hash,
            checks=("rules", *(check for check in self.checks if check not in skipped)),
            skipped=skipped,
            read=(*found.read, *self._value_names, *(() if _READ_ALL.isdisjoint(self.checks) else ("*",))),
            risk=rule.risk if rule else "medium",
        )

    def _facts(self, call: Call, history: History | None) -> Facts:
        pin = tainted = session_taint = data_flow = None
        if history and "pin" in self.checks and call.method == TOOL_CALL:
            pin = history.pin_state(call.name)
        if history and ("taint" in self.checks or "session_taint" in self.checks):
            tainted = tainted_argument(call.given, history, self._layer.taint_length) is not None
        if call.session and "session_taint" in self.checks:
            session_taint = tainted or call.session.is_tainted(self._layer.taint_length)
        if call.session and "data_flow" in self.checks:
            data_flow = call.session.is_flow()
        facts = Facts(call.arguments, pin, tainted, session_taint, data_flow)
        return _with_effects(facts, call) if "risky_action" in self.checks or "act" in self.checks else facts

    def _matching(self, part: Part, facts: Facts, project: str) -> list[tuple[AccessRule, int]]:
        if project not in self._shortlists:
            entries = [(self._layer.rule(number, project), truth) for number, truth in self._named]
            self._shortlists[project] = Shortlist(entries)
        listed = self._shortlists[project].for_part(part, facts.arguments)
        return [
            (rule, truth) for rule, named in listed if (truth := min(named, rule.test(part, facts))) != NO
        ]

    def _judge_part(self, part: Part, facts: Facts, project: str) -> Outcome:
        needs_allow = all(found.needs_allow for found in part.values())
        return self._weigh(self._matching(part, facts, project), part, needs_allow)

    def _judge_file(self, file: FoundTarget, facts: Facts, project: str, needs_allow: bool) -> Outcome | None:
        part, needs_allow = {"path": file}, needs_allow and file.needs_allow
        matching = self._matching(part, facts._replace(arguments=None), project)
        if not file.needs_allow:
            # Any operand might be a file, so only a rule that names particular files is held against one.
            matching = [(rule, truth) for rule, truth in matching if rule.names_files]
        outcome = self._weigh(matching, part, needs_allow)
        return None if outcome[0] == "allow" else outcome

    def _weigh(self, matching: list[tuple[AccessRule, int]], part: Part, needs_allow: bool) -> Outcome:
        settled = not needs_allow or any(truth == YES for _, truth in matching)
        unclear = self._layer.unclear
        outcomes: list[Outcome] = []
        for rule, truth in matching:
            if truth == YES or (truth != UNKNOWN and rule.decision != "allow"):
                outcomes.append((rule.decision, rule, part, False))
        if not settled:
            outcomes.append((self._layer.default, None, part, False))
        for rule, truth in matching:
            if truth == UNKNOWN and rule.decision != "allow":
                decision = min(rule.decision, rule.unclear or unclear, key=STRICTNESS.__getitem__)
                outcomes.append((decision, rule, part, True))
            elif truth == UNKNOWN and not settled:
                outcomes.append((unclear, rule, part, True))
        return max(outcomes, key=lambda outcome: STRICTNESS[outcome[0]], default=("allow", None, part, False))

    def _explain(self, call: Call, doing: str, outcome: Outcome) -> str:
        decision, rule, part, doubted = outcome
        called = SELECTORS[call.method] + (f' "{call.name}"' if len(call.name) <= 300 else "")
        about = [found.target for kind, found in part.items() if rule is None or kind in rule.conditions]
        what = " and ".join(target.label for target in about)
        what = f"{called} {doing or 'with'} {what}" if what else called
        doubt = next((target.doubt for target in about if target.doubt), None)
        if rule is None and decision == "allow":
            return f"{what} is allowed by default"
        if rule is None:
            return f"no rule allows {what}{f' ({doubt})' if doubt else ''}, and the default is {decision}"
        if doubted:
            why = doubt or "part of it is only known when it runs"
            return f'{what} cannot be checked against rule "{rule.id}": {why}'
        return f'{what} {_DOES[decision]} rule "{rule.id}"' + (f": {rule.reason}" if rule.reason else "")


def _with_effects(facts: Facts, call: Call) -> Facts:
    from mcp_audit.effects.reading import effects_of
    from mcp_audit.effects.risks import risks_in

    # The action `write_file` has only the path, and what is written matters too.
    effects = effects_of(call.part_of if call.part_of and call.name == "write_file" else call)
    risks = frozenset(risk.rule.id for risk in risks_in(effects))
    acts = frozenset(act.kind for act in effects.acts)
    return facts._replace(risks=risks, acts=acts, is_too_large=effects.is_too_large)


def _risks_named(rule: AccessRule, facts: Facts) -> str:
    risks = rule.risks_among(facts)
    return f" (risky action: {', '.join(sorted(risks))})" if risks else ""


def _parts(by_kind: dict[str, list[FoundTarget]]) -> list[Part]:
    choices: list[list[FoundTarget | None]] = [
        # Without this, a line of nothing but wrappers would need no rule to allow it.
        [*found] if any(one.needs_allow for one in found) else [None, *found]
        for found in by_kind.values()
    ]
    if prod(map(len, choices)) > MOST_TARGETS:
        raise TooManyTargets
    return [
        {kind: one for kind, one in zip(by_kind, choice, strict=True) if one} for choice in product(*choices)
    ]
