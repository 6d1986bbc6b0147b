"""What a model makes of a given translation, token by token."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from trainer import narrow
from trainer.loss import CHUNK
from trainer.model import Transformer
from trainer.packing import fill_batches
from trainer.translator import Pair, Translator

GUESSES = 4
LONGEST = 200  # tokens on either side
BATCH_TOKENS = 1024


class View(NamedTuple):
    """The decoder at some positions."""

    keys: Tensor  # [tokens, width], the input of the last feed-forward block
    states: Tensor  # [tokens, width]
    guesses: Tensor  # [tokens, GUESSES], the likeliest first
    log_total: Tensor  # [tokens], of the softmax


class Reading(NamedTuple):
    view: View
    losses: Tensor  # [tokens]
    errors: Tensor  # [tokens], bool: the likeliest was another


def view(keys: Tensor, states: Tensor, logits: Tensor) -> View:
    best, guesses = narrow.top(logits, GUESSES)
    # Clamped, since exp is slow where it underflows.
    total = (logits - best[:, :1]).clamp_(min=-40).exp_().sum(1)
    return View(keys, states.float(), guesses, best[:, 0] + total.log())


def log_probabilities(model: Transformer, seen: View, tokens: Tensor) -> Tensor:
    """Of `tokens` [positions, n]."""
    logits = (model.table("output")[tokens] * seen.states[:, None]).sum(2)
    if model.output_bias is not None:
        logits = logits + model.output_bias[tokens]
    return (logits - seen.log_total[:, None]).clamp(max=0)


@torch.no_grad()
def read(translator: Translator, pairs: Sequence[Pair]) -> list[Reading | None]:
    """None for a pair that is too long. A character that the model lacks counts as its nearest."""
    model, given = translator.model, len(translator.target.prefix)
    split = translator.split_pairs(pairs, LONGEST)
    sources = [translator.source.frame(pair[0]) if pair else [] for pair in split]
    targets = [translator.target.frame(pair[1]) if pair else [] for pair in split]
    lengths = [len(target) - 1 for target in targets]
    order = sorted((i for i, pair in enumerate(split) if pair), key=lengths.__getitem__)
    banned = torch.tensor(translator.rules.banned, dtype=torch.long, device=model.device)
    readings: list[Reading | None] = [None] * len(pairs)
    for batch in fill_batches(order, lengths, BATCH_TOKENS, padded=False):
        with translator.inference():
            with model.keys() as keys:
                states = model([sources[i] for i in batch], [targets[i][:-1] for i in batch])
            views = [
                view(k, s, model.logits(s).float().index_fill_(1, banned, -torch.inf))
                for k, s in zip(keys[0].split(CHUNK), states.split(CHUNK), strict=True)
            ]
        seen = View(*map(torch.cat, zip(*views, strict=True)))
        labels = torch.tensor([t for i in batch for t in targets[i][1:]], device=model.device)
        losses = -log_probabilities(model, seen, labels[:, None])[:, 0]
        sizes, errors = [lengths[i] for i in batch], seen.guesses[:, 0] != labels
        columns = (column.split(sizes) for column in (*seen, losses, errors))
        for index, *rows in zip(batch, *columns, strict=True):
            free = [row[given - 1 :] for row in rows]  # a forced prefix is never predicted
            readings[index] = Reading(View(*free[:-2]), *free[-2:])
    return readings
