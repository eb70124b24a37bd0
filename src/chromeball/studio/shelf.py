"""The files that pages have dropped, kept so that each is uploaded once."""

import secrets
import shutil
import threading
from collections import OrderedDict
from pathlib import Path

from chromeball.errors import require

_ROOM_BYTES = 4 * 10**9


class Shelf:
    """A page knows a file by a random ticket. When the room is used up, the file unused for longest goes."""

    def __init__(self, folder: Path, room_bytes: int = _ROOM_BYTES) -> None:
        self.folder, self.room_bytes = folder, room_bytes
        self._kept = OrderedDict[str, tuple[Path, int]]()
        self._lock = threading.Lock()

    def add(self, file: Path) -> str:
        """Takes the file's whole folder, since a mesh has its textures beside it."""
        ticket = secrets.token_hex(16)
        folder = file.parent.rename(self.folder / ticket)
        with self._lock:
            self._kept[ticket] = folder / file.name, sum(each.stat().st_size for each in folder.iterdir())
            while len(self._kept) > 1 and sum(size for _, size in self._kept.values()) > self.room_bytes:
                _, (oldest, _) = self._kept.popitem(last=False)
                shutil.rmtree(oldest.parent, ignore_errors=True)
        return ticket

    def __getitem__(self, ticket: str) -> Path:
        with self._lock:
            require(ticket in self._kept, "the studio no longer has that file; drop it again")
            self._kept.move_to_end(ticket)
            return self._kept[ticket][0]
