"""One record for each model, which says what it can do before it is fitted. No other file tests a model's name."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

from leastloss.models.cross_validation import CrossValidation
from leastloss.models.ensemble import CalibratedEnsemble
from leastloss.models.external import settings
from leastloss.tables import Kind
from leastloss.utils import InputError


@dataclass(frozen=True)
class ModelSpec:
    """The facts about a model that are known without fitting it."""

    name: str
    recipe: str = ""
    """The function in `recipes.py` that fits it. That module is slow to import, so it is named and not imported."""
    reads_text: bool = False
    out_of_core: bool = False
    """Whether it can learn from rows that are not all in memory at once."""
    sample_rows: float = math.inf
    """The most rows that its tuning has any use for."""
    incremental: bool = False
    """Whether it follows from statistics that add, so that it can learn, forget and merge without the old rows."""
    marginalises: bool = True
    """Whether it can average over a column that is unknown, as `[tests]` needs."""
    reads_scores: bool = False
    """Whether its columns are those under `[scores]`."""
    monotone: bool = False
    """Whether it can keep to `[monotone]`."""
    can_be_additive: bool = False
    """Whether it can keep to `interactions = false`."""
    has_tables: bool = False
    """Whether its first part is a scorecard."""
    exports_sql: bool = False
    needs_lightgbm: bool = False
    is_stated: bool = False
    is_external: bool = False
    """Whether it is the user's own `classifier`, which gets the columns as they are given and cannot be saved."""
    classifier: Any = None

    @property
    def reads_codes(self) -> bool:
        """Whether it can keep to `[codes]`."""
        return not (self.is_stated or self.is_external or self.reads_scores)

    def fit(self, cv: CrossValidation, calibrate: bool) -> CalibratedEnsemble:
        """Return the model fitted on all the rows of `cv`, and tuned and calibrated on its folds."""
        from leastloss.models import recipes

        recipe = partial(recipes.external, self.classifier) if self.is_external else getattr(recipes, self.recipe)
        return recipes.fit_model(self.name, recipe, cv, calibrate)

    def for_rows(self, states: Sequence[Any], columns: Sequence[str]) -> "ModelSpec":
        """Return the spec with the user's classifier, if any, made ready for these states and columns."""
        if not self.is_external:
            return self
        return replace(self, classifier=settings.prepared(self.classifier, states, columns))

    def required_kinds(self, columns: Sequence[str]) -> dict[str, Kind]:
        """Return the kind of each of these columns that the user's classifier, if any, can read in only one way."""
        return dict.fromkeys(settings.text_columns(self.classifier, columns), "text")

    def check_installed(self) -> None:
        """Refuse a model whose library is absent or cannot load."""
        try:
            if self.needs_lightgbm:
                import_module("lightgbm")
        except ImportError:
            raise InputError(
                "missing_library",
                'The model "{name}" needs LightGBM, which comes with the extra of that name. In the leastloss folder, '
                'run pip install ".[best]"; or run pip install lightgbm.',
            ).format(name=self.name) from None
        except OSError as error:
            raise InputError(
                "missing_library",
                'The model "{name}" needs LightGBM, which is installed but cannot load: {error}. It needs OpenMP: '
                "brew install libomp on macOS, or apt install libgomp1 on Debian and Ubuntu.",
            ).format(name=self.name, error=error) from error


_BUILT_IN = (
    ModelSpec(
        "scorecard",
        "scorecard",
        reads_text=True,
        out_of_core=True,
        monotone=True,
        can_be_additive=True,
        has_tables=True,
        exports_sql=True,
    ),
    ModelSpec("naive", "naive", reads_text=True, out_of_core=True, incremental=True, exports_sql=True),
    ModelSpec("gaussian", "gaussian", out_of_core=True, sample_rows=30_000),  # it tunes only two amounts of shrinkage
    ModelSpec("mixture", "mixture", out_of_core=True),
    ModelSpec("best", "best", reads_text=True, has_tables=True, needs_lightgbm=True),
    ModelSpec("scores", "given_scores", marginalises=False, reads_scores=True, exports_sql=True),
)
MODELS = {spec.name: spec for spec in _BUILT_IN}
"""The models that a user can name."""
DEFAULT = MODELS["scorecard"]
STATED = ModelSpec("stated", is_stated=True)
"""The spec of a problem whose likelihoods are stated."""
_EXTERNAL = ModelSpec("", reads_text=True, marginalises=False, is_external=True)


def spec_named(name: str) -> ModelSpec:
    """Return the spec of a model by the name under which it is shown. Any other name is a classifier's."""
    return STATED if name == STATED.name else MODELS.get(name, _EXTERNAL)


def classifier_spec(model: object) -> ModelSpec | None:
    """Return the spec of a scikit-learn classifier, or None if the object is not one."""
    # A stack with the default final estimator has neither method until it is fitted.
    can_score = any(hasattr(model, name) for name in ("predict_proba", "decision_function", "stack_method"))
    is_classifier = can_score and hasattr(model, "fit") and not isinstance(model, type)
    return replace(_EXTERNAL, name=type(model).__name__, classifier=model) if is_classifier else None
