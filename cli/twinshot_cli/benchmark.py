"""`twinshot benchmark`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twinshot.backends.ort import usable_cores
from twinshot.bundle import Bundle
from twinshot.errors import MissingExtraError
from twinshot.extras import require
from twinshot.files import refuse_unwritable
from twinshot.folders import Finder
from twinshot.model import Model
from twinshot_cli import console, options
from twinshot_cli.console import Meter, log
from twinshot_cli.opening import announce

if TYPE_CHECKING:
    from twinshot.benchmark.peers import Peer

_MAX_PHOTOS = 200


def benchmark(
    bundle: options.BundlePath,
    photos: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Photos to time on. Default: the bundle's probe photographs.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="torch,openvino", help="Peers to time in the same run.")
    ] = None,
    classes: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Class folders to search, and to check the search's shortlist on."),
    ] = None,
    batch_sizes: Annotated[str, typer.Option(metavar="N[,N...]")] = "1,8",
    gallery_sizes: Annotated[str, typer.Option(metavar="N[,N...]")] = "10,1000,10000",
    calls: Annotated[int, typer.Option(min=1, help="Timed calls of each stage.")] = 50,
    cold_runs: Annotated[int, typer.Option(min=0, help="Timed runs of each whole process.")] = 3,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the times as PNG, SVG or PDF.")] = None,
    as_json: options.Json = False,
    backend: Annotated[options.BackendName, typer.Option(help="auto times every back end that runs.")] = "auto",
    precision: Annotated[options.PrecisionName | None, typer.Option(help="Default: all that the bundle has.")] = None,
    threads: options.Threads = None,
) -> None:
    """Time each stage of classifying and enrolling, beside torch and OpenVINO if asked."""
    from twinshot import machine
    from twinshot.benchmark import jobs, report, suite
    from twinshot.evaluation.episodes import evenly

    wanted, threads = options.names(against, "--against", ("torch", "openvino")), threads or usable_cores()
    if plot:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise typer.BadParameter("Name a .png, .svg or .pdf file.", param_hint="--plot")
        refuse_unwritable(plot)
        require("plot", "matplotlib")
    work = suite.Workload(
        evenly(Finder().photos([photos]), _MAX_PHOTOS) if photos else (),
        Finder().all_classes(classes or ()),
        options.numbers(batch_sizes, "--batch-sizes", least=1),
        options.numbers(gallery_sizes, "--gallery-sizes", least=1),
        calls,
        cold_runs,
    )
    models = suite.open_models(Bundle(bundle), backend, precision, threads)
    for model in models:
        announce(model)
    peers = [peer for name in wanted if (peer := _peer(name, models[0].bundle, threads))]

    def command(model: Model, gallery: Path, photo: Path) -> list[str]:
        chosen = ["--backend", model.backend.name, "--precision", model.backbone.precision, "--threads", str(threads)]
        return [sys.executable, "-m", "twinshot_cli", "classify", *chosen, "--", str(gallery), str(photo)]

    measured = suite.measure(models, peers, work, command, Meter())
    ratios = report.ratios(measured.timings, [jobs.runner_name(model) for model in models])
    setting = {"model": models[0].card.name, "threads": str(threads), **machine.hardware()}
    setting |= {
        f"{model.backend.name} back end": model.backend.device for model in models if model.backend.name != "cpu"
    }
    versions = {name: version for name, version in machine.versions().items() if version}
    if as_json:
        console.result_json({"setting": setting, "versions": versions, **asdict(measured), "ratios": ratios})
    else:
        console.table([*setting.items(), ("versions", ", ".join(map(" ".join, versions.items())))], left=2)
        console.result()
        rows = [
            (
                t.stage,
                t.runner,
                t.batch,
                t.classes,
                *(f"{v:.2f}" for v in (t.p50, t.p95, t.p99, t.per_second)),
                t.megabytes,
            )
            for t in measured.timings
        ]
        console.table(
            [("stage", "on", "batch", "classes", "p50 ms", "p95 ms", "p99 ms", "a second", "MiB"), *rows], left=2
        )
        console.result()
        console.table([(name, f"{value:.3f}") for name, value in ratios.items()])
        for one in measured.agreements:
            console.result(
                f"Among {one.classes} real classes, the search agrees with an exhaustive one "
                f"on {one.agreed} of {one.queries} queries"
            )
    if plot:
        title = f"{setting['model']} on {setting['cpu']}"
        report.write_plot(plot, title, measured.timings, [peer.name for peer in peers])


def _peer(name: str, bundle: Bundle, threads: int) -> "Peer | None":
    try:
        if name == "openvino":
            from twinshot.benchmark.peers import openvino_peer

            return openvino_peer(bundle, threads)
        from twinshot_training.peers.eager import torch_peer

        return torch_peer(bundle, threads)
    except MissingExtraError as error:
        log.warning("The %s peer is left out: %s", name, error)
        return None
