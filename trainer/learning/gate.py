"""Whether a stage's model may serve, judged on sentences that no model has trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from trainer.forced import read
from trainer.learning.loss import focused
from trainer.learning.state import GateState
from trainer.memory.store import Entry, plain
from trainer.memory.view import MemoryView
from trainer.model import Model, Pair
from trainer.settings import Gate

SLOWER, FASTER, SLOWEST = 0.2, 2.0, 1e-4  # the pace after a refusal, and after a promotion
MOST_SLIP = 0.01  # loss per token; more is a decline however noisy the sentences are
LEEWAY = 0.022  # per token; what one stage may forget of the anchors
BOTH = ("loss", "errors")
ANCHORS_RENEWED = 5  # at each promotion, so that they follow a stream that changes for good


@dataclass(frozen=True)
class Verdict:
    kind: Literal["promoted", "refused", "deferred"]
    reason: str
    sentences: int | None = None
    candidate_loss: float | None = None
    incumbent_loss: float | None = None
    base_loss: float | None = None


class Trial(NamedTuple):
    fresh: list[Entry]  # to train on
    retried: list[Entry]  # also to train on
    held: list[Entry]
    anchors: list[Entry]


def arrange(
    lessons: list[Entry], past: MemoryView, ledger: GateState, settings: Gate
) -> Trial | None:
    """None if there are too few new sentences to judge by."""
    new = [e for e in lessons if not any(past.between(0, e.ordinal).with_source(e.source))]
    count = min(settings.sentences, len(new) // 5)
    if count < min(settings.fewest, settings.sentences):
        return None
    held, anchors = new[-count:], past.lessons_at(ledger.anchors)
    judges = {plain(entry.source) for entry in held + anchors}
    fresh, retried = (
        [entry for entry in entries if plain(entry.source) not in judges]
        for entries in (
            past.lessons_at(ledger.held) + lessons,
            past.lessons_at(ledger.backlog[: len(lessons) // 2]),
        )
    )
    ledger.backlog = ledger.backlog[len(lessons) // 2 :]
    return Trial(fresh, retried, held, anchors)


def judge(
    trial: Trial, models: Sequence[Model], ledger: GateState, settings: Gate, focus: float = 0
) -> Verdict:
    """`models` are the candidate, the incumbent and the base. Notes the outcome in the ledger."""
    pairs = [(entry.source, entry.target) for entry in trial.held + trial.anchors]
    by_model = {id(model): model for model in models}
    read_by = {key: _sums(model, pairs, focus) for key, model in by_model.items()}
    candidate, incumbent, base = (read_by[id(model)] for model in models)
    old = slice(len(trial.held), None)
    change, error = _excess(candidate, incumbent, "loss")
    # Small declines add up, so noise is forgiven once, not at every stage.
    slip = max(0, ledger.slip + change)
    # What an earlier model gave up is held against no candidate that wins some of it back.
    declines, declines_on_old = change > 0, _excess(candidate[old], incumbent[old], "loss")[0] > 0
    below_base = _excess(candidate, base, "loss")[0] > MOST_SLIP / 10
    checks = {
        # A wrecked model, unsure of everything, can have a lower loss than one sure of itself.
        "worse than the serving model": not np.isfinite(change)
        or (declines and slip > min(error, MOST_SLIP))
        or _clearly_worse(candidate, incumbent, ["errors"]),
        "worse than the base model": declines
        and (below_base or _clearly_worse(candidate, base, ["errors"])),
        # The stage's own sentences would favour a model that had learned a stage of bad pairs.
        "worse on older sentences": _clearly_worse(candidate[old], incumbent[old], BOTH, LEEWAY)
        or (declines_on_old and _clearly_worse(candidate[old], base[old], BOTH)),
    }
    refusal = next((reason for reason, failed in checks.items() if failed), None)
    held = [entry.ordinal for entry in trial.held]
    if refusal:
        ledger.held, ledger.pace = held, max(SLOWEST, ledger.pace * SLOWER)
        ledger.backlog += [entry.ordinal for entry in trial.fresh]
    else:
        most = -(-settings.sentences // 2)
        joining = held[::4][: max(most - len(trial.anchors), ANCHORS_RENEWED)]
        anchors = [entry.ordinal for entry in trial.anchors] + joining
        ledger.anchors = anchors[-most:]
        ledger.held = [o for o in anchors[:-most] + held if o not in ledger.anchors]
        ledger.slip, ledger.pace = slip, min(1, ledger.pace * FASTER)
    sums, tokens = (candidate, incumbent, base), max(base["tokens"].sum(), 1)
    means = [float(np.nan_to_num(each["loss"].sum() / tokens, nan=1e9)) for each in sums]
    figures = "loss {:.3f}, serving {:.3f}, base {:.3f}".format(*means)
    reason = f"{refusal or 'passed'} ({len(pairs)} held-out sentences: {figures})"
    return Verdict("refused" if refusal else "promoted", reason, len(pairs), *means)


def _sums(model: Model, pairs: list[Pair], focus: float) -> np.ndarray:
    """By the loss that training lowers: a focus makes a model surer, which cross-entropy fines."""
    rows = [
        (float(focused(r.losses, focus).sum()), int(r.errors.sum()), len(r.losses))
        if r
        else (0, 0, 0)
        for r in read(model, pairs)
    ]
    return np.array(rows, [("loss", float), ("errors", float), ("tokens", float)])


def _excess(one: np.ndarray, other: np.ndarray, measure: str) -> tuple[float, float]:
    """Per token, with its standard error."""
    by_sentence, tokens = one[measure] - other[measure], other["tokens"].sum()
    if not tokens:
        return 0, 0
    spread = by_sentence.std() * len(by_sentence) ** 0.5
    return float(by_sentence.sum() / tokens), float(spread / tokens)


def _clearly_worse(
    one: np.ndarray, other: np.ndarray, measures: Sequence[str], leeway: float = MOST_SLIP / 5
) -> bool:
    excesses = (_excess(one, other, measure) for measure in measures)
    return any(excess > 2 * error + leeway for excess, error in excesses)
