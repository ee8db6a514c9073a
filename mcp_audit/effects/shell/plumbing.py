"""Where each command's input comes from and its output goes: pipes, substitutions and redirections."""

from tree_sitter import Node

from mcp_audit.effects.shell.script import Plumbing, Redirect, Script, Word
from mcp_audit.effects.shell.words import read_word, text_of

REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
# The nodes whose children do not all share their plumbing.
SPLITS_PLUMBING = {"pipeline", "redirected_statement", "command_substitution", "process_substitution"}

_PIPES = ("|", "|&")


def plumbing_of_children(node: Node, outer: Plumbing, script: Script) -> list[Plumbing]:
    children = node.children
    if node.type == "pipeline":
        return _along_pipes(children, outer, script)
    if node.type == "redirected_statement":
        # In `cat <<EOF | sh`, the grammar puts the rest of the pipeline inside the here-document.
        if not any(part.type == "pipeline" for part in children[-1].children):
            return [outer] * len(children)
        pipe = script.new_channel()
        return [outer._replace(output=pipe)] * (len(children) - 1) + [outer._replace(input=pipe)]
    channel = script.substitutions.setdefault(text_of(node).strip(), script.new_channel())
    inner = Plumbing(channel, outer.output) if children[0].type == ">(" else Plumbing(outer.input, channel)
    return [inner] * len(children)


def _along_pipes(children: list[Node], outer: Plumbing, script: Script) -> list[Plumbing]:
    each, source = [], outer.input
    inputs = tuple(one for one in outer.redirects if one.operator[0] == "<")
    for child in children[:-1]:
        sink = source if child.type in _PIPES or child.type == "comment" else script.new_channel()
        each.append(Plumbing(source, sink, inputs))
        source = sink
    return [*each, outer._replace(input=source)]


def redirects_in(children: list[Node]) -> tuple[Redirect, ...]:
    return tuple(one for child in children if child.type in REDIRECTS for one in _redirects(child))


def _redirects(node: Node) -> list[Redirect]:
    children = node.children
    if node.type == "herestring_redirect":
        return [Redirect("<<", read_word(children[-1:]))]
    if node.type == "heredoc_redirect":
        parts = {child.type: text_of(child) for child in children}
        text, is_quoted = parts.get("heredoc_body", ""), not parts.get("heredoc_start", "").isidentifier()
        return [
            Redirect("<<", Word(text, is_quoted or not ("$" in text or "`" in text))),
            *redirects_in(children),
        ]
    target = node.child_by_field_name("destination")
    if target is None or (target.type == "number" and "&" in text_of(node)):
        return []
    descriptor = text_of(children[0]) if children[0].type == "file_descriptor" else ""
    if "<" in text_of(node)[: len(descriptor) + 1]:
        return [Redirect("<", read_word([target]))]
    return [Redirect(">" if descriptor in ("", "1") else "2>", read_word([target]))]
