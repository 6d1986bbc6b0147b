"""The gradient of a step's mean loss per token."""

import weakref
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from trainer.engine import graphs, hardware, quantised
from trainer.engine.packing import Ids, Layout, Packed, pack, send
from trainer.errors import ModelError
from trainer.learning.loss import NONE, cross_entropy
from trainer.model import Model
from trainer.settings import Online, Training

Example = tuple[Ids, Ids]
ROOM = 128  # tokens on either side of a recorded sentence


class Gradients:
    def __init__(self, model: Model) -> None:
        self.network, self.autocast = model.network, model.autocast
        self.given = len(model.target.prefix)
        self._recordings: dict[Training, Callable[[Example], Tensor]] = {}

    def compute(self, batches: list[list[Example]], settings: Training) -> tuple[Tensor, int]:
        """Puts them on the weights, which must have none. Returns the summed loss, and tokens."""
        tokens = sum(len(target) - self.given for batch in batches for _, target in batch)
        quantised.drop_twins(self.network)
        while True:
            try:
                if self._replayable(batches[0][0], settings):
                    if settings not in self._recordings:
                        self._recordings[settings] = self._record(settings)
                    return self._recordings[settings](batches[0][0]), tokens
                losses = [self._backward(*self._packed(b), settings, tokens) for b in batches]
                return torch.stack(losses).sum(), tokens
            except torch.OutOfMemoryError as error:  # the gradients are incomplete: begin again
                self.network.zero_grad()
                if all(len(batch) == 1 for batch in batches):
                    raise ModelError(hardware.TOO_SMALL) from error
                batches = [half for batch in batches for half in (batch[::2], batch[1::2]) if half]

    def _packed(self, batch: list[Example]) -> tuple[Packed, Packed, Tensor]:
        """Sources, the decoder's inputs, and labels."""
        sources, targets = zip(*batch, strict=True)
        inputs, device = [target[:-1] for target in targets], self.network.device
        labels = [label for target in targets for label in self._labels(target)]
        return pack(sources, device), pack(inputs, device), send(labels, device)

    def _labels(self, target: Ids) -> list[int]:
        return [*[NONE] * (self.given - 1), *target[self.given :]]  # a prefix is never predicted

    def _backward(
        self,
        sources: Packed,
        inputs: Packed,
        labels: Tensor,
        settings: Training,
        tokens: int | Tensor,
    ) -> Tensor:
        with self.autocast():
            _, states = self.network.score(sources, inputs, settings.dropout)
            smoothing, focus = settings.label_smoothing, settings.focus or 0
            loss = cross_entropy(self.network, states, labels, smoothing, focus)
        (loss / tokens).backward()
        return loss.detach()

    def _replayable(self, example: Example, settings: Training) -> bool:
        fits = max(map(len, example)) <= ROOM <= self.network.arch.longest_sequence
        on_gpu = self.network.device.type == "cuda"
        # Dropout would draw other numbers just after a restart, when the recording is made.
        return on_gpu and fits and isinstance(settings, Online) and not settings.dropout

    def _record(self, settings: Training) -> Callable[[Example], Tensor]:
        """One sentence's pass, padded to a fixed size."""
        network, device = self.network, self.network.device
        own = weakref.proxy(self)  # a cycle would hold the model until the next collection
        grid = torch.zeros(3, ROOM, dtype=torch.long, device=device)  # source, inputs, labels

        def work() -> Tensor:
            network.zero_grad()
            of_source.filled.copy_(grid[0] != NONE)
            source, inputs = grid[:2].clamp(min=0)
            tokens = (grid[2] != NONE).sum()
            return own._backward(
                (source, of_source), (inputs, of_inputs), grid[2], settings, tokens
            )

        def run(example: Example) -> Tensor:
            rows = example[0], example[1][:-1], own._labels(example[1])
            grid.copy_(send([[*row, *[NONE] * (ROOM - len(row))] for row in rows], device))
            for weight, gradient in gradients:
                weight.grad = gradient
            return replay()

        of_source, of_inputs = (Layout(np.ones((1, ROOM), bool), device) for _ in range(2))
        work()
        replay = graphs.recorded(work, device)
        gradients = [(weight, weight.grad) for weight in network.parameters()]
        return run
