"""What the user writes down: states, losses, prior and options."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from leastloss.formulas.formula import Formula, Variable, formula_kinds, parse
from leastloss.models.registry import DEFAULT, STATED, ModelSpec
from leastloss.problem import entries, limits, minimax, requirements, sections
from leastloss.problem.likelihoods import StatedLikelihood, check_counts_suit_tests, read_likelihood
from leastloss.problem.losses import Amount, LossSpec, realised_losses
from leastloss.tables.cells import printable
from leastloss.theory.belief import by_state, named
from leastloss.theory.loss import Loss
from leastloss.theory.utility import WIDEST_SPAN
from leastloss.utils import InputError, Message, find, key

if TYPE_CHECKING:  # a problem of classes and named actions loads none of what reads numbers
    from leastloss.problem.choice import NumberChoice
    from leastloss.problem.stated_number import NumberLikelihood, NumberPrior

_STATE_IS_NUMBER, _ACTION_IS_NUMBER = Message("the state is a number"), Message("the action is a number")


class ProblemSpec:
    """A decision problem's data, checked at once. The arguments are the keys of a problem file: see `Problem`.

    `source` names the problem in messages.
    """

    def __init__(
        self,
        state: str | None = None,
        *,
        loss: Mapping[Any, Any] | Loss | None = None,
        gain: Mapping[Any, Any] | None = None,
        choose: Mapping[str, Mapping[str, Any]] | None = None,
        realised: Mapping[Any, Any] | None = None,
        prior: Mapping[Any, float | str | Mapping[str, Any]] | str | None = None,
        review: Mapping[str, float | str] | None = None,
        rules: Mapping[str, Mapping[str, Any]] | None = None,
        require: Mapping[str, Mapping[str, Any]] | None = None,
        risk_tolerance: float | str | None = None,
        baseline: str | None = None,
        id: str | None = None,
        ignore: Sequence[str] | str = (),
        weight: str | None = None,
        group: str | None = None,
        time: str | None = None,
        columns: Mapping[str, str] | None = None,
        monotone: Mapping[str, Any] | None = None,
        interactions: bool = True,
        codes: Mapping[str, Sequence[float | str] | float | str] | None = None,
        unknown_if_blank: Sequence[str] | str = (),
        reasons: Mapping[str, str] | None = None,
        likelihood: Mapping[str, Mapping[Any, Any]] | None = None,
        repeats: Mapping[str, float] | None = None,
        tests: Mapping[str, Mapping[str, Any]] | None = None,
        scores: Mapping[Any, str] | None = None,
        model: Any = None,
        calibrate: bool = True,
        source: str = "the problem",
    ) -> None:
        self.source = source = printable(source)
        written = {"[loss]": loss, "[gain]": gain, "[choose]": choose, "[realised]": realised, "[rules]": rules}
        written |= {"[require]": require, "[likelihood]": likelihood}
        self._spelled_amounts = {
            amount: self.place(entry)
            for entry, value in (*written.items(), ("baseline", baseline))
            for amount in entries.amounts_in(value)
        }
        self.number_prior: NumberPrior | None = None
        """The stated belief about a state that is a number. `prior` is then None."""
        self.number_likelihoods: dict[str, NumberLikelihood] = {}
        if isinstance(prior, Mapping) and any(isinstance(entry, Mapping) for entry in prior.values()):
            self._read_stated_number(prior, likelihood)
        self.is_stated = likelihood is not None or bool(self.number_prior) or (state is None and prior is not None)
        """Whether the likelihoods are stated, so that it needs no rows and no fit."""
        if state is None and not self.is_stated:
            raise InputError(
                "missing", '{source} has no state. Name the column that holds the truth: state = "outcome".'
            ).format(source=source)
        self.state, self.id, self.weight, self.group, self.time = (
            None if value is None else entries.name(value, self.place(role))
            for role, value in (("state", state), ("id", id), ("weight", weight), ("group", group), ("time", time))
        )
        self.ignore = entries.names(ignore, self.place("ignore"))
        self.columns = sections.kinds(columns, self.place("[columns]"))
        self.losses = self._losses(loss.entries if isinstance(loss, Loss) else loss, gain)
        self.number: str | None = None
        """The name of the state if that is a number, and None if the states are classes."""
        self.choice: NumberChoice | None = None
        """The number to choose, if the action is one. `losses` then has one action, of that name."""
        self.forced_numbers: dict[str, Amount] = {}
        """What each rule forces that number to be."""
        self._read_numbers(choose)
        self.realised = None if realised is None else realised_losses(realised, self.losses, self.place("[realised]"))
        """What each action really cost, by which alone evaluation judges. It has the stated losses' other entries."""
        self.is_minimax = minimax.is_asked_for(prior, self.place("prior"))
        """Whether the least favourable prior is to be found, in place of a stated one."""
        has_rates = not (prior is None or self.is_minimax or self.number_prior)
        self.prior = sections.prior(prior, self.place("[prior]")) if has_rates else None
        self.review = None if review is None else sections.review(review, self.place("[review]"))
        self.rules = requirements.rules(rules, source)
        self.requirements = requirements.requirements(require, source)
        self.risk_tolerance = None
        if risk_tolerance is not None:
            least, most = 1 / limits.LARGEST_AMOUNT, limits.LARGEST_AMOUNT
            self.risk_tolerance = entries.amount(risk_tolerance, self.place("risk_tolerance"), least, most)
        self.baseline = None if baseline is None else entries.name(baseline, self.place("baseline"))
        self.monotone = sections.names(monotone, self.place("[monotone]"))
        self.interactions = entries.flag(interactions, self.place("interactions"))
        self.codes = sections.codes(codes, self.place("[codes]"))
        """The values of each column of numbers that are categories of their own, in rising order."""
        self.unknown_if_blank = entries.names(unknown_if_blank, self.place("unknown_if_blank"))
        self.reasons = sections.names(reasons, self.place("[reasons]"))
        """The label under which each column is given as a reason. Columns with one label add up."""
        self.scores = sections.names(scores, self.place("[scores]"))
        if self.is_minimax:
            self._check_minimax_suits()
        self.stated_states = (
            minimax.states(likelihood, self.losses, source) if self.is_minimax else (*(self.prior or ()),)
        )
        """The states of the prior or, for minimax, of the likelihoods or the losses."""
        self.likelihoods = {} if self.number_prior else self._likelihoods(likelihood)
        self.repeats = sections.chances(repeats, self.place("[repeats]"))
        self._copy_chances = {key(name): chance for name, chance in self.repeats.items()}
        panels = {key(name): [column.name for column in each.columns] for name, each in self.likelihoods.items()}
        self.tests = sections.tests(tests, source, panels if self.is_stated else None)
        self.model_spec = self._model_spec(model)
        self.model = model if self.is_stated or self.model_spec.is_external else self.model_spec.name
        self.calibrate = entries.flag(calibrate, self.place("calibrate"))
        self._check_keys_suit_numbers()
        self._check_roles()
        check_counts_suit_tests(self.likelihoods, self.tests, source)
        self._check_model_suits()
        requirements.check_suit_tests(self.requirements.values(), self.tested)

    @classmethod
    def from_keys(cls, written: Mapping[str, Any], source: str) -> Self:
        """Return the problem with these keys, which may be spelled in any case."""
        valid = [name for name in inspect.signature(cls).parameters if name != "source"]
        given = named(written, source)
        keys = {entries.choice(name, valid, source, Message("a key")): value for name, value in given.items()}
        for section, value in keys.items():
            if section in ("loss", "gain", "realised", "prior") and isinstance(value, Mapping):
                _check_no_stray_keys(value, valid, f"{source}, [{section}]")
        return cls(**keys, source=source)

    def to_keys(self) -> dict[str, Any]:
        """Return plain data from which `from_keys` makes the same problem."""
        keys = {name: getattr(self, name) for name in ("baseline", "ignore", "columns", "model", "calibrate")}
        keys |= self.roles | {"prior": self.prior and dict(self.prior), "repeats": self.repeats, "scores": self.scores}
        keys["review"] = self.review and {name: getattr(self.review, name) for name in sections.REVIEW_KEYS}
        keys["monotone"], keys["realised"] = self.monotone, self.realised and self.realised.written
        keys["tests"] = {name: test._asdict() for name, test in self.tests.items()}
        keys["rules"] = {name: rule.written for name, rule in self.rules.items()} or None
        keys["require"] = {name: each.written for name, each in self.requirements.items()} or None
        keys["risk_tolerance"], keys["interactions"] = self.risk_tolerance, None if self.interactions else False
        keys |= {name: getattr(self, name) or None for name in ("codes", "unknown_if_blank", "reasons")}
        if self.is_minimax:
            keys["prior"] = minimax.MINIMAX
        if self.is_stated:
            keys["likelihood"] = {name: each.written for name, each in self.likelihoods.items()}
        if self.number_prior:
            keys["prior"] = {self.number_prior.name: self.number_prior.written}
            keys["likelihood"] = {name: each.written for name, each in self.number_likelihoods.items()}
        if self.choice:
            keys["choose"] = self.choice.written
        elif self.losses:
            keys["gain" if self.losses.sign < 0 else "loss"] = self.losses.written
        return {name: value for name, value in keys.items() if value is not None}

    def place(self, entry: str) -> str:
        """Return where an entry stands, such as "credit.toml, [prior]", to open a message."""
        return f"{self.source}, {entry}"

    @property
    def roles(self) -> dict[str, str]:
        """The columns that have a job other than being evidence, by the problem's key for that job."""
        roles = {role: getattr(self, role) for role in ("state", "id", "weight", "group", "time")}
        return {role: name for role, name in roles.items() if name is not None}

    @property
    def has_numbers(self) -> bool:
        """Whether the state or the action is a number."""
        return self.number is not None or self.choice is not None

    def check_has_no_numbers(self, what: Message | str) -> None:
        """Refuse a use, which `what` names, that needs classes for states and names for actions."""
        if self.has_numbers:
            raise InputError("unsupported", "{source}: {what} is not available where {which}. Do without it.").format(
                source=self.source, what=what, which=_STATE_IS_NUMBER if self.number else _ACTION_IS_NUMBER
            )

    @property
    def capacity(self) -> float | None:
        """The share of cases that review can take, if there is review and it is limited."""
        return self.review.capacity if self.review else None

    @property
    def totals(self) -> list[str]:
        """The names of the requirements that are met over each batch."""
        return [name for name, each in self.requirements.items() if each.is_total]

    @property
    def batch(self) -> int | None:
        """The number of rows in a usual batch, if a total gives it."""
        return next((each.batch for each in self.requirements.values() if each.batch), None)

    @property
    def has_prices(self) -> bool:
        """Whether it limits some share of cases, by a price that has to be found before any case is decided."""
        return self.capacity is not None or len(self.totals) < len(self.requirements)

    @property
    def conditions(self) -> list[Formula]:
        """The formulas of the rules, of the requirements and of a number's bounds."""
        of_requirements = (formula for each in self.requirements.values() for formula in (each.where, each.of))
        amounts = [*self.forced_numbers.values(), *((self.choice.low, self.choice.high) if self.choice else ())]
        of_choice = (each for each in amounts if isinstance(each, Formula))
        return [*(rule.when for rule in self.rules.values()), *filter(None, of_requirements), *of_choice]

    @property
    def tested(self) -> tuple[str, ...]:
        """The columns that some test reveals."""
        return tuple(dict.fromkeys(name for test in self.tests.values() for name in test.reveals))

    @property
    def known_afterwards(self) -> tuple[str, ...]:
        """The columns that only `[realised]` reads, and so give no evidence unless `[columns]` names them."""
        if self.realised is None or self.losses is None:
            return ()
        deciding = filter(None, (*self.losses.formulas, *self.conditions, self.baseline_over(self.actions_over(()))))
        known = [*self.columns, *(name for formula in deciding for name in formula.columns)]
        read = dict.fromkeys(name for formula in self.realised.formulas for name in formula.columns)
        return tuple(name for name in read if not find(name, known))

    def losses_over(self, states: Sequence[str]) -> LossSpec:
        """Return the stated losses, or else the 0-1 loss over these states in sorted order."""
        return self.losses or LossSpec.zero_one(tuple(sorted(states, key=key)), self.place("[loss]"))

    def actions_over(self, states: Sequence[str]) -> tuple[str, ...]:
        """Return the actions of the losses, followed by review if the problem has any."""
        losses = self.losses_over(states)
        if self.review and find("review", losses.actions):
            raise InputError(
                "duplicate", "{place} has an action named review, and [review] adds another. Rename that one."
            ).format(place=losses.place)
        return (*losses.actions, "review") if self.review else losses.actions

    def formulas_over(self, states: Sequence[str]) -> list[Formula]:
        """Return all the formulas that deciding reads, and last any baseline. Check the problem against the states."""
        losses, actions = self.losses_over(states), self.actions_over(states)
        for rule in () if self.choice else self.rules.values():
            rule.check(actions, list(self.tests))
        for requirement in self.requirements.values():
            requirement.check(actions, states)
        if (
            self.risk_tolerance
            and not losses.formulas
            and np.ptp(losses.constant_table(states)) > WIDEST_SPAN * self.risk_tolerance
        ):
            raise InputError(
                "over_limit",
                "{place}: the amounts differ by over {most} times as much, so only the worst outcome would count. "
                "Give it in the amounts' own unit, and forbid what is out of the question under [rules].",
            ).format(place=self.place("risk_tolerance"), most=WIDEST_SPAN)
        if self.prior is not None:
            by_state(self.prior, states, self.place("[prior]"))
        for each in filter(None, (losses, self.realised)):
            each.grid(states or [""])
        formulas = list(filter(None, (*losses.formulas, *self.conditions, self.baseline_over(actions))))
        for formula in () if self.is_stated else formulas:
            if name := find(self.state, formula.columns):
                raise InputError(
                    "bad_formula", "{place} reads the state, {name!r}, which is not known when deciding. Take it out."
                ).format(place=formula.place, name=name)
        return formulas

    def baseline_over(self, actions: Sequence[str]) -> Formula | None:
        """Return the baseline as a formula, or None. The bare name of an action means always taking it."""
        if self.baseline is None:
            return None
        is_action = self.choice is None and find(self.baseline, actions) is not None
        text = "'" + self.baseline.replace("'", "''") + "'" if is_action else self.baseline
        return parse(text, self.place("baseline"))

    def copy_chance(self, name: str) -> float:
        """Return the chance that a repeat of this observation merely copies the first result."""
        return self._copy_chances.get(key(name), 0.0)

    def check_amounts_unlike(self, columns: Sequence[str]) -> None:
        """Refuse an amount, such as 만원, that is also the name of one of these columns."""
        names = set(map(key, columns)) if self._spelled_amounts else ()
        for amount, place in self._spelled_amounts.items():
            if key(amount) in names:
                raise InputError(
                    "ambiguous",
                    "{place}: {amount!r} is both an amount and the name of a column. Write the amount as a plain "
                    'number, or the column in double quotes, as "{amount}".',
                ).format(place=place, amount=amount)

    def check_observations(self, columns: Sequence[str]) -> None:
        """Refuse a test or a repeat of anything but these columns."""
        self.check_amounts_unlike(columns)
        for name, test in self.tests.items():
            entries.check_among(test.reveals, columns, self.place(f"[tests.{name}] reveals"), Message("an observation"))
        joint = {key(c.name) for each in self.likelihoods.values() if len(each.columns) > 1 for c in each.columns}
        single = [column for column in columns if key(column) not in joint]
        what = Message("an observation with a likelihood of its own")
        entries.check_among(self.repeats, single, self.place("[repeats]"), what)
        if self.is_stated:
            self.check_named_among(columns, self.stated_states)

    def check_named_among(self, columns: Sequence[str], states: Sequence[str]) -> None:
        """Refuse a name under `[reasons]` or `unknown_if_blank` unless it is one of these, or a formula reads it."""
        self.check_amounts_unlike(columns)
        if self.reasons or self.unknown_if_blank:
            known = [*columns, *self.ignore, *(name for each in self.formulas_over(states) for name in each.columns)]
            for entry, names in (("[reasons]", self.reasons), ("unknown_if_blank", self.unknown_if_blank)):
                entries.check_among(names, known, self.place(entry), Message("a column of the policy"))

    def named_columns(self) -> Iterator[tuple[str, str]]:
        """Yield the name and the place of each column that a key names outright."""
        yield from ((name, self.place(role)) for role, name in self.roles.items())
        yield from ((name, self.place("ignore")) for name in self.ignore)
        yield from ((name, self.place("[monotone]")) for name in self.monotone)
        yield from ((name, self.place("[codes]")) for name in self.codes)
        yield from ((name, self.place("unknown_if_blank")) for name in self.unknown_if_blank)
        yield from ((name, self.place("[reasons]")) for name in self.reasons)
        yield from ((name, self.place("[scores]")) for name in self.scores.values())
        yield from ((name, self.place("[columns]")) for name in self.columns)
        yield from ((name, self.place("[realised]")) for name in self.known_afterwards)

    def named_states(self) -> Iterator[tuple[str, str]]:
        """Yield the place and the name of each state that the prior or the losses name."""
        yield from ((self.place("[prior]"), state) for state in self.prior or ())
        if self.losses:
            yield from ((self.losses.place, state) for state in self.losses.states)

    def __repr__(self) -> str:
        return "Problem(" + ", ".join(f"{name}={value!r}" for name, value in self.to_keys().items()) + ")"

    def _losses(self, loss: object, gain: object) -> LossSpec | None:
        """Return whichever of `[loss]` and `[gain]` is given, and refuse both."""
        if loss is not None and gain is not None:
            raise InputError(
                "conflict", "{source} has both [loss] and [gain]. Keep one: a gain is a negative loss."
            ).format(source=self.source)
        if gain is not None:
            return LossSpec.parse(gain, -1, self.place("[gain]"))
        return None if loss is None else LossSpec.parse(loss, 1, self.place("[loss]"))

    def _read_stated_number(self, prior: object, likelihood: object) -> None:
        from leastloss.problem.stated_number import read_number_likelihood, read_number_prior

        self.number_prior = read_number_prior(prior, self.source)
        for name, entry in entries.section(likelihood, self.place("[likelihood]")).items():
            place = self.place(f"[likelihood.{name}]")
            self.number_likelihoods[name] = read_number_likelihood(name, entry, self.number_prior.name, place)

    def _read_numbers(self, choose: object) -> None:
        """Work out whether the state and the action are numbers, and let the losses read them.

        The state is one if a loss reads it, if `[columns]` says so, or if `[choose]` gives no loss for each class.
        """
        state = self.number_prior.name if self.number_prior else None if self.is_stated else self.state
        if choose is not None and self.losses:
            raise InputError(
                "conflict", "{source} has both [choose] and named actions. Give the loss or gain in [choose] alone."
            ).format(source=self.source)
        kind = self.columns.get(find(state or "", self.columns) or "")
        is_said = self.number_prior is not None or kind in ("number", "count")
        if choose is not None or (is_said and not self.losses):
            from leastloss.problem.choice import ESTIMATE, read_choice

            unnamed = {ESTIMATE + "_" * (key(state or "") == ESTIMATE): dict[str, Any]()}
            self.choice = read_choice(unnamed if choose is None else choose, self.source, state)
            self.losses = self.choice.losses
        elif state and self.losses and not self.losses.states:
            # A formula that compares the state with a text takes it for a class, which it may not read.
            is_read = formula_kinds(self.losses.formulas, {}, None).get(key(state)) == "number"
            self.losses = self.losses.with_variables({state: "state"} if is_said or is_read else {})
        if self.losses and not self.losses.states and (is_said or self.losses.reads("state")):
            self.number = state
        elif self.losses and self.number_prior:
            raise InputError(
                "conflict", "{place} names states, but the state is a number. Give formulas that read {name!r}."
            ).format(place=self.losses.place, name=state)

    def _check_keys_suit_numbers(self) -> None:
        """Refuse each key that a state or an action which is a number cannot honour, and read the others for it."""
        if not self.has_numbers:
            return
        from leastloss.problem import quantities
        from leastloss.problem.choice import check_reads_none

        others = {"[review]": self.review, "[tests]": self.tests}
        quantities.check_none_given(others, self.source, _STATE_IS_NUMBER if self.number else _ACTION_IS_NUMBER)
        if self.realised and self.choice and self.choice.is_mean:
            raise InputError(
                "missing",
                "{place} has no loss or gain to decide by, and [realised] only judges afterwards. Add one.",
            ).format(place=self.choice.place)
        if self.realised:
            chosen: dict[str, Variable] = {self.choice.name: "action"} if self.choice else {}
            self.realised = self.realised.with_variables(chosen | ({self.number: "state"} if self.number else {}))
        if self.choice:
            self.forced_numbers = quantities.forced_numbers(self.rules, choice := self.choice)
            self.requirements = {n: quantities.total_of_choice(each, choice) for n, each in self.requirements.items()}
        if self.number:
            of_classes: dict[str, object] = {
                f"[require.{name}] state": each.state for name, each in self.requirements.items()
            }
            if self.is_stated:
                of_classes |= {f"[require.{n}] share": not each.is_total for n, each in self.requirements.items()}
            given = {"[prior]": self.prior, "[repeats]": self.repeats, "[monotone]": self.monotone, **of_classes}
            given["calibrate = false"] = not self.calibrate
            quantities.check_none_given(
                given | {"[scores]": self.is_stated and self.scores}, self.source, _STATE_IS_NUMBER
            )
            quantities.check_columns_suit(self.number, self.columns, self.scores, self.source)
            for formula in filter(None, (*self.conditions, self.baseline_over(self.actions_over(())))):
                check_reads_none(formula, self.number)

    def _likelihoods(self, likelihood: object) -> dict[str, StatedLikelihood]:
        """Return the stated likelihoods by name, and refuse them without a prior."""
        if self.is_stated and len(self.stated_states) < 2:
            raise InputError(
                "missing",
                "{source} needs a [prior] with the rate of each of two or more states. "
                'Likelihoods alone do not say what to believe. To guard against the worst, write prior = "minimax".',
            ).format(source=self.source)
        states, given = self.stated_states, entries.section(likelihood, self.place("[likelihood]"))
        limits.LIKELIHOODS.check(len(given) * len(states), self.source)
        return {name: read_likelihood(name, given[name], states, self.place(f"[likelihood.{name}]")) for name in given}

    def _model_spec(self, model: Any) -> ModelSpec:
        """Return the spec of the model that is given, or else of the one that the other keys call for."""
        if self.is_stated and model is not None:
            raise InputError("conflict", "{place}: stated likelihoods are the model. Take this key out.").format(
                place=self.place("model")
            )
        if self.is_stated:
            return STATED
        default = "scores" if self.scores else DEFAULT.name
        spec = sections.model(default if model is None else model, self.place("model"))
        if spec.reads_scores and not self.scores:
            raise InputError(
                "missing", '{source} needs [scores], with each state\'s column: bad = "p_default".'
            ).format(source=self.source)
        return spec

    def _check_roles(self) -> None:
        """Refuse an id that clashes with a column of the decisions, and a state column that has a second role."""
        if self.id and find(
            self.id, ("action", "expected_loss", "expected_gain", "margin", "note", *["rule"] * bool(self.rules))
        ):
            raise InputError("duplicate", "{place}: the decisions have a column {id!r} too. Rename yours.").format(
                place=self.place("id"), id=self.id
            )
        for role, name in self.roles.items():
            if role != "state" and key(name) == key(self.state or ""):
                raise InputError("conflict", "{place}: {name!r} is the state. Name another column.").format(
                    place=self.place(role), name=name
                )

    def _check_minimax_suits(self) -> None:
        """Refuse minimax unless each state's risk follows from the problem alone, with no rates and no rows."""
        if not self.is_stated:
            raise InputError(
                "unsupported", '{place}: "minimax" needs stated likelihoods. State them, or take this key out.'
            ).format(place=self.place("prior"))
        formula = self.losses.formulas[0].place if self.losses and self.losses.formulas else None
        others = {"[rules]": self.rules, "[require]": self.requirements, "[review] capacity": self.capacity is not None}
        if place := formula or next((self.place(name) for name, is_given in others.items() if is_given), None):
            raise InputError(
                "conflict",
                '{place} cannot go with prior = "minimax", which needs the same losses and choices in every case, '
                "and knows nothing of how common any case is. Take it out, or state a [prior].",
            ).format(place=place)

    def _check_model_suits(self) -> None:
        """Refuse each key that the model cannot honour."""
        spec = self.model_spec
        if not (self.interactions or spec.can_be_additive):
            raise InputError(
                "unsupported", '{place} = false needs the model "scorecard". Use that, or take the key out.'
            ).format(place=self.place("interactions"))
        if self.codes and not spec.reads_codes:
            raise InputError(
                "unsupported",
                '{place} needs a model that leastloss learns from the columns, such as "scorecard". Use one, or take '
                "the section out.",
            ).format(place=self.place("[codes]"))
        if self.unknown_if_blank and not spec.marginalises:
            raise InputError(
                "unsupported", '{place} needs a model that can do without a column, such as "scorecard".'
            ).format(place=self.place("unknown_if_blank"))
        if self.monotone and not self.model_spec.monotone:
            raise InputError(
                "unsupported", '{place} needs the model "scorecard". Use that, or take the section out.'
            ).format(place=self.place("[monotone]"))
        if self.tests and not self.model_spec.marginalises:
            raise InputError(
                "unsupported", '{place} needs a model that can do without a column, such as "scorecard".'
            ).format(place=self.place("[tests]"))


def _check_no_stray_keys(section: Mapping[str, Any], keys: Sequence[str], place: str) -> None:
    """Refuse a top-level key within a section.

    TOML puts a key typed at the end of a file into the last section, where it would become an action.
    """
    for name, value in section.items():
        if find(name, keys) and (isinstance(value, str | list | bool) or key(name) == "risk_tolerance"):
            raise InputError(
                "bad_value",
                "{place} holds the key {name!r}. Move that line above the first [section]. "
                "If it is an action, give it a value per state.",
            ).format(place=place, name=name)
