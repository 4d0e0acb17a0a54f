"""Train the heads of `siglip2-base` again, in the space of the shipped ones, so that its galleries still open.

python scripts/retrain_preset.py siglip2-base.safetensors
"""

import logging
import sys
from pathlib import Path

from twinshot_training.checkpoints.checkpoint import SHIPPED, read_checkpoint
from twinshot_training.data.sources import Sources
from twinshot_training.dcvae.settings import Settings
from twinshot_training.dcvae.train import train_dcvae

PRESET, STEPS = "siglip2-base", 2400

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("twinshot").setLevel(logging.INFO)
    sources = Sources([SHIPPED / "things.txt"], backbone=PRESET, terms="Apache-2.0")
    train_dcvae(Path(sys.argv[1]), sources, Settings(steps=STEPS), replacing=read_checkpoint(PRESET))
