"""A learner's tensors, in and out of a checkpoint's folder."""

import io
import os
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from consumers.files import written_aside
from consumers.learner.checkpoints import OPTIMIZER, Checkpoint, Damaged
from trainer.errors import ModelError
from trainer.formats import native
from trainer.learner import Learner, Models
from trainer.learning.state import LearnerStates
from trainer.memory.mixer import upgraded
from trainer.model import Model

MIXER = "mixer.pt"
SERVING, PROMOTED, READER = "", "promoted.", "reader."  # each begins the names of a model's files


def write(learner: Learner, new: Checkpoint, earlier: Sequence[Checkpoint]) -> None:
    """Weights that an earlier checkpoint holds are linked, and the base's left out."""
    parts, folder = learner.parts, new.folder
    models = {SERVING: learner.model, PROMOTED: learner.promoted, READER: learner.keys.reader}
    held = {digest: (c.folder, role) for c in earlier for role, digest in _stored(c).items()}
    for role, digest in _stored(new).items():
        if digest in held:
            for name in (native.WEIGHTS, native.DESCRIPTION):
                os.link(held[digest][0] / (held[digest][1] + name), folder / (role + name))
        else:
            native.save(models[role], folder, role)
    if parts.online:
        _save(learner.updater.optimizer_state, folder / OPTIMIZER)
    if parts.memory:
        _save([learner.calibration.state(), learner.mixer_at_version], folder / MIXER)


def restore(
    learner: Learner,
    checkpoint: Checkpoint | None,
    states: LearnerStates,
    base: Model,
    *,
    at_version: bool,
) -> None:
    """Its tensors as they were when it was written, or when its version was made."""
    parts = learner.parts
    if checkpoint is None:
        learner.restore(states, Models.of(base), None)
        return
    mixers = mixer_states(checkpoint, base.network.device)
    learner.restore(states, models(checkpoint, base, {}), mixers[at_version])
    learner.mixer_at_version = mixers[True] or learner.mixer_at_version
    if parts.online and checkpoint.version and not at_version:
        learner.updater.optimizer_state = _load(checkpoint.folder / OPTIMIZER, "cpu")


def models(checkpoint: Checkpoint, base: Model, at_hand: Mapping[str | None, Model]) -> Models:
    """Placed as its base is. Those `at_hand`, by their weights' hash, are not loaded again."""
    state, found = checkpoint.state, {**at_hand, checkpoint.base: base}
    for role, digest in _stored(checkpoint).items():
        if digest not in found:
            loaded = model(checkpoint, role).place(str(base.network.device))
            # A model that 0.3.0 stored does not say which of its pieces it learned.
            for own, first in ((loaded.source, base.source), (loaded.target, base.target)):
                own.learned = first.learned + len(own.pieces) - len(first.pieces)
            found[digest] = replace(loaded, bf16=base.bf16, quantised=base.quantised)
    serving, reader = found[state.weights], found[state.learner.now.reader]
    return Models(serving, found.get(f"{PROMOTED}{state.weights}", serving), reader, base)


def model(checkpoint: Checkpoint, role: str = SERVING) -> Model:
    try:
        return native.load(checkpoint.folder, role)
    except (FileNotFoundError, ModelError) as error:
        raise Damaged(checkpoint.folder / (role + native.WEIGHTS)) from error


def mixer_states(checkpoint: Checkpoint, device: torch.device) -> list[Any]:
    """As it was written, and at its version. None for each, if there was no memory then."""
    if not checkpoint.state.settings["memory"]:
        return [None, None]
    return [state and upgraded(state) for state in _load(checkpoint.folder / MIXER, device)]


def keep_only_the_versions_mixer(checkpoint: Checkpoint) -> None:
    """The other has learned from the pairs that came after the version."""
    if at_version := mixer_states(checkpoint, torch.device("cpu"))[True]:
        with written_aside(checkpoint.folder / MIXER) as aside:
            _save([at_version, at_version], aside)


def _stored(checkpoint: Checkpoint) -> dict[str, str]:
    """The models that have files in it, each with a name for its weights."""
    state = checkpoint.state
    weights, reader, settings = state.weights, state.learner.now.reader, state.settings
    promoted = weights and settings["online"] and settings["stages"] and f"{PROMOTED}{weights}"
    names = {SERVING: weights, PROMOTED: promoted, READER: reader != weights and reader}
    return {role: name for role, name in names.items() if name and name != checkpoint.base}


def _save(value: Any, file: Path) -> None:
    buffer = io.BytesIO()  # torch.save reports a full disk as a RuntimeError
    torch.save(value, buffer)
    file.write_bytes(buffer.getbuffer())


def _load(file: Path, device: torch.device | str) -> Any:
    try:
        return torch.load(io.BytesIO(file.read_bytes()), device, weights_only=True)
    except (FileNotFoundError, EOFError, RuntimeError, ValueError, pickle.UnpicklingError) as error:
        raise Damaged(file) from error
