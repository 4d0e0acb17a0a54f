"""The gallery's tables, as the migrations that bring each format to the next.

The truth is the classes' labels, descriptions and metadata, the settings that a user chose, and the images with their
boxes, scenes and faults. Every other BLOB is derived. A migration keeps the truth, and may drop what can be fitted
again. It draws no random number, so that copies of one file still agree after it.
"""

import sqlite3
import zlib
from contextlib import suppress
from pathlib import Path

from twinshot.encoders.support import Support, centre_of
from twinshot.errors import GalleryError
from twinshot.store.damage import DamageError
from twinshot.store.packing import checked_settings, checksum, pack, seal_settings, unpack, unpack_photo
from twinshot.store.privacy import strip_old_photos
from twinshot.store.uids import add_edits, add_uids

APPLICATION_ID = int.from_bytes(b"TwSh", "big")

_FORMAT_1 = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL)",
    """CREATE TABLE classes (
        id INTEGER PRIMARY KEY AUTOINCREMENT, label TEXT NOT NULL UNIQUE, description TEXT NOT NULL,
        revision INTEGER NOT NULL, photos INTEGER NOT NULL, centre BLOB NOT NULL)""",
    "CREATE INDEX classes_by_revision ON classes (revision)",
    """CREATE TABLE synthetic (
        class INTEGER PRIMARY KEY REFERENCES classes ON DELETE CASCADE, alone BLOB NOT NULL, joint BLOB)""",
    """CREATE TABLE photos (
        id INTEGER PRIMARY KEY AUTOINCREMENT, class INTEGER REFERENCES classes ON DELETE CASCADE,
        name TEXT NOT NULL, digest TEXT NOT NULL, features BLOB NOT NULL)""",
    "CREATE INDEX photos_by_class ON photos (class)",
    "CREATE INDEX photos_by_digest ON photos (digest)",
    """CREATE TABLE images (
        photo INTEGER PRIMARY KEY REFERENCES photos ON DELETE CASCADE, crc INTEGER NOT NULL, file BLOB NOT NULL)""",
    f"PRAGMA application_id = {APPLICATION_ID}",
)
_BOXES = (
    "CREATE TABLE scenes (digest TEXT PRIMARY KEY, crc INTEGER NOT NULL, file BLOB NOT NULL)",
    """CREATE TABLE boxes (
        photo INTEGER PRIMARY KEY REFERENCES photos ON DELETE CASCADE, scene TEXT NOT NULL REFERENCES scenes,
        box TEXT NOT NULL, checksum INTEGER NOT NULL)""",
    "CREATE INDEX boxes_by_scene ON boxes (scene)",
    """CREATE TRIGGER last_box_takes_its_scene AFTER DELETE ON boxes BEGIN
        DELETE FROM scenes WHERE digest = old.scene AND NOT EXISTS (SELECT 1 FROM boxes WHERE scene = old.scene);
    END""",
)
_FORMAT_3 = (
    "ALTER TABLE classes ADD COLUMN by_photos INTEGER NOT NULL DEFAULT 0",
    "UPDATE classes SET by_photos = photos > 0",
    "ALTER TABLE photos ADD COLUMN kind TEXT NOT NULL DEFAULT 'photo'",
    "UPDATE photos SET kind = 'reject' WHERE class IS NULL",
    "ALTER TABLE photos ADD COLUMN faults TEXT",
    "ALTER TABLE photos ADD COLUMN confirmed INTEGER NOT NULL DEFAULT 0",
    "DROP INDEX photos_by_class",
    "CREATE INDEX photos_by_class ON photos (class, kind)",
    "ALTER TABLE synthetic RENAME TO old_synthetic",
    "CREATE TABLE synthetic (class INTEGER PRIMARY KEY REFERENCES classes ON DELETE CASCADE, features BLOB NOT NULL)",
    "INSERT INTO synthetic SELECT class, alone FROM old_synthetic",
    "DROP TABLE old_synthetic",
    """CREATE TABLE derived (
        feature TEXT NOT NULL, class INTEGER REFERENCES classes ON DELETE CASCADE,
        key TEXT NOT NULL, crc INTEGER NOT NULL, data BLOB NOT NULL)""",
    "CREATE INDEX derived_by_class ON derived (class, feature)",
    """CREATE TABLE changes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, action TEXT NOT NULL, summary TEXT NOT NULL,
        size INTEGER NOT NULL)""",
    """CREATE TABLE change_steps (
        id INTEGER PRIMARY KEY, change INTEGER NOT NULL, operation TEXT NOT NULL, table_name TEXT NOT NULL,
        key NOT NULL, column_name TEXT, value)""",
    "CREATE INDEX change_steps_by_change ON change_steps (change)",
)


def _to_format_2(connection: sqlite3.Connection) -> None:
    connection.execute("CREATE TABLE commits (number INTEGER PRIMARY KEY, token INTEGER NOT NULL)")
    for statement in _BOXES:
        connection.execute(statement)
    connection.execute("ALTER TABLE classes ADD COLUMN checksum INTEGER")
    connection.execute("ALTER TABLE classes ADD COLUMN semantics BLOB")
    connection.execute("ALTER TABLE classes ADD COLUMN metadata TEXT")
    for row in connection.execute("SELECT id, label, description, photos, metadata FROM classes").fetchall():
        connection.execute("UPDATE classes SET checksum = ? WHERE id = ?", (checksum(row), row[0]))
    add_uids(connection)
    seal_settings(connection)


def _to_format_3(connection: sqlite3.Connection) -> None:
    settings = checked_settings(connection)
    tuned_jointly = connection.execute("SELECT class, alone FROM synthetic WHERE joint NOT NULL").fetchall()
    for class_id, synthetic in tuned_jointly:
        _centre_again(connection, class_id, synthetic, settings["dim"])
    for statement in _FORMAT_3:
        connection.execute(statement)
    if head := connection.execute("SELECT value FROM settings WHERE name = 'detector'").fetchone():
        values = (settings["detector_support"], zlib.crc32(head[0]), head[0])
        connection.execute("INSERT INTO derived VALUES ('detector', NULL, ?, ?, ?)", values)
    dropped = ["adaptation", "adapt_asked", "metric", "detector", "detector_support", "fit", "fit_metric", "fit_colour"]
    connection.executemany("DELETE FROM settings WHERE name = ?", [(name,) for name in dropped])
    seal_settings(connection)
    strip_old_photos(connection)
    add_edits(connection)


def _centre_again(connection: sqlite3.Connection, class_id: int, synthetic: bytes, dim: int) -> None:
    """Damaged features are left as they are, for `gallery rebuild` to cure."""
    blobs = connection.execute("SELECT features FROM photos WHERE class = ?", (class_id,)).fetchall()
    with suppress(DamageError):
        rows = Support(unpack_photo(blob, dim) for (blob,) in blobs).rows(unpack([synthetic], dim))
        connection.execute("UPDATE classes SET centre = ? WHERE id = ?", (pack(centre_of(rows).matrix()), class_id))


MIGRATIONS = {1: _to_format_2, 2: _to_format_3}
"""By the format that each starts from."""
FORMAT_VERSION = max(MIGRATIONS) + 1


def format_of(connection: sqlite3.Connection, path: Path) -> int:
    """0 for a database without tables."""
    if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return 0
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise GalleryError(f"{path} is another program's database, not a gallery.")
    version = int(connection.execute("PRAGMA user_version").fetchone()[0])
    if version < 1:
        raise DamageError("it names no format")
    if version > FORMAT_VERSION:
        raise GalleryError(
            f"The gallery {path} has format {version}, newer than the {FORMAT_VERSION} that this release reads. "
            "Upgrade Twinshot."
        )
    return version


def upgrade(connection: sqlite3.Connection, version: int) -> None:
    """Only inside a write transaction. A new gallery takes the same way as an old one, so the two cannot differ."""
    for statement in () if version else _FORMAT_1:
        connection.execute(statement)
    for step in range(max(version, 1), FORMAT_VERSION):
        MIGRATIONS[step](connection)
        connection.execute(f"PRAGMA user_version = {step + 1}")
