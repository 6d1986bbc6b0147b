"""Cross-entropy of the output layer."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from trainer.engine import sparse
from trainer.engine.transformer import Transformer

# A word is likely above the first of these that leaves at most MOST_LIKELY words for each token.
FLOORS, MOST_LIKELY = (1e-5, 1e-4, 1e-3), 1000
NONE = -1  # a label
CHUNK = 256  # tokens whose logits exist at once


def focused(losses: Tensor, focus: float) -> Tensor:
    """The loss whose gradient a `focus` gives (Zhang and Sabuncu's generalised cross-entropy)."""
    return -torch.expm1(-focus * losses) / focus if focus else losses


def is_sparse(states: Tensor) -> bool:
    """In bf16 too, since the dense gradient holds several copies of all the logits at once."""
    return states.is_cpu


def cross_entropy(
    model: Transformer, states: Tensor, labels: Tensor, smoothing: float, focus: float
) -> Tensor:
    """Summed over `states` [tokens, width] and `labels` [tokens]. Some may be NONE.

    In the gradient alone, each token weighs its label's probability to the power of `focus`.
    """
    if is_sparse(states):
        wanted = labels != NONE
        return _with_sparse_gradient(model, states[wanted], labels[wanted], smoothing, focus)
    table: Tensor = model.table("output")
    bias: Tensor | None = model.output_bias
    words, spare = len(table), -len(table) % 16
    if spare:  # matrix units are several times slower on other sizes
        table = F.pad(table, (0, 0, 0, spare))
        bias = F.pad(table.new_zeros(words) if bias is None else bias, (0, spare), value=-1e4)
    logits = F.linear(states, table, bias)
    with torch.autocast(logits.device.type, enabled=False):  # it would copy them all to fp32
        likely = logits.log_softmax(1)
        losses = -likely.gather(1, labels.clamp(min=0)[:, None])[:, 0].float()
        weights = (-focus * losses.detach()).exp()
        if smoothing:
            losses = losses.lerp(-likely[:, :words].mean(1, dtype=torch.float32), smoothing)
        losses = losses.detach().lerp(losses, weights)
    return losses.where(labels != NONE, 0).sum()


def _with_sparse_gradient(
    model: Transformer, states: Tensor, labels: Tensor, smoothing: float, focus: float
) -> Tensor:
    """The exact loss. Its gradient is exact for each token's label and likely words.

    The other words' probabilities are replaced by the outer product that has the same sum for each
    token and for each word.
    """
    table, bias = model.table("output"), model.output_bias
    words = len(table)
    loss, by_word = states.new_zeros(()), states.new_zeros(words)
    cells, likely, by_token, weights = [], [], [], []
    with torch.no_grad():
        for first in range(0, len(states), CHUNK):
            logits = model.logits(states[first : first + CHUNK]).float()
            wanted = labels[first : first + CHUNK, None]
            chosen, top = logits.gather(1, wanted), logits.amax(1, keepdim=True)
            aimed = chosen.lerp(logits.mean(1, keepdim=True), smoothing) if smoothing else chosen
            probabilities = torch.softmax(logits, 1, out=logits)
            loss += (top - probabilities.amax(1, keepdim=True).log() - aimed).sum()
            # Raised by 1 for a moment, so that the label's cell is kept however unlikely it is.
            of_label = probabilities.gather(1, wanted)
            probabilities.scatter_(1, wanted, of_label + 1)
            for floor in FLOORS:
                kept = sparse.cells_above(probabilities, floor)
                if len(kept) <= MOST_LIKELY * len(wanted):
                    break
            probabilities.scatter_(1, wanted, of_label - (1 - smoothing))
            weights.append(of_label[:, 0] ** focus)
            if focus:
                probabilities *= weights[-1][:, None]
            likely.append(probabilities.take(kept))
            cells.append(kept + first * words)
            probabilities.view(-1).index_fill_(0, kept, 0)
            by_token.append(probabilities.sum(1))
            by_word += probabilities.sum(0)
        pattern, values = sparse.Pattern(torch.cat(cells), len(states), words), torch.cat(likely)
        # d loss / d logits = `values` on the pattern + token_factors [tokens, 2] @ word_factors
        rest, even = by_word / by_word.sum().clamp(min=1e-20), torch.full_like(by_word, 1 / words)
        word_factors = torch.stack([rest, even])  # [2, words]
        token_factors = torch.stack([torch.cat(by_token), -smoothing * torch.cat(weights)], 1)
    return _KnownSlope.apply(
        loss, (pattern, values, token_factors, word_factors), states, table, bias
    )


class _KnownSlope(torch.autograd.Function):
    """Ties a loss into the graph, given its gradient at the logits."""

    @staticmethod
    def forward(
        ctx: Any, loss: Tensor, slope: Any, states: Tensor, table: Tensor, bias: Tensor | None
    ) -> Tensor:
        ctx.slope, ctx.has_bias = slope, bias is not None
        ctx.save_for_backward(states, table)
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        (pattern, values, by_token, by_word), (states, table) = ctx.slope, ctx.saved_tensors
        values, by_token = values * scale, by_token * scale
        of_states = pattern.times(values, table).addmm_(by_token, by_word @ table)
        of_table = pattern.transposed_times(values, states).addmm_(by_word.T, by_token.T @ states)
        of_bias = (by_token.sum(0) @ by_word).index_add_(0, pattern.columns, values)
        return None, None, of_states, of_table, of_bias if ctx.has_bias else None
