"""Secrets in captured web traffic, and in what tools that drive a browser show and do."""

from collections.abc import Iterator
from itertools import islice, pairwise

from mcp_audit.log.redaction import lines, names, shell
from mcp_audit.log.redaction.names import NAME, Strength
from mcp_audit.log.redaction.rule import SecretRule, Span, local
from mcp_audit.log.redaction.values import Value, secret_span, value_at, whole_value

_ATTRIBUTES = (b"path", b"domain", b"expires", b"max-age", b"samesite", b"priority")
_LONGEST_COOKIE = 5000
_LONGEST_TAG = 1000
_LONGEST_ATTRIBUTES = 500  # of a text box, before its value
_NEXT_OBJECT = rf"(?:[ \t\r,]|(?:\n|\\n){lines.PREFIX})*+\{{[^{{}}]{{0,{_LONGEST_COOKIE}}}+\}}"
_STRING = r"""\\*+(["'])((?:(?!\\*\1)[^\n]){0,200}+)\\*+\1"""


def is_secret_cookie(name: bytes, value: bytes) -> bool:
    if name.lower() in _ATTRIBUTES or names.is_placeholder(value):
        return False
    is_session = local("(?i)sess|sid|auth|token").search(name) and len(value) >= 4
    return bool(is_session or len(value) >= 12 or names.looks_generated(value))


def is_cookie_header(name: str, data: bytes, position: int) -> bool:
    """Whether the value at `position`, which has this name, is a list of cookies."""
    is_named = names.fold(name).endswith(("cookie", "cookies"))
    return is_named and bool(local(r"[\w.-]{1,100}=[^=\s]").match(data, position))


def cookie_spans(data: bytes, position: int) -> Iterator[Span]:
    """Each cookie's value has a mask of its own, so the semicolons between them stay."""
    cookie = r"""([\w.%$\[\]-]{1,100})=(?:\\?"(?=[^\s";]++"(?:;|\s|$)))?([^\s;"'\\]*+)"""
    while pair := local(cookie).match(data, position):
        end = shell.safe_end(data, *pair.span(2), quoted=True)
        end = pair.start(2) + len(data[pair.start(2) : end].rstrip(b",)]}"))
        if is_secret_cookie(pair[1], data[pair.start(2) : end]):
            yield Span(pair.start(2), end, "cookie", variable=pair[1].decode())
        following = local(r"""\\?"?; ?(?:(?i:expires=[^;\n]{0,40}|secure|httponly); ?)*+""").match(data, end)
        if not following:
            return
        position = following.end()


def _read_cookie_object(data: bytes, start: int, end: int) -> Iterator[Span]:
    """The object around the hint, or each in the list after it, as in a HAR file or a browser's saved state."""
    is_list = data[end - 1] == ord("[")
    position = end if is_list else data.rfind(b"{", max(0, start - _LONGEST_COOKIE), start)
    while position >= 0 and (cookie := local(_NEXT_OBJECT).match(data, position)):
        name, value, path = (
            local(rf"""\b{member}\\*["']?: ?\\*["']([^"'\\\n]++)""").search(data, *cookie.span())
            for member in ("name", "value", "path")
        )
        is_cookie = path or b"domain" not in data[start:end]  # a DNS record has a domain too
        if is_cookie and name and value and is_secret_cookie(name[1], value[1]):
            first, last, *_ = whole_value(data, *value.span(1))
            yield Span(first, last, "cookie", variable=name[1].decode(errors="replace"))
        position = cookie.end() if is_list else -1


def _read_cookie_jar(data: bytes, start: int, end: int) -> Iterator[Span]:
    tab = r"(?:\t|\\t)"
    row = local(rf"[^\s\\]*+{tab}(?:TRUE|FALSE){tab}\d++{tab}([\w.%$-]++){tab}([^\s\\]++)").match(data, end)
    if row and is_secret_cookie(row[1], row[2]):
        first, last, *_ = whole_value(data, *row.span(2))
        yield Span(first, last, "cookie", variable=row[1].decode())


def _read_part(data: bytes, start: int, end: int) -> Iterator[Span]:
    """A part of a multipart body has headers, an empty line, and then its value."""
    field = local(r"""[^=]*+=\\*["']?([^\s"'\\;]{1,100})""").match(data, start)
    name = names.name_in_label(field[1].decode(errors="replace")) if field else ""
    following = list(islice(lines.lines_from(data, end), 1, 6)) if name else []
    for (first, last), value in pairwise(following):
        if not data[first:last].strip():
            text = data[value[0] : value[1]]
            whole = whole_value(data, value[1] - len(text.lstrip()), value[1])
            yield from secret_span(data, whole, name)
            return


def _read_text_box(data: bytes, start: int, end: int) -> Iterator[Span]:
    """A field in a snapshot of a page's accessibility tree. Its label is its own, or on the line before."""
    label = local(rf"\w*+[ :]+{_STRING}").match(data, end - 1)
    name = names.name_in_label(label[2].decode(errors="replace")) if label else ""
    if not name and not (label and label[2][:1].isalpha()):
        before = data[max(0, start - lines.LOOK_BACK) : start].replace(b"\\n", b"\n").split(b"\n")
        if len(before) > 1 and (text := local(r"""[:"'] ?([^:"'\[\]]{2,80})""").findall(before[-2])):
            name = names.name_in_label(text[-1].decode(errors="replace"))
    if not name:
        return
    own, *below = islice(lines.lines_from(data, label.end() if label else end - 1), 3)
    value, attributes = None, data[own[0] : min(own[1], own[0] + _LONGEST_ATTRIBUTES)]
    if found := local(r"""\b(?i:value)(?:=|: ?)|^(?: \[[^\]]*+\])*+'?: """).search(attributes):
        value = _rest_of_line(data, own[0] + found.end(), own[1], is_one_word=found.group().endswith(b"="))
    for first, last in below if not value else ():
        indent = len(lines.line_before(data, start).partition(b"-")[0].partition(b"[")[0].partition(b"u")[0])
        child = local(r"([ \t]*+)(?:- text: |(?:\S+ )?StaticText )").match(data, first, last)
        if child and len(child[1]) > indent and not value:
            value = _rest_of_line(data, child.end(), last, is_one_word=False)
    yield from secret_span(data, value, name)


def _rest_of_line(data: bytes, start: int, end: int, is_one_word: bool) -> Value | None:
    is_quoted = local(r"""\\*(["']).*\1(?: [a-z]+)*\s*$""").match(data, start, end)
    if is_one_word or is_quoted:
        return value_at(data, start)
    return whole_value(data, start, start + len(data[start:end].rstrip()))


def _read_android_field(data: bytes, start: int, end: int) -> Iterator[Span]:
    """A field in a dump of an Android screen. While it is empty, its `text` is its hint."""
    opening = data.rfind(b"<", max(0, start - _LONGEST_TAG), start + 1)
    tag = local(rf"<[\w.]++ [^<>]{{0,{_LONGEST_TAG}}}+>").match(data, opening) if opening >= 0 else None
    if not tag or tag.end() < end:
        return
    found = {one[1]: one for one in local(r""" ([a-z-]++)=\\*+"([^"]*?)\\*+\"""").finditer(data, *tag.span())}
    given = {key.decode(): one[2].decode(errors="replace") for key, one in found.items()}
    labels = (given.get(key, "").rpartition("/")[2] for key in ("resource-id", "content-desc", "hint"))
    name = next(filter(None, map(names.name_in_label, labels)), "") if b"EditText" in tag.group() else ""
    name = name or ("password" if given.get("password") == "true" else "")
    text = given.get("text")
    if name and text and text != given.get("hint") and not (" " in text and names.name_in_label(text)):
        yield from secret_span(data, whole_value(data, *found[b"text"].span(2)), name)


def _read_typing(data: bytes, start: int, end: int) -> Iterator[Span]:
    """A script that fills in a field, which it names before the call or in the call's first argument."""
    selector = lines.line_before(data, start).rpartition(b";")[2]
    if first := local(rf"{_STRING}, ?(?=\\*[\"'])").match(data, end):
        selector, end = first[2], first.end()
    for words in local(r"[A-Za-z][\w -]*+").findall(selector):
        if (name := names.name_in_label(words.decode())) and (value := value_at(data, end)) and value.quoted:
            yield from secret_span(data, value, name)
            return


def _read_query_key(data: bytes, start: int, end: int) -> Iterator[Span]:
    name = data[start + 1 : end - 1].decode()
    if found := local(r"[\w.~%+=/-]{16,}+").match(data, end):
        yield from secret_span(data, Value(*found.span(), False), name, Strength.VAGUE)


RULES = (
    SecretRule(
        "text_box",
        r"(?:textbox|[Tt]ext ?[Ff]ield|TextBox|spinbutton)[ :]",
        _read_text_box,
        hits=[
            '- textbox "Password" [active] [ref=e7]: «Plum7orchard41»\n- button "Sign in"',
            '- textbox "Enter your API token *" [ref=e7]:\n  - /placeholder: Token\n  - text: "«a1b2c3d4»"',
            "- generic [ref=e6]: Password\n- textbox [ref=e7]: «sunshine»",
            'uid=1_5 textbox "Password" focusable value="«two words»"',
        ],
        misses=[
            '- textbox "Password" [ref=e7]\n- text: Welcome',
            '- textbox "Search" [ref=e7]: Plum7orchard41',
        ],
    ),
    SecretRule(
        "android_field",
        r"""EditText\\*"|<android\.widget\.EditText | password=\\*"true""",
        _read_android_field,
        hits=[
            '<node text="«sunshine»" resource-id="app:id/second" class="a.Field" password="true" />',
            '<node text="«a1b2c3d4»" resource-id="app:id/api_key" class="android.widget.EditText" />',
            '<android.widget.EditText text="«two words»" content-desc="Password" password="false">',
        ],
        misses=[
            '<node text="Sign-in" resource-id="app:id/password" class="android.widget.TextView" />',
            '<node text="New password" class="android.widget.EditText" password="true" />',
            '<node text="Plum7orchard" resource-id="app:id/user" class="android.widget.EditText" />',
        ],
    ),
    SecretRule(
        "typing",
        r"\.(?:fill|type|send_?[kK]eys|pressSequentially|setValue)\(|\)\.value ?= ?",
        _read_typing,
        hits=[
            "await page.getByRole('textbox', { name: 'Password' }).fill('«sunshine»');",
            'page.fill("input[type=password]", "«sunshine»")',
            'driver.find_element(By.ID, "passwd").send_keys("«sunshine»")',
        ],
        misses=["page.getByLabel('Password').fill(password)", "page.fill('#user', 'Plum7orchard')"],
    ),
    SecretRule(
        "multipart",
        rf"""form-data; ?name=[\\"']*[\w.\[-]*{NAME}""",
        _read_part,
        hits=['--b\r\nContent-Disposition: form-data; name="user[password]"\r\n\r\n«sunshine»\r\n--b--'],
        misses=['--b\r\nContent-Disposition: form-data; name="password"\r\n\r\n\r\n--b--'],
    ),
    SecretRule(
        "cookie_object",
        r"""(?:httpOnly|sameSite)\\*["']|[cC]ookies\\*["']: ?\[|"domain\\*":""",
        _read_cookie_object,
        hits=[
            '"cookies": [{"name": "theme", "value": "dark"}, {"name": "li_at", "value": "«a1b2c3d4»"}]',
            '{"name": "li_at", "value": "«a1b2c3d4»", "path": "/", "httpOnly": true}',
        ],
        misses=['{"name": "theme", "value": "dark", "httpOnly": false}'],
    ),
    SecretRule(
        "cookie_jar",
        r"(?:\t|\\t)(?:TRUE|FALSE)(?:\t|\\t)/",
        _read_cookie_jar,
        hits=["#HttpOnly_.example.com\tTRUE\t/\tTRUE\t0\tli_at\t«a1b2c3d4»"],
        misses=[".example.com\tTRUE\t/\tFALSE\t0\ttheme\tdark"],
    ),
    SecretRule(
        "query_key",
        r"[?&#](?:key|code|appid|ticket|code_verifier|SAMLResponse|client_assertion)=",
        _read_query_key,
        hits=["https://example.com/map?key=«9f3a7c1e5b8d2046»&q=x"],
        misses=["https://example.com/?key=release-notes-archive"],
    ),
)
