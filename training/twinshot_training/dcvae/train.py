"""`twinshot train dcvae`, from folders to a checkpoint."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from twinshot.arrays import Floats, Progress, Tensors, no_progress, unit
from twinshot.augment.dcvae import fast
from twinshot.bundle.manifest import FORMAT_VERSION, Identities
from twinshot.encoders.semantics import condition
from twinshot.errors import InputError
from twinshot.files import digest, refuse_existing
from twinshot_evaluation.ridge import fit_ridge
from twinshot_training.checkpoints.checkpoint import Checkpoint, CheckpointSpec
from twinshot_training.checkpoints.tensor_files import tensors_digest
from twinshot_training.checkpoints.unfinished import Unfinished
from twinshot_training.data.features import digest_of, into_space
from twinshot_training.data.semantics import ClassSemantics
from twinshot_training.data.sources import Sources, gather
from twinshot_training.dcvae.checks import name_only_accuracy
from twinshot_training.dcvae.choosing import choices_of, choose
from twinshot_training.dcvae.fit import Batches, fit
from twinshot_training.dcvae.graphs import torch_heads
from twinshot_training.dcvae.mixing import meaningless_names, train_mixer
from twinshot_training.dcvae.model import Dcvae
from twinshot_training.dcvae.modules import LATENT_DIM
from twinshot_training.dcvae.settings import Settings
from twinshot_training.fitting.scoring import PAIRED, UNFITTED, with_scoring
from twinshot_training.fitting.space import centred_space, fit_space
from twinshot_training.fitting.validation import Pool


def train_dcvae(
    output: Path,
    sources: Sources,
    settings: Settings,
    progress: Progress = no_progress,
    replacing: Checkpoint | None = None,
) -> Checkpoint:
    """Heads that are `replacing` others take their space and identity, and so open their galleries."""
    refuse_existing(output)
    gathered = gather(sources, settings.max_photos, settings.seed, progress)
    backbone, semantics = gathered.origin, gathered.semantics
    if paired := semantics.spec.paired:
        space, settings = centred_space(gathered.training), _for_a_text_tower(settings)
    else:
        space, shrinkage = fit_space(gathered.training, gathered.validation, settings.shrinkage)
        settings = replace(settings, shrinkage=shrinkage)
    if replacing:
        space = {name: replacing.tensors[name] for name in space}
    classes, unseen = into_space(gathered.training, space), into_space(gathered.validation, space)

    unfinished = Unfinished(output, digest(repr(settings), digest_of(classes)))
    make = _learning_its_variance if paired and settings.kl_weight == Settings.kl_weight else Dcvae
    model = fit(make, classes, settings, unfinished, lambda model: name_only_accuracy(model, unseen), progress)
    with torch.no_grad():
        model(Batches(classes, settings)[settings.steps])  # a run that resumes at its end has yet to learn the variance
    model.learns_variance = False
    nonsense = np.empty((0, model.semantic_dim), np.float32) if paired else _nonsense(semantics, space, settings.seed)
    sees_photos = settings.episodic_mixer and train_mixer(model, classes, nonsense, settings, progress)
    model.half().float()  # validate the weights as they will be stored

    means = np.stack([base.features.mean(axis=0) for base in classes])
    counts = np.array([len(base.shots) for base in classes])
    ridge = fit_ridge(unit(np.stack([base.conditions.sum(axis=0) for base in classes])), means, counts)
    weights = {name: value.numpy() for name, value in model.state_dict().items()} | ridge
    tensors = {name: value.astype(np.float16) for name, value in weights.items()} | space | semantics.tensors
    spec = CheckpointSpec(
        format_version=FORMAT_VERSION,
        method="dcvae",
        name=output.name.removesuffix(".safetensors"),
        identities=Identities(backbone.identity, "", semantics.identity),
        dim=model.dim,
        latent_dim=LATENT_DIM,
        preprocessing=backbone.preprocessing,
        semantics=semantics.spec,
        mixer_sees_photos=sees_photos,
        recipes=settings.recipes,
        scoring=UNFITTED,
        adapted_scoring=UNFITTED,
        licences={"backbone": backbone.licence, "heads": sources.terms, "semantics": semantics.licence},
        backbone=backbone.source,
        kl_weight=model.kl_weight,
        training={name: str(value) for name, value in asdict(settings).items() if name != "recipes"}
        | {"classes": str(len(classes)), "photos": str(counts.sum()), "validation_classes": str(len(unseen))},
        validation={},
        tensors=tensors_digest(tensors),
    )
    choices = choices_of(settings.trust, settings.k)
    spec = _with_choice(spec, *choose(torch_heads(model, spec), unseen, nonsense, choices, progress))
    if paired:
        spec = replace(spec, scoring=PAIRED, adapted_scoring=PAIRED)
    else:
        pool = Pool(unseen, spec, partial(fast.augment, torch_heads(model, spec)), settings.seed, progress)
        spec = with_scoring(spec, pool, progress)
    if replacing:
        spec = replace(spec, identities=replace(spec.identities, heads=replacing.spec.identities.heads))
    checkpoint = Checkpoint(spec, tensors)
    checkpoint.save(output)
    unfinished.discard()
    return checkpoint


def _for_a_text_tower(settings: Settings) -> Settings:
    """The name stays out of the synthetic features: each gallery decides for itself how far to trust it."""
    if settings.shrinkage is not None or settings.trust:
        raise InputError("With the backbone's own text tower, each gallery fits --shrinkage and --trust for itself.")
    return replace(
        settings, trust=0.0, k=settings.k or settings.recipes["fast"].k, episodic_mixer=False, on_episodes=True
    )


def _learning_its_variance(dim: int, semantic_dim: int, kl_weight: float) -> Dcvae:
    model = Dcvae(dim, semantic_dim, kl_weight)
    model.learns_variance = True
    return model


def _with_choice(spec: CheckpointSpec, trust: float, k: int) -> CheckpointSpec:
    """The heads' identity is set only here, as it covers the recipes."""
    recipes = spec.recipes | {"fast": replace(spec.recipes["fast"], trust=trust, k=k)}
    identities = replace(spec.identities, heads=digest(spec.tensors, repr(recipes), repr(spec.preprocessing)))
    training = spec.training | {"trust": str(trust), "k": str(k)}
    return replace(spec, recipes=recipes, identities=identities, training=training)


def _nonsense(semantics: ClassSemantics, space: Tensors, seed: int) -> Floats:
    """The conditions of those meaningless names that the semantic space reads at all."""
    meanings = [semantics.space.encode(name).vector for name in meaningless_names(200, np.random.default_rng(seed))]
    vectors = [condition(meaning, space) for meaning in meanings if meaning is not None]
    return np.array(vectors, np.float32).reshape(len(vectors), semantics.spec.dim)
