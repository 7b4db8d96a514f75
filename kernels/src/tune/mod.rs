//! Choices that are made by running kernels: whether to use matrix units, and which method.

mod admission;
mod barrier;
mod memo;
mod probe;
mod race;
mod rates;
mod samples;
mod shuffle;
mod spills;
mod trial;

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use barrier::has_grid_barrier;
pub use probe::hardware;
pub use race::fastest;
use runtime::settings;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
pub(crate) use shuffle::shuffle;
pub use trial::{Owned, Trial};

use crate::ir::{Graph, Id, Op};
use crate::plan::Target;
use crate::templates::contraction::{Hardware, KernelConfig, Method, Work};
use crate::templates::{Epilogue, attention};
use crate::{Error, Result};

/// How much timing `TF_OPENCL_AUTOTUNE` allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effort {
    Off,
    Brief,
    /// As brief, on a GPU where the cost model's ranking is less sure.
    Wide,
    Full,
}

impl Effort {
    fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("full") {
            return Some(Self::Full);
        }
        settings::parse_switch(text).map(|on| if on { Self::Brief } else { Self::Off })
    }

    /// What the setting allows on `target`.
    fn of(target: &Target) -> Self {
        static SETTING: LazyLock<Option<Effort>> =
            LazyLock::new(|| settings::read("TF_OPENCL_AUTOTUNE", "1, 0 or full", Effort::parse));
        let on_a_gpu = !target.is_cpu() && target.kind == target.info().kind;
        match SETTING.unwrap_or(Self::Brief) {
            _ if !on_a_gpu || target.deterministic => Self::Off,
            Self::Brief if !target.info().architecture.is_modelled => Self::Wide,
            effort => effort,
        }
    }

    /// A process stops timing once that has taken this long, or has built this many programs.
    fn budget(self) -> (Duration, u64) {
        match self {
            Self::Off => (Duration::ZERO, 0),
            Self::Brief => (Duration::from_secs(6), 8),
            Self::Wide => (Duration::from_secs(10), 24),
            Self::Full => (Duration::MAX, u64::MAX),
        }
    }

    /// The `methods` that are worth timing, from the cost model's first choice down.
    fn rivals(self, methods: &[(Method, f64)]) -> Vec<Method> {
        let (most, margin, least_cycles) = match self {
            Self::Off => (1, 1.0, 0.0),
            Self::Brief => (3, 1.1, 1e5),
            Self::Wide => (5, 1.4, 1e5),
            Self::Full => (8, 1.5, 2e4),
        };
        let best = methods[0].1;
        let close = methods.iter().take_while(|(_, cycles)| *cycles <= margin * best);
        close.take(if best < least_cycles { 1 } else { most }).map(|(method, _)| *method).collect()
    }
}

/// Work of fewer cycles is not worth the trial of a cooperative kernel.
const LEAST_CYCLES_FOR_A_TRIAL: f64 = 3e4;

/// The methods for `work`, without the cooperative kernels that would be rivals but may not be used.
fn admitted(
    target: &Target,
    hardware: &Hardware,
    work: &Work,
    effort: Effort,
) -> Vec<(Method, f64)> {
    let mut methods = work.methods(hardware);
    let is_cooperative = |method: &Method| matches!(method.kernel, KernelConfig::Cooperative(_));
    let is_worth_it = |(method, cycles): &(Method, f64)| {
        is_cooperative(method) || *cycles >= LEAST_CYCLES_FOR_A_TRIAL
    };
    if effort == Effort::Off || !methods.iter().all(is_worth_it) {
        methods.retain(|(method, _)| !is_cooperative(method));
    }
    let is_barred = |method: &Method| {
        is_cooperative(method) && !admission::admits(target, hardware, work, method.kernel)
    };
    while let Some(barred) = effort.rivals(&methods).into_iter().find(is_barred) {
        methods.retain(|(method, _)| method.kernel != barred.kernel);
    }
    methods
}

/// A choice is kept even if it was not timed, so that the next process builds nothing new.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Choice {
    method: Method,
    timed: bool,
}

#[derive(Default)]
struct Tuner {
    time_spent: Duration,
    programs_built: u64,
    choices: FxHashMap<String, Choice>,
}

impl Tuner {
    fn choose(&mut self, target: &Target, work: &Work, effort: Effort) -> Method {
        let mut hardware = hardware(target);
        if effort != Effort::Off {
            hardware.rates = rates::rates(target);
        }
        let methods = admitted(target, &hardware, work, effort);
        let rivals = effort.rivals(&methods);
        if rivals.len() == 1 {
            return rivals[0];
        }
        let operands = work.operands.map(|operand| (operand.dtype, operand.aligned));
        let (name, version) = (&target.info().name, env!("CARGO_PKG_VERSION"));
        let topic = format!("{version} {name} {hardware:?} {:?} {operands:?}", work.contraction);
        let stored = || serde_json::from_slice(&target.device.recall(&topic)?).ok();
        let known = (self.choices.get(&topic).copied().or_else(stored))
            .filter(|choice| choice.timed || effort != Effort::Full)
            .filter(|choice| methods.iter().any(|(method, _)| *method == choice.method));
        if let Some(choice) = known {
            return choice.method;
        }

        let mut choice = Choice { method: rivals[0], timed: false };
        let (time, programs) = effort.budget();
        if self.time_spent < time && self.programs_built < programs {
            let (start, built) = (Instant::now(), runtime::stats().programs_built);
            match fastest(target, work, &rivals) {
                Ok(method) => choice = Choice { method, timed: true },
                Err(error) => tracing::info!("{:?} is not tuned: {error}", work.contraction),
            }
            self.time_spent += start.elapsed();
            self.programs_built += runtime::stats().programs_built - built;
        }
        if let Ok(text) = serde_json::to_vec(&choice) {
            target.device.remember(&topic, &text);
        }
        if choice.timed {
            self.choices.insert(topic, choice);
        }
        choice.method
    }
}

/// The method for `work`: the cost model's, or one that has proved faster.
fn choose(target: &Target, work: &Work) -> Method {
    // One lock for all devices: timings are only fair one at a time.
    static TUNER: LazyLock<Mutex<Tuner>> = LazyLock::new(Mutex::default);
    TUNER.lock().unwrap_or_else(PoisonError::into_inner).choose(target, work, Effort::of(target))
}

/// The columns of the result of the node `id`, if its best method takes an epilogue with sums.
/// The specialised kernel's warps for the epilogue fall behind if that also `reads_more` tensors, as for
/// the gradient of a bias before GELU. A pass of its own is then faster.
pub(crate) fn summed_columns(
    target: &Target,
    graph: &Graph,
    id: Id,
    reads_more: bool,
) -> Option<usize> {
    let Op::Contraction(contraction) = &graph.node(id).op else { return None };
    let operands = [0, 1].map(|at| graph.tensor(id).input(at).unreshaped().node());
    let aligned = operands.map(|it| !matches!(it.op, Op::Input { aligned: false, .. }));
    let (_, work, _) = Trial::draft(*target, contraction, operands[0].dtype, aligned);
    let (columns, method) = (work.summed_columns()?, choose(target, &work));
    let falls_behind = reads_more && matches!(method.kernel, KernelConfig::Specialized(_));
    (work.can_sum(method) && !falls_behind).then_some(columns)
}

/// The method for `work` and `epilogue`. An operand may have turned out to be in the buffer of an input
/// that is not aligned, so that the best method is no longer the one that [`summed_columns`] saw.
pub(crate) fn choose_for(target: &Target, work: &Work, epilogue: &Epilogue) -> Result<Method> {
    let ranked = std::iter::once_with(|| work.methods(&hardware(target))).flatten();
    let mut methods = [choose(target, work)].into_iter().chain(ranked.map(|it| it.0));
    (methods.find(|&method| epilogue.sums == 0 || work.can_sum(method)))
        .ok_or_else(|| Error::Internal(format!("no kernel sums {:?}", work.contraction)))
}

/// The hardware for `work`, with a matrix instruction only if that has passed its trial.
pub(crate) fn attention_hardware(target: &Target, work: &attention::Work) -> Hardware {
    let hardware = hardware(target);
    let is_admitted = |&instruction: &_| {
        Effort::of(target) != Effort::Off
            && work.is_cooperative(&hardware)
            && admission::admits_attention(target, &hardware, work.dtype(), instruction)
    };
    target.attention_hardware.unwrap_or_else(|| Hardware {
        matrix_instruction: hardware.matrix_instruction.filter(is_admitted),
        ..hardware
    })
}

#[cfg(test)]
mod tests {
    use runtime::DeviceKind;

    use super::*;
    use crate::ir::{Contraction, DType, MatMul, MatrixLayout};

    #[test]
    fn the_effort_is_read_as_people_type_it() {
        let read = ["0", "OFF", "1", "True", "Full", "2"].map(Effort::parse);
        let (off, brief) = (Some(Effort::Off), Some(Effort::Brief));
        assert_eq!(read, [off, off, brief, brief, Some(Effort::Full), None]);
    }

    #[test]
    fn a_choice_outlives_its_process_and_only_full_effort_revisits_an_untimed_one() {
        let target = Target { kind: DeviceKind::Gpu, ..Target::new(&runtime::devices()[0]) };
        // A layout that no earlier run has stored a choice for.
        let batch = vec![fastrand::usize(1..1 << 28) * 8];
        let layout = MatrixLayout { offset: 0, batch, row: 2048, column: 1 };
        let size = if target.info().kind == DeviceKind::Cpu { 384 } else { 2048 };
        let (a, b) = (layout.clone(), layout);
        let product = Contraction::MatMul(MatMul {
            batch: vec![1],
            m: size,
            n: size,
            k: size,
            a,
            b,
            precise: false,
        });
        let work = Trial::draft(target, &product, DType::F32, [true; 2]).1;
        let choose =
            |mut tuner: Tuner, effort| (tuner.choose(&target, &work, effort), tuner.choices.len());

        let model = work.methods(&hardware(&target))[0].0;
        assert_eq!(
            choose(
                Tuner { time_spent: Effort::Brief.budget().0, ..Tuner::default() },
                Effort::Brief
            ),
            (model, 0)
        );
        assert_eq!(choose(Tuner::default(), Effort::Brief), (model, 0));
        let (timed, timings) = choose(Tuner::default(), Effort::Full);
        assert_eq!(timings, 1);
        assert_eq!(choose(Tuner::default(), Effort::Full), (timed, 0));
        assert_eq!(choose(Tuner::default(), Effort::Off), (model, 0));
    }
}
