"""The tokens of recalled sentences, as evidence on what comes next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainer import reading
from trainer.memory import traces
from trainer.memory.recall import Match
from trainer.reading import View
from trainer.translator import Translator

NEIGHBOURS = 16
MOST_KEYS = 2048  # for one source
CONTEXT = 6  # earlier tokens that are compared
NONE = -1  # no token


class Evidence(NamedTuple):
    """For each position: the neighbours' tokens, then the model's guesses, are the candidates."""

    candidates: Tensor  # [positions, candidates]
    log_probabilities: Tensor  # the same, under the model
    of_candidates: Tensor  # [positions, candidates, 5]
    present: Tensor  # [positions, NEIGHBOURS]; a short memory has fewer
    guesses: Tensor  # [positions, NEIGHBOURS]; what the model had said in each neighbour's place
    of_neighbours: Tensor  # [positions, NEIGHBOURS, 13]

    @property
    def closeness(self) -> Tensor:
        """[positions, NEIGHBOURS]: 1 for the same key, and 0 for an average one."""
        return (self.of_neighbours[..., 0] + 2) / 4


def before_each(tokens: Tensor, count: int) -> Tensor:
    """[length] -> [length, count]: the tokens before each one, the nearest first."""
    return F.pad(tokens, (count, 0), value=NONE).unfold(0, count, 1)[:-1].flip(1)


class Neighbours:
    """For a batch of sources."""

    def __init__(
        self,
        translator: Translator,
        sources: Sequence[str],
        recalled: Sequence[Sequence[Match]],
        reread: dict[int, bytes],
    ) -> None:
        """`reread` keeps the traces that had to be made again."""
        self.translator, self.device = translator, translator.model.device
        self.spare: list[str] = []  # pieces that the model lacks; their ids follow its own
        self._own = [self.ids(source) for source in sources]
        found = self._traces(recalled, reread)
        # Every sentence's tokens, end to end, after some blank rows to make up a short memory.
        blank = np.zeros(NEIGHBOURS, traces.unpack(b"", translator.model.arch.width).dtype)
        rows = np.concatenate([blank, *(rows for rows, _ in found.values())])
        labels = [NONE] * NEIGHBOURS + [t for _, ids in found.values() for t in ids]
        keys = self._tensor(rows["key"])
        self._labels, self._guesses = self._tensor(labels), self._tensor(rows["guess"]).long()
        self._losses = self._tensor(rows["loss"])
        # After a sentence's end token comes the next sentence's start.
        ends = self._labels == translator.rules.end
        contexts = before_each(self._labels.masked_fill(ends, NONE), CONTEXT)
        self._contexts = contexts.masked_fill((contexts == NONE).cumsum(1) > 0, NONE)
        edges = np.cumsum([NEIGHBOURS, *(len(ids) for _, ids in found.values())])
        places = dict(zip(found, map(np.arange, edges, edges[1:]), strict=True))
        self._rows, self._keys, self._features = [], [], []
        for matches in recalled:
            spans = [np.arange(NEIGHBOURS), *(places[match.entry.ordinal] for match in matches)]
            features = np.array([(0,) * 4, *(match.features for match in matches)], "f4")
            features = features.repeat([len(span) for span in spans], 0)
            self._rows.append(self._tensor(np.concatenate(spans)[:MOST_KEYS]))
            self._features.append(self._tensor(features[:MOST_KEYS]))
            chosen = keys.index_select(0, self._rows[-1]).float()
            self._keys.append(chosen.div_(chosen.norm(dim=1, keepdim=True).clamp(min=1)))

    def ids(self, text: str) -> list[int]:
        """As a target, with its end."""
        target = self.translator.target
        pieces = self.translator.split_target(text) + target.suffix
        self.spare += [piece for piece in target.missing(pieces) if piece not in self.spare]
        known, count = target.ids, len(target.pieces)
        return [known[p] if p in known else count + self.spare.index(p) for p in pieces]

    def for_model(self, tokens: Tensor) -> Tensor:
        """With each spare piece replaced by the model's nearest."""
        if not self.spare:
            return tokens
        target = self.translator.target
        count, nearest = len(target.pieces), self._tensor([*map(target.nearest, self.spare)])
        return torch.where(tokens < count, tokens, nearest[(tokens - count).clamp(min=0)])

    def along(self, source: int, target: str, seen: View) -> tuple[Evidence, Tensor]:
        """The evidence before each token of a translation, and those tokens."""
        tokens = self._tensor(self.ids(target))
        return self.evidence([source], seen, before_each(tokens, len(tokens))), tokens

    def evidence(self, sources: Sequence[int], seen: View, said: Tensor) -> Evidence:
        """Each source has as many of the positions. `said` [positions, n] is nearest first."""
        each = len(said) // len(sources)
        queries = F.normalize(seen.keys).split(each)
        found = [self._nearest(*pair) for pair in zip(sources, queries, strict=True)]
        rows, closeness, of_sentences = map(torch.cat, zip(*found, strict=True))
        present, guesses, guess = rows >= NEIGHBOURS, self._guesses[rows], seen.guesses[:, :1]
        labels = self._labels[rows].where(present, guess)
        said = F.pad(said, (0, CONTEXT), value=NONE)
        alike = (self._contexts[rows] == said[:, None, :CONTEXT]).cumprod(2)[..., [0, 1, 2, -1]]
        surprise, lead = self._losses[rows].log1p(), closeness - closeness[:, :1]
        singles = [4 * closeness - 2, 4 * lead, surprise, guesses == guess, guesses == labels]
        of_neighbours = torch.cat([torch.stack(singles, 2), of_sentences, alike], 2)

        candidates = torch.cat([labels, seen.guesses], 1)
        own = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(self._own[source]) for source in sources], True, NONE
        ).to(self.device).repeat_interleave(each, 0)  # fmt: skip
        again = candidates[:, :, None] == said[:, None]
        share_done = (said != NONE).sum(1, keepdim=True) / (own != NONE).sum(1, keepdim=True)
        of_candidates = [
            again.sum(2).log1p(),
            (again[..., :-1] & (said[:, None, 1:] == said[:, None, :1])).any(2),  # as a pair
            (candidates[:, :, None] == own[:, None]).any(2),  # a copy from the source
            candidates == self.translator.rules.end,
            (share_done.clamp(max=2) - 0.7).expand_as(candidates),
        ]
        likely = reading.log_probabilities(self.translator.model, seen, self.for_model(candidates))
        of_both = torch.stack(of_candidates, 2), present, guesses, of_neighbours
        return Evidence(candidates, likely, *of_both)

    def _nearest(self, source: int, queries: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cosines = queries @ self._keys[source].T
        # Against the average key, since each model has its own idea of a high cosine.
        usual = cosines.sum(1, keepdim=True) / max(1, cosines.shape[1] - NEIGHBOURS)
        cosines[:, :NEIGHBOURS] = -1
        best, picks = cosines.topk(NEIGHBOURS)
        closeness = ((best - usual) / (1 - usual).clamp(min=0.01)).clamp(min=-1)
        return self._rows[source][picks], closeness, self._features[source][picks]

    def _traces(
        self, recalled: Sequence[Sequence[Match]], reread: dict[int, bytes]
    ) -> dict[int, tuple[np.ndarray, list[int]]]:
        """Each sentence's rows and tokens. Those with no stored trace are read again."""
        matches = {match.entry.ordinal: match for each in recalled for match in each}
        stored = {o: m.store.trace(o) if m.recent else None for o, m in matches.items()}
        unread = [m.entry for o, m in matches.items() if stored[o] is None and o not in reread]
        readings = reading.read(self.translator, [(e.source, e.target) for e in unread])
        reread |= {e.ordinal: traces.pack(r) for e, r in zip(unread, readings, strict=True)}
        found = {}
        for ordinal, trace in stored.items():
            rows = traces.unpack(
                reread[ordinal] if trace is None else trace, self.translator.model.arch.width
            )
            ids = self.ids(matches[ordinal].entry.target)
            found[ordinal] = (rows, ids) if len(rows) == len(ids) else (rows[:0], [])
        return found

    def _tensor(self, values: np.ndarray | list[int]) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.device)
