"""`twinshot classify`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from twinshot import Classifier, InputError, Prediction, RuntimeOptions, as_json
from twinshot.datasets import Finder
from twinshot_cli import box_options, console, options
from twinshot_cli.opening import announce, open_classifier

JSON_TOP = 3
_ONE_CLASS = (
    "With one class, this tells only whether a photo shows that kind of thing. 'twinshot inspect' finds faults."
)


@options.with_runtime
def classify(
    gallery: options.GalleryPath,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Photos, or folders of them.", readable=False)],
    top: Annotated[
        int | None, typer.Option(min=1, help=f"How many nearest classes to show. Default: 1, or {JSON_TOP} in JSON.")
    ] = None,
    boxes: box_options.Boxes = None,
    in_json: options.Json = False,
    list_skipped: options.ListSkipped = False,
    bundle: options.MovedBundle = None,
    *,
    runtime: RuntimeOptions,
) -> None:
    """Name the class of each photo or box, or say that it is unknown. A bad one does not stop the others."""
    finder, failed, announced = Finder(), False, False
    with open_classifier(gallery, bundle, runtime) as classifier:
        top = top or (JSON_TOP if in_json else 1)
        if boxes is None:
            answers = classifier.classify_each(finder.photos(paths), top=top)
        else:
            answers = _each_box(classifier, paths, boxes, top, finder)
        for answer in answers:
            if isinstance(answer, InputError):
                console.error(str(answer))
                failed = True
                continue
            if not announced:
                announce(classifier)
                if len(classifier.classes()) == 1:
                    console.log.info(_ONE_CLASS)
                announced = True
            for prediction in answer:
                if in_json:
                    console.result_json(as_json(prediction))
                else:
                    console.result(in_words(prediction))
    finder.report(listed=list_skipped)
    raise typer.Exit(int(failed))


def _each_box(
    classifier: Classifier, paths: list[Path], boxes: Path, top: int, finder: Finder
) -> Iterator[list[Prediction] | InputError]:
    checked = box_options.find(boxes, None, paths, finder, named=False)
    yield from (*checked.unreadable.values(), *checked.faults)
    boxed = {photo.path: [one.box for one in photo.singles] for photo in checked.photos if photo.singles}
    finder.skipped.update((photo.path, "without a box") for photo in checked.photos if not photo.singles)
    yield from classifier.classify_each(list(boxed), boxes=list(boxed.values()), top=top)


def in_words(prediction: Prediction) -> str:
    ranked = [f"{one.label} ({one.confidence:.0%})" for one in prediction.top]
    subject = f"{prediction.path} {console.box_in_words(prediction.box)}" if prediction.box else prediction.path
    if prediction.metadata:
        ranked[0] += f" [{console.metadata_in_words(prediction.metadata)}]"
    if prediction.label is None:
        return f"{subject}: unknown; nearest {', '.join(ranked)}"
    return f"{subject}: {'; then '.join(filter(None, [ranked[0], ', '.join(ranked[1:])]))}"
