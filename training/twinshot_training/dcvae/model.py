"""DCVAE and its loss (Eq. 9). Training and the exported fine-tuning step both use this one definition."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from twinshot_training.dcvae.modules import Consistency, Decoder, Encoder, Mixer, VisualDecoder

EPSILON = 0.1


def squared_error(first: Tensor, second: Tensor) -> Tensor:
    """Summed over dimensions, on features scaled to unit variance. The KL weight is relative to this."""
    difference = first - second
    return (difference * difference).sum(dim=1) * first.shape[1]


def _cosine(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(dim=1) / ((first * first).sum(dim=1) * (second * second).sum(dim=1) + 1e-7).sqrt()


class Dcvae(nn.Module):
    def __init__(self, dim: int, semantic_dim: int, kl_weight: float) -> None:
        super().__init__()
        self.dim, self.semantic_dim, self.kl_weight = dim, semantic_dim, kl_weight
        self.learns_variance = False
        """If so, each batch sets `kl_weight` to twice the variance that the visual decoder leaves unexplained.

        That is the likeliest output variance. With one that is too large, the decoders come to ignore their latent.
        """
        self.encoder = Encoder(dim)
        self.semantic_decoder, self.visual_decoder = Decoder(semantic_dim, dim), VisualDecoder(dim)
        self.mixer = Mixer(semantic_dim)
        self.semantic_consistency, self.visual_consistency = Consistency(dim, semantic_dim), Consistency(dim, dim)

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Each term for each row. Without `semantics` in the batch this is the prototype-conditioned VAE alone."""
        features, prototypes = batch["features"], batch["prototypes"]
        mean, log_variance = self.encoder(features)
        latents = mean + (0.5 * log_variance).exp() * batch["noise"]
        divergence = 0.5 * (mean * mean + log_variance.exp() - 1 - log_variance).sum(dim=1)
        visual = self.visual_decoder(prototypes, latents)
        error = squared_error(visual, features)
        if self.learns_variance:
            self.kl_weight = 2 * error.mean().item() / self.dim
        bound = error + self.kl_weight * divergence  # the negative of Eq. 3
        if "semantics" not in batch:
            return {"bcvae": bound}

        semantics = batch["semantics"]
        semantic = self.semantic_decoder(semantics, latents)
        share = self.mixer(semantics, batch["evidence"])

        def mix(semantic_twin: Tensor, visual_twin: Tensor) -> Tensor:
            return share * semantic_twin + (1 - share) * visual_twin

        mixed = mix(semantic, visual)
        semantics_again, prototypes_again = self.semantic_consistency(mixed), self.visual_consistency(mixed)
        # Clamped at zero, or the denominator of Eq. 7 could cross it.
        agreement = torch.relu(_cosine(batch.get("true_semantics", semantics), semantics_again))
        return {
            "bcvae": bound + squared_error(semantic, features),
            "ts": squared_error(semantic, visual),
            "rc": squared_error(prototypes, prototypes_again) / (agreement + EPSILON),
            "gfc": squared_error(
                mix(self.semantic_decoder(semantics_again, latents), visual),
                mix(semantic, self.visual_decoder(prototypes_again, latents)),
            ),
        }

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        """The mean loss of the rows, by their `weights`."""
        total = torch.stack(list(self.losses(batch).values())).sum(dim=0)
        return (total * batch["weights"]).sum() / batch["weights"].sum()
