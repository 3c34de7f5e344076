"""What there is to know of each model before fitting one, and the parts that a policy file may hold."""

from importlib.util import find_spec
from typing import Any

from leastloss.errors import InputError
from leastloss.models.mixture.mixture import Mixture
from leastloss.models.model import Part
from leastloss.models.naive import Naive
from leastloss.models.scorecard.scorecard import Scorecard
from leastloss.models.scores import Scores
from leastloss.models.text.counts import TokenCounts
from leastloss.models.text.table import TokenWeights
from leastloss.models.trees import Trees

MODELS = ("scorecard", "naive", "gaussian", "mixture", "best", "scores")
PARTS: dict[str, type[Part]] = {
    part.sort: part for part in (Scorecard, Naive, Mixture, Scores, Trees, TokenCounts, TokenWeights)
}


def reads_text(model: Any) -> bool:
    return model not in ("gaussian", "mixture", "scores")


def takes_passes(model: Any) -> bool:
    """Whether it can learn from rows that are not all in memory at once."""
    return model in ("scorecard", "naive", "gaussian", "mixture")


def is_installed(model: Any) -> bool:
    return model != "best" or find_spec("lightgbm") is not None


def check_installed(model: Any) -> None:
    if not is_installed(model):
        raise InputError(
            'The model "best" needs LightGBM, which comes with the extra of that name. In the leastloss folder, '
            'run pip install ".[best]"; or run pip install lightgbm.'
        )
