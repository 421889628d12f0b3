import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.utils import estimator_checks

from esnfault import EsnfaultError, FaultClassifier, load
from tests.helpers import RATE, examples

ANY_LENGTH = dict.fromkeys(
    (
        "check_n_features_in_after_fitting",
        "check_estimators_partial_fit_n_features",
        "check_classifiers_train",
    ),
    "a signal may have another length than the training signals",
)


@estimator_checks.parametrize_with_checks(
    [FaultClassifier(input="features"), FaultClassifier("esn")],
    expected_failed_checks=lambda each: ANY_LENGTH if each.input == "signals" else {},
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_default_model_fails_only_checks_whose_signals_are_a_few_samples_long():
    found = estimator_checks.check_estimator(FaultClassifier(), on_fail=None, on_skip=None)
    errors = [each["exception"] for each in found if each["status"] == "failed"]
    assert all("too short" in f"{error} {error.__cause__}" for error in errors)
    assert len(found) - len(errors) > 20


def test_column_names_are_checked_as_scikit_learn_does():
    estimator = FaultClassifier("ss_elm", input="features")
    estimator_checks.check_dataframe_column_names_consistency("FaultClassifier", estimator)


def test_a_saved_model_still_refuses_swapped_columns(tmp_path):
    table = pd.DataFrame(np.eye(2).repeat(5, 0), columns=["rms", "kurtosis"])
    FaultClassifier("ss_elm", input="features").fit(table, table.rms).save(tmp_path / "model")
    assert load(tmp_path / "model").score(table, table.rms) == 1
    with pytest.raises(EsnfaultError, match="same order"):
        load(tmp_path / "model").predict(table[["kurtosis", "rms"]])


def test_metadata_routing_brings_groups_and_speeds():
    seen = []

    class Spy(FaultClassifier):
        def _fit(self, x, data, more_to_come):
            seen.append((len(set(data.context.group)), set(data.context.rpm)))
            return super()._fit(x, data, more_to_come)

    x, y = examples(8)
    known = {"groups": np.arange(24) // 6, "rpm": np.full(24, 1500)}
    with sklearn.config_context(enable_metadata_routing=True):
        cross_validate(Spy("ss_elm", sample_rate=RATE), x, y, cv=GroupKFold(2), params=known)
    assert seen == [(2, {1500})] * 2
