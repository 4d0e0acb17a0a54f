"""Backbones, DCVAE, Dual TriNet and their training. Needs torch; nothing here is public API."""

from twinshot.extras import require

require("train", "torch", "timm", "transformers", "huggingface_hub")
