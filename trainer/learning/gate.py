"""Whether a stage's model may serve, judged on sentences that no model has trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from streams.view import Pair, plain
from trainer.forced import ForcedPass, read
from trainer.learning.loss import focused
from trainer.learning.state import GateState
from trainer.memory.index import Sentence, sentences_of
from trainer.memory.view import MemoryView
from trainer.metrics.scoring import edits
from trainer.model import Model
from trainer.settings import Gate
from trainer.translator import Translator

SLOWER, FASTER, SLOWEST = 0.2, 2.0, 1e-4  # the pace after a refusal, and after a promotion
MOST_SLIP = 0.01  # loss per token; more is a decline however noisy the sentences are
LEEWAY = 0.022  # per token; what one stage may forget of the anchors
FAR = 0.25  # mean change in a token's loss, up or down, from which translations are compared too
Passes = Sequence[ForcedPass | None]
_EDITS = [("edits", float), ("tokens", float)]
MORE_EDITS = "its translations need no fewer edits"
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


class Judgement(NamedTuple):
    verdict: Verdict
    slip: float  # as in GateState, if the candidate is promoted
    loss_share: float  # its plain loss, over the serving model's
    half_learned: bool  # a lower loss, but worse translations: between an old wording and a new


class Trial(NamedTuple):
    fresh: list[Pair]  # to train on
    retried: list[Pair]  # also to train on
    held: list[Pair]
    anchors: list[Pair]
    memory: MemoryView


def arrange(
    pairs: list[Pair], memory: MemoryView, state: GateState, settings: Gate
) -> Trial | None:
    """None if there are too few new sentences to judge by."""
    new = [p for p in pairs if not any(memory.before(p.ordinal).log.with_source(p.source))]
    count = min(settings.sentences, len(new) // 5)
    if count < min(settings.fewest, settings.sentences):
        return None
    held, anchors = new[-count:], memory.accepted_at(state.anchors)
    judges = {plain(pair.source) for pair in held + anchors}
    fresh, retried = (
        [pair for pair in each if plain(pair.source) not in judges]
        for each in (
            memory.accepted_at(state.held) + pairs,
            memory.accepted_at(state.backlog[: len(pairs) // 2]),
        )
    )
    state.backlog = state.backlog[len(pairs) // 2 :]
    return Trial(fresh, retried, held, anchors, memory)


def judge(
    trial: Trial,
    challenger: Translator,
    serving: Translator,
    base_model: Model,
    slip: float = 0,
    focus: float = 0,
) -> Judgement:
    sentences = [
        each
        for pair in trial.held + trial.anchors
        for each in sentences_of(pair, base_model.reader)
    ]
    texts = [(each.source, each.target) for each in sentences]
    models = challenger.model, serving.model, base_model
    passes = {key: read(model, texts) for key, model in {id(m): m for m in models}.items()}
    candidate, incumbent, base = (_sums(passes[id(model)], focus) for model in models)
    old = np.array([each.pair in trial.anchors for each in sentences], bool)
    change, error = _excess(candidate, incumbent, "loss")
    # Small declines add up, so noise is forgiven once, not at every stage.
    slip = max(0, slip + change)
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
    systems = [(each, passes[id(each.model)]) for each in (challenger, serving)]
    refusal = refusal or _as_served(sentences, trial.memory, systems, focus)
    sums, tokens = (candidate, incumbent, base), max(base["tokens"].sum(), 1)
    means = [float(np.nan_to_num(each["loss"].sum() / tokens, nan=1e9)) for each in sums]
    figures = "loss {:.3f}, serving {:.3f}, base {:.3f}".format(*means)
    reason = f"{refusal or 'passed'} ({len(texts)} held-out sentences: {figures})"
    share = float((candidate["plain"].sum() + 1e-9) / (incumbent["plain"].sum() + 1e-9))
    verdict = Verdict("refused" if refusal else "promoted", reason, len(texts), *means)
    return Judgement(verdict, slip, share, refusal == MORE_EDITS and not declines)


def _as_served(
    sentences: list[Sentence],
    memory: MemoryView,
    systems: Sequence[tuple[Translator, Passes]],
    focus: float,
) -> str | None:
    """Why better weights make a worse translator, if they do. The candidate comes first."""
    views = [memory.before(each.pair.ordinal) for each in sentences]
    sources, targets = [each.source for each in sentences], [each.target for each in sentences]
    both = zip(*(passes for _, passes in systems), strict=True)
    moves = [move for a, b in both if a and b for move in (a.losses - b.losses).abs().tolist()]
    if decoder := systems[0][0].memory:
        recalls = [*map(decoder.recall, sources, views, strict=True)]
        new, old = (
            _sums(each.memory.rescored(recalls, targets, passes), focus)
            for each, passes in systems
            if each.memory
        )
        change, error = _excess(new, old, "loss")
        if change > max(error, MOST_SLIP / 5) or _clearly_worse(new, old, ["errors"]):
            return "worse beside the memory"
    # Loss is taken along the references, and misses a model that loses its way on its own.
    if fmean(moves or [0]) > FAR:
        outputs = (
            [each.text for each in system.translate(sources, views)] for system, _ in systems
        )
        new, old = (np.array([*map(edits, each, targets, strict=True)], _EDITS) for each in outputs)
        change, error = _excess(new, old, "edits")
        if change > -error / 2:  # so few sentences can't vouch for a far move that only draws
            return MORE_EDITS
    return None


def note(trial: Trial, judgement: Judgement, state: GateState, settings: Gate) -> None:
    """Sets the next stage's pace, and what it trains on."""
    held = [pair.ordinal for pair in trial.held]
    if judgement.verdict.kind == "refused":
        state.held = held
        state.pace = max(SLOWEST, state.pace * (1 if judgement.half_learned else SLOWER))
        state.backlog += [pair.ordinal for pair in trial.fresh]
        return
    most = -(-settings.sentences // 2)
    joining = held[::4][: max(most - len(trial.anchors), ANCHORS_RENEWED)]
    anchors = [pair.ordinal for pair in trial.anchors] + joining
    state.anchors = anchors[-most:]
    state.held = [o for o in anchors[:-most] + held if o not in state.anchors]
    state.slip, state.pace = judgement.slip, min(1, state.pace * FASTER)


def _sums(passes: Passes, focus: float) -> np.ndarray:
    """`loss` is the one that training lowers: a focus makes a model surer, which `plain` fines."""
    rows = [
        (
            focused(p.losses, focus).sum().item(),
            p.losses.sum().item(),
            p.errors.sum().item(),
            len(p.losses),
        )
        if p
        else (0, 0, 0, 0)
        for p in passes
    ]
    return np.array(rows, [(name, float) for name in ("loss", "plain", "errors", "tokens")])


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
