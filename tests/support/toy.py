"""A toy language pair: word for word, with a later vocabulary that the base model never saw."""

import random
from datetime import date, timedelta

OLD = {
    "house": "maison", "member": "membre", "bill": "facture", "storm": "orage", "vote": "scrutin",
    "red": "rouge", "green": "vert", "small": "petit", "reads": "lit", "wants": "veut",
    "work": "travail", "today": "hui", "and": "et", "the": "le",
}  # fmt: skip
NEW = OLD | {"house": "chambre", "bill": "projet", "storm": "verglas", "work": "œuvre"}


def pairs(count, words=NEW, seed=0):
    chooser = random.Random(seed)
    sources = (chooser.sample(list(words), chooser.randint(4, 6)) for _ in range(count))
    return [(" ".join(source), " ".join(words[word] for word in source)) for source in sources]


def write(path, rows, per_day=40):
    days = (date(1998, 2, 2) + timedelta(index // per_day) for index in range(len(rows)))
    lines = (
        f"{day}\t{source}\t{target}\n" for day, (source, target) in zip(days, rows, strict=True)
    )
    path.write_text("date\ten\tfr\n" + "".join(lines), "utf-8")
    return path
