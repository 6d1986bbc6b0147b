"""kill -9 of every role and both services, at random moments. `make chaos` runs it for longer."""

import random
import signal
import time

import pytest

from tests.support import toy
from tests.support.commands import keepup, result, until

VICTIMS = ["produce", "cut", "train", "record", "kafka", "postgres"]
PAIRS_PER_KILL = 40  # one sitting day
SECONDS_PER_DAY = 3


@pytest.mark.parametrize("strategy", ["stages", "online", "hybrid"])
def test_nothing_is_lost_or_learned_twice(strategy, deployment, toy_options, tmp_path, request):
    kills, chooser = request.config.option.kills, random.Random(request.config.option.chaos_seed)
    count = kills * PAIRS_PER_KILL
    stream = [toy.write(tmp_path / "stream.tsv", toy.pairs(count)), "--pair", "en-fr"]
    rule = ["--strategy", strategy, "--stage", 7, "--set", "gate.fewest=3"]
    keepup("replay", *stream, *rule, *toy_options, "--run", tmp_path / "unbroken")

    arguments = {"produce": [*stream, "--speed", 9 * 3600 / SECONDS_PER_DAY], "cut": rule}
    arguments |= {"train": [*rule, *toy_options], "record": []}

    def start(role):
        return deployment.start(role, tmp_path / role, *arguments[role])

    roles = {role: start(role) for role in arguments}
    until(lambda: deployment.progress().get("learned"))
    victims = [victim for _ in range(kills) for victim in chooser.sample(VICTIMS, 6)][:kills]
    for victim in victims:
        time.sleep(chooser.uniform(0.1, 2.5))
        print(victim, "at", deployment.progress().get("learned"), "of", count)
        if victim in roles:
            ended = roles[victim].end(signal.SIGKILL)
            assert ended.code in (-signal.SIGKILL, 0), ended.err
            roles[victim] = start(victim)
        else:
            getattr(deployment, victim).kill()
            getattr(deployment, victim).start()

    assert roles["produce"].end(signal.SIGKILL).code in (-signal.SIGKILL, 0)
    del arguments["produce"][-2:]  # the rest at full speed
    assert start("produce").wait().code == 0

    def finished():
        for role in ("cut", "train", "record"):
            assert roles[role].running, roles[role].err
        saved = list((tmp_path / "train").glob(f"checkpoints/*{log.end('batches'):06d}"))
        return saved and deployment.has_saved(count) and deployment.progress()["position"] > count

    log = deployment.log()
    until(finished, timeout=60 + 3 * kills)
    expected = result(tmp_path / "unbroken")
    until(lambda: deployment.sql("SELECT recorded FROM streams") == [(log.end("evaluations"),)])
    assert result(tmp_path / "train", "--db", deployment.url) == expected
    assert log.end("segments") == count + 1
    assert deployment.sql("SELECT sum(segments) FROM stages") == [(count,)]
