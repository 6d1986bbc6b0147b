import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from producers.errors import InputError
from producers.files import read_rows
from streams.alignment import align
from tests.support.commands import keepup
from tests.support.sittings import sitting
from trainer.text.sentences import sentences

REAL = Path("/work/shared/data/hansard-xml")
ENGLISH = """<ParaText id="9">The House met at 11 p.m.</ParaText>
<SubjectOfBusiness id="50"><Timestamp Hr="23" Mn="55">(2355)</Timestamp>
<FloorLanguage language="FR">[<I>Translation</I>]</FloorLanguage>
<SubjectOfBusinessTitle>Ferries</SubjectOfBusinessTitle>
<PersonSpeaking>The Minister: </PersonSpeaking>
<ParaText id="7">Mr. Speaker, the ferry is late. It is late every single day. Why?</ParaText>
<Timestamp Hr="00" Mn="05"/><FloorLanguage language="EN"/>
<ParaText id="3">
  <B>Some hon. members: </B>On the <?bk ?>12<Sup>th</Sup><?ek ?> day,<I> 5%</I>.</ParaText>
<ParaText id="4">Only in English.</ParaText>
<Timestamp Hr="24" Mn="10"/><FloorLanguage language="Text"/>
<ParaText id="5"><B>THE END</B><table><row><entry>12</entry></row></table></ParaText>
<ProceduralText id="3">(Motion agreed to)</ProceduralText></SubjectOfBusiness>"""
FRENCH = """<ParaText id="9">La séance est ouverte à 23 heures.</ParaText>
<SubjectOfBusiness id="50"><SubjectOfBusinessTitle>Les traversiers</SubjectOfBusinessTitle>
<ParaText id="3"><B>Des voix</B>: Le 12<Sup>e</Sup> jour, 5\u00a0p. 100.</ParaText>
<ParaText id="7">Monsieur le Président, le traversier est en retard tous les jours.
Pourquoi?</ParaText>
<ParaText id="5"><Quote><QuotePara>LA</QuotePara><QuotePara>FIN</QuotePara></Quote></ParaText>
<ProceduralText id="3">(La motion est adoptée.)</ProceduralText></SubjectOfBusiness>"""


@pytest.fixture
def files(tmp_path):
    found = {}
    for number in (2, 3):
        for language, body in (("EN", ENGLISH), ("FR", FRENCH)):
            path = found[f"{language[0]}{number}"] = tmp_path / f"HAN00{number}-{language[0]}.XML"
            path.write_bytes(sitting(language, body, number))
    return found


def read(files, names, pair=("en", "fr")):
    return list(read_rows([files[name] for name in names.split()], pair, sentences))


def test_a_sitting_gives_sentences_with_times_and_the_original_language(files, caplog):
    rows = read(files, "E2 F2")
    assert [(f"{r.time:%d %H:%M%z}", r.original, r.source, r.target) for r in rows] == [
        ("04 23:55-0500", None, "The House met at 11 p.m.", "La séance est ouverte à 23 heures."),
        ("04 23:55-0500", "fr", "Ferries", "Les traversiers"),
        (
            *("04 23:55-0500", "fr"),
            "Mr. Speaker, the ferry is late. It is late every single day.",
            "Monsieur le Président, le traversier est en retard tous les jours.",
        ),
        ("04 23:55-0500", "fr", "Why?", "Pourquoi?"),
        ("05 00:05-0500", "en", "On the 12th day, 5%.", "Le 12e jour, 5\u00a0p. 100."),
        ("05 00:10-0500", None, "THE END", "LA FIN"),
        ("05 00:10-0500", None, "(Motion agreed to)", "(La motion est adoptée.)"),
    ]
    assert rows[3].id == "42-1-2/7.2"
    assert "one language only, left out: 1" in caplog.text


def test_neither_the_order_of_the_files_nor_the_direction_matters(files):
    rows = read(files, "E2 F2 E3 F3")
    assert len({row.id for row in rows}) == 14
    assert read(files, "F2 F3 E3 E2") == rows
    backwards = read(files, "E2 F2 E3 F3", ("fr", "en"))
    assert [row._replace(source=row.target, target=row.source) for row in backwards] == rows


@pytest.mark.parametrize(
    ("names", "pair", "message"),
    [
        ("E2", ("en", "fr"), "42-1-2 needs its French file"),
        ("F2 E3", ("en", "fr"), "42-1-2 needs its English file"),
        ("E2 E2", ("en", "fr"), "42-1-2 needs its French file"),
        ("E2 F2", ("en", "de"), "holds en, fr, and not en-de"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(files, names, pair, message):
    with pytest.raises(InputError, match=message):
        read(files, names, pair)


def test_the_command_splits_paragraphs_and_adds_only_a_known_original(files):
    lines = keepup("read", files["F2"], files["E2"], "--pair", "en-fr").splitlines()
    assert list(json.loads(lines[0])) == ["id", "time", "source", "target"]
    assert json.loads(lines[3]).items() >= {"source": "Why?", "original": "fr"}.items()


def spelled(lengths):
    return [chr(97 + index % 26) * length + " " for index, length in enumerate(lengths)]


def test_equal_counts_are_not_zipped():
    pairs = align(spelled([60, 70, 90, 300]), spelled([150, 100, 170, 160]))
    assert [tuple(len(side.split()) for side in pair) for pair in pairs] == [(2, 1), (1, 1), (1, 2)]


def test_a_very_long_paragraph_is_aligned_too():
    lengths = [40 + index * 37 % 200 for index in range(600)]
    assert len(align(spelled(lengths), spelled(lengths))) == 600


LENGTHS = st.lists(st.integers(1, 1500), min_size=1, max_size=9)


@given(LENGTHS, LENGTHS)
def test_alignment_keeps_all_text_in_order(first, second):
    sides = spelled(first), spelled(second)
    for side, aligned in zip(sides, zip(*align(*sides), strict=True), strict=True):
        assert all(aligned) and " ".join(aligned) == "".join(side).strip()


@pytest.mark.skipif(not REAL.exists(), reason="needs the House's own files")
def test_a_real_sitting():
    rows = read({side: REAL / f"42-1-2-{side}.xml" for side in "EF"}, "E F")
    assert {(row.time.isoformat(), row.source, row.target) for row in rows} >= {
        (
            "2015-12-04T15:50:00-05:00",
            "The House has heard the terms of the motion.",
            "La Chambre a entendu la motion.",
        ),
        (
            "2015-12-04T16:55:00-05:00",
            "To that end, and to what everyone has been waiting for, I move:",
            "Voici donc ce que tout le monde attendait. Je propose:",
        ),
    }
    assert len({row.id for row in rows}) == len(rows)
