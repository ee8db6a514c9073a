"""Everyday programs that take a password in a short option or a bare argument, which no name gives away."""

from collections.abc import Iterator

from mcp_audit.log.redaction import names, shell, web
from mcp_audit.log.redaction.names import Strength
from mcp_audit.log.redaction.rule import SecretRule, Span, linear, local
from mcp_audit.log.redaction.values import Value, secret_span, value_at

_LONGEST_COMMAND = 1000
# A command ends at an operator or a newline that is neither quoted nor escaped.
_ARGUMENTS = r"""(?:[^;&|\n"'\\]|\\[\s\S]|"[^"\n]*+"|'[^'\n]*+'|["'])*+"""
_USER = r"""(?P<quote>["']?)[^\s:"'%]{0,100}+"""


def _program(program: str, option: str, hit: str, miss: str) -> SecretRule:
    """`option` matches up to the start of the secret. If it has passed an opening quote, that is its `quote`."""

    def read(data: bytes, start: int, end: int) -> Iterator[Span]:
        if data[start - 1 : start].isalnum() and data[start - 2 : start] != b"\\n":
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
            if value and data[value.start : value.start + 1] != b"-":
                yield from secret_span(data, value, "password", Strength.PASSWORD)

    return SecretRule(hit.split()[0], rf"""(?:{program})[ "\\]""", read, hits=[hit], misses=[miss])


def _read_piped_password(data: bytes, start: int, end: int) -> Iterator[Span]:
    before = data[max(0, start - 300) : start]
    echo = local(
        r"""(?:echo(?: -n)?|printf(?: ['"]?%s['"]?)?) (?=(?:"[^"]*"|'[^']*'|\S+) *\|[^|;&\n]*$)"""
    ).search(before)
    if echo and (value := value_at(data, start - len(before) + echo.end())):
        if data.startswith(b"chpasswd", start):
            value = value._replace(start=data.find(b":", value.start, value.end) + 1 or value.start)
        yield from secret_span(data, value, "password", Strength.PASSWORD)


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
        r"\s-p(?=\S)",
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
        r"\s(?:-a|(?i:auth)) +",
        "redis-cli -a «sunshine» ping",
        "redis-cli -p 6379 ping",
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
    _program("net user", r"(?<=user) [\w.-]+ (?![/*])", "net user me «sunshine» /add", "net user me /delete"),
    SecretRule(
        "piped_password",
        "sudo -S|--password-stdin|--with-token|chpasswd",
        _read_piped_password,
        hits=["echo '«sunshine»' | sudo -S ls", "echo me:«sunshine» | chpasswd"],
        misses=["echo $TOKEN | docker login --password-stdin"],
    ),
)


def find(line: bytes) -> list[Span]:
    return [span for rule in RULES if linear(rule.hint).search(line) for span in rule.find(line)]
