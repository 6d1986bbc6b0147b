"""A run's outputs and models, for other tools."""

import logging
import shlex
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from consumers.errors import RunError
from consumers.files import written_aside
from keepup.run.folder import Run, spare_run_folders
lazy from consumers.recorder.consumer import Recorder
lazy from keepup.run.models import run_model
lazy from producers.cat.tmx import as_tmx
lazy from trainer import formats

logger = logging.getLogger(__name__)


def outputs(run: Run, file: Path, test: str | None, version: int | None) -> None:
    _spare_the_run(run, file)
    _catch_up(run)
    rows = run.results.test_outputs(test, version) if test else scored_segments(run)
    _write(file, (to_json(row) + b"\n" for row in rows))


def scored_segments(run: Run) -> Iterator[dict[str, Any]]:
    """Each id once, unless it was retracted: with the text that counts, or else with its last."""
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        reached = interpreter.count(run.results.last_scored() + 1)
        retracted = {pair.position for pair in interpreter.retracted()}
        view = interpreter.view().within((0, reached))
        places = {}
        for name in interpreter.ids_sent_again():
            scored = interpreter.ever("id = ? AND ordinal < ?", name, reached)
            left = [pair for pair in scored if pair.position not in retracted]
            if pair := view.with_id(name) or next(reversed(left), None):
                places[name] = pair.position
    return run.results.outputs(lambda id, at: at == places.get(id, at) and at not in retracted)


def tmx(run: Run, file: Path) -> None:
    _spare_the_run(run, file)
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        pairs = interpreter.served(run.progress().position).pairs()
        units = (
            (p.id, datetime.fromtimestamp(p.time, UTC), p.source, p.target, p.author or "")
            for p in pairs
        )
        _write(file, as_tmx(units, run.settings.languages))


def _catch_up(run: Run) -> None:
    if not run.settings.kafka:  # the run may have been killed before it recorded everything
        with run.log() as log:
            if run.results.progress()[0] != log.end("evaluations"):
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
    _spare_the_run(run, file)
    file.parent.mkdir(parents=True, exist_ok=True)
    config = formats.opennmt.save(run_model(run, version), file)
    logger.info("run it with: onmt_translate -config %s -src FILE", shlex.quote(str(config)))


def huggingface(run: Run, folder: Path, version: int | None) -> None:
    _spare_the_run(run, folder)
    formats.huggingface.save(run_model(run, version), folder)


def _spare_the_run(run: Run, place: Path) -> None:
    if run.settings.model and Path(run.settings.model).resolve() == place.resolve():
        raise RunError(f"{place} is this run's base model; export to another place")
    spare_run_folders(place)
