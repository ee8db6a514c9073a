"""What stands for a value or a text in a session's store, which holds no result's text in clear.

A mark is the keyed fingerprint of a value together with the way in which it was seen, such as "an address". The names
that an alarm needs, such as a file's, are in clear only if the log has them too. Two things are encrypted: an order's
sentence, which may come from output that the log leaves out, and all that is kept of a call with a masked argument.
Few calls need either, and only they load `cryptography`.
"""

from binascii import a2b_base64, b2a_base64
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mcp_audit.log.fingerprints import Fingerprinter
from mcp_audit.wire import exact

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV


class DamagedStore(Exception):
    """A store does not hold what was written to it, or the home's key has changed."""


class Marks:
    def __init__(self, fingerprinter: Fingerprinter) -> None:
        self.fingerprint = fingerprinter.of

    def of(self, how: str, value: str) -> int:
        """An odd number of 63 bits, since SQLite's integers are signed."""
        return int(self.fingerprint(f"{how}:{value}"), 16) >> 1 | 1

    def of_each(self, how: str, values: Iterable[str]) -> list[int]:
        return [self.of(how, value) for value in values]

    def of_passages(self, passages: Iterable[bytes]) -> list[int]:
        """Even numbers, so that a passage can be told from a value."""
        return [int(self.fingerprint(passage), 16) >> 2 << 1 for passage in passages]

    def pack(self, value: Sequence[Any], is_private: bool) -> bytes:
        """JSON, which is sealed if it `is_private`, after a fingerprint that shows damage or a change of key."""
        data = exact.dumps(_as_lists(value))
        data = exact.dumps(self.seal(data.decode())) if is_private else data
        return self.fingerprint(data).encode() + b" " + data

    def unpack(self, packed: bytes) -> Any:
        check, _, data = packed.partition(b" ") if isinstance(packed, bytes) else (b"", b"", b"")
        if check != self.fingerprint(data).encode():
            raise DamagedStore
        value = exact.loads(data)
        return exact.loads(self.unseal(value).encode()) if isinstance(value, str) else value

    def seal(self, text: str) -> str:
        """Encrypt a text. It always gives the same result, so a note is the same in each of a session's stores."""
        data = text.encode(errors="surrogatepass")
        return b2a_base64(self._cipher.encrypt(data, None), newline=False).decode() if data else ""

    def unseal(self, sealed: str) -> str:
        """For a text whose fingerprint `unpack` has checked."""
        return sealed and self._cipher.decrypt(a2b_base64(sealed), None).decode(errors="surrogatepass")

    @cached_property
    def _cipher(self) -> "AESSIV":
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        # No text has these bytes as its UTF-8, so no fingerprint in a log is a part of the key.
        return AESSIV(bytes.fromhex("".join(self.fingerprint(b"\xff\xfeseal%d" % part) for part in range(4))))


def _as_lists(items: Sequence[Any]) -> list[Any]:
    """`exact.dumps` takes no named tuples."""
    return [_as_lists(item) if isinstance(item, (list, tuple)) else item for item in items]
