"""Measure DCVAE at two jobs, beside a gallery's closed forms and beside neither. The bundle needs a text tower.

Every class of ENROL is taught its first photo. The first job is the spread of such a class, for the metric and for the
threshold. The second is the centre of a class with a name alone, which every third class then becomes.
"""

import argparse
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from twinshot import RuntimeOptions
from twinshot.arrays import Array, Floats, unit
from twinshot.bundle.folder import Bundle
from twinshot.classify.model import Model
from twinshot.datasets.folders import Finder
from twinshot.encoders.embedder import projected
from twinshot.encoders.embeddings import EmbeddedPhoto, Embeddings
from twinshot.encoders.support import Support
from twinshot.search import metric as metrics
from twinshot.search.fitting import Sample, semantics_of
from twinshot.search.index import Fitted, Index
from twinshot.search.metric import Metric, search_vectors
from twinshot.search.threshold import Goal
from twinshot_evaluation.data.feature_cache import FeatureCache
from twinshot_evaluation.outcomes import interval

fit_metric = partial(metrics.fit_metric, whitened=False)
IMAGINED, IMAGINED_WEIGHT = 4, 0.5
"""The synthetic features of a class that join the metric's covariance, and what each counts beside a crop."""
TWIN_WEIGHT = 0.3
"""Of the semantic twin, beside the closed form's centre."""
LOSS = 0.01
"""Of recall, which the classes with a photo may suffer from those without."""


class Trial:
    def __init__(self, model: Model, enrol: Path, asked: Path) -> None:
        self.model, taught, queries = model, Finder().classes(enrol), Finder().classes(asked)
        firsts = [paths[0] for paths in taught.values()]
        paths = [path for label in taught for path in queries[label]]
        outputs = FeatureCache.of(model).get([*firsts, *paths], firsts)
        views = {path: projected(own, model.bundle.space) for path, own in outputs.items()}
        self.classes = [
            Support([EmbeddedPhoto(views[path].as_stored())], model.understand(label, label, 1)[0])
            for label, path in zip(taught, firsts, strict=True)
        ]
        self.synthetic = [model.augmenter.synthesise(one) for one in self.classes]
        self.queries = Embeddings.concatenate(views[path][:1] for path in paths)
        self.truth = np.repeat(np.arange(len(taught)), [len(queries[label]) for label in taught])

    def gallery(self, classes: list[Support], made: list[Floats], metric: Metric) -> tuple[Index, float]:
        spec, space, counts = self.model.spec, self.model.bundle.space, [len(one.photos) for one in classes]
        sample = Sample(spec, space, np.flatnonzero(counts).tolist(), classes.__getitem__)
        found, rows = sample.fit(fixed=metric), [one.rows(own) for one, own in zip(classes, made, strict=True)]
        index = Index.of(spec, metric, rows, counts, Fitted(found.fit, space), semantics_of(classes, spec.dim))
        return index, sample.calibrate(index, found.held, Goal(), self.queries[:0]).value

    def hits(self, index: Index) -> Array:
        return np.asarray(index.search(self.queries).classes[:, 0] == self.truth, float)

    def spread(self) -> None:
        crops, none = fit_metric([one.photos for one in self.classes]), [own[:0] for own in self.synthetic]
        imagined = []
        for number, (one, own) in enumerate(zip(self.classes, self.synthetic, strict=True)):
            some = np.roll(own, 2 * IMAGINED * number + number // 2 % 2, axis=0)[: 2 * IMAGINED : 2]
            rows = one.prototype + IMAGINED_WEIGHT * (some - some.mean(axis=0))
            colours = one.photos[0].views.colours.mean(axis=0, keepdims=True).repeat(IMAGINED, axis=0)
            imagined.append([*one.photos, EmbeddedPhoto(Embeddings(rows, colours))])
        shipped, threshold = self.gallery(self.classes, self.synthetic, crops)
        hits = {
            "off": self.hits(self.gallery(self.classes, none, replace(crops, directions=crops.directions[:0]))[0]),
            "closed form": self.hits(self.gallery(self.classes, none, crops)[0]),
            "synthetic features searched": self.hits(shipped),
            "and in the metric": self.hits(
                self.gallery(self.classes, self.synthetic, replace(fit_metric(imagined), centre=crops.centre))[0]
            ),
        }
        show("Accuracy from one photo", hits)
        rows = Embeddings.concatenate(
            one.rows(own)[-len(own) :] for one, own in zip(self.classes, self.synthetic, strict=True)
        )
        bare = self.gallery(self.classes, none, crops)[0]
        scores, own_threshold = shipped.search(self.queries).scores, np.quantile(bare.search(rows).scores, 0.05)
        say(f"Kept: {np.mean(scores > threshold):.1%}, or {np.mean(scores > own_threshold):.1%} by synthetic queries")
        real = [self.queries.features[self.truth == at] for at in range(len(self.classes))]
        made, seen = (
            np.mean([own.var(axis=0, ddof=1).sum() ** 0.5 for own in part]) for part in (self.synthetic, real)
        )
        say(f"Spread within a class: {made:.2f} synthetic, {seen:.2f} real")

    def names(self) -> None:
        bare = np.arange(len(self.classes)) % 3 == 0
        named, pictured = bare[self.truth], ~bare[self.truth]
        everything = fit_metric([one.photos for one in self.classes])
        least = self.hits(self.gallery(self.classes, self.synthetic, everything)[0])[pictured].mean() - LOSS
        twins = [self.model.augmenter.synthesise(Support([], one.semantics)) for one in self.classes]
        classes = [Support([], one.semantics) if bare[at] else one for at, one in enumerate(self.classes)]
        made = [twins[at] if bare[at] else own for at, own in enumerate(self.synthetic)]
        metric, means = fit_metric([one.photos for one in classes if one.photos]), np.mean(twins, axis=1)
        moved = means[bare] - means[~bare].mean(axis=0) + metric.centre.features
        decoded, hits = search_vectors(Embeddings.colourless(moved), metric), {}
        for name, weights in {"off": (0, 0), "closed form": (1, 0), "DCVAE": (0, 1), "both": (1, TWIN_WEIGHT)}.items():
            index = self.gallery(classes, made, metric)[0]
            index.search(self.queries[:1])  # which foresees the centres
            index.centres[bare] = unit(weights[0] * index.centres[bare] + weights[1] * decoded)
            for position in np.flatnonzero(bare).tolist():
                index.neighbours.forget(position)
            ranking = index.search(self.queries, len(index))
            for bonus in np.arange(20, -20, -0.1):  # each gets the most that the other classes can bear
                best = (ranking.scores + bonus * bare[ranking.classes]).argmax(axis=1)
                right = ranking.classes[np.arange(len(best)), best] == self.truth
                if right[pictured].mean() >= least:
                    break
            hits[name] = right[named].astype(float)
        show("Recall by name alone", hits)


def say(line: str) -> None:
    sys.stdout.write(f"{line}\n")


def show(title: str, hits: dict[str, Array]) -> None:
    say(title)
    for name, own in hits.items():
        gap = own - hits["closed form"]
        say(f"  {name}: {100 * own.mean():.1f}, {100 * gap.mean():+.1f} +- {interval([gap]):.1f} on the closed form")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("bundle", "enrol", "queries"):
        parser.add_argument(argument, type=Path)
    given = parser.parse_args()
    trial = Trial(Model(Bundle(given.bundle), RuntimeOptions()), given.enrol, given.queries)
    trial.spread()
    trial.names()
