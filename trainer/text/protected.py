"""A text as the sentences that a model reads, and their translations as a text again.

Whatever the model writes, each protected span comes back exactly once.
"""

from collections.abc import Callable, Iterator
from itertools import count, pairwise

import regex

from streams.tags import find_tags
from trainer.text.capitals import is_in_capitals, ordinary_case
from trainer.text.placing import Phrase, Run, places
from trainer.text.reader import Reader
from trainer.text.sentences import sentences
from trainer.text.spans import (
    BRACES,
    BREAK,
    CHOICE,
    CLOSE,
    GAP,
    ICON,
    OPEN,
    WORD,
    Markup,
    Masked,
    Ranges,
    mask,
)

MOST_PHRASES = 8  # of a sentence that are translated alone, to see where their tags belong
LONGEST_PHRASE = 300  # characters

# Models copy a reference in brackets, and can take it for a name or a number as the place suits.
STAND_IN = regex.compile(r"\[ ?(\d{1,5}) ?\]")

# Inside this module a stand-in is one private character, which no tag can land in.
_FIRST = 0xF0000
_OWN = regex.compile("[\U000f0000-\U000fffff]")
_UNSEEN = OPEN + CLOSE + BREAK + GAP
_RUN = regex.compile(rf"(?<!\s)\s*+[{_UNSEEN}][\s{_UNSEEN}]*+")
_MARKER = r"\(?(?:\d{1,3}(?:\.\d{1,3})*|[A-Za-z]|[ivx]{2,5}|[IVX]{2,5})\)"
_MARKER += r"|(?:\d{1,3}(?:\.\d{1,3})*|[a-z]|[ivx]{2,5}|[IVX]{2,5})\.|[-–*+•◦‣·]|#{1,6}|\[[ xX]\]"
_MARKER += r"|>+(?! ?\d)"
_HEAD = regex.compile(rf"(?:[\s{_UNSEEN}{ICON}]|(?:{_MARKER})(?=[\s{CLOSE}]))*+")
_TAIL = regex.compile(rf"(?r)[\s{_UNSEEN}{ICON}]*+")
_BARE_HEAD = regex.compile(rf"[\s{_UNSEEN}]*+")
_SPLIT_AS = {WORD: "Name", ICON: "Name", GAP: " "}
_LETTER = regex.compile(r"\p{L}")


class Sentence:
    """`source` is for the model. `restore` makes its translation look as the original did."""

    def __init__(self, masked: Masked, markup: Markup, reader: Reader | None) -> None:
        """Without a reader, only tags are kept from the model."""
        text, self._markup = masked.text, markup
        start = _length((_HEAD if reader else _BARE_HEAD).match(text))
        end = max(start, len(text) - _length(_TAIL.match(text)))
        self.head, self.tail = masked.raw(0, start), masked.raw(end)
        self.words: list[str] = []  # what each stand-in stands for
        self._runs: list[Run] = []
        self._has_stand_ins = bool(reader)  # or else [1] is text
        self._waived: set[str] = set()
        self._plain = self._take_apart(masked.cut(start, end))
        self._opens, self._closes = OPEN in text[:start], CLOSE in text[end:]
        self.source = self.as_written = _numbered(self._plain)
        self.in_capitals = bool(reader) and is_in_capitals(self.source)
        if reader and self.in_capitals:
            self.source = ordinary_case(self.source, reader.source, titled=True)

    def _take_apart(self, body: Masked) -> str:
        numbers = count(_FIRST)
        text = regex.sub(f"[{WORD}{ICON}]", lambda _: chr(next(numbers)), body.text)
        self.words = [body.raws[word.start()] for word in _OWN.finditer(text)]
        plain, done = "", 0
        for run in _RUN.finditer(text):
            plain += text[done : run.start()]
            roles, raws, done = run[0], body.raws[slice(*run.span())], run.end()
            spaces = [at for at, role in enumerate(roles) if role.isspace()]
            cut = (spaces or [len(roles) - len(roles.lstrip(CLOSE))])[0]
            space = "\n" if BREAK in roles else roles[cut] if spaces else " " * (GAP in roles)
            left, right = "".join(raws[:cut]), "".join(raws[cut + bool(spaces) :])
            self._runs.append(Run(len(plain), len(plain) + len(space), left, right))
            plain += space
        return plain + text[done:]

    @property
    def has_elements(self) -> bool:
        """Whether its text has code or placeholders among its tags."""
        markup = self._markup
        return bool(markup.tags) and markup.masked(whole_elements=True) != markup.masked(
            whole_elements=False
        )

    def with_words(self, text: str) -> str:
        words = {str(number): raw for number, raw in enumerate(self.words, 1)}
        return STAND_IN.sub(lambda stand_in: words.get(stand_in[1], stand_in[0]), text)

    def with_stand_ins(self, translation: str) -> str:
        """For a translator's own words. A protected word that they changed or left out stays so."""
        for number, raw in sorted(enumerate(self.words, 1), key=lambda word: -len(word[1])):
            own = regex.compile(rf"(?<!\w){regex.escape(raw)}(?![\w/])")
            translation, found = own.subn(chr(_FIRST + number - 1), translation, count=1)
            if not found and "<" not in raw:
                self._waived.add(chr(_FIRST + number - 1))
        return _numbered(translation)

    @property
    def phrases(self) -> list[str]:
        """Those that tags enclose. Translated alone, they show where the tags belong."""
        phrases = (_numbered(self._plain[start:end]) for start, end in self._enclosed())
        return [phrase for phrase in phrases if _LETTER.search(phrase)]

    def _enclosed(self) -> list[tuple[int, int]]:
        if not self._runs:
            return []
        size = len(self._plain)
        head, tail = (
            Run(0, 0, "", self.head * self._opens),
            Run(size, size, self.tail * self._closes, ""),
        )
        return [
            (before.end, after.start)
            for before, after in pairwise([head, *self._runs, tail])
            if before.right and after.left and after.start - before.end < LONGEST_PHRASE
        ][:MOST_PHRASES]

    def restore(
        self,
        output: str,
        alone: Callable[[str], str] = lambda phrase: "",
        word: Callable[[str], str] = lambda raw: raw,
    ) -> str:
        """`alone` gives a phrase's translation, and `word` what to write for a protected span."""
        if self._markup.tags and not self._markup.escaped and find_tags(output):
            output = plain(output)  # the model made some up
        output = output.upper() if self.in_capitals else output
        output = self._with_each_word_once(output) if self._has_stand_ins else output
        phrases = [
            Phrase(start, end, _owned(alone(_numbered(self._plain[start:end]))))
            for start, end in self._enclosed()
        ]
        spelled = self._markup.escapes | {_FIRST + i: word(raw) for i, raw in enumerate(self.words)}
        parts, done = [self.head], 0
        gaps = places(self._plain, output, self._runs, phrases)
        for run, (start, end) in zip(self._runs, gaps, strict=True):
            gap = output[start:end]
            if self._plain[run.start : run.end] == "\n":  # the tag itself parts the lines
                gap = gap.replace("\n", "")
            parts += [output[done:start].translate(spelled), run.left, gap, run.right]
            done = end
        return "".join([*parts, output[done:].translate(spelled), self.tail])

    def _with_each_word_once(self, output: str) -> str:
        """A stand-in that was repeated is dropped, and one that was lost goes where it stood."""
        lost = dict.fromkeys(_OWN.findall(self._plain))
        output = regex.sub(
            f" ?({_OWN.pattern})",
            lambda found: found[0] if lost.pop(found[1], True) is None else "",
            _owned(output),
        )
        lost = dict.fromkeys(own for own in lost if own not in self._waived)
        offsets = [word.start() for word in _OWN.finditer(self._plain) if word[0] in lost]
        runs = [Run(at, at + 1, "", "") for at in offsets]
        parts, done = [], 0
        for own, (start, _) in zip(lost, places(self._plain, output, runs), strict=True):
            parts += [output[done:start], f" {own}" + " " * output[start : start + 1].isalnum()]
            done = start
        return ("".join(parts) + output[done:]).strip()


class Protected:
    """A text as a client sent it."""

    def __init__(
        self,
        text: str,
        reader: Reader,
        declared: bool = False,
        terms: Ranges = lambda text: (),
        *,
        translates: str | None = None,
        counted: bool = False,
    ) -> None:
        """`declared` says that it is HTML or XML. A target names the source it `translates`."""
        self.markup = Markup(text, declared, reader.expects_entities)
        masked = mask(self.markup, reader, terms, translates, counted)
        self.parts: list[Sentence | str] = []  # a part without words stays as it is
        self.raws: list[str] = []  # each part as it was written
        for start, end in pairwise(_cuts(masked.text, reader.pair[translates is not None])):
            part = masked.cut(start, end)
            self.raws.append(part.raw())
            sentence = Sentence(part, self.markup, reader) if BREAK not in part.text else None
            chooses = sentence and any(map(CHOICE.match, sentence.words))
            keep = sentence and (_LETTER.search(sentence.source) or chooses)
            self.parts.append(sentence if sentence and keep else part.raw())
        # Each branch of an ICU message is a text of its own, between parts that stay.
        self.choices = {
            raw: [
                Protected(part, reader, declared, terms, translates=translates, counted=True)
                if index % 2
                else part
                for index, part in enumerate(_branches(raw))
            ]
            for part in self.parts
            for raw in (part.words if isinstance(part, Sentence) else ())
            if CHOICE.match(raw)
        }

    @property
    def sentences(self) -> list[Sentence]:
        own = [p for p in self.parts if isinstance(p, Sentence) and _LETTER.search(p.source)]
        branches = (part for parts in self.choices.values() for part in parts)
        return own + [s for b in branches if isinstance(b, Protected) for s in b.sentences]

    def restore(
        self, outputs: dict[Sentence, str], alone: Callable[[str], str] = lambda phrase: ""
    ) -> str:
        def word(raw: str) -> str:
            parts = self.choices.get(raw, [raw])
            return "".join(p if isinstance(p, str) else p.restore(outputs, alone) for p in parts)

        return "".join(
            part
            if isinstance(part, str)
            else part.restore(outputs.get(part, part.source), alone, word)
            for part in self.parts
        )


def whole(text: str, declared: bool = False, keep_entities: bool = False) -> Sentence:
    """A text in one piece, without its tags: as it is logged, scored and found again."""
    markup = Markup(text, declared, keep_entities)
    return Sentence(markup.masked(whole_elements=False), markup, None)


def plain(text: str) -> str:
    return whole(text).source


def _cuts(text: str, language: str) -> Iterator[int]:
    """Offsets between sentences and breaks, from 0 to the end."""
    yield 0
    for block in regex.finditer(f"{BREAK}+|[^{BREAK}]+", text):
        # The splitter sees no formatting, and a name for each protected word.
        seen = [at for at in range(*block.span()) if text[at] not in OPEN + CLOSE + BREAK]
        read = [_SPLIT_AS.get(text[at], text[at]) for at in seen]
        offsets = [at for at, each in zip(seen, read, strict=True) for _ in each]
        done = 0
        for sentence in sentences("".join(read), language)[:-1]:
            cut = offsets[done + len(sentence.rstrip()) - 1] + 1
            done += len(sentence)
            while text[cut] == CLOSE:
                cut += 1
            yield cut
        yield block.end()


def _branches(choice: str) -> list[str]:
    """Syntax and branches by turns: `{n, plural, one {`, `# book`, `} other {`, and so on."""
    inner = BRACES.finditer(choice, 1, len(choice) - 1)
    cuts = [0, *(edge for b in inner for edge in (b.start() + 1, b.end() - 1)), len(choice)]
    return [choice[start:end] for start, end in pairwise(cuts)]


def _numbered(text: str) -> str:
    return _OWN.sub(lambda own: f"[{ord(own[0]) - _FIRST + 1}]", text)


def _owned(text: str) -> str:
    """A number that no stand-in has becomes a character that none has."""
    return STAND_IN.sub(lambda m: chr(_FIRST + (int(m[1]) - 1) % 0xFFFF), _OWN.sub("", text))


def _length(match: regex.Match[str] | None) -> int:
    return len(match[0]) if match else 0
