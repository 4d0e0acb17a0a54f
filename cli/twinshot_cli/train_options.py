"""What the training commands share: arguments, and the closing report."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from twinshot_cli import console

Checkpoint = Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="The file to write.")]
Folders = Annotated[
    list[Path], typer.Argument(metavar="FOLDER...", help="Folders of class folders; or, for SigLIP, a file of names.")
]
Val = Annotated[
    list[Path] | None,
    typer.Option("--val", metavar="FOLDER", help="Classes to validate on. Default: a fifth of the training classes."),
]
Exclude = Annotated[Path | None, typer.Option("--exclude", metavar="FILE", help="Classes to leave out, one a line.")]
MaxPhotos = Annotated[int | None, typer.Option("--max-photos", min=1, help="Use only each class's first photos.")]
Rate = Annotated[float, typer.Option(min=1e-8, max=1, help="The peak learning rate on the base classes.")]
Seed = Annotated[int, typer.Option("--seed", min=0)]
Terms = Annotated[str | None, typer.Option("--terms", help="The heads' licence, for the manifest.")]
TextModel = Annotated[
    str | None,
    typer.Option(
        "--text-model",
        metavar="FOLDER",
        help="The text encoder's files, in place of the model hub. Or siglip2-base, to read names with its tower.",
    ),
]
WordVectors = Annotated[
    Path | None,
    typer.Option("--word-vectors", metavar="FILE", help="GloVe or word2vec text, in place of the text encoder."),
]
Backbone = Annotated[
    str | None,
    typer.Option(
        "--backbone", help="A preset (default: dinov2-small), a timm or transformers model, or a file of ours."
    ),
]
Descriptions = Annotated[
    Path | None, typer.Option("--descriptions", metavar="TABLE", help="Descriptions to learn from beside the names.")
]
Attributes = Annotated[
    Path | None, typer.Option("--attributes", metavar="TABLE", help="Attributes, in place of the text encoder.")
]
Steps = Annotated[int, typer.Option("--steps", min=1, help="DCVAE's optimiser steps.")]
FULL_WIDTHS = "64,128,256,512"
Widths = Annotated[str, typer.Option("--widths", metavar="A,B,C,D", help="Channels of the four stages.")]
Size = Annotated[
    int | None,
    typer.Option("--size", min=16, max=512, help="The input's side. Default: the photos' own, from 32 to 84 pixels."),
]
Schedule = Annotated[
    Literal["short", "paper"], typer.Option("--schedule", help="30 one-cycle epochs, or the DCVAE paper's 100.")
]
Epochs = Annotated[int | None, typer.Option("--epochs", min=1, help="Stretch or shrink the schedule to this length.")]
Batch = Annotated[int | None, typer.Option("--batch", min=2, help="Photos a step, over all processes.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], typer.Option("--device")]
Precision = Annotated[
    Literal["auto", "fp32", "bf16", "fp16"],
    typer.Option("--precision", help="auto takes mixed precision where the hardware has it."),
]


def report(checkpoint: Path, training: dict[str, str], validation: dict[str, float], *, as_json: bool) -> None:
    if as_json:
        console.result_json({"checkpoint": str(checkpoint), "training": training, "validation": validation})
        return
    if rows := [(name, f"{value:.1f}%") for name, value in validation.items()]:
        console.table([("unseen classes", "accuracy"), *rows])
    console.result(f"Wrote {checkpoint}. Make a bundle of it with 'twinshot export BUNDLE --from {checkpoint}'")
