"""The annotated video."""

from pathlib import Path
from typing import Any

from twinshot.arrays import Pixels
from twinshot.errors import InputError
from twinshot.extras import opencv
from twinshot.files import refuse_existing
from twinshot.video.watching import Sighting

_CODECS = {".mp4": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
_KNOWN, _UNKNOWN, _TEXT = (60, 150, 30), (20, 110, 220), (255, 255, 255)
_LONGEST_GAP_SECONDS = 2


def annotate(sighting: Sighting) -> Pixels:
    """The frame with a box around what the model saw, and the answer in its corner."""
    cv2 = opencv()
    pixels, box, answer = sighting.frame.pixels.copy(), sighting.region.central_square(), sighting.steady
    colour = _UNKNOWN if answer.label is None else _KNOWN
    text = "unknown" if answer.label is None else f"{answer.label} {answer.confidence:.0%}"
    scale = max(0.5, len(pixels) / 700)
    stroke, font = round(1.5 * scale), cv2.FONT_HERSHEY_SIMPLEX
    (width, height), below = cv2.getTextSize(text, font, scale, stroke)
    margin = below + 2 * stroke
    left = max(0, min(box.left, pixels.shape[1] - width - 2 * margin))
    cv2.rectangle(pixels, (box.left, box.top, box.width, box.height), colour, 2 * stroke)
    cv2.rectangle(pixels, (left, box.top, width + 2 * margin, height + 2 * margin), colour, cv2.FILLED)
    cv2.putText(pixels, text, (left + margin, box.top + margin + height), font, scale, _TEXT, stroke, cv2.LINE_AA)
    return pixels


class Recorder:
    """Keeps the first frame's size and rate. A live frame is repeated for those passed over, to keep real time."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in _CODECS:
            raise InputError(f"Cannot write {path}: name a file that ends in {', '.join(_CODECS)}.")
        refuse_existing(path)
        self._path, self._written = path, 0
        self._writer: Any = None

    def add(self, sighting: Sighting) -> None:
        cv2, frame = opencv(), sighting.frame
        if self._writer is None:
            self._size, self._rate = frame.pixels.shape[1::-1], frame.rate
            self._written = round(frame.seconds * self._rate)
            codec = cv2.VideoWriter.fourcc(*_CODECS[self._path.suffix.lower()])
            self._writer = cv2.VideoWriter(str(self._path.absolute()), codec, self._rate, self._size)
            if not self._writer.isOpened():
                raise InputError(f"Cannot write the video {self._path}. Check the folder, or try an .avi file.")
        due = round(frame.seconds * self._rate) + 1 if frame.live else self._written + 1
        pixels = cv2.resize(annotate(sighting), self._size)
        for _ in range(min(due - self._written, max(1, round(_LONGEST_GAP_SECONDS * self._rate)))):
            self._writer.write(pixels)
        self._written = max(due, self._written)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
