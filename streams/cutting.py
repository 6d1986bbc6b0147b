"""The rules that cut segments into batches, for the embedded log and for Faust alike."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from pydantic import BaseModel

from streams.errors import StreamError
from streams.log import Log, Record
from streams.segments import (
    Erased,
    Flush,
    GlossaryChange,
    Origin,
    Rebase,
    Reconfigure,
    Retract,
    Rollback,
    Segment,
    Unlearn,
    origin_of,
    parse,
    sitting_day,
)

Kind = Literal["update", "stage"]


@dataclass(frozen=True)
class Rule:
    stage: int | Literal["day"]
    updates: int  # sentences in each of the batches ahead of the stage that holds them; 0 is none

    def __str__(self) -> str:
        updates = f"with updates of {self.updates:d}" if self.updates else "without updates"
        return f"--stage {self.stage} {updates}"


class Batch(BaseModel):
    """Names a range of the segments topic; 3,000 pairs would not fit in a Kafka message."""

    kind: Kind
    start: int
    end: int  # exclusive
    flushed: bool = False
    rollback_to: int | None = None  # its last record is that command
    unlearn_to: int | None = None  # likewise
    rebase: Rebase | None = None
    reconfigure: Reconfigure | None = None
    counted: int  # fit segments before `end`
    opened: tuple[int, int]  # `end` and `counted` of the last stage: where a cutter resumes
    rule: Rule  # that the run began with
    changed_rule: Rule | None = None  # that holds from `opened` on
    log: str

    @property
    def order(self) -> tuple[int, bool]:
        """Rises along the topic, except for a batch that was sent twice."""
        return self.end, self.kind == "stage"

    def check(self, rule: Rule, log: Log) -> None:
        if self.log != log.identity:
            raise StreamError("a topic of this stream was deleted and made again; use a new stream")
        if self.rule != rule:
            raise StreamError(
                f"stage or strategy: this log was cut by {self.rule}, not {rule}; "
                "`keepup configure` changes them"
            )


def last_batch(log: Log) -> Batch | None:
    end = log.end("batches")
    records = list(log.scan("batches", max(end - 1, 0), end))
    return Batch.model_validate_json(records[0].value) if records else None


class Cutter:
    """Keeps nothing of its own: it resumes from its last batch, and rereads one stage at most."""

    def __init__(self, log: Log, rule: Rule) -> None:
        self.log, self.rule = log, rule
        last = last_batch(log)
        if last:
            last.check(rule, log)
        self._changed_rule = last.changed_rule if last else None
        self._sent = last.order if last else (0, True)
        self._opened = last.opened if last else (0, 0)
        self.position, self._counted = self._opened
        self._updated = self.position
        self._day: date | None = None
        self._ready: list[Batch] = []

    def feed(self, record: Record) -> None:
        """Records may come again, or with gaps, which are filled from the log."""
        if record.position > self.position:
            self._read_up_to(record.position)
        if record.position >= self.position:
            self._cut(record)

    def publish(self) -> None:
        if self._ready:
            self.log.append("batches", [(None, b.model_dump_json().encode()) for b in self._ready])
            self._ready = []

    def catch_up(self) -> None:
        self._read_up_to(self.log.end("segments"))
        self.publish()

    def _read_up_to(self, end: int) -> None:
        for record in self.log.scan("segments", self.position, end):
            self._cut(record)
        self.position = max(self.position, end)

    def _cut(self, record: Record) -> None:
        event = None if origin_of(record) is Origin.IMPORTED else parse(record)
        self.position = record.position + 1
        if isinstance(event, Segment | Erased):
            rule = self._changed_rule or self.rule
            if rule.stage == "day" and event.time:
                day = sitting_day(event.time)
                # Only a later day closes the stage: a late edit to yesterday's text joins today.
                if self._day and day > self._day:
                    self._emit("stage", record.position)
                self._day = max(day, self._day or day)
            self._counted += 1
            in_stage = self._counted - self._opened[1]
            if rule.updates and in_stage % rule.updates == 0:
                self._emit("update", self.position)
            if in_stage == rule.stage:
                self._emit("stage", self.position)
        elif type(event) is Flush:
            self._emit("stage", self.position, flushed=True)
        elif type(event) is Rollback:
            self._emit("stage", self.position, flushed=True, rollback_to=event.to)
        elif type(event) is Rebase:
            self._emit("stage", self.position, flushed=True, rebase=event)
        elif type(event) is Reconfigure:
            self._changed_rule = Rule(event.stage, event.updates)
            self._emit("stage", self.position, flushed=True, reconfigure=event)
        elif type(event) is Unlearn:
            self._emit("update", self.position, unlearn_to=event.to)
        elif type(event) in (Retract, GlossaryChange):  # which then hold for whole batches
            self._emit("update", self.position)

    def _emit(self, kind: Kind, end: int, **command: Any) -> None:
        start, self._updated = self._updated, end
        if kind == "stage":
            start, self._opened, self._day = self._opened[0], (end, self._counted), None
        batch = Batch(
            kind=kind,
            start=start,
            end=end,
            **command,
            counted=self._counted,
            opened=self._opened,
            rule=self.rule,
            changed_rule=self._changed_rule,
            log=self.log.identity,
        )
        if batch.order > self._sent:
            self._ready.append(batch)
        if len(self._ready) >= 1000:
            self.publish()
