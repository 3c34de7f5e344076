"""A reader of the card that knows only docs/card.md. It imports nothing of leastloss, and not even NumPy.

It takes cells as plain text: numbers as Python reads them, ISO dates, and categories as the card spells them.
"""

import csv
import math
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from contextlib import closing
from datetime import date
from pathlib import Path


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [{name: cell.removeprefix("'") for name, cell in line.items()} for line in csv.DictReader(file)]


def number(text, default=None):
    return float(text) if text else default


def numbers_of(line):
    """A line's points, and then its curves."""
    return [float(line["points"]), *(float(cell) for name, cell in line.items() if name.startswith("curve_") and cell)]


def mix(weighted):
    """The weighted sum of some lists, given as pairs of a weight and a list."""
    return [sum(each) for each in zip(*([weight * x for x in values] for weight, values in weighted), strict=True)]


def solve(matrix, target):
    """Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix."""
    rows = [[*line, last] for line, last in zip(matrix, target, strict=True)]
    for i in range(len(rows)):
        pivot = rows[i] = [x / rows[i][i] for x in rows[i]]
        for k, line in enumerate(rows):
            if k != i:
                rows[k] = [x - line[i] * y for x, y in zip(line, pivot, strict=True)]
    return [line[-1] for line in rows]


class Card:
    def __init__(self, path):
        self.lines, self.tables, self.regressions = defaultdict(list), defaultdict(lambda: defaultdict(list)), {}
        for line in read_csv(path):
            self.lines["rule" if line["kind"] in ("force", "forbid") else line["kind"]].append(line)
            self.tables[line["name"]][line["kind"]].append(line)
        self.about, self.average = ({x["name"]: x["value"] for x in self.lines[kind]} for kind in ("about", "average"))
        assert self.about["format"] == "1"
        self.factor = float(self.about["pdo"]) / math.log(2)

    # The score

    def cell(self, heading, row):
        """A column's cell as a category or a number, or None for a blank."""
        if heading["column"]:
            start, end = (row[heading[name]] for name in ("column", "column_2"))
            return (date.fromisoformat(end) - date.fromisoformat(start)).days if start and end else None
        if not (text := row[heading["name"]]) or heading["value"] == "category":
            return text or None
        return (date.fromisoformat(text) - date(1970, 1, 1)).days if heading["value"] == "date" else float(text)

    def place(self, table, cell):
        """The lines of a column's table that a cell reads, each with its weight."""
        if cell is None:
            return [(1, table["blank"][0])]
        if isinstance(cell, str):
            return [(1, next((line for line in table["category"] if line["value"] == cell), table["unseen"][0]))]
        if codes := [line for line in table["code"] if float(line["value"]) == cell]:
            return [(1, codes[0])]
        knots = [float(line["value"]) for line in table["knot"]]
        if not 0 < (above := bisect_right(knots, cell)) < len(knots):
            return [(1, table["knot"][max(above - 1, 0)])]
        share = (cell - knots[above - 1]) / (knots[above] - knots[above - 1])
        return [(1 - share, table["knot"][above - 1]), (share, table["knot"][above])]

    def places(self, row):
        """The weighted lines that a row reads in each table whose columns are all known."""
        cells, places = {}, {}
        for heading in self.lines["column"]:
            table, cell = self.tables[heading["name"]], self.cell(heading, row)
            cell = cells[heading["name"]] = number(table["blank"][0]["value"]) if cell is None else cell
            if (place := self.place(table, cell))[0][1]["points"]:
                places[heading["name"]] = place
        known = dict(places)
        for heading in self.lines["pair"] + self.lines["category pair"]:
            table, names = self.tables[heading["name"]], (heading["column"], heading["column_2"])
            if all(name in known for name in names):
                read = self.corners if heading["kind"] == "pair" else self.category_pair
                places[heading["name"]] = read(table, *(known[name] for name in names))
        for heading in self.lines["conjunction"]:
            table = self.tables[heading["name"]]
            if all(line["column"] in known for line in table["condition"]):
                met = (self.holds(x, cells[x["column"]], known[x["column"]][0][1]) for x in table["condition"])
                pattern = "".join("y" if each else "n" for each in met)
                places[heading["name"]] = [(1, line) for line in table["pattern"] if line["value"] == pattern]
        return places, known

    def corners(self, table, down, across):
        u, v = (sum(weight * float(line["position"]) for weight, line in place) for place in (down, across))
        return [
            (weight, line)
            for line in table["corner"]
            if (weight := max(1 - abs(u - float(line["position"])), 0) * max(1 - abs(v - float(line["position_2"])), 0))
        ]

    def category_pair(self, table, down, across):
        (_, first), (_, second) = *down, *across
        if first["kind"] == second["kind"] == "unseen":
            return [(1, table["unseen"][0])]
        listed = (x for x in table["listed"] if (x["value"], x["value_2"]) == (first["value"], second["value"]))
        return [(1, next(listed, table["unlisted"][0]))]

    def holds(self, condition, cell, line):
        if line["kind"] in ("blank", "code"):
            return False
        if isinstance(cell, str):
            return condition["value"] in ("", cell)
        return number(condition["low"], -math.inf) < cell <= number(condition["high"], math.inf)

    def score(self, row):
        (places, known), (base,) = self.places(row), self.lines["base"]
        values = {name: mix((weight, numbers_of(line)) for weight, line in place) for name, place in places.items()}
        is_empty = self.lines["empty"] and all(self.cell(heading, row) is None for heading in self.lines["column"])
        if is_empty or all(place[0][1]["kind"] == "unseen" and not values[name][0] for name, place in known.items()):
            points = 0
        elif len(known) == len(self.lines["column"]):
            points = sum(each[0] for each in values.values())
        else:
            points = self.averaged(values)
        return min(max(float(base["points"]) + points, float(base["low"])), float(base["high"]))

    def regression(self, tables):
        """The curves that are used when just these tables can be read, with their slopes."""
        cells = {(int(x["position"]), int(x["position_2"])): float(x["value"]) for x in self.lines["covariance"]}
        curves = [line for line in self.lines["curve"] if line["name"] in tables]
        while True:
            at = [int(line["position"]) for line in curves]
            matrix = [[cells[min(a, b), max(a, b)] + 1e-10 * (a == b) for b in at] for a in at]
            slopes = list(zip(solve(matrix, [float(line["value"]) for line in curves]), curves, strict=True))
            curves = [x for b, x in slopes if number(x["low"], b) <= b <= number(x["high"], b)]
            if len(curves) == len(slopes):
                return slopes

    def averaged(self, values):
        if (tables := frozenset(values)) not in self.regressions:
            self.regressions[tables] = self.regression(tables)
        if not (slopes := self.regressions[tables]):
            return 0
        mean, variance, odds, correction = (
            float(self.average[name]) for name in ("mean", "variance", "training odds", "correction")
        )
        expected = mean + sum(b * values[x["name"]][int(x["label"].removeprefix("curve_"))] for b, x in slopes)
        left = max(variance - sum(b * float(line["value"]) for b, line in slopes), 0)
        safer = rarer = 0
        for node in self.lines["node"]:
            ratio = math.exp((expected + odds + float(node["value"]) * math.sqrt(left)) / self.factor)
            safer, rarer = (
                safer + float(node["share"]) * ratio / (1 + ratio),
                rarer + float(node["share"]) / (1 + ratio),
            )
        return self.factor * math.log(safer / rarer) - odds - correction * left / variance

    # The action

    def cut_off(self, score):
        spans = self.lines["cut-off"]
        return next(x["action"] for x in spans if number(x["low"], -math.inf) <= score <= number(x["high"], math.inf))

    def open_actions(self, actions, row):
        """The actions that the rules leave open."""
        forbidden = set()
        for line in self.lines["rule"]:
            if (holds := evaluate(line["formula"], row)) is None:
                return []
            if holds and line["kind"] == "forbid":
                forbidden.add(line["action"])
            elif holds and line["action"] not in forbidden:
                return [line["action"]]
        return [action for action in actions if action not in forbidden]

    def action(self, score, row):
        """The action of a row with this score, or "" if it has none."""
        odds = float(self.about["odds"]) * math.exp((score - float(self.about["points"])) / self.factor)
        chances = {self.about["rarer state"]: 1 / (1 + odds), self.about["safer state"]: odds / (1 + odds)}
        review, losses, prices = {x["name"]: float(x["value"]) for x in self.lines["review"]}, {}, defaultdict(float)
        tolerance = next((float(line["value"]) for line in self.lines["risk tolerance"]), None)

        def expected(outcomes):
            if tolerance is None:
                return sum(chance * loss for chance, loss in outcomes)
            return tolerance * math.log(sum(chance * math.exp(loss / tolerance) for chance, loss in outcomes))

        for line in self.lines["loss"] + self.lines["gain"]:
            if (amount := evaluate(line["formula"], row) if line["formula"] else float(line["value"])) is None:
                return ""
            losses[line["action"], line["state"]] = amount if line["kind"] == "loss" else -amount
        for line in self.lines["price"]:
            if (holds := evaluate(line["formula"] or "1", row)) is None:
                return ""
            prices[line["action"], line["state"]] += float(line["value"]) * bool(holds)
        acting = list(dict.fromkeys(action for action, _ in losses))
        allowed = self.open_actions(acting + ["review"] * bool(review), row)
        costs = {
            action: expected([(p, losses[action, s] + prices[action, s]) for s, p in chances.items()])
            for action in acting
            if action in allowed
        }
        if review and "review" in allowed and costs:
            outcomes = []
            for verdict in chances:
                joint = {s: p * abs((s != verdict) - review["accuracy"]) for s, p in chances.items()}
                best = min((expected([(p, losses[a, s]) for s, p in joint.items()]), k, a) for k, a in enumerate(costs))
                outcomes += [(p, losses[best[2], s] + prices["review", s]) for s, p in joint.items()]
            costs["review"] = expected(outcomes) + review["cost"] + review["price"]
        return min(costs, key=costs.get) if costs else "".join(allowed)


def evaluate(formula, row):
    """An SQL formula's value in a row, or None."""

    def typed(text):
        try:
            return float(text)
        except ValueError:
            return text or None

    names = ", ".join('? AS "{}"'.format(name.replace('"', '""')) for name in row)
    with closing(sqlite3.connect(":memory:")) as database:
        return database.execute(f"SELECT {formula} FROM (SELECT {names})", list(map(typed, row.values()))).fetchone()[0]


def differences(card_path, rows_path, decisions_path):
    """The number of rows, the greatest error of a rebuilt score, and the indices of the rows whose action differs."""
    card, worst, wrong = Card(card_path), 0.0, []
    with Path(rows_path).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for index, (row, decided) in enumerate(zip(rows, read_csv(decisions_path), strict=True)):
        score = card.score(row)
        worst = max(worst, abs(score - float(decided["score"]))) if decided["action"] else worst
        wrong += [index] * (card.action(score, row) != decided["action"])
    return len(rows), worst, wrong
