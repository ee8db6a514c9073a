"""Shells and interpreters, which run a file, a text or their input."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress

from mcp_audit.effects.model import NOTHING, Data, joined
from mcp_audit.effects.programs.code import read_code
from mcp_audit.effects.programs.packages import read_package_manager
from mcp_audit.effects.programs.run import Reader, Run, each
from mcp_audit.effects.shell.programs import SHELLS, WINDOWS_SHELLS
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.shell.script import Word

# For each interpreter, the options whose value is code.
_CODE_OPTIONS = {
    **dict.fromkeys(("python", "py", "pypy"), ("-c",)),
    **dict.fromkeys(("node", "nodejs", "bun", "tsx", "ts-node"), ("-e", "--eval", "-p", "--print")),
    **dict.fromkeys(("ruby", "lua", "osascript", "rscript"), ("-e",)),
    "deno": ("eval",),
    "perl": ("-e", "-E"),
    "php": ("-r",),
}
_POWERSHELL_COMMAND = regex(r"-(?:c|com\w*)|/[ck]", re.IGNORECASE)
_POWERSHELL_ENCODED = regex(r"-(?:e|ec|en\w*)", re.IGNORECASE)


def _shell(run: Run) -> Data:
    """A shell whose line the parser could not follow, as in `curl … | sh` and `sh -c "$(…)"`."""
    options = run.options(("-c", "--command", "-o", "-O"), ends_at_operand=run.program != "su")
    if run.program == "eval":
        code = run.data(run.words)
    elif given := options.values("-c", "--command"):
        code = run.data(given)
    elif options.has("-n", "--version", "--help"):
        return NOTHING
    elif options.has("-s", "-i") or run.program == "su":
        code = run.input
    else:
        code = run.read_or_input(options.operands[:1])
    return runs_lines(run, code)


def runs_lines(run: Run, code: Data, is_windows: bool = False) -> Data:
    run.tally.runs.append(code)
    run.tally.may_act = True
    if code.decoders:
        return NOTHING
    if run.input is code:
        run.input = NOTHING
    # The text of `$(…)` stands in the data beside its output, and has been read already.
    lines = [text for text in code.texts[:16] if not re.fullmatch(r"(?s)\$\([^()]*\)|`[^`]*`|\$\w+", text)]
    return joined([run.line.read_nested(line, run, is_windows) for line in lines])


def _multiplexer(run: Run) -> Data:
    """tmux and screen run a command in a terminal of their own."""
    operands = run.options(("-s", "-S", "-t", "-n"), ends_at_operand=run.program == "screen").operands
    if run.program == "tmux":
        starts_one = operands and operands[0].text.startswith(("new", "send", "split"))
        operands = [word for word in operands[1:] if starts_one and word.text not in ("Enter", "C-m")]
    return runs_lines(run, _as_line(operands))


def _windows_shell(run: Run) -> Data:
    for n, word in enumerate(run.words):
        rest = run.words[n + 1 :]
        if _POWERSHELL_ENCODED.fullmatch(word.text) and rest:
            run.tally.runs.append(run.data(rest[:1]).plus(Data(decoders=(f"{run.program} {word.text}",))))
            with suppress(ValueError):
                return run.line.read_nested(base64.b64decode(rest[0].text).decode("utf-16-le"), run, True)
            return NOTHING
        if word.text.lower() in ("-f", "-file"):
            return runs_lines(run, run.read(rest[:1]), is_windows=True)
        if _POWERSHELL_COMMAND.fullmatch(word.text):
            return runs_lines(run, run.input if Word("-") in rest else _as_line(rest), is_windows=True)
    operands = run.parameters(("-noprofile", "-nop", "-noninteractive", "-noni", "-nologo")).operands
    return runs_lines(run, _as_line(operands) if operands else run.input, is_windows=True)


def _as_line(words: Sequence[Word]) -> Data:
    if len(words) == 1:
        return Data((words[0].text,))
    return Data((" ".join(f'"{word.text}"' if " " in word.text else word.text for word in words),))


def _interpreter(run: Run) -> Data:
    run.tally.may_act = True
    code_options = _CODE_OPTIONS[run.program]
    options = run.options((*code_options, "-m", "-W", "-X", "--require", "--import"), ends_at_operand=True)
    if options.has("-m", "--version", "-V", "-v"):
        return run.input
    given = options.values(*code_options) or (options.operands[1:] if options.texts[:1] == ["eval"] else [])
    if given and run.program in ("perl", "ruby") and options.has("-i"):
        run.write(options.operands, run.data(given))
        return NOTHING
    if given:
        return read_code(run.data(given), run)
    if run.program in ("bun", "deno") and not re.search(r"\.[cm]?[jt]sx?$", "".join(options.texts[:1])):
        return read_package_manager(run) if run.program == "bun" else NOTHING
    return read_code(run.read_or_input(options.operands[:1]), run)


READERS: dict[str, Reader] = {
    **dict.fromkeys([*SHELLS, "fish", "csh", "tcsh", "su", "eval", "source", "."], _shell),
    **each("tmux screen", _multiplexer),
    **dict.fromkeys(WINDOWS_SHELLS, _windows_shell),
    **dict.fromkeys(_CODE_OPTIONS, _interpreter),
}
