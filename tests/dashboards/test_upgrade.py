"""Results that an earlier keepup recorded."""

import shutil
from contextlib import closing

import httpx
import pytest
from sqlalchemy import inspect, text

from consumers.recorder import database, tables
from tests.dashboards import samples
from tests.support.commands import attempt, keepup, outputs, status


@pytest.fixture
def old_run(real_run, tmp_path):
    folder = tmp_path / "toy"
    shutil.copytree(
        real_run, folder, ignore=shutil.ignore_patterns("results.*", "checkpoints", "base")
    )
    old, new = (database.connect(run / "results.sqlite") for run in (folder, real_run))
    samples.as_first_released(old, new)
    assert database.revision(old) == "0001"
    return folder


@pytest.mark.parametrize("first", ["dashboard", "report", "export", "status"])
def test_whichever_command_comes_first_upgrades_them_whole(first, old_run, real_run, started):
    if first == "dashboard":
        _, address = started("dashboard", "--run", old_run, "--port", 0)
        assert httpx.get(f"{address}/data").json()["runs"]
    elif first == "report":
        keepup("report", old_run, "--out", old_run / "report.html")
    elif first == "export":
        assert len(outputs(old_run)) == 300
    else:
        assert status(old_run)["learned"] == 300
    old, new = (
        samples.Stream(run / "log.sqlite", run / "results.sqlite", "toy")
        for run in (old_run, real_run)
    )
    with closing(old), closing(new):
        assert database.revision(old.engine) == database.REVISION
        samples.check_upgraded(old.answers(), new.answers())


def test_the_migrations_make_the_tables_that_the_code_expects(stream):
    stream.publish()
    found = inspect(stream.engine)
    for name, table in tables.metadata.tables.items():
        columns = {column["name"]: str(column["type"]) for column in found.get_columns(name)}
        assert columns == {column.name: str(column.type) for column in table.c}
        assert found.get_pk_constraint(name)["constrained_columns"] == table.primary_key.c.keys()


def test_a_later_keepups_tables_are_refused(old_run):
    with database.connect(old_run / "results.sqlite").begin() as connection:
        connection.execute(text("UPDATE keepup_version SET version_num = '9999'"))
    assert "written by a later keepup" in attempt("dashboard", "--run", old_run).refusal()
