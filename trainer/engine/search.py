"""Greedy and beam search over token ids."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from trainer.engine import graphs
from trainer.engine.cache import DecoderCache, gaps_filled
from trainer.engine.packing import Ids, pack, send
from trainer.engine.transformer import Transformer

NONE = -1  # no token
FEW, LONGEST_DRAFT = 2, 7  # sentences for which a CPU checks drafts; tokens


def longest_output(source: Ids) -> int:
    """No real translation reaches this length; it ends a model that loops."""
    return 3 * len(source) + 20


@dataclass(frozen=True)
class Rules:
    start: Ids  # the start token, then any that the model needs before a text, such as a language
    end: int
    banned: Ids


class LogitsProcessor(Protocol):
    """Changes each step's logits. It keeps nothing between steps, since rows move and leave."""

    @property
    def spare(self) -> Sequence[str]:
        """Pieces that the model lacks. `adjust` adds a column for each to the logits' end."""

    def select(self, sources: list[int]) -> LogitsProcessor:
        """For a batch of these sources."""

    def adjust(
        self, sources: list[int], said: Tensor, keys: Tensor, states: Tensor, logits: Tensor
    ) -> Tensor:
        """`sources` are the batch's that are still at work, and each has a row for each hypothesis.

        `said` [hypotheses, steps] is the output so far, with the latest token first. One that is
        shorter than the others ends in NONE.
        """

    def draft(self, source: int, output: Ids) -> Iterable[int]:
        """A guess at how the output goes on. It changes only how long the search takes."""


@dataclass(frozen=True)
class Task:
    """A batch to translate."""

    sources: Sequence[Ids]
    prefixes: Sequence[Ids]  # what each output must start with
    rules: Rules
    processors: Sequence[LogitsProcessor] = ()  # applied in this order
    stand_ins: Ids = ()  # what the network reads in place of each of their spare pieces


class _Decoder:
    """Feeds `beam` hypotheses for each source through the network, a token at a time."""

    def __init__(self, network: Transformer, task: Task, beam: int) -> None:
        self.network, self.task, self.beam = network, task, beam
        device, rules = network.device, task.rules
        self.cache = DecoderCache.empty(network.encode(pack(task.sources, device)), beam)
        self.said = torch.empty(len(task.sources) * beam, 0, dtype=torch.long, device=device)
        self.banned = send(np.array(rules.banned, np.int64), device)
        known = np.arange(len(network.table("output")))
        self.readable = send(np.append(known, np.array(task.stand_ins, np.int64)), device)
        self.sentences = list(range(len(task.sources)))  # those still at work, in the rows' order
        self.limits = [
            min(len(prefix) + longest_output(ids), network.arch.longest_sequence - len(rules.start))
            for ids, prefix in zip(task.sources, task.prefixes, strict=True)
        ]

    def begin(self) -> Tensor:
        """The first logits, [hypotheses, vocabulary]."""
        for token in self.task.rules.start:
            output = self._step(self.said.new_full((len(self.said),), token))
        return self._processed(*output)

    def advance(self, tokens: Tensor) -> Tensor:
        """From a token for each hypothesis at work to its next logits."""
        self.said = torch.cat([tokens[:, None], self.said], 1)
        return self._processed(*self._step(self.readable[tokens]))

    def leap(self, outputs: list[list[int]]) -> list[list[int]]:
        """Greedy: from each sentence's output so far to its next tokens, at least one.

        A step of a few rows is spent on reading the weights, so it checks a draft at little cost.
        Each of the draft's positions is a hypothesis, which counts if those before it were chosen.
        """
        ours = list(zip(self.sentences, outputs, strict=True))
        most = min(LONGEST_DRAFT, *(self.limits[s] - len(output) - 1 for s, output in ours))
        drafts = [[*islice(self._draft(*each), most)] for each in ours]
        width, longest = 1 + max(map(len, drafts)), max(map(len, outputs))
        said = np.full((len(ours), width, longest + width), NONE)
        for rows, output, draft in zip(said, outputs, drafts, strict=True):
            for ahead, row in enumerate(rows):
                tokens = [*output, *draft[:ahead]]
                row[: len(tokens)] = tokens[::-1]
        self.said = torch.from_numpy(said).flatten(0, 1)
        self.cache = self.cache.with_room(len(self.task.rules.start) + longest + width - 1)
        logits = self._adjusted(*self.network.step(self.readable[self.said[:, 0]], self.cache))
        found, best = [], _argmax(logits).view(-1, width).tolist()
        for (sentence, output), draft, chosen in zip(ours, drafts, best, strict=True):
            forced = self.task.prefixes[sentence][len(output) :][:width]
            chosen[: len(forced)] = forced
            right = next((at for at, token in enumerate(draft) if token != chosen[at]), len(draft))
            found.append(chosen[: right + 1])
        self.cache.positions.add_(torch.tensor([*map(len, found)]))
        return found

    def _draft(self, sentence: int, output: list[int]) -> Iterable[int]:
        guesses = chain.from_iterable(p.draft(sentence, output) for p in self.task.processors)
        return self.task.prefixes[sentence][len(output) :] or guesses

    def output(self, row: int, last: int) -> list[int]:
        said = self.said[row].flip(0).tolist()
        return said if last == self.task.rules.end else [*said, last]

    def keep(self, going: list[bool], parents: Tensor | None = None) -> Tensor:
        """Goes on with some sentences, and gives the places that they had, in their new order.

        `parents` [sentences, beam] names the hypothesis that each new one continues.
        """
        places = gaps_filled(going)
        self.sentences = [self.sentences[place] for place in places]
        kept = send(places, self.said.device)
        rows = kept if parents is None else (kept[:, None] * self.beam + parents[kept]).flatten()
        self.said = self.said[rows]
        self._keep_rows(kept, rows)
        return kept

    def _keep_rows(self, sentences: Tensor, rows: Tensor) -> None:
        self.cache = self.cache.keep(sentences, rows)

    def _adjusted(self, keys: Tensor, states: Tensor, logits: Tensor) -> Tensor:
        logits.index_fill_(1, self.banned, -torch.inf)
        for processor in self.task.processors:
            logits = processor.adjust(self.sentences, self.said, keys, states, logits)
        return logits

    def _processed(self, *output: Tensor) -> Tensor:
        logits, written = self._adjusted(*output), self.said.shape[1]
        for place, sentence in enumerate(self.sentences):
            if written < len(prefix := self.task.prefixes[sentence]):
                rows = logits[place * self.beam : (place + 1) * self.beam]
                rows.fill_(-torch.inf)[:, prefix[written]] = 0
        return logits

    def _step(self, tokens: Tensor) -> Sequence[Tensor]:
        self.cache = self.cache.with_room(len(self.task.rules.start) + self.said.shape[1])
        return self._run(tokens)

    def _run(self, tokens: Tensor) -> Sequence[Tensor]:
        output = self.network.step(tokens, self.cache)
        self.cache.positions.add_(1)
        return output


class _RecordedDecoder(_Decoder):
    """Greedy, on a GPU. All rows stay to the end, so that each step can replay the first."""

    replay: Callable[[], Sequence[Tensor]] | None = None
    rows: Tensor | None = None  # those at work, once some have finished

    def _keep_rows(self, sentences: Tensor, rows: Tensor) -> None:
        self.rows = rows if self.rows is None else self.rows[rows]

    def _step(self, tokens: Tensor) -> Sequence[Tensor]:
        if self.replay is None:
            self.cache = self.cache.with_room(len(self.task.rules.start) + max(self.limits))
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


def _argmax(logits: Tensor) -> Tensor:
    # NumPy's is vectorised; on a CPU, torch's is not.
    return torch.from_numpy(logits.numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)


@torch.no_grad()
def greedy(network: Transformer, task: Task) -> list[list[int]]:
    kind = _RecordedDecoder if network.device.type == "cuda" else _Decoder
    decoder = kind(network, task, 1)
    outputs: list[list[int]] = [[] for _ in task.sources]

    def going(found: list[list[int]]) -> list[bool]:
        """Writes each sentence's new tokens, and says which of them go on."""
        goes_on = []
        for sentence, tokens in zip(decoder.sentences, found, strict=True):
            written = [*takewhile(task.rules.end.__ne__, tokens)]
            outputs[sentence] += written
            goes_on.append(written == tokens and len(outputs[sentence]) < decoder.limits[sentence])
        return goes_on

    tokens = _argmax(decoder.begin())
    left = going(tokens[:, None].tolist())
    while sum(left) > (FEW if network.device.type == "cpu" else 0):
        tokens = _argmax(decoder.advance(tokens if all(left) else tokens[decoder.keep(left)]))
        left = going(tokens[:, None].tolist())
    while any(left):
        if not all(left):
            decoder.keep(left)
        left = going(decoder.leap([outputs[sentence] for sentence in decoder.sentences]))
    return outputs


@torch.no_grad()
def beam_search(network: Transformer, task: Task, beam: int) -> list[list[int]]:
    """The best output by mean log-probability after its prefix, once `beam` have ended."""
    decoder, device = _Decoder(network, task, beam), network.device
    ended: list[list[tuple[float, list[int]]]] = [[] for _ in task.sources]
    scores = torch.full((len(task.sources), beam), -torch.inf, device=device)
    scores[:, 0] = 0  # the hypotheses start alike, so only one may branch
    logits = decoder.begin()
    while True:
        words, length, sentences = logits.shape[1], decoder.said.shape[1] + 1, decoder.sentences
        totals = scores[:, :, None] + logits.log_softmax(1).view(-1, beam, words)
        # Twice the beam, so that enough go on however many end here.
        scores, picks = totals.flatten(1).topk(2 * beam)
        parents, tokens = picks // words, picks % words
        full = send([[length >= decoder.limits[s]] for s in sentences], device)
        ends = (tokens == task.rules.end) | full
        # Where few words are allowed, impossible hypotheses make up the beam. They never count.
        possible = ~scores.isneginf()
        for place, rank in (ends & possible)[:, :beam].nonzero().tolist():
            sentence, row = sentences[place], place * beam + int(parents[place, rank])
            mean = float(scores[place, rank]) / max(1, length - len(task.prefixes[sentence]))
            ended[sentence].append((mean, decoder.output(row, int(tokens[place, rank]))))
        any_open = (possible & ~ends).any(1).tolist()
        going = [len(ended[s]) < beam and o for s, o in zip(sentences, any_open, strict=True)]
        if not any(going):
            return [max(candidates)[1] for candidates in ended]
        best_open = ends.int().argsort(dim=1, stable=True)[:, :beam]
        kept = decoder.keep(going, parents.gather(1, best_open))
        scores = scores.gather(1, best_open)[kept]
        logits = decoder.advance(tokens.gather(1, best_open)[kept].flatten())
