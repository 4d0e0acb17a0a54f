"""Everything that shapes a training run. The defaults were chosen on validation classes."""

import math
from dataclasses import dataclass, field

from twinshot.bundle.manifest import Recipe
from twinshot.errors import InputError

FAST = Recipe(steps_one_shot=3, steps=3, rate=0.005, rows=8, n_synthetic=16, k=2)
PAPER = Recipe(steps_one_shot=50, steps=100, rate=1e-4, rows=32, n_synthetic=100, k=5)


@dataclass(frozen=True)
class Settings:
    """`semantic_noise` is the deviation of the noise added to each value of a unit semantic vector at every step.
    Without it the semantic decoder learns the training names by heart. `shrinkage` softens the whitening, and
    `trust` and `k` are the fast recipe's; validation chooses each of the three where it is None. `on_episodes`
    conditions each feature on a few others of its class, as enrolment does, in place of on all.
    """

    steps: int = 2000
    batch: int = 96
    rate: float = 2e-3
    weight_decay: float = 0.05
    kl_weight: float = 10.0
    semantic_noise: float = 0.1
    shrinkage: float | None = None
    trust: float | None = None
    k: int | None = None
    episodic_mixer: bool = True
    on_episodes: bool = False
    max_photos: int | None = None
    seed: int = 0
    recipes: dict[str, Recipe] = field(default_factory=lambda: {"fast": FAST, "paper": PAPER})

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"--{name.replace('_', '-')} must be a finite number, not {value}.")
