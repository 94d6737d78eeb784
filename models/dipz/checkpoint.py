"""The state of a training run after an epoch, so that the same command carries on from there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from jetsieve.errors import InputError
from jetsieve.models import storage

_KIND = "training checkpoint"


@dataclass
class State:
    module: nn.Module
    optimiser: torch.optim.Optimizer
    best: dict[str, Tensor]
    """The weights with the lowest validation loss so far."""
    losses: dict[str, list[float]]

    def save(self, path: Path, run: Any) -> None:
        groups = {"now": self.module.state_dict(), "best": self.best}
        groups |= {str(k): state for k, state in self.optimiser.state_dict()["state"].items()}
        arrays = {
            f"{group}/{name}": tensor.numpy(force=True)
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }
        storage.save(path, _KIND, {"run": run, "losses": self.losses}, arrays)

    def restore(self, path: Path, run: Any) -> None:
        about, arrays = storage.load(path, _KIND)
        if about["run"] != run:
            raise InputError(
                f"{path} is from an unfinished training with other settings or jets. Repeat that "
                "command to finish it, or remove the file to start anew."
            )
        groups: dict[str, dict[str, Tensor]] = {}
        for key, array in arrays.items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = torch.tensor(array[0] if name == "step" else array)
        self.module.load_state_dict(groups.pop("now"))
        self.best, self.losses = groups.pop("best"), about["losses"]
        state = {int(index): tensors for index, tensors in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
