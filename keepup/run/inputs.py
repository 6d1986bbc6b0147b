"""Input files, as the commands take them."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass

from keepup.run.settings import Settings
from producers.files import Row
from producers.languages import Pair
from producers.replay import Clock, Feed, Selection, Spool, as_json
from streams.log import Log, Record
from streams.segments import Unfit, parse
from trainer.text.sentences import sentences

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Playback:
    selection: Selection
    speed: float | None = None  # None does not wait

    def spool(self, settings: Settings) -> Spool:
        needs_dates = (
            "--speed" if self.speed else "--stage day" if settings.stage == "day" else None
        )
        return Spool(self.selection.rows(settings.languages, needs_dates, sentences))

    def feed(self, log: Log, spool: Spool) -> Feed:
        return Feed(log, spool, Clock(self.speed) if self.speed else None)


def fit_rows(selection: Selection, pair: Pair) -> Iterator[Row]:
    """The rows that a stream would take. Each of the others is named in a warning."""
    for row in selection.rows(pair, split=sentences):
        verdict = parse(Record(0, time.time(), None, as_json(row)))
        if isinstance(verdict, Unfit):
            logger.warning("%s: set aside (%s)", row.place, verdict.reason)
        else:
            yield row
