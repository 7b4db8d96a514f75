//! The nodes that one kernel stands for: a lone node, or the members of a cluster.

use std::cell::RefCell;

use kernels::host::Array;
use kernels::ir::{Binary, DType, Graph, Id, Tensor, Unary};
use tf_headers::dtype;
use tf_headers::proto::NodeDef;

use super::{Call, Declaration, Error, Result, Signature, declaration, require};

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// The kernel's input at this position.
    Argument(usize),
    /// A step's output.
    Result { step: usize, output: usize },
}

impl Source {
    /// The value, among a body's arguments and the results of its steps so far.
    fn find<'g>(self, arguments: &[Value<'g>], results: &[Vec<Tensor<'g>>]) -> Result<Value<'g>> {
        let value = match self {
            Self::Argument(position) => arguments.get(position).copied(),
            Self::Result { step, output } => {
                results.get(step).and_then(|step| step.get(output)).copied().map(Value::Tensor)
            }
        };
        value.ok_or_else(|| Error::invalid(format!("a node reads {self:?}, which is missing")))
    }
}

/// One node of a body.
pub(crate) struct Step {
    /// The node.
    pub node: NodeDef,
    pub(super) declaration: &'static Declaration,
    pub(super) signature: Signature,
    inputs: Vec<Source>,
    /// Predicates, and the values that they must have for the node to change variables.
    guards: Vec<(Source, bool)>,
}

impl Step {
    /// The step for `node`, which reads `inputs`.
    pub(crate) fn new(
        node: NodeDef,
        inputs: Vec<Source>,
        guards: Vec<(Source, bool)>,
    ) -> Result<Self> {
        let declaration = declaration(&node.op)
            .ok_or_else(|| Error::invalid(format!("{} has no OPENCL kernel", node.op)))?;
        let signature = Signature::of(&node, declaration.definition()?)?;
        require!(inputs.len() == signature.inputs.len(), "{} has the wrong inputs", node.name);
        Ok(Self { node, declaration, signature, inputs, guards })
    }
}

/// A tensor or a variable, as the input of a node.
#[derive(Clone, Copy)]
pub(crate) enum Value<'g> {
    Tensor(Tensor<'g>),
    /// A position in [`Effects::variables`].
    Variable(usize),
}

/// What nodes change, beside giving outputs.
#[derive(Default)]
pub(crate) struct Effects {
    /// The present value of each variable.
    pub variables: Vec<Id>,
    /// How far a run moves the random counter.
    pub random_blocks: u64,
    /// Whether predicates are read back, so that nodes whose guards fail are left out.
    pub reads_guards: bool,
}

/// What lowering asks of the running kernel.
pub(crate) trait Services {
    /// A tensor's elements. If only the device can compute them, this waits for it.
    fn read_back(&self, tensor: Tensor) -> Result<Array>;
    /// The random key, low counter and high counter, as a vector of uint64.
    fn random_state<'g>(&self, graph: &'g Graph) -> Tensor<'g>;
}

/// Nodes in the order in which they take effect.
pub(crate) struct Body {
    /// The nodes.
    pub steps: Vec<Step>,
    /// The kernel's outputs.
    pub outputs: Vec<Source>,
    /// Whether errors must name the step, because TensorFlow names only the kernel's own node.
    pub is_cluster: bool,
}

impl Body {
    /// The body of a lone node.
    pub(crate) fn lone(node: NodeDef) -> Result<Self> {
        let Signature { inputs, outputs, .. } = Signature::of_registered(&node)?;
        Ok(Self {
            steps: vec![Step::new(
                node,
                (0..inputs.len()).map(Source::Argument).collect(),
                vec![],
            )?],
            outputs: (0..outputs.len()).map(|output| Source::Result { step: 0, output }).collect(),
            is_cluster: false,
        })
    }

    /// Fails unless each value has the type that its reader expects, given the signature of
    /// the node that carries the body. TensorFlow checks that node, but not what it carries.
    pub(crate) fn check_types(&self, carrier: &Signature) -> Result<()> {
        let type_of = |source: &Source| match *source {
            Source::Argument(position) => Some(carrier.inputs.get(position)?.1),
            Source::Result { step, output } => {
                Some(self.steps.get(step)?.signature.outputs.get(output)?.1)
            }
        };
        for Step { node, signature, inputs, guards, .. } in &self.steps {
            let wanted = signature.inputs.iter().map(|input| Some(input.1));
            let fits = inputs.iter().map(type_of).eq(wanted)
                && guards.iter().all(|guard| type_of(&guard.0) == Some(dtype::BOOL));
            require!(fits, "{} has inputs of the wrong types", node.name);
        }
        let fits = self.outputs.iter().map(type_of).eq(carrier.outputs.iter().map(|it| Some(it.1)));
        require!(fits, "a cluster has outputs of the wrong types");
        Ok(())
    }

    /// Adds to `error` the step that it came from, in the form in which Python finds its traceback.
    pub(crate) fn blame(&self, mut error: Error, step: usize) -> Error {
        if let Some(Step { node, .. }) = self.steps.get(step).filter(|_| self.is_cluster) {
            error.0.message += &format!("\n\t [[{{{{node {}}}}}]]", node.name);
        }
        error
    }

    /// Whether some step has a guard.
    pub(crate) fn has_guards(&self) -> bool {
        self.steps.iter().any(|step| !step.guards.is_empty())
    }

    /// Appends every step to `graph`, and returns the outputs.
    pub(crate) fn lower<'g>(
        &'g self,
        graph: &'g Graph,
        arguments: &[Value<'g>],
        effects: &'g RefCell<Effects>,
        services: &'g dyn Services,
    ) -> Result<Vec<Tensor<'g>>> {
        let mut results: Vec<Vec<Tensor>> = Vec::with_capacity(self.steps.len());
        for (position, step) in self.steps.iter().enumerate() {
            graph.set_origin(position);
            let mut guard = None;
            for (predicate, wanted) in &step.guards {
                // A predicate is missing if it was left out itself.
                let holds = match predicate.find(arguments, &results) {
                    Ok(Value::Tensor(predicate)) => {
                        require!(predicate.rank() == 0, "a predicate must be a scalar");
                        if *wanted { predicate } else { predicate.unary(Unary::Not) }
                    }
                    _ => graph.constant(DType::Bool, 0),
                };
                guard = Some(guard.map_or(holds, |others| holds.binary(Binary::And, others)));
            }
            if let Some(holds) = guard.take_if(|_| effects.borrow().reads_guards)
                && services.read_back(holds)?.elements[0] == 0
            {
                results.push(Vec::new());
                continue;
            }
            let inputs = step.inputs.iter().map(|input| input.find(arguments, &results));
            let inputs = inputs.collect::<Result<_>>()?;
            let outputs = RefCell::default();
            let call = Call { graph, step, inputs, guard, effects, services, outputs };
            results.push(lower_step(call).map_err(|error| self.blame(error, position))?);
        }
        let outputs = self.outputs.iter().map(|source| match source.find(arguments, &results)? {
            Value::Tensor(tensor) => Ok(tensor),
            Value::Variable(_) => Err(Error::invalid("a variable cannot be an output")),
        });
        outputs.collect()
    }

    /// Appends every step in the place of `carrier`: on its inputs, and under its guard.
    pub(crate) fn lower_within(&self, carrier: &Call) -> Result<()> {
        let &Call { graph, guard, effects, services, .. } = carrier;
        let mut results = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let is_plain = step.guards.is_empty() && step.node.op != carrier.op();
            require!(is_plain, "{} cannot be within {}", step.node.name, carrier.op());
            let inputs = step.inputs.iter().map(|input| input.find(&carrier.inputs, &results));
            let inputs = inputs.collect::<Result<_>>()?;
            let outputs = RefCell::default();
            let call = Call { graph, step, inputs, guard, effects, services, outputs };
            results.push(lower_step(call)?);
        }
        Ok(())
    }
}

fn lower_step(call: Call<'_>) -> Result<Vec<Tensor<'_>>> {
    call.check_variables()?;
    let lowered = tf_headers::catch_panic(|| {
        (call.step.declaration.lower)(&call).map_err(|Error(error)| error)
    });
    // After its first failure the graph gives stand-ins, so any later error is only a consequence.
    call.graph.check()?;
    lowered?;
    let (set, wanted) = (call.outputs.borrow().len(), call.output_count());
    require!(internal: set == wanted, "{} set {set} of its {wanted} outputs", call.op());
    Ok(call.outputs.into_inner())
}
