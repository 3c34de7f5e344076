"""What every model offers, and the models by name."""

from typing import ClassVar, Protocol

from leastloss.arrays import Flags, Floats
from leastloss.models.scorecard.scorecard import Scorecard
from leastloss.models.training import Training


class Model(Protocol):
    """Gives evidence, never a posterior, so that a new prior or new losses need no refit."""

    name: ClassVar[str]
    least_log_odds: ClassVar[float]
    """How far behind the likeliest a state can fall: finite for a model learned from finitely many rows."""

    def evidence(self, cells: Floats) -> Floats:
        """From columns by rows to states by rows: log likelihoods, up to a constant per row."""
        ...

    def partial_evidence(self, cells: Floats, known: Flags) -> Floats:
        """The evidence of the known columns, averaged over the others, whose cells are ignored."""
        ...


class LearnedModel(Model, Protocol):
    @classmethod
    def fit(cls, rows: Training, calibrate: bool) -> "LearnedModel": ...

    def check(self, categories: tuple[int, ...], states: int) -> None:
        """Raise ValueError unless the arrays fit these columns and states. Kernels do not check bounds."""
        ...


MODELS: dict[str, type[LearnedModel]] = {Scorecard.name: Scorecard}
