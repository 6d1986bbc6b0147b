"""What the evaluations topic holds. A restart may repeat an event; each has a natural key."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

Counts = list[int]  # sacrebleu's additive statistics: 10 for BLEU, 18 for chrF, 2 for TER
Verdict = Literal["promoted", "refused", "deferred"]
Obeyed = Literal["rolled_back", "retracted", "unlearned", "rebased", "reconfigured"]


def now() -> datetime:
    return datetime.now(UTC)


class Claim(BaseModel):
    """The topic's first event: which trainer the stream belongs to, and what it runs."""

    type: Literal["claim"] = "claim"
    trainer: str
    log: str
    base_sha256: str
    settings: dict[str, Any]  # those that decide weights and outputs
    signatures: dict[str, str]  # sacrebleu's, for every score in the stream


class Scored(BaseModel):
    """One segment, as translated before it was learned."""

    type: Literal["scored"] = "scored"
    position: int
    id: str
    time: datetime
    wall_time: datetime = Field(default_factory=now)
    stage: int
    version: int
    source: str
    target: str
    output: str
    baseline: str
    repeat: bool  # its source was seen before
    revises: int | None  # the position that it supersedes
    counts: Counts
    baseline_counts: Counts
    shown: str | None = None  # what the translator was given to correct
    shown_edits: int | None = None  # TER's edits from `shown` to `target`


class TermUse(BaseModel):
    """A listed term in a segment's source, and where its translation appears."""

    type: Literal["term"] = "term"
    position: int
    term: str
    wanted: str  # its first listed translation
    time: datetime
    stage: int
    repeat: bool
    in_target: bool
    in_output: bool
    in_baseline: bool


class Decision(BaseModel):
    """What became of a stage's model, or what a user undid. `position` and `kind` are its key."""

    type: Literal["decision"] = "decision"
    position: int
    kind: Verdict | Obeyed
    time: datetime  # the stream's
    wall_time: datetime = Field(default_factory=now)
    stage: int
    version: int  # that serves from here on
    reason: str  # of a retraction, the segment's id
    pairs: list[int] = []  # the positions that it retracted
    # The gate's held-out sentences, and each model's loss per token on them.
    sentences: int | None = None
    candidate_loss: float | None = None
    incumbent_loss: float | None = None
    base_loss: float | None = None


class SetAside(BaseModel):
    """An unfit record, or a pair that was scored but is too plainly wrong to learn from."""

    type: Literal["set_aside"] = "set_aside"
    position: int
    wall_time: datetime = Field(default_factory=now)
    reason: str
    excerpt: str


class Comparison(BaseModel):
    """The adapting model beside the frozen one. Scores are absent where there is no text."""

    segments: int = 0
    bleu: float | None = None
    chrf: float | None = None
    ter: float | None = None
    baseline_bleu: float | None = None
    baseline_chrf: float | None = None
    baseline_ter: float | None = None
    gain: float | None = None  # in BLEU


class StageReport(Comparison):
    """A stage's scores before it was learned, and how learning it went."""

    type: Literal["stage"] = "stage"
    stage: int
    time: datetime  # of its last segment
    wall_time: datetime = Field(default_factory=now)
    version: int  # after learning it
    new_segments: int  # whose source was not seen before
    new_gain: float | None
    loss: float | None  # per target token
    steps: int
    skipped_steps: int
    too_long: int
    translate_seconds: float
    baseline_seconds: float
    train_seconds: float
    peak_megabytes: float | None = None  # of the trainer's process


class HeldOutLine(BaseModel):
    type: Literal["test_output"] = "test_output"
    name: str
    version: int
    line: int
    source: str
    target: str
    output: str


class HeldOutReport(Comparison):
    """A test set under one version. Volatility is against the version tested before it."""

    type: Literal["test"] = "test"
    name: str
    version: int
    wall_time: datetime = Field(default_factory=now)
    learned: int
    changed_lines: int | None
    changed_bleu: float | None


class SecondUses(BaseModel):
    """Words in new sentences' targets that had come exactly once before."""

    words: int = 0
    in_output: int = 0
    in_baseline: int = 0


class FigureErrors(BaseModel):
    """Outputs with a figure that is in neither source nor reference, or without one of both."""

    invented: int = 0
    lost: int = 0


class Progress(BaseModel):
    """Totals so far."""

    type: Literal["progress"] = "progress"
    wall_time: datetime = Field(default_factory=now)
    position: int = 0  # in the segments topic
    counted: int = 0  # the cutter's count of segments before that position
    learned: int = 0
    set_aside: int = 0
    doubted: int = 0  # scored, and counted in `learned`, but too plainly wrong to learn from
    duplicates: int = 0
    revisions: int = 0
    too_long: int = 0
    skipped_steps: int = 0
    stages: int = 0
    refusals: int = 0
    version: int = 0
    weights_sha256: str | None = None  # known at checkpoints
    scores: Comparison = Comparison()
    new_scores: Comparison = Comparison()
    second_uses: SecondUses = SecondUses()
    figures: FigureErrors = FigureErrors()
    baseline_figures: FigureErrors = FigureErrors()
    tests: dict[str, HeldOutReport] = {}


Evaluation = (
    Claim
    | Scored
    | TermUse
    | SetAside
    | StageReport
    | Decision
    | HeldOutLine
    | HeldOutReport
    | Progress
)
EVALUATION: TypeAdapter[Evaluation] = TypeAdapter(
    Annotated[Evaluation, Field(discriminator="type")]
)
