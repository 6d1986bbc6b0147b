"""The trainer consumer and the recorder, on the embedded log."""

import json
import shutil

import pytest
import sacrebleu
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select

from consumers.errors import RunError
from consumers.learner import checkpoints, consumer
from consumers.learner.checkpoints import Checkpoints
from consumers.learner.consumer import TrainerConsumer
from consumers.learner.state import refuse_changes
from consumers.recorder import database, tables
from consumers.recorder.consumer import Recorder
from consumers.recorder.queries import Results
from keepup.run.settings import Settings
from streams.cutting import Cutter
from streams.evaluations import Claim
from streams.interpreter import Interpreter
from streams.sqlite import Derived
from streams.sqlite_log import SqliteLog
from tests.support import toy
from trainer.metrics.scoring import Scorer

STAGES = {"learning_rate": 2e-3, "epochs": 2, "batch_tokens": 100}


class Pipeline:
    def __init__(self, folder, base, tests=None, pinned=(), **settings):
        folder.mkdir(exist_ok=True)
        usual = {"pair": "en-fr", "strategy": "stages", "stages": {"learning_rate": 0.01}}
        plan = Settings(**usual | settings).plan
        self.log, self.engine = SqliteLog(folder / "log"), database.connect(folder / "db")
        self.checkpoints = Checkpoints(folder / "checkpoints", 3, pinned)
        interpreter = Interpreter(Derived(folder / "memory"), self.checkpoints.positions)
        self.trainer = TrainerConsumer(
            self.log, base, plan, self.checkpoints, interpreter,
            tests or consumer.Tests(), "trainer",
        )  # fmt: skip
        self.cutter, self.results = Cutter(self.log, plan.rule), Results(self.engine, "stream")

    def send(self, *events):
        keys = ("source", "target", "id")
        objects = [dict(zip(keys, e, strict=False)) if isinstance(e, tuple) else e for e in events]
        values = [json.dumps(event).encode() for event in [*objects, {"type": "flush"}]]
        self.log.append("segments", [(None, value) for value in values])
        self.cutter.catch_up()
        while self.trainer.step():
            pass
        Recorder(self.log, self.engine, "stream").catch_up()
        return self.results.progress()[1]

    def rows(self, query):
        with self.engine.connect() as connection:
            return connection.execute(query).all()


def test_an_id_counts_once_and_a_revision_supersedes(toy_translator, tmp_path):
    a, b = ("the house", "le maison", "x"), ("the house", "le chambre", "x")
    noisy = Pipeline(tmp_path / "noisy", toy_translator)
    progress = noisy.send(a, a, b, (*b[:2], "y"))
    assert (progress.learned, progress.duplicates, progress.revisions) == (3, 1, 1)
    scored = select(*tables.segments.c["id", "target", "superseded"]).order_by("position")
    assert noisy.rows(scored) == [("x", a[1], True), ("x", b[1], False), ("y", b[1], False)]
    clean = Pipeline(tmp_path / "clean", toy_translator).send({}, {}, b, (*b[:2], "y"))
    assert progress.weights_sha256 == clean.weights_sha256
    assert (clean.set_aside, clean.scores.segments, clean.new_scores.segments) == (2, 2, 1)
    assert noisy.send(a).revisions == 2


def test_a_batch_sent_twice_is_learned_once(toy_translator, tmp_path):
    pipeline = Pipeline(tmp_path, toy_translator, stage=5)
    once = pipeline.send(*toy.pairs(10))
    again = [(None, record.value) for record in pipeline.log.poll("batches", 0)]
    pipeline.log.append("batches", again)
    twice = pipeline.send()
    assert (twice.learned, twice.weights_sha256) == (10, once.weights_sha256)


def test_stage_and_test_reports_equal_sacrebleu(toy_translator, tmp_path):
    held = toy.pairs(20, seed=3)
    pipeline = Pipeline(tmp_path, toy_translator, consumer.Tests({"held": held}, 40), stage=20)
    pipeline.send(*toy.pairs(50))
    rows = list(pipeline.results.outputs())
    stages = pipeline.rows(select(tables.stages).order_by("stage"))
    assert [(stage.segments, stage.version) for stage in stages] == [(20, 1), (20, 2), (10, 3)]
    assert all(stage.loss > 0 and stage.train_seconds > 0 for stage in stages)
    references = [[row["target"] for row in rows[20:40]]]
    ours, frozen = ([row[key] for row in rows[20:40]] for key in ("output", "baseline"))
    assert stages[1].chrf == pytest.approx(sacrebleu.corpus_chrf(ours, references).score)
    assert stages[1].baseline_ter == pytest.approx(sacrebleu.corpus_ter(frozen, references).score)
    bleu = [sacrebleu.corpus_bleu(lines, references).score for lines in (ours, frozen)]
    assert stages[1].gain == pytest.approx(bleu[0] - bleu[1])

    sums = select(*(func.sum(tables.segments.c[name]) for name in tables.COUNTS))
    counts = pipeline.rows(sums.where(tables.segments.c.stage == 2))[0]
    assert Scorer().scores(list(counts))["bleu"] == pytest.approx(bleu[0])

    tests = pipeline.rows(select(tables.tests).order_by("version"))
    assert [(test.version, test.learned) for test in tests] == [(0, 0), (2, 40), (3, 50)]
    earlier, later = (
        [row["output"] for row in pipeline.results.test_outputs("held", version)]
        for version in (2, 3)
    )
    assert (tests[2].changed_lines, tests[2].changed_bleu) == Scorer().volatility(earlier, later)
    assert tests[2].bleu == pytest.approx(
        sacrebleu.corpus_bleu(later, [[t for _, t in held]]).score
    )


def test_disk_use_levels_off_and_pinned_versions_stay(toy_translator, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SHARE", 1e9)
    pipeline = Pipeline(tmp_path, toy_translator, pinned=(2,), stage=2)
    pipeline.send(*toy.pairs(21))
    assert [checkpoint.version for checkpoint in pipeline.checkpoints.all()] == [2, 9, 10, 11]
    assert len(list(pipeline.checkpoints.folder.iterdir())) == 4


@pytest.mark.parametrize(("strategy", "stage", "parts"), [("stages", 1, 10), ("online", 999, 50)])
def test_checkpoints_take_a_small_part_of_the_time(
    strategy, stage, parts, toy_translator, tmp_path, monkeypatch
):
    now, saves, real = [0.0], [], Checkpoints.save
    monkeypatch.setattr(checkpoints.time, "monotonic", lambda: now[0])
    pipeline = Pipeline(tmp_path, toy_translator, strategy=strategy, stage=stage)

    def slow_save(*args):
        now[0] += 1
        saves.append(now[0])
        real(*args)

    def time_passes(progress, in_hand):
        now[0] += parts / 10 * (not in_hand)

    monkeypatch.setattr(Checkpoints, "save", slow_save)
    pipeline.trainer.on_progress = time_passes
    pipeline.send(*toy.pairs(60))
    # The first shows what one costs, and the last is the flush's.
    assert 4 <= len(saves) - 1 <= now[0] / parts


def test_the_migrations_make_the_tables_that_the_code_uses(tmp_path):
    engine = database.connect(tmp_path / "db")
    for _ in range(2):
        database.migrate(engine)
    with engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "keepup_version"})
        assert compare_metadata(context, tables.metadata) == []


def test_lost_checkpoints_are_made_again_from_the_log(toy_translator, tmp_path):
    first = Pipeline(tmp_path, toy_translator, stage=5).send(*toy.pairs(12))
    shutil.rmtree(tmp_path / "checkpoints")
    again = Pipeline(tmp_path, toy_translator, stage=5).send()
    assert (again.weights_sha256, again.new_scores) == (first.weights_sha256, first.new_scores)


def test_a_retracted_segment_is_not_trained_on(toy_translator, tmp_path):
    pairs, order = toy.pairs(6), {"type": "retract", "id": "x"}
    undone = Pipeline(tmp_path / "undone", toy_translator).send(*pairs, ("red", "X", "x"), order)
    assert undone.weights_sha256 == Pipeline(tmp_path, toy_translator).send(*pairs).weights_sha256


def test_the_effort_on_what_was_shown_is_recorded(toy_translator, tmp_path):
    pipeline = Pipeline(tmp_path, toy_translator)
    pipeline.send({"source": "the red house", "target": "le rouge chambre", "shown": "le maison"})
    assert pipeline.rows(select(tables.segments.c.shown_edits)) == [(2,)]


def test_versions_of_the_memory_alone_do_not_push_out_earlier_weights(toy_translator, tmp_path):
    pipeline = Pipeline(tmp_path, toy_translator, strategy="hybrid", stages=STAGES)
    pairs = toy.pairs(250)
    for stage in pairs[:120], pairs[120:240], *zip(pairs[240:245]):
        pipeline.send(*stage)
    assert pipeline.checkpoints.versions() == [0, 1, 5, 6, 7]
    files = [kept.folder / "weights.safetensors" for kept in pipeline.checkpoints.all()]
    assert len({file.stat().st_ino for file in files}) == 2


def test_a_setting_that_a_run_began_without_keeps_its_default():
    def claim(**settings):
        plan = Settings(pair="en-fr", **settings).plan.model_dump(mode="json")
        return Claim(trainer="", log="", base_sha256="", settings=plan, signatures={})

    began = claim()
    del began.settings["stages"]["focus"]
    refuse_changes(began, claim())
    with pytest.raises(RunError, match=r"stages\.focus"):
        refuse_changes(began, claim(stages={"focus": 0.5}))
