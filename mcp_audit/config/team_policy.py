"""The team's policy: made into one self-contained text on the server, and loaded from a copy on each machine."""

import os
import tempfile
from contextlib import suppress
from hashlib import sha256
from typing import Any

import yaml

from mcp_audit.config.policy_files import Policy, flattened, load_policy
from mcp_audit.errors import AuditError
from mcp_audit.system.files import open_private


def version_of(text: bytes) -> str:
    """Empty for no policy."""
    return sha256(text).hexdigest()[:12] if text else ""


def served_text(path: str) -> str:
    """What `collect --policy` hands out. Raises AuditError if it does not load, or would mean less on a machine."""
    data: dict[str, Any] = flattened(path)
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=10_000)


def check_text(text: str, name: str) -> None:
    """Raises AuditError unless this release can load the text."""
    if not text:
        return
    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, os.path.basename(name)), "wb") as file:
            file.write(text.encode())
        load_policy(path)


def load_copy(path: str) -> Policy | None:
    """None if the team has no policy. A missing copy is made, empty, so that a cache of settings can watch it."""
    with suppress(OSError):
        os.close(open_private(path, os.O_RDONLY))
    if not (os.path.exists(path) and os.path.getsize(path)):
        return None
    try:
        return load_policy(path)
    except AuditError as error:
        raise AuditError(
            f"{error}\nthis is the copy of the team's policy; delete it, and it is fetched again"
        ) from None
