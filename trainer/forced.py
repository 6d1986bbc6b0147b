"""What a model makes of a given translation, token by token."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from trainer.engine import hardware, quantised
from trainer.engine.packing import fill_batches, pack
from trainer.engine.transformer import Transformer
from trainer.learning.loss import CHUNK
from trainer.model import Model, Pair

GUESSES = 4
LONGEST = 200  # tokens on either side
BATCH_TOKENS = 1024


class DecoderOutput(NamedTuple):
    """The decoder at some positions."""

    keys: Tensor  # [tokens, width], the input of the last feed-forward block
    states: Tensor  # [tokens, width]
    guesses: Tensor  # [tokens, GUESSES], the likeliest first
    log_total: Tensor  # [tokens], of the softmax


class ForcedPass(NamedTuple):
    view: DecoderOutput
    losses: Tensor  # [tokens]
    errors: Tensor  # [tokens], bool: the likeliest was another


def view(keys: Tensor, states: Tensor, logits: Tensor) -> DecoderOutput:
    best, guesses = quantised.top(logits, GUESSES)
    # Clamped, since powers are slow where they underflow. Those of 2 take half the time of e's.
    total = (logits - best[:, :1]).clamp_(min=-40).mul_(math.log2(math.e)).exp2_().sum(1)
    return DecoderOutput(keys, states.float(), guesses, best[:, 0] + total.log())


def log_probabilities(network: Transformer, seen: DecoderOutput, tokens: Tensor) -> Tensor:
    """Of `tokens` [positions, n]."""
    logits = (network.table("output")[tokens] * seen.states[:, None]).sum(2)
    if network.output_bias is not None:
        logits = logits + network.output_bias[tokens]
    return (logits - seen.log_total[:, None]).clamp(max=0)


def read(model: Model, pairs: Sequence[Pair], rough: bool = False) -> list[ForcedPass | None]:
    """None for a pair that is too long. A character that the model lacks counts as its nearest.

    A `rough` pass is quicker where the model is quantised, and good enough for the memory's keys.
    """
    network, given = model.network, len(model.target.prefix)
    split = model.split_pairs(pairs, LONGEST)
    sources = [model.source.frame(pair[0]) if pair else [] for pair in split]
    targets = [model.target.frame(pair[1]) if pair else [] for pair in split]
    lengths = [len(target) - 1 for target in targets]
    order = sorted((i for i, pair in enumerate(split) if pair), key=lengths.__getitem__)
    banned = torch.tensor(model.rules.banned, dtype=torch.long, device=network.device)
    passes: list[ForcedPass | None] = [None] * len(pairs)

    @torch.no_grad()
    def read_batch(batch: list[int]) -> None:
        with model.inference(rough) as engine:
            keys, states = engine.score(
                pack([sources[i] for i in batch], network.device),
                pack([targets[i][:-1] for i in batch], network.device),
            )
            views = [
                view(k, s, engine.logits(s).float().index_fill_(1, banned, -torch.inf))
                for k, s in zip(keys.split(CHUNK), states.split(CHUNK), strict=True)
            ]
        seen = DecoderOutput(*map(torch.cat, zip(*views, strict=True)))
        labels = torch.tensor([t for i in batch for t in targets[i][1:]], device=network.device)
        losses = -log_probabilities(network, seen, labels[:, None])[:, 0]
        sizes, errors = [lengths[i] for i in batch], seen.guesses[:, 0] != labels
        columns = (column.split(sizes) for column in (*seen, losses, errors))
        for index, *rows in zip(batch, *columns, strict=True):
            free = [row[given - 1 :] for row in rows]  # a forced prefix is never predicted
            passes[index] = ForcedPass(DecoderOutput(*free[:-2]), *free[-2:])

    batches = [*fill_batches(order, lengths, BATCH_TOKENS, padded=False)]
    hardware.side_by_side(read_batch, batches, network.device)
    return passes
