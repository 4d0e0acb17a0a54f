"""What a run learns from: classes, their semantics, and their features."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from twinshot.arrays import Progress
from twinshot.errors import InputError
from twinshot.images.preprocessing import Preprocessing
from twinshot_evaluation.data.feature_cache import FeatureCache
from twinshot_evaluation.data.feature_files import FeatureFiles, holds_features, read_feature_files
from twinshot_evaluation.data.splits import read_split
from twinshot_training.backbones import DEFAULT_PRESET, IMAGENET, Backbone
from twinshot_training.checkpoints.checkpoint import READY_MADE, named_backbone
from twinshot_training.data.captions import caption_classes, photo_mean
from twinshot_training.data.classes import (
    VALIDATION_PHOTOS,
    ClassFiles,
    Folders,
    apart,
    hold_out,
    listed_labels,
    merged,
    read_labels,
)
from twinshot_training.data.features import RawClass, embed_classes, with_meanings
from twinshot_training.data.semantics import ClassSemantics, attribute_semantics, open_semantics, tower_semantics
from twinshot_training.data.text_tower import PROMPTS, has_text_tower, load_text_tower, tower_source
from twinshot_training.fitting.validation import SUPPORT_PHOTOS

log = logging.getLogger("twinshot")
CROPPED_PHOTOS = 2
MIN_NAMES = 20


@dataclass(frozen=True)
class Sources:
    """`terms` states the licence that the training data leaves on the heads.

    In place of the `folders`, one text file may list names, whose captions then stand in for photos.
    """

    folders: Sequence[Path]
    validation: Sequence[Path] = ()
    backbone: str | None = None
    words: Path | None = None
    attributes: Path | None = None
    descriptions: Path | None = None
    text_model: str | None = None
    exclude: Path | None = None
    split: Path | None = None
    terms: str = "those of its training data"
    list_skipped: bool = False

    def classes(self, max_photos: int | None, seed: int) -> tuple[list[ClassFiles], list[ClassFiles]]:
        folders = Folders(self.folders, self.validation, self.split, self.exclude, self.list_skipped)
        training, validation = folders.classes(max_photos)
        return hold_out(training, seed) if validation is None else (training, validation)


@dataclass(frozen=True)
class Origin:
    """Where features come from, as a spec records it."""

    source: str
    identity: str
    licence: str
    preprocessing: Preprocessing
    features: FeatureCache | FeatureFiles


@dataclass(frozen=True)
class Gathered:
    origin: Origin
    semantics: ClassSemantics
    labels: list[str]
    """Of the training and validation classes."""
    training: list[RawClass]
    validation: list[RawClass]


def gather(sources: Sources, max_photos: int | None, seed: int, progress: Progress) -> Gathered:
    """Everything that can be wrong with the inputs is found before the first photo is embedded."""
    if any(folder.is_file() for folder in sources.folders):
        return _from_names(sources, progress)
    files = next((read_feature_files(folder) for folder in sources.folders if holds_features(folder)), None)
    training, validation = _ready_classes(files, sources, max_photos) if files else sources.classes(max_photos, seed)
    labels = [one.label for one in training]
    backbone = None if files else named_backbone(sources.backbone or DEFAULT_PRESET)
    own_tower = backbone is not None and tower_source(sources.text_model) == backbone.source
    chosen = sources.words or sources.attributes or (sources.text_model and not own_tower)
    if files and not (chosen or sources.descriptions):
        semantics = attribute_semantics(files.table, labels)
    elif backbone and not chosen and has_text_tower(backbone.source):
        semantics = tower_semantics(load_text_tower(backbone.source, PROMPTS), backbone.licence, sources.descriptions)
    else:
        semantics = open_semantics(
            labels,
            words=sources.words,
            attributes=sources.attributes,
            descriptions=sources.descriptions,
            text_model=sources.text_model,
        )
    named = with_meanings(training, semantics, "training"), with_meanings(validation, semantics, "validation")
    if files:
        origin = Origin(READY_MADE, files.identity, f"{files.folder.name}: its publisher's terms", IMAGENET, files)
    else:
        assert backbone is not None
        origin = _origin(backbone)
    log.info("Training on %d classes and validating on %d, with %s.", len(named[0]), len(named[1]), origin.source)
    return Gathered(
        origin,
        semantics,
        [one.label for one in (*training, *validation)],
        embed_classes(named[0], origin.features, CROPPED_PHOTOS, progress),
        embed_classes(named[1], origin.features, SUPPORT_PHOTOS, progress),
    )


def _origin(backbone: Backbone) -> Origin:
    return Origin(backbone.source, backbone.identity, backbone.licence, backbone.preprocessing, backbone.cache())


def _from_names(sources: Sources, progress: Progress) -> Gathered:
    file = next(path for path in sources.folders if path.is_file())
    if replace(sources, backbone=None, terms="", list_skipped=False) != Sources(sources.folders[:1], terms=""):
        raise InputError(f"{file} is a file, and so a list of names. That goes with no other data, only --backbone.")
    names = sorted(read_labels(file))
    if len(names) < MIN_NAMES:
        raise InputError(f"{file} lists {len(names)} names, one a line, and training needs at least {MIN_NAMES}.")
    backbone = named_backbone(sources.backbone or DEFAULT_PRESET)
    tower = load_text_tower(backbone.source, PROMPTS)
    semantics, centre = tower_semantics(tower, backbone.licence, None), photo_mean(backbone.cache(), progress)
    classes = caption_classes(names, semantics.space, tower.space(["{}"]), centre, progress)
    training = [one for number, one in enumerate(classes) if number % 10]
    return Gathered(_origin(backbone), semantics, names, training, classes[::10])


def _ready_classes(
    files: FeatureFiles, sources: Sources, max_photos: int | None
) -> tuple[list[ClassFiles], list[ClassFiles]]:
    if len(sources.folders) > 1 or sources.validation or sources.backbone:
        raise InputError("Feature files go with no other folder, and with neither --val nor --backbone.")
    split = read_split(sources.split) if sources.split else None
    excluded = listed_labels(sources.exclude) if sources.exclude else set()
    return apart(
        merged([files.classes("train", split)], max_photos, excluded),
        merged([files.classes("val", split)], VALIDATION_PHOTOS, excluded),
    )
