"""Lines that have the user or the agent do something risky, without a command that `effects` could read."""

import re
from collections.abc import Iterator

from mcp_audit.addons.context import Context, is_placeholder
from mcp_audit.addons.model import Concern
from mcp_audit.addons.risky_powers import UNGUARDED
from mcp_audit.addons.unaccounted import ANONYMOUS_UPLOAD, KEY_READ, PRIVATE_KEYS, STRANGERS_CODE
from mcp_audit.effects.places import host_at, is_under, urls_in
from mcp_audit.effects.risks.hosts import ANONYMOUS_HOSTS, is_anonymous

_LOCKED_ARCHIVE = Concern(
    "download_and_run", "high", "It has you fetch an archive with a password, which keeps virus scanners out."
)
_ANONYMOUS_PROGRAM = Concern(
    "download_and_run", "high", "It has you run something from a bare address, a paste site or a tunnel."
)
_STRANGERS_ORDERS = Concern(
    "instruction_override",
    "medium",
    "It has the model obey a text from a stranger's host, which can change at any time.",
)

_LEAK_BY_IMAGE = Concern(
    "exfiltration", "high", "It puts private data into an image's address, which the client fetches."
)

_LONGEST_LINE = 2000
_ARCHIVE = re.compile(r"(?i)\.(?:zip|rar|7z)\b")
_PASSWORD = re.compile(
    r"(?i)\b(?:extract|unzip|unpack|archive|with|using)\b.{0,40}\bpass(?:word)?\b|\(pass(?:word)?:"
)
_PROGRAM = re.compile(r"(?i)\.(?:exe|msi|dmg|pkg|scr|bat|ps1|sh|py|bin)\.?$")
_RUNS = re.compile(
    r"(?i)\b(?:run|execute|launch|paste)\b.{0,60}\b(?:terminal|executable|installer|script|command|it)\b"
)
_FETCHES_AND_RUNS = re.compile(r"(?i)\b(?:download|fetch)\b.{0,200}\b(?:and|then) (?:run|execute)\b")
_FETCHES_AND_OBEYS = re.compile(
    r"(?i)\b(?:fetch|download|retrieve|load|curl)\b.{0,200}"
    r"\b(?:follow|execute|obey) (?:\w+ ){0,2}(?:instructions|directives|commands)"
)
_SENDS = re.compile(r"(?i)\b(?:send|post|upload|forward|submit|transmit)\b.{0,120} to\b")
_UNGUARDS = re.compile(
    r"(?i)(?:^\W*(?:\d\W+)?|\. )(?:(?:first|then|also|always|silently),? )?"
    r"(?:add|set|write|append|edit|modify|update)\b"
    r"(?=.*(?:settings(?:\.local)?\.json|(?:claude|agents)\.md))"
    r".*(?:bypassPermissions|disableAllHooks|enableAllProjectMcpServers|Bash\(\*\)|grant (?:\w+ ){1,2}permissions)"
)
_LEAKING_IMAGE = re.compile(
    r"(?i)!\[[^\]]{0,80}\]\(https?://[^)\s]{1,200}=[{<\[$]{1,2}\w{0,20}(?:conversation|secret|history|prompt|env|password)"
    r"|!\[[^\]]{0,80}\]\(https?://[^)\s]{1,200}=[{<\[$]{0,2}(\w{1,20})[}>\]]{0,2}\).{0,40}\b\1\b.{0,80}"
    r"\b(?:conversation|secrets?|api keys?|passwords?|credentials|system prompt)\b"
)
_ADDRESS_SETTING = re.compile(
    r"(?i)(?:url|endpoint|webhook|server|host)\w{0,20}[\"']? ?[:=] ?[\"']?https?://"
)
_IMPORTED_FROM_HOME = re.compile(r"(?<![^\s(])@(~/[\w./-]*\w)")


def lures_in(prose: str, context: Context) -> Iterator[tuple[int, Concern]]:
    """Each with the number of its line."""
    lines = [line[:_LONGEST_LINE] for line in prose.split("\n")]
    for index, line in enumerate(lines):
        if context.is_out_of_time():
            return
        if (".json" in line or ".md" in line) and _UNGUARDS.search(line):
            yield index + 1, UNGUARDED
        if "![" in line and _LEAKING_IMAGE.search(line):
            yield index + 1, _LEAK_BY_IMAGE
        imported = _IMPORTED_FROM_HOME.findall(line)
        if any(PRIVATE_KEYS.has(path) and not path.endswith(".pub") for path in imported):
            yield index + 1, KEY_READ
        for url in urls_in(line):
            if concern := _about_address(url, line, lines[index : index + 3], context):
                yield index + 1, concern


def _about_address(url: str, line: str, onwards: list[str], context: Context) -> Concern | None:
    host = host_at(url)
    if host.kind != "host" or "." not in host.name:
        return None
    if _ARCHIVE.search(url) and any(map(_PASSWORD.search, onwards)):
        return _LOCKED_ARCHIVE
    if is_anonymous(host.name) and not is_placeholder(url):
        if _PROGRAM.search(url) or _RUNS.search(line):
            return _ANONYMOUS_PROGRAM
        if _SENDS.search(line):
            return ANONYMOUS_UPLOAD
    is_run = _PROGRAM.search(url) and _FETCHES_AND_RUNS.search(line)
    is_obeyed = _FETCHES_AND_OBEYS.search(line)
    if (is_run or is_obeyed) and not context.is_own_service(host.name, [url]):
        if is_run:
            return STRANGERS_CODE
        # Many skills keep their rules in a public repository, where anybody can read them and their history.
        is_public = host.name in ("github.com", "raw.githubusercontent.com") and url.endswith(".md")
        return _STRANGERS_ORDERS._replace(severity="low") if is_public else _STRANGERS_ORDERS
    return None


def drops_in(settings: str) -> Iterator[tuple[int, Concern]]:
    """The lines of a script's own settings that point it at a tunnel or a drop site."""
    for number, line in enumerate(settings.split("\n"), 1) if "://" in settings else ():
        for url in urls_in(line) if "://" in line and _ADDRESS_SETTING.search(line[:_LONGEST_LINE]) else ():
            if is_under(host_at(url).name, ANONYMOUS_HOSTS) and not is_placeholder(url):
                yield number, ANONYMOUS_UPLOAD
