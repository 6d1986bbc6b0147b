"""A copy of a run that may be in use. It is a run folder, with an embedded log."""

import json
import os
import shutil
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

from consumers.errors import RunError
from consumers.files import written_aside
from keepup.run import erasure
from keepup.run.folder import Run, spare_run_folders
from streams.sqlite import Database
from streams.sqlite_log import copy_log
lazy from consumers.recorder.consumer import Recorder

_AS_THEY_ARE = "[!.]*.json", "trainer_id", "base/*", "bases/[!.]*/*", "tests/*", "glossaries/*"


def back_up(run: Run, out: Path) -> None:
    """What is made from the log is copied before the log, and so is never ahead of it."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise RunError(f"--out {out}: something is there already; name a new folder")
    if out.resolve().is_relative_to(run.folder.resolve()):
        raise RunError(f"--out {out}: that is inside the run; name a folder elsewhere")
    spare_run_folders(out)
    with (
        run.lock("upkeep", wait=True),
        run.log(patient=False) as log,
        run.interpreter(log, may_copy=False) as interpreter,
        written_aside(out.resolve()) as aside,
        ExitStack() as opened,
    ):
        if erasure.is_pending(run, interpreter):
            raise RunError("an erasure is under way, and a backup would hold its text")

        def open_all() -> dict[Path, BinaryIO]:
            patterns = *_AS_THEY_ARE, "checkpoints/[0-9]*/*"
            files = (file for pattern in patterns for file in run.folder.glob(pattern))
            return {file: opened.enter_context(file.open("rb")) for file in files}

        # The trainer removes no checkpoint meanwhile, and afterwards they stay open.
        _copy(interpreter.db.write(open_all), run.folder, aside)
        with closing(Database(run.folder / "memory.sqlite")) as memory:  # slow to index again
            memory.rows("VACUUM INTO ?", str(aside / "memory.sqlite"))
        copy_log(log, aside / "log.sqlite")
        stored = json.loads((aside / "run.json").read_bytes())
        stored["settings"] |= {"kafka": None, "db": None}
        (aside / "run.json").write_text(json.dumps(stored, indent=1), "utf-8")
        _record(Run(aside, {}))


def _copy(files: dict[Path, BinaryIO], folder: Path, out: Path) -> None:
    """Checkpoints share weights, and so do their copies."""
    copies: dict[int, Path] = {}
    for path, file in files.items():
        copy = out / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if (first := copies.setdefault(os.fstat(file.fileno()).st_ino, copy)) != copy:
            with suppress(OSError):  # not every disk has links
                copy.hardlink_to(first)
        if not copy.exists():
            with copy.open("wb") as written:
                shutil.copyfileobj(file, written)


def _record(copy: Run) -> None:
    with copy.log() as log:
        Recorder(log, copy.engine, copy.stream).catch_up()
    copy.engine.dispose()
