"""How the association is fitted."""

from pydantic import NonNegativeInt, PositiveInt

from jetsieve.settings import Settings


class AssociationTraining(Settings):
    units: PositiveInt = 40
    """Of the hidden layer."""
    epochs: PositiveInt = 80
    """Passes over the events. The best one is kept."""
    seed: NonNegativeInt = 0
    """Of the first weights and the events' order."""
