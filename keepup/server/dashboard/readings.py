"""The numbers that /metrics gives."""

from collections.abc import Callable, Mapping

from consumers.errors import RunError
from keepup.run.folder import Run
from streams.evaluations import Progress
lazy from dashboards.alerts import ALERTS, WAITING
lazy from dashboards.page.answers import Asker

Values = Mapping[str, float | None]
Reader = Callable[[], Values]


def of_progress(progress: Progress) -> Values:
    tests = [test.gain for test in list(progress.tests.values()) if test.gain is not None]
    return {
        "segments_position": progress.position,
        "learned_sentences": progress.learned,
        "set_aside_records": progress.set_aside,
        "stages": progress.stages,
        "version": progress.version,
        "gain_bleu": progress.scores.gain,
        "new_gain_bleu": progress.new_scores.gain,
        "worst_test_gain_bleu": min(tests, default=None),
    }


def of_results(run: Run) -> Values:
    results = run.results
    try:
        recorded, progress = results.progress()
        values = {"database_up": 1, "evaluations_position": recorded, **of_progress(progress)}
        if results.exist():
            with results.connect() as connection:
                asker = Asker(connection, run.stream)
                for row in asker.rows(WAITING):
                    values |= row | {f"alert_{a.name}": asker.fires(a) for a in ALERTS}
    except RunError:
        return {"database_up": 0}
    return values
