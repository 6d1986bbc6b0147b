"""An adapter's tensors, in and out of a checkpoint's folder."""

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from consumers.learner.checkpoints import OPTIMIZER, Checkpoint
from trainer.formats import native
from trainer.learner import Learner
from trainer.memory.mixer import upgraded
from trainer.model import Model

MIXER = "mixer.pt"
PROMOTED = "promoted."  # the last stage's model, where sentence updates have moved on from it


def write(adapter: Learner, folder: Path, same_weights: Path | None) -> None:
    """Weights that an earlier checkpoint holds are linked, and the base's left out."""
    parts, serving = adapter.parts, adapter.learner.model
    if same_weights:
        for name in (native.WEIGHTS, native.DESCRIPTION):
            for file in same_weights.glob(f"*{name}"):
                os.link(file, folder / file.name)
    elif adapter.standing.version and serving is not adapter.base:
        native.save(serving, folder)
        if parts.online and parts.stages:
            native.save(adapter.promoted, folder, PROMOTED)
    if parts.online:
        _save(adapter.learner.optimizer_state, folder / OPTIMIZER)
    if parts.memory:
        _save([adapter.calibration.state(), adapter.mixer_at_version], folder / MIXER)


def restore(adapter: Learner, checkpoint: Checkpoint | None, *, at_version: bool) -> None:
    """Its tensors as they were when it was written, or when its version was made."""
    base, parts = adapter.base, adapter.parts
    if checkpoint is None:
        adapter.restore(base, base, None)
        return
    folder, device = checkpoint.folder, base.network.device

    def placed(prefix: str) -> Model:
        if not (folder / (prefix + native.WEIGHTS)).exists():
            return base
        loaded = native.load(folder, prefix).place(str(device))
        return replace(loaded, bf16=base.bf16, narrow=base.narrow)

    serving = placed("")
    mixers: list[Any] = mixer_states(checkpoint, device) if parts.memory else [None, None]
    adapter.restore(serving, placed(PROMOTED) if parts.online else serving, mixers[at_version])
    adapter.mixer_at_version = mixers[True]
    if parts.online and checkpoint.version and not at_version:
        adapter.learner.optimizer_state = torch.load(folder / OPTIMIZER, "cpu", weights_only=True)


def mixer_states(checkpoint: Checkpoint, device: torch.device) -> list[Any]:
    """As it was written, and at its version."""
    return [*map(upgraded, torch.load(checkpoint.folder / MIXER, device, weights_only=True))]


def _save(value: Any, file: Path) -> None:
    buffer = io.BytesIO()  # torch.save reports a full disk as a RuntimeError
    torch.save(value, buffer)
    file.write_bytes(buffer.getbuffer())
