"""The engine's step, and what a search does with processors and prefixes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pytest
import torch
import torch.nn.functional as F

from tests.support import oracles, toy
from tests.trainer.test_opennmt import ARCHITECTURES, load
from trainer import forced, formats
from trainer.engine import quantised, search, transformer
from trainer.engine.cache import DecoderCache
from trainer.engine.packing import pack
from trainer.settings import Decoding

PAIRS = toy.pairs(12, toy.OLD, seed=3)
SOURCES = [source for source, _ in PAIRS]
SEARCHES = pytest.mark.parametrize("decoding", [Decoding(), Decoding(beam=3)], ids=["1", "3"])


@pytest.mark.parametrize("many", [2, 100])  # with and without the attention that skips padding
@pytest.mark.parametrize("name", ["sinusoidal", "relative", "buckets", "rotary"])
@torch.no_grad()
def test_rows_that_join_and_leave_step_as_each_is_scored_alone(name, many, tmp_path, monkeypatch):
    monkeypatch.setattr(transformer, "MANY", many)
    model = load(oracles.opennmt_checkpoint(tmp_path, **ARCHITECTURES[name]))
    network, device, examples = model.network, model.network.device, oracles.examples(model)
    alone = [network.score(pack([s], device), pack([t], device)) for s, t in examples]
    waiting, rows, cache = list(range(len(examples))), [], None
    while waiting or rows:
        if waiting and len(rows) < 3:
            rows.append(waiting.pop())
            new = DecoderCache.empty(network.encode(pack([examples[rows[-1]][0]], device)))
            cache = cache.join(new) if cache else new
        at = list(zip(rows, cache.positions.tolist(), strict=True))
        cache = cache.with_room(int(cache.positions.max()) + 1)
        keys, states, _ = network.step(torch.tensor([examples[i][1][p] for i, p in at]), cache)
        for side, found in enumerate((keys, states)):
            expected = torch.stack([alone[i][side][p] for i, p in at])
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
        cache.positions.add_(1)
        going = [place for place, (i, p) in enumerate(at) if p + 1 < len(examples[i][1])][::-1]
        rows, kept = [rows[place] for place in going], torch.tensor(going, dtype=torch.long)
        cache = cache.keep(kept, kept)


@dataclass
class Drafts:
    """Knows each output, but gets every fourth token wrong, and runs on past the end."""

    outputs: list[list[int]]
    spare = ()

    def select(self, sources):
        return Drafts([self.outputs[source] for source in sources])

    def draft(self, source, output):
        spoiled = [5 if at % 4 == 3 else token for at, token in enumerate(self.outputs[source])]
        return spoiled[len(output) :] + [5] * 9

    def adjust(self, sources, said, keys, states, logits):
        return logits


@pytest.mark.parametrize("name", ["sinusoidal", "relative", "buckets", "rotary"])
def test_right_and_wrong_drafts_give_what_single_steps_do(name, tmp_path, monkeypatch):
    model = load(oracles.opennmt_checkpoint(tmp_path, **ARCHITECTURES[name]))
    sources = [source[: 3 + 2 * at] for at, (source, _) in enumerate(oracles.examples(model)[:6])]
    prefixes = [[7, 8, 9] * (at % 3) for at in range(len(sources))]
    with monkeypatch.context() as patch:
        patch.setattr(search, "FEW", 0)
        expected = model.search(sources, prefixes=prefixes)
    monkeypatch.setattr(search, "FEW", len(sources))
    assert model.search(sources, processors=[Drafts(expected)], prefixes=prefixes) == expected


@SEARCHES
def test_each_output_goes_on_from_its_own_prefix(toy_translator, decoding):
    free = toy_translator.translate_parts(SOURCES, decoding)
    # A prefix that the model would have written anyway changes nothing.
    own = [" ".join(output.split()[: index % 4]) for index, output in enumerate(free)]
    assert toy_translator.translate_parts(SOURCES, decoding, prefixes=own) == free
    odd = ["vert", "", "œuvre 😀 et", "le " * 60 + "vert"]  # the model lacks œ and 😀
    outputs = toy_translator.translate_parts(SOURCES[:4], decoding, prefixes=odd)
    assert all(map(str.startswith, outputs, odd, strict=True))
    assert outputs[1] == free[1] and len(outputs[0].split()) > 2


@dataclass
class Writes:
    """Allows only a piece that the model lacks, as often as each source asks, and then the end."""

    spare: list[str]
    counts: list[int]
    end: int

    def select(self, sources):
        return replace(self, counts=[self.counts[source] for source in sources])

    def draft(self, source, output):
        return ()

    def adjust(self, sources, said, keys, states, logits):
        logits = F.pad(logits, (0, 1), value=-torch.inf)
        for at, written in enumerate((said != search.NONE).sum(1)):
            if count := self.counts[sources[at * len(sources) // len(said)]]:
                logits[at].fill_(-torch.inf)[-1 if written < count else self.end] = 0
        return logits


@SEARCHES
def test_processors_apply_in_order_each_with_its_own_new_pieces(toy_translator, decoding):
    end = toy_translator.rules.end
    first, second = Writes(["Ø"], [2, 0, 1, 0], end), Writes(["ß"], [0, 0, 3, 9], end)
    outputs = toy_translator.translate_parts(SOURCES[:4], decoding, first, extra=[second])
    assert outputs == ["ØØ", *toy_translator.translate(SOURCES[1:2], decoding), "ßßß", "ß" * 9]


@pytest.mark.skipif(not quantised.AVAILABLE, reason="this torch has no fbgemm")
@pytest.mark.parametrize("rough", [False, True])
def test_a_quantised_twin_reads_a_model_with_biases_nearly_alike(tmp_path, rough):
    model = formats.load(str(oracles.marian_folder(tmp_path)), ("en", "fr"))
    pair = [(oracles.SOURCES[0], oracles.TARGETS[0])]
    (true,), (near,) = (
        forced.read(replace(model, quantised=q), pair, rough) for q in (False, True)
    )
    assert 0 < (true.view.keys - near.view.keys).norm() < 0.03 * true.view.keys.norm()
    assert (true.losses - near.losses).abs().mean() < 0.03


@pytest.mark.parametrize("twin", {False, quantised.AVAILABLE})
def test_threads_decode_and_read_with_one_model_at_once(toy_translator, twin):
    def work(model, pairs):
        outputs = model.translate([source for source, _ in pairs])
        return outputs, [each.view.keys.tolist() for each in forced.read(model, pairs)]

    def together(pairs):
        start.wait()
        return [work(shared, pairs) for _ in range(3)]

    shared, start = replace(toy_translator, quantised=twin), threading.Barrier(4)
    shares = [PAIRS[:1], PAIRS[1:3], PAIRS[3:], PAIRS]
    expected = [[work(shared.copy(), pairs)] * 3 for pairs in shares]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(together, shares)) == expected


def test_batches_side_by_side_give_the_same_and_leave_the_threads_as_they_were(toy_translator):
    decoding, pairs = Decoding(batch_tokens=30), PAIRS * 30

    def work():
        losses = torch.cat([each.losses for each in forced.read(toy_translator, pairs)])
        return toy_translator.translate(SOURCES, decoding), losses

    outputs, losses = work()
    torch.set_num_threads(2)
    try:
        found = work()
        with ThreadPoolExecutor(1) as later:
            assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert found[0] == outputs
    torch.testing.assert_close(found[1], losses)
