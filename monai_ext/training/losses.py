"""The loss."""

import torch
from torch import nn
from torch.nn import functional

from monai_ext.transforms.keys import HARD_MASK


class VesselLoss(nn.Module):
    """Mean cross-entropy with the weights ``hard_mask * hard_weight + 1`` (Huang et al. 2022, equations 2 and 3).

    The paper sums over pixels, which cannot go with its learning rate; this takes the mean, times ``scale``.
    ``dice_weight`` adds a soft Dice loss over the whole batch. Labels may be soft.
    """

    def __init__(self, *, hard_weight: float = 0.0, dice_weight: float = 0.0, scale: float = 1.0) -> None:
        super().__init__()
        self.hard_weight, self.dice_weight, self.scale = hard_weight, dice_weight, scale
        # A stage passes these entries of the batch as further arguments.
        self.batch_keys = (HARD_MASK,) if hard_weight else ()

    def forward(self, logits: torch.Tensor, label: torch.Tensor, hard_mask: torch.Tensor | None = None) -> torch.Tensor:
        if hard_mask is None and self.hard_weight:
            raise ValueError("a loss with hard_weight needs the hard mask as its third argument")
        weights = None if hard_mask is None else hard_mask * self.hard_weight + 1
        loss = functional.binary_cross_entropy_with_logits(logits, label, weights)
        if self.dice_weight:
            found = logits.sigmoid()
            loss = loss + self.dice_weight * (1 - (2 * (found * label).sum() + 1) / (found.sum() + label.sum() + 1))
        return loss * self.scale
