"""An edit as it is sent, and as it lies in the log: plain text, with its markup beside it."""

import uuid
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

from keepup.server.fields import MaybeEmpty, Text
from streams.segments import Id, Segment
from trainer.text.protected import plain

KEY = b"edit:"


def _has_words(text: str) -> str:
    if not plain(text):
        raise ValueError("empty, but for its tags")
    return text


Words = Annotated[Text, AfterValidator(_has_words)]


class Edit(BaseModel):
    """A finished translation."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    source: Words
    target: Words
    id: Id | None = None
    """Sent again with the same text it counts once; with other text it is a revision."""
    shown: MaybeEmpty | None = None
    """The machine translation that the translator started from."""
    author: Id | None = None
    """Who made it. A named key overrules this."""

    def segment(self) -> Segment:
        """With a fresh id, if it came without."""
        source, target = plain(self.source), plain(self.target)
        name, shown = self.id or uuid.uuid4().hex, plain(self.shown or "") or None
        segment = Segment(id=name, source=source, target=target, shown=shown, author=self.author)
        if (source, target) != (self.source.strip(), self.target.strip()):
            segment.marked = self.source, self.target
        return segment
