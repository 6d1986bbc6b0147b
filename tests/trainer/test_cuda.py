"""The GPU's paths against the CPU's. All are skipped where there is no GPU."""

import pytest
import torch

from streams.interpreter import Interpreter
from streams.segments import Segment
from tests.support import oracles, toy
from tests.trainer.test_opennmt import ARCHITECTURES, TO_FRENCH, load
from trainer import formats
from trainer.learner import Learner
from trainer.learning.updates import Updater
from trainer.settings import Decoding, Gate, Memory, Online, Parts, Stages

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
PAIRS = list(zip(oracles.ENGLISH[:40], oracles.FRENCH[:40], strict=True))


def weights(model):
    return torch.cat([weight.detach().cpu().flatten() for weight in model.network.parameters()])


@pytest.fixture(params=["tied", "relative", "buckets", "rotary", "nllb"])
def on_cpu(request, tmp_path):
    path = oracles.opennmt_checkpoint(tmp_path, **ARCHITECTURES[request.param])
    options = TO_FRENCH if request.param == "nllb" else formats.AS_STORED
    return load(path, options).place("cpu", "fp32")


@pytest.mark.parametrize("beam", [1, 3])
def test_outputs_equal_those_of_the_cpu(on_cpu, beam):
    on_gpu, decoding = on_cpu.copy().place("cuda", "fp32"), Decoding(beam=beam)
    for lines in (oracles.SOURCES[:4], oracles.SOURCES[:1]):
        assert on_gpu.translate(lines, decoding) == on_cpu.translate(lines, decoding)


def test_sentence_updates_equal_those_of_the_cpu_as_the_vocabulary_grows(on_cpu):
    on_gpu, settings = on_cpu.copy().place("cuda", "fp32"), Online(optimizer="sgd")
    pairs = [*PAIRS[:3], ("Order.", "Ø ß"), ("Order.", "ß" * 150), *PAIRS[3:5]]
    for model in (on_cpu, on_gpu):
        updater = Updater(model)
        for pair in pairs:
            assert updater.learn_sentence(pair, settings).steps == 1
            model.translate(["Order."])  # its recording shares memory with the learner's
    torch.testing.assert_close(weights(on_gpu), weights(on_cpu), atol=2e-5, rtol=0)


def test_in_bf16_the_seed_alone_decides_the_weights(on_cpu):
    def learned():
        model = on_cpu.copy().place("cuda", "bf16")
        Updater(model).learn_stage(PAIRS, Stages(dropout=0.1, batch_tokens=600), seed=1)
        updater = Updater(model)
        for pair in PAIRS[:3]:
            updater.learn_sentence(pair, Online())
        return model.weights_sha256(), model.translate(oracles.SOURCES[:2])

    assert learned() == learned()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("online", [None, Online(optimizer="adam", learning_rate=1e-3)])
def test_hybrid_learns_the_toy_task(toy_translator, precision, online):
    stages = Stages(learning_rate=2e-3, epochs=2, batch_tokens=100)
    parts = Parts(memory=Memory(), stages=stages, gate=Gate(), online=online)
    learner = Learner(toy_translator.place("cuda", precision), parts, Interpreter())
    sources, targets = map(list, zip(*toy.pairs(60, seed=9), strict=True))
    before = sum(map(str.__eq__, learner.serve(sources), targets, strict=True))
    segments = [Segment(source=source, target=target) for source, target in toy.pairs(400)]
    for first in range(0, len(segments), 200):
        learner.interpreter.take(segments[first : first + 200])
        learner.translate()
        learner.update()
        assert learner.consolidate()[1].kind == "promoted"
    assert before < 15 and sum(map(str.__eq__, learner.serve(sources), targets, strict=True)) > 40
