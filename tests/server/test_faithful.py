"""What a translator gets from t5-small over HTTP. The sentences are model-written."""

import json
import shutil
import subprocess
from itertools import count
from pathlib import Path

import deepl
import pytest

from keepup.run.folder import Run
from streams.segments import Retract, as_entry
from tests.server.servers import app_on
from tests.support.commands import keepup

_IDS = count()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A run whose memory has an old habit."""
    folder = tmp_path_factory.mktemp("faithful")
    habit = ["The workers voted.\tLes travailleurs ont voté."]
    habit += [f"We met {n} workers.\tNous avons rencontré {n} travailleurs." for n in range(2, 250)]
    (folder / "memory.tsv").write_text("\n".join(["en\tfr", *habit]), "utf-8")
    options = ["--pair", "en-fr", "--model", "google-t5/t5-small", "--set", "device=cpu"]
    keepup("import", folder / "memory.tsv", "--run", folder / "run", *options)
    with app_on(folder / "run") as client:
        yield folder / "run", client
    shutil.rmtree(folder)  # 240 MB


@pytest.fixture
def desk(served):
    """What a test teaches with `correct` is gone after it."""
    run, client = served
    ids = []
    client.correct = lambda source, target: ids.append(client.teach(source, target, id=next(_IDS)))
    yield client
    client.put("/v1/glossary", json={"terms": []}).raise_for_status()
    with Run(run, {}).log() as log:
        log.append("segments", [as_entry(Retract(type="retract", id=name)) for name in ids])


def details(desk, text, **more):
    answer = desk.post("/v1/translate", json={"texts": [text], **more}).raise_for_status().json()
    return answer["translations"][0], answer["details"][0]


@pytest.mark.parametrize(
    ("edit", "change", "stale", "kept"),
    [
        (("The city will raise bus fares.", "La ville haussera les tarifs d'autocar."),
         ("raise", "cut"), "hauss", "autocar"),
        (("The permit costs 40 dollars a year.", "L'autorisation coûte 40 dollars par an."),
         ("40", "90"), "40", "autorisation"),
        (("The ferry leaves at 7 p.m. on Sundays.", "Le bac part à 19 h le dimanche."),
         ("p.m.", "a.m."), "19", "bac"),
        (("The trail is 5 miles long.", "La piste fait 8 km de long."),
         ("5", "12"), "km", "piste"),
    ],
)  # fmt: skip
def test_a_correction_lends_its_wording_but_not_what_differs(desk, edit, change, stale, kept):
    desk.correct(*edit)
    output, found = details(desk, edit[0].replace(*change))
    assert stale not in output and kept in output
    assert (found["matches"][0]["source"], found["matches"][0]["target"]) == edit


def test_a_term_that_was_corrected_twice_overrules_an_old_habit(desk):
    asked = "The minister thanked the workers for their patience."
    assert "travailleurs" in desk.translate(asked)[0]
    desk.correct("Many workers lost their jobs.", "Beaucoup d'ouvriers ont perdu leur emploi.")
    desk.correct("The plant needs more workers.", "L'usine a besoin de plus d'ouvriers.")
    for source in asked, "Are the workers safe?", "We trust the workers of this town.":
        (output,) = desk.translate(source)
        assert "ouvriers" in output
        desk.correct(source, output)  # which only confirms it


def test_an_import_has_no_say_in_a_sentence_that_shares_only_little_words(served):
    asked = "The ice storm is over.\nThe report by [1] is long.\nWe are out of paper.\n"
    frozen = keepup("translate", "--pair", "en-fr", "--model", "google-t5/t5-small", stdin=asked)
    assert keepup("translate", "--run", served[0], stdin=asked) == frozen


def test_a_corrected_paragraph_comes_back_sentence_by_sentence(desk):
    sources = "The hearing is on Sept. 9.", "Bring the keys to the clerk before noon."
    targets = "L'audience a lieu le 9 sept. prochain.", "Remettez les clefs au greffe avant midi."
    desk.correct(" ".join(sources), " ".join(targets))
    assert desk.translate(*sources) == list(targets)


def test_protected_text_and_capitals(desk):
    dose, page, shout, sign = desk.translate(
        "Take 75 µg if you are ≥ 65.", " Page {0} of {1} 🎉\t", "THE DOOR IS CLOSED.", "€"
    )
    assert "75 µg" in dose and "≥ 65" in dose
    assert page in (" Page {0} de {1} 🎉\t", " Page {0} sur {1} 🎉\t")
    assert (shout, sign) == ("LA PORTE EST FERMÉE.", "€")


def test_the_glossary_is_obeyed_from_each_change_on(desk):
    asked = "The report on the Blue Box is long."
    terms = [{"source": "report", "target": "étude"}, {"source": "Blue Box"}]
    assert desk.put("/v1/glossary", json={"terms": terms}).json() == {"terms": 2}
    output, found = details(desk, asked)
    assert output.startswith(("L'étude", "L’étude")) and "Blue Box" in output
    assert [term["target"] for term in found["terms"]] == ["étude", "Blue Box"]
    desk.correct("A report.", "Un rapport.")
    output, found = details(desk, "A report.")
    assert (output, found["warnings"][0]["kind"]) == ("Un rapport.", "term")
    assert [desk.delete("/v1/glossary/report").status_code for _ in range(2)] == [200, 404]
    assert "rapport" in desk.translate(asked)[0]


def test_a_glossary_file_is_obeyed_by_translate(served, tmp_path):
    (tmp_path / "terms.csv").write_text("en;fr\ntruck;fourgon\n")
    command = ["translate", "--run", served[0], "--glossary", tmp_path / "terms.csv"]
    assert "fourgons" in keepup(*command, stdin="The trucks are in the yard.\n")


def test_a_translation_goes_on_from_what_was_typed(desk):
    output, _ = details(desk, "The meeting is cancelled.", prefixes=["La renc"])
    assert output.startswith("La rencontre") and "annulée" in output


def test_a_deepl_clients_glossary_holds_only_where_it_is_named(desk):
    client, text = deepl.DeepLClient("any", server_url=desk.address), "The report is long."
    terms = client.create_glossary("mine", "EN", "FR", {"report": "étude"})
    for glossary in terms, None:
        done = client.translate_text(text, source_lang="EN", target_lang="FR", glossary=glossary)
        assert ("étude" in done.text) == bool(glossary)


def test_weblate_saves_its_forms_and_gets_suggestions(served, require, tmp_path):
    """Its real forms and machinery. It is GPL, and has an environment of its own."""
    python = Path(__file__).parents[2] / ".services/weblate/bin/python"
    require(not python.exists() and "Weblate is missing; `.ci/weblate` installs it")
    with app_on(served[0], token="sesame") as client:
        asked = client.address, "sesame", "The report by [X14X] is long."
        command = python, Path(__file__).with_name("as_weblate.py"), *asked
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)
    assert answers["LibreTranslate"] == answers["ModernMT"] == "Le rapport de [X14X] est long."
    assert "étude" in answers["with a glossary"] and answers["glossaries"] == 1
