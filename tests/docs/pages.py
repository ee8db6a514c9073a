"""Reading the project's Markdown files, and the commands in them."""

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support.product import ROOT


def markdown_files():
    """The project's own, and not those of installed packages."""
    for folder, subfolders, files in os.walk(ROOT):
        is_environment = "pyvenv.cfg" in files
        skipped = (".git", ".pytest_cache", "node_modules")
        subfolders[:] = [name for name in subfolders if name not in skipped and not is_environment]
        yield from (Path(folder, name).relative_to(ROOT).as_posix() for name in files if name.endswith(".md"))


PAGES = sorted(markdown_files())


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
