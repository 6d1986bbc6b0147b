"""Run folders that released versions wrote, of a toy model, still open and go on.

Each archive holds a folder for each strategy, after `replay stream.tsv --limit 24`, beside that
stream, and what its own release then said. Add one whenever what a run stores changes.
"""

import json
import tarfile
from pathlib import Path

import pytest

from tests.support.commands import keepup, outputs, status

RUNS = [("0.3.0", "hybrid")]


@pytest.mark.parametrize(("release", "strategy"), RUNS)
def test_a_stored_run_opens_whole_and_resumes(release, strategy, tmp_path):
    with tarfile.open(Path(__file__).with_name("stored") / f"{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    run, then = tmp_path / strategy, json.loads((tmp_path / f"{strategy}.json").read_text())
    now = status(run)
    assert {key: now[key] for key in then["status"]} == then["status"]
    assert outputs(run) == then["outputs"]
    # The probe's second line is a loop of the model's, which the checks no longer let through.
    remembered, _ = keepup("translate", "--run", run, stdin=then["probe"]).splitlines()
    assert remembered == then["translation"].splitlines()[0]
    keepup("replay", tmp_path / "stream.tsv", "--run", run)
    later, rows = status(run), outputs(run)
    assert (later["learned"], rows[:24]) == (48, then["outputs"])
    assert later["version"] > now["version"]
    assert later["scores"]["gain"] == pytest.approx(then["gain_when_resumed"], abs=2)
