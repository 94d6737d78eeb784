"""The pile-up job's settings, and what a trigger's name makes of them."""

from typing import Annotated, Any

from pydantic import BeforeValidator, PositiveFloat, PositiveInt

from jetsieve.errors import InputError
from jetsieve.inputs.selection import JetSelection
from jetsieve.processors.discriminants import Group, VertexPrior, parse_group
from jetsieve.processors.reader import ProcessorSettings
from jetsieve.processors.trigger import Trigger

Groups = tuple[Annotated[Group, BeforeValidator(parse_group)], ...]


class PileupSettings(ProcessorSettings, VertexPrior, JetSelection):
    model: str | None = None
    """default, paper, a model or ONNX file, or 'stored' for the layout's own z and sigma."""
    mlpl: Groups = ((2, None), (3, None), (4, 5), (4, 6), (4, None))
    """N,M: compute MLPL for N jets among the M hardest, or among 'all'."""
    llr: Groups = ((4, None),)
    """N,M: the same for the likelihood ratio."""
    signal_jets: PositiveInt | None = None
    """Signal has this many jets from one vertex. By default, the largest N of MLPL."""
    trigger: str | None = None
    """An ATLAS preselection such as Z120XX4c20. It sets the jet selection, and needs --model."""
    input_rate: PositiveFloat | None = None
    """Rate in Hz of the events that the trigger is given."""

    def resolved(self, trigger: Trigger | None) -> "PileupSettings":
        """Return the settings with the trigger's jets, and with `signal_jets` worked out."""
        update: dict[str, Any] = {}
        if trigger:
            update = trigger.jets.model_dump()
            for name in self.model_fields_set & update.keys():
                if getattr(self, name) != update[name]:
                    raise InputError(
                        f"{trigger.name} sets {name} to {update[name]}, so leave that out."
                    )
            if "mlpl" not in self.model_fields_set:
                update["mlpl"] = ((trigger.n, trigger.m),)
        elif self.input_rate:
            raise InputError("An input rate is used only with --trigger. Give both, or neither.")
        if not self.llr and (unused := self.model_fields_set & VertexPrior.model_fields.keys()):
            raise InputError(f"Only the likelihood ratio uses {min(unused)}. Give --llr too.")
        groups = update.get("mlpl", self.mlpl) or self.llr
        if not groups:
            raise InputError("There is no discriminant to compute. Give --mlpl or --llr.")
        most = trigger.n if trigger else max(n for n, _ in groups)
        return self.model_copy(update=update | {"signal_jets": self.signal_jets or most})
