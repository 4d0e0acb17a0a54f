"""From folders of class folders to features in the heads' space."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from twinshot.arrays import Floats, Progress, Tensors, as_stored, unit, whitening
from twinshot.errors import InputError, reason
from twinshot.feature_cache import Embedded, FeatureCache
from twinshot.folders import Finder
from twinshot.labels import as_words
from twinshot.support import Shot, condition, project
from twinshot_training.semantics import ClassSemantics

log = logging.getLogger("twinshot")
MIN_CLASSES = 2
MIN_VALIDATION_PHOTOS = 2


@dataclass(frozen=True)
class ClassFiles:
    """`domain` numbers the folder that gave the class most of its photos."""

    label: str
    domain: int
    paths: list[Path]


@dataclass(frozen=True)
class RawClass:
    domain: int
    meanings: Floats
    photos: list[Embedded]


@dataclass(frozen=True)
class BaseClass:
    domain: int
    conditions: Floats
    """(2, semantic_dim): from the class's name, and from its description."""
    shots: list[Shot]
    plain: Floats
    """The backbone's untouched (n_photos, dim) outputs for the whole views."""

    @property
    def semantics(self) -> Floats:
        return self.conditions[1]

    @property
    def features(self) -> Floats:
        return np.concatenate([shot.features for shot in self.shots])


def read_labels(path: Path) -> set[str]:
    """One label a line; `#` starts a comment line."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {reason(error)}.") from error
    return {as_words(line) for line in lines if line.strip() and not line.lstrip().startswith("#")}


def find_classes(
    finder: Finder, folders: Sequence[Path], max_photos: int | None, excluded: Collection[str]
) -> list[ClassFiles]:
    """The first `max_photos` photos of each class folder. Folders of the same name are one class."""
    found: dict[str, list[ClassFiles]] = {}
    for domain, folder in enumerate(folders):
        for label, paths in finder.classes(folder).items():
            if as_words(label) not in excluded:
                found.setdefault(as_words(label), []).append(ClassFiles(label, domain, paths[:max_photos]))
    return [
        ClassFiles(parts[0].label, max(parts, key=lambda part: len(part.paths)).domain, _joined(parts))
        for _, parts in sorted(found.items())
    ]


def _joined(parts: list[ClassFiles]) -> list[Path]:
    return [path for part in parts for path in part.paths]


def split(
    training: list[ClassFiles], validation: list[ClassFiles] | None, seed: int
) -> tuple[list[ClassFiles], list[ClassFiles]]:
    """Without validation folders, hold out a fifth of the classes that have several photos. No class is in both."""
    if validation is None:
        able = [files for files in training if len(files.paths) >= MIN_VALIDATION_PHOTOS]
        count = max(len(able) // 5, min(6, len(able) // 2))
        validation = [able[index] for index in sorted(np.random.default_rng(seed).permutation(len(able))[:count])]
    elif shared := {as_words(files.label) for files in training} & {as_words(files.label) for files in validation}:
        log.warning("%d validation classes, such as %r, are left out of training.", len(shared), min(shared))
    unseen = {as_words(files.label) for files in validation}
    training = [files for files in training if as_words(files.label) not in unseen]
    return training, [files for files in validation if len(files.paths) >= MIN_VALIDATION_PHOTOS]


def with_meanings(classes: list[ClassFiles], semantics: ClassSemantics, role: str) -> list[tuple[ClassFiles, Floats]]:
    kept = [(files, meaning) for files in classes if (meaning := semantics.of(files.label)) is not None]
    if len(kept) < MIN_CLASSES:
        raise InputError(
            f"There are {len(kept)} usable {role} classes, and {MIN_CLASSES} are needed. A validation class needs "
            f"{MIN_VALIDATION_PHOTOS} photos; without --val, they are held out of the training classes."
        )
    return kept


def embed_classes(
    classes: list[tuple[ClassFiles, Floats]], cache: FeatureCache, n_cropped: int, progress: Progress
) -> list[RawClass]:
    """Only the first `n_cropped` photos of a class are also cropped, since each crop costs as much as a photo."""
    paths = [path for files, _ in classes for path in files.paths]
    embedded = cache.get(paths, {path for files, _ in classes for path in files.paths[:n_cropped]}, progress)
    return [RawClass(files.domain, meaning, [embedded[path] for path in files.paths]) for files, meaning in classes]


def fit_space(classes: Sequence[RawClass], shrinkage: float) -> Tensors:
    """Centre on the training classes, and whiten by their shrunk within-class covariance."""
    wholes = [unit(np.stack([photo.features[0] for photo in raw.photos])) for raw in classes]
    residuals = np.concatenate([rows - rows.mean(axis=0) for rows in wholes])
    return {
        "space.mean": np.mean([rows.mean(axis=0) for rows in wholes], axis=0),
        "space.whitening": whitening(residuals.T @ residuals / len(residuals), shrinkage).astype(np.float16),
        "space.semantic_mean": np.mean([raw.meanings[0] for raw in classes], axis=0),
    }


def into_space(classes: Sequence[RawClass], space: Tensors) -> list[BaseClass]:
    space = {name: tensor.astype(np.float32) for name, tensor in space.items()}
    return [
        BaseClass(
            raw.domain,
            condition(raw.meanings, space),
            [Shot(as_stored(np.hstack([project(photo.features, space), photo.colours]))) for photo in raw.photos],
            np.stack([photo.features[0] for photo in raw.photos]),
        )
        for raw in classes
    ]
