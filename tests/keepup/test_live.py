"""What is served while the trainer has not yet reached the log's latest records."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from consumers.learner import snapshots
from keepup.run import live
from keepup.run.folder import Run
from tests.support import toy
from tests.support.commands import keepup, outputs, until
from trainer.memory import keys


class Desk:
    def __init__(self, log, view):
        self.log, self.view = log, view

    def send(self, *events):
        self.log.append("segments", [(None, json.dumps(event).encode()) for event in events])

    def translate(self, texts):
        return [each.text for each in self.view.now().answer((t, False, "") for t in texts)]


@contextmanager
def desk_at(folder, **options):
    run = Run(folder, {})
    with run.log() as log, run.interpreter(log) as interpreter:
        yield Desk(log, live.LiveView(run, log, interpreter, **options))


def test_one_correction_carries_over_to_another_sentence_on_t5_small(tmp_path):
    (tmp_path / "first.tsv").write_text("en\tfr\nAgreed.\tD'accord.\n")
    options = ["--pair", "en-fr", "--model", "google-t5/t5-small", "--set", "device=cpu"]
    keepup("replay", tmp_path / "first.tsv", "--run", tmp_path / "run", *options)
    asked = ["We oppose time allocation on this bill."]
    edit = {"id": "1", "source": "The government moved time allocation."}
    edit["target"] = "Le gouvernement a proposé l'attribution de temps."
    with desk_at(tmp_path / "run") as served:
        before = served.translate(asked)
        served.send(edit)
        after = served.translate(asked)[0]
        assert "attribution de temps" in after and "attribution" not in before[0]
        assert "gouvernement" not in after
        served.send({"type": "retract", "id": "1"})
        assert served.translate(asked) == before
    shutil.rmtree(tmp_path / "run")  # 240 MB


def test_edits_and_orders_are_obeyed_before_and_after_the_trainer_gets_there(toy_options, tmp_path):
    stream = toy.write(tmp_path / "stream.tsv", toy.pairs(30))
    keepup("replay", stream, "--run", tmp_path / "run", *toy_options)
    run, source, odd = Run(tmp_path / "run", {}), "red vote", "œ 😀\u202f! " * 20 + "fin"
    with desk_at(tmp_path / "run") as served:

        def both_say(wanted, *events):
            served.send(*events)
            assert served.translate([source]) == wanted
            served.send({"type": "flush"})
            keepup("replay", "--run", run.folder)
            assert served.translate([source]) == wanted

        first = served.translate([source])
        edits = [{"id": "x", "source": source, "target": target} for target in ("A", "A", odd)]
        both_say([odd], *edits)
        both_say(first, {"type": "rollback", "to": 1})
        assert served.view.now().version == 1


def test_no_request_waits_for_a_checkpoint_or_for_an_edit_to_be_read(
    toy_options, tmp_path, monkeypatch
):
    stream, run = toy.write(tmp_path / "stream.tsv", toy.pairs(30, toy.OLD)), tmp_path / "run"
    keepup("replay", stream, "--run", run, *toy_options)
    pairs, loadable = toy.pairs(60), threading.Event()
    edits = [{"source": source, "target": target} for source, target in pairs[:50]]
    asked = [source for source, _ in pairs[40:]]
    with ThreadPoolExecutor(1) as loader, desk_at(run, loader=loader) as served:
        served.send(*edits[:40], {"type": "flush"})
        keepup("replay", "--run", run)
        loader.submit(loadable.wait, 60)
        served.send(*edits[40:])
        assert served.translate(asked[:10]) == [target for _, target in pairs[40:50]]
        assert (served.view.now().version, served.view.choice.progress.learned) == (1, 30)
        loadable.set()
        until(lambda: served.view.now().version == 2)
        while served.view.work_ahead():
            pass
        with desk_at(run) as fresh:
            expected = fresh.translate(asked)
        monkeypatch.setattr(keys, "read", None)
        assert (served.translate(asked), served.view.choice.progress.learned) == (expected, 70)


def test_with_no_trainer_a_desk_gets_what_a_replay_scores(toy_options, tmp_path):
    pairs = toy.pairs(60)
    keepup("replay", toy.write(tmp_path / "a.tsv", pairs), "--run", tmp_path / "a", *toy_options)
    shutil.copytree(
        tmp_path / "a", tmp_path / "b", ignore=shutil.ignore_patterns("*.sqlite*", "checkpoints")
    )
    (tmp_path / "b" / "run.json").write_text(
        json.dumps({"format": 2, "settings": {"pair": "en-fr", "precision": "fp32"}})
    )
    answers = []
    with desk_at(tmp_path / "b") as served:
        for source, target in pairs:
            answers += served.translate([source])
            served.send({"source": source, "target": target})
    rows = outputs(tmp_path / "a")
    assert answers == [row["output"] for row in rows] != [row["baseline"] for row in rows]


def test_a_checkpoint_that_fails_to_load_stops_no_translation(toy_options, tmp_path, monkeypatch):
    run = tmp_path / "run"
    keepup("replay", toy.write(tmp_path / "a.tsv", toy.pairs(5)), "--run", run, *toy_options)
    failures = []

    def fail(*_):
        failures.append(None)
        raise OSError("too many open files")

    monkeypatch.setattr(live, "RETRY_AFTER", 0)
    with ThreadPoolExecutor(1) as loader, desk_at(run, loader=loader) as served:
        served.send({"source": "red vote", "target": "A"}, {"type": "flush"})
        keepup("replay", "--run", run)
        with monkeypatch.context() as patch:
            patch.setattr(snapshots, "mixer_states", fail)
            until(lambda: served.translate(["red vote"]) == ["A"] and len(failures) > 2)
            assert served.view.now().version == 1
        until(lambda: served.view.now().version == 2)
