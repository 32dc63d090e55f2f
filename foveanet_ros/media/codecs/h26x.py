"""The headers of H.264 and H.265."""

import re
from contextlib import suppress
from typing import NamedTuple

from foveanet_ros.media.codecs.bits import Bits
from foveanet_ros.media.codecs.headers import HEADER_BYTES, PARAMETER_BYTES, Content

_START_CODE = re.compile(b"\x00\x00\x01")


def _nal_starts(packet: bytes, length_bytes: int) -> list[int]:
    """In MP4 and Matroska each unit follows its length, and in a stream it follows a start code."""
    starts = []
    if length_bytes and not packet.startswith(b"\x00\x00\x00\x01"):
        position = 0
        while position + length_bytes < len(packet):
            length = int.from_bytes(packet[position : position + length_bytes], "big")
            if length:
                starts.append(position + length_bytes)
            position += length_bytes + length
    else:
        starts = [code.end() for code in _START_CODE.finditer(packet) if code.end() < len(packet)]
    if not starts:
        raise EOFError
    return starts


def _length_bytes(extradata: bytes, place: int) -> int:
    """From a configuration record of ISO 14496-15, or 0 if there is none."""
    return (extradata[place] & 3) + 1 if len(extradata) > place and extradata[0] == 1 else 0


class H265Headers:
    """FFmpeg itself refuses an H.265 picture whose reference is missing."""

    _FIRST_OTHER_TYPE = 32  # Lower types are slices.
    _BASE_LAYER = b"\x01"  # The second byte of a parameter set.

    def __init__(self, extradata: bytes) -> None:
        self._length_bytes = _length_bytes(extradata, 21)

    def read(self, packet: bytes) -> Content:
        starts = _nal_starts(packet, self._length_bytes)
        if any(packet[start] >> 1 < self._FIRST_OTHER_TYPE for start in starts):
            return Content.PICTURE
        if any(packet[start + 1 : start + 2] != self._BASE_LAYER for start in starts):
            raise EOFError
        return Content.PARAMETERS


class _H264Sequence(NamedTuple):
    plane_bits: int
    number_bits: int
    allows_gaps: bool
    has_fields: bool


class H264Headers:
    """Follows `frame_num`, which counts the pictures that others refer to (ITU-T H.264, 7.4.3)."""

    _SLICE, _KEY_SLICE, _SEQUENCE = 1, 5, 7
    _WITHOUT_PICTURE = range(6, 16)
    _HIGH_PROFILES = 44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244

    def __init__(self, extradata: bytes) -> None:
        self._sequence: _H264Sequence | None = None
        self._next_number: int | None = None
        self._half_done: int | None = None  # The number of a frame that has had one field.
        self._length_bytes = _length_bytes(extradata, 4)
        with suppress(EOFError):
            if self._length_bytes:
                self._sequence = self._read_sequence(self._bits(extradata, 8, PARAMETER_BYTES))
            else:
                self.read(extradata)

    def read(self, packet: bytes) -> Content:
        contents, starts = [], _nal_starts(packet, self._length_bytes)
        for start in starts:
            kind, is_reference = packet[start] & 0x1F, bool(packet[start] & 0x60)
            if kind == self._SEQUENCE:
                self._sequence = self._read_sequence(self._bits(packet, start, PARAMETER_BYTES))
            elif kind in (self._SLICE, self._KEY_SLICE):
                bits = self._bits(packet, start, HEADER_BYTES)
                starts_picture = bits.golomb() == 0
                contents.append(self._follow(bits, kind, is_reference) if starts_picture else Content.PICTURE)
        if contents:
            return contents[0]
        if any(packet[start] & 0x1F not in self._WITHOUT_PICTURE for start in starts):
            raise EOFError
        return Content.PARAMETERS

    def _follow(self, bits: Bits, kind: int, is_reference: bool) -> Content:
        if (sequence := self._sequence) is None:
            return Content.PICTURE
        bits.golomb()  # The slice's type.
        bits.golomb()  # Its picture parameter set.
        bits.read(sequence.plane_bits)
        number = bits.read(sequence.number_bits)
        is_field = sequence.has_fields and bits.read()
        if is_field and self._half_done == number:
            self._half_done = None
            return Content.SECOND_FIELD
        self._half_done = number if is_field else None
        follows = kind == self._KEY_SLICE or sequence.allows_gaps or self._next_number in (None, number)
        self._next_number = (number + is_reference) % (1 << sequence.number_bits)
        return Content.PICTURE if follows else Content.PICTURE_AFTER_LOSS

    def _read_sequence(self, bits: Bits) -> _H264Sequence:
        profile = bits.read(8)
        bits.read(16)  # Constraints and level.
        bits.golomb()  # Its id.
        plane_bits = self._read_pixel_format(bits) if profile in self._HIGH_PROFILES else 0
        number_bits = bits.golomb() + 4
        order_type = bits.golomb()
        if order_type == 0:
            bits.golomb()
        elif order_type == 1:
            bits.read()
            bits.golomb()
            bits.golomb()
            for _ in range(bits.golomb()):
                bits.golomb()
        bits.golomb()  # The number of references.
        allows_gaps = bool(bits.read())
        bits.golomb()  # The width.
        bits.golomb()  # The height.
        if number_bits > 16:
            raise EOFError
        return _H264Sequence(plane_bits, number_bits, allows_gaps, has_fields=not bits.read())

    @staticmethod
    def _read_pixel_format(bits: Bits) -> int:
        """Gives the number of bits with which a slice names its colour plane."""
        is_444 = bits.golomb() == 3
        plane_bits = 2 if is_444 and bits.read() else 0
        bits.golomb()  # The depth of brightness.
        bits.golomb()  # The depth of colour.
        bits.read()
        if bits.read():  # Scaling lists follow.
            for position in range(12 if is_444 else 8):
                if bits.read():
                    scale = 8
                    for _ in range(16 if position < 6 else 64):
                        if not (scale := (scale + bits.signed_golomb()) % 256):
                            break
        return plane_bits

    @staticmethod
    def _bits(packet: bytes, start: int, length: int) -> Bits:
        return Bits(packet[start + 1 : start + length].replace(b"\x00\x00\x03", b"\x00\x00"))
