import time
from types import SimpleNamespace

from keepup.run import supervisor
from keepup.run.folder import Run


def test_a_server_keeps_starting_a_role_that_fails_but_ever_more_slowly(tmp_path, monkeypatch):
    now, starts = [1000], []

    def process(target, args):
        failing = args[0] == "train"
        return SimpleNamespace(
            exitcode=2 if failing else None, start=lambda: failing and starts.append(now[0] - 1000)
        )

    context = SimpleNamespace(Process=process)
    monkeypatch.setattr(supervisor.multiprocessing, "get_context", lambda _: context)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    children = supervisor.Children([Run(tmp_path, {})], {})
    assert children.revive() == ["train"]
    for now[0] in range(1000, 1200):
        children.revive()
    assert starts == [0, 2, 6, 14, 30, 62, 122, 182]
