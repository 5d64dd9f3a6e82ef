//! `cargo xtask conformance`: Debian's rocBLAS clients, unmodified, on the emulator.
//!
//! With AMD's kernels this tests the emulator. With `--library` it tests ours.

mod bench;
mod cases;
mod record;
mod rocblas;
mod types;
mod verify;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use tensile_core::Target;
use xshell::{Shell, cmd};

use self::{
    cases::{Records, Suite},
    rocblas::Rocblas,
    types::{Coverage, Kind},
};
use crate::{absolute, target_dir};

/// Run stock rocBLAS on the emulator, with AMD's kernels or with ours
#[derive(clap::Args)]
pub struct Args {
    /// The GPUs to emulate
    #[arg(long, value_delimiter = ',', default_value = "gfx906,gfx908,gfx90a,gfx1030,gfx1100")]
    gpus: Vec<Target>,
    /// A library folder to use in place of AMD's
    #[arg(long, value_parser = absolute)]
    library: Option<PathBuf>,
    /// Only these data types, as kernel names spell them: SB, HHS_BH, F8B8SS_BH, SB_MX and so on
    #[arg(long, value_delimiter = ',')]
    types: Vec<String>,
    /// How many of the small GEMM tests to run [default: all]
    #[arg(long)]
    small: Option<usize>,
    /// How many of the other quick GEMM tests to run
    #[arg(long, default_value_t = 2400)]
    other: usize,
    /// How many of the quick FP8 tests to run, on a GPU that has the types
    #[arg(long, default_value_t = 2400)]
    fp8: usize,
    /// How many of the tests of xf32 and of the f16 alternatives to run, likewise [default: all]
    #[arg(long)]
    modes: Option<usize>,
    /// How many deep and split-K problems to give rocblas-bench [default: all]
    #[arg(long)]
    deep: Option<usize>,
    /// How many kernels `tensile verify` runs
    #[arg(long, default_value_t = 300)]
    kernels: usize,
    /// Decides the samples
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Where Debian's packages are unpacked, which takes 5 GB [default: target/rocblas]
    #[arg(long, value_parser = absolute)]
    rocblas: Option<PathBuf>,
    /// A folder that has `tensile` and the stand-in `libamdhip64.so` [default: build them]
    #[arg(long, value_parser = absolute)]
    built: Option<PathBuf>,
}

pub fn run(args: Args, sh: &Shell) -> Result<()> {
    for name in &args.types {
        let known = || Kind::all().map(Kind::label);
        ensure!(known().contains(name), "there is no type {name}, only {}", known().join(", "));
    }
    if args.built.is_none() {
        cmd!(sh, "cargo build --workspace").run()?;
    }
    let built = args.built.unwrap_or(target_dir().join("debug"));
    let out =
        sh.create_dir(target_dir().join("conformance").join(if args.library.is_some() { "given" } else { "shipped" }))?;
    let home = args.rocblas.unwrap_or(target_dir().join("rocblas"));
    let rocblas = Rocblas::get(sh, &home, &built.join("libamdhip64.so"), args.library)?;

    let records = Records::read(&rocblas.test_data())?;
    let counts = [
        (Suite::Small, args.small),
        (Suite::Other, Some(args.other)),
        (Suite::Fp8, Some(args.fp8)),
        (Suite::Modes, args.modes),
    ];
    let mut failed = Vec::new();
    for &target in &args.gpus {
        let (gpu, mut random) = (target.gpu.name, fastrand::Rng::with_seed(args.seed));
        let mut note = |what: &str, passed: bool| failed.extend((!passed).then(|| format!("{gpu} {what}")));
        let is_wanted = |kind: &Kind| args.types.is_empty() || args.types.contains(&kind.label());
        let kinds = Kind::all().filter(|kind| kind.is_on(target.family())).filter(is_wanted).collect_vec();
        let mut coverage = Coverage::default();
        for (suite, count) in counts {
            let Some(data) = records.sample(suite, &kinds, count, &mut random) else { continue };
            let [data_file, log] =
                ["data", "log"].map(|kind| out.join(format!("{gpu}-{suite:?}.{kind}").to_lowercase()));
            sh.write_file(&data_file, data)?;
            records.kinds(suite, &kinds).for_each(|kind| coverage.of(&kind.label()).has_cases = true);
            let tally = cases::run(&rocblas, gpu, &data_file, &log, &mut coverage)?;
            println!("{gpu} rocblas-test, {suite:?}: {tally}");
            note(&format!("(see {})", log.display()), tally.passed());
        }
        if args.deep != Some(0) {
            let mut problems = bench::problems(&rocblas, target, &kinds, &mut random)?;
            problems.truncate(args.deep.unwrap_or(usize::MAX));
            note("rocblas-bench", bench::run(&rocblas, gpu, &problems, &out, &mut coverage)?);
        }
        coverage.print(gpu);
        coverage.idle().for_each(|label| note(&format!("(no test of {label} passed with a launch)"), false));
        if args.kernels > 0 {
            let tensile = built.join("tensile");
            note("tensile verify", verify::run(sh, &tensile, &rocblas, gpu, args.kernels, args.seed)?);
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}
