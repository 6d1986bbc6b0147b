"""The one translator. A replay scores it, and `translate` and `serve` answer with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trainer.memory.decoding import MemoryDecoder
from trainer.memory.recall import Match
from trainer.memory.view import MemoryView
from trainer.model import Model
from trainer.settings import Decoding
from trainer.text.sentences import joined

Asked = tuple[str, MemoryView | None]  # a text, and what it may see


@dataclass
class Translation:
    text: str
    matches: list[Match] = field(default_factory=list)


@dataclass
class Translator:
    model: Model
    decoding: Decoding
    memory: MemoryDecoder | None = None

    def __call__(self, texts: Sequence[str], view: MemoryView | None = None) -> list[str]:
        return [each.text for each in self.translate(texts, [view] * len(texts))]

    def translate(
        self, texts: Sequence[str], views: Sequence[MemoryView | None]
    ) -> list[Translation]:
        """Each text with what it may see. With no view, the model translates alone."""
        asked = list(zip(texts, views, strict=True))
        done = _repeats(asked)
        split = {
            each: self.model.parts(each[0], self.decoding) for each in asked if each not in done
        }
        sentences = {each: [(p.strip(), each[1]) for p in parts] for each, parts in split.items()}
        waiting = list(dict.fromkeys(one for each in sentences.values() for one in each))
        known = _repeats(waiting)
        known |= self._decode([each for each in waiting if each not in known])
        for each, parts in split.items():
            own = [known[sentence] for sentence in sentences[each]]
            matches = [match for translation in own for match in translation.matches]
            done[each] = Translation(joined(parts, [one.text for one in own]), matches)
        return [done[each] for each in asked]

    def _decode(self, asked: list[Asked]) -> dict[Asked, Translation]:
        done: dict[Asked, Translation] = {}
        if self.memory:
            recalls = [self.memory.recall(text, view) for text, view in asked if view]
            outputs = self.memory.translate(recalls, self.decoding)
            for recall, output in zip(recalls, outputs, strict=True):
                done[recall.source, recall.view] = Translation(output, recall.matches)
        alone = list(dict.fromkeys(each[0] for each in asked if each not in done))
        by_text = dict(zip(alone, self.model.translate_parts(alone, self.decoding), strict=True))
        return {each: done.get(each) or Translation(by_text[each[0]]) for each in asked}


def _repeats(asked: list[Asked]) -> dict[Asked, Translation]:
    found = (((text, view), view and view.repeat(text)) for text, view in asked)
    return {each: Translation(sentence.target) for each, sentence in found if sentence}
