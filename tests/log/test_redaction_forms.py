"""Secrets as agents really see them: coloured, numbered, quoted, in a browser, and asked for in an elicitation."""

import base64
import json
import random
import re
import shlex
import string

import pytest
import yaml

from mcp_audit.log.fingerprints import Fingerprinter
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import defaults
from tests.log import redaction_corpus as corpus
from tests.log.test_known_secrets import TOKEN, fingerprints, logged

PASSWORD = "Plum7orchard41"
KEY_LINES = [
    "".join(random.Random(n).choices(string.ascii_letters + string.digits + "+/", k=64)) for n in range(5)
] + ["Q9xT7mB2"]
KEY = "\n".join(["-----BEGIN PRIVATE " + "KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----"])
PREFIXES = [
    "{n:6}\t",
    "{n:6}→",
    "{n:4} ",
    "{n}:",
    "{n}: ",
    "L{n}:",
    "{n:4} │ ",
    "deploy/app.yaml:{n}:",
    "deploy/app.yaml-{n}-",
    "deploy/app.yaml:",
    "+",
    "-",
    "> ",
    "# ",
    "web-1  | ",
    "2026-03-01T10:00:{n:02}.123Z ",
    "[10:00:{n:02}] INFO: ",
    "\x1b[32m{n}\x1b[m\x1b[36m:\x1b[m",
]


def shown(text, prefix):
    return "\n".join(prefix.format(n=n) + line for n, line in enumerate(text.split("\n"), 1))


def once(value):
    """Mask by the rules alone, so that no secret becomes known. The quick look must agree."""
    redactor = Redactor(defaults())
    masked = redactor.value(value)
    assert masked == value or redactor.may_hold_secret(
        json.dumps(value, ensure_ascii=False, separators=",:").encode()
    )
    return masked


@pytest.mark.parametrize("escape", ["\x1b[", "\\u001b[", "\\033[", "\\e[", "^[[", "\x9b", "["])
@pytest.mark.parametrize(
    ("text", "secret"),
    [
        (f"<32m{TOKEN}<0m", TOKEN),
        (f"key<32m{TOKEN}<0mdone", TOKEN),
        (f"<01;31mghp_<0m{TOKEN[4:]}", TOKEN),
        (f"<1mDB_PASSWORD<0m=<33m{PASSWORD}<0m\n", PASSWORD),
        (f'<34m"password"<0m: <32m"{PASSWORD}"<0m', PASSWORD),
    ],
)
def test_colour_codes_hide_no_secret(escape, text, secret):
    event = logged(text.replace("<", escape))
    assert secret[-8:] not in event["arguments"]
    assert Fingerprinter(defaults()).of(secret) in fingerprints(event)


@pytest.mark.parametrize("prefix", [*PREFIXES, "any thing at all: ", "    '"])
def test_a_private_key_with_a_prefix_on_each_line(prefix):
    text = shown(KEY, prefix)
    for value in (
        text,
        text.replace("\n", "\r\n"),
        json.dumps(text),
        text.split("\n"),
        text.split("\n", 2)[2],
    ):
        assert not any(line[-8:] in json.dumps(once(value)) for line in KEY_LINES), value
    assert fingerprints(logged(text)) == fingerprints(logged(KEY))


@pytest.mark.parametrize("prefix", [prefix for prefix in PREFIXES if prefix != "{n}: "])
def test_a_prefix_on_each_line_hides_no_secret(prefix):
    forms = [
        form for form in corpus.PASSWORD_FORMS if isinstance(form, str) and "\n" in form and "\\" not in form
    ]
    texts = [form.replace("@@", PASSWORD) for form in forms] + ["db:\n  password: orchard\n  port: 1"]
    assert [masked for text in texts if "orchard" in (masked := once(shown(text, prefix)))] == []


@pytest.mark.parametrize("prefix", ["", "{n:6}\t", "{n:6}→", "{n}:", "{n:4} │ ", "db/app.sql:{n}:", "+"])
@pytest.mark.parametrize(
    "form",
    [
        "tool --password \\\n  @@",
        "INSERT INTO users (\n  id,\n  password\n)\nVALUES\n  (1, NULL),\n  (2, '@@');",
        "COPY users (id, password) FROM stdin;\n7\t@@\n\\.",
        '[\n  "mysql",\n  "-u",\n  "root",\n  "-p@@"\n]',
        'api_keys = [\n  "$KEY",\n  "@@"\n]',
        'os.getenv(\n  "DB_PASSWORD",\n  "@@",\n)',
        "<password>\n  @@\n</password>",
        "<key>Password</key>\n<string>@@</string>",
        "<dt>Password</dt>\n<dd>@@</dd>",
        "api_key:\n  type: string\n  default: @@",
        "Use this password to sign in:\n\n  @@\n",
        "cat > api.key <<EOF\n@@\nEOF",
    ],
)
def test_a_form_of_several_lines_is_read_behind_their_numbers(form, prefix):
    text = shown(form, prefix)
    masked = once(text.replace("@@", PASSWORD))
    assert re.sub(r"\[REDACTED:\w+\]", "@@", masked) == text


@pytest.mark.parametrize("secret", [b"hunter2", random.Random(1).randbytes(32)])
def test_the_plaintext_from_a_key_service(secret):
    reply = {"KeyId": "alias/app", "Plaintext": base64.b64encode(secret).decode()}
    masked = reply | {"Plaintext": "[REDACTED:plaintext]"}
    assert once(reply) == masked and once(json.dumps(reply)) == json.dumps(masked)


QUOTINGS = {
    "shell": lambda word: f"export DB_PASSWORD={shlex.quote(word)}\nls",
    "option": lambda word: f"login --password {shlex.quote(word)} --user me",
    "double quotes": lambda word: 'DB_PASSWORD="' + "".join("\\" * (c in '"\\$`') + c for c in word) + '"',
    "Python": lambda word: f"connect(password={word!r})",
    "YAML": lambda word: yaml.safe_dump({"password": word, "port": 1}, default_style="'"),
    "JSON": lambda word: {"password": word},
    "JSON as text": lambda word: json.dumps({"password": word}),
    "JSON in JSON": lambda word: json.dumps(json.dumps({"password": word})),
}


@pytest.mark.parametrize("quoting", QUOTINGS)
def test_a_generated_password_is_masked_whole(quoting):
    letters, write = random.Random(1), QUOTINGS[quoting]
    wanted = once(write("Ab1&cd2#"))
    assert "Ab1" not in str(wanted)
    for _ in range(200):
        word = "".join(letters.choices(string.printable[:94], k=letters.randint(12, 32)))
        word += "!" * (shlex.quote(word) == word)
        assert str(once(write(word))).replace('"', "'") == str(wanted).replace('"', "'"), word


UNQUOTED = [
    "DB_PASSWORD=@@\nA=1",
    "     3\texport API_TOKEN=@@\r\n",
    "db:\n  password: @@ # ours\n  port: 1",
    "- name: DB_PASSWORD\n  value: @@\n",
    "[db]\npassword = @@\nport = 1",
    "postgres://app:@@@db.example.com:5432/shop",
    "login --password @@ --user me",
    "mysql -u root -p@@ -h db",
    "curl -u me:@@ -s https://host",
    "docker run -e DB_PASSWORD=@@ -d image",
]
ALPHABETS = {"all symbols": string.printable[:94], "few symbols": string.printable[:62] + "!@#$%^&*"}


@pytest.mark.parametrize("alphabet", ALPHABETS)
def test_a_generated_password_needs_no_quotes(alphabet):
    """By chance a few spell a command, such as `;rm`, or read as code. Those are not masked whole."""
    letters, redactor, spoilt = random.Random(1), Redactor(defaults()), []
    for form in UNQUOTED:
        wanted = redactor.text(form.replace("@@", PASSWORD, 1))
        assert PASSWORD not in wanted
        for _ in range(500):
            word = "".join(letters.choices(ALPHABETS[alphabet], k=letters.randint(12, 32)))
            if (masked := redactor.text(form.replace("@@", word, 1))) != wanted:
                spoilt.append(masked)
    assert len(spoilt) <= 0.003 * 500 * len(UNQUOTED), spoilt


@pytest.mark.parametrize(
    "rest",
    [
        ";rm -rf data",
        "|/bin/sh",
        "&&deploy",
        "&deploy now",
        "$(deploy now)",
        ">notes.txt",
        ";Encrypt=true",
        "; ls",
    ],
)
def test_what_follows_a_generated_password_stays(rest):
    assert once(f"x --password k7^Zq@2%W{rest}") == f"x --password [REDACTED:password]{rest}"


@pytest.mark.parametrize(
    "field",
    [{"title": "Database password"}, {"description": "Your API token for Acme."}, {"format": "password"}],
)
def test_the_answer_to_an_elicitation(field):
    redactor = Redactor(defaults())

    def ask(field):
        fields = {"value": {"type": "string", **field}, "user": {"type": "string"}}
        redactor.event({"params": {"message": "Sign in", "requestedSchema": {"properties": fields}}})

    def answer(value):
        reply = {"result": {"action": "accept", "content": {"value": value, "user": "ann"}}}
        return redactor.masked(reply)["result"]["content"]

    ask(field)
    ask({"title": "Colour"})
    answer("green")
    content = answer("sunshine")
    assert content["value"].startswith("[REDACTED:") and content["user"] == "ann"
    ask({"title": "Colour"})
    assert answer("green")["value"] == "green"


def test_a_highlighted_secret_has_the_fingerprint_of_the_plain_one():
    text = (
        '<span class="k">DB_PASSWORD</span><span>=</span><span class="n">Plum</span><span>7orchard41</span>'
    )
    event = logged("word " * 1000 + text)
    assert "Plum" not in event["arguments"] and "orchard" not in event["arguments"]
    assert Fingerprinter(defaults()).of(PASSWORD) in fingerprints(event)


@pytest.mark.parametrize("attribute", ['class="$(rm -rf data)"', 'style="a:b;rm -rf data;"'])
def test_a_mask_covers_no_tag_with_a_command_in_it(attribute):
    assert "rm -rf data" in once(f'echo "PASSWORD</span>=Plum7<span {attribute}>orchard41"')


@pytest.mark.parametrize("word", ["=FJZt/HE'!%?/CY", "[R^L:|FP5+(&p%", "<~J)+]+Frw#uvuA.=>u"])
@pytest.mark.parametrize("form", ["DB_PASSWORD={}\nA=1", "db:\n  password: {}\n  port: 1"])
def test_an_unquoted_password_that_begins_as_code_does(form, word):
    assert once(form.format(word)) == once(form.format(PASSWORD))
