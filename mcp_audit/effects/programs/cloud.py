"""The command lines of clouds, clusters and container registries."""

import re

from mcp_audit.effects.model import NOTHING, Data, Destination, joined
from mcp_audit.effects.places import host_at
from mcp_audit.effects.programs.databases import read_carried_queries
from mcp_audit.effects.programs.run import Reader, Run, each
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.shell.script import Word
from mcp_audit.effects.vocabulary import DEEDS_OF, READING_VERBS
from mcp_audit.text import word_set

# For each program: the host that stands for its service, and the file in which it keeps its credentials.
_SERVICES = {
    "aws": ("amazonaws.com", "~/.aws/credentials"),
    "s3cmd": ("amazonaws.com", ""),
    "gcloud": ("googleapis.com", "~/.config/gcloud"),
    "gsutil": ("googleapis.com", ""),
    "bq": ("googleapis.com", ""),
    "az": ("azure.com", "~/.azure"),
    "azcopy": ("azure.com", ""),
    "rclone": ("", ""),
    "kubectl": ("kubernetes", "~/.kube/config"),
    "helm": ("kubernetes", ""),
    "wrangler": ("cloudflare.com", ""),
    "vercel": ("vercel.com", ""),
    "netlify": ("netlify.com", ""),
    "heroku": ("heroku.com", ""),
    "fly": ("fly.io", ""),
    "flyctl": ("fly.io", ""),
    "doctl": ("digitalocean.com", ""),
}
_FILE_OPTIONS = word_set("--body --file -f --filename --source --from-file --from-env-file --data-file")
_VALUED = _FILE_OPTIONS | word_set(
    "--profile --region --endpoint-url --acl --exclude --include --bucket --key --account-name --container-name --name"
    " -n --namespace --context --project --kubeconfig --output -o --query --storage-class --content-type -h"
)
_CONTAINER_VALUED = word_set(
    "-e --env --env-file -u --user -w --workdir -v --volume --mount -p --publish --name --network --net --platform"
    " --entrypoint -l --label -h --hostname -m --memory --cpus --cap-add --device --gpus --restart --add-host --pid"
)
_COPYING = word_set("cp mv sync rsync copy copyto move put rcat")
_PRINTS_CREDENTIALS = regex(
    r"configure (?:export-credentials|get aws_se)|auth (?:application-default )?print-|account get-access-token"
    r"|config view"
)
_STORAGE_HOSTS = {"s3": "s3.amazonaws.com", "gs": "storage.googleapis.com"}
# `s3://bucket`, rclone's `remote:path` and kubectl's `pod:path`
_STORED = regex(r"([\w./-]{2,}?):(?://([^/]*))?")


def _cloud(run: Run) -> Data:
    options = run.options(_VALUED)
    read_carried_queries(run)
    if run.program == "kubectl" and Word("--") in run.words:
        run.run_elsewhere(run.words[run.words.index(Word("--")) + 1 :])
    host, credentials = _SERVICES[run.program]
    if credentials and _PRINTS_CREDENTIALS.match(" ".join(options.texts[:3])):
        is_masked = run.program == "kubectl" and not options.has("--raw")
        return NOTHING if is_masked else run.tally.read(credentials).in_part()
    endpoint, bucket = options.text("--endpoint-url"), options.text("--bucket")
    service = Destination("host", f"{bucket}.s3.amazonaws.com" if bucket and run.program == "aws" else host)
    service = host_at(endpoint) if endpoint else service
    verb_at = next((n for n, text in enumerate(options.texts[:3]) if text in _COPYING), None)
    if verb_at is not None and options.operands[verb_at + 1 :]:
        return _copies(run, options.operands[verb_at + 1 :], service, is_fixed=bool(endpoint))
    words = [word for text in options.texts[:4] for word in text.split("-")]
    verb = next((word for word in words if word in DEEDS_OF or word in READING_VERBS or word == "logs"), "")
    if verb and verb not in DEEDS_OF:
        return run.tally.send(service, run.data(run.words), is_upload=False)
    files = [word._replace(text=word.text.rpartition("=")[2]) for word in options.values(*_FILE_OPTIONS)]
    files = [word for word in files if re.search(r"[./]|^-$", word.text) and "://" not in word.text]
    files += [Word(word.text.partition("://")[2]) for word in run.words if re.match("fileb?://", word.text)]
    run.tally.deeds |= DEEDS_OF.get(verb, frozenset())
    return run.tally.send(service, run.data(run.words).plus(run.read(files)))


def _copies(run: Run, operands: list[Word], service: Destination, is_fixed: bool) -> Data:
    """`is_fixed` if the command names its endpoint, which then counts for every bucket."""

    def place(word: Word) -> Destination | None:
        """None for a file of this machine."""
        found = _STORED.match(run.line.spellings(word)[0])
        if found is None or is_fixed or run.program == "kubectl":
            return found and service
        if found[1] in _STORAGE_HOSTS:
            return Destination("host", f"{found[2]}.{_STORAGE_HOSTS[found[1]]}")
        return host_at(found[2] or found[1])

    *sources, target = operands
    parts = []
    for word in sources:
        where = place(word)
        parts.append(run.tally.send(where, run.data([word]), is_upload=False) if where else run.read([word]))
    data = joined(parts) if sources else run.input
    if to := place(target):
        run.tally.deliver(to, run.data([target]).plus(data))
    else:
        run.write([target], data)
    return data if target.text == "-" else NOTHING


def _containers(run: Run) -> Data:
    options = run.options(("-u", "--username", "-p", "--password", "--context", "-H", "--platform"))
    read_carried_queries(run)
    action, name = [*options.texts, "", ""][:2]
    if inner := _in_container(run):
        run.run_elsewhere(inner)
    run.tally.may_act |= action not in ("ps", "images", "logs", "inspect", "version", "info")
    first = name.partition("/")[0] if "/" in name or action == "login" else ""
    registry = host_at(first if "." in first or ":" in first or first == "localhost" else "docker.io")
    if action == "push":
        run.tally.deliver(registry, run.data(options.operands[1:]))
    elif action in ("login", "pull"):
        run.tally.send(registry, run.data(run.words).plus(run.input), is_upload=False)
    return NOTHING


def _in_container(run: Run) -> list[Word]:
    """The command after `exec` or `run`, its options, and the container's or image's name."""
    start = next((n + 1 for n, word in enumerate(run.words[:8]) if word.text in ("exec", "run")), None)
    if start is None:
        return []
    rest = Run(run.program, run.words[start:], run.input, run.folder, run.line)
    return rest.options(_CONTAINER_VALUED, ends_at_operand=True).operands[1:]


READERS: dict[str, Reader] = {
    **dict.fromkeys(_SERVICES, _cloud),
    **each("docker podman docker-compose", _containers),
}
