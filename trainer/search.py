"""Greedy and beam search over token ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from trainer.layers import Memory
from trainer.model import Transformer
from trainer.packing import Ids, Layout

KEEP_BUSY = 0.75  # finished sentences leave the batch once fewer than this share is at work


@dataclass(frozen=True)
class Rules:
    start: Ids  # the start token, then any forced prefix
    end: int
    banned: Ids


class Advisor(Protocol):
    """Changes each step's logits, and may add words to the vocabulary's end."""

    @property
    def spare(self) -> list[str]: ...

    def select(self, sources: list[int]) -> "Advisor":
        """For a batch of these sources."""

    def adjust(
        self, sources: list[int], said: Tensor, keys: Tensor, states: Tensor, logits: Tensor
    ) -> Tensor:
        """`sources` are those at work; `said` [hypotheses, steps] has the latest token first."""

    def for_model(self, tokens: Tensor) -> Tensor: ...


class _Decoder:
    """Feeds `beam` hypotheses for each source through the model, a token at a time."""

    def __init__(
        self,
        model: Transformer,
        sources: Sequence[Ids],
        rules: Rules,
        beam: int,
        advisor: Advisor | None,
    ) -> None:
        self.model, self.beam, self.step, self.advisor = model, beam, 0, advisor
        arch, device = model.arch, model.device
        self.source = model.encode(sources)
        for memory in self.source.memories:  # read at every step, so worth laying out in order
            memory.keys, memory.values = memory.keys.contiguous(), memory.values.contiguous()
        nothing = torch.empty(len(sources) * beam, arch.heads, 0, arch.head_width, device=device)
        self.past = [Memory(nothing, nothing) for _ in range(arch.decoder_layers)]
        self.banned = torch.tensor(rules.banned, dtype=torch.long, device=device)
        self.sentences = torch.arange(len(sources), device=device)  # which ones are still at work
        self.busy = torch.ones(len(sources), dtype=torch.bool, device=device)  # by cached row
        # No real translation reaches this length; it ends a model that loops.
        room = arch.longest_sequence - len(rules.start)
        self.limits = torch.tensor([min(3 * len(ids) + 20, room) for ids in sources], device=device)
        self.said = torch.empty(len(sources) * beam, 0, dtype=torch.long, device=device)
        for token in rules.start:
            logits = self._feed(torch.full((len(sources) * beam,), token, device=device))
        self.first_logits = logits

    def advance(self, tokens: Tensor) -> Tensor:
        """[hypotheses at work] -> their next logits, [hypotheses at work, vocabulary]"""
        self.said = torch.cat([tokens[:, None], self.said], 1)
        return self._feed(self.advisor.for_model(tokens) if self.advisor else tokens)

    def _feed(self, tokens: Tensor) -> Tensor:
        filled = self.busy[:, None].expand(-1, self.beam)
        source = (self.source, Layout(filled))
        layout = Layout(filled.reshape(-1, 1))
        with self.model.keys() as keys:
            states = self.model.decode(tokens, layout, source, past=self.past, step=self.step)
        self.step += 1
        logits = self.model.logits(states).float().index_fill_(1, self.banned, -torch.inf)
        if self.advisor is None:
            return logits
        return self.advisor.adjust(self.sentences.tolist(), self.said, keys[0], states, logits)

    def keep(self, going: Tensor, parents: Tensor | None = None) -> None:
        """Goes on with some sentences; `parents` [sentences, beam] names each hypothesis's past."""
        said = self.said.unflatten(0, (len(going), self.beam))
        said = said if parents is None else said.take_along_dim(parents[:, :, None], 1)
        self.said = said[going].flatten(0, 1)
        self.sentences, self.limits = self.sentences[going], self.limits[going]
        self.busy[self.busy.clone()] = going
        if parents is None and len(self.sentences) >= KEEP_BUSY * len(self.busy):
            return
        rows = self.busy.nonzero()[:, 0]
        if len(rows) < len(self.busy):
            self.source, self.busy = self.source.select(rows), self.busy[rows]
        if parents is not None:
            rows = (rows[:, None] * self.beam + parents[going]).flatten()
        self.past = [memory.select(rows) for memory in self.past]


def _argmax(logits: Tensor) -> Tensor:
    # NumPy's is vectorised; on a CPU, torch's is not.
    return torch.from_numpy(logits.numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)


@torch.no_grad()
def greedy(
    model: Transformer, sources: Sequence[Ids], rules: Rules, advisor: Advisor | None = None
) -> list[list[int]]:
    decoder = _Decoder(model, sources, rules, 1, advisor)
    outputs: list[list[int]] = [[] for _ in sources]
    logits, length = decoder.first_logits, 0
    while True:
        tokens, length = _argmax(logits), length + 1
        for sentence, token in zip(decoder.sentences.tolist(), tokens.tolist(), strict=True):
            if token != rules.end:
                outputs[sentence].append(token)
        going = (tokens != rules.end) & (length < decoder.limits)
        if not going.any():
            return outputs
        decoder.keep(going)
        logits = decoder.advance(tokens[going])


@torch.no_grad()
def beam_search(
    model: Transformer,
    sources: Sequence[Ids],
    rules: Rules,
    beam: int,
    advisor: Advisor | None = None,
) -> list[list[int]]:
    """The best output by mean log-probability, once `beam` hypotheses have ended."""
    decoder = _Decoder(model, sources, rules, beam, advisor)
    ended: list[list[tuple[float, list[int]]]] = [[] for _ in sources]
    scores = torch.full((len(sources), beam), -torch.inf, device=model.device)
    scores[:, 0] = 0  # the hypotheses start alike, so only one may branch
    paths = torch.empty(len(sources), beam, 0, dtype=torch.long, device=model.device)
    logits = decoder.first_logits
    while True:
        words, length = logits.shape[1], paths.shape[2] + 1
        totals = scores[:, :, None] + logits.log_softmax(1).view(-1, beam, words)
        # Twice the beam, so that enough go on however many end here.
        scores, picks = totals.flatten(1).topk(2 * beam)
        parents, tokens = picks // words, picks % words
        paths = torch.cat([paths.take_along_dim(parents[:, :, None], 1), tokens[:, :, None]], 2)
        ends = (tokens == rules.end) | (length >= decoder.limits[:, None])
        sentences = decoder.sentences.tolist()
        for row, rank in ends[:, :beam].nonzero().tolist():
            path = [token for token in paths[row, rank].tolist() if token != rules.end]
            ended[sentences[row]].append((float(scores[row, rank]) / length, path))
        going = torch.tensor([len(ended[s]) < beam for s in sentences], device=model.device)
        if not going.any():
            return [max(candidates)[1] for candidates in ended]
        best_open = ends.int().argsort(dim=1, stable=True)[:, :beam]
        decoder.keep(going, parents.gather(1, best_open))
        scores = scores.gather(1, best_open)[going]
        paths = paths.take_along_dim(best_open[:, :, None], 1)[going]
        logits = decoder.advance(paths[:, :, -1].flatten())
