"""Calls a step's trace directly while the batches keep their structure, shapes and types.

To find the same trace again, `tf.function` takes about as long as a small model's step runs.
"""

import functools
from typing import Any

import tensorflow as tf
from keras.src.backend.tensorflow.trainer import Trainer
from tensorflow.python.eager.polymorphic_function import polymorphic_function
from tensorflow.python.framework import ops
from tensorflow.python.profiler import trace as profiler
from tensorflow.python.util import traceback_utils


def install() -> None:
    """Step in where a step's `tf.function` is given its batch."""
    wrap = Trainer._autoconvert_optionals
    Trainer._autoconvert_optionals = lambda model, step: wrap(model, _repeated(step))


def _repeated(step: Any) -> Any:
    if not isinstance(step, polymorphic_function.Function):
        return step
    # The last batch's kind, with its trace once it has come twice. Threads replace both at once.
    last: tuple[object, Any] = (None, None)

    @traceback_utils.filter_traceback
    @functools.wraps(step, updated=())
    def repeated(batch: Any) -> Any:
        nonlocal last
        if not _only_the_batch_picks_a_trace(step):
            return step(batch)
        kind, (last_kind, trace) = _kind(batch), last
        if kind != last_kind:
            outputs = step(batch)
            last = kind, None
            return outputs
        if trace is None:
            trace = step.get_concrete_function(batch)
            last = kind, trace
        # Uncounted, these calls would make a few models in a row look like frequent retracing.
        detector = polymorphic_function._frequent_tracing_detector_manager
        detector.called_without_tracing(step._key_for_call_stats)
        return trace._call_flat(tf.nest.flatten(batch), trace.captured_inputs)

    return repeated


def _only_the_batch_picks_a_trace(step: Any) -> bool:
    """Whether `tf.function` would do no more for a call than to look at its arguments."""
    is_watched = step._run_functions_eagerly or profiler.enabled()
    has_context = tf.distribute.has_strategy() or step._function_captures.by_ref_external
    return tf.executing_eagerly() and not (is_watched or has_context)


def _kind(batch: Any) -> object:
    """Return a value that is equal only for batches of plain tensors that share a trace."""
    container = type(batch)
    if container is ops.EagerTensor and batch.dtype.is_numpy_compatible:
        return batch.dtype, batch._shape_tuple()
    if container in (tuple, list):
        return container, [_kind(part) for part in batch]
    if container is dict:
        return container, [(name, _kind(part)) for name, part in batch.items()]
    return object()
