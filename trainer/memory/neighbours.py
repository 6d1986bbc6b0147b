"""The tokens of recalled sentences, as evidence on what comes next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from trainer import forced
from trainer.engine.packing import fill_batches, send
from trainer.engine.search import NONE
from trainer.forced import DecoderOutput
from trainer.memory.continuations import OF_CONTINUATIONS, Continuations, table
from trainer.memory.differences import is_near, withheld
from trainer.memory.index import Sentence
from trainer.memory.keys import Rows, row_type
from trainer.memory.nearest import MOST_KEYS, NEIGHBOURS, KeySearch
from trainer.memory.recall import Match
from trainer.memory.tallies import TALLIES, tally
from trainer.model import Model

CONTEXT = 6  # earlier tokens that are compared
CODES = 1 << 32  # for each source; a code names a source and a token
POSITIONS = 512  # of given translations, at a time
OF_NEIGHBOURS, OF_CANDIDATES, OF_TEXT = 13, 8 + TALLIES, OF_CONTINUATIONS + 2


class Evidence(NamedTuple):
    """Each position's candidates are the neighbours' tokens, the guesses, and the continuations."""

    candidates: Tensor  # [positions, candidates]
    log_probabilities: Tensor  # the same, under the model
    of_candidates: Tensor  # [positions, candidates, OF_CANDIDATES]
    present: Tensor  # [positions, NEIGHBOURS]; a short memory has fewer
    guesses: Tensor  # [positions, NEIGHBOURS]; what the model had said in each neighbour's place
    of_neighbours: Tensor  # [positions, NEIGHBOURS, OF_NEIGHBOURS]
    of_text: Tensor  # [positions, candidates, OF_TEXT], which needs no keys

    @property
    def votes(self) -> Tensor:
        """[positions, candidates, NEIGHBOURS]: whether the neighbour's translator chose it."""
        return self.candidates[:, :, None] == self.candidates[:, None, :NEIGHBOURS]

    @property
    def has_text(self) -> Tensor:
        """[positions, 1]: whether anything was recalled."""
        return self.of_text[:, :1, -2] > 0

    @property
    def closeness(self) -> Tensor:
        """[positions, NEIGHBOURS]: 1 for the same key, and 0 for an average one."""
        return (self.of_neighbours[..., 0] + 2) / 4

    @property
    def similarity(self) -> Tensor:
        """[positions, NEIGHBOURS]: that of each one's source."""
        return self.of_neighbours[..., 6] / 2


def before_each(tokens: Tensor, count: int) -> Tensor:
    """[length] -> [length, count]: the tokens before each one, the nearest first."""
    return F.pad(tokens, (count, 0), value=NONE).unfold(0, count, 1)[:-1].flip(1)


def _padded(arrays: Sequence[np.ndarray], value: int, least: int = 0) -> np.ndarray:
    shape = len(arrays), max(least, *map(len, arrays)), *arrays[0].shape[1:]
    grid = np.full(shape, value, arrays[0].dtype)
    for row, array in zip(grid, arrays, strict=True):
        row[: len(array)] = array
    return grid


class Neighbours:
    """For a batch of sources."""

    def __init__(
        self,
        model: Model,
        sources: Sequence[str],
        recalled: Sequence[Sequence[Match]],
        keys_of: Mapping[Sentence, Rows],
    ) -> None:
        """A match that `keys_of` lacks lends only its text, and one with no rows there, nothing."""
        self.model, self.device = model, model.network.device
        self.spare: list[str] = []  # pieces that the model lacks; their ids follow its own
        self._end, self._stand_ins = model.rules.end, torch.empty(0)
        self._own = self._tensor(_padded([np.array(self.ids(text)) for text in sources], NONE))
        blank = np.zeros(1, row_type(model.network.arch.width))
        found: dict[Sentence, tuple[Rows, list[int]]] = {}
        for sentence, rows in keys_of.items():
            ids = self.ids(sentence.target)
            found[sentence] = (rows, ids) if len(rows) == len(ids) else (rows[:0], [])
        for match in (m for matches in recalled for m in matches if m.sentence not in found):
            found[match.sentence] = blank[:0], self.ids(match.sentence.target)
        # Every sentence's tokens, end to end, after a blank row that makes up a short memory.
        # Those without keys come last.
        rows = np.concatenate([blank, *(rows for rows, _ in found.values())])
        labels = np.array([NONE, *(token for _, ids in found.values() for token in ids)])
        self._labels, self._guesses = self._tensor(labels), self._tensor(rows["guess"]).long()
        self._surprises = self._tensor(rows["loss"]).log1p()
        # After a sentence's end token comes the next sentence's start.
        before = before_each(torch.tensor(np.where(labels == self._end, NONE, labels)), CONTEXT)
        contexts = before.masked_fill((before == NONE).cumsum(1) > 0, NONE).numpy()
        self._contexts = self._tensor(contexts[: len(rows)])
        edges = np.cumsum([1, *(len(ids) for _, ids in found.values())])
        places = dict(zip(found, map(np.arange, edges[:-1], edges[1:], strict=True), strict=True))
        chosen, features, codes, tallies, tables, amounts = [], [], [], [], [], []
        for index, (source, matches) in enumerate(zip(sources, recalled, strict=True)):
            spans = [places[match.sentence] for match in matches]
            for at, (match, span) in enumerate(zip(matches, spans, strict=True)):
                if len(span) and is_near(source, match):
                    # What a near-repeat must withhold can't be told until it has been read.
                    spans[at] = span[:0]
                    if match.keyed and (read := keys_of.get(match.sentence)) is not None:
                        spans[at] = span[~withheld(model, source, match.sentence, read)]
            sentences = np.arange(len(spans)).repeat([len(span) for span in spans])
            own = np.concatenate([edges[:0], *spans])
            keyed = np.array([m.keyed for m in matches], bool)[sentences] & (own < len(rows))
            guesses = np.where(keyed, rows["guess"][own * keyed], NONE)
            tokens, counts = tally(source, matches, sentences, labels[own], guesses)
            of_matches = np.array([match.features for match in matches], "f4").reshape(-1, 4)
            chosen.append(self._tensor(own[keyed][:MOST_KEYS]))
            features.append(of_matches[sentences[keyed][:MOST_KEYS]])
            codes.append(index * CODES + tokens)
            tallies.append(counts)
            amounts.append((len(own), len(chosen[-1])))
            if len(own):
                tables.append(table(index, source, matches, sentences, labels[own], contexts[own]))
        self._search = KeySearch(self._tensor(rows["key"]), chosen)
        self._features = self._tensor(_padded(features, 0, NEIGHBOURS))
        self._codes = self._tensor(np.concatenate([*codes, [len(sources) * CODES]]))
        self._tallies = self._tensor(np.concatenate([*tallies, np.zeros((1, TALLIES), "f4")]))
        self.continuations = Continuations(tables)
        # [sources, 2]: tokens in all, and with keys. Among few, a lack of votes says little.
        self._amounts = self._tensor(np.log1p(np.array(amounts, "f4") / 30) / 2)

    def ids(self, text: str) -> list[int]:
        """As a target, with its end."""
        target = self.model.target
        pieces = self.model.split_target(text) + target.suffix
        self.spare += [piece for piece in target.missing(pieces) if piece not in self.spare]
        known, count = target.ids, len(target.pieces)
        return [known[p] if p in known else count + self.spare.index(p) for p in pieces]

    def for_model(self, tokens: Tensor) -> Tensor:
        """With each spare piece replaced by the model's nearest."""
        if not self.spare:
            return tokens
        target = self.model.target
        if len(self._stand_ins) != len(self.spare):
            self._stand_ins = self._tensor([*map(target.nearest, self.spare)])
        beyond = tokens - len(target.pieces)
        return torch.where(beyond < 0, tokens, self._stand_ins[beyond.clamp(min=0)])

    def along(
        self, cases: Sequence[tuple[int, str, DecoderOutput]]
    ) -> Iterator[tuple[Evidence, Tensor]]:
        """For each source and translation: the evidence before each token, and those tokens."""
        targets = [torch.tensor(self.ids(target)) for _, target, _ in cases]
        lengths = [len(target) for target in targets]
        for batch in fill_batches(range(len(cases)), lengths, POSITIONS, padded=False):
            sizes = [lengths[i] for i in batch]
            said = torch.cat([before_each(targets[i], max(sizes)) for i in batch]).to(self.device)
            seen = DecoderOutput(*map(torch.cat, zip(*(cases[i][2] for i in batch), strict=True)))
            evidence = self.evidence(np.repeat([cases[i][0] for i in batch], sizes), seen, said)
            labels = torch.cat([targets[i] for i in batch]).to(self.device)
            for *parts, tokens in zip(*(x.split(sizes) for x in (*evidence, labels)), strict=True):
                yield Evidence(*parts), tokens

    def evidence(self, sources: NDArray[np.int64], seen: DecoderOutput, said: Tensor) -> Evidence:
        """`sources` has each position's. `said` [positions, n] is nearest first."""
        owners = self._tensor(sources)[:, None]
        picks, closeness = self._search.nearest(sources, seen.keys)
        rows = self._search.rows[owners, picks]
        present, guesses, guess = rows > 0, self._guesses[rows], seen.guesses[:, :1]
        labels = self._labels[rows].where(present, guess)
        said = F.pad(said, (0, CONTEXT), value=NONE)
        alike = (self._contexts[rows] == said[:, None, :CONTEXT]).cumprod(2)
        surprise, lead = self._surprises[rows], closeness - closeness[:, :1]
        singles = [4 * closeness - 2, 4 * lead, surprise, guesses == guess, guesses == labels]
        of_neighbours = [torch.stack(singles, 2), self._features[owners, picks]]
        of_neighbours += [alike[..., :3], alike[..., -1:]]

        candidates, own = torch.cat([labels, seen.guesses], 1), self._own[owners[:, 0]]
        following = self.continuations.after(sources, said.cpu().numpy(), candidates.cpu().numpy())
        candidates, continued = self._tensor(following[0]), self._tensor(following[1])
        amounts = self._amounts[owners].expand(-1, candidates.shape[1], -1)
        network, readable = self.model.network, self.for_model(candidates)
        likely = forced.log_probabilities(network, seen, readable)
        meanings = F.normalize(network.table("output")[readable], dim=2)
        again = candidates[:, :, None] == said[:, None]
        share_done = (said != NONE).sum(1, keepdim=True) / (own != NONE).sum(1, keepdim=True)
        singles = [
            again.sum(2).log1p(),
            (again[..., :-1] & (said[:, None, 1:] == said[:, None, :1])).any(2),  # as a pair
            (candidates[:, :, None] == own[:, None]).any(2),  # a copy from the source
            candidates == self._end,
            (share_done.clamp(max=2) - 0.7).expand_as(candidates),
            candidates == guess,
            likely[:, NEIGHBOURS, None].exp().expand_as(candidates),
            2 * (meanings @ meanings[:, NEIGHBOURS, :, None])[..., 0],
        ]
        codes = owners * CODES + candidates
        at = torch.searchsorted(self._codes, codes)
        tallies = self._tallies[at] * (self._codes[at] == codes)[..., None]
        of_candidates = torch.cat([torch.stack(singles, 2), tallies], 2)
        return Evidence(
            *(candidates, likely, of_candidates, present, guesses),
            torch.cat(of_neighbours, 2),
            torch.cat([continued, amounts], 2),
        )

    def _tensor(self, values: np.ndarray | list[int]) -> Tensor:
        return send(np.ascontiguousarray(values), self.device)
