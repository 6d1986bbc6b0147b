import shutil
from contextlib import ExitStack

import pytest

from tests.server.servers import Server, app_on
from tests.support.commands import keepup


@pytest.fixture(scope="session")
def prepared_run(tmp_path_factory, toy_options):
    folder = tmp_path_factory.mktemp("prepared")
    (folder / "first.tsv").write_text("en\tfr\nsmall vote\tpetit scrutin\n")
    options = [*toy_options, "--strategy", "stages"]
    keepup("replay", folder / "first.tsv", "--run", folder / "run", *options)
    return folder / "run"


@pytest.fixture
def folder(prepared_run, tmp_path):
    return shutil.copytree(prepared_run, tmp_path / "run")


@pytest.fixture
def start(folder):
    """The real app, model and log on a port, in this process, with no trainer behind them."""
    with ExitStack() as stack:
        yield lambda **web: stack.enter_context(app_on(folder, **web))


@pytest.fixture
def client(start):
    return start()


@pytest.fixture
def serve():
    """The whole command."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Server(*arguments, **options))
