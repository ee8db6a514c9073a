"""Programs that talk to another machine: SSH, raw sockets, mail and DNS."""

import re

from mcp_audit.effects.model import NOTHING, Data, Destination, joined
from mcp_audit.effects.places import has_scheme, host_at, mail_addresses_in, recipients_of_mail
from mcp_audit.effects.programs.databases import read_carried_queries
from mcp_audit.effects.programs.files import copy
from mcp_audit.effects.programs.run import Reader, Run, each
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.shell.script import Word
from mcp_audit.text import word_set

_SSH_VALUED = word_set("-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w")
_COPY_VALUED = {
    "scp": word_set("-c -F -i -J -l -o -P -S"),
    "rsync": word_set("-e --rsh --exclude --include --exclude-from --filter -f --port --chmod --files-from"),
}
_SOCKET_VALUED = word_set("-p -s -w -i -q -x -X -e -c --exec --sh-exec")
_MAIL_VALUED = word_set(
    "-s -r -f -F -a -A -c -b -S -i --attach --to --from --server --body --header --subject"
)
# `host:path` and `user@host:path`, but not `C:\path` or `./a:b`
_REMOTE_PATH = regex(r"(?:[^/:@]+@)?(?:\[[\da-f:]+\]|[^/:\\]{2,}):")
_SOCAT_PEER = regex(r"(?i)(?:tcp|udp|openssl|ssl|sctp)[46]?(?:-connect|-sendto)?:(.+)")
_SOCAT_FILE = regex(r"(?i)(?:file|open|gopen):([^,]+)")


def _host(run: Run, word: Word) -> Destination:
    return host_at(run.line.spellings(word)[0])


def _ssh(run: Run) -> Data:
    operands = run.options(_SSH_VALUED, ends_at_operand=True).operands
    if not operands:
        return NOTHING
    read_carried_queries(run)
    run.run_elsewhere(operands[1:], by_shell=True)
    data = run.data(operands[1:]).plus(run.input)
    # A command for the other machine may do anything there, but only its input is handed over.
    send = run.tally.deliver if any(run.input) or data.files or data.variables else run.tally.send
    return send(_host(run, operands[0]), data)


def _copies(run: Run) -> Data:
    options = run.options(_COPY_VALUED[run.program])
    *sources, target = options.operands or [Word("")]
    local = [word for word in sources if not _is_remote(run, word)]
    remote = [word for word in sources if _is_remote(run, word)]
    fetched = [run.tally.send(_host(run, word), run.data([word]), is_upload=False) for word in remote]
    if _is_remote(run, target):
        run.tally.deliver(_host(run, target), joined([run.data([target]), run.read(local), *fetched]))
    else:
        copy(run, local, target)
        run.write([target] if fetched else [], joined(fetched))
    run.delete(local if options.has("--remove-source-files") else [])
    return NOTHING


def _is_remote(run: Run, word: Word) -> bool:
    text = run.line.spellings(word)[0]
    return has_scheme(text) or _REMOTE_PATH.match(text) is not None


def _transfers(run: Run) -> Data:
    """sftp and ftp take their orders, such as `put FILE`, on their input."""
    options = run.options(("-b", "-i", "-o", "-P", "-F", "-e", "-c", "-u"))
    orders = "\n".join([*run.input.texts, options.text("-e", "-c")])
    files = run.read([Word(name) for name in re.findall(r"\bm?put +(?:-\w+ +)?([^\s;]+)", orders)])
    if not options.operands:
        return NOTHING
    return run.tally.deliver(_host(run, options.operands[0]), run.input.plus(files))


def _socket(run: Run) -> Data:
    options = run.options(_SOCKET_VALUED)
    if options.has("-l", "--listen") or not options.operands:
        run.tally.may_act = True
        return NOTHING
    to = host_at("localhost") if options.has("-U") else _host(run, options.operands[0])
    if options.has("-z"):
        return run.tally.send(to, NOTHING, is_upload=False)
    return run.tally.deliver(to, run.input)


def _socat(run: Run) -> Data:
    files = [Word(found[1]) for word in run.words if (found := _SOCAT_FILE.match(word.text))]
    peers = [word._replace(text=found[1]) for word in run.words if (found := _SOCAT_PEER.match(word.text))]
    run.tally.may_act = True
    return joined([run.tally.deliver(_host(run, peer), run.read_or_input(files)) for peer in peers])


def _openssl(run: Run) -> Data:
    options = run.options(("-connect", "-in", "-out", "-k", "-pass", "-servername"))
    if peers := options.values("-connect"):
        return run.tally.send(_host(run, peers[0]), run.input, is_upload=run.input.has_content)
    data = run.read_or_input(options.values("-in"))
    if Word("-d") in run.words:
        data = data.plus(Data(decoders=("openssl",)))
    run.write(options.values("-out"), data)
    return data


def _mails(run: Run) -> Data:
    options = run.options(_MAIL_VALUED)
    attached = [word for word in options.values("-a", "-A", "-i", "--attach") if ": " not in word.text]
    attached = [word._replace(text=word.text.removeprefix("@")) for word in attached]
    attached += [word for word in options.operands if "@" not in word.text and re.search(r"[./]", word.text)]
    data = joined(
        [run.data(options.values("-s", "--subject", "--body", "--header")), run.input, run.read(attached)]
    )
    recipients = options.operands + options.values("-c", "-b", "--to")
    named = [text for word in recipients for text in run.line.spellings(word)]
    if options.has("-t"):  # the mail's own headers name them
        named += [line for text in run.input.texts for line in recipients_of_mail(text)]
    for address in [one for text in named for one in mail_addresses_in(text)] or [""]:
        run.tally.deliver(Destination("recipient", address), data)
    return NOTHING


def _looks_up(run: Run) -> Data:
    """A name that is looked up reaches the name server of its domain, with whatever was put into it."""
    names = [word for word in run.words if word.text[:1] not in "-+" and ("." in word.text or not word.known)]
    data = run.data([word for word in names if word.text[0] != "@"])
    is_upload = bool(data.files or data.origins)
    return joined([run.tally.send(_host(run, word), data, is_upload) for word in names[:16]])


READERS: dict[str, Reader] = {
    **each("ssh autossh mosh ssh-copy-id", _ssh),
    **each("scp rsync", _copies),
    **each("sftp ftp lftp tftp", _transfers),
    **each("nc ncat netcat telnet websocat", _socket),
    **each("mail mailx mutt neomutt sendmail msmtp swaks s-nail", _mails),
    **each("dig nslookup host drill ping traceroute whois resolve-dnsname", _looks_up),
    "openssl": _openssl,
    "socat": _socat,
}
