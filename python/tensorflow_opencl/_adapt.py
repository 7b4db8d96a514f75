"""Adapts TensorFlow's Python side. The plugin calls this, if it has a device, when it is loaded."""

import atexit
import os

from tensorflow.python.eager import context
from tensorflow.python.framework import device

from tensorflow_opencl import _placement, _shortcuts, _xla
from tensorflow_opencl._library import ask


def install() -> None:
    """Apply every adaptation. TensorFlow is in the middle of its import."""
    # A driver that is still compiling or running a kernel may crash as the process ends.
    atexit.register(ask, "drain")
    os.register_at_fork(after_in_child=_default_to_cpu)
    _xla.install()
    _placement.install()
    _shortcuts.install()


def _default_to_cpu() -> None:
    """Keep a forked child's ops, such as a data loader's, off the device that it cannot use."""
    cpu = device.DeviceSpec(job="localhost", replica=0, task=0, device_type="CPU", device_index=0)
    context.context()._set_device(cpu.to_string(), cpu)
