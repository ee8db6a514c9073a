"""Private files, atomic writes and locks between processes."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

StrPath = str | os.PathLike[str]

if sys.platform == "win32":
    import _winapi
    import msvcrt

    _BINARY = os.O_BINARY

    def _try_lock(fd: int) -> bool:
        try:
            os.lseek(fd, 0, os.SEEK_SET)
            msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def _unlock(fd: int) -> None:
        os.lseek(fd, 0, os.SEEK_SET)
        msvcrt.locking(fd, msvcrt.LK_UNLCK, 1)

    def open_shared(path: StrPath) -> BinaryIO:
        """Open for reading without stopping anyone from renaming or deleting the file."""
        share_all = 7
        handle = _winapi.CreateFile(
            os.fspath(path), _winapi.GENERIC_READ, share_all, 0, _winapi.OPEN_EXISTING, 0, 0
        )
        return open(msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT), "rb")

else:
    import fcntl

    _BINARY = 0

    def _try_lock(fd: int) -> bool:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _unlock(fd: int) -> None:
        fcntl.flock(fd, fcntl.LOCK_UN)

    def open_shared(path: StrPath) -> BinaryIO:
        """Open for reading without stopping anyone from renaming or deleting the file."""
        return open(path, "rb")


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


def write_atomic(path: StrPath, data: bytes, mode: int = 0o600) -> None:
    """Readers see the old content or the new, even after a power cut."""
    draft = f"{os.fspath(path)}.{os.urandom(4).hex()}.tmp"
    try:
        with open(open_private(draft, os.O_WRONLY | os.O_EXCL), "wb") as file:
            file.write(data)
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
        file = cls(draft, open_private(draft, os.O_RDWR | os.O_EXCL))
        with suppress(OSError):
            os.write(file._fd, content)
        try:
            _try_lock(file._fd)
            file.rename(name)
        except OSError:
            file.remove()
            raise
        return file

    @classmethod
    def take(cls, path: str) -> "HeldFile | None":
        """None if another process holds the file, or it is gone."""
        try:
            file = cls(path, os.open(path, os.O_RDWR | _BINARY))
        except OSError:
            return None
        with suppress(OSError):
            if _try_lock(file._fd) and os.path.exists(path):
                if sys.platform == "win32":
                    _unlock(file._fd)  # a lock there would keep us from reading the file too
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
        if sys.platform == "win32":
            self.release()  # Windows cannot rename an open file
        os.rename(self.path, path)
        self.path = path
        if sys.platform == "win32":
            self._fd = os.open(path, os.O_RDWR | _BINARY)
            _try_lock(self._fd)

    def remove(self) -> None:
        if sys.platform == "win32":
            self.release()
        with suppress(OSError):
            os.unlink(self.path)
        self.release()

    def release(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)
