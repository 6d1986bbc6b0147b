from hypothesis import given
from hypothesis import strategies as st

from tests.support import toy
from trainer.settings import Decoding
from trainer.text.sentences import parts, sentences


def words(text):
    return len(text.split())


def test_titles_and_times_end_no_sentence():
    text = 'Mr. Speaker, the hon. Minister left at 11 a.m. Monday. "Why?" He said no. 3 did. Non.'
    assert sentences(text)[:3] == [
        "Mr. Speaker, the hon. Minister left at 11 a.m. Monday. ",
        '"Why?" ',
        "He said no. 3 did. ",
    ]


@given(st.text("aB .,;?\n»"), st.integers(1, 9), st.integers(1, 9))
def test_parts_add_up_to_the_text_and_none_is_too_long(text, split_over, longest):
    found = parts(text, words, split_over, longest)
    assert "".join(found) == text
    assert all(words(part) <= longest for part in found)


def test_a_long_text_is_translated_to_its_end(toy_translator):
    sources = [source for source, _ in toy.pairs(150, toy.OLD)]
    each = toy_translator.translate(sources)
    assert toy_translator.translate(["\n".join(sources)]) == ["\n".join(each)]
    assert toy_translator.translate(["", "  "]) == ["", ""]


def test_every_sentence_of_a_paragraph_reaches_the_model(toy_translator, monkeypatch):
    monkeypatch.setattr(toy_translator, "search", lambda sources, *_: [[4]] * len(sources))
    word = toy_translator.target.text([4])
    text = "The house reads the bill. " * 200
    assert toy_translator.translate([text], Decoding()) == [" ".join([word] * 200)]
