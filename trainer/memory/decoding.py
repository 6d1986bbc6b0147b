"""A model and its memory together: decoding with it, and scoring given targets with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from streams.words import words
from trainer.forced import ForcedPass
from trainer.learning.filters import is_wild
from trainer.memory.differences import Contrast, is_near, overreaches, rivals_of
from trainer.memory.keys import Keys
from trainer.memory.mixer import Mixer
from trainer.memory.neighbours import Neighbours
from trainer.memory.processor import MemoryProcessor
from trainer.memory.recall import Recall, recall
from trainer.memory.taught import TaughtTerms
from trainer.memory.view import MemoryView
from trainer.model import Model
from trainer.settings import Decoding, Memory
from trainer.text.steering import steered

AT_ONCE = {"cpu": 100, "cuda": 250}  # sources; each holds a few megabytes of keys


@dataclass
class MemoryDecoder:
    model: Model
    base: Model
    mixer: Mixer
    keys: Keys
    settings: Memory
    usual_novelty: float  # a source with more may be foreign
    taught: TaughtTerms

    def recall(self, source: str, view: MemoryView) -> Recall:
        return recall(source, view, self.settings)

    @torch.no_grad()
    def neighbours(self, recalls: Sequence[Recall]) -> Neighbours:
        ranked = sorted((x for r in recalls for x in enumerate(r.matches)), key=lambda x: x[0])
        sentences = list(dict.fromkeys(match.sentence for _, match in ranked if match.keyed))
        keys = self.keys.of(sentences, len(recalls))
        return Neighbours(
            self.model, [r.source for r in recalls], [r.matches for r in recalls], keys
        )

    def leaves(self, recall: Recall) -> bool:
        """Whether the base alone translates it."""
        return recall.is_foreign(self.usual_novelty) and not recall.taught

    def translate(self, recalls: Sequence[Recall], decoding: Decoding) -> list[str]:
        # Nothing was learned about foreign text, and adapting can only have cost the model there.
        foreign = [i for i, each in enumerate(recalls) if each.is_foreign(self.usual_novelty)]
        by_base = _searched(self.base, [recalls[i] for i in foreign], decoding)
        outputs = dict(zip(foreign, by_base, strict=True))
        advised = [i for i, each in enumerate(recalls) if not self.leaves(each)]
        for batch in self.batches(recalls, advised):
            decoded = self._faithful([recalls[i] for i in batch], decoding)
            for i, output in zip(batch, decoded, strict=True):
                # A live edit takes foreign text from the base only where its own words show.
                if i not in outputs or recalls[i].taught & {*words(output)} - {*words(outputs[i])}:
                    outputs[i] = output
        return [outputs[i] for i in range(len(recalls))]

    @torch.no_grad()
    def rescored(
        self, recalls: Sequence[Recall], targets: Sequence[str], passes: Sequence[ForcedPass | None]
    ) -> list[ForcedPass | None]:
        """The model's own passes, with the losses and errors that it has beside the memory."""
        rescored = list(passes)
        own = {i: each for i, each in enumerate(passes) if each and recalls[i].matches}
        for batch in self.batches(recalls, list(own)):
            cases = [(at, targets[i], own[i].view) for at, i in enumerate(batch)]
            along = self.neighbours([recalls[i] for i in batch]).along(cases)
            for i, (evidence, labels) in zip(batch, along, strict=True):
                losses, errors = self.mixer.token_losses(evidence, labels, own[i].losses)
                rescored[i] = own[i]._replace(losses=losses, errors=errors)
        return rescored

    def batches(self, recalls: Sequence[Recall], chosen: list[int]) -> list[list[int]]:
        """Sources of like length go together, since a batch takes as long as its longest."""
        order = sorted(chosen, key=lambda i: len(recalls[i].source))
        size = AT_ONCE[self.model.network.device.type]
        return [order[first : first + size] for first in range(0, len(order), size)]

    def _faithful(self, recalls: list[Recall], decoding: Decoding) -> list[str]:
        """Where an output hides how its source differs from a near-repeat, it is mended."""

        def decoded(chosen: dict[int, Recall]) -> dict[int, Contrast]:
            found = zip(chosen, self._decode([*chosen.values()], decoding), strict=True)
            return {i: Contrast(self.model, recalls[i].source, output) for i, output in found}

        best, rivals, without = decoded(dict(enumerate(recalls))), {}, {}
        for i, each in enumerate(recalls):
            source, output = each.source, best[i].output
            near = [
                m
                for m in each.matches
                if is_near(source, m) or overreaches(source, output, m.sentence)
            ]
            rivals[i] = rivals_of(source, output, [match.sentence for match in near])
            if best[i].doubted(rivals[i]):
                without[i] = replace(each, matches=[m for m in each.matches if m not in near])
        second, mended = decoded(without), {}
        for i, opinion in second.items():
            if hidden := best[i].hidden(rivals[i], opinion):
                hints = recalls[i].hints  # in which what a translator has typed must stay
                if not (hints.typed or hints.forced):
                    start = best[i].mended_start(hidden, opinion)
                    mended[i] = replace(recalls[i], hints=hints._replace(forced=start))
                best[i] = opinion
        for i, again in decoded(mended).items():
            if not again.hidden(rivals[i], second[i]):
                best[i] = again
        return [each.output for each in best.values()]

    @torch.no_grad()
    def _decode(self, recalls: list[Recall], decoding: Decoding) -> list[str]:
        model, sources = self.model, [each.source for each in recalls]
        if not any(each.matches for each in recalls):
            return _searched(model, recalls, decoding)
        sizes = [each.view.size for each in recalls]
        processor = MemoryProcessor(self.neighbours(recalls), self.mixer, sizes)
        outputs = _searched(model, recalls, decoding, processor)
        # Led to words that it would never say, a model can lose its place, and ramble or stop.
        lost = [i for i, text in enumerate(sources) if is_wild(model, text, outputs[i], 2)]
        alone = _searched(model, [recalls[i] for i in lost], decoding)
        again = dict(zip(lost, alone, strict=True))
        return [again.get(i, output) for i, output in enumerate(outputs)]


def _searched(
    model: Model, recalls: list[Recall], decoding: Decoding, memory: MemoryProcessor | None = None
) -> list[str]:
    sources, hints = [each.source for each in recalls], [each.hints for each in recalls]
    return steered(model, sources, hints, decoding, memory)
