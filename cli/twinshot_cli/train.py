"""`twinshot train ...`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from twinshot_cli import console, options
from twinshot_cli.console import Meter

app = typer.Typer(help="Train heads of your own.", no_args_is_help=True)


@app.command()
def dcvae(
    checkpoint: Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="The file to write.")],
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...", help="Folders of class folders to train on.")],
    val: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Other classes to validate on. Default: a fifth of the training classes."),
    ] = None,
    backbone: Annotated[
        str, typer.Option(help="A preset, a timm or transformers model by name or folder, or a checkpoint.")
    ] = "dinov2-small",
    descriptions: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Descriptions to learn from beside the names.")
    ] = None,
    word_vectors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="GloVe or word2vec text, in place of the text encoder.")
    ] = None,
    attributes: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Attributes, in place of the text encoder.")
    ] = None,
    text_model: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="The text encoder's files, in place of the model hub.")
    ] = None,
    exclude: Annotated[Path | None, typer.Option(metavar="FILE", help="Classes to leave out, one a line.")] = None,
    max_photos: Annotated[int | None, typer.Option(min=1, help="Use only each class's first photos.")] = None,
    steps: Annotated[int, typer.Option(min=1, help="Optimiser steps.")] = 2000,
    rate: Annotated[float, typer.Option(min=1e-8, max=1, help="The peak learning rate.")] = 2e-3,
    kl_weight: Annotated[float, typer.Option(min=0, help="The paper's lambda.")] = 10.0,
    paper_mixer: Annotated[
        bool, typer.Option("--paper-mixer", help="Keep the mixer that sees only the semantics.")
    ] = False,
    terms: Annotated[str | None, typer.Option(help="The heads' licence, for the manifest.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: options.Json = False,
    list_skipped: options.ListSkipped = False,
) -> None:
    """Train DCVAE on a frozen backbone. Run the same command again to resume."""
    from twinshot_training.dcvae.settings import Settings
    from twinshot_training.dcvae.train import Sources, train_dcvae

    sources = Sources(folders, val or (), backbone, word_vectors, attributes, descriptions, text_model, exclude)
    settings = Settings(
        steps=steps, rate=rate, kl_weight=kl_weight, episodic_mixer=not paper_mixer, max_photos=max_photos, seed=seed
    )
    sources = replace(sources, terms=terms or sources.terms, list_skipped=list_skipped)
    card = train_dcvae(checkpoint, sources, settings, Meter()).card
    if as_json:
        console.result_json({"checkpoint": str(checkpoint), "training": card.training, "validation": card.validation})
        return
    console.table([("unseen classes", "accuracy"), *((name, f"{v:.1f}%") for name, v in card.validation.items())])
    console.result(f"Wrote {checkpoint}. Make a bundle of it with 'twinshot export BUNDLE --from {checkpoint}'")
