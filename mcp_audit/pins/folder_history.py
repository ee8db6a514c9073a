"""Every version that a folder's add-ons have had, and the sessions that ran under each. It is read from the log."""

from mcp_audit.errors import AuditError
from mcp_audit.log.event import Event, decode
from mcp_audit.log.findings import ADDON_CHECK
from mcp_audit.log.reading import read_lines
from mcp_audit.pins.history import Period
from mcp_audit.pins.pin import KINDS, Key, in_shown_order
from mcp_audit.pins.severity import is_change
from mcp_audit.settings import Settings
from mcp_audit.wire import exact

_DIGITS = 12  # of a fingerprint, as a `loaded` line has it


def read_folder_history(settings: Settings, folder: str, name: str | None) -> list[Period]:
    """By add-on, and oldest first. Raises AuditError if the log has nothing on them."""
    history, needle = _History(), exact.dumps(folder)
    for line, _ in read_lines(settings.log_path):
        event = decode(line) if needle in line else None
        if event and folder in (event.get("folder"), event.get("server_name")):
            history.add(event)
    keys = in_shown_order(key for key in history.periods if name in (None, key[1]))
    if not keys:
        what = f'"{name}" in {folder}' if name else f"an add-on of {folder}"
        raise AuditError(f"{settings.log_path} has no session that loaded {what}; see `mcp-audit pins list`")
    periods = [period for key in keys for period in history.periods[key]]
    for period in periods:
        period.sessions = list(dict.fromkeys(period.sessions))
    return periods


class _History:
    def __init__(self) -> None:
        self.periods: dict[Key, list[Period]] = {}

    def add(self, event: Event) -> None:
        pin, loaded = event.get("pin"), event.get("loaded")
        for addon in loaded if isinstance(loaded, list) else ():
            if isinstance(addon, dict) and addon.get("kind") in KINDS:
                key = addon["kind"], str(addon.get("pin_name"))
                period = self._period_for(event, key, addon.get("fingerprint"))
                period.server_version = str(addon.get("version", ""))
                if session := event.get("session_id"):
                    period.sessions.append(str(session))
        if isinstance(pin, dict) and pin.get("kind") in KINDS:
            key = pin["kind"], str(event.get("tool_name"))
            if pin.get("was") == "removed":
                self._end(event, key, "removed")
            elif event.get("method") == ADDON_CHECK:
                period = self._period_for(event, key, pin.get("fingerprint"))
                period.diff = period.diff or str(pin.get("diff", ""))
                period.event_id = str(event.get("event_id"))
                period.findings += [
                    found for found in event.get("findings", ()) if not is_change(found.get("rule", ""))
                ]
            else:
                for period in self.periods.get(key, [])[-1:]:
                    period.accepted_at, period.accepted_by = event.get("timestamp"), event.get("user")

    def _period_for(self, event: Event, key: Key, fingerprint: object) -> Period:
        """A line whose content is erased has no fingerprint, and counts for the version before it."""
        periods, now = self.periods.setdefault(key, []), str(event.get("timestamp"))
        start = fingerprint[:_DIGITS] if isinstance(fingerprint, str) else ""
        if not periods or periods[-1].until or (start and start != periods[-1].fingerprint):
            self._end(event, key, "changed")
            periods.append(Period(*key, start, None, "", now, now, str(event.get("event_id"))))
        periods[-1].last_seen = now
        return periods[-1]

    def _end(self, event: Event, key: Key, cause: str) -> None:
        for period in self.periods.get(key, [])[-1:]:
            if period.until is None:
                period.until, period.ended_by = event.get("timestamp"), cause
