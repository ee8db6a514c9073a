"""Which parts of a line are sure to run after another, and so see the variable that it set or the folder it entered."""

from tree_sitter import Node

_SEQUENCES = {"program", "compound_statement", "subshell", "do_group", "command_substitution"}
_REPEATED = {"for_statement", "c_style_for_statement", "while_statement", "function_definition"}
_SUBSHELLS = {"subshell", "command_substitution", "process_substitution"}


def sure_until(statement: Node, root: Node, must_succeed: bool) -> int:
    """Whatever stands between the statement's end and this byte runs only after the statement has.

    With `must_succeed`, only after it has succeeded: that is the rest of its `&&` chain.
    """
    node, is_conditional = statement, must_succeed
    for parent in _ancestors(statement, root):
        if parent.type == "list":
            is_left, joiner = node == parent.children[0], parent.children[1].type
            if joiner != "&&" and (is_conditional or not is_left):
                break
            is_conditional |= not is_left
        elif parent.type in _SEQUENCES:
            in_background = node.next_sibling is not None and node.next_sibling.type == "&"
            return node.end_byte if is_conditional or in_background else parent.end_byte
        # The grammar hangs a redirection on a whole list, though it belongs to the list's last command.
        elif parent.type != "redirected_statement" or node.end_byte == statement.end_byte:
            break
        node = parent
    return node.end_byte


def possible_span(statement: Node, root: Node) -> range:
    """The bytes of the line that may see the statement's effect. In a loop, that includes what stands before it."""
    start = statement.end_byte
    for node in _ancestors(statement, root):
        if node.type in _SUBSHELLS:
            return range(start, node.end_byte)
        if node.type in _REPEATED:
            start = 0
    return range(start, root.end_byte)


def _ancestors(node: Node, root: Node) -> list[Node]:
    """The nearest first. `Node.parent` would search from the root for each of them."""
    ancestors: list[Node] = []
    inner: Node | None = root
    while inner is not None and inner != node:
        ancestors.append(inner)
        inner = inner.child_with_descendant(node)
    return ancestors[::-1]
