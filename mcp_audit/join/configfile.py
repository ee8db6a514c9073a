"""Putting the `team` section into a config and taking it out, with the rest of the text left as it was."""

import json
import os
import stat
from collections.abc import Mapping

import yaml

from mcp_audit.config.base import fold_key
from mcp_audit.errors import AuditError
from mcp_audit.system.files import write_atomic
from mcp_audit.textfile import decode_utf8

Section = Mapping[str, str | bool]

_REMARK = "  # `mcp-audit join --leave` removes this"


def edited(path: str, section: Section | None) -> str:
    """The text of a config that loads, with this section, or with none. Raises AuditError if that would change more."""
    before = ""
    if os.path.exists(path):
        with open(path, "rb") as file:
            data = file.read()
        decode_utf8(path, data)  # for its message; the text here must keep a byte order mark
        before = data.decode()
    after = _without_team(before)
    if section:
        after = _with_team(after, section)
    others = {key: value for key, value in (yaml.safe_load(before) or {}).items() if fold_key(key) != "team"}
    try:
        is_right = (yaml.safe_load(after) or {}) == others | ({"team": section} if section else {})
    except yaml.YAMLError:
        is_right = False
    if not is_right:
        advice = (
            f"add `team: {json.dumps(section)}` yourself" if section else "remove its `team` section yourself"
        )
        raise AuditError(f"{path} is laid out in a way that cannot be edited safely; {advice}")
    return after


def save(path: str, text: str) -> None:
    """Write through any symlink, with the file's mode. A config that is left with nothing in it is removed."""
    target = os.path.realpath(path)
    if text or os.path.islink(path):
        mode = stat.S_IMODE(os.stat(target).st_mode) if os.path.exists(target) else 0o600
        write_atomic(target, text.encode(), mode)
    elif os.path.exists(target):
        os.remove(target)


def _with_team(text: str, section: Section) -> str:
    root = yaml.compose(text, yaml.SafeLoader)
    if isinstance(root, yaml.MappingNode) and root.flow_style:
        inside = root.start_mark.index + 1
        return f'{text[:inside]}"team": {json.dumps(section)}{"," * bool(root.value)}{text[inside:]}'
    indent = " " * root.start_mark.column if isinstance(root, yaml.MappingNode) else ""
    members = yaml.safe_dump(dict(section), sort_keys=False, allow_unicode=True, width=10_000).splitlines()
    newline = "\r\n" if "\r\n" in text else "\n"
    block = newline.join(
        indent + line for line in [f"team:{_REMARK}", *(f"  {member}" for member in members)]
    )
    # The file ends as it did, with a line break or without, so that taking the section out restores it.
    return text + block + newline if text.endswith("\n") or not text else text + newline + block


def _without_team(text: str) -> str:
    root = yaml.compose(text, yaml.SafeLoader)
    if not isinstance(root, yaml.MappingNode):
        return text
    for key, value in root.value:
        if fold_key(key.value) != "team":
            continue
        if root.flow_style:
            return text[: key.start_mark.index] + text[value.end_mark.index :].removeprefix(",")
        # A block's own end lies past the comments that follow it, and those belong to the next key.
        last = value.value[-1][1] if isinstance(value, yaml.MappingNode) and not value.flow_style else value
        start, end = key.start_mark.index - key.start_mark.column, text.find("\n", last.end_mark.index)
        return (
            text[:start] + text[end + 1 :] if end >= 0 else text[:start].removesuffix("\n").removesuffix("\r")
        )
    return text
