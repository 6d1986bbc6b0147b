"""The mixer's training examples: what the memory would have said along each new reference."""

from collections.abc import Iterable, Sequence

import torch

from trainer.forced import ForcedPass
from trainer.memory.decoding import MemoryDecoder
from trainer.memory.index import Sentence
from trainer.memory.mixer import Example
from trainer.memory.neighbours import Neighbours
from trainer.memory.recall import Recall
from trainer.memory.view import MemoryView

Asked = tuple[str, MemoryView]


class Practice(MemoryDecoder):
    """A decoder that takes examples from the neighbours that it finds for decoding anyway."""

    def __init__(
        self, decoder: MemoryDecoder, cases: Iterable[tuple[Sentence, MemoryView, ForcedPass]]
    ) -> None:
        super().__init__(**vars(decoder))
        self.recalls: dict[Asked, Recall] = {}
        self._examples: dict[int, Example] = {}
        self._waiting = {
            (sentence.source, view): (sentence, forced)
            for sentence, view, forced in cases
            if not view.repeat(sentence.source)
        }
        self.novelties = [self.recall(*asked).novelty for asked in self._waiting]

    def recall(self, source: str, view: MemoryView) -> Recall:
        if (source, view) not in self.recalls:
            self.recalls[source, view] = super().recall(source, view)
        return self.recalls[source, view]

    @torch.no_grad()
    def neighbours(self, recalls: Sequence[Recall]) -> Neighbours:
        neighbours = super().neighbours(recalls)
        taken = ((at, self._waiting.pop((r.source, r.view), None)) for at, r in enumerate(recalls))
        due = [(at, *case) for at, case in taken if case and recalls[at].matches]
        along = neighbours.along([(at, each.target, forced.view) for at, each, forced in due])
        for (_, sentence, _), example in zip(due, along, strict=True):
            self._examples[sentence.number] = Example(sentence.pair.ordinal, *example)
        return neighbours

    def examples(self) -> list[Example]:
        """In stream order, with those of the sentences that were not decoded."""
        rest = [self.recalls[asked] for asked in self._waiting]
        for batch in self.batches(rest, list(range(len(rest)))):
            self.neighbours([rest[i] for i in batch])
        return [self._examples[number] for number in sorted(self._examples)]
