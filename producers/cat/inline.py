"""The text of a TMX or XLIFF segment, without its inline tags."""

import re

from lxml import etree

from producers.markup import XML, Element, name_of
from producers.tags import find_tags, is_block, is_placeholder

# Where a tag stood. XML can hold neither character.
_EDGE, _PLACEHOLDER = "\0", "\1"
# These hold the original document's markup. All others (g, pc, hi, mrk) hold text.
_CODES = dict.fromkeys(("bpt", "ept", "it", "ut", "bx", "ex", "sc", "ec"), _EDGE)
_CODES |= dict.fromkeys(("ph", "x", "cp"), _PLACEHOLDER)
_GAP = re.compile(r"[ \0\1]+")
_WHITE = re.compile(r"[ \t\n]+")
_PHRASE_EDGE = re.compile(r"\{(?:\d+|[biu_^]{1,4})>|<(?:\d+|[biu_^]{1,4})\}")
_PHRASE_PLACEHOLDER = re.compile(r"\{(?:\d+|j)\}")


def plain_text(segment: Element | None, *, from_phrase: bool = False) -> str:
    if segment is None:
        return ""
    text = _marked(segment) if len(segment) else segment.text or ""
    if "\n" in text and not _keeps_space(segment):  # an indented line is the file's layout
        text = _WHITE.sub(lambda run: " " if re.search(r"\n[ \t]", run[0]) else run[0], text)
    if from_phrase:
        text = _PHRASE_PLACEHOLDER.sub(_PLACEHOLDER, _PHRASE_EDGE.sub(_EDGE, text))
    if "<" in text:
        text = _mark_spelled_tags(text)
    if _EDGE in text or _PLACEHOLDER in text:
        text = _GAP.sub(_closed, text)
    return text.strip()


def _marked(segment: Element) -> str:
    parts = []
    walk = etree.iterwalk(segment, ("start", "end", "comment", "pi"))
    for event, node in walk:
        if event != "start":
            parts.append("" if node is segment else node.tail or "")
        elif mark := _EDGE if _is_deleted(node) else _CODES.get(name_of(node)):
            parts.append(mark)
            walk.skip_subtree()
        else:
            parts.append(node.text or "")
    return "".join(parts)


def _is_deleted(node: Element) -> bool:
    """Trados and memoQ keep the old words of a tracked change."""
    return node.get("mtype") == "x-sdl-deleted" or node.get("{MQXliff}tctype") == "del"


def _keeps_space(segment: Element) -> bool:
    stated = (node.get(XML + "space") for node in (segment, *segment.iterancestors()))
    return next(filter(None, stated), None) == "preserve"


def _mark_spelled_tags(text: str) -> str:
    """Some tools write tags as escaped text."""
    parts, done = [], 0
    for tag in find_tags(text):
        alone = tag[0].endswith("/>") or is_block(tag) or is_placeholder(tag)
        parts += [text[done : tag.start()], _PLACEHOLDER if alone else _EDGE]
        done = tag.end()
    return "".join(parts) + text[done:]


def _closed(gap: re.Match[str]) -> str:
    """What is left of some tags and the spaces around them."""
    if not gap[0].strip(" "):
        return gap[0]
    before, after = gap.string[gap.start() - 1 : gap.start()], gap.string[gap.end() : gap.end() + 1]
    if " " in gap[0]:
        return "" if after in (".", ",") and not gap[0].endswith(" ") else " "
    # A placeholder between two words is mostly a line break or a tab.
    between_words = (before.isalnum() or before in ".,;:!?") and after.isalnum()
    return " " if _PLACEHOLDER in gap[0] and between_words else ""
