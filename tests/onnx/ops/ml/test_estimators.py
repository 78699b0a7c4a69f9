"""Exports of scikit-learn, LightGBM and XGBoost, with their converters' defaults, against ONNX Runtime."""

import json
import warnings

import numpy as np
import onnx
import onnxmltools
import pytest
from casekit import SLOW_ON_GPU, kiln_test, onnx_runtime
from lightgbm import LGBMClassifier, LGBMRegressor
from onnx_cases import kiln, write_data
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import ensemble, impute, linear_model, naive_bayes, neighbors, neural_network, preprocessing, svm, tree
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

rng = np.random.default_rng(0)
X = rng.standard_normal((260, 5), np.float32)
AMOUNT = X[:, 0] * X[:, 1] + X[:, 2] + rng.standard_normal(260, np.float32) / 3
TWO, THREE = (AMOUNT > 0).astype(int), np.digitize(AMOUNT, [-0.5, 0.5])
NAMES = np.array(["low", "mittelmäßig", "high"])[THREE]
GAPS = np.where(rng.random(X.shape) < 0.2, np.nan, X).astype(np.float32)
CODES = np.floor(np.abs(X) * 3)
WORDS = np.array(list("abcdefghijklmnop"), object)[CODES.astype(int)]
WORDS[-1, 0] = "unseen"
TRAINED = 200

ESTIMATORS = {
    "logistic_regression": (linear_model.LogisticRegression(), X, NAMES),
    "ridge": (linear_model.Ridge(), X, AMOUNT),
    "decision_tree": (tree.DecisionTreeClassifier(), X, THREE),
    "random_forest": (ensemble.RandomForestClassifier(), X, THREE),
    "binary_forest": (ensemble.RandomForestClassifier(10), X, TWO),
    "forest_regressor": (ensemble.RandomForestRegressor(20), X, AMOUNT),
    "gradient_boosting": (ensemble.GradientBoostingClassifier(n_estimators=20), X, TWO),
    "svc": (make_pipeline(preprocessing.StandardScaler(), svm.SVC()), X, NAMES),
    "svc_probabilities": (svm.SVC(kernel="poly", probability=True), X, THREE),
    "svr": (svm.SVR(), X, AMOUNT),
    "one_class_svm": (svm.OneClassSVM(), X, None),
    "naive_bayes": (naive_bayes.GaussianNB(), X, NAMES),
    "neighbours": (neighbors.KNeighborsClassifier(), X, THREE),
    "imputed_perceptron": (
        make_pipeline(impute.SimpleImputer(), preprocessing.Normalizer(), neural_network.MLPClassifier(8, max_iter=9)),
        GAPS,
        TWO,
    ),
    "encoded_words": (
        make_pipeline(preprocessing.OneHotEncoder(handle_unknown="ignore"), linear_model.LogisticRegression()),
        WORDS,
        TWO,
    ),
    "lightgbm": (LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1), GAPS, THREE),
    "lightgbm_categories": (LGBMRegressor(n_estimators=20, n_jobs=1, verbose=-1, min_data_per_group=5), CODES, AMOUNT),
    "xgboost": (XGBClassifier(n_estimators=20, n_jobs=1), GAPS, TWO),
}


def export(estimator, x, y):
    seeds = {name: 0 for name in estimator.get_params() if name.endswith("random_state")}
    library = type(estimator).__module__.partition(".")[0]
    categories = {"categorical_feature": [0, 2]} if library == "lightgbm" and x is CODES else {}
    estimator.set_params(**seeds).fit(x[:TRAINED], None if y is None else y[:TRAINED], **categories)
    if library != "sklearn":
        convert = getattr(onnxmltools, f"convert_{library}")
        return convert(estimator, initial_types=[("X", FloatTensorType([None, x.shape[1]]))])
    if x.dtype == object:
        return to_onnx(estimator, initial_types=[("X", StringTensorType([None, x.shape[1]]))])
    return to_onnx(estimator, x[:1])


def as_tensor(output, model):
    """Kiln gives the maps of a ZipMap as the rows of a matrix, in the order of its labels."""
    if not isinstance(output, list):
        return output
    (labels,) = (node.attribute[0] for node in model.graph.node if node.op_type == "ZipMap")
    keys = [*labels.ints, *(label.decode() for label in labels.strings)]
    return np.array([[row[key] for key in keys] for row in output], np.float32)


def save(folder, estimator, x, y):
    with warnings.catch_warnings(action="ignore"):
        model = export(estimator, x, y)
    runs = [{"X": x[TRAINED:]}, {"X": x[:2]}]
    results = [[as_tensor(output, model) for output in outputs] for outputs in onnx_runtime(model, runs)]
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    write_data(folder, [run.values() for run in runs], results, 2e-4, 2e-5)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    root = tmp_path_factory.mktemp("estimators")
    for name, case in ESTIMATORS.items():
        save(root / name, *case)
    return root


def test_a_forest_is_walked_once_for_all_its_classes(exports):
    folder = exports / "random_forest"
    flags = "--backend=cpu", "--json", f"--input={folder}/test_data_set_0/input_0.pb"
    kernels = json.loads(kiln("inspect", folder / "model.onnx", *flags))["kernels"]
    assert kernels[0]["kind"] == "elementwise"
    assert len(kernels) <= 4


@pytest.mark.slow
def test_a_forest_is_split_over_bindings_or_refused(exports):
    def outcome(limit):
        return kiln("test", "--default-limits", f"--binding-limit={limit}", exports / "forest_regressor")

    assert "1 passed" in outcome(32768)
    assert "follows links through more memory than this device can bind" in outcome(4096)


@pytest.mark.parametrize("backend", SLOW_ON_GPU)
def test_exports_give_the_results_of_onnx_runtime(exports, backend):
    outcomes = kiln_test([exports], backend, "--no-host")
    assert outcomes.keys() == ESTIMATORS.keys()
    assert not {name: outcome.detail for name, outcome in outcomes.items() if outcome.verdict != "ok"}
