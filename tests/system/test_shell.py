import pytest

from mcp_audit.system.shell import batch_file_line


@pytest.mark.parametrize(
    ("word", "written"),
    [
        ("-y", "-y"),
        ("@scope/server@1.2", "@scope/server@1.2"),
        ("", '""'),
        ("a&b^c", '"a&b^c"'),
        ('a"b', '"a""b"'),
        ('a\\"b', '"a\\\\""b"'),
        ("a b\\", '"a b\\\\"'),
        ("p%40ss", '"p%%cd:~,%40ss"'),
        ("%PATH%", '"%%cd:~,%PATH%%cd:~,%"'),
    ],
)
def test_an_argument_of_a_batch_file_is_quoted_for_cmd(word, written):
    assert batch_file_line(["npx.cmd", word]).endswith(f' /d /e:on /v:off /s /c "npx.cmd {written}"')


@pytest.mark.parametrize(
    ("word", "cause"),
    [("secret\n", "argument 1 has a line break"), ("secret\r", "line break"), ("secret%" * 700, "8191")],
    ids=["LF", "CR", "long"],
)
def test_what_cmd_would_cut_short_is_refused_without_being_shown(word, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        batch_file_line(["npx.cmd", word])
    assert "secret" not in str(refusal.value)
