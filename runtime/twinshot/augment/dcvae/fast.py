"""The default recipe: each class alone, from the bundle's heads, tuning the decoders' biases for a few steps.

A class's features depend on its own photos and text and on nothing else. All classes share the same noise, so that
the luck of the draw favours none of them.
"""

from itertools import islice

import numpy as np

from twinshot.arrays import Array, Floats, Tensors, as_stored, unit
from twinshot.augment.dcvae.batches import mini_batches, sub_batch
from twinshot.augment.dcvae.heads import FULL, VISUAL, Heads, noise, step_graph
from twinshot.bundle.manifest import Recipe
from twinshot.encoders.support import Support

NAME_WEIGHTS = (0.0, 0.5, 1.0, 2.0)
"""Synthetic features lie along the way from the photos to the mixer's choice and a little past it, and kNN takes the
nearest. A query that is close to the photos never feels the name, so a vague name costs next to nothing."""
AGREEMENT_RANGE = (-0.05, 0.2)
"""A name's weight shrinks to nothing as the agreement of name and photos falls through this range. Within a gallery a
misread name seldom errs, so the mixer lets it be, but it opens the door to strangers: "red beet" to red birds."""
MAX_SHARE = 0.999


def fine_tune(heads: Heads, support: Support, seen: Floats | None, recipe: Recipe) -> Tensors:
    steps = recipe.steps if len(support.photos) > 1 else recipe.steps_one_shot
    if not support.photos or not steps:
        return {}
    batches = mini_batches([sub_batch(support, seen)], recipe, heads.spec.latent_dim)
    return heads.tune(step_graph("fast", VISUAL if seen is None else FULL), {}, islice(batches, steps))


def evidence_of(heads: Heads, support: Support) -> Floats | None:
    """None unless the class has both photos and semantics."""
    if support.semantics is None or not support.photos:
        return None
    return heads.evidence(support.semantics, support.prototype, len(support.photos))


def twins(
    heads: Heads,
    state: Tensors,
    support: Support,
    seen: Floats | None,
    latents: Floats,
    name_weight: Array | float = 1.0,
) -> Floats:
    """The mixture of the twins (Eq. 5), or the only twin of a class that lacks a modality.

    `name_weight` multiplies the odds that the mixer gives the semantic twin, for all rows or as an (n, 1) column.
    """
    if support.semantics is None:
        return heads.visual_twins(state, support.prototype, latents)
    semantic = heads.semantic_twins(state, support.semantics, latents)
    if seen is None:
        return semantic
    share = min(heads.share(state, support.semantics, seen), MAX_SHARE)
    shares = name_weight * share / (name_weight * share + 1 - share)
    return np.asarray(shares * semantic + (1 - shares) * heads.visual_twins(state, support.prototype, latents))


def paired_latents(heads: Heads, count: int) -> Floats:
    """They come in opposite pairs, which keeps their mean at the centre."""
    half = noise(0, (count + 1) // 2, heads.spec.latent_dim)
    return np.stack([half, -half], axis=1).reshape(-1, half.shape[1])[:count]


def agreement(heads: Heads, seen: Floats | None) -> float:
    """How much of its weight a name keeps, from 0 to 1."""
    if seen is None or not heads.spec.mixer_sees_photos:
        return 1.0
    return float(np.interp(seen[0], AGREEMENT_RANGE, (0, 1)))


def synthesise(heads: Heads, state: Tensors, support: Support, seen: Floats | None, recipe: Recipe) -> Floats:
    """(n_synthetic, dim) unit features."""
    count = recipe.n_synthetic
    steps = np.array(NAME_WEIGHTS, np.float32)[np.arange(count) * len(NAME_WEIGHTS) // count, None]
    name_weight = recipe.trust * steps * agreement(heads, seen)
    features = unit(twins(heads, state, support, seen, paired_latents(heads, count), name_weight))
    if heads.spec.semantics.paired and support.photos:  # heads that learnt from captions know spreads, and not places
        features = unit(features - features.mean(axis=0) + support.prototype)
    return as_stored(features)


def augment(heads: Heads, support: Support, recipe: Recipe | None = None) -> Floats:
    """Fine-tune on one class and return its synthetic features."""
    recipe = recipe or heads.spec.recipes["fast"]
    seen = evidence_of(heads, support)
    return synthesise(heads, fine_tune(heads, support, seen, recipe), support, seen, recipe)
