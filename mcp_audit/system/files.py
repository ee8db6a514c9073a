"""Private files, atomic writes and locks between processes."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

StrPath = str | os.PathLike[str]

_PAST_CONTENT = 2**30  # where a HeldFile is locked, so that it can still be read on Windows

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    _BINARY = os.O_BINARY
    _GENERIC_READ, _GENERIC_WRITE, _SHARE_ALL = 0x80000000, 0x40000000, 7
    _OPEN_EXISTING, _LOCK_VIOLATION = 3, 33

    # `_winapi.CreateFile` garbles names beyond ASCII in older Pythons, and under Wine `msvcrt.locking` does not
    # say why it failed. So the system is called directly.
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateFileW.argtypes = [LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE]
    _kernel.CreateFileW.restype = HANDLE
    _kernel.LockFile.argtypes = _kernel.UnlockFile.argtypes = [HANDLE, DWORD, DWORD, DWORD, DWORD]

    def _try_lock(fd: int, offset: int = 0) -> bool:
        """Windows locks bytes, which no other descriptor can then read. This locks the one at `offset`."""
        if _kernel.LockFile(msvcrt.get_osfhandle(fd), offset, 0, 1, 0):
            return True
        if ctypes.get_last_error() == _LOCK_VIOLATION:
            return False
        raise ctypes.WinError(ctypes.get_last_error())

    def _unlock(fd: int) -> None:
        _kernel.UnlockFile(msvcrt.get_osfhandle(fd), 0, 0, 1, 0)

    def _open_movable(path: StrPath, flags: int) -> int:
        """`os.open` for a file that exists, which can then still be renamed or deleted."""
        access = _GENERIC_READ | (_GENERIC_WRITE if flags & os.O_RDWR else 0)
        handle = _kernel.CreateFileW(os.fspath(path), access, _SHARE_ALL, None, _OPEN_EXISTING, 0, None)
        if handle == HANDLE(-1).value:
            error = ctypes.WinError(ctypes.get_last_error())
            error.filename = os.fspath(path)
            raise error
        return msvcrt.open_osfhandle(handle, flags | os.O_NOINHERIT)

else:
    import fcntl

    _BINARY = 0

    def _try_lock(fd: int, offset: int = 0) -> bool:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _unlock(fd: int) -> None:
        fcntl.flock(fd, fcntl.LOCK_UN)

    def _open_movable(path: StrPath, flags: int) -> int:
        return os.open(path, flags)


def open_shared(path: StrPath) -> BinaryIO:
    """Open for reading without stopping anyone from renaming or deleting the file."""
    return open(path, "rb", opener=_open_movable)


def private_dir(path: StrPath) -> None:
    """Make a folder and its missing parents, each for its owner alone."""
    path = os.path.abspath(path)
    if os.path.isdir(path):
        return
    parent = os.path.dirname(path)
    if parent != path:
        private_dir(parent)
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        if not os.path.isdir(path):
            raise


def open_private(path: StrPath, flags: int) -> int:
    """Open a file in binary mode; if it or its folder is missing, make it for its owner alone."""
    flags |= os.O_CREAT | _BINARY
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        private_dir(os.path.dirname(os.path.abspath(path)))
        return os.open(path, flags, 0o600)


def write_atomic(path: StrPath, data: bytes | Iterable[bytes], mode: int = 0o600) -> None:
    """Readers see the old content or the new, even after a power cut."""
    draft = f"{os.fspath(path)}.{os.urandom(4).hex()}.tmp"
    try:
        with open(open_private(draft, os.O_WRONLY | os.O_EXCL), "wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        os.chmod(draft, mode)
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


@contextmanager
def locked(path: StrPath, timeout: float) -> Iterator[int]:
    """Hold the lock file `path` and yield its descriptor; the system frees it if the holder dies.

    The `filelock` package would do, but importing it takes longer than a whole hook may.
    """
    fd = open_private(path, os.O_RDWR)
    try:
        deadline = time.monotonic() + timeout
        pause = 0.0002
        while not _try_lock(fd):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"another process has held {os.fspath(path)} for over {timeout:g} s")
            time.sleep(pause)
            pause = min(pause * 2, 0.004)
        try:
            yield fd
        finally:
            _unlock(fd)
    finally:
        os.close(fd)


class HeldFile:
    """A file that is this process's own until it lets go or dies, whatever name it gives the file meanwhile."""

    def __init__(self, path: str, fd: int) -> None:
        self.path, self._fd = path, fd

    @classmethod
    def create(cls, folder: str, name: str, content: bytes) -> "HeldFile":
        """The content is left out if there is no room for it. Raises OSError."""
        draft = os.path.join(folder, f"{os.urandom(4).hex()}.tmp")
        os.close(open_private(draft, os.O_RDWR | os.O_EXCL))
        file = cls(draft, -1)
        try:
            file._fd = _open_movable(draft, os.O_RDWR)
            with suppress(OSError):
                os.write(file._fd, content)
            _try_lock(file._fd, _PAST_CONTENT)
            file.rename(name)
        except OSError:
            file.remove()
            raise
        return file

    @classmethod
    def take(cls, path: str) -> "HeldFile | None":
        """None if another process holds the file, or it is gone."""
        try:
            file = cls(path, _open_movable(path, os.O_RDWR))
        except OSError:
            return None
        with suppress(OSError):
            if _try_lock(file._fd, _PAST_CONTENT) and os.path.exists(path):
                return file
        file.release()
        return None

    def descriptors_to_share(self) -> tuple[int, ...]:
        """For Popen's `pass_fds`: the file then stays held while either process lives. Windows has no such thing."""
        return () if sys.platform == "win32" or self._fd < 0 else (self._fd,)

    def rename(self, name: str) -> None:
        path = os.path.join(os.path.dirname(self.path), name)
        if path == self.path:
            return
        os.rename(self.path, path)
        self.path = path

    def remove(self) -> None:
        with suppress(OSError):
            os.unlink(self.path)
        self.release()

    def release(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)
