"""Outputs and their counts into the events that report on segments, stages and test sets."""

import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
lazy import resource

from consumers.learner.state import State, Tally, Tested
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
from streams.interpreter import EXCERPT
from streams.words import words
from trainer.learner import Result
from trainer.metrics.scoring import FOUR_GRAMS, Counts, Scorer, edits, total
from trainer.text.checks import figure_errors

Pairs = Sequence[tuple[str, str]]


def compare(scorer: Scorer, tally: Tally) -> Comparison:
    if not tally.segments:
        return Comparison()
    ours, frozen = scorer.scores(tally.counts), scorer.scores(tally.baseline_counts)
    baseline = {f"baseline_{name}": value for name, value in frozen.items()}
    gain = ours["bleu"] - frozen["bleu"]
    scores = Comparison(segments=tally.segments, gain=gain, **ours, **baseline)
    if not (tally.counts[FOUR_GRAMS] or tally.baseline_counts[FOUR_GRAMS]):
        scores.bleu = scores.baseline_bleu = scores.gain = None  # even perfect outputs would get 0
    return scores


def score(
    scorer: Scorer,
    state: State,
    results: list[Result],
    repeats: list[bool],
    second_uses: list[set[str]],
) -> list[Scored]:
    """The segments' events. Their counts join the run's and the open stage's."""
    texts = [(output, r.pair.target) for r in results for output in (r.output, r.baseline)]
    counts = scorer.count_each(texts)
    columns = results, repeats, second_uses, counts[::2], counts[1::2]
    events = [_scored(state, *row) for row in zip(*columns, strict=True)]
    every, new = _tally(events), _tally([event for event in events if not event.repeat])
    for tallies in (state, state.stage):
        tallies.all.add(every)
        tallies.new.add(new)
    return events


def _tally(events: list[Scored]) -> Tally:
    ours, frozen = total(e.counts for e in events), total(e.baseline_counts for e in events)
    return Tally(segments=len(events), counts=ours, baseline_counts=frozen)


def _scored(
    state: State,
    result: Result,
    repeat: bool,
    second_uses: set[str],
    counts: Counts,
    frozen: Counts,
) -> Scored:
    pair, output, baseline, _ = result
    progress, state.time = state.progress, datetime.fromtimestamp(pair.time, UTC)
    if not repeat:
        progress.second_uses.words += len(second_uses)
        progress.second_uses.in_output += len(second_uses.intersection(words(output)))
        progress.second_uses.in_baseline += len(second_uses.intersection(words(baseline)))
    for errors, text in (progress.figures, output), (progress.baseline_figures, baseline):
        invented, lost = figure_errors(pair.source, pair.target, text)
        errors.invented, errors.lost = errors.invented + invented, errors.lost + lost
    progress.revisions += pair.revises is not None
    return Scored(
        **pair._asdict() | {"time": state.time},
        stage=progress.stages + 1,
        version=progress.version,
        output=output,
        baseline=baseline,
        repeat=repeat,
        counts=counts,
        baseline_counts=frozen,
        shown_edits=None if pair.shown is None else edits(pair.shown, pair.target)[0],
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
        peak_megabytes=_peak_megabytes(),
    )


def _peak_megabytes() -> float | None:
    if sys.platform == "win32":
        return None
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1 << 20 if sys.platform == "darwin" else 1 << 10)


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
    targets = [target for _, target in pairs]
    counts = total(scorer.count_each(list(zip(outputs, targets, strict=True))))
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
