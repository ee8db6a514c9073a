"""PowerShell's own commands, and Windows programs. Its web requests are in `http`."""

from mcp_audit.effects.model import NOTHING, WHOLE_ENVIRONMENT, Data, Destination, joined
from mcp_audit.effects.places import is_url, mail_addresses_in
from mcp_audit.effects.programs.files import copy
from mcp_audit.effects.programs.interpreters import runs_lines
from mcp_audit.effects.programs.run import Options, Reader, Run, each
from mcp_audit.effects.shell.script import Word
from mcp_audit.text import word_set

_SWITCHES = word_set(
    "-force -recurse -r -raw -append -nonewline -passthru -asbytestream -usessl -confirm:$false"
)


def _paths(options: Options) -> list[Word]:
    """The path parameter, or else the first operand, which is then taken out. A list is written `a,b`."""
    named = options.values("-path", "-literalpath", "-filepath")
    if not named and options.operands:
        named = [options.operands.pop(0)]
    return [word._replace(text=text) for word in named for text in word.text.split(",") if text]


def _gets(run: Run) -> Data:
    return run.read(_paths(run.parameters(_SWITCHES)))


def _lists(run: Run) -> Data:
    lists_variables = any(word.text.lower().rstrip("*\\") == "env:" for word in run.words)
    return Data(variables=(WHOLE_ENVIRONMENT,)) if lists_variables else NOTHING


def _sets(run: Run) -> Data:
    options = run.parameters(_SWITCHES)
    paths = _paths(options)
    run.write(paths, run.data(options.values("-value", "-inputobject") + options.operands).plus(run.input))
    return NOTHING


def _removes(run: Run) -> Data:
    options = run.parameters(_SWITCHES)
    run.delete(_paths(options), options.has("-recurse", "-r"))
    return NOTHING


def _copies(run: Run) -> Data:
    options = run.parameters(_SWITCHES)
    sources = _paths(options)
    for target in (options.values("-destination", "-destinationpath", "-newname") or options.operands)[:1]:
        if run.program == "compress-archive":
            run.write([target], run.read(sources))
        else:
            copy(run, sources, target, moves=run.program != "copy-item")
    return NOTHING


def _mails(run: Run) -> Data:
    options = run.parameters(_SWITCHES)
    data = run.data(options.values("-subject", "-body")).plus(run.read(options.values("-attachments")))
    for address in mail_addresses_in(" ".join(word.text for word in options.values("-to", "-cc", "-bcc"))):
        run.tally.deliver(Destination("recipient", address), data)
    return NOTHING


def _evaluates(run: Run) -> Data:
    code = run.data([word for word in run.words if word.text.lower() != "-command"]).plus(run.input)
    return runs_lines(run, code._replace(texts=()) if code.origins else code, is_windows=True)


def _calls_dotnet(run: Run) -> Data:
    """A .NET method, which the parser gives as a program `.name` with the method's arguments."""
    method = run.program[1:]
    if method.startswith("readall"):
        return run.read(run.words[:1])
    if method.startswith(("writeall", "appendall")):
        run.write(run.words[:1], run.data(run.words[1:]))
    elif method == "frombase64string":
        return run.data(run.words).plus(Data(decoders=("FromBase64String",)))
    elif method.startswith("download") and run.words:
        answer = run.request(run.words[0], NOTHING)
        run.write(run.words[1:2], answer)
        return answer
    elif method.startswith("upload") and run.words[1:]:
        data = run.read(run.words[-1:]) if method == "uploadfile" else run.data(run.words[-1:])
        return run.request(run.words[0], data, "POST")
    return NOTHING


def _certutil(run: Run) -> Data:
    run.tally.may_act = True
    operands = [word for word in run.words if word.text[:1] not in "-/"]
    if any(word.text.lower()[1:].startswith("decode") for word in run.words):
        run.write(operands[1:2], run.read(operands[:1]).plus(Data(decoders=("certutil",))))
    elif fetched := [run.request(word, NOTHING) for word in operands if is_url(word.text)]:
        run.write(operands[1:2], joined(fetched))
    return NOTHING


READERS: dict[str, Reader] = {
    **each("get-content gc get-item import-csv", _gets),
    **each("get-childitem gci dir", _lists),
    **each("set-content add-content out-file new-item ac ni tee-object", _sets),
    **each("remove-item ri", _removes),
    **each("copy-item move-item rename-item compress-archive", _copies),
    **each("invoke-expression iex", _evaluates),
    **each("write-output write-host", lambda run: run.data(run.words)),
    **each("set-location get-location test-path", lambda run: NOTHING),
    **each(
        ".readalltext .readallbytes .readalllines .writealltext .writeallbytes .appendalltext .frombase64string"
        " .downloadstring .downloaddata .downloadfile .uploadstring .uploaddata .uploadfile",
        _calls_dotnet,
    ),
    "certutil": _certutil,
    "send-mailmessage": _mails,
}
