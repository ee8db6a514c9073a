"""Keeping our Python apart from the server's.

A client gives a wrapped server's environment to the tap, so PYTHONPATH and its like arrive here first. They stay
in the environment, for the server, and our own interpreters disregard them.

This module runs before `sys.path` can be trusted, so it imports only what Python has loaded already.
"""

import os
import sys

_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_PACKAGES = ("mcp_audit", "mcp_audit_detectors", "mcp_audit_sinks")
# What these do to an interpreter cannot be undone once it has started.
_LASTING = (
    *("PYTHONHOME", "PYTHONPLATLIBDIR", "PYTHONINSPECT", "PYTHONOPTIMIZE", "PYTHONVERBOSE"),
    *("PYTHONDEVMODE", "PYTHONTRACEMALLOC", "PYTHONMALLOC", "PYTHONINTMAXSTRDIGITS"),
)
# The folders on PYTHONPATH. They are resolved now, because a hook changes its working directory.
_GIVEN = [
    os.path.abspath(entry)
    for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if os.environ.get("PYTHONPATH")
]


def isolate() -> None:
    """Undo what the PYTHON* variables did to this process, or else start it again without them."""
    if sys.flags.ignore_environment:
        return
    if _GIVEN:
        needed = _needed_folders()
        sys.path[:] = _path_without_given()
        _add_to_path(needed)
    if sys.platform != "win32" and (any(map(os.environ.get, _LASTING)) or _has_loaded_foreign_code()):
        command = own_command("mcp_audit", *sys.argv[1:])
        try:  # noqa: SIM105
            os.execve(command[0], command, inherited_environment())
        except OSError:
            pass
    if os.environ.get("PYTHONWARNINGS"):
        import warnings

        warnings.simplefilter("ignore")


def own_command(module: str, *args: str) -> list[str]:
    """Runs one of our modules in this Python, without the PYTHON* variables (-E) or the working directory (-P)."""
    from mcp_audit._version import VERSION_OPTION, __version__

    python = [sys.executable, "-E", "-P", f"-X{VERSION_OPTION}={__version__}"]
    # Our processes must agree on how a path is encoded, and on where bytecode may be written.
    if sys.flags.utf8_mode:
        python.append("-Xutf8")
    if sys.dont_write_bytecode:
        python.append("-B")
    if sys.pycache_prefix:
        python.append(f"-Xpycache_prefix={sys.pycache_prefix}")
    if needed := _needed_folders():
        return [*python, os.path.abspath(__file__), os.pathsep.join(needed), module, *args]
    return [*python, "-m", module, *args]


def inherited_environment() -> dict[str, str]:
    """Our environment, less the LC_CTYPE that Python adds when it starts in the C locale (PEP 538)."""
    env = dict(os.environ)
    if sys.platform == "linux" and "LC_CTYPE" in env:
        try:
            with open("/proc/self/environ", "rb") as file:
                given = [entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
        except OSError:
            return env
        if given:
            env["LC_CTYPE"] = os.fsdecode(given[0].partition(b"=")[2])
        else:
            del env["LC_CTYPE"]
    return env


def _needed_folders() -> list[str]:
    """PYTHONPATH, if that is how mcp-audit or its libraries are installed; otherwise nothing."""
    if not _GIVEN:
        return []
    has_libraries = any(os.path.isdir(os.path.join(folder, "orjson")) for folder in _path_without_given())
    return _GIVEN if _ROOT in _GIVEN or not has_libraries else []


def _path_without_given() -> list[str]:
    return [folder for folder in sys.path if folder not in _GIVEN or _is_pythons_own(folder)]


def _is_pythons_own(folder: str) -> bool:
    """PYTHONPATH may repeat the standard library or our site-packages, which `sys.path` then lists only once."""
    library = os.path.dirname(os.__file__)
    is_ours = folder.startswith(os.path.join(sys.prefix, "")) and folder.endswith("-packages")
    return is_ours or folder in (library, os.path.join(library, "lib-dynload"))


def _add_to_path(folders: list[str]) -> None:
    """Folders that hold our packages go right after the standard library, and the others last."""
    ours = [one for one in folders if any(os.path.isdir(os.path.join(one, name)) for name in _PACKAGES)]
    first_site = next((at for at, one in enumerate(sys.path) if one.endswith("-packages")), len(sys.path))
    sys.path[first_site:first_site] = ours
    sys.path += [one for one in folders if one not in sys.path]


def _has_loaded_foreign_code() -> bool:
    """Whether a `sitecustomize`, or a namesake of a standard module, was loaded from PYTHONPATH before we ran."""
    foreign = [folder for folder in _GIVEN if not _is_pythons_own(folder)]
    if not foreign:
        return False
    for name in sys.modules.keys() & {*sys.stdlib_module_names, "sitecustomize", "usercustomize"}:
        folder = os.path.dirname(getattr(sys.modules[name], "__file__", None) or "")
        if folder.removesuffix(os.sep + name) in foreign:
            return True
    return False


if __name__ == "__main__":
    # This is how `own_command` starts a module when our install is on PYTHONPATH.
    import runpy

    _add_to_path(sys.argv.pop(1).split(os.pathsep))
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
