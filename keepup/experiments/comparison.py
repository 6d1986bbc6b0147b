"""What `keepup report --paper` adds: a run beside other models, and beside COMET's scores."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean

from consumers.errors import RunError
from dashboards.page.answers import Document
from dashboards.papers import knowles
from keepup.run.folder import Run
from keepup.run.status import segments_in
from producers.tables.cells import table_rows
lazy from keepup.experiments.measuring import kept_translations, scores
lazy from keepup.run import models

Scores = dict[str, dict[str, float]]  # by test set, and then by system
COMET_COLUMNS = ["test", "system", "score"]


def section(run: Run, baselines: Mapping[str, str], comet: Path | None) -> Document:
    results = run.results
    tests = results.tests()
    names = list(dict.fromkeys(row["name"] for row in tests))
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        length = segments_in(interpreter, results.progress()[1])
    others = _score(run, baselines, names) if baselines else {}
    given = _read_comet(comet, tests) if comet else {}
    return knowles.run(results.stages(), tests, results.terms(), length, others, given)


def _score(run: Run, baselines: Mapping[str, str], tests: Sequence[str]) -> Scores:
    """On the run's own copies of its test sets, and with its decoding."""
    if not tests:
        raise RunError(
            f"{run.folder}: --baseline needs a run with a test set, such as the epilogue"
        )
    found: Scores = {test: {} for test in tests}
    for name, place in baselines.items():
        settings = run.settings.model_copy(update={"model": place})
        model = models.placed(models.named_model(settings), settings)
        for test in tests:
            pairs = [(row["source"], row["target"]) for row in run.results.test_outputs(test, 0)]
            outputs = kept_translations(model, pairs, settings)
            found[test][name.capitalize()] = scores(outputs, pairs, settings)["bleu"]
    return found


def _read_comet(file: Path, tests: Sequence[Document]) -> Scores:
    """A system is a version or a baseline's name. Its score is the mean of its lines."""
    rows = table_rows(file, "," if file.suffix.lower() == ".csv" else "\t")
    if [cell.strip().lower() for cell in next(rows, (0, []))[1]] != COMET_COLUMNS:
        raise RunError(f"{file}, line 1: the columns must be {', '.join(COMET_COLUMNS)}")
    tested = {(row["name"], str(row["version"])) for row in tests}
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number, row in rows:
        if not any(cells := [cell.strip() for cell in row]):
            continue
        try:
            test, system, score = cells
            if not math.isfinite(float(score)):
                raise ValueError(score)
        except ValueError:
            raise RunError(f"{file}, line {number}: not a test, a system and a number") from None
        if (test, system if system.isdecimal() else "0") not in tested:
            raise RunError(f"{file}, line {number}: the run has not tested {system} on {test}")
        found[test][system.capitalize()].append(float(score))
    return {test: {s: mean(each) for s, each in systems.items()} for test, systems in found.items()}
