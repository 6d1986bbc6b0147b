"""Finding what a model must not change, or can't read.

Each such span is collapsed to one private character that names its role. What follows can then
work on an ordinary string, and still give back every span as it was written.
"""

import html
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from html.entities import html5
from typing import NamedTuple

import regex

from streams.tags import find_tags, is_block, is_placeholder, tag_name
from trainer.text.reader import Reader
from trainer.text.vocabulary import unaccented

WORD = "\ue000"  # has a place in the sentence, so the model gets a stand-in for it
ICON = "\ue001"  # likewise, but at a sentence's edge it stays there
OPEN = "\ue002"  # formatting, which the model does not see; it touches the text after it
CLOSE = "\ue003"  # likewise, and touches the text before it
BREAK = "\ue004"  # no sentence goes across it
GAP = "\ue005"  # unseen too, and read as a space
ROLES = WORD + ICON + OPEN + CLOSE + BREAK + GAP

Span = tuple[int, int, str]  # start, end, and the one character that is read in its place
Ranges = Callable[[str], Iterable[tuple[int, int]]]

_CODE = {"code", "kbd", "samp", "tt", "var", "pre", "script", "style", "textarea", "svg", "math"}
_STOPS = set(".,;:!?")
_NO_TRANSLATE = regex.compile(r"""(?i)\stranslate\s*=\s*["']?no\b|[\s"'=]notranslate\b""")
_ENTITY = regex.compile(r"&(#\d{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z]\w{0,31};)")
_PRIVATE = regex.compile(f"[{ROLES}\U000f0000-\U000fffff]")

_BRACES = r"\{[^{}]*+\}"
for _ in range(6):  # as deep as messages nest
    _BRACES = rf"\{{(?:[^{{}}]++|{_BRACES})*+\}}"
CHOICE = regex.compile(r"\{\s*+\w++\s*+,\s*+(?:plural|selectordinal|select)\s*+,")  # ICU's
BRACES = regex.compile(_BRACES)

_SOLID = rf"[^\s<>\"“”«»`{OPEN}{CLOSE}{BREAK}{GAP}]"
_BODY = rf"(?:(?![()]){_SOLID}|\([\w%.,-]*+\))+(?<![.,;:!?'’\]*])"  # without a sentence's marks
_FOLDER = r"[\w()]++(?: [\w()]++){1,2}|[\w.$-]++"  # of Windows, such as Program Files
_ENDINGS = """com org net edu gov int io ca fr uk eu de info pdf docx? xlsx? pptx? odt txt csv tsv
    html? xml json ya?ml toml ini cfg conf log md png jpe?g gif svg mp[34] zip gz exe dll sh py js
    css php""".split()  # noqa: SIM905
_PATTERNS = [
    (BREAK, r"(?ms:^[ \t]*+(?P<fence>```|~~~)[^\n`]*+\n.*?(?:^[ \t]*+(?P=fence)|\Z))"),
    (BREAK, r"(?s:<[!?](?:--.*?(?:-->|\Z)|(?i:doctype|xml)[^<>]*+>))"),
    (WORD, r"(?<!`)(?P<ticks>`{1,3})(?:(?!'')[^`\n]){1,200}+(?P=ticks)(?![`\w])"),
    # TeX's quotation marks
    ('"', r"``(?=[\w$(\[.])|(?<=[\p{L}.,?!)])''"),
    # Phrase's tags
    (OPEN, r"\{(?:\d++|[biu_^]{1,4})>"),
    (CLOSE, r"<(?:\d++|[biu_^]{1,4})\}"),
    # Placeholders: ICU, braces that hold no prose, printf, shell variables, and names in brackets
    (WORD, rf"(?={CHOICE.pattern}){_BRACES}"),
    (WORD, rf"[$%#]?(?!\{{\p{{L}}++(?: \p{{L}}++){{2}}){_BRACES}"),
    (WORD, r"%[A-Za-z_]\w++%|%\(\w++\)[-+#0]*+\d*+(?:\.\d++)?[a-z]|%%"),
    (WORD, r"(?<!\d)%(?:\d++\$)?[-+#0]*+\d*+(?:\.\d++)?(?:ll?|hh?|z)?[sdifuxXcegopnSL@](?!\p{L})"),
    (WORD, r"(?<!\d)%L?\d++|(?<!\w)\$[A-Za-z_]{3}\w*+|\$\(\w++\)|\[\[[^\[\]\n]{1,80}+\]\]"),
    (WORD, r"\[ ?\d++ ?\]"),  # or it would be taken for a stand-in
    (WORD, r"\[X\d++X\]"),  # Weblate's
    (WORD, rf"</?\p{{L}}{_SOLID}*+(?: \p{{L}}++)?>|{_ENTITY.pattern}"),
    # Markdown
    (OPEN, r"!?\[(?=[^\[\]\n]{0,300}+\](?:\(|\[[\w -]{0,80}+\]))"),
    (CLOSE, r"\]\[[\w -]{0,80}+\]"),
    (CLOSE, r"\]\((?:[^\s()]|\([^\s()]*+\)){1,2000}+(?: \"[^\"\n]*+\")?\)"),
    (OPEN, r"(?<![\w*~])(?:\*{1,3}+|~~)(?=[^\s*~][^*~\n]{0,300}+[*~])"),
    (CLOSE, r"(?<=[^\s*~])(?:\*{1,3}+|~~)(?![\w*~])"),
    # Addresses, paths, files and identifiers
    (WORD, rf"(?<![\w+.-])(?:[A-Za-z][\w+.-]*+://|www\.|mailto:){_BODY}"),
    (WORD, r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+"),
    (WORD, rf"(?<![\w\\])(?:[A-Za-z]:|\\)\\(?:{_FOLDER}\\)*(?:{_BODY})?"),
    (WORD, rf"(?<![\w/.<{ROLES}])(?:~|\.\.?)?/(?=[A-Za-z.]\w){_BODY}"),
    (BREAK, r"(?:\\[nrt])++(?![a-z]++\\)"),
    (WORD, rf"(?<![\w./\\-])\w[\w./\\-]{{0,200}}\.(?:{'|'.join(_ENDINGS)})\b(?:/{_BODY})?"),
    (WORD, r"(?<![\w.])(?:[\w.]{1,80}\(\)|(?=_*+[^\W_]++_\w)\w++)|(?<!\S)--[a-z][\w-]++"),
    (WORD, r"\b\d++(?:\.\d++){2,}+(?<!\.\d{3})\b"),  # a version, or a machine's address
    # Layout: a table's bars, and dots that lead to a page number
    (BREAK, r"(?<!\S)\||\|(?!\S)|(?:\. ?){5,}+|_{4,}+"),
    (ICON, r"(?:(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|.\ufe0f?\u20e3)(?![®™])\X)++"),
    (OPEN, r"[\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]++"),  # unseen, within words
]  # fmt: skip
_ANY = "|".join(f"(?P<p{i}>{p})" for i, (_, p) in enumerate(_PATTERNS))
# None of them starts in a plain word, so each need not be tried at each of its letters.
_PLAIN_WORDS = r"(?:[A-Za-zÀ-ÖØ-öø-ÿœ]++(?:[ ,’]++|'(?=\w)))++"
_PROTECTED = regex.compile(f"{_PLAIN_WORDS}(*SKIP)(*FAIL)|{_ANY}")
_HANDLE = regex.compile(r"(?<![\w&])[@#]\p{L}\w++")
_LINE_END = regex.compile(r"[\t\n\v\f\r\x1c-\x1e\x85\u2028\u2029]++")
_SPACES = regex.compile(r"[ \t\r\n]{2,}+|[\t\r\n]")
_ACCENTED = regex.compile(r"\p{L}\p{M}++")
_CASED = r"[\p{LC}\p{Lm}\p{M}\p{N}]"


class Masked(NamedTuple):
    text: str
    raws: list[str]  # what was written for each of its characters

    def collapse(self, spans: Iterable[Span]) -> Masked:
        """The spans are in order, and do not overlap."""
        text, raws, done = [], [], 0
        for start, end, character in spans:
            text += [self.text[done:start], character]
            raws += [*self.raws[done:start], self.raw(start, end)]
            done = end
        return Masked("".join(text) + self.text[done:], raws + self.raws[done:]) if text else self

    def collapse_all(self, pattern: regex.Pattern[str], character: str) -> Masked:
        return self.collapse((*match.span(), character) for match in pattern.finditer(self.text))

    def raw(self, start: int = 0, end: int | None = None) -> str:
        return "".join(self.raws[start:end])

    def cut(self, start: int, end: int) -> Masked:
        return Masked(self.text[start:end], self.raws[start:end])


class Markup:
    """A text's tags and entities."""

    def __init__(self, text: str, declared: bool = False, keep_entities: bool = False) -> None:
        """`declared` says that its sender calls it HTML or XML."""
        self.text, self.tags = text, find_tags(text) if "<" in text else []
        words = self.masked(whole_elements=True, decode=False).text
        # Where a bare < or & stands, as in "a < b", the sender does not escape, and nor do we.
        bare = _ENTITY.sub(lambda entity: "" if _decoded(entity[0]) else "&", words)
        has_entities = bare != words and not keep_entities
        looks_escaped = bool(self.tags or has_entities) and not regex.search("[<&]", bare)
        self.escaped = declared or looks_escaped
        self.wraps_lines = declared or any(is_block(t) and t["end"] for t in self.tags)
        # An output spells a sign as its source did. Accented letters need no escape.
        self.escapes = {ord("&"): "&amp;", ord("<"): "&lt;"} if self.escaped else {}
        for entity in _ENTITY.finditer(words) if self.escaped else ():
            if (character := _decoded(entity[0])) and not character.isalnum() and character != " ":
                self.escapes[ord(character)] = entity[0]

    def masked(self, *, whole_elements: bool, decode: bool = True) -> Masked:
        """With `whole_elements`, code and placeholders are words. Without, all tags are unseen."""
        masked = Masked(self.text, list(self.text))
        masked = masked.collapse_all(_PRIVATE, WORD if whole_elements else OPEN)
        masked = masked.collapse(self._tag_spans(whole_elements))
        if decode and self.escaped:
            entities = ((*e.span(), _decoded(e[0])) for e in _ENTITY.finditer(masked.text))
            masked = masked.collapse(span for span in entities if span[2])
        return masked

    def _tag_spans(self, whole_elements: bool) -> Iterator[Span]:
        ends, done = self._element_ends() if whole_elements else {}, 0
        for tag in self.tags:
            start, end = tag.span()
            if start < done:
                continue
            before, after = (
                self.text[start - 1 : start].isalnum(),
                self.text[end : end + 1].isalnum(),
            )
            if start in ends and (tag_name(tag) in _CODE or _NO_TRANSLATE.search(tag[0])):
                end, role = ends[start], BREAK if is_block(tag) else WORD
            elif is_block(tag):
                role = BREAK
            elif (
                is_placeholder(tag) and after and (before or self.text[start - 1 : start] in _STOPS)
            ):
                role = GAP  # between two words it is mostly a line break or a tab
            elif whole_elements and is_placeholder(tag) and not (before or after or tag["end"]):
                role = ICON if tag_name(tag) == "img" else WORD
            else:
                role = CLOSE if tag["end"] or tag["code"] == "ept" else OPEN
            yield start, end, role
            done = end

    def _element_ends(self) -> dict[int, int]:
        ends, opened = {}, defaultdict[str, list[int]](list)
        for tag in self.tags:
            if tag["end"] and opened[tag_name(tag)]:
                ends[opened[tag_name(tag)].pop()] = tag.end()
            elif tag["name"] and not tag["end"] and not tag[0].endswith("/>"):
                opened[tag_name(tag)].append(tag.start())
        return ends


def mask(
    markup: Markup, reader: Reader, terms: Ranges, translates: str | None, counted: bool
) -> Masked:
    """`terms` finds what a glossary translates. In a `counted` ICU branch, # is the number.

    A text that `translates` another keeps its own rare characters, for the model to learn.
    """
    masked = markup.masked(whole_elements=True)
    matches = _PROTECTED.finditer(masked.text)
    spans = ((*m.span(), _PATTERNS[int(str(m.lastgroup)[1:])][0]) for m in matches)
    if reader.expects_entities:
        spans = (span for span in spans if masked.text[span[0]] != "&")
    masked = masked.collapse(list(spans))
    if counted:
        masked = masked.collapse_all(regex.compile("#"), WORD)
    if not markup.wraps_lines:
        masked = masked.collapse_all(_LINE_END, BREAK)
    masked = masked.collapse_all(_SPACES, " ")
    composed = (
        (*m.span(), unicodedata.normalize("NFC", m[0])) for m in _ACCENTED.finditer(masked.text)
    )
    masked = masked.collapse(span for span in composed if len(span[2]) == 1)
    for find in (_handles, lambda text: _unreadable(text, reader, translates or text)):
        if found := list(find(masked.text)):
            listed = {at for start, end in terms(masked.text) for at in range(start, end)}
            masked = masked.collapse((*each, WORD) for each in found if each[0] not in listed)
    return masked


def _handles(text: str) -> Iterator[tuple[int, int]]:
    return (handle.span() for handle in _HANDLE.finditer(text))


def _unreadable(text: str, reader: Reader, source: str) -> Iterator[tuple[int, int]]:
    """A letter takes its word along (Łódź, µg), and a sign its figure or word (1½, ¥500, m²)."""
    lacked = {c for c in set(source) if c not in ROLES and not reader.reads(c)}
    if not lacked:
        return
    any_of = f"[{regex.escape(''.join(sorted(lacked)))}]"
    within = rf"(?:{_CASED}|[\p{{Sc}}⁺⁻™℠]|(?<=\d)[.,](?=\d))"
    unit = rf"(?<!{within})(?={within}*?(?={within}){any_of}){within}++|{any_of}"
    for match in regex.finditer(rf"(?:{unit})(?: ?(?:{unit}))*", text):
        # A common word is better translated without its accents than copied: naïve, piñata.
        bare = unaccented(match[0])
        if not (match[0].isalpha() and match[0].islower() and bare.isascii()):
            yield match.span()


def _decoded(entity: str) -> str:
    """Its one character, or nothing if it is not known."""
    character = html.unescape(entity) if entity[1] == "#" or entity[1:] in html5 else ""
    return character if len(character) == 1 and not _PRIVATE.match(character) else ""
