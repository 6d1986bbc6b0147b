"""Greedy and beam search over token ids."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from trainer.engine import graphs
from trainer.engine.layers import KVCache
from trainer.engine.packing import Ids, Layout, pack, send
from trainer.engine.transformer import DecoderCache, Transformer

KEEP_BUSY = 0.5  # finished sentences leave the batch once fewer than this share is at work


def longest_output(source: Ids) -> int:
    """No real translation reaches this length; it ends a model that loops."""
    return 3 * len(source) + 20


@dataclass(frozen=True)
class Rules:
    start: Ids  # the start token, then any forced prefix
    end: int
    banned: Ids


class LogitsProcessor(Protocol):
    """Changes each step's logits, and may add words to the vocabulary's end."""

    @property
    def spare(self) -> list[str]: ...

    def select(self, sources: list[int]) -> "LogitsProcessor":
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
        advisor: LogitsProcessor | None,
    ) -> None:
        self.model, self.beam, self.advisor, self.start = model, beam, advisor, rules.start
        arch, device, rows = model.arch, model.device, len(sources) * beam
        self.source = model.encode(pack(sources, device))
        for memory in self.source.memories:  # read at every step, so worth laying out in order
            memory.keys, memory.values = memory.keys.contiguous(), memory.values.contiguous()
        nothing = torch.empty(rows, arch.heads, 0, arch.head_width, device=device)
        memories = [KVCache(nothing, nothing) for _ in range(arch.decoder_layers)]
        self.past = DecoderCache(memories, torch.zeros(1, dtype=torch.long, device=device))
        self.said = torch.empty(rows, 0, dtype=torch.long, device=device)
        self.banned = send(np.array(rules.banned, np.int64), device)
        self.sentences = list(range(len(sources)))  # which ones are still at work
        self.busy = np.ones(len(sources), bool)  # by cached row
        room = arch.longest_sequence - len(rules.start)
        self.limits = [min(longest_output(ids), room) for ids in sources]
        self._lay_out()

    def begin(self) -> Tensor:
        for token in self.start:
            logits = self._feed(self.said.new_full((len(self.said),), token))
        return logits

    def advance(self, tokens: Tensor) -> Tensor:
        """[hypotheses at work] -> their next logits, [hypotheses at work, vocabulary]"""
        if self.advisor is None:
            return self._feed(tokens)
        self.said = torch.cat([tokens[:, None], self.said], 1)
        return self._feed(self.advisor.for_model(tokens))

    def keep(self, going: list[bool], parents: Tensor | None = None) -> Tensor:
        """Goes on with some sentences, and gives their places among those that were at work.

        `parents` [sentences, beam] names each hypothesis's past.
        """
        kept = send(np.flatnonzero(going), self.said.device)
        said = self.said.unflatten(0, (len(going), self.beam))
        said = said if parents is None else said.take_along_dim(parents[:, :, None], 1)
        self.said = said[kept].flatten(0, 1)
        self.sentences = list(compress(self.sentences, going))
        self.busy[self.busy.copy()] = going
        self._shrink(None if parents is None else parents[kept])
        return kept

    def _shrink(self, parents: Tensor | None) -> None:
        if parents is not None or self.busy.mean() < KEEP_BUSY:
            rows = send(np.flatnonzero(self.busy), self.said.device)
            if not self.busy.all():
                self.source, self.busy = self.source.select(rows), self.busy[self.busy]
            if parents is not None:
                rows = (rows[:, None] * self.beam + parents).flatten()
            self.past.memories = [memory.select(rows) for memory in self.past.memories]
        self._lay_out()

    def _lay_out(self) -> None:
        filled, device = self.busy[:, None].repeat(self.beam, 1), self.said.device
        self.by_source, self.singly = Layout(filled, device), Layout(filled.reshape(-1, 1), device)

    def _feed(self, tokens: Tensor) -> Tensor:
        keys, states, logits = self._step(tokens)
        if self.advisor is None:
            return logits
        return self.advisor.adjust(self.sentences, self.said, keys, states, logits)

    def _step(self, tokens: Tensor) -> Sequence[Tensor]:
        self.past.span = _in_blocks(int(self.past.step) + 1)
        return self._run(tokens)

    def _run(self, tokens: Tensor) -> Sequence[Tensor]:
        model = self.model
        with model.keys() as keys:
            states = model.decode(tokens, self.singly, (self.source, self.by_source), 0, self.past)
        self.past.step += 1
        logits = model.logits(states).float().index_fill_(1, self.banned, -torch.inf)
        return keys[0], states, logits


class _RecordedDecoder(_Decoder):
    """Greedy, on a GPU. All rows stay to the end, so that each step can replay the first."""

    replay: Callable[[], Sequence[Tensor]] | None = None
    rows: Tensor | None = None  # those at work, once some have finished

    def _shrink(self, parents: Tensor | None) -> None:
        self.rows = send(np.flatnonzero(self.busy), self.said.device)

    def _step(self, tokens: Tensor) -> Sequence[Tensor]:
        if self.replay is None:
            self.past.span = _in_blocks(len(self.start) + max(self.limits))
            self.tokens, first = tokens, self._run(tokens)
            # A proxy, or a cycle would hold the batch's memory until the next collection.
            own = weakref.proxy(self)
            self.replay = graphs.recorded(lambda: own._run(tokens), tokens.device)
            return first
        if self.rows is None:
            self.tokens.copy_(tokens)
            return self.replay()
        self.tokens.index_copy_(0, self.rows, tokens)
        return [result.index_select(0, self.rows) for result in self.replay()]


def _in_blocks(length: int) -> int:
    """So that the past is seldom copied, and a GPU need not pad the mask."""
    return -(-length // 16) * 16


def _argmax(logits: Tensor) -> Tensor:
    # NumPy's is vectorised; on a CPU, torch's is not.
    return torch.from_numpy(logits.numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)


@torch.no_grad()
def greedy(
    model: Transformer, sources: Sequence[Ids], rules: Rules, advisor: LogitsProcessor | None = None
) -> list[list[int]]:
    kind = _RecordedDecoder if model.device.type == "cuda" else _Decoder
    decoder = kind(model, sources, rules, 1, advisor)
    outputs: list[list[int]] = [[] for _ in sources]
    logits = decoder.begin()
    while True:
        tokens, going = _argmax(logits), []
        for sentence, token in zip(decoder.sentences, tokens.tolist(), strict=True):
            if token != rules.end:
                outputs[sentence].append(token)
            going.append(token != rules.end and len(outputs[sentence]) < decoder.limits[sentence])
        if not any(going):
            return outputs
        logits = decoder.advance(tokens if all(going) else tokens[decoder.keep(going)])


@torch.no_grad()
def beam_search(
    model: Transformer,
    sources: Sequence[Ids],
    rules: Rules,
    beam: int,
    advisor: LogitsProcessor | None = None,
) -> list[list[int]]:
    """The best output by mean log-probability, once `beam` hypotheses have ended."""
    decoder = _Decoder(model, sources, rules, beam, advisor)
    ended: list[list[tuple[float, list[int]]]] = [[] for _ in sources]
    scores = torch.full((len(sources), beam), -torch.inf, device=model.device)
    scores[:, 0] = 0  # the hypotheses start alike, so only one may branch
    paths = torch.empty(len(sources), beam, 0, dtype=torch.long, device=model.device)
    logits = decoder.begin()
    while True:
        words, length = logits.shape[1], paths.shape[2] + 1
        totals = scores[:, :, None] + logits.log_softmax(1).view(-1, beam, words)
        # Twice the beam, so that enough go on however many end here.
        scores, picks = totals.flatten(1).topk(2 * beam)
        parents, tokens = picks // words, picks % words
        paths = torch.cat([paths.take_along_dim(parents[:, :, None], 1), tokens[:, :, None]], 2)
        sentences = decoder.sentences
        full = send([[length >= decoder.limits[s]] for s in sentences], model.device)
        ends = (tokens == rules.end) | full
        for row, rank in ends[:, :beam].nonzero().tolist():
            path = [token for token in paths[row, rank].tolist() if token != rules.end]
            ended[sentences[row]].append((float(scores[row, rank]) / length, path))
        going = [len(ended[s]) < beam for s in sentences]
        if not any(going):
            return [max(candidates)[1] for candidates in ended]
        best_open = ends.int().argsort(dim=1, stable=True)[:, :beam]
        kept = decoder.keep(going, parents.gather(1, best_open))
        scores = scores.gather(1, best_open)[kept]
        paths = paths.take_along_dim(best_open[:, :, None], 1)[kept]
        logits = decoder.advance(paths[:, :, -1].flatten())
