"""The version of the package that a launcher really started. It is read from files: nothing is run or fetched.

The server's own processes show which of the launcher's folders is in use. If they have ended, every folder that the
launcher might have used is read, and the answer counts only if they agree.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import escape, glob
from itertools import islice
from pathlib import Path

from mcp_audit.clients.launchers import Launch, python_name
from mcp_audit.system.ancestry import ProcessInfo
from mcp_audit.system.folders import app_cache_dir

_LAUNCHERS_OWN = frozenset({"node", "npm", "npx", "pnpm", "yarn", "corepack", "bun", "pipx", "uv"})
_LARGEST_FILE = 1 << 20

Package = tuple[str, str]  # a name and a version


def as_it_ran(launch: Launch, processes: Iterable[ProcessInfo], cwd: str) -> Launch:
    """The launch with the name and version of what is installed, where those can be told."""
    if launch.registry == "image":
        return launch
    read = _node_packages if launch.registry == "npm" else _python_packages
    files = (file for process in processes for file in _files_run_by(process))
    found = next((package for file in files for package in read(file, launch.name)), None)
    if not found and launch.name and not launch.version:
        kept = set(_kept_by_launcher(launch, cwd))
        found = kept.pop() if len(kept) == 1 else None
    return launch._replace(name=found[0], version=found[1]) if found else launch


def _files_run_by(process: ProcessInfo) -> list[Path]:
    """A program and its script. Later arguments are the server's own, and may name any file."""
    script = islice((word for word in process.arguments if not word.startswith("-")), 1)
    return [Path(word) for word in (process.program, *script) if os.path.isabs(word)]


def _node_packages(file: Path, name: str) -> Iterator[Package]:
    """The package that holds the file, if it is the one asked for. `name` may also be that of its command."""
    real = Path(os.path.realpath(file))
    if "node_modules" in file.parts + real.parts and os.path.isfile(real):
        package = next(filter(None, map(_package_at, real.parents)), None)
        if package and (name in (package[0], file.name) if name else package[0] not in _LAUNCHERS_OWN):
            yield package


def _package_at(folder: Path) -> Package | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        manifest = json.loads(_read(folder / "package.json"))
        return str(manifest["name"]), str(manifest["version"])
    return None


def _python_packages(file: Path, name: str) -> Iterator[Package]:
    """The distribution of that name in the file's environment; with no name, the one that installed the file."""
    listed = os.fsencode(f"/{file.parent.name}/{file.name},")
    for package, record in _distributions(file.parent.parent):
        is_candidate = not (name or package[0] in _LAUNCHERS_OWN)
        if package[0] == name or (is_candidate and listed in _read(record)):
            yield package


def _distributions(environment: Path) -> Iterator[tuple[Package, Path]]:
    """Each with its list of files."""
    if os.path.isfile(environment / "pyvenv.cfg"):
        for libraries in "lib/*/site-packages", "Lib/site-packages":
            for folder in environment.glob(f"{libraries}/*.dist-info"):
                name, _, version = folder.stem.rpartition("-")
                yield (python_name(name), version), folder / "RECORD"


def _kept_by_launcher(launch: Launch, cwd: str) -> Iterable[Package]:
    if launch.registry == "pypi":
        environments = _uv_environments(launch)  # pipx also leaves the work to uv, where that is installed
        if launch.launcher == "pipx run":
            environments += _pipx_environments()
        packages = (package for folder in environments for package, _ in _distributions(Path(folder)))
        return (package for package in packages if package[0] == launch.name)
    if launch.launcher.split()[0] not in ("npx", "npm"):
        return ()
    from hashlib import sha512

    # npm takes a bare name from the project if it is there, and otherwise keeps a folder for each spec.
    projects = (Path(cwd), *Path(cwd).parents) if launch.spec == launch.name else ()
    digest = sha512(os.fsencode(launch.spec)).hexdigest()[:16]
    caches = _folders(("npm_config_cache", "NPM_CONFIG_CACHE"), "~/.npm", "$LOCALAPPDATA/npm-cache")
    folders = (*projects, *(Path(cache, "_npx", digest) for cache in caches))
    return islice(filter(None, (_package_at(folder / "node_modules" / launch.name) for folder in folders)), 1)


def _uv_environments(launch: Launch) -> list[str]:
    tools = _folders(
        ("UV_TOOL_DIR",), "$XDG_DATA_HOME/uv/tools", "~/.local/share/uv/tools", "$APPDATA/uv/tools"
    )
    caches = _folders(("UV_CACHE_DIR",), "$XDG_CACHE_HOME/uv", "~/.cache/uv", "$LOCALAPPDATA/uv/cache")
    return _within(tools, launch.name) + _within(caches, "archive-v*/*")


def _pipx_environments() -> list[str]:
    homes = _folders(("PIPX_HOME",), "~/.local/pipx", "~/pipx")
    caches = [] if "PIPX_HOME" in os.environ else [app_cache_dir("pipx")]
    return _within(homes, ".cache/*") + _within(caches, "*")


def _folders(variables: tuple[str, ...], *usual: str) -> list[str]:
    """The folder that a variable names, or else those of the usual ones that this system has."""
    given = [os.environ[name] for name in variables if os.environ.get(name)]
    return given or list(
        filter(os.path.isabs, (os.path.expandvars(os.path.expanduser(one)) for one in usual))
    )


def _within(folders: list[str], pattern: str) -> list[str]:
    return [path for folder in folders for path in glob(os.path.join(escape(folder), pattern))]


def _read(path: Path) -> bytes:
    """Empty unless it is a regular file, since opening a named pipe would stall the recorder."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_LARGEST_FILE)
    return b""
