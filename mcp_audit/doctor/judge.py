"""Whether the judge can be asked, and what it has left unjudged. Nothing is sent to it."""

import shutil
from collections import Counter
from collections.abc import Iterator

from mcp_audit.doctor import Check
from mcp_audit.errors import AuditError
from mcp_audit.judge import referrals
from mcp_audit.settings import Settings
from mcp_audit.text import count_of

_RETRY = "mend the cause, then run `mcp-audit scan --judge`"


def judge_checks(settings: Settings) -> Iterator[Check]:
    if (judge := settings.judge) is None:
        return
    from mcp_audit.judge.client import token_of

    waiting = referrals.waiting(settings)
    failures = {
        "in the background": [referral.cause for referral in waiting if referral.cause],
        "by the latest --judge": referrals.last_failures(settings),
    }
    problems = [
        Check("judge", "problem", f"{count_of(count, 'item')} not judged {where}: {cause}", _RETRY)
        for where, causes in failures.items()
        for cause, count in Counter(causes).most_common(3)
    ]
    try:
        token_of(judge)
    except AuditError as error:
        problems.append(Check("judge", "problem", str(error), "correct judge.token_env or judge.token_file"))
    if "command" in judge and not shutil.which(program := judge["command"][0]):
        problems.append(
            Check("judge", "problem", f"{program} is not found", "give its path in judge.command")
        )
    yield from problems
    if not problems:
        message = f"the judge is {judge['model']}, with {count_of(len(waiting), 'item')} waiting"
        yield Check("judge", "note" if waiting else "ok", message)
