"""What the judge keeps on disk: the items that wait for the background process, and what became of earlier ones.

Recorders load this, so it imports nothing heavy. No wake-up is lost: a writer saves a referral and then tries the lock,
and the process lets go of the lock and then looks for referrals once more.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from mcp_audit import background, diagnostics
from mcp_audit.judge.items import SECOND_OPINION, Item, Verdict, gravest
from mcp_audit.log.event import Event
from mcp_audit.settings import MIB, Settings
from mcp_audit.system.files import locked, write_atomic

_MOST_WAITING, _MOST_BYTES = 5000, 64 * MIB
_FIRST_PAUSE, _LONGEST_PAUSE = 600, 7 * 86400


class Referral(NamedTuple):
    """One version of a definition or an add-on. A file's time of modification says when it is due."""

    line: Event  # the fields of a line about it, such as `server_name` and `method`
    items: list[Item]  # they share a name and a fingerprint
    attempts: int = 0
    cause: str = ""  # why the last attempt failed


def refer(settings: Settings, line: Event, versions: Iterable[list[Item]]) -> None:
    """Have each version judged in the background, unless it was before. Never raises OSError, and never waits."""
    try:
        sizes = [stat.st_size for _, stat in _waiting_files(settings)]
        count, size = len(sizes), sum(sizes)
        for items in filter(None, versions):
            key = _key(line.get("server_name") or "", items[0].name, items[0].fingerprint)
            if any(os.path.exists(_path(settings, folder, key)) for folder in ("waiting", "judged")):
                continue
            data = json.dumps(Referral(line, items)).encode()
            if count >= _MOST_WAITING or size + len(data) > _MOST_BYTES:
                diagnostics.say("warning", "not judged: too much waits for the judge; see `mcp-audit doctor`")
                break
            write_atomic(_path(settings, "waiting", key), data)
            count, size = count + 1, size + len(data)
        wake(settings)
    except OSError as error:
        diagnostics.say("warning", f"not judged: {error}")


def wake(settings: Settings, retry_now: bool = False) -> None:
    """Start the background process, if something is due and it is not running."""
    with suppress(OSError):
        for path, _ in _waiting_files(settings) if retry_now else ():
            os.utime(path)
        if due(settings):
            with lock(settings):
                pass
            background.start("mcp_audit.detection.opinions", settings)


def lock(settings: Settings) -> AbstractContextManager[int]:
    """Raises TimeoutError while the background process runs."""
    return locked(_path(settings, "lock"), 0)


def due(settings: Settings) -> list[str]:
    return [path for path, stat in _waiting_files(settings) if stat.st_mtime <= time.time() + 1]


def waiting(settings: Settings) -> list[Referral]:
    return [referral for path, _ in _waiting_files(settings) if (referral := read(path))]


def read(path: str) -> Referral | None:
    """None if the file is gone or damaged."""
    with suppress(ValueError, TypeError):
        line, items, attempts, cause = _load(path)
        return Referral(line, [Item(*item) for item in items], attempts, cause)
    return None


def postpone(path: str, referral: Referral, cause: str) -> None:
    write_atomic(path, json.dumps(referral._replace(attempts=referral.attempts + 1, cause=cause)).encode())
    later = time.time() + min(_FIRST_PAUSE * 2**referral.attempts, _LONGEST_PAUSE)
    os.utime(path, (later, later))


def settle(settings: Settings, path: str, verdict: Verdict) -> None:
    write_atomic(
        _path(settings, "judged", os.path.basename(path)), json.dumps(verdict._replace(quote="")).encode()
    )
    os.unlink(path)


def verdict_on(settings: Settings, server: str, name: str, fingerprint: str) -> Verdict | None:
    """What the background process made of one version, for whichever log."""
    key, verdicts = _key(server, name, fingerprint), []
    for folder in _judged_folders(settings):
        with suppress(TypeError):
            verdicts.append(Verdict(*_load(os.path.join(folder, key))))
    return gravest(verdicts) if verdicts else None


def verdicts_stamp(settings: Settings) -> list[int]:
    """It changes with each new verdict."""
    return [os.stat(folder).st_mtime_ns for folder in _judged_folders(settings)]


def verdict_beside(settings: Settings, finding: Mapping[str, Any]) -> Verdict | None:
    """The verdict on the version in which a rule last made this finding, which is an `index.findings.FindingDetail`."""
    matches = (match for evidence in finding["evidence"] for match in evidence["matches"])
    fingerprint = next((str(match.get("fingerprint")) for match in matches), "")
    is_its_own = finding["rule"] == SECOND_OPINION
    return None if is_its_own else verdict_on(settings, finding["server"], finding["tool"], fingerprint)


def spent_today(settings: Settings) -> int:
    return int((_load(_path(settings, "spent.json")) or {}).get(time.strftime("%Y-%m-%d"), 0))


def note_spent(settings: Settings, requests: int) -> None:
    write_atomic(_path(settings, "spent.json"), json.dumps({time.strftime("%Y-%m-%d"): requests}).encode())


def last_failures(settings: Settings) -> list[str]:
    """The cause for each item that the latest command with `--judge` left unjudged."""
    return list(_load(_path(settings, "failures.json")) or ())


def note_failures(settings: Settings, causes: list[str]) -> None:
    with suppress(OSError):
        write_atomic(_path(settings, "failures.json"), json.dumps(causes).encode())


def cache_folder(settings: Settings, of_sessions: bool) -> str:
    """Verdicts on sessions quote the log, so they are kept apart for an erasure to delete."""
    return os.path.join(settings.home, "cache", "judge", "sessions" if of_sessions else "definitions")


def _judged_folders(settings: Settings) -> list[Path]:
    return list(Path(settings.state_dir, "judge").glob("*/judged"))


def _waiting_files(settings: Settings) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(FileNotFoundError), os.scandir(_path(settings, "waiting")) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.name.endswith(".json"):
                    yield entry.path, entry.stat()


def _key(*parts: str) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()[:32] + ".json"


def _path(settings: Settings, *names: str) -> str:
    """Each log has its own folder, so that a finding goes to the log of the tap that referred it."""
    log = sha256(os.fsencode(settings.log_path)).hexdigest()[:12]
    return os.path.join(settings.state_dir, "judge", log, *names)


def _load(path: str) -> Any:
    with suppress(OSError, ValueError), open(path, "rb") as file:
        return json.load(file)
    return None
