"""Training DCVAE on the base classes. A run that is killed resumes, and ends with the same weights."""

import logging
import math
import statistics
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twinshot.arrays import Progress
from twinshot.augment.dcvae.heads import EVIDENCE_DIM
from twinshot.errors import InputError
from twinshot_training.checkpoints.unfinished import Unfinished
from twinshot_training.data.features import BaseClass
from twinshot_training.dcvae.modules import LATENT_DIM
from twinshot_training.dcvae.settings import Settings

log = logging.getLogger("twinshot")
CHECKS = 10
SHOTS = 5
RECENT_STEPS, DIVERGED = 15, 1.5
"""A run has diverged once its recent median loss is this many times that of the untrained model."""

M = TypeVar("M", bound=torch.nn.Module)


class Batches:
    """A step's batch depends on its number and the seed alone.

    A class with many photos is drawn only a little more often than one with few, since it is the number of classes
    that teaches what names mean. Its condition is a blend of its name and its description, leaning to the latter.
    """

    def __init__(self, classes: Sequence[BaseClass], settings: Settings) -> None:
        features = [base.features for base in classes]
        self._features = torch.from_numpy(np.concatenate(features))
        self._counts = torch.tensor([len(rows) for rows in features])
        self._starts = self._counts.cumsum(0) - self._counts
        self._prototypes = torch.from_numpy(np.stack([rows.mean(axis=0) for rows in features]))
        self._semantics = torch.from_numpy(np.stack([base.conditions for base in classes]))
        self._settings = settings

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        size, width = self._settings.batch, self._semantics.shape[2]
        seed = int(np.random.SeedSequence([self._settings.seed, step]).generate_state(1)[0])
        generator = torch.Generator().manual_seed(seed)
        classes = torch.multinomial(self._counts**0.3, size, replacement=True, generator=generator)
        rows = self._starts[classes] + torch.randint(2**31, (size,), generator=generator) % self._counts[classes]
        blend = torch.rand(size, 1, generator=generator).sqrt()
        semantics = functional.normalize(torch.lerp(self._semantics[classes, 0], self._semantics[classes, 1], blend))
        blur = torch.randn(size, width, generator=generator) * self._settings.semantic_noise
        on_episodes = self._settings.on_episodes
        return {
            "features": self._features[rows],
            "prototypes": self._supports(classes, rows, generator) if on_episodes else self._prototypes[classes],
            "semantics": semantics + blur,
            "true_semantics": semantics,
            "evidence": torch.zeros(size, EVIDENCE_DIM),
            "noise": torch.randn(size, LATENT_DIM, generator=generator),
            "weights": torch.ones(size),
        }

    def _supports(self, classes: Tensor, rows: Tensor, generator: torch.Generator) -> Tensor:
        """For each row, the mean of one or of several other rows of its class."""
        starts, counts = self._starts[classes, None], self._counts[classes, None]
        steps = 1 + torch.randint(2**31, (len(rows), SHOTS), generator=generator) % (counts - 1).clamp(min=1)
        others = self._features[starts + (rows[:, None] - starts + steps) % counts]
        return torch.where(torch.rand(len(rows), 1, generator=generator) < 0.5, others[:, 0], others.mean(dim=1))


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, rate: float, progress: float) -> None:
    """One step, `progress` of the way through a warm-up and then a cosine decay from `rate`."""
    for group in optimiser.param_groups:
        group["lr"] = rate * min(0.04 + progress / 0.1, 0.5 + 0.5 * math.cos(math.pi * progress))
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def fit(
    make: Callable[[int, int, float], M],
    classes: Sequence[BaseClass],
    settings: Settings,
    unfinished: Unfinished,
    validate: Callable[[M], str],
    progress: Progress,
) -> M:
    """`make` builds the model from the dimensions of the features and of the semantics, and the KL weight."""
    torch.manual_seed(settings.seed)
    model = make(classes[0].plain.shape[1], len(classes[0].semantics), settings.kl_weight)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=settings.weight_decay, fused=True)
    batches = Batches(classes, settings)
    every = max(1, settings.steps // CHECKS)
    with torch.no_grad():
        untrained = model(batches[0]).item()
    recent: deque[float] = deque(maxlen=RECENT_STEPS)
    for step in range(unfinished.restore(unfinished.read(), model, optimiser), settings.steps):
        loss = model(batches[step])
        recent.append(loss.item())
        full = len(recent) == min(RECENT_STEPS, settings.steps)
        if not loss.isfinite() or (full and statistics.median(recent) > DIVERGED * untrained):
            unfinished.discard()
            raise InputError(
                f"Training diverged at step {step + 1}: the loss went from {untrained:.3g} to {recent[-1]:.3g}. "
                f"Try a --rate below {settings.rate:g}."
            )
        descend(optimiser, loss, settings.rate, step / settings.steps)
        if (step + 1) % every == 0 or step + 1 == settings.steps:
            unfinished.save(step + 1, model, optimiser)
            log.info("Step %d of %d: loss %.1f, %s.", step + 1, settings.steps, loss.item(), validate(model))
        progress("Training DCVAE", step + 1, settings.steps)
    return model.eval().requires_grad_(False)
