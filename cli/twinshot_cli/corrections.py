"""The commands of `twinshot gallery` that deal with wrong and doubtful answers."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from twinshot import Doubtful, Gallery, NotFoundError, ReviewQueue, RuntimeOptions, as_json
from twinshot.datasets import Finder
from twinshot.images import colour_of, draw_boxes, encode_image, read_photo
from twinshot_cli import console, options
from twinshot_cli.console import count, log
from twinshot_cli.opening import NO_GRAPHS, announce, open_classifier, warn


@options.with_runtime
def correct(
    gallery: options.GalleryPath,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="Photos, or folders of them.", readable=False)
    ] = None,
    waiting: Annotated[
        int | None, typer.Option(min=0, metavar="ID", help="A picture of 'gallery review', in place of a PATH.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="The right class. A new label makes one.")] = None,
    reject: Annotated[bool, typer.Option("--reject", help="The answer should have been unknown.")] = False,
    box: Annotated[
        str | None, typer.Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Where the object is in the one photo.")
    ] = None,
    allow_twin: Annotated[
        bool, typer.Option("--allow-twin", help="Make the class even if its label is nearly another's.")
    ] = False,
    list_skipped: options.ListSkipped = False,
    bundle: options.MovedBundle = None,
    *,
    runtime: RuntimeOptions,
) -> None:
    """Put a wrong answer right. The photos go to a class or to the photos to reject, and leave any other class."""
    if reject == (label is not None):
        raise typer.BadParameter("Give either the right --label, or --reject.")
    if bool(paths) == (waiting is not None):
        raise typer.BadParameter("Give either photos, or the id of one that is --waiting for review.")
    finder = Finder()
    photos = finder.photos(paths or ())
    if box is not None and len(photos) != 1:
        raise typer.BadParameter(f"--box belongs to one photo that is given by its path, not to {len(photos)}.")
    boxes = None if box is None else options.box(box)
    with open_classifier(gallery, bundle, runtime) as classifier:
        if waiting is not None and label is not None:
            done = classifier.review.correct(waiting, label, allow_twin=allow_twin)
        elif waiting is not None:
            done = classifier.review.reject(waiting)
        elif label is not None:
            done = classifier.correct(label, photos, boxes=boxes, allow_twin=allow_twin)
        else:
            done = classifier.reject(photos, boxes=boxes)
        announce(classifier)
    finder.report(listed=list_skipped)
    warn(done.warnings)
    place = "Photos to reject" if label is None else f"Corrected {done.label}"
    console.result(f"{place}: {count(done.photos, 'photo')} ({done.added} new)")


def review(
    gallery: options.GalleryPath,
    save: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="A new folder to write them to, as ID.jpg with any box drawn.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Delete them all.")] = False,
    in_json: options.Json = False,
) -> None:
    """List or delete the doubtful pictures that 'serve' or 'watch' kept for --review."""
    with Gallery.open(gallery) as opened:
        waiting = opened.review.waiting()
        if save is not None:
            _save(opened.review, waiting, save)
        if clear:
            opened.review.clear(up_to=max((entry.id for entry in waiting), default=0))
    if clear:
        console.result(f"Deleted {count(len(waiting), 'picture')}")
    elif in_json:
        for entry in waiting:
            console.result_json(as_json(entry))
    else:
        rows = [(one.id, one.time, one.label or "(unknown)", one.best, f"{one.confidence:.0%}") for one in waiting]
        console.table([("id", "time", "answer", "nearest", "confidence"), *rows], left=4)


def _save(queue: ReviewQueue, waiting: list[Doubtful], folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True)
    for entry in waiting:
        with suppress(NotFoundError):  # the service has made room for a newer one meanwhile
            picture = queue.picture(entry.id, whole=True)
            if entry.box:
                drawn = draw_boxes(read_photo(picture).pixels, [(entry.box, "", colour_of(entry.best))])
                picture = encode_image(drawn, ".jpg")
            (folder / f"{entry.id}.jpg").write_bytes(picture)


@options.with_runtime
def threshold(
    gallery: options.GalleryPath,
    keep: Annotated[float | None, typer.Option(help="The share of known objects to accept, such as 0.99.")] = None,
    false_accept: Annotated[
        float | None, typer.Option(help="The share of strangers that may get in, such as 0.05.")
    ] = None,
    value: Annotated[float | None, typer.Option(help="Fix the score that a known object must exceed.")] = None,
    reject: Annotated[list[Path] | None, typer.Option(help="A photo, or a folder of photos, to turn away.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Return to the default. The photos to reject stay.")] = False,
    in_json: options.Json = False,
    list_skipped: options.ListSkipped = False,
    bundle: options.MovedBundle = None,
    *,
    runtime: RuntimeOptions,
) -> None:
    """Show or set when an object counts as unknown."""
    finder = Finder()
    paths = finder.photos(reject or ())
    with open_classifier(gallery, bundle, runtime if paths else NO_GRAPHS) as classifier:
        if paths or reset or (keep, false_accept, value) != (None, None, None):
            classifier.set_threshold(keep=keep, false_accept=false_accept, value=value, reject=paths, reset=reset)
        if paths:
            announce(classifier)
        info = classifier.threshold_info()
    finder.report(listed=list_skipped)
    if in_json:
        console.result_json(as_json(info))
        return
    origin = "fixed" if info.fixed else "default"
    if info.false_accept:
        origin = f"for {100 * info.false_accept:g}% false accepts on {info.fitted_on}"
    if info.keep:
        origin = f"to keep {100 * info.keep:g}% of known objects, fitted on {info.fitted_on}"
    console.result(f"Threshold {info.threshold:.3f} ({origin}), with {count(info.rejects, 'photo')} to reject")
    kept, let_in = _share(info.kept, info.kept_range), _share(info.let_in, info.let_in_range)
    console.result(f"It keeps {kept} of known objects, and lets in {let_in} of strangers of the same kind")
    if info.kept is None:
        log.info("To measure what is kept, give some classes a second photo.")
    if info.let_in is None:
        log.info("To measure what is let in, add photos with --reject.")


def _share(estimate: float | None, likely: tuple[float, float] | None) -> str:
    return "an unknown share" if likely is None else f"about {estimate:.0%} ({likely[0]:.0%} to {likely[1]:.0%})"
