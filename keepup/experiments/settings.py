"""Settings of `split`, `baseline` and `sweep`. No run folder stores them."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from trainer.settings import Fraction, Rate, Section


class Split(Section):
    stages: NonNegativeInt = 128
    """Stages, of `stage` pairs each."""
    start: date | None = None
    """The first stage's day. Unset, the stages and the epilogue end with the data."""
    held_out: PositiveInt = 2000
    """Pairs in each baseline's dev set, and in its test set."""
    recent: PositiveInt = 40_000
    """Those are sampled from this many of the baseline's latest pairs."""
    epilogue: NonNegativeInt = 40_000
    """Pairs after the last stage, from which the epilogue is taken."""
    sample: PositiveInt | None = None
    """Of those, the epilogue keeps this many, at random. Unset, it keeps all."""
    tuning_stages: NonNegativeInt = 16
    """Stages in the tuning split; with 0 there is none."""
    tuning_start: date | None = None
    """Their first day. Unset, the tuning split ends where the initial data's `recent` begin."""
    tuning_sample: PositiveInt = 4000
    """Pairs that the tuning split's epilogue keeps."""


class Baseline(Section):
    size: Literal["tiny", "small", "base", "big"] = "base"
    """`tiny`, `small`, `base` or `big`."""
    pieces: PositiveInt = 32_000
    """Most SentencePiece unigrams, for both languages together."""
    piece_pairs: PositiveInt = 1_000_000
    """Training pairs, chosen at random, that the pieces are learned from."""
    learning_rate: Rate = 1e-3
    """Adam's, at the end of the warm-up; it then falls with the square root of the step."""
    warmup: PositiveInt = 4000
    """Steps."""
    recency_rate: Rate = 1e-4
    """Adam's fixed rate for `recency`."""
    batch_tokens: PositiveInt = 8192
    """Tokens in a batch, on each GPU."""
    accumulation: PositiveInt = 2
    """Batches in a step."""
    dropout: Fraction = 0.1
    """As `stages.dropout`."""
    label_smoothing: Fraction = 0.1
    """As `stages.label_smoothing`."""
    max_length: PositiveInt = 200
    """A pair with more tokens on either side is left out."""
    every: PositiveInt = 1000
    """Steps between translations of the dev set. The model with the best BLEU is kept."""
    patience: PositiveInt = 10
    """Training ends after this many of those without a better one."""
    steps: PositiveInt = 200_000
    """It also ends after this many steps."""
    minutes: PositiveFloat | None = None
    """And at the first translation of the dev set after this much training."""
    workers: Annotated[int, Field(ge=0, le=64)] = 2
    """Processes that prepare batches for OpenNMT-py, for each GPU."""


class Sweep(Section):
    rates: tuple[Rate, ...] = (1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4)
    """The values of `stages.learning_rate` to try."""
    epochs: tuple[PositiveInt, ...] = (1, 2, 4, 8)
    """The values of `stages.epochs` to try with each."""
    sgd: tuple[Rate, ...] = (0.005, 0.01, 0.05, 0.1)
    """Under `online`, the rates to try with SGD; `[]` leaves it out."""
    adam: tuple[Rate, ...] = (1e-5, 5e-5, 1e-4, 5e-4)
    """The same for Adam."""
    adagrad: tuple[Rate, ...] = (1e-4, 5e-4, 1e-3, 5e-3)
    """The same for Adagrad."""
    rmsprop: tuple[Rate, ...] = (1e-5, 5e-5, 1e-4, 5e-4)
    """The same for RMSProp."""
    singles: PositiveInt = 100
    """Sentences that are each learned alone, from the base, to choose best@1."""
