"""What a trainer is told to do, and all that it must remember besides weights. No torch."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from consumers.errors import RunError
from streams.cutting import Rule
from streams.evaluations import Claim, Counts, Progress
from trainer.learning import strategies
from trainer.learning.state import LearnerStates
from trainer.settings import Parts, Precision

CHANGEABLE = ("strategy", "stage", "delay", "decoding", *strategies.PARTS)  # on a run in service


class Plan(Parts):
    """The settings that decide weights and outputs."""

    pair: str
    strategy: str
    rule: Rule
    precision: Precision


class Tally(BaseModel):
    """Summed counts of the adapting model and of the frozen one."""

    segments: int = 0
    counts: Counts = [0] * 30
    baseline_counts: Counts = [0] * 30

    def add(self, other: Tally) -> None:
        self.segments += other.segments
        self.counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        pairs = zip(self.baseline_counts, other.baseline_counts, strict=True)
        self.baseline_counts = [a + b for a, b in pairs]


class OpenStage(BaseModel):
    all: Tally = Tally()
    new: Tally = Tally()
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
    time: datetime | None = None  # of the last segment
    learner: LearnerStates = LearnerStates()
    weights: str | None = None  # the hash of those that serve, or the base's name
    published: int = 0  # position in the evaluations topic
    changed_plan: Plan | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return self.changed_plan.model_dump() if self.changed_plan else self.claim.settings


def is_changeable(setting: str) -> bool:
    return setting.partition(".")[0] in CHANGEABLE


def refuse_changes(was: Claim, now: Claim) -> None:
    if was.log != now.log:
        raise RunError(
            "the log is not the one that this run began with: it was deleted or replaced"
        )
    if was.base_sha256 != now.base_sha256:
        raise RunError("model: not the base model that this run began with; use a new --run")
    before, after = _flat(was.settings), _flat(now.settings)
    # A setting that the run began without must keep its default.
    sections = {name: part for name, part in strategies.PARTS.items() if was.settings.get(name)}
    usual = {name: part.model_copy(update={"enabled": True}) for name, part in sections.items()}
    before = _flat(strategies.parts("frozen", **usual).model_dump(mode="json")) | before
    del before["pace"], after["pace"]  # no setting, but a default that a release may change
    for key in sorted(before | after, key=lambda key: key != "strategy"):  # it explains the rest
        if before.get(key) != after.get(key):
            name = key.removeprefix("rule.")
            change = f"{before.get(key)}, not {after.get(key)}"
            advice = "`keepup configure` changes it" if is_changeable(name) else "use a new --run"
            raise RunError(f"{name}: this run began with {change}; {advice}")


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= {prefix + key: "on"} | _flat(value, f"{prefix}{key}.")
        elif key != "enabled":  # it shows in whether the part is there
            flat[prefix + key] = value
    return flat
