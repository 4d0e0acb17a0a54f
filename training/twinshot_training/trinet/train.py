"""`twinshot train trinet`, from folders to a checkpoint."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from twinshot.arrays import Progress, no_progress
from twinshot.errors import InputError
from twinshot.extras import require
from twinshot.files import digest, refuse_existing
from twinshot_training.backbones import as_backbone
from twinshot_training.checkpoints.checkpoint import Checkpoint, named_backbone
from twinshot_training.checkpoints.unfinished import Unfinished
from twinshot_training.data.features import MIN_CLASSES, with_meanings
from twinshot_training.data.sources import Sources
from twinshot_training.pretrain.fit import Classification, Descent
from twinshot_training.pretrain.train import Design, train_backbone
from twinshot_training.pretrain.workers import Workers
from twinshot_training.trinet.fit import Joint, Settings, adam, fit_frozen
from twinshot_training.trinet.spaces import open_spaces
from twinshot_training.trinet.stages import Stages, level_cache
from twinshot_training.trinet.validating import paths_of, raw_classes, validated


@dataclass(frozen=True)
class EndToEnd:
    """A backbone to train from scratch together with the TriNets, and the file that it goes to."""

    output: Path
    design: Design
    workers: Workers


def train_trinet(
    output: Path,
    sources: Sources,
    settings: Settings,
    vocabulary: Path | None = None,
    end_to_end: EndToEnd | None = None,
    progress: Progress = no_progress,
) -> Checkpoint | None:
    """Returns None in every process but the first."""
    require("train", "sklearn")
    if end_to_end is None or end_to_end.workers.first:
        refuse_existing(output)
    training, validation = sources.classes(settings.max_photos, settings.seed)
    if len(validation) < MIN_CLASSES:
        raise InputError(f"Validation needs {MIN_CLASSES} classes of several photos, and has {len(validation)}.")
    spaces = open_spaces(sources, training, settings.strategies, vocabulary, progress)
    if spaces.names:
        validation = [files for files, _ in with_meanings(validation, spaces.names, "validation")]
    run = digest(repr(settings), spaces.origin)

    if end_to_end:
        joints: list[Joint] = []

        def joined(classification: Classification) -> tuple[Joint, list[Descent]]:
            joints.append(Joint(classification, spaces.targets))
            return joints[0], [adam(joints[0].trinets, design.schedule.epochs)]

        design, workers = end_to_end.design, end_to_end.workers
        trained = train_backbone(
            end_to_end.output, spaces.classes, validation, design, workers, progress, (run, joined)
        )
        if trained is None:
            return None
        weights = trained.network.state_dict().values()
        backbone = as_backbone(str(end_to_end.output.resolve()), trained.network, weights, trained.spec.preprocessing)
        raw = raw_classes(spaces, spaces.classes, backbone.cache().get(paths_of(spaces.classes), (), progress))
        trinets, finish = joints[0].trinets.cpu(), trained.write
    else:
        backbone = named_backbone(sources.backbone or "resnet18")
        channels, cached = (
            Stages(backbone.network).channels,
            level_cache(backbone).get(paths_of(spaces.classes), (), progress),
        )
        levels = [np.concatenate([cached[path].features for path in files.paths]) for files in spaces.classes]
        last = {path: replace(one, features=one.features[:, -channels[-1] :]) for path, one in cached.items()}
        raw = raw_classes(spaces, spaces.classes, last)
        unfinished = Unfinished(output, digest(run, *(rows.tobytes() for rows in levels)))
        trinets, finish = (
            fit_frozen(levels, channels, spaces.targets, settings, unfinished, progress),
            unfinished.discard,
        )

    checkpoint = validated(output, sources, settings, backbone, spaces, trinets, raw, validation, progress)
    if end_to_end:
        record = checkpoint.spec.training | {"epochs": str(end_to_end.design.schedule.epochs), "end_to_end": "True"}
        checkpoint = replace(checkpoint, spec=replace(checkpoint.spec, training=record))
    checkpoint.save(output)
    finish()
    return checkpoint
