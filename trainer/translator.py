"""The one translator. A replay scores it, and `translate` and `serve` answer with it.

text -> protect -> split -> repeat? -> recall -> decode -> check -> restore
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from streams.view import Pair
from trainer.memory import repeats
from trainer.memory.decoding import MemoryDecoder
from trainer.memory.recall import Recall
from trainer.memory.view import MemoryView
from trainer.model import Model
from trainer.settings import Decoding
from trainer.text.attempts import Attempt, Job, Output, Result, Steps, run, settle, together
from trainer.text.checks import Fault, term_faults
from trainer.text.glossary import Glossary, Use
from trainer.text.prefixes import Typed
from trainer.text.protected import Protected, Sentence, plain, whole
from trainer.text.steering import steered

RETRY_BEAM = 4
MOST_MATCHES, LEAST_SCORE = 3, 0.5  # of the matches that are shown for each sentence


class Request(NamedTuple):
    text: str
    view: MemoryView | None = None  # what it may see; with none, the model translates alone
    markup: bool = False  # whether its sender calls it HTML or XML
    prefix: str = ""  # what a translator has typed, and the translation goes on from


@dataclass
class Translation:
    text: str
    matches: dict[Pair, float] = field(default_factory=dict)  # each with its score, up to 1
    terms: list[Use] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)

    def details(self) -> dict[str, Any]:
        """As the API and `translate --json` give them."""
        best_first = sorted(self.matches.items(), key=lambda match: -match[1])
        terms = dict.fromkeys((use.term, use.targets[0]) for use in self.terms)
        return {
            "matches": [
                {"id": pair.id, "source": pair.source, "target": pair.target, "score": round(x, 2)}
                for pair, x in best_first
            ],
            "terms": [{"source": source, "target": target} for source, target in terms],
            "warnings": [warning._asdict() for warning in self.warnings],
        }


@dataclass
class Translator:
    model: Model
    decoding: Decoding
    memory: MemoryDecoder | None = None
    terms: Mapping[str, Sequence[str]] = field(default_factory=dict)  # beside a view's glossary
    _glossaries: dict[int | None, Glossary] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, texts: Sequence[str], view: MemoryView | None = None) -> list[str]:
        return [each.text for each in self.translate(texts, [view] * len(texts))]

    def translate(
        self, texts: Sequence[str], views: Sequence[MemoryView | None]
    ) -> list[Translation]:
        return self.answer([Request(*each) for each in zip(texts, views, strict=True)])

    def answer(self, requests: Sequence[Request]) -> list[Translation]:
        distinct = list(dict.fromkeys(requests))
        recalls: dict[Job, Recall] = {}  # a job's later attempts recall what its first did
        done = run(together(map(self._text, distinct)), partial(self._decode, recalls))
        return [*map(dict(zip(distinct, done, strict=True)).__getitem__, requests)]

    def _text(self, request: Request) -> Steps[Translation]:
        text, view, markup, prefix = request
        reader, glossary = self.model.reader, self._glossary(view)
        repeat = yield from self._repeat(request, glossary)
        if repeat and repeat.text.startswith(prefix):
            return repeat
        protected = Protected(text, reader, markup, glossary.ranges)
        if not protected.sentences:
            return Translation(text if text.startswith(prefix) else prefix)
        typed = Typed(prefix, protected, reader) if prefix.strip() else None
        sentences = protected.sentences[len(typed.finished) if typed else 0 :]
        starts = [typed.start if typed and each is typed.sentence else "" for each in sentences]
        jobs = [
            self._job(s.source, view, glossary, p) for s, p in zip(sentences, starts, strict=True)
        ]
        parts = yield from together(map(self._sentence, sentences, jobs, strict=True))
        phrases = yield from self._phrases(sentences, view, glossary)
        outputs = {each: part.text for each, part in zip(sentences, parts, strict=True)}
        if typed:
            outputs[typed.sentence] = typed.with_cursor(outputs[typed.sentence])
        restored = protected.restore(outputs, phrases.__getitem__)
        return Translation(
            typed.completed(restored) if typed else restored,
            {pair: score for part in parts for pair, score in part.matches.items()},
            [use for part in parts for use in part.terms],
            [warning for part in parts for warning in part.warnings],
        )

    def _repeat(self, request: Request, glossary: Glossary) -> Steps[Translation | None]:
        """A translator's own words come back unchanged, with a warning where they miss a term."""
        text, view, markup, _ = request
        source = whole(text, markup, self.model.reader.expects_entities)
        if not (view and (found := repeats.of_text(text, source, view))):
            return None
        pair, target, is_dressed = found
        if not is_dressed:
            phrases = yield from self._phrases([source], view, glossary)
            target = source.restore(target, phrases.__getitem__)
        uses = glossary.uses(source.source)
        return Translation(
            target, {pair: 1}, uses, term_faults(plain(target), uses) if uses else []
        )

    def _sentence(self, sentence: Sentence, job: Job) -> Steps[Translation]:
        """Its text still has stand-ins."""
        uses = job.glossary.uses(job.source)
        found = job.view and repeats.of_sentence(sentence, job.view)
        if found and found.target.startswith(job.prefix):
            return Translation(found.target, {found.pair: 1}, uses, term_faults(found.target, uses))
        result = yield from settle(job)
        close = sorted(result.matches, key=lambda match: -match.similarity)[:MOST_MATCHES]
        matches = {m.sentence.pair: m.similarity for m in close if m.similarity >= LEAST_SCORE}
        warnings = [Fault(kind, sentence.with_words(said)) for kind, said in result.faults]
        return Translation(result.text, matches, uses, warnings)

    def _phrases(
        self, sentences: list[Sentence], view: MemoryView | None, glossary: Glossary
    ) -> Steps[dict[str, str]]:
        """The translations of what tags enclose, which show where the tags belong."""

        def alone(phrase: str) -> Steps[str]:
            if (uses := glossary.uses(phrase)) and uses[0][:2] == (0, len(phrase)):
                return uses[0].targets[0]
            if found := view and view.repeat(phrase):
                return found.target
            return (yield [Attempt(self._job(phrase, view, glossary), phrase)])[0].text

        phrases = list(dict.fromkeys(phrase for each in sentences for phrase in each.phrases))
        outputs = yield from together(map(alone, phrases))
        return defaultdict(str, zip(phrases, outputs, strict=True))

    def _job(
        self, source: str, view: MemoryView | None, glossary: Glossary, prefix: str = ""
    ) -> Job:
        limits = self.decoding.split_tokens, self.model.longest_part
        return Job(source, self.model.reader, glossary, view, *limits, prefix, self._taught)

    def _taught(self, source: str, result: Result) -> list[Use]:
        if not (self.memory and result.matches):
            return []
        recalled = [match.sentence for match in result.matches]
        terms = self.memory.taught(source, result.text, recalled)
        return Glossary(terms, self.model.origin.pair).uses(source) if terms else []

    def _glossary(self, view: MemoryView | None) -> Glossary:
        changed = view.log.glossary_changed if view else None
        if not (glossary := self._glossaries.get(changed)):
            listed = view.log.glossary if view and changed is not None else {}
            glossary = Glossary({**listed, **self.terms}, self.model.origin.pair)
            self._glossaries = {changed: glossary}
        return glossary

    def _decode(self, recalls: dict[Job, Recall], attempts: list[Attempt]) -> list[Output]:
        """Attempts that are alike are decoded once."""

        def key(each: Attempt) -> tuple[Any, ...]:
            # A retry without the memory would give foreign text to the adapted weights after all.
            foreign = self.memory and each.job in recalls and self.memory.leaves(recalls[each.job])
            view = each.job.view if self.memory and (each.memory or foreign) else None
            return view, view and each.job.source, each.text, each.beam, each.hints

        keys = {each: key(each) for each in attempts}  # once, since `recalls` grows below
        batches: dict[tuple[bool, bool], list[Attempt]] = defaultdict(list)
        for (view, *_), attempt in {keys[each]: each for each in attempts}.items():
            batches[attempt.beam, bool(view)].append(attempt)
        done: dict[tuple[Any, ...], Output] = {}
        for (beam, has_memory), batch in batches.items():
            width = max(self.decoding.beam, RETRY_BEAM if beam else 1)
            decoding = self.decoding.model_copy(update={"beam": width})
            if self.memory and has_memory:
                for job in {each.job for each in batch} - recalls.keys():
                    recalls[job] = self.memory.recall(job.source, job.view)
                asked = [replace(recalls[a.job], source=a.text, hints=a.hints) for a in batch]
                texts = self.memory.translate(asked, decoding)
                outputs = [*map(Output, texts, (each.matches for each in asked), strict=True)]
            else:
                sources, hints = [each.text for each in batch], [each.hints for each in batch]
                outputs = [*map(Output, steered(self.model, sources, hints, decoding))]
            done |= zip((keys[each] for each in batch), outputs, strict=True)
        return [done[keys[each]] for each in attempts]
