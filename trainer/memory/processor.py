"""The memory's voice in a search."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainer import forced
from trainer.engine.packing import Ids, send
from trainer.memory.differences import NEAR as NEAR_REPEAT
from trainer.memory.mixer import Mixer
from trainer.memory.nearest import NEIGHBOURS
from trainer.memory.neighbours import Evidence, Neighbours

DOUBT, DOUBTED = 0.3, 3.0  # a lead over the model's guess loses this share, of so many logits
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
            changes = _doubted(self.mixer(evidence), evidence)
            adjusted = evidence.log_probabilities + changes + seen.log_total[:, None]
            if (youth := (1 - np.array(self.sizes, "f4")[owners] / GROWN).clip(0)).any():
                leans = send(LEAN * youth, logits.device)
                adjusted += leans[:, None] * _agreed_correction(evidence)
        if self.spare:
            logits = F.pad(logits, (0, len(self.spare)), value=-torch.inf)
        return logits.scatter_(1, evidence.candidates, adjusted)

    def draft(self, source: int, output: Ids) -> Iterator[int]:
        return self.neighbours.continuations.draft(self.batch[source], output)


def _doubted(changes: Tensor, evidence: Evidence) -> Tensor:
    """The mixer learns only whether a token is the reference's. But where both are wrong, the
    model's is mostly a paraphrase, and the memory's is another sentence's word.

    A near-repeat is not doubted: its wording is expected back, and `differences` checks it.
    """
    near = (evidence.present & (evidence.similarity >= NEAR_REPEAT))[:, None]
    of_near = (evidence.votes & near).any(2)
    lead = (changes - changes[:, NEIGHBOURS, None]).clamp(-DOUBTED, DOUBTED)
    return changes - DOUBT * lead * ~of_near


def _agreed_correction(evidence: Evidence) -> Tensor:
    """1 for a candidate to which two close neighbours, and all such, corrected this guess."""
    candidates, guess = evidence.candidates, evidence.candidates[:, NEIGHBOURS, None]
    weights = ((evidence.closeness - NEAR) / (WHOLE - NEAR)).clamp(0, 1)
    related = evidence.present & (evidence.similarity >= RELATED)
    weights = (weights * (related & (evidence.guesses == guess)))[:, None]
    votes = (evidence.votes * weights).sum(2)
    agreement = votes / weights.sum(2).clamp(min=1e-6)
    return (candidates != guess) * agreement**2 * votes.clamp(max=2) / 2
