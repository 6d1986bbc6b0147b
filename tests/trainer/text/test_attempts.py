from dataclasses import replace
from types import SimpleNamespace

import pytest

from trainer.text.attempts import Job, Output, run, settle, together
from trainer.text.checks import faults, figure_errors
from trainer.text.glossary import Glossary, holds, respelled, wording

PAIR = ("en", "fr")
TERMS = {
    "ice storm": ["verglas"], "storm": ["orage"], "AIDS": ["sida"], "Apple": ["Apple"],
    "cruise missile": ["missile de croisière"], "Holocaust": ["l’Holocauste"],
    "masterpiece": ["chef-d’œuvre"], "newspaper": ["journal"],
}  # fmt: skip


def settled(reader, source, model, terms=TERMS, recalled=()):
    """`model` gives an attempt's output. Also returns the attempts."""
    attempts = []

    def decode(asked):
        attempts.extend(asked)
        matches = [SimpleNamespace(sentence=SimpleNamespace(target=each)) for each in recalled]
        return [Output(model(each), matches if each.memory else ()) for each in asked]

    job = Job(source, reader, Glossary(terms, PAIR), None, split_over=200, longest=400)
    (result,) = run(together([settle(job)]), decode)
    return result, attempts


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("It is 2.5% of $1,250,000.00.", "C'est 2,5 p. 100 de 1\u202f250\u202f000 $."),
        ("It met at 6.30 p.m. and at 10:00 a.m.", "Il a siégé à 18 h 30 et à 10 heures."),
        ("In 1996-97 and the 1980s, or the sixties",
         "En 1996-1997 et les années 80, ou les années 60"),
        ("10 of about 20 in the 21st century", "Dix sur une vingtaine au XXIe siècle"),
        ("Two million and ninety-seven more", "2 millions et quatre-vingt-dix-sept de plus"),
        ("Wait... no, no, no!", "Attendez... non, non, non!"),
    ],
)  # fmt: skip
def test_a_sound_translation_passes(source, output):
    assert faults(source, output, PAIR) == []


@pytest.mark.parametrize(
    ("source", "output", "kind"),
    [
        ("It costs 35 dollars.", "Il coûte 25 dollars.", "figure"),
        ("It met at 6 a.m.", "Il a siégé à 18 h.", "figure"),
        ("It holds 10,000 litres.", "Il contient 100 000 litres.", "figure"),
        ("It costs $3 billion.", "Il coûte 3 millions de dollars.", "figure"),
        ("Ninety-seven came.", "Quatre-vingt-sept sont venus.", "figure"),
        ("Page [1] of [2]", "Page [1] de [1]", "protected"),
        ("Call in the members, and lock the doors behind them.",
         "Appelez les députés.", "omission"),
        ("It weighs about that much when empty.",
         "Il pèse à peu à peu à peu à peu autant.", "repetition"),
    ],
)  # fmt: skip
def test_a_fault_is_found(source, output, kind):
    assert {fault.kind for fault in faults(source, output, PAIR)} == {kind}


def test_figure_errors_are_those_that_source_and_reference_agree_on():
    source, reference = "5% of 1,000 at 6 p.m.", "5 % de 1 000 à 18 h"
    assert figure_errors(source, reference, "5 p. 100 de 1000 à 18 h") == (False, False)
    assert figure_errors(source, reference, "5 % de 1 000 à 19 h") == (True, False)
    assert figure_errors(source, reference, "De 1 000 à 6 h") == (False, True)


@pytest.mark.parametrize(
    ("source", "output", "wanted"),
    [
        ("Some 135,000 work.", "Quelque 125 000 travaillent.", "Quelque 135 000 travaillent."),
        ("It met at 10:30 a.m.", "Il siège à 10 h 10.", "Il siège à 10 h 30."),
        ("It met at 6.03 p.m.", "Il siège à 17 h 03.", "Il siège à 18 h 03."),
    ],
)
def test_miscopied_digits_are_mended_in_the_models_format(reader, source, output, wanted):
    result, attempts = settled(reader, source, lambda attempt: output)
    assert (result.text, result.faults, len(attempts)) == (wanted, [], 1)


def test_a_figure_that_the_memory_lent_is_not_mended_under_its_unit(reader):
    model = lambda attempt: "Elle fait 16 km." if attempt.memory else "Elle fait 25 milles."  # noqa: E731
    result, _ = settled(reader, "It is 25 miles.", model, recalled=["Elle fait 16 km."])
    assert result.text == "Elle fait 25 milles."


def test_a_figure_that_is_always_dropped_goes_round_the_model(reader):
    model = lambda attempt: "Il reste [1] $." if "[1]" in attempt.text else "Il reste des sous."  # noqa: E731
    assert settled(reader, "$7,777.5 is left.", model)[0].text == "Il reste 7\u202f777,5 $."


def test_a_dropped_clause_is_translated_apart(reader):
    first, second = "Call in all of the members,", "and then lock the doors behind them."
    outputs = {first: "Appelez tous les députés.", second: "Et fermez les portes derrière eux."}
    model = lambda attempt: outputs.get(attempt.text, outputs[first])  # noqa: E731
    result, _ = settled(reader, f"{first} {second}", model)
    assert result.text == "Appelez tous les députés, et fermez les portes derrière eux."


def test_what_still_fails_is_warned_of(reader):
    result, attempts = settled(reader, "It costs 35 dollars.", lambda attempt: "Cela coûte cher.")
    assert [tuple(fault) for fault in result.faults] == [("figure", "35 is missing")]
    assert len(attempts) > 1


def test_the_longest_term_wins_and_capitals_tell_names_from_words():
    text = "An Ice-storm aids apple trees; storms, AIDS and Apple do not."
    assert [use.term for use in Glossary(TERMS, PAIR).uses(text)] == [
        "ice storm",
        "storm",
        "AIDS",
        "Apple",
    ]


def test_a_term_takes_the_sentences_number_and_article():
    uses = Glossary(TERMS, PAIR).uses("cruise missiles, newspapers and the Holocaust")
    assert [wording(use, "fr") for use in uses] == [
        "missiles de croisière",
        "journaux",
        "Holocauste",
    ]
    assert all(
        holds("des missiles de croisière, des journaux et cet Holocauste", use) for use in uses
    )


def test_a_term_keeps_letters_that_the_model_lacks():
    (use,) = Glossary(TERMS, PAIR).uses("a masterpiece")
    assert respelled("Des chefs d'oeuvre.", use) == "Des chefs-d'œuvre."


def test_a_missed_term_is_put_into_the_source_for_the_model_to_write(reader):
    outputs = {"The ice storm ends.": "La tempête finit.", "The verglas ends.": "Le verglas finit."}
    result, attempts = settled(reader, "The ice storm ends.", lambda attempt: outputs[attempt.text])
    assert (result.text, result.faults, len(attempts)) == ("Le verglas finit.", [], 2)


@pytest.mark.parametrize(
    ("learned", "wanted"), [("À lui", "À Noel"), ("À lui, Joël", "À Noël"), ("À NoÀl", "À NoÀl")]
)
def test_a_learned_character_stands_only_where_it_was_seen(reader, learned, wanted):
    target = replace(reader.target)
    target.add(target.missing(pieces := target.split(learned)))
    target.note_contexts(pieces)
    model = lambda attempt: "À Noel" if attempt.hints.native else "À NoÀl"  # noqa: E731
    assert settled(replace(reader, target=target), "At Christmas", model)[0].text == wanted


def test_a_piece_of_a_shared_vocabulary_starts_a_word(reader):
    assert reader.target.segmenter.join(["▁la", "▁unknownword"]) == "la unknownword"
