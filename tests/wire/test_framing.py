import gzip
import re
import sys
import zlib
from hashlib import sha256

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_audit.tap.http.endpoint import EndpointRewriter
from mcp_audit.wire import encoding
from mcp_audit.wire.framing import LineReader, Oversize
from mcp_audit.wire.sse import SseReader
from tests.support.chunking import chunked, cuts

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PARTS = [b"data", b"data:", b"data: ", b"event: ", b"id: ", b":", b" ", b"\n", b"\r", b"\r\n", b"\n\n"]
PARTS += [b"x", b"{}", b"\xef\xbb\xbf", b"\xff", b"endpoint", b"http://t/", b"//"]
streams = st.lists(st.sampled_from(PARTS), max_size=40).map(b"".join)


@given(st.lists(st.sampled_from([b"\n", b"\r", b"ab", b"\xff", b"0123456789"])).map(b"".join), cuts)
def test_lines_do_not_depend_on_chunking(data, at):
    reader = LineReader(16)
    lines = [line for chunk in chunked(data, at) for line in reader.feed(chunk)] + [reader.finish() or b""]
    assert lines == [
        line if len(line) <= 16 else Oversize(len(line), sha256(line).hexdigest(), line[:16])
        for line in data.split(b"\n")
    ]


def by_the_standard(stream):
    events, name, data = [], b"", []
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        field, _, value = line.partition(b":")
        if not line:
            events += [(name.decode(errors="replace") or "message", b"\n".join(data))] if data else []
            name, data = b"", []
        elif field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
    return events


@given(streams, cuts)
def test_events_follow_the_standard_under_any_chunking(stream, at):
    reader = SseReader(1000)
    assert [event for chunk in chunked(stream, at) for event in reader.feed(chunk)] == by_the_standard(stream)


def test_a_reader_that_joins_midway_starts_at_the_next_event():
    assert SseReader(99, midstream=True).feed(b"cret\ndata: rest\n\ndata: next\n\n") == [("message", b"next")]


def test_a_cut_event_and_the_resumption_fields_are_kept():
    reader = SseReader(99)
    assert reader.feed(b"id: 7\nretry: 250\n\ndata: half") == []
    assert (reader.last_id, reader.retry_ms, reader.finish().data) == ("7", 250, b"half")


@given(streams, cuts)
def test_the_endpoint_rewriter_changes_nothing_else(stream, at):
    rewriter = EndpointRewriter(lambda url: url)
    assert b"".join(map(rewriter.feed, chunked(stream, at))) + rewriter.flush() == stream


@given(cuts)
def test_only_the_first_event_is_an_endpoint(at):
    stream = b": hi\r\nevent: endpoint\r\ndata: http://t/m?s=1\r\n\r\ndata: http://t/m\n\n"
    rewriter = EndpointRewriter(lambda url: url.replace(b"//t/", b"//us/"))
    assert b"".join(map(rewriter.feed, chunked(stream, at))) == stream.replace(b"//t/", b"//us/", 1)


def test_a_message_is_not_held_back_as_if_it_were_an_endpoint():
    assert EndpointRewriter(bytes.upper).feed(b'event: message\ndata: {"js') == b'event: message\ndata: {"js'


PACKERS = {
    "gzip": lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:]),
    "deflate": zlib.compress,
    "DEFLATE": lambda data: zlib.compress(data, wbits=-15),
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
    "ZSTD": lambda data: zstd.compress(data[:5]) + zstd.compress(b"") + zstd.compress(data[5:]),
    "gzip, br": lambda data: brotli.compress(gzip.compress(data)),
}


@pytest.mark.parametrize("name", PACKERS)
def test_bodies_decompress_in_any_pieces_up_to_the_cap(name):
    text = b"".join(b"%d " % number for number in range(150_000))
    packed, decoder = PACKERS[name](text), encoding.Decoder(name, len(text))
    assert (
        b"".join(piece for part in chunked(packed, range(0, 9999, 7)) for piece in decoder.feed(part)) == text
    )
    with pytest.raises(encoding.Undecodable, match="more than"):
        encoding.decode(name, PACKERS[name](bytes(20_000_000)), 1_000_000)
    with pytest.raises(encoding.Undecodable, match="not valid"):
        encoding.decode(name, b"\xff" * 50, 1000)
