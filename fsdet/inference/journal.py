"""Each finished tile's detections on disk, so that a killed prediction can go on.

SQLite makes every entry whole or absent, and its lock keeps a second run out on any system.
"""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from fsdet.data.tiling import Tile
from fsdet.errors import UserError
from fsdet.files import refuse_changed
from fsdet.inference.network import Found

_SETUP = """
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS identity (part TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS tiles (tile TEXT PRIMARY KEY, found BLOB);
    COMMIT;
"""


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._earlier = {key for (key,) in database.execute("SELECT tile FROM tiles")}

    def had(self, image: object, tile: Tile) -> bool:
        """Whether an earlier run searched the tile."""
        return bool(self._earlier) and _key(image, tile) in self._earlier

    def get(self, image: object, tile: Tile) -> Found:
        query = "SELECT found FROM tiles WHERE tile = ?"
        stream = io.BytesIO(self._database.execute(query, [_key(image, tile)]).fetchone()[0])
        return Found(*(np.load(stream, allow_pickle=False) for _ in Found._fields))

    def put(self, image: object, tile: Tile, found: Found) -> None:
        stream = io.BytesIO()
        for column in found:
            np.save(stream, column)
        with self._database as change:
            row = _key(image, tile), stream.getvalue()
            change.execute("REPLACE INTO tiles VALUES (?, ?)", row)


def _key(image: object, tile: Tile) -> str:
    return ascii((image, tile))


@contextmanager
def open_journal(path: Path, identity: dict[str, str], resume: bool) -> Iterator[Journal]:
    """The journal of the run that `identity` describes. It goes when the block ends well."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript(_SETUP)
            saved = dict(database.execute("SELECT * FROM identity")) if resume else {}
            if saved:
                refuse_changed(path, saved, identity)
            else:
                with database:
                    database.execute("DELETE FROM tiles")
                    database.executemany("REPLACE INTO identity VALUES (?, ?)", identity.items())
            yield Journal(database)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname == "SQLITE_BUSY":
            raise UserError(f"Another run is writing to this output, and holds {path}.") from None
        is_damaged = error.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_CORRUPT")
        cure = "Delete it." if is_damaged else "Check the disk, then pass --resume."
        raise UserError(f"Cannot keep progress in {path}: {error}. {cure}") from error
    path.unlink(missing_ok=True)
