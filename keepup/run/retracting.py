"""Taking pairs back: out of the memory at once, and out of the weights."""

from collections.abc import Sequence
from dataclasses import dataclass

from consumers.errors import RunError
from keepup.run.commands import send
from keepup.run.finding import Search
from keepup.run.folder import Run
from streams.interpreter import Interpreter
from streams.log import Log
from streams.segments import FLUSH, Command, Origin, Retract, Unlearn
from streams.view import Pair, hashed, plain


@dataclass(frozen=True)
class Retraction:
    """What would be done, so that it can be shown first."""

    pairs: list[Pair]
    twins: list[Pair]  # with the same text, and still counting
    weights: int | None  # the version to go back to; None leaves the weights
    again: int  # pairs that are then learned again
    erase: bool = False

    def send(self, run: Run, log: Log, interpreter: Interpreter, by: str | None) -> None:
        commands: list[Command] = [
            Retract(type="retract", id=pair.id, only=pair.position, erase=self.erase, by=by)
            for pair in self.pairs
        ]
        if self.weights is not None:
            commands.append(Unlearn(type="unlearn", to=self.weights, by=by))
            # An erasure learns again only once the text is gone. An open stage can stay open.
            if not self.erase and self.weights < max(run.checkpoints.versions()):
                commands.append(FLUSH)
        send(run, log, interpreter, commands)


def plan(
    run: Run,
    interpreter: Interpreter,
    ids: Sequence[str],
    search: Search,
    *,
    keep_weights: bool = False,
    erase: bool = False,
) -> Retraction:
    """Every wording that these ids had, or that the search finds, including those since revised."""
    condition, *values = search.condition()
    pairs = [] if ids else interpreter.ever(condition, *values)
    for name in dict.fromkeys(ids):
        if not (found := interpreter.ever(f"id = ? AND {condition}", name, *values)):
            whose = f"of {search.author} " if search.author else ""
            raise RunError(f"no segment {whose}has the id {name!r}; `keepup find` lists them")
        pairs += found
    pairs = [pair for pair in pairs if not pair.erased]
    twins = sorted(set(_same_text(interpreter, pairs)) - set(pairs))
    if erase:
        pairs, twins = sorted([*pairs, *twins]), []
    twins = interpreter.view().at([pair.ordinal for pair in twins])
    if not ids:
        pairs = sorted(set(pairs) - set(interpreter.retracted()))
    # The mixer has seen imported pairs too, as matches, though it holds nothing of their text.
    parts = run.current_settings(interpreter).parts
    trains = parts.stages or parts.online or interpreter.changed_settings
    learned = [p for p in pairs if erase or (trains and p.origin != Origin.IMPORTED)]
    if keep_weights or not learned:
        return Retraction(pairs, twins, None, 0)
    version, made_at = clean_version(run, interpreter, min(learned))
    return Retraction(pairs, twins, version, interpreter.to_learn(made_at), erase)


def clean_version(run: Run, interpreter: Interpreter, first: Pair) -> tuple[int, int]:
    """The newest that came before a pair and that nothing has undone, with its position."""
    view = interpreter.view()
    clean = (
        (c.version, c.made_at)
        for c in run.checkpoints.all()
        if c.made_at <= first.position
        and c.state.learner.at_version.count - 1 in view
        and not interpreter.is_unlearned(c.version, c.made_at)
    )
    return max(clean, default=(0, 0))


def _same_text(interpreter: Interpreter, pairs: list[Pair]) -> list[Pair]:
    same = "hash = ? AND source = ? AND target = ?"
    return [
        twin
        for source, target in {(pair.source, pair.target) for pair in pairs}
        for twin in interpreter.ever(same, hashed(plain(source)), source, target)
    ]
