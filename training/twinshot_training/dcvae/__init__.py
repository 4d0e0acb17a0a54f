"""Dizygotic Conditional VAE (Zhang et al. 2021)."""
