"""Secrets that the syntax around them gives away: an option, a phrase, a call, a URL or a connection string."""

from collections.abc import Iterator

from mcp_audit.log.redaction import changes, generated, lines, names, shell
from mcp_audit.log.redaction.names import CLEAR_NAME, NAME, Strength
from mcp_audit.log.redaction.rule import SecretRule, Span, local
from mcp_audit.log.redaction.values import (
    LONGEST_JUDGED,
    Value,
    is_test_report,
    name_at,
    secret_span,
    value_at,
)

_BLANK = r"(?:[ \t]|\\t)"
_WIDE_COLON = "\N{FULLWIDTH COLON}"


def _read_option(data: bytes, start: int, end: int) -> Iterator[Span]:
    link = rf"""[ \t]++(?:\\\n(?:{lines.PREFIX}(?=\s))?\s*+)?|\\?["'], ?(?=\\?["'])"""
    option = local(rf"(-[\w.-]{{1,100}}+)(?:{link})").match(data, start)
    if not option or data[start - 1 : start].isalnum():
        return
    name, value = option[1].decode(), value_at(data, option.end())
    strength = Strength.VAGUE if name == "--key" else names.strength_of(name)
    if value and (value.quoted or value.is_generated or data[value.start] != ord("-")):
        word = value.text(data)
        is_metavariable = word.isalpha() and word.isupper()
        is_word = word.isalpha() and (
            names.is_prose(word)
            or word in (b"flag", b"flags", b"option", b"options", b"argument", b"parameter")
            or shell.is_program(word)
        )
        is_remark = local(r"\([A-Za-z]++[,:]? [^()\n]{1,100}+\)").match(data, value.start)
        if value.quoted or not (is_metavariable or is_word or is_remark):
            yield from secret_span(data, value, name, strength)


# What may stand between a name and its value: the tags of a table, the rest of a heading, or a few words and a gap.
_PHRASE = (
    rf"</\w+>{lines.SPACE}{{0,40}}+<(?:td|dd|span|div)[^<>]{{0,80}}>(?:<(?:code|b|strong)>)?"
    r"""| (?:(?:is generated )?for|to) [^\n\\"]{1,100}?:"""
    rf"(?:\s{{1,20}}+(?!{lines.PREFIX}\r?\n)|{lines.SPACE}{{1,20}}+)(?=\S++\r?(?:\n|$))"
    r"|(?:(?: (?:for|of|on) [\w .@-]{1,40}?)? (?:is|was|to)(?: now)?:?| for [\w .@-]{1,40}+:| (?:\[\w+\]|provided):)?"
    r"(?:[ \t]|(?:\||\xe2\x94\x82)(?=\s)|(?<! )\|){1,40}+(?:`(?=[^\s`]++`(?![^\s.,;)])))?"
)
_A_NAME = r"[-(*]|[\w:]+[a-z]\(|[\w.-]+[=(]\S*[^=]$|[a-z0-9]+(?:[-_./][a-z]+\d*)+$"


def _read_phrase(data: bytes, start: int, end: int) -> Iterator[Span]:
    """With only a space or a few words between a name and a value, the value itself must look like a secret."""
    name, name_start, name_end = name_at(data, start, end)
    strength = names.strength_of(name)
    if strength < Strength.TOKEN or is_test_report(data, name, name_start):
        return
    if not (link := local(_PHRASE).match(data, name_end)) or not (value := value_at(data, link.end())):
        return
    word = value.text(data)
    is_random = value.is_generated and (names.chance_points(word) > 2 or not local("[a-z]{5}").search(word))
    word = word if is_random else word.partition(b"</")[0]
    is_statement = value.quoted and name.endswith("PASSWORD")  # SQL, `setx` or `#define`
    is_long_enough = len(word) >= (6 if strength == Strength.PASSWORD else 12)
    is_name = local(_A_NAME).match(word[:LONGEST_JUDGED]) or names.is_code(word)
    is_generated = is_long_enough and names.looks_generated(word) and not is_name
    if (
        is_random
        or is_statement
        or is_generated
        or (names.looks_chosen(word, name) and not word.endswith(b"!"))
    ):
        for one in (value._replace(end=value.start + len(word)), *changes.further_values(data, link.end())):
            yield from secret_span(data, one, name)


def _read_arguments(data: bytes, start: int, end: int) -> Iterator[Span]:
    name, name_start, name_end = name_at(data, start, end)
    gap = rf"{lines.SPACE}{{0,40}}+"
    link = local(rf"""(?:\\?["'](?:,{gap}|\) \{{ )|\()(?=b?\\?["'])""").match(data, name_end)
    if link and (value := value_at(data, link.end())):
        word = value.text(data)
        before = local(f"{lines.SPACE}++").sub(b"", data[max(0, name_start - 80) : name_start])
        opening = before.rstrip(b"\"'\\")[-1:]
        is_call = opening == b"(" and name.isupper()
        # In a longer list of strings, the next one is just another name.
        is_list = b"(" not in link.group() and (
            opening == b"," or local(rf"""\\?["'],{gap}\\?["']""").match(data, value.end)
        )
        looks_secret = names.looks_scrambled if is_list else names.looks_generated
        if (is_call and not is_list) or looks_secret(word.rpartition(b" ")[2]):
            yield from secret_span(data, value, name)


def _read_url_password(data: bytes, start: int, end: int) -> Iterator[Span]:
    user = r"""://[^\s/:"'\\]{0,200}+:"""
    if (login := local(user).match(data, start)) and (last := generated.password_in_url(data, login.end())):
        yield _url_password(data, login.end(), last)
        return
    found = local(
        rf"""(?:{user}(?!\d+[/?,])([^\s/"'\\]{{1,400}}|[^\s"'\\@]{{1,100}})|://([\w-]{{20,400}}+))@[\w\[$%{{/]"""
    ).match(data, start)
    if found and found.lastindex:
        first, last = found.span(found.lastindex)
        last = shell.safe_end(data, first, last, quoted=True)
        word = data[first:last]
        is_example = names.is_placeholder(word) or local(r"://user(?:name)?:pass(?:word)?@").match(
            data, start
        )
        if word and not is_example and (found.lastindex == 1 or names.looks_generated(word)):
            yield _url_password(data, first, last)


def _url_password(data: bytes, start: int, end: int) -> Span:
    from urllib.parse import unquote_to_bytes

    return Span(start, end, "url_password", unquote_to_bytes(data[start:end]))


def _read_login(data: bytes, start: int, end: int) -> Iterator[Span]:
    """Connection strings that are not URLs: Go's MySQL driver, Oracle, and a line of `.pgpass`."""
    pattern = (
        r"""\w:([^\s:"']{1,100})@(?:tcp|unix)\("""
        r"""|(?:thin:|sqlplus )\w+/([^\s@"']{1,100})@"""
        r"""|:5432:[\w*-]+:[\w*-]+:([^\s"'\\]{1,100})"""
    )
    for found in local(pattern).finditer(data, max(0, start - 110), end + 200):
        if found.lastindex and found.start() <= start < found.end():
            first, last = found.span(found.lastindex)
            value = Value(first, shell.safe_end(data, first, last, quoted=False), False)
            yield from secret_span(data, value, "password")


def _read_after_keyword(data: bytes, start: int, end: int) -> Iterator[Span]:
    is_prose = data.startswith(b"identified", start) and not local(r"(?i)user |grant ").search(
        lines.line_before(data, start)
    )
    if not is_prose and (value := value_at(data, end)) and value.quoted:
        yield from secret_span(data, value, "password")


def _read_announced(data: bytes, start: int, end: int) -> Iterator[Span]:
    if (value := value_at(data, end)) and (value.is_generated or names.looks_generated(value.text(data))):
        yield from secret_span(data, value, "password")


def _read_login_call(data: bytes, start: int, end: int) -> Iterator[Span]:
    """The password comes after the user's name, and in a call that connects, the address comes before both."""
    count = 2 if local(r"(?i)connect|PDO").search(data, start, end) else 1
    if user := local(rf"""(?:(?:\\?["'][^"'\n]{{0,100}}["']|[\w.$]{{1,40}}), ?){{{count}}}|key=""").match(
        data, end
    ):
        yield from _read_after_keyword(data, start, user.end())


RULES = (
    SecretRule(
        "option",
        rf"""-[\w.-]*(?:{NAME}|-key)(?:{_BLANK}|\\*["'],)""",
        _read_option,
        hits=['login --password "«two words»" --user me', "keytool -storepass «changeit»"],
        misses=["docker login --password-stdin x", "use the --token flag", "x --password ; rm -rf data"],
    ),
    SecretRule(
        "phrase",
        rf"""{CLEAR_NAME}(?: (?:(?:is generated )?for|to) [^\n\\"]+:{lines.SPACE_HINT}+"""
        r"|(?:(?: (?:for|of|on) [\w .@-]+?)? (?:is|was|to)(?: now)?:?| (?:\[\w+\]|provided):"
        rf"|</\w+>{lines.SPACE_HINT}*<(?:td|dd|span|div)[^<>]*)?"
        rf"""(?:{_BLANK}|[|>]|\xe2\x94\x82)+)(?:N?["'`\\]|[^\s\d]*\d|\S*[!-@\[-~][A-Z])""",
        _read_phrase,
        hits=[
            "machine example.com login me password «Plum7orchard»",
            "The password for the staging database is «Plum7orchard».",
            "Use this password to sign in:\n\n«Plum7orchard»\n",
            "ALTER ROLE app WITH PASSWORD '«sunshine»';",
            "aws configure set aws_secret_access_key «wJalr/K7MDENG+bPxRfi9»",
        ],
        misses=["The password is required.", "the token is base64 text", "kubectl get secret app-tls-v2"],
    ),
    SecretRule(
        "arguments",
        rf"""{NAME}(?:\\*["'](?:,|\) \{{)|\(\\*["'])""",
        _read_arguments,
        hits=["define('DB_PASSWORD', '«sunshine»');", 'config.setPassword("«Plum7orchard»")'],
        misses=['fields = ["password", "email"]', 'os.getenv("API_KEY", "")'],
    ),
    SecretRule(
        "url_password",
        r"://[^\s/:]*(?::[^\s@]*)?@",
        _read_url_password,
        hits=["postgres://app:«p@ss7word»@db/main", "https://«9f3a7c1e5b8d20469f3a7c1e»@example.com/1"],
        misses=["https://example.com:8443/a@b", "ssh://git@example.com", "postgres://app:${PASSWORD}@db"],
    ),
    SecretRule(
        "connection_string",
        r"@(?:tcp|unix)\(|thin:|sqlplus |:5432:",
        _read_login,
        hits=[
            "app:«sunshine»@tcp(db:3306)/shop",
            "sqlplus scott/«tiger»@orcl",
            "db:5432:shop:app:«sunshine»",
        ],
        misses=["docker run -p 127.0.0.1:5432:5432 postgres"],
    ),
    SecretRule(
        "keyword",
        r"(?i:identified (?:with \w+ )?by |ConvertTo-SecureString (?:-String )?|set password for \S+ = )"
        r"|[ (]crypt\(",
        _read_after_keyword,
        hits=["CREATE USER app IDENTIFIED BY '«sunshine»';", "SET pw = crypt('«sunshine»', salt)"],
        misses=["Each row is identified by its key."],
    ),
    SecretRule(
        "announced",
        rf"::add-mask::|(?:Unseal|Recovery) Key \d+: |Key Content +: |(?i:password){_WIDE_COLON} ?"
        rf"""|(?:{names.PASSWORD_ABROAD})[\\"']* ?(?:[:=]|{_WIDE_COLON}) ?""",
        _read_announced,
        hits=["::add-mask::«a1b2c3d4»", "Passwort: «Plum7orchard»", f"密码{_WIDE_COLON}«Plum7orchard»"],
        misses=["Passwort: erforderlich", 'echo "::add-mask::$VALUE"'],
    ),
    SecretRule(
        "login_call",
        r"(?:\.login|\.auth|UserPassword|BasicAuth|Credentials?|auth ?= ?"
        r"|getConnection|mysqli?_connect|PDO(?:->__construct)?)\(",
        _read_login_call,
        hits=[
            'requests.get(url, auth=("me", "«sunshine»"))',
            "smtp.login(user, '«sunshine»')",
            'DriverManager.getConnection(url, "root", "«sunshine»");',
        ],
        misses=["smtp.login(user, password)"],
    ),
)
