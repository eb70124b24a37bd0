"""The index of a HEIC or AVIF file (ISO 23008-12), for what their decoders do not pass on."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class Box(NamedTuple):
    kind: bytes
    start: int
    """Of its content, in the file."""
    end: int


@dataclass
class Item:
    """A picture, or a piece of metadata."""

    kind: bytes = b""
    flags_at: int = 0
    """The place in the file of the byte that marks it as hidden."""
    properties: list[tuple[bytes, bytes]] = field(default_factory=list)
    """The kind and content of each, in order."""
    references: dict[bytes, list[int]] = field(default_factory=dict)
    """The items that it is derived from (`dimg`) or describes (`cdsc`)."""
    extents: list[slice] = field(default_factory=list)


def boxes(content: bytes, start: int = 0, end: int | None = None) -> Iterator[Box]:
    """Those that follow one another between two places in an ISO base media file."""
    end = len(content) if end is None else end
    while start + 8 <= end:
        size, header = int.from_bytes(content[start : start + 4]), 8
        if size == 1:
            size, header = int.from_bytes(content[start + 8 : start + 16]), 16
        stop = min(start + max(size, header), end) if size else end
        yield Box(content[start + 4 : start + 8], start + header, stop)
        start = stop


class Container:
    """Raises `EOFError` for an index that is cut short."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.items: defaultdict[int, Item] = defaultdict(Item)
        meta = next((box for box in boxes(content) if box.kind == b"meta"), Box(b"", 0, 0))
        self._boxes = {box.kind: box for box in boxes(content, meta.start + 4, meta.end)}
        readers = {b"iinf": self._read_kinds, b"iref": self._read_references}
        readers |= {b"iprp": self._read_properties, b"iloc": self._read_locations}
        for kind, read in readers.items():
            if kind in self._boxes:
                read(self._boxes[kind])
        primary = self._boxes.get(b"pitm")
        self.primary = int.from_bytes(content[primary.start + 4 : primary.end]) if primary else 0

    def data(self, item: int) -> bytes:
        """Of a piece of metadata, which is never stored in many parts."""
        return b"".join(self.content[extent] for extent in self.items[item].extents[:16])

    def property(self, item: int, kind: bytes, prefix: bytes = b"") -> bytes | None:
        """What follows `prefix` in an item's property. A grid of tiles may leave its properties to them."""
        tiles = self.items[item].references.get(b"dimg", []) if self.items[item].kind == b"grid" else []
        for each in (item, *tiles[:1]):
            for found, content in self.items[each].properties:
                if found == kind and content.startswith(prefix):
                    return content.removeprefix(prefix)
        return None

    def showing(self, item: int) -> bytes:
        """The same file with another picture as its main one, which is all that a decoder gives."""
        changed, primary = bytearray(self.content), self._boxes[b"pitm"]
        changed[primary.start + 4 : primary.end] = item.to_bytes(primary.end - primary.start - 4)
        changed[self.items[item].flags_at] = 0
        return bytes(changed)

    def _read_kinds(self, box: Box) -> None:
        count_size = 4 if _Fields(self.content, box).version else 2
        for entry in boxes(self.content, box.start + 4 + count_size, box.end):
            fields = _Fields(self.content, entry)
            item = self.items[fields.number(4 if fields.version > 2 else 2)]
            fields.number(2)  # its protection
            item.kind, item.flags_at = fields.number(4).to_bytes(4), entry.start + 3

    def _read_references(self, box: Box) -> None:
        size = 4 if _Fields(self.content, box).version else 2
        for entry in boxes(self.content, box.start + 4, box.end):
            fields = _Fields(self.content, entry, versioned=False)
            item = self.items[fields.number(size)]
            item.references[entry.kind] = [fields.number(size) for _ in range(fields.number(2))]

    def _read_properties(self, box: Box) -> None:
        listed: list[tuple[bytes, bytes]] = []
        for part in boxes(self.content, box.start, box.end):
            if part.kind == b"ipco":
                listed = [(kind, self.content[start:end]) for kind, start, end in boxes(self.content, *part[1:])]
            elif part.kind == b"ipma":
                fields = _Fields(self.content, part)
                size, mask = (2, 0x7FFF) if fields.flags & 1 else (1, 0x7F)
                for _ in range(fields.number(4)):
                    item = self.items[fields.number(4 if fields.version else 2)]
                    places = [fields.number(size) & mask for _ in range(fields.number(1))]
                    item.properties += [listed[place - 1] for place in places if 0 < place <= len(listed)]

    def _read_locations(self, box: Box) -> None:
        fields = _Fields(self.content, box)
        offset_size, length_size = divmod(fields.number(1), 16)
        base_size, index_size = divmod(fields.number(1), 16)
        id_size = 4 if fields.version > 1 else 2
        inline = self._boxes.get(b"idat", Box(b"", 0, 0)).start
        for _ in range(fields.number(id_size)):
            item = self.items[fields.number(id_size)]
            is_inline = fields.version and fields.number(2) & 15 == 1
            fields.number(2)  # which file holds it
            base = fields.number(base_size) + (inline if is_inline else 0)
            extents = fields.number(2)
            for _ in range(extents if length_size else 0):
                fields.number(index_size if fields.version else 0)
                start = base + fields.number(offset_size)
                item.extents.append(slice(start, start + fields.number(length_size)))


class _Fields:
    """A box's big-endian numbers, one after another."""

    def __init__(self, content: bytes, box: Box, versioned: bool = True) -> None:
        self._stream = io.BytesIO(content[box.start : box.end])
        self.version, self.flags = (self.number(1), self.number(3)) if versioned else (0, 0)

    def number(self, size: int) -> int:
        read = self._stream.read(size)
        if len(read) < size:
            raise EOFError("its index is cut short")
        return int.from_bytes(read)
