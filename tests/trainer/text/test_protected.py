import re
import time
import timeit

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from trainer.text import spans
from trainer.text.pairs import learned_as
from trainer.text.prefixes import Typed
from trainer.text.protected import Protected, plain, whole

SPANS = [
    "{0}", "{{order_id}}", "${amount}", "%1$s", "%(name)s", "%.2f", "<Enter>", "`a b`", "[77]",
    '<x id="1"/>', "<code>open file</code>", '<span translate="no">Save as</span>', "&brand;",
    "https://example.org/a_(b)?c=1", "jo@example.org", "~/Documents/letters", r"C:\Users\Jo",
    "report.pdf", "user_name", "#MeToo", "🎉", "👨‍👩‍👧", "🇨🇦", "東京", "Łódź", "Καλαμάτα", "1½",
    "µg", "m²", "≥", "¥500", "\ue000", "<b>", "</b>", "<br>", "\t", "\u200b",
]  # fmt: skip
TAG = re.compile(r"<[^<>]*>")
prose = st.lists(st.sampled_from(["the", "Door", "OPEN", "it.", "Why?", "a,", "\n"]), max_size=4)
# Whatever a model might write: stand-ins left out, doubled, or made up.
babble = st.lists(st.sampled_from([*"ab é.,'", "[1]", "[2]", "[ 3 ]", "[0]", "[9]"])).map("".join)
words = st.text("abé œ\u202f.,'好\n", max_size=8)
tagged = st.recursive(
    words | st.sampled_from(['<x id="1"/>', "<br/>", "&amp;", "&lt;b&gt;"]),
    lambda inner: st.one_of(
        st.lists(inner, max_size=4).map("".join),
        *(inner.map(each.format) for each in ("<b>{}</b>", "<p>{}</p>", '<g id="2">{}</g>')),
    ),
    max_leaves=12,
)


def restored(protected, translate=lambda source: source):
    return protected.restore({each: translate(each.source) for each in protected.sentences})


@given(st.lists(st.sampled_from(SPANS), unique=True, max_size=8), st.data())
def test_each_protected_span_comes_back_exactly_once(reader, spans, data):
    text = " ".join(word for span in [*spans, ""] for word in (*data.draw(prose), span))
    protected = Protected(text, reader)
    read = " ".join(each.source for each in protected.sentences)
    output = restored(protected, lambda source: data.draw(babble))
    for span in spans:
        assert span not in read
        assert output.count(span) == 1


@given(st.text() | st.lists(st.sampled_from([*SPANS, *"<>&{}[]()*`\\%. \na1A"])).map("".join))
def test_a_model_that_copies_gives_any_text_back(reader, text):
    protected = Protected(text, reader)
    output = protected.restore({each: each.as_written for each in protected.sentences})
    same = lambda each: sorted(re.sub(r"""[\s"'`]""", "", each).upper())  # noqa: E731
    assert same(output) == same(text)
    assert all(isinstance(each, str) for pair in learned_as(text, text, reader) for each in pair)


@given(tagged, st.text("abé œ😀\u202f.,'好<&", max_size=30).map(str.strip))
def test_markup_stays_well_formed_with_its_tags_in_order(reader, source, output):
    for result in (
        restored(Protected(source, reader, declared=True), lambda _: output),
        whole(source, declared=True).restore(output, lambda phrase: output[:5]),
    ):
        etree.fromstring(f"<s>{result}</s>")
        assert sorted(TAG.findall(result)) == sorted(TAG.findall(source))
        paired = lambda text: [tag for tag in TAG.findall(text) if "x" not in tag]  # noqa: E731
        assert paired(result) == paired(source)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Page {0} of {1}", ["Page [1] of [2]"]),
        ("Up 50% since, and 100%sure of $5.", ["Up 50% since, and 100%sure of $5."]),
        ("See https://example.org/a. Then go (www.example.org).", ["See [1].", "Then go ([1])."]),
        ("He and/or she, 1/2 or km/h", ["He and/or she, 1/2 or km/h"]),
        ("A naïve visit to São Paulo", ["A naïve visit to [1] Paulo"]),
        ("✅ Paid 🎉", ["Paid"]),
        ("  2. Open it.\n- Shut it.\t(a) Lock it.", ["Open it.", "Shut it.", "Lock it."]),
        ("Read **this** [page](a/b.html) now", ["Read this page now"]),
        ("Run:\n```\nprint the total\n```\nDone", ["Run:", "Done"]),
        ("<td>Price</td><td>List</td>", ["Price", "List"]),
        ("<p>We sell red\n  wine.</p><script>a < b</script>", ["We sell red wine."]),
        ("<b>Go home. Lock</b> the door.", ["Go home.", "Lock the door."]),
        ("You have {n, plural, one {# book} other {{n} maps}}.",
         ["You have [1].", "[1] book", "[1] maps"]),
        ("Q&amp;A on caf&eacute;s &copy; us", ["Q&A on cafés [1] us"]),
        ("Off on Sept. 9. See para. 7 on Tues. 4 May.",
         ["Off on Sept. 9.", "See para. 7 on Tues. 4 May."]),
        ("WASH YOUR HANDS", ["Wash Your Hands"]),
        ("THE DOOR OF NATO IS OPEN.", ["The door of NATO is open."]),
        ("Contents . . . . . . 14", ["Contents"]),
        ("# 12 // €", []),
    ],
)  # fmt: skip
def test_what_the_model_reads(reader, text, read):
    protected = Protected(text, reader)
    assert [each.source for each in protected.sentences] == read
    assert restored(protected) == text.replace("red\n  wine", "red wine").replace("&eacute;", "é")


@pytest.mark.parametrize(
    "text",
    ["a < b", "a < b and c > d", "x<y and z>w", "I <3 you", "1<2>0", "Press <Enter> now",
     "<someone@example.org>", "<https://example.org/a>", "R&D; Q&A", "AT&T &amp; co", "<<>>"],
)  # fmt: skip
def test_what_only_looks_like_markup_stays_text(reader, text):
    assert (plain(text), restored(Protected(text, reader))) == (text, text)


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("the 12<sup>th</sup> day", "the 12th day"),
        ("one<br>two", "one\ntwo"),
        ("<p>One.</p><p>Two.</p>", "One.\nTwo."),
        ('one <x id="1"/> two<x id="2"/>three<x id="3"/>.', "one two three."),
        ('<bpt i="1">&lt;b&gt;</bpt>Bold<ept i="1">&lt;/b&gt;</ept> <ph>{0}</ph>', "Bold"),
        ("<1>Numbered</1> and <g0>named</g0><x1/>", "Numbered and named"),
        ('<a href="?a>b" download>Q&amp;A</a><!-- note -->', "Q&A"),
        ("<b>a < b</b>", "a < b"),
        ("10\u202f<b>%</b>", "10\u202f%"),
    ],
)
def test_plain_text(source, wanted):
    assert plain(source) == wanted


@pytest.mark.parametrize(
    ("source", "alone", "wanted"),
    [
        ("Click <b>Save</b> now.", "Enregistrer.", "Cliquez sur <b>Enregistrer</b> maintenant."),
        ("The <i>ice storm</i> ends.", "pluie glacée", "La <i>pluie glacée</i> prend fin."),
        ("I live in <b>Ottawa</b>.", "?", "Je vis depuis toujours à <b>Ottawa</b>."),
        ("See <b>Hansard</b> today", "Hansard", "Voir le <b>Hansard</b>, ce jour"),
        ("<b>Note:</b> it is late", "Remarque :", "<b>Remarque :</b> il est tard"),
        ("<b>Q and A</b>", "", "<b>Q &amp; R</b>"),
    ],
)
def test_tags_land_on_the_words_that_they_held(reader, source, alone, wanted):
    protected = Protected(source, reader)
    outputs = dict.fromkeys(protected.sentences, plain(wanted))
    assert protected.restore(outputs, lambda phrase: alone) == wanted


def test_stand_ins_may_change_places_and_take_their_tags_along(reader):
    protected = Protected("Open <b>{file}</b> in %s", reader)
    assert restored(protected, lambda _: "Dans [2], ouvrir [1]") == "Dans %s, ouvrir <b>{file}</b>"


@pytest.mark.parametrize(
    ("source", "target", "pairs"),
    [
        ("Go home. Lock the door.", "Rentre. Ferme la porte.",
         [("Go home.", "Rentre."), ("Lock the door.", "Ferme la porte.")]),
        ("Yes. It is late, so lock the door and go.", "Oui. Il est tard. Ferme la porte et pars.",
         [("Yes.", "Oui."),
          ("It is late, so lock the door and go.", "Il est tard. Ferme la porte et pars.")]),
        ("1. Give {a} to <b>{b}</b> 🎉", "1. À <b>{b}</b>, donnez {a} 🎉",
         [("Give [1] to [2]", "À [2], donnez [1]")]),
        ("Christmas in Łódź", "Noël à Łódź", [("Christmas in [1]", "Noël à [1]")]),
        ("See a.org/en now", "Voir a.org/fr", [("See a.org/en now", "Voir a.org/fr")]),
        ("THE DOOR OF CANADA",
         "LA PORTE DU CANADA", [("The Door Of Canada", "La porte du Canada")]),
        ("* * *", "* * *", [("* * *", "* * *")]),
    ],
)  # fmt: skip
def test_a_pair_is_learned_as_the_model_will_meet_it(reader, source, target, pairs):
    assert learned_as(source, target, reader) == pairs


@pytest.mark.parametrize(
    ("source", "prefix", "start", "output", "wanted"),
    [
        ("Open the door.",
         "Ouvrez  la po", "Ouvrez la po", "Ouvrez la porte.", "Ouvrez  la porte."),
        ("Go. Open {0}.", "Va. Ouvre ", "Ouvre ", "Ouvre [1].", "Va. Ouvre {0}."),
        ("Give {a} to {b}.", "À {b}", "À [2] ", "À [2] donne [1].", "À {b} donne {a}."),
        ("<p>Open it.</p>", "<p>Ouv", "Ouv", "Ouvre-le.", "<p>Ouvre-le.</p>"),
        ("<b>Open it.</b>", "Ouvre ", "Ouvre ", "Ouvre donc.", "Ouvre <b>donc.</b>"),
    ],
)  # fmt: skip
def test_what_was_typed_stays_as_typed(reader, source, prefix, start, output, wanted):
    protected = Protected(source, reader)
    typed = Typed(prefix, protected, reader)
    assert typed.start.rstrip() == start.rstrip()
    assert typed.completed(protected.restore({typed.sentence: typed.with_cursor(output)})) == wanted


UNITS = ["<", "<a ", '<a b="', "<!--", "<ph>", "<b>a", "a<x/> ", "<code>", "&a", "{", "{a}", "["]
UNITS += [
    "a",
    "a.",
    "a/",
    "a@",
    "a_",
    "(a",
    "*a ",
    "`",
    "%",
    " ",
    ". ",
    "1",
    "1.",
    "東",
    "a ł",
    "\\",
]


@pytest.mark.parametrize("unit", UNITS)
def test_work_grows_with_a_texts_length_whatever_it_holds(reader, unit):
    def seconds(size):
        text = "a " + unit * (size // len(unit)) + " ł. Go."
        work = lambda: restored(Protected(text, reader))  # noqa: E731
        # This thread's time, with no garbage collection, so that other tests have no part in it.
        return min(timeit.repeat(work, timer=time.thread_time, number=1, repeat=2))

    assert seconds(6000) < 60 * seconds(300) + 0.01  # 20 if linear, and 400 if quadratic


BITS = "a bé www. x.com C: \\ / , ' '' ’ _ %s {a} ` * 1 . () @ -- <b> [ ] $ 😀".split()  # noqa: SIM905


@given(st.lists(st.sampled_from([*BITS, " ", " ", "\n"]), max_size=12).map("".join))
def test_passing_over_plain_words_misses_no_span(text):
    quick, thorough = spans._PROTECTED, regex.compile(spans._ANY)
    assert [m.span() for m in quick.finditer(text)] == [m.span() for m in thorough.finditer(text)]
