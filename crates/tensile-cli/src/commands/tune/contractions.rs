//! Tunes the contractions and convolutions of configs. Their kernels are made for one size each, so there is no logic
//! to select by: each size's winner goes straight into the library, as a plan.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use tensile_compile::Cache;
use tensile_config::benchmark::{Config, Contraction, Group, Space};
use tensile_core::{Structure, Target};
use tensile_device::Device;
use tensile_library::LIBRARY_FOLDER;
use tensile_tensor::{Choice, Compiled, Entry, Library, Operation, Plan};
use tensile_tensor_bench::{Trial, from_config};
use tensile_tune::search::{Budget, Shard};

use super::session::DATA;
use super::{Args, Options, warn};
use crate::device::DeviceArg;
use crate::progress::Progress;

/// The most combinations of a group's forks that are looked through for distinct tiles.
const MOST_COMBINATIONS: u128 = 4096;

/// A config's contraction as an operation, or the place and cause of its fault.
pub fn operation(config: &Config, contraction: &Contraction) -> tensile_config::Result<Operation> {
    let operation = from_config(contraction);
    let located = |cause| tensile_config::Error { file: config.file.clone(), ..tensile_config::Error::new(cause) };
    operation.validate().map_err(|cause| located(cause).at_line(contraction.line))?;
    Ok(operation)
}

/// The distinct tiles, depths and thread layouts among a group's forks.
fn forks(space: &Space, target: Target, random: &mut fastrand::Rng) -> Vec<Structure> {
    let count = space.combinations();
    let numbers =
        (0..count.min(MOST_COMBINATIONS)).map(|it| if count > MOST_COMBINATIONS { random.u128(..count) } else { it });
    let solutions = numbers.filter_map(|number| space.solution(number, target.family().wave_size()).ok());
    solutions.map(|solution| Structure { local_split: 1, ..solution.structure }).unique().collect()
}

/// A group's operations, cut down and sampled as asked, and how to plan them.
fn jobs(
    config: &Config,
    group: &Group,
    options: &Options,
    target: Target,
) -> Result<Vec<(Operation, tensile_tensor::Options)>> {
    let planner = options.planner(target);
    let mut random = fastrand::Rng::with_seed(planner.seed);
    let cut = |contraction: &Contraction| {
        let extents =
            contraction.extents.iter().map(|&extent| extent.min(planner.max_size.unwrap_or(extent))).collect();
        operation(config, &Contraction { extents, ..contraction.clone() })
    };
    let operations: Vec<_> = group.contractions.iter().map(cut).try_collect()?;
    let mut operations = operations.into_iter().filter(|it| it.output.volume() > 0).unique().collect_vec();
    if let Some(count) = planner.sample {
        random.shuffle(&mut operations);
        operations.truncate(count);
    }

    // The forks and the planner's own proposals share a budget evenly.
    let mut forks = group.space.as_ref().map_or(vec![], |space| forks(space, target, &mut random));
    let all = forks.len() + Choice::USUAL_COUNT;
    let trials = match options.search(false, Shard::WHOLE).trials {
        Some(Budget::Count(count)) => count as usize,
        Some(Budget::Fraction(share)) => (share * all as f64).ceil() as usize,
        None => all,
    };
    let own = (trials - forks.len().min(trials / 2)).min(Choice::USUAL_COUNT);
    random.shuffle(&mut forks);
    forks.truncate(trials - own);
    let planning = tensile_tensor::Options {
        choice: Choice::Measure(own),
        forks,
        workspace_limit: config.globals.method.workspace.unwrap_or(u64::MAX),
        cache: Cache::user().filter(|_| !options.no_cache),
    };
    Ok(operations.into_iter().map(|operation| (operation, planning.clone())).collect())
}

struct Tuner {
    device: Arc<dyn Device>,
    rows: csv::Writer<File>,
    progress: Progress,
    /// Candidates that gave wrong results.
    wrong: usize,
}

impl Tuner {
    /// Checks and times each candidate, and gives the fastest that is right.
    fn winner(&mut self, operation: &Operation, options: &tensile_tensor::Options) -> Result<Compiled> {
        let device = &self.device;
        let candidates = Compiled::candidates(device.info(), operation, options)?;
        let plans: Vec<_> = candidates.iter().map(|it| Plan::load(device, operation, it.clone())).try_collect()?;
        let trial = Trial::new(&**device, operation, plans.iter().map(Plan::workspace_bytes).max().unwrap_or(0))?;
        let [described, estimated] = [operation.to_string(), device.info().emulated.to_string()];
        let mut timed = vec![];
        for (plan, compiled) in plans.iter().zip(candidates) {
            let (time, status) = match trial.check(plan, Trial::SCALARS)? {
                Ok(_) => {
                    let time = plan.time(&**device, &trial.arguments)?;
                    timed.push((time, compiled));
                    (format!("{:.2}", time.as_secs_f64() * 1e6), "ok".into())
                }
                Err(fault) => {
                    self.progress.note(format_args!("wrong: {}\n  {described}\n  {fault}", plan.description()));
                    self.wrong += 1;
                    (String::new(), format!("wrong: {fault}"))
                }
            };
            self.rows.write_record([&described, &time, &estimated, &status, plan.description()])?;
        }
        self.rows.flush()?;
        let (_, fastest) = timed.into_iter().min_by_key(|(time, _)| *time).context("no candidate is right")?;
        Ok(fastest)
    }
}

/// Gives the number of sizes that were tuned.
pub fn tune(configs: &[Config], Args { options, out, no_library, .. }: &Args) -> Result<usize> {
    let groups = configs.iter().flat_map(|config| config.groups.iter().map(move |group| (config, group)));
    let groups = groups.filter(|(_, group)| !group.contractions.is_empty()).collect_vec();
    if groups.is_empty() {
        return Ok(0);
    }
    let device = DeviceArg { device: options.device.first().copied() }.open()?;
    let target = device.info().target;
    let all = groups.iter().map(|(config, group)| jobs(config, group, options, target)).flatten_ok();
    // An operation that several groups have is tuned once, with the forks of all.
    let mut jobs = Vec::<(Operation, tensile_tensor::Options)>::new();
    let mut places = HashMap::new();
    for (operation, planning) in all.collect::<Result<Vec<_>>>()? {
        let place = *places.entry(operation.canonical()).or_insert(jobs.len());
        match jobs.get_mut(place) {
            Some((_, known)) => known.forks.extend(planning.forks),
            None => jobs.push((operation, planning)),
        }
    }

    let (path, library) = (out.join(DATA).join("contractions.csv"), out.join(LIBRARY_FOLDER));
    let mut tuner =
        Tuner { device, rows: create(&path)?, progress: Progress::new("contractions", jobs.len()), wrong: 0 };
    let (start, limit) = (Instant::now(), options.search(false, Shard::WHOLE).time);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(options.jobs.map_or(0, usize::from)).build()?;
    for (operation, mut planning) in jobs.iter().cloned() {
        // When the time is up, the sizes that are left get the model's favourite.
        if limit.is_some_and(|limit| start.elapsed() > limit) {
            planning.choice = Choice::Model;
        }
        let compiled = pool.install(|| tuner.winner(&operation, &planning));
        let compiled = compiled.map_err(|error| anyhow!("{error:#}\n  in {operation}"))?;
        if !no_library {
            Library::at(&library).add(target, &Entry { operation, compiled })?;
        }
        tuner.progress.advance(1);
    }
    let Tuner { wrong, progress, .. } = tuner;
    drop(progress);
    let summary = format!("{wrong} candidates gave wrong results; see {}", path.display());
    ensure!(wrong == 0 || !configs[0].globals.exit_on_fails, summary);
    if wrong > 0 {
        warn(summary);
    }
    eprintln!("tuned {} contractions into {}", jobs.len(), if *no_library { path } else { library }.display());
    Ok(jobs.len())
}

fn create(path: &Path) -> Result<csv::Writer<File>> {
    let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
    let mut rows = csv::Writer::from_writer(file.with_context(|| format!("cannot write {}", path.display()))?);
    rows.write_record(["operation", "time_us", "estimated", "status", "kernels"])?;
    Ok(rows)
}
