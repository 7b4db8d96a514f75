"""A trace with the package's shortcuts gives TensorFlow's own graph, and its own errors."""

import re
import traceback

import keras
import numpy as np
import pytest
import tensorflow as tf
from fusion.graphs import CLUSTER, floats, ops_run_by
from fusion.test_random_graphs import WIDTH, random_function
from processes import python
from tensorflow.python.eager import context
from tensorflow.python.framework import auto_control_deps, op_def_library, ops

from tensorflow_opencl._shortcuts import hashing, passes, tracing

NUMBERED = re.compile(rb"(pyfunc_|CustomGradient-)?\d+")


def nodes(function, *specs):
    """The nodes of `function`'s graph, less what is numbered anew in each trace."""
    graph = tf.function(function, autograph=False).get_concrete_function(*specs).graph
    places = {op: place for place, op in enumerate(graph.get_operations())}

    def describe(op):
        attributes = op.node_def.attr.items()
        return (
            "" if op.name.isdigit() else op.name,
            op.type,
            op.device,
            [(places[x.op], x.value_index) for x in op.inputs],
            sorted(places[before] for before in op.control_inputs),
            {
                name: value.SerializeToString(deterministic=True)
                for name, value in attributes
                if not value.HasField("func") and not NUMBERED.fullmatch(value.s)
            },
        )

    return [describe(op) for op in places]


@pytest.fixture
def assert_same_graph(monkeypatch):
    def check(function, *specs):
        ours = nodes(function, *specs)
        monkeypatch.setattr(op_def_library, "_apply_op_helper", tracing._apply_op)
        monkeypatch.setattr(ops, "_create_graph_constant", tracing._create_constant)
        monkeypatch.setattr(auto_control_deps, "_get_resource_inputs", tracing._resource_inputs)
        assert ours == nodes(function, *specs)

    return check


@pytest.mark.parametrize("seed", range(8))
def test_random_functions(seed, assert_same_graph):
    v, w = (tf.Variable(floats(WIDTH)) for _ in range(2))
    rows = tf.TensorSpec([None, WIDTH])
    assert_same_graph(lambda x, y: random_function(seed)(x, y, v, w), rows, rows)


def test_a_training_step(assert_same_graph):
    blocks = [keras.layers.Conv2D(4, 3), keras.layers.BatchNormalization(), keras.layers.ReLU()] * 2
    head = [keras.layers.Reshape((-1, 4)), keras.layers.GRU(3), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((8, 8, 4)), *blocks, *head])
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_weights)
    specs = tf.TensorSpec([None, 8, 8, 4]), tf.TensorSpec([None, 2])
    assert_same_graph(lambda x, y: model.train_step((x, y)), *specs)


def test_values_that_python_holds_equal(assert_same_graph):
    values = [0, 0.0, -0.0, False, 1, 1.0, True, 2**40, [0], [0.0], [[0]], [], "a", b"a", ["a"]]
    values += [np.zeros(shape, dtype) for shape in ([2], [1, 2]) for dtype in ("i4", "f4", ">f4")]

    def function(x):
        for value in values * 2:
            tf.constant(value), tf.raw_ops.Identity(input=value), tf.constant(value, name="named")
        for number in [0, 0.0, -0.0, 1, 1.0] * 2:
            tf.raw_ops.Mul(x=x, y=number), tf.raw_ops.Mul(x=tf.cast(x, tf.half), y=number)
            tf.raw_ops.LeakyRelu(features=x, alpha=number), tf.constant(number, tf.float64, [2])

    assert_same_graph(function, tf.TensorSpec([2]))


def test_scopes_apply_to_each_op_and_stay_with_it(assert_same_graph):
    variable, captured = tf.Variable(1.0), tf.ones([500])

    def function(x):
        graph = x.graph
        scopes = [
            lambda: tf.device("/CPU:0"),
            lambda: tf.name_scope("scope"),
            lambda: tf.control_dependencies([x]),
            lambda: ops.colocate_with(x),
            lambda: graph.gradient_override_map({"Mul": "AddV2"}),
            lambda: graph.container("box"),
        ]

        def work(kind):
            tf.raw_ops.Mul(x=x, y=kind), tf.raw_ops.Mul(x=variable, y=captured)
            tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[kind]), variable.assign_add(x)

        for kind, scope in enumerate(scopes):
            for _ in range(2):
                with scope():
                    work(kind)
                work(kind)

    assert_same_graph(function, tf.TensorSpec([]))


def test_tensorflow_checks_one_op_of_a_kind(calls_to):
    checks = calls_to(tracing, "_apply_op")
    made = nodes(lambda x: [x * 2 for _ in range(9)], tf.TensorSpec([]))
    checked = [op_type for op_type, *_ in checks]
    assert [node[1] for node in made].count("Mul") == 9 and checked.count("Mul") == 1


def test_constants_are_shared_only_where_nothing_could_tell():
    @tf.function(autograph=False)
    def function(x):
        tracing.share_constants(x.graph)
        first = tf.constant([1, 2])
        assert tf.constant([1, 2]) is first and tf.constant([2, 1]) is not first
        assert tf.constant(1.0) is not tf.constant(1.0)
        assert tf.constant(1, tf.int64) is not tf.constant(1, tf.int64)
        for scope in tf.control_dependencies([x]), tf.device("/CPU:0"), ops.colocate_with(x):
            with scope:
                scoped = tf.constant([1, 2]), tf.constant(7)
            assert scoped[0] is not first and tf.constant(7) is not scoped[1]
        return first

    assert function(tf.ones([])).numpy().tolist() == [1, 2]


def test_a_call_does_not_hash_the_functions_variables_again(calls_to):
    variables = [tf.Variable(1.0) for _ in range(50)]
    total = tf.function(lambda: tf.add_n(variables))
    assert [float(total()), float(total())] == [50, 50]
    hashed = calls_to(tf.TensorSpec, "__hash__")
    assert float(total()) == 50
    assert not hashed and total.experimental_get_tracing_count() == 1
    kind = total.get_concrete_function().function_type
    wanted, computed = hashing._hash(kind), calls_to(hashing, "_hash")
    assert [hash(kind) for _ in range(3)] == [wanted] * 3 and len(computed) <= 1


def add_twice(x, y):
    return x + x + y


def fit_wrong_targets():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    model.compile("adam", "mse")
    model.fit(floats(4, 3), floats(4, 5), verbose=0)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: tf.function(add_twice)(tf.ones([2]), tf.ones([3])),
        lambda: tf.function(add_twice, [tf.TensorSpec([None])] * 2)(tf.ones([2]), tf.ones([3])),
        fit_wrong_targets,
    ],
)
def test_a_users_mistake_shows_none_of_our_frames(mistake):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="shapes") as caught:
        mistake()
    text = "".join(traceback.format_exception(caught.value))
    assert __file__ in text and "tensorflow_opencl/_" not in text


def long_function(variable):
    @tf.function(autograph=False)
    def function(x):
        for _ in range(passes._LONG // 2):
            x = x + variable
        return x

    return function


@pytest.mark.parametrize(("device", "is_spared"), [("/OPENCL:0", True), ("/CPU:0", False)])
def test_a_long_function_is_spared_passes_only_on_the_device(
    device, is_spared, monkeypatch, calls_to
):
    monkeypatch.setattr(passes, "_LONG", 40)
    spared = calls_to(passes, "_fewer")
    with tf.device(device):
        function, x = long_function(tf.Variable([1.0, 2.0])), tf.zeros([2])
        ops_run = ops_run_by(lambda: function(x))
        options = context.context().function_call_options
        assert function(x).numpy().tolist() == [20, 40]
        assert context.context().function_call_options is options
    assert bool(spared) == is_spared == (ops_run == {CLUSTER: 1})


def test_sparing_passes_logs_no_conflict():
    code = """
        import tensorflow as tf
        from tensorflow_opencl._shortcuts import passes
        passes._LONG = 1
        v = tf.Variable([1.0])
        assert tf.function(lambda: v * 2 + v + 1)() == 4
    """
    assert "config" not in python(code, TF_CPP_MIN_LOG_LEVEL=0).stderr
