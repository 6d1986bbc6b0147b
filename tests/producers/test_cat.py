import gzip
import io
import sqlite3
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from producers.cat.files import confirmed_units
from producers.cat.tmx import as_tmx
from producers.errors import InputError
from producers.files import read_rows
from producers.languages import language
from tests.support.commands import keepup, outputs

PAIR = ("en", "fr")
SHARED = Path("/work/shared/data")
SDL = 'xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0"'


def tu(source, target, attributes="", tags=PAIR):
    sides = zip(tags, (source, target), strict=True)
    variants = "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in sides)
    return f"<tu {attributes}>{variants}</tu>\n"


def tmx(*units):
    return f'<tmx version="1.4"><header srclang="en"/><body>\n{"".join(units)}</body></tmx>'


def unit(source, target, attributes='id="1"', state=""):
    sides = f"<source>{source}</source><target {state}>{target}</target>"
    return f"<trans-unit {attributes}>{sides}</trans-unit>\n"


def xliff(*units, languages='source-language="en-CA" target-language="fr-CA"'):
    spaces = f'xmlns="urn:oasis:names:tc:xliff:document:1.2" {SDL} xmlns:mq="MQXliff"'
    spaces += ' xmlns:m="http://www.memsource.com/mxlf/2.0"'
    body = f"<body><group>\n{''.join(units)}</group></body>"
    return f'<xliff version="1.2" {spaces}><file original="a" {languages}>{body}</file></xliff>'


def xliff2(body):
    root = 'xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="fr"'
    return f'<xliff {root}><file id="f"><unit id="u">{body}</unit></file></xliff>'


def trados(*segments):
    """Each is an id, a source, a target and a status."""
    sources, targets = (
        " ".join(
            f'<mrk mtype="seg" mid="{s[0].replace(" ", "_x0020_")}">{s[side]}</mrk>'
            for s in segments
        )
        for side in (1, 2)
    )
    states = "".join(f'<sdl:seg id="{s[0]}" conf="{s[3]}"/>' for s in segments)
    return xliff(
        f'<trans-unit id="g"><source>All</source><seg-source><g id="1">{sources}</g></seg-source>'
        f"<target>{targets}</target><sdl:seg-defs>{states}</sdl:seg-defs></trans-unit>"
    )


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("skeleton.xml", "<a/>")
        archive.writestr("document.mqxliff", content)
    return buffer.getvalue()


def saved(folder, content, name="a.xml"):
    path = Path(folder) / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(content, name="a.xml", pair=PAIR):
    with tempfile.TemporaryDirectory() as folder:
        return [row[2:4] for row in read_rows([saved(folder, content, name)], pair)]


ONE = ("A &amp; B", "Cœur\u202f! 🙂")
CLEAN = tmx(tu(*ONE))
VARIANTS = {
    "utf-16.tmx": ('<?xml version="1.0" encoding="UTF-16"?>' + CLEAN).encode("utf-16"),
    "utf-16-undeclared.tmx": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16-resaved.tmx": ('<?xml version="1.0" encoding="UTF-8"?>' + CLEAN).encode("utf-16"),
    "utf-8-resaved.tmx": '\ufeff<?xml version="1.0" encoding="UTF-16"?>' + CLEAN,
    "latin-1.tmx": ('<?xml version="1.0" encoding="ISO-8859-1"?>' + CLEAN).encode(
        "latin-1", "xmlcharrefreplace"
    ),
    "windows.TMX": "\ufeff" + CLEAN.replace("><", ">\r\n<"),
    "utf-16-control.tmx": CLEAN.replace("A &", "A\x0b&").encode("utf-16"),
    "blank-line-first.tmx": '\n<?xml version="1.0"?>' + CLEAN,
    "renamed.txt": '<?xml version="1.0"?>' + CLEAN,
    "undeclared-prefix.tmx": tmx(tu(*ONE, 'shop:job="7"')),
    "odd-namespace.tmx": CLEAN.replace("<tmx ", '<tmx xmlns:v="Our shop: v 2" '),
    "gettext.xlf": xliff(unit("a", "b", 'restype="x-gettext-domain-header"'), unit(*ONE)),
    "gettext.tmx": tmx(tu("Project-Id-Version: a", "Project-Id-Version: b"), tu(*ONE)),
    "gzip.tmx.gz": gzip.compress(CLEAN.encode()),
    "doctype.tmx": '<!DOCTYPE tmx SYSTEM "tmx14.dtd">' + CLEAN,
    "version-1.1.tmx": CLEAN.replace("xml:lang", "lang"),
    "namespace.tmx": CLEAN.replace("<tmx ", '<tmx xmlns="http://www.lisa.org/tmx14" '),
    "regions.tmx": tmx(tu(*ONE, tags=("EN_ca", "fr-Latn-CA"))),
    "target-first.tmx": tmx(tu(*ONE[::-1], tags=("fr", "en"))),
    "more-languages.tmx": tmx(tu("a", "b", tags=("en", "de")), tu(*ONE), tu("", "b")),
    "indented.tmx": tmx(tu("\n  A\n  &amp; B\n", ONE[1])),
    "plain.xlf": xliff(unit(*ONE), unit("b", "", 'id="2"'), unit("c", "d", 'translate="no"')),
    "no-target-language.xlf": xliff(unit(*ONE), languages='source-language="en"'),
    "reversed.xliff": xliff(unit(*ONE[::-1])).replace("en-CA", "fr").replace("fr-CA", "en"),
    "suggestions.xlf": xliff(
        unit(*ONE).replace("<source", "<alt-trans><target>x</target></alt-trans><source")
    ),
    "two.xlf.gz": gzip.compress(
        xliff2("<segment><source>{}</source><target>{}</target></segment>".format(*ONE)).encode()
    ),
    "trados.sdlxliff": trados(("1", *ONE, "Translated")),
    "memoq.mqxlz": zipped(xliff(unit(*ONE, 'id="1" mq:status="ManuallyConfirmed"'))),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_tools_save_it_reads_like_the_clean_one(name):
    assert read(VARIANTS[name], name) == [("A & B", "Cœur\u202f! 🙂")]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ('a <bpt i="1">&lt;a t="<sub>tip</sub>"></bpt>b<ept i="1">&lt;/a></ept>.', "a b."),
        ("<hi>a <hi>b</hi></hi>c<!-- note -->d<?page 2?>e", "a bcde"),
        ('Super<g id="1">script</g> <bx/>and<ex/>s', "Superscript ands"),
        ('<mrk mtype="x-sdl-deleted">old </mrk><mrk mtype="x-sdl-added">new</mrk> one', "new one"),
        ('the <mrk mq:tctype="del">old</mrk> one', "the one"),
        ("&lt;f0>Save&lt;/f0> it&lt;br/>now", "Save it now"),
        ('<![CDATA[<p>See <a href="x">this</a>.</p><p>Go<br>on</p>]]>', "See this. Go on"),
        ("Press &lt;Enter> if a &lt; b > c,  twice", "Press <Enter> if a < b > c,  twice"),
        ("non&#x1E;stop hy&#31;phen&#xB;line", "non-stop hyphen line"),
        ("non\x1estop\x0bline\0\0", "non-stop line"),
        ("Bravo &#xD83D;&#xDE00;&#55357;&#56832; half&#xD83D;way", "Bravo 😀😀 half way"),
    ],
)
def test_inline_tags_are_not_text(markup, text):
    assert read(xliff(unit(markup, "x"))) == [(text, "x")]


@pytest.mark.parametrize(
    ("sides", "texts"),
    [
        (
            ('<x id="A"/> of <x id="B"/>', '<x id="B"/> dont <x id="A"/>'),
            ('<x id="1"/> of <x id="2"/>', '<x id="2"/> dont <x id="1"/>'),
        ),
        (
            ("a<ph>&lt;br></ph>b<ph>&lt;br></ph>c", "d<ph>&lt;br></ph>e<ph/>"),
            ('a<x id="1"/>b<x id="2"/>c', 'd<x id="1"/>e<x id="3"/>'),
        ),
        (
            ('Hi <x id="n" equiv-text="{{name}}"/>', '<x id="n"/>, salut'),
            ("Hi {{name}}", "{{name}}, salut"),
        ),
        (('<ph x="1">%1$s</ph> files', "<ph>{0}</ph> fichiers"), ("%1$s files", "{0} fichiers")),
        (('<ph>&lt;mq:rxt val="%d" /></ph> a', "<ph>{\\pict}</ph> b"), ("%d a", '<x id="2"/> b')),
        (("Save&lt;x7/>", "&lt;x7/>Garder"), ('Save<x id="1"/>', '<x id="1"/>Garder')),
    ],
)
def test_placeholders_are_kept_on_both_sides(sides, texts):
    only_tags = '<x id="1"/>', '<x id="1"/>'
    assert read(xliff(unit(*sides), unit(*only_tags))) == read(tmx(tu(*sides))) == [texts]


def test_xliff_2_keeps_a_variable_apart_from_its_placeholder():
    sides = '<source>a <ph id="1" dataRef="d"/></source><target>b <ph id="1" dataRef="d"/></target>'
    content = f'<originalData><data id="d">%s</data></originalData><segment>{sides}</segment>'
    assert read(xliff2(content)) == [("a %s", "b %s")]


def test_words_typed_beside_the_segments_make_a_draft(caplog):
    sound = trados(("1", "Save.", "Save.", "Translated"))
    with pytest.raises(InputError, match="no confirmed translations"):
        read(sound.replace("<target>", "<target><g>Enregistrez.</g>"))
    numbered = sound.replace("<target>", "<target>1. ").replace("<seg-source>", "<seg-source>1. ")
    assert read(numbered) == [("Save.", "Save.")]


def test_units_in_other_languages_are_counted(caplog):
    other = f'<file source-language="en" target-language="en">{unit("c", "d") * 2}</file></xliff>'
    assert read(xliff(unit("a", "b")).replace("</xliff>", other)) == [("a", "b")]
    assert "units in en to en are left out: 2" in caplog.text
    assert read(tmx(tu("a", "b"), tu("c", "d", tags=("en", "en")))) == [("a", "b")]
    assert "units that lack en or fr are left out: 1" in caplog.text


def test_many_lesser_errors_hide_neither_units_nor_a_cut(tmp_path):
    content = tmx(tu("a", "b", 'shop:job="7"') * 1000)
    assert len(read(content)) == 1000
    with pytest.raises(InputError, match="not well-formed"):
        read(content[:-20])


def test_another_code_for_the_same_language_is_the_pairs():
    assert read(tmx(tu("a", "b", tags=("eng", "nb-NO"))), pair=("en", "no")) == [("a", "b")]


PO = r"""msgid ""
msgstr "Language: fr_CA\nContent-Type: text/plain; charset=ISO-8859-1\n"
"Plural-Forms: nplurals=2; plural=(n > 1);\n"

msgctxt "menu"
msgid "Close "
"\"%s\""
msgstr "Fermé « %s »\n"

#, fuzzy
msgid "Open"
msgstr "Ouvert"

msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d fichier"
msgstr[1] "%d fichiers"

msgid "Quit"
msgstr ""

#~ msgid "Old"
#~ msgstr "Vieux"
""".encode("latin-1")


def test_a_po_file_gives_its_finished_messages(caplog):
    pairs = [('Close "%s"', "Fermé « %s »"), ("%d file", "%d fichier"), ("%d files", "%d fichiers")]
    assert read(PO, "a.po") == read(gzip.compress(PO), "a.po.gz") == pairs
    assert "left out: 1" in caplog.text
    assert read(PO, "a.po", ("fr", "en")) == [pair[::-1] for pair in pairs]


def test_a_trados_memory_is_read_with_its_authors_and_times(tmp_path, caplog):
    def segment(*parts):
        tag = "<Tag><Type>{}</Type><AlignmentAnchor>{}</AlignmentAnchor></Tag>"
        inner = (
            f"<Text><Value>{part}</Value></Text>" if isinstance(part, str) else tag.format(*part)
            for part in parts
        )
        return f"<Segment><Elements>{''.join(inner)}</Elements></Segment>"

    source = segment(
        ("Start", 1), "Page", ("End", 0), " ", ("Standalone", 2), " &amp; on&#x1E;line"
    )
    target = segment(("Standalone", 2), " en ligne")
    with closing(sqlite3.connect(path := tmp_path / "a #1.sdltm")) as database, database:
        database.executescript(
            "CREATE TABLE translation_memories(id, source_language, target_language);"
            "INSERT INTO translation_memories VALUES (1, 'en-CA', 'fr-CA');"
            "CREATE TABLE translation_units(id, translation_memory_id, source_segment,"
            " target_segment, creation_date, creation_user, change_date, change_user)"
        )
        database.executemany(
            "INSERT INTO translation_units VALUES (?, 1, ?, ?, '2009-01-01', 'ann', ?, 'bo')",
            [(1, source, target, "2010-05-04 23:06:13"), (2, "<Segment>", target, "")],
        )
    (row,) = read_rows([path], PAIR)
    assert row[2:4] == ('Page <x id="1"/> & on-line', '<x id="1"/> en ligne')
    assert (row.time, row.author) == (datetime(2010, 5, 4, 23, 6, 13, tzinfo=UTC), "bo")
    assert "left out: 1" in caplog.text
    assert next(read_rows([path], ("fr", "en"))).source == row.target


def test_phrase_spells_its_tags_in_braces():
    units = unit("{1>a&lt;1} {2} b", "x", 'm:confirmed="2"'), unit("{0} files", "x")
    assert read(xliff(*units)) == [('a <x id="1"/> b', "x"), ("{0} files", "x")]


def test_xliff_2_is_read_by_segment():
    content = xliff2(
        '<originalData><data id="d">&lt;b></data></originalData>'
        '<segment state="final"><source><pc id="1">A.</pc></source><target>Un.</target></segment>'
        "<ignorable><source>-</source><target>-</target></ignorable>"
        '<segment state="initial"><source>B.</source><target>Draft.</target></segment>'
        '<segment><source><sc id="2"/>C.<ec startRef="2"/></source><target>Deux.</target></segment>'
    )
    assert read(content) == [("A.", "Un."), ("C.", "Deux.")]


def test_drafts_are_left_out_and_counted(caplog):
    drafts = [
        unit("a", "b", state='state="needs-review-translation"'),
        unit("a", "b", state='state-qualifier="mt-suggestion"'),
        unit("a", "b", 'approved="no"'),
        unit("a", "b", 'mq:status="MachineTranslated"'),
        unit("a", "b", 'm:confirmed="0"'),
        unit("Only copied from here.", "Only copied from here."),
    ]
    kept = unit("Ottawa", "Ottawa"), unit("c", "d", 'approved="yes"', 'state="new"')
    assert read(xliff(*drafts, *kept)) == [("Ottawa", "Ottawa"), ("c", "d")]
    assert "left out: 6" in caplog.text


def test_memories_that_share_tuids_do_not_revise_each_other(tmp_path):
    dated = tmx(tu("a", "b", 'tuid="1" creationdate="20090504T230613Z"'), tu("c", "d", 'tuid="2"'))
    files = saved(tmp_path, dated), saved(tmp_path, tmx(tu("e", "f", 'tuid="1"')), "b.tmx")
    rows = list(read_rows(files, PAIR))
    assert len({row.id for row in rows}) == 3
    assert [row.time for row in rows] == [datetime(2009, 5, 4, 23, 6, 13, tzinfo=UTC), None, None]


def test_a_watched_unit_keeps_its_id_while_it_and_its_neighbours_change(tmp_path):
    def units(content):
        found = confirmed_units(saved(tmp_path, content), PAIR)
        return [(one.key, one.source, one.target) for one in found]

    assert units(trados(("1", "A", "", ""))) == []
    (first,) = units(trados(("1 a", "A", "a", "Draft"), ("1 b", "B", "b", "Translated")))
    later = units(trados(("1 a", "A", "a", "Translated"), ("1 b", "B2", "c", "ApprovedSignOff")))
    assert first[1:] == ("B", "b")
    assert later[1] == (first[0], "B2", "c") and later[0][0] != first[0]

    before = units(tmx(tu("A", "a"), tu("A", "b")))
    after = units(tmx(tu("New", "n"), tu("A", "c"), tu("A", "b")))
    assert [one[0] for one in after[1:]] == [one[0] for one in before]
    assert len({one[0] for one in after}) == 3


def test_the_author_is_whoever_last_changed_the_translation(tmp_path):
    def authors(content, name="a.xml"):
        return [row.author for row in read_rows([saved(tmp_path, content, name)], PAIR)]

    users = 'creationid="ann" changeid="bo"', 'creationid="ann"', ""
    assert authors(tmx(*(tu("a", "b", user) for user in users))) == ["bo", "ann", ""]
    assert authors(xliff(unit("a", "b", 'mq:lastchanginguser="bo"'))) == ["bo"]
    values = '<sdl:value key="last_modified_by">bo</sdl:value>'
    values += '<sdl:value key="created_by">ann</sdl:value>'
    studio = trados(("1", "A", "a", "Translated")).replace('d"/>', f'd">{values}</sdl:seg>')
    assert authors(studio) == ["bo"]
    assert authors("en,fr,Author\na,b,bo\n", "a.csv") == ["bo"]
    moment = datetime(1998, 2, 13, tzinfo=UTC)
    exported = [("1", moment, "a", "b", "Zoé"), ("2", moment, "a", "b", None)]
    assert authors(b"".join(as_tmx(exported, PAIR))) == ["Zoé", ""]


def test_a_file_that_cannot_be_opened_is_not_called_malformed(tmp_path):
    with pytest.raises(FileNotFoundError):
        list(confirmed_units(tmp_path / "a.tmx", PAIR))


@pytest.mark.parametrize("content", [CLEAN, trados(("1", "A", "a", "Translated"))])
def test_a_half_written_file_is_refused_wherever_it_stops(content, tmp_path):
    for end in range(len(data := content.encode())):
        with pytest.raises(InputError, match="not well-formed"):
            list(confirmed_units(saved(tmp_path, data[:end]), PAIR))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tmx", "", "line 1: not well-formed XML"),
        ("a.tmx", tmx(), "a.tmx: no translations"),
        ("a.xlf", xliff(unit("a", "")), "a.xlf: no translations"),
        ("a.xlf", trados(("1", "A", "a", "Draft")), "no confirmed translations; .*: 1"),
        ("a.tmx", tmx(tu("a", "b"), tu("a & b", "c")), "line 3: not well-formed XML"),
        ("a.tmx", tmx(tu("a", "b"), tu("a&nbsp;b", "c")), "line 3: .*nbsp"),
        ("a.tmx", '<!DOCTYPE tmx SYSTEM "x.dtd">' + tmx(tu("&nbsp;", "c")), "line 2: &nbsp;"),
        ("a.tmx", tmx(tu("a", "été")).encode("latin-1"), "line 2: not well-formed XML"),
        ("a.tmx", tmx(tu("a", "b", tags=("en-US", "de-DE"))), "holds de-DE, en-US, and not en-fr"),
        ("a.xlf", xliff(unit("a", "b")).replace("fr-CA", "de"), "en-CA to de, and not en-fr"),
        (
            "a.tmx",
            tmx(tu("a", "b"), tu("a & b", "c")).replace("\n", ""),
            "line 1: .* column 1\\d\\d",
        ),
        ("a.tmx", tmx(tu("<a/>" * 500_000, "b")), "line 2: one element would take over 64 MB"),
        ("a.tmx", tmx(tu("a" + "\0" * 512, "b")), "line 2: not well-formed XML"),
        ("a.po", PO.replace(b"fr_CA", b"de"), "holds en to de, and not en-fr"),
        ("a.po", PO + b"Oops", r"not a sound PO file .*line 24"),
        ("a.sdltm", "Not a database. " * 9, "can't be read as a Trados memory"),
        ("a.xml", "<html/>", "<html> is not TMX"),
        ("a.tmx.gz", gzip.compress(CLEAN.encode())[:-9], "cut off"),
        ("a.mqxlz", zipped("x")[:-9], "cut off"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_with_its_place(name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_entities_are_never_expanded_or_fetched(tmp_path):
    secret = saved(tmp_path, "secret", "secret.txt").as_uri()
    definitions = saved(tmp_path, '<!ENTITY e "secret">', "a.dtd").as_uri()
    laughs = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
    for doctype in (
        '[<!ENTITY e "secret">]',
        f'[<!ENTITY e SYSTEM "{secret}">]',
        f'SYSTEM "{definitions}"',
        f'[<!ENTITY % all SYSTEM "{definitions}">%all;]',
        f'[<!ENTITY e0 "ha">{laughs}<!ENTITY e "&e9;">]',
    ):
        with pytest.raises(InputError, match=r"[Ee]ntity|&e;") as refusal:
            read(f"<!DOCTYPE tmx {doctype}>" + tmx(tu("&e;", "b")))
        assert "secret" not in str(refusal.value)


def test_a_banned_character_is_mended_across_the_parsers_chunks(caplog):
    for padding in range(32_768 - 100, 32_768 - 65):
        assert read(tmx(" " * padding, tu("a&#x1E;b", "c"))) == [("a-b", "c")]
        assert read(tmx(" " * padding, tu("&#xD83D;&#xDE00;", "c"))) == [("😀", "c")]
    assert "line 2: &#x1E;" in caplog.text


@pytest.mark.parametrize(
    "filler", [tu("a" * 300, "b" * 300), "<a/>" * 30, "<!---->" * 30 + "text " * 100], ids=len
)
def test_memory_stays_flat(filler, tmp_path):
    script = (
        "import pathlib, re, sys; from producers.files import read_rows\n"
        "print(sum(1 for _ in read_rows([pathlib.Path(sys.argv[1])], ('en', 'fr'))))\n"
        "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    )
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    peaks = []
    for count in (1_000, 20_000):  # both fill the parser's chunks
        path = saved(tmp_path, tmx(filler * count, tu("a", "b")))
        found, peak = subprocess.check_output([sys.executable, "-c", script, path]).split()
        assert int(found) == 1 + count * filler.count("<tu ")
        peaks.append(int(peak))
    assert peaks[1] - peaks[0] < 4_000  # kB


CHARACTERS = st.characters(exclude_categories=["Cs", "Cc", "Cn"]) | st.sampled_from("<>&/b \n\r\t")
TEXT = st.text(CHARACTERS, min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(TEXT, TEXT, TEXT), min_size=1, max_size=4))
def test_any_text_survives_export(units):
    moment = datetime(1998, 2, 13, 14, 5, tzinfo=UTC)
    rows = [(name, moment, source, target) for name, source, target in units]
    with tempfile.TemporaryDirectory() as folder:
        path = saved(folder, b"".join(as_tmx(rows, PAIR)))
        assert [row[:4] for row in read_rows([path], PAIR)] == rows


WORDS = st.lists(st.text("aé&'🙂", min_size=1), min_size=1, max_size=6)
WRAPS = ["{}", "<g>{}</g>", "<bpt>&lt;b></bpt>{}<ept>&lt;/b></ept>", "<it>x</it> {}", "{}<ex/>"]


@given(WORDS, st.data())
def test_any_nesting_of_tags_leaves_the_words(words, data):
    markup = ""
    for word in words:
        inner, outer = (data.draw(st.sampled_from(WRAPS)) for _ in range(2))
        markup = outer.format(f"{markup} {inner.format(escape(word))}")
    for content in (tmx(tu(markup, "x")), xliff(unit(markup, "x"))):
        assert read(content) == [(" ".join(words), "x")]


@given(st.sampled_from(sorted(VARIANTS)), st.integers(0), st.binary(max_size=3))
def test_a_damaged_file_is_read_or_refused(name, place, noise):
    data = VARIANTS[name] if isinstance(VARIANTS[name], bytes) else VARIANTS[name].encode()
    place %= len(data)
    try:
        assert len(read(data[:place] + noise + data[place + 1 :], name)) >= 1
    except InputError as error:
        assert name in str(error)


def test_a_run_on_tmx_exports_what_it_read(toy_options, toy_file, tmp_path):
    rows = list(read_rows([toy_file], PAIR))[:12]
    memory = saved(tmp_path, tmx(*(tu(row.source, row.target) for row in rows)), "a.tmx")
    run, exported = tmp_path / "run", tmp_path / "out.tmx"
    options = ["--strategy", "frozen", "--test", f"memory={memory}", *toy_options]
    keepup("replay", memory, "--run", run, *options)
    keepup("export", "--run", run, "--tmx", exported)
    again = [(row.id, row.source, row.target) for row in read_rows([exported], PAIR)]
    assert again == [(row["id"], row["source"], row["target"]) for row in outputs(run)]
    assert [row[1:] for row in again] == [row[2:4] for row in rows]
    assert len(outputs(run, "--test", "memory")) == 12


@pytest.mark.skipif(not SHARED.exists(), reason="needs real tools' files")
def test_real_tools_files_give_their_counts():
    lines = (SHARED / "cat/expected.tsv").read_text().splitlines()[1:]
    cases = [("cat/" + line).split("\t")[:3] for line in lines]
    for name, tags, count in [*cases, ("tico19/en-fr.tmx", "en,fr", 3071)]:
        rows = read_rows([SHARED / name], tuple(map(language, tags.split(","))))
        if int(count):
            assert len(list(rows)) == int(count), name
        else:
            with pytest.raises(InputError, match="no translations"):
                list(rows)
