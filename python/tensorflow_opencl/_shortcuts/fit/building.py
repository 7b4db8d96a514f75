"""Has a model's step traced once, and not twice.

TensorFlow traces a function again if the first trace creates variables, and Keras creates those of
the optimizer and the metrics there. Here they are made outside the trace, as Keras itself does on
its other back ends and under a distribution strategy.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from keras.src import backend
from keras.src.backend.tensorflow.trainer import Trainer
from keras.src.trainers.compile_utils import CompileLoss, CompileMetrics
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context

from tensorflow_opencl._shortcuts.fit import steps

_train_step = Trainer.train_step


def install() -> None:
    """Step in where a training step starts, and where losses and metrics are built."""
    Trainer.train_step = _built_first
    CompileLoss.build = _built_outside(CompileLoss.build)
    CompileMetrics.build = _built_outside(CompileMetrics.build)


def _in_known_step() -> bool:
    """Whether the step is Keras's: a user's own may use an optimizer or a metric in any way."""
    trace = steps.current.get()
    return trace is not None and trace.function in (Trainer.train_step, Trainer.test_step)


@functools.wraps(_train_step)
def _built_first(model: Any, data: Any) -> Any:
    # This cannot wait until the update, because loss scaling asks whether it has been done.
    if _in_known_step() and _can_build_optimizer(model):
        optimizer = model.optimizer
        with (
            _outside_the_trace(),
            _bare_ops(),
            backend.name_scope(optimizer.name, caller=optimizer),
        ):
            optimizer.build(model.trainable_weights)
        optimizer.built = True
    return _train_step(model, data)


def _can_build_optimizer(model: Any) -> bool:
    is_wanted = model.optimizer is not None and not model.optimizer.built
    has_all_weights = all(layer.built for layer in model._flatten_layers())
    return is_wanted and has_all_weights and bool(model.trainable_weights)


def _built_outside(build: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(build)
    def outside(*args: Any, **kwargs: Any) -> None:
        with _outside_the_trace() if _in_known_step() else contextlib.nullcontext():
            build(*args, **kwargs)

    return outside


@contextlib.contextmanager
def _outside_the_trace() -> Iterator[None]:
    def create(create_next: Callable[..., Any], **options: Any) -> Any:
        return create_next(**options | {"experimental_enable_variable_lifting": False})

    with tf.variable_creator_scope(create), tf.init_scope():
        yield


@contextlib.contextmanager
def _bare_ops() -> Iterator[None]:
    """Keep TensorFlow from building a function around the op that makes each variable."""
    handle = context.context()._handle
    pywrap_tfe.TFE_ContextSetRunEagerOpAsFunction(handle, False)
    try:
        yield
    finally:
        pywrap_tfe.TFE_ContextSetRunEagerOpAsFunction(handle, True)
