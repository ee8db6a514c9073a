"""Random UUIDs. They are apart from `event` so that a tap can make one without loading a JSON library."""

import os

_VARIANT = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))


def new_id() -> str:
    """A random UUID, in a quarter of the time that the `uuid` module takes."""
    return id_from(os.urandom(16))


def id_from(sixteen: bytes) -> str:
    """A UUID of version 4 that has these bytes."""
    h = sixteen.hex()
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-{_VARIANT[h[16]]}{h[17:20]}-{h[20:]}"
