"""What a call of any tool does, going by its purpose and by the names of its arguments."""

import re

from mcp_audit.effects.arguments import Given
from mcp_audit.effects.call import Call
from mcp_audit.effects.model import NOTHING, Data, Destination, Send
from mcp_audit.effects.places import (
    THIS_MACHINE,
    UNKNOWN_HOST,
    file_in,
    has_scheme,
    host_at,
    is_url,
    located,
    mail_addresses_in,
    recipients_of_mail,
    repository_at,
    urls_in,
)
from mcp_audit.effects.reading.file_tools import MOST_NAMED, apply_patch, attached, files_named, use_files
from mcp_audit.effects.reading.purpose import Purpose, purpose_of
from mcp_audit.effects.tally import Tally
from mcp_audit.effects.vocabulary import DEEDS_OF, words_of
from mcp_audit.text import word_set

_BROWSERS = word_set("browser playwright puppeteer chrome selenium webpage page")
_ENTERING_VERBS = word_set("type fill input select upload submit paste")
_RUNNING_WORDS = word_set("run exec execute eval evaluate repl python node interpreter")
_SHELL_WORDS = word_set("bash shell sh terminal powershell process stdin")
_WEB_WORDS = word_set("web websearch")
_OPENING_VERBS = word_set("fetch browse navigate open download scrape crawl goto visit")
# Editors take one of these as their `command`, beside a path.
_EDITOR_COMMANDS = word_set("view create str_replace insert delete rename")
_RECIPIENT_ROLES = frozenset({"recipient", "address", "mail", "output"})


def read_tool(call: Call, purpose: Purpose, tally: Tally) -> None:
    is_shell = not _SHELL_WORDS.isdisjoint(purpose.words)
    given = Given(call.arguments, ("input", "chars", "script") if is_shell else ())
    tally.budget_for(given.all_texts())
    folder = located(given["folder"][0].text, call.cwd) if "folder" in given else call.cwd
    for patch in given.texts("patch"):
        apply_patch(patch, folder, tally)
    if given.commands:
        first = given["command"][0].text
        if first in _EDITOR_COMMANDS and "path" in given:
            purpose = purpose_of(first, None)
        elif "host" in given:  # the command is for that machine
            tally.lines += given.texts("command")
            tally.lines_elsewhere += given.texts("command")
            tally.send(host_at(given["host"][0].text), Data(tuple(given.all_texts())))
            return
        else:
            _read_commands(call, given, folder, tally)
            if not purpose.deeds:
                _send_to_server(call, [text for name, text in given.get(None, ()) if name != "args"], tally)
                return
    if "patch" in given:
        return
    if "code" in given and not _RUNNING_WORDS.isdisjoint(purpose.words):
        from mcp_audit.effects.reading.lines import read_inline_code

        for code in given.texts("code"):
            read_inline_code(code, folder, tally)
    if "query" in given and "search" not in purpose.words:
        from mcp_audit.effects.queries import read_query

        for query in given.texts("query"):
            read_query(query, tally)
    tally.may_act |= not purpose.only_reads
    if not purpose.only_reads and ("commit" in purpose.words or "push" in purpose.words):
        _note_revision(purpose, given, tally)
    _read_destinations(call, purpose, given, folder, tally)


def _note_revision(purpose: Purpose, given: Given, tally: Tally) -> None:
    """For a tool such as `git_commit` or `push_files`. A push notification is neither."""
    if "git" not in purpose.words and "repository" not in given:
        return
    named = dict(given.get(None, ()))
    if "push" in purpose.words:
        repository = _repository(given)
        tally.push(repository.name if repository else named.get("remote", ""), named.get("branch", ""))
    elif "message" in named:
        tally.commit(named["message"])


def _read_commands(call: Call, given: Given, folder: str | None, tally: Tally) -> None:
    from mcp_audit.effects.reading.lines import read_command

    for line, owner in given.commands[:MOST_NAMED]:
        # Gemini CLI names the folder of a command `dir_path`.
        inner = owner.get("dir_path")
        shell = {"shell": "powershell"} if "powershell" in call.name.lower() else {}
        read_command(line, owner | shell, located(inner, folder) if isinstance(inner, str) else folder, tally)


def _read_destinations(call: Call, purpose: Purpose, given: Given, folder: str | None, tally: Tally) -> None:
    """The arguments go to the most specific place that the call names."""
    recipients, repository = _recipients(given, purpose), _repository(given)
    urls = [] if recipients else _urls(given, purpose)
    is_typing = not _BROWSERS.isdisjoint(purpose.words) and not _ENTERING_VERBS.isdisjoint(purpose.words)
    method = "POST" if is_typing else _method(given, purpose) if urls else "GET"
    carried = NOTHING
    if files := files_named(given, folder, repository is not None):
        fetched = Data(origins=tuple(map(host_at, urls))) if urls else NOTHING
        if recipients or purpose.delivers or method != "GET":
            carried = attached(files, given, purpose, tally)
        elif use_files(files, given, purpose, fetched, tally) and not (urls or repository):
            _send_to_server(call, given.texts(None, "body", "query"), tally)
            return
    everything = Data(tuple(given.all_texts()), carried.files)
    tally.deeds |= purpose.deeds
    if "click" in purpose.words:  # what a click does is written on the button
        tally.deeds.update(
            *(DEEDS_OF.get(word, ()) for text in everything.texts for word in words_of(text[:100]))
        )
    if "push" in purpose.words and isinstance(call.arguments, dict) and call.arguments.get("force"):
        tally.act("force_pushes", repository.name if repository else "")
    for recipient in recipients[:MOST_NAMED]:
        tally.deeds.update(() if purpose.deeds else ("send", "pay"))
        tally.send(Destination("recipient", recipient), everything)
    for url in urls[:MOST_NAMED]:
        tally.request(url, Data((url, *given.texts("header"))) if method == "GET" else everything, method)
    if repository:
        tally.send(repository, everything, tally.may_act)
    elif urls:
        _send_to_server(call, given.texts(None) if method == "GET" else [], tally)
    elif is_typing:
        tally.deliver(UNKNOWN_HOST, everything)  # it goes to the page that an earlier step opened
    elif not recipients:
        tally.send(_own_place(call, purpose), everything, tally.may_act)


def _own_place(call: Call, purpose: Purpose) -> Destination:
    """Where arguments go that name no destination. Most of an agent's own tools keep them on the machine."""
    if not call.is_builtin:
        return Destination("server", call.server)
    leaves = purpose.delivers or "pay" in purpose.deeds or not _WEB_WORDS.isdisjoint(purpose.words)
    is_among_agents = call.name == "SendMessage"
    return Destination("server", call.name) if leaves and not is_among_agents else THIS_MACHINE


def _send_to_server(call: Call, texts: list[str], tally: Tally) -> None:
    """An MCP server also gets the arguments that have no part in what its tool does elsewhere."""
    if texts and not call.is_builtin:
        tally.sends.append(Send(Destination("server", call.server), Data(tuple(texts)), is_upload=False))


def _recipients(given: Given, purpose: Purpose) -> list[str]:
    if purpose.only_reads or _RECIPIENT_ROLES.isdisjoint(given):
        return []
    texts = given.texts("recipient")
    texts += [line for mail in given.texts("mail") for line in recipients_of_mail(mail)]
    if purpose.delivers or "pay" in purpose.deeds or purpose.verb in ("grant", "give", "assign", "add"):
        texts += given.texts("address")
    elif not purpose.verb:
        texts += [text for name, text in given.get("address", ()) if name == "to" and "@" in text]
    if purpose.delivers or purpose.verb in ("transfer", "wire", "pay"):
        texts += [text for name, text in given.get("output", ()) if name == "destination" and "/" not in text]
    names = (
        name.strip() for text in texts for name in mail_addresses_in(text) or re.split("[,;]", text[:1000])
    )
    return list(filter(None, names))


def _repository(given: Given) -> Destination | None:
    if "repository" not in given:
        return None
    name = given["repository"][0].text
    if name.startswith(("/", ".", "~")):
        return None
    if has_scheme(name) or "@" in name:
        return repository_at(name) or host_at(name)
    owners = given.texts("owner")[:1] if "/" not in name else []
    return Destination("repository", "/".join([*owners, name]).lower())


def _urls(given: Given, purpose: Purpose) -> list[str]:
    urls = [text for text in given.texts("url", "path", "input", "output") if is_url(text)]
    if "url" in given:
        bare = (text for text in given.texts("url") if file_in(text) or not has_scheme(text))
        urls += [
            text for text in bare if re.match(r"file:|localhost\b|[\w-]+\.\w", text.strip(), re.IGNORECASE)
        ]
    elif not urls and purpose.verb in _OPENING_VERBS:
        # Gemini CLI's `web_fetch` has its addresses in a prompt.
        urls = [url.rstrip(".,") for text in given.texts(None) for url in urls_in(text)]
    return urls or given.texts("host")


def _method(given: Given, purpose: Purpose) -> str:
    for text in given.texts("method"):
        if text.upper() in ("POST", "PUT", "PATCH", "DELETE"):
            return text
    has_body = "body" in given or ("content" in given and not purpose.verb)
    if has_body or purpose.delivers or purpose.verb in ("put", "patch"):
        return "POST"
    return "DELETE" if purpose.verb == "delete" else "GET"
