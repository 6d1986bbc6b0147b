"""A translator for a command: a run's as it serves, or a model's alone."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from keepup.run import models
from keepup.run.folder import Run
from keepup.run.glossary import Terms
from keepup.run.live import LiveView
from keepup.run.settings import Settings
from keepup.run.shown import Shown
from producers.documents.pieces import Piece
from trainer.translator import Request, Translation, Translator


@contextmanager
def translating(
    run: Run | None, settings: Settings, version: int | None, terms: Terms, note: bool
) -> Iterator[Callable[[list[Piece]], list[Translation]]]:
    """With `note`, the run remembers each output, to score its correction on."""
    if not run:
        model = models.placed(models.named_model(settings), settings)
        alone = Translator(model, settings.decoding, terms=terms)
        yield lambda pieces: alone.answer([Request(text, None, markup) for text, markup in pieces])
        return

    def answer(pieces: list[Piece]) -> list[Translation]:
        done = live.now().answer((text, markup, "") for text, markup in pieces)
        if note:
            with closing(Shown(run.folder)) as shown:
                shown.note((p.text, each.text) for p, each in zip(pieces, done, strict=True))
        return done

    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        live = LiveView(run, log, interpreter, version, terms=terms)
        yield answer
