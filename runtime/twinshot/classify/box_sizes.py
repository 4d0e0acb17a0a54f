"""The sizes of a gallery's boxes, as the search takes them."""

import math
import statistics
from collections import defaultdict

from twinshot.images.decoding import measure_picture
from twinshot.search.fitting import spread
from twinshot.search.sizes import box_size
from twinshot.store.gallery import Gallery
from twinshot.store.photos import PHOTO

MAX_SCENES = 8
"""Of each class."""


class BoxSizes:
    """Every call belongs inside a transaction."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery
        self._shapes: dict[str, tuple[int, int]] = {}

    def of(self, class_id: int) -> list[float]:
        """A scene of one class alone counts once: its boxes may owe their size to where the camera stood."""
        mine = "WHERE photo IN (SELECT id FROM photos WHERE class = ? AND kind = ?)"
        scenes, by_scene = self._gallery.photos.scenes, defaultdict(list)
        for scene, shares in scenes.boxes(mine, class_id, PHOTO).values():
            by_scene[scene].append(shares)
        sizes = []
        for scene in spread(sorted(by_scene), MAX_SCENES):
            if scene not in self._shapes:
                self._shapes[scene] = measure_picture(scenes.file(scene), f"A scene in {self._gallery.path}")[0]
            width, height = self._shapes[scene]
            boxes = [(one[0] * width, one[1] * height, one[2] * width, one[3] * height) for one in by_scene[scene]]
            own = sorted(size for box in boxes if not math.isnan(size := box_size(box, width, height)))
            shared = len(scenes.boxes("WHERE scene = ?", scene)) > len(boxes)
            sizes += own if shared or not own else [statistics.median(own)]
        return sizes
