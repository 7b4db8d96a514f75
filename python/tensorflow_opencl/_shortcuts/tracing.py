"""Spares a trace from checking and encoding the same kind of op again and again.

A training step has thousands of ops, of a hundred or so kinds. TensorFlow makes the first of each
kind, and the others reuse its attributes. Unless `share_constants` is called, the graph is the one
that TensorFlow would have made.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from tensorflow.python.eager import context
from tensorflow.python.framework import (
    auto_control_deps,
    dtypes,
    op_callbacks,
    op_def_library,
    op_def_registry,
    ops,
)
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

_Key = tuple[Any, ...]

_TENSORS = (ops.SymbolicTensor, ops.EagerTensor, ResourceVariable)
_ATOMS = (type(None), bool, int, dtypes.DType)
_HANDLES = (dtypes.resource, dtypes.variant)
# A longer text, list or array is data, which seldom comes twice.
_LONGEST = 32

_apply_op = op_def_library._apply_op_helper
_create_constant = ops._create_graph_constant
_resource_inputs = auto_control_deps._get_resource_inputs


class _Kind(NamedTuple):
    """What all ops with equal attributes and types of inputs have in common."""

    definition: Any
    attributes: dict[str, Any]
    input_types: list[Any]
    output_structure: list[int | None]

    @classmethod
    def of(cls, op: Any, output_structure: list[int | None]) -> "_Kind":
        definition, values = op.op_def, op.node_def.attr
        attributes = {attribute.name: values[attribute.name] for attribute in definition.attr}
        return cls(definition, attributes, [x.dtype for x in op.inputs], output_structure)

    def create(self, graph: Any, inputs: list[Any], name: str | None) -> Any:
        return graph._create_op_internal(
            self.definition.name, inputs, name=name, attrs=self.attributes, op_def=self.definition
        )


def install() -> None:
    """Step in where ops and constants are made, and where their order is worked out."""
    op_def_library._apply_op_helper = _op
    ops._create_graph_constant = _constant
    auto_control_deps._get_resource_inputs = _resources


def share_constants(graph: Any) -> None:
    """Give `graph` one node for each small int32 constant: shapes and axes are a fifth of a step.

    Such a constant has no gradient and is in host memory, so only its name could tell.
    """
    graph._shared_constants = {}


def _kinds(graph: Any) -> dict[_Key, _Kind] | None:
    """Return the kinds of op in `graph`, unless it is no function or someone watches its ops."""
    is_traced = graph.building_function and not context.executing_eagerly()
    if not is_traced or op_callbacks.should_invoke_op_callbacks():
        return None
    if not hasattr(graph, "_op_kinds"):
        graph._op_kinds = {}
    kinds: dict[_Key, _Kind] = graph._op_kinds
    return kinds


def _literal(value: Any) -> _Key | None:
    """Return a key that tells apart what Python holds equal, such as 0, 0.0, -0.0 and False."""
    kind = type(value)
    if kind in _ATOMS or (kind in (str, bytes) and len(value) <= _LONGEST):
        return kind, value
    if kind in (list, tuple) and len(value) <= _LONGEST:
        parts = tuple(map(_literal, value))
        return None if None in parts else (list, parts)
    if kind is float:
        return kind, np.float64(value).tobytes()
    if kind is np.ndarray and value.size <= _LONGEST and value.dtype.kind in "biuf":
        return value.dtype.str, value.shape, value.tobytes()
    return None


@functools.cache
def _input_names(op_type: str) -> tuple[str, ...]:
    """Return an op's inputs; none if one is a list or a reference, or a scope sets an attribute."""
    definition = op_def_registry.get(op_type)
    if definition is None or any(attribute.name == "container" for attribute in definition.attr):
        return ()
    if any(arg.number_attr or arg.type_list_attr or arg.is_ref for arg in definition.input_arg):
        return ()
    return tuple(arg.name for arg in definition.input_arg)


def _key(op_type: str, keywords: dict[str, Any]) -> _Key | None:
    """Return all that decides an op's attributes and the types of its inputs."""
    inputs = _input_names(op_type)
    if not inputs or not all(map(keywords.__contains__, inputs)):
        return None
    parts = [
        (value.dtype.name,) if type(value) in _TENSORS and word in inputs else _literal(value)
        for word, value in keywords.items()
    ]
    return None if None in parts else (op_type, *keywords, *parts)


def _op(op_type_name: str, name: str | None = None, **keywords: Any) -> Any:
    graph = ops.get_default_graph()
    kinds, key = _kinds(graph), _key(op_type_name, keywords)
    if kinds is None or key is None:
        return _apply_op(op_type_name, name, **keywords)
    kind = kinds.get(key)
    if kind is None:
        structure, _, op, _ = made = _apply_op(op_type_name, name, **keywords)
        if op.type == op_type_name:
            kinds[key] = _Kind.of(op, structure)
        return made
    with graph.name_scope(name or op_type_name) as scope:
        inputs = zip(_input_names(op_type_name), kind.input_types, strict=True)
        op = kind.create(
            graph, [_tensor(keywords[word], dtype, word) for word, dtype in inputs], scope
        )
    return kind.output_structure, kind.definition.is_stateful, op, op.outputs


def _tensor(value: Any, dtype: Any, name: str) -> Any:
    return value if type(value) is ops.SymbolicTensor else ops.convert_to_tensor(value, dtype, name)


def _constant(
    value: Any, dtype: Any, shape: Any, name: str | None, verify_shape: bool, allow_broadcast: bool
) -> Any:
    graph = ops.get_default_graph()
    kinds, key = _kinds(graph), _literal((value, dtype, shape, verify_shape, allow_broadcast))
    if kinds is None or key is None:
        return _create_constant(value, dtype, shape, name, verify_shape, allow_broadcast)
    shared = _shared_constants(graph)
    if key in shared:
        return shared[key]
    if key in kinds:
        constant = kinds[key].create(graph, [], name).outputs[0]
    else:
        constant = _create_constant(value, dtype, shape, name, verify_shape, allow_broadcast)
        kinds[key] = _Kind.of(constant.op, [None])
    if constant.dtype == dtypes.int32:
        shared[key] = constant
    return constant


def _shared_constants(graph: Any) -> dict[_Key, Any]:
    """Return the constants that may be used here. One made under a scope carries that scope."""
    scopes = (
        graph._control_dependencies_stack,
        graph._colocation_stack,
        graph._device_function_stack,
    )
    is_scoped = any(map(len, scopes)) or graph._control_flow_context
    return {} if is_scoped else getattr(graph, "_shared_constants", {})


def _resources(op: Any) -> Any:
    """Return the variables and other resources that `op` reads or writes."""
    is_pure = not op._is_stateful and not any(x.dtype in _HANDLES for x in op.inputs)
    return () if is_pure else _resource_inputs(op)
