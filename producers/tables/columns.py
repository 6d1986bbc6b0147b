"""Which columns of a table, or keys of a JSON object, hold what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from producers.errors import InputError
from producers.languages import Pair, is_known, language

_ROLES = {
    "source": "source src sourcetext",
    "target": "target tgt trg targettext translation reference",
    "id": "id segmentid",
    "date": "date day sittingdate",
    "time": "time timestamp datetime heure",
    "shown": "shown machinetranslation",
    "author": "author",
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names.split()}


@dataclass(frozen=True)
class Columns:
    source: int
    target: int
    id: int | None = None
    date: int | None = None
    time: int | None = None
    shown: int | None = None
    author: int | None = None


def find_columns(names: Sequence[str], pair: Pair) -> Columns | None:
    """None if these names lack the source or the target. Other columns are passed over."""
    by_language: dict[str, list[int]] = {}
    by_role: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        if role := _ROLE_OF.get(re.sub(r"[\W_]", "", name).lower()):
            by_role.setdefault(role, []).append(index)
        else:
            by_language.setdefault(language(name), []).append(index)
    if pair[0] != pair[1] and all(code in by_language for code in pair):
        # Beside columns named by language, one called "source" says where the text came from.
        by_role |= {"source": by_language[pair[0]], "target": by_language[pair[1]]}
    if not {"source", "target"} <= by_role.keys():
        return None
    for role, indices in by_role.items():
        if len(indices) > 1:
            rivals = " and ".join(names[index].strip() for index in indices)
            raise InputError(f"the columns {rivals} could each be the {role}; keep one")
    return Columns(**{role: indices[0] for role, indices in by_role.items()})


def missing_columns(names: Sequence[str], pair: Pair) -> str:
    found = ", ".join(name.strip()[:30] for name in names[:8])
    return f"no columns {pair[0]} and {pair[1]}, or source and target, among: {found}"


def names_a_language(name: str) -> bool:
    return is_known(language(name))
