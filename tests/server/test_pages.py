"""The translator's and the reviewer's pages, in real Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from keepup.run import access_keys
from keepup.run.folder import Run
from keepup.server.app import PAGES
from tests.server.servers import pairs_sent, sent
from tests.support.commands import PATIENCE, keepup

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("pages in a browser")]
SOURCE, OUTPUT = "the red house wants work", "le rouge maison veut travail"
FIXED = "<img src=x onerror=alert(1)> l’œuvre\u202f! 😀"


@pytest.fixture
def visit(require, client, folder):
    """Signs in with a new key. Fails on a script's error, and on a request that goes elsewhere."""
    require(not shutil.which("chromium") and "Chromium is missing")
    expect.set_options(timeout=250 * PATIENCE)
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def open_page(role, **options):
            key = access_keys.add([Run(folder, {})], f"the {role}", role)
            page = browser.new_page(**options)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda r: "//127.0.0.1:" in r.url or faults.append(r.url))
            page.on("dialog", lambda dialog: dialog.accept())
            page.goto(client.address)
            for typed in "wrong", key:
                page.get_by_label("Your key").fill(typed)
                page.keyboard.press("Enter")
                if typed != key:
                    expect(page.get_by_role("alert")).to_be_visible()
            return page

        yield open_page
    assert faults == []


def paste(page, text):
    page.get_by_label("Paste a text").fill(text)
    page.get_by_role("button", name="Translate").click()
    return page.get_by_label("Translation 1")


def test_no_typed_text_is_lost_and_a_sentence_is_saved_once(visit, folder):
    page = visit("translator")
    first, status = paste(page, f"{SOURCE}.\n\n  {SOURCE}.\n"), page.get_by_role("status")
    expect(first).to_have_value(re.compile(OUTPUT))
    first.fill("le rouge")
    expect(page.locator(".completion").first).to_contain_text("maison")
    first.fill("typo")
    page.reload()
    page.get_by_role("link", name="Dashboard").click()
    page.go_back()
    expect(first).to_have_value("typo")

    page.route("**/v1/edits", lambda route: route.abort())
    first.press("Enter")
    expect(status).to_contain_text("Not saved. Your text is kept")
    held = []
    page.route("**/v1/edits", lambda route: held.append(route))
    with page.expect_request("**/v1/edits"):
        page.get_by_role("button", name="Confirm").first.dblclick()
    first.fill(FIXED)  # while the save is slow
    held[0].continue_()
    expect(status).to_have_text("Sentence 1 is saved.")
    expect(first).to_have_value(FIXED)
    expect(first).to_be_focused()
    page.unroute("**/v1/edits")
    first.press("Enter")
    expect(page.get_by_label("Translation 2")).to_have_value(FIXED)
    expect(page.locator(".matches").last).to_contain_text("100 %")
    assert len({event["id"] for event in sent(folder)}) == 1 and len(sent(folder)) == 2
    assert OUTPUT in sent(folder)[1]["shown"] and page.evaluate("document.images.length") == 0

    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.path().read_text() == f"{FIXED}\n\n  {FIXED}\n"
    page.get_by_role("link", name="My corrections").click()
    expect(page.locator(".row")).to_have_count(1)
    page.get_by_role("button", name="Take back").click()
    expect(status).to_have_text("Taken back.")
    assert page.get_by_role("link", name="Keys").count() == 0


def test_a_document_on_a_phone_in_french(visit):
    page = visit("reader", locale="fr-CA", viewport={"width": 375, "height": 700})
    file = {"name": "a.html", "mimeType": "text/html", "buffer": f"<p>{SOURCE}</p>".encode()}
    page.get_by_label("déposez un document").set_input_files(file)
    expect(page.get_by_label("Traduction 1")).to_have_value(OUTPUT)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    with page.expect_download() as download:
        page.get_by_role("button", name="Télécharger").click()
    assert download.value.path().read_text() == f"<p>{OUTPUT}</p>"
    page.get_by_role("button", name="Déconnecter").click()
    expect(page.get_by_label("Votre clé")).to_be_visible()


def test_an_admin_keeps_the_memory_the_glossary_the_versions_and_the_keys(visit, folder):
    keepup("configure", "--run", folder, "--strategy", "hybrid")
    page = visit("admin")
    status = page.get_by_role("status")

    def press(name, role="button"):
        page.get_by_role(role, name=name, exact=True).first.click()

    press("Memory", "link")
    page.get_by_text("Import a file").click()
    file = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"en,fr\nred storm,orage rouge\n"}
    page.get_by_label("TMX").set_input_files(file)
    press("Import")
    expect(status).to_contain_text("Imported 1")
    page.get_by_label("Text", exact=True).fill("STORM")
    press("Search")
    expect(page.locator(".row")).to_have_count(1)
    page.get_by_label("Translation").fill("verglas rouge")
    press("Save")
    expect(status).to_have_text("Saved.")
    assert pairs_sent(folder) == [("red storm", "verglas rouge")]
    press("Erase")
    expect(status).to_contain_text("no longer served")

    press("Glossary", "link")
    page.get_by_label("Term").fill("a/b")
    press("Add")
    expect(page.locator(".row")).to_contain_text("a/b → a/b")
    press("Remove")
    expect(status).to_contain_text("has 0 terms")
    press("Versions", "link")
    press("Roll back to this")
    expect(page.locator("main")).to_contain_text("Version 1, which is serving")
    press("Authors", "link")
    expect(page.get_by_role("heading", name="Authors")).to_be_visible()
    press("Keys", "link")
    page.get_by_label("Name").fill("desk 2")
    press("Make a key")
    expect(page.locator("pre")).to_have_text(re.compile("[0-9a-f]{48}"))
    page.locator(".row", has_text="desk 2").get_by_role("button").click()
    expect(status).to_have_text("Revoked.")


def test_another_port_of_this_host_cant_borrow_the_cookie(visit, client, start, folder):
    page, other_site = visit("admin"), start()
    expect(page.get_by_label("Paste a text")).to_be_visible()
    page.goto(f"{other_site.address}/languages")
    with page.expect_request("**/v1/edits"):
        page.evaluate(
            """address => fetch(address, {
                method: "POST", mode: "no-cors", credentials: "include",
                body: '{"edits": [{"source": "a", "target": "b"}]}',
            }).catch(() => null)""",
            f"{client.address}/v1/edits",
        )
    assert sent(folder) == []


def test_every_phrase_has_its_french():
    french = PAGES["french.js"].read_text()
    code = "".join(file.read_text() for name, file in PAGES.items() if name.endswith(".js"))
    phrases = re.findall(r'\b(?:t|button|form|field)\("([^"]+)"', code)
    assert len(phrases) > 60 and [each for each in phrases if f'"{each}":' not in french] == []
