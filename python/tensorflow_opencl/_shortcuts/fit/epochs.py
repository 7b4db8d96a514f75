"""Shortens the pause between two epochs over arrays in memory.

Other data is left alone: it may depend on how often it is started, and may need tuning.
"""

from typing import Any

import tensorflow as tf
from keras.src.backend.tensorflow.trainer import TFEpochIterator
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from tensorflow.python.data.ops.iterator_ops import OwnedIterator

_source = TFEpochIterator._get_iterator
_dataset = ArrayDataAdapter.get_tf_dataset


def install() -> None:
    """Step in where arrays become a dataset, and where an epoch starts to read one."""
    ArrayDataAdapter.get_tf_dataset = _untuned
    TFEpochIterator._get_iterator = _unread_or_new


def _untuned(arrays: Any) -> Any:
    """Go without tf.data's tuner, which has little to tune where a batch is only a gather.

    Its thread can miss an iterator's end, and TensorFlow then waits for it, for up to an epoch.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return _dataset(arrays).with_options(options)


def _unread_or_new(epoch: Any) -> Any:
    """Keras makes an iterator as an epoch ends, and another as the next begins. One will do."""
    is_unread = type(epoch._current_iterator) is OwnedIterator and epoch._steps_seen == 0
    if is_unread and type(epoch.data_adapter) is ArrayDataAdapter:
        return epoch._current_iterator
    return _source(epoch)
