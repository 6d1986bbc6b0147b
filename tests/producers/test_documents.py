"""Each format, with a translator that writes in capitals. The documents are model-written."""

import re
import shutil
import subprocess
import zipfile

import pytest
from lxml import etree

from producers import documents
from producers.cat.files import cat_units, confirmed_units
from producers.errors import InputError

PAIR = "en", "fr"
HEADER = 'msgid ""\nmsgstr ""\n"Language: fr\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n"Plural-Forms: nplurals=2; plural=n>1;\\n"\n\n'
XLIFF = '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0" xmlns:mq="MQXliff"><file original="a" datatype="x" source-language="en" target-language="fr"><body>{}</body></file></xliff>'
WORD = '<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><w:body>{}</w:body></w:document>'


def shout(text):
    return re.sub(r"<[^>]*>|&\w+;|%\w|(\w)", lambda m: m[0].upper() if m[1] else m[0], text)


def translated(path, translate=shout):
    pieces = documents.pieces_of(path, PAIR)
    assert documents.translated(path, PAIR, [None] * len(pieces)) == path.read_bytes()
    out = path.with_stem("out")
    out.write_bytes(documents.translated(path, PAIR, [translate(p.text) for p in pieces]))
    return out


def saved(path, text):
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.txt", "\ufeff  Title\n\nA line that\nwraps.\nnext\n12\n", "\ufeff  TITLE\n\nA LINE THAT WRAPS.\nNEXT\n12\n"),
        (
            "a.srt",
            "1\n00:00:01,000 --> 00:00:02,000\n<i>Go\nhome</i>\n\n2\n00:00:03,000 --> 00:00:04,000\n- Yes\n- No\n",
            "1\n00:00:01,000 --> 00:00:02,000\n<i>GO HOME</i>\n\n2\n00:00:03,000 --> 00:00:04,000\n- YES\n- NO\n",
        ),
        (
            "a.md",
            "---\nid: x\n---\n# a #\n\n> - one\n>   two\n\n```\ncode\n```\n\n| a | a \\| b |\n|-|-|\n| c | 1 |\n\n<p>in</p>\n\n[r]: http://x.example\n",
            "---\nid: x\n---\n# A #\n\n> - ONE TWO\n\n```\ncode\n```\n\n| A | A \\| B |\n|-|-|\n| C | 1 |\n\n<p>IN</p>\n\n[r]: http://x.example\n",
        ),
        (
            "a.html",
            "<!doctype html>\n<html lang=en><title>a</title><script>b<c</script>\n<p> d &amp; <b>e</b><img alt='f'>\n<div translate=no><div>g</div>h</div><!-- i --><li>j",
            "<!doctype html>\n<html lang=fr><title>A</title><script>b<c</script>\n<p> D &amp; <b>E</b><img alt='F'>\n<div translate=no><div>g</div>h</div><!-- i --><li>J",
        ),
        (
            "a.po",
            HEADER + '#: a.c:1\n#, c-format\nmsgid "a %s"\nmsgid_plural ""\n"b %s"\nmsgstr[0] ""\nmsgstr[1] ""\n\nmsgid "c"\nmsgstr ""\n"d"\n\nmsgctxt "m"\nmsgid "\\"e\\"\\n"\nmsgstr ""\n\n#~ msgid "f"\n#~ msgstr ""\n',
            HEADER + '#: a.c:1\n#, fuzzy, c-format\nmsgid "a %s"\nmsgid_plural ""\n"b %s"\nmsgstr[0] "A %s"\nmsgstr[1] "B %s"\n\nmsgid "c"\nmsgstr ""\n"d"\n\n#, fuzzy\nmsgctxt "m"\nmsgid "\\"e\\"\\n"\nmsgstr "\\"E\\"\\n"\n\n#~ msgid "f"\n#~ msgstr ""\n',
        ),
    ],
)  # fmt: skip
def test_only_the_prose_changes(name, before, after, newline, tmp_path, require):
    out = translated(saved(tmp_path / name, before.replace("\n", newline)))
    assert out.read_bytes().decode() == after.replace("\n", newline)
    if name == "a.po" and newline != "\r":  # which gettext does not read
        require(not shutil.which("msgfmt") and "gettext is missing")
        subprocess.run(
            ["msgfmt", "--check-format", "--use-fuzzy", "-o", tmp_path / "mo", out], check=True
        )


def test_xliff_gets_drafts_and_keeps_what_people_did(tmp_path):
    marks = '<mrk mtype="seg" mid="1">h</mrk> <mrk mtype="seg" mid="2">i</mrk>'
    units = f"""
        <trans-unit id="1"><source>a <bpt id="1">b</bpt>c<ept id="1">/b</ept> <x id="9"/> &amp;</source></trans-unit>
        <trans-unit id="2"><source>d</source><target state="translated">d</target></trans-unit>
        <trans-unit id="3"><source>e</source><target state="new">begun</target></trans-unit>
        <trans-unit id="4" translate="no"><source>f</source></trans-unit>
        <trans-unit id="5" mq:status="NotStarted"><source>g</source><target>g</target></trans-unit>
        <trans-unit id="6" mq:status="NotStarted" mq:locked="locked"><source>g</source></trans-unit>
        <trans-unit id="7"><source>h i</source><seg-source>{marks}</seg-source>
            <sdl:seg-defs><sdl:seg id="1"/><sdl:seg id="2" locked="true"/></sdl:seg-defs></trans-unit>"""
    out = translated(saved(tmp_path / "a.xlf", XLIFF.format(units)))
    targets = [unit.target for unit in cat_units(out, PAIR)]
    assert targets == ['A C <x id="1"/> &', "d", "begun", "G", "", "H", ""]
    assert '<bpt id="1">b</bpt>C<ept id="1">/b</ept> <x id="9"/> &amp;</target>' in out.read_text()
    assert [unit.target for unit in confirmed_units(out, PAIR)] == ["d"]
    assert documents.pieces_of(out, PAIR) == []


def test_a_source_keeps_the_control_characters_that_trados_writes(tmp_path):
    unit = '<trans-unit id="1"><source>e&#x1E;mail</source></trans-unit>'
    out = translated(saved(tmp_path / "a.sdlxliff", XLIFF.format(unit))).read_text()
    assert "<source>e&#x1E;mail</source>" in out and ">E-MAIL</target>" in out


@pytest.mark.parametrize(
    "typed", ["x", "</g1>x<g1><g1>y", '<g2>x<g1></g2><x id="1"/><x id="1"/><b>']
)
def test_each_inline_element_comes_back_once_whatever_is_typed(typed, tmp_path):
    unit = '<unit id="1"><segment><source><pc id="1">a <pc id="2">b</pc></pc><ph id="3"/></source></segment></unit>'
    text = f'<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"><file id="f">{unit}</file></xliff>'
    out = translated(saved(tmp_path / "a.xliff", text), lambda _: typed)
    root = etree.parse(out).getroot()
    assert sorted(root.xpath("//*[local-name() = 'target']//@id")) == ["1", "2", "3"]
    assert root.get("trgLang") == "fr" and not list(confirmed_units(out, PAIR))


def test_a_word_document_keeps_its_formats_links_and_fields(tmp_path):
    def run(content, style=""):
        return f"<w:r><w:rPr>{style}</w:rPr>{content}</w:r>"

    def text(words, style=""):
        return run(f'<w:t xml:space="preserve">{words}</w:t>', style)

    begin, middle, end = (
        run(f'<w:fldChar w:fldCharType="{k}"/>') for k in ("begin", "separate", "end")
    )
    field = begin + run("<w:instrText>PAGE</w:instrText>") + middle + text("iv") + end
    paragraph = (
        f'<w:pPr><w:jc w:val="right"/></w:pPr>{text("A long sen")}<w:proofErr w:type="spellStart"/>'
        f'<w:bookmarkStart w:id="0" w:name="b"/>{text("tence, ", "<w:noProof/>")}{text("bold", "<w:b/>")}'
        f'<w:bookmarkEnd w:id="0"/><w:hyperlink w:anchor="b">{text(" link ")}</w:hyperlink>{field}'
    )
    with zipfile.ZipFile(path := tmp_path / "a.docx", "w") as archive:
        archive.writestr("word/document.xml", WORD.format(f"<w:p>{paragraph}</w:p>"))
        archive.writestr("word/media/a.png", b"picture")
    (piece,) = documents.pieces_of(path, PAIR)
    assert piece.text == 'A long sentence, <g1>bold</g1><g2> link </g2><x id="1"/>'
    with zipfile.ZipFile(translated(path)) as archive:
        assert archive.read("word/media/a.png") == b"picture"
        root = etree.fromstring(archive.read("word/document.xml"))
    assert "".join(root.itertext()) == "A LONG SENTENCE, BOLD LINK PAGEiv"
    paths = "//w:r[w:rPr/w:b]/w:t/text()", "//w:hyperlink//text()", "//w:p/*[1]/w:jc/@*"
    assert [root.xpath(each, namespaces=root.nsmap) for each in paths] == [
        ["BOLD"],
        [" LINK "],
        ["right"],
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.pdf", "%PDF", "not a document that we translate"),
        ("a.docx", "text", "not a Word document"),
        ("a.xlf", "<tmx/>", "not XLIFF"),
        ("a.xlf", XLIFF.format("<trans-unit/>").replace('"fr"', '"de"'), "holds en to de"),
        ("a.xlf", '<!DOCTYPE x [<!ENTITY e "f">]><xliff>&e;</xliff>', "never expanded"),
    ],
)
def test_a_refusal_names_its_cause(name, text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        documents.pieces_of(saved(tmp_path / name, text), PAIR)
