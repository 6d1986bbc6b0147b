import re
from contextlib import closing

import pytest

from tests.dashboards import samples
from tests.support.commands import Process, until


@pytest.fixture(scope="session")
def real_run(tmp_path_factory, toy_options):
    return samples.real_run(tmp_path_factory.mktemp("watched"), toy_options)


@pytest.fixture
def stream(tmp_path):
    with closing(samples.Stream(tmp_path / "log.sqlite", tmp_path / "results.sqlite")) as made:
        yield made


@pytest.fixture
def started():
    """Starts a command, and gives its process with the address that it prints."""
    processes = []

    def start(*arguments, **options):
        processes.append(process := Process(*arguments, **options))
        found = until(lambda: re.search(r"http://\S+\n", process.err) or not process.running)
        assert found is not True, process.err
        return process, found[0].strip()

    yield start
    for process in processes:
        process.end()
