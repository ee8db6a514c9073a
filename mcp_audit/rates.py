"""Limiting how much may happen in a second."""

import time


class TokenBucket:
    """It starts with `burst` tokens, and gains `rate` a second up to that many. It is not safe across threads."""

    def __init__(self, rate: float, burst: float) -> None:
        self._rate, self._burst = rate, burst
        self._tokens, self._counted_at = burst, time.monotonic()

    def available(self) -> float:
        """Less than 0 while more has been taken than there was."""
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._rate)
        self._counted_at = now
        return self._tokens

    def take(self, tokens: float) -> None:
        self._tokens = self.available() - tokens
