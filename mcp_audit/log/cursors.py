"""How far each sink has got, kept beside the log so that pruning can tell who loses events."""

import os
from contextlib import suppress

import orjson

from mcp_audit.log.reading import Cursor
from mcp_audit.system.files import write_atomic

_ENDING, _FIRST_ENDING = ".bookmark", ".cursor"


def cursors_dir(log_path: str) -> str:
    return log_path + ".sinks"


def check_path(log_path: str) -> str:
    """Where the shipper keeps the result of its latest verification of the log."""
    return os.path.join(cursors_dir(log_path), "last-check.json")


def load_cursor(log_path: str, name: str) -> Cursor | None:
    """None if the sink has none yet. A damaged one starts over, since sending twice beats not sending."""
    try:
        with open(cursor_path(log_path, name), "rb") as file:
            saved = orjson.loads(file.read())
        return Cursor(str(saved["segment"]), str(saved["began"]), int(saved["offset"]))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError):
        return Cursor()


def save_cursor(log_path: str, name: str, cursor: Cursor, **more: object) -> None:
    """`name` must be safe as a file name. The shipper keeps `more` in the same file."""
    write_atomic(cursor_path(log_path, name), orjson.dumps({"version": 1, **cursor._asdict(), **more}))


def take_over(log_path: str, name: str) -> None:
    """Give a cursor of 0.3.0 or earlier its present name.

    A shipper of such a release, which would send prompts to every sink, leaves once it finds its cursor gone.
    """
    stem = os.path.join(cursors_dir(log_path), name)
    with suppress(FileNotFoundError, NotADirectoryError):
        if os.path.exists(stem + _ENDING):
            os.unlink(stem + _FIRST_ENDING)
        else:
            os.replace(stem + _FIRST_ENDING, stem + _ENDING)


def drop_cursor(log_path: str, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(cursor_path(log_path, name))


def list_cursors(log_path: str) -> dict[str, Cursor]:
    try:
        files = sorted(os.listdir(cursors_dir(log_path)))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    names = [name for name, ending in map(os.path.splitext, files) if ending in (_ENDING, _FIRST_ENDING)]
    return {name: cursor for name in names if (cursor := load_cursor(log_path, name))}


def cursor_path(log_path: str, name: str) -> str:
    stem = os.path.join(cursors_dir(log_path), name)
    is_first = not os.path.exists(stem + _ENDING) and os.path.exists(stem + _FIRST_ENDING)
    return stem + (_FIRST_ENDING if is_first else _ENDING)
