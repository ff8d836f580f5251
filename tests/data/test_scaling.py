import numpy as np
import pytest
import scipy.sparse as sp
import torch

from gpn_dgl import FeatureScaling, GpnError
from gpn_dgl.data.features import as_array, dense
from gpn_dgl.data.scaling import suggested_scaling

X = np.array([[1, -3, 5], [0, 0, 5], [3e38, 3e38, 0], [0, 0, 0]], np.float32)


@pytest.mark.parametrize("form", [np.array, sp.csr_matrix, torch.tensor])
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("row", [[1 / 9, -3 / 9, 5 / 9], [0, 0, 1], [0.5, 0.5, 0], [0, 0, 0]]),
        ("binary-row", [[1 / 3, 1 / 3, 1 / 3], [0, 0, 1], [0.5, 0.5, 0], [0, 0, 0]]),
        ("standard", np.array([[1, -1, 0], [-1, 1, 0], [3**0.5 * 1e15] * 2 + [-5], [-1, 1, -5]]) / 3**0.5),
        ("none", [[1, -3, 5], [0, 0, 5], [1e15, 1e15, 0], [0, 0, 0]]),
    ],
)
def test_each_kind_fitted_on_two_training_rows(form, kind, expected):
    features = form(X)
    for rows in (np.array([0, 1]), torch.tensor([True, True, False, False])):
        scaled = FeatureScaling.fit(kind, features, rows)(features)
        np.testing.assert_allclose(dense(scaled), expected, rtol=1e-6)
        assert scaled.dtype == np.float32
    np.testing.assert_array_equal(dense(as_array(features)), X)


@pytest.mark.parametrize("kind", ["rows", "auto", "standard"])
def test_an_unknown_or_unfitted_scaling_is_refused(kind):
    with pytest.raises(GpnError, match=f"scaling '{kind}'"):
        FeatureScaling(kind)


def test_word_counts_are_scaled_by_row_and_measurements_by_column():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.4, (50, 100))
    assert suggested_scaling(counts) == suggested_scaling(sp.csr_matrix(counts)) == "row"
    assert suggested_scaling(rng.random((50, 100))) == suggested_scaling(-counts) == "standard"
    assert suggested_scaling(counts[:, :3]) == "standard"  # a row's size is most of what three columns say
