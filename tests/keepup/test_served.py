"""What is served while the trainer has not yet reached the log's latest records."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

from keepup.run.folder import Run
from keepup.run.live import LiveView
from tests.support import toy
from tests.support.commands import keepup, until
from trainer import forced


def send(served, log, *events):
    log.append("segments", [(None, json.dumps(event).encode()) for event in events])
    served.refresh()


def test_one_correction_carries_over_to_another_sentence_on_t5_small(tmp_path):
    (tmp_path / "first.tsv").write_text("en\tfr\nAgreed.\tD'accord.\n")
    options = ["--pair", "en-fr", "--model", "google-t5/t5-small", "--set", "device=cpu"]
    keepup("replay", tmp_path / "first.tsv", "--run", tmp_path / "run", *options)
    run, asked = Run(tmp_path / "run", {}), ["We oppose time allocation on this bill."]
    edit = {"id": "1", "source": "The government moved time allocation."}
    edit["target"] = "Le gouvernement a proposé l'attribution de temps."
    with run.log() as log:
        served = LiveView(run, log)
        before = served.translate(asked)
        send(served, log, edit)
        after = served.translate(asked)[0]
        assert "attribution de temps" in after and "attribution" not in before[0]
        assert "gouvernement" not in after
        send(served, log, {"type": "retract", "id": "1"})
        assert served.translate(asked) == before
    shutil.rmtree(tmp_path / "run")  # 240 MB


def test_edits_and_orders_are_obeyed_before_and_after_the_trainer_gets_there(toy_options, tmp_path):
    stream = toy.write(tmp_path / "stream.tsv", toy.pairs(30))
    keepup("replay", stream, "--run", tmp_path / "run", *toy_options)
    run, source, odd = Run(tmp_path / "run", {}), "red vote", "œ 😀\u202f! " * 20 + "fin"
    with run.log() as log:
        served = LiveView(run, log)

        def both_say(wanted, *events):
            send(served, log, *events)
            assert served.translate([source]) == wanted
            send(served, log, {"type": "flush"})
            keepup("replay", "--run", run.folder)
            served.refresh()
            assert served.translate([source]) == wanted

        first = served.translate([source])
        edits = [{"id": "x", "source": source, "target": target} for target in ("A", "A", odd)]
        both_say([odd], *edits)
        both_say(first, {"type": "rollback", "to": 1})
        assert served.version == 1


def test_no_request_waits_for_a_checkpoint_or_for_an_edit_to_be_read(
    toy_options, tmp_path, monkeypatch
):
    stream = toy.write(tmp_path / "stream.tsv", toy.pairs(30, toy.OLD))
    keepup("replay", stream, "--run", tmp_path / "run", *toy_options)
    run, pairs, loadable = Run(tmp_path / "run", {}), toy.pairs(60), threading.Event()
    edits = [{"source": source, "target": target} for source, target in pairs[:50]]
    asked = [source for source, _ in pairs[40:]]
    with run.log() as log, ThreadPoolExecutor(1) as loader:
        served = LiveView(run, log, loader=loader)
        send(served, log, *edits[:40], {"type": "flush"})
        keepup("replay", "--run", run.folder)
        loader.submit(loadable.wait, 60)
        send(served, log, *edits[40:])
        assert served.translate(asked[:10]) == [target for _, target in pairs[40:50]]
        assert (served.version, served.progress.learned) == (1, 30)
        while served.read_ahead():
            pass
        loadable.set()
        until(lambda: served.refresh() or served.version == 2)
        expected, real = LiveView(run, log).translate(asked), forced.read
        monkeypatch.setattr(forced, "read", lambda model, pairs: real(model, pairs[:0]))
        assert (served.translate(asked), served.progress.learned) == (expected, 70)
