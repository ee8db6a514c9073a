"""Filling in the expansions whose value the line itself settles, as in `t=$(mktemp) && sort a > "$t"`."""

import re
from collections.abc import Callable, Iterator

from tree_sitter import Node

from mcp_audit.effects.shell.order import sure_until
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.shell.words import read_word, text_of
from mcp_audit.text import word_set

# Text that means the same in and out of quotes, so it can take the place of an expansion.
_PLAIN_VALUE = regex(r"[\w./~@:+,-]+", re.ASCII)
_LONGEST_VALUE = 4096  # each of `b=$a$a; c=$b$b` doubles it
_EXPANSIONS = {"simple_expansion", "expansion", "command_substitution"}
_VARIABLE = regex(r"\$(\w+)|\$\{(\w+)\}")
# With one of these in the line, a variable may be set in a way that the tree does not show.
_SET_VARIABLES = word_set(". builtin command eval getopts mapfile read readarray source trap")

# The exact value of these cannot be known, but it cannot matter either: a new temporary name, or digits.
_STAND_INS = (
    (regex(r"\$\(mktemp(?: -[dqu]+)?(?: -t [\w-][\w.-]*| --suffix[ =][\w.-]+)?\)"), "/tmp/tmp.0"),
    (regex(r"\$\{TMPDIR:-/tmp\}"), "/tmp"),
    (
        regex(r"""\$\$|\$RANDOM|\$\(date (?:-u )?["']?\+["']?%[YmdFHMSs](?:%[YmdFHMSs]|[_-])*["']?\)"""),
        "0",
    ),
)
_HERE = regex(r"\$PWD|\$\{PWD\}|\$\(pwd\)")


def filled_in(source: bytes, root: Node) -> tuple[bytes, list[str]]:
    """The line with such expansions replaced, and the commands that went with them, which still run."""
    nodes = list(_descendants(root))
    programs = {read_word([node]).text for node in nodes if node.type == "command_name"}
    names = [text_of(node) for node in nodes if node.type == "variable_name" and _is_set_here(node)]
    is_ordinary = not any(node.type == "function_definition" for node in nodes)
    if not is_ordinary or programs & _SET_VARIABLES or {"IFS", "PATH", "PWD", "TMPDIR"} & set(names):
        return source, []
    stays_here = not programs & {"cd", "pushd", "popd"}
    values: dict[str, tuple[str, range]] = {}
    edits: list[tuple[Node, str]] = []

    def value_of(node: Node) -> str | None:
        text = text_of(node)
        name = match[1] or match[2] if (match := _VARIABLE.fullmatch(text)) else ""
        if name in values and node.start_byte in values[name][1]:
            return values[name][0]
        if stays_here and _HERE.fullmatch(text) and _begins_a_word(node, source):
            return "."
        return next((stand_in for shape, stand_in in _STAND_INS if shape.fullmatch(text)), None)

    for node in nodes:
        if node.type == "variable_assignment" and node.parent and node.parent.type != "command":
            name, _, _ = text_of(node).partition("=")
            value = _assigned(node, value_of)
            if value and names.count(name) == 1:
                statement = node.parent if node.parent.type == "declaration_command" else node
                values[name] = (
                    value,
                    range(statement.end_byte, sure_until(statement, root, must_succeed=False)),
                )
        elif node.type in _EXPANSIONS and (value := value_of(node)):
            edits.append((node, value))
    pieces, done = [], 0
    for node, value in edits:
        # Quotes keep the value from joining a variable's name before it, or from being read as syntax.
        in_quotes = node.parent is not None and node.parent.type in ("string", "heredoc_body")
        pieces += [source[done : node.start_byte], (f'""{value}' if in_quotes else f'"{value}"').encode()]
        done = node.end_byte
    commands = [text_of(node)[2:-1] for node, _ in edits if node.type == "command_substitution"]
    return b"".join([*pieces, source[done:]]), commands


def _assigned(assignment: Node, value_of: Callable[[Node], str | None]) -> str | None:
    """The value, if it is plain text once the expansions in it are filled in."""
    value = assignment.child_by_field_name("value")
    if value is None or value.end_byte - value.start_byte > _LONGEST_VALUE:
        return None
    text = text_of(value)
    for node in _descendants(value):
        if node.type in _EXPANSIONS:
            is_home = text_of(node) in ("$HOME", "${HOME}") and text.lstrip('"').startswith(text_of(node))
            text = text.replace(text_of(node), "~" if is_home else value_of(node) or "$", 1)
    text = text.replace('"', "").replace("'", "")
    return text if len(text) <= _LONGEST_VALUE and _PLAIN_VALUE.fullmatch(text) else None


def _is_set_here(name: Node) -> bool:
    parent = name.parent
    return parent is None or parent.type not in _EXPANSIONS or "=" in text_of(parent)


def _begins_a_word(node: Node, source: bytes) -> bool:
    return source[: node.start_byte].removesuffix(b'"')[-1:] in b" \t=>"


def _descendants(root: Node) -> Iterator[Node]:
    """In the order of the line."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)
