"""Outputs and their counts into the events that report on segments, stages and test sets."""

import resource
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from consumers.intake import EXCERPT, Arrival
from consumers.state import State, Tally, Tested
from streams.evaluations import (
    Comparison,
    Decision,
    HeldOutLine,
    HeldOutReport,
    Scored,
    SetAside,
    StageReport,
    now,
)
from trainer.memory.store import words
from trainer.scoring import Scorer, total

Pairs = Sequence[tuple[str, str]]


def compare(scorer: Scorer, tally: Tally) -> Comparison:
    if not tally.segments:
        return Comparison()
    ours, frozen = scorer.scores(tally.counts), scorer.scores(tally.baseline_counts)
    baseline = {f"baseline_{name}": value for name, value in frozen.items()}
    gain = ours["bleu"] - frozen["bleu"]
    return Comparison(segments=tally.segments, gain=gain, **ours, **baseline)


def score(scorer: Scorer, state: State, arrival: Arrival, output: str, baseline: str) -> Scored:
    """One segment's event. Its counts join the run's and the open stage's."""
    position, segment, history, _ = arrival
    progress, stage = state.progress, state.stage
    frozen = scorer.counts(baseline, segment.target)
    counts = frozen if output == baseline else scorer.counts(output, segment.target)
    for tally in (state.all, stage.all, *(() if history.repeat else (state.new, stage.new))):
        tally.add(counts, frozen)
    state.time = segment.time
    if not history.repeat:
        progress.second_uses.words += len(history.second_uses)
        progress.second_uses.in_output += len(history.second_uses.intersection(words(output)))
        progress.second_uses.in_baseline += len(history.second_uses.intersection(words(baseline)))
    progress.revisions += history.revises is not None
    return Scored(
        **segment.model_dump(exclude={"type"}),
        position=position,
        stage=progress.stages + 1,
        version=progress.version,
        output=output,
        baseline=baseline,
        repeat=history.repeat,
        revises=history.revises,
        counts=counts,
        baseline_counts=frozen,
        shown_edits=None
        if segment.shown is None
        else scorer.edits(segment.shown, segment.target)[0],
    )


def stage_report(scorer: Scorer, state: State) -> StageReport:
    stage, progress = state.stage, state.progress
    return StageReport(
        **dict(compare(scorer, stage.all)),
        **stage.model_dump(exclude={"all", "new", "loss", "tokens"}),
        stage=progress.stages,
        time=state.time or now(),
        version=progress.version,
        new_segments=stage.new.segments,
        new_gain=compare(scorer, stage.new).gain,
        loss=stage.loss / stage.tokens if stage.tokens else None,
        peak_megabytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    )


def decision(state: State, **outcome: Any) -> Decision:
    progress = state.progress
    place = progress.model_dump(include={"position", "version"})
    return Decision(**place, time=state.time or now(), stage=progress.stages, **outcome)


def doubt(event: Scored, reason: str) -> SetAside:
    excerpt = f"{event.source[: EXCERPT // 2]} → {event.target[: EXCERPT // 2]}"
    return SetAside(position=event.position, reason=reason, excerpt=excerpt)


def run_test(
    scorer: Scorer,
    state: State,
    name: str,
    pairs: Pairs,
    version: int,
    translate: Callable[[list[str]], list[str]],
) -> Iterator[HeldOutLine | HeldOutReport]:
    """Version 0 must come first: it is what the later ones are compared with."""
    outputs = translate([source for source, _ in pairs])
    counts = total(scorer.counts(o, target) for o, (_, target) in zip(outputs, pairs, strict=True))
    before = state.tested.get(name)
    baseline = before.baseline_counts if before else counts
    changed = scorer.volatility(before.outputs, outputs) if before else (None, None)
    tally = Tally(segments=len(pairs), counts=counts, baseline_counts=baseline)
    state.tested[name] = Tested(outputs=outputs, baseline_counts=baseline)
    state.progress.tests[name] = HeldOutReport(
        **dict(compare(scorer, tally)),
        name=name,
        version=version,
        learned=state.progress.learned if version else 0,
        changed_lines=changed[0],
        changed_bleu=changed[1],
    )
    for line, ((source, target), output) in enumerate(zip(pairs, outputs, strict=True), 1):
        yield HeldOutLine(
            name=name, version=version, line=line, source=source, target=target, output=output
        )
    yield state.progress.tests[name]
