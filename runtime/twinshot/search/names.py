"""How far a gallery trusts its names, and their part in the score where the model has its own text tower.

A photo's cosine to a name is measured from an anchor. Where the names tell the gallery's photos apart as they are, all
have the same one. Where they err, each has its own, half-way between what its class's photos reach and what any
class's reach, so that a name which suits every photo, or none, gains and loses nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from twinshot.arrays import Array, Floats, Tensors, similarities, unit
from twinshot.search.fit import NAME_LEVEL, Fit

ERROR_RATE = 0.2
"""Names that misname this share of the gallery's photos are anchored in full."""
FLAWLESS_WEIGHT = 3.5
"""Names that misname none count this many times as much."""
ABOVE_CHANCE = 0.3
"""Names are trusted in full only if they get this far from chance towards no error."""
PICTURED = (0.07, 0.1)
"""The cosines to their own photos between which names go from meaning nothing to the model to being pictured."""
BORNE_OUT = 0.2
"""As a share of the usual gap: what a class's own must reach for its name to count, and what it loses otherwise."""
KIND_WEIGHT = 60.0
"""What a query's mean cosine to all the names counts in telling a stranger."""
REACH = 0.75
"""How far a unit feature usually lies from the space's mean."""
PHOTOS_READ = 5
"""Of each class, to see how well the names tell them apart."""


def uncentred(vectors: Floats, mean: Array) -> Floats:
    """The unit vectors that became `vectors` when `mean` was taken away and their length restored."""
    along = np.einsum("nd,d->n", vectors, mean)
    return np.asarray(mean + vectors * (np.sqrt(along**2 + max(1 - mean @ mean, 0)) - along)[:, None], np.float32)


@dataclass(frozen=True)
class Pairing:
    """Puts photos and names back as the model gave them. `centre` is the gallery's (dim,) centre, if it has one."""

    space: Tensors
    centre: Floats | None = None

    def photos(self, features: Floats) -> Floats:
        return uncentred(unit(features), self.space["space.mean"])

    def names(self, semantics: Floats) -> Floats:
        """A row of zeros, for a class without a name, stays so."""
        return uncentred(unit(semantics), self.space["space.semantic_mean"]) * semantics.any(axis=1, keepdims=True)

    def levels(self, names: Floats, centres: Floats) -> tuple[Array, Array]:
        """Each name's cosine to its own class's photos, and to the gallery's photos at large."""
        usual = self.space["space.mean"] + (0 if self.centre is None else REACH * self.centre)
        return (names * self.photos(centres)).sum(axis=1), np.einsum("nd,d->n", names, usual)


def fit_names(pairing: Pairing, semantics: Floats, centres: Floats, wholes: Sequence[Floats]) -> Fit:
    """From the classes that have both a name and photos. Trust is earned by telling those photos apart."""
    names, owners = pairing.names(semantics), np.repeat(np.arange(len(wholes)), list(map(len, wholes)))
    cosines = similarities(pairing.photos(np.concatenate(wholes)), names)
    right = cosines.argmax(axis=1) == owners
    wrong = np.count_nonzero(~right | (cosines.max(axis=1) < np.mean(PICTURED)))  # or right only by luck
    spared = min(1, ERROR_RATE * len(owners))  # one odd photo is no proof against the names
    anchoring = float(np.clip((wrong - spared) / (ERROR_RATE * len(owners) + spared), 0, 1))
    trust = min(_above_chance(float(right.mean()), len(names)) / ABOVE_CHANCE, 1)

    own, usual = pairing.levels(names, centres)
    gaps = np.maximum(own - usual, 1e-6)  # as weights, they pass over the names that say nothing
    reached, gap = (float(np.average(values, weights=gaps)) for values in (own, gaps))
    trust *= float(np.interp(reached, PICTURED, (0, 1)))
    level = NAME_LEVEL + trust * len(own) / (len(own) + 2) * (reached - NAME_LEVEL)
    return Fit(trust, anchoring, level, gap, float(cosines.mean()))


def _above_chance(right: float, n_classes: int) -> float:
    """From 0 at chance to 1 where all are right."""
    return max(right * n_classes - 1, 0) / (n_classes - 1) if n_classes > 1 else 1.0


def emphasis(fit: Fit) -> float:
    """How many times their usual weight the names have."""
    return fit.trust * (1 + (FLAWLESS_WEIGHT - 1) * (fit.trust * (1 - fit.anchoring)) ** 2)


def name_terms(
    pairing: Pairing, fit: Fit, semantics: Floats, centres: Floats, weights: Array
) -> tuple[Floats, Array, Array]:
    """For classes with photos: each one's name, and two (n, 2) arrays of a weight for its cosine and a constant.

    The first ranks the classes. The second takes its place once the best class is known, to tell strangers by.
    """
    names = pairing.names(semantics)
    own, usual = pairing.levels(names, centres)
    anchors = fit.name_level + fit.anchoring * ((own + usual + fit.name_gap) / 2 - fit.name_level)
    borne_out = np.clip((own - usual) / max(BORNE_OUT * fit.name_gap, 1e-3), 0, 1) * semantics.any(axis=1)
    full, known = weights * emphasis(fit), weights * fit.trust * borne_out
    ranking = [full * borne_out, -full * (borne_out * anchors + (1 - borne_out) * BORNE_OUT * fit.name_gap)]
    expected = fit.name_level + (1 + fit.anchoring) / 2 * (own - fit.name_level)
    return names, np.stack(ranking, axis=1), np.stack([known, -known * expected], axis=1)


def of_the_kind(cosines: Array, fit: Fit) -> Array | float:
    """What each query gains or loses by its (n_queries, n_names) cosines to the names of the classes with photos."""
    return np.asarray(KIND_WEIGHT * fit.trust * (cosines.mean(axis=1) - fit.name_mean)) if cosines.size else 0.0


def fit_pictures(pictures: Floats, wholes: Sequence[Floats]) -> Fit:
    """Without a text tower: how well what the heads make of the names tells the classes' photos apart."""
    if len(wholes) < 2:
        return Fit()
    owners = np.repeat(np.arange(len(wholes)), list(map(len, wholes)))
    right = float(np.mean(similarities(np.concatenate(wholes), pictures).argmax(axis=1) == owners))
    return Fit(trust=_above_chance(right, len(wholes)), names_mislead=right < 1 / len(wholes) + ABOVE_CHANCE / 3)
