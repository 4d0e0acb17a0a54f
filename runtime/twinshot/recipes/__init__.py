"""DCVAE (Zhang et al. 2021) on the device: fine-tuning through the step graphs, then synthesis."""
