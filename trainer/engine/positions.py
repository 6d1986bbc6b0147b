"""How attention sees word order: sinusoids, clipped distances, T5's buckets and rotation."""

import math
from functools import cache

import torch
from torch import Tensor

from trainer.engine.architecture import Architecture


def sinusoids(length: int, width: int) -> Tensor:
    """Marian's table, [length, width]: all the sines, then all the cosines."""
    speeds = 10000.0 ** -(torch.arange(0, width, 2, dtype=torch.float64) / width)
    angles = torch.arange(length)[:, None] * speeds
    return torch.cat([angles.sin(), angles.cos()], dim=1).float()


def table_rows(arch: Architecture, distance: Tensor, causal: bool) -> Tensor:
    """Each (query, key) pair's row in a position table, from key minus query."""
    reach = arch.max_distance
    return _rows_by_distance(arch, causal, distance.device)[distance.clamp(-reach, reach) + reach]


@cache
@torch.inference_mode(False)
def _rows_by_distance(arch: Architecture, causal: bool, device: torch.device) -> Tensor:
    distance = torch.arange(-arch.max_distance, arch.max_distance + 1, device=device)
    if arch.positions == "relative":
        return distance + arch.max_distance
    buckets = arch.buckets if causal else arch.buckets // 2
    side = 0 if causal else (distance > 0) * buckets
    size = (-distance).clamp(min=0) if causal else distance.abs()
    exact = buckets // 2  # nearer than this, each distance has a bucket of its own
    far = (size.clamp(min=1) / exact).log() / math.log(arch.max_distance / exact)
    far = (exact + (far * (buckets - exact)).long()).clamp(max=buckets - 1)
    return side + torch.where(size < exact, size, far)


def rotate(arch: Architecture, heads: Tensor, positions: Tensor) -> Tensor:
    """Rotary positions on [rows, heads, length, head_width], at `positions` [rows, length]."""
    width, device = arch.rotary_width, heads.device
    speeds = 1.0 / arch.rotary_base ** (torch.arange(0, width, 2, device=device) / width)
    angles = positions[:, None, :, None] * speeds
    axis, shape = (-1, (-1, 2)) if arch.rotary_interleaved else (-2, (2, -1))
    x, y = heads[..., :width].unflatten(-1, shape).unbind(axis)
    cos, sin = angles.cos(), angles.sin()
    turned = torch.stack([x * cos - y * sin, y * cos + x * sin], axis).flatten(-2)
    return torch.cat([turned.to(heads.dtype), heads[..., width:]], dim=-1)
