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
            file = _memoq_document(path)
        elif path.suffix.lower() == ".gz":
            file = cast(IO[bytes], gzip.open(path))  # noqa: SIM115
        else:
            file = path.open("rb")
        with file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cut off, or not compressed as its name says") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _memoq_document(path: Path) -> IO[bytes]:
    try:
        with zipfile.ZipFile(path) as archive:  # the member keeps the file open
            names = [name for name in archive.namelist() if name.endswith(".mqxliff")]
            if len(names) != 1:
                raise InputError(f"{path}: holds {len(names)} .mqxliff files, and not one")
            return archive.open(names[0])
    except (RuntimeError, ValueError) as error:  # a password, an unknown method, a bad name
        raise InputError(f"{path}: the archive can't be opened ({error})") from error
