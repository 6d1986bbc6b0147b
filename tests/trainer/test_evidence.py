"""What recalled sentences tell the mixer, against plain counting."""

from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from trainer.engine.search import NONE
from trainer.memory import nearest
from trainer.memory.continuations import EACH, ORDERS, Continuations, table
from trainer.memory.index import Sentence
from trainer.memory.neighbours import CONTEXT, before_each
from trainer.memory.recall import Match


@pytest.mark.parametrize("width", [20, 64])
@pytest.mark.parametrize("by_source", [("cpu",), ()], ids=["as a CPU", "as a GPU"])
def test_the_nearest_keys_are_those_of_the_sources_own_choice(monkeypatch, by_source, width):
    monkeypatch.setattr(nearest, "BY_SOURCE", by_source)
    torch.manual_seed(0)
    keys = F.pad(torch.randint(-127, 128, (90, width), dtype=torch.int8), (0, 0, 1, 0))
    chosen = [torch.arange(1, 60), torch.arange(0), torch.arange(50, 55)]
    search, sources = nearest.KeySearch(keys, chosen), np.array([0, 0, 1, 2])
    picks, closeness = search.nearest(sources, keys[[7, 52, 7, 52]].float())
    rows = search.rows[sources].gather(1, picks)
    assert rows[:, 0].tolist() == [7, 52, 0, 52]
    assert (rows > 0).sum(1).tolist() == [16, 16, 0, 5]
    cosines = F.cosine_similarity(keys[1:60].float(), keys[7].float())
    expected = (cosines.topk(16).values - cosines.mean()) / (1 - cosines.mean())
    torch.testing.assert_close(closeness[0], expected, atol=0.02, rtol=0)


def table_of(index, targets):
    matches = [Match(Sentence(0, "the vote", "", None), 0.5, (1.0,), False)] * len(targets)
    sentences = np.arange(len(targets)).repeat([*map(len, targets)])
    contexts = np.concatenate([before_each(torch.tensor(each), CONTEXT) for each in targets])
    return table(index, "the vote", matches, sentences, np.concatenate(targets), contexts)


def test_each_source_counts_what_followed_a_context_in_its_own_matches():
    chooser = np.random.default_rng(0)
    recalled = [[chooser.integers(3, size=9).tolist() for _ in range(30)] for _ in range(2)]
    continuations = Continuations([table_of(*each) for each in enumerate(recalled)])
    said = before_each(torch.tensor([*recalled[0][0][:6], 77, 1, 2]), CONTEXT).numpy()
    for index, targets in enumerate(recalled):
        guesses = np.tile([0, 1, 2, 77], (len(said), 1))
        candidates, features = continuations.after(np.full(len(said), index), said, guesses)
        counts = np.expm1(features[..., ::EACH]).round()
        runs = Counter(
            tuple(([NONE] * CONTEXT + target)[at + CONTEXT - order : at + CONTEXT + 1])
            for target in targets
            for at in range(len(target))
            for order in ORDERS
        )
        assert counts.tolist() == [
            [[runs[*before[:order][::-1], token] for order in ORDERS] for token in tokens]
            for before, tokens in zip(said, candidates, strict=True)
        ]


def test_a_draft_goes_on_as_the_matches_agree_and_stops_where_none_does():
    continuations = Continuations([table_of(0, [[4, 5, 6, 7, 8, 9]] * 5)])
    assert [*continuations.draft(0, [3, 5])][:4] == [6, 7, 8, 9]
    assert [*continuations.draft(1, [3, 5])] == []
