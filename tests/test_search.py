"""The search and its scores, on made-up features."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinshot.arrays import unit
from twinshot.bundle.scoring import threshold_for
from twinshot.encoders.embeddings import COLOUR_DIM, Embeddings
from twinshot.search.confidence import confidences
from twinshot.search.fit import Calibration
from twinshot.search.index import Index
from twinshot.search.metric import search_vectors
from twinshot.search.neighbours import nearest_mean
from twinshot.search.strangers import novelty

seeds = st.integers(0, 2**16)


def around(generator, centres, count, spread=0.7):
    noise = unit(generator.standard_normal((len(centres), count, centres.shape[1])))
    return unit(centres[:, None] + spread * noise)


@given(seeds, st.integers(1, 120), st.integers(1, 40))
def test_the_shortlist_finds_what_an_exhaustive_search_finds(model, seed, n_classes, top):
    generator = np.random.default_rng(seed)
    centres = unit(generator.standard_normal((n_classes, model.spec.dim + COLOUR_DIM)))
    classes = [Embeddings.from_matrix(rows[: generator.integers(1, 9)]) for rows in around(generator, centres, 8)]
    queries, counts = (
        Embeddings.from_matrix(around(generator, centres[:6], 1)[:, 0]),
        generator.integers(1, 6, n_classes),
    )
    index = Index.of(model.spec, None, classes, counts.tolist())
    cosines = np.stack(
        [nearest_mean(search_vectors(rows, None), search_vectors(queries, None), index.k) for rows in classes], axis=1
    )
    exact, ranking = index.scoring.scores(cosines, counts), index.search(queries, top)
    assert ranking.classes.shape == (len(queries), min(top, n_classes))
    assert ranking.classes[:, 0].tolist() == exact.argmax(axis=1).tolist()
    expected = np.take_along_axis(exact, ranking.classes, axis=1)
    np.testing.assert_allclose(ranking.scores - ranking.scores[:, :1], expected - expected[:, :1], atol=1e-4)
    assert (np.diff(ranking.scores, axis=1) <= 0).all()


@given(seeds)
def test_far_rows_win_a_class_no_votes(seed):
    generator = np.random.default_rng(seed)
    query = unit(generator.standard_normal((1, 32)))
    near = around(generator, query, 4)[0]
    assert nearest_mean(np.concatenate([near, -near, -near]), query, 3) == pytest.approx(nearest_mean(near, query, 3))


calibrations = st.builds(
    lambda known, spread, apart, doubt, sharpness: Calibration(known, spread, known - apart * spread, doubt, sharpness),
    *(st.floats(*ends) for ends in ((0, 30), (0.5, 8), (1, 6), (1e-4, 0.5), (0.1, 5))),
)


@given(st.lists(st.floats(-1000, 500), min_size=1, max_size=20), calibrations)
def test_confidences_are_probabilities_in_the_order_of_the_scores_and_leave_room_for_a_stranger(scores, calibration):
    (result,) = confidences(np.array([sorted(scores)]), calibration, np.arange(len(scores))[None])
    assert result.min() >= 0
    assert result.sum() < 1
    assert (np.diff(result) >= 0).all()


@given(st.floats(-50, 50), st.floats(0, 20), calibrations, st.integers(1, 1000))
def test_confidence_rises_with_the_score_whatever_the_number_of_far_classes(score, rise, calibration, n_far):
    def confidence(*scores):
        return confidences(np.array([scores]), calibration, np.zeros((1, 1), int)).item()

    assert confidence(score + rise) >= confidence(score) == pytest.approx(confidence(score, *[-999] * n_far))


@given(seeds)
def test_a_query_is_novel_by_its_part_along_other_classes_and_not_by_other_changes(seed):
    basis = np.linalg.qr(np.random.default_rng(seed).standard_normal((32, 6)))[0].T.astype(np.float32)
    lit, alike = novelty(unit(np.stack([basis[0] + basis[5], basis[0] + basis[1]])), np.stack([basis[:4]] * 2))
    assert (lit, alike) == pytest.approx((0, 0.25), abs=1e-5)


@given(st.floats(0.01, 0.5), st.integers(1, 5000))
def test_thresholds_rise_with_caution_and_with_the_number_of_classes(model, rate, n_classes):
    threshold = model.spec.scoring.near_threshold
    assert threshold(rate / 2, n_classes) >= threshold(rate, n_classes) <= threshold(rate, 2 * n_classes)


def test_a_threshold_from_few_strangers_holds_for_new_ones():
    draws = np.random.default_rng(0).random((2000, 60))
    assert np.mean([1 - threshold_for(row, 0.05) for row in draws]) == pytest.approx(0.05, abs=0.015)
