//! What an op's function works with: the node's inputs, attributes and outputs.

use std::cell::RefCell;

use kernels::host::{Array, Number};
use kernels::ir::{DType, Graph, Tensor};
use tf_headers::proto::NodeDef;

use super::attribute::Attribute;
use super::{Effects, Error, Result, Services, Step, Value, attribute, require, types};

/// One node while it is lowered.
pub(crate) struct Call<'g> {
    /// The graph that the node's values go into.
    pub graph: &'g Graph,
    pub(super) step: &'g Step,
    pub(super) inputs: Vec<Value<'g>>,
    /// Where this is false, variables keep their values.
    pub(super) guard: Option<Tensor<'g>>,
    pub(super) effects: &'g RefCell<Effects>,
    pub(super) services: &'g dyn Services,
    pub(super) outputs: RefCell<Vec<Tensor<'g>>>,
}

/// Names an input: by its position with lists flattened, or as in the op's definition.
pub(crate) trait Input: Copy {
    fn position(self, call: &Call) -> usize;
}

impl Input for usize {
    fn position(self, _: &Call) -> usize {
        self
    }
}

impl Input for &str {
    fn position(self, call: &Call) -> usize {
        call.positions(self).next().unwrap_or_else(|| panic!("{} has no input {self}", call.op()))
    }
}

/// The axis that `axis` names in a tensor of this rank. A negative one counts from the end.
pub(crate) fn axis(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    require!((-rank..rank).contains(&axis), "axis {axis} is not in the range [-{rank}, {rank})");
    Ok(axis.rem_euclid(rank) as usize)
}

impl<'g> Call<'g> {
    /// The name of the op.
    pub(crate) fn op(&self) -> &'static str {
        self.step.declaration.name
    }

    /// The node.
    pub(crate) fn node(&self) -> &'g NodeDef {
        &self.step.node
    }

    /// An attribute, as `bool`, `i64`, `usize`, `f32`, `&str`, `DType`, `&[i64]`, `Vec<usize>`,
    /// `&[f32]` or `&TensorShapeProto`. A negative number is an error where it cannot be held.
    pub(crate) fn attr<T: Attribute<'g>>(&self, name: &str) -> Result<T> {
        attribute(&self.step.node, self.step.signature.definition, name)
    }

    /// Whether the op's definition has this attribute.
    pub(crate) fn has_attr(&self, name: &str) -> bool {
        self.step.signature.definition.attr.iter().any(|attr| attr.name == name)
    }

    /// The number of inputs, with lists flattened.
    pub(crate) fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// The positions of the inputs that make up the argument `name`.
    pub(crate) fn positions(&self, name: &str) -> impl Iterator<Item = usize> {
        let inputs = self.step.signature.inputs.iter().enumerate();
        inputs.filter(move |(_, input)| input.0.name == name).map(|(position, _)| position)
    }

    /// An input in its own type. A variable gives its present value.
    pub(crate) fn raw(&self, input: impl Input) -> Tensor<'g> {
        match self.inputs[input.position(self)] {
            Value::Tensor(tensor) => tensor,
            Value::Variable(number) => self.graph.tensor(self.effects.borrow().variables[number]),
        }
    }

    /// An input in the type that it is computed in: a 16-bit float becomes float32.
    pub(crate) fn input(&self, input: impl Input) -> Tensor<'g> {
        self.raw(input).computed()
    }

    /// The first `N` inputs, as [`Self::input`] gives them.
    pub(crate) fn inputs<const N: usize>(&self) -> [Tensor<'g>; N] {
        std::array::from_fn(|position| self.input(position))
    }

    /// The members of a list, in their own type.
    pub(crate) fn list(&self, name: &str) -> Vec<Tensor<'g>> {
        self.positions(name).map(|position| self.raw(position)).collect()
    }

    /// The elements of an input that the declaration names as `host`. A plan is made for each
    /// value, so use the tensor itself where the value does not decide a shape.
    pub(crate) fn numbers(&self, input: impl Input) -> Result<Vec<Number>> {
        let position = input.position(self);
        let argument = self.step.signature.inputs[position].0;
        require!(
            internal: self.step.declaration.is_host(argument),
            "{} does not declare {} as a host argument", self.op(), argument.name
        );
        Ok(self.services.read_back(self.raw(position))?.numbers().collect())
    }

    /// The elements of a host input, as integers.
    pub(crate) fn ints(&self, input: impl Input) -> Result<Vec<i64>> {
        Ok(self.numbers(input)?.into_iter().map(Number::to_i64).collect())
    }

    /// The one element of a host input.
    pub(crate) fn int(&self, input: impl Input) -> Result<i64> {
        let (name, shape) = (self.name(input), self.raw(input).shape());
        require!(self.raw(input).size() == 1, "{name} must be a scalar, but has shape {shape:?}");
        Ok(self.ints(input)?[0])
    }

    /// A host input that is a scalar or a vector, and has no negative element.
    pub(crate) fn sizes(&self, input: impl Input) -> Result<Vec<usize>> {
        let (name, shape) = (self.name(input), self.raw(input).shape());
        require!(shape.len() <= 1, "{name} must be a vector, but has shape {shape:?}");
        let sizes = self.ints(input)?;
        require!(sizes.iter().all(|&size| size >= 0), "{name} must not be negative: {sizes:?}");
        Ok(sizes.into_iter().map(|size| size as usize).collect())
    }

    /// The name of an input, for messages.
    pub(crate) fn name(&self, input: impl Input) -> &'static str {
        &self.step.signature.inputs[input.position(self)].0.name
    }

    /// Computes a tensor now and waits for it. The op must be declared as `reads_back`.
    pub(crate) fn read_back(&self, tensor: Tensor) -> Result<Array> {
        let declared = self.step.declaration.may_read_back(&self.step.node);
        require!(internal: declared, "{} does not declare that it reads back", self.op());
        self.services.read_back(tensor)
    }

    /// The Philox key and counter of a stateful op with the attributes `seed` and `seed2`. Each
    /// run moves the counter on by `blocks`.
    pub(crate) fn random_state(&self, blocks: u64) -> (Tensor<'g>, [Tensor<'g>; 2]) {
        self.effects.borrow_mut().random_blocks = blocks;
        let state = self.services.random_state(self.graph);
        (state.at(0, 0), [state.at(0, 1), state.at(0, 2)])
    }

    /// The number of outputs, with lists flattened.
    pub(crate) fn output_count(&self) -> usize {
        self.step.signature.outputs.len()
    }

    /// The type of an output.
    pub(crate) fn output_dtype(&self, position: usize) -> Result<DType> {
        let dtype = self.step.signature.outputs.get(position).and_then(|out| types::to_ir(out.1));
        dtype.ok_or_else(|| Error::internal(format!("{} has no output {position}", self.op())))
    }

    /// Sets the next output, converted to its type.
    pub(crate) fn output(&self, value: Tensor<'g>) -> Result<()> {
        let dtype = self.output_dtype(self.outputs.borrow().len())?;
        self.outputs.borrow_mut().push(value.cast(dtype));
        Ok(self.graph.check()?)
    }

    /// Sets the next outputs.
    pub(crate) fn outputs(&self, values: impl IntoIterator<Item = Tensor<'g>>) -> Result<()> {
        values.into_iter().try_for_each(|value| self.output(value))
    }

    /// Gives a variable a new value of the same shape, converted to the variable's type.
    pub(crate) fn assign(&self, variable: impl Input, value: Tensor<'g>) -> Result<()> {
        let Value::Variable(number) = self.inputs[variable.position(self)] else {
            return Err(Error::internal(format!("{} is not a variable", self.name(variable))));
        };
        self.graph.check()?;
        let (old, new) = (self.raw(variable), value.shape());
        let shape = old.shape();
        require!(shape == new, "cannot update a variable of shape {shape:?} with shape {new:?}");
        let value = value.cast(old.dtype());
        let value = self.guard.map_or(value, |guard| guard.select(value, old));
        self.effects.borrow_mut().variables[number] = value.id();
        Ok(())
    }

    /// Fails unless each variable has the op's main type.
    pub(super) fn check_variables(&self) -> Result<()> {
        for (position, input) in self.inputs.iter().enumerate() {
            if let (Value::Variable(_), Some(main)) =
                (input, self.step.declaration.main_attribute())
            {
                let (found, wanted) = (self.raw(position).dtype(), self.attr::<DType>(main)?);
                require!(found == wanted, "expected a variable of type {wanted}, but got {found}");
            }
        }
        Ok(())
    }
}
