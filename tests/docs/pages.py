"""Reading the project's Markdown files, and the commands in them."""

import re
import subprocess
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support.product import ROOT

_LISTED = subprocess.check_output(
    ["git", "ls-files", "-co", "--exclude-standard", "*.md"], cwd=ROOT, text=True
)
PAGES = [name for name in _LISTED.splitlines() if (ROOT / name).exists()]


class Step(NamedTuple):
    command: str
    shown: list[str]  # the lines of output that the page shows


@cache
def tokens(path):
    """The page's blocks, each followed by its inline parts."""
    blocks = MarkdownIt("commonmark").enable("table").parse(path.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def steps(path):
    """Each line of an `sh` block is a command. In a `console` block, those after `$ ` are, and the rest is output."""
    found = []
    for block in tokens(path):
        if block.type == "fence" and block.info == "sh":
            commands = re.findall(r".*<<'END'\n(?s:.*?)\nEND|(?:.*\\\n)*.+", block.content)
            found += [Step(command, []) for command in commands]
        elif block.type == "fence" and block.info == "console":
            for part in re.split(r"^\$ ", block.content, flags=re.MULTILINE)[1:]:
                command, *shown = part.splitlines()
                found.append(Step(command, shown))
    return found
