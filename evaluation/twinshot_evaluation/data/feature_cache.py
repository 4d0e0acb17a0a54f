"""Backbone outputs kept on disk, so that training and evaluation embed each photo once."""

import sqlite3
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from twinshot.arrays import Floats, Pixels, Progress, no_progress
from twinshot.bundle.folder import BACKBONE
from twinshot.classify.model import Model
from twinshot.classify.second_look import CLOSER, closer
from twinshot.encoders.colour import colours
from twinshot.encoders.embeddings import Embeddings
from twinshot.errors import InputError, reason
from twinshot.files import cache_folder, digest
from twinshot.images.photos import read_file, read_photo
from twinshot.images.preprocessing import Preprocessing

EXACT = "fp32 cpu"
"""The arithmetic of torch and of ONNX Runtime on a CPU, which agree to rounding and so share their features."""
_VIEWS_A_COMMIT = 32
_SCHEMA = "CREATE TABLE IF NOT EXISTS photos (digest TEXT PRIMARY KEY, cropped INTEGER, views INTEGER, rows BLOB)"


@dataclass(frozen=True)
class FeatureCache:
    """Photos are known by content. `arithmetic` names whatever besides the backbone's identity changes its outputs."""

    identity: str
    arithmetic: str
    preprocessing: Preprocessing
    embed: Callable[[Sequence[Pixels]], Floats]
    bit_depth: int | None = None

    @classmethod
    def of(cls, model: Model) -> "FeatureCache":
        graphs, spec = model.graphs, model.spec
        graphs.session(BACKBONE)  # only a loaded backbone's precision is certain
        file = spec.files[graphs.backbone.file].sha256 if graphs.backbone else ""
        exact = graphs.precision == "fp32" and graphs.backend.name == "cpu"
        arithmetic = EXACT if exact else f"{file} {graphs.backend.name}"
        return cls(
            spec.identities.backbone, arithmetic, spec.preprocessing, model.embedder.backbone, model.options.bit_depth
        )

    def closer(self) -> "FeatureCache":
        """The same, for the second look at each photo."""
        return replace(self, arithmetic=f"{self.arithmetic} at {CLOSER}", embed=lambda views: self.embed(closer(views)))

    def get(
        self, paths: Sequence[Path], cropped: Collection[Path] = (), progress: Progress = no_progress
    ) -> dict[Path, Embeddings]:
        """The backbone's own outputs for each whole view, and for the crops of those in `cropped`. It resumes."""
        try:
            key = digest(f"{self.identity} {self.preprocessing} {self.arithmetic}{self.bit_depth or ''}")
            file = cache_folder("features") / f"{key[:32]}.sqlite"
            with closing(sqlite3.connect(file, timeout=60)) as database:
                database.execute(_SCHEMA)
                return self._get(database, list(dict.fromkeys(paths)), set(cropped), progress)
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot use the feature cache: {reason(error)}. Delete it, or set TWINSHOT_CACHE to another folder."
            ) from error

    def _get(
        self, database: sqlite3.Connection, paths: list[Path], cropped: set[Path], progress: Progress
    ) -> dict[Path, Embeddings]:
        keys = {path: digest(read_file(path)) for path in paths}
        wanted = {keys[path] for path in cropped if path in keys}
        found: dict[str, Floats] = {}
        missing: list[tuple[str, Path]] = []
        for key, path in {key: path for path, key in keys.items()}.items():
            row = database.execute("SELECT cropped, views, rows FROM photos WHERE digest = ?", (key,)).fetchone()
            if row:
                found[key] = np.frombuffer(row[2], np.float32).reshape(row[1], -1)
            if not row or (key in wanted and not row[0]):
                missing.append((key, path))

        pending: dict[str, list[Pixels]] = {}
        for done, (key, path) in enumerate(missing, 1):
            pixels = read_photo(path, bit_depth=self.bit_depth).pixels
            pending[key] = [] if key in found else [self.preprocessing.whole(pixels)]
            pending[key] += self.preprocessing.tighter(pixels) if key in wanted else []
            if sum(map(len, pending.values())) >= _VIEWS_A_COMMIT or done == len(missing):
                self._embed(pending, found)
                with database:
                    entries = [(key, key in wanted, len(found[key]), found[key].tobytes()) for key in pending]
                    database.executemany("INSERT OR REPLACE INTO photos VALUES (?, ?, ?, ?)", entries)
                pending.clear()
                progress("Embedding photos", done, len(missing))

        views = {path: found[key][: None if path in cropped else 1] for path, key in keys.items()}
        return {path: Embeddings.from_matrix(rows) for path, rows in views.items()}

    def _embed(self, pending: dict[str, list[Pixels]], found: dict[str, Floats]) -> None:
        views = [view for group in pending.values() for view in group]
        if not views:
            return
        rows = Embeddings(self.embed(views), colours(views)).matrix()
        for key, part in zip(pending, np.split(rows, np.cumsum([len(g) for g in pending.values()])), strict=False):
            found[key] = np.concatenate([found[key], part]) if key in found else part
