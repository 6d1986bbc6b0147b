"""All that a learner remembers, besides tensors and the log. No torch."""

import math

from pydantic import BaseModel

from streams.view import View
from trainer.memory.view import MemoryView, Trust
from trainer.settings import Memory, Parts

RECENT = 1000  # sentences that show what is usual
USUAL_FROM = 100  # with fewer, nothing is unusual


class Recent(BaseModel):
    values: list[float] = []

    def extend(self, values: list[float]) -> None:
        self.values = [*self.values, *(round(value, 3) for value in values)][-RECENT:]

    def quantile(self, share: float, otherwise: float) -> float:
        if len(self.values) < USUAL_FROM or share >= 1:
            return otherwise
        return sorted(self.values)[int(share * len(self.values))]


class GateState(BaseModel):
    """Pairs are named by ordinal."""

    anchors: list[int] = []  # never trained on, so that they can judge every model
    held: list[int] = []  # judged the last stage, and join the next
    backlog: list[int] = []  # of refused stages, and owed one more try
    pace: float = 1  # multiplies the rate
    slip: float = 0  # loss per token given up since the best model


class LearnerState(BaseModel):
    version: int = 0
    position: int = 0  # in the log
    # Ordinals: the pairs before them have come; may be used; had their update; had their stage.
    count: int = 0
    available: int = 0
    updated: int = 0
    staged: int = 0
    unsifted: tuple[int, int] | None = None  # ordinals that the filters must see again
    set_aside: dict[int, int] = {}  # as in MemoryView
    # Models are named by a hash, and the base that the run began with by None.
    base: str | None = None
    reader: str | None = None  # of the memory's keys
    gate: GateState = GateState()
    novelties: Recent = Recent()
    losses: Recent = Recent()  # per token, of accepted pairs
    doubted: list[bool] = []  # of the last few pairs

    def memory(self, view: View, parts: Parts, trust: Trust) -> MemoryView:
        return MemoryView(view, self.set_aside, bool(parts.memory), trust)

    def usual_novelty(self, settings: Memory) -> float:
        return self.novelties.quantile(1 - settings.strange, math.inf)


class LearnerStates(BaseModel):
    now: LearnerState = LearnerState()
    at_version: LearnerState = LearnerState()  # when the serving version was made
    last_version: int = 0  # numbers are never reused
