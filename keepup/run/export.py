"""A run's outputs and models, for other tools."""

import logging
import shlex
import sys
from collections.abc import Iterable
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from consumers.errors import RunError
from consumers.files import written_aside
from consumers.learner.intake import is_confirmed
from keepup.run.folder import Run
from streams.segments import Retract, Segment, id_of, parse

logger = logging.getLogger(__name__)


def outputs(run: Run, file: Path, test: str | None, version: int | None) -> None:
    _catch_up(run)
    rows = run.results.test_outputs(test, version) if test else run.results.outputs()
    _write(file, (to_json(row) + b"\n" for row in rows))


def tmx(run: Run, file: Path) -> None:
    from producers.cat.tmx import as_tmx

    _catch_up(run)
    waiting = _waiting(run)
    scored = (row for row in run.results.outputs(standing=True) if row["id"] not in waiting)
    rows = chain(scored, filter(None, waiting.values()))
    units = map(itemgetter("id", "time", "source", "target"), rows)
    _write(file, as_tmx(units, run.settings.languages))


def _waiting(run: Run) -> dict[str, dict[str, Any] | None]:
    """By id, the live edits that the trainer has not reached; None where it is retracted."""
    found: dict[str, dict[str, Any] | None] = {}
    with run.log(patient=False) as log:
        records = log.scan("segments", run.results.progress()[1].position, log.end("segments"))
        for record in filter(is_confirmed, records):
            match parse(record):
                case Segment() as edit:
                    edit.id = id_of(edit, record)
                    found[edit.id] = edit.model_dump()
                case Retract(id=retracted):
                    found[retracted] = None
    return found


def _catch_up(run: Run) -> None:
    from consumers.recorder.consumer import Recorder

    if not run.settings.kafka:  # the run may have been killed before it recorded everything
        with run.log() as log:
            Recorder(log, run.engine, run.stream).catch_up()


def _write(file: Path, lines: Iterable[bytes]) -> None:
    if str(file) in ("-", "/dev/stdout"):
        sys.stdout.buffer.writelines(lines)
    elif file.exists() and not file.is_file():  # a pipe or device must not be replaced
        with file.open("wb") as out:
            out.writelines(lines)
    else:
        with written_aside(file) as aside, aside.open("wb") as out:
            out.writelines(lines)


def opennmt(run: Run, file: Path, version: int | None) -> None:
    from keepup.run.models import run_model
    from trainer.formats import opennmt

    _spare_the_base(run, file)
    file.parent.mkdir(parents=True, exist_ok=True)
    config = opennmt.save(run_model(run, version), file)
    logger.info("run it with: onmt_translate -config %s -src FILE", shlex.quote(str(config)))


def huggingface(run: Run, folder: Path, version: int | None) -> None:
    from keepup.run.models import run_model
    from trainer.formats import huggingface

    _spare_the_base(run, folder)
    huggingface.save(run_model(run, version), folder)


def _spare_the_base(run: Run, place: Path) -> None:
    if run.settings.model and Path(run.settings.model).resolve() == place.resolve():
        raise RunError(f"{place} is this run's base model; export to another place")
