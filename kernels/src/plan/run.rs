//! Building a draft's programs, and running the result.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;
use runtime::{Address, Arg, Device, Kernel};
use rustc_hash::FxHashMap;

use super::reuse::{self, Life};
use super::{Argument, Buffer, BufferId, Draft, HostBytes, Launch, Step};
use crate::{Error, Result};

/// A plan with fewer steps is over before another thread has woken up to take them.
const FEWEST_DEFERRED_STEPS: usize = 16;

/// The caller's side of a run: its tensors and its allocator.
pub trait Memory {
    /// The caller's error type.
    type Error: From<Error>;
    /// Keeps a temporary buffer allocated until it is dropped.
    type Allocation;

    /// The address of the device input in `slot`.
    fn input(&self, slot: usize) -> Address;
    /// The contents of the host input in `slot`.
    fn host_input(&self, slot: usize) -> &[u8];
    /// Allocates an output. It is called at most once for each.
    fn output(&mut self, number: usize) -> std::result::Result<Address, Self::Error>;
    /// Allocates a temporary buffer. It may be reused as soon as it is dropped, in queue order.
    fn allocate(
        &mut self,
        bytes: usize,
    ) -> std::result::Result<(Address, Self::Allocation), Self::Error>;
    /// What a profile calls the work with this [`Draft::origin`].
    fn label(&self, _origin: usize) -> String {
        String::new()
    }
    /// Called when the last step that uses an output is in the queue, and so many are yet to come.
    fn finished(
        &mut self,
        _number: usize,
        _steps_left: usize,
    ) -> std::result::Result<(), Self::Error> {
        Ok(())
    }
    /// Adds to `error` that it happened in the work with this [`Draft::origin`].
    fn blame(&self, error: Self::Error, _origin: usize) -> Self::Error {
        error
    }
}

/// A step, with its kernel and the buffers whose lives start and end at it.
struct Stage {
    step: Step,
    origin: usize,
    kernel: Option<Arc<Kernel>>,
    parts: usize,
    first_uses: Vec<BufferId>,
    last_uses: Vec<BufferId>,
}

/// Built kernels and their arguments, ready to run.
pub struct Plan {
    device: &'static Device,
    buffers: Vec<Buffer>,
    /// For each buffer, the one whose memory it is in.
    homes: Vec<usize>,
    stages: Vec<Stage>,
    /// Whether the driver has accepted every step once.
    has_run: AtomicBool,
}

impl Draft {
    /// Builds the programs, side by side.
    pub fn build(self) -> Result<Plan> {
        let device = self.target.device;
        let mut programs = FxHashMap::default();
        let numbers: Vec<usize> = (self.launches())
            .map(|(launch, _)| {
                let next = programs.len();
                *programs.entry((launch.source.as_str(), launch.name)).or_insert(next)
            })
            .collect();
        let build = |(&(source, name), &number): (&(&str, &str), &usize)| {
            Ok((number, device.kernel(source, name)?))
        };
        let kernels: FxHashMap<usize, Arc<Kernel>> = if programs.len() > 2 {
            programs.par_iter().map(build).collect::<Result<_>>()?
        } else {
            programs.iter().map(build).collect::<Result<_>>()?
        };

        let mut numbers = numbers.into_iter();
        let mut lives: Vec<Option<Life>> = vec![None; self.buffers.len()];
        let mut stages = Vec::with_capacity(self.steps.len());
        for (position, (mut step, origin)) in self.steps.into_iter().enumerate() {
            for BufferId(id) in step.buffers() {
                lives[id].get_or_insert((position, position)).1 = position;
            }
            let mut kernel = None;
            if let Step::Launch(launch) = &mut step {
                launch.source = String::new();
                kernel = numbers.next().map(|number| kernels[&number].clone());
            }
            let parts = self.parts.get(&position).copied().unwrap_or(1);
            stages.push(Stage {
                step,
                origin,
                kernel,
                parts,
                first_uses: vec![],
                last_uses: vec![],
            });
        }
        let homes = reuse::share(&self.buffers, &mut lives);
        for (id, life) in lives.into_iter().enumerate() {
            if let Some((first, last)) = life {
                stages[first].first_uses.push(BufferId(id));
                stages[last].last_uses.push(BufferId(id));
            }
        }
        Ok(Plan { device, buffers: self.buffers, homes, stages, has_run: AtomicBool::new(false) })
    }
}

impl HostBytes {
    fn resolve<'a>(&'a self, memory: &'a impl Memory) -> Cow<'a, [u8]> {
        let mut bytes = Cow::from(&self.fixed);
        for patch in &self.patches {
            let source = &memory.host_input(patch.slot)[patch.bytes.clone()];
            if self.fixed.is_empty() {
                return source.into();
            }
            bytes.to_mut()[patch.at..][..source.len()].copy_from_slice(source);
        }
        bytes
    }
}

impl Plan {
    /// If a kernel cannot run work-groups as large as planned, the size that it can run.
    pub fn exceeded_group_limit(&self) -> Option<usize> {
        let exceeded = self.stages.iter().filter_map(|stage| match (&stage.step, &stage.kernel) {
            (Step::Launch(launch), Some(kernel)) => Some(kernel.max_group_size())
                .filter(|&limit| limit < launch.group_size.iter().product()),
            _ => None,
        });
        exceeded.min()
    }

    /// Puts the plan's work on the device's queue. A long plan that has run before is
    /// [deferred](Device::defer): only a first run can say which step the driver has refused.
    pub fn run<M: Memory>(&self, memory: &mut M) -> std::result::Result<(), M::Error> {
        let deferred =
            self.stages.len() >= FEWEST_DEFERRED_STEPS && self.has_run.load(Ordering::Relaxed);
        let mut addresses = vec![Address(0); self.buffers.len()];
        let mut held: Vec<Option<M::Allocation>> = self.buffers.iter().map(|_| None).collect();
        for (stage, steps_left) in self.stages.iter().zip((0..self.stages.len()).rev()) {
            for &BufferId(id) in &stage.first_uses {
                let address = match self.buffers[id] {
                    Buffer::Input(slot) => Ok(memory.input(slot)),
                    Buffer::Output(number) => memory.output(number),
                    Buffer::Temporary(bytes) => memory.allocate(bytes).map(|(address, hold)| {
                        held[id] = Some(hold);
                        address
                    }),
                };
                addresses[id] = address.map_err(|error| memory.blame(error, stage.origin))?;
            }
            self.enqueue(stage, &addresses, memory, deferred)
                .map_err(|error| memory.blame(error.into(), stage.origin))?;
            for &BufferId(id) in &stage.last_uses {
                held[id] = None;
                if let Buffer::Output(number) = self.buffers[id] {
                    memory.finished(number, steps_left)?;
                }
            }
        }
        self.has_run.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn enqueue(
        &self,
        stage: &Stage,
        addresses: &[Address],
        memory: &impl Memory,
        deferred: bool,
    ) -> Result<()> {
        let address = |buffer: &BufferId| addresses[self.homes[buffer.0]];
        match (&stage.step, &stage.kernel) {
            (Step::Launch(launch), Some(kernel)) => {
                let bind = |argument: &Argument| match argument {
                    Argument::Buffer(buffer) => Bound::Memory(address(buffer)),
                    Argument::NoBuffer => Bound::Memory(Address(0)),
                    Argument::Value(bytes) => Bound::Value(bytes.resolve(memory).into_owned()),
                };
                let bound: Vec<Bound> = launch.arguments.iter().map(bind).collect();
                let (kernel, parts) = (Arc::clone(kernel), stage.parts);
                let Launch { groups, group_size, .. } = *launch;
                runtime::label_launches(|| memory.label(stage.origin));
                self.submit(deferred, move |device| {
                    let arguments: Vec<Arg> = bound.iter().map(Bound::as_arg).collect();
                    device.launch_in_parts(&kernel, &arguments, groups, group_size, parts)
                })
            }
            (Step::Launch(launch), None) => {
                Err(Error::Internal(format!("kernel {} was not built", launch.name)))
            }
            (Step::Upload { to, bytes }, _) => {
                Ok(self.device.upload(address(to), &bytes.resolve(memory))?)
            }
            (&Step::Copy { to, from, bytes }, _) => {
                let (to, from) = (address(&to), address(&from));
                self.submit(deferred, move |device| device.copy(to, from, bytes as u64))
            }
        }
    }

    fn submit(
        &self,
        deferred: bool,
        command: impl FnOnce(&Device) -> runtime::Result<()> + Send + 'static,
    ) -> Result<()> {
        Ok(if deferred { self.device.defer(command) } else { command(self.device) }?)
    }
}

/// An argument of one run's launch.
enum Bound {
    Memory(Address),
    Value(Vec<u8>),
}

impl Bound {
    fn as_arg(&self) -> Arg<'_> {
        match self {
            Self::Memory(address) => Arg::Memory(*address),
            Self::Value(bytes) => Arg::Value(bytes),
        }
    }
}
