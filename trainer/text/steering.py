"""Steering a search: towards a glossary's terms, and along a half-typed word."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from trainer.engine.packing import Ids
from trainer.engine.search import NONE, LogitsProcessor
from trainer.model import Model
from trainer.settings import Decoding
from trainer.text.attempts import Hints
from trainer.text.capitals import with_capital
from trainer.text.vocabulary import Vocabulary

# In logits. A term's first piece is favoured only enough to win where the model half wants it.
TO_BEGIN, TO_GO_ON = 3.0, 6.0
CANDIDATES = 2000  # the likeliest pieces, among which one must go on with a half-typed word

Spellings = list[list[int]]  # of one term


def steered(
    model: Model,
    sources: Sequence[str],
    hints: Sequence[Hints],
    decoding: Decoding,
    processor: LogitsProcessor | None = None,
) -> list[str]:
    """Sources without hints cost nothing more than they would without this."""
    if not any(map(any, hints)):
        return model.translate_parts(sources, decoding, processor)
    terms = [[_spellings(term, model.target) for term in each.terms] for each in hints]
    extra, forced = [_Steering(model.target, hints, terms)], [each.forced for each in hints]
    return model.translate_parts(sources, decoding, processor, extra=extra, prefixes=forced)


@dataclass(frozen=True)
class _Steering:
    vocabulary: Vocabulary
    hints: Sequence[Hints]
    terms: Sequence[list[Spellings]]  # for each source
    spare: Sequence[str] = ()

    def select(self, sources: list[int]) -> _Steering:
        hints, terms = [self.hints[i] for i in sources], [self.terms[i] for i in sources]
        return replace(self, hints=hints, terms=terms)

    def adjust(
        self, sources: list[int], said: Tensor, keys: Tensor, states: Tensor, logits: Tensor
    ) -> Tensor:
        beam, vocabulary = len(logits) // len(sources), self.vocabulary
        for row, tokens in enumerate(said.flip(1).tolist()):
            output = tokens[tokens.count(NONE) :]
            hints, terms = self.hints[sources[row // beam]], self.terms[sources[row // beam]]
            if hints.native:
                logits[row, len(vocabulary.pieces) - vocabulary.learned :] = -torch.inf
            for token, bonus in _favoured(terms, output).items():
                logits[row, token] += bonus
            if hints.typed:
                self._keep_to(hints, output, logits[row])
        return logits

    def draft(self, source: int, output: Ids) -> Ids:
        return ()

    def _keep_to(self, hints: Hints, output: list[int], logits: Tensor) -> None:
        """Until the output has caught up with what was typed, only a piece that agrees may come."""
        vocabulary, known = self.vocabulary, len(self.vocabulary.pieces)
        forced = vocabulary.ids_of(vocabulary.split(hints.forced))
        if len(output) < len(forced) or max(output, default=0) >= known:
            return
        # In the model's own letters, since it may lack some that were typed.
        typed, before = (
            vocabulary.text(forced) + hints.typed[len(hints.forced) :],
            vocabulary.text(output),
        )
        if len(before) >= len(typed):
            return
        waited = bool(output) and vocabulary.text(output[:-1]) == before  # as after a bare ▁
        for token in logits[:known].topk(min(CANDIDATES, known)).indices.tolist():
            text = vocabulary.text([*output, token])
            agrees = typed.startswith(text) or text.startswith(typed)
            if agrees and not (waited and text == before) and vocabulary.is_text(token):
                logits.fill_(-torch.inf)[token] = 0
                return


def _spellings(term: str, vocabulary: Vocabulary) -> Spellings:
    """After a space, at a sentence's start, and after an apostrophe."""
    elided = vocabulary.split("l'" + term)[len(vocabulary.split("l'")) :]
    forms = [vocabulary.split(term), vocabulary.split(with_capital(term)), elided]
    return [vocabulary.ids_of(pieces) for pieces in forms if pieces]


def _favoured(terms: list[Spellings], output: list[int]) -> dict[int, float]:
    favoured: dict[int, float] = {}
    for index, spellings in enumerate(terms):
        written = sum(
            any(output[at : at + len(ids)] == ids for ids in spellings) for at in range(len(output))
        )
        if written > terms[:index].count(spellings):
            continue
        for ids in spellings:
            done = max(n for n in range(len(ids)) if output[len(output) - n :] == ids[:n])
            bonus = TO_GO_ON if done > 1 else TO_BEGIN
            favoured[ids[done]] = max(bonus, favoured.get(ids[done], 0))
    return favoured
