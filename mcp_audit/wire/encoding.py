"""Undoing Content-Encoding a piece at a time, so that a bomb can be stopped before it fills memory."""

import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_PIECE = 256 * 1024
_MAX_LAYERS = 3

Stage = Callable[[bytes], Iterator[bytes]]


class Undecodable(ValueError):
    """Completes the sentence "the body …"."""


class Decoder:
    def __init__(self, content_encoding: str, limit: int, ratio: int = 0) -> None:
        """Yields at most `limit` bytes, and `ratio` more for each byte that it is fed. Raises Undecodable."""
        names = [name for name in content_encoding.lower().replace(",", " ").split() if name != "identity"]
        if len(names) > _MAX_LAYERS or not all(name in _STAGES for name in names):
            raise Undecodable("has a Content-Encoding that we cannot read")
        self._stages = [_STAGES[name]() for name in reversed(names)]
        self._room = [limit] * len(names)
        self._ratio = ratio

    def feed(self, data: bytes) -> Iterable[bytes]:
        self._room = [room + self._ratio * len(data) for room in self._room]
        return self._through(0, data)

    def _through(self, layer: int, data: bytes) -> Iterator[bytes]:
        if layer == len(self._stages):
            yield data
            return
        for piece in self._stages[layer](data):
            self._room[layer] -= len(piece)
            if self._room[layer] < 0:
                raise Undecodable("decompresses to more than max_message_size")
            yield from self._through(layer + 1, piece)


def decode(content_encoding: str, body: bytes, limit: int) -> bytes:
    return b"".join(Decoder(content_encoding, limit).feed(body))


def _zlib() -> Stage:
    inflater: Any = None

    def stage(data: bytes) -> Iterator[bytes]:
        nonlocal inflater
        for start in range(0, len(data), 4096):
            rest, more = data[start : start + 4096], False
            while rest or more:
                # "deflate" comes with and without its wrapper, and a gzip body may hold several members.
                if inflater is None or inflater.eof:
                    inflater = zlib.decompressobj(47 if rest[0] == 0x1F or rest[0] & 0x8F == 8 else -15)
                try:
                    piece = inflater.decompress(rest, _PIECE)
                except zlib.error:
                    raise Undecodable("is not valid gzip or deflate") from None
                rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                more = len(piece) == _PIECE and not inflater.eof
                yield piece

    return stage


def _brotli() -> Stage:
    import brotli

    decompressor = brotli.Decompressor()

    def stage(data: bytes) -> Iterator[bytes]:
        try:
            while piece := decompressor.process(data, output_buffer_limit=_PIECE):
                data = b""
                yield piece
                if decompressor.is_finished():
                    return
        except brotli.error:
            raise Undecodable("is not valid Brotli") from None

    return stage


def _zstd() -> Stage:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    frame: zstd.ZstdDecompressor | None = None

    def stage(data: bytes) -> Iterator[bytes]:
        nonlocal frame
        try:
            # A body may hold many frames, and the end of each copies the unread input, so keep that short.
            for start in range(0, len(data), 4096):
                rest = data[start : start + 4096]
                while rest or (frame and not frame.eof and not frame.needs_input):
                    if frame is None or frame.eof:
                        frame = zstd.ZstdDecompressor(
                            options={zstd.DecompressionParameter.window_log_max: 26}
                        )
                    yield frame.decompress(rest, _PIECE)
                    rest = frame.unused_data
        except zstd.ZstdError:
            raise Undecodable("is not valid Zstandard") from None

    return stage


_STAGES: dict[str, Callable[[], Stage]] = {
    "gzip": _zlib,
    "x-gzip": _zlib,
    "deflate": _zlib,
    "br": _brotli,
    "zstd": _zstd,
}
