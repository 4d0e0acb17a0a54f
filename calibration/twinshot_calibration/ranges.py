"""The range that a tensor is quantised over: min-max, percentile or entropy."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from twinshot.arrays import Array

METHODS = ("minmax", "percentile", "entropy")
PERCENTILE = 99.99
_SAMPLED = 16384
_BINS, _LEVELS = 2048, 128


@dataclass
class Seen:
    """A tensor's exact extremes, which always include zero, and a sample of its values."""

    low: float = 0.0
    high: float = 0.0
    samples: list[Array] = field(default_factory=list)

    def range(self, method: str) -> tuple[float, float]:
        if method == "minmax":
            return self.low, self.high
        sizes = np.abs(np.concatenate(self.samples))
        limit = float(np.percentile(sizes, PERCENTILE)) if method == "percentile" else entropy_limit(sizes)
        return (max(self.low, -limit), min(self.high, limit)) if limit > 0 else (self.low, self.high)


def gather(values: Iterable[tuple[str, Array]]) -> dict[str, Seen]:
    generator = np.random.default_rng(0)
    seen: dict[str, Seen] = {}
    for name, value in values:
        entry, flat = seen.setdefault(name, Seen()), value.ravel()
        entry.low, entry.high = min(entry.low, float(flat.min())), max(entry.high, float(flat.max()))
        entry.samples.append(flat if len(flat) <= _SAMPLED else flat[generator.integers(len(flat), size=_SAMPLED)])
    return seen


def entropy_limit(sizes: Array) -> float:
    """The clipping point whose quantised histogram is nearest, by KL divergence, to the clipped one (Migacz 2017)."""
    if not sizes.any():
        return 0.0
    counts, edges = np.histogram(sizes, _BINS, (0, float(sizes.max())))
    counts[0] = counts[1]  # the spike that a ReLU leaves at zero survives any scale, and would drown the rest

    def divergence(end: int) -> float:
        kept = counts[:end].astype(np.float64)
        clipped = kept.copy()
        clipped[-1] += counts[end:].sum()
        level, filled = np.arange(end) * _LEVELS // end, clipped > 0
        if not kept.any():
            return np.inf
        spread = np.bincount(level, kept) / np.maximum(np.bincount(level, filled), 1)
        first, second = clipped[filled], np.maximum(spread[level][filled], 1e-3)
        first, second = first / first.sum(), second / second.sum()
        return float((first * np.log(first / second)).sum())

    # Few samples make any coarse histogram look exact, so nothing below the 99.9th percentile is considered.
    least = max(_LEVELS, int(np.searchsorted(edges, np.percentile(sizes, 99.9))))
    return float(edges[min(range(_BINS, min(least, _BINS) - 1, -16), key=divergence)])
