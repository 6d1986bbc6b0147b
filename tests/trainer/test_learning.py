import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from tests.support import oracles, toy
from trainer import formats
from trainer.engine import graphs, layers, search, sparse
from trainer.engine.packing import fill_batches
from trainer.learning import gradients
from trainer.learning.loss import focused
from trainer.learning.updates import Updater
from trainer.settings import Online, Stages

PAIRS = toy.pairs(40)


def distance(one, other):
    pairs = zip(one.network.parameters(), other.network.parameters(), strict=True)
    return max(float((a - b).abs().max().detach()) for a, b in pairs)


def gradient_step(model, pairs, **settings):
    """With SGD at a rate of 1, the change in the weights is the gradient."""
    copy = model.copy()
    plain = {"optimizer": "sgd", "learning_rate": 1, "clip_norm": 0, "batch_tokens": 10_000}
    outcome = Updater(copy).learn_stage(pairs, Stages(epochs=1, **plain | settings))
    steps = zip(copy.network.parameters(), model.network.parameters(), strict=True)
    return outcome, torch.cat([(old - new[: len(old)]).flatten() for new, old in steps]).detach()


@pytest.mark.parametrize("loss", [{}, {"label_smoothing": 0.1}, {"focus": 0.5}])
def test_a_cpus_shortcuts_give_the_plain_gradient(toy_translator, monkeypatch, loss):
    monkeypatch.setattr(layers, "SPARSE_BELOW", 1.1)
    monkeypatch.setattr(layers, "LARGE", 0)
    monkeypatch.setattr(layers, "FEW_ROWS", 10_000)
    monkeypatch.setattr("trainer.learning.loss.CHUNK", 50)
    fast, fast_gradient = gradient_step(toy_translator, PAIRS, **loss)
    monkeypatch.setattr(sparse, "pays", lambda x: False)
    monkeypatch.setattr("trainer.learning.loss.is_sparse", lambda x: False)
    plain, gradient = gradient_step(toy_translator, PAIRS, **loss)
    assert fast.loss == pytest.approx(plain.loss, rel=1e-5)
    assert (fast_gradient - gradient).norm() < 1e-3 * gradient.norm()


def test_a_focus_follows_the_loss_that_the_gate_judges_by(toy_translator, monkeypatch):
    def by_definition(model, states, labels, *settings):
        return focused(F.cross_entropy(model.logits(states), labels, reduction="none"), 0.5).sum()

    plain, _ = gradient_step(toy_translator, PAIRS)
    outcome, gradient = gradient_step(toy_translator, PAIRS, focus=0.5)
    assert outcome.loss == plain.loss
    monkeypatch.setattr(gradients, "cross_entropy", by_definition)
    _, expected = gradient_step(toy_translator, PAIRS)
    assert (gradient - expected).norm() < 1e-3 * expected.norm()


def test_the_sparse_gradient_of_t5_small_is_close_to_that_of_transformers():
    model = formats.load("google-t5/t5-small", ("en", "fr")).place("cpu", "fp32")
    pairs = list(zip(oracles.SOURCES, oracles.TARGETS, strict=True))
    before = model.network.decoder.layers[0].feed_forward.down.detach().clone()
    oracle, _ = oracles.transformers_model("google-t5/t5-small")
    loss = 0
    for source, inputs in oracles.examples(model):
        labels = torch.tensor([[*inputs[1:], 1]])
        loss += oracle(torch.tensor([source]), labels=labels).loss * labels.numel()
    settings = Stages(epochs=1, optimizer="sgd", learning_rate=1, clip_norm=0)
    outcome = Updater(model).learn_stage(pairs, settings)
    (loss / outcome.tokens).backward()
    theirs = oracle.decoder.block[0].layer[2].DenseReluDense.wo.weight.grad.T
    ours = before - model.network.decoder.layers[0].feed_forward.down.detach()
    assert outcome.loss == pytest.approx(loss.item(), rel=1e-4)
    assert (ours - theirs).norm() < 0.02 * theirs.norm()


def test_accumulated_batches_make_the_same_step_as_one(toy_translator):
    _, whole = gradient_step(toy_translator, PAIRS)
    outcome, parts = gradient_step(toy_translator, PAIRS, batch_tokens=50, accumulation=100)
    assert outcome.steps == 1
    torch.testing.assert_close(parts, whole, atol=1e-5, rtol=0)


def test_clipping_bounds_the_step(toy_translator):
    toy_translator.grow([], ["œ"])  # so that the step that we measure has all its rows
    assert gradient_step(toy_translator, PAIRS, clip_norm=0.01)[1].norm() == pytest.approx(
        0.01, 1e-2
    )
    step = gradient_step(toy_translator, PAIRS, clip_value=0.001)[1]
    assert step.abs().max() == pytest.approx(0.001, 1e-2)


def test_the_seed_alone_decides_shuffling_and_dropout(toy_translator):
    def weights(seed):
        copy = toy_translator.copy()
        torch.rand(seed + 1)
        Updater(copy).learn_stage(PAIRS, Stages(dropout=0.2, batch_tokens=50), seed)
        return copy.weights_sha256()

    assert weights(1) == weights(1) != weights(2)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adagrad", "rmsprop"])
def test_each_optimiser_lowers_the_loss_while_the_vocabulary_grows(toy_translator, optimizer):
    updater, settings = Updater(toy_translator), Online(optimizer=optimizer)
    pair = ("the small house", "le petit chambre")
    first = updater.learn_sentence(pair, settings)
    assert updater.learn_sentence(("work", "œuvre"), settings).grew
    for _ in range(10):
        last = updater.learn_sentence(pair, settings)
    assert last.loss < first.loss


def test_a_loss_that_is_not_finite_never_reaches_the_weights(toy_translator, monkeypatch):
    before, real = toy_translator.weights_sha256(), gradients.cross_entropy
    monkeypatch.setattr(gradients, "cross_entropy", lambda *args: real(*args) * torch.inf)
    outcome = Updater(toy_translator).learn_stage(toy.pairs(20, toy.OLD), Stages(epochs=1))
    assert (outcome.steps, outcome.skipped_steps) == (0, 1)
    assert toy_translator.weights_sha256() == before


def test_out_of_memory_a_batch_is_split_and_none_of_it_dropped(toy_translator, monkeypatch):
    sources = [source for source, _ in PAIRS]
    outputs, (whole, gradient) = (
        toy_translator.translate(sources),
        gradient_step(toy_translator, PAIRS),
    )

    def limited(real, most, size):
        def call(network, batch, *rest):
            if size(batch) > most:
                raise torch.OutOfMemoryError
            return real(network, batch, *rest)

        return call

    monkeypatch.setattr(gradients, "cross_entropy", limited(gradients.cross_entropy, 40, len))
    monkeypatch.setattr(search, "greedy", limited(search.greedy, 3, lambda task: len(task.sources)))
    split, split_gradient = gradient_step(toy_translator, PAIRS)
    assert (split.tokens, split.steps) == (whole.tokens, 1)
    torch.testing.assert_close(split_gradient, gradient, atol=1e-5, rtol=0)
    assert toy_translator.translate(sources) == outputs


def test_a_pair_over_the_length_limit_is_counted_and_not_cut(toy_translator):
    outcome = Updater(toy_translator).learn_stage([("house " * 30, "œ")], Stages(max_length=20))
    assert (outcome.too_long, outcome.changed_weights) == (1, False)


DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.mark.parametrize("device", DEVICES)
def test_in_bf16_a_tiny_rate_still_moves_the_fp32_weights(toy_translator, device):
    sources = [source for source, _ in PAIRS]
    exact = toy_translator.translate(sources)
    before = toy_translator.place(device, "bf16").copy()
    assert sum(a == b for a, b in zip(before.translate(sources), exact, strict=True)) >= 36
    Updater(toy_translator).learn_stage(
        toy.pairs(20, toy.OLD), Stages(epochs=1, learning_rate=3e-6)
    )
    assert {weight.dtype for weight in toy_translator.network.parameters()} == {torch.float32}
    assert distance(toy_translator, before) == pytest.approx(3e-6, 0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_levels_off_though_every_batch_has_a_new_shape(toy_model):
    script = """
import os, sys
from tests.support import toy
from trainer import formats
from trainer.learning.updates import Updater
from trainer.settings import Stages

model = formats.load(sys.argv[1], ("en", "fr")).place("cpu", "bf16")
for count in range(90, 10, -1):
    Updater(model).learn_stage(toy.pairs(count, toy.OLD), Stages(epochs=1))
    print(int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20)
"""
    # In a process of its own, since oneDNN reads its limits only once.
    printed = subprocess.check_output([sys.executable, "-c", script, toy_model])
    megabytes = [int(line) for line in printed.split()]
    assert megabytes[-1] - megabytes[10] < 10


def test_batches_keep_to_their_budget():
    lengths = [1, 2, 2, 3, 9]
    assert list(fill_batches(range(5), lengths, 6, padded=True)) == [[0, 1, 2], [3], [4]]
    assert list(fill_batches(range(5), lengths, 8, padded=False)) == [[0, 1, 2, 3], [4]]


def test_what_a_gpu_would_record_equals_the_plain_pass(toy_translator, monkeypatch):
    def outcome():
        updater = Updater(toy_translator.copy())
        for pair in PAIRS[:4]:
            updater.learn_sentence(pair, Online(optimizer="sgd", learning_rate=0.1))
        return updater.model, updater.model.translate([source for source, _ in PAIRS])

    plain, outputs = outcome()
    monkeypatch.setattr(graphs, "recorded", lambda work, device: work)
    monkeypatch.setattr(search, "_Decoder", search._RecordedDecoder)
    monkeypatch.setattr(gradients.Gradients, "_replayable", lambda *args: True)
    padded, padded_outputs = outcome()
    assert distance(plain, padded) < 1e-5 and padded_outputs == outputs
