"""The peers that learn. Each gets its input ready in memory, in the form that suits it."""

import contextlib
import io
import itertools
import re
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import effspm
import numpy as np
from liblinear import liblinearutil
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from stepmix.stepmix import StepMix

Floats = NDArray[np.float64]
Labels = NDArray[np.bool_]


def stepmix_groups(seen: NDArray[np.int8], tolerance: float) -> NDArray[np.int64]:
    model = StepMix(4, measurement="binary", n_init=10, abs_tol=tolerance, random_state=0, progress_bar=0)
    columns = seen.reshape(len(seen), -1).astype(np.float64)
    groups: NDArray[np.int64] = model.fit(columns).predict(columns)
    return groups


def accuracy(found: NDArray[np.int64], planted: NDArray[np.int64]) -> float:
    """Under the best naming of four groups."""
    return max(float(np.mean(np.array(names)[found] == planted)) for names in itertools.permutations(range(4)))


def effspm_patterns(sequences: list[list[int]], support: float) -> int:
    """By the fastest of its miners here. A negative code begins a visit. It leaves out patterns of one code."""
    return len(effspm.HTMiner(sequences, support)["patterns"])


def spmf_patterns(jar: Path, sequences: list[list[int]], support: float, folder: Path) -> tuple[float, int]:
    """The seconds that SPMF's PrefixSpan reports, which leave out starting Java, and its patterns of several codes."""
    lines = [
        " ".join(map(str, sequence)).replace("-", "-1 ").removeprefix("-1 ") + " -1 -2\n" for sequence in sequences
    ]
    (folder / "spmf.txt").write_text("".join(lines))
    command = ["java", "-jar", str(jar), "run", "PrefixSpan", "spmf.txt", "spmf.out", str(support)]
    printed = subprocess.check_output(command, cwd=folder, text=True)
    milliseconds = int(re.findall(r"Total time ~ (\d+) ms", printed)[0])
    return milliseconds / 1000, sum(len(line.split()) > 4 for line in (folder / "spmf.out").read_text().splitlines())


def liblinear_problem(features: csr_array, labels: Labels) -> object:
    return liblinearutil.problem(labels.astype(np.float64), csr_matrix(features))


def liblinear_weights(problem: object, options: str, c: float | None) -> Floats:
    """With no `c`, LIBLINEAR's own warm-started search finds one."""
    if c is None:
        with contextlib.redirect_stdout(io.StringIO()):
            c = liblinearutil.train(problem, f"{options} -q -B 1 -C -v 4")[0]
    model = liblinearutil.train(problem, f"{options} -q -B 1 -c {c}")
    return np.array(model.get_decfun(model.get_labels().index(1))[0])


def sklearn_logistic_weights(features: csr_array, labels: Labels, c: float) -> Floats:
    weights: Floats = LogisticRegression(C=c, max_iter=1000).fit(features, labels).coef_[0]
    return weights


def glued_auc(features: csr_array, labels: Labels, k: int | None) -> float:
    """Ten folds of a linear SVM whose C is tuned inside, after NMF if there is a `k`. Two folds run at once."""

    def one_fold(fold: int) -> float:
        test = np.arange(labels.size) % 10 == fold
        svm = LinearSVC(loss="hinge", class_weight="balanced", tol=0.1)
        steps = [NMF(k, init="nndsvda", max_iter=30, random_state=0), StandardScaler()] if k else []
        model = make_pipeline(*steps, GridSearchCV(svm, {"C": np.logspace(-4, 0, 5)}, cv=4, scoring="roc_auc"))
        model.fit(features[~test], labels[~test])
        return float(roc_auc_score(labels[test], model.decision_function(features[test])))

    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"), ThreadPoolExecutor(2) as pool:
        return float(np.mean(list(pool.map(one_fold, range(10)))))
