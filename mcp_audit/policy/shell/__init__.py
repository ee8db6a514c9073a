"""What a command line would run and touch.

`syntax` finds the simple commands with tree-sitter's bash grammar, `words` reads their words, `programs`
knows which programs run other commands, and `operands` which files they name. `variables`
fills in what the line itself settles, and `order` says which parts follow a `cd` or an assignment.

Whatever cannot be worked out
before the line runs is reported in `Script.unclear`, never guessed.
"""

from collections.abc import Sequence

from mcp_audit.policy.shell.programs import follow
from mcp_audit.policy.shell.script import NAMED, Command, FileUse, Script, Word
from mcp_audit.policy.shell.syntax import read_line

__all__ = ["Command", "FileUse", "Script", "Word", "parse"]

_LONGEST_LINE = 256 * 1024
_MOST_NESTED_LINES = 64


def parse(line: str | Sequence[str]) -> Script:
    """Work out a command line, or an argument vector that no shell reads."""
    script = Script([], [], [], [])
    lines = [line] if isinstance(line, str) else follow(tuple(map(Word, line)), script)
    for count, text in enumerate(lines):  # grows with the text given to `sh -c`, `eval` and their kin
        if len(text) > _LONGEST_LINE or count > _MOST_NESTED_LINES:
            script.unclear.append("it is too long or nested too deeply")
            break
        # Places in the text mean something only in the outermost line.
        commands, substituted = read_line(text, script, has_places=text is line and not count)
        lines += substituted
        for command in commands:
            files, moves = len(script.files), len(script.moves)
            lines += follow(command.words, script, command.fed_by)
            script.files[files:] = [use._replace(at=command.at) for use in script.files[files:]]
            script.moves[moves:] = [
                move._replace(possible=command.possible, sure=command.sure) for move in script.moves[moves:]
            ]
    # In `echo FILE | xargs cat`, a name that is only printed is opened after all.
    opens_unknown = script.unclear or any(
        use.action == "read_file" and not use.word.known for use in script.files
    )
    script.files[:] = [
        use._replace(action="read_file") if use.action == NAMED else use
        for use in script.files
        if use.action != NAMED or opens_unknown
    ]
    return script
