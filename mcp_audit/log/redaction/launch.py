"""Masking a server's own command line or URL, where more is a credential than in a message."""

import re
from collections.abc import Sequence

from mcp_audit.log.redaction import names
from mcp_audit.log.redaction.programs import is_option
from mcp_audit.log.redaction.redactor import Redactor
from mcp_audit.log.redaction.rule import mask


def mask_url(url: str) -> str:
    """A URL without its user, password, query values and any part of its path that looks like a key."""
    address, _, query = url.partition("#")[0].partition("?")
    scheme, slashes, rest = address.partition("://")
    authority, *path = rest.split("/")
    path = [mask("path") if names.looks_random(part) else part for part in path]
    keys = [part.partition("=")[0] + "=" if "=" in part else "" for part in query.split("&") if part]
    address = "/".join([scheme + slashes + authority.rpartition("@")[2], *path])
    return address + ("?" + "&".join(key + mask("query") for key in keys) if keys else "")


def mask_command(redactor: Redactor, argv: Sequence[str]) -> list[str]:
    """A command line is where a bare `--key` or `--pat`, and any URL's query, is a credential too.

    The redactor learns what is masked, since a server may well repeat its own arguments in an error.
    """
    if not redactor.enabled:
        return list(argv)
    masked: list[str] = redactor.value(list(argv))
    for index, word in enumerate(argv):
        name, equals, value = word.partition("=")
        flag = argv[index - 1] if index and is_option(argv[index - 1]) and not is_option(word) else ""
        if names.fold(flag or name) == "key" and names.is_namespaced(
            (word if flag else value).encode(errors="replace")
        ):
            continue
        if names.is_key_name(flag):
            masked[index] = mask(names.fold(flag))
            redactor.learn([word])
        elif equals and names.is_key_name(name):
            masked[index] = f"{name}={mask(names.fold(name))}"
            redactor.learn([value])
        elif re.match(r"(\S*=)?(http|ws)s?://\S*$", word):
            masked[index] = redactor.text(mask_url(word))
            redactor.learn(credentials_in_url(word))
        elif masked[index] != word:
            redactor.learn(redactor.secrets(word))
    return masked


def credentials_in_url(url: str) -> list[str]:
    """What in a URL may be a key. A query pair counts as a whole, since its value may be any word."""
    from urllib.parse import unquote

    address, _, query = url.partition("#")[0].partition("?")
    authority, *path = address.partition("://")[2].split("/")
    found = [authority.rpartition("@")[0].rpartition(":")[2], *filter(names.looks_random, path)]
    for pair in query.split("&"):
        name, _, value = pair.partition("=")
        found += [value, pair] if names.is_key_name(name) or len(value) >= 16 else [pair]
    return [form for word in found for form in {word, unquote(word)}]
