import pytest

from producers.errors import InputError
from producers.terms import read_terms

BARE = "ice storm\tverglas|tempête de verglas\nbill | draft law\tprojet de loi\n"
TBX_2 = """<martif><text><body><termEntry>
<langSet xml:lang="EN-CA"><tig><term>ice storm</term></tig></langSet>
<langSet xml:lang="fr"><tig><term>tempête de verglas</term></tig>
<tig><term>orage</term>
<termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></tig>
<ntig><termGrp><term>verglas</term>
<termNote type="administrativeStatus">preferredTerm-admn-sts</termNote></termGrp></ntig></langSet>
</termEntry><termEntry>
<langSet xml:lang="en"><tig><term>bill</term></tig></langSet>
<langSet xml:lang="en"><tig><term>draft <hi>law</hi></term></tig></langSet>
<langSet xml:lang="fr"><tig><term>projet de loi</term></tig></langSet></termEntry>
<termEntry><langSet xml:lang="en"><tig><term>whip</term></tig></langSet></termEntry>
</body></text></martif>"""
TBX_3 = (
    TBX_2.replace("<martif", '<tbx xmlns="urn:iso:std:iso:30042:ed-2"')
    .replace("martif", "tbx")
    .replace("termEntry", "conceptEntry")
    .replace("langSet", "langSec")
    .replace("<tig", "<termSec")
    .replace("</tig", "</termSec")
)
FILES = {
    "bare.tsv": BARE,
    "pasted.tsv": BARE.replace("ice storm", "ice\u00a0storm"),
    "bare.csv": BARE.replace("\t", ";"),
    "quoted.tsv": '"' + BARE.replace("\t", '"\t"').replace("\n", '"\n"')[:-1],
    "header.tsv": "\ufeffEN-ca\tFrench\n" + BARE + "whip\t\n",
    "headings.csv": "Term,French\n" + BARE.replace("\t", ","),
    "glossary.txt": "# Glossary\n" + BARE.replace("\n", "\tA comment\n"),
    "repeated.csv": "fr,note,en\nverglas,,ice storm\nprojet de loi,x,bill|draft law\n"
    "tempête de verglas,,ice storm\nverglas,,ice storm\n",
    "two.tbx": TBX_2,
    "three.tbx": TBX_3,
}


def read(folder, name, content):
    (folder / name).write_text(content, "utf-8")
    return read_terms(folder / name, ("en", "fr"))


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_terms(name, tmp_path):
    assert read(tmp_path, name, FILES[name]) == [
        (("ice storm",), ("verglas", "tempête de verglas")),
        (("bill", "draft law"), ("projet de loi",)),
    ]


@pytest.mark.parametrize("header", ["", "Source term\tTarget term\n"])
def test_a_term_may_be_its_own_translation(header, tmp_path):
    assert read(tmp_path, "a.tsv", header + "Hansard\tHansard\n") == [(("Hansard",), ("Hansard",))]


def test_a_language_may_be_the_first_term(tmp_path):
    assert read(tmp_path, "a.tsv", "English\tanglais\n") == [(("English",), ("anglais",))]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "", "no terms"),
        ("a.tsv", "en\tde\nbill\tGesetz\n", "line 1: no columns en and fr, .* en, de"),
        ("a.tsv", "French\tTerm\nverglas\tice storm\n", "line 1: no columns en and fr"),
        ("a.csv", "a,b\nbill, private,projet\n", "line 2: 3 columns"),
        ("a.tsv", "a\tb\nice storm verglas\n", "line 2: 1 columns"),
        ("a.tbx", TBX_2.replace('"fr"', '"de"'), "holds EN-CA, de, en, and not en-fr"),
    ],
)
def test_a_fault_is_named(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)
