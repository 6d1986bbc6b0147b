"""A file that came in a request."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Response
from pydantic import GetPydanticSchema, WithJsonSchema
from pydantic_core import core_schema

from producers.errors import InputError


class Upload:
    def __init__(self, name: str, content: bytes) -> None:
        last = re.split(r"[/\\:]", name.encode(errors="replace").decode())[-1]
        self.name = re.sub(r"[\0-\x1f]", "", last)[-60:].lstrip(".") or "file"
        self.content = content

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """Our readers take paths. A refusal names the file as its sender knows it."""
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, self.name)).write_bytes(self.content)
            try:
                yield path
            except InputError as error:
                raise InputError(str(error).replace(str(path), self.name)) from error

    def answered_with(self, content: bytes) -> Response:
        saved_as = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(self.name)}"}
        return Response(content, media_type="application/octet-stream", headers=saved_as)


def _schema(*_: Any) -> core_schema.CoreSchema:
    return core_schema.is_instance_schema(Upload)


File = Annotated[
    Upload, GetPydanticSchema(_schema), WithJsonSchema({"type": "string", "format": "binary"})
]
