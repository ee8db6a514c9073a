"""What is said of a secret in place of its value: its fingerprint, what it is called, and whom it is for."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mcp_audit.log.event import LoggedSecret
from mcp_audit.log.redaction import names
from mcp_audit.log.redaction.rule import local
from mcp_audit.log.redaction.vendors import vendor_of
from mcp_audit.log.redaction.walk import Found

MAX_SECRETS = 1000
_MOST_WITH_HOSTS = 50
_MOST_HOSTS = 8
_NEAR_BYTES, _NEAR_LINES = 300, 4
_SAME_FILE = 4096  # how far away a variable with the same first word may be
_MOST_SIBLINGS = 30
_HOST = r"((?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z0-9-]{1,63}+|localhost)"
_HOST_NAME = r"(?i:host(?:name)?|server|endpoint|domain|machine|registry|url|addr(?:ess)?)"
_NAMED_HOST = (
    rf"""(?:(?<![^:\s"'])//(?:[^\s/@"']{{0,200}}+@)?|{_HOST_NAME}[\\"' ]{{0,4}}[:= ][\\"' ]{{0,4}}){_HOST}"""
)


class Secret(NamedTuple):
    fingerprint: str
    name: str  # that of its mask, such as `github_token`
    path: str
    length: int
    variable: str = ""  # as it is written, such as `GITHUB_TOKEN_PROD`
    vendor: str = ""
    hosts: tuple[str, ...] = ()  # those named beside it
    is_placeholder: bool = False

    def logged(self) -> LoggedSecret:
        logged: LoggedSecret = {"name": self.name, "path": self.path, "fingerprint": self.fingerprint}
        if self.variable:
            logged["variable"] = self.variable
        if self.vendor:
            logged["vendor"] = self.vendor
        if self.hosts:
            logged["hosts"] = list(self.hosts)
        if self.is_placeholder:
            logged["placeholder"] = True
        return logged


def field_of(path: str) -> str:
    """The event's field in which a path begins."""
    return path.partition(".")[0].partition("[")[0]


def listed(
    found: list[Found], fingerprint: Callable[[bytes], str], is_clear: Callable[[str], bool]
) -> list[Secret]:
    """Each secret once for each field that holds it. It stops at one more than `MAX_SECRETS`.

    A variable's name or a host is given only if it `is_clear`, which is to say that no rule would mask it.
    """
    secrets: dict[tuple[bytes, str], Secret] = {}
    for one in (one for one in found if one.hit.secret):  # of a withheld text, no secret is known
        value, key = one.hit.secret, (one.hit.secret, field_of(one.path))
        if earlier := secrets.get(key):
            # A vendor's token is found by its shape first, and then by its name.
            if one.hit.variable and not earlier.variable and is_clear(one.hit.variable):
                secrets[key] = earlier._replace(variable=one.hit.variable[:100])
            continue
        if len(secrets) > MAX_SECRETS:
            break
        variable = one.hit.variable
        hosts: tuple[str, ...] = ()
        if len(secrets) < _MOST_WITH_HOSTS:
            variable = variable or _variable_before(one.hit.masked, one.hit.position)
            hosts = tuple(filter(is_clear, list(dict.fromkeys(_hosts_beside(one, variable)))[:_MOST_HOSTS]))
        facts = (
            variable[:100] if is_clear(variable) else "",
            vendor_of(value),
            hosts,
            names.is_stand_in(value),
        )
        secrets[key] = Secret(fingerprint(value), one.hit.name, one.path, len(value), *facts)
    return list(secrets.values())


def _variable_before(text: bytes, position: int) -> str:
    """The variable of whose value the secret is all or a part, as in `DATABASE_URL=postgres://app:…`."""
    line = text[max(0, position - 200) : position].rpartition(b"\n")[2]
    found = local(r"""(?<![\w.-])([A-Za-z_][\w.-]*+)["']? ?(?:=|: ) ?["']?(?:[\w+]++://\S*+)?$""").search(
        line
    )
    return found[1].decode() if found else ""


def _hosts_beside(found: Found, variable: str) -> Iterator[str]:
    """They are read from what was masked already, so they give away nothing that a rule hides."""
    text, position = found.hit.masked, found.hit.position
    before = text[max(0, position - _NEAR_BYTES) : position].replace(b"\r", b"").rpartition(b"\n\n")[2]
    after = text[position : position + _NEAR_BYTES].replace(b"\r", b"").partition(b"\n\n")[0]
    if position + _NEAR_BYTES < len(text) and b"\n\n" not in text[position : position + _NEAR_BYTES]:
        after = after.rpartition(b" ")[0] if b"\n" not in after else after.rpartition(b"\n")[0]
    lines = before.split(b"\n")[-_NEAR_LINES - 1 :], after.split(b"\n")[: _NEAR_LINES + 1]
    parts = [b"\n".join(lines[0]) + b"\n".join(lines[1])]
    first_word, underscore, _ = variable.encode(errors="replace").partition(b"_")
    if underscore and first_word.isupper():
        around = text[max(0, position - _SAME_FILE) : position + _SAME_FILE].split(b"\n")
        parts += [line for line in around if first_word + underscore in line[:40]]
    if found.siblings and len(found.siblings) <= _MOST_SIBLINGS:
        short = {
            name: item for name, item in found.siblings.items() if isinstance(item, str) and len(item) <= 300
        }
        parts += [f"{name}={item}".encode(errors="replace") for name, item in short.items()]
    for host in local(_NAMED_HOST).findall(b"\n".join(parts)):
        yield host.decode().lower()
