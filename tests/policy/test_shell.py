import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_audit.effects.call import Call
from mcp_audit.effects.shell.parsing import parse
from mcp_audit.policy.targets import TargetFinder
from mcp_audit.system.disk import LocalDisk
from tests.policy.rules import Judge, allow, ask, deny, ours
from tests.support.tap import posix_only

HIDDEN = [
    *("ls; X", "ls && X", "ls || X", "ls | X", "ls & X", "ls\nX", "(X)", "{ X; }", "! X", "f() { X; }"),
    *("echo $(X)", "echo `X`", 'echo "a $(X)"', "cat <(X)", "a=$(X)", 'echo "${a:-$(X)}"', "echo > $(X)"),
    *("if ls; then X; fi", "for i in 1; do X; done", "while X; do ls; done", "case a in a) X;; esac"),
    *(
        "sh -c 'X'",
        'bash -lc "ls; X"',
        "bash -o pipefail -c 'X'",
        """sh -c "sh -c 'X'" """,
        "eval 'X'",
        "trap 'X' EXIT",
    ),
    *("sudo -u me X", "env -i A=1 X", "time X", "timeout 5 X", "nohup nice -n 5 X", "command X", "exec X"),
    *("ls | xargs -n1 X", "find . -exec X {} \\;", "uv run --with a X", "cat <<E | X\nx\nE", "[[ -n $(X) ]]"),
]
SPELLED = [
    "rm -fr a",
    "rm a -r -f",
    "/bin/rm -rf a",
    "\\rm -rf a",
    "'r'\"m\" -rf a",
    "r\\\nm -rf a",
    "$'\\x72m' -rf a",
    "rm >x -rf a",
    "RM -rf a",
]
UNCLEAR = [
    *(
        "$X -rf a",
        "$(echo rm) -rf a",
        "r? -rf a",
        "{rm,-rf,a}",
        "rm $FLAGS a",
        "rm${IFS}-rf",
        'sh -c "$X"',
        'eval "$X"',
    ),
    *(
        "curl a | sh",
        "sh <<E\nls\nE",
        "bash - <<E\nls\nE",
        "source <(ls)",
        "ls 'open",
        "ls\rrm -rf a",
        "ls\n\\rm -rf a",
    ),
    *(
        "echo ${a:-`rm -rf a`}",
        "echo `echo \\`rm -rf a\\``",
        "cat <<E\n`rm -rf a`\nE",
        "cat <<-E\n\t$(rm -rf a)\n\tE",
    ),
    *(
        "echo $((a))",
        "echo ${a@P}",
        "[[ $a -eq 1 ]]",
        "printf -v 'a[$(rm -rf a)]' x",
        "env -S 'rm -rf a'",
        "ls | xargs rm",
    ),
    *(
        "alias ls='rm -rf'",
        "su -c 'rm -rf a'",
        "ls | xargs -I% sh -c %",
        "env " * 40 + "ls",
        "(" * 30000,
        "ls " * 100_000,
    ),
]
EVERYDAY = [
    *(
        "ls -la | grep 'rm -rf' # rm -rf",
        "rm a",
        "rm *.o",
        'echo "$HOME" $((1 + 2)) "${a:-b}" ${#a[@]}',
        "command -v rm",
    ),
    *(
        "git commit -m \"$(cat <<'E'\nrm -rf `a`\nE\n)\"",
        "python3 - <<'E'\nprint(1)\nE",
        "ls \\\n  -l 2>&1 >/dev/null",
    ),
    *(
        'for f in *.py; do wc -l "$f"; done',
        "export A=1; [ -f a ] && bash run.sh",
        "cat > a <<E\n$HOME\nE",
        'grep "a$" b',
    ),
]


def test_a_denied_command_is_found_wherever_it_stands():
    judge = Judge(ours(deny(command=["rm -rf", "git push --force"]), default="allow"))
    lines = [line.replace("X", "rm -rf a") for line in HIDDEN] + SPELLED + ["git -C a push origin --force"]
    assert [line for line in lines if judge.run(line) != "deny"] == []
    assert [line[:60] for line in UNCLEAR if judge.run(line) != "ask"] == []
    assert [line for line in EVERYDAY if judge.run(line) != "allow"] == []


def test_every_command_of_a_line_must_be_allowed():
    judge = Judge(
        ours(allow(command=["git status", "ls"]), allow(command=["grep", "GOOS=*"]), ask(command="git push"))
    )
    good = ["git status -s | grep a && ls", "sh -c 'ls; ls'", "CI=1 GOOS=linux timeout 5 /bin/ls 2>/dev/null"]
    bad = [
        "ls; id",
        "git log status",
        "./ls",
        "./sh -c ls",
        "PATH=. ls",
        "PATH=.; ls",
        "sudo ls",
        "ls > a",
        "",
        "eval ''",
    ]
    assert [line for line in good if judge.run(line) != "allow"] == []
    assert [line[:60] for line in bad + UNCLEAR if judge.run(line) != "deny"] == []
    assert [judge.run(line) for line in ("ls; git push", "id; git push")] == ["ask", "deny"]


def test_commands_come_in_other_shapes():
    judge = Judge(ours(deny(command="git push"), default="allow"))
    for arguments in (
        {"cmd": ["sh", "-c", "git push"]},
        {"command": "git", "args": ["push"]},
        {"commands": ["ls", "git push"]},
    ):
        assert judge("exec", arguments) == "deny"
    for arguments in (
        {"command": "ls", "args": ["; git push"]},
        {"command": 7},
        {"command": "ls", "shell": "powershell"},
    ):
        assert judge("exec", arguments) == "ask"


@posix_only
def test_redirections_and_operands_meet_the_rules_on_files():
    judge = Judge(
        ours(
            allow(tool="run_command", command=["echo", "cat", "cd", "cp", "tee"]),
            allow(tool="write_file", path="./out"),
            deny(tool=["read_file", "write_file"], path=".env"),
            deny(tool="write_file", path="**/.git/hooks/*"),
        )
    )
    assert {judge.run(line) for line in ("echo > out/a", "cat /etc/hostname .git/hooks/a", "echo 2>&1")} == {
        "allow"
    }
    bad = [
        "echo > a",
        "echo >> out/../a",
        "echo > $F",
        "cd /; echo > out/a",
        "cd $D; echo > out/a",
        "cat < a",
    ]
    bad += ["cat a/.env", "cd .git && tee hooks/a", "cp a .git/hooks", "echo > out/.env"]
    assert [line for line in bad if judge.run(line) != "deny"] == []


TOKENS = [
    *(
        "mark",
        "mark",
        "echo",
        "a",
        " ",
        " ",
        " ",
        "\n",
        ";",
        "|",
        "&&",
        "'",
        '"',
        "`",
        "\\",
        "\\\n",
        "#",
        "$",
        "$(",
        "(",
    ),
    *(
        ")",
        "{ ",
        "}",
        "${a:-",
        "<<E\n",
        "\nE\n",
        "<(",
        "\r",
        "\t",
        "=",
        "sh -c ",
        "eval ",
        "$'",
        " - ",
        "echo a",
        "'a'",
        '"a"',
    ),
]


@posix_only
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_whatever_bash_runs_is_found_or_the_line_is_unclear():
    """`mark` is a program of our own, which only leaves a file; nothing else is on the PATH but the shell."""
    bash, folder = shutil.which("bash"), Path.cwd()
    (folder / "sh").symlink_to(bash)
    (folder / "mark").write_text(f"#!{bash}\n: > ran\n")
    (folder / "mark").chmod(0o755)

    def runs_mark(line):
        Path("ran").unlink(missing_ok=True)
        subprocess.run(
            [bash, "-c", line], env={"PATH": str(folder)}, input=b"", capture_output=True, timeout=60
        )
        return os.path.exists("ran")

    pieces = st.lists(st.sampled_from(TOKENS), max_size=5).map("".join)

    @settings(max_examples=300)
    @given(pieces, pieces)
    def check(before, after):
        script = parse(line := f"echo {before}mark{after}")
        assert (
            script.unclear
            or "mark" in [command.program for command in script.commands]
            or not runs_mark(line)
        )

    assert runs_mark("echo `mark`")
    check()


STEPS = [
    *("t=x", "t=y", "export t=z", "cd a", "cd ..", "cd missing", "true", "false", "read t <<< w", "cd a > x"),
    *('echo > "$t"', "echo > x", "echo > ${t}1", "(cd a)", "(t=y)", "{ cd a; }", "! cd a", "t=y true"),
    *("for n in 1 2; do echo > x; cd a; done", "if cd a; then echo > x; fi", "echo $(cd a && echo > x)"),
]


@posix_only
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_whatever_file_bash_writes_is_found_or_is_not_known():
    root = Path.cwd()
    start = root.joinpath(*"aaaaaa")
    start.joinpath(*"aaaa").mkdir(parents=True)
    joined = st.tuples(st.sampled_from(STEPS), st.sampled_from([" && ", " || ", "; ", "\n", " | "])).map(
        "".join
    )

    @settings(max_examples=120)
    @given(st.lists(joined, max_size=4).map("".join), st.sampled_from(['echo > "$t"', "echo > x"]))
    def check(before, last):
        subprocess.run(
            ["bash", "-c", before + last], cwd=start, env=os.environ | {"t": "outer"}, capture_output=True
        )
        written = [path for path in root.rglob("*") if path.is_file()]
        for path in written:
            path.unlink()
        call = Call("", "s", "tools/call", "run", {"command": before + last}, str(start))
        places = [
            found.target
            for _, found in TargetFinder({}, [], LocalDisk()).find(call, frozenset(["file"])).files
        ]
        foreseen = {"/".join(path) for place in places for path in place.real}
        assert any(place.doubt for place in places) or set(map(str, written)) <= foreseen

    check()
