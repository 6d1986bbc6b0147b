"""A batch's records, sorted into those to learn, those set aside, and duplicates."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from consumers.seen import History, Seen
from streams.evaluations import SetAside
from streams.log import Record
from streams.segments import Segment, Unfit, parse

EXCERPT = 300  # bytes


class Arrival(NamedTuple):
    position: int
    segment: Segment
    history: History


@dataclass
class Intake:
    fit: list[Arrival] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)
    duplicates: int = 0


def take_in(records: Iterable[Record], seen: Seen) -> Intake:
    intake = Intake()
    for record in records:
        event, position = parse(record), record.position
        if isinstance(event, Unfit):
            start = record.value[:EXCERPT].decode(errors="replace").replace("\0", "\\0")
            intake.set_aside.append(SetAside(position=position, reason=event.reason, excerpt=start))
        elif isinstance(event, Segment):
            event.id = event.id or f"@{position}"
            history = seen.note(position, event.id, event.source, event.target)
            if history.duplicate:
                intake.duplicates += 1
            else:
                intake.fit.append(Arrival(position, event, history))
    return intake
