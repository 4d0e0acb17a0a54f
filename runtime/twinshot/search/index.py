"""The search: a shortlist of classes by their centres, then the exact kNN within each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from twinshot.arrays import Array, Floats, Tensors, similarities, unit
from twinshot.bundle.manifest import ModelSpec
from twinshot.bundle.scoring import closeness
from twinshot.encoders.embeddings import COLOUR_DIM, Embeddings
from twinshot.encoders.support import centre_of
from twinshot.search import strangers
from twinshot.search.confidence import confidences
from twinshot.search.fit import Calibration, Fit
from twinshot.search.metric import Metric, mean_cosine, search_vectors
from twinshot.search.name_only import HANDICAP, NAME_SPREAD, Teachers, choose_teachers, level_among
from twinshot.search.names import Pairing, emphasis, name_terms, of_the_kind
from twinshot.search.neighbours import Neighbours
from twinshot.search.sizes import size_odds

SHORTLIST = 32
RIVALS = 16
"""The best classes, against which a query's novelty is measured."""
UNMOVED = 4
"""Of a class's synthetic features, the first one in this many owe nothing to its name."""
NO_MATCH = -1000.0
"""The score of a class that has neither a photo nor a name that the model can picture."""
_QUERIES_AT_ONCE, _SCORES_AT_ONCE = 256, 2**20


@dataclass(frozen=True)
class Ranking:
    """(n_queries, n_ranked) arrays with each query's best class first. `classes` are positions in the index."""

    classes: Array
    scores: Array
    confidences: Array


@dataclass(frozen=True)
class Fitted:
    """A gallery's own `fit`, with the bundle's `space`, and each class's whole views and the sizes of its boxes."""

    fit: Fit = field(default_factory=Fit)
    space: Tensors = field(default_factory=dict)
    wholes: Callable[[int], Embeddings] | None = None
    sizes: Callable[[int], Sequence[float]] = lambda _: ()


class Index:
    """Holds one centre a class. A class's rows are fetched with `load(position)` when it is shortlisted."""

    def __init__(
        self, spec: ModelSpec, metric: Metric | None, load: Callable[[int], Embeddings], fitted: Fitted | None = None
    ) -> None:
        self.metric, self.fitted = metric, fitted or Fitted()
        self.scoring = spec.scoring if metric is None else spec.adapted_scoring
        self.k = spec.recipes["fast"].k
        self.centres = np.empty((0, spec.dim + COLOUR_DIM), np.float32)
        self.n_photos = np.empty(0, np.int64)
        self.neighbours = Neighbours(self._placed, self.k)
        self._load, self._n_synthetic = load, spec.recipes["fast"].n_synthetic
        self._pairing = pairing_of(spec, self.fitted.space, metric) if fitted else None
        self._plain: Array = np.empty((0, spec.dim), np.float16)
        """The centres without the metric. That of a class which matches nothing is zero."""
        self._names = np.empty((0, spec.dim if self._pairing else 0), np.float32)
        self._lines = np.empty((0, 6), np.float32)
        """Each class's scale and offset for its photos, then the two pairs of `name_terms`."""
        self._sizes: dict[int, float] = {}
        self._demands: dict[int, float] = {}
        self._taught_names = np.empty(0, np.int64)
        """The positions of the classes with both photos and a name."""
        self._foreseen = True

    @classmethod
    def of(
        cls,
        spec: ModelSpec,
        metric: Metric | None,
        classes: Sequence[Embeddings],
        n_photos: Sequence[int],
        fitted: Fitted | None = None,
        semantics: Floats | None = None,
    ) -> "Index":
        """An index of classes whose rows are in memory."""
        index = cls(spec, metric, classes.__getitem__, fitted)
        index.put(range(len(classes)), Embeddings.concatenate(map(centre_of, classes)), n_photos, semantics)
        return index

    def __len__(self) -> int:
        return len(self.centres)

    def put(
        self, positions: Sequence[int], centres: Embeddings, n_photos: Sequence[int], semantics: Floats | None = None
    ) -> None:
        """Replace classes, or add them at the positions that follow the last. No name is a row of zero `semantics`."""
        if (more := max(positions) + 1 - len(self)) > 0:
            self.centres, self._names, self._lines = (
                np.pad(rows, ((0, more), (0, 0))) for rows in (self.centres, self._names, self._lines)
            )
            self._plain = np.pad(self._plain, ((0, more), (0, 0)))
            self.n_photos = np.pad(self.n_photos, (0, more))
        matches = np.asarray(centres.features.any(axis=1))
        self.centres[positions] = search_vectors(centres, self.metric) * matches[:, None]
        self._plain[positions], self.n_photos[positions] = unit(centres.features), n_photos
        (scales, offsets), terms = self.scoring.lines(n_photos), [np.zeros((len(positions), 4))]
        if self._pairing and semantics is not None:
            weights = self.scoring.name_weights(n_photos) * matches
            self._names[positions], *terms = name_terms(
                self._pairing, self.fitted.fit, semantics, centres.features, weights
            )
        self._lines[positions] = np.column_stack([scales * matches, np.where(matches, offsets, NO_MATCH), *terms])
        self._foreseen = False
        for position in positions:
            self.neighbours.forget(position)
            self._sizes.pop(position, None)
            self._demands.pop(position, None)

    def calibrate(self, calibration: Calibration) -> None:
        self.fitted = replace(self.fitted, fit=replace(self.fitted.fit, calibration=calibration))
        self._foreseen = False

    def search(
        self,
        queries: Embeddings,
        top: int = 1,
        *,
        without: Array | None = None,
        sizes: Array | None = None,
        best: Array | None = None,
    ) -> Ranking:
        """Rank the classes for each query, as if the class at its position in `without` were not there.

        `sizes` are those of the queries' boxes, with NaN for a query that has none. `best` gives each query's best
        score, where that is known already.
        """
        self._foresee()
        size = min(max(SHORTLIST, top), len(self) - (without is not None))
        step = min(max(SHORTLIST, _SCORES_AT_ONCE // len(self)), _QUERIES_AT_ONCE)
        given = without, sizes, best
        ranked = [
            self._rank(queries[part], size, top, *(None if one is None else one[part] for one in given))
            for part in (slice(start, start + step) for start in range(0, len(queries), step))
        ]
        return Ranking(*map(np.concatenate, zip(*ranked, strict=True)))

    def plain_cosines(self, queries: Embeddings, positions: Array) -> Array:
        """Of each query to the centre of one class, without the metric."""
        return np.asarray((unit(queries.features) * self._plain[positions]).sum(axis=1))

    def _rank(
        self, queries: Embeddings, size: int, top: int, without: Array | None, sizes: Array | None, given: Array | None
    ) -> tuple[Array, Array, Array]:
        """Classes off the shortlist keep their centre's score, which still counts in the confidences.

        All of a query's scores are then shifted alike, so that the best says how surely the object is known.
        """
        points, each, fit = search_vectors(queries, self.metric), np.arange(len(queries))[:, None], self.fitted.fit
        scales, offsets, weights, constants, known_weights, known_constants = np.ascontiguousarray(self._lines.T)
        named = np.zeros((len(queries), len(self)), np.float32)
        if self._pairing:
            named = similarities(self._pairing.photos(queries.features), self._names)
        others = weights * named + (offsets + constants)
        scores = scales * closeness(similarities(points, self.centres)) + others
        if without is not None:
            scores[each[:, 0], without] = -np.inf
        listed = np.sort(np.argpartition(-scores, size - 1)[:, :size])
        by_photos = scales[listed] * closeness(self.neighbours.nearest_means(points, listed))
        scores[each, listed] = exact = by_photos + others[each, listed] + self._by_size(listed, sizes)
        order = np.argsort(-exact, kind="stable")
        ranked = listed[each, order]
        first, best = ranked[:, 0], ranked[:, :top]

        known = by_photos[each[:, 0], order[:, 0]] + offsets[first]
        novel = strangers.novelty(points, self.centres[ranked[:, :RIVALS]])
        plain = self.plain_cosines(queries, first)
        lost = scales[first] * strangers.penalty(novel, self._demanded(first), plain, fit.unrelated)
        lost -= of_the_kind(named[:, self._taught_names], fit)
        pictured = self.n_photos[first] > 0
        known = np.where(pictured, known - lost, np.where(self._is_foreseen(first), 0, known))
        known += known_weights[first] * named[each[:, 0], first] + known_constants[first]
        scores += ((known if given is None else given) - scores[each[:, 0], first])[:, None]
        return best, scores[each, best], confidences(scores, fit.calibration, best)

    def _is_foreseen(self, positions: Array) -> Array:
        """Whether a class has only a name, which a text tower can compare with a photo."""
        return np.asarray((self.n_photos[positions] == 0) & self._plain[positions].any(axis=1) & bool(self._pairing))

    def _foresee(self) -> None:
        """Give the classes without photos their centres and lines, which depend on all the other classes."""
        if self._foreseen or self._pairing is None:
            return
        fit, bare = self.fitted.fit, np.flatnonzero(self.n_photos == 0)
        bare = bare[self._is_foreseen(bare)]
        known = fit.calibration.spread / NAME_SPREAD
        (scale, offset), weight = self.scoring.lines([1])[:, 0], self.scoring.name_weights([1])[0]
        weight *= max(emphasis(fit), 1)
        level = fit.name_level if self.n_photos.any() else level_among(len(bare))
        anchors, self.centres[bare] = np.full(len(bare), level), 0
        self._taught_names = np.flatnonzero((self.n_photos > 0) & self._names.any(axis=1))
        if len(bare) and len(self._taught_names):
            at = choose_teachers(self._names, self._taught_names)
            teachers = Teachers(self._names[at], self._pairing.photos(self._plain[at]), self.centres[at])
            anchors = teachers.anchors(self._names[bare], fit)
            self.centres[bare] = teachers.foresee(self._names[bare])
        self._lines[bare] = scale, offset, weight, 0, known, fit.calibration.known - known * level
        self._lines[bare, 3] = -weight * anchors - HANDICAP
        for position in bare.tolist():
            self.neighbours.forget(position)
        self._foreseen = True

    def _placed(self, position: int) -> Floats:
        if self._is_foreseen(np.array([position]))[0]:
            return self.centres[position, None].copy()
        rows = self._load(position)
        if self.fitted.fit.names_mislead and self.n_photos[position]:
            rows = rows[: len(rows) - self._n_synthetic + self._n_synthetic // UNMOVED]
        return search_vectors(rows, self.metric)

    def _demanded(self, positions: Array) -> Array:
        usual, wholes = self.fitted.fit.tightness, self.fitted.wholes
        for position in set(positions.tolist()) - self._demands.keys():
            self._demands[position] = 0.0
            if (count := int(self.n_photos[position])) > 1 and usual is not None and wholes is not None:
                own = mean_cosine(search_vectors(wholes(position), self.metric))
                self._demands[position] = strangers.demand(own, usual, count)
        return np.array([self._demands[position] for position in positions.tolist()], np.float32)

    def _by_size(self, listed: Array, sizes: Array | None) -> Array | float:
        """What each listed class's score loses because its boxes are of another size than the query's."""
        fit = self.fitted.fit
        if sizes is None or fit.size_spread is None:
            return 0.0
        for position in set(listed.ravel().tolist()) - self._sizes.keys():
            own = self.fitted.sizes(position)
            self._sizes[position] = float(np.median(own)) if own else np.nan
        usual = np.array([[self._sizes[position] for position in row] for row in listed.tolist()])
        return np.asarray(size_odds(sizes, usual, fit.size_spread) / fit.calibration.sharpness)


def pairing_of(spec: ModelSpec, space: Tensors, metric: Metric | None) -> Pairing | None:
    return Pairing(space, None if metric is None else metric.centre.features[0]) if spec.semantics.paired else None
