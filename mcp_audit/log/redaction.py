"""Masking secrets before anything reaches the disk, an alarm or a sink. The wire is never touched."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import re2

from mcp_audit.log import secrets
from mcp_audit.log.event import Event
from mcp_audit.settings import Settings
from mcp_audit.wire import exact

MAX_PATHS = 100
_SHORTEST_LEARNT = 8
_MOST_LEARNT = 32

Span = tuple[int, int, str]

# Fields that we fill in ourselves. A user's pattern must not be able to mangle them.
_OURS = frozenset(
    {"timestamp", "event_id", "schema_version", "session_id", "source", "kind", "direction", "outcome"}
    | {"request_event_id", "poll_event_id", "policy_flags", "sha256", "raw_base64", "redacted"}
)
# Under these, a key is the name of a field, and its value describes the field.
_SCHEMA_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions"})
_ONLY_MASK = re.compile(r"(?:Bearer |Basic )?\[REDACTED:[\w.-]+\]")
_WORDS_ONLY = re.compile(rb"[A-Za-z_.\[\]()|-]*[,.;:)]*|.*\(.*")


def compile_pattern(pattern: str, *, as_bytes: bool = False) -> Any:
    """Raises ValueError. With `as_bytes` a dot is any byte, so invalid UTF-8 cannot break a match."""
    options = re2.Options()
    options.log_errors = False
    if as_bytes:
        options.encoding = re2.Options.Encoding.LATIN1
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"{cause} (patterns are RE2: no look-arounds or back-references)") from None


@cache
def _builtin(pattern: str) -> Any:
    return compile_pattern(pattern, as_bytes=True)


_SHAPE_HINT = "|".join(hint for _, hint in secrets.SHAPES.values())
_ANY_HINT = f"{_SHAPE_HINT}|{secrets.ASSIGNMENT_HINT}"


class Redactor:
    def __init__(self, settings: Settings) -> None:
        self.enabled = settings.redact
        self._patterns = [(name, compile_pattern(regex)) for name, regex in settings.redact_patterns]
        self._keys = frozenset(map(secrets.fold, settings.redact_keys))
        self._learnt: dict[bytes, None] = {}
        self._hint: Callable[[bytes], Any] = _builtin(_ANY_HINT).search

    def learn(self, credentials: Iterable[str]) -> None:
        """Mask these from now on, wherever they turn up: a server may echo a token from its URL or a header."""
        for credential in credentials:
            if len(credential) >= _SHORTEST_LEARNT:
                self._learnt[credential.encode(errors="surrogatepass")] = None
        while len(self._learnt) > _MOST_LEARNT:
            del self._learnt[next(iter(self._learnt))]

    def may_hold_secret(self, compact: bytes) -> bool:
        """False if a value with this compact JSON is sure to need no masking. One pass, for the common case."""
        if self._learnt and any(credential in compact for credential in self._learnt):
            return True
        return bool(self._patterns or self._keys) or self._hint(compact) is not None

    def event(self, event: Event) -> None:
        """Mask an event in place, and list the paths under `redacted`. Values that it shares are not changed."""
        if not self.enabled:
            return
        paths: list[str] = event.get("redacted", [])
        for name, value in event.items():
            if name not in _OURS:
                event[name] = self._walk(  # type: ignore[literal-required]
                    value, name, name, paths
                )
        if paths:
            event["redacted"] = paths[:MAX_PATHS]

    def masked(self, event: Event) -> Event:
        """`event`, after a quick look at whether that is needed. Returns the same event."""
        if self.may_hold_secret(exact.dumps(event)):
            self.event(event)
        return event

    def value(self, value: Any) -> Any:
        return self._walk(value, "", "", []) if self.enabled else value

    def secrets(self, value: Any) -> set[str]:
        """The strings in `value`, or parts of them, that are credentials, whether or not redaction is on."""
        if isinstance(value, str):
            data = value.encode(errors="surrogatepass")
            return {data[start:end].decode(errors="replace") for start, end, _ in self._spans(data)}
        found: set[str] = set()
        members = (
            value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
        )
        for key, item in members:
            if (
                isinstance(key, str)
                and isinstance(item, str)
                and self._is_secret_key(key)
                and _is_filled(item)
            ):
                found.add(item)
            else:
                found |= self.secrets(item)
        return found

    def text(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        masked = self.data(data)
        return text if masked is data else masked.decode(errors="surrogatepass")

    def data(self, data: bytes) -> bytes:
        """Returns `data` itself if there is nothing to mask."""
        spans = [*self._spans(data), *self._learnt_spans(data)] if self.enabled else []
        if not spans:
            return data
        parts, done = [], 0
        for start, end, name in sorted(spans, key=lambda span: span[0]):
            if start >= done:
                parts += [data[done:start], _mask(name).encode()]
            done = max(done, end)
        return b"".join([*parts, data[done:]])

    def _is_secret_key(self, key: str) -> bool:
        return secrets.is_secret_key(key) or (bool(self._keys) and secrets.fold(key[:200]) in self._keys)

    def _walk(self, value: Any, key: str, path: str, paths: list[str], under: str = "") -> Any:
        """`under` is the secret key that `value` stands beneath, if any."""
        if isinstance(value, dict):
            masked: dict[Any, Any] = {}
            for name, item in value.items():
                shown = self.text(name) if isinstance(name, str) else name
                inner = f"{path}.{shown!s:.100}"
                if shown is not name:
                    paths.append(inner)
                    shown = f"{shown}#{len(masked)}" if shown in masked else shown
                describes = key in _SCHEMA_MAPS and isinstance(item, dict)
                secret = (
                    name if isinstance(name, str) and not describes and self._is_secret_key(name) else under
                )
                masked[shown] = self._walk(item, name, inner, paths, secret)
            return masked
        if isinstance(value, list | tuple):
            items = []
            for index, item in enumerate(value):
                flag: Any = value[index - 1] if index else None
                secret = (
                    flag if _is_flag(flag) and not _is_flag(item) and self._is_secret_key(flag) else under
                )
                items.append(self._walk(item, "", f"{path}[{index}]", paths, secret))
            return items
        shown = self.text(value) if isinstance(value, str) else value
        if under and _is_filled(value) and not (isinstance(shown, str) and _ONLY_MASK.fullmatch(shown)):
            shown = _mask(secrets.fold(under))
        if shown is not value:
            paths.append(path)
        return shown

    def _spans(self, data: bytes) -> Iterator[Span]:
        for name, pattern in self._patterns:
            yield from _matches(pattern, data, name, lambda match: (match.start(), match.end(), name))  # noqa: B023
        if self._keys:
            yield from self._own_keys(data)
        if len(data) < 5 or not self._hint(data):
            return
        if _builtin(_SHAPE_HINT).search(data):
            for name, (shape, _) in secrets.SHAPES.items():
                yield from _shape_spans(name, shape, data)
        yield from _matches(_builtin(secrets.ASSIGNMENT), data, "secret", _assigned_secret)

    def _learnt_spans(self, data: bytes) -> Iterator[Span]:
        for credential in self._learnt:
            start = data.find(credential)
            while start >= 0:
                yield start, start + len(credential), "credential"
                start = data.find(credential, start + len(credential))

    def _own_keys(self, data: bytes) -> Iterator[Span]:
        """The user's keys in JSON that is only text, such as an unparsed line."""
        for key in self._keys:
            pattern = rf'(?i)"{key.replace("_", "[_ .-]?")}"\s*:\s*(?:"((?:[^"\\]|\\.)+)|([\d.-]+))'
            yield from _shape_spans(key, pattern, data)


def mask_url(url: str) -> str:
    """A URL without its user, password, query values and any part of its path that looks like a key."""
    address, _, query = url.partition("#")[0].partition("?")
    scheme, slashes, rest = address.partition("://")
    authority, *path = rest.split("/")
    path = [_mask("path") if secrets.looks_random(part) else part for part in path]
    names = [part.partition("=")[0] + "=" if "=" in part else "" for part in query.split("&") if part]
    address = "/".join([scheme + slashes + authority.rpartition("@")[2], *path])
    return address + ("?" + "&".join(name + _mask("query") for name in names) if names else "")


def mask_command(redactor: Redactor, argv: Sequence[str]) -> list[str]:
    """A command line is where a bare `--key` or `--pat`, and any URL's query, is a credential too.

    The redactor learns what is masked, since a server may well repeat its own arguments in an error.
    """
    if not redactor.enabled:
        return list(argv)
    masked: list[str] = redactor.value(list(argv))
    for index, word in enumerate(argv):
        name, equals, value = word.partition("=")
        flag = argv[index - 1] if index and _is_flag(argv[index - 1]) and not _is_flag(word) else ""
        if secrets.is_key_name(flag) or secrets.is_secret_key(flag):
            masked[index] = _mask(secrets.fold(flag))
            redactor.learn([word])
        elif equals and secrets.is_key_name(name):
            masked[index] = f"{name}={_mask(secrets.fold(name))}"
            redactor.learn([value])
        elif re.match(r"(\S*=)?(http|ws)s?://\S*$", word):
            masked[index] = redactor.text(mask_url(word))
            redactor.learn(secrets.credentials_in_url(word))
        elif masked[index] != word:
            redactor.learn(redactor.secrets(word))
    return masked


def _mask(name: str) -> str:
    return f"[REDACTED:{name}]"


def _is_flag(word: Any) -> bool:
    return isinstance(word, str) and word.startswith("-") and "=" not in word


def _is_filled(value: Any) -> bool:
    if isinstance(value, str):
        return bool(value) and not secrets.is_placeholder(value)
    return isinstance(value, int | float) and not isinstance(value, bool)


def _shape_spans(name: str, shape: str, data: bytes) -> Iterator[Span]:
    def secret(match: Any) -> Span | None:
        start, end = match.span(match.lastindex or 0)
        return None if secrets.is_placeholder(data[start:end].decode("latin-1")) else (start, end, name)

    # In JSON that is only text, a secret may follow an escaped newline, whose `n` hides the word's start.
    if shape.startswith(r"\b") and not _builtin(shape).groups:
        shape = rf"(?:\b|\\[nrt])({shape[2:]})"
    return _matches(_builtin(shape), data, name, secret)


def _assigned_secret(match: Any) -> Span | None:
    key = (match.group(1) or match.group(7)).decode("latin-1")
    value = match.group(match.lastindex)
    if not secrets.is_secret_key(key) or secrets.is_placeholder(value.decode("latin-1")):
        return None
    # Without quotes, `token: the thing to use` is prose and `token=token` or `token=load()` is code.
    if match.lastindex in (6, 8) and _WORDS_ONLY.fullmatch(value[:200]):
        return None
    if match.lastindex == 5 and (b"(" in value or value.rstrip(b")").endswith(key.encode())):
        return None
    return match.start(match.lastindex), match.end(match.lastindex), secrets.fold(key)


def _matches(pattern: Any, data: bytes, name: str, span_of: Callable[[Any], Span | None]) -> Iterator[Span]:
    """Each search is linear, but a pattern such as `a*b|a` reads to the end for every match.

    So the searches together get a budget that is linear too, and what they have not cleared by then is masked.
    """
    deadline = time.thread_time() + 0.25 + len(data) * 5e-7
    for match in pattern.finditer(data):
        if (span := span_of(match)) and span[0] < span[1]:
            yield span
        deadline += 1e-4
        if time.thread_time() > deadline:
            yield match.end(), len(data), name
            return
