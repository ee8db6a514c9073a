"""Whether the config now silences a finding that was logged before the entry was written."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from mcp_audit.detection.alarms import is_action_silenced
from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.errors import AuditError
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins.files import PinFiles
from mcp_audit.pins.pin import Key, Pin
from mcp_audit.settings import Settings
from mcp_audit_detectors import Finding


def silence_check(settings: Settings) -> Callable[[str, str, str, str], bool]:
    """A function of a finding's server, tool, rule and fingerprint. It reads each server's pins once."""
    silences = (settings.detectors or {}).get("silence", [])

    @cache
    def pins_of(server: str) -> dict[Key, Pin]:
        with suppress(AuditError, OSError):
            files = PinFiles(settings.pins_path)
            return files.read(server, files.index()).pins
        return {}

    def is_silenced(server: str, tool: str, rule: str, fingerprint: str) -> bool:
        if is_action_silenced(settings, server, tool, rule):
            return True
        silenced = tool or "instructions"
        named = [
            entry["fingerprint"]
            for entry in silences
            if (entry["tool"], entry["rule"]) == (silenced, rule) and entry["server"] in (None, server)
        ]
        if not named or fingerprint.startswith(tuple(named)):
            return bool(named)
        # A finding in a result has no fingerprint, and an entry may name an older form of one. The pins know both.
        for (kind, name), pin in pins_of(server).items():
            if name == silenced and fingerprint in ("", pin.latest.fingerprint):
                check = PoisonCheck(settings, server, Redactor(settings))
                check.kept(kind, name, pin.latest)
                if not check.unsilenced([Finding(rule, "info", tool, "", "", "")]):
                    return True
        return False

    return is_silenced
