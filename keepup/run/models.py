"""A run's models and its trainer. Importing this imports torch."""

import filecmp
import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

import torch

from consumers.errors import RunError
from consumers.files import written_aside
from consumers.learner import snapshots
from consumers.learner.consumer import Tests, TrainerConsumer, fingerprint
from consumers.learner.reports import Pairs
from consumers.learner.terms import Term, Terms
from keepup.run.folder import Run
from keepup.run.inputs import fit_rows
from keepup.run.settings import Settings, named_files
from producers.replay import Selection
from producers.terms import read_terms
from streams.log import Log
from streams.sqlite import Derived
from trainer import formats
from trainer.engine import hardware
from trainer.engine.transformer import Transformer
from trainer.formats import native
from trainer.model import Model

TERMS = "terms.json"
_NETWORKS: WeakValueDictionary[tuple, Transformer] = WeakValueDictionary()


def placed(model: Model, settings: Settings) -> Model:
    if settings.threads:
        torch.set_num_threads(settings.threads)
    return model.place(settings.device, settings.precision)


def named_model(settings: Settings) -> Model:
    if settings.model is None:
        raise RunError("--model is needed, such as --model google-t5/t5-small")
    return formats.load(settings.model, settings.languages, settings.loading)


def read_pairs(files: list[Path], settings: Settings) -> list[tuple[str, str]]:
    return [(row.source, row.target) for row in fit_rows(Selection(files), settings.languages)]


def saved_base(run: Run, name: str | None) -> Model:
    if not run.base_folder.exists():
        raise RunError(f"{run.folder}: no model here; it is in the trainer's run folder")
    return native.load(run.folder_of(name))


def placed_base(run: Run, name: str | None) -> Model:
    """Streams whose folders share a file of weights share them in memory too. None trains them."""
    base, settings = saved_base(run, name), run.settings
    file = (run.folder_of(name) / native.WEIGHTS).stat()
    key = file.st_dev, file.st_ino, file.st_mtime_ns, settings.device, settings.precision
    base.network = _NETWORKS.setdefault(key, base.network)
    hardware.return_freed_memory()
    return placed(base, settings)


def share_bases(runs: Sequence[Run]) -> None:
    """Equal weights become one file, where the disk allows that."""
    folders = (each for run in runs for each in (run.base_folder, *run.folder.glob("bases/[!.]*")))
    distinct: list[Path] = []
    for file in (folder / native.WEIGHTS for folder in folders):
        same = (o for o in distinct if o.samefile(file) or filecmp.cmp(o, file, shallow=False))
        if not (first := next(same, None)):
            distinct.append(file)
        elif not first.samefile(file):
            with suppress(OSError), written_aside(file) as aside:
                aside.hardlink_to(first)


def keep_base(run: Run, base: Model, name: str | None) -> None:
    if not run.folder_of(name).exists():
        with written_aside(run.folder_of(name)) as aside:
            aside.mkdir()
            native.save(base, aside)


def run_model(run: Run, version: int | None = None) -> Model:
    """The last saved version, unless another is named."""
    kept = run.checkpoints
    checkpoint = kept.latest() if version is None else kept.of_version(version)
    if checkpoint and checkpoint.state.weights != checkpoint.base:
        return snapshots.model(checkpoint)
    return saved_base(run, checkpoint.base if checkpoint else None)


@dataclass
class Materials:
    """What a trainer reads from outside the run. Gathering it writes nothing."""

    base: Model
    tests: dict[str, Pairs]
    terms: Sequence[Term]

    @classmethod
    def gather(cls, run: Run) -> Materials:
        tests = {name: _test_set(run, name) for name in run.settings.tests}
        terms = _terms(run)
        if not run.base_folder.exists():
            return cls(placed(named_model(run.settings), run.settings), tests, terms)
        base = placed_base(run, None)
        if run.given.keys() & {"model", "loading"}:
            named = fingerprint(named_model(run.settings))
            if named != fingerprint(base) and not run.folder_of(named).exists():
                raise RunError(
                    f"model: {run.settings.model} is not the base that this run began with; "
                    "`keepup rebase` changes to it"
                )
        return cls(base, tests, terms)

    @contextmanager
    def trainer(self, run: Run, log: Log) -> Iterator[TrainerConsumer]:
        settings = run.settings

        def later_base(name: str) -> Model | None:
            return placed_base(run, name) if run.folder_of(name).exists() else None

        with (
            run.lock("at-work", wait=True),
            run.interpreter(log, may_copy=False) as interpreter,
            closing(Derived(run.key_file)) as key_file,
        ):
            tests = Tests(self.tests, settings.test_every, Terms(self.terms))
            consumer = TrainerConsumer(
                log,
                self.base,
                settings.plan,
                run.checkpoints,
                interpreter,
                tests,
                run.trainer_id(),
                settings.baseline_file,
                key_file,
                later_base,
            )
            self.keep(run)
            yield consumer

    def keep(self, run: Run) -> None:
        """The run keeps its own copies, and so outlives the files that it was given."""
        keep_base(run, self.base, None)
        for name, pairs in self.tests.items():
            if not _test_file(run, name).exists():
                with written_aside(_test_file(run, name)) as aside:
                    aside.write_text(json.dumps(pairs))
        if self.terms:
            with written_aside(run.folder / TERMS) as aside:
                aside.write_text(json.dumps(self.terms))


def _terms(run: Run) -> Sequence[Term]:
    """A list that is given replaces the run's own, from here on."""
    if "terms" not in run.given and (run.folder / TERMS).exists():
        return json.loads((run.folder / TERMS).read_bytes())
    place = run.settings.terms
    return read_terms(Path(place), run.settings.languages) if place else []


def _test_file(run: Run, name: str) -> Path:
    return run.folder / "tests" / f"{name}.json"


def _test_set(run: Run, name: str) -> Pairs:
    file, place = _test_file(run, name), run.settings.tests[name]
    stored = [tuple(pair) for pair in json.loads(file.read_bytes())] if file.exists() else None
    if stored and name not in run.given.get("tests", {}):
        return stored
    pairs = read_pairs(named_files(place), run.settings)
    if not pairs:
        raise RunError(f"--test {name}: {place} has no sentence pairs")
    if stored and stored != pairs:
        raise RunError(f"--test {name}: not the set that this run has by that name; use another")
    return pairs
