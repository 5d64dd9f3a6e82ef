//! Verifies a library's tensor plans, each on the one operation that it was made for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use tensile_core::Target;
use tensile_device::Device;
use tensile_tensor::{Entry, Library, Plan};
use tensile_tensor_bench::Trial;
use tensile_verify::Verdict;

use super::{Args, GpuReport, KernelReport};
use crate::device::runs;
use crate::progress::Progress;

/// The GPUs that the library has tensor plans for, as far as they were asked for.
pub fn targets(args: &Args, folder: &Path) -> Result<Vec<Target>> {
    let mut targets = Library::at(folder).targets()?;
    if !targets.is_empty() && (!args.arch.is_empty() || args.device.device.is_some()) {
        let asked = args.targets(folder)?;
        targets.retain(|&target| asked.iter().any(|&gpu| runs(gpu, target)));
    }
    Ok(targets)
}

/// The largest error, as a share of its tolerance.
fn run(device: &Arc<dyn Device>, Entry { operation, compiled }: &Entry) -> Result<f64> {
    let plan = Plan::load(device, operation, compiled.clone())?;
    let trial = Trial::new(&**device, operation, plan.workspace_bytes())?;
    // With alpha zero, a plan runs another kernel.
    for alpha in [Trial::SCALARS[0], Default::default()] {
        trial.check(&plan, [alpha, Trial::SCALARS[1], Trial::SCALARS[2]])?.map_err(anyhow::Error::msg)?;
    }
    Ok(trial.worst_error())
}

pub fn verify(args: &Args, folder: &Path, target: Target) -> Result<GpuReport> {
    let mut report = GpuReport { arch: target.to_string(), tensor_plans: true, ..GpuReport::default() };
    let mut entries = Vec::<(u32, PathBuf, Entry)>::new();
    for (number, path) in (0..).zip(Library::at(folder).files(target)?) {
        match Entry::read(&path) {
            Ok(entry) => entries.push((number, path, entry)),
            Err(fault) => report.faults.push(fault.to_string()),
        }
    }
    report.solutions = entries.len();
    entries.retain(|(_, path, _)| args.filter.as_ref().is_none_or(|text| name(path).contains(text)));
    fastrand::Rng::with_seed(args.seed).shuffle(&mut entries);
    entries.truncate(args.sample.unwrap_or(usize::MAX));
    if entries.is_empty() {
        return Ok(report);
    }

    let device = args.device_for(target)?.open()?;
    let progress = Progress::new(format!("verifying tensor plans on {}", device.info().name), entries.len());
    for (solution, path, entry) in entries {
        let verdict = match run(&device, &entry) {
            Ok(worst_error) => Verdict::Passed { problems: 2, worst_error },
            Err(cause) => Verdict::Failed { problem: entry.operation.to_string(), cause: format!("{cause:#}") },
        };
        *if matches!(verdict, Verdict::Passed { .. }) { &mut report.passed } else { &mut report.failed } += 1;
        report.kernels.push(KernelReport { name: name(&path), solution, code_object: path, verdict });
        progress.advance(1);
    }
    Ok(GpuReport { device: device.info().name.clone(), ..report })
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
