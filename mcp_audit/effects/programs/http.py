"""HTTP clients."""

import re

from mcp_audit.effects.model import NOTHING, Data, joined
from mcp_audit.effects.places import has_scheme, is_url
from mcp_audit.effects.programs.run import Reader, Run, each
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.shell.script import FROM_XARGS, Word
from mcp_audit.text import word_set

_CURL_BODIES = ("-d", "--data", "--data-ascii", "--data-binary", "--data-urlencode", "--json", "-F", "--form")
_CURL_PLAIN_BODIES = ("--data-raw", "--form-string")
_CURL_HEADERS = word_set(
    "-H --header -u --user -b --cookie -A --user-agent -e --referer --oauth2-bearer --url-query"
)
_CURL_VALUED = _CURL_HEADERS.union(_CURL_BODIES, _CURL_PLAIN_BODIES) | word_set(
    "-T --upload-file -X --request -o --output --output-dir --url -m --max-time --connect-timeout -w --write-out -x"
    " --proxy -U --proxy-user -c --cookie-jar -D --dump-header -E --cert --key --cacert --capath -K --config -r"
    " --range -C --retry --retry-delay --retry-max-time --resolve --connect-to --limit-rate --max-redirs --proto"
    " --proto-redir --max-filesize --unix-socket --interface --netrc-file --aws-sigv4 --mail-from --mail-rcpt"
    " --socks5 --socks5-hostname --noproxy --stderr --trace --trace-ascii -z -y -Y"
)
_WGET_VALUED = word_set(
    "-O --output-document -o -a -P --directory-prefix --post-data --post-file --body-data --body-file --method"
    " --header --user --password -U --user-agent -t --tries -T --timeout -i -e -w -l -A -R"
)
# `@file`, `name=@file;type=…`, `name=<file` and `name@file`
_CURL_FILE = regex(r"""(?:[\w.\[\]-]*=[@<]|@)"?([^;"]+)""")
_CURL_ENCODED_FILE = regex(r"[\w.-]*@(.+)")
_HTTPIE_FILE = regex(r"[\w.\[\]-]*(?:=|:=|:|==)?@([^;]+)")
# `name=value`, `name:=json` and `name@file` go into the body, unlike `Header:value` and `query==value`.
_HTTPIE_FIELD = regex(r"[^:=]*(?::?=(?!=)|@)")
# In Windows PowerShell, `curl` is another name of Invoke-WebRequest.
_POWERSHELL_OPTIONS = ("-uri", "-method", "-infile")
_METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")


def _curl(run: Run) -> Data:
    options = run.options(_CURL_VALUED)
    if run.program == "curl" and any(word.text.lower() in _POWERSHELL_OPTIONS for word in run.words):
        return _web_request(run)
    parts = [run.data(options.values(*_CURL_PLAIN_BODIES))]
    parts += [
        run.input if word.text == "." else run.read([word]) for word in options.values("-T", "--upload-file")
    ]
    for name, word in options.given:
        if name in _CURL_BODIES or name in _CURL_HEADERS:
            shape = _CURL_ENCODED_FILE if name == "--data-urlencode" else _CURL_FILE
            may_name_file = name in ("-F", "--form", "--data-urlencode") or word.text.startswith("@")
            parts.append(text_or_file(run, word, shape) if may_name_file else run.data([word]))
    has_body = options.has(*_CURL_BODIES, *_CURL_PLAIN_BODIES, "-T", "--upload-file")
    method = options.text("-X", "--request") or "GET"
    if has_body and method == "GET" and not options.has("-G", "--get"):
        method = "POST"
    addresses = [word for word in options.operands if word.text != FROM_XARGS] + options.values("--url")
    addresses = addresses or options.operands
    run.tally.is_unclear |= options.has("-K", "--config")
    if options.has("--unix-socket"):
        addresses = [Word("localhost")]
    data = joined(parts)
    answer = joined([run.request(address, data, method) for address in addresses])
    saved = options.values("-o", "--output")
    if options.has("-O", "--remote-name"):
        saved += _named_after(addresses)
    return _saved(run, saved, answer, options.text("--output-dir"))


def _wget(run: Run) -> Data:
    options = run.options(_WGET_VALUED)
    body = run.data(options.values("--post-data", "--body-data"))
    body = body.plus(run.read(options.values("--post-file", "--body-file")))
    data = body.plus(run.data(options.values("--header", "--user", "--password", "-U", "--user-agent")))
    method = options.text("--method") or ("POST" if any(body) else "GET")
    answer = joined([run.request(address, data, method) for address in options.operands])
    if options.has("--spider"):
        return answer
    saved = options.values("-O", "--output-document") or _named_after(options.operands)
    return _saved(run, saved, answer, options.text("-P", "--directory-prefix"))


def _httpie(run: Run) -> Data:
    options = run.options(("-a", "--auth", "-A", "-o", "--output", "--session", "--raw", "--timeout", "-p"))
    operands = options.operands
    method = operands.pop(0).text.upper() if operands and operands[0].text.upper() in _METHODS else ""
    if not operands:
        return NOTHING
    address, *items = operands
    if address.text.startswith(":"):
        address = address._replace(text="localhost" + address.text)
    has_body = any(run.input) or options.has("--raw") or any(_HTTPIE_FIELD.match(one.text) for one in items)
    parts = [text_or_file(run, item, _HTTPIE_FILE) for item in items]
    data = joined([*parts, run.input, run.data(options.values("-a", "--auth", "--raw"))])
    answer = run.request(address, data, method or ("POST" if has_body else "GET"))
    return _saved(run, options.values("-o", "--output"), answer)


def _web_request(run: Run) -> Data:
    """PowerShell's Invoke-WebRequest and Invoke-RestMethod."""
    options = run.parameters(("-usebasicparsing", "-useb", "-skipcertificatecheck", "-passthru"))
    body = joined(
        [run.data(options.values("-body", "-form")), run.read(options.values("-infile")), run.input]
    )
    method = options.text("-method") or ("POST" if any(body) else "GET")
    data = body.plus(run.data(options.values("-headers", "-token")))
    addresses = options.values("-uri") or options.operands[:1]
    answer = joined([run.request(address, data, method) for address in addresses])
    return _saved(run, options.values("-outfile", "-o"), answer)


def _opens(run: Run) -> Data:
    """Browsers and downloaders, which fetch each URL that they are given."""
    run.tally.may_act = True
    return joined([run.request(word, NOTHING) for word in run.words if is_url(word.text)])


def text_or_file(run: Run, word: Word, names_a_file: re.Pattern[str]) -> Data:
    found = names_a_file.match(word.text)
    if found and word.text[found.start(1) - 1 :].startswith("@<("):
        return run.read([word._replace(text=word.text[found.start(1) :])])
    return run.read([word._replace(text=found[1])]) if found else run.data([word])


def _named_after(addresses: list[Word]) -> list[Word]:
    paths = (word.text.split("://")[-1].partition("?")[0] for word in addresses if has_scheme(word.text))
    return [Word(path.rpartition("/")[2]) for path in paths if "/" in path.rstrip("/")]


def _saved(run: Run, files: list[Word], answer: Data, folder: str = "") -> Data:
    run.write([word._replace(text=f"{folder}/{word.text}") if folder else word for word in files], answer)
    return answer if all(word.text in ("-", "/dev/stdout") for word in files) else NOTHING


READERS: dict[str, Reader] = {
    **each("curl curlie", _curl),
    **each("http https xh xhs", _httpie),
    **each("invoke-webrequest invoke-restmethod iwr irm", _web_request),
    **each("aria2c lynx w3m links open xdg-open start firefox chromium google-chrome bitsadmin", _opens),
    "wget": _wget,
}
