"""With the package's shortcuts through Keras, `fit` trains as it does without them.

Both runs are on the device, as Adam magnifies the last bits of `pow`, in which drivers may differ.
"""

import keras
import numpy as np
import pytest
import tensorflow as tf
from fusion.graphs import CLUSTER, floats, ops_run_by
from keras import layers, optimizers
from parity.running import CPU, DEVICE, placement
from processes import answer, python
from tensorflow.python.data.ops.iterator_ops import OwnedIterator

from tensorflow_opencl._shortcuts.fit import calls, steps, updates

X, Y = floats(12, 1), floats(12, 3, seed=1)


class Counting(layers.Layer):
    traces = 0

    def call(self, x):
        Counting.traces += tf.is_symbolic_tensor(x) and x.graph.name == "one_step_on_data"
        return x


@pytest.fixture
def carried(monkeypatch):
    """The shapes of the variables whose updates became single ops."""
    shapes, add = [], updates._Updates.add

    def noted(self, gradient, variable):
        is_added = add(self, gradient, variable)
        shapes.extend([variable.shape] * is_added)
        return is_added

    monkeypatch.setattr(updates._Updates, "add", noted)
    return shapes


@pytest.fixture
def assert_trains_alike(monkeypatch):
    """Compare all that `train()`, which returns a model, leaves in the model and its history."""

    def state(train):
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        with placement(DEVICE, soft=True):
            model = train()
        variables = model.weights + model.optimizer.variables
        numbered = {f"{i} {variable.path}": variable for i, variable in enumerate(variables)}
        return numbered | model.history.history

    def check(train):
        got = state(train)
        monkeypatch.setattr(steps, "in_use", lambda: False)
        monkeypatch.setattr(calls, "_repeated", lambda step: step)
        wanted = state(train)
        assert list(got) == list(wanted)
        for name, value in wanted.items():
            np.testing.assert_allclose(got[name], value, rtol=1e-4, atol=1e-5, err_msg=name)

    return check


def network():
    """Its first weight is a single row, for which Keras picks other ops."""
    return keras.Sequential([keras.Input((1,)), layers.Dense(5, "tanh"), layers.Dense(3)])


def fitted(optimizer, build=network, x=X, y=Y, batch=5, callbacks=None, **options):
    model = build()
    model.compile(optimizer, **{"loss": "mse", "jit_compile": False} | options)
    model.fit(x, y, batch_size=batch, epochs=2, shuffle=False, verbose=0, callbacks=callbacks)
    return model


def decay():
    return optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)


CARRIED = {
    **{kind.__name__: lambda kind=kind: kind(0.05) for kind in updates._SLOTS},
    "amsgrad": lambda: optimizers.Adam(0.05, amsgrad=True),
    "nesterov": lambda: optimizers.SGD(0.05, momentum=0.9, nesterov=True),
    "centered": lambda: optimizers.RMSprop(0.05, momentum=0.5, centered=True),
    "schedule": lambda: optimizers.Adam(decay()),
    "callable": lambda: optimizers.SGD(lambda: 0.05),
    "clipped": lambda: optimizers.AdamW(0.05, weight_decay=0.1, global_clipnorm=0.1),
    "averaged": lambda: optimizers.Adam(0.05, use_ema=True, ema_overwrite_frequency=2),
    "accumulated": lambda: optimizers.Adam(0.05, gradient_accumulation_steps=2),
    "scaled": lambda: optimizers.LossScaleOptimizer(optimizers.Adam(0.05), 4.0, 2),
    # The first steps overflow, and must change nothing.
    "overflow": lambda: optimizers.LossScaleOptimizer(optimizers.SGD(0.05, 0.9), 2.0**127),
}


class Biased(optimizers.SGD):
    def update_step(self, gradient, variable, learning_rate):
        super().update_step(gradient * len(variable.shape), variable, learning_rate)


LEFT_TO_KERAS = {"Lamb": lambda: optimizers.Lamb(0.05), "subclass": lambda: Biased(0.05)}


@pytest.mark.parametrize("name", CARRIED | LEFT_TO_KERAS)
def test_optimizer(name, assert_trains_alike, carried):
    targets = Y * 30 if name == "overflow" else Y
    assert_trains_alike(lambda: fitted((CARRIED | LEFT_TO_KERAS)[name](), y=targets))
    assert ([5, 3] in carried and [3] in carried) if name in CARRIED else not carried


def test_sparse_gradients_and_other_types_are_left_to_keras(assert_trains_alike, carried):
    def build():
        body = [layers.Embedding(7, 2), layers.Flatten(), layers.Dense(4, dtype="float64")]
        return keras.Sequential([keras.Input((1,), dtype="int32"), *body, layers.Dense(3)])

    assert_trains_alike(lambda: fitted(optimizers.Adam(0.05), build, np.arange(12)[:, None] % 7))
    assert {tuple(shape) for shape in carried} == {(4, 3), (3,)}


def test_several_steps_in_one_call(assert_trains_alike, carried):
    assert_trains_alike(lambda: fitted(optimizers.Adam(0.05), steps_per_execution=2))
    assert carried


def test_an_optimizer_that_was_made_on_the_cpu(assert_trains_alike, carried):
    def train():
        with tf.device(CPU):
            optimizer = optimizers.Adam(0.05)
        return fitted(optimizer)

    assert_trains_alike(train)
    assert not carried


def test_a_callback_may_freeze_layers_and_set_the_rate(assert_trains_alike):
    class Freezing(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            self.model.layers[0].trainable = False
            self.model.optimizer.learning_rate = 0.1 / (epoch + 1)

    assert_trains_alike(lambda: fitted(optimizers.Adam(), callbacks=[Freezing()]))


def test_a_step_of_the_users_own_may_update_some_weights(assert_trains_alike, carried):
    class Partial(keras.Sequential):
        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = self.compute_loss(y=data[1], y_pred=self(data[0]))
            last = self.trainable_weights[2:]
            self.optimizer.apply(tape.gradient(loss, last), last)
            return {"loss": loss}

    def build():
        return Partial([keras.Input((1,)), layers.Dense(5), layers.Dense(3)])

    assert_trains_alike(lambda: fitted(optimizers.Adam(0.05), build))
    assert carried


def test_metrics_and_a_model_that_are_built_late(assert_trains_alike):
    def train():
        metrics = ["accuracy", keras.metrics.F1Score("macro"), keras.metrics.R2Score()]
        unbuilt = lambda: keras.Sequential([layers.Dense(3, kernel_initializer="ones")])  # noqa: E731
        return fitted(optimizers.Adam(0.05), unbuilt, metrics=metrics)

    assert_trains_alike(train)


def test_a_step_is_traced_once(assert_trains_alike):
    def build():
        x = keras.Input((1,))
        hidden = Counting()(layers.Dense(4, "tanh")(x))
        return keras.Model(x, [layers.Dense(3)(hidden), layers.Dense(3)(hidden)])

    def train():
        Counting.traces = 0
        options = {"loss": ["mse", "mae"], "metrics": [["accuracy"], ["mse"]]}
        model = fitted(optimizers.Adam(0.05), build, y=[Y, -Y], batch=4, **options)
        traces.append(Counting.traces)
        return model

    traces = []
    assert_trains_alike(train)
    assert traces == [1, 2]


def test_the_updates_join_the_steps_cluster():
    ops = ops_run_by(lambda: fitted(optimizers.LossScaleOptimizer(optimizers.Adam())))
    assert ops[CLUSTER] and not ops["_OpenCLUpdate"]


def test_the_updates_run_without_the_graph_pass(assert_trains_alike):
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        ops = ops_run_by(lambda: assert_trains_alike(lambda: fitted("adam", batch=4)))
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
    assert ops["_OpenCLUpdate"] == 4


def test_a_function_that_could_be_saved_has_only_tensorflows_ops():
    class Nested(keras.Sequential):
        @tf.function
        def update(self, gradients):
            self.optimizer.apply(gradients, self.trainable_weights)

        def train_step(self, data):
            self.update([tf.ones_like(weight) for weight in self.trainable_weights])
            return {}

    model = fitted("adam", lambda: Nested([keras.Input((1,)), layers.Dense(3)]))
    traces = model.update._list_all_concrete_functions()
    types = {op.type for trace in traces for op in trace.graph.get_operations()}
    assert "AssignSubVariableOp" in types and "_OpenCLUpdate" not in types


@pytest.mark.parametrize("is_known", [True, False])
def test_each_batch_is_read_once(is_known, calls_to):
    optionals = calls_to(OwnedIterator, "get_next_as_optional")
    data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(5)
    data = data if is_known else data.filter(lambda *_: True)
    model = keras.Sequential([keras.Input((1,)), layers.Dense(3, kernel_initializer="zeros")])
    model.compile(optimizers.SGD(0.0), "mse")
    history = model.fit(data, epochs=2, shuffle=False, verbose=0, validation_data=data).history
    np.testing.assert_allclose(history["loss"] + history["val_loss"], np.mean(Y**2), rtol=1e-5)
    assert int(model.optimizer.iterations) == 6 and bool(optionals) != is_known


FIT = """
    import numpy as np
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(np.ones((4, 1)), np.ones((4, 1)), batch_size=2, epochs=2, verbose=0)
    import sys
    answer = "tensorflow_opencl._shortcuts.fit" in sys.modules
"""


@pytest.mark.parametrize("imports", ["keras, tensorflow", "tensorflow, keras"])
def test_either_order_of_imports_has_the_shortcuts_and_logs_no_end_of_data(imports):
    done = python(f"\n    import {imports}{FIT}    assert answer", TF_CPP_MIN_LOG_LEVEL=0)
    assert "OUT_OF_RANGE" not in done.stderr


def test_another_release_of_keras_goes_without_them():
    code = """
    import sys, types
    version = sys.modules["keras.src.version"] = types.ModuleType("version")
    version.__version__, version.version = "3.160.0", None
    import keras"""
    assert answer(code + FIT)[0] is False
