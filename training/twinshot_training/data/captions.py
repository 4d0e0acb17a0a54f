"""Training classes without photos: a vision-language model's captions of a thing stand in for photos of it.

Captions and photos lie in two clouds of much the same shape, a fixed step apart. A few pictures that
belong to no class show where the photos' cloud is.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from twinshot.arrays import Floats, Progress, unit
from twinshot.encoders.embeddings import Embeddings
from twinshot.encoders.semantic_spaces import SemanticSpace
from twinshot.errors import InputError
from twinshot.extras import load
from twinshot_evaluation.data.feature_cache import FeatureCache
from twinshot_training.data.features import RawClass

SCENES = (
    "a close-up of a {}",
    "a blurry photo of a {}",
    "a dark photo of a {}",
    "a {} in bright sunlight",
    "a {} seen from above",
    "a {} seen from the side",
    "a small {} far away",
    "a {} on a white background",
    "a {} among other things",
    "a {} partly hidden",
    "a grainy snapshot of a {}",
    "a tilted picture of a {}",
    "a {} indoors",
    "a {} outdoors",
    "several of the same {}",
    "a {} under a yellow lamp",
)
PICTURES = (
    *("astronaut.png", "clock_motion.png", "hubble_deep_field.jpg", "rocket.jpg", "text.png"),
    *("brick.png", "camera.png", "cell.png", "chelsea.png", "coffee.png", "grass.png", "gravel.png", "horse.png"),
    "retina.jpg",
)
"""Of those that scikit-image ships, the ones that its documentation gives as public domain or CC0."""


def photo_mean(cache: FeatureCache, progress: Progress) -> Floats:
    folder = Path(load("skimage.data", "train").__file__).parent
    paths = [folder / name for name in PICTURES]
    embedded = cache.get(paths, paths, progress)
    return np.asarray(np.mean([unit(embedded[path].features).mean(axis=0) for path in paths], axis=0))


def caption_classes(
    names: Sequence[str], named: SemanticSpace, verbatim: SemanticSpace, centre: Floats, progress: Progress
) -> list[RawClass]:
    """`named` reads a name as enrolment does, and `verbatim` a caption as it is. `centre` is the photos' mean."""
    meanings, captions = [], []
    for done, name in enumerate(names, 1):
        meaning = named.encode(name)
        if meaning.vector is None:
            raise InputError(f"The name {name!r} cannot be read: {meaning.note}.")
        meanings.append(np.stack([meaning.vector] * 2))
        captions.append([verbatim.encode(scene.format(name)).vector for scene in SCENES])
        progress("Reading captions", done, len(names))
    vectors = np.array(captions, np.float32)
    moved = vectors - vectors.mean(axis=(0, 1)) + centre
    return [
        RawClass(0, meaning, [Embeddings.colourless(row[None]) for row in rows])
        for meaning, rows in zip(meanings, moved, strict=True)
    ]
