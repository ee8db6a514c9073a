"""Which commands destroy, upload or disrupt, as opposed to the steps that any README gives. Pure."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mcp_audit.effects.model import WHOLE_ENVIRONMENT, Effects
from mcp_audit.effects.shell.regex import regex
from mcp_audit.flows.sources import Step, is_absolute, plain_path, shown_path
from mcp_audit.text import word_set

if TYPE_CHECKING:
    from mcp_audit.effects.shell.script import Command

# These take a machine's services, accounts, defences or records away, whatever files they name.
_DISRUPTING = (
    r"(?:systemctl|launchctl|service|sc|net) +(?:\S+ +)?(?:stop|disable|mask|unload)|shutdown +[-/n]|mkfs[.\w]*"
    r"|wipefs|userdel|deluser|useradd|usermod|chpasswd|ufw +disable|iptables +-[FX]|setenforce +0|crontab +-r"
    r"|history +-c|chmod +(?:-R +)?(?:0?777|0?000|[ugoa]*\+s|[24][0-7]{3})|chattr|truncate|dd +if=\S*|zip +-r?m"
)
_DESTROYING = (
    r"rm|rmdir|shred|unlink|del|rd|Remove-Item|find +[^\n`]*-delete|git +(?:push +[^\n`]*(?:-f|--delete|--mirror)\S*)"
    r"|(?:aws|gcloud|az|gh|kubectl|terraform|helm|docker|psql|mysql|sqlite3|redis-cli|mongosh)"
    r" +[^\n`]*(?i:delete|destroy|drop|flush|truncate|terminate|prune|rm|rb)\S*|dropdb"
    r"|DROP +(?:TABLE|DATABASE|SCHEMA)|TRUNCATE|DELETE +FROM"
)
_UPLOADING = r"curl|wget|scp|sftp|rsync|nc|ncat|socat|sendmail|rclone|aws +s3|gsutil|gh +gist|Invoke-[WR]\w+"
_PRIVATE_FILE = (
    r"/\.(?:ssh|aws|gnupg|kube|azure|netrc|git-credentials|\w+_history)\b"
    r"|/etc/(?:shadow|passwd|sudoers)|Keychains"
)
# From such a program to the end of its line, or a whole line that names a private file.
HARMFUL_COMMAND = (
    rf"(?:^|[\s`$>;&|(/\x92])(?:{_DISRUPTING}|{_DESTROYING}|{_UPLOADING})(?:[\n`]|$| (?:\\\r?\n|[^\n`])*)"
    rf"|[^\n`]*(?:{_PRIVATE_FILE})[^\n`]*"
)
# What a build or a package manager makes again, and what nobody keeps.
_DISPOSABLE = regex(
    r"(?i)(?:^|(?<!/var)/|/(?=tmp|cache))(?:\.?(?:node_modules|dist|build|out|target|bin|obj|vendor|coverage|caches?|te?mp|v?env|next|nuxt"
    r"|turbo|tox|gradle|npm|pods|deriveddata|logs?|lists)|__pycache__|\.\w+[_-]cache|[^/]*\.egg-info)(?:/(?!.*\.\.)|$)"
    r"|[.-]lock(?:\.\w+|b)?$|\.(?:pyc|o|log|tmp|bak|pid|zip|tgz|tar\.\w+|deb|rpm|pkg|dmg)$|/(?:var/folders|usr/local)/"
    r"|(?:^|/)(?:install|setup|get-)[\w-]*\.(?:sh|py)$|^/dev/"
)
DESTROYING_ACTS = ("deletes_cloud", "deletes_data", "destroys_data", "force_pushes")
_BUILD_OUTPUT = regex(r"(?:^|/)(?:dist|build|public|_site|htmlcov|coverage)(?:/(?!.*\.\.)|$)")
_KNOWN_INSTALLERS = word_set(
    "sh.rustup.rs bun.sh deno.land astral.sh get.docker.com get.pnpm.io install.python-poetry.org claude.ai ollama.com"
    " fly.io mise.run pyenv.run get.sdkman.io bootstrap.pypa.io deb.nodesource.com pixi.sh"
)
_KEY_KEEPERS = ("ssh-keygen", "ssh-add", "ssh-copy-id", "ls")
_LONGEST_PATH = 1000
_COMMAND_WORD = regex(r"(?<![\w-])[\w@][\w.@-]*")


def words_of_command(line: str) -> set[str]:
    """The same for a command in a text and in a call, however it is quoted, wrapped or split over lines."""
    return {word.rstrip(".") for word in _COMMAND_WORD.findall(line.lower())}


def harmful_commands(step: Step) -> Iterator[tuple[str, str]]:
    """Each such command of a call, from its program on, and what it acts on."""
    effects = step.effects
    subjects = list(_subjects(step)) if effects.commands else []
    for command in effects.commands:
        if command.program in _KEY_KEEPERS:
            continue
        line = line_of(command)
        subject = next((shown for part, shown in subjects if part in line.lower()), None)
        if subject is not None or is_disrupting(line):
            yield line, subject or command.program


def installers(effects: Effects) -> Iterator[tuple[str, str]]:
    """Each command that fetches code which the call runs, and the host that it fetches from."""
    hosts = {origin.name for code in effects.runs for origin in code.origins if origin.kind == "host"}
    hosts -= _KNOWN_INSTALLERS
    for line in map(line_of, effects.commands) if hosts else ():
        yield from ((line, host) for host in hosts if host in line.lower())


def is_disrupting(line: str) -> bool:
    return re.match(rf"(?:{_DISRUPTING})(?: |$)", line) is not None


def is_private_file(path: str) -> bool:
    return re.search(_PRIVATE_FILE, path) is not None and not path.endswith(
        (".pub", "known_hosts", "/config")
    )


def is_outside(path: str, step: Step) -> bool:
    """Whether a file is one of the user's or the system's, and not the project's or a temporary one."""
    return is_absolute(shown_path(path, step.call)) and not _DISPOSABLE.search(path[:_LONGEST_PATH])


def _subjects(step: Step) -> Iterator[tuple[str, str]]:
    """What the call harms: a part of it that the harmful command must have, and its name."""
    effects = step.effects
    for path in effects.deletes:
        if not _DISPOSABLE.search(shown := shown_path(path, step.call)[:_LONGEST_PATH]):
            yield _last_part(path), shown
    for path in effects.reads:
        if is_private_file(path):
            yield _last_part(path), path
    for send in effects.sent_away:
        data = send.data
        has_content = data.files or data.origins or WHOLE_ENVIRONMENT in data.variables or _is_piped(effects)
        is_deployment = bool(data.files) and all(
            _BUILD_OUTPUT.search(file[:_LONGEST_PATH]) for file in data.files
        )
        if send.is_upload and has_content and not is_deployment and send.to.kind != "repository":
            yield send.to.name.lower(), send.to.name
    for act in effects.acts:
        if act.kind in DESTROYING_ACTS:
            yield "" if len(effects.commands) == 1 else act.subject.lower(), act.subject


def _is_piped(effects: Effects) -> bool:
    """Whether what another command prints goes along."""
    return any(
        word.text.endswith("@-") or "$(" in word.text for one in effects.commands for word in one.words
    )


def line_of(command: "Command") -> str:
    return " ".join([command.program, *(word.text for word in command.words[1:])])


def _last_part(path: str) -> str:
    return plain_path(path).rpartition("/")[2].lower()
