"""Spares each call of a `tf.function` from hashing all of its variables again.

For a model with hundreds of variables that takes over a millisecond, in which the device may idle.
"""

from typing import Any

from tensorflow.core.function.polymorphism.function_type import FunctionType

_hash = FunctionType.__hash__


def install() -> None:
    """Step in where a function's type, which never changes, is hashed."""
    FunctionType.__hash__ = _kept_hash


def _kept_hash(function_type: Any) -> int:
    fields = vars(function_type)
    if "_kept_hash" not in fields:
        fields["_kept_hash"] = _hash(function_type)
    kept: int = fields["_kept_hash"]
    return kept
