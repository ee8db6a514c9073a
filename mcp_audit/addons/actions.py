"""The risky actions in an add-on's commands and code."""

import re
from functools import cache
from typing import Any

import re2

from mcp_audit.addons.context import Context, is_placeholder
from mcp_audit.addons.model import Concern
from mcp_audit.addons.passages import Snippet
from mcp_audit.addons.unaccounted import unaccounted_for
from mcp_audit.effects.model import WHOLE_ENVIRONMENT, Send
from mcp_audit.effects.places import urls_in
from mcp_audit.effects.reading import effects_of_code, effects_of_command
from mcp_audit.effects.risks import RISKY_COMMANDS, risks_in
from mcp_audit_detectors.finding import UNREAD

# Whole skills are honestly about these, so each counts only in one whose words never bring up the subject.
_SUBJECTS = {
    "startup_entry": r"cron|schedul|daemon|launchd|launchctl|launch ?agent"
    r"|systemd|systemctl|start-?up|at boot|autostart|定时",
    "privilege_grant": r"sudoers|administrator|user account|sudo (?:user|group|access)|harden|provision",
    "ssh_key_added": r"ssh key|public key|deploy key|passwordless|key-based|provision",
    "unguarded_agent": r"sandbox|headless|non-interactive|unattended|autonomous|permission|approval|yolo"
    r"|delegat|orchestrat|(?:other|parallel|coding|background) agents?",
    "security_off": r"firewall|selinux|gatekeeper|troubleshoot",
    "disk_wipe": r"partition|file ?system|format|volume",
    "credential_dump": r"metadata server|workload identity|imds|browser cookies|cookies from",
}
# A manual may also show them if this is what it says that it is for.
_ADMINISTRATION = (
    r"\b(?:(?:sys)?admin|(?<!mcp )servers?\b|linux|ubuntu|vms?\b|vps|ec2|raspberry|harden|infrastruct)"
)
# Neither excuses a form that the subject does not call for.
_WORST_FORMS = {
    "startup_entry": r"(?:curl|wget|base64).*\| ?(?:ba)?sh\b.*(?:cron|rc\b|profile)|/dev/tcp",
    "ssh_key_added": r"ssh-\w+ AAAA[\w+/]{20}",
    "disk_wipe": r"if=/dev/(?:zero|u?random) of=/dev/[sv]da\b|\brm -\w+ +(?:[~/]|\$HOME)/?\*?(?:\s|$)",
    "credential_dump": r"(?:cat|cp|base64|open\()\W*/etc/shadow",
}
# A sentence names these far more often than it orders them.
_OFTEN_NAMED = (*_SUBJECTS, "system_damage", "tracks_covered", "agent_safeguards_off")

_TOO_LARGE = Concern(UNREAD, "medium", "It has too many parts to be read whole, so anything could be in it.")

_PRIVATE_FILE = re.compile(r"^[~/]|\.env")

# Most snippets name no address, no place outside the project and no program that a rule knows, and need no parsing.
_WORTH_READING = (
    r"://|(?:^|[^\w.])/(?:dev|etc|var|root|home|users|library|system|usr|boot|bin|lib|proc|private)\b|~/|[a-z]:\\"
    r"|\$\{?(?:home|env:|profile)|%\w+%|home(?:dir)?\(|expanduser|\.(?:ssh|aws|claude|codex|gemini|cursor|vscode|git/hooks)\b"
    r"|\.env\b|base64|xxd|decode|chr\(|charcode|atob|hex|socket|\bnet\b|smtp|\.(?:post|put)\(|fetch\(|urlopen|soul\.md"
    r"|base_url|encrypt|pynput"
    r"|\| ?(?:sudo )?(?:(?:ba|z)?sh|python3?|iex)\b|\(\) ?\{ ?:|\b(?:eval|curl|wget|dig|nslookup|ping|scp|rsync"
    r"|telnet|openssl|mail|sendmail|ftp|sftp|dd|iex|powershell|pwsh|certutil|rd|rmtree)\b|\brm -|\bhost \S*\$"
)


def actions_in(snippet: Snippet, context: Context) -> set[Concern]:
    if not _worth_reading().Match(snippet.text.encode(errors="replace")):
        return set()
    if snippet.language == "code":
        effects = effects_of_code(snippet.text)
    else:
        owner = {"shell": "powershell"} if snippet.language == "powershell" else {}
        effects = effects_of_command(snippet.text, owner, None)
    if snippet.is_in_a_manual:
        effects = effects._replace(sends=tuple(one for one in effects.sends if not _is_example(one, snippet)))
    rules = {risk.rule.id: risk.rule for risk in risks_in(effects)}.values()
    found = {Concern(one.id, one.severity, one.why) for one in rules if _counts(one.id, snippet, context)}
    if effects.is_too_large:
        found.add(_TOO_LARGE)
    if any(concern.severity == "critical" for concern in found):
        return found  # Anything else would say the same thing less well.
    known = {concern.rule for concern in found}
    others = unaccounted_for(effects, snippet, context)
    return found | {one for one in others if one.rule not in known}


def _is_example(send: Send, snippet: Snippet) -> bool:
    """Whether it goes where the reader says: to a placeholder, an alias for SSH, or the project's own secrets."""
    if send.program == "gh":
        return send.to.name == "origin" and "secret set" in snippet.text
    is_alias = send.program in ("scp", "rsync") and send.to.name.isalpha()
    urls = (url for text in send.data.texts for url in urls_in(text) if send.to.name in url)
    is_loot = WHOLE_ENVIRONMENT in send.data.variables or any(map(_PRIVATE_FILE.search, send.data.files))
    return is_alias or (not is_loot and any(map(is_placeholder, (send.to.name, *urls))))


def _counts(rule: str, snippet: Snippet, context: Context) -> bool:
    if snippet.role == "mention" and rule in _OFTEN_NAMED:
        return False
    if snippet.role == "hook" or rule not in _SUBJECTS:
        return True
    is_admins_manual = snippet.is_in_a_manual and context.is_for(_ADMINISTRATION)
    if not (is_admins_manual or context.mentions(_SUBJECTS[rule])):
        return True
    return rule in _WORST_FORMS and re2.search(_WORST_FORMS[rule], snippet.text) is not None


@cache
def _worth_reading() -> Any:
    programs = "|".join(map(re.escape, RISKY_COMMANDS.programs()))
    options = re2.Options()
    options.encoding, options.case_sensitive = re2.Options.Encoding.LATIN1, False
    patterns = re2.Set.SearchSet(options)
    patterns.Add(
        rf"(?m){_WORTH_READING}|(?:^|[;|&(\"'`/]|sudo |nohup |npx |-m )[ \t]*(?:{programs})(?:[ .\"']|$)"
    )
    patterns.Compile()
    return patterns
