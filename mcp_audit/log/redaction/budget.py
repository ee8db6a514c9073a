"""A limit on the time that one message's rules may take, so that hostile text cannot stall a recorder or a hook."""

import time
from collections.abc import Callable

_SECONDS_AT_FIRST = 0.5
_SECONDS_A_BYTE = 2e-6
_BYTES_A_TEXT = 16  # what it costs to visit a string, however short
_FREE_STEPS = 200

# A search calls this with its position, for each piece of work that it does.
Step = Callable[[int], None]


class OverBudgetError(Exception):
    pass


def unlimited(position: int) -> None:
    """The `Step` for a text that is known to be short."""


class Budget:
    """The allowance grows with the bytes that have been read, so a hostile text is given up near its start.

    The clock starts only after more steps than an ordinary message takes.
    """

    _steps = _earlier_bytes = _length = _furthest = 0
    _started = 0.0

    def begin_text(self, length: int) -> None:
        self._earlier_bytes += self._length + _BYTES_A_TEXT
        self._length, self._furthest = length, 0

    def step(self, position: int) -> None:
        """Count one piece of work at this position of the text. Raises OverBudgetError."""
        self._furthest = max(self._furthest, position)
        self._steps += 1
        if self._steps == _FREE_STEPS:
            self._started = time.thread_time()
        elif self._steps > _FREE_STEPS:
            allowed = _SECONDS_AT_FIRST + (self._earlier_bytes + self._furthest) * _SECONDS_A_BYTE
            if time.thread_time() - self._started > allowed:
                raise OverBudgetError
