"""A tiny network that weighs the memory's evidence against the model, and learns how as it goes."""

from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainer.memory.nearest import NEIGHBOURS
from trainer.memory.neighbours import OF_CANDIDATES, OF_NEIGHBOURS, OF_TEXT, Evidence
from trainer.model import Model

PRIOR = Path(__file__).with_name("mixer.safetensors")
PRIOR_FORMAT = "t5"  # of the model that it was learned through
WIDTH, HIDDEN, BATCH, AVERAGED_STEPS = 32, 64, 128, 200
# A rate, and the passes over the first examples. Haste only spoils a prior that suits the model,
# but another kind of model gives other evidence, which has to be learned.
GENTLE, QUICK = (3e-4, 1), (1e-3, 3)
OUT = -1e4  # a logit


class Mixer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.neighbour = nn.Sequential(
            nn.Linear(OF_NEIGHBOURS + 2, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH + 2)
        )
        self.candidate = nn.Sequential(
            nn.Linear(2 * WIDTH + 6 + OF_CANDIDATES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1)
        )
        self.deeper = nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.ReLU())
        # Its own part, which speaks whether or not any keys were read.
        self.text = nn.Sequential(
            nn.Linear(HIDDEN + 2 + OF_CANDIDATES + OF_TEXT, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1)
        )

    @classmethod
    def prior(cls) -> Mixer:
        """What one learned through t5-small, on memories of all sizes."""
        mixer = cls()
        mixer.load_state_dict(safetensors.torch.load_file(PRIOR))
        return mixer

    def forward(self, evidence: Evidence) -> Tensor:
        """What to add to each candidate's logit, [positions, candidates]."""
        candidates, likely, of_candidates, present, guesses, of_neighbours, of_text = evidence
        of_model = torch.stack([(-likely).log1p(), likely.exp()], 2)
        hidden = self.neighbour(torch.cat([of_neighbours, of_model[:, :NEIGHBOURS]], 2))
        summaries = hidden[..., 2:]
        attention = hidden[..., 0].masked_fill(~present, OUT).softmax(1)[:, None]
        trust = (hidden[..., 1].sigmoid() * present)[:, None]
        # Both [positions, candidates, NEIGHBOURS]: the translator chose it; the model had.
        votes, guessed = evidence.votes, candidates[:, :, None] == guesses[:, None]
        share = (votes * attention).sum(2)
        tallies = [share, (share + 0.01).log(), (votes * trust).sum(2).log1p()]
        inputs = [
            (votes * attention) @ summaries,
            (attention @ summaries).expand(-1, candidates.shape[1], -1),
            torch.stack([*tallies, (guessed * attention).sum(2)], 2),
            of_candidates[..., :5],  # in the order of the weights that runs have stored
            of_model,
            of_candidates[..., 5:],
        ]
        first, rectify, last = self.candidate
        hidden = rectify(first(torch.cat(inputs, 2)))
        hidden = hidden + self.deeper(hidden)
        by_text = self.text(torch.cat([hidden, of_model, of_candidates, of_text], 2))
        return 4 * (last(hidden)[..., 0] * present[:, :1] + by_text[..., 0] * evidence.has_text)

    def loss(self, evidence: Evidence, labels: Tensor) -> Tensor:
        return F.cross_entropy(*self._choices(evidence, labels))

    def token_losses(
        self, evidence: Evidence, labels: Tensor, own: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each token's loss, given the model's `own`, and whether another token is likelier."""
        logits, right = self._choices(evidence, labels)
        of_label = logits.gather(1, right[:, None])[:, 0].where(right < logits.shape[1] - 1, -own)
        return logits.logsumexp(1) - of_label, logits[:, :-1].argmax(1) != right

    def _choices(self, evidence: Evidence, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the candidates and then of all other words as one, and which is right."""
        candidates, likely = evidence.candidates, evidence.log_probabilities
        repeated = (candidates[:, :, None] == candidates[:, None]).tril(-1).any(2)
        rest = 1 - likely.exp().masked_fill(repeated, 0).sum(1, keepdim=True)
        logits = [(likely + self(evidence)).masked_fill(repeated, OUT), rest.clamp(min=1e-5).log()]
        right = F.pad(candidates == labels[:, None], (0, 1), value=True).int().argmax(1)
        return torch.cat(logits, 1), right


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """A stored Calibration. That of release 0.3.0 gets a part for text, silent until it learns."""
    new = {name: x for name, x in Mixer.prior().state_dict().items() if name not in state["mixer"]}
    if not new:
        return state
    new |= {name: 0 * new[name] for name in ("text.2.weight", "text.2.bias")}
    weights = {part: state[part] | new for part in ("mixer", "learner")}
    return weights | {"steps": state["steps"], "waiting": []}  # those examples lack its inputs


class Example(NamedTuple):
    ordinal: int
    evidence: Evidence
    labels: Tensor


class Calibration:
    """Trains a mixer. The one to use is a running mean of its weights, which is steadier."""

    def __init__(self, base: Model) -> None:
        self._rate, self._early_passes = GENTLE if base.origin.format == PRIOR_FORMAT else QUICK
        self.mixer = Mixer.prior().to(base.network.device)
        self._learner = deepcopy(self.mixer)
        self.waiting: list[Example] = []
        self.steps = 0

    @cached_property
    def _optimizer(self) -> torch.optim.Optimizer:
        """Made late, since a process's first optimiser takes seconds to import."""
        return torch.optim.Adam(self._learner.parameters(), self._rate, fused=True)

    def learn(self, before: int, seed: int) -> None:
        """Learns the examples that wait, up to an ordinal."""
        due = [(*e.evidence, e.labels) for e in self.waiting if e.ordinal < before]
        self.waiting = self.waiting[len(due) :]
        if not due:
            return
        *evidence, labels = map(torch.cat, zip(*due, strict=True))
        shuffler = torch.Generator().manual_seed(seed)
        passes = range(self._early_passes if self.steps < AVERAGED_STEPS else 1)
        orders = (torch.randperm(len(labels), generator=shuffler) for _ in passes)
        for rows in (rows for order in orders for rows in order.to(labels.device).split(BATCH)):
            self.steps += 1
            loss = self._learner.loss(Evidence(*(part[rows] for part in evidence)), labels[rows])
            self._optimizer.zero_grad()
            (loss * len(rows) / BATCH).backward()
            if torch.nn.utils.clip_grad_norm_(self._learner.parameters(), 1).isfinite():
                self._optimizer.step()
            for mean, weight in zip(
                self.mixer.parameters(), self._learner.parameters(), strict=True
            ):
                mean.data.lerp_(weight.data, max(1 / AVERAGED_STEPS, 4 / (self.steps + 20)))

    def state(self) -> dict[str, Any]:
        """Of plain containers, which `torch.load` opens without running code."""
        state = {name: part.state_dict() for name, part in self._parts().items()}
        waiting = [(e.ordinal, tuple(e.evidence), e.labels) for e in self.waiting]
        return deepcopy(state) | {"waiting": waiting, "steps": self.steps}

    def restore(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            if name in state:
                part.load_state_dict(deepcopy(state[name]))
        self.steps = state["steps"]
        self.waiting = [Example(o, Evidence(*e), labels) for o, e, labels in state["waiting"]]

    def _parts(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        return {"mixer": self.mixer, "learner": self._learner, "optimizer": self._optimizer}
