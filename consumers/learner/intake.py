"""A batch's records, sorted into those to learn, those set aside, and duplicates."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from consumers.learner.seen import History, Seen
from streams.evaluations import SetAside
from streams.log import Record
from streams.segments import REPLAYED, Retract, Segment, Unfit, id_of, parse

EXCERPT = 300  # bytes


class Arrival(NamedTuple):
    position: int
    segment: Segment
    history: History
    confirmed: bool


@dataclass
class Intake:
    fit: list[Arrival] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)
    duplicates: int = 0
    retracted: str | None = None  # an id; the cutter ends a batch at each such order


def is_confirmed(record: Record) -> bool:
    """Sent live, by someone who expects it back; not history, in which some pairs are wrong."""
    return not (record.key or b"").startswith(REPLAYED)


def take_in(records: Iterable[Record], seen: Seen) -> Intake:
    intake = Intake()
    for record in records:
        event, position = parse(record), record.position
        if isinstance(event, Unfit):
            start = record.value[:EXCERPT].decode(errors="replace").replace("\0", "\\0")
            intake.set_aside.append(SetAside(position=position, reason=event.reason, excerpt=start))
        elif isinstance(event, Segment):
            event.id = id_of(event, record)
            history = seen.note(position, event.id, event.source, event.target)
            if history.duplicate:
                intake.duplicates += 1
            else:
                intake.fit.append(Arrival(position, event, history, is_confirmed(record)))
        elif isinstance(event, Retract):
            intake.retracted = event.id
    return intake
