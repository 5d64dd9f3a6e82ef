//! Tensor operations on the emulator, or on the device that `TENSILE_TEST_DEVICE` names.
//!
//! `TENSILE_TEST_CASES` sets the size of the samples, and `TENSILE_TEST_SHARD=I/N` takes one part of hipTensor's.

mod configs;
mod hiptensor;
mod operators;
mod planning;
mod random;
mod refusals;
mod suites;

use std::{env, sync::Arc};

use tensile_compile::Cache;
use tensile_core::Scalar;
use tensile_device::Device;
use tensile_tensor::{Choice, Operation, Options, Plan};
use tensile_tensor_bench::Trial;

const EMULATED: [&str; 3] = ["emu:gfx942", "emu:gfx90a", "emu:gfx1100"];

/// The device for the case with this number.
fn device(case: usize) -> Arc<dyn Device> {
    static GPU: std::sync::OnceLock<Arc<dyn Device>> = std::sync::OnceLock::new();
    let open = |name: &str| tensile_runtime::open_device(name).unwrap();
    match env::var("TENSILE_TEST_DEVICE") {
        Ok(name) if name.starts_with("emu:") => open(&name),
        Ok(name) => GPU.get_or_init(|| open(&name)).clone(),
        Err(_) => open(EMULATED[case % EMULATED.len()]),
    }
}

fn sample_size(usual: usize) -> usize {
    env::var("TENSILE_TEST_CASES").map_or(usual, |count| count.parse().unwrap())
}

fn options() -> Options {
    let folder = env::var_os("TENSILE_CACHE_DIR").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
    Options { cache: Some(Cache::at(folder)), ..Options::default() }
}

/// Checks the model's `count` favourites within a limit on workspace, and says what is wrong with them.
fn faults(case: usize, operation: &Operation, count: usize, limit: u64, scalars: &[[Scalar; 3]]) -> Vec<String> {
    let (device, options) =
        (device(case), Options { choice: Choice::Measure(count), workspace_limit: limit, ..options() });
    match Plan::candidates(&device, operation, &options) {
        Ok(plans) => faults_of(&*device, case, operation, &plans, scalars),
        Err(error) => vec![format!("case {case}: {error}\n{operation:?}")],
    }
}

fn faults_of(
    device: &dyn Device,
    case: usize,
    operation: &Operation,
    plans: &[Plan],
    scalars: &[[Scalar; 3]],
) -> Vec<String> {
    let fault = |cause: String| format!("case {case} on {}: {cause}\n{operation:?}", device.info().name);
    let trial = Trial::new(device, operation, plans.iter().map(Plan::workspace_bytes).max().unwrap()).unwrap();
    let check = |(plan, &scalars): (&Plan, &[Scalar; 3])| {
        let verdict = trial.check(plan, scalars).unwrap_or_else(|error| Err(error.to_string()));
        verdict.err().map(|cause| fault(format!("{cause}, with {scalars:?} by {}", plan.description())))
    };
    itertools::iproduct!(plans, scalars).filter_map(check).collect()
}

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults[..faults.len().min(12)].join("\n\n"));
}
