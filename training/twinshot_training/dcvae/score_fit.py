"""Fitting the constants of `Scoring` on galleries of validation classes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from twinshot.arrays import Array, Progress
from twinshot.index import centre_of, nearest_mean
from twinshot.metric import MIN_CLASSES, fit_metric, place
from twinshot.scoring import Scoring, closeness
from twinshot_training.dcvae.validation import WAY, Pool

TAILS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.9)
STRANGERS = 0.03
"""The share of queries that confidences expect to be strangers."""
LOOK_ALIKE_TAIL = 0.01
_QUERIES = 100
_PRIOR = (15.0, -3.0)

UNFITTED = Scoring((1,), _PRIOR[:1], _PRIOR[1:], (0.5,), (0.0,), (0.0,), 1.0)


@dataclass(frozen=True)
class _Trial:
    """One gallery's (n_queries, n_classes) cosines to its own classes' queries and to both kinds of strangers."""

    n_photos: Array
    truth: Array
    known: Array
    near: Array
    clear: Array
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
    metric = fit_metric([one.support.shots for one in gallery]) if adapted else None
    placed = [place(one.rows, metric) for one in gallery]

    def ask(classes: list[int]) -> tuple[Array, Array]:
        slots = generator.integers(len(classes), size=_QUERIES)
        rows = np.stack(
            [pool.queries[classes[slot]][generator.integers(len(pool.queries[classes[slot]]))] for slot in slots]
        )
        points = place(rows, metric)
        return slots, np.stack([nearest_mean(rows, points, pool.k) for rows in placed], axis=1)

    truth, known = ask(members)
    # With no class to spare, each class's strangers are the queries of the others.
    near = ask(others)[1] if others else np.stack([np.resize(known[truth != n, n], _QUERIES) for n in range(way)], 1)
    elsewhere = [at for group in pool.domains for at in group if at not in domain]
    centres = place(np.stack([centre_of(one.rows) for one in gallery]), metric)
    n_photos = np.array([len(one.support.shots) for one in gallery])
    between = (centres @ centres.T)[np.triu_indices(way, 1)]
    return _Trial(n_photos, truth, known, near, ask(elsewhere)[1] if elsewhere else near, between)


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


def _rounded(values: Array) -> tuple[float, ...]:
    return tuple(round(float(value), 3) for value in values)


def fit_scoring(pool: Pool, galleries: int, progress: Progress, *, adapted: bool) -> Scoring:
    trials = []
    for number in range(galleries):
        trials.append(_trial(pool, number, adapted=adapted))
        progress(f"Calibrating {'adapted ' if adapted else ''}scores", number + 1, galleries)
    lines = Scoring(tuple(pool.kinds), *_fit_lines(trials, pool.kinds), (), (), (), 0.0)

    def tails(cosines: list[Array]) -> tuple[float, ...]:
        scores = [lines.scores(block, trial.n_photos).ravel() for block, trial in zip(cosines, trials, strict=True)]
        return _rounded(np.quantile(np.concatenate(scores), 1 - np.array(TAILS)))

    clear, near = tails([trial.clear for trial in trials]), tails([trial.near for trial in trials])
    pictured = [t.between_centres for t in trials if t.n_photos.all()] or [t.between_centres for t in trials]
    look_alike = round(float(np.quantile(np.concatenate(pictured), 1 - LOOK_ALIKE_TAIL)), 3)
    return Scoring(lines.photos, lines.scales, lines.offsets, TAILS, clear, near, look_alike)
