"""Writes this folder's CSV files: small inputs, and what scikit-learn and SciPy make of them."""

import csv
from pathlib import Path

import numpy as np
from scipy.optimize import linprog
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC


def write(name, header, rows):
    with (Path(__file__).parent / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def scored_sets(rng):
    rows, expected = [], []
    for number, (size, levels) in enumerate([(7, 2), (40, 4), (150, 8), (30, 1)]):
        label = np.r_[0, 1, rng.random(size - 2) < 0.35].astype(int)
        score = np.ceil(np.clip(rng.normal(0.4 + 0.2 * label, 0.25), 0.01, 1) * levels) / levels
        rows += [(number, *row) for row in zip(label, score, strict=True)]
        expected.append(
            (
                number,
                metrics.roc_auc_score(label, score),
                metrics.average_precision_score(label, score),
                metrics.brier_score_loss(label, score),
                metrics.f1_score(label, score > 0.5),
                metrics.accuracy_score(label, score > 0.5),
                metrics.precision_score(label, score > 0.5),
                metrics.recall_score(label, score > 0.5),
            )
        )
    write("scores.csv", ["grp", "label", "score"], rows)
    write("metrics.csv", ["grp", "auc", "ap", "brier", "f1", "accuracy", "ppv", "tpr"], expected)


def l1_svm(x, y, c):
    """A linear programme in w+, w-, b+, b- and the slacks, with the classes weighted equally."""
    samples, columns = x.shape
    sign = (2 * y - 1)[:, None]
    cost = np.r_[np.ones(2 * columns), 0, 0, c * samples / (2 * np.bincount(y))[y]]
    margins = np.c_[sign * x, -sign * x, sign, -sign, np.eye(samples)]
    best = linprog(cost, A_ub=-margins, b_ub=-np.ones(samples)).x
    return best[:columns] - best[columns : 2 * columns]


def classifiers(rng):
    x = np.round(rng.gamma(2, 0.6, (120, 6)) * (rng.random((120, 6)) < [1, 0.8, 0.4, 0.3, 0.2, 0.2]), 1)
    y = (x @ [1.2, -1, 1, 0, 0, 0.3] + rng.logistic(size=120) > 1.6).astype(int)
    write("features.csv", ["patient_id", "feature", "weight"], [(i, f"x{j}", x[i, j]) for i, j in np.argwhere(x)])
    write("labels.csv", ["patient_id", "label"], enumerate(y))
    rows = []
    for c, l1_ratio in [(0.5, 0), (1000, 0), (0.3, 0.5), (0.2, 1)]:
        fit = LogisticRegression(C=c, l1_ratio=l1_ratio, solver="saga", tol=1e-12, max_iter=10**6, random_state=0)
        fit.fit(x, y)
        rows += [("logistic", float(c), float(l1_ratio), "(intercept)", fit.intercept_[0])]
        rows += [("logistic", float(c), float(l1_ratio), f"x{j}", w) for j, w in enumerate(fit.coef_[0])]
    for c in [0.05, 2.0]:
        fit = SVC(C=c, kernel="linear", class_weight="balanced", tol=1e-9).fit(x, y)
        rows += [("hinge", c, 0.0, f"x{j}", w) for j, w in enumerate(fit.coef_[0])]
    rows += [("hinge", 0.2, 1.0, f"x{j}", w) for j, w in enumerate(l1_svm(x, y, 0.2))]
    write("weights.csv", ["loss", "c", "l1_ratio", "feature", "weight"], rows)


if __name__ == "__main__":
    scored_sets(np.random.default_rng(1))
    classifiers(np.random.default_rng(2))
