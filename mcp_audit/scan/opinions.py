"""Adding the judge's verdicts to a scan's outcome."""

from collections import defaultdict
from collections.abc import Callable

from mcp_audit.addons.model import line_at
from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.judge.items import Item, Verdict, gravest
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins.severity import some_of
from mcp_audit.scan.check import Outcome, Place, gravest_first
from mcp_audit.settings import Settings


def with_opinions(settings: Settings, outcome: Outcome, verdict_on: Callable[[Item], Verdict]) -> Outcome:
    """Each finding stays as it is, whatever the verdict."""
    poison = PoisonCheck(settings, outcome.name, Redactor(settings))
    findings, places = dict(outcome.findings), dict(outcome.places)
    by_name: dict[str, list[Verdict]] = defaultdict(list)
    unjudged: dict[str, list[str]] = defaultdict(list)
    for item in outcome.items:
        verdict = verdict_on(item)
        by_name[item.name].append(verdict)
        if verdict.verdict == "not judged":
            unjudged[verdict.why].append(item.path if item.file else item.name or item.kind)
        elif verdict.verdict == "bad" and not poison.is_silenced(verdict.finding(item), [item.fingerprint]):
            finding = verdict.finding(item)
            if item.file:
                line = line_at(item.text, item.text.find(verdict.quote[:40]))
                finding = finding._replace(path=f"{item.path}:{line}")
                places[finding] = Place(file=item.path, line=line)
            findings[finding] = item.fingerprint
    errors = [f"{some_of(names)} not judged: {cause}" for cause, names in unjudged.items()]
    return outcome._replace(
        findings=gravest_first(findings),
        places=places,
        verdicts={name: gravest(verdicts) for name, verdicts in by_name.items()},
        error="; ".join(filter(None, [outcome.error, *errors])) or None,
    )
