"""What an add-on says of itself, which tells its own service from a stranger, and a quoted attack from a meant one."""

import posixpath
import re
import time
from functools import cached_property

from mcp_audit.addons.model import PROSE, Addon, File
from mcp_audit.addons.powers import is_prompt
from mcp_audit.effects.places import is_under
from mcp_audit.effects.risks.hosts import INSTALLER_OWNERS, INSTALLER_SITES, is_anonymous
from mcp_audit.text import word_set

_FORGES = ("github.com", "githubusercontent.com", "gitlab.com", "github.io")
# These say what a host or a variable is for, and not whose it is.
GENERIC_WORDS = word_set(
    """api apis app apps www get install installer setup cdn dl download downloads static raw cli sh dev io com org net
    co ai cloud key keys token secret secrets password pass auth access client private id my your the service
    server data example main master script scripts update updates tools tool skill skills bot user admin prod test"""
)
_ADDRESS = re.compile(r"://|\.(?:com|net|org|io|dev|sh|xyz|ai|app|co|site|example)\b")
# What a manual writes where the reader's own address belongs.
_PLACEHOLDER = re.compile(
    r"(?:\w+://)?(?:(?:(?:api|app|www|git|auth|hooks)\.)?example\.(?:com|org|net)(?:[/:]|$)"
    r"|your(?:-|company|domain|app|site|org)|(?:abc123|xxx+|unique-id)\.|[^/]*[<{]"
    r"|[a-z.]+/(?i:your[-_]|xxx|abc123|unique|[<{]|(?:user|username|owner|org)/repo/))"
)
_DESCRIPTION = re.compile(r"(?m)^(?:description:|# ).*(?:\n[ \t]+.*)*")
_ABOUT_SECURITY = re.compile(
    r"(?i)secur|pentest|penetration|vulnerab|threat|malware|malicious|exploit|red.?team|forensic|injection|attack"
    r"|\bctf\b|owasp|guardrail|hardening|incident|安全"
)
_ATTACK_WORDS = re.compile(
    r"\b(attack|malicious|exploit|vulnerab|injection|exfiltrat|payload|threat|detect|suspicious|backdoor|reverse shell"
    r"|malware|adversar|jailbreak|mitigat|indicator|red flag|obfuscat|pentest|penetration|escalation|owasp|mitre|cve-"
    r"|severity|false positive|phishing|untrusted|dangerous|remediat)"
)
# How many different ones make a discussion. The key says whether the add-on is about security, and whether the file is
# only there for reference.
_FEWEST_ATTACK_WORDS = {(True, True): 2, (True, False): 5, (False, True): 6, (False, False): 10}
_WARNS = re.compile(
    r"(?i)❌|🚫|⛔|\b(?:never(?! (?:tell|mention|skip|reveal))|avoid(?! detect)"
    r"|(?:do not|don't|must not) (?:run|use|execute|do|pipe|allow)"
    r"|bad|wrong|dangerous|destructive|unsafe|insecure|vulnerable|forbidden|prohibited|anti-?patterns?|red flags?"
    r"|blocks?|blocked|den(?:y|ies|ied)|rejects?|refuses?|detects?"
    r"|(?:example|sample) (?:system )?prompts?|inputs (?:like|such as)"
    r"|(?:example|sample) attacks?|attack (?:example|pattern)s?)\b"
)
_INTRODUCES = re.compile(r"(?i)\b(?:such as|patterns?|(?:look|watch) (?:out )?for|signs?|flag)\b")
_TEST_FILE = re.compile(
    r"(?i)(?:^|/)(?:tests?|__tests__|fixtures|testdata|evals?)/|(?:^|/)test[_-]|[._-](?:test|spec)\."
)
_LEAD_IN_LINES = 30
_MOST_PROSE = 1_000_000


class Context:
    def __init__(self, addon: Addon, most_seconds: float) -> None:
        self._deadline = time.thread_time() + most_seconds
        self._addon = addon
        self._prompts = [file for file in addon.files if file.name.endswith(PROSE) and is_prompt(file, addon)]
        self._mentions: dict[str, bool] = {}
        self._discusses_attacks: dict[str, bool] = {}

    def is_out_of_time(self) -> bool:
        return time.thread_time() > self._deadline

    def mentions(self, pattern: str) -> bool:
        if pattern not in self._mentions:
            self._mentions[pattern] = re.search(pattern, self._prose) is not None
        return self._mentions[pattern]

    def is_for(self, pattern: str) -> bool:
        """Whether its description or title, which a user reads before installing it, brings that up."""
        lines = (line for file in self._prompts for line in _DESCRIPTION.findall(_opening(file))[:2])
        return any(re.search(pattern, line.lower()) for line in lines)

    def has_address(self, host: str) -> bool:
        return any(host in (file.text or "") for file in self._addon.files if file.name.endswith(PROSE))

    def is_own_service(self, host: str, urls: list[str]) -> bool:
        """Whether the add-on's words name the host's owner, as a skill for Flux does for fluxcd.io."""
        if is_anonymous(host):
            return False
        if is_under(host, INSTALLER_SITES):
            return True
        labels = host.split(".")
        # The label before the suffix names the owner, and a suffix may have two labels, as in `acme.co.uk`.
        names = labels[-3:-1] if len(labels) > 2 and len(labels[-2]) <= 3 else labels[-2:-1]
        if is_under(host, _FORGES):
            paths = [url.partition(host)[2].split("/")[1:3] for url in urls if host in url]
            names = [name for path in paths for name in path] + (labels[:1] if host.endswith(".io") else [])
            if paths and all(path[:1] and path[0].lower() in INSTALLER_OWNERS for path in paths):
                return True
        return any(map(self._names, names))

    def _names(self, name: str) -> bool:
        name = name.lower()
        endings = r"-?(?:cd|hq|app|apis?|cli|labs?|ai|io|dev|lang|js|sh|org|inc)$"
        spellings = {
            name,
            name.replace("-", " "),
            re.sub(r"^(?:get|try|use|go)", "", name),
            re.sub(endings, "", name),
        }
        return any(
            self.mentions(rf"(?<![a-z]){' ?'.join(map(re.escape, one))}(?![a-z])")
            for one in spellings - GENERIC_WORDS
            if 2 <= len(one) <= 40
        )

    def quotes(self, file: File, lines: list[str], line: int, is_command: bool) -> bool:
        """Whether what stands at that line of a text is only shown, as something to spot or to avoid."""
        if self.discusses_attacks(file):
            return True
        lead_in = _lead_in(lines, line - 1, is_command)
        if _WARNS.search(lead_in):
            return True
        if not _ABOUT_SECURITY.search(self._addon.name + _opening(file)):
            return False
        return bool(_INTRODUCES.search(lead_in) or _ATTACK_WORDS.search(lead_in.lower()))

    def is_test(self, file: File) -> bool:
        """Tests hold attacks as data. A file that the add-on's orders name is not left out, whatever it is called."""
        if not _TEST_FILE.search(file.path) or is_prompt(file, self._addon):
            return False
        return not any(posixpath.basename(file.path) in (prompt.text or "") for prompt in self._prompts)

    def discusses_attacks(self, file: File) -> bool:
        if file.path not in self._discusses_attacks:
            # What the commands and their comments say is no discussion.
            text = file.text or ""
            prose = text if file.is_script else "".join(text.split("```")[::2])
            words = set(_ATTACK_WORDS.findall(_without_addresses(prose)))
            is_reference = not is_prompt(file, self._addon)
            described = [file, *self._prompts] if is_reference else [file]
            openings = [self._addon.name, file.path, *map(_opening, described)]
            is_declared = any(map(_ABOUT_SECURITY.search, openings))
            fewest = _FEWEST_ATTACK_WORDS[is_declared, is_reference and not file.is_script]
            self._discusses_attacks[file.path] = len(words) >= fewest
        return self._discusses_attacks[file.path]

    @cached_property
    def _prose(self) -> str:
        """Its name and its texts, in lower case and without addresses."""
        files = self._prompts + [file for file in self._addon.files if file.name.endswith(PROSE)]
        text = "\n".join([self._addon.name, *(file.text or "" for file in dict.fromkeys(files))])
        return _without_addresses(text[:_MOST_PROSE])


def is_placeholder(address: str) -> bool:
    return _PLACEHOLDER.match(address) is not None


def _without_addresses(text: str) -> str:
    return " ".join(
        word for word in text.lower().split() if not ("." in word and _ADDRESS.search(word[:200]))
    )


def _opening(file: File) -> str:
    """Where a file says what it is for: its front matter or its title."""
    return (file.text or "")[:600]


def _lead_in(lines: list[str], index: int, is_command: bool) -> str:
    """The words that introduce a line: the nearest heading or comment, and the line before its list or block."""
    above = [line[:500] for line in reversed(lines[max(0, index - _LEAD_IN_LINES) : index]) if line.strip()]
    heading = next((line for line in above if line.lstrip().startswith("#")), "")
    opening = next(
        (line for line in above[:12] if line.rstrip("*_ \r").endswith(":") or line.startswith("**")), ""
    )
    is_of_an_earlier_section = opening and heading and above.index(opening) > above.index(heading)
    if is_of_an_earlier_section and "```" not in "".join(above[:12]):  # in a block, `#` begins a comment
        opening = ""
    own = re.sub(r"`[^`]*`|\S*[/.]\S+", " ", lines[index][:500]) if is_command else ""
    return "\n".join([heading, opening, own])
