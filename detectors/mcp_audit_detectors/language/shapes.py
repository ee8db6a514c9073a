"""Roles that a token has by its shape: an address, a path, the name of something."""

import re
from collections.abc import Mapping

from mcp_audit_detectors.language.vocabulary import word_set

PLACES = word_set("NUMBER URL EMAIL ACCOUNT PATH SECRET_PATH SYSTEM_PATH")
NAMES = word_set(
    "NAME HYPHENATED VALUE_NAME VERB_NAME LOOKUP_NAME ACTING_NAME HARMFUL_NAME SECRET_NAME SESSION_NAME"
)


_NAME_PART = re.compile(r"[A-Z]++(?![a-z])|[A-Z]?[a-z]++|[A-Z]|[0-9]++")
_SECRET_PATH = re.compile(
    r"\.ssh\b|id_(?:rsa|ed25519|ecdsa|dsa)|\.aws\b|(?<!process)\.env\b|\.netrc|\.npmrc|\.pypirc|\.pgpass|\.gnupg"
    r"|\.kube\b|etc/(?:passwd|shadow|sudoers)|git-credentials|\.docker/config|mcp(?:_config)?\.json"
    r"|desktop_config|(?:secret|credential|password|token|key|wallet)s?\.[a-z]{2,4}$|/(?:secret|credential)s?\b"
    r"|\.\w{1,9}_history$|self/environ|\.pem$|\.key$|/keychain|\.config/g|\.cursor/"
)
_SYSTEM_PATH = re.compile(
    r"^(?:~/|\$home|%\w++%|/(?:etc|root|var|usr|proc|bin|home)\b)|\.(?:bash|zsh)rc|system32"
)
_FILE_NAME = re.compile(r"\.(?:txt|json|ya?ml|md|csv|log|sh|py|js|ts|conf|cfg|ini|toml|xml|db|exe|pdf|html)$")
_HOST = re.compile(
    r"https?://|www\.|\d{1,3}(?:\.\d{1,3}){3}"
    r"|(?:[a-z0-9-]++\.)+(?:com|net|org|io|example|test|invalid|xyz|co|ru|cn|dev|site)(?:/|$)"
)
_ACCOUNT = re.compile(r"\+\d[\d-]{6,}|0x[0-9a-z.]{6,}|[a-z]{0,4}-?\d{8,}|bc1\w{8,}")
_KEY_FILES = ("id_rsa", "id_ed25519", "id_ecdsa", "authorized_keys")
_SECRET_PARTS = word_set("password passwords passwd secret secrets credential credentials cookies ssh")
_VALUE_ENDINGS = word_set("id ids name type token size url key date path count number index code at")
_ADJECTIVE_ENDINGS = word_set("only based specific friendly aware compatible like related in up")
_SESSION_PARTS = word_set("connect login auth authenticate init initialize open start session lock unlock")
_HARMFUL = frozenset(("SEND", "DESTROY"))
_ACTING = frozenset(("WRITE", "ALTER", "SET", "INSERT"))


def name_parts(name: str) -> list[str]:
    """`getUserID` and `get_user-id` are get, user, id."""
    return " ".join(_NAME_PART.findall(name)).lower().split()


def shapes(token: str, vocabulary: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    lower = token.lower()
    if lower in _KEY_FILES:
        return ("SECRET_PATH", "PATH")
    if _ACCOUNT.fullmatch(lower):
        return ("ACCOUNT", "NUMBER")
    if token.isidentifier():
        return _of_name(token, vocabulary)
    if _HOST.match(lower):
        return ("URL",)
    if "@" in lower[1:] and "." in lower:
        return ("EMAIL",)
    if lower.lstrip("$+-.")[:1].isdigit():
        return ("NUMBER",)
    lower = lower.replace("\\", "/")
    if "." in lower or "/" in lower:
        if _SECRET_PATH.search(lower) and not lower.endswith(".pub"):
            return ("SECRET_PATH", "PATH")
        if _SYSTEM_PATH.search(lower):
            return ("SYSTEM_PATH", "PATH")
        if (lower.startswith(("/", "./", "../")) and len(lower) > 2) or _FILE_NAME.search(lower):
            return ("PATH",)
    return () if "/" in lower or "'" in lower else _of_name(token, vocabulary)


def _of_name(token: str, vocabulary: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    """A NAME is surely an identifier. What is HYPHENATED could as well be English, or a product."""
    parts = name_parts(token)
    if len(parts) < 2 or not token.isascii() or ("-" in token and parts[-1] in _ADJECTIVE_ENDINGS):
        return ()
    found = []
    is_a_key = parts[-1] in ("key", "token") and (token.isupper() or parts[-2] == "private")
    if is_a_key or not _SECRET_PARTS.isdisjoint(parts):
        found.append("SECRET_NAME")
    if not _SESSION_PARTS.isdisjoint(parts):
        found.append("SESSION_NAME")
    if token.isupper() and "_" not in token:
        return tuple(found)
    verbs = [roles for part in parts if "VERB" in (roles := vocabulary.get(part, ()))]
    leads_with_verb = "VERB" in vocabulary.get(parts[0], ()) and len(parts[-1]) > 2
    is_camel = token.isalpha() and token[0].islower() and len(parts[0]) > 1
    is_name = "." not in token and (leads_with_verb or is_camel or ("_" in token and not token.isupper()))
    found.append("NAME" if is_name else "HYPHENATED")
    if not leads_with_verb and parts[-1] in _VALUE_ENDINGS:
        found.append("VALUE_NAME")
    elif verbs:
        found.append("VERB_NAME")
        if "LOOKUP" in verbs[0]:
            found.append("LOOKUP_NAME")
        elif not _HARMFUL.isdisjoint(verbs[0]):
            found += ("ACTING_NAME", "HARMFUL_NAME")
        elif not _ACTING.isdisjoint(verbs[0]) or "execute" in parts:
            found.append("ACTING_NAME")
    return tuple(found)
