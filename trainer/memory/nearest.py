"""Finding the keys that are closest to a decoder's."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

NEIGHBOURS = 16
MOST_KEYS = 6144  # for one source
BY_SOURCE = ("cpu",)  # devices on which each source's keys are compared apart


class KeySearch:
    """Each source of a batch has its own choice of one table's keys."""

    def __init__(self, keys: Tensor, chosen: Sequence[Tensor]) -> None:
        """`keys` [rows, width] are bytes. The first row is blank, and makes up a short memory."""
        sizes = torch.cat([some.float().norm(dim=1) for some in keys.split(MOST_KEYS)]).clamp(min=1)
        chosen = [F.pad(own, (0, max(0, NEIGHBOURS - len(own)))) for own in chosen]
        self.rows = torch.nn.utils.rnn.pad_sequence(chosen, batch_first=True)  # [sources, keys]
        # A CPU's time goes into reading keys, and a GPU's into launching kernels.
        if keys.device.type in BY_SOURCE:
            wide = _in_whole_vectors(keys)
            self._own = [(wide.index_select(0, own), 1 / sizes[own].bfloat16()) for own in chosen]
        else:
            self._table = (keys / sizes[:, None]).half()

    def nearest(self, sources: NDArray[np.int64], keys: Tensor) -> tuple[Tensor, Tensor]:
        """For each position: the places of the closest in its source's `rows`, and how close."""
        queries, rows = F.normalize(keys), self.rows[sources]
        if keys.device.type in BY_SOURCE:
            cosines, edges = queries.new_zeros(rows.shape), np.flatnonzero(np.diff(sources)) + 1
            queries = _in_whole_vectors(queries.bfloat16())  # other types are not vectorised
            for start, end in pairwise([0, *edges, len(sources)]):
                own = torch._weight_int8pack_mm(queries[start:end], *self._own[sources[start]])
                cosines[start:end, : own.shape[1]] = own
        else:
            cosines = (queries.half() @ self._table.T).gather(1, rows).float()
        # Against the average key, since each model has its own idea of a high cosine.
        present = rows > 0
        usual = cosines.sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(min=1)
        best, picks = cosines.where(present, -1).topk(NEIGHBOURS)
        return picks, ((best - usual) / (1 - usual).clamp(min=0.01)).clamp(min=-1)


def _in_whole_vectors(rows: Tensor) -> Tensor:
    """The kernel does not check a row's width, and crashes unless it fills its registers."""
    return F.pad(rows, (0, -rows.shape[1] % 32))
