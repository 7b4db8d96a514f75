//! Times and checks matrix products and convolutions on the first device, without TensorFlow.

#[path = "../../tests/contraction/case.rs"]
mod case;
#[path = "../../tests/contraction/fixture.rs"]
mod fixture;
mod suites;

use std::error::Error;
use std::mem::discriminant;

use fixture::Fixture;
use kernels::ir::{Contraction, DType};
use kernels::plan::{BufferId, Plan, Target};
use kernels::templates::Epilogue;
use kernels::templates::contraction::{Method, Work};
use kernels::tune::{self, Trial};

const USAGE: &str = "\
usage: contraction [--precision fp64|fp32|tf32|fp16|bf16] [--within FACTOR] [--build PART/PARTS]
                   [SUITE..]

Prints a line for each case and method: suite, case, times in a step, the cost model's cycles,
microseconds on the device, relative error against float64, and the method.

  --within   also time the methods whose estimate is within this factor of the best
  --build    only build this share of the programs, so that several processes can fill the cache";

/// The most terms that the host adds to check one case.
const CHECKED_TERMS: usize = 1 << 20;

fn describe(contraction: &Contraction) -> String {
    match contraction {
        Contraction::MatMul(product) => {
            let order =
                [&product.a, &product.b].map(|layout| if layout.column == 1 { "N" } else { "T" });
            let batch: usize = product.batch.iter().product();
            format!("{batch}x{}x{}x{} {}", product.m, product.k, product.n, order.concat())
        }
        Contraction::Conv(conv, pass) => format!(
            "{}x{} {}>{} w{} s{} g{} {pass:?}",
            conv.batch,
            conv.input[2],
            conv.in_channels,
            conv.out_channels,
            conv.window[2],
            conv.strides[2],
            conv.groups
        ),
    }
}

/// The best method, and those within `factor` of it, or of the best of a family that comes close.
fn rivals(target: &Target, work: &Work, factor: f64) -> Vec<(Method, f64)> {
    let methods = work.methods(&tune::hardware(target));
    let is_close = |(method, cycles): &&(Method, f64)| {
        let family = methods
            .iter()
            .find(|other| discriminant(&other.0.kernel) == discriminant(&method.kernel));
        *cycles < factor * family.map_or(0.0, |best| best.1)
            && *cycles < factor.powi(3) * methods[0].1
    };
    methods[..1].iter().chain(methods[1..].iter().filter(is_close)).copied().collect()
}

/// Some elements of the result, each with its exact value.
fn samples(fixture: &Fixture) -> Vec<(usize, f64)> {
    let (mut random, mut terms) = (fastrand::Rng::with_seed(0), 1);
    case::terms(&fixture.contraction, fixture.sizes[2] / 2, |_, _| terms += 1);
    let indices =
        (0..(CHECKED_TERMS / terms).clamp(1, 8)).map(|_| random.usize(..fixture.sizes[2]));
    indices.chain([fixture.sizes[2] - 1]).map(|index| (index, fixture.expected(index))).collect()
}

fn relative_error(fixture: &Fixture, samples: &[(usize, f64)]) -> f64 {
    let miss =
        |&(index, want): &(usize, f64)| (fixture.result(index as isize, 1)[0] - want).powi(2);
    (samples.iter().map(miss).sum::<f64>()
        / samples.iter().map(|sample| sample.1.powi(2)).sum::<f64>())
    .sqrt()
}

/// An epilogue that stores the result in the operands' type, as a lone op does.
fn epilogue(result: BufferId, dtype: DType) -> Epilogue {
    if !dtype.is_half() {
        return Epilogue::plain(result, dtype);
    }
    let source = format!(
        "#define EPILOGUE_PARAMS BUFFER(result)\n#define EPILOGUE_ARGS PASS(result)\n#define TO to_{dtype}
        static inline void epilogue1(EPILOGUE_PARAMS, ulong index, float x) {{
            POINTER(ushort, result)[index] = TO(x);
        }}
        static inline void epilogue2(EPILOGUE_PARAMS, ulong index, float2 v) {{
            POINTER(ushort2, result)[index / 2] = (ushort2)(TO(v.x), TO(v.y));
        }}
        static inline void epilogue4(EPILOGUE_PARAMS, ulong index, float4 v) {{
            POINTER(ushort4, result)[index / 4] = (ushort4)(TO(v.x), TO(v.y), TO(v.z), TO(v.w));
        }}"
    );
    Epilogue { source, arguments: vec![result.into()], rounds_to: Some(dtype), sums: 0 }
}

fn build(target: Target, work: &Work, method: Method) -> kernels::Result<Plan> {
    let dtype = work.operands[0].dtype;
    let (mut draft, _, result) = Trial::draft(target, &work.contraction, dtype, [true; 2]);
    work.plan(&mut draft, method, &epilogue(result, dtype))?;
    draft.build()
}

/// The device's time for the launches of `plan`: the least of a few runs.
fn microseconds(fixture: &mut Fixture, plan: &Plan) -> kernels::Result<f64> {
    const RUNS: usize = 3;
    let device = fixture.target.device;
    let (outcome, timings) =
        device.profile(|| (0..RUNS).try_for_each(|_| fixture.trial.run(plan)))?;
    outcome?;
    let total =
        |run: &[runtime::Timing]| run.iter().map(|launch| launch.duration.as_secs_f64()).sum();
    Ok(timings.chunks(timings.len() / RUNS).map(total).fold(f64::INFINITY, f64::min) * 1e6)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = pico_args::Arguments::from_env();
    let precision: String = arguments.opt_value_from_str("--precision")?.unwrap_or("fp32".into());
    let factor = arguments.opt_value_from_str("--within")?.unwrap_or(1.0);
    let share = arguments.opt_value_from_fn("--build", |text| {
        let (part, parts) = text.split_once('/').unwrap_or_default();
        part.parse::<usize>()
            .and_then(|part| Ok((part, parts.parse::<std::num::NonZero<usize>>()?)))
    })?;
    let mut names: Vec<String> =
        arguments.finish().iter().map(|name| name.to_string_lossy().into()).collect();
    if names.is_empty() {
        names = suites::NAMES.map(String::from).into();
    }
    let usage = || -> ! {
        eprintln!("{USAGE}\n\nsuites: {}", suites::NAMES.join(" "));
        std::process::exit(2)
    };
    let (dtype, batch) = match precision.as_str() {
        "fp64" => (DType::F64, 64),
        "fp32" => (DType::F32, 64),
        "tf32" => (DType::F32, 256),
        "fp16" => (DType::F16, 256),
        "bf16" => (DType::BF16, 256),
        _ => usage(),
    };
    let device = runtime::devices().first().ok_or("there is no OpenCL device")?;
    let target = Target { tf32: precision == "tf32", ..Target::new(device) };
    eprintln!("{}: {:?}", device.info().name, tune::hardware(&target));

    for name in &names {
        let mut total = 0.0;
        for (contraction, count) in suites::suite(name, batch).unwrap_or_else(|| usage()) {
            let work = Trial::draft(target, &contraction, dtype, [true; 2]).1;
            let methods = rivals(&target, &work, factor);
            if let Some((part, parts)) = share {
                let owner = |method: &Method| {
                    std::hash::BuildHasher::hash_one(
                        &rustc_hash::FxBuildHasher,
                        format!("{:?}", method.kernel),
                    )
                };
                for (method, _) in
                    methods.iter().filter(|(method, _)| owner(method) as usize % parts == part)
                {
                    build(target, &work, *method)?;
                }
                continue;
            }
            let mut random = fastrand::Rng::with_seed(0);
            let mut fixture =
                Fixture::new(target, &contraction, (dtype, true), || random.f64() * 2.0 - 1.0);
            fixture.stored = dtype;
            let (samples, mut best) = (samples(&fixture), f64::INFINITY);
            for (method, cycles) in methods {
                let plan = build(target, &fixture.work, method)?;
                fixture.clear();
                let time = microseconds(&mut fixture, &plan)?;
                let (error, method) =
                    (relative_error(&fixture, &samples), serde_json::to_string(&method)?);
                println!(
                    "{name}\t{}\t{count}\t{cycles:.0}\t{time:.1}\t{error:.1e}\t{method}",
                    describe(&contraction)
                );
                best = best.min(time);
            }
            total += best * count as f64;
        }
        if share.is_none() {
            eprintln!("{name}: {total:.0} us with the fastest methods");
        }
    }
    Ok(())
}
