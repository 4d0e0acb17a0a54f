"""`twinshot evaluate`."""

from dataclasses import asdict
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from twinshot import RuntimeOptions
from twinshot_cli import box_options, console, options
from twinshot_cli.console import Meter, count, log
from twinshot_cli.detect import MinObjectness, Tiles
from twinshot_cli.evaluate_tables import show_boxes
from twinshot_cli.inspecting import FalseAlarms

if TYPE_CHECKING:
    from twinshot_evaluation.comparing import Comparison

_LINES = {
    "text_only_recall": "recall of text-only classes",
    "photo_recall": "recall of the other classes",
    "photo_recall_with_photos_for_all": "the same, with photos for all",
    "known_kept": "known queries kept",
    "kept_foretold": "the same, as the gallery foretold it",
    "false_accepts": "strangers accepted",
    "sure_false_accepts": "strangers accepted with a confidence of 80% or more",
    "kept_at_5": "known kept where 5% of these strangers get in",
}
_FOR_INSPECTION = ("bundle", "folder", "inspect", "first", "masks", "false_alarms", "draw", "as_json", "list_skipped")


@options.with_runtime
def evaluate(
    bundle: Annotated[
        list[Path],
        typer.Argument(
            metavar="BUNDLE...",
            help="One bundle, or several to compare. With --boxes, one bundle or a gallery.",
            readable=False,
        ),
    ],
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER",
            help="Class folders or feature files. With --boxes whole scenes, and with --inspect good parts.",
            readable=False,
        ),
    ],
    split: options.Split = None,
    part: Annotated[
        Literal["train", "val", "test"],
        typer.Option(help="Which classes of --split or of the feature files, or which scenes to ask about."),
    ] = "test",
    way: Annotated[
        str | None, typer.Option(metavar="N|all", help="Classes an episode. Default: 5, or all with --queries.")
    ] = None,
    shot: Annotated[
        str, typer.Option(metavar="K[,K...]", help="Photos a class; from a list, each class draws one. 0 is text only.")
    ] = "1",
    episodes: Annotated[
        int | None,
        typer.Option(min=1, help="Default: 600; with all classes, one pass over the first photos by name."),
    ] = None,
    queries: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Class folders of separate query photos.")
    ] = None,
    query_count: Annotated[int, typer.Option(min=1, help="Queries a class in each episode.")] = 15,
    recipe: Annotated[
        Literal["fast", "joint", "paper"],
        typer.Option(help="As enrolled, with all classes tuned together, or as the method's paper has it."),
    ] = "fast",
    strategy: Annotated[
        str | None,
        typer.Option(metavar="sg,sn,ag,svd-g,name|none|noise", help="Dual TriNet's. Default: all that the bundle has."),
    ] = None,
    level: Annotated[
        int | None, typer.Option(min=1, max=4, help="The one level that Dual TriNet decodes. Default: all four.")
    ] = None,
    classifier: Annotated[
        Literal["knn", "svm", "logistic"] | None,
        typer.Option(help="For Dual TriNet. Default: a gallery's search, or svm with --recipe paper."),
    ] = None,
    adapt: Annotated[bool, typer.Option("--adapt/--no-adapt", help="Adapt, as a new gallery does.")] = True,
    text_only: Annotated[int, typer.Option(min=0, help="Classes an episode that are enrolled without photos.")] = 0,
    unknown: Annotated[int, typer.Option(min=0, help="Classes an episode that are asked about but not enrolled.")] = 0,
    strangers: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Photos of no class, to ask about.")] = None,
    reject: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Photos that the gallery is to reject.")] = None,
    false_accept: Annotated[float | None, typer.Option(help="Aim the threshold at this rate, such as 0.05.")] = None,
    keep: Annotated[float | None, typer.Option(help="Or at keeping this share of known queries, such as 0.95.")] = None,
    semantics: options.Semantics = None,
    no_text: options.NoText = False,
    meaningless_names: Annotated[
        bool, typer.Option("--meaningless-names", help="Enrol under names such as SKU-1037.")
    ] = False,
    misleading_names: Annotated[
        bool, typer.Option("--misleading-names", help="Enrol each class under the next one's name.")
    ] = False,
    ablation: Annotated[bool, typer.Option("--ablation", help="Also score the recipe's parts and rivals.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    boxes: box_options.Boxes = None,
    names: box_options.Names = None,
    skip_bad_boxes: box_options.SkipBadBoxes = False,
    first: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="With --boxes or --inspect, teach from the first N photos by name."),
    ] = None,
    min_objectness: MinObjectness = None,
    tiles: Tiles = None,
    draw: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="With --boxes or --inspect, save pictures of the worst mistakes."),
    ] = None,
    inspect: Annotated[
        Path | None,
        typer.Option(metavar="QUERIES", help="Parts to inspect: a folder named good, and any others with faulty ones."),
    ] = None,
    masks: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Masks of their faults. Default: masks or ground_truth, beside QUERIES."),
    ] = None,
    false_alarms: FalseAlarms = None,
    as_json: options.Json = False,
    list_skipped: options.ListSkipped = False,
    *,
    runtime: RuntimeOptions,
) -> None:
    """Measure accuracy on your own photos.

    It runs the real runtime, beside the plain centroid. Of several bundles, it says which to take. With --boxes, it
    measures how well the objects of whole scenes are found and named, and with --inspect how well faults are caught.
    """
    given = dict(locals())
    from twinshot_evaluation import comparing, evaluating, inspection

    if inspect is not None:
        _refuse_unused(given, bundle)
        measured = inspection.evaluate_inspection(
            bundle[0],
            folder,
            inspect,
            first=first,
            masks=masks,
            false_alarms=false_alarms,
            draw=draw,
            list_skipped=list_skipped,
            options=runtime,
            progress=Meter(),
        )
        log.info("Running %s.", measured.model)
        if draw:
            log.info("Wrote %s.", draw)
        return (console.result_json if as_json else _print_inspection)(measured.summary)
    if masks is not None or false_alarms is not None:
        raise typer.BadParameter("--masks and --false-alarms belong to --inspect.")
    if (semantics is not None) + no_text + meaningless_names + misleading_names > 1:
        raise typer.BadParameter("Give only one of --semantics, --no-text, --meaningless-names and --misleading-names.")
    if way and way != "all" and not (way.isdecimal() and int(way) > 0):
        raise typer.BadParameter(f"{way!r} is neither a number of classes nor 'all'.", param_hint="--way")
    settings: dict[str, Any] = {
        "split": split,
        "part": part,
        "way": int(way) if way and way.isdecimal() else way,
        "shot": options.numbers(shot, "--shot", least=0),
        "episodes": episodes,
        "queries": queries,
        "query_count": query_count,
        "recipe": recipe,
        "strategy": options.names(strategy, "--strategy", evaluating.STRATEGIES),
        "level": level,
        "classifier": classifier,
        "adapt": adapt,
        "text_only": text_only,
        "unknown": unknown,
        "strangers": strangers,
        "reject": reject,
        "false_accept": false_accept,
        "keep": keep,
        "misleading_names": misleading_names,
        "semantics": semantics,
        "no_text": no_text,
        "meaningless_names": meaningless_names,
        "ablation": ablation,
        "report": report,
        "seed": seed,
        "boxes": boxes,
        "names": names,
        "skip_bad_boxes": skip_bad_boxes,
        "first": first,
        "min_objectness": min_objectness,
        "tiles": tiles,
        "draw": draw,
        "list_skipped": list_skipped,
        "options": runtime,
        "progress": Meter(),
    }
    if len(bundle) > 1:
        comparison = comparing.compare(bundle, folder, **settings)
        return console.result_json(asdict(comparison)) if as_json else _print_comparison(comparison)
    evaluation = evaluating.evaluate(bundle[0], folder, **settings)
    log.info("Running %s.", evaluation.model)
    for written in filter(None, (report, draw)):
        log.info("Wrote %s.", written)
    return (console.result_json if as_json else show_boxes if boxes else _print)(evaluation.summary)


def _refuse_unused(given: dict[str, Any], bundles: list[Path]) -> None:
    """An option that --inspect would pass over is a mistake."""
    if len(bundles) > 1:
        raise typer.BadParameter("--inspect measures one bundle.")
    for name, parameter in signature(evaluate).parameters.items():
        if name in given and name not in _FOR_INSPECTION and given[name] != parameter.default:
            hint = " --first N teaches from the first N photos." if name == "shot" else ""
            raise typer.BadParameter(f"--{name.replace('_', '-')} has no meaning with --inspect.{hint}")


def _print_inspection(summary: dict[str, Any]) -> None:
    console.result(
        f"Taught from {count(summary['photos'], 'photo')}, with a threshold for "
        f"{summary['false_alarms_aimed_at']:g}% false alarms"
    )
    rows = [("AUROC of photos", f"{summary['auroc']:.3f}")]
    if summary["pixel_auroc"] is not None:
        rows.append(("AUROC of pixels", f"{summary['pixel_auroc']:.3f}"))
    for line, kind, share in (("faults caught", "faulty", "faults_caught"), ("false alarms", "good", "false_alarms")):
        rows.append((line, f"{summary[f'{kind}_flagged']} of {summary[kind]} ({summary[share]:.0f}%)"))
    if len(folders := summary["folders"]) > 2:
        rows += [(f"flagged in {name}", f"{own['flagged']} of {own['photos']}") for name, own in folders.items()]
    console.table(rows, left=2)


def _print_comparison(comparison: "Comparison") -> None:
    console.result(_heading(comparison.bundles[0].summary))
    rows = [("bundle", "runs in", "accuracy", "behind the best", "ms a photo")]
    for one in comparison.bundles:
        summary, behind = one.summary, f"{one.behind:.2f} +- {one.behind_ci95:.2f}" if one.behind else ""
        accuracy, where = (
            f"{summary['accuracy']:.2f}% +- {summary['ci95']:.2f}",
            f"{summary['backend']} {summary['precision']}",
        )
        rows.append((one.bundle, where, accuracy, behind, f"{one.milliseconds:.1f}"))
    console.table(rows, left=2)
    console.result(f"Take {comparison.take}. {comparison.reason}")


def _heading(summary: dict[str, Any]) -> str:
    return (
        f"{summary['way']}-way {summary['shot']}-shot, {count(summary['episodes'], 'episode')}, "
        f"{summary['queries']} queries, {summary['recipe']} recipe"
    )


def _print(summary: dict[str, Any]) -> None:
    console.result(_heading(summary))
    rows = [("accuracy", f"{summary['accuracy']:.2f}% +- {summary['ci95']:.2f}")]
    if summary["centroid_accuracy"] is not None:
        rows.append(("plain centroid", f"{summary['centroid_accuracy']:.2f}% +- {summary['centroid_ci95']:.2f}"))
        rows.append(("gain", f"{summary['gain']:+.2f} +- {summary['gain_ci95']:.2f}"))
        rows.append(("centred centroid", f"{summary['centred_accuracy']:.2f}% +- {summary['centred_ci95']:.2f}"))
    rows += [(f"ablation: {name}", f"{value:.2f}%") for name, value in summary.get("ablation", {}).items()]
    rows += [(line, f"{summary[key]:.2f}%") for key, line in _LINES.items() if summary.get(key) is not None]
    ratios = {"auroc": "AUROC", "centroid_auroc": "AUROC of the plain centroid", "ece": "calibration error"}
    console.table(rows + [(line, f"{summary[key]:.3f}") for key, line in ratios.items() if key in summary], left=2)
