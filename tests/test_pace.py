"""Playing a recording as a camera, what a watch says of its pace, and what it does when naming falls behind."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

from twinshot import Prediction
from twinshot.video import Frame, pace
from twinshot.video.items import reports
from twinshot.video.items.naming import Namer
from twinshot.video.items.reports import Arrival, Backlog, Item, Shown
from twinshot.video.items.views import Place, View
from twinshot.video.sources import reading
from twinshot.video.sources.source import Source
from videos import write_video

PIXELS = np.zeros((16, 16, 3), np.uint8)


class Clock(threading.Event):
    """Stands in for the time, and for the event that a reader waits on."""

    now = 100.0

    def monotonic(self):
        return self.now

    def wait(self, seconds):
        self.now += seconds
        return False


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(reading, "time", clock)
    monkeypatch.setattr(pace, "time", clock)
    return clock


@pytest.mark.parametrize(("work", "numbers"), [(0.01, list(range(10))), (0.32, [0, 3, 6, 9])])
def test_a_played_recording_comes_at_its_own_pace_and_drops_what_is_not_taken(clock, tmp_path, work, numbers):
    source, frames = Source.parse(write_video(tmp_path / "a.avi", [PIXELS] * 10)), []
    for frame in reading.read_frames(source, 5, 0, stop=clock, realtime=True):
        assert (frame.live, frame.arrived) == (True, pytest.approx(100 + frame.seconds))
        assert 0 <= round(clock.now - frame.arrived, 6) <= 0.1
        frames.append(frame.number)
        clock.now += work
    assert frames == numbers


@pytest.mark.parametrize(("step", "dropped", "warnings"), [(1, 0, 0), (3, 2 / 3, 1)])
def test_the_status_gives_the_rate_and_a_warning_comes_once_with_its_cure(clock, caplog, step, dropped, warnings):
    one = pace.Pace("belt")
    assert one.status().state == "starting"
    for number in range(0, 240, step):
        clock.now = number / 30
        one.note_frame(Frame(PIXELS, number, clock.now, 30, live=True))
        one.check_frames(doubtful=False)
        one.note_event(clock.now - 0.25)
    status = one.status()
    assert (status.state, status.keeping_up, status.fps, status.delay_p99) == ("running", not warnings, 30 / step, 0.25)
    assert status.dropped == pytest.approx(dropped, abs=0.01)
    assert caplog.text.count("belt: cannot keep up") == caplog.text.count("--roi") == warnings
    clock.now += 6
    assert one.status().state == "silent"


def view(seconds=0.0, side=100, features=(1, 0, 0), colour=200):
    crop, features = np.full((side, side, 3), colour, np.uint8), np.divide(features, np.linalg.norm(features))
    return View(1, Place(0, 0, seconds, (0, 0, side, side)), crop, features, cut=False)


def test_a_full_backlog_gives_up_pixels_and_never_an_item(monkeypatch):
    monkeypatch.setattr(reports, "MOST_BYTES", 1 << 20)
    backlog, items, taken = Backlog(), [Item() for _ in range(100)], []
    for item in items:
        backlog.put("belt", Arrival(item, [view()] * 3, True, None, False), live=True)
        backlog.put("belt", Shown(Frame(view().crop, 0, 0, 30, True), []), live=True)
    while waiting := backlog.first(0):
        taken.append(waiting[1])
        backlog.done()
    arrivals = [one for one in taken if isinstance(one, Arrival)]
    assert [one.item for one in arrivals] == items
    assert [(len(one.views), one.views[0].nameable) for one in arrivals[::12][:3]] == [(3, True), (1, True), (1, False)]
    assert sum(each.nbytes for one in arrivals for each in one.views) < 1.1 * reports.MOST_BYTES


class Backbone:
    """A Classifier and its stages in one. It names a crop by its first pixel, and counts the views that it sees."""

    threshold, version = 0.0, "1"

    def __init__(self, taught=(("egg", (1, 0, 0)),), score=5.0):
        self.stages, self.seen, self.score = self, 0, score
        self.taught_boxes = lambda: taught and ([one for one, _ in taught], np.array([one for _, one in taught], float))
        self.check_open, self.view, self.embed = lambda: None, lambda crop, box: crop, list

    def search(self, crops, top, sizes):
        self.seen += len(crops)
        labels = ["egg" if one[0, 0, 0] == 200 else None for one in crops]
        return [Prediction(None, label, "egg", self.score if label else -5, 0.99, ()) for label in labels]


def name_all(backbone, views):
    namer = Namer(backbone, 3, 0)
    return SimpleNamespace(labels=[namer.name([one]).label for one in views], seen=backbone.seen)


@pytest.mark.parametrize(
    ("score", "side", "hurried", "seen"), [(5, 99, 0, 1), (0.1, 99, 0, 3), (0.1, 30, 0, 1), (0.1, 99, 1, 1)]
)
def test_more_views_are_asked_only_for_a_large_item_that_is_in_doubt(score, side, hurried, seen):
    backbone = Backbone(score=score)
    Namer(backbone, 3, 0).name([view(side=side)] * 3, hurried=hurried)
    assert backbone.seen == seen


def test_a_twin_that_the_backbone_tells_apart_ends_the_passing_on():
    twin = view(colour=201)
    assert name_all(Backbone(), [view(), twin, view(), twin, twin]).labels == ["egg", None, "egg", None, None]
