"""Named keys. A key opens each stream whose run folder holds its hash."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError

from consumers.errors import RunError
from consumers.files import written_aside
from keepup.run.folder import Run
from streams.evaluations import now

Role = Literal["reader", "translator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)  # each may do all that those before it may
FILE = "access.json"


class Key(BaseModel):
    name: str
    role: Role
    made: datetime
    digest: str  # of the key's digest, which is what a browser's cookie holds


_KEYS = TypeAdapter(list[Key])


def digest(secret: str) -> str:
    """Keys are random and long, so a quick hash will do."""
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


def read(run: Run) -> list[Key] | None:
    """None if it never had any. A run whose last key was revoked stays closed."""
    try:
        return _KEYS.validate_json((run.folder / FILE).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise RunError(
            f"{run.folder / FILE}: damaged; remove it, and add the keys again"
        ) from error


def add(runs: Sequence[Run], name: str, role: str) -> str:
    """Gives the key, which can't be had again."""
    if not re.fullmatch(r"\w[\w .@'’-]{0,99}", name := name.strip()):
        raise RunError("name: write up to 100 letters, digits, spaces and . @ ' -")
    if (role := role.lower()) not in ROLES:
        raise RunError(f"role: write {', '.join(ROLES)}")
    secret = secrets.token_hex(24)
    key = Key(
        name=name, role=role, made=now().replace(microsecond=0), digest=digest(digest(secret))
    )
    for run in runs:
        if len(_others(run, name)) < len(read(run) or []):
            raise RunError(f"{run.stream} has a key named {name}; revoke that one first")
    for run in runs:
        _replace(run, name, [key])
    return secret


def revoke(runs: Sequence[Run], name: str) -> None:
    if not (holders := [run for run in runs if len(_others(run, name)) < len(read(run) or [])]):
        raise RunError(f"no key is named {name}")
    for run in holders:
        _replace(run, name, [])


def listed(runs: Sequence[Run]) -> list[dict[str, Any]]:
    keys: dict[str, tuple[Key, list[str]]] = {}
    for run in runs:
        for key in read(run) or []:
            keys.setdefault(key.digest, (key, []))[1].append(run.stream)
    return [
        key.model_dump(mode="json", exclude={"digest"}) | {"streams": streams}
        for key, streams in keys.values()
    ]


def _others(run: Run, name: str) -> list[Key]:
    return [key for key in read(run) or [] if key.name.casefold() != name.casefold()]


def _replace(run: Run, name: str, keys: list[Key]) -> None:
    with run.lock("keys", wait=True), written_aside(run.folder / FILE) as aside:
        aside.write_bytes(_KEYS.dump_json(_others(run, name) + keys, indent=1))
