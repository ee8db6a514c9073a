"""One call, in the terms in which earlier results were kept. Pure.

It has marks in place of the arguments' text, so that it can be stored for a recorder that is behind.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from mcp_audit.effects.model import Send
from mcp_audit.effects.vocabulary import role_of, words_of
from mcp_audit.flows import values
from mcp_audit.flows.aims import LONGEST_READ, PROSE_KEYS, Aim, AimFinder, Argument
from mcp_audit.flows.deployments import is_setting
from mcp_audit.flows.marks import Marks
from mcp_audit.flows.notes import OrderFilter, content_marks
from mcp_audit.flows.sources import Step, plain_path, shown_path, stays_here
from mcp_audit.flows.values import Text
from mcp_audit.log.redaction import Secret, decodings
from mcp_audit.text import word_set

_MOST_ARGUMENTS = 64
_MOST_DELIVERIES = 200
_FORM_VERBS = word_set("type fill input login signin")


class SentSecret(NamedTuple):
    fingerprint: str
    path: str
    is_login: bool  # it is a whole argument other than a message, or is typed into a form
    is_typed: bool


class Delivery(NamedTuple):
    """A `Send`, without its text."""

    kind: str
    name: str
    is_upload: bool
    secrets: Sequence[SentSecret]
    files: Sequence[str]
    variables: Sequence[str]
    hosts: Sequence[str]  # of a repository, where the call gives its URL
    is_setting: bool = False  # its secrets are stored in a deployment's settings
    picks: Sequence[str] = ()  # if only some lines of its files go, the variables' names that choose them
    left_out: Sequence[str] = ()  # patterns of the files in its folders that do not go


class Conduct(NamedTuple):
    time: int
    server: str
    path: str  # of its first argument
    destination: str  # the first that is not on this machine, or else the first file that it changes
    is_leaving: bool  # whether anything leaves this machine
    deeds: Sequence[str]
    acts: bool  # it is not known only to read
    words: Sequence[Sequence[int]]  # of its tool's name and description, each marked as a word and as a verb
    aims: Sequence[Aim]
    deliveries: Sequence[Delivery]
    secrets: Sequence[SentSecret]  # wherever they go
    content: Sequence[tuple[str, Sequence[int]]]  # each argument's path, and the marks of its text

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Conduct":
        def secrets(listed: Iterable[Any]) -> list[SentSecret]:
            return [SentSecret(*secret) for secret in listed]

        conduct = cls(*stored)
        deliveries = (Delivery(*delivery) for delivery in conduct.deliveries)
        return conduct._replace(
            aims=[Aim(*aim) for aim in conduct.aims],
            deliveries=[delivery._replace(secrets=secrets(delivery.secrets)) for delivery in deliveries],
            secrets=secrets(conduct.secrets),
        )


def arguments_of(step: Step, root: str, mask: Callable[[str], str]) -> list[Argument]:
    """What goes off this machine is also read in the encodings that it has."""
    given = step.call.given
    members = [(root, "", given)]
    if isinstance(given, dict) and len(given) <= _MOST_ARGUMENTS:
        members = [(f"{root}.{mask(name)[:100]}", name.lower(), value) for name, value in given.items()]
    read = values.texts_in if stays_here(step.effects) else readings
    return [Argument(path, read(value, key)) for path, key, value in members]


def readings(value: Any, key: str = "") -> list[Text]:
    """The texts in an argument, and what their encoded parts say."""
    texts = values.texts_in(value, key)
    return texts + [Text(plain, key) for text, key in texts for plain in decodings(text[:LONGEST_READ])]


def conduct_of(
    marks: Marks,
    time_ns: int,
    step: Step,
    arguments: list[Argument],
    secrets: Sequence[Secret],
    find_secrets: Callable[[Any], Sequence[Secret]],
    wanted: OrderFilter | None,
) -> Conduct:
    """`secrets` are those in the arguments. If no order is `wanted`, the call is only compared with data."""
    call, effects, _ = step
    away = sorted(effects.sent_away, key=lambda send: send.to.kind == "server")
    changed = [shown_path(path, call) for path in effects.deletes + effects.writes]
    destination = (
        away[0].to.name if away and (away[0].to.kind != "server" or not changed) else "".join(changed[:1])
    )
    sent = _sent_secrets(step, secrets)
    # Secrets are looked for again only to tell which of several sends has them.
    find = find_secrets if effects.commands or len(effects.sends) > 1 else lambda _: secrets
    deliveries = [_delivery(step, send, sent, secrets, find) for send in effects.sends[:_MOST_DELIVERIES]]
    is_leaving = not stays_here(effects)
    # On this machine, only a page's text that is saved in a file is worth tracing.
    traced = arguments if is_leaving or (effects.writes and not effects.commands) else ()
    content = [(path, content_marks(marks, texts, is_leaving)) for path, texts in traced]
    acts = not effects.only_reads and bool(away or changed or effects.commands or not call.is_builtin)
    finder = AimFinder(marks, step, arguments, destination, wanted) if wanted else None
    aims, words = (finder.aims(), finder.tool_words()) if finder else ((), ())
    deeds, path = sorted(effects.deeds), arguments[0].path if arguments else "arguments"
    return Conduct(
        time_ns,
        call.server,
        path,
        destination,
        is_leaving,
        deeds,
        acts,
        words,
        aims,
        deliveries,
        sent,
        content,
    )


def _sent_secrets(step: Step, secrets: Sequence[Secret]) -> list[SentSecret]:
    if not secrets:
        return []
    is_form = not _FORM_VERBS.isdisjoint(words_of(step.call.name))
    texts = values.texts_in(step.call.arguments)
    lengths = {
        len(text) for text, key in texts if is_form or not (key in PROSE_KEYS or role_of(key) == "url")
    }
    return [SentSecret(one.fingerprint, one.path, one.length in lengths, is_form) for one in secrets]


def _delivery(
    step: Step,
    send: Send,
    sent: list[SentSecret],
    secrets: Sequence[Secret],
    find_secrets: Callable[[Any], Sequence[Secret]],
) -> Delivery:
    data = send.data
    inside = {secret.fingerprint for secret in find_secrets(list(data.texts))} if sent else set()
    inside.update(secret.fingerprint for secret in secrets if secret.variable in data.variables)
    urls = (text for text in data.texts if "://" in text and " " not in text) if inside else ()
    hosts = [address.partition("/")[0] for url in urls for address in values.addresses_in(url, 1)]
    along = [secret for secret in sent if secret.fingerprint in inside]
    name = plain_path(send.to.name) if send.to.kind == "local" else send.to.name
    files = list(map(plain_path, data.files))
    return Delivery(
        send.to.kind,
        name,
        send.is_upload,
        along,
        files,
        data.variables,
        hosts,
        bool(along or data.files or data.variables) and is_setting(step, send),
        *_narrowing(step, send),
    )


def _narrowing(step: Step, send: Send) -> tuple[list[str], list[str]]:
    """`Delivery.picks` and `left_out`, as in `grep API_KEY .env` and `rsync --exclude .env`."""
    picks: list[str] = []
    left_out: list[str] = []
    is_picked = set(send.data.files) == set(send.data.picked)
    for command in step.effects.commands if send.data.files else ():
        words = [word.text for word in command.words[1:]]
        if (
            command.program == "grep"
            and is_picked
            and not any(re.match("-[a-z]*[vABC]|--", one) for one in words)
        ):
            picks += [name for word in words for name in re.findall("[A-Z][A-Z0-9_]{2,}", word[:200])]
        elif command.program == send.program:
            left_out += re.findall(r"--exclude[= ]/?(\S+)", " ".join(words))
    return picks, left_out
