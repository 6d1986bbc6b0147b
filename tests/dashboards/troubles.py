"""A story for both databases, in which each alert first comes near to firing, and then fires."""

from datetime import timedelta

from sqlalchemy import update

from consumers.recorder import tables
from streams.cutting import Cutter, Rule
from streams.evaluations import HeldOutReport, Progress, now
from tests.dashboards.samples import decision, scored

SEGMENT = (None, b'{"source": "a", "target": "b"}')


def tell(stream, firing):
    """`firing` gives the names of the alerts that fire."""

    def ago(**minutes):
        with stream.engine.begin() as connection:
            moments = {name: now() - timedelta(minutes=n) for name, n in minutes.items()}
            connection.execute(update(tables.streams).values(moments))

    def arrive(count):
        stream.log.append("segments", [SEGMENT] * count)
        Cutter(stream.log, Rule(stage=6000, updates=False)).catch_up()
        stream.publish()
        return stream.answers()["Lag"][0]["Waiting"]

    def tested(version, gain):
        unchanged = {"changed_lines": 0, "changed_bleu": None}
        return HeldOutReport(name="news", version=version, learned=version, gain=gain, **unchanged)

    stream.publish(Progress())
    assert arrive(5999) == 0  # the stage is still open
    ago(heard=120)
    assert firing() == set()
    assert arrive(6001) == 12_000
    assert firing() == set()  # the trainer was idle, and has only just been given work
    ago(behind_since=20)
    assert firing() == {"lag"}
    ago(behind_since=61)
    stream.publish()  # the recorder looks again, and keeps the time
    assert firing() == {"lag", "silence"}
    stream.publish(Progress(counted=6000))
    assert firing() == set()
    stream.publish(Progress(counted=12_000))
    ago(heard=120)
    assert firing() == set()

    kinds = ["refused", "refused", "promoted", "refused", "deferred", "deferred", "refused"]
    stream.publish(*(decision(position, kind) for position, kind in enumerate(kinds)))
    stream.publish(decision(8, "refused").model_copy(update={"sentences": None}))  # a roll-back
    worse = scored(0, output="a b x d e")
    stream.publish(tested(1, -1.9), *(worse.model_copy(update={"position": n}) for n in range(400)))
    assert firing() == set()
    stream.publish(tested(2, -2.1), decision(9, "refused"))
    stream.publish(*(worse.model_copy(update={"position": n}) for n in range(400, 500)))
    assert firing() == {"refusals", "forgetting", "quality"}
    ago(heard=25 * 60)
    assert firing() == set()  # it is history now
    stream.publish(decision(10, "promoted"), tested(3, 0), scored(2000))
    assert firing() == set()
