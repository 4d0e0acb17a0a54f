"""From one source's tracks to its reports: which item is due to be named, and which has crossed the line."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from twinshot import Proposal, Stages
from twinshot.arrays import Array
from twinshot.boxes import centres, covered, sides
from twinshot.results import Box
from twinshot.video.items.lines import Crossings, Line
from twinshot.video.items.reports import Arrival, Crossing, Item, Report
from twinshot.video.items.tracker import Seen, Track, Tracker
from twinshot.video.items.views import BestViews, Place, Surroundings, View, cut_out, quality
from twinshot.video.region import Region
from twinshot.video.sources.reading import Frame

LONGEST_UNNAMED_SECONDS = 10.0
_GLIMPSE_SECONDS = 0.3
"""An item that one look saw counts, if it was followed for this long and no other look could have found it."""
_LINE_MARGIN = 0.1
_UNSEEN_SECONDS = 0.5
"""For so long, and for its own length more, a new track is taken to have been on its way before it was detected."""
_CROWD, _CONTRARY_SECONDS = 5, 0.5
_MOST_OVERLAP_IF_CLEAR = 0.1


@dataclass(frozen=True)
class Rules:
    line: Line | None
    settle: float
    keep_frames: bool
    inspect: bool = False


@dataclass(eq=False)
class _Progress:
    """How far an item has got. `sent` says whether it was certain when it went to be named, if it has gone."""

    item: Item = field(default_factory=Item)
    views: BestViews = field(default_factory=BestViews)
    clear_since: float | None = None
    sent: bool | None = None
    crossings: Crossings | None = None
    has_crossed: bool = False
    contrary_since: float | None = None
    """Since when it has moved against nearly all the others."""
    waiting: list[Crossing] = field(default_factory=list)


class Items:
    """An item's `Arrival` is always reported before its crossings, and after that of any item that it lies in."""

    def __init__(self, tracker: Tracker, first: Region, rules: Rules, report: Callable[[Report], None]) -> None:
        self.doubtful = False
        """Whether what is reported now may be miscounted."""
        self._tracker, self._first, self._rules, self._report = tracker, first, rules, report
        self._progress: dict[Track, _Progress] = {}

    def see(self, frame: Frame, seen: Sequence[Seen], proposals: Sequence[Proposal]) -> None:
        """Keep the better views from a look at the `frame`."""
        in_view = set(self._tracker.tracks)
        for one in (one for one in seen if one.track in in_view):
            progress, proposal = self._progress.setdefault(one.track, _Progress()), proposals[one.order]
            if progress.sent is False and self._is_certain(one.track):  # what seemed to be scenery has moved off
                progress.sent = progress.clear_since = None
            if progress.sent is not None:
                continue
            if progress.clear_since is None and not one.cut and one.overlapped <= _MOST_OVERLAP_IF_CLEAR:
                progress.clear_since = frame.seconds
            crop = cut_out(frame.pixels, proposal.box)
            worth = quality(
                crop, frame.pixels, proposal.objectness, cut=one.cut, overlapped=one.overlapped, filled=one.filled
            )
            if progress.views.wants(worth):
                whole = frame.pixels if self._rules.keep_frames else None
                around = Surroundings.of(frame.pixels, proposal.box) if self._rules.inspect else None
                place = _place(frame, proposal.box)
                size = math.nan if one.cut else Stages.size_of(proposal.box, *frame.pixels.shape[1::-1])
                progress.views.add(
                    View(worth, place, crop.copy(), proposal.features, one.cut, whole, around, size=size)
                )

    def update(self, frame: Frame, region: Region) -> None:
        """After the tracks have moved to the `frame`."""
        tracker = self._tracker
        if self._rules.line:
            self._note_contrary(frame.seconds)
        for track, row in tracker.take_ended():
            self._end(track, row, frame, region, left=not track.vanished)
        if self._rules.line:
            held = np.flatnonzero(
                np.array([self._is_believed(one, frame.seconds) for one in tracker.tracks], bool)
                & (tracker.rows["lost"] == 0)
            )
            self._cross([tracker.tracks[at] for at in held], tracker.rows[held], frame, region)
        for track in tracker.tracks:
            progress = self._progress[track]
            if progress.sent is None and track.confirmed and self._is_due(track, progress, frame.seconds):
                self._send(track)

    def finish(self, frame: Frame, region: Region) -> None:
        """For the items that are still in view when the source ends."""
        for at, track in enumerate(self._tracker.tracks):
            row: Array = self._tracker.rows[at]
            self._end(track, row, frame, region, left=not row["lost"], cut_short=True)

    def in_view(self, region: Region) -> list[tuple[Item, Box]]:
        tracker = self._tracker
        boxes = self._in(region, tracker.picture.clip(tracker.rows["box"])).tolist()
        shown = zip(tracker.tracks, boxes, tracker.rows["lost"], strict=True)
        return [(self._progress[track].item, tuple(box)) for track, box, lost in shown if not (lost and track.misses)]

    def _note_contrary(self, seconds: float) -> None:
        along = self._tracker.rows["velocity"] @ self._tracker.belt
        is_crowd = (along > 0).sum() >= max(_CROWD, 4 * (along < 0).sum())
        for track, contrary in zip(self._tracker.tracks, (is_crowd & (along < 0)).tolist(), strict=True):
            progress = self._progress[track]
            progress.contrary_since = (progress.contrary_since or seconds) if contrary else None

    def _is_believed(self, track: Track, seconds: float) -> bool:
        """A track that goes against a crowd for a moment has only slipped onto the item behind."""
        since = self._progress[track].contrary_since
        return track.confirmed and (since is None or seconds - since >= _CONTRARY_SECONDS)

    def _is_due(self, track: Track, progress: _Progress, seconds: float) -> bool:
        """Whether waiting is unlikely to bring a better view, or keeps a crossing waiting."""
        best, settle = progress.views.best, self._rules.settle
        if best is None:
            return False
        overdue = self._tracker.seconds - track.born >= max(LONGEST_UNNAMED_SECONDS, settle)
        if best.cut and self._rules.inspect:  # it can get no verdict yet
            return overdue
        since = [best.place.seconds, *(one.place.seconds for one in progress.waiting)]
        since += [] if progress.clear_since is None else [progress.clear_since]
        return overdue or seconds - min(since) >= settle - 1e-6 or (bool(progress.waiting) and not best.cut)

    def _end(
        self, track: Track, row: Array, frame: Frame, region: Region, *, left: bool, cut_short: bool = False
    ) -> None:
        """An item that has `left` went where its row says. Any other has vanished, and crosses nothing."""
        progress, age = self._progress[track], self._tracker.seconds - track.born
        glimpsed = not track.misses and progress.clear_since is not None and self._is_new(track)
        track.confirmed |= glimpsed and (cut_short or age >= _GLIMPSE_SECONDS or track.hits > 1)
        if track.confirmed:
            if left and self._rules.line and self._is_believed(track, frame.seconds):
                self._cross([track], row[None], frame, region)
            self._send(track)
        progress.item.judged |= progress.sent is None
        del self._progress[track]
        track.container = None

    def _send(self, track: Track) -> None:
        progress = self._progress[track]
        if progress.sent is not None or progress.views.best is None:
            return
        progress.sent = self._is_certain(track)
        container = track.container if track.is_part and track.container in self._progress else None
        if container and container.confirmed:
            self._send(container)
        within = self._progress[container].item if container else None
        self._report(Arrival(progress.item, progress.views.take(), progress.sent, within, self.doubtful))
        while progress.waiting:
            self._report(progress.waiting.pop(0))

    def _cross(self, tracks: list[Track], rows: Array, frame: Frame, region: Region) -> None:
        """The line is in pixels of the first frame, whatever size the frames have now."""
        assert self._rules.line
        boxes, odometers = self._in(self._first, rows["box"]), rows["odometer"] * self._scale(self._first)
        margins = _LINE_MARGIN * sides(boxes).min(axis=1)
        columns = centres(boxes), odometers, margins, rows["velocity"]
        for at, (track, *step) in enumerate(zip(tracks, *(one.tolist() for one in columns), strict=True)):
            progress = self._progress[track]
            progress.crossings = progress.crossings or self._begin_crossings(track, rows[at], self._rules.line)
            if direction := progress.crossings.step(*step):
                box = self._in(region, self._tracker.picture.clip(rows["box"][at]))
                crossing = Crossing(progress.item, direction, _place(frame, box.tolist()), self.doubtful)
                progress.has_crossed = True
                (progress.waiting.append if progress.sent is None else self._report)(crossing)

    def _begin_crossings(self, track: Track, row: Array, line: Line) -> Crossings:
        """An item may have passed the line before its first look, above all where the line is near the edge."""
        speed, back = math.hypot(*row["velocity"]), np.zeros(2)
        length = float(sides(row["box"]).max())
        if math.hypot(*row["odometer"]) > 0.05 * length and speed and not self._may_repeat_a_crossing(track, row):
            seconds = min(_UNSEEN_SECONDS + length / speed, track.born - self._tracker.began, 3 * _UNSEEN_SECONDS)
            back = -row["velocity"] * seconds
        start = centres(self._in(self._first, track.first_box)) + back * self._scale(self._first)
        return Crossings(line, start.tolist(), (back * self._scale(self._first)).tolist())

    def _may_repeat_a_crossing(self, track: Track, row: Array) -> bool:
        """Whether a new track lies on one that has crossed, or near one that has crossed and is lost."""
        tracker = self._tracker
        others = [at for at, one in enumerate(tracker.tracks) if one is not track and self._has_crossed(one)]
        boxes = tracker.rows["box"][others]
        near = np.hypot(*(centres(boxes) - centres(row["box"])).T) < 1.2 * sides(row["box"]).max()
        on = np.maximum(covered(boxes, row["box"])[:, 0], covered(row["box"], boxes)[0]) > 0.5
        return bool((on | (near & (tracker.rows["lost"][others] > 0))).any())

    def _has_crossed(self, track: Track) -> bool:
        return track in self._progress and self._progress[track].has_crossed

    def _is_new(self, track: Track) -> bool:
        """A box that appears where nothing has changed is a corner of the background, unless it was always there."""
        return track.has_come or track.born == self._tracker.began

    def _is_certain(self, track: Track) -> bool:
        return track.confirmed and not track.is_part and self._is_new(track)

    def _scale(self, region: Region) -> Array:
        return np.asarray(np.array([region.width, region.height]) / self._tracker.picture.bounds[2:])

    def _in(self, region: Region, boxes: Array) -> Array:
        """From the tracker's pixels to the frame's."""
        return np.asarray(boxes * np.tile(self._scale(region), 2) + np.tile([region.left, region.top], 2))


def _place(frame: Frame, box: Sequence[float]) -> Place:
    left, top, right, bottom = (round(float(side), 1) for side in box)
    return Place(frame.arrived, frame.number, round(frame.seconds, 3), (left, top, right, bottom))
