//! `tensile check`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use tensile_config::benchmark::Config;
use tensile_config::log::Kind;
use tensile_config::logic::Logic;
use tensile_core::DataType;
use tensile_tune::plan;

/// Validate configs, logic files, rocBLAS logs and CSVs of sizes, with no device
///
/// Prints a line for each sound file, and the place and cause of the fault in each other.
#[derive(clap::Args)]
pub struct Args {
    /// The files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// A summary of a sound file, and its warnings.
type Verdict = (String, Vec<String>);

pub fn run(args: Args) -> Result<()> {
    let verdicts: Vec<_> = args.files.par_iter().map(|file| check(file)).collect();
    for (file, verdict) in args.files.iter().zip(&verdicts) {
        match verdict {
            Ok((summary, warnings)) => {
                warnings.iter().for_each(super::tune::warn);
                writeln!(stdout(), "{}: ok, {summary}", file.display())?;
            }
            Err(error) => eprintln!("error: {error}"),
        }
    }
    let faulty = verdicts.iter().filter(|verdict| verdict.is_err()).count();
    ensure!(faulty == 0, "{faulty} of {} files cannot be used", verdicts.len());
    Ok(())
}

fn check(file: &Path) -> Result<Verdict> {
    let config = match Kind::of(file)? {
        Kind::Logic => {
            let logic = Logic::read(file)?;
            let Logic { problem, architecture, solutions, rows, unknown_keys, .. } = &logic;
            let (name, gpu) = (problem.name(), &architecture.name);
            let summary = format!("logic for {name} on {gpu}: {} solutions, {} rows", solutions.len(), rows.len());
            let unknown =
                unknown_keys.iter().map(|key| format!("{}: {key} is unknown, and has no effect", file.display()));
            return Ok((summary, unknown.collect()));
        }
        Kind::AlternateConfig => Config::read_alternate(file, None, &[])?,
        // A table need not name types, since `tune` can be told them.
        kind => {
            let read = |types: &[DataType]| plan::read_inputs(&[file.into()], types, &[]);
            let untyped = |error: &tensile_tune::Error| kind == Kind::Sizes && error.to_string().contains("--dtype");
            read(&[]).or_else(|error| if untyped(&error) { read(&[DataType::F32]) } else { Err(error) })?.remove(0)
        }
    };
    let groups = &config.groups;
    let sizes: usize = groups.iter().map(|group| group.cases.len() + group.contractions.len()).sum();
    for contraction in groups.iter().flat_map(|group| &group.contractions) {
        super::tune::contractions::operation(&config, contraction)?;
    }
    let spaces = groups.iter().filter_map(|group| group.space.as_ref());
    let combinations = spaces.map(|space| space.written()).reduce(u128::saturating_add);
    let combinations = combinations.map(|count| format!("{count} combinations, ")).unwrap_or_default();
    let untunable =
        groups.iter().filter(|group| group.contractions.is_empty()).filter_map(|group| group.problem.as_ref().err());
    let warnings = (config.warnings.iter().map(ToString::to_string))
        .chain(untunable.map(|cause| format!("{cause}, so `tensile tune` leaves it out")))
        .chain(plan::check_exhaustive(&config).err().map(|error| error.to_string()));
    Ok((format!("{} groups, {combinations}{sizes} sizes", groups.len()), warnings.dedup().collect()))
}
