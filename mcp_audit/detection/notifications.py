"""One desktop notification for the new high and critical findings of an event."""

import os
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from mcp_audit import diagnostics
from mcp_audit.log.event import Event, LoggedFinding
from mcp_audit.log.findings import identify, is_digest
from mcp_audit.settings import Settings
from mcp_audit.system import desktop
from mcp_audit.system.files import open_private
from mcp_audit.text import shorten, visible

_GRAVE = ("critical", "high")
_MAX_NAME = 60
_MAX_SENTENCES, _MAX_SENTENCE = 3, 280
# A server could flood the desktop by inventing tools. A finding that is held back is announced when it is next seen.
_MAX_PER_MINUTE = 10

_sent_at: deque[float] = deque(maxlen=_MAX_PER_MINUTE)


def announce(settings: Settings, event: Event) -> None:
    """Notify of a redacted event's findings. It does not wait for the desktop, and never raises OSError."""
    grave = [
        finding
        for severity in _GRAVE
        for finding in event["findings"]
        if finding["severity"] == severity and "dismissed" not in finding and is_digest(finding.get("id", ""))
    ]
    if not (grave and settings.raises_alarms and is_on(settings)) or _is_flooding():
        return
    claimed: list[str] = []  # given up if the sending fails, so that the next sighting is announced
    try:
        if new := [finding for finding in grave if _is_news(settings, event, finding, claimed)]:
            _sent_at.append(time.monotonic())
            desktop.notify(*_wording(event.get("server_name") or "", new), claimed)
    except OSError as error:
        desktop.remove_claims(claimed)
        diagnostics.say("warning", f"cannot send a desktop notification: {error}")


def is_on(settings: Settings) -> bool:
    is_wanted = os.environ.get("MCP_AUDIT_NOTIFY", "").lower() not in ("0", "off", "false", "no")
    return settings.notify_desktop and is_wanted and desktop.is_present()


def set_announced(settings: Settings, finding_id: str, evidence: Iterable[str], is_announced: bool) -> None:
    """Count a finding as announced, or as not yet announced, on each occasion that `_is_news` knows."""
    for name in (finding_id, *(f"{finding_id}-{occasion}" for occasion in ("held", "critical", *evidence))):
        if is_announced:
            _claim(settings, name)
        else:
            with suppress(FileNotFoundError):
                os.unlink(_claim_path(settings, name))


def _is_news(settings: Settings, event: Event, finding: LoggedFinding, claimed: list[str]) -> bool:
    """A known finding is news again when it turns critical, or goes through after a call that was held."""

    def claim(name: str) -> bool:
        if is_first := _claim(settings, name):
            claimed.append(_claim_path(settings, name))
        return is_first

    name = finding["id"]
    is_in_result = identify("", event.get("method", ""), finding).place == "result"
    if ("changes" in finding or is_in_result) and is_digest(finding.get("evidence", "")):
        # A tool may change again after `pins accept`, or return another injected page, under the same id.
        return claim(f"{name}-{finding['evidence']}")
    if finding.get("held"):
        return claim(f"{name}-held")
    has_worsened = finding["severity"] == "critical" and claim(f"{name}-critical")
    return claim(name) or has_worsened


def _claim(settings: Settings, name: str) -> bool:
    """True only for the first caller with this name, in all processes."""
    try:
        os.close(open_private(_claim_path(settings, name), os.O_WRONLY | os.O_EXCL))
    except FileExistsError:
        return False
    return True


def _claim_path(settings: Settings, name: str) -> str:
    return os.path.join(settings.state_dir, "findings", f"{name}.notified")


def _is_flooding() -> bool:
    return len(_sent_at) == _MAX_PER_MINUTE and time.monotonic() - _sent_at[0] < 60


def _wording(server: str, findings: list[LoggedFinding]) -> tuple[str, str]:
    """A title and a body. An excerpt that a server wrote is left out, since here it would seem to come from us."""
    gravest = findings[0]
    where = f' in "{_name(gravest["tool"])}"' if gravest.get("tool") else ""
    more = f", and {len(findings) - 1} more" if len(findings) > 1 else ""
    lines = [f"Found {_name(gravest['rule'])}{where}{more}."]
    # Some desktops would make a link of an address.
    sentences = [one.get("excerpt", "").replace("://", "[:]//") for one in findings if "place" in one]
    lines += [shorten(visible(sentence), _MAX_SENTENCE) for sentence in sentences[:_MAX_SENTENCES]]
    return (
        f'mcp-audit: {gravest["severity"]} finding on server "{_name(server)}"',
        "\n".join([*lines, f"Run: mcp-audit findings show {gravest['id']}"]),
    )


def _name(text: str) -> str:
    return shorten(visible(text[: _MAX_NAME + 1]), _MAX_NAME)
