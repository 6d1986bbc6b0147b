"""All that an adapting system remembers, besides tensors and its store. No torch."""

from pydantic import BaseModel

from trainer.memory.store import Span, Store
from trainer.memory.view import MemoryView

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
    """The gate's. Pairs are named by ordinal."""

    anchors: list[int] = []  # never trained on, so that they can judge every model
    held: list[int] = []  # judged the last stage, and join the next
    backlog: list[int] = []  # of refused stages, and owed one more try
    pace: float = 1  # multiplies the rate
    slip: float = 0  # loss per token given up since the best model


class LearnerState(BaseModel):
    version: int = 0
    # Ordinals: the pairs before them have come; may be used; had their update; had their stage.
    count: int = 0
    available: int = 0
    updated: int = 0
    staged: int = 0
    gaps: list[Span] = []  # rolled back
    ledger: GateState = GateState()
    novelties: Recent = Recent()
    losses: Recent = Recent()  # per token, of sound pairs
    doubted: list[bool] = []  # of the last few pairs

    def past(self, store: Store, position: float = float("inf")) -> MemoryView:
        edges = [0, *(edge for gap in self.gaps for edge in gap), self.count]
        spans = zip(edges[-2::-2], edges[::-2], strict=True)
        return MemoryView(tuple((store, span) for span in spans), position)


class Standings(BaseModel):
    now: LearnerState = LearnerState()
    at_version: LearnerState = (
        LearnerState()
    )  # when the serving version was made; a roll-back returns here
    last_version: int = 0  # numbers are never reused
