//! `tensile verify`.

mod tensors;

use std::collections::BTreeSet;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Serialize;
use tensile_core::{Target, Vendor};
use tensile_library::MANIFEST;
use tensile_runtime::DeviceName;
use tensile_select::{Hardware, Library};
use tensile_verify::{Options, Subject, Survey, Verdict, check_manifest};

use super::inspect::library_folder;
use crate::device::{DeviceArg, runs};
use crate::progress::Progress;

/// Run a library's kernels against the reference
///
/// Checks that catalogues, manifest and code objects agree, then runs each distinct kernel on problems made for it: on
/// a GPU if one matches, and otherwise on the emulator. It takes our libraries, with their tensor plans, and AMD's.
#[derive(clap::Args)]
pub struct Args {
    /// The library's folder, or the folder that holds `library`
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The GPUs whose kernels to check [default: that of --device, or all in the library]
    #[arg(long, value_name = "GFX", value_delimiter = ',')]
    arch: Vec<Target>,
    #[command(flatten)]
    device: DeviceArg,
    /// Run only this many kernels for each GPU, spread over all types and matrix instructions
    #[arg(long, value_name = "N")]
    sample: Option<usize>,
    /// Run only the kernels whose names contain this text
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Decides the sample and the data
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Give the emulator the larger problems too, which a GPU always gets
    #[arg(long)]
    thorough: bool,
    /// Threads [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    /// Print the report as JSON, with every kernel's verdict
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    version: u32,
    ok: bool,
    manifest_faults: Vec<String>,
    gpus: Vec<GpuReport>,
}

#[derive(Default, Serialize)]
struct GpuReport {
    arch: String,
    device: String,
    /// Whether its solutions are tensor plans, not GEMMs.
    tensor_plans: bool,
    solutions: usize,
    distinct_kernels: usize,
    passed: usize,
    failed: usize,
    skipped: usize,
    faults: Vec<String>,
    kernels: Vec<KernelReport>,
}

#[derive(Serialize)]
struct KernelReport {
    name: String,
    solution: u32,
    code_object: PathBuf,
    #[serde(flatten)]
    verdict: Verdict,
}

pub fn run(args: Args) -> Result<()> {
    let folder = &library_folder(&args.folder)?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(args.jobs.unwrap_or(0)).build()?;
    let (mut needed, mut gpus) = (BTreeSet::new(), Vec::new());
    let with_plans = tensors::targets(&args, folder)?;
    let has_only_plans =
        !with_plans.is_empty() && Library::architectures(folder).is_empty() && !folder.join(MANIFEST).exists();
    let with_gemms = if has_only_plans { vec![] } else { args.targets(folder)? };
    let gemms =
        with_gemms.into_iter().map(|target| (target, pool.install(|| args.verify(folder, target, &mut needed))));
    for (target, gpu) in gemms.chain(with_plans.into_iter().map(|it| (it, tensors::verify(&args, folder, it)))) {
        gpus.push(gpu.unwrap_or_else(|error| GpuReport {
            arch: target.to_string(),
            faults: vec![format!("{error:#}")],
            ..GpuReport::default()
        }));
    }
    let manifest_faults = check_manifest(folder, &needed);
    let faults = manifest_faults.len() + gpus.iter().map(|gpu| gpu.faults.len()).sum::<usize>();
    let failed: usize = gpus.iter().map(|gpu| gpu.failed).sum();
    let ran_any = args.sample == Some(0) || gpus.iter().any(|gpu| gpu.passed > 0);
    let report = Report { version: 1, ok: faults + failed == 0 && ran_any, manifest_faults, gpus };
    // A reader that has gone must not turn a failure into a success.
    let printed =
        if args.json { writeln!(stdout(), "{}", serde_json::to_string_pretty(&report)?) } else { report.print() };
    ensure!(faults + failed == 0, "kernels that failed: {failed}; other faults: {faults}");
    ensure!(ran_any, "no kernel was run");
    Ok(printed?)
}

impl Args {
    fn targets(&self, folder: &Path) -> Result<Vec<Target>> {
        if !self.arch.is_empty() {
            return Ok(self.arch.iter().copied().unique().collect());
        }
        if self.device.device.is_some() {
            return Ok(vec![self.device.open()?.info().target]);
        }
        let names = Library::architectures(folder);
        ensure!(
            !names.is_empty(),
            "{} has no catalogue that is named after a GPU; for a merged library, give --arch",
            folder.display()
        );
        names.iter().map(|name| name.parse().context("give --arch to check the other GPUs")).collect()
    }

    /// The device that was named, or a GPU that runs the target's code, or else the emulator.
    fn device_for(&self, target: Target) -> Result<DeviceName> {
        let runs_it = |name: &DeviceName| name.open().is_ok_and(|device| runs(device.info().target, target));
        match self.device.device.or_else(|| DeviceName::gpus().into_iter().find(runs_it)) {
            Some(name) if name.open().is_ok() && !runs_it(&name) => bail!("{name} cannot run code for {target}"),
            Some(name) => Ok(name),
            None if target.vendor() == Vendor::Amd => Ok(DeviceName::Emulator(target)),
            None => bail!(
                "this machine has no {target} GPU, and the emulator runs only AMD's; --sample 0 checks only the files"
            ),
        }
    }

    fn verify(&self, folder: &Path, target: Target, needed: &mut BTreeSet<PathBuf>) -> Result<GpuReport> {
        let name = (self.sample != Some(0)).then(|| self.device_for(target)).transpose()?;
        let device = name.map(DeviceName::open).transpose()?;
        let xnack = device.as_ref().and_then(|device| device.info().target.xnack).or(target.xnack);
        let library = Library::open(folder, Hardware { xnack, ..target.into() })?;
        let mut survey = Survey::new(&library)?;
        needed.append(&mut survey.files);
        let distinct_kernels = survey.subjects.len();
        survey.subjects.retain(|subject| self.filter.as_ref().is_none_or(|text| subject.record.name.contains(text)));
        survey.sample(self.sample.unwrap_or(usize::MAX), self.seed);

        let mut verdicts = Vec::new();
        if let Some((name, device)) = name.zip(device.as_ref()) {
            let progress = Progress::new(format!("verifying on {}", device.info().name), survey.subjects.len());
            let open = || if matches!(name, DeviceName::Emulator(_)) { name.open() } else { Ok(device.clone()) };
            let on_verdict = |subject: &Subject<'_>, verdict: &Verdict| {
                if let Verdict::Failed { .. } = verdict {
                    progress.note(format_args!("failed: {}", subject.record.name));
                }
                progress.advance(1);
            };
            verdicts = tensile_verify::run(
                &survey.subjects,
                &open,
                Options { seed: self.seed, thorough: self.thorough },
                &on_verdict,
            )?;
        }
        let count = |wanted: fn(&Verdict) -> bool| verdicts.iter().filter(|verdict| wanted(verdict)).count();
        let kernel = |(subject, verdict): (&Subject<'_>, Verdict)| KernelReport {
            name: subject.record.name.clone(),
            solution: subject.record.index,
            code_object: subject.code_objects[0].to_path_buf(),
            verdict,
        };
        Ok(GpuReport {
            arch: target.to_string(),
            device: device.map(|device| device.info().name.clone()).unwrap_or_default(),
            tensor_plans: false,
            solutions: survey.solutions,
            distinct_kernels,
            passed: count(|verdict| matches!(verdict, Verdict::Passed { .. })),
            failed: count(|verdict| matches!(verdict, Verdict::Failed { .. })),
            skipped: count(|verdict| matches!(verdict, Verdict::Skipped { .. })),
            faults: survey.faults,
            kernels: survey.subjects.iter().zip(verdicts).map(kernel).collect(),
        })
    }
}

impl Report {
    fn print(&self) -> std::io::Result<()> {
        let mut out = stdout().lock();
        for gpu @ GpuReport { arch, device, solutions, passed, failed, skipped, faults, kernels, .. } in &self.gpus {
            faults.iter().try_for_each(|fault| writeln!(out, "{arch}: {fault}"))?;
            for KernelReport { name, solution, verdict, .. } in kernels {
                match verdict {
                    Verdict::Passed { .. } => {}
                    Verdict::Skipped { cause } => {
                        writeln!(out, "{arch}: skipped solution {solution}, {name}\n  {cause}")?
                    }
                    Verdict::Failed { problem, cause } => {
                        writeln!(out, "{arch}: FAILED solution {solution}, {name}\n  {problem}\n  {cause}")?;
                    }
                }
            }
            match gpu.tensor_plans {
                true => write!(out, "{arch}: {solutions} tensor plans")?,
                false => write!(out, "{arch}: {solutions} solutions, {} kernels", gpu.distinct_kernels)?,
            }
            match device.is_empty() {
                true => writeln!(out, ", none run")?,
                false => writeln!(out, "; on {device}, {passed} passed, {failed} failed, {skipped} skipped")?,
            }
        }
        self.manifest_faults.iter().try_for_each(|fault| writeln!(out, "{fault}"))
    }
}
