import os
import re

# Before torch loads. Tiny models gain nothing from threads, and the tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"
for name in [name for name in os.environ if name.startswith("KEEPUP_")]:
    del os.environ[name]

import hypothesis  # noqa: E402
import pytest  # noqa: E402

from tests.support import toy  # noqa: E402

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail where a program is missing")
    parser.addoption("--kills", type=int, default=6, help="in the chaos test")
    parser.addoption("--chaos-seed", type=int, default=0)
    parser.addoption("--toy-seed", type=int, default=0, help="another gives another toy model")


SLOW = re.compile(
    r"deployment/|test_(page|crashes|experiments|opennmt|huggingface|faithful)\.py"
    r"|500_wrong_pairs|a_wild_rate.*memory1|the_demo_shows"
)


@pytest.hookimpl(tryfirst=True)  # before -m reads the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW.search(item.nodeid):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def require(request):
    def check(what_is_missing):
        if what_is_missing:
            (pytest.fail if request.config.option.no_skips else pytest.skip)(what_is_missing)

    return check


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory, request):
    """An OpenNMT-py checkpoint that knows the toy pair's old vocabulary."""
    import torch

    from tests.support import oracles
    from trainer import formats
    from trainer.learning.updates import Updater
    from trainer.settings import Stages

    folder = tmp_path_factory.mktemp("toy")
    sources, targets = zip(*toy.pairs(300, toy.OLD), strict=True)
    # The new words get pieces, which the base never learns to use. It lacks œ altogether.
    unused = [target.replace("œ", "") for _, target in toy.pairs(300)]
    path = oracles.opennmt_checkpoint(
        folder, texts={"src": list(sources), "tgt": [*targets, *unused]}, position_encoding=True,
        enc_layers=1, dec_layers=1, add_ffnbias=True,
    )  # fmt: skip
    translator = formats.load(str(path), ("en", "fr"))
    torch.manual_seed(request.config.option.toy_seed)
    for weight in translator.network.parameters():
        if weight.ndim == 2:
            torch.nn.init.xavier_uniform_(weight)
    for rate in (1e-2, 2e-3):
        settings = Stages(learning_rate=rate, epochs=4, batch_tokens=400, label_smoothing=0.05)
        Updater(translator).learn_stage(toy.pairs(3000, toy.OLD), settings)
    formats.opennmt.save(translator, folder / "toy.pt")
    return folder / "toy.pt"


@pytest.fixture(scope="session")
def toy_options(toy_model):
    """For `replay` and `train`, with rates that suit a model this small."""
    rates = ["stages.learning_rate=5e-3", "stages.epochs=4", "stages.batch_tokens=60"]
    rates += ["precision=fp32"]  # the same results on every CPU
    rates += ["stages.dropout=0.05", "online.optimizer=adam", "online.learning_rate=2e-3"]
    return ["--pair", "en-fr", "--model", toy_model, *(f"--set={rate}" for rate in rates)]


@pytest.fixture
def toy_file(tmp_path):
    return toy.write(tmp_path / "stream.tsv", toy.pairs(130))


@pytest.fixture
def toy_translator(toy_model):
    from trainer import formats

    return formats.load(str(toy_model), ("en", "fr")).place("cpu", "fp32")
