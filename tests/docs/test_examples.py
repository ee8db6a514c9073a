"""The commands that `--help` and the pages show must be ones that exist, with flags that exist."""

import re
import shlex
from itertools import takewhile

import click
import pytest

from mcp_audit.cli.examples import EXAMPLES
from mcp_audit.cli.root import root
from tests.docs.pages import PAGES, steps, tokens
from tests.support.inprocess import audit
from tests.support.product import ROOT, cli


def command_names(group=root, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        yield prefix + name
        if isinstance(command := group.get_command(context, name), click.Group):
            yield from command_names(command, f"{prefix}{name} ")


def parse(line):
    """The command that a line names, and the values that click reads from it. Nothing is run."""
    lexer = shlex.shlex(line.replace("\\\n", " "), posix=True, punctuation_chars="<>|&;")
    lexer.whitespace_split = True
    words = list(takewhile(lambda word: word not in ("<", ">", "|", "&&", ";"), lexer))[1:]
    command = root
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command = command.get_command(click.Context(command), name := words.pop(0))
        if command is None:
            raise click.UsageError(f"no command {name}")
    context = click.Context(command, **command.context_settings)
    values, extra, _ = command.make_parser(context).parse_args(words)
    if extra:
        raise click.UsageError(f"unexpected {extra}")
    return command, values


@pytest.mark.parametrize("name", list(command_names()))
def test_help_ends_with_whole_examples_of_the_command(name):
    code, output = audit(*name.split(), "--help")
    examples = re.findall(r"^ +(mcp-audit .*)", re.split(r"Examples?:", output)[1], re.MULTILINE)
    assert code == 0 and examples
    for example in examples:
        assert example.startswith(f"mcp-audit {name}")
        command, values = parse(example)
        given = {key for key, value in values.items() if isinstance(value, str | tuple | list) and value}
        assert {parameter.name for parameter in command.params if parameter.required} <= given


def test_no_example_outlives_its_command():
    assert set(EXAMPLES) == set(command_names())


@pytest.mark.parametrize("name", ["run", "hook run"])
def test_the_commands_that_start_without_click_show_examples_too(name):
    assert f"    mcp-audit {name} --" in cli(*name.split(), "--help").stdout


@pytest.mark.parametrize("line", ["log --flaged", "pins dif", "pins diff --clean", "show a b", "lag"])
def test_a_wrong_example_is_noticed(line):
    with pytest.raises(click.UsageError):
        parse(f"mcp-audit {line}")


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_on_a_page_exist(page):
    lines = [step.command for step in steps(ROOT / page)]
    lines += [token.content for token in tokens(ROOT / page) if token.type == "code_inline"]
    wrong = []
    for line in lines:
        # A line with brackets or an ellipsis gives a command's form, and is no example.
        if re.fullmatch(r"mcp-audit [a-z-]+( [^[…]*)?", line):
            try:
                parse(line)
            except click.UsageError as error:
                wrong.append(f"{line}: {error.format_message()}")
    assert wrong == []


def test_every_variable_of_ours_is_on_the_page_of_variables():
    files = [file for package in ("mcp_audit", "sinks") for file in (ROOT / package).rglob("*.py")]
    names = {
        name for file in files for name in re.findall(r"MCP_AUDIT_\w+", file.read_text(encoding="utf-8"))
    }
    page = (ROOT / "docs" / "environment.md").read_text(encoding="utf-8")
    assert "MCP_AUDIT_HOME" in names
    assert [name for name in sorted(names) if name not in page] == []
