"""The memory's voice in a search."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainer import forced
from trainer.engine.packing import send
from trainer.memory.mixer import Mixer
from trainer.memory.neighbours import NEIGHBOURS, Evidence, Neighbours

# The first corrections are the ones that a user watches for, and too few for the mixer to trust.
# In a grown memory, leaning towards them lowers accuracy.
LEAN, GROWN = 4.0, 200  # logits in an empty memory; sentences at which it has faded
RELATED = 0.33  # share of words that its source must have in common; else it is only misleading
NEAR, WHOLE = 0.3, 0.7  # closeness at which a neighbour starts to count, and counts as one


class MemoryProcessor:
    def __init__(
        self, neighbours: Neighbours, mixer: Mixer, sizes: Sequence[int], batch: Sequence[int] = ()
    ) -> None:
        """`sizes` are those of each source's memory."""
        self.neighbours, self.mixer, self.sizes, self.batch = neighbours, mixer, sizes, batch
        self.spare, self.for_model = neighbours.spare, neighbours.for_model

    def select(self, sources: list[int]) -> MemoryProcessor:
        return MemoryProcessor(self.neighbours, self.mixer, self.sizes, sources)

    def adjust(
        self, sources: list[int], said: Tensor, keys: Tensor, states: Tensor, logits: Tensor
    ) -> Tensor:
        owners = np.repeat([self.batch[source] for source in sources], len(said) // len(sources))
        with torch.autocast(logits.device.type, enabled=False):
            seen = forced.view(keys, states, logits)
            evidence = self.neighbours.evidence(owners, seen, said)
            adjusted = evidence.log_probabilities + self.mixer(evidence) + seen.log_total[:, None]
            if (youth := (1 - np.array(self.sizes, "f4")[owners] / GROWN).clip(0)).any():
                leans = send(LEAN * youth, logits.device)
                adjusted += leans[:, None] * _agreed_correction(evidence)
        if self.spare:
            logits = F.pad(logits, (0, len(self.spare)), value=-torch.inf)
        return logits.scatter_(1, evidence.candidates, adjusted)


def _agreed_correction(evidence: Evidence) -> Tensor:
    """1 for a candidate to which two close neighbours, and all such, corrected this guess."""
    candidates, guess = evidence.candidates, evidence.candidates[:, NEIGHBOURS, None]
    weights = ((evidence.closeness - NEAR) / (WHOLE - NEAR)).clamp(0, 1)
    related = evidence.present & (evidence.similarity >= RELATED)
    weights = (weights * (related & (evidence.guesses == guess)))[:, None]
    votes = ((candidates[:, :, None] == candidates[:, None, :NEIGHBOURS]) * weights).sum(2)
    agreement = votes / weights.sum(2).clamp(min=1e-6)
    return (candidates != guess) * agreement**2 * votes.clamp(max=2) / 2
