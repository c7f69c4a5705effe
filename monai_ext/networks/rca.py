"""Random channel attention (Huang et al. 2022), and the regularisers that it is compared with."""

import torch
from torch import nn

from monai_ext.errors import UserError

REGULARISERS = ("rca", "dropout", "l2", "none")


class RandomChannelAttention(nn.Module):
    """In training, scale each channel of each sample by a weight drawn evenly from ``1 ± strength``.

    The paper does not give the distribution. A mean of 1 makes evaluation the identity.
    Shape: (B, C, ...) in and out.
    """

    def __init__(self, strength: float = 0.5) -> None:
        super().__init__()
        if not 0 <= strength <= 1:
            raise UserError(f"the strength of RCA must lie between 0 and 1, not {strength}")
        self.strength = float(strength)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not self.training:
            return features
        shape = [features.shape[0], features.shape[1]] + [1] * (features.dim() - 2)
        weights = 1 + self.strength * (2 * torch.rand(shape, device=features.device) - 1)
        return features * weights.to(features.dtype)


def regularising_layer(regulariser: str | None, strength: float) -> nn.Module:
    """Return the layer for a residual block. L2 has none: it is the optimiser's weight decay."""
    name = str(regulariser).lower()
    if name not in REGULARISERS:
        raise UserError(f"regulariser must be one of {', '.join(REGULARISERS)}, not {regulariser!r}")
    if name == "dropout":
        # The rate at which dropout's multiplier has the variance of RCA's, so that neither is simply the stronger.
        return nn.Dropout(strength**2 / (3 + strength**2))
    return RandomChannelAttention(strength) if name == "rca" else nn.Identity()
