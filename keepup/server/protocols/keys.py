"""keepup's routes for keys. An admin manages those of her own streams."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from keepup.run import access_keys
from keepup.run.access_keys import Role
from keepup.run.folder import Run
from keepup.server.callers import Callers
from keepup.server.fields import body_fields, checked
from keepup.server.protocols.asking import REFUSALS, takes
from keepup.server.refusals import users_fault
from keepup.server.streams import Streams


class NewKey(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    name: str
    role: Role = "translator"
    streams: list[str] = []
    """They need naming only where there are several."""


def router(streams: Streams, callers: Callers) -> APIRouter:
    routes = APIRouter(prefix="/v1/keys", responses=REFUSALS)

    def runs(request: Request) -> list[Run]:
        return [service.run for service in streams.open_to(request, "admin")]

    @routes.get("")
    async def listed(request: Request) -> dict[str, list[dict[str, Any]]]:
        """Each key's name, role, date and streams."""
        return {"keys": access_keys.listed(runs(request))}

    @routes.post("", status_code=201, openapi_extra=takes(NewKey))
    async def add(request: Request) -> dict[str, str]:
        """Makes a key. It is shown only this once."""
        runs(request)
        asked = await checked(NewKey, await body_fields(request))
        if not callers.need_keys and asked.role != "admin":
            raise HTTPException(400, "role: the first key closes the server, so make it an admin's")
        names = dict.fromkeys(asked.streams or [""])
        chosen = [streams.choose(request, "admin", name=name).run for name in names]
        with users_fault():
            return {"key": access_keys.add(chosen, asked.name, asked.role)}

    @routes.delete("/{name}", status_code=204)
    async def revoke(request: Request, name: str) -> None:
        """Closes the caller's streams to a key."""
        with users_fault():
            access_keys.revoke(runs(request), name)

    return routes
