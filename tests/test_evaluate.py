"""`twinshot evaluate`: its episodes, its figures and its report."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinshot import InputError
from twinshot.datasets.folders import Finder
from twinshot.encoders.embedder import Embedder
from twinshot_evaluation.comparing import choose
from twinshot_evaluation.episodes import UNKNOWN, Plan, draw_episodes
from twinshot_evaluation.evaluating import Evaluation, evaluate
from twinshot_evaluation.outcomes import CENTROID, Outcome, auroc, calibration_error, summarise
from twinshot_evaluation.runner import play_episodes

CLASSES = {f"c{n}": [Path(f"c{n}/{m}") for m in range(20 + n)] for n in range(9)}


@given(st.integers(1, 6), st.lists(st.integers(0, 5), min_size=1, max_size=3), st.integers(0, 3), st.integers(0, 99))
def test_episodes_are_seeded_and_keep_support_and_queries_apart(way, shots, unknown, seed):
    plan = Plan(way=way, shots=tuple(shots), episodes=3, unknown=unknown, seed=seed)
    episodes = draw_episodes(plan, CLASSES, None, [])
    assert episodes == draw_episodes(plan, CLASSES, None, [])
    for episode in episodes:
        photos = [*episode.queries, *(path for paths in episode.supports for path in paths)]
        assert len(set(photos)) == len(photos)
        assert {len(paths) for paths in episode.supports} <= set(shots)
        assert [episode.truth.count(slot) for slot in (*range(way), UNKNOWN)] == [15] * way + [15 * unknown]
        for path, truth in zip(episode.queries, episode.truth, strict=True):
            label = path.parent.name
            assert truth == (episode.labels.index(label) if label in episode.labels else UNKNOWN)


def test_one_pass_enrols_the_first_photos_of_every_second_class():
    queries = {label: [Path(f"q/{label}")] for label in CLASSES}
    (episode,) = draw_episodes(Plan(way=None, shots=(2,), episodes=None, unknown=4), CLASSES, queries, [])
    assert episode.labels == ["c0", "c2", "c4", "c6", "c8"]
    assert episode.supports[1] == CLASSES["c2"][:2]
    assert episode.truth == [0, 1, 2, 3, 4] + [UNKNOWN] * 4


def test_the_figures_are_what_they_are_called():
    assert auroc(np.array([3, 2, 1]), np.array([2, 0])) == pytest.approx(4.5 / 6)
    sure, right = np.array([0.9, 0.9, 0.3, 0.3]), np.array([1, 0, 1, 0])
    assert calibration_error(sure, right, np.ones(4, bool)) == pytest.approx(0.3)
    assert calibration_error(sure[:2], right[:2], np.array([True, False])) == pytest.approx(0)  # one stranger in ten
    plan = Plan(way=2, episodes=2, n_queries=2)
    answers = [np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])]
    episodes = draw_episodes(plan, CLASSES, None, [])
    outcomes = [Outcome(*pair, None, {CENTROID: np.zeros(4)}, None) for pair in zip(episodes, answers, strict=True)]
    summary = summarise(plan, outcomes)
    assert (summary["accuracy"], summary["ci95"], summary["centroid_accuracy"]) == (75, 49, 50)


@pytest.mark.slow
def test_an_episode_answers_as_a_real_gallery_does(model, classifier, photos):
    plan = Plan(way=4, shots=(1, 2), episodes=1, n_queries=2, text_only=1, unknown=1, false_accept=0.1)
    (outcome,) = play_episodes(model, plan, draw_episodes(plan, Finder().classes(photos), None, []))
    episode = outcome.episode
    for label, paths in zip(episode.labels, [[], *episode.supports[1:]], strict=True):
        classifier.enroll(label, paths)
    classifier.set_threshold(false_accept=0.1)
    real = classifier.classify(episode.queries)
    assert [one.best for one in real] == [episode.labels[slot] for slot in outcome.best]
    assert [one.label is not None for one in real] == outcome.scored.accepted.tolist()
    np.testing.assert_allclose([one.score for one in real], outcome.scored.scores, atol=0.02)


@pytest.mark.slow
def test_each_photo_is_embedded_once(ok, bundle, photos, monkeypatch, tmp_path):
    embedded, embed = [], Embedder.backbone
    monkeypatch.setenv("TWINSHOT_CACHE", str(tmp_path))
    monkeypatch.setattr(Embedder, "backbone", lambda self, views: embedded.extend(views) or embed(self, views))
    first, second = (ok("evaluate", bundle, photos, "--query-count", 3, "--episodes", 20, "--json") for _ in range(2))
    assert first == second
    assert 36 <= len(embedded) == len({view.tobytes() for view in embedded}) <= 3 * 36


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ("--recipe paper", "gain"),
        ("--ablation", "ablation"),
        ("--recipe joint --ablation", "ablation"),
        ("--shot 1,3 --no-text", "ece"),
        ("--text-only 1", "text_only_recall"),
        ("--unknown 2 --meaningless-names", "auroc"),
    ],
)
def test_each_kind_of_episode_runs(ok, bundle, photos, options, field):
    arguments = ["evaluate", bundle, photos, "--way", 3, "--query-count", 2, "--episodes", 1, *options.split()]
    summary = json.loads(ok(*arguments, "--json"))
    assert summary["accuracy"] >= 60
    assert summary[field] is not None


def test_the_report_shows_mistakes_and_keeps_labels_as_text(ok, bundle, photos, tmp_path):
    label = '<script>alert("&")'
    for part, number in (("enrol", 0), ("query", 1)):
        for name, source in ((label, "cat"), ("rocket", "rocket")):
            (tmp_path / part / name).mkdir(parents=True)
            shutil.copy(photos / source / f"{number}.jpg", tmp_path / part / name)
    shutil.copy(photos / "cat" / "2.jpg", tmp_path / "query" / "rocket")
    shown = ok("evaluate", bundle, tmp_path / "enrol", "--queries", tmp_path / "query", "--report", tmp_path / "r.html")
    assert "66.67%" in shown
    page = (tmp_path / "r.html").read_text()
    assert all(part in page for part in ("Confusion matrix", "<polyline", "data:image/jpeg", "&lt;script&gt;"))
    assert "<script" not in page


def test_too_few_photos_or_classes_are_named(run, bundle, photos):
    run("evaluate", bundle, photos).failed_with("fewer than the 16 photos", "--query-count")
    run("evaluate", bundle, photos, "--way", 7, "--query-count", 2).failed_with("need 7 classes", "there are 6")


def contender(*hits):
    return Evaluation({"accuracy": 100 * np.mean(hits)}, [np.array(hits, bool)], "")


@pytest.mark.parametrize(
    ("quick", "take", "words"),
    [
        ([1] * 89 + [0] * 11, "quick", "cannot tell"),
        ([1] * 70 + [0] * 30, "slow", "quick is 4.0 times as fast, and 20.0"),
    ],
)
def test_the_quicker_bundle_is_taken_unless_it_is_measurably_worse(quick, take, words):
    comparison = choose(["slow", "quick"], [contender(*[1] * 90, *[0] * 10), contender(*quick)], [80, 20])
    assert (comparison.take, words in comparison.reason) == (take, True)


@pytest.mark.slow
def test_several_bundles_play_the_same_episodes_and_one_is_named(ok, run, bundle, int8_bundle, photos):
    settings = ["--way", 3, "--episodes", 4, "--query-count", 2]
    found = json.loads(ok("evaluate", bundle, int8_bundle, photos, *settings, "--json"))
    alone = evaluate(str(bundle), str(photos), way=np.int64(3), episodes=4, query_count=2)
    assert found["bundles"][0]["summary"] == alone.summary
    assert [one["summary"]["precision"] for one in found["bundles"]] == ["fp32", "int8"]
    assert found["take"] in (str(bundle), str(int8_bundle))
    assert all(one["milliseconds"] > 0 for one in found["bundles"])
    run("evaluate", bundle, bundle, photos).failed_with("different bundles")


@pytest.mark.parametrize(
    "wrong",
    [{"way": "some"}, {"shot": []}, {"recipe": "slow"}, {"queries": 3}, {"options": "cpu"}, {"seed": 0.5}],
    ids=str,
)
def test_the_function_names_a_wrong_argument(bundle, photos, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        evaluate(bundle, photos, **wrong)
