"""Gathers, scatters and segments."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy.testing import assert_array_equal

from . import agree, case, edges, fails, integers, normal, parity_test, sweep, uniform, variable

X, ROWS, PAIRS = normal(5, 6, 7), integers(0, 5, 2, 4), integers(0, 5, 40, 2)
NONE, IDS, SMALL = np.zeros(0, np.int32), [0, 0, 2, 2, 5], uniform(1, 3, 5, 7)
SHAPES = array_shapes(min_dims=0, max_dims=4, min_side=1, max_side=3)
OUT_OF_RANGE = [-1, 3, 2**31 - 1, -(2**31)]

MOVES = [
    sweep("Gather", X, ROWS),
    sweep("GatherV2", X, ROWS, 1),
    case("GatherV2", edges(16), 5, 0),
    case("GatherV2", X, integers(0, 7, 5, 3), -1, batch_dims=1),
    case("GatherV2", X, integers(0, 7, 5, 6), 2, batch_dims=2),
    case("GatherV2", normal(70_001, 2), integers(0, 70_001, 70_003), 0),
    case("GatherV2", X, NONE, 1),
    fails("GatherV2", X, ROWS, 3),
    fails("GatherV2", X, ROWS, 1, batch_dims=1),
    fails("GatherV2", normal(), 0, 0),
    sweep("GatherNd", X, PAIRS).but(gradient=False),
    case("GatherNd", X, PAIRS),
    case("GatherNd", X, [4, 5, 6]).but(gradient=False),
    case("GatherNd", X, np.zeros((2, 0), np.int32)).but(gradient=False),
    case("GatherNd", X, [[1, 6], [2, 2]], bad_indices_policy="IGNORE").but(gradient=False),
    fails("GatherNd", X, [[0, 0, 0, 0]]),
    fails("GatherNd", X, [[9]], bad_indices_policy="ERROR"),
    fails("GatherNd", normal(0, 2), [[0]]),
    sweep("ResourceGather", variable(X), ROWS),
    case("ResourceGather", variable(X), integers(0, 6, 5, 2), batch_dims=1),
    sweep("ResourceGatherNd", variable(X), PAIRS),
    sweep("DynamicStitch", [[[3, 0]], 1, [2, 0]], [normal(1, 2, 7), normal(7), normal(2, 7)]),
    sweep("ParallelDynamicStitch", [[3, 0], [2, 1]], [normal(2, 7), normal(2, 7)]),
    case("DynamicStitch", [NONE], [normal(0, 3)]),
    fails("DynamicStitch", [[0, 1]], [normal(3)]),
    fails("DynamicStitch", [[0], [1]], [normal(1, 2), normal(1, 3)]),
    fails("DynamicStitch", [[0, -1]], [normal(2)]),
    sweep("DynamicPartition", X, integers(0, 3, 5, 6), num_partitions=4),
    case("DynamicPartition", normal(3), 1, num_partitions=2),
    case("DynamicPartition", normal(0, 3), NONE, num_partitions=2),
    fails("DynamicPartition", normal(2), [0, 2], num_partitions=2),
    sweep("Where", integers(0, 2, 5, 6, 7), T="bool"),
    case("Where", edges(), T="float32"),
    case("Where", integers(0, 2, 70_001), T="bool"),
    case("Where", np.zeros((2, 3), bool)),
    case("Where", np.zeros((0, 3), bool)),
    sweep("TensorScatterUpdate", X, PAIRS, normal(40, 7)).but(gradient=False),
    case("TensorScatterUpdate", X, [[3], [1]], normal(2, 6, 7)),
    sweep("ResourceScatterNdUpdate", variable(X), PAIRS, normal(40, 7)),
    case("ResourceScatterNdUpdate", variable(X), [3], normal(1, 6, 7)),
    sweep("ResourceScatterUpdate", variable(X), ROWS, normal(2, 4, 6, 7)),
    case("ResourceScatterUpdate", variable(X), 3, 1),
    sweep("InplaceUpdate", X, [-1, 7], normal(2, 6, 7)),
]
SUMS = [
    sweep("ScatterNd", PAIRS, normal(40, 7), [5, 6, 7]),
    case("ScatterNd", integers(0, 3, 70_001, 1), integers(0, 9, 70_001), [3]),
    case("ScatterNd", np.zeros((0, 1), np.int32), normal(0, 2), [3, 2]),
    case("ScatterNd", [[1, 3], [1, 1]], [4, 5], [3, 2], bad_indices_policy="IGNORE").but(
        gradient=False
    ),
    fails("ScatterNd", PAIRS, normal(40, 6), [5, 6, 7]),
    fails("ScatterNd", [[0]], [1], [0]),
    case("ScatterNd", [[2, 1]], [4], [3, 2], bad_indices_policy="ERROR"),
    fails("ScatterNd", [[2, 2]], [4], [3, 2], bad_indices_policy="ERROR"),
    fails("ScatterNd", [[2, 1]], [4], [3, 2], bad_indices_policy="SHRUG"),
    *(
        sweep(f"TensorScatter{name}", X, PAIRS, normal(40, 7))
        for name in ["Add", "Sub", "Min", "Max"]
    ),
    fails("TensorScatterAdd", X, PAIRS, normal(39, 7)),
    *(
        sweep(f"ResourceScatterNd{name}", variable(X), PAIRS, normal(40, 7))
        for name in ["Add", "Sub", "Min", "Max"]
    ),
    *(
        sweep(f"ResourceScatter{name}", variable(X), ROWS, uniform(1, 3, 2, 4, 6, 7))
        for name in ["Add", "Sub", "Mul", "Div", "Min", "Max"]
    ),
    case("ResourceScatterAdd", variable(X), ROWS, 2),
    fails("ResourceScatterAdd", variable(X), ROWS, normal(3, 6, 7)),
    sweep("InplaceAdd", X, [-1, 4, 7], normal(3, 6, 7)),
    sweep("InplaceSub", X, [-1, 4, 7], normal(3, 6, 7)),
    fails("InplaceAdd", X, [0], normal(2, 6, 7)),
    *(
        # An empty segment's extreme is the limit of its own type.
        sweep(f"UnsortedSegment{name}", SMALL, [4, 0, -1, 4, 2], 6).but(native=name[0] == "M")
        for name in ["Sum", "Prod", "Min", "Max"]
    ),
    case("UnsortedSegmentSum", normal(32, 64, 130), integers(0, 900, 32, 64), 1000),
    case("UnsortedSegmentSum", normal(3), 1, 2),
    case("UnsortedSegmentSum", normal(0, 3), NONE, 2),
    case("UnsortedSegmentMax", [-np.inf, np.inf, 1], [0, 1, 1], 3).but(gradient=False),
    fails("UnsortedSegmentSum", X, [0, 1], 2),
    fails("UnsortedSegmentSum", X, IDS, -1),
    *(sweep(f"Segment{name}", SMALL, IDS) for name in ["Sum", "Mean", "Prod", "Min", "Max"]),
    case("SegmentMin", [np.inf, 2], [0, 2]).but(gradient=False),
    case("SegmentMax", normal(0, 3), NONE).but(gradient=False),
    fails("SegmentSum", X, [0, 0, 2, 1, 2]),
    fails("SegmentSum", X, [-1, 0, 0, 0, 0]),
    fails("SegmentSum", X, [0, 0]),
    *(
        each
        for op in ["SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"]
        for each in [
            sweep(op, SMALL, [4, 1, 1, 0, 1], IDS),
            sweep(f"{op}WithNumSegments", SMALL, [4, 1, 1, 0, 1], IDS, 8),
            sweep(f"{op}Grad", normal(6, 7), [4, 1, 1, 0, 1], IDS, 5),
        ]
    ),
    fails("SparseSegmentSum", SMALL, [5], [0]),
    fails("SparseSegmentSum", SMALL, [1, 2], [0]),
    fails("SparseSegmentSumWithNumSegments", SMALL, [1], [2], 2),
]
CASES = [*(each.but(exact=True) for each in MOVES), *SUMS]
test_parity = parity_test(CASES)


@settings(max_examples=200)
@given(SHAPES, SHAPES, st.integers(-4, 3), st.integers(-2, 2))
def test_any_gather(shape, tail, axis, batch_dims):
    indices = integers(0, min(shape, default=1), *shape[: max(batch_dims, 0)], *tail[:2])
    agree(case("GatherV2", normal(*shape), indices, axis, batch_dims=batch_dims, Tparams="int32"))


@settings(max_examples=200)
@given(SHAPES, array_shapes(max_dims=2, min_side=0, max_side=3), st.integers(1, 3))
def test_any_nd_indices(shape, outer, depth):
    x, updates = normal(*shape), normal(*outer, *shape[depth:])
    indices = integers(0, min(shape, default=1), *outer, depth)
    agree(case("GatherNd", x, indices, Tparams="int32"))
    agree(case("TensorScatterAdd", x, indices, updates, T="int32"))
    agree(case("ScatterNd", indices, updates, shape, T="int32"))


@pytest.mark.parametrize(
    "indices", [np.int32(OUT_OF_RANGE), np.int64([-1, 3, 2**32, -(2**63)])], ids=["32", "64"]
)
def test_an_index_out_of_range_touches_nothing(strict, indices):
    x, pairs = tf.ones([3, 3]), np.stack([np.ones_like(indices), indices], axis=1)
    assert_array_equal(tf.gather(x, indices), np.zeros((4, 3)))
    assert_array_equal(tf.gather(x, indices, axis=1), np.zeros((3, 4)))
    assert_array_equal(tf.gather_nd(x, pairs), np.zeros(4))
    assert_array_equal(tf.tensor_scatter_nd_add(x, pairs, tf.ones([4])), x)
    assert_array_equal(tf.math.unsorted_segment_sum(tf.ones([4]), indices, 3), np.zeros(3))
    held = tf.Variable(x)
    held.scatter_update(tf.IndexedSlices(tf.zeros([4, 3]), indices))
    assert_array_equal(held, x)


def test_a_length_out_of_range_is_clamped(strict):
    x = tf.constant([[1.0, 2, 3], [4, 5, 6]])
    assert_array_equal(tf.reverse_sequence(x, [9, -1], seq_axis=1), [[3, 2, 1], [4, 5, 6]])


def test_a_scatter_gives_the_same_bits_on_every_run(strict):
    rng = np.random.default_rng(0)
    rows = tf.constant(rng.standard_normal((50_000, 8), np.float32))
    ids = tf.constant(rng.integers(0, 5, 50_000))
    runs = {tf.math.unsorted_segment_sum(rows, ids, 5).numpy().tobytes() for _ in range(5)}
    assert len(runs) == 1


def test_a_function_can_ask_for_its_indices_to_be_checked(strict):
    @tf.function
    def pick(x, at):
        return tf.gather_nd(x * 2, at, bad_indices_policy="ERROR") + 1

    x = tf.constant([1.0, 2.0])
    assert_array_equal(pick(x, tf.constant([[1]])), [5])
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not index into"):
        pick(x, tf.constant([[2]]))


@pytest.mark.usefixtures("strict")
def test_a_vector_of_indices_updates_every_row_of_a_variable():
    rows = tf.Variable(tf.zeros([3, 2]))
    rows.scatter_nd_add([2, 0], [[1.0, 2.0], [3.0, 4.0]])
    assert rows.numpy().tolist() == [[3, 4], [0, 0], [1, 2]]
