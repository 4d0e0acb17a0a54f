"""Playing episodes with the recipes, index and rejection that a gallery uses, on features embedded once."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from twinshot.arrays import Array, Floats, Progress, Tensors, no_progress, similarities, unit
from twinshot.classify.model import Model
from twinshot.classify.second_look import doubtful, has_detail, reconsidered
from twinshot.datasets.tables import Table
from twinshot.encoders.embedder import projected
from twinshot.encoders.embeddings import EmbeddedPhoto, Embeddings, whole_views
from twinshot.encoders.semantics import describe
from twinshot.encoders.support import Support
from twinshot.errors import InputError
from twinshot.images.photos import upright_size
from twinshot.search.fitting import Sample, semantics_of
from twinshot.search.index import Fitted, Index, Ranking
from twinshot.search.threshold import Goal, Rejection, Threshold, refuse_too_few
from twinshot_evaluation.data.feature_cache import FeatureCache
from twinshot_evaluation.data.feature_files import FeatureFiles
from twinshot_evaluation.dcvae import DcvaeTrials
from twinshot_evaluation.episodes import Episode, Plan
from twinshot_evaluation.outcomes import ALL_PHOTOS, CENTRED, CENTROID, Outcome, Scored
from twinshot_evaluation.trials import Trials
from twinshot_evaluation.trinet import TriNetTrials

log = logging.getLogger("twinshot")


TRIALS: dict[str, type[Trials]] = {"dcvae": DcvaeTrials, "trinet": TriNetTrials, "trinet-name": TriNetTrials}


def play_episodes(
    model: Model,
    plan: Plan,
    episodes: list[Episode],
    table: Table | None = None,
    rejects: Sequence[Path] = (),
    progress: Progress = no_progress,
    ready_made: FeatureFiles | None = None,
) -> list[Outcome]:
    runner = _Runner(model, plan, episodes, table, rejects, progress, ready_made)
    outcomes = []
    for done, episode in enumerate(episodes, 1):
        outcomes.append(runner.play(episode))
        progress("Playing episodes", done, len(episodes))
    return outcomes


def centred_centroid(classes: Sequence[Floats], queries: Floats, space: Tensors) -> Array:
    """The cosine nearest class mean of a backbone's outputs, once the base classes' mean is taken from them."""

    def centred(features: Floats) -> Floats:
        return unit(unit(features) - space["space.mean"])

    means = unit(np.stack([centred(features).mean(axis=0) for features in classes]))
    return similarities(centred(queries), means).argmax(axis=1)


class _Runner:
    def __init__(
        self,
        model: Model,
        plan: Plan,
        episodes: list[Episode],
        table: Table | None,
        rejects: Sequence[Path],
        progress: Progress,
        ready_made: FeatureFiles | None,
    ) -> None:
        self._model, self._plan = model, plan
        self._trials = TRIALS.get(model.spec.method, Trials)(model, plan)
        labels = sorted({label for episode in episodes for label in episode.labels})
        self._semantics = self._understand(labels, table)
        enrolled = [path for episode in episodes for paths in episode.supports for path in paths]
        asked = [path for episode in episodes for path in episode.queries]
        features = ready_made or FeatureCache.of(model)
        self._outputs = self._trials.outputs = features.get([*enrolled, *asked, *rejects], enrolled, progress)
        self._closer = features.closer() if isinstance(features, FeatureCache) else None
        self._detailed = cache(self._has_detail)
        self._closer_features: dict[Path, Floats] = {}
        self._views = {path: projected(outputs, model.bundle.space) for path, outputs in self._outputs.items()}
        self._rejects = self._whole_views(rejects).as_stored()
        self._pictured = cache(lambda label: model.augmenter.picture(self._semantics[label]))
        self._class_rows = lru_cache(maxsize=4096)(self._enroll)  # our recipes see one class at a time
        self._substitutes = lru_cache(maxsize=1024)(lambda *pair: self._trials.substitutes(self._support(*pair)))

    def _understand(self, labels: list[str], table: Table | None) -> dict[str, Floats | None]:
        plan, spec = self._plan, self._model.spec.semantics
        if plan.names == "none" or not self._model.augmenter.reads_semantics:
            return dict.fromkeys(labels)
        semantics, warnings = {}, []
        for number, label in enumerate(labels):
            name = f"SKU-{1000 + 37 * number}" if plan.names == "meaningless" else label
            description = (describe(table, label, spec) if table else None) or name
            semantics[label], warning = self._model.understand(
                label, description, min(plan.shots) * (not plan.text_only)
            )
            if semantics[label] is None and not min(plan.shots) * (not plan.text_only) and plan.recipe != "fast":
                raise InputError(warning)
            warnings += [warning] if warning else []
        if warnings:
            log.warning("%s%s", warnings[0], f" {len(warnings) - 1} more classes are like it." * (len(warnings) > 1))
        return semantics

    def _whole_views(self, paths: Sequence[Path]) -> Embeddings:
        return Embeddings.concatenate((self._views[path][:1] for path in paths), self._model.spec.dim)

    def _support(self, label: str, paths: Sequence[Path]) -> Support:
        photos = [EmbeddedPhoto(self._views[path].as_stored(), self._trials.from_photo(path)) for path in paths]
        return Support(photos, self._semantics[label])

    def _enroll(self, label: str, paths: tuple[Path, ...]) -> Embeddings:
        support, augmenter = self._support(label, paths), self._model.augmenter
        if self._plan.recipe == "joint":
            return support.rows(augmenter.synthesise_with_base_classes(support))
        return support.rows(augmenter.synthesise(support))

    def play(self, episode: Episode) -> Outcome:
        plan, queries = self._plan, self._whole_views(episode.queries)
        given = [[] if slot < plan.text_only else paths for slot, paths in enumerate(episode.supports)]
        best, scored, ablations = self._answer(episode, given, queries)
        rivals, centroid_scores = {}, None
        if min(plan.shots):
            *groups, asked = (
                np.stack([self._outputs[path].features[0] for path in paths])
                for paths in (*episode.supports, episode.queries)
            )
            cosines = similarities(unit(asked), unit(np.stack([group.mean(axis=0) for group in groups])))
            rivals[CENTROID], centroid_scores = cosines.argmax(axis=1), cosines.max(axis=1)
            rivals[CENTRED] = centred_centroid(groups, asked, self._model.bundle.space)
        if plan.text_only:
            rivals[ALL_PHOTOS] = self._answer(episode, episode.supports, queries)[0]
        return Outcome(episode, best, scored, rivals | ablations, centroid_scores)

    def _answer(
        self, episode: Episode, given: list[list[Path]], queries: Embeddings
    ) -> tuple[Array, Scored | None, dict[str, Array]]:
        names = episode.labels[1:] + episode.labels[:1] if self._plan.names == "misleading" else episode.labels
        classes = list(zip(names, map(tuple, given), strict=True))
        supports = [self._support(*pair) for pair in classes]
        voted, ablations = self._trials.answers(supports, given, queries)
        if voted is not None:
            return voted, None, ablations

        named = [Support(one.photos, self._pictured(name)) for one, name in zip(supports, names, strict=True)]
        index, threshold = self._gallery(named, [self._class_rows(*pair) for pair in classes])
        substitutes = [self._substitutes(*pair) for pair in classes]
        for name in substitutes[0]:
            other = self._with_synthetic(index, named, [own[name] for own in substitutes])
            ablations[name] = self._judged(other, threshold.value, episode.queries, queries)[1].classes[:, 0]
        accepted, ranking = self._judged(index, threshold.value, episode.queries, queries)
        best, scores = ranking.classes[:, 0], ranking.scores[:, 0]
        impostors = np.where(best == episode.truth, ranking.scores[:, -1], scores)
        foretold = threshold.kept.estimate if threshold.kept else None
        return best, Scored(scores, ranking.confidences[:, 0], accepted, impostors, foretold), ablations

    def _judged(
        self, index: Index, threshold: float, paths: Sequence[Path], queries: Embeddings
    ) -> tuple[Array, Ranking]:
        """With the second look that `classify` takes at a doubtful photo."""
        ranking = index.search(queries, top=2)
        again = {at: paths[at] for at in np.flatnonzero(doubtful(ranking)).tolist() if self._detailed(paths[at])}
        if self._closer and (missing := [path for path in again.values() if path not in self._closer_features]):
            for path, outputs in self._closer.get(missing).items():
                self._closer_features[path] = projected(outputs, self._model.bundle.space).features[0]
        seen = {at: self._closer_features[path] for at, path in again.items()}
        return Rejection(index, threshold, self._rejects).judge(queries, reconsidered(index, queries, ranking, seen))

    def _has_detail(self, path: Path) -> bool:
        """Ready-made features have no photo to look at again."""
        return self._closer is not None and has_detail(upright_size(path)[0], self._model.spec.preprocessing)

    def _with_synthetic(self, index: Index, supports: list[Support], synthetic: list[Floats]) -> Index:
        """The gallery of `index` with other synthetic features."""
        spec, fit = self._model.spec, index.fitted.fit
        fitted = replace(index.fitted, fit=fit if len(synthetic[0]) else replace(fit, names_mislead=False))
        rows = [support.rows(own) for support, own in zip(supports, synthetic, strict=True)]
        semantics = semantics_of(supports, spec.dim) if spec.semantics.paired else None
        return Index.of(spec, index.metric, rows, index.n_photos.tolist(), fitted, semantics)

    def _gallery(self, supports: list[Support], rows: list[Embeddings]) -> tuple[Index, Threshold]:
        """The index and the threshold of a new gallery that has enrolled these classes."""
        spec, space, counts = self._model.spec, self._model.bundle.space, [len(one.photos) for one in supports]
        goal = Goal(self._plan.keep, self._plan.false_accept)
        if goal.keep is not None:
            refuse_too_few(counts)
        sample = Sample(spec, space, np.flatnonzero(counts).tolist(), supports.__getitem__)
        found = sample.fit(adapt=self._plan.adapt, insist=self._plan.recipe == "joint")
        semantics = semantics_of(supports, spec.dim) if spec.semantics.paired else None
        fitted = Fitted(found.fit, space, lambda at: whole_views(supports[at].photos))
        index = Index.of(spec, found.metric, rows, counts, fitted, semantics)
        return index, sample.calibrate(index, found.held, goal, self._rejects)
