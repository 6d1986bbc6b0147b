"""Term bases in TBX, versions 2 and 3."""

from collections.abc import Iterator
from pathlib import Path

from producers.cat.inline import plain_texts
from producers.languages import Pair
from producers.markup import Element, elements, line_of, name_of
from producers.units import Unit, language_tag, other_languages, primary

Entry = tuple[int, list[str], list[str]]  # line, source variants, target variants
_STATUSES = ("administrativeStatus", "normativeAuthorization", "usageStatus")
_UNWANTED = ("deprecated", "superseded", "notrecommended", "obsolete", "forbidden")


def tbx_entries(path: Path, pair: Pair) -> Iterator[Entry]:
    """Preferred variants come first, and a target that the base advises against is left out."""
    found: set[str] = set()
    for entry in elements(path, "termEntry", "conceptEntry"):
        terms: dict[str, list[tuple[str, str]]] = {code: [] for code in pair}
        for section in entry.iterchildren("{*}langSet", "{*}langSec"):
            found.add(tag := language_tag(section))
            if primary(tag, pair) in terms:
                terms[primary(tag, pair)] += [
                    (text, _status(term))
                    for term in section.iter("{*}term")
                    if (text := plain_texts(term)[0])
                ]
        sources, targets = (
            sorted(terms[code], key=lambda term: not term[1].startswith("preferred"))
            for code in pair
        )
        wanted = [text for text, status in targets if not status.startswith(_UNWANTED)]
        if sources and wanted:
            yield line_of(entry), [text for text, _ in sources], wanted
    if found and not set(pair) <= {primary(tag, pair) for tag in found}:
        raise other_languages(path, found, pair)


def tbx_units(path: Path, pair: Pair) -> Iterator[Unit]:
    """An entry as one pair: its first variant on each side."""
    return (
        Unit(line, sources[0], targets[0]) for line, sources, targets in tbx_entries(path, pair)
    )


def _status(term: Element) -> str:
    for note in (inner for sibling in term.itersiblings("*") for inner in sibling.iter("*")):
        # Version 3 may name the element itself, where version 2 has <termNote type="...">.
        if note.get("type", name_of(note)) in _STATUSES:
            return (note.text or "").strip().lower()
    return ""
