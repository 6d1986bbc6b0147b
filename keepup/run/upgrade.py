"""A run folder of format 1 (release 0.3.0) into format 2. It may be cut short, and done again."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from consumers.files import remove, written_aside
from consumers.learner.checkpoints import STATE
from streams.interpreter import Interpreter
from streams.log import Log
from streams.rollbacks import made_at
from streams.sqlite import Database, Derived

Json = dict[str, Any]
_OLD_TABLES = "entries", "grams", "traces", "withdrawals"


def upgrade_checkpoints(folder: Path, log: Log) -> None:
    """Their states name pairs as the interpreter does, and list those that were set aside."""
    states = {
        file: json.loads(file.read_bytes()) for file in folder.glob(f"checkpoints/[0-9]*/{STATE}")
    }
    versions = {state["progress"]["version"] for state in states.values()} - {0}
    made = {0: 0} | {version: made_at(log, version) for version in versions}
    with closing(Derived(folder / "memory.sqlite", may_copy=False)) as db:
        if "ordinal" in [column[1] for column in db.rows("PRAGMA table_info(retractions)")]:
            db.rows("DROP TABLE retractions")
        interpreter = Interpreter(db, lambda: made)
        interpreter.catch_up(log)
        # 0.3.0 took some edits for duplicates that are none, so its ordinals may lag behind ours.
        with closing(Database(folder / "seen.sqlite")) as seen:
            ordinals = [interpreter.count(at) for (at,) in _rows(seen, "position", "ids")]
        wrong = _rows(db, "ordinal, ordinal", "entries WHERE NOT sound")
        wrong += _rows(db, "ordinal, cause", "withdrawals")
        for file, state in states.items():
            if old := state.pop("standings", None):
                progress = state["progress"]
                has_weights = (file.parent / "weights.safetensors").exists()
                state["weights"] = progress["weights_sha256"] if has_weights else None
                state["learner"] = {"last_version": old["last_version"]}
                for name, at in (
                    ("now", progress["position"]),
                    ("at_version", made[progress["version"]]),
                ):
                    new = _learner_state(old[name], ordinals, wrong)
                    new["reader"] = state["claim"]["settings"]["memory"] and state["weights"]
                    state["learner"][name] = new | {"position": at, "count": interpreter.count(at)}
                with written_aside(file) as aside:
                    aside.write_text(json.dumps(state), "utf-8")


def remove_old_files(folder: Path) -> None:
    if (folder / "memory.sqlite").exists():
        with closing(Database(folder / "memory.sqlite")) as db:
            for table in _OLD_TABLES:
                db.rows(f"DROP TABLE IF EXISTS {table}")
    for name in ("seen.sqlite", "placements.sqlite"):
        remove(folder / name)


def _learner_state(old: Json, ordinals: list[int], wrong: list[tuple[int, int]]) -> Json:
    def ours(ordinal: int) -> int:
        return ordinals[ordinal] if 0 <= ordinal < len(ordinals) else ordinal

    def counts(cause: int) -> bool:
        return cause < old["count"] and not any(start <= cause < end for start, end in old["gaps"])

    lists = {name: [*map(ours, old["ledger"][name])] for name in ("anchors", "held", "backlog")}
    ends = {name: ours(old[name] - 1) + 1 for name in ("available", "updated", "staged")}
    set_aside = {ours(ordinal): ours(cause) for ordinal, cause in sorted(wrong) if counts(cause)}
    return old | ends | {"gate": old["ledger"] | lists, "set_aside": set_aside}


def _rows(db: Database, columns: str, source: str) -> list[Any]:
    """None from a file that was lost."""
    exists = db.rows("SELECT 1 FROM sqlite_master WHERE name = ?", source.split()[0])
    return db.rows(f"SELECT {columns} FROM {source} ORDER BY 1") if exists else []
