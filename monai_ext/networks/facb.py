"""The focal attention convolution block: Ortiz-Feregrino et al., Technologies, 2023."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from monai_ext.errors import UserError


class RegionExtractor(nn.Module):
    """Equation 1: centred windows, each average-pooled, zero-padded to one size, and summed.

    Shape: (B, C, H, W) in, (B, C, G, G) out, where G is the largest of ``grids``.

    Args:
        windows: Each window's side, as a share of the map's.
        grids: The number of cells along each window's side.
    """

    def __init__(self, windows: Sequence[float], grids: Sequence[int]) -> None:
        super().__init__()
        self.regions = [(float(window), grid) for window, grid in zip(windows, grids, strict=True)]
        self.grid = max(grids)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        height, width = features.shape[2], features.shape[3]
        padded = []
        for window, grid in self.regions:
            top, left = int(height * (1 - window) / 2), int(width * (1 - window) / 2)
            region = features[:, :, top : height - top, left : width - left]
            before = (self.grid - grid) // 2
            margins = [before, self.grid - grid - before] * 2
            padded.append(functional.pad(functional.adaptive_avg_pool2d(region, (grid, grid)), margins))
        return torch.stack(padded).sum(dim=0)


class CBAM(nn.Module):
    """Channel attention, then spatial attention (Woo et al. 2018)."""

    def __init__(self, channels: int, reduction: int = 4) -> None:
        super().__init__()
        hidden = max(channels // reduction, 1)
        self.channel = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        summaries = torch.stack([features.mean(dim=(2, 3)), features.amax(dim=(2, 3))])
        features = features * self.channel(summaries).sum(dim=0).sigmoid()[:, :, None, None]
        return features * self.spatial(torch.stack([features.mean(dim=1), features.amax(dim=1)], dim=1)).sigmoid()


class BottleneckAttention(nn.Module):
    """BoTNet's block (Srinivas et al. 2021) on a square grid: narrow, multi-head self-attention, widen.

    Queries meet the keys plus a learned code for each row and column, which fused attention can do in one call.
    The codes are of absolute places, where BoTNet's are of offsets.
    """

    def __init__(self, channels: int, grid: int, heads: int, head_channels: int) -> None:
        super().__init__()
        inner = heads * head_channels
        self.heads = heads
        self.narrow = nn.Sequential(nn.Linear(channels, inner), nn.LayerNorm(inner), nn.ReLU())
        self.project = nn.Linear(inner, 3 * inner, bias=False)
        self.row_code = nn.Parameter(torch.randn(heads, grid, 1, head_channels) * head_channels**-0.5)
        self.column_code = nn.Parameter(torch.randn(heads, 1, grid, head_channels) * head_channels**-0.5)
        self.widen = nn.Linear(inner, channels)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        tokens = self.narrow(features.flatten(2).transpose(1, 2))  # (B, cells, inner)
        query, key, value = self.project(tokens).unflatten(2, [3, self.heads, -1]).permute(2, 0, 3, 1, 4).unbind(0)
        place = (self.row_code + self.column_code).flatten(1, 2).to(key.dtype)
        attended = functional.scaled_dot_product_attention(query, key + place, value)  # (B, heads, cells, head)
        return self.widen(tokens + attended.transpose(1, 2).flatten(2)).transpose(1, 2).reshape(features.shape)


class FACB(nn.Module):
    """Region extractor, CBAM and bottleneck attention, enlarged to the input's size and added to it.

    It starts as the identity, so it can go into any 2D CNN, even a trained one. The paper asks for square maps;
    this takes any. Shape: (B, channels, H, W) in and out.
    """

    def __init__(
        self,
        channels: int,
        *,
        windows: Sequence[float] = (1.0, 0.5, 0.25),
        grids: Sequence[int] = (10, 6, 4),
        heads: int = 4,
        head_channels: int = 8,
    ) -> None:
        super().__init__()
        if len(windows) != len(grids) or not all(0 < window <= 1 for window in windows):
            raise UserError("FACB needs one grid for each window, and windows above 0 and up to 1")
        self.regions = RegionExtractor(windows, grids)
        self.cbam = CBAM(channels)
        self.attention = BottleneckAttention(channels, max(grids), heads, head_channels)
        for parameter in self.attention.widen.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        context = self.attention(self.cbam(self.regions(features))).contiguous(memory_format=torch.channels_last)
        enlarged = functional.interpolate(context, features.shape[2:], mode="bilinear")
        return features + enlarged.to(features.dtype)
