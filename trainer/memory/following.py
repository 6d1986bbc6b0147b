"""What followed the last few tokens in a source's recalled sentences: an n-gram model of them."""

import torch
from torch import Tensor

ORDERS = 3  # earlier tokens, at most
FOLLOWING = 3 * ORDERS
_ANY, _PRIME = -2, 1_000_003  # stands for every token; for hashes, which may wrap round


class Following:
    def __init__(self, owners: Tensor, contexts: Tensor, tokens: Tensor, overlaps: Tensor) -> None:
        """For each recalled token: its source, the tokens before it, and its sentence's overlap."""
        both = torch.stack([tokens, torch.full_like(tokens, _ANY)], 1)
        codes, places = _hashes(owners[:, None], contexts, both).unique(return_inverse=True)
        weights = torch.stack([torch.ones_like(overlaps), overlaps.square()], 1)
        self._codes = torch.cat([codes, codes.new_full((1,), torch.iinfo(codes.dtype).max)])
        self._sums = weights.new_zeros(len(self._codes), 2).index_put_(
            (places,), weights[:, None, None], accumulate=True
        )

    def counts(self, owners: Tensor, said: Tensor, candidates: Tensor) -> Tensor:
        """[positions, candidates, FOLLOWING]. `said` is nearest first."""
        codes = _hashes(owners, said, torch.nn.functional.pad(candidates, (0, 1), value=_ANY))
        at = torch.searchsorted(self._codes, codes)
        sums = self._sums[at] * (self._codes[at] == codes)[..., None]  # [..., ORDERS, 2]
        shares = ((sums[:, :-1, :, 0] + 0.1) / (sums[:, -1:, :, 0] + 1)).log() / 2 + 1
        return torch.cat([sums[:, :-1].flatten(2).log1p(), shares], 2)


def _hashes(owners: Tensor, contexts: Tensor, tokens: Tensor) -> Tensor:
    """[rows, 1], [rows, ORDERS or more] and [rows, n] -> [rows, n, ORDERS]."""
    powers = _PRIME ** torch.arange(2, ORDERS + 2, device=tokens.device)
    before = ((contexts[:, :ORDERS] + 3) * powers).cumsum(1) + owners * _PRIME
    return before[:, None] + tokens[..., None]
