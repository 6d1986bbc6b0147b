"""Summed counts into the events that report on stages and test sets."""

from collections.abc import Callable, Iterator, Sequence

from consumers.state import OpenStage, State, Tally, Tested
from streams.evaluations import Comparison, HeldOutLine, HeldOutReport, Progress, StageReport
from trainer.scoring import Scorer, total

Pairs = Sequence[tuple[str, str]]


def compare(scorer: Scorer, tally: Tally) -> Comparison:
    if not tally.segments:
        return Comparison()
    ours, frozen = scorer.scores(tally.counts), scorer.scores(tally.baseline_counts)
    baseline = {f"baseline_{name}": score for name, score in frozen.items()}
    gain = ours["bleu"] - frozen["bleu"]
    return Comparison(segments=tally.segments, gain=gain, **ours, **baseline)


def stage_report(scorer: Scorer, stage: OpenStage, progress: Progress) -> StageReport:
    return StageReport(
        **dict(compare(scorer, stage.all)),
        **stage.model_dump(exclude={"all", "new", "loss", "tokens"}),
        stage=progress.stages,
        version=progress.version,
        new_segments=stage.new.segments,
        new_gain=compare(scorer, stage.new).gain,
        loss=stage.loss / stage.tokens if stage.tokens else None,
    )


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
