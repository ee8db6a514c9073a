"""What the engine is asked, what it may consult, and what it answers."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from mcp_audit.effects.call import Call

STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
DEFAULT_RULE = "default"
RBAC_CODE = -32000
POLICY_CODE = -32001


class Verdict(NamedTuple):
    verdict: str  # allow, ask or deny
    rule: str
    reason: str  # may quote a path from the call, always whole: redact it before it is shown
    policy_hash: str = ""
    code: int = POLICY_CODE
    checks: tuple[str, ...] = ()  # which of rbac, rules, args, path, url, command, pin, taint and so on ran
    skipped: tuple[str, ...] = ()  # those that a rule asked for, but that need a live connection
    read: tuple[str, ...] = ()  # the top-level arguments that were looked at
    risk: str = "medium"  # shown to whoever is asked


class History(Protocol):
    """What earlier replies on a connection have shown."""

    def pin_state(self, tool: str) -> str | None:
        """`changed` until a change from its pin is accepted, else `trusted`; None if it is not known here."""

    def is_tainted(self, text: str) -> bool:
        """Whether the text repeats part of an earlier result."""


class Disk(Protocol):
    """The little that path rules must know about the file system."""

    home: str
    cwd: str

    def resolve(self, path: str) -> str:
        """The absolute path with its symlinks followed, as far as it exists."""

    def walk(self, folder: str) -> Iterator[str]:
        """Every path below the folder."""

    def expand(self, pattern: str) -> list[str] | None:
        """The paths that a shell would put for an absolute glob; None if there are too many to go through."""

    def worktrees(self, project: str) -> list[str]:
        """The project's folder in each other worktree of its Git repository."""


# A layer gives the verdict at once if names settle it, and otherwise a judge that looks at each call.
Judge = Callable[[Call, History | None], Verdict]


class Layer(Protocol):
    def prepare(self, client: str, server: str, method: str, name: str) -> Verdict | Judge | None:
        """None means that this layer has no say on such calls."""


def stricter(first: Verdict, second: Verdict) -> Verdict:
    """The stricter of two verdicts, with the checks of both. Of equals, one that a rule gave, else the first."""
    return max(first, second, key=_rank)._replace(
        checks=_union(first.checks, second.checks),
        skipped=_union(first.skipped, second.skipped),
        read=_union(first.read, second.read),
    )


def _rank(verdict: Verdict) -> tuple[int, bool]:
    # RBAC's refusal keeps its code and wording even when it comes from RBAC's default.
    rbac_refusal = verdict.code == RBAC_CODE and verdict.verdict == "deny"
    return STRICTNESS[verdict.verdict], rbac_refusal or verdict.rule != DEFAULT_RULE


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return first + tuple(name for name in second if name not in first)
