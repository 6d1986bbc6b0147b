"""Real Weblate's forms and machinery. It is GPL, and has an environment of its own."""

import json
import subprocess
from pathlib import Path

import pytest

PYTHON = Path(__file__).parents[2] / ".services/weblate/bin/python"


@pytest.mark.slow
def test_weblate_saves_its_forms_and_gets_suggestions(start, require, tmp_path):
    require(not PYTHON.exists() and "Weblate is missing; `.ci/weblate` installs it")
    address, text = start(token="sesame").address, "the red house [X14X] wants work"
    command = PYTHON, Path(__file__).with_name("as_weblate.py"), address, "sesame", text
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)
    assert answers["LibreTranslate"] == answers["ModernMT"]
    assert "maison" in answers["ModernMT"] and "[X14X]" in answers["ModernMT"]
    assert "orage" in answers["with a glossary"] and answers["glossaries"] == 1
