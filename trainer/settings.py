"""What decides the trainer's weights and outputs. Importing this does not import torch."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt

Fraction = Annotated[float, Field(ge=0, lt=1)]
Rate = Annotated[float, Field(gt=0, le=10)]
EPOCHS = 2
FOCUS = 0.3  # beside a memory, which keeps what is surprising; in the weights it is mostly noise
Precision = Literal["auto", "fp32", "bf16"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Decoding(Section):
    beam: Annotated[int, Field(ge=1, le=64)] = 1
    """Beam width; 1 is greedy."""
    split_tokens: Annotated[int, Field(ge=8, le=200)] = 80
    """A sentence of more tokens than this is cut at a pause, if it has one."""
    batch_tokens: PositiveInt = 8192
    """Source tokens decoded together, padding and beams included. A CPU takes at most 2,048."""


class Part(Section):
    enabled: bool | None = None
    """Switches this part alone. Unset, the strategy decides."""


class Training(Part):
    """What stage and sentence updates have in common."""

    optimizer: Literal["sgd", "adam", "adagrad", "rmsprop"]
    """`sgd`, `adam`, `adagrad` or `rmsprop`."""
    learning_rate: Rate | None = None
    """Fixed for the whole run. Unset, it suits the optimiser and the size of the weights."""
    betas: tuple[Fraction, Fraction] = (0.9, 0.98)
    """Adam's decay rates."""
    clip_norm: NonNegativeFloat = 1.0
    """Largest norm of a step's gradient; 0 is no limit."""
    clip_value: NonNegativeFloat = 0.0
    """Largest size of each of its elements (Sockeye's `abs` clipping); 0 is no limit."""
    max_length: PositiveInt = 200
    """A pair with more tokens on either side is scored and counted, but not trained on."""
    dropout: Fraction = 0.0
    """On embeddings, attention weights, feed-forward activations and each block's output."""
    label_smoothing: Fraction = 0.0
    """Share of the target's probability that is spread over the vocabulary."""
    focus: Fraction | None = None
    """A token weighs its probability to this power. Unset, 0.3 for stages beside a memory, or 0."""


class Stages(Training):
    optimizer: Literal["sgd", "adam", "adagrad", "rmsprop"] = "adam"
    """`sgd`, `adam`, `adagrad` or `rmsprop`; it starts afresh at each stage."""
    epochs: PositiveInt | None = None
    """Passes over each stage. Unset, there are 2, or 1 beside a memory."""
    batch_tokens: PositiveInt = 1024
    """Target tokens in a batch."""
    accumulation: PositiveInt = 1
    """Batches in a step."""


class Online(Training):
    optimizer: Literal["sgd", "adam", "adagrad", "rmsprop"] = "adagrad"
    """`sgd`, `adam`, `adagrad` or `rmsprop`; its state lasts for the whole run."""


class Memory(Part):
    update: Annotated[int, Field(ge=1, le=1000)] = 250
    """Sentences that are scored together. Each still sees all those before it, and no others."""
    sentences: Annotated[int, Field(ge=0, le=256)] = 96
    """Earlier sentences that are consulted for each source; 0 leaves only exact repeats."""
    window: PositiveInt = 10_000
    """Latest sentences of the stream, whose keys are kept."""
    reread: Annotated[int, Field(ge=0, le=256)] = 8
    """Imported or older sentences whose keys are read for a source. The rest lend only text."""
    strange: Fraction = 0.08
    """A source with more unseen words than all but this share of the stream goes to the base."""


class Gate(Part):
    sentences: Annotated[int, Field(ge=1, le=10_000)] = 100
    """A stage's latest new sentences, up to a fifth of them, that judge its model."""
    fewest: PositiveInt = 20
    """With fewer than this to judge by, a stage waits for the next."""


class Parts(BaseModel):
    """What a strategy comes to. A part that is switched off is None."""

    seed: int = 0
    delay: int = 0
    decoding: Decoding = Decoding()
    stages: Stages | None = None
    online: Online | None = None
    memory: Memory | None = None
    gate: Gate | None = None
    pace: float = 1  # multiplies the stages' rate
    from_base: bool = False  # each stage starts from the base, and learns everything so far


class ModelOptions(Section):
    """What a checkpoint may not say about itself."""

    tokenizer: tuple[str, ...] = Field(default=(), max_length=2)
    """An OpenNMT-py checkpoint's tokeniser file, or the source's and the target's."""
    source_prefix: str | None = None
    """Replaces the model's own prefix, such as `>>fra<<` or `eng_Latn`."""
    source_suffix: str | None = None
    """Replaces an OpenNMT-py checkpoint's own suffix, such as `</s>`."""
    target_prefix: str | None = None
    """Tokens that every output is made to start with, such as `fra_Latn`."""
