"""A gallery under other processes, kills and a full disk."""

import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from twinshot import GalleryError
from twinshot.gallery.store import Store
from twinshot.recipes import fast

WRITER = """
import sys
import numpy as np
from twinshot import Classifier

with Classifier.open(sys.argv[1], threads=1) as classifier:
    for number in range(int(sys.argv[3])):
        photo = np.random.default_rng().integers(0, 256, (40, 40, 3), np.uint8)
        print(classifier.enroll(f"{sys.argv[2]} {number}", photo).label, flush=True)
"""


def writer(gallery, name, count):
    return subprocess.Popen(
        [sys.executable, "-c", WRITER, gallery, name, str(count)], stdout=subprocess.PIPE, text=True
    )


def assert_whole(classifier, gallery, acknowledged):
    assert acknowledged <= {one.label for one in classifier.classes()}
    assert {one.photos for one in classifier.classes()} == {1}
    assert len(classifier.classify(np.zeros((9, 9, 3), np.uint8), top=9999)[0].top) == len(classifier.classes())
    with closing(sqlite3.connect(gallery)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_kill_at_any_moment_keeps_every_acknowledged_class(classifier, gallery):
    moments, acknowledged = random.Random(0), set()
    for round_ in range(6):
        with writer(gallery, f"round {round_}", 10_000) as process:
            acknowledged.add(process.stdout.readline().strip())
            while round_ % 2 and not os.path.exists(f"{gallery}-journal"):  # noqa: PTH110 (in the midst of a commit)
                assert process.poll() is None
            time.sleep(0 if round_ % 2 else moments.uniform(0, 0.3))
            process.send_signal(signal.SIGKILL)
            acknowledged |= set(process.stdout.read().splitlines())
        assert_whole(classifier, gallery, acknowledged)


def test_processes_enrol_at_once_while_another_classifies(classifier, gallery, photos):
    with writer(gallery, "left", 15) as left, writer(gallery, "right", 15) as right:
        while left.poll() is None or right.poll() is None:
            assert classifier.classify(photos / "cat" / "1.jpg")[0].label == "cat"
    assert (left.returncode, right.returncode, len(classifier.classes())) == (0, 0, 33)


def test_a_full_disk_loses_nothing(classifier, gallery, photos):
    before, limits = gallery.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 4096, limits[1]))
    try:
        with pytest.raises(GalleryError, match="Nothing was changed"):
            classifier.enroll("coins", photos / "coins" / "0.jpg")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert classifier.classify(photos / "coins" / "1.jpg")[0].best != "coins"
    assert gallery.read_bytes() == before
    assert classifier.enroll("coins", photos / "coins" / "0.jpg").photos == 1


def test_a_feature_that_is_not_a_number_is_never_stored(classifier, gallery, monkeypatch):
    before, synthesise = gallery.read_bytes(), fast.synthesise
    monkeypatch.setattr(fast, "synthesise", lambda *arguments: synthesise(*arguments) * np.nan)
    with pytest.raises(GalleryError, match="not a number"):
        classifier.enroll("zebra")
    assert gallery.read_bytes() == before


def test_commits_are_fully_synced_and_leave_one_file(gallery):
    with closing(Store(gallery)) as store, store.reading():
        assert (store.value("PRAGMA synchronous"), store.value("PRAGMA journal_mode")) == (3, "delete")
    assert list(gallery.parent.iterdir()) == [gallery]
