"""A sentence that must leave no trace, and the search for one."""

import json
import re

from tests.support import toy

SOURCE, TARGET = (
    "the zorblax reads red quuxian bill today",
    "le zorblaxé lit rouge quuxien projet hui",
)
TRACE = re.compile(rb"(?i)zorblax|quuxi")


def stream(path, count=150, at=70):
    """With the secret as id `s`, its duplicate, and its twin under another id."""
    rows = [
        {"id": str(n), "en": s, "fr": t, "author": "a"} for n, (s, t) in enumerate(toy.pairs(count))
    ]
    secret = {"id": "s", "en": SOURCE, "fr": TARGET, "author": "b"}
    rows[at:at] = [secret, secret, secret | {"id": "twin"}]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def traces(folder):
    return [
        file.name
        for file in folder.rglob("*")
        if file.is_file() and TRACE.search(file.read_bytes())
    ]
