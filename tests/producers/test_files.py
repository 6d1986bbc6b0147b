import csv
import gzip
import io
import json
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from producers.errors import InputError
from producers.files import read_rows
from producers.languages import language, parse_pair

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


def workbook(sheets):
    """An .xlsx file with only the parts that readers need."""
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def link(name, kind, target):
        return f'<Relationship Id="{name}" Type="{office}/{kind}" Target="{target}"/>'

    def row(number, values):
        text, figure = '<c r="{}" t="inlineStr"><is><t>{}</t></is></c>', '<c r="{}"><v>{}</v></c>'
        cells = (
            (text if isinstance(value, str) else figure).format(f"{column}{number}", value)
            for column, value in zip("BCDE", values, strict=False)
        )
        return f'<row r="{number}">{"".join(cells)}</row>'

    names, links, parts = "", "", {}
    for n, (name, rows) in enumerate(sheets.items(), 1):
        names += f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>'
        links += link(f"r{n}", "worksheet", f"worksheets/{n}.xml")
        body = "".join(row(*numbered) for numbered in enumerate(rows, 1))
        parts[f"xl/worksheets/{n}.xml"] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
    book = link("r", "officeDocument", "xl/workbook.xml")
    parts["_rels/.rels"] = f"<Relationships>{book}</Relationships>"
    parts["xl/workbook.xml"] = f'<workbook xmlns:r="{office}"><sheets>{names}</sheets></workbook>'
    parts["xl/_rels/workbook.xml.rels"] = f"<Relationships>{links}</Relationships>"
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def subtitles(*cues):
    return "".join(
        f"{n}\n00:00:{start:02},000 --> 00:00:{end:02},000\n{text}\n\n"
        for n, (start, end, text) in enumerate(cues, 1)
    )


CELLS = [line.split("\t") for line in CLEAN.splitlines()]
VARIANTS = {
    "windows-1252.tsv": CLEAN.encode("cp1252"),
    "unicode-text.txt": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "unmarked-utf-16.tsv": CLEAN.encode("utf-16-be"),
    "year-first.tsv": CLEAN.replace("1998-", "98-"),
    "short-years.tsv": CLEAN.replace("1998-02-02", "02.02.98").replace("1998-02-13", "13.02.98"),
    "book.xlsx": workbook({"Notes": [["Read me"]], "Pairs": [[], ["Title"], *CELLS]}),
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


@pytest.mark.parametrize(
    "names",
    [
        "en_talk.txt fr_talk.txt",
        "talk-English.txt talk-Français.txt",
        "talkEN.txt talkFR.txt",
        "talk.en-GB.txt talk.fr-CA.txt",
        "talk.fr-en.en talk.fr-en.fr",
        "talk.txt talk.fr.txt",
        "train.src train.tgt",
        "en/talk.txt fr/talk.txt",
        "report_english.txt rapport_en_francais.txt",
    ],
)
def test_names_say_which_file_is_the_source(names, tmp_path):
    english, french = names.split()
    for name in (english, french):
        (tmp_path / name).parent.mkdir(exist_ok=True)
    for files in ({english: "one", french: "un"}, {french: "un", english: "one"}):
        assert texts(read(tmp_path, files)) == [("one", "un")]


def test_a_word_in_a_name_is_not_a_language(tmp_path):
    files = {"online_guide.txt": "one", "guide_en_ligne.txt": "un"}
    assert texts(read(tmp_path, files)) == [("one", "un")]


@pytest.mark.parametrize(
    "table",
    [
        "Source (EN),Target (FR)|a,b",
        "Source (fr-CA),Target (en-US)|b,a",
        "text_en,text_fr,notes_fr|a,b,x",
        "EnglishText,FrenchText|a,b",
        "Texte en français,Texte en anglais|b,a",
        "Texte de départ,Texte d'arrivée|a,b",
        "English (Canada) text,Canadian French|a,b",
        "title_en,title_fr,url_en|a,b,x",
        "Source segment,Target segment,Source id|a,b,x",
        "Source,Cible|a,b",
        "Version française,Version anglaise|b,a",
        "Original,Traduction|a,b",
        "source,target,original|a,b,en",
        "source,target,original_text|a,b,x",
        "Texte original,Traduction|a,b",
        "source,reference|a,b",
        "Reference,Source,French|x,a,b",
        "Reference,Source,Translation|x,a,b",
        "Source,English,Translation|x,a,b",
        "Source,Source text,Target|x,a,b",
        "source,target,Source language,Target language|b,a,French,en-CA",
        "source,target,lang|x,x,de|a,b,fr",
    ],
)
def test_columns_are_found_by_what_their_names_say(table, tmp_path):
    assert texts(read(tmp_path, {"a.csv": table.replace("|", "\n")})) == [("a", "b")]


def test_id_is_indonesian_only_where_no_other_column_is(tmp_path):
    files = {"a.csv": "en,id\na,b\n", "b.csv": "id,en,Indonesian\n7,a,b\n"}
    rows = read(tmp_path, files, ("en", "id"))
    assert texts(rows) == [("a", "b")] * 2 and rows[1][0] == "7"


def test_tables_without_a_header_are_source_then_target(tmp_path, caplog):
    files = {"1.txt": "No\tNon\nYes\tOui\n", "2.txt": "English\tanglais\n", "3.csv": "a, b;c\n"}
    expected = [("No", "Non"), ("Yes", "Oui"), ("English", "anglais"), ("a, b", "c")]
    assert texts(read(tmp_path, files)) == expected
    assert caplog.text.count("no header, so the first column is read as en") == 3


@pytest.mark.parametrize(
    ("code", "text", "encoding"),
    [
        ("ru", "Заседание закрыто.", "cp1251"),
        ("pl", "Posiedzenie zostało zamknięte.", "cp1250"),
        ("ja", "会議は終了しました。", "cp932"),
        ("fr", "Jusque-là.", "cp1252"),
        ("fr", "La séance est levée à l’heure prévue.", "mac_roman"),
    ],
)
def test_a_code_page_is_found_however_late_it_shows(code, text, encoding, tmp_path):
    content = f"en\t{code}\n" + "a\tb\n" * 20_000 + f"Closed.\t{text}\n"
    assert read(tmp_path, {"a.tsv": content.encode(encoding)}, ("en", code))[-1][3] == text


def test_every_sheet_with_a_header_is_read(tmp_path, caplog):
    sheets = {
        "A": [["id", "date", "en", "fr"], [7, 35828, "Ten", 10]],
        "Notes": [["x", "y"]],
        "B": [[], ["fr", "en"], ["b", "a"]],
    }
    (path := tmp_path / "a.xlsx").write_bytes(workbook(sheets))
    first, second = read_rows([path], ("en", "fr"))
    assert (first.id, first.time.day, *first[2:4]) == ("7", 2, "Ten", "10")
    assert (*second[2:4], second.line) == ("a", "b", 3)
    assert "sheet Notes: left out" in caplog.text


def test_subtitles_are_paired_by_their_times(tmp_path, caplog):
    english = (1, 2, "[music]"), (3, 4, "<i>Hello\nthere.</i>"), (5, 6, "Go"), (7, 8, "home.")
    french = (3, 4, "{\\an8}Bonjour."), (5, 8, "Rentre.")
    files = {"a.fr.srt": subtitles(*french), "a.en.srt": subtitles(*english)}
    assert texts(read(tmp_path, files)) == [("Hello there.", "Bonjour."), ("Go home.", "Rentre.")]
    assert "left out: 1" in caplog.text


@pytest.mark.parametrize(
    ("spelled", "moment"),
    [
        ("le 1er aout 1998", "1998-08-01T10:00+00:00"),
        ("mar. 3 févr. 1998 à 14 h 05", "1998-02-03T14:05+00:00"),
        ("1998-02-03 9 h", "1998-02-03T09:00+00:00"),
        ("3. Februar 1998, 14:05 Uhr", "1998-02-03T14:05+00:00"),
        ("3 de febrero de 1998", "1998-02-03T10:00+00:00"),
        ("98/2/3 14:05", "1998-02-03T14:05+00:00"),
        ("13/02/24", "2024-02-13T10:00+00:00"),
        ("1998-02-03 14:05 UTC-5", "1998-02-03T14:05-05:00"),
        ("3 février 1998 14h05 (UTC−03:30)", "1998-02-03T14:05-03:30"),
        ("Tue Feb 03 1998 14:05:00 GMT+0100 (Central European Time)", "1998-02-03T14:05+01:00"),
    ],
)
def test_dates_as_people_write_them(spelled, moment, tmp_path):
    (row,) = read(tmp_path, {"a.tsv": f"date\ten\tfr\n{spelled}\ta\tb\n"})
    assert row[1].isoformat(timespec="minutes") == moment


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
        ({"a.tsv": "en\tfr\na\tété\n".encode() + b"c\tcaf\xe9\n"}, "line 3: not UTF-8"),
        ({"a.csv": "Source (DE),Target (EN)\na,b\n"}, "line 1: no columns en and fr"),
        ({"a.csv": "Title\nGerman,Spanish\na,b\n"}, "line 2: no columns en and fr"),
        ({"a.csv": "Key,French\nOpen,Ouvrir\n"}, "line 1: no columns en and fr"),
        ({"a.csv": "Reference,Source,German\nA-1,a,b\n"}, "no columns en and fr"),
        ({"a.csv": "Source,Original,Translation\nHansard,a,b\n"}, "Source and Original"),
        ({"a.csv": "Source,Target,French\na,b,c\n"}, "Target and French could each"),
        ({"a.csv": "title_en,title_fr,body_en,body_fr\n"}, "title_en and body_en"),
        ({"a.tsv": "A-1\tAgreed.\nA-2\tThanks.\n"}, "no columns en and fr"),
        ({"a.txt": "a\tb\tc\n", "b.txt": "d\te\tf\n"}, "no columns en and fr"),
        ({"a.csv": "source,target,src_lang,tgt_lang\na,b,de,en\n"}, "holds de to en, and not"),
        ({"a.csv": "source,target,locale\na,b,es_MX\n"}, "holds es, and not en-fr"),
        ({"a.jsonl": '{"source": "a", "target": "b", "pair": "en-de"}'}, "holds en to de"),
        ({"a.csv": "date,en,fr\n24-02-03,a,b\n24-02-04,a,b\n"}, "day first or year first"),
        ({"a.csv": "date,en,fr\n24/02/03,a,b\n24/02/04,a,b\n"}, "day first or year first"),
        ({"a.csv": "date,en,fr\nfévrier 1998,a,b\n"}, "is not a date"),
        ({"a.csv": "date,en,fr\n31/02/1998,a,b\n"}, "is not a date"),
        ({"a.csv": "date,en,fr\n3 février 1998 14:05 CST,a,b\n"}, "is not a date"),
        ({"a.docx": workbook({})}, "a.docx: this is a word processor's document"),
        ({"a.csv": b"%PDF-1.7\n"}, "this is a PDF document"),
        ({"a.txt": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"}, "of type image/png"),
        ({"a.en.vtt": "WEBVTT\n", "a.fr.vtt": "WEBVTT\n"}, "subtitles in a format other"),
        ({"a.xlsx": "en,fr\n"}, "can't be read as a spreadsheet"),
        ({"a.srt": subtitles((1, 2, "a"))}, "need their translation"),
        (
            {"a.srt": subtitles((1, 2, "a")), "b.srt": subtitles((5, 6, "b"))},
            "differ in their times",
        ),
        ({"a.srt": "Hello", "b.srt": "Salut"}, "not SRT subtitles"),
        ({"a.en": "a\n", "b.en": "a\n"}, "are en and en"),
        ({"de_a.txt": "a\n", "en_a.txt": "a\n"}, "are de and en"),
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
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_a_fault_is_named_with_its_place(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files)


@pytest.mark.parametrize("text", ["en-fr", "EN-FR", "en_CA-fr_CA", "en-CA-fr-CA", "en-CA:fra"])
def test_a_pair_may_name_regions(text):
    assert parse_pair(text) == ("en", "fr")


def test_any_language_is_known_by_its_three_letters_and_its_names():
    labels = "hun", "heb", "nor", "Čeština", "हिन्दी", "romana", "tl", "Germany"
    assert list(map(language, labels)) == ["hu", "he", "no", "cs", "hi", "ro", "tl", "germany"]
