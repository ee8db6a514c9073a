"""What well-known programs do with their words. Each file has a table of `READERS`, by the program's name."""

from mcp_audit.effects.model import NOTHING, Data
from mcp_audit.effects.programs import (
    cloud,
    databases,
    files,
    git,
    http,
    interpreters,
    packages,
    powershell,
    remote,
)
from mcp_audit.effects.programs.run import Reader, Run
from mcp_audit.effects.shell.programs import WRAPPERS
from mcp_audit.effects.shell.script import Command, without_version

READERS: dict[str, Reader] = {
    name: reader
    for family in (files, http, remote, git, cloud, databases, packages, interpreters, powershell)
    for name, reader in family.READERS.items()
}
# As the first operand of a program that we do not know, one of these is likely run by it, as in `torsocks curl`.
_OFTEN_WRAPPED = frozenset({"curl", "wget", "ssh", "scp", "rsync", "nc", "git", "gh"})
_TAKE_NAMES = frozenset({"which", "man", "type", "command", "whereis", "tldr", "pkill", "pgrep", "killall"})


def read_program(run: Run) -> Data:
    """Say what the program does. Returns what it prints."""
    if run.program not in READERS and without_version(run.program) in READERS:
        run.program = without_version(run.program)
    return READERS.get(run.program, _unknown)(run)


def _unknown(run: Run) -> Data:
    if run.program in _TAKE_NAMES:
        run.tally.may_act |= "kill" in run.program
        return NOTHING
    run.tally.may_act = True
    if (start := _wrapped_at(run)) is None:
        return run.input
    return run.line.read_wrapped(Command(tuple(run.words[start:])), run)


def _wrapped_at(run: Run) -> int | None:
    """Where the command that this program runs begins, as in `doppler run -- curl …` and `sudo -i rm …`."""
    texts = [word.text for word in run.words]
    if run.program in WRAPPERS:
        return next((n for n, text in enumerate(texts) if text.rpartition("/")[2] in READERS), None)
    if "--" in texts[:-1] and texts[start := texts.index("--") + 1] in READERS:
        return start
    return 0 if texts and texts[0] in _OFTEN_WRAPPED else None
