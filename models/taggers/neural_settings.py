"""The settings of the neural taggers."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from jetsieve.kernels.device import DeviceName
from jetsieve.kernels.substructure import VARIABLES
from jetsieve.models.taggers.settings import TaggerSettings
from jetsieve.models.taggers.weights import Weighting


class NNSettings(TaggerSettings):
    inputs: tuple[str, ...] = Field(VARIABLES, min_length=1)
    """Columns of the table. With `constituents`, the network also sees the jet's pT."""
    constituent_layers: tuple[PositiveInt, ...] = Field((32, 32), min_length=1)
    """The ReLU layers that each constituent goes through, before they are summed."""
    logarithms: tuple[str, ...] = ()
    """The inputs of which the network sees the logarithm."""
    layers: tuple[PositiveInt, ...] = (64, 64, 64)
    """Each is a batch norm and then this many ReLU units."""
    weighting: Weighting = "flat_pt"
    """Train with each class flat in pT (flat_pt, if the table has a pT) or in its logarithm
    (flat_log_pt), also with one mass spectrum for both (planed), or as_given."""
    use_weights: bool = True
    """Train with the jets' own weights. Without, all of positive weight start out alike."""
    learning_rate: PositiveFloat = 0.01
    """Adam's first rate. It falls to zero along half a cosine."""
    batch_size: PositiveInt | None = None
    """By default a fiftieth of the sample, up to the paper's 8,192, or 512 with constituents."""
    epochs: PositiveInt | None = None
    """By default one for each 10,000 jets, from 20 up to the paper's 200; 16 with constituents."""
    seed: NonNegativeInt = 0
    """Of the first weights and of the batches."""
    device: DeviceName = "auto"
    """Where to train."""


class ANNSettings(NNSettings):
    strength: NonNegativeFloat = 10.0
    """λ, the weight of the adversary's loss."""
    adversary_units: PositiveInt = 64
    """The width of the adversary's hidden layer."""
    gaussians: PositiveInt = 20
    """The number of Gaussians in the adversary's density of the mass."""


class DisCoSettings(NNSettings):
    strength: NonNegativeFloat = 20.0
    """λ, the weight of the squared distance correlation."""


class MoDeSettings(NNSettings):
    strength: NonNegativeFloat = 30.0
    """λ, the weight of the mean squared departure of the distributions."""
    order: int = Field(0, ge=0, le=2)
    """Of the Legendre polynomials in mass by which the efficiency may vary."""


class PlaningSettings(NNSettings):
    weighting: Weighting = "planed"
    """As for NN. Only planed gives both classes one mass spectrum."""
