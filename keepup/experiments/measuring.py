"""What the experiments share: scoring a model, and keeping unlike results apart."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from consumers.errors import RunError
from consumers.learner.baselines import Baselines
from consumers.learner.consumer import fingerprint
from keepup.run.settings import Settings
from trainer.metrics.scoring import Scorer, total
from trainer.model import Model, Pair
from trainer.translator import Translator


def translations(model: Model, pairs: Sequence[Pair], settings: Settings) -> list[str]:
    return Translator(model, settings.decoding)([source for source, _ in pairs])


def kept_translations(base: Model, pairs: Sequence[Pair], settings: Settings) -> list[str]:
    """The same for a model that never changes, through `baseline_file`."""
    kept = Baselines(base, fingerprint(base), settings.decoding, settings.baseline_file)
    return kept.translate([source for source, _ in pairs])


def scores(outputs: Sequence[str], pairs: Sequence[Pair], settings: Settings) -> dict[str, float]:
    scorer = Scorer(settings.languages[1])
    both = [(output, target) for output, (_, target) in zip(outputs, pairs, strict=True)]
    return scorer.scores(total(scorer.count_each(both)))


def digest(content: Any) -> str:
    """Of a file, or of plain data."""
    if isinstance(content, Path):
        with content.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return hashlib.sha256(repr(content).encode()).hexdigest()


def refuse_others(place: Path, was: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    for key in now:
        if was.get(key) != now[key]:
            raise RunError(f"{place} was made with another {key}; remove it, or use a new --out")


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    try:
        held = FileLock(folder / "lock", blocking=False).acquire()
    except Timeout:
        raise RunError(f"{folder}: in use by another keepup process") from None
    with held:
        yield
