"""The script that Twinshot competes with: a stock model in torch eager, and a NumPy nearest centroid.

Usage: python script.py MODEL SIZE THREADS PHOTO CENTROIDS.npy
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch

MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def stock_model(source: str) -> Callable[[np.ndarray], np.ndarray]:
    """A function from (n, size, size, 3) uint8 pixels to (n, dim) features."""
    config = Path(source) / "config.json"
    if source.startswith("timm/") or (config.exists() and b"pretrained_cfg" in config.read_bytes()):
        import timm

        network = timm.create_model(f"{'local-dir' if config.exists() else 'hf-hub'}:{source}", True, num_classes=0)
    else:
        from transformers import AutoModel

        network = AutoModel.from_pretrained(source)
    network.eval()

    @torch.inference_mode()
    def embed(pixels: np.ndarray) -> np.ndarray:
        output = network(((torch.from_numpy(pixels) / 255 - MEAN) / STD).permute(0, 3, 1, 2))
        return getattr(output, "pooler_output", output).flatten(1).numpy()

    return embed


def main(source: str, size: str, threads: str, photo: str, centroids: str) -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"  # the weights are in the cache, and the network's time is not the script's
    torch.set_num_threads(int(threads))
    pixels = cv2.cvtColor(np.asarray(cv2.imread(photo)), cv2.COLOR_BGR2RGB)
    side = min(pixels.shape[:2])
    top, left = (pixels.shape[0] - side) // 2, (pixels.shape[1] - side) // 2
    view = cv2.resize(pixels[top : top + side, left : left + side], (int(size),) * 2, interpolation=cv2.INTER_AREA)
    sys.stdout.write(f"{(np.load(centroids) @ stock_model(source)(view[None])[0]).argmax()}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
