"""Putting off an import until the module is used, for a process that lives for a few milliseconds."""

import os
import sys
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    """`importlib.util.LazyLoader` would not do, since any `import` statement makes its modules load."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(__import__(self.__name__), name)


def defer_imports(*names: str) -> None:
    """Each name is that of a top-level module, which must not be a package."""
    for name in names:
        sys.modules.setdefault(name, _Deferred(name))


def defer_platform() -> None:
    """orjson imports `uuid`, which on Linux loads all of `platform` only to ask for the system's name."""
    if sys.platform == "linux" and "platform" not in sys.modules:
        defer_imports("platform")
        vars(sys.modules["platform"])["system"] = lambda: os.uname().sysname
