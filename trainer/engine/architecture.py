"""The options that span every supported encoder-decoder."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["source", "target", "output"]
Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
Positions = Literal["none", "absolute", "relative", "buckets", "rotary"]


@dataclass(frozen=True)
class Architecture:
    width: int
    heads: int
    head_width: int
    inner_width: int
    encoder_layers: int
    decoder_layers: int
    activation: Activation = "relu"
    gated: bool = False
    rms_norm: bool = False
    norm_eps: float = 1e-6
    post_norm: bool = False
    attention_bias: bool = False
    feed_forward_bias: bool = False
    output_bias: bool = False
    scale_embeddings: bool = False  # by width ** 0.5
    scale_attention: bool = True  # by head_width ** -0.5
    scale_output: bool = False  # by width ** -0.5
    share_embeddings: bool = False
    tie_output: bool = False
    positions: Positions = "none"
    max_distance: int = 0  # the table's rows if absolute; where distances are clipped if relative
    buckets: int = 0
    share_position_table: bool = False  # among a stack's layers
    rotary_width: int = 0
    rotary_base: float = 10000.0
    rotary_interleaved: bool = False

    def table_of(self, role: Role) -> Role:
        """Tied roles are one table, kept under the name of the first."""
        if role == "output" and self.tie_output:
            role = "target"
        return "source" if role == "target" and self.share_embeddings else role

    @property
    def longest_sequence(self) -> int:
        return self.max_distance if self.positions == "absolute" else 1 << 30
