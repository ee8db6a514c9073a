"""Keyed hashes of values, which say that two values are the same without letting the log alone confirm a guess."""

import os
import time
from hashlib import blake2b

from mcp_audit.settings import Settings
from mcp_audit.system.files import locked, write_atomic

_KEY_BYTES = 32
_FINGERPRINT_BYTES = 8
_RETRY_SECONDS = 5.0


def key_path(settings: Settings) -> str:
    return os.path.join(settings.state_dir, "fingerprint.key")


def stored_key(settings: Settings) -> bytes | None:
    """The home's key, or None if it is missing, unreadable or damaged."""
    try:
        with open(key_path(settings), "rb") as file:
            key = bytes.fromhex(file.read(4 * _KEY_BYTES).decode("utf-8-sig"))
    except (OSError, ValueError):
        return None
    return key if len(key) == _KEY_BYTES else None


class Fingerprinter:
    """Every process with the same home gives a value the same fingerprint. The key is made on first use.

    While the key cannot be stored, a random one stands in, so fingerprints then match only within this object.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._hasher: blake2b | None = None
        self._retry_at: float | None = None  # set while the key is only a stand-in

    def of(self, value: str | bytes) -> str:
        """Sixteen hex digits. Text and its UTF-8 bytes have the same fingerprint. Never raises."""
        if self._hasher is None or (self._retry_at is not None and time.monotonic() >= self._retry_at):
            self._hasher = self._load()
        hasher = self._hasher.copy()
        hasher.update(value.encode(errors="surrogatepass") if isinstance(value, str) else value)
        return hasher.hexdigest()

    def _load(self) -> blake2b:
        key = stored_key(self._settings) or self._make_key()
        self._retry_at = None if key else time.monotonic() + _RETRY_SECONDS
        if key is None and self._hasher is not None:
            return self._hasher
        return blake2b(key=key or os.urandom(_KEY_BYTES), digest_size=_FINGERPRINT_BYTES)

    def _make_key(self) -> bytes | None:
        path = key_path(self._settings)
        try:
            with locked(f"{path}.lock", timeout=2):
                # Another process may have made the key while this one waited for the lock.
                if stored_key(self._settings) is None:
                    # A key that cannot be read just now may still be good, and must not be replaced.
                    if os.path.exists(path) and not os.access(path, os.R_OK):
                        return None
                    write_atomic(path, os.urandom(_KEY_BYTES).hex().encode() + b"\n")
        except OSError:
            return None
        return stored_key(self._settings)
