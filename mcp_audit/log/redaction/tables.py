"""Secrets in a column whose heading is a secret's name: in CSV, HTML, a drawn table, an SQL `INSERT` or a dump."""

from collections.abc import Iterator
from itertools import islice

from mcp_audit.log.redaction import lines, names, shell
from mcp_audit.log.redaction.names import CLEAR_NAME, Strength
from mcp_audit.log.redaction.rule import SecretRule, Span, linear, local
from mcp_audit.log.redaction.values import secret_span, whole_value

_LONGEST_HEADING = 800
_LONGEST_GAP = 4096  # how far rows are read with no secret in them
_BAR = "\N{BOX DRAWINGS LIGHT VERTICAL}".encode()
_RULED_LINE = r"---|===|(?:\xe2[\x94\x95][\x80\x81\x90]){3}"
_SEPARATOR = r"(?:[,;|\t]|\\t|\xe2\x94\x82)"
_Row = list[tuple[int, int]]  # where each of its cells is
# A cell up to the end of its first text, which may stand inside further tags.
_HTML_CELL = (
    r"(?i)<t[dh]\b[^<>]{0,900}+>(?:\s|\\[nrt]|<(?!/?t[dhr]\b)[^<>]{0,900}+>)*+((?:(?!\\[nr])[^<\r\n])*+)"
)


def _read_column(data: bytes, start: int, end: int) -> Iterator[Span]:
    return _column_spans(data, _table_at(data, start), end)


def _read_html(data: bytes, start: int, end: int) -> Iterator[Span]:
    """The name heads a column if its row has only headings, or is the table's first."""
    before = data[max(0, start - _LONGEST_GAP) : start].lower().rpartition(b"<table")[2]
    above, opening, row = before.rpartition(b"<tr")
    is_heading = data[end - 2] in b"hH" and not local(rf"(?i){lines.SPACE}*+<td").match(data, end)
    if opening and (is_heading or b"<tr" not in above):
        yield from _column_spans(data, _html_rows(data, start - len(opening + row)), end)


def _html_rows(data: bytes, position: int) -> Iterator[_Row]:
    """The row that begins at `position`, and those after it in the same table."""
    while edge := linear(r"(?i)<tr\b|</?table|$").search(data, position + 1, position + _LONGEST_GAP):
        cells = local(_HTML_CELL).finditer(data, position, edge.start())
        yield [(cell.start(1), cell.start(1) + len(cell[1].rstrip(b" \t:"))) for cell in cells]
        if edge.group().lower() != b"<tr":
            return
        position = edge.start()


def _column_spans(data: bytes, rows: Iterator[_Row], end: int) -> Iterator[Span]:
    """A column is one of secrets once a cell looks like one. From then on, any single word in it counts."""
    titles = [data[first:last].decode(errors="replace") for first, last in next(rows, [])]
    columns = {
        index: title for index, title in enumerate(titles) if names.strength_of(title) >= Strength.TOKEN
    }
    proven: set[int] = set()
    for cells in rows if columns and len(titles) > 1 else ():
        if len(cells) < 2 or cells[0][0] > end + _LONGEST_GAP or (len(cells) != len(titles) and not proven):
            return
        for index, title in columns.items() if len(cells) == len(titles) else ():
            first, last = cells[index]
            # The quote that ends a quoted table is no part of its last cell.
            word = local(r"""\\?['"]\)?;?(?: |$)""").split(data[first:last], 1)[0]
            if word == title.encode() or (not proven and _is_title(word)):
                return  # this row is a heading too, and has its own turn
            if index not in proven and _proves_column(word, title):
                proven.add(index)
            if index in proven and local(r"(?!\S* )\W*\w").match(word) and not shell.is_program(word):
                end = last
                yield from secret_span(
                    data, whole_value(data, first, first + len(word)), title, Strength.TOKEN
                )


def _is_title(word: bytes) -> bool:
    return bool(names.strength_of(word.decode(errors="replace"))) and not names.looks_generated(word)


def _proves_column(word: bytes, title: str) -> bool:
    return names.looks_generated(word) or names.looks_chosen(word, title) or names.looks_scrambled(word)


def _table_at(data: bytes, position: int) -> Iterator[_Row]:
    """The cells of the heading that `position` is in, and then those of each line below that is not just ruled."""
    if b"\n" not in (rest := data[position : position + _LONGEST_HEADING]) and b"\\" not in rest:
        return
    prefix = local(lines.PREFIX_OF_A_ROW).match(data, lines.line_start(data, position), position + 1)
    assert prefix
    start = prefix.end()
    # The table may be a quoted argument or value.
    if quote := local(r""".*(?:'|[(= ]"(?![\w -]*")|`)""").match(data, start, position + 1):
        start = quote.end()
    heading_line = r"""(?:[\w ,;|\t"\\-]|\xe2\x94\x82){3,}?(?:\r?\n|\\[rn])"""
    if not local(heading_line).match(data, start, start + _LONGEST_HEADING):
        return
    rows = lines.lines_from(data, start, lines.PREFIX_OF_A_ROW if prefix.group() else "")
    first, last = next(rows)
    heading = data[first:last]
    separator = max((b",", b";", b"|", b"\t", b"\\t", _BAR), key=heading.count)
    separator = separator if separator in heading else b"  "
    yield (titles := _cells(data, first, last, separator))
    is_data_frame = separator == b"  " and heading.startswith(
        b" "
    )  # its first column, the index, has no title
    for first, last in rows:
        cells = _cells(data, first, last, separator)
        if is_data_frame and len(cells) == len(titles) + 1:
            yield cells[1:]
        elif len(cells) == len(titles) or not local(_RULED_LINE).search(data, first, last):
            yield cells


def _cells(data: bytes, start: int, end: int, separator: bytes) -> list[tuple[int, int]]:
    """Where each cell of a row is, without the blanks and quotes around it."""
    cells: list[tuple[int, int]] = []
    position, is_open = start, False
    for cell in data[start:end].split(separator):
        first = cells.pop()[0] if is_open else position + len(cell) - len(cell.lstrip(b' "`\\'))
        is_open ^= separator == b"," and cell.count(b'"') % 2 == 1 and (is_open or cell.startswith(b'"'))
        if cell.strip() or separator != b"  ":
            cells.append((first, max(first, position + len(cell.rstrip(b' "`\\')))))
        position += len(cell) + len(separator)
    return cells


def _titles_before(data: bytes, position: int) -> list[str]:
    """The names in an SQL list of columns that ends at `position`."""
    heading = data[max(0, position - 1000) : position].rpartition(b"(")[2]
    heading = local(rf"\n{lines.PREFIX}").sub(b"", heading)
    return [title.strip(b' \t\r\n"`[]\\').decode(errors="replace") for title in heading.split(b",")]


def _read_dump(data: bytes, start: int, end: int) -> Iterator[Span]:
    """The rows of a table, as `pg_dump` writes them."""
    titles = _titles_before(data, start)
    rows = islice(lines.lines_from(data, end, ""), 1, None) if any(map(names.strength_of, titles)) else ()
    skipped = data.count(b"\t", lines.line_start(data, start), start)  # a tab may follow each line's number
    for first, last in rows:
        if len(cells := _cells(data, first, last, b"\t")[skipped:]) != len(titles) or first == last:
            return
        for title, cell in zip(titles, cells, strict=True):
            yield from secret_span(data, whole_value(data, *cell), title)


def _read_insert(data: bytes, start: int, end: int) -> Iterator[Span]:
    """The columns of an SQL `INSERT` name the values of each row."""
    titles = _titles_before(data, start)
    has_secrets = any(map(names.strength_of, titles))
    index, position = 0, end
    gap = f"{lines.SPACE}*+"
    item = r"""('(?:[^'\\]|''|\\.){0,4096}+'|"[^"]{0,4096}+")|[^,()']{0,200}+(?:\([^()]{0,200}\))?"""
    entry = local(rf"{gap}(?:{item}){gap}(,|\)(?:{gap},{gap}\()?)")
    while has_secrets and (found := entry.match(data, position)):
        if found[1]:
            value = whole_value(data, found.start(1) + 1, found.end(1) - 1)
            yield from secret_span(data, value, titles[index])
        index, position = index + 1 if found[2] == b"," else 0, found.end()
        if found[2] == b")" or index == len(titles):
            return


RULES = (
    SecretRule(
        "column",
        rf"""{_SEPARATOR}[ "\\]*[\w-]*{CLEAR_NAME}[ "\\]*(?:{_SEPARATOR}|[\r\n]|\\[rn])"""
        rf"""|{CLEAR_NAME}(?:\\*"?[,\t]\\*"?| +\| )\w|\w  +[\w-]*{CLEAR_NAME}(?:  | ?\n| ?\\n)""",
        _read_column,
        hits=[
            "user,password,role\nme,«Plum7orchard»,admin\n",
            '     1\ttoken,user\n     2\t«a1b2c3d4»,"Lee, Ann"',
            "| user | token |\n|--|--|\n| me | «a1b2c3d4» |",
            "   id  password\n0   1  «Plum7orchard»",
            "NAME   TOKEN      AGE\nci     «a1b2c3d4»   2d",
            "INSERT INTO notes VALUES (' id | token\n----+---\n  1 | «a1b2c3d4»');",
        ],
        misses=["user,password,role\nme,required,admin\n"],
    ),
    SecretRule(
        "html_table",
        rf"{CLEAR_NAME}(?:[:\s]|\\[nrt]|</\w+>)*</(?i:t[dh])>",
        _read_html,
        hits=[
            "<tr><th>Token</th><th>User</th></tr><tr><td><code>«a1b2c3d4»</code></td><td>me</td></tr>",
            "<TR><TD>User</TD><TD>Password</TD><TR><TD></TD><TD>«dragon2»</TD><TR><TD>me<TD>«sunshine»",
        ],
        misses=[
            "<tr><td>password</td><td>varchar</td></tr><tr><td>username</td><td>text</td></tr>",
            "<tr><th>id</th><td>int</td></tr><tr><th>password</th><td>text</td></tr><tr><th>line2</th><td></td>",
            "<tr><th>password</th><th>comment</th></tr></table><table><tr><td>a1b2c3d4</td><td>x</td></tr>",
        ],
    ),
    SecretRule(
        "insert",
        rf"\){lines.SPACE_HINT}*(?:VALUES|values){lines.SPACE_HINT}*\(",
        _read_insert,
        hits=["INSERT INTO users (name, password) VALUES ('ann', '«sunshine»'), (lower('Bo'), '«a1b2»');"],
        misses=["INSERT INTO users (name, password) VALUES ('ann', ?)"],
    ),
    SecretRule(
        "dump",
        r"\) FROM stdin;",
        _read_dump,
        hits=["COPY users (id, password) FROM stdin;\n1\t«sunshine»\n2\t\\N\n\\.\n"],
        misses=["COPY users (id, name) FROM stdin;\n1\tPlum7orchard\n"],
    ),
)
