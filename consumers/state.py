"""What a trainer is told to do, and all that it must remember besides weights. No torch."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from consumers.errors import RunError
from streams.cutting import Rule
from streams.evaluations import Claim, Counts, Progress
from trainer.settings import Decoding, Online, Precision, Stages


class Plan(BaseModel):
    """The settings that decide weights and outputs. A part that is switched off is None."""

    pair: str
    strategy: str
    rule: Rule
    seed: int
    precision: Precision
    decoding: Decoding
    stages: Stages | None
    online: Online | None


class Tally(BaseModel):
    """Summed counts of the adapting model and of the frozen one."""

    segments: int = 0
    counts: Counts = [0] * 30
    baseline_counts: Counts = [0] * 30

    def add(self, counts: Counts, baseline_counts: Counts) -> None:
        self.segments += 1
        self.counts = [a + b for a, b in zip(self.counts, counts, strict=True)]
        pairs = zip(self.baseline_counts, baseline_counts, strict=True)
        self.baseline_counts = [a + b for a, b in pairs]


class OpenStage(BaseModel):
    all: Tally = Tally()
    new: Tally = Tally()
    time: datetime | None = None
    loss: float = 0
    tokens: int = 0
    steps: int = 0
    skipped_steps: int = 0
    too_long: int = 0
    translate_seconds: float = 0
    baseline_seconds: float = 0
    train_seconds: float = 0


class Tested(BaseModel):
    """A test set's last outputs, for the next volatility, and the frozen model's counts on it."""

    outputs: list[str]
    baseline_counts: Counts


class State(BaseModel):
    claim: Claim
    next_batch: int = 0  # position in the batches topic
    order: tuple[int, bool] = (0, True)  # of the last batch done
    progress: Progress = Progress()
    all: Tally = Tally()
    new: Tally = Tally()
    stage: OpenStage = OpenStage()
    tested: dict[str, Tested] = {}


def refuse_changes(was: Claim, now: Claim) -> None:
    if was.log != now.log:
        raise RunError(
            "the log is not the one that this run began with: it was deleted or replaced"
        )
    if was.base_sha256 != now.base_sha256:
        raise RunError("model: not the base model that this run began with; use a new --run")
    before, after = _flat(was.settings), _flat(now.settings)
    # Only the keys it began with: a later release may add settings.
    for key in before:
        if before[key] != after.get(key):
            name = key.removeprefix("rule.")
            raise RunError(
                f"{name}: this run began with {before[key]}, not {after.get(key)}; use a new --run"
            )


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
