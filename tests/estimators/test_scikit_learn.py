from sklearn.utils.estimator_checks import parametrize_with_checks

import lisse


def get_expected_failures(estimator):
    failures = {
        "check_sample_weight_equivalence_on_dense_data": (
            "repeated rows change the random folds, bootstrap samples and batches, which weights do not"
        )
    }
    if isinstance(estimator, lisse.VATClassifier):
        failures["check_classifiers_classes"] = "-1 marks an unlabeled row, as in scikit-learn's own learners"
    return failures


@parametrize_with_checks(
    [lisse.VATClassifier(steps=3, random_state=0), lisse.VATRegressor(steps=3, random_state=0)],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr("lisse.ensemble.members.forest._TREE_COUNT", 10)  # the checks fit some 200 times
    check(estimator)
