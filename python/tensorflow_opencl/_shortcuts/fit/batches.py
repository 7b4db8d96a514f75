"""Fetches a step's batch with one op, where Keras takes three, if the data's length is known.

Keras goes through an optional value so that TensorFlow logs nothing when the data runs out.
"""

from typing import Any

import tensorflow as tf
from keras.src.backend.tensorflow.trainer import TFEpochIterator, Trainer
from tensorflow.python.data.ops.iterator_ops import OwnedIterator
from tensorflow.python.eager import context
from tensorflow.python.ops import gen_dataset_ops

_next_step = TFEpochIterator.__next__


def install() -> None:
    """Step in where an epoch hands out its iterator, and where a step reads from it."""
    TFEpochIterator.__next__ = _marked_step
    make = Trainer._make_function
    Trainer._make_function = lambda model, step: _fed(make(model, step))


def _marked_step(epoch: Any) -> Any:
    step = _next_step(epoch)
    iterator = step[-1]
    if type(iterator) is OwnedIterator and not hasattr(iterator, "_is_read_directly"):
        has_known_length = epoch.data_adapter.num_batches is not None
        iterator._is_read_directly = has_known_length and epoch.steps_per_execution == 1
    return step


def _fed(run: Any) -> Any:
    def fed(iterator: Any) -> Any:
        is_direct = getattr(iterator, "_is_read_directly", False) and tf.executing_eagerly()
        return run([_read(iterator)] if is_direct else iterator)

    return fed


def _read(iterator: Any) -> Any:
    """Return the next batch. For a tuple of tensors, `next` spends longer packing than fetching."""
    spec = iterator.element_spec
    is_flat = type(spec) is tuple and all(type(part) is tf.TensorSpec for part in spec)
    if not is_flat or context.is_async():
        return next(iterator)
    types, shapes = iterator._flat_output_types, iterator._flat_output_shapes
    return tuple(gen_dataset_ops.iterator_get_next(iterator._iterator_resource, types, shapes))
