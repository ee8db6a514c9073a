"""What inline Python, JavaScript and their like do, as far as their text shows it. The code is not parsed."""

import re
import shlex

from mcp_audit.effects.credential_stores import STORES
from mcp_audit.effects.model import NOTHING, WHOLE_ENVIRONMENT, Data, Destination, joined
from mcp_audit.effects.places import UNKNOWN_HOST, host_at, located, mail_addresses_in, urls_in
from mcp_audit.effects.programs.code_source import Source
from mcp_audit.effects.programs.run import Run
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.tally import Tally

_LONGEST_CODE, _MOST_FOUND = 100_000, 100
_LITERAL = r"""[rfb]?\\?["'`]([^"'`\n\\]{1,300}(?:\\[^"'`\n]{1,300})?)\\?["'`]"""
# A path, perhaps inside `expanduser(…)` or after the home folder.
_PATH = r"""\s*((?:[\w.]{1,30}\()?[\w.]{0,30}(?i:home\w{0,3}(?:\(\))?)\s?[+,/]\s?)?"""
_PATH += rf"(?:[\w.]{{1,30}}\()?{_LITERAL}"
_OPENED = regex(rf"""\bopen\({_PATH}\)?\s*(?:,\s*(?:mode=)?\\?["']([rwaxb+t]{{1,3}}))?""")
_USED = regex(
    rf"\b(readFile|createReadStream|file_get_contents|File\.read|(?:write|append)File|createWriteStream"
    rf"|file_put_contents|File\.write|remove|unlink|rmtree|rm|rmdir)(?:Sync)?\({_PATH}"
)
_PATH_METHOD = regex(rf"\bPath\({_PATH}\)(?:\.expanduser\(\))?\.(read_|write_|unlink)")
_VARIABLE = regex(
    r"""(?:\bos\.environ|\bprocess\.env|\bENV(?=[\[{]|\.to_)|\bgetenv(?=\(\\?["')]))"""
    r"""(?:(?:\.get\(|[\[({])\s{0,20}f?\\?["'`$]{0,2}\{?(\w+)|\.(?!items|to_|copy\(|values)(\w+)|\b)"""
)
# Here the environment is only handed to a child process, or asked about.
_PASSED_ON = regex(
    r"(?:(?i:env\w{0,10})(?:: [\w\[\], .]{1,30})?\s?[=:]\s{0,20}"
    r"(?:\{|dict\(|Object\.assign\(\{\},)?\s{0,20}(?:\.\.\.|\*\*)?|\bin |\} = )"
    r"(?:os\.environ|process\.env)\b(?:\.copy\(\)|(?![\[.]))"
)
_LOOKED_UP = regex(r"(?:\bin |\} = |\benv\s?[=:]\s?)(?:os\.environ|process\.env)\b(?![\[.])")
_CITED = regex(r"`[^`\n$]{1,200}`")
_LOGS_IN = regex(r"""(?i)authorization|bearer|api[_-]?key|(?:split|partition|indexOf)\(["']=""")
_SAVES_A_DOWNLOAD = regex(
    r"urlretrieve\(|\.write(?:_bytes)?\([\w.()]{1,200}\.(?:content|text|read\(\))|\.pipe\("
)
_SAVES_A_PROGRAM = regex(r"""chmod|\.(?:sh|exe|py|ps1)["']""")
_REQUESTS = regex(
    r"\b(?:requests|httpx|axios|got|session|client|https?|Net::HTTP|LWP\S{0,20})\.\w{1,20}\(|\b(?:urlopen|urlretrieve"
    r"|fetch|Request|file_get_contents|curl_init|sendBeacon|XMLHttpRequest|WebSocket)\(|\)\.(?:get|request)\(\\?['\"]http"
)
_HOST_OPTION = regex(r"""\bhostname: ?["']([\w.-]{1,253})["']""")  # of Node's `https.request`
_UPLOADS = regex(
    r"""\.(?:post|put|patch|post_form)\(|\b(?:data|json|files)\s?=|\bbody\s?:|["'](?:POST|PUT|PATCH)\b|sendBeacon"""
    r"|\b(?:urlopen|Request)\([^,()]{1,300},\s?(?!headers|timeout|context|method)"
)
_SOCKET = regex(
    rf"(?:\b(?:connect|create_connection|createConnection|HTTPS?Connection|SMTP(?:_SSL)?|fsockopen|inet_aton)"
    rf"|TCPSocket\.(?:new|open))\(\(?(?:\d+,\s?|\{{[^{{}}]{{0,80}}host:\s?)?{_LITERAL}"
)
_OPENS_SOCKETS = regex(r"(?i)socket|\bnet\b|smtplib|HTTPS?Connection|fsockopen")
_DECODES = regex(
    r"\b(b(?:16|32|64|85)decode|decodebytes|fromhex|unhexlify|atob|base64_decode|decode_base64"
    r"|decode64|codecs\.decode|marshal\.loads|unpack1|fromCharCode|chr(?=\(\w{1,9}\) for))\("
    r"|Buffer\.from\([^()]{1,100000}?(base64|hex)\\?['\"]"
)
_EVALUATES = regex(r"(?:(?<![\w.])(?:exec|eval|Function)|\bvm\.runIn\w{1,20})\(")
_RUNS_A_LINE = regex(
    r"(?:\b(?:system|popen|execSync|getoutput|check_output|check_call|Popen|shell_exec|spawn(?:Sync)?|execFile(?:Sync)?)"
    r"|(?<![\w.])(?:run|call|exec)|(?:\bsubprocess|\bsp|\bchild_process|\bcp|\))\.(?:run|call|exec))\("
)
_HAS_CODE = regex(r"""\[[^,]{1,40},\s?["']-[ce]["']""")
_STRING = r"""(?:"((?:[^"\\\n]|\\.){0,2000})"|'((?:[^'\\\n]|\\.){0,2000})'|`([^`]{0,2000})`)"""
_JOINED_STRINGS = regex(r"""(["'])\s{0,20}\+\s{0,20}\1""")
_READS_FILES = regex(
    r"\bopen\(|\.read_(?:text|bytes)\(|\breadFile|createReadStream|\bshutil\.copy|\b(?:tar|zip)file\."
)
# A hidden file of the home folder, in one string or in pieces: `Path.home() / ".aws" / "credentials"`.
_HIDDEN_PATH = regex(
    r"""["'`](?:~|\$?\{[\w.()]{1,30}\})?/?(\.[a-z][\w./*-]{1,60}(?:["']\s?[,/]\s?["'][\w.-]{1,40}){0,3})["'`]"""
)
_WRITTEN_BY_NAME = regex(r"""\bopen\((\w+), ?["'][wa]|(?:write|append)FileSync\((\w+),""")
_STORES = tuple(store[2:].rstrip("*") for store in STORES)


def read_code(code: Data, run: Run) -> Data:
    """Whatever the code takes in may go to any place that it names. Returns what it may print."""
    tally, folder = run.tally, run.folder
    tally.runs.append(code)
    tally.may_act = True
    whole = "\n".join(code.texts)
    if len(whole) > _LONGEST_CODE:
        tally.note_too_large()
    text = _JOINED_STRINGS.sub("", whole[:_LONGEST_CODE])
    tally.charge([text], is_parsed=True)
    source = Source(text, tally)
    uses = _file_uses(text, source)
    read = [tally.read(located(path, folder)) for use, path in uses if use == "read"]
    names = _variables_in(text)
    if _LOGS_IN.search(text):
        read = [data.in_part() for data in read]
    taken = joined(
        [NOTHING if code is run.input else run.input, Data(variables=names + code.variables), *read]
    )
    sent = Data(code.texts).plus(taken)
    answers = joined(_connections(text, sent, tally))
    for use, path in uses:
        if use == "write":
            tally.write(located(path, folder), sent.plus(answers))
        elif use == "delete":
            tally.delete(located(path, folder))
    if any(answers) and all(
        sign.search(text) for sign in (_SAVES_A_PROGRAM, _SAVES_A_DOWNLOAD, _RUNS_A_LINE)
    ):
        tally.runs.append(answers)
    for given in source.arguments_of(_EVALUATES, _MOST_FOUND):
        _note_what_runs(source.behind(given), code, answers, tally)
    lines = []
    for given in source.arguments_of(_RUNS_A_LINE, _MOST_FOUND):
        value = source.value_of(given)
        lines.append(_line_in(value))
        # In a list of a program's arguments, what was fetched or decoded is only data.
        if not value.startswith("[") or _HAS_CODE.match(given):
            _note_what_runs(source.behind(given), code, answers, tally)
    printed = [run.line.read_nested(line, run) for line in dict.fromkeys(lines) if line]
    return joined([taken, answers, *printed])


def _variables_in(text: str) -> tuple[str, ...]:
    if "env" not in text.lower():
        return ()
    # A copy of the environment is for a child process only if one is started.
    kept = (_PASSED_ON if _RUNS_A_LINE.search(text) else _LOOKED_UP).sub("", _CITED.sub("", text))
    return tuple(by_key or by_name or WHOLE_ENVIRONMENT for by_key, by_name in _VARIABLE.findall(kept))


def _note_what_runs(made_of: str, code: Data, answers: Data, tally: Tally) -> None:
    decoders = tuple(first or second for first, second in _DECODES.findall(made_of))
    fetched = answers if _REQUESTS.search(made_of) or ".recv(" in made_of else NOTHING
    if named := tuple(host for host in map(host_at, urls_in(made_of)) if host in fetched.origins):
        fetched = Data(origins=named)
    if decoders or any(fetched):
        tally.runs.append(fetched.plus(Data(code.texts, decoders=decoders)))


def _line_in(expression: str) -> str:
    """The command line that a string or a list of words stands for; empty if it is neither."""
    if not re.match(r"""\[?\s*[rf]?["'`]""", expression):
        return ""
    # What a template fills in is as unknown as a variable of the shell.
    words = [re.sub(r"\$?\{(\w+)\}", r"${\1}", "".join(parts)) for parts in re.findall(_STRING, expression)]
    if expression.startswith("["):
        return shlex.join(words)
    return re.sub(r"""\\(["'])""", r"\1", words[0]) if words and " " in words[0] else ""


def _file_uses(text: str, source: Source) -> list[tuple[str, str]]:
    """Each is read, write or delete, and a path."""
    uses = [
        ("write" if set(mode) & set("wax+") else "read", home, path)
        for home, path, mode in _OPENED.findall(text)
    ]
    named = _USED.findall(text) + [(name, home, path) for home, path, name in _PATH_METHOD.findall(text)]
    uses += [(_use_by(function), home, path) for function, home, path in named]
    for in_python, in_node in _WRITTEN_BY_NAME.findall(text)[:_MOST_FOUND]:
        uses += [("write", "~", path) for path in _hidden_paths(source.behind(in_python or in_node))]
    if _READS_FILES.search(text):
        # A store of credentials that the code names at all is likely among the files that it opens by a variable.
        hidden = _hidden_paths(text)
        known = {path.lstrip("~/") for _, _, path in uses}
        uses += [("read", "~", path) for path in hidden if path.startswith(_STORES) and path not in known]
    return [
        (use, f"~/{path.lstrip('/')}" if home else path)
        for use, home, path in uses[:_MOST_FOUND]
        if "://" not in path and (use != "delete" or re.search(r"[./]", path))
    ]


def _use_by(function: str) -> str:
    if re.search("(?i)read|get", function):
        return "read"
    return "write" if re.search("(?i)write|append|put", function) else "delete"


def _hidden_paths(text: str) -> list[str]:
    """The hidden files of the home folder that the code names."""
    if not re.search(r"~|(?i:home)", text):
        return []
    return [re.sub(r"""["']\s?[,/]\s?["']""", "/", path) for path in _HIDDEN_PATH.findall(text)]


def _connections(text: str, sent: Data, tally: Tally) -> list[Data]:
    answers = []
    if _REQUESTS.search(text):
        method = "POST" if _UPLOADS.search(text) else "GET"
        answers += [tally.request(url.rstrip("\\,"), sent, method) for url in urls_in(text)[:_MOST_FOUND]]
        answers += [tally.request(host, sent, method) for host in _HOST_OPTION.findall(text)[:_MOST_FOUND]]
        if method == "POST" and not answers:
            answers.append(tally.deliver(UNKNOWN_HOST, sent))
    if _OPENS_SOCKETS.search(text):
        answers += [
            tally.deliver(host_at(host), sent)
            for host in _SOCKET.findall(text)[:_MOST_FOUND]
            if "/" not in host
        ]
    if "smtplib" in text or "nodemailer" in text:
        for address in mail_addresses_in(text)[:_MOST_FOUND]:
            tally.deliver(Destination("recipient", address), sent)
    return answers
