"""Finding and masking the secrets in one text."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from mcp_audit.log.redaction import (
    assignments,
    changes,
    encoded,
    escapes,
    forms,
    known,
    names,
    programs,
    questions,
    repeats,
    shapes,
    structures,
    tables,
    web,
)
from mcp_audit.log.redaction.budget import Budget, OverBudgetError
from mcp_audit.log.redaction.encoded import Decoded
from mcp_audit.log.redaction.rule import (
    EVERYWHERE,
    Places,
    Span,
    compile_users_pattern,
    linear,
    local,
    mask,
    pattern_set,
)
from mcp_audit.settings import Settings

# Of two rules that mask the same text, the earlier one names the mask.
RULES = (
    *shapes.RULES,
    assignments.RULE,
    *forms.RULES,
    changes.RULE,
    *structures.RULES,
    *tables.RULES,
    *web.RULES,
    *programs.RULES,
)

# Pins are stored under masked names, so a rule that is added here makes a pinned tool look new.
_NAME_RULES = frozenset(
    """private_key aws_access_key google_api_key google_token digitalocean_token github_token gitlab_token
    atlassian_token anthropic_api_key openai_api_key model_provider_key slack_token slack_webhook discord_webhook
    discord_token telegram_token stripe_key package_token sendgrid_key jwt url_password authorization assignment
    """.split()  # noqa: SIM905
)

_RANDOM_LETTERS = r"[a-z][A-Z]\d|(?:\d[A-Z][a-z]|\d[a-z][A-Z]|[A-Z]\d[a-z]|[a-z][A-Z][a-z][A-Z])[A-Z\d]"
_OTHER_HINTS = (questions.HINT, escapes.HINT, escapes.TAG_HINT, encoded.WORD_HINT, known.HINT)
_QUESTION, _ESCAPE_CODE, _TAG, _ENCODED, _KNOWN, _USED_NAME, _RANDOM = range(len(RULES), len(RULES) + 7)

# A long text is looked at in pieces of about this size, so that a rule reads only around its hint.
_PIECE = 4096
_OVERLAP = 128  # no hint that has a space in it needs more
_SHORTEST_LEARNT = 8
_MOST_LEARNT = 32
_DEEPEST_ENCODING = 2
WITHHELD = mask("withheld")  # stands for all of a value that could not be masked


class Hit(NamedTuple):
    """A secret that was masked."""

    secret: bytes
    name: str
    variable: str = ""
    masked: bytes = b""  # the text that held it, once masked
    position: int = 0  # of its mask in that text


class Masked(NamedTuple):
    data: bytes  # the original object if nothing was masked
    hits: list[Hit]
    is_sample: bool = False  # more secrets were masked than `hits` has


@cache
def hint_set(gate: int | None) -> tuple[Callable[[bytes], list[int] | None], list[int]]:
    """The hints that are looked for first, or those behind a gate; and the index of each.

    RE2 builds its automaton as it reads, and one for all the hints grows so large that building it is most of
    the work. So the hints that have many states wait for a second pass, over text that has passed their gate.
    """
    hints = list(enumerate([*(rule.hint for rule in RULES), *_OTHER_HINTS, names.USED_NAME, _RANDOM_LETTERS]))
    gates = {hint: _USED_NAME for _, hint in hints[:_ENCODED] if names.CLEAR_NAME in hint}
    gates |= dict.fromkeys((shapes.DISCORD_HINT, encoded.INNER_HINT), _RANDOM)
    chosen = [
        (index, hint) for index, hint in [*hints, (_ENCODED, encoded.INNER_HINT)] if gates.get(hint) == gate
    ]
    return pattern_set(hint.encode() for _, hint in chosen), [index for index, _ in chosen]


def _hints_in(text: bytes, gate: int | None = None) -> list[int]:
    """The indexes of the hints that a text has. Those of the rules are their places in `RULES`."""
    match, indexes = hint_set(gate)
    hints: list[int] = []
    for found in match(text) or ():
        index = indexes[found]
        hints += (index,) if index < _USED_NAME else _hints_in(text, index)
    return hints


def _pieces(data: bytes) -> Iterator[tuple[int, int]]:
    """They begin and end at spaces, so that none cuts a word."""
    start = 0
    while (cut := data.find(b" ", start + _PIECE)) > 0 and (end := data.find(b" ", cut + _OVERLAP)) > 0:
        yield start, end
        start = cut
    yield start, len(data)


def _hinted(data: bytes) -> dict[int, list[tuple[int, int]]]:
    """The places of each hint that a text has, from one pass over it."""
    if len(data) <= _PIECE:
        return {index: [(0, len(data))] for index in found} if (found := _hints_in(data)) else {}
    hinted: dict[int, list[tuple[int, int]]] = {}
    for start, end in _pieces(data):
        for index in _hints_in(data[start:end]):
            places = hinted.setdefault(index, [])
            # Known secrets are many, and each that a place may hold is looked for in all of that place.
            if places and start < places[-1][1] and (index != _KNOWN or end - places[-1][0] < 4 * _PIECE):
                places[-1] = places[-1][0], end
            else:
                places.append((start, end))
    return hinted


def _within_budget(mask_text: Callable[["Scanner", bytes], Masked]) -> Callable[["Scanner", bytes], Masked]:
    """A text that takes too long is withheld, since any part of it that was not read may hold a secret."""

    def guarded(scanner: "Scanner", data: bytes) -> Masked:
        scanner.budget.begin_text(len(data))
        try:
            return mask_text(scanner, data)
        except OverBudgetError:
            return Masked(WITHHELD.encode(), [Hit(b"", "withheld")], is_sample=True)

    return guarded


class Scanner:
    def __init__(self, settings: Settings, known_secrets: known.KnownSecrets) -> None:
        self._known = known_secrets
        self._patterns = [(name, compile_users_pattern(regex)) for name, regex in settings.redact_patterns]
        self._keys = [names.fold(key) for key in settings.redact_keys]
        self._learnt: dict[bytes, None] = {}
        self._variables: dict[bytes, str] = {}  # of a server's environment, by their values
        self._credentials: dict[bytes, str] = {}  # both of those
        self.budget = Budget()

    def begin(self, session: tuple[str, ...] | None = None) -> None:
        """Say that a new message has come, and the keys of its session."""
        self._known.begin(session)
        self.budget = Budget()

    def learn(self, credentials: Iterable[str]) -> None:
        for credential in credentials:
            if len(credential) >= _SHORTEST_LEARNT:
                self._learnt[credential.encode(errors="surrogatepass")] = None
        while len(self._learnt) > _MOST_LEARNT:
            del self._learnt[next(iter(self._learnt))]
        self._credentials = dict.fromkeys(self._learnt, "") | self._variables

    def learn_variable(self, value: bytes, variable: str) -> None:
        if len(value) >= _SHORTEST_LEARNT:
            self._variables[value] = self._credentials[value] = variable

    def may_hold_secret(self, compact: bytes) -> bool:
        """It stops at the first sign of one, so that a text which is then scanned is not read twice."""
        if self._patterns or self._keys:
            return True
        for credential in self._credentials:
            # JSON escapes some characters, so only the part before the first of those is looked for.
            if local(r"""[^"\\\0-\x1f]*""").findall(credential)[0] in compact:
                return True
        for piece in (compact,) if len(compact) <= _PIECE else (compact[a:b] for a, b in _pieces(compact)):
            if (found := _hints_in(piece)) and (
                min(found) < _ENCODED
                or (_KNOWN in found and self._known.may_be_in(piece))
                or (_ENCODED in found and self._has_encoded_text(piece))
            ):
                return True
        return False

    @_within_budget
    def mask(self, data: bytes) -> Masked:
        if self._patterns or self._keys:  # the user's rules must see the original
            return apply(data, [*self._own_spans(data), *self._spans(data, _DEEPEST_ENCODING)])
        if len(data) < repeats.LARGE or not (short := repeats.shorten(data)).replacements:
            return apply(data, self._spans(data, _DEEPEST_ENCODING))
        masked = apply(short.data, self._spans(short.data, _DEEPEST_ENCODING))
        if not masked.hits and not short.is_sample:
            return Masked(data, [])
        sample = [Hit(span.secret or b"", span.name, span.variable) for span in short.secrets]
        return Masked(short.restore(masked.data), masked.hits + sample, short.is_sample)

    @_within_budget
    def mask_copies(self, data: bytes) -> Masked:
        """Mask only the copies of known secrets, in a text that has been through `mask` before they were known."""
        return apply(data, self._spans(data, _DEEPEST_ENCODING, rules=range(0)))

    @_within_budget
    def mask_name(self, data: bytes) -> Masked:
        """Mask in a way that does not depend on the secrets in earlier messages."""
        hinted = [RULES[index] for index in sorted(_hints_in(data)) if index < len(RULES)]
        rules = [rule for rule in hinted if rule.id in _NAME_RULES]
        spans = [span for rule in rules for span in rule.find(data, EVERYWHERE, self.budget.step)]
        learnt = [span for one in self._learnt for span in occurrences(data, one, "credential")]
        return apply(data, [*self._own_spans(data), *spans, *learnt])

    def _has_encoded_text(self, data: bytes) -> bool:
        self.budget.begin_text(len(data))
        try:
            return any(self._decodings(data, EVERYWHERE))
        except OverBudgetError:
            return True

    def _decodings(self, data: bytes, places: Places) -> Iterator[Decoded]:
        """Only a known secret may be as short as the short hint allows."""
        hint = encoded.SHORT_HINT if self._credentials or self._known else encoded.HINT
        return encoded.stretches(data, hint, places, self.budget.step)

    def _spans(self, data: bytes, depth: int, rules: range = range(len(RULES))) -> list[Span]:
        """What the `rules` with these indexes find, and the copies of secrets, down to `depth` encodings."""
        hinted = _hinted(data)
        if not hinted and not self._credentials:
            return []
        if _ESCAPE_CODE in hinted and (codes := escapes.codes_in(data, hinted[_ESCAPE_CODE])):
            return self._spans_between_codes(data, codes, depth, rules)
        spans = self._hinted_spans(data, hinted, depth, rules)
        if _TAG in hinted:
            spans += self._spans_without(data, escapes.tags_in(data, hinted[_TAG]), depth, rules)
        return spans

    def _spans_without(self, data: bytes, parts: Places, depth: int, rules: range) -> list[Span]:
        plain = escapes.stripped(data, parts)
        return list(_traced(plain, self._hinted_spans(plain.text, _hinted(plain.text), depth, rules)))

    def _spans_between_codes(self, data: bytes, codes: Places, depth: int, rules: range) -> list[Span]:
        """A code may stand inside a secret, or be all that parts a token from the word before it."""
        spans = self._spans_without(data, codes, depth, rules)
        if rules:
            blanked = escapes.blanked(data, codes)
            for index, places in sorted(_hinted(blanked).items()):
                if index < len(shapes.RULES):
                    spans += RULES[index].find(blanked, places, self.budget.step)
        return spans

    def _hinted_spans(
        self, data: bytes, hinted: dict[int, list[tuple[int, int]]], depth: int, rules: range
    ) -> list[Span]:
        spans: list[Span] = []
        for index in sorted(hinted):
            if index in rules:
                spans += RULES[index].find(data, hinted[index], self.budget.step)
        for credential, variable in self._credentials.items():
            if credential in data:
                spans += occurrences(data, credential, "credential", variable)
        if _KNOWN in hinted:
            spans += self._known.find(data, hinted[_KNOWN], self.budget.step)
        for decoded in self._decodings(data, hinted[_ENCODED]) if depth and _ENCODED in hinted else ():
            # Only the characters that encode the secret are masked: the rest may encode a command.
            spans += _traced(decoded, self._spans(decoded.text, depth - 1, rules))
        return spans

    def _own_spans(self, data: bytes) -> Iterator[Span]:
        """The user's patterns, and the user's keys in JSON that is only text, such as an unparsed line."""
        for name, pattern in self._patterns:
            # Each search is linear, but a pattern such as `a*b|a` reads to the end for every match.
            for match in pattern.finditer(data):
                self.budget.step(match.end())
                yield Span(match.start(), match.end(), name)
        for key in self._keys:
            member = rf'(?i)"{key.replace("_", "[_ .-]?")}"\s*:\s*(?:"((?:[^"\\]|\\.)+)|([\d.-]+))'
            for match in linear(member).finditer(data):
                if not match.group(match.lastindex).startswith(b"[REDACTED:"):
                    start, end = match.span(match.lastindex)
                    yield Span(start, end, key)


def _traced(decoded: Decoded, spans: list[Span]) -> Iterator[Span]:
    """The spans of a decoded text, at their places in the original."""
    for start, end, name, secret, variable in spans:
        if start < end:
            yield Span(*decoded.place(start, end), name, secret or decoded.text[start:end], variable)


def apply(data: bytes, spans: list[Span]) -> Masked:
    if not spans:
        return Masked(data, [])
    masked, done, position = bytearray(), 0, 0
    found: list[tuple[bytes, str, str, int]] = []
    for start, end, name, secret, variable in sorted(spans, key=lambda span: span.start):
        # The colon of an earlier mask is no separator, as in `user:password`.
        if start >= end or data.endswith(b"[REDACTED:", 0, start):
            continue
        # A rule counts bytes, but a mask covers whole characters.
        while start and data[start] & 0xC0 == 0x80:
            start -= 1
        while end < len(data) and data[end] & 0xC0 == 0x80:
            end += 1
        if start >= done:
            masked += data[done:start]
            position = len(masked)
            masked += mask(name).encode()
        found.append((secret or data[start:end], name, variable, position))
        done = max(done, end)
    text = bytes(masked + data[done:]) if found else data
    return Masked(text, [Hit(secret, name, variable, text, at) for secret, name, variable, at in found])


def occurrences(data: bytes, secret: bytes, name: str, variable: str = "") -> Iterator[Span]:
    start = data.find(secret)
    while start >= 0:
        yield Span(start, start + len(secret), name, variable=variable)
        start = data.find(secret, start + len(secret))
