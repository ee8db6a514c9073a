"""How much one token may send. Each replica keeps its own account."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import Request

from mcp_audit.rates import TokenBucket
from mcp_audit.settings import MIB

DEFAULT_RATE = 5000
BURST_SECONDS = 10
MAX_BODY = 8 * MIB
MAX_DECOMPRESSED = 16 * MIB
MAX_AT_ONCE = 8
# What a request itself costs, counted in events as the rate is.
REQUEST_COST = 20
BYTES_PER_EVENT = 4096
BODY_TIMEOUT = 60


class RateLimiter:
    """A machine's token bucket may go into debt, since a batch's cost is known only once it has been read.

    It is used from the event loop alone.
    """

    def __init__(self, rate: int) -> None:
        self._rate = rate  # events a second; 0 for no limit
        self._buckets: dict[str, TokenBucket] = defaultdict(lambda: TokenBucket(rate, rate * BURST_SECONDS))
        self._under_way: Counter[str] = Counter()

    @contextmanager
    def turn(self, machine: str) -> Iterator[None]:
        """Admit a request, or refuse it with 429 before reading it if the machine is over its rate."""
        if (debt := -self._buckets[machine].available()) > 0:
            raise _slow_down(f"a machine may send {self._rate:,} events a second", debt / self._rate)
        if self._under_way[machine] >= MAX_AT_ONCE:
            raise _slow_down(f"a machine may have {MAX_AT_ONCE} requests under way", 1)
        self.charge(machine, REQUEST_COST)
        self._under_way[machine] += 1
        try:
            yield
        finally:
            self._under_way[machine] -= 1

    def charge(self, machine: str, events: float) -> None:
        if self._rate:
            self._buckets[machine].take(events)


async def read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"the body is larger than {limit:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    with anyio.move_on_after(BODY_TIMEOUT):
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
        return bytes(body)
    raise HTTPException(408, f"the body did not arrive within {BODY_TIMEOUT} s")


def _slow_down(rule: str, wait: float) -> HTTPException:
    return HTTPException(429, f"too much at once: {rule}", {"Retry-After": str(ceil(wait))})
