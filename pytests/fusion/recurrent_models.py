"""Loops as users write them. As a script, it prints the results and launches of the named ones."""

import json
import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

import tensorflow_opencl

STEPS = 40


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) * 0.3


class NormalizedCell(layers.Layer):
    """A minimal gated unit with a normalized state."""

    state_size = 12

    def build(self, shape):
        self.kernel = self.add_weight(shape=(shape[-1] + self.state_size, 2 * self.state_size))

    def call(self, x, states):
        gate, new = ops.split(ops.concatenate([x, states[0]], 1) @ self.kernel, 2, 1)
        state = states[0] + ops.sigmoid(gate) * (ops.tanh(new) - states[0])
        state *= ops.rsqrt(ops.mean(ops.square(state), 1, keepdims=True) + 0.1)
        return state, [state]


def training(make, batch=4, is_masked=False):
    def build():
        tokens = keras.Input((STEPS,), dtype="int32")
        model = keras.Model(tokens, make()(layers.Embedding(9, 8, mask_zero=is_masked)(tokens)))
        text = np.random.default_rng(0).integers(0, 9, (batch, STEPS), np.int32)

        def step():
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.sin(model(text, training=True)))
            return loss, tape.gradient(loss, model.trainable_variables[1:])

        return step

    return build


def scan():
    x, weights = tf.constant(normal(STEPS, 2, 8)), tf.Variable(normal(8, 8))
    return lambda: tf.scan(lambda state, row: tf.tanh(state @ weights + row), x)


def ctc():
    logits = tf.Variable(normal(2, STEPS, 5))
    return lambda: ops.ctc_loss([[1, 2, 2], [3, 4, 1]], logits + 0, [3, 2], [STEPS, STEPS - 7])


MODELS = {
    "lstm": training(lambda: layers.LSTM(8)),
    "masked bidirectional": training(lambda: layers.Bidirectional(layers.GRU(8)), is_masked=True),
    "recurrent dropout": training(lambda: layers.GRU(8, recurrent_dropout=0.3, seed=1)),
    "own cell": training(lambda: layers.RNN(NormalizedCell())),
    "scan": scan,
    "ctc": ctc,
    # On a GPU, its weights are too large for each work-group to read them all.
    "wide lstm": training(lambda: layers.LSTM(256), batch=64),
    # Its products are generated only where the weights can stay in local memory.
    "large gru": training(lambda: layers.GRU(768), batch=64),
}


def run(name, times=1):
    keras.utils.set_random_seed(0)
    step = tf.function(MODELS[name]())
    before = tensorflow_opencl.stats()["launches"]
    results = [step() for _ in range(times)]
    launches = (tensorflow_opencl.stats()["launches"] - before) / times
    flat = [np.concatenate([np.ravel(x) for x in tf.nest.flatten(it)]) for it in results]
    assert all(np.array_equal(flat[0], other) for other in flat[1:])
    return flat[0].tolist(), launches


if __name__ == "__main__":
    tf.config.experimental.enable_tensor_float_32_execution(False)
    print(json.dumps({name: run(name, int(sys.argv[1])) for name in sys.argv[2:]}))
