"""Giving freed memory back to the system. glibc keeps up to 64 MB of it for each thread."""

import sys
from contextlib import suppress

# For the environment of a process that calls `release_freed`, which can shrink only the main thread's heap.
ONE_HEAP = {"MALLOC_ARENA_MAX": "1"} if sys.platform == "linux" else {}


def release_freed() -> None:
    if sys.platform == "linux":
        # musl has no such call, and needs none.
        with suppress(AttributeError, ImportError, OSError):
            import ctypes

            ctypes.CDLL(None).malloc_trim(0)
