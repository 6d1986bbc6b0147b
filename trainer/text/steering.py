"""Logits processors for an attempt: towards a glossary's terms, and along a half-typed word."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from trainer.text.attempts import Attempt
from trainer.text.capitals import with_capital
from trainer.text.vocabulary import Vocabulary

# In logits. A term's first piece is favoured only enough to win where the model half wants it.
TO_BEGIN, TO_GO_ON = 3.0, 6.0
CANDIDATES = 2000  # the likeliest pieces, among which one must go on with a half-typed word

Spellings = list[list[int]]  # of one term


@dataclass(frozen=True)
class Steering:
    vocabulary: Vocabulary
    attempts: Sequence[Attempt]
    terms: Sequence[list[Spellings]]  # for each attempt
    spare: Sequence[str] = ()

    @classmethod
    def of(cls, attempts: Sequence[Attempt], vocabulary: Vocabulary) -> list["Steering"]:
        """None for attempts that need none, which then cost nothing more."""
        if not any(each.terms or each.native or each.typed for each in attempts):
            return []
        terms = [[_spellings(term, vocabulary) for term in each.terms] for each in attempts]
        return [cls(vocabulary, attempts, terms)]

    def select(self, sources: list[int]) -> "Steering":
        attempts, terms = [self.attempts[i] for i in sources], [self.terms[i] for i in sources]
        return replace(self, attempts=attempts, terms=terms)

    def adjust(
        self, sources: list[int], said: Tensor, keys: Tensor, states: Tensor, logits: Tensor
    ) -> Tensor:
        beam = len(logits) // len(sources)
        for row, output in enumerate(said.flip(1).tolist()):
            attempt, terms = self.attempts[sources[row // beam]], self.terms[sources[row // beam]]
            if attempt.native:
                base = attempt.job.reader.target
                logits[row, len(base.pieces) - base.learned :] = -torch.inf
            for token, bonus in _favoured(terms, output).items():
                logits[row, token] += bonus
            if attempt.typed:
                self._keep_to(attempt.typed, output, logits[row])
        return logits

    def _keep_to(self, typed: str, output: list[int], logits: Tensor) -> None:
        """Until the output has caught up with what was typed, only a piece that agrees may come."""
        known = len(self.vocabulary.pieces)
        if max(output, default=0) >= known or len(self.vocabulary.text(output)) >= len(typed):
            return
        waited = len(output) > 0 and self.vocabulary.text(output[:-1]) == self.vocabulary.text(
            output
        )
        before = self.vocabulary.text(output)
        for token in logits[:known].topk(min(CANDIDATES, known)).indices.tolist():
            text = self.vocabulary.text([*output, token])
            agrees = typed.startswith(text) or text.startswith(typed)
            if agrees and not (waited and text == before) and self.vocabulary.is_text(token):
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
