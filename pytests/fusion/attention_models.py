"""Attention as people and libraries write it. Each builder gives a function and its variables."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops
from models import hub

from fusion.graphs import floats

LENGTH = 40
PADDING = np.arange(LENGTH) < np.array([[LENGTH], [25]])
TOKENS = np.random.default_rng(0).integers(1, 50, (2, LENGTH), np.int32)


def layer(attention, **options):
    """A layer that attends from one variable to another."""
    query, value = (tf.Variable(floats(2, LENGTH, 16, seed=seed)) for seed in (1, 2))
    attention.build(query.shape, value.shape)
    variables = [query, value, *attention.trainable_variables]
    return lambda: attention(query * 1, value * 1, **options), variables


def written(attend):
    """A function of queries, keys and values as `[batch, heads, length, width]`."""
    inputs = [tf.Variable(floats(2, 3, LENGTH, 8, seed=seed)) for seed in range(3)]
    return lambda: attend(*inputs), inputs


def as_in_the_tutorial(q, k, v):
    later = 1 - tf.linalg.band_part(tf.ones((LENGTH, LENGTH)), -1, 0)
    hidden = tf.maximum(later, 1 - tf.cast(PADDING[:, None, None, ::-1], tf.float32))
    return tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / tf.sqrt(8.0) + hidden * -1e9) @ v


def capped_with_a_bias(q, k, v):
    scores = 3 * tf.tanh(tf.einsum("bhqd,bhkd->bkhq", q, k) / 3)
    weights = tf.nn.softmax(scores + floats(LENGTH, 3, LENGTH), axis=1)
    return tf.einsum("bkhq,bhkd->bdhq", weights, v)


def by_keras(q, k, v):
    q, k, v = (ops.transpose(x, (0, 2, 1, 3)) for x in (tf.concat([q, -q], 1), k, v))
    return ops.dot_product_attention(q, k, v, is_causal=True)


def backbone(name, **options):
    """Two layers of one of KerasHub's models."""
    model = getattr(hub(), f"{name}Backbone")(vocabulary_size=50, num_layers=2, **options)
    known = {"token_ids": TOKENS, "segment_ids": 0 * TOKENS, "padding_mask": PADDING.astype("i")}
    inputs = {name: tf.constant(known[name]) for name in model.input}
    return lambda: tf.nest.flatten(model(inputs, training=True))[-1], model.trainable_variables


def vision_transformer():
    """It has 37 tokens, which fill no tile."""
    model = hub().ViTBackbone((24, 24, 3), 4, num_layers=2, num_heads=2, hidden_dim=32, mlp_dim=32)
    pictures = tf.constant(floats(2, 24, 24, 3))
    return lambda: model(pictures, training=True), model.trainable_variables


SIZES = {"hidden_dim": 32, "intermediate_dim": 32}
HEADS = SIZES | {"num_heads": 2}
GROUPS = SIZES | {"num_query_heads": 4, "num_key_value_heads": 2}
GEMMA = {"head_dim": 8, "attention_logit_soft_cap": 5, "use_sliding_window_attention": True}

BUILDERS = {
    "causal": lambda: layer(layers.MultiHeadAttention(2, 8), use_causal_mask=True),
    "dropout": lambda: layer(
        layers.MultiHeadAttention(2, 8, 12, dropout=0.25, seed=3),
        attention_mask=PADDING[:, :, None] & PADDING[:, None],
        use_causal_mask=True,
        training=True,
    ),
    "tutorial": lambda: written(as_in_the_tutorial),
    "grouped": lambda: layer(layers.GroupQueryAttention(8, 4, 2), use_causal_mask=True),
    "capped": lambda: written(capped_with_a_bias),
    "dot_product_attention": lambda: written(by_keras),
    "Bert": lambda: backbone("Bert", **HEADS),
    "GPT2": lambda: backbone("GPT2", **HEADS),
    "Llama": lambda: backbone("Llama", **GROUPS),
    "Gemma": lambda: backbone("Gemma", **GROUPS, **GEMMA, sliding_window_size=16),
    "Mistral": lambda: backbone("Mistral", **GROUPS, sliding_window=16),
    "Bloom": lambda: backbone("Bloom", **HEADS),
    "GPTNeoX": lambda: backbone("GPTNeoX", **HEADS),
    "Phi3": lambda: backbone("Phi3", **GROUPS),
    "Qwen3": lambda: backbone("Qwen3", **GROUPS, head_dim=8),
    "Falcon": lambda: backbone("Falcon", **SIZES, num_attention_heads=2),
    "Gemma3": lambda: backbone("Gemma3", **GROUPS, head_dim=8, image_size=None),
    "Mixtral": lambda: backbone("Mixtral", **GROUPS, num_experts=4),
    "ESM": lambda: backbone("ESM", **HEADS, dropout=0),
    "OPT": lambda: backbone("OPT", **HEADS),
    "ViT": vision_transformer,
}


def step(name, policy="float32"):
    """A function that gives a model's output and gradients. Its weights are the same each time."""
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(policy)
    forward, variables = BUILDERS[name]()
    keras.config.set_dtype_policy("float32")
    rng = np.random.default_rng(0)
    for variable in variables:
        variable.assign(rng.normal(0, 0.3, tuple(variable.shape)).astype(np.float32))

    @tf.function
    def run():
        with tf.GradientTape() as tape:
            y = tf.cast(forward(), tf.float32)
        gradients = tape.gradient(y, variables, tf.cos(y))
        return [y, *(tf.convert_to_tensor(it) for it in gradients if it is not None)]

    return run
