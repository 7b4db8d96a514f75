"""Shortcuts through Keras's `fit` and `evaluate`. None changes what a step computes."""

from keras.src.utils import traceback_utils

from tensorflow_opencl._shortcuts import frames
from tensorflow_opencl._shortcuts.fit import batches, building, calls, epochs, steps, updates


def install() -> None:
    """Apply every shortcut. Keras is in the middle of its import."""
    steps.install()
    building.install()
    updates.install()
    batches.install()
    calls.install()
    epochs.install()
    frames.hide_from(traceback_utils)
