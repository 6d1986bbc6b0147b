"""The live page and the report, in real Chromium."""

import json
import re
import shutil
from contextlib import closing
from functools import partial
from itertools import product

import pytest
from playwright.sync_api import expect, sync_playwright

from dashboards import panels
from dashboards.alerts import ALERTS
from dashboards.page import answers, report
from streams.evaluations import now
from tests.dashboards import samples
from tests.dashboards.holding import hold_halfway
from tests.support import toy
from tests.support.commands import PATIENCE, keepup, status

pytestmark = pytest.mark.xdist_group("dashboard in a browser")


@pytest.fixture(scope="module")
def browser(require):
    require(not shutil.which("chromium") and "Chromium is missing")
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Fails on any error in the console, and on any request for something from elsewhere."""
    pages, faults = [], []

    def open_page(address, **options):
        own = address.partition("/dashboard")[0]
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(1000 * PATIENCE)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def card(page, title):
    return page.locator("article").filter(has=page.get_by_role("heading", name=title, exact=True))


def check_text_stays_text(page):
    for title in ("Recent sentences", "Set aside", "Decisions"):
        expect(card(page, title)).to_contain_text(samples.SCRIPT)
    expect(card(page, "Terms")).to_contain_text(samples.TERM)
    bleu = card(page, "BLEU")
    bleu.scroll_into_view_if_needed()
    bleu.locator(".subplot.xy2 .point").last.hover(force=True)
    expect(bleu.locator(".hoverlayer")).to_contain_text("reconfigured: </script><script>")
    assert page.evaluate("[window.broken, document.images.length]") == [None, 0]


def test_the_page_follows_a_replay_to_its_end(visit, started, toy_options, tmp_path):
    file = toy.write(tmp_path / "stream.tsv", toy.pairs(80))
    options = ["--strategy", "stages", "--stage", 20, "--set", "dashboard.port=0", *toy_options]
    run = tmp_path / "run"
    hold = partial(hold_halfway, tmp_path / "go on")
    process, address = started("replay", file, "--run", run, *options, before=hold)
    page = visit(address)
    learned = card(page, "Sentences learned").locator(".value")
    expect(learned).to_have_text("40")
    expect(page.get_by_role("status")).to_contain_text("Live")
    expect(card(page, "Lag").locator(".value")).to_have_text("40")
    (tmp_path / "go on").touch()
    expect(learned).to_have_text("80")
    expect(page.locator("#notices")).to_contain_text(f"keepup dashboard --run {run}")
    expect(card(page, "Gain per stage").locator(".point")).to_have_count(4)
    assert process.wait().code == 0
    gain = f"{status(run)['scores']['gain']:+.2f}".replace("-", "−")
    expect(card(page, "Gain over frozen").locator(".value")).to_have_text(gain)


def test_every_panel_is_drawn_on_a_phone_in_the_dark(started, visit, real_run):
    """In this order, the page closes before its server ends."""
    _, address = started("dashboard", "--run", real_run, "--port", 0)
    page = visit(address, viewport={"width": 375, "height": 700}, color_scheme="dark")
    check_text_stays_text(page)
    choices = {"test": "old", "term": samples.TERM}
    wanted = [
        panel.title_for(choices[panel.each]) if panel.each else panel.title
        for section in panels.SECTIONS
        for panel in section.panels
    ]
    shown = page.locator("h3").all_text_contents()
    assert [title for title in wanted if title not in shown] in ([], ["Largest losses"])
    assert page.locator(".plot").count() == page.locator(".plot:has(.trace)").count() == 15
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(14, 17, 22)"
    page.get_by_text("Light / dark").click()
    assert page.evaluate(background) == "rgb(245, 246, 248)"
    page.get_by_label("Horizontal axis").select_option("Time")
    expect(card(page, "BLEU")).to_contain_text("1998")


def test_a_report_stands_alone_and_compares_runs(visit, real_run, tmp_path):
    other = shutil.copytree(real_run, tmp_path / "other")
    keepup("report", real_run, other, "--out", tmp_path / "report.html")
    page = visit((tmp_path / "report.html").as_uri(), offline=True)
    expect(card(page, "Runs").locator("tr")).to_have_count(3)
    expect(card(page, "Gain so far").locator(".trace")).to_have_count(2)
    page.get_by_role("button", name="other").click()
    check_text_stays_text(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.path().read_bytes() == (tmp_path / "report.csv").read_bytes()


def test_both_sweeps_are_drawn(visit, tmp_path):
    shared = {"conditions": {}, "pair": "en-fr", "signatures": {}}
    for rate, epochs in product((1e-5, 1e-4, 1e-3), (1, 2)):
        gains = [epochs * (1 - rate * 2000) * stage / 5 for stage in range(1, 6)]
        sets = {"Dynamic, after update": [90 - rate * 2e4, 20], "news": [20 - epochs, 20]}
        cells = {
            "stages": {"epochs": epochs, "gains": gains, "chrf_gains": gains, "tests": {}},
            "online": {"optimizer": ("sgd", "adam")[epochs - 1], "singles": rate}
            | {"points": [{"samples": 10**power, "sets": sets} for power in range(4)]},
        }
        for kind, cell in cells.items():
            (tmp_path / kind).mkdir(exist_ok=True)
            content = json.dumps(shared | cell | {"learning_rate": rate})
            (tmp_path / kind / f"{rate}x{epochs}.json").write_text(content)
    for kind in cells:
        keepup("sweep", "--out", tmp_path / kind)
    page = visit((tmp_path / "stages" / "report.html").as_uri())
    expect(card(page, "Median gain").locator(".heatmap-label")).to_have_count(6)
    expect(card(page, "Median gain")).to_contain_text("−1.20")
    expect(card(page, "Best cells").locator("path.box")).to_have_count(6)
    page = visit((tmp_path / "online" / "report.html").as_uri())
    expect(card(page, "best@1: news").locator(".xtick")).to_have_text(["1", "10", "100", "1,000"])
    expect(card(page, "best@1,000: at the end").locator(".bars .point")).to_have_count(6)


def test_a_manager_reads_it_in_french_and_opens_a_term(started, visit, real_run, tmp_path):
    _, address = started("dashboard", "--run", real_run, "--port", 0)
    keepup("report", real_run, "--out", tmp_path / "report.html")
    for place in address, (tmp_path / "report.html").as_uri():
        page = visit(place, locale="fr-CA")
        expect(page.locator("#verdict")).to_contain_text(re.compile("Sur 300 .* mots en moins"))
        expect(page.get_by_role("status")).not_to_contain_text("En direct")
        expect(card(page, "Gain sur le modèle figé").locator(".value")).to_contain_text(",")
        found = card(page, "Termes repérés")
        found.get_by_role("searchbox").fill("VERGLAS")
        expect(found.get_by_role("row")).to_have_count(2)
        found.get_by_role("button", name="storm").press("Enter")
        expect(page.get_by_role("dialog").locator("dl", has_text="storm")).to_have_count(5)
        page.keyboard.press("Escape")
        card(page, "Termes").get_by_role("button", name=samples.TERM).click()
        expect(page.get_by_role("dialog")).to_contain_text("Position 280")
        page.get_by_role("button", name="Fermer").click()
        page.get_by_role("button", name="English").click()
        expect(page.locator("#verdict")).to_contain_text("fewer words than with the frozen")


def test_runs_that_went_wrong_say_so_and_the_reader_keeps_her_place(visit, stream, tmp_path):
    later = [samples.scored(at, time=now()) for at in range(200, 240)]
    stream.publish(*map(samples.scored, range(200)), *later, samples.decision(9, "rolled_back"))
    with closing(samples.Stream(tmp_path / "log", tmp_path / "db")) as worse:
        worse.publish(*(samples.scored(at, output="x y z d e") for at in range(600)))
        document = answers.document({"undone": stream.results, "worse": worse.results})
    (tmp_path / "a.html").write_text(report.standalone_page(document), "utf-8")
    page = visit((tmp_path / "a.html").as_uri())
    for notice in "undone: Rolled back", "worse: Quality has fallen", "on different texts":
        expect(page.locator("#notices")).to_contain_text(notice)
    expect(page.locator("#verdict")).to_contain_text("200% more words")
    for name, tone in ("worse", "value bad"), ("undone", "value"):
        page.get_by_role("button", name=name).click()
        expect(page.locator("#verdict")).to_contain_text("Something needs attention.")
        expect(card(page, "Gain over frozen").locator(".value")).to_have_class(re.compile(tone))
        expect(page.locator(".value.good", has_text=re.compile("[+−]"))).to_have_count(0)
    page.get_by_text("Light / dark").click()
    page.reload()
    expect(page.locator("#name")).to_have_text("undone")
    expect(page.locator("html")).to_have_class("dark")
    page.get_by_label("Horizontal axis").select_option("Time")
    dates = ["1998-02-02", "1998-02-02", f"{now():%Y-%m-%d}"]  # the middle point is of 1998 too
    expect(card(page, "BLEU").locator(".xtick")).to_have_text(dates)


def phrases():
    """All that the page says of a run in its own words. A bare score's name needs no French."""
    every = [p for s in [*panels.SECTIONS, panels.COMPARISON] for p in s.panels]
    said = [s.title for s in [*panels.SECTIONS, panels.COMPARISON]]
    for panel in [*every, panels.FOUND_TERMS]:
        said += [panel.title, panel.note, panel.caption, panel.lacking, panel.x, *panel.series]
        if panel.kind == "table":
            said += re.findall(r"""(?:AS "|SELECT ')([^"']+)""", panel.query)
    said += [*panels.VERDICTS.values(), *(k.replace("_", " ") for k in panels.DECISION_COLOURS)]
    said += [text for alert in ALERTS for text in (alert.title, alert.summary)]
    for name in ("charts.js", "page.js"):
        said += re.findall(r'\bt\("([^"]+)"', report.ASSETS[name].read_text())
    return [each for each in dict.fromkeys(said) if each not in ("", *samples.METRICS)]


def test_every_phrase_has_its_french():
    french = report.ASSETS["french.js"].read_text()
    assert len(phrases()) > 150
    assert [each for each in phrases() if f'"{each}":' not in french] == []
