"""Choosing patches."""

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTrait
from monai.utils import convert_to_tensor
from torch.nn import functional

from monai_ext.errors import UserError
from monai_ext.transforms.keys import FOV, IMAGE, LABEL, Sample

CENTRES = 4096


class RandPatchd(MapTransform, RandomizableTrait):
    """Cut a square of ``size`` pixels around a random point of the field of view, with zeros past the border.

    With ``size=None`` it takes the whole picture. At the head of a bundle's augmentation it is done for a whole
    batch, in one resampling with the warps that follow it.
    """

    def __init__(self, *, size: int | None, keys: KeysCollection = (IMAGE, LABEL)) -> None:
        super().__init__(keys)
        if size is not None and not (isinstance(size, int) and size > 0):
            raise UserError(f"the patch size must be a whole number above 0, not {size!r}")
        self.size = size

    def centres(self, sample: Sample) -> torch.Tensor:
        """Return (CENTRES, 2): the x and y of possible centres, spread evenly over the field of view."""
        height, width = sample[self.keys[0]].shape[1:]
        if self.size is None:
            return torch.tensor([(width - 1) / 2, (height - 1) / 2]).expand(CENTRES, 2)
        inside = convert_to_tensor(sample[FOV])[0].cpu() > 0.5 if FOV in sample else torch.ones(height, width)
        places = torch.from_numpy(inside.numpy().ravel().nonzero()[0])
        picked = places[torch.linspace(0, len(places) - 1, CENTRES, dtype=torch.float64).long()]
        # An even patch is centred between pixels, so that without a warp it is an exact crop.
        return torch.stack([picked % width, picked // width], dim=1) - (self.size + 1) % 2 / 2

    def __call__(self, data: Sample) -> Sample:
        if self.size is None:
            return dict(data)
        centres = self.centres(data)
        left, top = (centres[int(torch.randint(len(centres), ()))] - (self.size - 1) / 2).round().int().tolist()
        sample = dict(data)
        for key in map(str, self.keys):
            height, width = data[key].shape[1:]
            margins = -left, left + self.size - width, -top, top + self.size - height
            sample[key] = functional.pad(convert_to_tensor(data[key]), margins)
        return sample
