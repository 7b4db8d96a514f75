"""Traces a Keras optimizer's update once, and repeats it for each variable as a single op.

The updates are more than half of a training step's nodes, and differ only in their inputs. The op
carries the traced nodes to the plugin's compiler, so TensorFlow neither traces nor optimizes them.
"""

from typing import Any, NamedTuple

from keras.src import optimizers
from keras.src.backend.tensorflow.optimizer import TFOptimizer
from tensorflow.core.framework import graph_pb2
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.framework import auto_control_deps_utils, dtypes, func_graph, ops
from tensorflow.python.ops.control_flow_v2_func_graphs import CondBranchFuncGraph

from tensorflow_opencl._library import DEVICE_TYPE
from tensorflow_opencl._shortcuts.fit import steps

# The optimizers whose `update_step` treats all variables alike, with the lists that it indexes.
_SLOTS = {
    optimizers.Adadelta: ("_accumulated_grads", "_accumulated_delta_vars"),
    optimizers.Adagrad: ("_accumulators",),
    optimizers.Adam: ("_momentums", "_velocities", "_velocity_hats"),
    optimizers.AdamW: ("_momentums", "_velocities", "_velocity_hats"),
    optimizers.Adamax: ("_m", "_u"),
    optimizers.Ftrl: ("_accumulators", "_linears"),
    optimizers.Lion: ("_momentums",),
    optimizers.Nadam: ("_momentums", "_velocities"),
    optimizers.RMSprop: ("_velocities", "_momentums", "_average_gradients"),
    optimizers.SGD: ("momentums",),
}

# These fit any shape. Keras picks others for a few shapes, such as `BiasAdd` for a single row.
_ELEMENTWISE = {
    *("Placeholder", "Cast", "ReadVariableOp"),
    *("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"),
    *("AddV2", "Sub", "Mul", "RealDiv", "FloorDiv", "Pow", "Maximum", "Minimum"),
    *("Neg", "Abs", "Sign", "Square", "Sqrt"),
}

_update_each = TFOptimizer._distributed_tf_update_step


def install() -> None:
    """Step in where an optimizer updates its variables."""
    TFOptimizer._distributed_tf_update_step = _update


def _update(optimizer: Any, strategy: Any, pairs: Any, learning_rate: Any) -> None:
    is_known = type(optimizer) in _SLOTS and "update_step" not in vars(optimizer)
    if is_known and _in_step_graph():
        updates = _Updates(optimizer, learning_rate)
        pairs = [pair for pair in pairs if not updates.add(*pair)]
    _update_each(optimizer, strategy, pairs, learning_rate)


def _in_step_graph() -> bool:
    """Whether ops go into a step's own graph. Any other might be saved, and run without us."""
    graph, trace = ops.get_default_graph(), steps.current.get()
    while isinstance(graph, CondBranchFuncGraph):
        graph = graph.outer_graph
    return trace is not None and graph is trace.graph


class _Template(NamedTuple):
    """One variable's update, in the form of plugin/src/ops/update.rs."""

    # Each is a tensor that all updates read, or a position among a variable's own tensors.
    inputs: list[Any]
    attributes: dict[str, Any]


class _Updates:
    """The updates of one call of an optimizer, in the graph that is being traced."""

    def __init__(self, optimizer: Any, learning_rate: Any) -> None:
        self._optimizer, self._learning_rate = optimizer, learning_rate
        self._template: _Template | None = None

    def add(self, gradient: Any, variable: Any) -> bool:
        """Add the op that updates `variable`, or return False and leave the update to Keras."""
        is_dense = ops.is_symbolic_tensor(gradient)
        if not (is_dense and variable.shape.is_compatible_with(gradient.shape)):
            return False
        is_on_device = f":{DEVICE_TYPE}:" in variable.device
        if not (is_on_device and gradient.dtype == variable.dtype == dtypes.float32):
            return False
        own = [gradient, variable.handle, *(slot.handle for slot in self._slots(variable))]
        self._template = self._template or self._trace(gradient, variable, own)
        if self._template is None:
            return False
        inputs = [own[x] if isinstance(x, int) else x for x in self._template.inputs]
        if len({x.device for x in inputs if x.dtype == dtypes.resource}) > 1:
            return False
        graph = ops.get_default_graph()
        graph.create_op("_OpenCLUpdate", inputs, name="update", attrs=self._template.attributes)
        return True

    def _slots(self, variable: Any) -> list[Any]:
        index = self._optimizer._get_variable_index(variable)
        lists = (getattr(self._optimizer, name, None) for name in _SLOTS[type(self._optimizer)])
        return [slots[index] for slots in lists if slots and slots[index] is not None]

    def _trace(self, gradient: Any, variable: Any, own: list[Any]) -> _Template | None:
        graph = func_graph.FuncGraph("update")
        with graph.as_default():
            self._optimizer.update_step(gradient, variable, self._learning_rate)
        captures = [pair for pair in graph.captures if pair[1].op.type == "Placeholder"]
        handles = [pair for pair in captures if pair[0].dtype == dtypes.resource]
        floats = [pair for pair in captures if pair[0].dtype == dtypes.float32]
        is_general = all(map(_fits_any_shape, graph.get_operations()))
        if not is_general or len(handles) + len(floats) < len(captures):
            return None
        outer, inner = zip(*handles, *floats, strict=True)
        positions = {id(tensor): position for position, tensor in enumerate(own)}
        shared = [i for i in range(len(handles)) if id(outer[i]) not in positions]
        attributes = {
            "N": AttrValue(i=len(handles)),
            "M": AttrValue(i=len(floats)),
            "body": AttrValue(s=_body(graph, inner)),
            auto_control_deps_utils.READ_ONLY_RESOURCE_INPUTS_ATTR: AttrValue(list={"i": shared}),
        }
        return _Template([positions.get(id(x), x) for x in outer], attributes)


def _fits_any_shape(op: Any) -> bool:
    return bool(op.outputs[0].shape.rank == 0) if op.type == "Const" else op.type in _ELEMENTWISE


def _body(graph: Any, inputs: tuple[Any, ...]) -> bytes:
    """Return the nodes of `graph` in the form of plugin/src/cluster.rs."""
    names = {tensor.name: f"$inputs:{position}" for position, tensor in enumerate(inputs)}
    body = graph_pb2.GraphDef()
    body.node.add(name="$inputs")
    for op in graph.get_operations():
        if op.type != "Placeholder":
            reads = [names.get(x.name, x.name) for x in op.inputs]
            body.node.add(name=op.name, op=op.type, input=reads, attr=op.node_def.attr)
    body.node.add(name="$outputs")
    serialized: bytes = body.SerializeToString(deterministic=True)
    return serialized
