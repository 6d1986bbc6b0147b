"""Matrix products that skip zeros, for CPUs that are bound by fp32 arithmetic.

A trained ReLU layer leaves a few units in a hundred active, and a softmax a few words in a
thousand likely. Five of a feed-forward block's six products, and two of the output layer's three,
need only those.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor


def pays(x: Tensor) -> bool:
    """GPUs and bf16 units multiply the zeros faster than we can skip them."""
    return x.is_cpu and not torch.is_autocast_enabled("cpu")


def cells_above(matrix: Tensor, floor: float) -> Tensor:
    """Flat indices. NumPy finds them several times faster than torch does."""
    return torch.from_numpy(np.flatnonzero(matrix.detach().numpy() > floor))


class Pattern:
    """The cells in use of a [height, width] matrix, as ascending flat indices."""

    def __init__(self, cells: Tensor, height: int, width: int) -> None:
        self.cells, self.height, self.width = cells, height, width
        self.columns = cells % width
        self.row_starts = torch.searchsorted(cells, torch.arange(0, height * width, width))

    @classmethod
    def of(cls, used: Tensor) -> Pattern:
        """From booleans. All their dimensions but the last make up the height."""
        return cls(used.flatten().nonzero()[:, 0], used.numel() // used.shape[-1], used.shape[-1])

    @cached_property
    def rows(self) -> Tensor:
        return self.cells // self.width

    @cached_property
    def _by_column(self) -> tuple[Tensor, Tensor, Tensor]:
        # Keys of 16 bits get a radix sort.
        keys = self.columns.numpy().astype(np.min_scalar_type(self.width))
        order = torch.from_numpy(keys.argsort(kind="stable"))
        counts = self.columns.bincount(minlength=self.width)
        return order, self.rows[order], counts.cumsum(0) - counts

    def times(self, values: Tensor, dense: Tensor) -> Tensor:
        """[height, width] @ [width, n]"""
        return _weighted_sums(dense, self.columns, self.row_starts, values)

    def transposed_times(self, values: Tensor, dense: Tensor) -> Tensor:
        """[width, height] @ [height, n]"""
        order, rows, starts = self._by_column
        return _weighted_sums(dense, rows, starts, values[order])

    def sample(self, left: Tensor, right: Tensor) -> Tensor:
        """These cells of [height, n] @ [width, n].T"""
        # The kernel behind embedding_bag's gradient is this very product.
        return torch.ops.aten._embedding_bag_per_sample_weights_backward(
            left.contiguous(), right, self.columns, self.row_starts, self.rows, 0
        )


def attention(seen: Pattern, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """For one query in each row and head, reading only the cells that it sees.

    `keys` and `values` are [rows, heads, length, head_width], and `seen.columns` are flat indices
    into their first three dimensions.
    """
    width = keys.shape[3]
    scores = seen.sample(queries.reshape(-1, width), keys.view(-1, width))
    grid = bias.expand(*queries.shape[:3], -1).flatten().clone().index_add_(0, seen.columns, scores)
    weights = grid.view(seen.height, -1).softmax(1).take(seen.columns)
    return seen.times(weights, values.view(-1, width)).view(queries.shape)


def _weighted_sums(table: Tensor, picks: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    # Detached, because embedding_bag does extra work for a table that requires a gradient.
    table, weights = table.detach().contiguous(), weights.detach().contiguous()
    return torch.embedding_bag(table, picks, starts, False, 0, False, weights)[0]


class LinearCells(torch.autograd.Function):
    """Ties `values`, a pattern's cells of `linear(x, weight, bias)`, into the graph."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, pattern: Pattern, x: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        ctx.pattern, ctx.has_bias = pattern, bias is not None
        ctx.save_for_backward(x, weight)
        return values.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pattern, (x, weight) = ctx.pattern, ctx.saved_tensors
        bias = None
        if ctx.has_bias:
            bias = grad.new_zeros(pattern.width).index_add_(0, pattern.columns, grad)
        return None, None, pattern.times(grad, weight), pattern.transposed_times(grad, x), bias


class Product(torch.autograd.Function):
    """A sparse matrix, as values in a pattern, times a dense one."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, pattern: Pattern, dense: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, dense)
        return pattern.times(values, dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pattern, (values, dense) = ctx.pattern, ctx.saved_tensors
        return pattern.sample(grad, dense), None, pattern.transposed_times(values, grad)
