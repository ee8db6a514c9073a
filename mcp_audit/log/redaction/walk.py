"""Masking a JSON value, where a member's name or its neighbours may say that it is a secret."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from mcp_audit.log.redaction import names, private_keys, programs, shell, values, web
from mcp_audit.log.redaction.names import Strength
from mcp_audit.log.redaction.programs import is_option
from mcp_audit.log.redaction.questions import Questions, secret_of_field
from mcp_audit.log.redaction.rule import Span, local, mask
from mcp_audit.log.redaction.scanner import Hit, Masked, apply

# Under these, a key is the name of a field, and its value describes the field.
_SCHEMA_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions"})
_SCHEMA_VALUES = frozenset({"default", "const", "example", "examples", "enum", "value"})
# In an object such as {"name": "DB_PASSWORD", "value": "..."}, one member names what another holds.
_LABELS = ("id", "label", "field", "header", "variable", "selector", "element", "type", "placeholder")
_LABEL_ENDINGS = ("name", "key")
_CONTENTS = frozenset({"val", "text", "input", "content", "data", "default", "example", "secretstring"})
_CONTENT_ENDINGS = ("value", "values")
_SIDES = frozenset({"old", "new", "before", "after", "from", "to"})  # of a change
_ONLY_MASK = r"(?:Bearer |Basic )?\[REDACTED:[\w.-]+\]$"


class _Under(NamedTuple):
    """The secret's name that a value stands beneath."""

    name: str
    strength: Strength
    is_users: bool = False  # it is in `redaction.keys`, so everything beneath it is masked
    is_schema: bool = False


class Found(NamedTuple):
    hit: Hit
    path: str
    is_users: bool = False
    siblings: dict[Any, Any] | None = None  # the masked object of which the secret's string is a member


class Walk:
    """One pass over a value. It returns masked copies, and gathers what it masked in `found`."""

    def __init__(
        self, users_keys: frozenset[str], scan: Callable[[bytes], Masked], questions: Questions | None
    ) -> None:
        self._questions = questions
        self._users_keys = users_keys
        self._scan = scan
        self.found: list[Found] = []
        self.is_sample = False  # more was masked than `found` has
        self._siblings: dict[Any, Any] | None = None

    def value(self, value: Any, path: str, key: str = "", under: _Under | None = None) -> Any:
        if isinstance(value, str):
            return self.text(value, path, under)
        if isinstance(value, dict):
            return self._object(value, path, key, under)
        if isinstance(value, list | tuple):
            return self._array(value, path, under)
        if under and isinstance(value, int | float) and not isinstance(value, bool):
            digits = str(value).encode()
            is_code = isinstance(value, int) and len(digits) >= 4 and under.strength >= Strength.TOKEN
            if under.is_users or is_code:
                self._note([Hit(digits, names.fold(under.name), under.name)], path, under)
                return mask(names.fold(under.name))
        return value

    def text(self, text: str, path: str, under: _Under | None = None) -> str:
        data = text.encode(errors="surrogatepass")
        masked = self._scan(data)
        # A vendor's token keeps the mask that names its vendor.
        if under and not local(_ONLY_MASK).match(masked.data) and (whole := _named_spans(data, under)):
            named = apply(data, whole)
            masked = Masked(self._scan(named.data).data, named.hits + masked.hits, masked.is_sample)
        if masked.data is data:
            return text
        self.is_sample |= masked.is_sample
        self._note(masked.hits, path, under)
        return masked.data.decode(errors="replace" if text.isascii() else "surrogatepass")

    def _note(self, hits: list[Hit], path: str, under: _Under | None) -> None:
        for hit in hits:
            if under and not hit.variable:
                hit = hit._replace(variable=under.name)
            self.found.append(Found(hit, path, bool(under and under.is_users), self._siblings))

    def _object(self, members: dict[Any, Any], path: str, key: str, under: _Under | None) -> dict[Any, Any]:
        label = self._label_in(members)
        answers = self._answers_in(members)
        is_kubernetes_secret = members.get("kind") == "Secret"
        masked: dict[Any, Any] = {}
        outer, self._siblings = self._siblings, masked
        for name, item in members.items():
            shown, inner = name, under
            if isinstance(name, str):
                before = len(self.found)
                shown = self.text(name, path)
                if shown is not name:
                    self.found[before:] = [
                        one._replace(path=f"{path}.{shown:.100}") for one in self.found[before:]
                    ]
                    shown = f"{shown}#{len(masked)}" if shown in masked else shown
                own = self._under(name)
                if key in _SCHEMA_MAPS and not own and isinstance(item, dict) and "default" in item:
                    own = self._under(secret_of_field(item | {"description": None}))
                if answers and name == "content" and isinstance(item, dict):
                    masked[shown] = self._answer(item, f"{path}.content", answers)
                    continue
                if own and key in _SCHEMA_MAPS and isinstance(item, dict):
                    inner = own._replace(is_schema=True)
                elif label and _is_content(name):
                    inner = label
                elif label and name in _SIDES:
                    inner = label._replace(strength=Strength.NONE)
                elif label and name == "schema":
                    inner = label._replace(is_schema=True)
                elif name == "args" and isinstance(item, list) and isinstance(members.get("command"), str):
                    masked[shown] = self._array(item, f"{path}.args", under, members["command"])
                    continue
                elif is_kubernetes_secret and name in ("data", "stringData"):
                    inner = _Under("secret", Strength.TOKEN)
                else:
                    inner = _inherited(under, name, own)
            masked[shown] = self.value(item, f"{path}.{shown!s:.100}", name, inner)
        self._siblings = outer
        return masked

    def _answers_in(self, members: dict[Any, Any]) -> dict[str, str]:
        """If this is the answer to an elicitation, the secret's name for each of its fields that asked for one."""
        if self._questions and "requestedSchema" in members:
            self._questions.note(members)
        elif self._questions and members.get("action") in ("accept", "decline", "cancel"):
            return self._questions.answered()
        return {}

    def _answer(self, content: dict[Any, Any], path: str, labels: dict[str, str]) -> dict[Any, Any]:
        asked = {
            name: self.value(
                item, f"{path}.{self._scan(name.encode(errors='replace')).data.decode():.100}", name, under
            )
            for name, item in content.items()
            if name in labels and (under := _Under(labels[name], Strength.PASSWORD))
        }
        return self._object(content | asked, path, "content", None)

    def _key_lines(self, lines: Sequence[str], path: str) -> Sequence[str]:
        """A list of strings may be the lines of a file that holds a private key."""
        text = "\n".join(lines).encode(errors="surrogatepass")
        if b"PRIVATE KEY" not in text or text.count(b"\n") != len(lines) - 1:
            return lines
        # Each line keeps its place in the list, so a span over several lines becomes one for each.
        spans = [
            span._replace(start=line.start(), end=line.end())
            for span in private_keys.RULE.find(text)
            for line in local(r"[^\n]+").finditer(text, span.start, span.end)
        ]
        masked = apply(text, spans)
        self._note(masked.hits, path, None)
        return masked.data.decode(errors="surrogatepass").split("\n")

    def _array(self, items: Sequence[Any], path: str, under: _Under | None, program: str = "") -> list[Any]:
        """A list of strings may be a command's arguments, or a header's name and value."""
        is_words = all(isinstance(item, str) for item in items)
        items = self._key_lines(items, path) if is_words and len(items) > 1 else items
        in_options = programs.in_arguments([program[-100:], *items]) if is_words and len(items) <= 200 else {}
        masked = []
        for index, item in enumerate(items):
            inner, place = under, f"{path}[{index}]"
            if under and under.name == "auth" and index == len(items) - 1 == 1:
                inner = under._replace(strength=Strength.PASSWORD)  # a user and a password
            previous = items[index - 1] if index else None
            if index + 1 in in_options:
                option = apply(item.encode(errors="surrogatepass"), in_options[index + 1])
                self._note(option.hits, place, None)
                item = option.data.decode(errors="surrogatepass")
            elif isinstance(previous, str) and not is_option(item) and (own := self._under(previous)):
                word = item.encode(errors="replace") if isinstance(item, str) else b""
                is_pair = len(items) == 2 and names.looks_generated(word.rpartition(b" ")[2])
                is_command = shell.is_program(word) or (
                    b" " in word and shell.safe_end(word, 0, len(word), True) < len(word)
                )
                if is_pair or (is_option(previous) and not is_command):
                    inner = own
            masked.append(self.value(item, place, "", inner))
        return masked

    def _under(self, name: str) -> _Under | None:
        if self._users_keys and names.fold(name[:200]) in self._users_keys:
            return _Under(name[:200], Strength.PASSWORD, is_users=True)
        strength = names.strength_of(name)
        return _Under(name, strength) if strength else None

    def _label_in(self, members: dict[Any, Any]) -> _Under | None:
        for name, item in members.items():
            is_label = (
                isinstance(item, str)
                and len(item) <= 100
                and (_is_label(name) or (name == "path" and "op" in members))
            )
            # Tools that fill in a form in a browser describe the element in words.
            if is_label and (
                under := self._under(names.name_in_label(item) or (item if self._users_keys else ""))
            ):
                return under
        # In an error of pydantic's, `input` is the field's value, or else the object that lacks the field.
        if isinstance(path := members.get("loc"), list) and isinstance(members.get("input"), str | int):
            return self._under(next((part for part in reversed(path) if isinstance(part, str)), ""))
        if "value" in members and (
            members.get("sensitive") is True or ".vault.azure.net/secrets/" in str(members.get("id"))
        ):
            return _Under("secret", Strength.TOKEN)
        if "value" in members and (
            "httpOnly" in members or "sameSite" in members or members.keys() >= {"domain", "path"}
        ):
            name, value = (
                str(members.get(member, "")).encode(errors="replace") for member in ("name", "value")
            )
            return _Under("cookie", Strength.TOKEN) if name and web.is_secret_cookie(name, value) else None
        return None


@lru_cache(maxsize=1024)
def _is_label(name: Any) -> bool:
    return isinstance(name, str) and (name.lower() in _LABELS or name.lower().endswith(_LABEL_ENDINGS))


def _is_content(name: str) -> bool:
    return name.lower() in _CONTENTS or name.lower().endswith(_CONTENT_ENDINGS)


def _inherited(under: _Under | None, member: str, own: _Under | None) -> _Under | None:
    """What a member stands beneath. An object with a secret's name is mostly a description, with a secret or two."""
    if under is None:
        return own
    if under.is_schema:
        return under._replace(is_schema=False) if member in _SCHEMA_VALUES else None
    if under.is_users or (own and member.lower() != "plaintext"):
        return under if under.is_users else own
    if member.lower() in ("value", "default", "plaintext", "current", "new", "old", "before", "after"):
        return under
    if under.strength == Strength.VAGUE:
        return under if member == "key" else None
    if under.strength == Strength.TOKEN and names.is_description(member):
        return None
    return _Under(under.name, Strength.NONE)


def _named_spans(data: bytes, under: _Under) -> list[Span]:
    """What to mask of a whole string that stands beneath a secret's name."""
    name = names.fold(under.name)
    if under.is_users:
        return [Span(0, len(data), name)] if data and not data.startswith(b"[REDACTED:") else []
    if name.endswith(("cookie", "cookies")) and (cookies := list(web.cookie_spans(data, 0))):
        return cookies
    strength = under.strength
    # In text, a letter or two beside such a name is a variable. As a whole member, it is the password.
    is_tiny = len(data) <= 8 and len(text := data.decode(errors="replace")) <= 2 and text.isalnum()
    if strength == Strength.PASSWORD and is_tiny and not names.is_placeholder(data):
        return [Span(0, len(data), name)]
    if not strength:
        # It is a member of an object with a secret's name, so only its own looks can tell.
        is_mixed = names.looks_generated(data) or local(r"[A-Za-z]{6,}\d+$").match(data)
        strength = Strength.TOKEN if is_mixed else Strength.NONE
    value = values.Value(0, shell.substitution_start(data), True)
    return [span._replace(secret=None) for span in values.secret_span(data, value, under.name, strength)]
