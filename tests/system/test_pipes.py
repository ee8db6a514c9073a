import os

from mcp_audit.system import pipes


def test_a_wide_pipe_takes_a_large_message_before_anyone_reads():
    data = b"\r\n\x1a\n" * 3000
    reading, writing = pipes.wide_pipe()
    pipes.write_all(writing, data)
    os.close(writing)
    with open(reading, "rb") as file:
        assert file.read() == data
