import re
import time
import timeit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from keepup.server.tags import Marked

TAG = re.compile(r"<[^<>]*>")
words = st.text("abé œ😀\u202f.,'好\n", max_size=8)
tagged = st.recursive(
    words | st.sampled_from(['<x id="1"/>', "<br/>", "&amp;", "&lt;b&gt;"]),
    lambda inner: st.one_of(
        st.lists(inner, max_size=4).map("".join),
        inner.map("<b>{}</b>".format),
        inner.map('<g id="2" ctype="x y">{}</g>'.format),
    ),
    max_leaves=12,
)
outputs = st.text("abé œ😀\u202f.,'好\n<&", max_size=30).map(str.strip)


@given(tagged, outputs, st.lists(outputs, max_size=3))
def test_tags_come_back_once_each_nested_and_at_their_edges(source, output, span_outputs):
    marked = Marked(source, declared_markup=True)
    restored = marked.restore(output if marked.plain else "", span_outputs)
    assert TAG.findall(restored) == TAG.findall(source)
    text = "".join(etree.fromstring(f"<s>{restored}</s>").itertext())
    assert "".join(text.split()) == "".join(output.split() if marked.plain else [])
    head, tail = r"^(\s*<[^<>]*>)*", r"(<[^<>]*>\s*)*\Z"
    assert restored.startswith(re.search(head, source)[0])
    assert restored.endswith(re.search(tail, source)[0])


@given(tagged)
def test_the_model_gets_all_of_the_text_and_none_of_the_tags(source):
    text = "".join(etree.fromstring(f"<s>{source}</s>").itertext())
    assert "".join(Marked(source).plain.split()) == "".join(text.split())


@given(st.lists(st.sampled_from([*"<>/&; ab1=\"'", "<b>", "</b>", "&#", "<!--", "-->"])), outputs)
def test_any_jumble_keeps_its_tags(parts, output):
    marked = Marked("".join(parts))
    rest = marked.restore(output, [output] * len(marked.spans))
    for tag in marked.tags:
        assert tag in rest
        rest = rest.partition(tag)[2]


@pytest.mark.parametrize(
    "text",
    ["a < b", "a < b and c > d", "x<y and z>w", "I <3 you", "1<2>0", "Press <Enter> now",
     "<someone@example.org>", "<https://example.org/a>", "R&D; Q&A", "AT&T &amp; co", "<<>>"],
)  # fmt: skip
def test_what_only_looks_like_markup_stays_text(text):
    marked = Marked(text)
    assert (marked.plain, marked.restore(text)) == (text, text)


@pytest.mark.parametrize(
    ("source", "plain"),
    [
        ("the 12<sup>th</sup> day", "the 12th day"),
        ("one<br>two", "one two"),
        ("<p>One.</p><p>Two.</p>", "One. Two."),
        ('one <x id="1"/> two<x id="2"/>three<x id="3"/>.', "one two three."),
        ('<bpt i="1">&lt;b&gt;</bpt>Bold<ept i="1">&lt;/b&gt;</ept> <ph>{0}</ph>', "Bold"),
        ("<1>Numbered</1> and <g0>named</g0><x1/>", "Numbered and named"),
        ('<a href="?a>b" download>Q&amp;A</a><!-- note -->', "Q&A"),
        ("<b>a < b</b>", "a < b"),
        ("10\u202f<b>%</b>", "10\u202f%"),
    ],
)
def test_plain_text(source, plain):
    assert Marked(source).plain == plain


@pytest.mark.parametrize(
    ("source", "span_outputs", "wanted"),
    [
        ("Click <b>Save</b> now.", ["Enregistrer."], "Cliquez sur <b>Enregistrer</b> maintenant."),
        ("The <i>ice storm</i> ends.", ["pluie glacée"], "La <i>pluie glacée</i> prend fin."),
        ("I live in <b>Ottawa</b>.", ["?"], "Je vis depuis toujours à <b>Ottawa</b>."),
        ("See <b>Hansard</b> today", ["Hansard"], "Voir le <b>Hansard</b>, ce jour"),
        ("<b>Note:</b> it is late", ["Remarque :"], "<b>Remarque :</b> il est tard"),
        ('Yes, <x id="1"/> is here', [], 'Oui, <x id="1"/> est ici'),
        ("<b>Q and A</b>", [], "<b>Q &amp; R</b>"),
        ("<b>a < b</b>", [], "<b>a < b</b>"),
    ],
)  # fmt: skip
def test_tags_land_on_the_words_that_they_held(source, span_outputs, wanted):
    assert Marked(source).restore(Marked(wanted).plain, span_outputs) == wanted


@pytest.mark.parametrize("unit", ["<", "<a ", '<a b="', "<!--", "<ph>", "<b>a", "a<x/> ", "&a"])
def test_work_grows_with_a_texts_length_whatever_it_holds(unit):
    def seconds(size):
        text, output = unit * (size // len(unit)), "mot " * (size // 4)
        work = lambda: Marked(text).restore(output, ["mot"] * 8)  # noqa: E731
        # This thread's time, with no garbage collection, so that other tests have no part in it.
        return min(timeit.repeat(work, timer=time.thread_time, number=1, repeat=3))

    assert seconds(10_000) < 60 * seconds(500) + 0.01  # 20 if linear, and 400 if quadratic
