"""Shortens the wait for a function's first call, and the host's share of a training step.

No shortcut changes a result beyond rounding. They rest on a reading of TensorFlow's and Keras's
code, so a release that has not been read and tested goes without them.
"""

import wrapt
from tensorflow.python.framework import versions

_KNOWN_TENSORFLOW = ("2.22.",)
_KNOWN_KERAS = ("3.16.",)


def install() -> None:
    """Apply those for TensorFlow now, and those for Keras when it is imported."""
    if versions.VERSION.startswith(_KNOWN_TENSORFLOW):
        from tensorflow_opencl._shortcuts import frames, hashing, passes, tracing

        tracing.install()
        passes.install()
        hashing.install()
        frames.install()
        wrapt.register_post_import_hook(_install_in_keras, "keras.src.backend.tensorflow.trainer")


def _install_in_keras(_trainer: object) -> None:
    from keras.src.version import __version__

    if __version__.startswith(_KNOWN_KERAS):
        from tensorflow_opencl._shortcuts import fit

        fit.install()
