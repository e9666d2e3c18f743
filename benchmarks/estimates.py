"""Whether the accuracy estimate and the acceptance guarantee hold, however the rows were labeled."""

import copy

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, roc_auc_score

import lisse
from benchmarks import datasets, encoders
from benchmarks.regimes import REGIMES, Problem, draw_random
from experiments.records import Records, create_parser, print_table
from lisse.validation.acceptance import accept_predictions

TEXT_SET, TEXT_LABEL_COUNT = "agnews_test", 40
MULTICLASS_TABLES = ["pendigits", "optdigits", "usps", "letter", "dna", "drybean", "winequality"]
IMBALANCED_TABLES = ["dna", "drybean", "phoneme", "adult", "bank", "winequality", "mammography"]
SEEDS, QUERY_ROUND_COUNT, AUDIT_COUNT = range(8, 12), 3, 50
ACCEPTANCE_AUDIT_COUNT, ACCEPTANCE_DRAW_COUNT, MIN_ACCURACIES = 150, 25, (0.95, 0.98)
#: The runs whose accuracy is reported train on defaults. The others, which test only validity, train briefly.
DEFAULT_RUNS = {("random", 0), ("random", AUDIT_COUNT), ("equal per class", 0), ("missing classes", 0)}
SHORT_STEP_COUNT = 60


def create_problem(options, table, regime, seed):
    is_text = table == TEXT_SET
    data = encoders.texts(table, options.data) if is_text else datasets.table(table, options.data)
    rng = np.random.default_rng([seed, options.tuning])
    problem = draw_random(data, rng, is_tuning=options.tuning)
    if is_text:
        return problem._replace(labeled_rows=np.flatnonzero(problem.y != seed % 4)[:TEXT_LABEL_COUNT])
    return REGIMES[regime](problem, rng, seed)


def measure_run(options, table, regime, seed, audit_count, queries=()):
    X, y, labeled_rows = create_problem(options, table, regime, seed)
    is_labeled = np.isin(np.arange(len(y)), [*labeled_rows, *queries])
    audit_rows = np.random.default_rng([seed, 2]).permutation(np.flatnonzero(~is_labeled))[:audit_count]
    is_audit = np.isin(np.arange(len(y)), audit_rows)
    is_predicted = ~(is_labeled | is_audit)
    estimator_type = lisse.VATRegressor if table == "california" else lisse.VATClassifier
    is_default = options.full or (regime, audit_count) in DEFAULT_RUNS
    model = estimator_type(random_state=seed, steps=None if is_default else SHORT_STEP_COUNT)
    model.fit(X, np.where(is_predicted, np.nan, y), audit=is_audit)
    trust, expected, actual = model.trust_, y[is_predicted], model.transduction_[is_predicted]
    result = {
        "issue": trust.estimate_issue and trust.estimate_issue.name,
        "group_count": trust.group_count,
        "novel_fraction": round(len(trust.novel_rows) / len(expected), 4),
        "label_next": trust.label_next if regime == "queries" and not audit_count else [],
    }
    if table == "california":
        low, high = model.intervals_[is_predicted].T
        if np.isfinite(model.interval_radius_):
            result["value_coverage"] = round(((low <= expected) & (expected <= high)).mean(), 4)
        return result | format_estimate(np.abs(actual - expected).mean(), trust.error)
    confidences = model.label_distributions_[is_predicted].max(1)
    result["confidence"] = round(float(confidences.mean()), 4)
    if regime == "random" and not audit_count:
        result["acceptance"] = measure_acceptance(confidences, actual != expected, seed)
    if regime == "equal per class" and not audit_count:
        result |= measure_proportions(model, Problem(X[is_predicted], expected, None))
    if regime == "missing classes" and (is_unseen := ~np.isin(expected, model.classes_)).any():
        result["novelty_auroc"] = round(roc_auc_score(is_unseen, -confidences), 4)
    return result | format_estimate((actual == expected).mean(), trust.accuracy)


def format_estimate(truth, estimate):
    fields = {"truth": truth, **estimate._asdict()}
    return {name: round(float(value), 4) if np.isfinite(value) else None for name, value in fields.items()}


def measure_acceptance(confidences, is_wrong, seed):
    """Audit rows are held out from training, so one model serves many draws of them."""
    rng, results = np.random.default_rng(seed), {}
    accuracies = np.cumsum(~is_wrong[np.argsort(-confidences)]) / np.arange(1, len(is_wrong) + 1)
    for min_accuracy in MIN_ACCURACIES:
        masks = [
            rng.permutation(len(is_wrong)) < ACCEPTANCE_AUDIT_COUNT for _ in range(ACCEPTANCE_DRAW_COUNT)
        ]
        accepted = [accept_predictions(confidences, is_audit, is_wrong, min_accuracy) for is_audit in masks]
        results[f"{min_accuracy:.0%}"] = {
            "met": np.mean(
                [is_wrong[mask].sum() <= (1 - min_accuracy) * mask.sum() + 1e-9 for mask in accepted]
            ),
            "accepted": round(np.mean(np.sum(accepted, 1)) / (len(is_wrong) - ACCEPTANCE_AUDIT_COUNT), 4),
            "hindsight": round(
                (np.flatnonzero(accuracies >= min_accuracy).max(initial=-1) + 1) / len(is_wrong), 4
            ),
        }
    return results


def measure_proportions(model, problem):
    """By default, and with the class proportions of the labels."""
    unweighted = copy.copy(model)
    unweighted.class_weights_ = np.ones(len(model.classes_))
    proportions = pd.Series(problem.y).value_counts(normalize=True)
    results = {}
    for name, estimator in {"default": model, "labeled": unweighted}.items():
        predicted, rarest = estimator.predict(problem.X), proportions.idxmin()
        difference = pd.Series(predicted).value_counts(normalize=True).sub(proportions, fill_value=0)
        results[name] = {
            "total_variation": round(difference.abs().sum() / 2, 4),
            "rarest_f1": round(f1_score(problem.y == rarest, predicted == rarest), 4),
            "accuracy": round((predicted == problem.y).mean(), 4),
        }
    return results


def generate_runs(options):
    for seed in options.seeds:
        for table in options.tables:
            for regime in options.regimes:
                if table == TEXT_SET or regime == "missing classes":
                    # Few tables have three classes, so those get twice the seeds.
                    if regime == "missing classes" and table in (*MULTICLASS_TABLES, TEXT_SET):
                        yield from ((table, regime, s) for s in (seed, seed + len(SEEDS)))
                elif (table, regime) != ("california", "equal per class"):
                    yield table, regime, seed


def measure_all(options, records):
    for table, regime, seed in generate_runs(options):
        key, queries = {"table": table, "regime": regime, "seed": seed}, []
        for _ in range(QUERY_ROUND_COUNT * (regime == "queries")):
            queries += records.measure(measure_run, options, **key, audit_count=0, queries=queries)[
                "label_next"
            ]
        for audit_count in [0, AUDIT_COUNT][: 1 if table == TEXT_SET or regime == "groups with no ID" else 2]:
            if audit_count in options.audit_counts:
                records.measure(measure_run, options, **key, audit_count=audit_count, queries=queries)


def show_results(frame):
    frame = frame[(frame["regime"] != "queries") | (frame["queries"].map(len) > 20 * (QUERY_ROUND_COUNT - 1))]
    runs = frame[frame["table"] != TEXT_SET].astype(dict.fromkeys(["low", "high"], float))
    runs = runs.assign(
        printed=100.0 * runs["low"].notna(),
        missed=100
        * ((runs["truth"] < runs["low"]) | (runs["truth"] > runs["high"]))
        .where(runs["low"].notna())
        .astype(float),
        width=100 * (runs["high"] - runs["low"]).where(runs["table"] != "california"),
    )
    columns = {"runs": ("printed", "size")} | {
        name: (name, "mean") for name in ("printed", "missed", "width")
    }
    for audit_count, part in runs.groupby("audit_count"):
        by_regime = part.groupby("regime").agg(**columns).reindex(list(REGIMES)).dropna(how="all")
        print_table(f"Intervals with {audit_count} audit rows, %", by_regime)
    print(f"\nOf all {runs['missed'].count()} intervals, {runs['missed'].mean():.1f}% missed.")

    random = runs[(runs["regime"] == "random") & (runs["audit_count"] == 0) & (runs["table"] != "california")]
    calibration = random[["confidence", "truth"]].assign(
        difference=lambda f: (f["confidence"] - f["truth"]).abs()
    )
    print(f"Means with random labels: {calibration.mean().round(3).to_dict()}")

    def print_means(title, part, pattern, tables):
        means = (
            part.groupby("table")
            .mean(numeric_only=True)
            .filter(regex=pattern)
            .reindex(tables)
            .dropna(how="all")
        )
        if means.size:
            print_table(title, pd.concat([means, means.mean().to_frame("mean").T]), 3)

    no_audit = frame[frame["audit_count"] == 0]
    print_means("Acceptance", no_audit, "^acceptance", datasets.TABLES)
    print_means("Equal labels per class", no_audit, "^(default|labeled)", IMBALANCED_TABLES)
    print_means("Novel rows", no_audit, "auroc", [*MULTICLASS_TABLES, TEXT_SET])
    if "value_coverage" in frame:
        coverage = frame.pivot_table("value_coverage", "regime", "audit_count")
        print_table("Coverage of california's prediction intervals, by audit rows", coverage, 2)


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--tables", nargs="*", default=[*datasets.OPENML_IDS, TEXT_SET])
    parser.add_argument("--regimes", nargs="*", default=list(REGIMES), choices=REGIMES)
    parser.add_argument("--seeds", nargs="*", type=int, default=SEEDS)
    parser.add_argument("--audit-counts", nargs="*", type=int, default=[0, AUDIT_COUNT])
    parser.add_argument("--tuning", action="store_true", help="use the rows that are not scored")
    parser.add_argument("--full", action="store_true", help="train every run on defaults")
    options = parser.parse_args()
    name = "estimates" + "_tuning" * options.tuning + "_full" * options.full
    records = Records(options.results, name, __file__)
    measure_all(options, records)
    show_results(records.frame())
