"""Hard examples from the label alone (Huang et al. 2022)."""

import torch
from torch.nn import functional

from monai_ext.transforms.batch import Batch, BatchTransform
from monai_ext.transforms.keys import HARD_MASK, LABEL


class HardMaskd(BatchTransform):
    """Add ``hard_mask``: 1 on the band along each vessel's edge and on thin vessels, else 0.

    Put it after every transform that moves the label.

    Args:
        edge_radius: The band is the label's dilation minus its erosion, by this many pixels.
        thin_radius: Thin vessels are those that an opening of this radius removes.
    """

    def __init__(self, *, edge_radius: int = 1, thin_radius: int = 2, key: str = LABEL) -> None:
        super().__init__(key)
        self.key, self.edge_radius, self.thin_radius = key, edge_radius, thin_radius

    def apply(self, batch: Batch) -> Batch:
        vessels = batch[self.key] >= 0.5
        edges = _dilate(vessels, self.edge_radius) & ~_erode(vessels, self.edge_radius)
        thin = vessels & ~_dilate(_erode(vessels, self.thin_radius), self.thin_radius)
        return {HARD_MASK: (edges | thin).float()}


def _dilate(mask: torch.Tensor, radius: int) -> torch.Tensor:
    """Dilate by a square. Shifted booleans are many times faster than max pooling on a CPU."""
    grown = functional.pad(mask, (radius,) * 4)
    for _ in range(2 * radius):
        grown = grown[..., 1:] | grown[..., :-1]
        grown = grown[..., 1:, :] | grown[..., :-1, :]
    return grown


def _erode(mask: torch.Tensor, radius: int) -> torch.Tensor:
    return ~_dilate(~mask, radius)
