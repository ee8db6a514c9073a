"""Finding the lines that carried a secret: by its fingerprint, or in clear or encoded where it was not masked."""

import base64
import html
import json
import re
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from mcp_audit.log.chain import removal_of
from mcp_audit.log.fingerprints import Fingerprinter, stored_key
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import Settings, defaults
from mcp_audit.wire import exact

_SHORTEST_ENCODED = 6  # the encoding of a shorter value would turn up by chance
# Release 0.3.0 listed no more of a line's secrets than this, and did not say when there were more.
_MOST_LISTED_BY_0_3 = 200
_LISTED_SECRET = b'"fingerprint":"'
_SCHEMES = ("bearer", "basic", "token")
_LAYERS = 3  # how often an escape may itself have been escaped, as in `%2522` or `&amp;quot;`

_INCOMPLETE = re.compile(rb'"(?:secrets_cut":true|withheld":\{|content":"(?:erased|expired|withheld)")')
_BACKSLASHES = re.compile(rb"\\\\+")
_UNICODE_ESCAPES = re.compile(rb"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*")
_ESCAPABLE = re.compile(rb"[^\w\\\x80-\xff]|_")
_ENTITY = re.compile(rb"&#?\w{1,10};")


class SecretSearch:
    def __init__(self, value: str, settings: Settings, masked: bool = True) -> None:
        """Without `masked`, only texts that still hold the value match."""
        bare = _bare(value)
        # The redactor fingerprints only the secret part of a URL, a private key or an assignment.
        parts = Redactor(defaults(settings.home)).secrets(bare)
        secrets = {value, bare, *(parts if len(parts) == 1 else ())}
        self.has_key = stored_key(settings) is not None
        fingerprints = map(Fingerprinter(settings).of, secrets) if self.has_key and masked else ()
        self.lines_cut = 0  # of those without the value, how many did not list all their secrets
        self.lines_without_content = 0
        self._fingerprints = [fingerprint.encode() for fingerprint in fingerprints]
        self._patterns = [_pattern(form) for form in {form for one in secrets for form in _spellings(one)}]
        self._encoded = {
            form for secret in secrets if len(secret) >= _SHORTEST_ENCODED for form in _encodings(secret)
        }

    def may_match(self, lines: bytes) -> bool:
        """Whether a run of lines has one that `matches` would accept or count."""
        is_incomplete = _INCOMPLETE.search(lines) or lines.count(_LISTED_SECRET) >= _MOST_LISTED_BY_0_3
        return bool(is_incomplete) or self.is_in(lines)

    def matches(self, line: bytes) -> bool:
        """`is_in`, for a line of the log. It counts the lines that may have had the value but cannot show it."""
        if self.is_in(line):
            return True
        self.lines_cut += b'"secrets_cut":true' in line or line.count(_LISTED_SECRET) == _MOST_LISTED_BY_0_3
        self.lines_without_content += b'"withheld":{' in line or bool(removal_of(line))
        return False

    def is_in(self, text: bytes) -> bool:
        if any(fingerprint in text for fingerprint in self._fingerprints):
            return True
        for reading in _unescapings(text):
            if any(pattern.search(reading) for pattern in self._patterns):
                return True
        # Without its newlines, base64 that was wrapped is one run again.
        unwrapped = reading.replace(b"\\r", b"").replace(b"\\n", b"").translate(None, b"\\\r\n")
        return any(needle in one for one in {text, unwrapped} for needle in self._encoded)


def _bare(value: str) -> str:
    """The value without the quotes or the `Bearer ` that may have been copied with it."""
    value = value.strip()
    if len(value) > 2 and value[0] == value[-1] and value[0] in "\"'":
        value = value[1:-1]
    scheme, _, rest = value.partition(" ")
    return rest.strip() if rest and scheme.lower() in _SCHEMES else value


def _unescapings(text: bytes) -> Iterator[bytes]:
    """The text, and what it becomes as each layer of JSON, HTML or URL escapes is undone."""
    yield text
    for _ in range(_LAYERS):
        before = text
        for undo in _undo_json, _undo_html, unquote_to_bytes:
            if (undone := undo(text)) != text:
                yield (text := undone)
        if text is before:
            return


def _undo_json(text: bytes) -> bytes:
    """Only `\\u` escapes are undone. Any other is left with one backslash, however deep it was."""
    return _UNICODE_ESCAPES.sub(
        lambda found: _utf8(json.loads(b'"%b"' % found[0])), _BACKSLASHES.sub(rb"\\", text)
    )


def _undo_html(text: bytes) -> bytes:
    return _ENTITY.sub(lambda found: _utf8(html.unescape(found[0].decode())), text)


def _spellings(secret: str) -> set[bytes]:
    """The secret as it is, in a form's body, and quoted for a shell, SQL or CSV; each also as a JSON string has it."""
    texts = {secret, secret.replace(" ", "+"), secret.replace('"', '""')}
    texts |= {secret.replace("'", quoted) for quoted in ("''", "'\\''", "'\"'\"'")}
    forms = {form for text in texts for form in _in_json(text)}
    # Unescaping a line also changes what only looks like an escape in the secret.
    return forms | {one for form in forms for one in _unescapings(form) if len(one) >= _SHORTEST_ENCODED}


def _pattern(form: bytes) -> re.Pattern[bytes]:
    """JSON, a shell or Markdown may have put a backslash before any punctuation."""
    first, *rest = (form[at : at + 1] for at in range(len(form)))
    return re.compile(
        re.escape(first) + b"".join(rb"\\?" * bool(_ESCAPABLE.match(one)) + re.escape(one) for one in rest)
    )


def _in_json(text: str) -> set[bytes]:
    """The text as it is, and as a JSON string has it."""
    return {_utf8(text), exact.dumps(text)[1:-1]}


def _encodings(secret: str) -> set[bytes]:
    """Hex and base64; base64 twice, as in a Kubernetes secret; and base64 of UTF-16, as PowerShell takes a command."""
    once = {form for text in _in_json(secret) for form in _in_base64(text)}
    twice = {form for text in once for form in _in_base64(text)}
    in_hex = _utf8(secret).hex().encode()
    return {in_hex, in_hex.upper(), *once, *twice, *_in_base64(secret.encode("utf-16-le", "surrogatepass"))}


def _in_base64(secret: bytes) -> Iterator[bytes]:
    """For each of the three alignments, the characters that depend on the secret alone."""
    for before in range(3):
        first, last = (before * 8 + 5) // 6, (before + len(secret)) * 8 // 6
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(before) + secret)[first:last]


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
