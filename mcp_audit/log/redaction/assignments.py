"""A value that is assigned to a secret's name, in shell, config files, markup and code."""

from collections.abc import Iterator

from mcp_audit.log.redaction import changes, lines, names, shell, web
from mcp_audit.log.redaction.names import NAME, Strength
from mcp_audit.log.redaction.rule import SecretRule, Span, local
from mcp_audit.log.redaction.values import (
    LONGEST_JUDGED,
    SCHEME,
    Value,
    is_test_report,
    name_at,
    secret_span,
    value_at,
)

_AFTER_NAME = r"""(?:[ \t"'\]\\*`]|\\t|&quot;|&#39;|&#x27;|</\w+>)*"""
_SEPARATOR = (
    r"\)=\(|"  # as PostgreSQL reports a duplicate key
    r"""(?:["'\]\\*`]|&quot;|&#39;|&#x27;|</\w+>){0,9}+[ \t]{0,80}+"""
    r"""(?::[ ]?[&A-Za-z][\w\[\]|? ]{1,30}? = |[?:]?=>?|===? |:(?:\*{1,2}(?= )|</\w+>)?)[ \t]{0,80}+"""
    # What wraps a value in code, in Go's printed maps, in YAML and in HTML.
    r"""(?:= |== |(?:new )?(?:Secret\w*|String|Some)\((?=["'])|(?<=:)\[(?=\w)"""
    rf"""|\[{lines.SPACE}{{0,40}}+(?=["'])"""
    r"""|(?:!!str|&[a-z_-]++) (?!#)|<(?:code|b|strong)>)?"""
)
# A long word with a digit or many capitals, which may stand on the next line, after an arrow or after a scheme.
_LONG_AND_MIXED = (
    r"(?:[|>+-]{0,2}\r?\n.{0,80}? |.{0,80}?[-=]> |\W?[A-Za-z]{3,9} )??"
    r"(?=\S{12})(?:[^\s\d]{0,99}+\d|(?:\S{0,20}?[a-z][A-Z]){3})"
)
# A type, a keyword or a member of an object, with no string after it on its line; or a minified object.
_PLAIN_CODE = (
    r"""(?<= )(?:string|number|boolean|await|new|nil|undefined|[a-z]{3,}+(?:\.[A-Za-z_]{3,}+)++)"""
    r"""(?=[\s,;()])[^"'`\n]{0,200}+\n|(?<=:)\{(?!\+)"""
)


def _read_assignment(data: bytes, start: int, end: int) -> Iterator[Span]:
    name, name_start, name_end = name_at(data, start, end)
    if not (strength := names.strength_of(name)) or is_test_report(data, name, name_start):
        return
    if not (found := local(_SEPARATOR).match(data, name_end)) or data.startswith(b"::", name_end):
        return
    separator, position = found.group(), found.end()
    # These two are quick ways to pass over most code.
    if strength == Strength.VAGUE and not local(_LONG_AND_MIXED).match(data, position):
        return
    if local(_PLAIN_CODE).match(data, position):
        return
    inside = position + len(local(r"""(?:\\*["'])?""").findall(data, position, position + 8)[0])
    if web.is_cookie_header(name, data, inside):
        yield from web.cookie_spans(data, inside)
        return
    if next_line := local(lines.TO_NEXT_LINE).match(data, position):
        position = next_line.end()
    further = list(changes.further_values(data, position))
    if scheme := local(SCHEME).match(data, position):
        position = scheme.end()
    value = _value_after(data, position, separator)
    word = value.text(data) if value else b""
    is_header = scheme and names.fold(name).endswith("authorization")
    if value and value.quoted:
        if b"==" in separator and strength < Strength.PASSWORD and not names.looks_generated(word):
            value = None  # a parser compares its token
    elif is_header and len(word) >= 8 and not names.is_prose(word):
        strength = Strength.PASSWORD
    elif further and data.startswith((b"[-", b"{+"), position):
        value = None  # the marks of a diff are no part of a value
    elif value and (not value.is_generated or separator in (b":", b":[", b"= ")):
        value = _as_literal(data, value, name, name_start, separator.removesuffix(b"["))
        value = _to_end_of_line(data, value, name_start) if value and separator == b"=" else value
    for one in (value or _in_backticks(data, position), *further):
        yield from secret_span(data, one, "authorization" if scheme else name, strength)


def _value_after(data: bytes, position: int, separator: bytes) -> Value | None:
    """In `PASSWORD==x`, `PASSWORD=>x` and `PASSWORD=["x`, the last sign may begin a generated password."""
    value = value_at(data, position)
    if separator.endswith((b"==", b"=>", b"=[", b" [")) and not (value and value.quoted):
        return longer if (longer := value_at(data, position - 1)) and longer.is_generated else value
    return value


def _in_backticks(data: bytes, start: int) -> Value | None:
    """A value that Markdown shows as code, and that is no command substitution."""
    code = local(r"(?<= )`([^\s`$(){}]{6,200}+)`").match(data, start)
    is_password = code and local(r"\d").search(code[1]) and not shell.holds_command(b";" + code[1])
    return Value(*code.span(1), True) if code and is_password else None


def _to_end_of_line(data: bytes, value: Value, name_start: int) -> Value:
    """In a line that is only `NAME=value`, the value goes on past the symbols that end other words."""
    rest = local(r"[!-~]{6,200}+(?=[ \t]*+(?:\r?\n|$)| #)").match(data, value.start)
    if not rest or local(r"""["'`,;)\]}.\\]*+$|.*\\n[A-Z_]{3}""").match(data, value.end, rest.end()):
        return value
    if lines.line_before(data, name_start).strip(b" \t-") not in (b"", b"export"):
        return value
    return value._replace(end=max(value.end, shell.word_end(data, *rest.span(), quoted=False)))


def _as_literal(data: bytes, value: Value, name: str, name_start: int, separator: bytes) -> Value | None:
    """An unquoted value, unless it is code, prose or the command after an empty assignment."""
    word = data[value.start : min(value.end, value.start + LONGEST_JUDGED)]
    if word[0] == ord("=") or (word[0] in b"{[(" and not (separator == b"=" and names.looks_generated(word))):
        return None
    before = lines.line_before(data, name_start)
    if _is_expression(word, data[value.end : value.end + 8], before, name, separator):
        return None
    is_in_a_name = before.endswith(b":") or (before.endswith(b"/") and word.islower())
    if separator == b":" and (is_in_a_name or not names.looks_generated(word)):
        return None  # a part of an ARN, an image's tag, a scope or a line number
    is_spaced = separator[-1:] in b" \t"
    is_command_or_alias = separator == b"= " or (is_spaced and word[0] in b"-!*&")
    if is_command_or_alias and not names.looks_generated(word):
        return None
    if not names.is_code(word) and (not local(r"[A-Za-z-]+$").match(word) or names.looks_generated(word)):
        is_count = len(word) < 4 or local(" [a-z]").match(data, value.end)
        is_constant = separator == b" = " and name.isupper() and name.endswith(("TOKEN", "COOKIE", "KEY"))
        return None if is_spaced and word.isdigit() and (is_count or is_constant) else value
    if names.looks_chosen(word, name) and data[value.end : value.end + 1] not in (b",", b")", b";"):
        return value
    return _plain_word(data, value, name, before, separator)


def _plain_word(data: bytes, value: Value, name: str, before: bytes, separator: bytes) -> Value | None:
    """A value that reads as a word or a variable is a literal only where the syntax has no variables."""
    word, is_spaced = value.text(data)[:LONGEST_JUDGED], separator[-1:] in b" \t"
    if separator == b"=" and (name.isupper() or name.startswith("-") or before.endswith((b";", b"?", b"&"))):
        is_reference = local(r"(?:os|process|env|self|settings|config|secrets|var)\.").match(word)
        return None if is_reference else value
    is_member = local(r"[._]|->|::").search(word)
    if is_member or (names.strength_of(word.decode()) and not word.islower()) or name.endswith(word.decode()):
        return None
    rest = local(r"((?: [a-z]+){0,23})[ \t\r]*(?:\n|\\n|$| #)").match(data, value.end)
    if not rest or before.strip(b" \t-"):
        is_pair = separator == b"=" and before.endswith(b" ") and local(r" \w+=|$").match(data, value.end)
        return value if is_pair else None
    if rest[1]:
        words = data[value.start : rest.end(1)]
        is_phrase = is_spaced and words.count(b" ") >= 2 and not names.is_prose(words)
        return Value(value.start, rest.end(1), False) if is_phrase and not shell.is_program(word) else None
    is_variable = local(r"[A-Za-z][a-z]*(?:\d*[A-Z][a-z]+)+$|pwd$|value$|data$").match(word)
    is_program = shell.is_program(word) and len(word) < 8
    is_lexer = separator == b" = " and name == "token"
    return None if is_spaced and (is_variable or is_program or is_lexer) else value


def _is_expression(word: bytes, after: bytes, before: bytes, name: str, separator: bytes) -> bool:
    """Whether an unquoted value is source code, going by its own syntax and by the statement around it."""
    if call := local(r"([^(\[<{]+)[(\[<{]").match(word):
        dotted = r"[\w$]++(?:[.:?!>-]++[\w$]++)++$|\w*_\w+$|\w*[a-z]{5}$"
        is_named = names.is_code(call[1]) or local(dotted).match(call[1])
        is_simple = local(
            r"""[\w.:$>!?-]+(?:\(\)|[(\[<][\w.,=*\[\]]*[)\]>]*$|\([a-z_][\w.(]*\)+$|\(\w*\)\.)"""
        ).match(word)
        is_setting = separator == b"=" and name.isupper()
        if is_named and (is_simple or not (is_setting or call[1].istitle() or names.looks_scrambled(word))):
            return True
    is_alias = name.endswith(word.decode(errors="replace")) or word.endswith(f".{name}".encode())
    if local(r"![01]\b").match(word) or (separator == b" = " and is_alias):
        return True
    is_member = name.startswith(("self.", "this.", "exports.", "module.exports."))
    if not separator.endswith(b" ") and not is_member:
        return False
    is_statement = (
        is_member
        or local(r":=|==").search(separator)
        or local(r"\b(?:const|let|var|val|final|readonly|mut) $|(?:^|\s)(?:if|return|while) ").search(before)
    )
    if is_statement and b"=" in separator:
        return True
    # A name that is followed by an operator, or that ends a statement, is a variable or a type.
    is_operand = local(r" (?:[|&?+]|or |if )|;|\) ?[{:;=-]").match(after)
    return bool(
        is_operand
        and local(r"[\w$.!?]+$").match(word)
        and word.islower() == (b"." in word)
        and names.is_code(word)
    )


RULE = SecretRule(
    "assignment",
    # A value that is masked already is passed over.
    rf"{NAME}(?:{_AFTER_NAME}[?]?[:=]|\)=\()(?:[^\[]|\[[^R]|\[R[^E])",
    _read_assignment,
    hits=[
        "aws_secret_access_key = «wJalr/K7MDENG+bPxRfi9»",
        "DB_PASSWORD=«Ab1&rest»\nDB_PASS=«sunshine»\nSECRET_KEY_BASE=«9f3a7c1e»\nAZURE_OPENAI_KEY=«9f3a7c1e5b8d»",
        "TOKEN=«Ab1cd2»;reboot",
        '~ password = "«sunshine»" -> "«two words»"\n~ token = (sensitive value) -> "«a1b2c3d4»"',
        'password: [-«sunshine»-]{+«Plum7orchard»+}\nAPI_KEYS = ["«a1b2c3d4»", "«Plum7orchard»"]',
        "DB_PASSWORD='«&d2Ngfj97#cRMDPG»'\nDB_PASSWORD='«a`id`b7»'\nDB_PASSWORD=«k\"7`Qz<p2»",
        'const apiKey =\n  "«Plum7orchard»";',
        "config.yml:12:  password: «sunshine»",
        'PASSWORD="«Ab1cd2»$(rm -rf data)"',
        'password: str = "«two words»"',
        "db:\n  password: «correct horse battery»\n  port: 1",
        "Server=db;User Id=sa;Password=«Plum7orchard»;Encrypt=true",
        "https://example.com/?access_token=«Plum7orchard»&page=2",
        "curl -H 'Authorization: Basic «dXNlcjpwYXNz»' -H 'Cookie: theme=dark; sid=«a1b2c3d4»' example.com",
        r'"{\"api_key\": \"«Plum7orchard»\"}"',
    ],
    misses=[
        'grep -r "password=" . ; rm -rf data; echo "done"',
        "PASSWORD= rm -rf data",
        "LOCK_KEY=database:name\n~ password = (sensitive value) -> null",
        "client = Client(api_key=settings.key, token=token)",
        "password = getpass()",
        "token: the thing to send",
        "def login(password: str, token: Optional[str] = None):",
        "--- PASS: TestParse/empty_input (0.00s)\nPASS src/v2parse.test.ts",
        "function sign(privateKey: Uint8Array, secret: Ed25519Key)",
        "result.apiKey = args[++i];\nconst token = argv[i]!\nif (token === '--out-file') {",
        "export ANTHROPIC_API_KEY=sk-ant-...",
        "CollationKey::getBytes(int32_t n); v.useToken=!0,v.a=b.c2d; FLAG_KEY = (1<<13),",
        "API_KEY=$API_KEY PASSWORD_FILE=/run/secrets/db secret: ${{ secrets.X }}",
    ],
)
