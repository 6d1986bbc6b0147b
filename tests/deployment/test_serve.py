"""The server on Kafka and PostgreSQL."""

from tests.server.servers import Server
from tests.support.commands import until


def test_edits_are_learned_and_a_lost_broker_is_a_quick_503(deployment, toy_options, tmp_path):
    options = [*deployment.options, *toy_options, "--strategy", "stages", "--set", "web.quiet=1"]
    with Server("--run", tmp_path / "run", *options) as server:
        server.teach("the <b>storm</b>", "le <b>verglas</b> 😀")
        assert server.translate("the <b>storm</b>") == ["le <b>verglas</b> 😀"]
        until(lambda: deployment.has_saved(1))
        assert deployment.sql("SELECT target FROM segments") == [("le verglas 😀",)]

        deployment.kafka.kill()
        answers = [
            server.offer("vote", "incertain"),
            server.post("/v1/translate", json={"texts": ["vote"]}),
            server.get("/health"),
        ]
        assert [(a.status_code, a.elapsed.total_seconds() < 5) for a in answers] == [
            (503, True)
        ] * 3

        deployment.kafka.start()
        until(lambda: server.offer("vote", "voix", id="v").status_code == 202)
        until(lambda: server.post("/v1/translate", json={"texts": ["vote"]}).is_success)
        assert server.translate("vote") == ["voix"]
        assert server.process.end().code == 0
