"""Keeps the package's frames out of tracebacks, where a user's own mistake would look like ours.

`tf.debugging.disable_traceback_filtering()` and its twin in Keras show them again, except in the
stack that says where a failed node was made.
"""

import os
from typing import Any

from tensorflow.python.eager.polymorphic_function.atomic_function import InterpolateRuntimeError
from tensorflow.python.util import traceback_utils

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def install() -> None:
    """Step in where TensorFlow prints a traceback, and where a failed node was made."""
    hide_from(traceback_utils)
    InterpolateRuntimeError.DENY_LIST_PHRASES.append(_PACKAGE)


def hide_from(frame_filter: Any) -> None:
    """Add the package to what TensorFlow's or Keras's module `traceback_utils` leaves out."""
    frame_filter._EXCLUDED_PATHS += (_PACKAGE,)
