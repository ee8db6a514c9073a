"""Secrets whose name stands apart from them: in a neighbouring member, an element's tag or the line above."""

from collections.abc import Iterator
from itertools import islice

from mcp_audit.log.redaction import changes, lines, names, shell, web
from mcp_audit.log.redaction.names import NAME, Strength
from mcp_audit.log.redaction.rule import SecretRule, Span, linear, local
from mcp_audit.log.redaction.values import Value, name_at, secret_span, value_at, whole_value

_NEARBY = 300
_MOST_SECRET_LINES = 1000
_LONGEST_OBJECT = 32 * 1024
# These members name what another member holds. `walk` relies on the hint that is made of them.
_LABEL = (
    r"(?:(?i:name|key|id|type|kind|variable|header|field|label|selector|element|placeholder|autocomplete|title)"
    r"""\\*["']? *[:=>] ?|(?:-name|-key|-type|set|variable) |op\\*":\s*\\*"[a-z]+\\*",(?:\s|\\n)*\\*"path\\*": ?)"""
)
# The look-aheads at the start of these two let Python pass over other characters quickly.
_CONTENT = (
    r"(?=[A-FNOPTVa-fnoptv<-])(?i:"
    r"""(?:\b|Parameter)(?:(?:(?:old|new|previous|current)_?)?value|default|example|content(?==)|text(?=\\?["']:)"""
    r"""|(?P<side>old|new|before|after|from|to))\\?["']?[ \t]*[:=>][ \t]*"""
    r"""|<string>|--(?:value|body|secret-string)[ =])"""
)
_BOUNDARY = (
    rf"""(?=[}}/<;&\nNKnk])(?:\}}|/>|<input|;|&&|\n{lines.PREFIX}(?:[ \t]*+- |(?![Vv]alue:)\w)"""
    rf"""|(?i:\b(?:name|key)\\?["']?\s*[:=>](?!{lines.SPACE}*+<(?:string|value))))"""
)
_CONTENT_WORD = (
    r"""(?i)value|default|example|content|text|string|body|(?:old|new|before|after|from|to)\\?["']?:"""
)
# A line that has one word, after any mark of a list, a diff or a dump, or after a key of its own.
_ITEM = (
    rf"(?:{lines.PREFIX})??[ \t]*+(?P<mark>(?:[\x80-\xff ]*+\[[-+]\]|[-+]|\d\)|string\(\d++\)|Out\[\d++\]:) ++)?"
    r"(?:(?P<key>(?!user|login)[\w.-]++): )?(?P<word>[!-~]{8,}+) *+$"
)
_PROMPT = r"\$ (?:echo|printenv|cat) |>>> |\(Pdb\) |In \[\d+\]: "
_NEWLINE = r"(?:\r|\\r)?(?:\n|\\n)"


def _read_label(data: bytes, start: int, end: int) -> Iterator[Span]:
    label = local(rf"""{_LABEL}(?:\\*+["']([^"'\\\n]{{1,100}}+)|([\w./-]{{1,100}}+))""").match(data, start)
    # A `title` or a `kind` says something only in parsed JSON, where its place is known.
    if not label or not label.lastindex or local(r"(?i)title|kind").match(data, start):
        return
    name = names.name_in_label(label[label.lastindex].decode(errors="replace"))
    if not name or data.startswith(b":", label.end()):
        return
    in_tag = _content_of_tag(data, start)
    for value in [in_tag] if in_tag else _contents_beside(data, start, label.end()):
        if web.is_cookie_header(name, data, value.start):
            yield from web.cookie_spans(data, value.start)
        else:
            yield from secret_span(data, value, name)


def _content_of_tag(data: bytes, label: int) -> Value | None:
    """If the label is an attribute, the value is another attribute of its tag, or the element's text."""
    tag = data.rfind(b"<", max(0, label - _NEARBY), label)
    whole = local(r"<\w+ [^<>]{0,900}+>").match(data, tag) if tag >= 0 else None
    if not whole or whole.end() <= label:
        return None
    if found := local(_CONTENT).search(data, *whole.span()):
        return value_at(data, found.end())
    has_text = local(r"<(?:textarea|property|entry|param|string|setting|env)\b").match(data, tag)
    return _element_text(data, whole.end()) if has_text else None


def _contents_beside(data: bytes, start: int, end: int) -> list[Value]:
    """The values in the same object or command as the label, on either side of it."""
    if values := _contents_after(data, end):
        return values
    opening = max(data.rfind(sign, max(0, start - _NEARBY), start) for sign in (b"{", b"- "))
    return (
        list(_contents_in(data, opening, start)) if opening >= 0 and b"}" not in data[opening:start] else []
    )


def _read_schema(data: bytes, start: int, end: int) -> Iterator[Span]:
    name, _, name_end = name_at(data, start, end)
    for value in _contents_after(data, name_end) if (strength := names.strength_of(name)) else ():
        yield from secret_span(data, value, name, strength)


def _read_marked(data: bytes, start: int, end: int) -> Iterator[Span]:
    """An object that Terraform or Azure Key Vault marks as a secret's."""
    rest = local(r"(?:[^{}]|\{[^{}]{0,300}+\}){0,300}+").match(data, end)
    for value in _contents_in(data, *rest.span()) if rest else ():
        yield from secret_span(data, value, "secret", Strength.TOKEN)


def _contents_after(data: bytes, position: int) -> list[Value]:
    end = position + _NEARBY
    if not linear(_CONTENT_WORD).search(data, position, end):  # many times quicker than the searches below
        return []
    boundary = local(_BOUNDARY).search(data, position, end)
    return list(_contents_in(data, position, boundary.start() if boundary else end))


def _contents_in(data: bytes, start: int, end: int) -> Iterator[Value]:
    """There are several where a diff or a record of a change has the old value and the new."""
    while found := local(_CONTENT).search(data, start, end):
        start = (local(lines.TO_NEXT_LINE).match(data, found.end()) or found).end()
        value = _element_text(data, start) if found.group().endswith(b">") else value_at(data, start)
        if value and _is_content(data, value, is_side=bool(found["side"])):
            yield value
        yield from changes.further_values(data, start)
        start = value.end if value else start


def _is_content(data: bytes, value: Value, is_side: bool) -> bool:
    """A side of a change, such as `to`, may as well hold an address or a date."""
    word = value.text(data)
    if is_side:
        return value.is_generated or names.looks_like_a_password(word) or names.looks_chosen(word, "password")
    is_parameter = local(r"[,;)]| [|=]").match(data, value.end) and names.is_code(word)
    is_code = is_parameter or local(r"[\[{]|[a-z_]+\.[a-z_.]+$|[\w.]+\(").match(word)
    return value.quoted or value.is_generated or not is_code


def _read_below(data: bytes, start: int, end: int) -> Iterator[Span]:
    """Values alone on the lines after a name: in YAML, a mail, a list of arguments, a tool's diff or a terminal."""
    name, name_start, name_end = name_at(data, start, end)
    if not (strength := names.strength_of(name)):
        return
    below = lines.lines_from(data, name_end, prefix="")
    ending = data[slice(*next(below))].strip()
    if not local(r"""(?:\\*["'][\]),]*+)?(?:=>|:|<==|= <<-?\w+)?$""").match(ending):
        return
    # Unless a heading, a lone option or a question at a prompt announces a value, the next line may be a command.
    before = lines.line_before(data, name_start)
    is_announced = (
        local(r"[:<=]").search(ending)
        or (name.startswith("--") and not before.strip(b' "'))
        or local(_PROMPT).search(data, lines.line_start(data, start), start)
    )
    for number, (first, last) in enumerate(below):
        if number == 0 and data.endswith(b" value change", first, last):
            continue
        item = local(_ITEM).match(data, first, last)
        if (
            not item
            or not (is_announced or item["mark"])
            or names.is_description((item["key"] or b"").decode())
        ):
            return
        value = value_at(data, item.start("word"))
        word = value.text(data) if value else b""
        is_own = number == 0 and ending == b":" and not item["key"] and _is_lone_value(item["word"])
        if not value or not (is_own or value.is_generated or names.looks_like_a_password(word)):
            return
        yield from secret_span(data, value, name, strength)
        if name.startswith("--") or not (item["mark"] or item["key"]):
            return


def _is_lone_value(word: bytes) -> bool:
    is_code = names.is_code(word) or local(r"[\w.]+[(\[=].*[^=]|[#\"']|.*[:,;]$").match(word)
    return not is_code and names.looks_generated(word) and not shell.is_program(word)


def _read_rejected(data: bytes, start: int, end: int) -> Iterator[Span]:
    """The input that pydantic quotes in an error. The field's path is on the line above, or in the list `loc`."""
    if data.startswith(b"input_value", start):
        above = data[max(0, start - _NEARBY) : lines.line_start(data, start)].removesuffix(b"\\n")
        field = local(r"(?:^|\\n|[^\w\\])([A-Za-z_][\w-]*+)[.\d]*+\s*+$").search(above)
    else:
        path = r"""[^\])]*["']([\w-]++)\\*+["'][^\])"']*+[\])]"""
        field = local(rf"""{path}[^{{}}]*?["']input\\*+["']: ?""").match(data, end, end + _NEARBY)
        end = field.end() if field else end
    if field and (value := value_at(data, end)) and (value.quoted or value.text(data).isdigit()):
        yield from secret_span(data, value, field[1].decode())


def _read_element(data: bytes, start: int, end: int) -> Iterator[Span]:
    if tag := local(r"<(?:\w+:)?([\w.-]++)[^<>]{0,200}+>").match(data, start):
        name = tag[1].decode()
        yield from secret_span(data, _element_text(data, tag.end()), name)


def _element_text(data: bytes, position: int) -> Value | None:
    text = r"{0}{{0,80}}+(?:<!\[CDATA\[)?([^<\n]{{1,4096}}?)(?:\]\]>)?{0}{{0,80}}+</"
    # The text may begin as a prefix does, so it is read first as if the lines had none.
    found = local(text.format(r"\s")).match(data, position)
    found = found or local(text.format(lines.SPACE)).match(data, position)
    if not found or (b" " in found[1] and local(r"[\"']").search(found[1])):
        return None  # the tags are quoted arguments of a command
    return whole_value(data, *found.span(1))


def _read_kubernetes_secret(data: bytes, start: int, end: int) -> Iterator[Span]:
    key = local(r"(?:stringD|d)ata:").search(data, start, end)
    assert key
    indent = lines.line_before(data, key.start())
    if indent.strip():
        return
    entries, position = [], end
    for first, position in islice(lines.lines_from(data, key.end()), 1, _MOST_SECRET_LINES):
        entry = local(r"( ++)([\w.-]++): ++").match(data, first, position)
        if not data.startswith(indent + b" ", first):
            position = first
            break
        entries += [entry] if entry else []
    before = data[max(0, start - 600) : start].rpartition(b"---\n")[2]
    after = data[position : position + 600].partition(b"---\n")[0]
    kinds = local(r"kind: (\w+)").findall(before + after)
    if indent:  # in a list of objects, `data` comes first, and the nearest `kind` after it is its own
        kinds = local(r"kind: (\w+)").findall(after)[:1] or kinds
    for entry in entries if b"Secret" in kinds else ():
        yield from secret_span(data, value_at(data, entry.end()), entry[2].decode(), Strength.TOKEN)


def _read_kubernetes_json(data: bytes, start: int, end: int) -> Iterator[Span]:
    """`kubectl` sorts an object's members, which puts `data` just before `kind`. Others put it after."""
    last = data.rfind(b'"data', max(0, start - _LONGEST_OBJECT), start)
    before = local(r"[^{}]{0,20}+(\{)[^{}]*+\}[^{}]{0,99}+$").match(data, last, start) if last >= 0 else None
    member = "stringData" if before else "(?:stringD|d)ata"
    after = linear(rf'"{member}\\*": ?(\{{)|ConfigMap').search(data, end, end + _LONGEST_OBJECT)
    for position in (found.end(1) for found in (before, after) if found and found.lastindex):
        while entry := local(rf"""(?:\n{lines.PREFIX}|\\n|[^\w{{}}])*+([\w.-]++)\\*+": ?""").match(
            data, position
        ):
            value = value_at(data, entry.end())
            yield from secret_span(data, value, entry[1].decode(), Strength.TOKEN)
            position = value.end if value else entry.end()


RULES = (
    SecretRule(
        "label",
        rf"""{_LABEL}(?:\\*["'](?:[A-Za-z]+ ){{0,3}})?[\w./#\[=-]*?{NAME}""",
        _read_label,
        hits=[
            "- name: DB_PASSWORD\n  value: «sunshine»\n- name: REGION\n  value: eu-west-1",
            "app.yaml:7:  - name: DB_PASSWORD\napp.yaml-8-    value: «sunshine»",
            '[{"value": "«sunshine»", "name": "DB_PASSWORD"}, {"name": "REGION", "value": "eu-west-1"}]',
            '{"name": "cookie", "value": "theme=dark; _s=«a1b2c3d4»"}',
            " - name: DB_PASSWORD\n-  value: «sunshine»\n+  value: «moonlight»",
            '{"op": "replace", "path": "/db/password", "value": "«sunshine»"}',
            '{"Name": "/prod/db", "Type": "SecureString", "Value": "«sunshine»"}',
            '<add key="ApiKey" value="«Plum7orchard»"/>',
            '<input type="password" name="p1" value="«sunshine»"><meta name="csrf-token" content="«a1b2c3d4»">',
            'variable "db_password" {\n  type = string\n  default = "«sunshine»"\n}',
            "aws ssm put-parameter --name /app/db_password --value «Plum7orchard»",
        ],
        misses=["- name: DB_PASSWORD\n  valueFrom: x\n- name: REGION\n  value: eu-west-1"],
    ),
    SecretRule(
        "schema",
        rf"""{NAME}(?:'\])?(?:\\*["']?:{lines.SPACE_HINT}*| \()"""
        r"(?:\{|(?:type|description|default|value|old|before):)",
        _read_schema,
        hits=[
            "api_key:\n  type: string\n  default: «Plum7orchard»",
            '{"password": {"before": "«Plum7orchard»", "after": "«Pear8orchard»"}}',
        ],
        misses=['{"api_key": {"type": "string"}, "region": {"default": "eu-west-1"}}'],
    ),
    SecretRule(
        "marked",
        r"""sensitive\\*": ?true|\.vault\.azure\.net/secrets/""",
        _read_marked,
        hits=['{"url": {"sensitive": true, "type": "string", "value": "«Plum7orchard»"}}'],
        misses=['{"a": {"sensitive": true}, "b": {"value": "Plum7orchard"}}'],
    ),
    SecretRule(
        "below",
        rf"""{NAME}(?:(?:: ?| <==| = <<-?\w+|\\*"\]=>){_NEWLINE}"""
        rf"""|[\\"'\]),]*{_NEWLINE}(?:[^A-Za-z\n\\]|\\[t"]|Out\[)*"""
        r"(?:value change|[^\s\\]*(?:[A-Za-z]\d|\d[A-Za-z])))",
        _read_below,
        hits=[
            "passwords:\n  - «Plum7orchard»\n  - «Pear8orchard»\nport: 1",
            "args:\n- --password\n- «Plum7orchard»\n- Other7argument",
            "[~] MasterUserPassword\n ├─ [-] «Plum7orchard»\n └─ [+] «Pear8orchard»",
            "$ echo $DB_PASSWORD\n«Plum7orchard»\n>>> os.environ['API_KEY']\n'«Pear8orchard»'",
            "Args:\n  --api-key\n  «Plum7orchard»",
        ],
        misses=[
            "passwd\nPlum7orchard\n",
            "echo $TOKEN\nPlum7program",
            "secrets:\n- name: Plum7orchard\n",
            "token:\n  Ed25519Key\n",
        ],
    ),
    SecretRule(
        "rejected_input",
        r"""input_value=|["']loc\\*["']: ?[\[(]""",
        _read_rejected,
        hits=[
            "db.password\n  Too short [type=string_too_short, input_value='«sunshine»', input_type=str]",
            "api_keys.0\n  Not a string [type=string_type, input_value=«20481177», input_type=int]",
            '{"loc": ["body", "password"], "msg": "Too short", "input": "«sunshine»"}',
        ],
        misses=[
            "password\n  Field required [type=missing, input_value={'user': 'me'}, input_type=dict]",
            "user\n  Not a password [type=value_error, input_value='Plum7orchard', input_type=str]",
            '{"type": "bad_token", "loc": ["user"], "msg": "No password", "input": "Plum7orchard"}',
        ],
    ),
    SecretRule(
        "element",
        rf"<[\w:.-]*{NAME}[ >]",
        _read_element,
        hits=["<server><password>«sunshine»</password></server>"],
        misses=["login <user> <password> now", "<password>${env.PASSWORD}</password>"],
    ),
    SecretRule(
        "kubernetes_secret",
        r"(?:stringD|d)ata:(?:\r|\n|\\[rn])",
        _read_kubernetes_secret,
        hits=[
            "kind: Secret\ndata:\n  database: «UGx1bTdvcmNoYXJk»\n",
            "+kind: Secret\n+stringData:\n+  database: «Plum7orchard»\n",
        ],
        misses=["kind: ConfigMap\ndata:\n  region: eu-west-1\n"],
    ),
    SecretRule(
        "kubernetes_json",
        r'"kind\\*": ?\\*"Secret\\*"',
        _read_kubernetes_json,
        hits=[
            '{"data": {"a": "«UGx1bTdvcmNoYXJk»", "b.c": "«a1b2c3d4»"}, "kind": "Secret"}',
            '{"kind":"Secret","metadata":{"name":"db"},"stringData":{"url":"«Plum7orchard»"}}',
        ],
        misses=['[{"kind": "Secret"}, {"kind": "ConfigMap", "data": {"region": "eu-west-1"}}]'],
    ),
)
