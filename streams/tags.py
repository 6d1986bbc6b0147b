"""Inline tags that are spelled out in a text, as in HTML."""

import re

_ATTRIBUTES = r"""(?:\s++[\w:.-]++(?:\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>]++))?)*+"""
_CANDIDATE = re.compile(
    # In XLIFF and TMX these hold the original's code, which is no more text than they are.
    rf"<(?P<code>ph|bpt|ept|ut|it(?=\s)){_ATTRIBUTES}\s*+>[^<]*+</(?P=code)>"
    rf"|<(?P<end>/)?(?P<name>[A-Za-z0-9][A-Za-z0-9_:.-]*+)(?P<rest>{_ATTRIBUTES}\s*+/?)>"
    r"|<!--[^<]*?-->"
)
_BLOCKS = set(
    """address article aside blockquote body br button caption dd details div dl dt fieldset
    figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html legend li link main meta
    nav ol optgroup option p pre script section select style summary table tbody td textarea tfoot
    th thead title tr ul""".split()  # noqa: SIM905
)
_BARE_BLOCKS = set("br hr p div li ul ol td th tr table h1 h2 h3 h4 h5 h6".split())  # noqa: SIM905
_INLINE = set("a b i u em strong span sub sup code mark small wbr".split())  # noqa: SIM905
_PLACEHOLDERS = {"x", "ph", "img"}


def find_tags(text: str) -> list[re.Match[str]]:
    """What only looks like a tag is left as text: <Enter>, or "x<y and z>w"."""
    candidates = list(_CANDIDATE.finditer(text))
    closed = {tag["name"].lower() for tag in candidates if tag["end"]}

    def is_tag(tag: re.Match[str]) -> bool:
        name, rest = (tag["name"] or "").lower(), (tag["rest"] or "").strip()
        if not name or name in closed or "=" in rest or rest == "/":
            return True
        known = name in _BARE_BLOCKS or name in _INLINE  # not <title> or <address>, to be filled in
        return not rest and (known or bool(re.fullmatch(r"[a-z]\d+", name)))

    return list(filter(is_tag, candidates))


def is_block(tag: re.Match[str]) -> bool:
    """It parts words: `one<br>two` is two, and `12<sup>e</sup>` is one."""
    return tag_name(tag) in _BLOCKS


def is_placeholder(tag: re.Match[str]) -> bool:
    return tag_name(tag) in _PLACEHOLDERS


def tag_name(tag: re.Match[str]) -> str:
    return (tag["name"] or tag["code"] or "").lower()
