"""Starting and ending processes."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

# Popen arguments that put a child out of reach of the terminal and of signals sent to our group.
APART: dict[str, Any]
# Popen arguments that leave a server the descriptors that it would have inherited without us.
INHERIT: dict[str, Any]
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    INHERIT = {}
else:
    APART = {"start_new_session": True}
    INHERIT = {"close_fds": False}


def own_command(module: str, *args: str) -> list[str]:
    """Runs one of our modules in this Python; -P keeps the working directory's modules out of it."""
    return [sys.executable, "-P", "-m", module, *args]


def spawn_detached(
    argv: Sequence[str], env: Mapping[str, str] | None = None, stdin_data: bytes = b""
) -> "subprocess.Popen[bytes]":
    """Start a process that outlives us and holds none of our streams open."""
    child = subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env, **APART
    )
    threading.Thread(target=child.wait, name="reaper", daemon=True).start()
    assert child.stdin
    with suppress(OSError), child.stdin:
        child.stdin.write(stdin_data)
    return child


def resolve_command(argv: Sequence[str]) -> list[str]:
    """Windows does not find `npx.cmd` under the name `npx` by itself."""
    if sys.platform == "win32":
        import shutil

        endings = os.environ.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")
        names = [argv[0]] if os.path.splitext(argv[0])[1].lower() in endings else []
        found = next(filter(None, map(shutil.which, names or [argv[0] + end for end in endings])), None)
        return [found or argv[0], *argv[1:]]
    return list(argv)


def inherited_environment() -> dict[str, str]:
    """Our environment, less the LC_CTYPE that Python adds when it starts in the C locale (PEP 538)."""
    env = dict(os.environ)
    if sys.platform == "linux" and "LC_CTYPE" in env:
        with suppress(OSError), open("/proc/self/environ", "rb") as file:
            given = [entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
            if given:
                env["LC_CTYPE"] = os.fsdecode(given[0].partition(b"=")[2])
            else:
                del env["LC_CTYPE"]
    return env


def kill(pid: int) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.kill(pid, signal.SIGKILL)


def give_way() -> None:
    """Let whatever else is ready to run on this core go first."""
    if sys.platform != "win32":
        os.sched_yield()


def host_and_user() -> tuple[str, str]:
    if sys.platform == "win32":
        return os.environ.get("COMPUTERNAME", ""), os.environ.get("USERNAME", "")
    import pwd

    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = str(os.getuid())
    return os.uname().nodename, user


def end_group(child: "subprocess.Popen[bytes]", grace: float) -> None:
    """End a child that was started `APART`, and its own children, after `grace` seconds to end by itself."""
    with suppress(subprocess.TimeoutExpired):
        child.wait(grace)
    if sys.platform == "win32":
        if child.poll() is None:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(child.pid)], capture_output=True, check=False)
    else:
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGTERM)
            child.wait(1)
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()
