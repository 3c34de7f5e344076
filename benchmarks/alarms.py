"""How often does `monitor` raise a false alarm, and how soon does it catch a fault and give the right advice?

Loans of 30 columns are simulated, 500 a month. A few policies are fitted on 5,000 each, and every run draws new months.
Only approved loans have an outcome. A fault starts in the fourth month, and counts as caught if the fourth or the fifth
has the right alarm, and neither has any other. No problem states a `group`.
With DATA, real tables are also dealt at random into months.

    python benchmarks/alarms.py [--runs 200] [--data DATA] [--only WORD...]
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import leastloss as ll

NUMBERS, CATEGORIES, ROWS, TRAINED, POLICIES = 24, 6, 500, 5000, 10
LOSS = {"approve": {"good": 0, "bad": 3}, "decline": {"good": 1, "bad": 0}}
# Each column's effect on the log odds, per standard deviation: six strong ones, a dozen weak ones, and the rest none.
EFFECTS = np.array([0.7, -0.6, 0.5, -0.5, 0.4, 0.4, *[0.15, -0.15] * 6, *[0] * 6])
STRONG = 6
MORE_TABLES = {"home_equity.csv": "outcome", "lending_club.csv.gz": "Class", "caravan.csv.gz": "Purchase"}


def loans(rng, rows, rate_factor=1.0):
    """Return loans of which about 15% go bad, or `rate_factor` times as many, with the columns moving along.

    Neighbouring numbers correlate. Every third is skewed, every fourth is blank in 5% of rows, and x0 is symmetric.
    """
    count = int(rows * max(rate_factor, 1) * 1.5) + 200
    z = rng.normal(size=(NUMBERS + 1, count))
    z = (z[1:] + 0.4 * z[:-1]) / np.sqrt(1.16)
    codes = rng.choice(4, (CATEGORIES, count), p=[0.4, 0.3, 0.2, 0.1])
    logits = -1.96 + EFFECTS @ z + 0.3 * (codes[0] - 1) - 0.4 * (codes[1] == 0)
    is_bad = rng.random(count) < 1 / (1 + np.exp(-logits))
    columns = {f"x{j}": np.exp(z[j]) * 1000 if j % 3 == 1 else z[j] for j in range(NUMBERS)}
    for j in range(3, NUMBERS, 4):
        columns[f"x{j}"] = np.where(rng.random(count) < 0.05, np.nan, columns[f"x{j}"])
    columns |= {f"c{j}": np.array(list("ABCD"))[line] for j, line in enumerate(codes)}
    frame = pl.DataFrame(columns | {"state": np.where(is_bad, "bad", "good")}, nan_to_null=True)
    if rate_factor == 1:
        return frame[:rows]
    bad = rng.binomial(rows, 0.15 * rate_factor)
    return frame[rng.permutation(np.append(np.flatnonzero(is_bad)[:bad], np.flatnonzero(~is_bad)[: rows - bad]))]


def fitted(rng, kind="plain"):
    """Return a policy of loans that are "plain" or "oversampled", or four to a customer who is "named" or "unnamed"."""
    if kind in ("named", "unnamed"):
        rows = repeated(rng, loans(rng, TRAINED // 4)).drop(["customer"] * (kind == "unnamed"))
    else:
        rows = loans(rng, TRAINED, 3.3 if kind == "oversampled" else 1)
    keys = {"prior": {"bad": 0.15, "good": 0.85}} if kind == "oversampled" else {}
    return ll.Problem("state", loss=LOSS, **keys).fit(rows, evaluate=False)


def repeated(rng, rows):
    """Return each row four times over, as one customer's, with the last columns drawn anew."""
    again = pl.concat([rows.with_columns(customer=rng.integers(10**12, size=len(rows)))] * 4)
    return again.with_columns(**{f"x{j}": rng.normal(size=len(again)) for j in (20, 21)})


def four_each(rng):
    return repeated(rng, in_months(loans(rng, 6 * ROWS), ROWS // 4))


def returning(rng):
    """Return months in which each customer has one row, with the same outcome, in each of four months running."""
    rows = repeated(rng, loans(rng, 6 * ROWS))
    visits, customers = np.divmod(np.arange(len(rows)), 6 * ROWS)
    return rows.with_columns(month=customers // ROWS * 4 + visits + 1)


def in_months(rows, size=ROWS):
    return rows.with_columns(month=np.arange(len(rows)) // size + 1)


def approved_only(policy, rows):
    """Return the rows as a log would have them, with no outcome for a loan that was declined."""
    actions = policy.decide(rows, accept_shift=[f"x{j}" for j in range(NUMBERS)])["action"].cast(pl.String)
    return rows.with_columns(decided_action=actions, state=pl.when(actions == "approve").then("state"))


def late(rng, rows):
    """Return months in which a bad outcome takes 1 to 6 months to come, and a good one 6."""
    takes = np.where(rows["state"].fill_null("") == "bad", rng.integers(1, 7, len(rows)), 6)
    return rows.with_columns(state=pl.when(pl.col("month") + takes <= pl.col("month").max()).then("state"))


def blanked(rng, _):
    name, rows = rng.choice([f"x{j}" for j in range(NUMBERS)]), loans(rng, 2 * ROWS)
    kept = pl.when(pl.Series(rng.random(len(rows)) >= 0.12)).then(pl.col(name))
    return rows.with_columns(kept.alias(name)), "mend", (name,)


def rescaled(rng, _):
    name = rng.choice([f"x{j}" for j in range(NUMBERS)])
    return loans(rng, 2 * ROWS).with_columns(pl.col(name) * 100), "mend", (name,)


def doubled_with_columns(rng, _):
    return loans(rng, 2 * ROWS, 2), "revise", ()


def doubled_in_outcomes(rng, _):
    """The columns stay as they were, and each loan's odds rise by what doubles the rate."""
    z_rows = loans(rng, 2 * ROWS)
    raised = 1 / (1 + np.exp(-true_logits(z_rows) - 1.09))
    return z_rows.with_columns(state=np.where(rng.random(len(raised)) < raised, "bad", "good")), "revise", ()


def flipped(rng, _):
    """A strong column is reflected about its middle, so that its distribution stays just as it was."""
    name = f"x{(j := rng.integers(STRONG))}"
    return (
        loans(rng, 2 * ROWS).with_columns((1e6 / pl.col(name) if j % 3 == 1 else -pl.col(name)).alias(name)),
        "refit",
        (name,),
    )


def true_logits(rows):
    z = np.array([rows[f"x{j}"].to_numpy() for j in range(NUMBERS)])
    z[1::3] = np.log(z[1::3] / 1000)
    grade = np.searchsorted(list("ABCD"), rows["c0"].to_list())
    return -1.96 + EFFECTS @ np.nan_to_num(z) + 0.3 * (grade - 1) - 0.4 * (rows["c1"] == "A").to_numpy()


def is_caught(policy, rng, fault, outcomes):
    faulty, remedy, columns = fault(rng, policy)
    rows = in_months(pl.concat([loans(rng, 3 * ROWS), faulty]))
    rows = approved_only(policy, rows) if outcomes == "approved" else rows if outcomes == "all" else rows.drop("state")
    periods = policy.monitor(rows, "month").periods
    return {(alarm.remedy, alarm.columns) for each in periods[3:] for alarm in each.alarms} == {(remedy, columns)}


def alarms_in(policy, rows):
    return [alarm for each in policy.monitor(rows, "month").periods for alarm in each.alarms]


QUIET = {
    "every outcome": ("plain", lambda policy, rng: in_months(loans(rng, 24 * ROWS))),
    "no outcomes": ("plain", lambda policy, rng: in_months(loans(rng, 24 * ROWS)).drop("state")),
    "late outcomes of approved loans": (
        "plain",
        lambda policy, rng: late(rng, approved_only(policy, in_months(loans(rng, 24 * ROWS)))),
    ),
    "fitted on oversampled loans": (
        "oversampled",
        lambda policy, rng: approved_only(policy, in_months(loans(rng, 24 * ROWS))),
    ),
    "four rows a customer, with an id": ("named", lambda policy, rng: four_each(rng)),
    "four rows a customer, with no id": ("unnamed", lambda policy, rng: four_each(rng).drop("customer")),
    "the same, fitted on one row a customer": ("plain", lambda policy, rng: four_each(rng).drop("customer")),
    "customers who return, with an id": ("named", lambda policy, rng: returning(rng)),
    "customers who return, with no id": ("unnamed", lambda policy, rng: returning(rng).drop("customer")),
}
FAULTS = {
    "12% of a column blanked": (blanked, "approved"),
    "a column times 100": (rescaled, "approved"),
    "rate doubled with the columns": (doubled_with_columns, "approved"),
    "rate doubled with the columns, no outcomes": (doubled_with_columns, "none"),
    "rate doubled in the outcomes alone": (doubled_in_outcomes, "approved"),
    "a column flipped": (flipped, "approved"),
    "a column flipped, every outcome": (flipped, "all"),
}


def is_wanted(name, only):
    return any(word in name for word in only)


def simulate(runs, only):
    rng, policies = np.random.default_rng(18), {}

    def policy(run, kind="plain"):
        if (name := (run % POLICIES, kind)) not in policies:
            policies[name] = fitted(rng, kind)
        return policies[name]

    for name, (kind, months) in QUIET.items():
        if is_wanted(f"Quiet: {name}", only):
            found = [alarms_in(each := policy(run, kind), months(each, rng)) for run in range(runs)]
            kinds = ", ".join(each[0].kind for each in found if each)
            print(f"Quiet: {name:44} an alarm in {sum(map(bool, found)):3} of {runs} runs  {kinds}", flush=True)
    for name, (fault, outcomes) in FAULTS.items():
        if is_wanted(f"Fault: {name}", only):
            caught = sum(is_caught(policy(run), rng, fault, outcomes) for run in range(runs))
            print(f"Fault: {name:44} caught in   {caught:3} of {runs} runs", flush=True)


def real_tables(folder, only):
    """Fit on up to 5,000 rows of each table, and deal the others at random into at most 24 months."""
    from league import LEAGUES, load

    rng, noisy = np.random.default_rng(18), []
    for file, state in (each for each in (LEAGUES["tables"] | MORE_TABLES).items() if is_wanted(each[0], only)):
        table, truth = load(Path(folder) / file, state)
        table = table.assign(**{state: truth.astype(str)}).sample(frac=1, random_state=rng)
        half = min(len(table) // 2, TRAINED)
        rest = table[half : half + 24 * ROWS]
        rest = rest.assign(dealt=np.arange(len(rest)) // min(ROWS, len(rest) // 4 + 1))
        for name, (policy, rows) in ways_to_use(table[:half], rest, state).items():
            periods = policy.monitor(rows, "dealt").periods
            noisy.append(found := [alarm for each in periods for alarm in each.alarms])
            print(f"{file:29} {name:12} {len(periods):2} months  {found[0].finding if found else 'quiet'}", flush=True)
    print(f"Real tables: an alarm in {sum(map(bool, noisy))} of {len(noisy)} runs")


def ways_to_use(training, later, state):
    """Return policies with the rows to show them. With two states, some know outcomes only of approved cases."""
    ways = {m: (ll.Problem(state, model=m).fit(training, evaluate=False), later) for m in ("scorecard", "naive")}
    if len(rates := training[state].value_counts(normalize=True)) == 2:
        good, bad = rates.index
        loss = {"approve": {good: 0, bad: 0.7 / rates[bad]}, "decline": {good: 1, bad: 0}}
        balanced = training.groupby(state).head(int(rates[bad] * len(training)))
        for name, rows in (("approved", training), ("oversampled", balanced)):
            policy = ll.Problem(state, loss=loss, prior=rates.to_dict()).fit(rows, evaluate=False)
            ways[name] = policy, later.assign(**{state: later[state].where(policy.decide(later).action == "approve")})
    return ways


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--data", help="the folder of the league's tables; they are then all that is run")
    parser.add_argument("--only", nargs="+", default=[""], help="run only the lines whose name has one of these")
    options = parser.parse_args()
    real_tables(options.data, options.only) if options.data else simulate(options.runs, options.only)
