"""Which parts each strategy has, and how they suit each other. This does not import torch."""

from typing import Any, Literal

from trainer.errors import ModelError
from trainer.settings import EPOCHS, FOCUS, Gate, Memory, Online, Parts, Stages

Strategy = Literal["hybrid", "frozen", "stages", "online", "batch"]
PARTS: dict[str, Any] = {"stages": Stages(), "online": Online(), "memory": Memory(), "gate": Gate()}
STRATEGIES: dict[Strategy, set[str]] = {
    "hybrid": {"memory", "stages", "gate"},
    "frozen": set(),
    "stages": {"stages"},
    "online": {"online"},
    "batch": {"stages"},
}
BESIDE_MEMORY = 0.25  # of the default rate; the memory is the quick learner


def parts(strategy: Strategy, **settings: Any) -> Parts:
    """As the command makes them. `settings` are fields of Parts, such as `stages=Stages(epochs=2)`.

    A part whose `enabled` is set is switched on or off by that, whatever the strategy.
    """
    if strategy not in STRATEGIES:
        raise ModelError(f"strategy: there is no {strategy}; use {', '.join(STRATEGIES)}")
    if unknown := settings.keys() - {*PARTS, "seed", "delay", "decoding"}:
        raise TypeError(f"a strategy has no setting {', '.join(sorted(unknown))}")
    chosen = PARTS | settings
    for name in PARTS:
        enabled = chosen[name].enabled
        if not (name in STRATEGIES[strategy] if enabled is None else enabled):
            del chosen[name]
    if strategy == "batch" and "gate" in chosen:
        raise ModelError("gate: `batch` learns everything, and leaves nothing to judge it by")
    beside_memory, stages = "memory" in chosen, chosen.get("stages")
    if isinstance(stages, Stages):
        epochs = stages.epochs or (1 if beside_memory else EPOCHS)
        focus = FOCUS if beside_memory and stages.focus is None else stages.focus
        chosen["stages"] = stages.model_copy(update={"epochs": epochs, "focus": focus})
    gentle = beside_memory and settings.get("stages", Stages()).learning_rate is None
    return Parts(**chosen, pace=BESIDE_MEMORY if gentle else 1, from_base=strategy == "batch")
