"""The memory's voice in a search."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from trainer import reading
from trainer.memory.mixer import Mixer
from trainer.memory.neighbours import Neighbours


class Advice:
    def __init__(self, neighbours: Neighbours, mixer: Mixer, batch: Sequence[int] = ()) -> None:
        self.neighbours, self.mixer, self.batch = neighbours, mixer, batch
        self.spare, self.for_model = neighbours.spare, neighbours.for_model

    def select(self, sources: list[int]) -> "Advice":
        return Advice(self.neighbours, self.mixer, sources)

    def adjust(
        self, sources: list[int], said: Tensor, keys: Tensor, states: Tensor, logits: Tensor
    ) -> Tensor:
        with torch.autocast(logits.device.type, enabled=False):
            seen = reading.view(keys, states, logits)
            evidence = self.neighbours.evidence([self.batch[i] for i in sources], seen, said)
            adjusted = evidence.log_probabilities + self.mixer(evidence) + seen.log_total[:, None]
        if self.spare:
            logits = F.pad(logits, (0, len(self.spare)), value=-torch.inf)
        return logits.scatter_(1, evidence.candidates, adjusted)
