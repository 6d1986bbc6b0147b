"""A file's bytes, whether it is plain, gzipped or in memoQ's archive."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from producers.errors import InputError


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        if path.suffix.lower() == ".mqxlz":
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if name.endswith(".mqxliff")]
                if len(names) != 1:
                    raise InputError(f"{path}: holds {len(names)} .mqxliff files, and not one")
                with archive.open(names[0]) as file:
                    yield file
        else:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as plain:
                yield cast(IO[bytes], plain)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cut off, or not compressed as its name says") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
