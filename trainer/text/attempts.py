"""Translating one sentence: a first attempt, its checks, and other ways while any of them fails.

The functions here are generators. Each yields the attempts that it wants decoded, and is sent
their outputs, so that the attempts of many sentences go through the model in one batch.
"""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import regex
from rapidfuzz.distance import Indel

from streams.words import words
from trainer.text import figures, glossary
from trainer.text.capitals import with_capital
from trainer.text.checks import Fault, faults, term_faults
from trainer.text.glossary import Glossary, Use
from trainer.text.protected import STAND_IN
from trainer.text.reader import Reader
from trainer.text.sentences import halves
from trainer.text.vocabulary import context, unaccented

Rewrite = tuple[int, int, str]  # a part of a source, and what to put there
_HARM = {"repetition": 4, "omission": 3}  # each other fault counts as 2
MUCH_THE_SAME = 0.5  # share of words in common
_WORD = regex.compile(r"\p{L}+")


@dataclass(frozen=True, eq=False)
class Job:
    source: str
    reader: Reader
    glossary: Glossary
    view: Any  # of the memory; only the decoder looks into it
    split_over: int  # tokens, above which a sentence is cut at a pause
    longest: int  # tokens, above which it is cut anywhere
    prefix: str = ""
    # For a source and its first result: the terms that the memory has taught, and that it lacks.
    taught: Callable[[str, Result], list[Use]] = lambda source, result: []


class Hints(NamedTuple):
    """How a search is steered."""

    native: bool = False  # it writes none of the characters that were learned
    terms: tuple[str, ...] = ()  # to be favoured
    forced: str = ""  # what the output starts with
    typed: str = ""  # the same and a little more, which the model is to reach in its own pieces


NO_HINTS = Hints()


class Attempt(NamedTuple):
    job: Job
    text: str  # what the model reads; the memory is searched for the job's own source
    memory: bool = True
    beam: bool = False
    hints: Hints = NO_HINTS

    def hinted(self, **hints: Any) -> Attempt:
        return self._replace(hints=self.hints._replace(**hints))


class Output(NamedTuple):
    text: str
    matches: Sequence[Any] = ()  # what the memory offered, each with its `sentence`


@dataclass
class Result:
    text: str
    faults: list[Fault] = field(default_factory=list)
    matches: Sequence[Any] = ()

    @property
    def harm(self) -> float:
        """Nothing is worse than no words."""
        wordless = math.inf if self.faults and not _WORD.search(self.text) else 0
        return wordless + sum(_HARM.get(fault.kind, 2) for fault in self.faults)

    def has(self, *kinds: str) -> bool:
        return any(fault.kind in kinds for fault in self.faults)


type Steps[T] = Generator[list[Attempt], list[Output], T]


def run[T](steps: Steps[T], decode: Callable[[list[Attempt]], list[Output]]) -> T:
    try:
        attempts = next(steps)
        while True:
            attempts = steps.send(decode(attempts))
    except StopIteration as done:
        return done.value


def together[T](every: Iterable[Steps[T]]) -> Steps[list[T]]:
    """Runs them side by side."""
    active = dict(enumerate(every))
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(active)
    while True:
        asked = {}
        for index, answer in answers.items():
            try:
                asked[index] = active[index].send(answer)
            except StopIteration as done:
                results[index] = done.value
        if not asked:
            return [results[index] for index in active]
        outputs = iter((yield [attempt for each in asked.values() for attempt in each]))
        answers = {index: [next(outputs) for _ in each] for index, each in asked.items()}


def settle(job: Job) -> Steps[Result]:
    """The first output that passes every check, or else the one that does the least harm."""
    source, tokens = job.source, len(job.reader.source.split(job.source))
    uses = job.glossary.uses(source)
    parts = [source] if job.prefix else halves(source, anywhere=tokens > job.longest)
    if len(parts) > 1 and tokens > job.split_over:
        return (yield from _in_parts(job, uses, parts))
    first = yield from _tried(Attempt(job, source), uses)
    if taught := [use for use in job.taught(source, first) if _is_apart(*use[:2], uses)]:
        lacking = replace(first, faults=first.faults + term_faults(first.text, taught))
        result = yield from _mended(job, uses + taught, parts, lacking)
        # Nobody listed these terms, so they are not worth another sentence altogether.
        if Indel.normalized_similarity(words(result.text), words(first.text)) >= MUCH_THE_SAME:
            return result
    return (yield from _mended(job, uses, parts, first))


def _mended(job: Job, uses: list[Use], parts: list[str], first: Result) -> Steps[Result]:
    best, source = first, job.source
    for attempt in _other_attempts(job, uses, first) if best.faults else ():
        best = _better(best, (yield from _tried(attempt, uses)))
        if not best.faults:
            break
    if best.faults and len(parts) > 1:
        best = _better(best, (yield from _in_parts(job, uses, parts)))
    if best.faults and not job.prefix:
        best = _better(best, (yield from _with_stand_ins(job, uses, first, best)))
    # A translator can mend a doubled phrase, but has no use for a ramble or a blank.
    rambles = best.has("repetition") and len(best.text) > 2 * len(source)
    if not job.prefix and (rambles or best.harm == math.inf):
        return Result(source, [Fault(best.faults[-1].kind, "the model failed; not translated")])
    return replace(best, matches=first.matches)


def _other_attempts(job: Job, uses: list[Use], first: Result) -> Iterator[Attempt]:
    # A model mostly copies words of the target language, and makes the sentence agree with them.
    terms = _missed(job, uses, first)
    text = _rewritten(job.source, terms)
    if first.has("figure"):
        text = figures.easier(text, job.reader.pair)
    if text != job.source:
        yield Attempt(job, text)
    yield Attempt(job, text, beam=True)
    if first.matches:
        yield Attempt(job, text, memory=False)
    if terms:  # last, since a favoured term comes too early in the sentence now and then
        yield Attempt(job, text, memory=False).hinted(terms=tuple(term for _, _, term in terms))


def _missed(job: Job, uses: list[Use], result: Result) -> list[Rewrite]:
    missed = (use for use in uses if not glossary.holds(result.text, use))
    return [(use.start, use.end, glossary.wording(use, job.reader.pair[1])) for use in missed]


def _better(best: Result, other: Result) -> Result:
    return other if other.harm < best.harm else best


def _tried(attempt: Attempt, uses: list[Use]) -> Steps[Result]:
    job = attempt.job
    # A half-typed word has other pieces than the whole one, so only whole words are forced.
    attempt = attempt.hinted(forced=regex.sub(r"\w+$", "", job.prefix).rstrip(), typed=job.prefix)
    ((text, matches),) = yield [attempt]
    if not (text + " ").startswith(job.prefix):
        attempt = attempt.hinted(forced=job.prefix.rstrip(), typed="")
        ((text, matches),) = yield [attempt]
    recalled = [match.sentence.target for match in matches]
    text, strays = _with_attested_letters(text, job, recalled)
    if strays:
        ((text, _),) = yield [attempt.hinted(native=True)]
    difference = figures.compare(job.source, text, job.reader.pair)
    # A figure that came from the memory may have brought its unit along: 16 km for 10 miles.
    lent = (
        {figure.digits for target in recalled for figure in figures.figures(target)}
        if difference.invented
        else set()
    )
    if difference.invented and not any(figure.digits in lent for figure in difference.invented):
        text = figures.with_right_digits(text, job.source, difference)
    return replace(_checked(job, text, uses), matches=matches)


def _checked(job: Job, text: str, uses: list[Use]) -> Result:
    mended = _with_accents(regex.sub(r"(?<=\d\]) (?=[.,](?!\S))", "", text), job)
    for use in uses:
        mended = glossary.respelled(mended, use)
    if job.source[:1].isupper() and mended[:1].islower():
        mended = with_capital(mended)
    text = mended if mended.startswith(job.prefix) else text
    return Result(text, faults(job.source, text, job.reader.pair, uses))


def _in_parts(job: Job, uses: list[Use], parts: list[str]) -> Steps[Result]:
    """Models leave out less of a shorter text."""

    def translated(part: str) -> Steps[Result]:
        if not _WORD.search(part):
            return Result(part)
        result = yield from settle(replace(job, source=part.strip()))
        text = _edged_like(result.text, part.strip(), job.reader) + part[len(part.rstrip()) :]
        return replace(result, text=text)

    results = yield from together(map(translated, parts))
    joined = _checked(job, "".join(each.text for each in results), uses)
    # What a part left out, or was left untranslated, may not show in the whole.
    lost = [
        f for each in results for f in each.faults if f.kind in _HARM and f not in joined.faults
    ]
    matches = [match for each in results for match in each.matches]
    return Result(joined.text, joined.faults + list(dict.fromkeys(lost)), matches)


def _with_stand_ins(job: Job, uses: list[Use], first: Result, best: Result) -> Steps[Result]:
    """The last resort: figures and terms go round the model, and the full stop comes or goes."""
    source, pair = job.source, job.reader.pair
    spans = _missed(job, uses, best)
    lost = figures.compare(source, best.text, pair).lost
    for number in figures.NUMBER.finditer(source) if lost else ():
        is_lost = any(number.start() <= figure.start < number.end() for figure in lost)
        if is_lost and _is_apart(*number.span(), spans):
            spans.append((*number.span(), figures.localised(number[0], pair)))
    taken = max(map(int, STAND_IN.findall(source)), default=0)
    values = {str(number): span for number, span in enumerate(sorted(spans), taken + 1)}
    stand_ins = [(start, end, f"[{n}]") for n, (start, end, _) in values.items()]
    copied = [term for term in _missed(job, uses, first) if _is_apart(*term[:2], spans)]
    masked = _rewritten(source, stand_ins + copied)
    text = masked
    if _WORD.search(masked):
        # "No." is taken for a number's start, and "items selected" for nothing at all.
        reshaped = masked[:-1] if masked[-1] == "." else masked + "." * masked[-1].isalnum()
        ((text, _),) = yield [
            Attempt(job, with_capital(reshaped), memory=False).hinted(native=True)
        ]
        text = _edged_like(text, masked, job.reader)
    text = STAND_IN.sub(lambda own: values[own[1]][2] if own[1] in values else own[0], text)
    return _checked(job, text, uses)


def _is_apart(start: int, end: int, others: Iterable[Sequence[Any]]) -> bool:
    return all(end <= other[0] or other[1] <= start for other in others)


def _rewritten(text: str, spans: Sequence[Rewrite]) -> str:
    for start, end, new in sorted(spans, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _edged_like(output: str, source: str, reader: Reader) -> str:
    """Without the capital and the full stop that a model gives to a fragment."""
    if (first := _WORD.match(output)) and source[0].islower() and first[0] not in source:
        lower, written = (len(reader.target.split(form)) for form in (first[0].lower(), first[0]))
        if first[0].istitle() and (lower <= written or len(first[0]) <= 3):  # or it is a name
            output = output[0].lower() + output[1:]
    if source[-1] in ".,;:" and not output.endswith(source[-1]):
        return output.rstrip(".,;: ") + source[-1]
    return output.removesuffix(".") if source[-1].isalnum() else output


def _with_accents(text: str, job: Job) -> str:
    """A word that the model read without its accents, and then copied, gets them back."""
    if job.source.isascii():
        return text
    own = _WORD.findall(job.source)
    spelled = {unaccented(word): word for word in own if not all(map(job.reader.reads, word))}
    return (
        _WORD.sub(lambda word: spelled.get(unaccented(word[0]), word[0]), text) if spelled else text
    )


def _with_attested_letters(text: str, job: Job, recalled: Sequence[str]) -> tuple[str, bool]:
    """A model reaches for any learned character where it wants one that it lacks: NoÀl.

    So each may stand only between neighbours that it was seen with. Where another was seen there,
    that one is meant. Also says whether any is left that belongs nowhere.
    """
    target = job.reader.target
    learned = {character for character in set(text) if not target.is_native(character)}
    if not learned:
        return text, False
    seen = set(target.contexts)
    for known in (job.source, job.prefix, *recalled):
        rare = {character for character in set(known) if not target.is_native(character)}
        seen.update(context(known, at) for at, character in enumerate(known) if character in rare)
    letters, strays = list(text), False
    for at in (at for at, character in enumerate(text) if character in learned):
        if (own := context(text, at)) in seen or (text[at].isspace() and not own.startswith("a")):
            continue
        meant = sorted(
            each[1]
            for each in seen
            if each[::2] == own[::2] and each[1].isalpha() == own[1].isalpha()
        )
        letters[at], strays = meant[0] if len(meant) == 1 else text[at], strays or len(meant) != 1
    return "".join(letters), strays
