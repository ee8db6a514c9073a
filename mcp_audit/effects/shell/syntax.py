"""Finding every simple command and redirection in a line.

The grammar was written for editors, and in places it reads a line otherwise than bash does: it misses
backticks in some positions, takes a carriage return for a space, and hangs words on the redirection before
them. Each such place is either put right here or makes the line unclear.
"""

import re
import time
from itertools import pairwise, repeat

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from mcp_audit.effects.shell.order import possible_span, sure_until
from mcp_audit.effects.shell.plumbing import REDIRECTS, SPLITS_PLUMBING, plumbing_of_children, redirects_in
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.shell.script import (
    MOST_MOVES,
    FileUse,
    Plumbing,
    Redirect,
    Script,
    SimpleCommand,
    Word,
    is_device,
)
from mcp_audit.effects.shell.variables import filled_in
from mcp_audit.effects.shell.words import read_word, text_of, unescaped

_BASH = Language(tree_sitter_bash.language())
_MOST_NODES = 20_000
_MOST_NODES_FILLED = 2_000
_MOST_PIPES = 2_000
_MOST_NESTED_BYTES = 4_000_000  # a text counts once for each expansion or substitution that it is inside
_ALWAYS_QUICK = 4096  # a line's length in bytes
_MOST_PARSING_SECONDS = 0.2

_COMMANDS = {"command", "declaration_command", "unset_command"}
_ENDS_IN_A_COMMAND = {"list", "pipeline", "negated_command", "redirected_statement"}

_SPACE = re.compile(rb"(?:[ \t]|\\\n)*")
_CONTINUATION = re.compile(rb"(?:\\\n)*")
_DROPPED_DASH = re.compile(rb"[ \t]+-[ \t]+(?=<<)")  # as in `python - <<EOF`
_PLAIN_EXPANSION = regex(r"\$\{#?(?:\w+(?:\[[@*\d]\])?|[@*?])(?:(?::?[-+?]|[#%/^,])[^`$]*)?\}")
_EVALUATING_TEST = regex(r"\s-(?:eq|ne|lt|le|gt|ge|v)\s")
# What would have to be a node of its own, if it turns up in the text of a leaf.
_UNSEEN_IN = {
    "word": r"[\n`]|[$<>]\(",
    "regex": r"[\n`;&]|[$<>]\(",
    "extglob_pattern": r"[\n`;&]|[$<>]\(",
    "string_content": r"`|\$[(\[{]",
}
_MISREAD = "its syntax can be read in more than one way"
_EVALUATES = "it evaluates a variable, whose value could hold a command"


def read_line(
    line: str, script: Script, has_places: bool, outer: Plumbing
) -> tuple[list[SimpleCommand], list[str]]:
    """The simple commands, and the lines of the substitutions that were filled in.

    Redirections, assignments and doubts go straight into `script`.
    """
    source, substituted = line.encode("utf-8", "replace"), list[str]()
    root = Parser(_BASH).parse(source).root_node if _is_affordable(source) else None
    if root is None or root.descendant_count > _MOST_NODES:
        script.note_too_large("it has too many parts")
        return [], []
    if b"$" in source and not root.has_error and root.descendant_count <= _MOST_NODES_FILLED:
        source, substituted = filled_in(source, root)
        root = Parser(_BASH).parse(source).root_node
    # A function runs where it is called, not where it stands, and may even be named `cd`.
    has_places = has_places and not re.search(rb"\(\s*\)|\bfunction\b", source)
    if root.has_error or b"\0" in source:
        script.unclear.append("it is not valid shell syntax")
    if source[: root.start_byte].strip(b" \t\n") or source[root.end_byte :].strip(b" \t\n"):
        script.unclear.append(_MISREAD)
    commands: list[SimpleCommand] = []
    words_ending_at: dict[int, tuple[Word, ...]] = {}
    nested_bytes = moves = 0
    # Each node comes with the words and the redirections that the grammar hung on a statement which it ends.
    stack: list[tuple[Node, list[Node], tuple[Redirect, ...], Plumbing]] = [(root, [], (), outer)]
    while stack:
        node, strays, redirects, plumbing = stack.pop()
        kind, children = node.type, node.children
        if kind.endswith(("expansion", "substitution")):
            nested_bytes += node.end_byte - node.start_byte
            if nested_bytes > _MOST_NESTED_BYTES:
                script.note_too_large("it is nested too deeply")
                break
        at = node.start_byte if has_places else None
        heir = None  # the child that those words and redirections go on to
        if doubt := _doubt(node, source):
            script.unclear.append(doubt)
        if kind in _COMMANDS:
            own = [word for child in children for word in _words_in(child, node)]
            dash = (Word("-"),) if _DROPPED_DASH.match(source, node.end_byte) else ()
            words = words_ending_at[node.end_byte] = _join(own, source) + dash + _join(strays, source)
            pipe = node.prev_sibling if plumbing.input else None
            piped = pipe.prev_sibling if pipe and pipe.type == "|" else None
            fed_by = words_ending_at.get(piped.end_byte, ()) if piped else ()
            its_plumbing = plumbing.redirected(redirects + redirects_in(children), at)
            command = SimpleCommand(words, fed_by, at, plumbing=its_plumbing)
            if has_places and words[:1] in ((Word("cd"),), (Word("pushd"),)):
                moves += 1
                if moves <= MOST_MOVES:
                    command = _with_reach(command, node, root)
                else:
                    script.unclear.append("it changes its folder too often")
            commands.append(command)
        elif kind in _ENDS_IN_A_COMMAND:
            own = [word for child in children if child.type in REDIRECTS for word in _strays(child)]
            strays = own + strays
            redirects += redirects_in(children)
            heir = next((child for child in reversed(children) if child.type not in REDIRECTS), None)
            if heir is None:
                bare = SimpleCommand(_join(strays, source), plumbing=plumbing.redirected(redirects, at))
                commands.append(bare._replace(at=at))
        elif kind == "file_redirect" and node.parent and node.parent.type == "command_substitution":
            # `$(< FILE)` prints the file.
            commands.append(SimpleCommand((), at=at, plumbing=plumbing.redirected(redirects_in([node]), at)))
        else:
            plumbing = plumbing.redirected(redirects, at)
            if strays:
                script.unclear.append(_MISREAD)
        if not children:
            continue
        _note_effects(node, script, at)
        each = plumbing_of_children(node, plumbing, script) if kind in SPLITS_PLUMBING else repeat(plumbing)
        stack += [
            (child, strays, redirects, its) if child == heir else (child, [], (), its)
            for child, its in zip(children, each, strict=False)
        ][::-1]
    return commands, substituted


def _is_affordable(source: bytes) -> bool:
    """To recover from errors, the grammar may need the square of a line's length in time, or of its pipes in memory."""
    if source.count(b"|") > _MOST_PIPES:
        return False
    if len(source) <= _ALWAYS_QUICK:
        return True
    deadline = time.thread_time() + _MOST_PARSING_SECONDS
    # A trial, which is told that the line has ended once its time is up.
    Parser(_BASH).parse(lambda at, _: source[at : at + 256] if time.thread_time() < deadline else b"")
    return time.thread_time() < deadline


def _with_reach(command: SimpleCommand, node: Node, root: Node) -> SimpleCommand:
    """A `cd`, with the parts of the line that it affects."""
    words, possible = command.words, possible_span(node, root)
    if node.start_byte in possible:
        # In a loop, a relative move leads further each time.
        words = words[:1] + tuple(
            word._replace(known=word.known and word.text[:1] in "/~") for word in words[1:]
        )
    sure = range(node.end_byte, sure_until(node, root, must_succeed=True))
    return command._replace(words=words, possible=possible, sure=sure)


def _words_in(child: Node, command: Node) -> list[Node]:
    if child.type in REDIRECTS:
        return _strays(child)
    return [] if child.type == "variable_assignment" and command.type == "command" else [child]


def _strays(redirect: Node) -> list[Node]:
    """In `git >out push`, `push` belongs to git."""
    if redirect.type == "heredoc_redirect":
        nested = [word for child in redirect.children if child.type in REDIRECTS for word in _strays(child)]
        return redirect.children_by_field_name("argument") + nested
    closes = any(child.type in ("<&-", ">&-") for child in redirect.children)
    return redirect.children_by_field_name("destination")[0 if closes else 1 :]


def _join(nodes: list[Node], source: bytes) -> tuple[Word, ...]:
    """Nodes with nothing but line continuations between them are one word."""
    groups: list[list[Node]] = []
    for node in nodes:
        if groups and _CONTINUATION.fullmatch(source, groups[-1][-1].end_byte, node.start_byte):
            groups[-1].append(node)
        else:
            groups.append([node])
    return tuple(map(read_word, groups))


def _note_effects(node: Node, script: Script, at: int | None) -> None:
    if node.type == "variable_assignment":
        script.assign(read_word([node]))
    elif node.type == "for_statement" and (variable := node.child_by_field_name("variable")):
        values = [read_word([value]) for value in node.children_by_field_name("value")]
        script.assign(Word(text_of(variable) + "=", known=False), values)
    elif node.type == "file_redirect" and (target := node.child_by_field_name("destination")):
        operator = next((child.type for child in node.children if not child.is_named), "")
        word = read_word([target])
        descriptor = operator.endswith("-") or (operator.endswith("&") and word.text.rstrip("-").isdigit())
        if not (descriptor or is_device(word.text) or target.type == "process_substitution"):
            script.files.append(FileUse(word, "write_file" if ">" in operator else "read_file", True, at))


def _doubt(node: Node, source: bytes) -> str | None:
    """Why bash might do something here that the tree does not show."""
    kind = node.type
    if kind in _UNSEEN_IN:
        return _MISREAD if re.search(_UNSEEN_IN[kind], unescaped(text_of(node).replace("\\\n", ""))) else None
    if kind == "comment":
        before = source[max(0, node.start_byte - 2) : node.start_byte]
        starts_a_word = before[-1:] in b" \t\n;&|(" and before[-2:-1] != b"\\"
        return None if starts_a_word else _MISREAD
    if kind == "heredoc_redirect":
        return _heredoc_doubt(node, source)
    if kind in ("string", "heredoc_body"):
        return _MISREAD if "$\\\n" in text_of(node) else None
    if kind == "command_substitution" and (text := text_of(node).strip()).startswith("`"):
        if "`" in text[1:-1] or "\\" in text:
            return _MISREAD
    elif _evaluates(node):
        return _EVALUATES
    return _MISREAD if _skips_text(node, source) else None


def _evaluates(node: Node) -> bool:
    """Arithmetic and indirection run any `$(…)` that a variable's value has in an array subscript."""
    kind = node.type
    if kind == "expansion":
        return not _PLAIN_EXPANSION.fullmatch(text_of(node).strip())
    if kind == "test_command":
        text = text_of(node)
        return bool(_EVALUATING_TEST.search(text)) and (text.startswith("[[") or "-v" in text)
    if kind == "subscript":
        return not re.fullmatch(r"\w+\[[@*\d]\]", text_of(node))
    if kind == "arithmetic_expansion" or (kind == "compound_statement" and node.children[0].type == "(("):
        return bool(re.search(r"[^\d\s()\[\]+*/%<>=-]", text_of(node).strip()[1:]))
    return kind == "c_style_for_statement"


def _skips_text(node: Node, source: bytes) -> bool:
    """Whether the grammar took for a space what bash would not."""
    in_one_command = node.type in _COMMANDS or node.type in REDIRECTS or node.type == "redirected_statement"
    for left, right in pairwise(node.children):
        gap = source[left.end_byte : right.start_byte]
        if (dash := _DROPPED_DASH.match(source, left.end_byte)) and dash.end() == right.start_byte:
            continue
        if not _SPACE.fullmatch(gap) and (in_one_command or gap.replace(b"\\\n", b"").strip(b" \t\n")):
            return True
        if gap.startswith(b"\\") and node.type not in _COMMANDS and _CONTINUATION.fullmatch(gap):
            return True
    return False


def _heredoc_doubt(node: Node, source: bytes) -> str | None:
    parts = {child.type: child for child in node.children}
    if not {"heredoc_start", "heredoc_body", "heredoc_end"} <= parts.keys():
        return _MISREAD
    marker, end = text_of(parts["heredoc_start"]), parts["heredoc_end"]
    delimiter = re.sub(r"""['"\\]""", "", marker)
    first = source.rfind(b"\n", 0, parts["heredoc_body"].start_byte) + 1
    body = source[first : end.end_byte].decode("utf-8", "replace")
    lines = [line.lstrip("\t") if "<<-" in parts else line for line in body.split("\n")]
    if not re.fullmatch(r"[\w.-]+", delimiter) or delimiter in lines[:-1] or lines[-1] != delimiter:
        return _MISREAD
    if source[end.end_byte : end.end_byte + 1] not in (b"", b"\n"):
        return _MISREAD
    if marker == delimiter and re.search(r"`|\$[(\[]|\$\{(?!\w+\})|\\\n", body):
        return "a here-document holds a substitution"
    return None
