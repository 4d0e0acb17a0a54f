"""What the user names as a source of frames, and how OpenCV opens it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from twinshot.errors import InputError
from twinshot.extras import opencv


@dataclass(frozen=True)
class Source:
    kind: Literal["camera", "file", "stream", "pipeline"]
    address: str

    @classmethod
    def parse(cls, text: str) -> "Source":
        if re.search("[\ud800-\udfff\0]", text):
            raise InputError(f"OpenCV cannot open {text!r}, whose name is not UTF-8.")
        if re.fullmatch(r"[0-9]{1,4}|/dev/(video|v4l/).*", text):
            return cls("camera", text)
        if re.match(r"[a-zA-Z][\w+]*://", text):
            return cls("stream", text)
        if "!" in text and not _is_file(text):
            return cls("pipeline", text)
        if not _is_file(text):
            raise InputError(f"There is no video file {text}. A source may also be a camera's index, URL or pipeline.")
        return cls("file", text)

    def __str__(self) -> str:
        """Without the passwords that cameras' addresses hold."""
        if self.kind in ("camera", "file"):
            return f"camera {self.address}" if self.kind == "camera" else self.address
        if self.kind == "pipeline":
            return f"the pipeline that starts with {self.address.replace('!', ' ').split(' ')[0]}"
        return re.sub(r"[?#].*", "", re.sub(r"(?<=://).*@", "", self.address, count=1))

    def connect(self, timeout: float) -> Any:
        """A `cv2.VideoCapture`, or None if the source does not open."""
        cv2 = opencv()
        milliseconds = max(1, round(timeout * 1000))
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, milliseconds, cv2.CAP_PROP_READ_TIMEOUT_MSEC, milliseconds]
        if self.kind == "camera":
            capture = cv2.VideoCapture(int(self.address) if self.address.isdecimal() else self.address)
        elif self.kind == "file":  # FFmpeg would read a relative name such as `12:00.mp4` as a protocol
            capture = cv2.VideoCapture(str(Path(self.address).absolute()))
        elif self.kind == "stream":
            capture = cv2.VideoCapture(self.address, cv2.CAP_FFMPEG, limits)
        elif cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            capture = cv2.VideoCapture(self.address, cv2.CAP_GSTREAMER)  # before 4.7, limits make it fail
        else:
            raise InputError("This OpenCV was built without GStreamer, as pip's is. Use JetPack's or your system's.")
        return capture if capture.isOpened() else None


def _is_file(text: str) -> bool:
    try:
        return Path(text).is_file()
    except OSError:  # a pipeline may be longer than any name
        return False
