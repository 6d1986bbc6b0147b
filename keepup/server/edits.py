"""An edit as it is sent, and as it lies in the log: plain text, with its markup beside it."""

import uuid
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

from keepup.server.fields import MaybeEmpty, Text
from keepup.server.tags import Marked
from streams.segments import Id, Segment
from streams.view import View

KEY = b"edit:"


def _has_words(text: str) -> str:
    if not Marked(text).plain:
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

    def segment(self) -> Segment:
        """With a fresh id, if it came without."""
        source, target = Marked(self.source), Marked(self.target)
        name, shown = self.id or uuid.uuid4().hex, Marked(self.shown or "").plain or None
        segment = Segment(id=name, source=source.plain, target=target.plain, shown=shown)
        if (source.plain, target.plain) != (self.source.strip(), self.target.strip()):
            segment.marked = self.source, self.target
        return segment


def placement(view: View, text: str, source: Marked, output: str) -> str | None:
    """The output with its tags where a translator put them, which beats any guess of ours."""
    for pair in view.with_source(source.plain):
        if pair.target != output or not pair.live:
            break
        if (pair.marked_source or pair.source).strip() == text.strip():
            target = pair.marked_target
            return target if target and Marked(target).has_tags_of(source) else None
    return None
