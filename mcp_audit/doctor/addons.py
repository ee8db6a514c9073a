"""The skills, plugins, rules and settings that an agent would load here."""

import os
from collections.abc import Iterator

from mcp_audit.addons.places import all_folders
from mcp_audit.doctor import Check
from mcp_audit.pins.severity import some_of
from mcp_audit.scan.installed import FolderCheck
from mcp_audit.settings import Settings
from mcp_audit.text import count_of


def addon_checks(settings: Settings) -> Iterator[Check]:
    for folder in all_folders(os.getcwd()):
        check = FolderCheck(settings, folder, rescan=False)
        if not check.seen_addons:
            continue
        found = f"{count_of(len(check.seen_addons), 'add-on')} in {folder}"
        if grave := [finding for finding in check.unreported() if finding["severity"] not in ("info", "low")]:
            names = sorted({finding["tool"] for finding in grave})
            message = f"{count_of(len(grave), 'new finding')} among {found}: {some_of(names)}"
            yield Check("addons", "problem", message, "mcp-audit scan, which also pins them")
        else:
            yield Check("addons", "ok", f"{found}, with no new finding")
