"""From a command line to a `Script`."""

import re
import shlex
from collections.abc import Sequence
from typing import Any

from mcp_audit.effects.shell.plain import read_plain_line
from mcp_audit.effects.shell.programs import SHELLS, follow
from mcp_audit.effects.shell.script import Plumbing, Script, SimpleCommand, Step, Word, program_name

LONGEST_LINE = 256 * 1024
_MOST_NESTED_LINES = 64
_MOST_WORDS = 10_000  # of an argument vector; about as many as the grammar reads of a line


def parse(line: str | Sequence[str]) -> Script:
    """Work out a command line, or an argument vector that no shell reads."""
    script = Script()
    if isinstance(line, str):
        plain = read_plain_line(line, script)
    else:
        plain = [SimpleCommand(tuple(map(Word, line[:_MOST_WORDS])))]
        if len(line) > _MOST_WORDS:
            script.note_too_large("it has too many parts")
    # Each line that is still to be read, with the step that runs it. It grows with `sh -c`, `eval` and their kin.
    lines: list[tuple[str, Step | None]] = [(str(line), None)] if plain is None else []
    for command in plain or ():
        lines += _add(command, None, script)
    for count, (text, outer) in enumerate(lines):
        from mcp_audit.effects.shell.syntax import read_line

        if len(text) > LONGEST_LINE or count > _MOST_NESTED_LINES:
            script.note_too_large("it is too long or nested too deeply")
            break
        # Places in the text mean something only in the outermost line.
        commands, substituted = read_line(
            text, script, outer is None, outer.plumbing if outer else Plumbing()
        )
        lines += [(one, Step((), Plumbing())) for one in substituted]
        for command in commands:
            lines += _add(command, outer, script)
    return script


def _add(command: SimpleCommand, outer: Step | None, script: Script) -> list[tuple[str, Step | None]]:
    """Add a command to the script. Returns the lines that it runs."""
    first = len(script.commands)
    lines = follow(command, script)
    at = outer.at if outer else command.at or 0
    reach = range(at, at + 1) if outer else command.possible
    step = Step(tuple(script.commands[first:]), command.plumbing, at, reach, runs_a_line=bool(lines))
    script.steps.append(step)
    return [(line, step) for line in lines]


def read_script(line: Any, owner: dict[str, Any]) -> Script:
    """What a command argument would run. `owner` is the object that holds it, perhaps beside `args`."""
    more = owner.get("args") or []
    if isinstance(line, str) and isinstance(more, str):
        script = parse(f"{line} {more}")
    elif isinstance(line, str) and _are_words(more):
        # Some servers pass `args` on as they are, others join them into a line for a shell.
        script = parse(" ".join([line, *map(shlex.quote, more)]))
        if re.search(r"[;&|<>`\n]|\$\(", "".join(more)):
            script.unclear.append("its `args` would mean more if the server gave them to a shell")
    elif _are_words(line) and _are_words(more):
        script = parse(line + more)
    else:
        return Script(unclear=["it is not text"])
    shell = owner.get("shell")
    if isinstance(shell, str) and program_name(shell) not in SHELLS:
        script.unclear.append("it is for another shell than bash")
    return script


def _are_words(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(word, str) for word in value)
