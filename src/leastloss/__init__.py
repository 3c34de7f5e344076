"""Bayesian decisions: from evidence and costs to the action of least expected loss."""

from typing import TYPE_CHECKING, Any

import leastloss.engines.spark
import leastloss.report.batch
import leastloss.report.comparison
import leastloss.report.evaluation
import leastloss.report.overview  # noqa: F401 (these register themselves)
from leastloss.errors import InputError
from leastloss.policy.asking import Answer
from leastloss.policy.evaluation import Evaluation
from leastloss.policy.policy import Policy
from leastloss.policy.problem import Problem
from leastloss.policy.showing import Overview
from leastloss.report.drawing import plot
from leastloss.report.html import write_report
from leastloss.tables.table import Reading
from leastloss.theory.belief import Belief
from leastloss.theory.estimates import credible_interval, estimate, expectation
from leastloss.theory.likelihood import Likelihood
from leastloss.theory.loss import Decision, Loss

if TYPE_CHECKING:
    from leastloss.engines.sql.export import to_sql
    from leastloss.estimator import BayesClassifier

__all__ = [
    "Answer",
    "BayesClassifier",
    "Belief",
    "Decision",
    "Evaluation",
    "InputError",
    "Likelihood",
    "Loss",
    "Overview",
    "Policy",
    "Problem",
    "Reading",
    "credible_interval",
    "estimate",
    "expectation",
    "plot",
    "to_sql",
    "write_report",
]


def __getattr__(name: str) -> Any:
    # scikit-learn takes longer to import than most commands take to run.
    if name == "BayesClassifier":
        from leastloss.estimator import BayesClassifier

        return BayesClassifier
    if name == "to_sql":
        from leastloss.engines.sql.export import to_sql

        return to_sql
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
