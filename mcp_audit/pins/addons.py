"""Pins of add-ons: what is kept of one, and which changes are worth an alarm. No I/O.

People edit their own rules and switch branches all day, so most changes only wait in `pins diff`.
"""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from mcp_audit.addons.kinds import MANIFESTS, SKILL_FILE
from mcp_audit.addons.model import KINDS, PROMPT_KINDS, PROSE, Addon, File
from mcp_audit.addons.powers import Power, powers_of, settings_if_valid
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins.definitions import LONGEST_KEPT_TEXT
from mcp_audit.pins.fingerprint import Definition, fingerprint
from mcp_audit.pins.pin import Key, ListingPage, Pin, ServerPins, Version, pin_name
from mcp_audit.text import shorten
from mcp_audit_detectors.finding import SEVERITIES, UNREAD, Finding, is_suspect

_MOST_KEPT_TEXT = 4 * LONGEST_KEPT_TEXT  # of one add-on
_SECTIONS = {"hook": "hooks", "server": "servers", "permission": "permissions", "base_url": "base_urls"}
# Whoever had one of these modes can only narrow it.
_WIDEST_MODES = ("bypassPermissions", "danger-full-access", "yolo", "never")
_REASONS_SHOWN = 3
_VERSION_IN_FRONT_MATTER = re.compile(r"""(?m)^[ \t]{0,8}version:[ \t]*["']?([\w.+-]{1,40})""")


def version_of_addon(
    addon: Addon, powers: Iterable[Power], redactor: Redactor, version: str = "", is_third_party: bool = False
) -> Version:
    """Its findings are left for the caller to fill in, since an unchanged add-on need not be scanned again."""
    granted: dict[str, list[str]] = {}
    for kind, name, value in sorted({power[:3] for power in powers}):
        granted.setdefault(_SECTIONS[kind], []).append(f"{name}: {value}")
    files = list(addon.files)
    # Clients rewrite their settings all the time, and keep keys in them. Only what they grant is pinned.
    if addon.kind == "settings" and files and (settings := settings_if_valid(files[0], addon)) is not None:
        del files[0]
        if refusals := _refusals(settings):
            granted["refusals"] = refusals
    facts: Definition = granted | ({"version": version} if version else {})
    if addon.links:
        facts["links"] = dict(addon.links)
    kept: Definition = dict(redactor.value(facts))
    if files:
        kept["files"] = _kept_files(files, addon, redactor)
    if is_third_party:
        kept["scripts"] = {redactor.name(file.path): file.sha256[:12] for file in files if _can_run(file)}
    whole = fingerprint(facts | {"files": {file.path: file.sha256 for file in files}})
    return Version(whole, "", kept, redactor.text(version), findings=())


def has_substance(version: Version) -> bool:
    """False for settings that grant nothing, which are not worth a pin."""
    return any((version.definition or {}).values())


def stated_version(addon: Addon) -> str:
    """What a plugin's manifest or a skill's front matter gives as its version, if anything."""
    for file in addon.files:
        if addon.kind == "plugin" and file.path in (*MANIFESTS, "plugin.json"):
            manifest = settings_if_valid(file, addon)
            if isinstance(manifest, dict) and isinstance(version := manifest.get("version"), str):
                return shorten(version, 40)
        elif addon.kind == "skill" and file.path.lower() == SKILL_FILE:
            front_matter = (file.text or "").partition("\n---")[0]
            if front_matter.startswith("---") and (found := _VERSION_IN_FRONT_MATTER.search(front_matter)):
                return found[1]
    return ""


def joined_versions(stated: str, installed_as: str) -> str:
    """An installer may go by a commit or a hash, which changes although the add-on's own number does not."""
    if stated and installed_as not in ("", stated):
        return f"{stated} ({installed_as})"
    return stated or installed_as


def versions_under(path: str, found: Iterable[Addon], redactor: Redactor) -> dict[Key, Version]:
    """The add-ons that were read from a file or a folder, under names that are the same in every copy of it."""
    versions = {}
    for addon in found:
        place = os.path.join(addon.root, addon.name) if addon.is_one_file or not addon.files else addon.root
        name = os.path.relpath(place, path).replace(os.sep, "/")
        versions[addon.kind, pin_name(name, redactor)] = version_of_addon(
            addon, powers_of(addon), redactor, stated_version(addon)
        )
    return versions


def pins_of(found: Iterable[Addon], path: str, redactor: Redactor) -> ServerPins:
    """Pins that trust these add-ons as they are, for a lock file."""
    state = ServerPins()
    observe(state, versions_under(path, found, redactor), "")
    return state


def observe(state: ServerPins, versions: Mapping[Key, Version], now: str) -> None:
    """Compare all of a folder's add-ons with its pins."""
    for kind in KINDS:
        of_kind = {
            key[1]: _with_replaced_scripts(version, state.pins.get(key))
            for key, version in versions.items()
            if key[0] == kind
        }
        state.observe(ListingPage(kind, of_kind, completes=True), now)


def _with_replaced_scripts(seen: Version, pin: Pin | None) -> Version:
    """Note the scripts that differ from those of a copy with the same version, trusted or only seen."""
    if pin is None or pin.trusted.fingerprint == seen.fingerprint:
        return seen
    replaced: set[str] = set()
    for earlier in (pin.trusted, pin.latest):
        before, after = ((each.definition or {}).get("scripts") for each in (earlier, seen))
        if before is not None and after is not None and earlier.server_version == seen.server_version:
            replaced |= {path for path in after if after[path] != before.get(path)}
            replaced.update(earlier.replaced_scripts if earlier is pin.current else ())
    return seen._replace(replaced_scripts=tuple(sorted(replaced)))


def new_findings(findings: Iterable[Finding], known: Iterable[Finding] | None) -> list[Finding]:
    """A finding that only moved to another line is not new."""
    seen = set(map(_identity, known or ()))
    return [found for found in findings if _identity(found) not in seen]


def concerns(kind: str, pin: Pin, findings: Iterable[Finding]) -> list[tuple[str, str]]:
    """Why a change is no ordinary one, gravest first, each reason after its severity.

    `findings` are those of the latest version that nobody has silenced.
    """
    if pin.status in ("trusted", "removed"):
        return []
    before, after = {} if pin.is_new else pin.trusted.definition or {}, pin.latest.definition or {}

    def gained(section: str) -> list[str]:
        had = set(before.get(section, ()))
        return [entry for entry in after.get(section, ()) if entry not in had]

    hooks = gained("hooks")
    permissions = [
        new for new in gained("permissions") if not _is_covered(new, before.get("permissions", ()))
    ]
    permissions += [
        f"{gone} is gone" for gone in before.get("refusals", ()) if gone not in after.get("refusals", ())
    ]
    if pin.is_new and kind != "settings":  # what a new skill or command asks for applies only when it is used
        hooks, permissions = [hook for hook in hooks if not hook.startswith("on use:")], []
    # A new add-on's findings are reported as they are, like those of any first sight.
    brought = [] if pin.status == "added" else new_findings(findings, pin.trusted.findings)
    version = pin.latest.server_version
    unversioned = f"within version {version}" if version else "with no new version"
    reasons = [_reason_of(found) for found in brought if is_suspect([found])]
    reasons += [("high", f"a new hook ({shorten(hook, 160)})") for hook in hooks]
    reasons += [("high", f"a new base URL ({shorten(url, 160)})") for url in gained("base_urls")]
    reasons += [
        ("high", f"a script that changed {unversioned} ({path})") for path in pin.latest.replaced_scripts
    ]
    reasons += [("medium", f"a wider permission ({shorten(permission, 160)})") for permission in permissions]
    return sorted(dict.fromkeys(reasons), key=lambda reason: -SEVERITIES.index(reason[0]))


def described(reasons: list[tuple[str, str]]) -> str:
    more = f", and {len(reasons) - _REASONS_SHOWN} more" if len(reasons) > _REASONS_SHOWN else ""
    return ", ".join(reason for _, reason in reasons[:_REASONS_SHOWN]) + more


def _reason_of(found: Finding) -> tuple[str, str]:
    _, file, _ = _identity(found)
    return "medium" if found.rule == UNREAD else "critical", f"a new finding ({found.rule} in {file or 'it'})"


def _identity(found: Finding) -> tuple[str, str, str]:
    return found.rule, found.path.rpartition(":")[0], found.excerpt


def _is_covered(permission: str, earlier: Iterable[str]) -> bool:
    """Whether an earlier permission allowed this already, as `Bash` does `Bash(git:*)` and that `Bash(git log)`."""
    name, _, value = permission.partition(": ")
    for old_name, _, old in (each.partition(": ") for each in earlier):
        if old_name != name:
            continue
        if old in _WIDEST_MODES or value.startswith((f"{old}(", f"{old}__")):
            return True
        pattern = old.replace("[", "[[]").replace("?", "[?]").replace(":*)", " *)")
        if fnmatchcase(value.replace(":*)", " *)"), pattern):
            return True
    return False


def _refusals(settings: Any) -> list[str]:
    """The entries that keep an agent from something, so that taking one away widens what it may do."""
    tables = (
        {key: settings.get(key) for key in ("permissions", "tools")} if isinstance(settings, dict) else {}
    )
    return sorted(
        f"{key}.{name}: {entry}"
        for key, table in tables.items()
        for name in ("deny", "ask", "exclude")
        if isinstance(table, dict) and isinstance(table.get(name), list)
        for entry in table[name]
    )


def _can_run(file: File) -> bool:
    return (
        file.is_script
        or file.path.startswith("bin/")
        or file.name.endswith((".exe", ".so", ".node", ".wasm"))
    )


def _kept_files(files: list[File], addon: Addon, redactor: Redactor) -> dict[str, str]:
    """The masked text of the orders and scripts, as far as there is room. Any other file is kept as its digest."""
    kept, room = {}, _MOST_KEPT_TEXT
    for file in sorted(files, key=lambda file: (file.name != SKILL_FILE, not file.is_script, file.path)):
        is_prompt_file = addon.kind in PROMPT_KINDS or file.name.endswith(PROSE)
        text = file.text if is_prompt_file or file.is_script else None
        if text is not None and len(text) <= min(room, LONGEST_KEPT_TEXT):
            room -= len(text)
            kept[redactor.name(file.path)] = redactor.text(text)
        else:
            kept[redactor.name(file.path)] = f"sha256:{file.sha256}"
    return kept
