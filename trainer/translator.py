"""The system as it is served: a model, its memory, and the base for text that is foreign to it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

from trainer.learning.filters import is_wild
from trainer.learning.state import LearnerState
from trainer.memory.mixer import Mixer
from trainer.memory.neighbours import Neighbours
from trainer.memory.processor import MemoryProcessor
from trainer.memory.recall import Recall, recall
from trainer.memory.store import words
from trainer.memory.view import MemoryView
from trainer.model import Model
from trainer.settings import Parts
from trainer.text.sentences import joined

Translate = Callable[[list[str]], list[str]]
Consulted = Callable[[Neighbours, dict[int, int]], None]  # each whole text's place among them
AT_ONCE = {"cpu": 100, "cuda": 250}  # sources; each holds a few megabytes of keys


@dataclass
class Translator:
    parts: Parts
    model: Model
    mixer: Mixer
    standing: LearnerState
    frozen: Translate
    reread: dict[int, bytes] = field(default_factory=dict)  # traces that the store lacks

    def translate(self, texts: Sequence[str], pasts: Sequence[MemoryView]) -> list[str]:
        """Each text with what it may see."""
        return self.translate_recalling(texts, pasts)[0]

    def translate_recalling(
        self,
        texts: Sequence[str],
        pasts: Sequence[MemoryView],
        consulted: Consulted = lambda neighbours, places: None,
    ) -> tuple[list[str], dict[int, Recall]]:
        """Also gives, by index, what was recalled for each text that is no repeat."""
        settings, decoding = self.parts.memory, self.parts.decoding
        if settings is None:
            if not self.standing.version:
                return self.frozen(list(texts)), {}
            return self.model.translate(texts, decoding), {}
        known = {i: target for i, text in enumerate(texts) if (target := pasts[i].repeat(text))}
        recalls = {i: recall(t, pasts[i], settings) for i, t in enumerate(texts) if i not in known}
        # Nothing was learned about such text, and adapting can only have cost the model there.
        usual = self.standing.novelties.quantile(1 - settings.strange, math.inf)
        strange = [i for i, r in recalls.items() if r.novelty > usual]
        frozen = dict(zip(strange, self.frozen([texts[i] for i in strange]), strict=True))
        known |= {i: output for i, output in frozen.items() if not recalls[i].taught}
        split = {i: self.model.parts(texts[i], decoding) for i in recalls if i not in known}
        done, waiting = {}, {}
        for i, parts in split.items():
            for part in (part.strip() for part in parts):
                if len(parts) > 1 and (target := pasts[i].repeat(part)):
                    done[i, part] = target
                else:
                    whole = len(parts) == 1
                    waiting[i, part] = recalls[i] if whole else recall(part, pasts[i], settings)
        order = sorted(waiting, key=lambda key: len(key[1]))
        at_once = AT_ONCE[self.model.network.device.type]
        for keys in (order[first : first + at_once] for first in range(0, len(order), at_once)):
            sources, recalled = [part for _, part in keys], [waiting[key] for key in keys]
            neighbours = self.neighbours(sources, recalled)
            done |= zip(keys, self._advised(sources, recalled, neighbours), strict=True)
            consulted(neighbours, {i: at for at, (i, _) in enumerate(keys) if len(split[i]) == 1})
        known |= {i: joined(each, [done[i, p.strip()] for p in each]) for i, each in split.items()}
        for i, output in frozen.items():  # a live edit lifts that only where its words show
            if not recalls[i].taught.intersection(words(known[i])).difference(words(output)):
                known[i] = output
        return [known[i] for i in range(len(texts))], recalls

    @torch.no_grad()
    def neighbours(self, sources: Sequence[str], recalls: Sequence[Recall]) -> Neighbours:
        return Neighbours(self.model, sources, [r.matches for r in recalls], self.reread)

    @torch.no_grad()
    def _advised(self, sources: list[str], recalls: list[Recall], near: Neighbours) -> list[str]:
        model, decoding = self.model, self.parts.decoding
        if not any(each.matches for each in recalls):
            return model.translate_parts(sources, decoding)
        advice = MemoryProcessor(near, self.mixer, [r.size for r in recalls])
        outputs = model.translate_parts(sources, decoding, advice)
        # Led to words that it would never say, a model can lose its place, and ramble or stop.
        lost = [i for i, text in enumerate(sources) if is_wild(model, text, outputs[i], 2)]
        alone = model.translate_parts([sources[i] for i in lost], decoding)
        again = dict(zip(lost, alone, strict=True))
        return [again.get(i, output) for i, output in enumerate(outputs)]
