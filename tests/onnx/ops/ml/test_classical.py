"""The operators of ai.onnx.ml, in the forms that the exports of test_estimators.py do not have."""

import itertools

import numpy as np
import pytest
from casekit import SLOW_ON_GPU, Case, Draw, attributes, check_cases, f32, i64, kiln_test

draw = Draw()
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
X = draw.normal(9, 3)
# Whole numbers, so that features meet the splits.
STEPS = np.where(draw.uniform(0, 1, 40, 3) < 0.15, np.nan, draw.integers(-2, 3, 40, 3)).astype(np.float32)


def ml(op, x, extra="", *, error=None, expect=None, version=3, **values):
    outputs = "l, y" if op.endswith("Classifier") else "y"
    given = attributes(**values)[:-1] + extra + ">"
    return Case(
        f"{outputs} = ai.onnx.ml.{op}{given}(x)",
        {"x": x},
        outputs=outputs,
        ml_opset=version,
        error=error,
        expect=expect,
    )


def floats(*shape, low=-1.0, high=1.0):
    return draw.uniform(low, high, *shape).round(3).ravel().tolist()


def words(*values):
    return np.array(values, object)


def forest(prefix, targets_of, trees=5, depth=4, modes=MODES, low=-1.0):
    """Random trees. `targets_of` gives those that a leaf of a tree votes for."""
    nodes, votes = [], []

    def grow(tree, ids, left):
        node, place = next(ids), len(nodes)
        nodes.append([tree, node, 0, 0.0, "LEAF", 0, 0, 0])
        if left == 0 or (left < depth and draw.pick(0, 0, 0, 1)):
            votes.extend([tree, node, target, floats(1, low=low)[0]] for target in targets_of(tree))
        else:
            test = [draw.pick(0, 1, 2), draw.pick(-1.0, 0.0, 1.0), draw.pick(*modes), draw.pick(0, 1)]
            nodes[place][2:] = [*test, grow(tree, ids, left - 1), grow(tree, ids, left - 1)]
        return node

    for tree in range(trees):
        grow(tree, itertools.count(), depth)
    names = [
        "treeids",
        "nodeids",
        "featureids",
        "values",
        "modes",
        "missing_value_tracks_true",
        "truenodeids",
        "falsenodeids",
    ]
    lists = dict(zip((f"nodes_{name}" for name in names), zip(*nodes)))
    return lists | dict(zip((f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")), zip(*votes)))


def regressor(x=STEPS, targets_of=lambda _: [0], n_targets=1, changes=None, **values):
    return ml(
        "TreeEnsembleRegressor", x, n_targets=n_targets, **forest("target", targets_of) | (changes or {}), **values
    )


def chain(depth):
    """One tree, each of whose nodes has a leaf: the result counts the splits below the feature."""
    tests, leaves = list(range(depth)), list(range(depth, 2 * depth + 1))
    return {
        "n_targets": 1,
        "nodes_treeids": [0] * (2 * depth + 1),
        "nodes_nodeids": tests + leaves,
        "nodes_featureids": [0] * (2 * depth + 1),
        "nodes_values": [float(node) for node in tests + leaves],
        "nodes_modes": ["BRANCH_LEQ"] * depth + ["LEAF"] * (depth + 1),
        "nodes_truenodeids": leaves[:-1] + [0] * (depth + 1),
        "nodes_falsenodeids": tests[1:] + leaves[-1:] + [0] * (depth + 1),
        "target_treeids": [0] * (depth + 1),
        "target_nodeids": leaves,
        "target_ids": [0] * (depth + 1),
        "target_weights": [float(leaf) for leaf in range(depth + 1)],
    }


def renumbered(lists):
    """ONNX Runtime refuses ids that are not positions, which the standard allows."""
    return lists | {name: [90 - 7 * node for node in ids] for name, ids in lists.items() if name.endswith("nodeids")}


def precise_regressor():
    lists = chain(2)
    del lists["nodes_values"], lists["target_weights"]
    tensors = """, nodes_values_as_tensor=double[5] {1.0, 1.000000000001, 0, 0, 0},
        target_weights_as_tensor=double[3] {1, 2, 3}, base_values_as_tensor=double[1] {0.5}"""
    return ml("TreeEnsembleRegressor", np.array([[1], [1 + 1e-13], [1 + 1e-11]]), tensors, **lists)


def machine(classes, kernel="RBF", **values):
    counts, pairs = draw.sizes(1, 4, classes), classes * (classes - 1) // 2
    if values.pop("probabilities", False):
        values |= {"prob_a": floats(pairs, low=-6.0), "prob_b": floats(pairs)}
    return ml(
        "SVMClassifier",
        X,
        classlabels_ints=list(range(10, 10 + classes)),
        kernel_type=kernel,
        kernel_params=[0.4, 0.3, 3.0],
        vectors_per_class=counts,
        support_vectors=floats(sum(counts), 3),
        coefficients=floats(classes - 1, sum(counts)),
        rho=floats(pairs),
        **values,
    )


def some_of(count):
    return lambda _: [target for target in range(count) if draw.pick(0, 1)] or [0]


MEMBERS = """y = ai.onnx.ml.TreeEnsemble<n_targets=1, tree_roots=[0], nodes_modes=uint8[2] {6, 6}, nodes_featureids=[0, 1],
    nodes_splits=float[2] {0, 0}, nodes_trueleafs=[1, 1], nodes_truenodeids=[0, 1], nodes_falseleafs=[0, 1],
    nodes_falsenodeids=[1, 2], nodes_missing_value_tracks_true=[0, 1], leaf_targetids=[0, 0, 0],
    leaf_weights=float[3] {1, 2, 3}, membership_values=float[9] {2, -2, 7, 0, 5, nan, 1, -1, nan}>(x)"""
MEMBERSHIP = np.select(
    [np.isin(STEPS[:, 0], [2, -2, 0]), np.isin(STEPS[:, 1], [1, -1]) | np.isnan(STEPS[:, 1])], [1, 2], 3
)

ON_EACH_BACK_END = {
    "all_modes": regressor(base_values=[0.5]),
    "least_votes": regressor(STEPS, some_of(3), 3, aggregate_function="MIN", post_transform="SOFTMAX_ZERO"),
    "depth_50": ml("TreeEnsembleRegressor", draw.uniform(-1, 52, 70, 1), **chain(50)),
    "float64_splits": precise_regressor(),
    "members": Case(MEMBERS, {"x": STEPS}, expect=[MEMBERSHIP[:, None].astype(np.float32)]),
    "probit": ml(
        "LinearRegressor", np.abs(X) / 9, coefficients=[0.5, 1.0, 1.0], intercepts=[0.1], post_transform="PROBIT"
    ),
    "strings_move": Case(
        """c = Constant<value_strings=["b", ""]>() j = Concat<axis=0>(x, c) s = Constant<value_string="b">()
        e = Equal(j, s) y = Where(e, w, j)""",
        {"x": words("a", "b", "ü", "a")},
        {"x": words("new", "b")},
        weights={"w": words("c")},
    ),
    "unknown_category": ml("OneHotEncoder", i64(1, 5), cats_int64s=[1, 2], zeros=0, error="only known categories"),
}
test_on_each_back_end = check_cases(ON_EACH_BACK_END, SLOW_ON_GPU)

LABELS = {"classlabels_ints": [7, 5, 6]}
VECTORS = {"n_supports": 4, "support_vectors": floats(4, 3), "coefficients": floats(4), "rho": [0.1]}
FORMS = {
    **{
        f"only_{mode}": ml("TreeEnsembleRegressor", STEPS, n_targets=1, **forest("target", lambda _: [0], modes=[mode]))
        for mode in MODES
    },
    **{
        f"{name}_of_some": regressor(STEPS, some_of(4), 4, aggregate_function=name)
        for name in ("SUM", "AVERAGE", "MAX")
    },
    "a_tree_for_each_target": regressor(STEPS, lambda tree: [tree], 5, aggregate_function="AVERAGE"),
    "uneven_trees_for_targets": regressor(STEPS, lambda tree: [tree % 2], 2),
    "one_target_takes_no_logistic": regressor(post_transform="LOGISTIC"),
    "no_rows": regressor(STEPS[:0]),
    "integer_features": ml(
        "TreeEnsembleClassifier",
        draw.integers(-2, 3, 9, 3),
        classlabels_strings=["a", "b", "c"],
        **forest("class", some_of(3), trees=2),
    ),
    **{
        f"two_classes_{'_'.join(map(str, voted))}_{low}_{len(bases)}_{transform}": ml(
            "TreeEnsembleClassifier",
            STEPS,
            classlabels_int64s=[7, 5],
            post_transform=transform,
            base_values=bases or None,
            **forest("class", lambda _, voted=voted: voted, trees=1, low=low),
        )
        for voted, low, bases, transform in itertools.product(
            [[0], [1], [0, 1]], [0, -1], [[], [0.1], [0.1, -0.3]], TRANSFORMS[:3:2]
        )
    },
    **{
        f"linear_{t}": ml(
            "LinearClassifier", X, coefficients=floats(9), intercepts=floats(3), post_transform=t, **LABELS
        )
        for t in TRANSFORMS
    },
    **{
        f"one_score_{t}": ml(
            "LinearClassifier",
            X,
            coefficients=floats(3),
            intercepts=[0.1],
            post_transform=t,
            classlabels_strings=["no", "yes"],
        )
        for t in TRANSFORMS
    },
    "linear_targets": ml("LinearRegressor", X[0], targets=2, coefficients=floats(6), post_transform="SOFTMAX"),
    **{f"machine_{kernel}": machine(4, kernel) for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")},
    **{f"two_class_machine_{t}": machine(2, post_transform=t) for t in TRANSFORMS},
    **{f"probabilities_of_{count}": machine(count, probabilities=True) for count in (2, 4, 7)},
    "machine_without_vectors": ml(
        "SVMClassifier", X, coefficients=floats(9), rho=[0.2], kernel_params=[0.0] * 3, **LABELS
    ),
    "one_class": ml("SVMRegressor", X, one_class=1, kernel_type="POLY", kernel_params=[0.5, -0.5, 2.0], **VECTORS),
    **{f"norm_{norm}": ml("Normalizer", np.concatenate([X, X[:1] * 0]), norm=norm) for norm in ("MAX", "L1", "L2")},
    "imputed_number": ml("Imputer", STEPS, imputed_value_floats=[5.0, 6.0, 7.0], replaced_value_float=1.0),
    "imputed_integer": ml("Imputer", i64(1, 2, -1)[None], imputed_value_int64s=[9], replaced_value_int64=-1),
    "one_hot_floats": ml("OneHotEncoder", X * 2, cats_int64s=[-1, 0, 2]),
    "categories_of_strings": ml("CategoryMapper", words("b", "?", "a"), cats_strings=["a", "b"], cats_int64s=[4, 8]),
    "strings_of_categories": ml("CategoryMapper", i64(8, 1), cats_strings=["a", "b"], cats_int64s=[4, 8]),
    "first_label_encoder": ml("LabelEncoder", i64(1, 2), version=1, classes_strings=["a", "b"], default_string="?"),
    "strings_to_floats": ml("LabelEncoder", words("b", "?"), keys_strings=["a", "b"], values_floats=[1.5, 2.5]),
    "vectorised": Case(
        "y = ai.onnx.ml.FeatureVectorizer<inputdimensions=[2, 4]>(x, z)", {"x": X, "z": draw.normal(9, 3)}
    ),
    "distances": Case('y = com.microsoft.CDist<metric="euclidean">(x, z)', {"x": X, "z": draw.normal(4, 3)}),
    "counted_words": Case(
        """y = TfIdfVectorizer<mode="TF", min_gram_length=1, max_gram_length=2, max_skip_count=0, ngram_counts=[0, 2],
        ngram_indexes=[0, 1, 2], pool_strings=["a", "b", "a", "b"]>(x)""",
        {"x": words("a", "b", "c", "a")},
    ),
    "ids_in_any_order": ml(
        "TreeEnsembleRegressor", f32(-1, 0.5, 2)[:, None], expect=[f32(0, 1, 2)[:, None]], **renumbered(chain(2))
    ),
    "cycle": ml("TreeEnsembleRegressor", X, **chain(2) | {"nodes_falsenodeids": [1, 0, 0, 0, 0]}, error="a cycle"),
    "missing_node": ml(
        "TreeEnsembleRegressor", X, **chain(2) | {"target_nodeids": [2, 3, 9]}, error="node 9 of tree 0"
    ),
    "short_list": regressor(changes={"nodes_values": [0.0]}, error=r'"nodes_values": expected \d+ values, got 1'),
    "empty_targets": regressor(n_targets=1 << 24, error="leaves times targets"),
    "few_features": regressor(STEPS[:, :2], error=r"expected at least 3 features, got float32\[40,2\]"),
    "wrong_width": ml("LinearRegressor", X, coefficients=floats(4), error="expected 1 times 3 values, got 4"),
    "strings_are_no_numbers": Case("y = Cast<to=1>(x)", {"x": words("1")}, error="no cast between strings and numbers"),
    "strings_do_not_add": Case("y = Add(x, x)", {"x": words("1")}, error="got string"),
}
test_forms = check_cases(FORMS, ["cpu"])


@pytest.mark.parametrize("trees", [10, 300])
def test_a_tie_goes_to_the_first_class_whatever_the_order_of_adding(tmp_path, trees):
    """Each tree votes by a feature of its own, and half of each row's vote for the second class."""
    x = np.stack([draw.rng.permutation(trees) % 2 for _ in range(50)]).astype(np.float32)
    lists = {
        name.replace("target_", "class_"): value * trees for name, value in chain(1).items() if name != "n_targets"
    }
    lists |= {
        "nodes_treeids": np.arange(trees).repeat(3).tolist(),
        "class_treeids": np.arange(trees).repeat(2).tolist(),
    }
    lists |= {"nodes_featureids": lists["nodes_treeids"]}
    halves = {2: f32(0.5, 0.5), 3: f32(0.5, 0.5, 0)}
    for count, ids, weights in (2, [0, 0], [0.0, 1 / trees]), (3, [0, 1], [1 / trees] * 2):
        votes = {"class_ids": ids * trees, "class_weights": weights * trees}
        case = ml("TreeEnsembleClassifier", x, classlabels_int64s=list(range(count)), **lists | votes)
        case.expect = [np.zeros(50, np.int64), np.tile(halves[count], (50, 1))]
        case.save(tmp_path / str(count))
    for backend in "reference", "cpu":
        assert [outcome.verdict for outcome in kiln_test([tmp_path], backend).values()] == ["ok", "ok"]
