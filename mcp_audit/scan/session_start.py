"""The process that a hook leaves behind when a session starts. It checks the add-ons, and logs which ones were loaded.

It reads its orders from stdin. What each folder's last check saw is kept in `state/addons/`, so that a folder in
which nothing has changed costs a `stat` of each file, and neither the detectors nor the pins are loaded.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypedDict

from mcp_audit import background, journal
from mcp_audit._version import __version__
from mcp_audit.addons.places import VARIABLES, folders_below, folders_for, stamp_of, user_folder
from mcp_audit.effects.call import BUILTIN
from mcp_audit.errors import AuditError
from mcp_audit.log.event import Event, LoggedAddon, new_event
from mcp_audit.log.findings import ADDON_CHECK
from mcp_audit.settings import Settings
from mcp_audit.system.files import private_dir, write_atomic


class _LastCheck(TypedDict):
    conditions: list[Any]  # all that decides a check's result, other than the files
    stamps: dict[str, list[int] | None]
    addons: list[tuple[LoggedAddon, list[str]]]  # each with the clients that load it


def check_session(settings: Settings, cwd: str, session: Event) -> None:
    """`session` has the fields of the line that began it. A fault costs one folder's check, and the log says so."""
    chain = folders_for(cwd)
    repositories = [folder for folder in chain if os.path.exists(os.path.join(folder, ".git"))]
    top = (repositories or chain)[-1]
    for folder in _folders(settings, chain, cwd, session):
        event = new_event("loaded", server_name=BUILTIN, folder=folder) | session
        try:
            found = _addons_in(settings, folder, session)
            loaded = [addon for addon, clients in found if session.get("client_id") in clients]
        except Exception as error:
            journal.record(settings, [event | {"unscanned": type(error).__name__}])
            continue
        if folder != user_folder() and len(folder) < len(top):
            # Above a repository, agents look only for rules files.
            loaded = [addon for addon in loaded if addon["kind"] == "rules"]
        elif folder not in chain:
            loaded = [addon for addon in loaded if addon["kind"] in ("rules", "skill")]
        if loaded:
            journal.record(settings, [event | {"loaded": loaded}])
    if settings.judge:
        from mcp_audit.judge.referrals import wake

        wake(settings)  # for what an earlier attempt left


def _folders(settings: Settings, chain: list[str], cwd: str, session: Event) -> Iterator[str]:
    """What the agent loads at once comes first, since the search for the rest may take a while."""
    yield from chain
    below, is_all = folders_below(cwd)
    yield from below
    if not is_all:
        event = new_event("loaded", server_name=BUILTIN, folder=cwd, unscanned="too_many_folders")
        journal.record(settings, [event | session])


def _addons_in(settings: Settings, folder: str, session: Event) -> list[tuple[LoggedAddon, list[str]]]:
    digest = hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
    path = os.path.join(settings.state_dir, "addons", f"{digest}.json")
    last = _read(path)
    rules = hashlib.sha256(json.dumps([settings.detectors, settings.judge]).encode()).hexdigest()
    conditions = [__version__, rules, settings.detects, settings.pins_path, *map(os.environ.get, VARIABLES)]
    is_comparable = last is not None and last["conditions"] == conditions
    if last and is_comparable and _still_holds(last, settings):
        return last["addons"]
    from mcp_audit.scan.installed import FolderCheck

    check = FolderCheck(
        settings, folder, was_empty=last is not None and not last["addons"], rescan=not is_comparable
    )
    check.save(session)
    if settings.judge:
        from mcp_audit.judge.referrals import refer

        refer(settings, session | {"server_name": folder, "method": ADDON_CHECK}, check.items)
    now = _LastCheck(conditions=conditions, stamps=check.search.stamps, addons=list(check.loaded()))
    private_dir(os.path.dirname(path))
    write_atomic(path, json.dumps(now).encode())
    return now["addons"]


def _still_holds(last: _LastCheck, settings: Settings) -> bool:
    were_pins_deleted = bool(last["addons"]) and not os.path.exists(settings.pins_path)
    return not were_pins_deleted and all(stamp_of(path) == stamp for path, stamp in last["stamps"].items())


def _read(path: str) -> _LastCheck | None:
    """None if it is missing or damaged, which only costs a full check."""
    with suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as file:
        last = json.load(file)
        return _LastCheck(conditions=last["conditions"], stamps=dict(last["stamps"]), addons=last["addons"])
    return None


if __name__ == "__main__":
    given, orders = background.read_orders()
    with suppress(OSError, AuditError):  # the log cannot be written, which the session's hooks report
        check_session(given, orders["cwd"], orders["session"])
