"""The dashboard and the metrics of a server. Each key sees only its own streams."""

from functools import cache, partial

from fastapi import APIRouter, Request

from keepup.server.dashboard import metrics, page, readings
from keepup.server.service import Service
from keepup.server.streams import VITAL, Streams


def router(streams: Streams) -> APIRouter:
    @cache
    def page_of(*services: Service) -> page.Page:
        return page.Page([service.run for service in services])

    def read(service: Service) -> readings.Values:
        up = {"roles_down": len(streams.stopped_roles), "translates": not service.failing}
        failing = bool(VITAL.intersection(streams.stopped_roles)) or service.failing
        return {**readings.of_results(service.run), **up, "alert_server": failing}

    def readers(request: Request) -> dict[str, readings.Reader]:
        return {service.name: partial(read, service) for service in streams.open_to(request)}

    routes = page.router(lambda request: page_of(*streams.open_to(request, "translator")))
    routes.include_router(metrics.router(readers))
    return routes
