"""The serial link's frames, as `board/rigloop_link.h` reads and writes them."""

import struct
import zlib
from typing import NamedTuple

VERSION = 2
DESCRIBE, COMMAND, READ = b"?", b"C", b"R"  # to the board
BOARD, STATE = b"B", b"S"  # from it
BOOT_TICK = 0  # A board that describes itself unasked has just started.
OVERHEAD = 9  # bytes in a frame beside its payload, if none needs an escape

_END, _ESC = b"\xc0", b"\xdb"
_ESCAPED_END, _ESCAPED_ESC = b"\xdb\xdc", b"\xdb\xdd"
_HEAD = struct.Struct("<cH")
_LONGEST = 1 << 16


class Frame(NamedTuple):
    kind: bytes
    tick: int
    payload: bytes = b""

    def encoded(self) -> bytes:
        body = _HEAD.pack(self.kind, self.tick) + self.payload
        body += _checksum(body)
        return _END + body.replace(_ESC, _ESCAPED_ESC).replace(_END, _ESCAPED_END) + _END


class FrameReader:
    """Finds the sound frames in a stream, however it is cut up and whatever lies between them."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, received: bytes) -> list[Frame]:
        *pieces, unfinished = (self._unfinished + received).split(_END)
        self._unfinished = unfinished[-_LONGEST:]
        frames = []
        for piece in pieces:
            whole = piece.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESC, _ESC)
            body, checksum = whole[:-4], whole[-4:]
            if len(body) >= _HEAD.size and checksum == _checksum(body):
                frames.append(Frame._make((*_HEAD.unpack_from(body), body[_HEAD.size :])))
        return frames


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")
