"""Finding photos in folders as people keep them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from twinshot.errors import InputError, reason
from twinshot.labels import clean_label

# HEIC is listed though it cannot be decoded: a phone's photos must raise an error, not vanish from a class.
PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif", ".jp2"}
    | {".ppm", ".pgm", ".heic", ".heif"}
)
_SYSTEM_NAMES = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})


@dataclass
class Finder:
    """Lists photos in name order. `skipped` gathers what a user might have expected to count."""

    skipped: list[Path] = field(default_factory=list)

    def photos(self, paths: Iterable[Path]) -> list[Path]:
        """Files as they are named, and the photos anywhere below folders."""
        found: list[Path] = []
        for path in paths:
            below = self._below(path, frozenset()) if path.is_dir() else [path]
            if not below:
                raise InputError(f"{path} holds no photos.")
            found += below
        return found

    def classes(self, folder: Path) -> dict[str, list[Path]]:
        """The photos of each class folder, by label."""
        if folder.is_file():
            raise InputError(f"{folder} is a file, not a folder of class folders. One class's photos need --label.")
        found: dict[str, list[Path]] = {}
        for entry in _entries(folder):
            if entry.is_dir() and (photos := self._below(entry, frozenset())):
                found.setdefault(clean_label(entry.name), []).extend(photos)
            else:
                self.skipped.append(entry)
        if not found:
            raise InputError(f"{folder} holds no class folders with photos. One class's photos need --label.")
        return found

    def all_classes(self, folders: Iterable[Path]) -> dict[str, list[Path]]:
        """Class folders of the same name are one class."""
        found: dict[str, list[Path]] = {}
        for folder in folders:
            for label, photos in self.classes(folder).items():
                found.setdefault(label, []).extend(photos)
        return found

    def note(self) -> str | None:
        if not self.skipped:
            return None
        shown = ", ".join(map(str, self.skipped[:3])) + (", ..." if len(self.skipped) > 3 else "")
        return f"Skipped {len(self.skipped)} entries that are not photos of a class: {shown}"

    def _below(self, folder: Path, above: frozenset[str]) -> list[Path]:
        real = os.path.realpath(folder)
        if real in above:  # a link back to a parent
            return []
        found: list[Path] = []
        for entry in _entries(folder):
            if entry.is_dir():
                found += self._below(entry, above | {real})
            elif entry.suffix.lower() in PHOTO_SUFFIXES:
                found.append(entry)
            else:
                self.skipped.append(entry)
        return found


def _entries(folder: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {reason(error)}.") from error
    return [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_NAMES]
