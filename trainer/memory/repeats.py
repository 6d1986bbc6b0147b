"""The translation that a text or a sentence was given before."""

from collections import Counter
from typing import NamedTuple

from streams.tags import find_tags
from streams.view import Pair
from trainer.memory import index
from trainer.memory.view import MemoryView, precedence
from trainer.text import protected


class Repeat(NamedTuple):
    pair: Pair
    target: str
    is_dressed: bool  # it has its tags and edge spaces already


def of_text(text: str, whole: protected.Sentence, view: MemoryView) -> Repeat | None:
    """`whole` is the text without its tags, which is how an edit is logged."""
    sent = text.strip()
    lead, _, trail = text.partition(sent) if sent else ("", "", "")
    found = view.repeat(whole.source) if whole.source else None
    # A file's pairs are logged with their tags.
    as_sent = view.repeat(sent) if sent != whole.source else None
    if as_sent and not (found and precedence(found) > precedence(as_sent)):
        return Repeat(as_sent.pair, lead + as_sent.target + trail, True)
    if not found:
        return None
    for pair in view.log.with_source(whole.source) if found.pair.live else ():
        if pair.target != found.target or not pair.live:
            break
        if (pair.marked_source or pair.source).strip() == sent:
            # Where a translator put the tags beats any guess of ours.
            target = (pair.marked_target or "").strip()
            if target and _tags(target) >= _tags(sent):
                return Repeat(pair, lead + target + trail, True)
            return Repeat(pair, pair.target, False)
    # The same words in table cells, or with code among them, are another text.
    alike = found.source.count("\n") == whole.source.count("\n") and not whole.has_elements
    return Repeat(found.pair, found.target, False) if alike else None


def of_sentence(sentence: protected.Sentence, view: MemoryView) -> index.Sentence | None:
    """Its target has the sentence's stand-ins."""
    forms = {sentence.source, sentence.as_written}
    found = [each for each in map(view.repeat, forms) if each]
    if sentence.words and (spelled := view.repeat(sentence.with_words(sentence.source))):
        found += [spelled._replace(target=sentence.with_stand_ins(spelled.target))]
    return max(found, key=precedence, default=None)


def _tags(text: str) -> Counter[str]:
    return Counter(tag[0] for tag in find_tags(text))
