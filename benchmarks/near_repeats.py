"""How often one correction spoils a sentence that nearly repeats its source, and how often its
wording is kept.

python benchmarks/near_repeats.py [--half choose] [--memory 1997-10.tsv.gz] [--show]

The cases in near_repeats/ are model-written. A line has a source; its correction, with the wording
to keep in brackets; and three changes of the source. A change has its kind, old>new, and patterns
that must (+) or must not (-) begin a word of the output. Two changes at once make a fourth case.
"""

import argparse
import re
from collections import Counter
from itertools import combinations, islice
from pathlib import Path
from typing import NamedTuple

from producers.files import read_rows
from streams.interpreter import Interpreter
from streams.segments import Origin, Segment
from trainer import formats
from trainer.learner import translator_of
from trainer.learning import strategies
from trainer.learning.state import LearnerState
from trainer.memory import index
from trainer.memory.keys import Keys
from trainer.memory.mixer import Mixer
from trainer.memory.view import MemoryView

PAIR = ("en", "fr")
NOT = r"n'|ne\b|non\b|pas\b"


class Change(NamedTuple):
    kind: str
    span: tuple[int, int]
    new: str
    checks: list[str]


class Case(NamedTuple):
    edit: tuple[str, str]
    wording: str
    kind: str
    source: str
    checks: list[str]

    def faults(self, output):
        output = output.lower().replace("’", "'")
        patterns = {check: rf"(?<!\w)(?:{check[1:].replace('NOT', NOT)})" for check in self.checks}
        return {c for c, p in patterns.items() if bool(re.search(p, output)) != (c[0] == "+")}


def change_of(source, text):
    head, *checks = re.split(" (?=[+-])", text)
    kind, old, new = re.fullmatch(r"(\w+) (.+)>(.+)", head).groups()
    return Change(kind, re.search(rf"(?<!\w){re.escape(old)}(?!\w)", source).span(), new, checks)


def combine(first, second):
    """Not where they overlap, or where one could undo the other."""
    apart = first.span[1] <= second.span[0] or second.span[1] <= first.span[0]
    return apart and not {first.kind, second.kind} <= {"not", "opposite"}


def cases_of(line):
    source, target, *texts = line.split(" # ")
    changes = [change_of(source, text) for text in texts]
    edit, wording = (source, re.sub(r"[][]", "", target)), re.search(r"\[(.+)\]", target)[1].lower()
    doubles = [both for both in combinations(changes, 2) if combine(*both)]
    for made in [[change] for change in changes] + doubles[:1]:
        changed = source
        for _, (start, end), new, _ in sorted(made, key=lambda each: each.span, reverse=True):
            changed = changed[:start] + new + changed[end:]
        kind = made[0].kind if len(made) == 1 else "two at once"
        yield Case(edit, wording, kind, changed, [c for each in made for c in each.checks])


def outputs_of(model, history, lessons, sources):
    """Each source's output with the history alone, and with its own lesson's live edits too."""
    interpreter, parts, spans = Interpreter(), strategies.parts("hybrid"), {}
    interpreter.take([Segment(id=i, source=s, target=t) for i, (s, t) in enumerate(history)])
    for lesson in dict.fromkeys(lessons):
        first = interpreter.count()
        edits = [Segment(id=i, source=s, target=t) for i, (s, t) in enumerate(lesson, first)]
        interpreter.take(edits, Origin.LIVE)
        spans[lesson] = first, interpreter.count()
    interpreter.db.define(index.TABLES)
    index.index_all(log := interpreter.view(), model.reader)
    keys, past = Keys(model, None, parts.memory), (0, len(history))
    translator = translator_of(parts, LearnerState(), model, model, Mixer.prior(), keys)
    for views in ([[past]] * len(sources), [[past, spans[lesson]] for lesson in lessons]):
        memories = [MemoryView(log.within(*each)) for each in views]
        yield [each.text for each in translator.translate(sources, memories)]


def main(args):
    lines = (Path(__file__).with_suffix("") / f"{args.half}.txt").read_text("utf-8").splitlines()
    cases = [case for line in lines for case in cases_of(line)]
    model = formats.load(args.model, PAIR).place("cpu")
    rows = islice(read_rows([args.memory], PAIR), args.size) if args.memory else []
    history = [(row.source, row.target) for row in rows]
    outputs = outputs_of(model, history, [(c.edit,) for c in cases], [c.source for c in cases])
    counts = Counter()
    for case, before, after in zip(cases, *outputs, strict=True):
        # The correction answers only for faults that were not there before it.
        spoiled = bool(case.faults(after) - case.faults(before))
        taught = case.wording not in before.lower()
        kept = taught and case.wording in after.lower()
        for kind in (case.kind, "all"):
            counts.update({(kind, "cases"): 1, (kind, "spoiled"): spoiled})
            counts.update({(kind, "taught"): taught, (kind, "kept"): kept})
        if args.show and (spoiled or taught > kept):
            print("spoiled:" if spoiled else "not kept:", case.source, "->", after)
    for kind in sorted({kind for kind, _ in counts}):
        total, spoiled, taught, kept = (
            counts[kind, n] for n in ("cases", "spoiled", "taught", "kept")
        )
        print(
            f"{kind:12} spoiled {spoiled} of {total} ({spoiled / total:.1%}), "
            f"wording kept in {kept} of {taught} ({kept / taught:.0%})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["report", "choose"], default="report")
    parser.add_argument("--memory", type=Path, help="pairs that come before each correction")
    parser.add_argument("--size", type=int, default=1000, help="how many of them")
    parser.add_argument("--show", action="store_true", help="print the outputs that fail")
    parser.add_argument("--model", default="google-t5/t5-small")
    main(parser.parse_args())
