import pytest

import leastloss as ll

ROWS = {"x": [1.0, 2, 3, 4, 5, 6], "risk": ["good", "good", "bad", "good", "bad", "bad"]}
STATE = 'state = "risk"\n'
LOSS = STATE + "[loss]\ndecline = 1\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "p.toml").write_text(text, encoding)
        return ll.Problem.load(tmp_path / "p.toml")

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no state"),
        ("state = risk", "line 1"),
        ('stat = "risk"', "'stat' is not a key. Did you mean 'state'"),
        ('state = "rsk"', "state: the data has no column 'rsk'. Did you mean 'risk'"),
        (STATE + 'ignore = ["xx"]', "ignore: the data has no column 'xx'"),
        (STATE + 'weight = "risk"', "weight: 'risk' is the state"),
        (STATE + 'model = "scorcard"', "Did you mean 'scorecard'"),
        (STATE + "calibrate = 2", "not true or false"),
        (STATE + '[columns]\nx = "categry"', "Did you mean 'category'"),
        (STATE + "[prior]\ngood = 0.7\nbad = 0.7", "sum to 1.4"),
        (STATE + "[prior]\ngood = 1", "leaves out the state 'bad'"),
        (STATE + "[prior]\ngood = 0.5\nbda = 0.5", "state 'bda'.*Did you mean 'bad'"),
        (STATE + "baseline = \"CASE WHEN x > 2 THEN 'bda' ELSE 'good' END\"", "Did you mean 'bad'"),
        (STATE + "baseline = \"CASE WHEN x > 2 THEN 'bad' END\"", "no action for the data, row"),
        (f"```toml\n{STATE}```", "backticks"),
        ("state = “risk”", "curly quotes"),
        (STATE + "[prior]\ngood = 95%", 'line 3.*goes in quotes, as "5%"'),
        (STATE + "[prior]\ngood = 0,95", "decimal point"),
        (STATE + '[prior]\ngood = "0,95"\nbad = "0,05"', "good is '0,95'"),
        (STATE + "[prior]\ngood = .95", "0 before the point"),
        (STATE + "[prior]\ngood = 95\nbad = 5", "good is 95. Give a number from 0 to 1"),
        (STATE + "[prior]\n정상 = 0.95", "other than English letters"),
        (STATE + "calibrate = False", "small letters"),
        (STATE + STATE, "each key and each section once"),
        pytest.param(STATE + "ignore = " + "[" * 3000, "nested too deeply", id="deep"),
        pytest.param(LOSS + "approve = " + "9" * 5000, "not a problem file", id="5000 digits"),
        pytest.param(LOSS + "approve = " + "9" * 400, "Give a finite number", id="400 digits"),
        (LOSS + "approve = { 정상 = 0 }", "other than English letters"),
        (LOSS + "approve = 1e200", "comes to 1e.200"),
        (LOSS, "needs"),
        (LOSS + "approve = { good = 0 }", "approve leaves out the state 'bad'"),
        (LOSS + "approve = { good = 0, bad = 1, fraud = 9 }", "state 'fraud'"),
        (LOSS + "approve = { good = 0, bad = nan }", "approve.bad is 'nan'"),
        (LOSS + "approve = [0, 5]", "approve is"),
        (LOSS + 'approve = "2 * xx"', "approve: the data has no column 'xx'. Did you mean 'x'"),
        (LOSS + 'approve = "1 / 0"', "has no value"),
        (LOSS + "approve = \"IF(risk = 'bad', 5, 0)\"", "reads the state"),
        (LOSS + 'approve = 2\nweight = "x"', "Move that line above"),
        (LOSS + "approve = 2\n[gain]\na = 1\nb = 2", "both"),
    ],
)
def test_a_fault_names_the_file_the_key_and_the_remedy(load, text, message):
    with pytest.raises(ll.InputError, match=f"p.toml.*{message}"):
        load(text).fit(ROWS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp949"])
def test_a_problem_as_people_type_it(load, encoding):
    typed = 'State = " 결과 "\nIGNORE = "메모"\n'
    typed += '[Prior]\n"정상" = "95%"\n"연체" = "0.05"\n[LOSS]\n"승인" = "₩1,000"\nno = "2 * 3"'
    if encoding == "cp949":
        typed = typed.replace("₩1,000", "1,000원")
    clean = ll.Problem("결과", ignore=["메모"], prior={"정상": 0.95, "연체": 0.05}, loss={"승인": 1000, "no": 6})
    assert load(typed, encoding).to_keys() == clean.to_keys()


def test_without_losses_the_actions_are_the_sorted_states():
    assert ll.Problem(state="risk").fit(ROWS).actions == ("bad", "good")


def test_a_loss_and_a_belief_can_be_given_as_objects():
    loss, prior = ll.Loss({"a": {"good": 0, "bad": 2}, "b": 1}), ll.Belief({"good": 0.75, "bad": 0.25})
    policy = ll.Problem(state="risk", loss=loss, prior=prior).fit(ROWS)
    assert (policy.actions, policy.prior["bad"]) == (("a", "b"), pytest.approx(0.25))


TABLE, FAMILY, JOINT = {"yes": 1}, {"family": "poisson", "mean": 1}, {"columns": ["x"], "mean": [0], "cov": [[1]]}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ((TABLE, FAMILY, JOINT), "mixes families and multivariate normals and outcome tables. Use one sort"),
        ((JOINT | {"mean": 0}, JOINT, JOINT), "Give a list of 1 numbers, one per column"),
        ((JOINT | {"cov": [1]}, JOINT, JOINT), "Give 1 lists of 1 numbers, one per column"),
        ((dict.fromkeys(map(str, range(10_001)), 0), TABLE, TABLE), "10,001 outcomes, and the limit is 10,000. Join"),
    ],
)
def test_a_fault_in_a_likelihood_is_told_wholly_in_templates(entries, message):
    with pytest.raises(ll.InputError, match=message) as raised:
        ll.Problem(prior={"a": 0.5, "b": 0.25, "c": 0.25}, likelihood={"x": dict(zip("abc", entries, strict=True))})
    phrases = [value for name, value in raised.value.message.arguments.items() if name not in ("place", "value")]
    assert phrases and not any(type(value) is str for value in phrases)
