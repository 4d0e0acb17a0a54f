"""Twinshot: teach a camera a new class from one photo, a name, or both. Only what `__all__` lists is public."""

from twinshot.arrays import Pixels, Progress
from twinshot.bundle.engines import write_engines
from twinshot.classifier import Classifier
from twinshot.classify.photos import Query
from twinshot.datasets.box_files import LabelledBox, LabelledPhoto, read_boxes
from twinshot.detect.objects import Detected
from twinshot.detect.options import DetectOptions
from twinshot.detect.proposals import Proposal
from twinshot.encoders.embeddings import Embeddings
from twinshot.errors import (
    BackendError,
    BundleError,
    EmptyGalleryError,
    GalleryError,
    InputError,
    MissingExtraError,
    NotFoundError,
    OutOfMemoryError,
    TwinLabelError,
    TwinshotError,
    UsageError,
)
from twinshot.gallery import ExampleKind, Gallery
from twinshot.inspect.inspector import Inspector
from twinshot.inspect.results import Fault, Inspected, Inspection, InspectionInfo
from twinshot.labels import clean_label
from twinshot.options import DOUBTFUL_BELOW, RuntimeOptions
from twinshot.results import (
    Box,
    Candidate,
    ClassInfo,
    Correction,
    Detection,
    Doubtful,
    Enrolment,
    HistoryEntry,
    ModelInfo,
    PhotoInfo,
    Prediction,
    ThresholdCost,
    ThresholdInfo,
    as_json,
)
from twinshot.review.queue import ReviewQueue
from twinshot.stages import Stages
from twinshot.store.revisions import Revision
from twinshot.sync.report import Change, LocalClass, SyncReport
from twinshot.sync.serving import Master

__version__ = "0.1.0"
__all__ = [
    "DOUBTFUL_BELOW",
    "BackendError",
    "Box",
    "BundleError",
    "Candidate",
    "Change",
    "ClassInfo",
    "Classifier",
    "Correction",
    "DetectOptions",
    "Detected",
    "Detection",
    "Doubtful",
    "Embeddings",
    "EmptyGalleryError",
    "Enrolment",
    "ExampleKind",
    "Fault",
    "Gallery",
    "GalleryError",
    "HistoryEntry",
    "InputError",
    "Inspected",
    "Inspection",
    "InspectionInfo",
    "Inspector",
    "LabelledBox",
    "LabelledPhoto",
    "LocalClass",
    "Master",
    "MissingExtraError",
    "ModelInfo",
    "NotFoundError",
    "OutOfMemoryError",
    "PhotoInfo",
    "Pixels",
    "Prediction",
    "Progress",
    "Proposal",
    "Query",
    "ReviewQueue",
    "Revision",
    "RuntimeOptions",
    "Stages",
    "SyncReport",
    "ThresholdCost",
    "ThresholdInfo",
    "TwinLabelError",
    "TwinshotError",
    "UsageError",
    "as_json",
    "clean_label",
    "read_boxes",
    "write_engines",
]
