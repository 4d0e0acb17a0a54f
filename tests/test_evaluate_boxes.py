"""`evaluate --boxes`: its arithmetic against pycocotools, and the command with a finder that is always right."""

import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import scenes
from scenes import LEFT, MIDDLE, RIGHT, SCENES
from twinshot.datasets.box_files import LabelledBox, LabelledPhoto
from twinshot.datasets.folders import Finder
from twinshot.errors import InputError
from twinshot.images.photos import read_photo
from twinshot.results import Detection
from twinshot_evaluation import evaluate
from twinshot_evaluation.detection.mistakes import mark
from twinshot_evaluation.detection.outcomes import Outcome, summarise
from twinshot_evaluation.detection.parts import Choice, choose_parts


def outcome(truths, found):
    return Outcome(LabelledPhoto(Path("a.png"), 400, 200, tuple(truths)), found, [])


def detection(best, box, confidence, *, known=True, objectness=1.0):
    return Detection(tuple(box), best if known else None, best, 0, confidence, (), objectness)


def random_outcome(generator):
    """Crowded, with near misses, doubles, wrong names, crowds and tied scores."""
    corners, labels = generator.uniform(0, 120, (generator.integers(0, 9), 2)), list("abc")
    boxes = np.hstack([corners, corners + generator.uniform(30, 80, corners.shape)])
    truths = [LabelledBox(generator.choice(labels), tuple(box), crowd=generator.random() < 0.1) for box in boxes]
    found = [
        detection(
            one.label if generator.random() < 0.7 else generator.choice([*labels, "d"]),
            np.add(one.box, generator.uniform(-14, 14, 4)),
            round(generator.random(), 1),
            objectness=generator.random(),
        )
        for one in truths
        for _ in range(generator.integers(0, 3))
    ]
    return outcome(truths, found)


def by_pycocotools(outcomes, *, blind):
    def entries(rows):
        return [
            {"id": number, "image_id": image, "category_id": 1 if blind else ord(label), "area": 1, **more}
            | {"bbox": [box[0], box[1], box[2] - box[0], box[3] - box[1]]}
            for number, (image, label, box, more) in enumerate(rows, 1)
        ]

    numbered, truth = list(enumerate(outcomes)), COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image, _ in numbered],
        "categories": [{"id": number} for number in ([1] if blind else b"abcd")],
        "annotations": entries(
            (image, one.label, one.box, {"iscrowd": one.crowd}) for image, own in numbered for one in own.photo.objects
        ),
    }
    truth.createIndex()
    found = entries(
        (image, one.best, one.box, {"score": one.objectness * (1 if blind else one.confidence)})
        for image, own in numbered
        for one in own.found
    )
    evaluator = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return 100 * evaluator.stats[1]


@pytest.mark.parametrize("seed", range(4))
def test_ap_is_that_of_pycocotools(seed):
    generator = np.random.default_rng(seed)
    outcomes = [random_outcome(generator) for _ in range(30)]
    summary = summarise(outcomes, "abcd")
    assert 10 < summary["mean_ap"] < summary["class_blind_ap"] < 90
    assert summary["mean_ap"] == pytest.approx(by_pycocotools(outcomes, blind=False), abs=0.006)
    assert summary["class_blind_ap"] == pytest.approx(by_pycocotools(outcomes, blind=True), abs=0.006)


def test_the_threshold_moves_precision_and_recall_but_not_ap_and_each_mistake_has_its_kind():
    boxes = [(50 * number, 0, 50 * number + 40, 40) for number in range(6)]
    truths = [*(LabelledBox("cat", box) for box in boxes[:4]), LabelledBox("cat", boxes[4], difficult=True)]
    found = [
        detection("cat", boxes[0], 0.9),
        detection("cat", boxes[1], 0.8, known=False),
        detection("dog", boxes[2], 0.7),
        detection("cat", boxes[4], 0.95),
        detection("cat", boxes[5], 0.6),
    ]
    summary = summarise([outcome(truths, found)], {"cat", "dog"})
    assert (summary["precision"], summary["recall"], summary["false_per_photo"]) == (33.33, 25, 2)
    assert (summary["mean_ap"], summary["class_blind_recall"]) == (round(100 * 51 / 101, 2), 75)
    assert [(one.kind, boxes.index(one.box)) for one in mark(outcome(truths, found)).mistakes] == [
        ("misnamed", 2),
        ("false", 5),
        ("unknown", 1),
        ("missed", 3),
    ]


def write_part(folder, shown=SCENES, labelled=None):
    return scenes.write_voc(scenes.write_photos(folder, shown), labelled or shown)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """`val` is right but for a capital. In `query` the rocket is labelled as something else, and a cat has no box."""
    folder = tmp_path_factory.mktemp("set")
    write_part(folder / "enrol")
    write_part(folder / "val", {"c": [("rocket", LEFT), ("cat", MIDDLE)]}, {"c": [("Rocket", LEFT), ("cat", MIDDLE)]})
    shown = {"d": [("cat", RIGHT), ("rocket", MIDDLE)], "e": [("cat", LEFT), ("coffee", RIGHT)]}
    write_part(folder / "query", shown, {"d": [("cat", RIGHT), ("<b>jet", MIDDLE)], "e": [("coffee", RIGHT)]})
    return folder


@pytest.mark.parametrize(
    ("within", "options", "taught", "asked"),
    [
        ("", {}, "ab", "de"),
        ("", {"first": 1, "part": "val"}, "a", "c"),
        ("enrol", {}, "a", "b"),
        ("enrol", {"queries": "query"}, "ab", "de"),
    ],
)
def test_which_photos_teach_and_which_are_asked_about(parts, within, options, taught, asked):
    queries = options.get("queries") and parts / options["queries"]
    choice = Choice(
        parts / within, parts / within, None, queries, options.get("part", "test"), options.get("first"), False
    )
    chosen = choose_parts(choice, Finder(), teaching=True)
    assert ["".join(photo.path.stem for photo in part.photos) for part in chosen] == [taught, asked]


def test_the_command_teaches_tunes_scores_and_draws_the_mistakes(run, bundle, parts, tmp_path, monkeypatch):
    tunings, files = scenes.use_plain_finder(monkeypatch), ["--draw", tmp_path / "d", "--report", tmp_path / "r.html"]
    ran = run("evaluate", bundle, parts, "--boxes", parts, "--json", *files)
    summary = json.loads(ran.out)
    assert (summary["taught_boxes"], summary["boxes"], summary["objects"], len(tunings)) == (3, 3, 4, 1)
    assert (summary["precision"], summary["recall"], summary["class_blind_recall"]) == (50, 66.67, 100)
    assert (summary["classes"]["<b>jet"]["taught"], summary["classes"]["coffee"]["ap"]) == (False, 100)
    said = {Path(one["path"]).stem: [(it["kind"], it["said"]) for it in one["mistakes"]] for one in summary["worst"]}
    assert said == {"d": [("misnamed", "rocket")], "e": [("false", "cat")]}
    red, green, _ = read_photo(next((tmp_path / "d").glob("0?-e.jpg"))).pixels[100, LEFT[0]].astype(int)
    assert red > green + 40
    page = (tmp_path / "r.html").read_text()
    assert (page.count("data:image/jpeg"), "<b>jet" in page, "&lt;b&gt;jet" in page) == (2, False, True)


def test_a_gallery_is_measured_with_its_own_threshold(ok, gallery, parts, monkeypatch):
    scenes.use_plain_finder(monkeypatch)
    ok("gallery", "threshold", gallery, "--value", 50)
    printed = [" ".join(line.split()) for line in ok("evaluate", gallery, parts / "val", "--boxes", parts).splitlines()]
    assert {"class-blind AP 100.00%", "mean AP 100.00%", "recall at the threshold 0.00%"} <= set(printed)


def test_a_bundle_is_measured_at_the_threshold_that_was_asked_for(bundle, parts, monkeypatch):
    scenes.use_plain_finder(monkeypatch)
    strict, lax = (evaluate(bundle, parts, boxes=parts, part="val", false_accept=rate) for rate in (0.01, 0.9))
    assert strict.summary["threshold"] > lax.summary["threshold"]


@pytest.mark.slow
def test_the_real_detector_is_taught_and_measured(default_bundle, parts, monkeypatch):
    monkeypatch.setattr("twinshot.detect.tuning.SCENES", (1, 1))
    evaluation = evaluate(default_bundle, parts, boxes=parts, part="val")
    assert [hits.tolist() for hits in evaluation.hits] == [[True, True]]
    assert min(evaluation.summary["class_blind_ap"], evaluation.summary["mean_ap"]) >= 50


def test_a_bundle_without_a_detector_is_refused(run, bundle, parts):
    run("evaluate", bundle, parts, "--boxes", parts).failed_with("no detector")


def test_several_bundles_are_refused(run, bundle, parts, tmp_path):
    run("evaluate", bundle, tmp_path, parts, "--boxes", parts).failed_with("one bundle at a time")


@pytest.mark.parametrize(
    ("odd", "word"),
    [
        ({"shot": 5}, "--first"),
        ({"first": 0}, "first"),
        ({"tiles": 99}, "tiles"),
        ({"boxes": None, "first": 2}, "needs"),
    ],
)
def test_misuse_raises_our_error(bundle, parts, odd, word):
    with pytest.raises(InputError, match=word):
        evaluate(bundle, parts, **{"boxes": parts, **odd})
