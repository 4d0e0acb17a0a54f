"""What the backbone sees of a box."""

import math

import numpy as np

from twinshot.arrays import Pixels
from twinshot.extras import opencv
from twinshot.images.preprocessing import Preprocessing
from twinshot.results import Box

MOST_STRETCH = 1.5
"""A little stretching shows small print larger. More would make a long, thin thing look like a short, thick one."""


def crop(pixels: Pixels, box: Box, size: int) -> Pixels:
    """The box in a square of at most `size` pixels. What is left beside a long one has the colour of its edges."""
    cv2 = opencv()
    part = pixels[math.floor(box[1]) : math.ceil(box[3]), math.floor(box[0]) : math.ceil(box[2])]
    longer = max(part.shape[:2])
    side, how = min(longer, size), cv2.INTER_AREA if longer > size else cv2.INTER_CUBIC
    height, width = (max(1, round(side * min(1, MOST_STRETCH * own / longer))) for own in part.shape[:2])
    part = cv2.resize(np.ascontiguousarray(part), (width, height), interpolation=how)
    if height == width:
        return np.asarray(part)
    edges = np.concatenate([part[0], part[-1], part[:, 0], part[:, -1]])
    square, top, left = np.empty((side, side, 3), np.uint8), (side - height) // 2, (side - width) // 2
    square[:] = np.median(edges, axis=0)
    square[top : top + height, left : left + width] = part
    return square


def crop_views(square: Pixels, preprocessing: Preprocessing) -> list[Pixels]:
    """What an enrolled box is learnt from. A half turn keeps its shape, and names better than a quarter."""
    whole = preprocessing.whole(square)
    return [whole, np.ascontiguousarray(np.rot90(whole, 2))]
