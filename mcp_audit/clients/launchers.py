"""Which package a server's command asks a launcher for, such as `npx -y postmark-mcp@latest`."""

import re
from collections.abc import Mapping, Sequence
from itertools import dropwhile
from typing import Any, Literal, NamedTuple

from mcp_audit.clients.server_names import (
    CONTAINER_RUNNERS,
    SHELLS,
    image_in,
    is_secret_flag,
    shell_words,
    stem,
)

Registry = Literal["npm", "pypi", "image"]

# The words that begin a launch, apart from options.
_REGISTRY_OF: dict[str, Registry] = {
    **dict.fromkeys(("npx", "npm exec", "npm x", "pnpx", "pnpm dlx", "yarn dlx", "bunx", "bun x"), "npm"),
    **dict.fromkeys(("uvx", "uv tool run", "pipx run"), "pypi"),
}
_NAMES_PACKAGE = {"npm": ("-p", "--package"), "pypi": ("--from", "--spec")}
_TAKES_VALUE = {
    "npm": "--registry --cache --prefix --userconfig --loglevel --node-options -w --workspace -c --call --cwd",
    "pypi": """-p --python -w --with --with-editable --with-requirements -i --index --index-url --default-index
        --extra-index-url -f --find-links --index-strategy --env-file --directory --project --cache-dir -c
        --constraints --overrides --config-file --exclude-newer --prerelease --resolution --refresh-package
        -P --upgrade-package --reinstall-package --python-preference --link-mode --color --keyring-provider
        --allow-insecure-host --pip-args --backend""",
}
_SPEC = {
    "npm": re.compile(r"(?:[\w.-]+@npm:)?((?:@[\w.-]+/)?\w[\w.-]*)(?:@([^:/]*))?"),
    "pypi": re.compile(r"(\w[\w.-]*)(?:\[[^\]]*\])?\s*([@=<>~!][^:/]*)?"),
}
_EXACT = {
    "npm": re.compile(r"[=v]?(\d+\.\d+\.\d+(?:[-+][\w.+-]+)?)"),
    "pypi": re.compile(r"(?:@|===?)\s*(\d[\w.!+-]*)"),
}
_IMAGE = re.compile(r"((?:[\w.-]+(?::\d+)?/)*[\w.-]+)(?::([\w.-]+))?(@sha256:[0-9a-f]+)?")
_LOCAL = re.compile(r"([./~\\]|file:|\w:[\\/]).*|[^:]*\.(tgz|tar\.gz|whl|zip|py)")
_COMMIT = re.compile(r"[@#][0-9a-f]{7,40}\b")
_LONGEST_SPEC = 300


class Launch(NamedTuple):
    launcher: str
    registry: Registry
    spec: str  # as the command has it, so it may hold a credential
    name: str = ""  # empty if the spec is a path or an address
    version: str = ""  # if the spec allows only one; of an image, its tag and digest
    is_unpinned: bool = False  # a later start may run a newer release

    @property
    def package(self) -> str:
        """Such as `postmark-mcp@1.0.16` or `mcp/fetch:1.2`; only the name if the version is not known."""
        separator = "@" if self.version and self.registry != "image" else ""
        return self.name + separator + self.version


class LoggedPackage(NamedTuple):
    package: str = ""
    launcher: str = ""
    is_unpinned: bool = False


def launch_of(command: Sequence[str]) -> Launch | None:
    """None if the command uses no launcher."""
    words = _without_wrappers(list(command))
    program = stem(words[0]).lower() if words else ""
    if program in CONTAINER_RUNNERS:
        is_run = "run" in words and {"compose", "exec", "mcp"}.isdisjoint(words[: words.index("run")])
        return _of_image(program, image_in(words[1:]) or "") if is_run else None
    registry = next((one for start, one in _REGISTRY_OF.items() if start.split()[0] == program), None)
    if registry is None:
        return None
    launcher, named, rest = program, "", iter(words[1:])
    for word in rest:
        flag, equals, value = word.partition("=")
        if flag in _NAMES_PACKAGE[registry]:
            value = value if equals else next(rest, "")
            named = named or value
        elif not equals and (word in _TAKES_VALUE[registry].split() or is_secret_flag(word)):
            next(rest, None)
        elif not word.startswith("-"):
            if launcher in _REGISTRY_OF:
                return _of_spec(launcher, registry, named or word)
            launcher += f" {word}"
    return _of_spec(launcher, registry, named) if named and launcher in _REGISTRY_OF else None


def logged_package(event: Mapping[str, Any]) -> LoggedPackage | None:
    """What a `package` line says, or what can be told from a `start` line, which is all that earlier releases wrote."""
    if event.get("kind") == "package":
        package, launcher = (str(event.get(name, "")) for name in ("package", "launcher"))
        return LoggedPackage(package, launcher, event.get("unpinned") is True)
    command = event.get("command") if event.get("kind") == "start" else None
    launch = launch_of(list(map(str, command))) if isinstance(command, list) else None
    return LoggedPackage(launch.package, launch.launcher, launch.is_unpinned) if launch else None


def _without_wrappers(words: list[str]) -> list[str]:
    while words:
        program = stem(words[0]).lower()
        if program == "env":
            words = list(dropwhile(lambda word: "=" in word or word.startswith("-"), words[1:]))
        elif program in SHELLS:
            words = shell_words(words[1:])
        elif re.fullmatch(r"py(thon[\d.]*)?", program) and words[1:2] == ["-m"]:
            return words[2:]
        else:
            break
    return words


def _of_spec(launcher: str, registry: Registry, spec: str) -> Launch:
    if len(spec) > _LONGEST_SPEC or _LOCAL.fullmatch(spec):
        return Launch(launcher, registry, spec)
    if not (parts := _SPEC[registry].fullmatch(spec)):
        return Launch(launcher, registry, spec, is_unpinned=not _COMMIT.search(spec))
    exact = _EXACT[registry].fullmatch(parts[2] or "")
    name = python_name(parts[1]) if registry == "pypi" else parts[1]
    return Launch(launcher, registry, spec, name, exact[1] if exact else "", not exact)


def _of_image(launcher: str, image: str) -> Launch | None:
    if len(image) > _LONGEST_SPEC or not (parts := _IMAGE.fullmatch(image)):
        return None
    name, tag, digest = parts.groups("")
    tag = tag or ("" if digest else "latest")
    # A tag such as `latest`, `main` or `2` is moved to each new release.
    is_fixed = digest or re.search(r"\d\.\d|[0-9a-f]{7}", tag)
    return Launch(launcher, "image", image, name, (tag and f":{tag}") + digest, not is_fixed)


def python_name(name: str) -> str:
    """The one spelling of a Python distribution's name."""
    return re.sub(r"[-_.]+", "-", name).lower()
