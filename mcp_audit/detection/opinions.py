"""Logging the judge's bad verdicts as findings, and the process that judges referrals in the background."""

import os
from contextlib import suppress

from mcp_audit import background, journal
from mcp_audit.detection.alarms import Alarms
from mcp_audit.detection.notifications import announce
from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.errors import AuditError
from mcp_audit.judge import referrals
from mcp_audit.judge.asking import Judge
from mcp_audit.judge.items import Item, Verdict, gravest
from mcp_audit.log.event import Event, Flag, LoggedFinding, new_event
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import Settings


def record(
    settings: Settings,
    line: Event,
    bad: list[tuple[Item, Verdict]],
    fields: LoggedFinding,
    instance: str = "",
) -> Event:
    """Log an `opinion` line with a finding for each bad verdict. `line` and `fields` say what they are about."""
    event = new_event("opinion") | line
    alarms = Alarms(settings, line.get("server_name") or "")
    for item, verdict in bad:
        flag: Flag = "injection_suspect" if item.kind == "session" else "poisoning_suspect"
        alarms.report(event, verdict.finding(item), flag, None, instance=instance, fields=fields)
    journal.record(settings, [event])
    announce(settings, event)
    return event


def judge_referrals(settings: Settings) -> None:
    """Raises TimeoutError if another process is at it."""
    while referrals.due(settings):
        with referrals.lock(settings):
            judge = Judge(settings, referrals.spent_today(settings))
            for path in referrals.due(settings):
                if referral := referrals.read(path):
                    _judge_one(settings, judge, path, referral)
                else:
                    os.unlink(path)


def _judge_one(settings: Settings, judge: Judge, path: str, referral: referrals.Referral) -> None:
    verdicts = [judge.verdict_on(item) for item in referral.items]
    referrals.note_spent(settings, judge.requests)
    poison = PoisonCheck(settings, referral.line.get("server_name") or "", Redactor(settings))
    judged = list(zip(referral.items, verdicts, strict=True))
    bad = [
        (item, verdict)
        for item, verdict in judged
        if verdict.verdict == "bad" and not poison.is_silenced(verdict.finding(item), [item.fingerprint])
    ]
    if bad:
        record(settings, referral.line, bad, {"fingerprint": bad[0][0].fingerprint})
    if causes := [verdict.why for verdict in verdicts if verdict.verdict == "not judged"]:
        referrals.postpone(path, referral, causes[0])
    else:
        referrals.settle(settings, path, gravest(verdicts))


if __name__ == "__main__":
    given, _ = background.read_orders()
    with suppress(OSError, AuditError):  # what is left goes on waiting, and `doctor` counts it
        judge_referrals(given)
