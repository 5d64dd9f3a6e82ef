//! `tensile tune`.

pub mod contractions;
mod options;
mod report;
mod session;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tensile_config::benchmark::{Config, Globals};
use tensile_core::DataType;
use tensile_tune::plan::{self, Planner};
use tensile_tune::search::{Shard, Strategy};
use tensile_tune::{Job, Results, Setup};

pub use options::Options;
pub use session::{LOGIC, Session, conclude, replace, write_logic};

/// Benchmark kernels, write logic and build the library
///
/// An input is a benchmark config, a rocBLAS bench or profile log, or a CSV of sizes. For logs and sizes the generator
/// proposes the candidates. Given journals (*.jsonl) instead, it measures nothing and needs no GPU.
///
/// Every trial is stored as it is made, so the same command resumes a run that was stopped.
#[derive(clap::Args)]
pub struct Args {
    /// Benchmark configs, rocBLAS logs, CSVs of sizes, or journals
    #[arg(required = true, value_name = "CONFIG")]
    inputs: Vec<PathBuf>,
    /// The folder for the journal, the CSVs, the logic and the library
    out: PathBuf,
    /// Read one problem type and its parameters from the first input, and a list of sizes from the second
    #[arg(long)]
    alternate_format: bool,
    /// The input types to tune a CSV's sizes for, in place of its dtype column
    #[arg(long, value_delimiter = ',', value_name = "TYPE", value_parser = data_type)]
    dtype: Vec<DataType>,
    /// Report the gain over this library [default for logs and CSVs: $ROCBLAS_TENSILE_LIBPATH]
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Measure only part I (from 0) of N, and write only its journal
    #[arg(long, value_name = "I/N", conflicts_with = "baseline")]
    shard: Option<Shard>,
    /// Measure nothing: write the results of these shards' folders
    #[arg(long, num_args = 1.., value_name = "DIR", conflicts_with = "shard")]
    combine: Vec<PathBuf>,
    /// Stop after the logic
    #[arg(long)]
    no_library: bool,
    #[command(flatten)]
    options: Options,
}

fn data_type(name: &str) -> Result<DataType, &'static str> {
    tensile_config::log::data_type(name).ok_or("expected a type such as f32, f16, bf16, f64, f8, i8 or c32")
}

pub fn run(args: Args) -> Result<()> {
    let Args { inputs, out, options, .. } = &args;
    if out.is_file() {
        return Err(crate::usage(format!("the last argument is the output folder, but {} is a file", out.display())));
    }
    if let Some(library) = args.baseline.as_ref().filter(|library| !library.is_dir()) {
        bail!("the baseline {} is not a folder", library.display());
    }
    match inputs.iter().filter(|input| is_journal(input)).count() {
        0 => {}
        all if all == inputs.len() => return args.write(&read_journals(inputs)?, &Globals::default()),
        _ => return Err(crate::usage("journals cannot be mixed with other inputs")),
    }

    let configs = args.configs()?;
    configs.iter().flat_map(|config| &config.warnings).for_each(warn);
    // Contractions are not shared out: the run that writes the results tunes them.
    let planned = if args.shard.is_none() { contractions::tune(&configs, &args)? } else { 0 };
    if planned > 0 && configs.iter().flat_map(|config| &config.groups).all(|group| group.problem.is_err()) {
        return Ok(());
    }
    let is_proposed = configs.iter().flat_map(|config| &config.groups).any(|group| group.space.is_none());
    let search = options.search(is_proposed, args.shard.unwrap_or(Shard::WHOLE));
    let exhaustive = search.strategy == Strategy::Exhaustive;
    configs.iter().filter(|_| exhaustive).try_for_each(plan::check_exhaustive)?;
    let plan = |setup: &Setup| -> Result<Vec<Job>> {
        let jobs = Planner { exhaustive, ..options.planner(setup.target()?) }.jobs(&configs, warn)?;
        ensure!(!jobs.is_empty(), "nothing is left to tune");
        Ok(jobs)
    };
    let globals = &configs[0].globals;
    if !args.combine.is_empty() {
        let results = args.combined()?;
        ensure!(results.jobs == plan(&results.setup)?, "the shards were run with another config, or other options");
        return args.write(&results, globals);
    }

    let mut session = Session::open(options, globals)?;
    let results = session.measure(plan(session.setup())?, &search, out)?;
    if args.shard.is_some() {
        return Ok(());
    }
    let from_rocblas = std::env::var_os("ROCBLAS_TENSILE_LIBPATH").filter(|_| is_proposed).map(PathBuf::from);
    // The old library may be the one that is about to be replaced.
    if let Some(library) = args.baseline.as_ref().or(from_rocblas.as_ref()) {
        report::gain(&mut session, &results, library, options, out)?;
    }
    drop(session);
    args.write(&results, globals)
}

impl Args {
    pub(super) fn configs(&self) -> Result<Vec<Config>> {
        let overrides = &self.options.global_parameters;
        Ok(match &self.inputs[..] {
            inputs if !self.alternate_format => plan::read_inputs(inputs, &self.dtype, overrides)?,
            [config, sizes] => vec![Config::read_alternate(config, Some(sizes), overrides)?],
            [config] => vec![Config::read_alternate(config, None, overrides)?],
            _ => return Err(crate::usage("--alternate-format takes a config and at most one list of sizes")),
        })
    }

    /// The results of all shards, which must all have finished.
    fn combined(&self) -> Result<Results> {
        let mut journals = Vec::new();
        for folder in self.combine.iter().map(|folder| folder.join(session::JOURNALS)) {
            let entries = fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
            journals.extend(entries.flatten().map(|entry| entry.path()).filter(|path| is_journal(path)).sorted());
        }
        let results = read_journals(&journals)?;
        let count = results.finished.iter().map(|shard| shard.count).max().context("no shard has finished")?;
        let missing = (0..count).map(|index| Shard { index, count }).filter(|shard| !results.finished.contains(shard));
        match missing.take(100).join(", ") {
            none if none.is_empty() => Ok(results),
            missing => bail!("these shards are missing or have not finished: {missing}"),
        }
    }

    fn write(&self, results: &Results, globals: &Globals) -> Result<()> {
        conclude(results, &self.options, globals, &self.out, |logic| {
            logic.iter().try_for_each(|logic| write_logic(logic, &self.out.join(LOGIC).join(logic.file_name())))?;
            if self.no_library {
                Ok(())
            } else {
                session::build_library(logic, &results.setup, &self.options, globals, &self.out)
            }
        })
    }
}

fn is_journal(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl")
}

fn read_journals(paths: &[PathBuf]) -> Result<Results> {
    let (first, others) = paths.split_first().context("there is no journal")?;
    let mut results = Results::read(first)?;
    for path in others {
        results.absorb(Results::read(path)?).with_context(|| path.display().to_string())?;
    }
    Ok(results)
}

pub fn warn(warning: impl std::fmt::Display) {
    eprintln!("warning: {warning}");
}
