"""Cross-entropy of the output layer."""

import torch
import torch.nn.functional as F
from torch import Tensor

from trainer import sparse
from trainer.model import Transformer

NEGLIGIBLE = 1e-4  # words less likely than this share one averaged gradient
CHUNK = 256  # tokens whose logits exist at once


def cross_entropy(model: Transformer, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Summed over `states` [tokens, width] and `labels` [tokens]."""
    if sparse.pays(states):
        return _with_sparse_gradient(model, states, labels, smoothing)
    logits = model.logits(states).float()
    return F.cross_entropy(logits, labels, reduction="sum", label_smoothing=smoothing)


def _with_sparse_gradient(
    model: Transformer, states: Tensor, labels: Tensor, smoothing: float
) -> Tensor:
    """The exact loss. Its gradient is exact for the label and the likely words."""
    table, bias = model.table("output"), model.output_bias
    words = len(table)
    loss, cells, likely = states.new_zeros(()), [], []
    with torch.no_grad():
        for first in range(0, len(states), CHUNK):
            logits = model.logits(states[first : first + CHUNK])
            wanted = labels[first : first + CHUNK, None]
            chosen = logits.gather(1, wanted)
            aimed = chosen.lerp(logits.mean(1, keepdim=True), smoothing) if smoothing else chosen
            top = logits.amax(1, keepdim=True)
            probabilities = torch.softmax(logits, 1, out=logits)
            best = probabilities.amax(1, keepdim=True)
            loss += (top - best.log() - aimed).sum()
            # The label's cell stays in, however unlikely.
            raised = probabilities.gather(1, wanted).clamp_(min=NEGLIGIBLE * 1.01)
            kept = sparse.cells_above(probabilities.scatter_(1, wanted, raised), NEGLIGIBLE)
            likely.append(probabilities.scatter_(1, wanted, (chosen - top).exp() * best).take(kept))
            cells.append(kept + first * words)
        pattern, values = sparse.Pattern(torch.cat(cells), len(states), words), torch.cat(likely)
        rest = states.new_ones(len(states)).index_add_(0, pattern.rows, -values)
        rest /= (words - pattern.rows.bincount(minlength=len(states))).clamp(min=1)
        is_label = pattern.columns == labels[pattern.rows]
        # d loss / d logit = `values` on the pattern, plus `everywhere` along each token's row.
        values -= rest[pattern.rows] + (1 - smoothing) * is_label
        everywhere = rest - smoothing / words
    row_sums = states @ table.sum(0) + (0 if bias is None else bias.sum())
    cell_logits = sparse.LinearCells.apply(torch.zeros_like(values), pattern, states, table, bias)
    carrier = cell_logits @ values + row_sums @ everywhere  # only its gradient counts
    return loss + (carrier - carrier.detach())
