"""How often inline tags land on the right words.

    python benchmarks/tags.py HANSARD.tsv.gz TERMS.tsv

In each sentence, a listed term is put in bold. Only translations that hold the term's listed
translation, once, are judged, since only there is the right place known.
"""

import argparse
import re
from collections import Counter
from itertools import islice
from pathlib import Path

from keepup.run.inputs import fit_rows
from producers.replay import Selection
from producers.terms import read_terms
from trainer import formats
from trainer.settings import Decoding
from trainer.text.protected import plain
from trainer.translator import Translator

PAIR = ("en", "fr")
MOST_USES = 5  # of one term


def cases(rows, terms):
    """Sources with a term in bold, away from their edges, and that term's translations."""
    wanted = {source: targets for sources, targets in terms for source in sources}
    longest_first = "|".join(map(re.escape, sorted(wanted, key=len, reverse=True)))
    pattern, uses = re.compile(rf"(?<= )({longest_first})\b(?=.)"), Counter()
    for source in dict.fromkeys(row.source for row in rows):
        if (term := pattern.search(source)) and uses[term[0]] < MOST_USES:
            uses[term[0]] += 1
            yield pattern.sub(r"<b>\1</b>", source, count=1), wanted[term[0]]


def verdict(output, restored, wanted):
    known = [each for each in wanted if output.lower().count(each.lower()) == 1]
    if not known:
        return None
    start = output.lower().index(known[0].lower())
    end = start + len(known[0])
    opening, closing = restored.index("<b>"), restored.index("</b>") - len("<b>")
    if (opening, closing) == (start, end):
        return "exactly on the term"
    return "partly on it, or wider" if opening < end and start < closing else "on other words"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("terms", type=Path)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--sentences", type=int, default=300)
    options = parser.parse_args()
    rows = fit_rows(Selection([options.file]), PAIR)
    chosen = list(islice(cases(rows, read_terms(options.terms, PAIR)), options.sentences))
    translator = Translator(formats.load(options.model, PAIR).place(), Decoding())
    said = translator([marked for marked, _ in chosen])
    verdicts = Counter(
        verdict(plain(each), each, wanted) for each, (_, wanted) in zip(said, chosen, strict=True)
    )
    print(f"{verdicts.pop(None, 0)} of {len(chosen)} sentences can't be judged")
    for name, count in verdicts.most_common():
        print(f"{count:5d}  {count / verdicts.total():4.0%}  {name}")


if __name__ == "__main__":
    main()
