import json
import os
import shutil
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from keepup.run import watched_folder
from keepup.run.shown import Shown
from keepup.run.watched_folder import Watcher
from keepup.server.quiet import QuietSpell
from producers.cat.tmx import as_tmx
from streams.interpreter import Interpreter
from streams.segments import Origin, origin_of
from streams.sqlite_log import SqliteLog


def tmx(*pairs, target="fr-CA"):
    units = (
        f'<tu tuid="{number}"><tuv xml:lang="EN_ca"><seg>{pair[0]}</seg></tuv>'
        f'<tuv xml:lang="{target}"><seg>{pair[1]}</seg></tuv></tu>'
        for number, pair in enumerate(pairs, 1)
    )
    return f'<tmx version="1.4"><header srclang="en"/><body>{"".join(units)}</body></tmx>'


@pytest.fixture
def log(tmp_path):
    with closing(SqliteLog(tmp_path / "log.sqlite")) as log:
        yield log


@pytest.fixture
def news(log, tmp_path):
    """What one look at the folder sends."""
    parts = tmp_path, ("en", "fr"), log, Interpreter(), Shown(tmp_path)
    watchers = [Watcher(*parts)]

    def look(restart=False, keys=("source", "target")):
        if restart:
            watchers.append(Watcher(*parts))
        start = log.end("segments")
        watchers[-1].step()
        events = [json.loads(r.value) for r in log.scan("segments", start, log.end("segments"))]
        return [tuple(event[key] for key in keys) for event in events]

    return look


A, B, C = ("storm", "orage"), ("bill", "projet"), ("storm", "verglas")


def test_only_new_and_changed_units_are_sent_even_after_a_restart(news, tmp_path):
    file = tmp_path / "Memory.TMX"
    file.write_text(tmx(A))
    (first,) = news(keys=["id"])
    file.write_text(tmx(A, B, B))
    assert news() == [B, B]
    assert news() == news(restart=True) == []
    file.write_text(tmx(C, B, B))
    assert news(restart=True, keys=["id", "target"]) == [(*first, "verglas")]
    file.write_text(tmx(A, B, B))
    assert news() == [A]


def test_a_copied_or_renumbered_file_is_no_news(news, tmp_path):
    (tmp_path / "a.tmx").write_text(tmx(A, B))
    assert news() == [A, B]
    (tmp_path / "backup").mkdir()
    shutil.copy(tmp_path / "a.tmx", tmp_path / "backup")
    (tmp_path / "a.tmx").write_text(tmx(("and", "et"), A, B))
    assert news() == [("and", "et")]
    assert news(restart=True) == []
    (tmp_path / "backup" / "a.tmx").write_text(tmx(C, B))
    assert news() == [C]


def test_a_half_written_file_is_tried_again_and_stops_no_other(news, tmp_path, caplog):
    (tmp_path / "half.tmx").write_text(tmx(A, C)[:-40])
    (tmp_path / "empty.xlf").touch()
    (tmp_path / "german.tmx").write_text(tmx(A, target="de"))
    (tmp_path / "gone.tmx").symlink_to("nowhere")
    (tmp_path / "whole.tmx").write_text(tmx(B))
    assert news() == [B]
    assert news() == []
    assert [caplog.text.count(name) for name in ("half.tmx", "german.tmx")] == [1, 1]
    (tmp_path / "half.tmx").write_text(tmx(A, C))
    assert news() == [A, C]


def test_a_locked_file_or_a_failed_append_is_tried_again(news, log, tmp_path, monkeypatch):
    def fail(*_):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "a.tmx").write_text(tmx(A))
    monkeypatch.setattr(watched_folder, "confirmed_units", fail)
    assert news() == []
    monkeypatch.undo()
    monkeypatch.setattr(log, "append", fail)
    with pytest.raises(PermissionError):
        news()
    monkeypatch.undo()
    assert news() == [A]


def test_a_draft_is_sent_once_it_is_confirmed(news, tmp_path):
    document = (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" '
        'trgLang="fr"><file id="f"><unit id="1"><segment state="{}"><source><pc id="1">storm</pc>'
        '</source><target><pc id="1">orage</pc></target></segment></unit></file></xliff>'
    )
    for state, wanted in (("initial", []), ("translated", [A]), ("final", [])):
        (tmp_path / "a.xlf").write_text(document.format(state))
        assert news() == wanted


def test_a_quiet_spell_closes_a_stage_once(log):
    def ends_after(spell):
        for _ in range(4):
            spell.step()
        return log.end("segments")

    assert ends_after(QuietSpell(log, 0)) == 0
    log.append("segments", [(None, b'{"source": "a", "target": "b"}')])
    assert ends_after(QuietSpell(log, 60)) == 1
    assert ends_after(QuietSpell(log, 0)) == ends_after(QuietSpell(log, 0)) == 2


def command(log, **event):
    log.append("segments", [(None, json.dumps(event).encode())])


def test_of_files_with_three_wordings_the_last_counts(news, tmp_path):
    for number, pair in enumerate((A, C, A)):
        (tmp_path / f"{number}.tmx").write_text(tmx(pair))
        os.utime(tmp_path / f"{number}.tmx", (1e9 + number, 1e9 + number))
    assert news() == [A, C, A]
    assert news(restart=True) == []


@pytest.mark.parametrize("kind", ["retract", "rollback"])
def test_what_was_undone_comes_back_only_once_it_is_saved_again(news, log, tmp_path, kind):
    file = tmp_path / "a.tmx"
    file.write_text(tmx(A))
    ((name,),) = news(keys=["id"])
    for saved in file, tmp_path / "b.tmx":
        command(log, type=kind, id=name, to=0)
        assert news(restart=True) == []
        time.sleep(0.02)  # a file's clock is coarse
        saved.write_text(tmx(A))
        assert news() == [A]


def test_an_export_that_is_saved_here_is_not_learned_again(news, log, tmp_path):
    command(log, id="x", source=A[0], target=A[1])
    (tmp_path / "export.tmx").write_bytes(
        b"".join(as_tmx([("x", datetime.now(UTC), *A)], ("en", "fr")))
    )
    assert news() == []
    command(log, type="retract", id="x")
    assert news(restart=True) == []


def test_a_saved_unit_is_scored_on_what_the_server_showed(news, tmp_path):
    Shown(tmp_path).note([("storm", "tempête")])
    (tmp_path / "a.tmx").write_text(tmx(A))
    assert news(keys=("shown", "served")) == [("tempête", "tempête")]


def test_a_file_of_very_many_new_units_is_imported(news, log, tmp_path):
    pairs = [(f"vote {n}", f"scrutin {n}") for n in range(watched_folder.MOST_EDITS + 1)]
    for units in pairs, [*pairs, ("storm", "verglas")]:
        (tmp_path / "memory.tmx").write_text(tmx(*units))
        news()
    origins = [origin_of(record) for record in log.scan("segments", 0, log.end("segments"))]
    assert origins == [Origin.IMPORTED] * len(pairs) + [Origin.LIVE]
