import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from consumers.errors import RunError
from keepup.run.settings import given, resumed, validated
from trainer.errors import ModelError
from trainer.learning import strategies
from trainer.settings import Gate, Stages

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


def test_the_librarys_strategies_are_the_commands():
    for name in strategies.STRATEGIES:
        assert strategies.parts(name) == validated({"strategy": name}).parts
    hybrid = strategies.parts("hybrid")
    assert hybrid.memory and hybrid.gate and not hybrid.online
    assert (hybrid.stages.epochs, hybrid.pace) == (1, 0.25)
    own = strategies.parts("hybrid", stages=Stages(learning_rate=1e-4), gate=Gate(enabled=False))
    assert (own.pace, own.gate) == (1, None)
    with pytest.raises(ModelError, match="nothing to judge it by"):
        strategies.parts("batch", gate=Gate(enabled=True))


def test_variables_that_containers_set_for_their_neighbours_are_ignored(monkeypatch):
    address = "tcp://10.0.0.7:8500"
    ends = {"SERVICE_HOST": "10.0.0.7", "SERVICE_PORT": "8500", "SERVICE_PORT_HTTP_ALT": "8500"}
    ends |= {"PORT": address, "PORT_8500_TCP": address, "PORT_53_UDP_PROTO": "udp"}
    ends |= {"NAME": "/proxy/keepup", "ENV_KEEPUP_WEB__HOST": "0.0.0.0"}
    for service in ("KEEPUP", "KEEPUP_DB", "KEEPUP_DASHBOARD", "KEEPUP_EN_FR_1"):
        for end, value in ends.items():
            monkeypatch.setenv(f"{service}_{end}", value)
    monkeypatch.setenv("KEEPUP_DASHBOARD__PORT", "1")
    assert given(None, [], {}) == {"dashboard": {"port": "1"}}


@pytest.mark.parametrize("name", ["KEEPUP_PORT", "KEEPUP_DASHBOARD_PORT", "KEEPUP_WEB_HOST"])
def test_a_mistyped_variable_that_looks_like_one_of_those_is_an_error(name, monkeypatch):
    monkeypatch.setenv(name, "8500")
    with pytest.raises(RunError, match=f"{name}: there is no setting"):
        given(None, [], {})


def test_the_address_to_listen_on_is_neither_stored_nor_taken_from_a_run():
    opened = {"web": {"host": "0.0.0.0", "quiet": 5}}
    assert validated(opened).storable()["web"] == {"quiet": 5}
    web = resumed(opened, {}).web
    assert (web.host, web.quiet) == ("127.0.0.1", 5)
    assert resumed({}, opened).web.host == "0.0.0.0"


@pytest.mark.parametrize(("asked", "policy"), [(None, "PASSIVE"), ("ACTIVE", "ACTIVE")])
def test_a_command_makes_threads_wait_passively_before_torch_loads(asked, policy):
    script = """
import json, os, sys
from keepup.cli import main
try:
    main(["--version"])
except SystemExit:
    print(json.dumps([os.environ.get("OMP_WAIT_POLICY"), "torch" in sys.modules]))
"""
    env = {k: v for k, v in (os.environ | {"OMP_WAIT_POLICY": asked}).items() if v is not None}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, cwd=DOCS.parent)
    assert json.loads(printed.splitlines()[-1]) == [policy, False]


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
