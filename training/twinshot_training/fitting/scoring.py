"""Fitting the constants of `Scoring` on galleries of validation classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional

from twinshot.arrays import Array, Progress
from twinshot.bundle.scoring import CLASS_RANGE, Scoring, closeness
from twinshot.encoders.embeddings import Embeddings
from twinshot.encoders.support import centre_of
from twinshot.search.metric import MIN_CLASSES, Metric, fit_metric, search_vectors
from twinshot.search.neighbours import nearest_mean
from twinshot_training.checkpoints.checkpoint import CheckpointSpec
from twinshot_training.fitting.validation import WAY, Enrolled, Pool

TAILS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.9)
STRANGERS = 0.01
"""The share of queries that confidences expect to be strangers."""
UNLIKE = 0.6
"""The share of pairs of classes from different domains, the least alike, that are clear strangers to each other."""
FALSE_ACCEPT = 0.03
"""The share of clear strangers that the default threshold lets into a small gallery."""
TEXT_ONLY_COST = 0.02
"""The recall that classes with a photo may lose, in any domain, where two of five classes have only a name."""
LOOK_ALIKE_TAIL = 0.01
_QUERIES = 100
_SHIFTS = np.arange(0, 5, 0.1)
_PRIOR = (15.0, -3.0)

UNFITTED = Scoring((1,), _PRIOR[:1], _PRIOR[1:], 0.0, (0.5,), (0.0,), 1.0)
PAIRED = Scoring(
    photos=(0, 1, 2, 5),
    scales=(0.0, 12.0, 12.0, 12.5),
    offsets=(9.0, 3.3, 2.2, 1.3),
    threshold=5.0,
    tails=(0.0005, 0.05, 0.9),
    near=(13.0, 7.5, 0.5),
    look_alike=0.6,
    names=(100.0, 120.0, 80.0, 50.0),
)
"""For a model with its own text tower, whose heads may have seen no photo. Each gallery fits the rest."""


@dataclass(frozen=True)
class _Trial:
    """One gallery's (n_queries, n_classes) cosines to its own classes' queries and to both kinds of strangers.

    `kinship` is, for each entry of `clear`, the cosine between the centres of the two classes.
    """

    n_photos: Array
    truth: Array
    known: Array
    near: Array
    clear: Array
    kinship: Array
    between_centres: Array


def _trial(pool: Pool, number: int, *, adapted: bool) -> _Trial:
    """Galleries are small or large, and their classes have the same number of photos or a mix."""
    generator = pool.generator
    domain = generator.permutation(pool.domains[number % len(pool.domains)]).tolist()
    way = max(MIN_CLASSES, min(WAY if generator.random() < 0.6 else len(domain) * 3 // 4, len(domain) - 1))
    members, others = domain[:way], domain[way:]
    counts = generator.choice(pool.kinds, way if generator.random() < 0.5 else 1) * np.ones(way, int)
    if adapted:
        counts[:MIN_CLASSES] = np.maximum(counts[:MIN_CLASSES], 1)
    gallery = [pool.draw(at, count) for at, count in zip(members, counts, strict=True)]
    metric = _metric(gallery) if adapted else None

    def ask(classes: list[int]) -> tuple[Array, Array]:
        slots = generator.integers(len(classes), size=_QUERIES)
        rows = Embeddings.concatenate(
            pool.queries[classes[slot]][[generator.integers(len(pool.queries[classes[slot]]))]] for slot in slots
        )
        return slots, _cosines(pool, gallery, rows, metric)

    truth, known = ask(members)
    # With no class to spare, each class's strangers are the queries of the others.
    near = ask(others)[1] if others else np.stack([np.resize(known[truth != n, n], _QUERIES) for n in range(way)], 1)
    elsewhere = [at for group in pool.domains for at in group if at not in domain]
    strangers = elsewhere or others
    slots, clear = ask(strangers) if strangers else (None, near)
    kinship = pool.centres[strangers][slots] @ pool.centres[members].T if strangers else np.zeros_like(near)
    centres = search_vectors(Embeddings.concatenate(centre_of(one.rows) for one in gallery), metric)
    n_photos = np.array([len(one.support.photos) for one in gallery])
    between = (centres @ centres.T)[np.triu_indices(way, 1)]
    return _Trial(n_photos, truth, known, near, clear, kinship, between)


def _fit_lines(trials: list[_Trial], knots: list[int]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Maximum likelihood, drawn weakly towards a prior so that classes which never err still give finite lines."""
    prior = torch.tensor(_PRIOR, dtype=torch.float64)[:, None]
    lines = prior.repeat(1, len(knots)).requires_grad_()
    blends = [torch.tensor(np.stack([np.interp(t.n_photos, knots, row) for row in np.eye(len(knots))])) for t in trials]
    inputs = [torch.tensor(closeness(np.concatenate([t.known, t.near, t.clear])), dtype=torch.float64) for t in trials]
    optimiser = torch.optim.LBFGS([lines], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        total = 1e-5 * ((lines - prior) ** 2).sum()
        for trial, blend, close in zip(trials, blends, inputs, strict=True):
            scale, offset = lines @ blend
            logs = functional.pad(scale * close + offset, (0, 1), value=float(np.log(len(scale)))).log_softmax(dim=1)
            known, strangers = logs[np.arange(_QUERIES), trial.truth].mean(), logs[_QUERIES:, -1].mean()
            total = total - ((1 - STRANGERS) * known + STRANGERS * strangers) / len(trials)
        total.backward()
        return total

    optimiser.step(loss)
    return _rounded(lines[0].detach().clamp(min=1).numpy()), _rounded(lines[1].detach().numpy())


def _rein_in_names(pool: Pool, lines: Scoring, galleries: int, *, adapted: bool) -> Scoring:
    """Lower the score of a class without photos until it costs the others no more than TEXT_ONLY_COST."""
    by_domain: dict[int, list[tuple[Array, Array, Array, float]]] = {}
    for number in range(galleries):
        members = pool.generator.permutation(pool.domains[number % len(pool.domains)])[:WAY]
        named = max(1, len(members) * 2 // WAY)
        counts = (np.arange(len(members)) >= named).astype(int)
        pictured = [pool.draw(at, 1) for at in members]
        mixed = [pool.draw(at, 0) for at in members[:named]] + pictured[named:]
        queries = Embeddings.concatenate(pool.queries[at] for at in members[named:])
        truth = np.repeat(np.flatnonzero(counts), [len(pool.queries[at]) for at in members[named:]])
        metric = _metric(mixed) if adapted and counts.sum() >= MIN_CLASSES else None
        before, after = (_cosines(pool, gallery, queries, metric) for gallery in (pictured, mixed))
        episode = (lines.scores(after, counts), 1 - counts, truth, float(np.mean(before.argmax(axis=1) == truth)))
        by_domain.setdefault(number % len(pool.domains), []).append(episode)

    def cost(shift: float) -> float:
        return max(
            float(
                np.mean(
                    [recall - np.mean((s - shift * named).argmax(axis=1) == truth) for s, named, truth, recall in group]
                )
            )
            for group in by_domain.values()
        )

    shift = next((float(shift) for shift in _SHIFTS if cost(shift) <= TEXT_ONLY_COST), float(_SHIFTS[-1]))
    return replace(lines, offsets=(round(lines.offsets[0] - shift, 3), *lines.offsets[1:]))


def _metric(gallery: list[Enrolled]) -> Metric:
    return fit_metric([one.support.photos for one in gallery if one.support.photos], whitened=True)


def _cosines(pool: Pool, gallery: list[Enrolled], queries: Embeddings, metric: Metric | None) -> Array:
    points = search_vectors(queries, metric)
    return np.stack([nearest_mean(search_vectors(one.rows, metric), points, pool.k) for one in gallery], axis=1)


def _rounded(values: Array) -> tuple[float, ...]:
    return tuple(round(float(value), 3) for value in values)


def fit_scoring(pool: Pool, galleries: int, progress: Progress, *, adapted: bool) -> Scoring:
    trials = []
    for number in range(galleries):
        trials.append(_trial(pool, number, adapted=adapted))
        progress(f"Calibrating {'adapted ' if adapted else ''}scores", number + 1, galleries)
    lines = Scoring(tuple(pool.kinds), *_fit_lines(trials, pool.kinds), 0.0, (), (), 0.0)
    if 0 in pool.kinds:
        lines = _rein_in_names(pool, lines, galleries, adapted=adapted)

    def reached(scores: list[Array], tails: Sequence[float]) -> tuple[float, ...]:
        return _rounded(np.quantile(np.concatenate(scores, axis=None), 1 - np.array(tails)))

    unlike = np.quantile(np.concatenate([trial.kinship for trial in trials], axis=None), UNLIKE)
    clear = [lines.scores(trial.clear, trial.n_photos)[trial.kinship <= unlike] for trial in trials]
    (threshold,) = reached(clear, [FALSE_ACCEPT / CLASS_RANGE[0]])
    near = reached([lines.scores(trial.near, trial.n_photos) for trial in trials], TAILS)
    pictured = [t.between_centres for t in trials if t.n_photos.all()] or [t.between_centres for t in trials]
    look_alike = round(float(np.quantile(np.concatenate(pictured), 1 - LOOK_ALIKE_TAIL)), 3)
    return replace(lines, threshold=threshold, tails=TAILS, near=near, look_alike=look_alike)


def with_scoring(spec: CheckpointSpec, pool: Pool, progress: Progress) -> CheckpointSpec:
    """The spec with its validation results and both sets of constants."""
    galleries = min(600, 10 * len(pool.queries))
    return replace(
        spec,
        validation=pool.accuracies(),
        scoring=fit_scoring(pool, galleries, progress, adapted=False),
        adapted_scoring=fit_scoring(pool, galleries // 4, progress, adapted=True),
    )
