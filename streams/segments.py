"""What the segments topic holds, and which records are set aside."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from enum import IntEnum
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from streams.log import Entry, Record

LONGEST_TEXT = 10_000  # characters
CLOCK_SLACK = 24 * 3600  # seconds that a segment's time may lie after its arrival
_NO_NUL = r"^[^\x00]*$"
_EARLIEST = datetime(1000, 1, 1, tzinfo=UTC).timestamp()
_YEAR = 366 * 24 * 3600
_NIGHT_ENDS = timedelta(hours=5)

Text = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=LONGEST_TEXT, pattern=_NO_NUL
    ),
]
Id = Annotated[
    str, Field(min_length=1, max_length=200, pattern=_NO_NUL, coerce_numbers_to_str=True)
]


def _or_ignored(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """A sender may have a key of its own by that name."""
    try:
        return validate(tuple(value) if isinstance(value, list) else value)
    except ValidationError:
        return None


_OR_IGNORED = WrapValidator(_or_ignored)


class Segment(BaseModel):
    """A finished translation. Other keys are ignored."""

    model_config = ConfigDict(use_attribute_docstrings=True, cache_strings="keys")

    type: Literal["segment"] = "segment"
    id: Id | None = None
    """Sent again with the same text it counts once; with other text it is a revision."""
    time: datetime | None = None
    """When it was said or translated; UTC if no zone is given, and its arrival if absent."""
    source: Text
    target: Text
    shown: Annotated[str, Field(max_length=LONGEST_TEXT, pattern=_NO_NUL)] | None = None
    """The machine translation that the translator started from, if any."""
    author: Annotated[
        Annotated[str, Field(max_length=200, pattern=_NO_NUL)] | None, _OR_IGNORED
    ] = None
    """Who translated it."""
    served: Annotated[Annotated[str, Field(pattern=_NO_NUL)] | None, _OR_IGNORED] = None
    """What keepup's server last answered for this source. It is scored as the output."""
    marked: Annotated[tuple[str, str] | None, _OR_IGNORED] = None
    """Source and target with their inline tags, where the server took some out."""


class Erased(BaseModel):
    """What an erasure leaves of a segment, so that all others keep their ordinals and stages."""

    type: Literal["erased"]
    id: Id | None = None  # None for a duplicate
    time: datetime


class _Signed(BaseModel):
    by: Annotated[Annotated[str, Field(pattern=_NO_NUL)] | None, _OR_IGNORED] = None
    """Who gave the command."""


class Flush(BaseModel):
    """Closes the open stage, however few segments it holds."""

    type: Literal["flush"]


class Rollback(_Signed):
    """Returns to a version, and sets aside all that was learned after it."""

    type: Literal["rollback"]
    to: NonNegativeInt


class Retract(_Signed):
    """Takes a segment out of the memory and of future training."""

    type: Literal["retract"]
    id: Id
    only: int | None = Field(None, ge=0, lt=1 << 50)  # one position; what it revised counts again
    erase: bool = False  # its text is to be removed from the log too


class Unlearn(_Signed):
    """Returns to a version's weights, and drops the later ones. All pairs since are still due."""

    type: Literal["unlearn"]
    to: int = Field(ge=0, lt=1 << 50)


class GlossaryChange(_Signed):
    """Gives terms their translations, the preferred one first. A term with none is removed."""

    type: Literal["glossary"]
    terms: dict[Text, list[Text]]


class Rebase(_Signed):
    """Goes on from another base model, which the trainer's folder holds."""

    type: Literal["rebase"]
    base: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]  # its fingerprint
    name: Text


class Reconfigure(_Signed):
    """Other settings, from here on."""

    type: Literal["settings"]
    changes: dict[str, Any]  # all since the run began
    plan: dict[str, Any]  # what they come to for the trainer
    stage: PositiveInt | Literal["day"]  # and for the cutter
    updates: NonNegativeInt


Command = Flush | Rollback | Retract | Unlearn | GlossaryChange | Rebase | Reconfigure
FLUSH = Flush(type="flush")


class Origin(IntEnum):
    """How a segment came. Its record's key tells."""

    LIVE = 0  # from someone who expects it back
    REPLAYED = 1  # history, in which some pairs are wrong
    QUEUED = 2  # imported, and so never scored, but trained on
    IMPORTED = 3  # only remembered


_OURS = b"replay:"  # begins no other sender's key
KEYS = {Origin.REPLAYED: _OURS, Origin.QUEUED: _OURS + b"queue", Origin.IMPORTED: _OURS + b"import"}
_ORIGINS = {key: origin for origin, key in KEYS.items()}


def origin_of(record: Record) -> Origin:
    key = record.key or b""
    return _ORIGINS.get(key, Origin.REPLAYED) if key.startswith(_OURS) else Origin.LIVE


@dataclass(frozen=True)
class Unfit:
    reason: str


def parse(record: Record) -> Segment | Erased | Command | Unfit:
    """Depends on the record alone, so that every reader, at any later time, agrees."""
    try:
        segment = _validate(record.value)
    except ValidationError as error:
        return _command(record.value) or Unfit(_reason(error))
    moment = segment.time
    if moment is None:
        segment.time = datetime.fromtimestamp(record.written, UTC)
        return segment
    if moment.tzinfo is None:
        moment = segment.time = moment.replace(tzinfo=UTC)
    # The test of the year alone is ten times as quick, and passes all that is clearly history.
    if (
        1000 < moment.year < 1969 + record.written / _YEAR
        or _EARLIEST < moment.timestamp() < record.written + CLOCK_SLACK
    ):
        return segment
    return Unfit(f"time: {moment.date()} is in the future, or implausibly old")


def as_entry(event: Segment | Erased | Command, key: bytes | None = None) -> Entry:
    return key, event.model_dump_json(exclude_none=True).encode()


def sitting_day(moment: datetime) -> date:
    """A sitting that passes midnight still belongs to the day on which it began."""
    return (moment - _NIGHT_ENDS).date() if moment.year > 1 else moment.date()


_validate = Segment.__pydantic_validator__.validate_json
_COMMAND: TypeAdapter[Command | Erased] = TypeAdapter(Command | Erased)


def _command(value: bytes) -> Command | Erased | None:
    try:
        return _COMMAND.validate_json(value)
    except ValidationError:
        return None


def _reason(error: ValidationError) -> str:
    first = error.errors()[0]
    plain = {"string_too_short": "empty", "string_pattern_mismatch": "holds a NUL character"}
    return ": ".join([*map(str, first["loc"]), plain.get(first["type"], first["msg"])])
