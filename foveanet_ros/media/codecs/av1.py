"""The headers of AV1."""

from collections.abc import Iterator
from typing import NamedTuple

from foveanet_ros.media.codecs.bits import Bits
from foveanet_ros.media.codecs.headers import HEADER_BYTES, PARAMETER_BYTES, Content


class _AV1Sequence(NamedTuple):
    screen_tools: int
    integer_motion: int
    hint_bits: int


class AV1Headers:
    """Follows the `order_hint` of the pictures that are shown (AV1 specification, 5.9.2), where there is one."""

    _SEQUENCE, _FRAME_HEADER, _FRAME = 1, 3, 6
    _KEY, _INTER, _SWITCH = 0, 1, 3
    _PER_FRAME = 2  # A sequence leaves a choice to each frame.

    def __init__(self, extradata: bytes) -> None:
        self._sequence: _AV1Sequence | None = None
        self._stored_hints = [0] * 8
        self._shown_hint: int | None = None

    def read(self, packet: bytes) -> Content:
        contents = []
        for kind, start in self._units(packet):
            if kind == self._SEQUENCE:
                self._sequence = self._read_sequence(Bits(packet[start : start + PARAMETER_BYTES]))
            elif kind in (self._FRAME_HEADER, self._FRAME):
                contents.append(self._follow(Bits(packet[start : start + HEADER_BYTES])))
        # Only the first that is shown counts, since the spatial layers of one picture share a hint.
        return next((content for content in contents if content is not Content.PARAMETERS), Content.PARAMETERS)

    def _follow(self, bits: Bits) -> Content:
        if (sequence := self._sequence) is None:
            return Content.PICTURE
        if bits.read():  # It shows a stored picture.
            hint, is_key = self._stored_hints[bits.read(3)], False
        else:
            kind, is_shown = bits.read(2), bits.read()
            is_key = kind == self._KEY and bool(is_shown)
            bits.read(0 if is_shown else 1)
            hint = self._store(bits, sequence, kind, replaces_all=is_key or kind == self._SWITCH)
            if not is_shown:
                return Content.PARAMETERS
        previous, self._shown_hint = self._shown_hint, hint
        follows = is_key or previous is None or (hint - previous) % (1 << sequence.hint_bits) == 1
        return Content.PICTURE if follows else Content.PICTURE_AFTER_LOSS

    def _store(self, bits: Bits, sequence: _AV1Sequence, kind: int, replaces_all: bool) -> int:
        is_resilient = replaces_all or bits.read()
        bits.read()
        screen_tools = bits.read() if sequence.screen_tools == self._PER_FRAME else sequence.screen_tools
        if screen_tools and sequence.integer_motion == self._PER_FRAME:
            bits.read()
        if kind != self._SWITCH:
            bits.read()  # Whether it has a size of its own.
        hint = bits.read(sequence.hint_bits)
        if kind == self._INTER and not is_resilient:
            bits.read(3)  # Its primary reference.
        slots = 0xFF if replaces_all else bits.read(8)
        self._stored_hints = [hint if slots >> slot & 1 else old for slot, old in enumerate(self._stored_hints)]
        return hint

    def _read_sequence(self, bits: Bits) -> _AV1Sequence | None:
        """None for one without hints, and for the rare kinds whose frame headers have more fields."""
        bits.read(4)
        if bits.read():  # A still picture.
            return None
        if bits.read():  # Timing.
            bits.read(64)
            if bits.read():
                bits.golomb()
            if bits.read():  # A decoder model.
                return None
        has_delays = bits.read()
        for _ in range(bits.read(5) + 1):  # Operating points.
            bits.read(12)
            if bits.read(5) > 7:
                bits.read()
            if has_delays and bits.read():
                bits.read(4)
        width_bits, height_bits = bits.read(4) + 1, bits.read(4) + 1
        bits.read(width_bits + height_bits)
        if bits.read():  # Frame ids, which the decoder checks.
            return None
        bits.read(7)
        if not bits.read():
            return None
        bits.read(2)
        screen_tools = self._PER_FRAME if bits.read() else bits.read()
        integer_motion = self._PER_FRAME if not screen_tools or bits.read() else bits.read()
        return _AV1Sequence(screen_tools, integer_motion, hint_bits=bits.read(3) + 1)

    @staticmethod
    def _units(packet: bytes) -> Iterator[tuple[int, int]]:
        """Each one's type, and where its content starts."""
        position = 0
        while position < len(packet):
            header = packet[position]
            position += 2 if header & 4 else 1
            size = len(packet) - position
            if header & 2:
                size = 0
                for place, byte in enumerate(packet[position : position + 8]):
                    size |= (byte & 0x7F) << 7 * place
                    position += 1
                    if byte < 0x80:
                        break
            if header & 0x80 or header >> 3 == 0 or not 0 <= size <= len(packet) - position:
                raise EOFError
            yield header >> 3, position
            position += size
