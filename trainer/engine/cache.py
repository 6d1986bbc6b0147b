"""All that a search keeps between its steps. Rows may join and leave between any two."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 16  # positions that a cache grows by, so that it is seldom copied and a GPU need not pad


class KVCache(NamedTuple):
    """The keys and values that one layer attends to, each [rows, heads, length, head_width]."""

    keys: Tensor
    values: Tensor

    def write(self, positions: Tensor, keys: Tensor, values: Tensor) -> None:
        """Stores one step's entries, each row's at its own `positions` [rows, tokens]."""
        places = positions[:, None, :, None].expand_as(keys)
        self.keys.scatter_(2, places, keys)
        self.values.scatter_(2, places, values)


class Encoded(NamedTuple):
    """Source sentences, as the decoder's layers see them."""

    filled: Tensor  # [sentences, length]; false for padding
    layers: list[KVCache]


class DecoderCache(NamedTuple):
    """There is a row for each hypothesis, and those of a sentence are next to each other."""

    source: Encoded
    layers: list[KVCache]
    positions: Tensor  # [rows], of the token that each row reads next

    @classmethod
    def empty(cls, source: Encoded, beam: int = 1) -> DecoderCache:
        # The source is read at every step, so it is worth laying out in order.
        ordered = [KVCache(*map(Tensor.contiguous, layer)) for layer in source.layers]
        sentences, heads, _, width = ordered[0].keys.shape
        shape = sentences * beam, heads, 0, width
        layers = [KVCache(*(x.new_zeros(shape) for x in layer)) for layer in ordered]
        positions = source.filled.new_zeros(sentences * beam, dtype=torch.long)
        return cls(Encoded(source.filled, ordered), layers, positions)

    @property
    def room(self) -> int:
        return self.layers[0].keys.shape[2]

    def with_room(self, length: int) -> DecoderCache:
        if length <= self.room:
            return self
        room = -(-length // BLOCK) * BLOCK
        layers = [KVCache(*(_padded(x, room) for x in layer)) for layer in self.layers]
        return self._replace(layers=layers)

    def keep(self, sentences: Tensor, rows: Tensor) -> DecoderCache:
        """These sentences and rows, in this order. It reuses the memory of this cache."""
        source = Encoded(self.source.filled[sentences], _moved(self.source.layers, sentences))
        return DecoderCache(source, _moved(self.layers, rows), self.positions[rows])

    def join(self, other: DecoderCache) -> DecoderCache:
        """The other's rows come after these. Both must have the same beam."""
        filled = _stacked(self.source.filled[..., None], other.source.filled[..., None])[..., 0]
        source = Encoded(filled, _joined(self.source.layers, other.source.layers))
        positions = torch.cat([self.positions, other.positions])
        return DecoderCache(source, _joined(self.layers, other.layers), positions)


def gaps_filled(going: Sequence[bool]) -> list[int]:
    """The order that `keep` copies least for: the last to go on take the places that fall free."""
    count = sum(going)
    last = (place for place in range(count, len(going)) if going[place])
    return [place if going[place] else next(last) for place in range(count)]


def _moved(layers: list[KVCache], rows: Tensor) -> list[KVCache]:
    """Copies only the rows whose place changes."""
    places = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
    origins = rows[places]

    def moved(x: Tensor) -> Tensor:
        return x.index_copy_(0, places, x.index_select(0, origins))[: len(rows)]

    return [KVCache(*map(moved, layer)) for layer in layers]


def _joined(first: list[KVCache], second: list[KVCache]) -> list[KVCache]:
    return [KVCache(*map(_stacked, *pair, strict=True)) for pair in zip(first, second, strict=True)]


def _stacked(first: Tensor, second: Tensor) -> Tensor:
    length = max(first.shape[-2], second.shape[-2])
    return torch.cat([_padded(first, length), _padded(second, length)])


def _padded(x: Tensor, length: int) -> Tensor:
    return F.pad(x, (0, 0, 0, length - x.shape[-2]))
