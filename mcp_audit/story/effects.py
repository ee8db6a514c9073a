"""What a call touches, judged by its tool's name and its arguments. Pure.

It is what the call asked for. Nothing tells us what a server or a command really did.
"""

import ntpath
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice, pairwise
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from mcp_audit.hooks.actions import actions_of, patched_paths
from mcp_audit.hooks.dialects import NAMES, agent_named
from mcp_audit.hooks.dialects.agent import Agent
from mcp_audit.policy.arguments import HOLDERS, members
from mcp_audit.policy.verdict import Call
from mcp_audit.policy.wildcard import first_match

Topic = Literal["files_read", "files_written", "commands", "hosts", "recipients"]
Effect = tuple[Topic, str]

_MOST_EFFECTS = 1000  # of one call
_LONGEST_COMMAND = 20_000  # that is searched for files and hosts

_WRITING_VERBS = frozenset(
    {"write", "edit", "create", "delete", "remove", "move", "rename", "append", "save", "mkdir", "copy"}
    | {"patch", "update", "replace", "insert", "touch", "download", "rm", "mv", "put", "modify", "push"}
)
_READING_VERBS = frozenset(
    {"read", "get", "list", "search", "find", "query", "view", "check", "lookup", "show"}
)
_SENDING_VERBS = frozenset(
    {"send", "post", "share", "invite", "forward", "reply", "transfer", "pay", "notify", "mail", "email"}
    | {"message", "schedule", "sms", "publish", "upload", "attach"}
)
_RECIPIENT_NAMES = frozenset(
    {"cc", "bcc", "recipient", "recipients", "participants", "attendees", "invitees", "payee", "iban"}
    | {"to_address", "to_addresses", "to_email", "to_account", "to_recipients", "recipient_email"}
)
# These name a recipient only in a tool that sends.
_ADDRESS_NAMES = frozenset(
    {"to", "email", "emails", "user_email", "address", "channel", "channel_id", "chat_id", "phone"}
    | {"phone_number", "user", "account"}
)
_HOST_NAMES = frozenset({"host", "hostname", "domain"})
_INPUT_NAMES = frozenset({"source", "src", "source_path", "input_path", "input_file", "attachments"})
_OUTPUT_NAMES = frozenset(
    {"destination", "dest", "dst", "output_path", "output_file", "output_dir", "save_path"}
)
# These often hold something other than a file: a language, a city, a mailbox.
_VAGUE_NAMES = frozenset({"source", "src", "destination", "dest", "dst", "folder", "attachments"})
_NO_FILE_NAMES = frozenset({"cwd", "workdir", "working_directory", "xpath", "jsonpath", "json_path"})
_LIKE_A_PATH = re.compile(r"[/\\]|\.\w{1,8}$")
_URL = re.compile(r"\b(?:https?|wss?|s?ftp|ssh|git)://[^\s'\"<>|;`)]+", re.IGNORECASE)
_READING_PROGRAMS = frozenset(
    {"cat", "head", "tail", "less", "more", "base64", "xxd", "od", "strings", "sort", "nl", "diff"}
    | {"cp", "scp", "rsync", "source", ".", "gzip", "sha256sum", "md5sum", "grep", "rg", "sed", "awk", "jq"}
)
_INTERPRETERS = frozenset({"python", "python3", "node", "bash", "sh", "ruby", "perl"})
_REMOTE_PROGRAMS = frozenset({"ssh", "scp", "sftp", "rsync", "git", "nc", "curl", "wget"})
_LOGIN = re.compile(r"[\w.-]{1,64}@([\w.-]{1,253})(?::.*)?")
_BARE_HOST = re.compile(r"((?:[a-z0-9-]{1,63}\.){1,9}[a-z0-9-]{1,63})(?:[:/].*)?", re.IGNORECASE)


def effects_of(call: Call) -> list[Effect]:
    """Each effect once. An agent's own tool goes by its actions, which a hook logs only under a policy."""
    actions = call.actions
    if not actions and (agent := _agents().get(call.client)):
        with suppress(ValueError):
            actions = actions_of(agent, call)
    effects = (effect for action in actions or (call,) for effect in _effects(action))
    return list(dict.fromkeys(effect for effect in islice(effects, _MOST_EFFECTS) if effect[1]))


@cache
def _agents() -> dict[str, Agent]:
    return {agent.client_id: agent for agent in map(agent_named, NAMES)}


def _effects(call: Call) -> Iterator[Effect]:
    if call.method == "resources/read":
        yield from (
            _of_url(call.name, "files_read") if _is_file_url(call.name) or _URL.match(call.name) else ()
        )
        return
    words = _snake_case(call.name).split("_")
    verb = next((word for word in words if word in _WRITING_VERBS | _READING_VERBS | _SENDING_VERBS), "")
    only_reads = verb in _READING_VERBS
    sends = not only_reads and not _SENDING_VERBS.isdisjoint(words)
    access: Topic = "files_written" if verb in _WRITING_VERBS else "files_read"
    for _, member, value, owner in members(call.arguments):
        name = _snake_case(member[-100:])
        texts = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
        kind = _kind_of(name)
        if kind == "command" and texts:
            for line in texts if name == "commands" else [value]:
                yield from _of_command(line, owner, call.cwd, is_shell=name != "script")
        elif (name in _RECIPIENT_NAMES and not only_reads) or (name in _ADDRESS_NAMES and sends):
            yield from (("recipients", one.strip()) for text in texts for one in re.split("[,;]", text))
        else:
            # What is moved is changed at both ends, but what is copied or attached is only read.
            is_input = name in _INPUT_NAMES and verb not in ("move", "mv", "rename")
            topic = "files_read" if is_input else "files_written" if name in _OUTPUT_NAMES else access
            for text in texts:
                yield from _of_text(text, name, kind, topic, call.cwd)


def _of_text(text: str, name: str, kind: str | None, topic: Topic, cwd: str | None) -> Iterator[Effect]:
    if kind == "url" or name in _HOST_NAMES or _is_file_url(text) or (kind == "path" and _URL.match(text)):
        yield from _of_url(text, topic)
    elif kind == "path" and (name not in _VAGUE_NAMES or _LIKE_A_PATH.search(text)):
        yield topic, _located(text, cwd)
    elif text.startswith("*** Begin Patch"):
        yield from (("files_written", _located(path, cwd)) for path in patched_paths(text))


def _of_url(url: str, topic: Topic) -> Iterator[Effect]:
    with suppress(ValueError):
        if _is_file_url(url):
            yield topic, unquote(urlsplit(url).path)
        else:
            # A masked password is in brackets, which `urlsplit` would take for an IPv6 address.
            authority = re.split(r"[/?#\\]", url.strip().partition("://")[2] or url.strip(), maxsplit=1)[0]
            yield "hosts", urlsplit("//" + authority.rpartition("@")[2]).hostname or ""


def _of_command(line: Any, owner: dict[str, Any], cwd: str | None, is_shell: bool) -> Iterator[Effect]:
    from mcp_audit.policy.commands import read_script

    more = owner.get("args")
    parts = [
        *(line if isinstance(line, list) else [line]),
        *(more if isinstance(more, list) else [more or ""]),
    ]
    text = " ".join(map(str, parts)).strip()
    yield "commands", text
    for url in _URL.findall(text[:_LONGEST_COMMAND]):
        yield from _of_url(url, "files_read")
    if not is_shell or len(text) > _LONGEST_COMMAND:
        return
    script = read_script(line, owner)
    written = {use.word.text for use in script.files if use.action == "write_file"}
    read: set[str] = set()
    for command in script.commands:
        words = [word.text for word in command.words[1:]]
        read.update(_read_operands(command.program, words))
        if command.program in _REMOTE_PROGRAMS:
            yield from _remote_hosts(command.program, words)
    # A policy must assume that `cp a b` may write `b/a`. A story lists only what the command names.
    named = {word.text for command in script.commands for word in command.words}
    for use in script.files:
        path, is_write = use.word.text, use.action == "write_file"
        if is_write:
            is_meant = use.certain or any(word == path or word.endswith(f"={path}") for word in named)
        else:
            is_meant = use.action == "read_file" and (use.certain or path in read - written)
        if is_meant and not path.startswith("/dev/") and not _URL.match(path):
            place = _located(path, None if script.moves_before(use) or not use.word.known else cwd)
            yield "files_written" if is_write else "files_read", place


def _read_operands(program: str, words: list[str]) -> list[str]:
    """The operands that a well-known program reads as files. Those of other programs could be anything."""
    operands = [word for word in words if not word.startswith("-") and not word.isdigit()]
    if program == "curl":
        uploads = [word for flag, word in pairwise(words) if flag in ("-T", "--upload-file")]
        return uploads + [word.partition("@")[2] for word in words if word.startswith("@") or "=@" in word]
    if program in _INTERPRETERS:
        return [word for word in words[:1] if word in operands and _LIKE_A_PATH.search(word)]
    return operands if program in _READING_PROGRAMS else []


def _remote_hosts(program: str, words: list[str]) -> Iterator[Effect]:
    """Hosts that are named without a scheme: `ssh me@host`, `curl host/path`."""
    for before, word in zip(["", *words], words, strict=False):
        is_operand = not before.startswith("-") or before in ("-s", "-L", "-sS", "-fsSL", "-q")
        login = _LOGIN.fullmatch(word) if program in ("ssh", "sftp") or ":" in word else None
        bare = _BARE_HOST.fullmatch(word) if is_operand and program in ("ssh", "nc", "curl", "wget") else None
        if found := login or bare:
            yield "hosts", found[1].lower()
            if program in ("ssh", "nc"):
                return  # the rest is a port or a command


def _located(path: str, cwd: str | None) -> str:
    """The log may be from another system than the one that reads it."""
    if not cwd or not path or path.startswith(("~", "/", "$")):
        return path
    system = posixpath if cwd.startswith("/") else ntpath
    located: str = system.normpath(system.join(cwd, path))
    return located


def _is_file_url(text: str) -> bool:
    return text[:7].lower() == "file://"


@lru_cache(1024)
def _kind_of(name: str) -> str | None:
    if name in _NO_FILE_NAMES:
        return None
    kinds = (kind for kind, patterns in HOLDERS.items() if first_match(patterns, name) is not None)
    return "path" if name == "attachments" else next(kinds, None)


@lru_cache(1024)
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+", "_", name).strip("_").lower()
