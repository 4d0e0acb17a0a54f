"""What a gallery fits by itself, on made-up features whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from twinshot.arrays import unit
from twinshot.bundle.manifest import Semantics
from twinshot.encoders.embeddings import COLOUR_DIM, EmbeddedPhoto, Embeddings, whole_views
from twinshot.encoders.support import Support
from twinshot.search.calibration import fit_sharpness
from twinshot.search.fitting import Sample, semantics_of
from twinshot.search.holdout import HeldOut
from twinshot.search.index import Fitted, Index
from twinshot.search.metric import SHRINKAGE, WHITE_BIN, fit_metric, worth_adapting
from twinshot.search.names import uncentred
from twinshot.search.threshold import Goal
from twinshot_evaluation.outcomes import calibration_error
from twinshot_training.fitting.scoring import PAIRED

DIM = 96
SPACE = {"space.mean": np.zeros(DIM, np.float32), "space.semantic_mean": np.zeros(DIM, np.float32)}
GREY = unit(np.ones(COLOUR_DIM))


class Shop:
    """Classes of one kind, whose photos vary most along a few directions that they all share."""

    def __init__(self, n_classes, noise=0.45):
        self.generator, self.noise = np.random.default_rng(0), noise
        self.own, self.kind, self.nuisances = self.random(n_classes), self.random(1), self.random(3)
        self.names = unit(0.35 * self.own + np.eye(DIM)[0] * 0.94)

    def random(self, count):
        return unit(self.generator.standard_normal((count, DIM)) * (np.arange(DIM) > 0))

    def photos(self, at, count):
        varied = 0.4 * self.generator.standard_normal((count, 3)) @ self.nuisances + self.noise * self.random(count)
        features = unit(self.kind + 0.5 * self.own[at] + varied)
        return [EmbeddedPhoto(Embeddings(row[None], GREY[None])) for row in features]

    def queries(self, classes, count=20):
        return whole_views(photo for at in classes for photo in self.photos(at, count)), np.repeat(classes, count)

    def classes(self, counts, names=None):
        return [Support(self.photos(at, n), None if names is None else names[at]) for at, n in enumerate(counts)]


@pytest.fixture
def fitted(model):
    paired = Semantics("text", DIM, prompts=("{}",))
    spec = replace(model.spec, dim=DIM, semantics=paired, scoring=PAIRED, adapted_scoring=PAIRED)

    def fit(classes, *, adapt=True, **aim):
        goal, counts = Goal(**aim), [len(one.photos) for one in classes]
        sample = Sample(spec, SPACE, np.flatnonzero(counts).tolist(), classes.__getitem__)
        found = sample.fit(adapt=adapt)
        rows = [one.rows(unit(one.prototype if one.photos else one.semantics)[None]) for one in classes]
        own = Fitted(found.fit, SPACE, lambda at: whole_views(classes[at].photos))
        index = Index.of(spec, found.metric, rows, counts, own, semantics_of(classes, DIM))
        return index, sample.calibrate(index, found.held, goal, Embeddings.concatenate([], DIM))

    return fit


def accuracy(index, queries, truth):
    return np.mean(index.search(queries).classes[:, 0] == truth)


def test_adapting_removes_what_varies_within_classes(fitted):
    shop = Shop(30)
    classes, asked = shop.classes([2] * 30), shop.queries(range(30))
    assert accuracy(fitted(classes)[0], *asked) > accuracy(fitted(classes, adapt=False)[0], *asked) + 0.15


@pytest.mark.parametrize("count", [3, 40])
def test_the_metric_whitens_the_shrunk_covariance_with_few_rows_or_many(count):
    photos = [one.photos for one in Shop(8).classes([count] * 8)]
    groups = [whole_views(own).matrix() * (np.arange(DIM + COLOUR_DIM) < DIM) for own in photos]
    within = np.concatenate([rows - rows.mean(axis=0) for rows in groups])
    covariance, identity = within.T @ within, np.eye(DIM + COLOUR_DIM)
    floor = SHRINKAGE * (1 + 100 / (8 * count - 8)) * np.trace(covariance) / len(identity)
    directions = fit_metric(photos, whitened=True).directions
    matrix = identity - directions.T @ directions
    np.testing.assert_allclose(matrix @ (covariance / floor + identity) @ matrix, identity, atol=0.03)


def test_a_few_unrelated_classes_are_not_adapted_to():
    shop = Shop(5)
    assert worth_adapting([one.photos for one in shop.classes([1] * 5)])
    assert not worth_adapting([[EmbeddedPhoto(Embeddings(row[None], GREY[None]))] for row in shop.own])


def test_colour_counts_most_where_its_variation_is_shown_and_not_in_studio_pictures():
    def colour(*bins):
        views = [np.eye(COLOUR_DIM, dtype=np.float32)[[bin_ or at for bin_ in bins]] for at in range(10, 16)]
        features = np.ones((len(bins), DIM), np.float32)
        return fit_metric([[EmbeddedPhoto(Embeddings(features, own))] for own in views], whitened=False)

    assert colour(None, None).colour > colour(None).colour > colour(WHITE_BIN, None).colour == 0


def test_centring_can_be_undone():
    shop = Shop(4)
    mean = 0.7 * shop.kind[0]
    np.testing.assert_allclose(uncentred(unit(shop.own - mean), mean), shop.own, atol=1e-5)


@pytest.mark.parametrize("n_classes", [5, 30])
def test_true_names_help_and_others_do_no_harm(fitted, n_classes):
    shop = Shop(n_classes)
    classes, asked = shop.classes([1] * n_classes), shop.queries(range(n_classes))

    def named(names):
        return accuracy(fitted([Support(one.photos, names[at]) for at, one in enumerate(classes)])[0], *asked)

    without = named([None] * n_classes)
    assert named(shop.names) > without + 0.05
    assert named(np.roll(shop.names, 1, axis=0)) >= without - 0.005
    assert named(unit(0.35 * shop.random(n_classes) + 0.94 * np.eye(DIM)[0])) >= without - 0.005


def test_classes_without_photos_stand_beside_those_with(fitted):
    shop = Shop(12, noise=0.3)
    index, _ = fitted(shop.classes([0] * 4 + [3] * 8, shop.names))
    assert accuracy(index, *shop.queries(range(4))) > 0.8
    assert accuracy(index, *shop.queries(range(4, 12))) > 0.8


def test_an_answer_does_not_depend_on_its_batch(fitted):
    shop = Shop(40)
    index, _ = fitted(shop.classes([0, 1, 3, 5] * 10, shop.names))
    queries, _ = shop.queries(range(40), 1)
    alone = [index.search(queries[at : at + 1], 3).scores[0] for at in range(40)]
    np.testing.assert_allclose(index.search(queries, 3).scores, alone, atol=1e-3)


def passing(index, threshold, queries):
    return np.mean(index.search(queries).scores[:, 0] > threshold.value)


@pytest.mark.parametrize("noise", [0.3, 0.6, 0.9])
@pytest.mark.parametrize("count", [2, 5, 20])
def test_the_default_keeps_known_objects_and_refuses_another_domain_and_its_shares_hold(fitted, noise, count):
    shop = Shop(40, noise)
    index, threshold = fitted(shop.classes([count] * 20))
    kept, let_in = (passing(index, threshold, shop.queries(classes)[0]) for classes in (range(20), range(20, 40)))
    assert kept > (0.85 if count == 2 else 0.9)
    for share, true in ((threshold.kept, kept), (threshold.let_in, let_in)):
        assert share.range[0] - 0.02 <= true <= share.range[1] + 0.02  # the queries are a sample too
    assert passing(index, threshold, Embeddings(shop.random(200), np.tile(GREY, (200, 1)))) <= 0.02


def test_one_photo_a_class_keeps_known_objects_and_promises_no_share(fitted):
    shop = Shop(20, noise=0.6)
    index, threshold = fitted(shop.classes([1] * 20))
    assert passing(index, threshold, shop.queries(range(20))[0]) > 0.88
    assert threshold.kept is None


def test_confidence_is_the_chance_of_being_right_where_one_query_in_ten_is_a_stranger(fitted):
    shop = Shop(60, noise=1.2)
    index, _ = fitted(shop.classes([10] * 30))
    queries, truth = shop.queries(range(60))
    ranking = index.search(queries)
    right, sure = ranking.classes[:, 0] == truth, ranking.confidences[:, 0]
    assert 0.5 < right[truth < 30].mean() < 0.99
    assert calibration_error(sure, right, truth < 30) < 0.1
    assert np.average(sure - right, weights=np.where(truth < 30, 9, 1)) < 0  # what error there is, is towards doubt
    assert np.mean(sure[truth >= 30] >= 0.8) < 0.3


def test_a_class_of_zeros_matches_nothing_even_alone(model):
    shop, nothing = Shop(3), Embeddings.colourless(np.zeros((1, DIM), np.float32))
    spec, queries = replace(model.spec, dim=DIM), shop.queries(range(3))[0]
    beside = Index.of(spec, None, [nothing, whole_views(shop.photos(0, 2))], [0, 2]).search(queries, 2)
    assert (beside.classes[:, 0] == 1).all()
    assert not beside.confidences[:, 1].any()
    assert not Index.of(spec, None, [nothing], [0]).search(queries).confidences.any()


@pytest.mark.parametrize("keep", [0.5, 0.9])
def test_a_share_to_keep_holds_for_new_photos(fitted, keep):
    shop = Shop(20)
    index, threshold = fitted(shop.classes([20] * 20), keep=keep)
    kept = np.mean(index.search(shop.queries(range(20))[0]).scores[:, 0] > threshold.value)
    assert keep - 0.03 <= kept <= threshold.kept.range[1] + 0.02  # it allows for drift, and these photos have none


def test_a_gallery_of_good_parts_alone_flags_a_bad_one(fitted):
    shop = Shop(1, noise=0.1)
    index, threshold = fitted(shop.classes([20]))
    good = shop.queries([0], 100)[0]
    bad = Embeddings(unit(good.features + 0.4 * shop.random(100)), good.colours)
    assert np.mean(index.search(good).scores > threshold.value) > 0.85
    assert np.mean(index.search(bad).scores > threshold.value) < 0.15


@pytest.mark.parametrize("truth", [0.5, 2.0])
def test_sharpness_is_learnt_from_which_answers_were_right(truth):
    generator = np.random.default_rng(0)
    leads = generator.exponential(2, 3000)
    held = HeldOut(np.stack([leads, 0 * leads], axis=1), generator.random(3000) < 1 / (1 + np.exp(-truth * leads)))
    assert fit_sharpness(held, 1.0) == pytest.approx(truth, rel=0.15)
