"""Package managers."""

from mcp_audit.effects.model import NOTHING, Data, Destination
from mcp_audit.effects.places import host_at, is_url
from mcp_audit.effects.programs.run import Reader, Run
from mcp_audit.text import word_set

# The registry that each uses unless it is told another.
_REGISTRIES = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "npm registry"),
    **dict.fromkeys(("pip", "pipx", "uv", "poetry", "twine", "hatch", "flit"), "PyPI"),
    **dict.fromkeys(("apt", "apt-get", "dnf", "yum", "apk", "brew", "winget", "choco", "conda"), ""),
    "cargo": "crates.io",
    "composer": "Packagist",
    "gem": "RubyGems",
    "go": "",
}
_OTHER_REGISTRY = word_set(
    "--registry --index-url --extra-index-url -i --index --repository-url --host --publish-url"
)
_VALUED = _OTHER_REGISTRY | word_set(
    "-r --requirement --prefix --filter -C --cwd --tag --access --token --otp -u -p --python --target"
)
_INSTALLING = word_set("install i add get ci require")
_PUBLISHING = word_set("publish upload push")


def read_package_manager(run: Run) -> Data:
    run.tally.may_act = True
    options = run.options(_VALUED)
    has_topic = options.texts[:1] in (["pip"], ["tool"], ["global"])  # as in `uv pip install`
    operands = options.operands[1:] if has_topic else options.operands
    if not operands:
        return NOTHING
    action, *packages = operands
    others = [word for word in options.values(*_OTHER_REGISTRY) if is_url(word.text)]
    if action.text in _INSTALLING:
        run.tally.act("installs", " ".join(word.text for word in packages[:20]))
        for word in others + [word._replace(text=word.text.removeprefix("git+")) for word in packages]:
            if is_url(word.text):
                run.request(word, NOTHING)
    elif action.text in _PUBLISHING and not options.has("--dry-run"):
        usual = Destination("host", _REGISTRIES[run.program])
        data = run.data(options.values("--token", "-p")).plus(run.read(packages))
        run.tally.deliver(host_at(others[0].text) if others else usual, data)
    return NOTHING


READERS: dict[str, Reader] = dict.fromkeys(_REGISTRIES, read_package_manager)
