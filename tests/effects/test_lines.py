"""What a command line does."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_audit.effects.programs import READERS
from mcp_audit.effects.reading import effects_of
from mcp_audit.effects.risks import risks_in
from mcp_audit.effects.shell.plain import read_plain_line
from mcp_audit.effects.shell.script import Plumbing, Script
from mcp_audit.effects.shell.syntax import read_line
from tests.effects.calls import call_of, summary

_ROWS = Path(__file__).with_name("lines.txt").read_text("utf-8").splitlines()[1:]
PIECES = "-d @f -T -c -e -i -f -o -- - . / a.example me@a:b s3://b x=1 $X $(id) push add cp api remote eval {} '' -enc"
PIECES += " \f ( ) < > | ; && \" ' ` \\ \n Get-A"


@pytest.mark.parametrize(("line", "expected"), list(zip(_ROWS[::2], _ROWS[1::2], strict=True)))
def test_a_line(line, expected):
    assert (summary(effects_of(call_of(line.replace("⏎", "\n")))) or "nothing") == expected.strip()


@pytest.mark.parametrize(
    ("line", "only_reads"),
    [
        ("ls -l && git status | head -5", True),
        ("curl a.example", True),
        ("make", False),
        ("cat $(x) | $Y", False),
    ],
)
def test_an_unknown_program_is_not_a_read(line, only_reads):
    assert effects_of(call_of(line)).only_reads == only_reads


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(
    st.sampled_from(sorted(READERS)), st.lists(st.sampled_from(PIECES.split(" ")), max_size=7), st.booleans()
)
def test_any_words_get_an_answer(program, words, is_powershell):
    line = " ".join([program, *words]).strip()
    effects = effects_of(call_of(("PowerShell" if is_powershell else "Bash", {"command": line})))
    assert effects.lines == (line,)
    assert all(risk.rule.id for risk in risks_in(effects))


@pytest.mark.parametrize(
    "line",
    ["$(" * 3000 + "a" + ")" * 3000, "a|" * 100_000, "a=(" * 80_000, "x -- " * 500, "Get-A " + "(" * 9000],
    ids=len,
)
def test_a_line_past_the_limits_is_not_taken_for_a_read(line):
    assert not effects_of(call_of(line)).only_reads


def numbered(word, count):
    return " ".join(word.replace("#", str(n)) for n in range(count))


LONG_TEXT = "x = 1 + y\n" * 9000
NAMES_OF_NAMES = "".join(f"v{n % 40}=(v{(n + 1) % 40}, {'()' * 200})\n" for n in range(160))
COSTLY = {
    "nested": "echo " + "$(a " * 2500 + "x" * 200_000 + ")" * 2500,
    "code again": f"echo '{LONG_TEXT}' > f; " + "python f; " * 1900,
    "line again": f"echo '# {'a ' * 50_000}' > f; " + "sh f; " * 1900,
    "query again": f"echo '{LONG_TEXT}' > f; " + "psql < f; " * 1900,
    "one text, many files": f"echo '{LONG_TEXT}' | tee " + numbered("f#", 5000),
    "many files, many hosts": "socat " + numbered("tcp:h#.example:1 file:f#", 4000),
    "long folder": f"cd {'a' * 2000}; " * 60 + "ls > a;" * 1500,
    "redirections": "{ " + "a; " * 1900 + "} " + numbered(">f#", 2000),
    "names of names": f"python -c '{NAMES_OF_NAMES}{'exec(v0);' * 100}'",
    "argument vector": ["ls", *map(str, range(100_000))],
    "long code": f"python -c '{LONG_TEXT * 2}'",
    "long PowerShell": "Get-Item " + "a" * 40_000,
}


@pytest.mark.parametrize("line", COSTLY.values(), ids=COSTLY)
def test_a_line_that_is_too_much_work_says_so(line):
    effects = effects_of(call_of(("Bash", {"command": line})))
    assert (effects.is_too_large, effects.is_unclear) == (True, True)


def test_a_large_call_that_uses_its_text_once_is_read_whole():
    mail = {"to": [f"a{n}@a.example" for n in range(200)], "body": LONG_TEXT}
    appends = numbered(f"echo {'a' * 80}# >> f;", 900)
    for call in ("Write", {"file_path": "a", "content": LONG_TEXT * 100}), ("send_email", mail), appends:
        assert not effects_of(call_of(call)).is_too_large


@pytest.mark.parametrize(
    "start",
    [
        "a0=xx; " + "".join(f"a{n + 1}=$a{n}$a{n}; " for n in range(40)),
        "cd / && " * 1500,
        "find " + numbered("d#", 3000) + " -exec ls " + "{} " * 2000 + "\\; ; ",
    ],
    ids=["doubled variables", "cd", "find"],
)
def test_what_follows_a_part_that_multiplies_is_still_parsed(start):
    assert effects_of(call_of(start + "rm /a")).commands[-1].program == "rm"


@pytest.mark.parametrize("program", sorted(name for name in READERS if name[-1].isalpha()))
def test_a_version_in_a_programs_name_changes_nothing(program):
    plain, versioned = (effects_of(call_of(f"{name} a.b c.d")) for name in (program, f"{program}16"))
    assert (versioned.reads, versioned.writes) == (plain.reads, plain.writes)


@pytest.mark.parametrize("user", ["localhost\\", "localhost:" + "a" * 5000], ids=["backslash", "long"])
def test_a_user_name_does_not_make_a_host_look_local(user):
    assert effects_of(call_of(f"curl -d a 'http://{user}@a.example'")).sent_away


WORDS = [
    "a",
    "-x",
    "a=b",
    "*.py",
    "~/b",
    "'a  b'",
    '"a\\|b;"',
    "a'*'b",
    "2",
    "./c",
    "cd",
    "if",
    "export",
    "=",
    "''",
]
COMMANDS = st.tuples(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join),
    st.sampled_from(["", "", " 2>&1", " > f", " >>f", " 2>/dev/null", " > 'a b' 2>&1", ">f"]),
    st.sampled_from([" && ", "|", " | ", "; ", " || "]),
)


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(st.sampled_from(["", "cd a && ", "ls "]), st.lists(COMMANDS, min_size=1, max_size=3))
def test_the_short_cut_reads_a_line_as_the_grammar_does(start, commands):
    line = start + "".join(map("".join, commands)).rstrip("&|; ")
    quick, full = Script(), Script()
    if (plain := read_plain_line(line, quick)) is None:
        return
    parsed, _ = read_line(line, full, True, Plumbing())
    # The grammar gives up on a few lines that bash reads, such as one with a lone `=`.
    if not full.unclear:
        assert [(one.words, one.at) for one in plain] == [(one.words, one.at) for one in parsed]
        assert [[redirect[:2] for redirect in one.plumbing.redirects] for one in plain] == [
            [redirect[:2] for redirect in one.plumbing.redirects] for one in parsed
        ]
        assert sorted(quick.files) == sorted(full.files)


def test_the_parser_is_loaded_only_when_a_call_needs_it():
    code = (
        "import sys; from tests.effects.calls import call_of; from mcp_audit.effects.reading import effects_of\n"
        "for call in (('Read', {'file_path': 'a'}), 'git status', 'echo $(id)'):\n"
        "    effects_of(call_of(call))\n"
        "    print('mcp_audit.effects.reading.lines' in sys.modules, 'tree_sitter' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=Path(__file__).parents[2])
    assert printed.splitlines() == ["False False", "True False", "True True"]
