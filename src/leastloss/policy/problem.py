"""What the user writes down: states, losses, prior and options."""

import inspect
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

from leastloss.errors import InputError, quoted
from leastloss.models.model import MODELS
from leastloss.names import find, key
from leastloss.policy import entries
from leastloss.policy.formula import Formula, parse
from leastloss.policy.losses import Losses
from leastloss.tables.reading import read_text
from leastloss.tables.table import Kind, Reading
from leastloss.theory.belief import check_distinct, distribution
from leastloss.theory.loss import Loss

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy

_KINDS = ("number", "category", "date")


class Problem:
    """A decision problem. The arguments are the keys of a problem file, and are checked at once.

    `source` names the problem in messages.
    """

    def __init__(
        self,
        state: str | None = None,
        *,
        loss: Mapping[Any, Any] | Loss | None = None,
        gain: Mapping[Any, Any] | None = None,
        prior: Mapping[Any, float | str] | None = None,
        baseline: str | None = None,
        id: str | None = None,
        ignore: Sequence[str] | str = (),
        weight: str | None = None,
        group: str | None = None,
        time: str | None = None,
        columns: Mapping[str, str] | None = None,
        model: str = "scorecard",
        calibrate: bool = True,
        source: str = "the problem",
    ) -> None:
        self.source = source
        if state is None:
            raise InputError(f'{source} has no state. Name the column that holds the truth: state = "outcome".')
        self.state = entries.name(state, self.place("state"))
        self.id, self.weight, self.group, self.time = (
            None if value is None else entries.name(value, self.place(role))
            for role, value in (("id", id), ("weight", weight), ("group", group), ("time", time))
        )
        self.ignore = entries.names(ignore, self.place("ignore"))
        self.losses = self._losses(loss.entries if isinstance(loss, Loss) else loss, gain)
        self.prior = None if prior is None else self._prior(prior)
        self.baseline = None if baseline is None else entries.name(baseline, self.place("baseline"))
        self.columns = self._kinds({} if columns is None else columns)
        self.model = entries.choice(model, MODELS, self.place("model"), "a model")
        self.calibrate = entries.flag(calibrate, self.place("calibrate"))
        self._check_state_is_apart()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The problem in a TOML file."""
        source = os.fspath(path)
        try:
            written = tomllib.loads(read_text(source))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(
                f"{source} is not a problem file in TOML: {error}. Each line is key = value, and text, "
                'formulas, percentages and keys with other than English letters go in "quotes".'
            ) from None
        return cls.from_keys(written, source)

    @classmethod
    def from_keys(cls, written: Mapping[str, Any], source: str) -> Self:
        """The problem with these keys, spelled in any case."""
        valid = [name for name in inspect.signature(cls).parameters if name != "source"]
        check_distinct(written, source)
        keys = {entries.choice(name, valid, source, "a key"): value for name, value in written.items()}
        for section, value in keys.items():
            if section in ("loss", "gain", "prior") and isinstance(value, Mapping):
                _check_no_stray_keys(value, valid, f"{source}, [{section}]")
        return cls(**keys, source=source)

    def to_keys(self) -> dict[str, Any]:
        """Plain data from which `from_keys` makes the same problem."""
        keys = {name: getattr(self, name) for name in ("baseline", "ignore", "columns", "model", "calibrate")}
        keys |= self.roles | {"prior": self.prior and dict(self.prior)}
        if self.losses:
            keys["gain" if self.losses.sign < 0 else "loss"] = self.losses.written
        return {name: value for name, value in keys.items() if value is not None}

    def fit(self, data: object, *, reading: Reading | None = None, evaluate: bool = True) -> "Policy":
        """Learn a policy from labelled rows: a data frame, a path or a list of paths.

        Its `evaluation` holds its loss on held-out rows. That takes up to five more fits, which
        `evaluate=False` saves.
        """
        from leastloss.policy.fitting import fit

        return fit(self, data, reading or Reading(), evaluate)

    def place(self, entry: str) -> str:
        """Where an entry stands, to open a message."""
        return f"{self.source}, {entry}"

    @property
    def roles(self) -> dict[str, str]:
        """The columns that have a job other than being evidence, by their key."""
        roles = {role: getattr(self, role) for role in ("state", "id", "weight", "group", "time")}
        return {role: name for role, name in roles.items() if name is not None}

    def losses_over(self, states: Sequence[str]) -> Losses:
        """The stated losses; or else the actions are the states, and each error costs 1."""
        return self.losses or Losses.parse(Loss.zero_one(states).entries, 1, self.place("[loss]"))

    def baseline_over(self, actions: Sequence[str]) -> Formula | None:
        """Today's rule as a formula. The bare name of an action means always taking it."""
        if self.baseline is None:
            return None
        is_action = find(self.baseline, actions) is not None
        text = "'" + self.baseline.replace("'", "''") + "'" if is_action else self.baseline
        return parse(text, self.place("baseline"))

    def named_columns(self) -> Iterator[tuple[str, str]]:
        """Each column that a key names outright, with the key's place."""
        yield from ((name, self.place(role)) for role, name in self.roles.items())
        yield from ((name, self.place("ignore")) for name in self.ignore)
        yield from ((name, self.place("[columns]")) for name in self.columns)

    def __repr__(self) -> str:
        return "Problem(" + ", ".join(f"{name}={value!r}" for name, value in self.to_keys().items()) + ")"

    def _losses(self, loss: object, gain: object) -> Losses | None:
        if loss is not None and gain is not None:
            raise InputError(f"{self.source} has both [loss] and [gain]. Keep one: a gain is a negative loss.")
        if gain is not None:
            return Losses.parse(gain, -1, self.place("[gain]"))
        return None if loss is None else Losses.parse(loss, 1, self.place("[loss]"))

    def _prior(self, prior: object) -> dict[str, float]:
        place = self.place("[prior]")
        rates = {s: entries.amount(p, f"{place} {s}") for s, p in entries.section(prior, place).items()}
        distribution(rates, place)
        return rates

    def _kinds(self, columns: object) -> dict[str, Kind]:
        place = self.place("[columns]")
        return {
            name: cast(Kind, entries.choice(kind, _KINDS, f"{place} {name}", "a kind of column"))
            for name, kind in entries.section(columns, place).items()
        }

    def _check_state_is_apart(self) -> None:
        for role, name in self.roles.items():
            if role != "state" and key(name) == key(self.state):
                raise InputError(f"{self.place(role)}: {quoted(name)} is the state. Name another column.")


def _check_no_stray_keys(section: Mapping[str, Any], keys: Sequence[str], place: str) -> None:
    """TOML puts a key typed at the end of a file into the last section, where it would become an action."""
    for name, value in section.items():
        if find(name, keys) and isinstance(value, str | list | bool):
            raise InputError(
                f"{place} holds the key {quoted(name)}. Move that line above the first [section]. "
                "If it is an action, give it a value per state."
            )
