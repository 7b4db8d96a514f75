"""The mean and the variance of a long axis come from one pass, and lose no accuracy by it."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_opencl

SHAPE = (8, 28, 28, 24)


def noise(scale=1.0, offset=0.0):
    return (np.random.default_rng(0).standard_normal(SHAPE) * scale + offset).astype(np.float32)


def with_first(x, value):
    x[0, 0, 0] = value
    return x


DATA = {
    "plain": noise(),
    "far from zero": noise(0.1, 1000),
    "constant": noise(0, 7.3),
    "one outlier": with_first(noise(1e-3), 100),
    "a trend": noise() + np.arange(8, dtype=np.float32)[:, None, None, None] * 1e3,
}
MOMENTS = {"tf": tf.nn.moments, "keras": keras.ops.moments}


@pytest.mark.parametrize("library", MOMENTS)
def test_moments_agree_with_float64(library):
    moments = tf.function(lambda x: MOMENTS[library](x, [0, 1, 2]))
    for name, x in DATA.items():
        mean, variance = moments(x)
        exact = x.astype(np.float64)
        np.testing.assert_allclose(mean, exact.mean((0, 1, 2)), 1e-5, 1e-6, err_msg=name)
        # The rounding of the mean itself adds its square.
        floor = (4e-6 * np.abs(exact.mean())) ** 2
        np.testing.assert_allclose(variance, exact.var((0, 1, 2)), 1e-4, floor, err_msg=name)


@pytest.mark.parametrize("value", [np.inf, np.nan])
@pytest.mark.parametrize("position", [0, 5])
def test_a_number_that_is_not_finite_spoils_only_its_own_channel(value, position):
    x = noise()
    x[0, 0, position, 3] = value
    mean, variance = tf.function(lambda x: tf.nn.moments(x, [0, 1, 2]))(x)
    np.testing.assert_array_equal(mean[3], value)
    np.testing.assert_array_equal(np.isnan(variance), np.arange(SHAPE[-1]) == 3)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [(SHAPE, (0, 1, 2)), ((2, 128, 128, 2, 16), (1, 2, 4))],
    ids=["batch", "group"],
)
def test_moments_take_two_launches(shape, axes):
    x = tf.random.stateless_normal(shape, [1, 2]) + 3
    moments = tf.function(lambda x: tf.nn.moments(x, axes))
    before = tensorflow_opencl.stats()["launches"]
    variance = moments(x)[1].numpy()
    assert tensorflow_opencl.stats()["launches"] - before == 2
    np.testing.assert_allclose(variance, x.numpy().astype(np.float64).var(axes), 1e-5)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16])
def test_moments_of_a_product_agree_with_float64(dtype):
    """On a GPU the product's store takes the sums, in blocks that each have their own shift."""
    weights = tf.eye(SHAPE[-1], 64, dtype=dtype)

    @tf.function
    def moments(x):
        y = tf.nn.conv2d(x, weights[None, None], 1, "SAME")
        return y, *tf.nn.moments(tf.cast(y, tf.float32), [0, 1, 2])

    for name, x in DATA.items():
        y, mean, variance = (it.numpy() for it in moments(tf.cast(x, dtype)))
        exact = y.astype(np.float64).reshape(-1, y.shape[-1])
        np.testing.assert_allclose(mean, exact.mean(0), 1e-5, 1e-6, err_msg=name)
        allowed = 1e-4 * exact.var(0) + (4e-6 * exact.mean(0)) ** 2
        assert (abs(variance - exact.var(0)) <= allowed).all(), name
