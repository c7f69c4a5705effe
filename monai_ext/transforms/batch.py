"""The base of transforms that work on a whole batch at once, on its own device."""

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTrait
from monai.utils import convert_to_tensor

from monai_ext.transforms.keys import Sample

Batch = dict[str, torch.Tensor]


class BatchTransform(MapTransform):
    """``apply`` takes float tensors of shape (B, C, H, W), and never waits for the device or reads from it.

    Called on one sample, it acts as any other MONAI dictionary transform.
    """

    def apply(self, batch: Batch) -> Batch:
        """Return the entries that change or are new. The batch's own tensors may be overwritten."""
        raise NotImplementedError

    def __call__(self, data: Sample) -> Sample:
        batch = {str(key): convert_to_tensor(data[key], torch.float32)[None].clone() for key in self.key_iterator(data)}
        return {**data, **{key: value[0] for key, value in self.apply(batch).items()}}


class RandomBatchTransform(BatchTransform, RandomizableTrait):
    """Draws from torch's generator, anew for each sample, and changes each with probability ``prob``."""

    def __init__(self, keys: KeysCollection, prob: float) -> None:
        super().__init__(keys)
        self.prob = prob

    def chosen(self, like: torch.Tensor) -> torch.Tensor:
        """Return (B, 1, 1, 1): whether each sample is to be changed."""
        return uniform(like, 0, 1) < self.prob


def uniform(like: torch.Tensor, low: float, high: float, *shape: int) -> torch.Tensor:
    """Draw for each sample of ``like``: one number, as (B, 1, 1, 1), or an array (B, *shape)."""
    return torch.empty(len(like), *(shape or (1, 1, 1)), device=like.device).uniform_(low, high)
