"""`twinshot train dcvae`, from folders to a checkpoint."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from twinshot.arrays import Floats, Progress, Tensors, no_progress, unit
from twinshot.evaluation.ridge import fit_ridge
from twinshot.files import digest, refuse_existing
from twinshot.folders import Finder
from twinshot.manifest import FORMAT_VERSION, Identities
from twinshot.support import condition
from twinshot_training.backbones import DEFAULT_PRESET, Backbone, load_backbone
from twinshot_training.checkpoint import Checkpoint, CheckpointCard, read_checkpoint, tensors_digest
from twinshot_training.dcvae import data
from twinshot_training.dcvae.fit import fit
from twinshot_training.dcvae.graphs import torch_heads
from twinshot_training.dcvae.mixing import meaningless_names, train_mixer
from twinshot_training.dcvae.modules import LATENT_DIM
from twinshot_training.dcvae.score_fit import UNFITTED, fit_scoring
from twinshot_training.dcvae.settings import Settings
from twinshot_training.dcvae.validation import SUPPORT_PHOTOS, Pool, name_only_accuracy
from twinshot_training.semantics import ClassSemantics, open_semantics

log = logging.getLogger("twinshot")
CROPPED_PHOTOS = 2
VALIDATION_PHOTOS = 40


@dataclass(frozen=True)
class Sources:
    """What a run learns from. `terms` states the licence that the training data leaves on the heads."""

    folders: Sequence[Path]
    validation: Sequence[Path] = ()
    backbone: str = DEFAULT_PRESET
    words: Path | None = None
    attributes: Path | None = None
    descriptions: Path | None = None
    text_model: str | None = None
    exclude: Path | None = None
    terms: str = "those of its training data"
    list_skipped: bool = False


def train_dcvae(output: Path, sources: Sources, settings: Settings, progress: Progress = no_progress) -> Checkpoint:
    refuse_existing(output)
    backbone, semantics, raw, raw_validation = _gather(sources, settings, progress)
    space = data.fit_space(raw, settings.shrinkage)
    classes, unseen = data.into_space(raw, space), data.into_space(raw_validation, space)

    saved = output.with_name(f"{output.name}.unfinished")
    run = digest(repr(settings), *(part.tobytes() for base in classes for part in (base.features, base.conditions)))
    model = fit(classes, settings, saved, run, lambda model: name_only_accuracy(model, unseen), progress)
    sees_photos = settings.episodic_mixer and train_mixer(
        model, classes, _nonsense(semantics, space, settings.seed), settings, progress
    )
    model.half().float()  # validate the weights as they will be stored

    means = np.stack([base.features.mean(axis=0) for base in classes])
    counts = np.array([len(base.shots) for base in classes])
    ridge = fit_ridge(unit(np.stack([base.conditions.sum(axis=0) for base in classes])), means, counts)
    weights = {name: value.numpy() for name, value in model.state_dict().items()} | ridge
    tensors = {name: value.astype(np.float16) for name, value in weights.items()} | space | semantics.tensors
    card = CheckpointCard(
        format_version=FORMAT_VERSION,
        method="dcvae",
        name=output.name.removesuffix(".safetensors"),
        identities=Identities(
            backbone.identity,
            digest(tensors_digest(tensors), repr(settings.recipes), repr(backbone.preprocessing)),
            semantics.identity,
        ),
        dim=model.dim,
        latent_dim=LATENT_DIM,
        preprocessing=backbone.preprocessing,
        semantics=semantics.spec,
        mixer_sees_photos=sees_photos,
        recipes=settings.recipes,
        scoring=UNFITTED,
        adapted_scoring=UNFITTED,
        licences={"backbone": backbone.licence, "heads": sources.terms, "semantics": semantics.licence},
        backbone=backbone.source,
        kl_weight=settings.kl_weight,
        training={name: str(value) for name, value in asdict(settings).items() if name != "recipes"}
        | {"classes": str(len(classes)), "photos": str(counts.sum()), "validation_classes": str(len(unseen))},
        validation={},
        tensors=tensors_digest(tensors),
    )
    pool = Pool(unseen, torch_heads(model, card), settings.seed, progress)
    galleries = min(600, 10 * len(unseen))
    card = replace(
        card,
        validation=pool.accuracies(),
        scoring=fit_scoring(pool, galleries, progress, adapted=False),
        adapted_scoring=fit_scoring(pool, galleries // 4, progress, adapted=True),
    )
    checkpoint = Checkpoint(card, tensors)
    checkpoint.save(output)
    saved.unlink(missing_ok=True)
    return checkpoint


def _gather(
    sources: Sources, settings: Settings, progress: Progress
) -> tuple[Backbone, ClassSemantics, list[data.RawClass], list[data.RawClass]]:
    """Everything that can be wrong with the inputs is found before the first photo is embedded."""
    excluded = data.read_labels(sources.exclude) if sources.exclude else set()
    finder = Finder()
    given = data.find_classes(finder, sources.validation, VALIDATION_PHOTOS, excluded) if sources.validation else None
    training, validation = data.split(
        data.find_classes(finder, sources.folders, settings.max_photos, excluded), given, settings.seed
    )
    finder.report(listed=sources.list_skipped)
    semantics = open_semantics(
        [files.label for files in training],
        words=sources.words,
        attributes=sources.attributes,
        descriptions=sources.descriptions,
        text_model=sources.text_model,
    )
    named = data.with_meanings(training, semantics, "training"), data.with_meanings(validation, semantics, "validation")
    is_checkpoint = Path(sources.backbone).is_file()
    backbone = read_checkpoint(Path(sources.backbone)).backbone() if is_checkpoint else load_backbone(sources.backbone)
    if torch.cuda.is_available():
        backbone.network.cuda()
    log.info("Training on %d classes and validating on %d, with %s.", len(named[0]), len(named[1]), backbone.source)
    return (
        backbone,
        semantics,
        data.embed_classes(named[0], backbone.cache(), CROPPED_PHOTOS, progress),
        data.embed_classes(named[1], backbone.cache(), SUPPORT_PHOTOS, progress),
    )


def _nonsense(semantics: ClassSemantics, space: Tensors, seed: int) -> Floats:
    """The conditions of those meaningless names that the semantic space reads at all."""
    meanings = [semantics.space.encode(name).vector for name in meaningless_names(200, np.random.default_rng(seed))]
    vectors = [condition(meaning, space) for meaning in meanings if meaning is not None]
    return np.array(vectors, np.float32).reshape(len(vectors), semantics.spec.dim)
