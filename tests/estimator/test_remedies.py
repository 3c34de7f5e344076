import pickle
from string import Formatter

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.estimator.remedies import REWORDINGS
from leastloss.utils.language import catalogue, speaking


@pytest.mark.parametrize(
    ("cells", "remedy"),
    [
        ([*map(str, range(39)), "many"], 'the dtype "category"'),
        (["01/02/2020", "03/04/2021"] * 20, "Convert the column to dates"),
    ],
)
def test_an_error_has_a_remedy_for_a_frame(cells, remedy):
    with pytest.raises(ll.InputError, match=remedy) as raised:
        ll.BayesClassifier().fit(pd.DataFrame({"x": cells}), np.arange(40) % 2)
    assert str(raised.value.message) == str(raised.value)


def test_a_warning_has_a_remedy_for_a_frame():
    rng, days = np.random.default_rng(0), np.arange(4000) // 4
    X = pd.DataFrame({"x": rng.normal(size=4000), "opened": np.datetime64("2020-01-01") + days})
    with pytest.warns(UserWarning, match="opened") as caught:
        ll.BayesClassifier("naive").fit(X, (rng.random(4000) < 0.3) & (days < 800))
    assert any("give 'opened' as a number of days" in str(each.message) for each in caught)
    assert {each.filename for each in caught} == {__file__}


def test_an_error_and_a_warning_have_their_remedies_in_korean():
    with pytest.raises(ll.InputError) as raised:
        ll.BayesClassifier().fit(pd.DataFrame({"x": [*map(str, range(39)), "many"]}), np.arange(40) % 2)
    with speaking("ko"):
        assert 'dtype을 "category"로' in str(pickle.loads(pickle.dumps(raised.value)))
    X = pd.DataFrame({"x": np.arange(200) % 7, "id": np.arange(200)})
    with speaking("ko"), pytest.warns(UserWarning, match="'id' 열.*제외"):
        ll.BayesClassifier("naive").fit(X, np.arange(200) % 2)


def _fields(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


@pytest.mark.parametrize("phrase", REWORDINGS)
def test_each_remedy_to_reword_is_in_one_template_with_the_same_fields(phrase):
    new = REWORDINGS[phrase].text
    (old,) = (template for template in catalogue("ko") if phrase in template and template != new)
    assert _fields(old) == _fields(new)
