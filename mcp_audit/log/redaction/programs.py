"""Everyday programs that take a password in a short option or a bare argument, which no name gives away."""

import re
from collections.abc import Iterator, Sequence

from mcp_audit.log.redaction import lines, names, shell, web
from mcp_audit.log.redaction.names import Strength
from mcp_audit.log.redaction.rule import SecretRule, Span, linear, local
from mcp_audit.log.redaction.values import LONGEST_JUDGED, Value, secret_span, value_at, whole_value

_LONGEST_COMMAND = 1000
# A command ends at an operator or a newline that is neither quoted nor escaped.
_ARGUMENTS = r"""(?:[^;&|\n"'\\]|\\[\s\S]|"[^"\n]*+"|'[^'\n]*+'|["'])*+"""
_NEXT_ITEM = rf"""\\*+["'],(?:{lines.SPACE}|\\n){{0,80}}+\\*+(["'])((?:(?!\\*\1)[^\n]){{0,400}}+)"""
_MOST_ITEMS = 30
_GAP = r"(?: |\\\n)++"  # between two arguments
# `echo` or `printf` up to its one argument, and then what passes that on.
_ECHO = r"""(?:echo(?: -ne?| -e)?|printf(?: ['"]?%s(?:\\n)?['"]?)?) (?=(?:"[^"]*"|'[^']*'|\S+) *{}$)"""
_INTO_A_FILE = r"""((?:echo [^\s>]+|[ "'])>>?|[ |]tee(?: -a)?) ?[\\"']*"""
_HERE_DOCUMENT = (
    rf"""["']? <<-? ?["']?(\w++)["']?\n(?:(?=\S++\n\1)|{lines.PREFIX}(?=\S++\n{lines.PREFIX}\1))"""
)
# After `AUTH`: a mail server's mechanism, a word of a manual or a log, or code.
_NO_PASSWORD = (
    r"[A-Z][A-Z\d-]+$|(?i:password|token|error|fail|succe|command)[a-z]*$|\d{4}-\d\d-|[\w.+-]+@[\w-]+\."
    r"|[=(\[]|\w+=[^=]"
)
_USER = r"""(?P<quote>["']?)[^\s:"'%]{0,100}+"""


def _program(program: str, option: str, hit: str, miss: str) -> SecretRule:
    """`option` matches up to the start of the secret. If it has passed an opening quote, that is its `quote`."""

    def read(data: bytes, start: int, end: int) -> Iterator[Span]:
        if data[start - 1 : start].isalnum() and data[start - 2 : start] != b"\\n":
            return
        if local(_NEXT_ITEM).match(data, end - 1):
            yield from _read_list(data, start, end - 1)
            return
        # The next mention of the program has its own turn, so no part of the text is read twice.
        limit = end + _LONGEST_COMMAND
        # One with no option may be an argument, such as a file of that name, unless yet another follows at once.
        again = local(rf"\s(?:{program})\s+(?:-|\S{{0,20}}\s?(?:{program})\s)").search(data, end, limit)
        arguments = local(_ARGUMENTS).match(data, end - 1, again.start() if again else limit)
        assert arguments
        for found in local(option).finditer(data, *arguments.span()):
            value = value_at(data, found.end())
            if quote := found.groupdict().get("quote"):
                closing = data.find(quote, found.end(), limit)
                if closing > 0:
                    last = shell.quoted_end(data, found.start("quote"), found.end(), closing)
                    value = Value(found.end(), last, True)
            if value and (value.is_generated or data[value.start] != ord("-")):
                yield from secret_span(data, value, "password")

    return SecretRule(hit.split()[0], rf"""(?:{program})[ "'\\]""", read, hits=[hit], misses=[miss])


def _read_list(data: bytes, start: int, end: int) -> Iterator[Span]:
    """A command as a printed list of strings, in which the program's name is at `start`."""
    items = [(start, end)]
    while len(items) < _MOST_ITEMS and (item := local(_NEXT_ITEM).match(data, items[-1][1])):
        items.append(item.span(2))
    for index, spans in in_arguments([data[first:last].decode("latin-1") for first, last in items]).items():
        first, last = items[index]
        yield from secret_span(data, whole_value(data, first + spans[0].start, last), "password")


def _echoed(data: bytes, position: int, link: str) -> Value | None:
    echo = local(_ECHO.format(link)).search(data, max(0, position - 300), position)
    return value_at(data, echo.end()) if echo else None


def _read_piped_password(data: bytes, start: int, end: int) -> Iterator[Span]:
    if value := _echoed(data, start, r"\|[^|;&\n]*"):
        if data.startswith(b"chpasswd", start):
            value = value._replace(start=data.find(b":", value.start, value.end) + 1 or value.start)
        yield from secret_span(data, value, "password")


def _read_written_secret(data: bytes, start: int, end: int) -> Iterator[Span]:
    """One word that is written to a file with a secret's name, or in a folder of secrets."""
    if not (target := local(rf"{_INTO_A_FILE}([\w./~${{}}-]{{1,300}}+)").match(data, start)):
        return
    folder, _, file = target[2].decode().rpartition("/")
    name = re.sub(r"^\.|[_-]?file(?:\.txt)?$|\.txt$", "", file)
    if names.strength_of(name) < Strength.TOKEN:
        if not (name.endswith(".key") or (folder.endswith("secrets") and "." not in file)):
            return
        name = "secret"
    here = local(_HERE_DOCUMENT).match(data, target.end(), end + _LONGEST_COMMAND)
    link = r"(?:>>?|\|(?: sudo)? ?tee(?: -a)?)"
    value = value_at(data, here.end()) if here else _echoed(data, target.end(1), link)
    word = value.text(data)[:LONGEST_JUDGED] if value else b""
    if not (local(r"\s|^[\w.-]+=[^=]").search(word) or shell.is_program(word)):
        yield from secret_span(data, value, name)


def _read_auth(data: bytes, start: int, end: int) -> Iterator[Span]:
    """Redis's `AUTH [user] password`. Where it may be a comment or a message, the password must look like one."""
    start += 2 if data.startswith(b"\\n", start) else 0
    command = local(r"""(?::\S+ )?\w+[\\"]*+ (?:[\\"]*+[\w.@-]{1,100}+[\\"]*+ (?=[^\s|;&<>#-]))?""")
    if not (found := command.match(data, start)) or not (value := value_at(data, found.end())):
        return
    word = value.text(data)[:LONGEST_JUDGED]
    is_quoted = value.quoted and data[end - 1] in b'"\\'  # as `MONITOR` shows it
    is_sent = data[start] == ord(":") or local(r"""\\r\\n|(?:\\n)?["'] \|""").match(data, value.end)
    before = lines.line_before(data, start)
    is_first = not before.strip() and not data.endswith((b"# ", b"// "), 0, start)
    is_alone = is_first and found.end() == end and local(r"\r?\n|\\n|$").match(data, value.end)
    is_command = is_first or local(r"""(?:["']|HELLO \d )$""").search(before)
    is_plain = (is_sent or is_alone) and not names.is_prose(data[start : value.end])
    is_password = is_plain or (is_command and (value.is_generated or names.looks_generated(word)))
    if is_quoted or (is_password and not local(_NO_PASSWORD).match(word)):
        yield from secret_span(data, value, "password")


def _read_curl_key(data: bytes, start: int, end: int) -> Iterator[Span]:
    """Some APIs take the key as the user's name, with an empty password."""
    found = local(r"""["']?([\w-]{16,200}+):(?:[Xx]|api_token)?(?:["'\s]|$)""").match(data, end)
    if found and names.looks_generated(found[1]):
        yield Span(*found.span(1), "api_key")


RULES = (
    _program(
        "curl",
        rf"\s(?:-[a-zA-Z]{{0,5}}[uU] *|--(?:proxy-)?user[ =]){_USER}:",
        "curl -su 'deploy:«two words»' host",
        "curl -u deploy host:80; docker run -u 1000:1000 x",
    ),
    SecretRule(
        "key_as_user",
        " -u ",
        _read_curl_key,
        hits=["curl -u «9f3a7c1e5b8d2046»: host"],
        misses=["docker run -u 1000:1000 x"],
    ),
    SecretRule(
        "cookie_option",
        r""" (?:-b|--cookie) [\\"']*""",
        lambda data, start, end: web.cookie_spans(data, end),
        hits=["curl -b 'theme=dark; sid=«a1b2c3d4»' host"],
        misses=["curl -b cookies.txt host"],
    ),
    _program("https?", rf"\s(?:-a|--auth)[ =]{_USER}:", "http -a deploy:«Plum7orchard» host", "http host:80"),
    _program(
        "mysql(?:dump|admin|import|sh)?|mariadb(?:-dump)?|7z[az]?|unrar|rar",
        r"\s-p(?!\s)",
        "mysql -p«Plum7orchard41» shop",
        "mysql -p shop; mkdir -p a/b",
    ),
    _program(
        "sshpass",
        r"\A\s-p *|(?<=sshpass)\s-p *",
        "sshpass -p «sunshine» ssh -p 22 host",
        "sshpass -e ssh -p 22 host",
    ),
    _program(
        "login|mongo(?:sh|dump|restore|export|import)?|twine|cqlsh|cypher-shell",
        r"\s-p +",
        "docker login -u me -p «sunshine» host",
        "docker run -p 80:80 x",
    ),
    _program(
        "(?:redis|valkey)-cli",
        r"\s(?:-a +|(?i:auth) +(?:[\w.@-]++ +(?=[^\s<>#-][^\s>]*+(?:\s*$| \d?>)))?)",
        "redis-cli -a «sunshine» ping",
        "redis-cli -p 6379 ping",
    ),
    SecretRule(
        "redis_auth",
        r'(?:\b|\\n)AUTH[ "\\]|:\d+(?:\[\d+\])?> auth ',
        _read_auth,
        hits=[
            "PING\nAUTH «sunshine»\nAUTH me «Plum7orchard»",
            "db:6379> auth me «sunshine»",
            r"printf 'AUTH «sunshine»\r\n' | nc db 6379",
            '"AUTH" "me" "«sunshine»"',
        ],
        misses=["AUTH LOGIN", "AUTH failed", "AUTH username password", "# AUTH routes", "AUTH = None"],
    ),
    _program(
        "snmp[a-z]{3,8}",
        r"\s-[cAX] *+(?!(?i:community)\b)",
        "snmpwalk -v2c -c «sunshine» host",
        "snmpwalk -v3 -a SHA host",
    ),
    _program(
        "mc|mcli",
        rf"""\s(?:alias set|config host add)(?: --\S++)*+ \S++{_GAP}["']?(?:http|\$)\S++{_GAP}\S++{_GAP}""",
        "mc alias set s3 https://host:9000 minio «sunshine» --api S3v4",
        "Run mc alias set before you copy anything; mc alias set s3 https://host:9000",
    ),
    _program(
        "sqlcmd|bcp|ipmitool|mosquitto_[ps]ub|unzip|zip",
        r"\s-P *",
        "sqlcmd -U sa -P «sunshine»",
        "unzip -p a.zip",
    ),
    _program(
        "ldap(?:search|add|modify|delete|whoami|passwd)|-generic-password",
        r"\s-w +",
        "ldapsearch -w «sunshine» -b dc=x",
        "ldapsearch -W -b dc=x",
    ),
    _program(
        "smbclient|rpcclient",
        rf"\s(?:-U *|--user=){_USER}%",
        "smbclient //h/s -U me%«sunshine»",
        "smbclient -U me //h/s",
    ),
    _program(
        "lftp", r"""\s-u (?P<quote>["']?)[^\s,]{1,100},""", "lftp -u me,«sunshine» host", "lftp -u me host"
    ),
    _program(
        "openssl",
        r"""\s(?P<quote>["']?)pass:|\s-[kK] +""",
        "openssl rsa -passin pass:«sunshine»",
        "openssl rsa -passin env:PASS",
    ),
    _program("ssh-keygen", r"\s-[NP] +", "ssh-keygen -N '«two words»' -f key", "ssh-keygen -N '' -f key"),
    _program(
        "htpasswd",
        r"\s-[a-zA-Z]*b[a-zA-Z]* (?:\S+ ){1,2}(?=\S+\s*$)",
        "htpasswd -b file me «sunshine»",
        "htpasswd -c file me",
    ),
    _program(
        "rabbitmqctl",
        r"\s(?:add_user|change_password) \S+ ",
        "rabbitmqctl add_user me «sunshine»",
        "rabbitmqctl list_users",
    ),
    _program(
        "vault", r"(?<=vault)\slogin (?!\w+=)", "vault login «s.Plum7orchard»", "vault login -method=oidc"
    ),
    _program(
        "net use",
        r"\s/user:\S+ (?![/*])",
        r"net use \\h\s /user:me «sunshine»",
        r"net use \\h\s /user:me /persistent:yes",
    ),
    _program(
        "secret set|create secret",
        r"\s(?:(?:-b|--body|--value)[ =]|--from-literal[ =](?P<quote>[\"']?)(?!user)[\w.-]+=)",
        "gh secret set DEPLOY --body «sunshine»",
        "kubectl create secret generic db --from-file=key",
    ),
    _program("net user", r"(?<=user) [\w.-]+ (?![/*])", "net user me «sunshine» /add", "net user me /delete"),
    SecretRule(
        "piped_password",
        "sudo -S|--password-stdin|--with-token|chpasswd|secrets? (?:create|set|put|versions add) ",
        _read_piped_password,
        hits=["echo '«sunshine»' | sudo -S ls", "echo me:«sunshine» | chpasswd"],
        misses=["echo $TOKEN | docker login --password-stdin"],
    ),
    SecretRule(
        "written_secret",
        rf"{_INTO_A_FILE}[\w./~${{}}-]*(?i:pass|pw|secret|token|key|cred)",
        _read_written_secret,
        hits=[
            "echo «sunshine» > secretfile; echo -n '«a1b2c3d4»' >/run/secrets/db",
            "echo «a1b2c3d4» | sudo tee ~/.vault-token",
            "cat > api.key <<EOF\n«a1b2c3d4»\nEOF",
        ],
        misses=[
            "echo $TOKEN > token",
            "echo a1b2c3d4 > token.log",
            "echo REGION=eu1 >> .secrets",
            "echo reboot > secret",
        ],
    ),
)


def is_option(word: object) -> bool:
    return isinstance(word, str) and word.startswith("-") and "=" not in word


def in_arguments(words: Sequence[str]) -> dict[int, list[Span]]:
    """The secrets in a list of arguments, by the index of the argument."""
    if not any(map(is_option, words)) and "alias" not in words and "AUTH" not in words:
        return {}
    encoded = [word.encode(errors="surrogatepass") for word in words]
    line = b" ".join(local(r"""[\s;&|<>"'\\`]""").sub(b"_", word) for word in encoded)
    spans = [span for rule in RULES if linear(rule.hint).search(line) for span in rule.find(line)]
    found, start = {}, 0
    for index, word in enumerate(encoded):
        inside = [span for span in spans if start <= span.start < start + len(word)]
        if inside and (
            b" " not in word or (index and is_option(words[index - 1]) and words[index - 1] != "-c")
        ):
            found[index] = [Span(inside[0].start - start, len(word), inside[0].name)]
        start += len(word) + 1
    return found
