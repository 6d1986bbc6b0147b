"""Writes the pages that come from the source. `make docs` runs it."""

import json
from pathlib import Path

from keepup.run.settings import keys
from streams.segments import Segment

DOCS = Path(__file__).parent
TABLE_HEAD = "| Setting | Default | Meaning |\n|---|---|---|\n"


def files():
    introduction = (DOCS / "settings.md").read_text("utf-8").partition(TABLE_HEAD)[0]
    rows = (
        f"| `{key}` | {default(field.default)} | {field.description} |\n" for key, field in keys()
    )
    return {
        "settings.md": introduction + TABLE_HEAD + "".join(rows),
        "segment.schema.json": json.dumps(Segment.model_json_schema(), indent=2) + "\n",
    }


def default(value):
    return "" if value in (None, (), {}) else f"`{json.dumps(value)}`"


if __name__ == "__main__":
    for name, content in files().items():
        (DOCS / name).write_text(content, "utf-8")
