import runpy
from pathlib import Path

import pytest

from consumers.errors import RunError
from keepup.run.settings import given, validated

DOCS = Path(__file__).parents[2] / "docs"


def test_options_beat_set_which_beats_variables_and_then_the_file(tmp_path, monkeypatch):
    file = tmp_path / "settings.toml"
    file.write_text(
        "\ufeffSeed = 1\nstage = 1\n[STAGES]\nepochs = 1\nlearning-rate = 1e-5\nmax_length = 1"
    )
    for name in ("KEEPUP_STAGE", "KEEPUP_STAGES__EPOCHS", "KEEPUP_STAGES__MAX_LENGTH"):
        monkeypatch.setenv(name, "2")
    assignments = ["stage=3", "stages.epochs=3", "stages.betas=[0.5, 0.6]", "pinned=4,5"]
    settings = validated(given(file, assignments, {"stage": "Day", "model": None}))
    assert (settings.seed, settings.stage, settings.pinned) == (1, "day", (4, 5))
    stages = settings.stages
    assert (stages.learning_rate, stages.max_length, stages.epochs) == (1e-5, 2, 3)
    assert stages.betas == (0.5, 0.6)


def test_stages_have_a_focus_only_beside_a_memory_and_unless_it_is_set():
    cases = [], ["stages.focus=0"], ["strategy=stages"], ["strategy=stages", "stages.focus=0.5"]
    found = [validated(given(None, case, {})).parts.stages.focus or 0 for case in cases]
    assert found == [0.3, 0, 0, 0.5]


def test_an_unknown_key_is_an_error_wherever_it_is_given(tmp_path, monkeypatch):
    (file := tmp_path / "settings.toml").write_text("[online]\noptimiser = 'sgd'")
    with pytest.raises(RunError, match=r"settings\.toml: .* did you mean online\.optimizer"):
        given(file, [], {})
    monkeypatch.setenv("KEEPUP_STAGES_EPOCHS", "2")
    with pytest.raises(RunError, match="KEEPUP_STAGES_EPOCHS: there is no setting"):
        given(None, [], {})


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@host:5/db?sslmode=require",
        "postgresql://me:hun@ter/2@host:5/db?sslmode=require",
        "postgresql://me@host:5/db?password=hunter2&sslmode=require",
    ],
)
def test_no_password_is_stored(url):
    stored = validated(
        {"db": url, "security": {"username": "me", "password": "hunter2"}}
    ).storable()
    assert stored["db"] == "postgresql://me@host:5/db?sslmode=require"
    assert "password" not in stored["security"]


def test_the_generated_docs_are_current():
    for name, content in runpy.run_path(str(DOCS / "generate.py"))["files"]().items():
        assert (DOCS / name).read_text("utf-8") == content, "run `make docs`"
