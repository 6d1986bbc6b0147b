"""Which columns of a table, or keys of a JSON object, hold what."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from producers.errors import InputError
from producers.languages import Pair, folded, is_known, language

_ROLES = {
    "source": "src sourcetext",
    "target": "target tgt trg targettext cible ziel zieltext destino arrivee msgstr",
    "id": "id segmentid",
    "date": "date day sittingdate",
    "time": "time timestamp datetime heure",
    "shown": "shown machinetranslation",
    "author": "author auteur",
    "source_language": "sourcelang sourcelanguage srclang sourcelocale languesource languededepart",
    "target_language": "targetlang targetlanguage tgtlang trglang targetlocale languecible "
    "languedarrivee",
    "languages": "pair langpair languagepair direction lp",
    "language": "lang language locale langue",
    # These may name the texts' columns, but give way to surer names. "Source" often says where a
    # text came from, and "Reference" is often a number.
    "source?": "source depart quelle quelltext ausgangstext origen msgid",
    "text?": "original originaltext text texte texto",
    "translation?": "translation translated traduction traduit ubersetzung traduccion traduzione",
    "reference?": "reference",
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names.split()}
_FILLER = re.compile("text[eo]?|sentence|phrase|segment|string|terme?|version|content|in|en|de?")
_FEMININE = re.compile("(?i)(?<=ais|ois|and|nol)e$")  # as in "Version anglaise"
_WORD = re.compile(r"[^\W_]+")
_LONGEST_NAME = 5  # words; more are a sentence
# For the source and then the target, surest first.
_SIDES = (("source", "source?", "text?"), ("target", "translation?", "reference?"))


class Columns(NamedTuple):
    """Indices. That of a missing column is -1, where readers put an empty cell."""

    source: int
    target: int
    id: int = -1
    date: int = -1
    time: int = -1
    shown: int = -1
    author: int = -1
    stated: tuple[tuple[str, int], ...] = ()  # the columns that give each row's languages


class Heading(NamedTuple):
    """What a name says: "Source (EN)" has a role and a language, and "title_en" a topic."""

    role: str = ""
    language: str = ""
    topic: str = ""
    bare: bool = False  # it names a language, and nothing else


def words_of(name: str) -> list[str]:
    return _WORD.findall(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))


def heading(name: str, pair: Pair) -> Heading:
    if len(name) > 100:
        return Heading()
    if role := _ROLE_OF.get(re.sub(r"[\W_]", "", folded(name))):
        return Heading(role)
    if (code := language(name, pair)) in pair or is_known(code):
        return Heading(language=code, bare=True)
    words = words_of(name)
    if len(words) > _LONGEST_NAME:
        return Heading()
    codes = [language(_FEMININE.sub("", word), pair) for word in words]
    # Short words may be codes by chance, as in "Texte en français", so names come first.
    named = [i for i, code in enumerate(codes) if code in pair or is_known(code)]
    at = min(named, key=lambda i: (len(words[i]) < 4, codes[i] not in pair), default=None)
    if at is not None and words[at] == "de" and 0 < at < len(words) - 1 and "_" not in name:
        at = None  # as in "Texte de départ"
    if at is not None:  # its region goes with it, as in "Source (en-US)" and "French (Canada) text"
        region = rf"{words[at]}(?:[-_](?!id\b)[a-z]{{2}}(?![a-z])| ?\([^()]*\))?"
        words = words_of(re.sub(rf"(?i){region}(?!.*{words[at]})", " ", name, count=1))
    rest = "".join(word for word in map(folded, words) if not _FILLER.fullmatch(word))
    role = _ROLE_OF.get(rest, "")
    if not any(role in roles for roles in _SIDES):
        role = ""
    elif role == "source?":  # "Source segment" is surely no provenance
        role = "source"
    return Heading(role, "" if at is None else codes[at], "" if role else rest)


def find_columns(names: Sequence[str], pair: Pair) -> Columns | None:
    """None if these names lack the source or the target. Other columns are passed over."""
    headings = [heading(name, pair) for name in names]
    roles: dict[str, list[int]] = defaultdict(list)
    for index, one in enumerate(headings):
        if not one.language:
            roles[one.role].append(index)
    found = named = _by_language(headings, pair)
    stated = []
    if not all(found):
        found = _by_role(headings, roles, found)
        stated = [(role, i) for role in _ROLES if "language" in role for i in roles[role]]
    if not all(found):
        found, stated = _by_topic(headings, pair), []
    if not all(found) and "id" in pair:  # Indonesian, where nothing else is
        found = [
            roles["id"] if code == "id" else side for code, side in zip(pair, named, strict=True)
        ]
    if not all(found):
        return None
    chosen = {"source": found[0], "target": found[1]}
    for role in ("id", "date", "time", "shown", "author"):
        chosen[role] = [i for i in roles[role] if [i] not in found] or [-1]
    for role, indices in chosen.items():
        if len(indices) > 1:
            rivals = " and ".join(names[index].strip() for index in sorted(indices))
            raise InputError(f"the columns {rivals} could each be the {role}; keep one")
    return Columns(**{role: indices[0] for role, indices in chosen.items()}, stated=tuple(stated))


def _by_language(headings: list[Heading], pair: Pair) -> list[list[int]]:
    if pair[0] == pair[1]:
        return [[], []]
    found = []
    for code in pair:
        texts = [i for i, one in enumerate(headings) if one.language == code and not one.topic]
        found.append([i for i in texts if headings[i].bare] or texts)
    return found


def _by_role(
    headings: list[Heading], roles: dict[str, list[int]], by_language: list[list[int]]
) -> list[list[int]]:
    """For a side that no column names by language. A column that is as sure is a rival."""
    source, target = (
        named + roles[sure] or roles[likely] or roles[possible]
        for named, (sure, likely, possible) in zip(by_language, _SIDES, strict=True)
    )
    if source == roles["source?"] and not roles["target"]:  # as in Source, Original, Translation
        source = source + roles["text?"]
    # A reference beside some language's column is not the translation, and a text that follows
    # its supposed translation is not the source.
    if target == roles["reference?"] and any(one.bare for one in headings) and not by_language[0]:
        target = []
    if source == roles["text?"] and source > target:
        source = []
    return [source, target]


def _by_topic(headings: list[Heading], pair: Pair) -> list[list[int]]:
    """Such as title_en and title_fr."""
    sides = [{one.topic for one in headings if one.language == code} for code in pair]
    topics = sides[0] & sides[1] if pair[0] != pair[1] else set()
    return [
        [i for i, one in enumerate(headings) if one.language == code and one.topic in topics]
        for code in pair
    ]


def is_header(row: Sequence[str], pair: Pair, alone_counts: bool) -> bool:
    """Whether it names two roles or languages; "English, anglais" names only one.

    With `alone_counts`, one sure name is enough, as in "Key, French", but not in "No, Non".
    """
    headings = [heading(cell, pair) for cell in row if cell]
    known = {one for one in headings if (one.role or one.language) and not one.topic}
    if not alone_counts:
        return len({one for one in known if one.bare or one.role in ("source?", "target")}) > 1
    sure = (one.language in pair or one.role in ("id", *_SIDES[0], *_SIDES[1]) for one in known)
    return len(known) > 1 or (len(set(headings)) > 1 and any(sure))


def missing_columns(names: Sequence[str], pair: Pair) -> str:
    found = ", ".join(name.strip()[:30] for name in names[:8])
    return f"no columns {pair[0]} and {pair[1]}, or source and target, among: {found}"


def names_a_language(name: str) -> bool:
    return is_known(language(name))
