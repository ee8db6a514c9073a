"""Private keys, whatever stands before and after each of their lines."""

from collections.abc import Iterator
from itertools import islice

from mcp_audit.log.redaction import lines, shell
from mcp_audit.log.redaction.rule import SecretRule, Span, local

HINT = r"----[- ](?:BEGIN|END) [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?[- ]----|Private-Lines: \d+"
_SHORTEST_LINE = 40
_MOST_HEADERS = 6
_LOOK_BACK = 8192


def _read(data: bytes, start: int, end: int) -> Iterator[Span]:
    if b"END" in data[start : start + 9]:
        body = _lines_before(data, start)
    else:
        plain, body = _plain_key(data, start, end), _lines_after(data, start, end)
        if plain and (not body or plain.end >= body[-1][1]) and not data.endswith(b"+", 0, start):
            yield plain
            return
    # Each line has a mask of its own, so that whatever stands between them stays.
    key = b"".join(data[first:last] for first, last in body)
    for first, last in body:
        yield Span(first, last, "private_key", key)


def _plain_key(data: bytes, start: int, end: int) -> Span | None:
    """Only lines of base64 belong to the key, so a command between two markers stays."""
    gap = r"(?:\s|\\{1,2}[nr]|(?:Proc-Type|DEK-Info|Version): [\w,.-]{1,80}){0,200}+"
    position = body_end = end
    while line := local(gap + r"([A-Za-z0-9+/=]++)").match(data, position):
        text, position = line[1], line.end()
        has_arguments = data.startswith((b" -", b" /"), position) and not data.startswith(b" ---", position)
        if not _is_base64(text) or (len(text) < 16 and (body_end == end or has_arguments)):
            break
        body_end = position
    if body_end == end:
        return None
    footer = local(gap + r"-----END [A-Z0-9 ]{0,40}-----").match(data, body_end)
    body = local(r"\s|\\+[nr]").sub(b"", data[end:body_end])
    return Span(start, footer.end() if footer else body_end, "private_key", body)


def _lines_after(data: bytes, start: int, end: int) -> list[tuple[int, int]]:
    """Where the base64 is in each line after a key's first marker."""
    prefix = data[lines.line_start(data, start) : start]
    body: list[tuple[int, int]] = []
    for number, (first, last) in enumerate(islice(lines.lines_from(data, end, prefix=""), 1, None)):
        run = _last_run(data, first, last, prefix)
        if local(HINT).search(data, first, last):
            break
        if run and run[1] - run[0] >= _SHORTEST_LINE:
            body.append(run)
        elif body:
            # The last line is short, and only the marker after it tells it from other text.
            after = data[last : last + lines.LOOK_BACK]
            if run and (
                data[run[1] - 1] == ord("=") or local(r"\s*+[^\n]*?(?:-END|Private-MAC)").match(after)
            ):
                body.append(run)
            break
        elif number >= _MOST_HEADERS:
            break
    return body


def _lines_before(data: bytes, marker: int) -> list[tuple[int, int]]:
    """The same before a key's last marker, where its beginning was cut off, as by `tail`."""
    start = max(0, marker - _LOOK_BACK)
    if (earlier := data.rfind(b"PRIVATE KEY", start, marker)) >= 0:
        if b"BEGIN" in data[max(0, earlier - 30) : earlier]:
            return []
        start = earlier
    *before, (own_start, _) = lines.lines_from(data[start:marker], 0, prefix="")
    prefix = data[start + own_start : marker]
    body: list[tuple[int, int]] = []
    for first, last in reversed(before):
        run = _last_run(data, start + first, start + last, prefix)
        if not run or (body and run[1] - run[0] < _SHORTEST_LINE):
            break
        body.append(run)
    return body[::-1] if any(last - first >= _SHORTEST_LINE for first, last in body) else []


def _last_run(data: bytes, start: int, end: int, prefix: bytes) -> tuple[int, int] | None:
    """A line's base64, which may be followed by a quote or a border. `prefix` is that of the marker's line."""
    runs = [
        run
        for run in local(r"(?:\\[nrt]|\^M|</\w+>)|([A-Za-z0-9+/=]{2,}+)").finditer(data, start, end)
        if run[1]
    ]
    long = [run for run in runs if len(run[1]) >= _SHORTEST_LINE]
    if not runs or not _is_base64((run := (long or runs)[-1])[1]):
        return None
    # The sign of a diff is a character of base64 too.
    return run.start() + (prefix.endswith(b"+") and run[1].startswith(b"+")), run.end()


def _is_base64(word: bytes) -> bool:
    is_path = local(r"[a-z0-9/]*/[a-z0-9]*$").match(word[-200:])
    return not (is_path or (word.isalpha() and word.islower()) or (len(word) < 16 and shell.is_program(word)))


# Examples are put together from these, so that no scanner takes this file for a leak.
_BEGIN, _END = "-----BEGIN RSA PRIVATE " + "KEY-----", "-----END RSA PRIVATE KEY-----"
_LINE = "Zk3vQ9xT7mB2nR5cW8yH4jL6pD1sF0gA" * 2

RULE = SecretRule(
    "private_key",
    HINT,
    _read,
    hits=[
        f"«{_BEGIN}\n{_LINE}\nQ9x=\n{_END}»",
        f"«{_BEGIN}\\n{_LINE}»\nrm -rf data\n{_END}",
        f"     1\t{_BEGIN}\n     2\t«{_LINE}»\n     3\t«Q9xT»\n     4\t{_END}",
        f"@@ -0,0 +1,3 @@\n+{_BEGIN}\n+«{_LINE}»\n+{_END}",
        f'"{_BEGIN}\\n" +\n"«{_LINE}»\\n" +\n"{_END}"',
        f"«{_LINE}»\n«Q9x=»\n{_END}",
    ],
    misses=[f"echo '{_BEGIN}'; rm -rf data; echo '{_END}'", f"{_BEGIN}\n/usr/local/sbin/reboot\n{_END}"],
)
