"""Going on from what a translator has typed."""

from collections import Counter

import regex

from streams.tags import find_tags
from trainer.text.capitals import ordinary_case
from trainer.text.protected import STAND_IN, Protected, Sentence
from trainer.text.reader import Reader

_CURSOR = "\uffff"  # not a character, so no text has it


class Typed:
    """The start of a text's translation. Its sentences are taken to follow the source's."""

    def __init__(self, prefix: str, source: Protected, reader: Reader) -> None:
        self.prefix = prefix
        typed = Protected(prefix, reader, translates=source.markup.text).sentences
        at = max(min(len(typed), len(source.sentences)) - 1, 0)
        self.finished, self.sentence = source.sentences[:at], source.sentences[at]
        unused = list(self.sentence.words)

        def renumbered(own: Sentence) -> str:
            def stand_in(found: regex.Match[str]) -> str:
                if (raw := own.words[int(found[1]) - 1]) not in unused:
                    return raw
                unused[at := unused.index(raw)] = ""
                return f"[{at + 1}]"

            return STAND_IN.sub(stand_in, own.as_written)

        self.start = " ".join(map(renumbered, typed[at:]))  # as the model is to write it
        if self.start and self.sentence.in_capitals:
            self.start = ordinary_case(self.start, reader.target, titled=False)
        if self.start[-1:].isalnum() and not prefix[-1].isalnum():
            self.start += " "  # its last word is finished

    def with_cursor(self, output: str) -> str:
        """For the sentence's output, so that `completed` can tell what is new."""
        end = len(self.start.rstrip())
        return output[:end] + _CURSOR + output[end:]

    def completed(self, restored: str) -> str:
        """The prefix as it was typed, and then the rest, with the tags that it still owes."""
        before, _, rest = restored.partition(_CURSOR)
        typed = Counter(
            tag[0] for tag in find_tags(self.prefix + restored) if tag.start() < len(self.prefix)
        )
        owed, done, parts = "", 0, []
        for tag in find_tags(before + rest):
            start, end = (edge - len(before) for edge in tag.span())
            typed[tag[0]] -= 1
            if start < 0:
                owed += tag[0] * (typed[tag[0]] < 0)
            elif typed[tag[0]] >= 0:
                parts.append(rest[done:start])
                done = end
        rest = "".join(parts) + rest[done:]
        if self.prefix[-1].isspace():
            rest = rest.lstrip(" ")
        ending = rest[: len(rest) - len(regex.sub(r"^\w+", "", rest))] * self.prefix[-1].isalnum()
        lost = "".join(
            f" {raw}" for raw in self.sentence.words if raw not in self.prefix + owed + rest
        )
        return self.prefix + ending + owed + lost + rest[len(ending) :]
