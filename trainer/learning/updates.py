"""Updates: one stage at a time (Knowles et al. 2024) or one sentence (Etchegoyhen et al. 2021)."""

import operator
import random
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import chain
from typing import Any

import torch
import torch.nn.functional as F

from trainer.engine import hardware, quantised
from trainer.engine.packing import fill_batches
from trainer.learning.gradients import Example, Gradients
from trainer.model import Model, Pair
from trainer.settings import EPOCHS, Online, Stages, Training

# Default rates. All but SGD move each weight by about the rate itself, so theirs are shares of a
# typical weight: T5's are far larger than is usual for a Transformer trained with Adam.
STAGE_RATES = {"sgd": 0.1, "adam": 5e-4, "adagrad": 1e-3, "rmsprop": 1e-4}
SENTENCE_RATES = {"sgd": 0.005, "adam": 1e-4, "adagrad": 1e-3, "rmsprop": 1e-4}


@dataclass
class Outcome:
    loss: float = 0.0  # summed over `tokens`
    tokens: int = 0
    steps: int = 0
    skipped_steps: int = 0  # their loss or gradient was not finite
    too_long: int = 0  # pairs
    grew: bool = False

    def __add__(self, other: Outcome) -> Outcome:
        *sums, grew = map(operator.add, astuple(self), astuple(other), strict=True)
        return replace(Outcome(*sums), grew=bool(grew))

    @property
    def changed_weights(self) -> bool:
        return self.steps > 0 or self.grew


class Updater:
    """Changes a model's weights. The same pairs and seed give the same change."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._gradients = Gradients(model)
        self._online: torch.optim.Optimizer | None = None
        self._restored: dict[str, Any] = {}

    @property
    def optimizer_state(self) -> dict[str, Any]:
        """Of sentence updates. A stage's optimiser ends with the stage."""
        return self._online.state_dict() if self._online else self._restored

    @optimizer_state.setter
    def optimizer_state(self, state: dict[str, Any]) -> None:
        self._online, self._restored = None, state

    def learn_stage(
        self,
        pairs: Sequence[Pair],
        settings: Stages,
        seed: int = 0,
        on_step: Callable[[float], None] = lambda share_done: None,
        pace: float = 1,
    ) -> Outcome:
        """`pace` multiplies the rate."""
        quantised.drop_all_twins()  # a stage is when a process needs the most memory
        hardware.return_freed_memory()
        examples, outcome = self._prepare(pairs, settings, seed)
        epochs = settings.epochs or EPOCHS
        # The default is the distance for a whole stage: more of it in more passes only overshoots.
        rates = {name: rate / epochs for name, rate in STAGE_RATES.items()}
        optimizer = self._optimizer(settings, rates, pace)
        shuffler = random.Random(seed)
        lengths = [len(target) - len(self.model.target.prefix) for _, target in examples]
        for epoch in range(epochs):
            order = sorted(range(len(examples)), key=lambda i: (lengths[i], shuffler.random()))
            batches = list(fill_batches(order, lengths, settings.batch_tokens, padded=False))
            shuffler.shuffle(batches)
            for first in range(0, len(batches), settings.accumulation):
                group = batches[first : first + settings.accumulation]
                chosen = [[examples[index] for index in batch] for batch in group]
                self._step(chosen, optimizer, settings, outcome)
                on_step((epoch + (first + len(group)) / len(batches)) / epochs)
        optimizer.state.clear()
        hardware.return_freed_memory()
        return outcome

    def learn_sentence(self, pair: Pair, settings: Online, seed: int = 0) -> Outcome:
        examples, outcome = self._prepare([pair], settings, seed)
        if self._online is None:
            self._online = self._optimizer(settings, SENTENCE_RATES)
            self._restore(self._online)
        if examples:
            self._step([examples], self._online, settings, outcome)
        return outcome

    def _prepare(
        self, pairs: Sequence[Pair], settings: Training, seed: int
    ) -> tuple[list[Example], Outcome]:
        torch.manual_seed(seed)
        model = self.model
        source, target = model.source, model.target
        fitting = [pair for pair in model.split_pairs(pairs, settings.max_length) if pair]
        grew = model.grow(*(list(chain(*(pair[i] for pair in fitting))) for i in (0, 1)))
        if grew:  # these hold the tables that were replaced
            self.optimizer_state = self.optimizer_state
            self._gradients = Gradients(model)
        examples: list[Example] = [(source.frame(s), target.frame(t)) for s, t in fitting if s]
        return examples, Outcome(too_long=len(pairs) - len(fitting), grew=grew)

    def _optimizer(
        self, settings: Training, rates: dict[str, float], pace: float = 1
    ) -> torch.optim.Optimizer:
        weights = list(self.model.network.parameters())
        rate = settings.learning_rate or rates[settings.optimizer] * (
            1 if settings.optimizer == "sgd" else self.model.network.typical_weight()
        )
        rate *= pace
        match settings.optimizer:
            case "sgd":
                return torch.optim.SGD(weights, rate)
            case "adam":
                return torch.optim.Adam(weights, rate, settings.betas, fused=True)
            case "adagrad":
                return torch.optim.Adagrad(weights, rate, fused=weights[0].is_cpu)
            case "rmsprop":
                return torch.optim.RMSprop(weights, rate)

    def _restore(self, optimizer: torch.optim.Optimizer) -> None:
        """Loads the kept rate and moments, with zeros for rows that were added since."""
        if not self._restored:
            return
        weights = optimizer.param_groups[0]["params"]
        for index, moments in self._restored["state"].items():
            for name, moment in moments.items():
                if moment.ndim and (gained := len(weights[index]) - len(moment)):
                    moments[name] = F.pad(moment, (0, 0) * (moment.ndim - 1) + (0, gained))
        optimizer.load_state_dict(self._restored)
        self._restored = {}

    def _step(
        self,
        batches: list[list[Example]],
        optimizer: torch.optim.Optimizer,
        settings: Training,
        outcome: Outcome,
    ) -> None:
        loss, tokens = self._gradients.compute(batches, settings)
        weights = optimizer.param_groups[0]["params"]
        if settings.clip_value:
            torch.nn.utils.clip_grad_value_(weights, settings.clip_value)
        norm = torch.nn.utils.get_total_norm([w.grad for w in weights if w.grad is not None])
        if (loss + norm).isfinite():
            if 0 < settings.clip_norm < norm:
                torch.nn.utils.clip_grads_with_norm_(weights, settings.clip_norm, norm)
            optimizer.step()
            outcome.loss += float(loss)
            outcome.tokens += tokens
            outcome.steps += 1
        else:
            outcome.skipped_steps += 1
        optimizer.zero_grad()
