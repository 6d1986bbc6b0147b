"""Prometheus's /metrics: a few gauges, read at the moment of asking."""

from collections.abc import Callable, Mapping

from fastapi import APIRouter, Request, Response
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Gauge,
    ProcessCollector,
    generate_latest,
)

from dashboards.alerts import ALERTS
from keepup.server.dashboard.readings import Reader

MEANINGS = {
    "segments_position": "The position in the segments topic that this role has reached.",
    "evaluations_position": "The position in the evaluations topic that is recorded.",
    "learned_sentences": "Sentences that were scored and learned.",
    "set_aside_records": "Records that were not learned from.",
    "stages": "Stages that were closed.",
    "version": "The serving version, which falls at a roll-back.",
    "gain_bleu": "BLEU over the frozen model, on the whole stream.",
    "new_gain_bleu": "The same, on sentences whose source had not come before.",
    "worst_test_gain_bleu": "The change from the base model, on the worst test set.",
    "lag_sentences": "Sentences that are due to be learned.",
    "uncut_records": "Records that are in no batch yet, such as those of an open stage.",
    "trainer_silence_seconds": "Time since the trainer last published.",
    "recorder_silence_seconds": "Time since the recorder last looked at the log.",
    "roles_down": "A server's roles that ended, and wait to be started again.",
    "translates": "0 if the server's last translation failed.",
    "alert_server": "1 if the server can't translate, or its cutter or recorder is down.",
    "database_up": "1 if the results could be read.",
    **{f"alert_{alert.name}": f"1 if so: {alert.summary}" for alert in ALERTS},
}


def router(readers: Callable[[Request], Mapping[str, Reader]]) -> APIRouter:
    """`readers` gives one for each stream. They are called on the server's threads."""
    routes = APIRouter()

    @routes.get("/metrics", include_in_schema=False)
    def metrics(request: Request) -> Response:
        content = generate_latest(_registry(readers(request)))
        return Response(content, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return routes


def _registry(readers: Mapping[str, Reader]) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    gauges: dict[str, Gauge] = {}
    for stream, read in readers.items():
        for name, value in read().items():
            if value is None:
                continue
            if name not in gauges:
                gauges[name] = Gauge(name, MEANINGS[name], ["stream"], "keepup", registry=registry)
            gauges[name].labels(stream).set(value)
    return registry
