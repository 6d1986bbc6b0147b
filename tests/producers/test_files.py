import csv
import gzip
import io
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from producers.errors import InputError
from producers.files import read_rows
from producers.languages import parse_pair

CLEAN = 'date\ten\tfr\n1998-02-02\t"Yes," he said.\t«\u00a0Oui\u00a0»\n1998-02-13\tA, b; c\tÉté\n'


def read(folder, files, pair=("en", "fr")):
    for name, content in files.items():
        (Path(folder) / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [row[:4] for row in read_rows([Path(folder) / name for name in files], pair)]


def texts(rows):
    return [row[2:] for row in rows]


def as_spreadsheet(rows, separator, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows(rows)
    return text.getvalue()


CELLS = [line.split("\t") for line in CLEAN.splitlines()]
VARIANTS = {
    "gzip.tsv.gz": gzip.compress(CLEAN.encode()),
    "windows.TSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac.tsv": CLEAN.replace("\n", "\r"),
    "tabs.txt": CLEAN,
    "title.tsv": "Debates, 1998\n\n" + CLEAN,
    "empty-rows.tsv": CLEAN.replace("\n", "\n\t\t\n\n"),
    "empty-columns.tsv": CLEAN.replace("\n", "\t\t\n"),
    "names.tsv": CLEAN.replace("date\ten\tfr", " DATE \tEN_ca\tFrançais (Canada)"),
    "roles.tsv": CLEAN.replace("en\tfr", "Source\tTarget"),
    "day-first.tsv": CLEAN.replace("1998-02-02", "02/02/1998").replace("1998-02-13", "13/02/1998"),
    "month-first.tsv": CLEAN.replace("1998-02-02", "2/2/98").replace("1998-02-13", "2/13/98"),
    "words.tsv": CLEAN.replace("1998-02-02", "Feb 2, 1998").replace(
        "1998-02-13", "13 février 1998"
    ),
    "serial.tsv": CLEAN.replace("1998-02-02", "35828").replace("1998-02-13", "1998-02-13 00:00:00"),
    "commas.csv": as_spreadsheet(CELLS, ","),
    "semicolons.csv": "sep=;\n" + as_spreadsheet(CELLS, ";"),
    "quoted.tsv": as_spreadsheet(CELLS, "\t"),
    "all-quoted.tsv": as_spreadsheet(CELLS, "\t", quoting=csv.QUOTE_ALL),
    "swapped.csv": as_spreadsheet([[*row[::-1], "x"] for row in CELLS], ","),
    "lines.jsonl": "\n\n".join(json.dumps(dict(zip(CELLS[0], r, strict=True))) for r in CELLS[1:]),
}


def test_a_clean_file(tmp_path):
    rows = read(tmp_path, {"clean.tsv": CLEAN})
    assert texts(rows) == [('"Yes," he said.', "«\u00a0Oui\u00a0»"), ("A, b; c", "Été")]
    assert [row[1].isoformat()[:16] for row in rows] == ["1998-02-02T10:00", "1998-02-13T10:00"]
    assert texts(read(tmp_path, {"clean.tsv": CLEAN}, ("fr", "en")))[1] == ("Été", "A, b; c")


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(name, tmp_path):
    assert read(tmp_path, {name: VARIANTS[name]}) == read(tmp_path, {"clean.tsv": CLEAN})


@pytest.mark.parametrize(
    "sources",
    [['"Whole."', "Plain"], ['"Opens here', "goes on", 'and closes."'], ['"Never closed', "x"]],
)
def test_quotation_marks_in_a_plain_tsv_are_text(sources, tmp_path):
    content = "en\tfr\n" + "".join(f"{source}\tx\n" for source in sources)
    assert [source for source, _ in texts(read(tmp_path, {"a.tsv": content}))] == sources


def test_excel_wraps_the_cells_of_a_tsv_that_hold_commas(tmp_path):
    content = 'en\tfr\n"Yes, sir."\t"Oui, monsieur."\nNo.\tNon.\n"Hear, hear!"\tBravo!\n'
    assert texts(read(tmp_path, {"a.txt": content}))[0] == ("Yes, sir.", "Oui, monsieur.")


TEXT = st.text('ab ",;\t\n|é', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=5), st.sampled_from(",;"))
def test_any_text_survives_csv(pairs, separator):
    with tempfile.TemporaryDirectory() as folder:
        content = as_spreadsheet([("en", "fr"), *pairs], separator)
        assert texts(read(folder, {"a.csv": content})) == pairs


def test_aligned_files_go_by_their_names_or_else_their_order(tmp_path):
    french = gzip.compress(b"un\n\ndeux\n\n")
    expected = [("one", "un"), ("two", "deux")]
    assert texts(read(tmp_path, {"a.fr.gz": french, "a.en": "one\n\ntwo"})) == expected
    assert texts(read(tmp_path, {"src.txt": "one\ntwo\n", "tgt.txt": "un\ndeux\n"})) == expected


def test_a_day_without_times_is_spread_and_given_times_are_kept(tmp_path):
    rows = read(tmp_path, {"a.csv": "date,en,fr\n1998-02-02,a,b\n,a,b\n,a,b\n"})
    assert [row[1].hour for row in rows] == [10, 13, 16]
    assert len({row[0] for row in rows}) == 3
    content = "id,date,time,en,fr\nx,1998-02-02,11:55 PM,a,b\ny,1998-02-03,00:00,a,b\n"
    rows = read(tmp_path, {"a.csv": content})
    assert [(row[0], row[1].strftime("%d %H:%M")) for row in rows] == [
        ("x", "02 23:55"),
        ("y", "03 00:00"),
    ]


def test_a_later_date_settles_the_order_of_day_and_month(tmp_path):
    rows = read(tmp_path, {"a.csv": "date,en,fr\n03/02/1998,a,b\n13/02/1998,a,b\n"})
    assert [row[1].month for row in rows] == [2, 2]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.tsv": ""}, "a.tsv: the file is empty"),
        ({"a.tsv": "en\tfr\n"}, "a.tsv: no sentence pairs"),
        ({"a.tsv": "Title\nen\tde\na\tb\n"}, "line 2: no columns en and fr, .* among: en, de"),
        ({"a.tsv": "en-CA\ten-US\tfr\n"}, "line 1: the columns en-CA and en-US"),
        ({"a.tsv": "en\tfr\na\tb\nc"}, "line 3: 1 columns, and the header has 2"),
        ({"a.csv": "en,fr\nYes, sir,Oui\n"}, "line 2: 3 columns"),
        ({"a.csv": 'en,fr\na,b\nc,"cut'}, "line 3: a quoted cell is broken"),
        ({"a.tsv": "en\tfr\na\tb\nc\tété\n".encode("latin-1")}, "line 3: not UTF-8"),
        ({"a.tsv": CLEAN.encode("utf-16")}, "line 1: not UTF-8"),
        ({"a.tsv.gz": gzip.compress(CLEAN.encode())[:-9]}, "cut off"),
        ({"a.tsv": "en\tfr\n" + "x" * 1_000_001}, "line 2: over 1,000,000 characters"),
        ({"a.csv": "date,en,fr\n03/02/1998,a,b\n"}, "line 2: '03/02/1998' may be day first"),
        ({"a.csv": "date,en,fr\n13/02/1998,a,b\n02/14/1998,a,b\n"}, "line 3: .* another order"),
        ({"a.csv": "time,en,fr\n14:05,a,b\n"}, "line 2: '14:05' is not a date"),
        ({"a.jsonl": '{"en": "a", "fr": "b"}\n{"en": "a", "f'}, "line 2: not JSON"),
        ({"a.jsonl": '{"en": "\\ud800", "fr": "b"}'}, "line 1: not JSON text"),
        ({"a.jsonl": '{"en": "a"}'}, "line 1: no columns en and fr"),
        ({"a.json": "[\n{}]"}, "line 1: a JSON array"),
        ({"a.en": "a\nb\nc\n", "a.fr": "a\n"}, "a.en has 3 lines, and .*a.fr has 1"),
        ({"a.en": "a\n", "a.de": "a\n"}, "are en and de, not en-fr"),
        ({"a.en": "a\n"}, "needs its translation"),
    ],
)
def test_a_fault_is_named_with_its_place(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files)


@pytest.mark.parametrize("text", ["en-fr", "EN-FR", "en_CA-fr_CA", "en-CA-fr-CA", "en-CA:fra"])
def test_a_pair_may_name_regions(text):
    assert parse_pair(text) == ("en", "fr")
