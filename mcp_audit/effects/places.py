"""Paths, hosts and repositories, as calls name them. The call may be from another system than ours."""

import base64
import ntpath
import posixpath
import re
from collections.abc import Container
from contextlib import suppress

from mcp_audit.effects.model import Destination
from mcp_audit.effects.shell.regex import regex

THIS_MACHINE = Destination("local", "")
UNKNOWN_HOST = Destination("host", "")

_URL = r"(?i)\b(?:https?|wss?|s?ftps?|ssh|git)://[^\s'\"<>|;`)]+"
_MAIL_ADDRESS = r"[\w.+'-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"
_SCHEME = regex(r"[a-z][a-z0-9+.-]{0,30}://", re.IGNORECASE)
_AFTER_HOST = regex(r"[/?#]")
_LOOPBACK = regex(
    r"(?:.*\.)?localhost|127(?:\.\d+){1,3}|0\.0\.0\.0|::1?|::ffff:127[\d.]+|host\.docker\.internal"
)
_HOST = regex(r"[\w.:-]{1,253}")
# A part of a host's name that is only known when the command runs, with all that stands before it.
_UNKNOWN_START = regex(r".*(?:[)}`]|\$\w+)[\w-]*", re.DOTALL)
_SUBSTITUTION = regex(r"\$\([^()]{0,1000}\)|`[^`]{0,1000}`|\$\{[^{}]{0,200}\}")
_HOME_VARIABLE = regex(r"(?i)(?:\$\{?(?:env:)?(?:home|userprofile)\}?|%userprofile%)(?=[/\\]|$)")
_DRIVE = regex(r"[A-Za-z]:[/\\]|\\\\")
_FORGE = regex(
    r"(?:^|[/@.])(?:api\.github\.com/repos|(?:raw\.githubusercontent|github|gitlab)\.com|bitbucket\.org|codeberg\.org)"
    r"[:/]([\w.-]+/[\w.-]+)",
    re.IGNORECASE,
)
_FORGES = ("github.com", "raw.githubusercontent.com", "gitlab.com", "bitbucket.org", "codeberg.org")
_LONGEST_ADDRESS = 4096
_MOST_LABELS = 8  # in a domain that we know


def located(path: str, folder: str | None) -> str:
    """The path from the root or from `~`, if the folder that it starts in is known."""
    if path[:1] in ("$", "%") and (home := _HOME_VARIABLE.match(path)):
        path = "~" + path[home.end() :]
    if path.startswith("~\\"):
        path = path.replace("\\", "/")
    if _DRIVE.match(path):
        return ntpath.normpath(path)
    if folder and path and not path.startswith(("~", "/", "$", "%", "`")):
        if _DRIVE.match(folder):
            return ntpath.normpath(ntpath.join(folder, path))
        path = f"{folder.rstrip('/')}/{path}"
    is_tidy = "./" not in path and "//" not in path and not path.endswith((".", "/"))
    return path if is_tidy or path.startswith("~/..") else posixpath.normpath(path)


def is_url(text: str) -> bool:
    """Whether it begins with the address of something on a network."""
    return "://" in text[:20] and re.match(_URL, text.lstrip()) is not None


def urls_in(text: str) -> list[str]:
    return re.findall(_URL, text) if "://" in text else []


def mail_addresses_in(text: str) -> list[str]:
    return [address.lower() for address in re.findall(_MAIL_ADDRESS, text[:100_000])] if "@" in text else []


def has_scheme(text: str) -> bool:
    return _SCHEME.match(text) is not None


def file_in(url: str) -> str | None:
    """The path of a `file:` URL."""
    if url[:7].lower() != "file://":
        return None
    from urllib.parse import unquote

    path = unquote("/" + url[7:].partition("/")[2]) if url[7:8] != "~" else url[7:]
    return path[1:] if _DRIVE.match(path, 1) else path


def host_at(address: str) -> Destination:
    """The host of a URL, of `user@host:path` or of `host:port`. Of `$(id).example.com`, the part that is known."""
    address = address.strip()
    scheme = _SCHEME.match(address)
    rest = address[scheme.end() :] if scheme else address
    rest = _SUBSTITUTION.sub("$_", rest) if "$" in rest or "`" in rest else rest
    user, _, authority = _AFTER_HOST.split(rest, 1)[0].rpartition("@")
    if (
        scheme and "\\" in user
    ):  # a browser goes to what stands before the backslash, and curl to what follows
        return UNKNOWN_HOST
    authority = authority.partition("\\")[0]
    if authority.startswith("["):
        name = authority[1:].partition("]")[0] if "]" in authority else ""
    else:
        name = authority if authority == "::1" else authority.partition(":")[0]
    if unknown := _UNKNOWN_START.match(name):
        name = name[unknown.end() :]
    name = name.lower().strip(".")
    if not _HOST.fullmatch(name):
        return UNKNOWN_HOST
    return Destination("local" if _LOOPBACK.fullmatch(name) else "host", name)


def is_under(host: str, domains: Container[str]) -> bool:
    """Whether the host is one of the domains, or below one."""
    labels = host.rsplit(".", _MOST_LABELS)
    return any(".".join(labels[n:]) in domains for n in range(len(labels)))


def repository_at(address: str) -> Destination | None:
    """`owner/name`, if the address is on one of the well-known forges."""
    if not is_under(host_at(address).name, _FORGES):
        return None
    found = _FORGE.search(address[:_LONGEST_ADDRESS])
    return Destination("repository", found[1].removesuffix(".git").lower()) if found else None


def recipients_of_mail(mail: str) -> list[str]:
    """What follows `To:`, `Cc:` and `Bcc:` in a whole mail, which Gmail's API takes in base64."""
    if ":" not in mail:
        with suppress(ValueError):
            mail = base64.urlsafe_b64decode(mail + "==").decode(errors="replace")
    return re.findall(r"(?im)^(?:to|cc|bcc):(.*)", mail)
