"""The text of a TMX or XLIFF segment: without its formatting, and with its placeholders."""

import html
import re
from collections import Counter
from typing import NamedTuple

from lxml import etree

from producers.markup import XML, Element, name_of
from streams.tags import find_tags, is_block, is_placeholder

# Where formatting stood, where a break did, and around a placeholder's index. XML holds none.
_EDGE, _BREAK, _HELD = "\0", "\1", "\2"
# These hold the original document's markup. All others (g, pc, hi, mrk) hold text.
_CODES = dict.fromkeys(("bpt", "ept", "it", "ut", "bx", "ex", "sc", "ec"), _EDGE) | {"cp": _BREAK}
_GAP = re.compile(r"[ \0\1]+")
_WHITE = re.compile(r"[ \t\n]+")
_HELD_INDEX = re.compile(r"\02(\d+)\02")
_PHRASE_EDGE = re.compile(r"\{(?:\d+|[biu_^]{1,4})>|<(?:\d+|[biu_^]{1,4})\}")
_PHRASE_PLACEHOLDER = re.compile(r"\{\d+\}")
_MEMOQ_VALUE = re.compile(r'<mq:[^<>]*?\bval="([^"]*)"')
_VARIABLE = re.compile(
    r"[$%#]?\{[^{}<>\\\n]{1,80}\}|\{\{[^{}<>\\\n]{1,80}\}\}|\$\w+\$?|%\w+%|%\d+"
    r"|%(?:\d+\$|\(\w+\))?[-+#]?\d{0,3}(?:\.\d+)?l{0,2}[a-zA-Z@]"
)


class _Placeholder(NamedTuple):
    name: str  # what the other side calls it too
    variable: str = ""  # such as {0}, where the file tells


def plain_texts(*sides: Element | None, from_phrase: bool = False) -> list[str]:
    """A placeholder becomes its variable, or else a tag that has one number on all sides.

    Files name placeholders as they like, so they are numbered anew. A sentence then reads the
    same whichever file it came from.
    """
    texts = []
    spelled: dict[tuple[str, int], str] = {}
    for side in sides:
        held: list[_Placeholder] = []
        text = "" if side is None else _text(side, held, from_phrase)
        texts.append(_with_placeholders(text, held, spelled) if held else text)
    return texts


def without_placeholders(text: str) -> str:
    return re.sub(r'<x id="\d+"/>', " ", text)


def _with_placeholders(
    text: str, held: list[_Placeholder], spelled: dict[tuple[str, int], str]
) -> str:
    parts = _HELD_INDEX.split(text)  # texts, with an index between each two
    if not "".join(parts[::2]).strip():
        return ""
    seen: Counter[str] = Counter()
    for place in range(1, len(parts), 2):
        name, variable = held[int(parts[place])]
        seen[name] += 1
        usual = spelled.setdefault((name, seen[name]), variable or f'<x id="{len(spelled) + 1}"/>')
        parts[place] = variable or usual
    return "".join(parts)


def _hold(held: list[_Placeholder], name: str, variable: str = "") -> str:
    held.append(_Placeholder(name, variable))
    return f"{_HELD}{len(held) - 1}{_HELD}"


def _text(segment: Element, held: list[_Placeholder], from_phrase: bool) -> str:
    text = _marked(segment, held) if len(segment) else segment.text or ""
    if "\n" in text and not _keeps_space(segment):  # an indented line is the file's layout
        text = _WHITE.sub(lambda run: " " if re.search(r"\n[ \t]", run[0]) else run[0], text)
    if from_phrase:  # {j} is where two segments were joined
        text = _PHRASE_EDGE.sub(_EDGE, text).replace("{j}", _BREAK)
        text = _PHRASE_PLACEHOLDER.sub(lambda tag: _hold(held, tag[0]), text)
    if "<" in text:
        text = _mark_spelled_tags(text, held)
    if _EDGE in text or _BREAK in text:
        text = _GAP.sub(_closed, text)
    return text.strip()


def _marked(segment: Element, held: list[_Placeholder]) -> str:
    parts = []
    walk = etree.iterwalk(segment, ("start", "end"))
    for event, node in walk:
        if event == "end":
            parts.append("" if node is segment else node.tail or "")
        elif (name := name_of(node)) in ("ph", "x"):
            known_as = node.get("id") or node.get("x") or node.text or ""
            parts.append(_hold(held, known_as, _variable(node)))
            walk.skip_subtree()
        elif mark := _EDGE if _is_deleted(node) else _CODES.get(name):
            parts.append(mark)
            walk.skip_subtree()
        else:
            parts.append(node.text or "")
    return "".join(parts)


def _variable(placeholder: Element) -> str:
    """Each format has its own place for the text that a placeholder stands for."""
    code = placeholder.text or ""
    if reference := placeholder.get("dataRef"):  # XLIFF 2
        units = placeholder.iterancestors("{*}unit")
        data = (one for unit in units for one in unit.iterfind("{*}originalData/{*}data"))
        code = next((one.text or "" for one in data if one.get("id") == reference), "")
    elif wrapped := _MEMOQ_VALUE.match(code):
        code = html.unescape(wrapped[1])
    given = (code, *(placeholder.get(name, "") for name in ("equiv-text", "disp", "equiv")))
    return next(filter(_VARIABLE.fullmatch, given), "")


def _is_deleted(node: Element) -> bool:
    """Trados and memoQ keep the old words of a tracked change."""
    return node.get("mtype") == "x-sdl-deleted" or node.get("{MQXliff}tctype") == "del"


def _keeps_space(segment: Element) -> bool:
    stated = (node.get(XML + "space") for node in (segment, *segment.iterancestors()))
    return next(filter(None, stated), None) == "preserve"


def _mark_spelled_tags(text: str, held: list[_Placeholder]) -> str:
    """Some tools write tags as escaped text."""
    parts, done = [], 0
    for tag in find_tags(text):
        alone = tag[0].endswith("/>") or (is_placeholder(tag) and not tag["end"])
        mark = _BREAK if is_block(tag) else _hold(held, tag[0]) if alone else _EDGE
        parts += [text[done : tag.start()], mark]
        done = tag.end()
    return "".join(parts) + text[done:]


def _closed(gap: re.Match[str]) -> str:
    """What is left of some tags and the spaces around them."""
    if not gap[0].strip(" "):
        return gap[0]
    before, after = gap.string[gap.start() - 1 : gap.start()], gap.string[gap.end() : gap.end() + 1]
    if " " in gap[0]:
        return "" if after in (".", ",") and not gap[0].endswith(" ") else " "
    between_words = (before.isalnum() or before in ".,;:!?") and after.isalnum()
    return " " if _BREAK in gap[0] and between_words else ""
