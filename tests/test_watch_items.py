"""`watch --detect`, as a function and a command. A stand-in finds the boxes, and the real gallery names them."""

import gc
import json
import signal
import subprocess
import sys
import threading
from collections import Counter
from datetime import datetime, timezone
from unittest import mock

import numpy as np
import pytest

import passing
from passing import HEIGHT, SIDE, WIDTH, crossing, frame
from receivers import LONG, Hook, Mosquitto, needs_mosquitto, until
from samples import json_lines
from twinshot import BackendError, InputError, Prediction, Stages, TwinshotError
from twinshot.detect.proposals import Proposal
from twinshot.encoders.embedder import Embedder
from twinshot.errors import EmptyGalleryError
from twinshot.images.photos import encode_image
from twinshot.video import Frame, Line, pace, watch, watching
from twinshot.video.items import following
from twinshot.video.items.naming import Namer
from twinshot.video.items.reports import Item
from twinshot.video.items.tracker import Track
from videos import Camera, noisy, picture, read_video, write_sizes, write_video

pytestmark = pytest.mark.slow
KEYS = "event id source time frame seconds track box label best score confidence top metadata direction count doubtful"


@pytest.fixture
def proposed():
    with passing.stand_in_detector() as batches:
        yield batches


@pytest.fixture
def shop(tmp_path, classifier, proposed):
    for label in ("cat", "coffee", "rocket"):
        classifier.enroll(label, picture(label, SIDE))
    return tmp_path / "shop.gallery"


@pytest.fixture
def film(tmp_path):
    return lambda frames, name="belt.avi": write_video(tmp_path / name, frames)


def showing(*items):
    return encode_image(frame(*items), ".jpg")


def labels(events):
    return [one.label for one in events]


def test_each_item_is_one_event_with_its_place_and_its_classs_metadata(run, classifier, shop, film, monkeypatch):
    classifier.enroll("cat", metadata={"sku": "007"})
    pair = [frame(("coffee", x, 20), ("cat", x - 50, 170)) for x in range(-SIDE, WIDTH + 90, 40)]
    video, views, backbone = film(crossing("cat") + pair + crossing("coins")), [], Embedder.backbone
    monkeypatch.setattr(Embedder, "backbone", lambda self, some: views.extend(some) or backbone(self, some))
    started = datetime.now(timezone.utc).replace(microsecond=0)
    ran = run("watch", shop, video, "--detect", "--json", "--name", "till 1")
    events, frames = json_lines(ran.out), read_video(video)
    assert [(one["track"], one["label"], one["count"], one["metadata"]) for one in events] == [
        (1, "cat", 1, {"sku": "007"}),
        (2, "coffee", 1, {}),
        (3, "cat", 2, {"sku": "007"}),
        (4, None, 1, {}),
    ]
    for number, event in enumerate(events, 1):
        assert (list(event), event["event"], event["source"]) == (KEYS.split(), "item", "till 1")
        assert (event["id"].endswith(f"-{number}"), event["seconds"]) == (True, event["frame"] / 10)
        assert started <= datetime.fromisoformat(event["time"]) <= datetime.now(timezone.utc)
        assert tuple(event["box"]) in passing.boxes_in(frames[event["frame"]].pixels)
        assert event["box"][2] - event["box"][0] == pytest.approx(SIDE, abs=3)
    assert len(events) <= len(views) < 2 * len(events)  # only items in doubt show their other views
    assert (ran.status, ran.err.splitlines()[-1]) == (0, "till 1: 4 items: cat 2, coffee 1, (unknown) 1.")


def test_an_empty_scene_is_no_event_and_is_looked_at_once(run, shop, film, proposed):
    video = film([noisy(frame(), 3, seed) for seed in range(12)])
    ran = run("watch", shop, video, "--detect")
    assert (ran.status, ran.out, ran.err.splitlines()[-1]) == (0, "", f"{video}: no items.")
    assert len(proposed) == 1
    assert not list(watch(shop, video, detect=True, skip_unchanged=False))
    assert len(proposed) == 1 + 12


def test_crossings_are_counted_by_direction_and_class_and_drawn(run, classifier, shop, film, tmp_path):
    turning = [frame(("coffee", x, 100)) for x in (*range(-SIDE, 160, 40), *range(140, -SIDE - 40, -40))]
    video = film(crossing("cat") + crossing("rocket")[::-1] + turning)
    with watch(classifier, video, detect=True, line=Line(240, 0, 240, HEIGHT), name="door") as events:
        told = [(one.event, one.track, one.label, one.direction) for one in events]
    assert told == [
        ("item", 1, "cat", None),
        ("crossing", 1, "cat", "right"),
        ("item", 2, "rocket", None),
        ("crossing", 2, "rocket", "left"),
        ("item", 3, "coffee", None),
    ]
    counts = events.counts["door"]
    assert counts.items == {"cat": 1, "rocket": 1, "coffee": 1}
    assert counts.crossings == {"right": {"cat": 1}, "left": {"rocket": 1}}
    ran = run("watch", shop, video, "--detect", "--line", "240,0,240,300", "--output", tmp_path / "seen.avi")
    assert [line.endswith("crossed right") for line in ran.out.splitlines()] == [False, True, False, False, False]
    assert f"{video}: 1 crossed left: rocket 1." in ran.err
    written = read_video(tmp_path / "seen.avi")
    assert len(written) == len(read_video(video))
    assert written[0].pixels[250, 240, 0] > 120  # the line
    assert written[4].pixels[85:98, 62:110].min(axis=2).max() > 150  # a caption, before the item had been named


def test_boxes_are_in_the_whole_frame_whatever_the_region_and_the_size(classifier, shop, film, tmp_path, proposed):
    both = frame(("cat", 40, 100), ("rocket", 300, 100))
    (event,) = watch(classifier, film([both] * 4), detect=True, roi=(240, 50, 240, 200))
    assert (event.label, event.box) == ("rocket", pytest.approx((300, 100, 400, 200), abs=2))
    assert proposed[0] == (240, 50, 480, 250)
    resized = write_sizes(tmp_path / "a.ts", [both, both.repeat(2, axis=0).repeat(2, axis=1), both])
    assert sorted(labels(watch(classifier, resized, detect=True))) == ["cat", "rocket"]


def test_several_sources_count_apart(shop, film):
    videos = [film(crossing("cat") * 2, "a.avi"), film([one[:260, :400] for one in crossing("coffee")], "b.avi")]
    lines = [None, (200, 0, 200, 260)]
    with watch(shop, videos, detect=True, name=["a", "b"], line=lines) as events:
        told = [(one.source, one.label, one.track) for one in events if one.event == "item"]
    assert sorted(one[:2] for one in told) == [("a", "cat"), ("a", "cat"), ("b", "coffee")]
    assert sorted(one[2] for one in told) == [1, 2, 3]
    assert [dict(one.crossings) for one in events.counts.values()] == [{}, {"right": {"coffee": 1}}]


def test_a_source_that_fails_stops_no_other_and_fails_the_command(run, shop, film, tmp_path):
    (tmp_path / "notes.mp4").write_text("no video")
    video = film(crossing("cat"))
    ran = run("watch", shop, tmp_path / "gone.mp4", video, tmp_path / "notes.mp4", video, "--detect", "--json")
    assert sorted(one["source"] for one in json_lines(ran.out)) == [str(video), f"{video} (2)"]
    assert (ran.status, ran.err.splitlines()[-1].startswith("Error: 2 of 4 sources failed.")) == (1, True)
    assert "notes.mp4" in ran.err
    run("watch", shop, tmp_path / "notes.mp4", "--detect").failed_with("notes.mp4", "not a video")


def test_a_camera_that_is_down_at_the_start_joins_later_and_a_reconnection_counts_nothing_twice(
    classifier, shop, caplog
):
    caplog.set_level("INFO", "twinshot")
    with Camera(showing(("cat", 50, 100))) as early, Camera(False) as late:
        urls = [early.url, late.url]
        with watch(classifier, urls, detect=True, name=["early", "late"], settle=0.2) as events:
            assert next(events).source == "early"
            until(lambda: "Trying again while other sources run" in caplog.text)
            before, early.showing, late.showing = early.connections, False, showing(("rocket", 50, 100))
            assert next(events).source == "late"
            until(lambda: early.connections > before)
            early.showing = showing(("cat", 50, 100), ("coffee", 300, 100))
            assert next(events).label == "coffee"
            assert events.close() == []
    assert [one.items for one in events.counts.values()] == [{"cat": 1, "coffee": 1}, {"rocket": 1}]
    assert "secret" not in caplog.text


def test_items_in_view_are_reported_however_the_watch_ends(classifier, shop, film):
    video = film([frame(("cat", x, 20), ("coffee", x - 160, 170)) for x in range(0, 380, 20)])
    assert labels(watch(classifier, video, detect=True, max_frames=5)) == ["cat"]
    events = watch(classifier, video, detect=True)
    assert (next(events).label, labels(events.close()), list(events)) == ("cat", ["coffee"], [])
    events = watch(classifier, video, detect=True)
    assert (next(events).label, events.stop(), labels(events)) == ("cat", None, ["coffee"])
    for failure in (KeyboardInterrupt, BackendError):
        answers = [[Proposal((x, 20, x + SIDE, 20 + SIDE), 0.9)] for x in (0, 20, 40)]
        with mock.patch.object(Stages, "find", side_effect=[*answers, failure]):
            events = watch(shop, video, detect=True)
            assert next(events).label == "cat"
            with pytest.raises(failure):
                next(events)


def test_sigterm_ends_the_command_with_its_counts(shop):
    with Camera(showing(("cat", 50, 100))) as camera, Hook() as hook:
        command = [sys.executable, passing.__file__, "watch", shop, camera.url, "--detect", "--json"]
        command += ["--webhook", hook.start().url, "--timeout", str(LONG)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                event = json.loads(process.stdout.readline())
                process.send_signal(signal.SIGTERM)
                out, err = process.communicate(timeout=LONG)
            finally:
                process.kill()
    assert (event["label"], event["source"]) == ("cat", f"http://127.0.0.1:{camera.server_port}/video")
    assert (process.returncode, out, err.endswith("1 item: cat 1.\n"), hook.events) == (0, "", True, [event])


def test_a_class_that_is_enrolled_meanwhile_names_the_next_item(classifier, shop, film):
    with watch(shop, film(crossing("coins") * 2), detect=True) as events:
        assert next(events).label is None
        classifier.enroll("coins", picture("coins", SIDE))
        assert labels(events) == ["coins"]


def test_a_doubtful_item_waits_for_review_and_is_known_once_corrected(ok, classifier, shop, film):
    video = film(crossing("cat", 60) + crossing("coins", 60))
    assert (labels(watch(classifier, video, detect=True)), classifier.review.waiting()) == (["cat", None], [])
    asked = ["--review", 5, "--review-below", 0, "--name", "till"]
    _, unknown = json_lines(ok("watch", shop, video, "--detect", "--json", *asked))
    (waiting,) = classifier.review.waiting()
    assert (waiting.path, list(waiting.box)) == ("till", pytest.approx(unknown["box"], abs=1))
    classifier.review.correct(waiting.id, "coins")
    assert labels(watch(classifier, video, detect=True)) == ["cat", "coins"]


def test_a_receiver_that_hangs_holds_up_no_frame(classifier, shop, film):
    with Hook() as hook:
        released = threading.Event()
        hook.start().answer = lambda event: 200 if released.wait(LONG) else 500
        video = film(crossing("cat", 60) * 3)
        with watch(classifier, video, detect=True, webhook=hook.url, timeout=LONG) as events:
            told = [next(events).as_json() for _ in range(3)]
            assert not hook.events
            released.set()
    assert hook.events == told


@needs_mosquitto
def test_stdout_a_webhook_and_a_broker_get_the_same_events(ok, shop, film, tmp_path):
    video = film(crossing("cat", 60) + crossing("rocket", 60))
    with Hook() as hook, Mosquitto(tmp_path).running() as broker, broker.subscribed() as take:
        receivers = ["--webhook", hook.start().url, "--mqtt", broker.url, "--timeout", LONG]
        printed = json_lines(ok("watch", shop, video, "--detect", "--json", *receivers))
        assert [one["label"] for one in printed] == ["cat", "rocket"]
        assert hook.events == [event for _, event in take(2)] == printed


def test_without_detect_a_receiver_hears_of_each_change_of_label(ok, shop, film, monkeypatch):
    video = film([picture(name) for name in ("cat", "cat", "coins", "rocket", "rocket")])
    with Hook() as hook:
        monkeypatch.setenv("TWINSHOT_WEBHOOK", hook.start().url)
        ok("watch", shop, video, "--smooth", 1, "--timeout", LONG)
    told = [(one["event"], one["source"], one["frame"], one["label"]) for one in hook.events]
    assert told == [("change", str(video), *one) for one in ((0, "cat"), (2, None), (3, "rocket"))]


def test_nothing_is_kept_of_the_items_that_have_passed(shop, film, monkeypatch):
    monkeypatch.setattr(Namer, "name", lambda *_, **__: Prediction(None, None, "cat", 0, 0, ()))
    video = film([frame(*[("cat", x % 160 + at * 160 - SIDE, 100) for at in range(4)]) for x in range(0, 4000, 40)])
    with watch(shop, video, detect=True, line=(240, 0, 240, 300)) as events:
        next(one for one in events if one.track == 20)
        gc.collect()
        held = Counter(type(one) for one in gc.get_objects())
    assert all(held[kind] <= 16 for kind in (Track, Item, Frame))


def test_a_bundle_without_a_detector_is_refused_before_the_camera_is_opened(run, gallery):
    with Camera(showing()) as camera:
        run("watch", gallery, camera.url, "--detect").failed_with("has no detector")
    assert camera.connections == 0


def test_every_misuse_is_one_of_our_errors(run, classifier, film, tmp_path, proposed):
    video = film([frame()] * 2)
    with pytest.raises(EmptyGalleryError):
        next(watch(classifier, video, detect=True))
    classifier.enroll("cat", picture("cat"))
    misuses = {
        "detect": [np.ones(2)],
        "source": [[], [None], [video] * 65, [[video]]],
        "name": [3, " ", ["a", "b"]],
        "line": ["1,2,3,4", 5, (1, 2, 3), (5, 5, 5, 5), (0, 0, 9, float("nan")), (900, 0, 900, 99), [(9, 0, 9, 9)] * 2],
        "roi": [(0, 0, 999, 9), [(0, 0, 9, 9)] * 2],
        "output": [video, [tmp_path / "a.mp4", tmp_path / "b.mp4"], tmp_path / "gone" / "a.mp4"],
        "settle": [-1, "1"],
        "forget": ["1", 1e9],
        "min_objectness": [2],
        "tiles": [0],
        "realtime": [np.ones(2)],
        "review": [True, -1],
        "progress": [None],
    }
    for name, values in misuses.items():
        for value in values:
            with pytest.raises(TwinshotError):
                list(watch(**{"gallery": classifier, "source": video, "detect": True, name: value}))
    with pytest.raises(InputError, match="its own output"):
        watch(classifier, [video] * 2, detect=True, output=[tmp_path / "a.mp4"] * 2)
    for wrong in ([video], ["--line", "9,0,9,99"], ["--tiles", 2], ["--review", 5], ["--detect", "--line", "1,2,3"]):
        assert run("watch", tmp_path / "shop.gallery", video, *wrong).status == 2


def test_a_played_recording_loses_no_event_while_naming_is_stuck(run, shop, film, monkeypatch):
    video, name = film(crossing("cat", 60) * 2), Namer.name
    ended = threading.Event()
    monkeypatch.setattr(pace, "LATE_SECONDS", 0)
    monkeypatch.setattr(watching, "LAG_SECONDS", LONG)  # a loaded machine then drops no frame
    monkeypatch.setattr(following._Pending, "__init__", waiting_for_each_look(following._Pending.__init__))
    monkeypatch.setattr(pace.Pace, "end", lambda *_, **__: ended.set())
    monkeypatch.setattr(Namer, "name", lambda *given, **keywords: ended.wait(LONG) and name(*given, **keywords))
    ran = run("watch", shop, video, "--detect", "--realtime", "--json", "--line", "240,0,240,300")
    assert [(one["event"], one["label"]) for one in json_lines(ran.out)] == [("item", "cat"), ("crossing", "cat")] * 2
    assert all(words in ran.err for words in ("events come late", "frames a second, 0% dropped", "s (p99)"))


def waiting_for_each_look(initialise):
    return lambda self, found, *rest: (found.result(), initialise(self, found, *rest))[1]


def test_counts_that_could_not_be_followed_are_marked_and_a_second_run_says_what_was_logged(run, shop, film):
    video = film([frame(*[("cat", x - 150 * at, 100) for at in range(6)]) for x in range(-SIDE, WIDTH + 800, 90)])
    first, second = (run("watch", shop, video, "--detect", "--json", "--name", "belt") for _ in range(2))
    assert any(one["doubtful"] for one in json_lines(first.out))
    assert all(words in first.err for words in ("further between looks", "frame rate", "counts may be wrong"))
    same = [[(one["frame"], one["box"], one["track"]) for one in json_lines(ran.out)] for ran in (first, second)]
    assert same[0] == same[1]
    assert (json_lines(second.out)[0]["count"], "earlier runs logged 6 items" in second.err) == (7, True)
