"""What the model made of a sentence when it came, as the store keeps it."""

import numpy as np
from numpy.typing import NDArray

from trainer.forced import ForcedPass


def _row(width: int) -> np.dtype[np.void]:
    return np.dtype([("key", "i1", width), ("guess", "<i4"), ("loss", "<f4")])


def pack(reading: ForcedPass | None) -> bytes:
    """Only a key's direction counts, so a byte a dimension will do."""
    if reading is None:
        return b""
    keys = reading.view.keys
    rows = np.empty(len(keys), _row(keys.shape[1]))
    rows["key"] = (127 * keys / keys.abs().amax(1, keepdim=True).clamp(min=1e-9)).round().cpu()
    rows["guess"], rows["loss"] = reading.view.guesses[:, 0].cpu(), reading.losses.cpu()
    return rows.tobytes()


def unpack(trace: bytes, width: int) -> NDArray[np.void]:
    return np.frombuffer(trace, _row(width))
