import csv
import json
import shutil
from pathlib import Path

import pytest
import sacrebleu

from dashboards.papers import knowles
from keepup.run.settings import given, validated
from tests.support import toy
from tests.support.commands import Process, attempt, keepup, outputs, status, until

pytestmark = pytest.mark.xdist_group("experiments")
SMALL = ["stages=4", "held_out=20", "recent=100", "epilogue=60", "sample=30", "tuning_stages=2"]
SPLITTING = ["--pair", "en-fr", "--stage", 50, *(f"--set=split.{each}" for each in SMALL)]
TINY = ["pieces=60", "batch_tokens=300", "accumulation=1", "warmup=30", "learning_rate=1e-2"]
TINY += ["every=60", "steps=180", "workers=0", "dropout=0", "recency_rate=2e-3"]
TRAINING = ["--pair", "en-fr", "--size", "tiny", *(f"--set=baseline.{each}" for each in TINY)]


def read(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def table(printed, title=None):
    """A printed table's rows, by their first cell."""
    lines = (printed.split(f"{title}\n")[1] if title else printed).split("\n\n")[0].splitlines()
    return {line.split("  ")[0].strip() or line.split()[0]: line.split() for line in lines}


def numbers(report, panel, column):
    with report.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    return [row["value"] for row in rows if (row["panel"], row["column"]) == (panel, column)]


def bleu(translations, references):
    return sacrebleu.corpus_bleu(translations, [references]).score


def translated(pairs, *options):
    return keepup("translate", *options, stdin="\n".join(s for s, _ in pairs)).splitlines()


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Its words change where the stages begin, and every tenth pair is the same."""
    later = toy.OLD | {"house": "orage", "storm": "maison", "red": "vert", "green": "rouge"}
    rows = toy.pairs(1000, toy.OLD) + toy.pairs(260, later, seed=1)
    rows[::10] = [("the vote", "le scrutin")] * 126
    return toy.write(tmp_path_factory.mktemp("papers") / "corpus.tsv", rows)


@pytest.fixture(scope="module")
def split(corpus):
    printed = keepup("split", corpus, "--out", corpus.with_name("split"), *SPLITTING)
    corpus.with_name("printed").write_text(printed)
    return corpus.with_name("split")


def test_a_split_is_in_order_and_holds_out_what_the_paper_does(split):
    def places(name):
        return [int(row["id"].partition("-")[0]) - 1 for row in read(split / f"{name}.jsonl")]

    assert places("stages") == list(range(1000, 1200))
    assert len(places("epilogue")) == 30 and min(places("epilogue")) >= 1200
    for kind, end, left_out in (("initial", 1000, []), ("final", 1200, places("initial-test"))):
        train, dev, test = (places(f"{kind}-{name}") for name in ("train", "dev", "test"))
        assert sorted(train + dev + test + left_out) == list(range(end))
        assert len(dev) == len(test) == 20 and min(dev + test) >= end - 100
    assert places("tuning/stages") == list(range(740, 840))
    assert places("tuning/epilogue") == list(range(840, 900))  # before the initial dev and test
    known = {(row["en"], row["fr"]) for row in read(split / "initial-train.jsonl")}
    repeats = sum((row["en"], row["fr"]) in known for row in read(split / "stages.jsonl"))
    assert repeats >= 20
    assert float(table(split.with_name("printed").read_text())["stages"][-2]) == repeats / 2


def test_a_split_follows_dates_and_its_seed_and_overwrites_nothing(corpus, split, tmp_path):
    def files(folder):
        texts = {f.name: [row["en"] for row in read(f)] for f in folder.glob("*.jsonl")}
        return texts["stages.jsonl"], texts["initial-dev.jsonl"]

    header, *lines = corpus.read_text().splitlines(keepends=True)
    (swapped := tmp_path / "swapped.tsv").write_text("".join([header, *lines[400:], *lines[:400]]))
    keepup("split", swapped, "--out", tmp_path / "a", *SPLITTING, "--set=split.start=1998-02-27")
    keepup("split", corpus, "--out", tmp_path / "b", *SPLITTING, "--set=seed=1")
    assert files(tmp_path / "a") == files(split)
    assert files(tmp_path / "b")[1] != files(split)[1]
    assert "not empty" in attempt("split", corpus, "--out", split, *SPLITTING).refusal()
    ended = attempt("split", corpus, "--out", tmp_path / "c", "--pair", "en-fr")
    assert "1,260 pairs do not hold split.stages = 128" in ended.refusal()


def test_where_opennmt_cannot_be_installed_baseline_says_why(split, tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path), "UV_OFFLINE": "1"}
    command = ["baseline", "final", "--split", split, "--out", tmp_path / "final.pt", *TRAINING]
    ended = attempt(*command, env=env)
    assert ended.code == 2
    assert "can't install OpenNMT-py==3.5.1 on Python 3.11" in ended.err.splitlines()[-1]


def test_a_baseline_resumes_and_is_ready_for_use_and_recency_learns_the_new_words(split):
    command, work = (
        ["baseline", "initial", "--split", split, *TRAINING],
        "initial.en-fr.pt.training",
    )
    first = Process(*command, "--set=baseline.steps=100000")
    until(lambda: (split / work / "reached").exists() or not first.running)
    first.end()
    assert "another baseline.pieces" in attempt(*command, "--set=baseline.pieces=61").refusal()
    ended = attempt(*command)
    assert ended.code == 0 and "Step 80/" not in ended.err, ended.err  # which follows step 60
    assert not (split / work).exists()
    pairs = [(row["en"], row["fr"]) for row in read(split / "initial-test.jsonl")]
    found = translated(pairs, "--model", split / "initial.en-fr.pt", "--pair", "en-fr")
    initial = {name: float(row[3]) for name, row in list(table(ended.out).items())[1:]}
    assert (
        50 < bleu(found, [t for _, t in pairs]) == pytest.approx(initial["initial-test"], abs=0.01)
    )
    assert "exists" in attempt(*command).refusal()
    command[1] = "recency"
    recency = table(keepup(*command, "--stage", 50, "--set=baseline.steps=60"))
    assert float(recency["epilogue"][3]) > initial["epilogue"] + 10


def test_a_sweep_in_parts_gives_a_replays_gains_and_resumes(toy_options, toy_file, tmp_path):
    here, there, run = tmp_path / "here", tmp_path / "there", tmp_path / "run"
    options = [toy_file, *toy_options, "--stage", 30, "--limit", 120]
    command = ["sweep", *options, "--set=sweep.rates=1e-6,1e-3", "--set=sweep.epochs=4", "--out"]
    keepup(*command, here, "--part", "1/2")
    keepup(*command, there, "--part", "2/2")
    assert [file.name for file in there.glob("*.json")] == ["0.001x4.json"]
    assert not list(there.glob("**/*.safetensors"))
    shutil.copy(there / "0.001x4.json", here)
    ended = attempt(*command, here)
    assert ended.code == 0 and "cell" not in ended.err
    assert "0.001x4" in table(ended.out, "Recommended")
    keepup("replay", *options, "--strategy=stages", "--set=stages.learning_rate=1e-3", "--run", run)
    rows = outputs(run)
    gains = []
    for stage in rows[30:60], rows[60:90], rows[90:]:
        ours, frozen, wanted = ([r[key] for r in stage] for key in ("output", "baseline", "target"))
        gains.append(bleu(ours, wanted) - bleu(frozen, wanted))
    maps = [f"{of} gain" for of in ("Minimum", "Median", "Maximum")]
    found = [numbers(here / "report.csv", title, "4 ep.")[1] for title in maps]
    assert found == pytest.approx(sorted(gains)) and found[1] > 0
    assert "another input" in attempt(*command, here, "--limit", 90).refusal()
    assert "write it as K/N" in attempt(*command, here, "--part", "3/2").refusal()


def test_an_online_sweep_keeps_the_scores_before_and_after_an_update_apart(
    toy_options, toy_file, tmp_path
):
    static = toy.write(tmp_path / "static.tsv", toy.pairs(20, seed=5))
    options = [
        toy_file,
        *toy_options,
        "--strategy",
        "online",
        "--limit",
        25,
        f"--test=static={static}",
    ]
    grid = ["adam=1e-9", "sgd=0.3", "adagrad=[]", "rmsprop=[]", "singles=25"]
    keepup("sweep", *options, "--out", tmp_path / "s", *(f"--set=sweep.{each}" for each in grid))
    same = ["--set=online.optimizer=sgd", "--set=online.learning_rate=0.3"]
    keepup("replay", *options, *same, "--run", run := tmp_path / "run")

    def curve(title, column="sgd-0.3"):
        return numbers(tmp_path / "s" / "report.csv", f"best@25: {title}", column)

    pairs, now = toy.pairs(25), status(run)
    after = bleu(translated(pairs, "--run", run), [target for _, target in pairs])
    assert curve("static", "Samples") == [1, 10, 25]
    assert curve("Dynamic, after update")[-1] == pytest.approx(after)
    assert after != curve("Dynamic, before update")[-1] == pytest.approx(now["scores"]["bleu"])
    assert curve("static")[-1] == pytest.approx(now["tests"]["static"]["bleu"])
    assert curve("static", "Frozen")[-1] == pytest.approx(now["tests"]["static"]["baseline_bleu"])
    assert len(set(curve("static", "batch"))) == 3
    still, learning = numbers(tmp_path / "s" / "report.csv", "Every cell", "Single updates")
    frozen = [bleu([row["baseline"]], [row["target"]]) for row in outputs(run)]
    assert learning != still == pytest.approx(sum(frozen) / 25)


def test_the_report_sets_a_run_beside_baselines_and_comet(toy_options, toy_file, tmp_path):
    run, final, report = tmp_path / "run", tmp_path / "final.pt", tmp_path / "r.csv"
    epilogue = toy.write(tmp_path / "e.tsv", toy.pairs(30, seed=7))
    options = ["--strategy", "stages", "--stage", 40, "--limit", 120, "--set=test_every=40"]
    keepup("replay", toy_file, "--run", run, *toy_options, *options, f"--test=epilogue={epilogue}")
    keepup("export", "--run", run, "--opennmt", final)
    comet = tmp_path / "comet.tsv"
    lines = [
        "test system score",
        "epilogue 0 .5",
        "epilogue 2 .6",
        "epilogue 2 .8",
        "epilogue final .9",
    ]
    comet.write_text("\n".join(lines).replace(" ", "\t"))
    command = ["report", run, "--out", report.with_suffix(".html"), "--comet", comet]
    printed = keepup(*command, "--baseline", f"final={final}")
    last, by_stage = status(run)["tests"]["epilogue"], "epilogue: BLEU by stage"
    assert numbers(report, by_stage, "Stage") == [0, 1, 2, 3]
    sources, targets = zip(*toy.pairs(30, seed=7), strict=True)
    model = ["--model", final, "--pair=en-fr", "--set=precision=fp32"]
    said = keepup("translate", *model, stdin="\n".join(sources))
    wanted = bleu(said.splitlines(), targets)
    assert numbers(report, by_stage, "Final") == pytest.approx([wanted] * 4)
    ideal = numbers(report, "Gain against the ideal", "Ideal")
    gain = wanted - last["baseline_bleu"]
    assert gain != 0 and ideal == pytest.approx([gain * n / 3 for n in range(3)])
    assert table(printed, "epilogue: COMET by stage")["2"] == ["2", "0.7000", "0.5000", "0.9000"]
    comet.write_text("test\tsystem\tscore\nepilogue\t9\t0.5\n")
    assert "line 2: the run has not tested 9" in attempt(*command).refusal()


def test_of_equal_cells_a_steady_and_short_one_is_recommended():
    def cell(name, epochs, gain, deviation):
        return {
            "Cell": name,
            "Epochs": epochs,
            "Median": gain,
            "Deviation": deviation,
            "Stages": 16,
        }

    ranked = [cell("long", 64, 1.0, 0.4), cell("wild", 1, 0.98, 0.9), cell("this", 8, 0.95, 0.3)]
    assert knowles.recommended([*ranked, idle := cell("idle", 1, 0, 0)])["Cell"] == "this"
    assert knowles.recommended([cell("noisy", 8, 1.0, 9), idle])["Cell"] == "noisy"


def test_the_papers_settings_load_and_no_run_stores_an_experiments():
    files = sorted(Path(__file__).parents[2].glob("papers/*.toml"))
    loaded = {file.stem: validated(given(file, [], {})) for file in files}
    online, stages = loaded["etchegoyhen-2021"], loaded["knowles-2024"]
    assert (online.plan.online.learning_rate, stages.plan.stages.epochs) == (0.05, 8)
    assert not stages.storable().keys() & {"split", "baseline", "sweep"}
