"""Bayesian decisions: from evidence and costs to the action of least expected loss."""

from typing import TYPE_CHECKING, Any

import leastloss.report.evaluation  # noqa: F401 (gives summaries their text)
from leastloss.errors import InputError
from leastloss.policy.evaluation import Evaluation
from leastloss.policy.policy import Policy
from leastloss.policy.problem import Problem
from leastloss.tables.table import Reading
from leastloss.theory.belief import Belief
from leastloss.theory.loss import Decision, Loss

if TYPE_CHECKING:
    from leastloss.estimator import BayesClassifier

__all__ = ["BayesClassifier", "Belief", "Decision", "Evaluation", "InputError", "Loss", "Policy", "Problem", "Reading"]


def __getattr__(name: str) -> Any:
    # scikit-learn takes longer to import than most commands take to run.
    if name == "BayesClassifier":
        from leastloss.estimator import BayesClassifier

        return BayesClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
