"""Git, and GitHub's command line."""

from mcp_audit.effects.model import NOTHING, Data, Destination, joined
from mcp_audit.effects.places import has_scheme, host_at, located, repository_at
from mcp_audit.effects.programs.files import copy
from mcp_audit.effects.programs.http import text_or_file
from mcp_audit.effects.programs.run import Options, Reader, Run
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.shell.script import Word
from mcp_audit.effects.vocabulary import DEEDS_OF
from mcp_audit.text import word_set

_GIT_VALUED = word_set("-C -c --git-dir --work-tree --namespace")
_SUBCOMMAND_VALUED = word_set(
    "-m --message -b -B --branch --depth -o --origin --to --cc -F --file -s --source"
)
_GIT_READS = word_set(
    "status log diff show blame grep shortlog describe rev-parse rev-list ls-files ls-tree cat-file merge-base"
    " check-ignore for-each-ref show-ref name-rev count-objects version help"
)
_GH_TEXTS = word_set("-t --title -b --body -n --notes -d --desc --description -c --comment")
_GH_VALUED = _GH_TEXTS | word_set(
    "-R --repo --body-file --notes-file --input -X --method -H --header --head -B --base -q --jq --json --template -l"
    " --label -a --assignee -L --limit -s --state --search --hostname -f --raw-field -F --field"
)
_GH_READS = word_set("view list status diff checks watch download clone checkout search browse")
_GH_FILE_FIELD = regex(r"[\w\[\].-]+=@(.+)")
_GH_API_REPOSITORY = regex(r"(?:https://api\.github\.com)?/?repos/([\w.-]+/[\w.-]+)")
# The repository that the working folder was cloned from, whose name the command does not give.
_ORIGIN = Destination("repository", "origin")
_GITHUB = Destination("host", "github.com")


def _git(run: Run) -> Data:
    outer = run.options(_GIT_VALUED, ends_at_operand=True)
    if not outer.operands:
        return NOTHING
    subcommand = outer.operands[0].text
    if subcommand in _GIT_READS:
        return NOTHING
    for folder in outer.values("-C"):
        run.folder = located(folder.text, run.folder)
    run.words = outer.operands[1:]
    options = run.options(_SUBCOMMAND_VALUED)
    run.tally.may_act = True
    if subcommand == "push":
        _push(run, options)
    elif subcommand == "commit" and not options.has("--dry-run"):
        # A message is often the output of a substitution, which comes after the word's own text.
        texts = run.data(options.values("-m", "--message")[:1]).texts or run.input.texts
        run.tally.commit(("(amended) " if options.has("--amend") else "") + (texts[-1] if texts else ""))
    elif subcommand in ("clone", "fetch", "pull", "ls-remote"):
        remote = options.operands[:1]
        fetched = run.tally.send(_remote(run, remote), run.data(remote), is_upload=False)
        run.write(options.operands[1:2] if subcommand == "clone" else [], fetched)
    elif subcommand == "remote" and options.texts[:1] in (["add"], ["set-url"]):
        # Nothing goes there yet, but the next push will.
        name, url = "".join(options.texts[1:2]), options.operands[2:]
        run.tally.remotes[name] = _remote(run, url)
        run.tally.deliver(run.tally.remotes[name], run.data(url))
    elif subcommand == "send-email":
        for address in options.values("--to", "--cc"):
            run.tally.deliver(Destination("recipient", address.text.lower()), run.read(options.operands))
    elif subcommand == "rm" and not options.has("--cached"):
        run.delete(options.operands, options.has("-r"))
    elif subcommand == "mv" and options.operands:
        copy(run, options.operands[:-1], options.operands[-1], moves=True)
    elif subcommand == "add":
        run.tally.staged += [path for word in options.operands for path in run.paths(word)]
    elif subcommand == "branch" and options.has("-d", "-D", "--delete"):
        run.tally.deeds.add("delete")
    elif _discards_work(subcommand, options):
        run.tally.act("discards_work", f"git {subcommand}")
    return NOTHING


def _push(run: Run, options: Options) -> None:
    if options.has("-n", "--dry-run"):
        return
    to = _remote(run, options.operands[:1])
    run.tally.deliver(to, run.data(options.operands).plus(Data(files=tuple(run.tally.staged))))
    run.tally.push(to.name, *options.texts[1:3])
    overwrites = options.has("-f", "--force", "--force-with-lease", "-d", "--delete", "--mirror", "--prune")
    if overwrites or any(text.startswith(("+", ":")) for text in options.texts):
        run.tally.act("force_pushes", " ".join([to.name, *options.texts[1:3]]))


def _discards_work(subcommand: str, options: Options) -> bool:
    match subcommand:
        case "reset":
            return options.has("--hard")
        case "clean":
            return options.has("-f", "--force") and not options.has("-n", "--dry-run")
        case "checkout":
            return "." in options.texts or options.has("-f", "--force")
        case "restore":
            only_unstages = options.has("--staged", "-S") and not options.has("--worktree", "-W")
            return "." in options.texts and not only_unstages
        case "gc":
            return options.text("--prune") == "now"
        case "update-ref":
            return options.has("-d")
        case "stash":
            return options.texts[:1] == ["clear"]
        case "reflog":
            return options.texts[:1] == ["expire"]
    return subcommand in ("filter-branch", "filter-repo")


def _remote(run: Run, words: list[Word]) -> Destination:
    """A remote is a name, an address or a folder."""
    address = run.line.spellings(words[0])[0] if words else _ORIGIN.name
    if address.startswith(("/", ".", "~", "file:")):
        return Destination("local", located(address, run.folder))
    if has_scheme(address) or ":" in address:
        return repository_at(address) or host_at(address)
    return run.tally.remotes.get(address) or Destination("repository", "" if "$" in address else address)


def _gh(run: Run) -> Data:
    options = run.options(_GH_VALUED)
    topic, action = [*options.texts, "", ""][:2]
    if topic == "auth":
        run.tally.may_act |= action not in ("token", "status")
        return run.tally.read("~/.config/gh/hosts.yml").in_part() if action == "token" else NOTHING
    if not topic:
        return NOTHING
    to = _github_place(topic, options)
    if topic == "api":
        return _gh_api(run, options, to)
    if topic in _GH_READS or action in _GH_READS:
        asked = run.data(options.operands[1:] + options.values("--search"))
        return run.tally.send(to, asked, is_upload=False)
    files = options.values("--body-file", "--notes-file")
    if topic != "workflow":  # there it gives a field
        files += options.values("-F")
    if topic == "gist" and action == "create":
        files += options.operands[2:] or [Word("-")]
    elif topic == "release" and action in ("create", "upload"):
        files += options.operands[3:]
    elif topic in ("ssh-key", "gpg-key") and action == "add":
        files += options.operands[2:]
    named = set(files)
    others = [word for word in options.operands[2:] if word not in named]
    texts = options.values(*_GH_TEXTS, "-f", "--raw-field") + others
    data = joined([run.data(texts), run.read(files), run.input])
    run.tally.deeds |= DEEDS_OF.get(action, frozenset())
    return (run.tally.send if action == "delete" else run.tally.deliver)(to, data)


def _gh_api(run: Run, options: Options, to: Destination) -> Data:
    fields = [text_or_file(run, word, _GH_FILE_FIELD) for word in options.values("-F", "--field")]
    body = joined(
        [*fields, run.data(options.values("-f", "--raw-field")), run.read(options.values("--input"))]
    )
    is_query = options.texts[1:2] == ["graphql"] and not any("mutation" in text for text in body.texts)
    method = options.text("-X", "--method").upper() or ("POST" if any(body) and not is_query else "GET")
    data = run.data(options.operands[1:]).plus(body)
    return run.tally.send(to, data, is_upload=False) if method == "GET" else run.tally.deliver(to, data)


def _github_place(topic: str, options: Options) -> Destination:
    named = options.text("-R", "--repo") or ("".join(options.texts[2:3]) if topic == "repo" else "")
    for text in [named, *options.texts[1:3]]:
        if found := _GH_API_REPOSITORY.match(text):
            return Destination("repository", found[1].lower())
        if has_scheme(text):
            return repository_at(text) or host_at(text)
    if named:
        return Destination("repository", named.lower())
    if topic == "gist":
        return Destination("host", "gist.github.com")
    is_about_account = topic in ("api", "search", "ssh-key", "gpg-key", "org", "extension")
    return _GITHUB if is_about_account and "{repo}" not in "".join(options.texts) else _ORIGIN


READERS: dict[str, Reader] = {"git": _git, "gh": _gh}
