//! From the user's files to jobs for one GPU.

use std::fs;
use std::path::PathBuf;

use itertools::Itertools;
use rayon::prelude::*;
use tensile_codegen::{Gemm, search_space};
use tensile_config::benchmark::{Case, Config, Group, Space};
use tensile_config::log::{self, Kind, Workload};
use tensile_core::{DataType, Operand, Problem, ProblemType, Solution, Target};
use tensile_library::built_in;

use crate::{Candidate, Error, Job, Result};

/// The most combinations that a group may spell out for an exhaustive search.
pub const MAX_EXHAUSTIVE: u128 = 1_000_000;
/// The most combinations that any other search chooses from. A larger space is sampled.
pub const MAX_SAMPLED: u128 = 20_000;
/// The most pairs of a candidate and a size in one run.
pub const MAX_PAIRS: usize = 50_000_000;

/// Reads configs, rocBLAS logs and tables of sizes. The logs and tables together make one last config.
pub fn read_inputs(paths: &[PathBuf], types: &[DataType], overrides: &[String]) -> Result<Vec<Config>> {
    let (mut configs, mut workload, mut warnings) = (Vec::new(), Workload::default(), Vec::new());
    for path in paths {
        let calls = |workload: &Workload| workload.cases().fold(0, |sum: u64, case| sum.wrapping_add(case.calls));
        let before = calls(&workload);
        match Kind::of(path)? {
            Kind::Config => {
                configs.push(Config::read(path, overrides)?);
                continue;
            }
            Kind::AlternateConfig => Err(tensile_config::Error::new("this config needs --alternate-format")),
            Kind::Logic => Err(tensile_config::Error::new("this is logic, which `tensile retune` takes")),
            Kind::Log => log::read_log(log::open(path)?, &mut workload),
            Kind::Sizes => log::read_sizes(&fs::read(path).map_err(Error::at(path))?, types, &mut workload),
        }
        .map_err(|error| error.in_file(path))?;
        let unlisted = std::mem::take(&mut workload.unread) - workload.warnings.len() as u64;
        let more = (unlisted > 0).then(|| tensile_config::Error::new(format!("{unlisted} more calls cannot be read")));
        let unread = workload.warnings.drain(..).chain(more).map(|warning| warning.in_file(path)).collect_vec();
        if calls(&workload) == before {
            let nothing = || tensile_config::Error::new("it holds no GEMM to tune").in_file(path);
            return Err(unread.into_iter().next().unwrap_or_else(nothing).into());
        }
        warnings.extend(unread);
    }
    if workload.cases().next().is_some() {
        configs.push(Config { warnings, ..Config::from_workload(&workload, overrides)? });
    }
    Ok(configs)
}

/// Refuses, before anything is expanded, a space that no exhaustive search would finish.
pub fn check_exhaustive(config: &Config) -> Result<()> {
    let spaces = config.groups.iter().filter_map(|group| Some((group, group.space.as_ref()?.written())));
    let Some((group, count)) = spaces.into_iter().find(|&(_, count)| count > MAX_EXHAUSTIVE) else { return Ok(()) };
    let cause = format!(
        "{count} combinations are past the limit of {MAX_EXHAUSTIVE} for an exhaustive search; \
         give --trials or --time for a guided one"
    );
    Err(located(config, group, cause).into())
}

/// How to turn configs into jobs.
#[derive(Clone, Copy, Debug)]
pub struct Planner {
    /// The GPU.
    pub target: Target,
    /// Whether every combination is wanted, however many there are.
    pub exhaustive: bool,
    /// Sizes are cut down to this.
    pub max_size: Option<u64>,
    /// A group keeps at most this many sizes.
    pub sample: Option<usize>,
    /// Seeds the samples.
    pub seed: u64,
}

impl Planner {
    /// Gives a job for each group that has solutions, and tells `note` what is left out and why.
    pub fn jobs(&self, configs: &[Config], mut note: impl FnMut(tensile_config::Error)) -> Result<Vec<Job>> {
        let (mut jobs, mut pairs) = (Vec::<Job>::new(), 0);
        for (config, group) in configs.iter().flat_map(|config| config.groups.iter().map(move |group| (config, group)))
        {
            let problem = match &group.problem {
                Ok(problem) => problem,
                Err(_) if !group.contractions.is_empty() => continue,
                Err(cause) => {
                    note(tensile_config::Error { message: format!("left out: {}", cause.message), ..cause.clone() });
                    continue;
                }
            };
            let (candidates, rejections): (Vec<_>, Vec<_>) =
                self.candidates(problem, group.space.as_ref()).into_iter().partition_result();
            let mut say = |message| note(located(config, group, message));
            if candidates.is_empty() || config.globals.print_rejections {
                let reasons =
                    rejections.into_iter().counts().into_iter().sorted_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
                let shown = if config.globals.print_rejections { usize::MAX } else { 3 };
                reasons.take(shown).for_each(|(reason, count)| say(format!("{count} rejected: {reason}")));
            }
            if candidates.is_empty() {
                say(format!("left out: no solution of {} can be built for {}", problem.name(), self.target));
            }
            // `Fp16AltImpl` is a solution's parameter that changes its problem type.
            for ty in candidates.iter().map(|candidate| candidate.solution.problem).unique() {
                let of_type = candidates.iter().filter(|candidate| candidate.solution.problem == ty);
                let number = jobs.iter().filter(|job| job.candidates[0].solution.problem == ty).count();
                let job = Job {
                    name: format!("{}_{number:02}", ty.name()),
                    naming: config.naming.clone(),
                    method: config.globals.method,
                    candidates: distinct(of_type.cloned()),
                    cases: self.cases(&group.cases, ty),
                };
                pairs += job.candidates.len() * job.cases.len();
                if pairs > MAX_PAIRS {
                    let cause =
                        format!("the run has more than the limit of {MAX_PAIRS} pairs of a candidate and a size");
                    return Err(located(config, group, cause).into());
                }
                jobs.push(job);
            }
        }
        Ok(jobs)
    }

    fn candidates(&self, problem: &ProblemType, space: Option<&Space>) -> Vec<Result<Candidate, String>> {
        let resolve = |solution| Candidate::resolve(solution, self.target);
        let Some(space) = space else {
            let shipped = built_in::tuned(*problem, self.target).expect("the built-in logic is sound");
            let with_model = |it: Candidate| {
                let entry = shipped.iter().find(|entry| entry.solution == it.solution);
                Candidate { cost: entry.and_then(|entry| entry.cost), ..it }
            };
            return search_space(problem, self.target).into_par_iter().map(|it| resolve(it).map(with_model)).collect();
        };
        let (count, mut random) = (space.combinations(), fastrand::Rng::with_seed(self.seed));
        let numbers: Vec<u128> = if self.exhaustive || count <= MAX_SAMPLED {
            (0..count).collect()
        } else {
            std::iter::repeat_with(|| random.u128(..count)).unique().take(MAX_SAMPLED as usize).sorted().collect()
        };
        numbers
            .into_par_iter()
            .map(|number| space.solution(number, self.target.family().wave_size()).and_then(resolve))
            .collect()
    }

    /// The distinct cases, cut down as asked. An empty D leaves nothing to measure.
    pub fn cases(&self, cases: &[Case], ty: ProblemType) -> Vec<Case> {
        let cut = |case: &Case| {
            let problem = Problem { ty, ..case.problem };
            Case { problem: self.max_size.map_or(problem, |limit| cut_down(&problem, limit)), ..*case }
        };
        let filled = cases.iter().filter(|Case { problem, .. }| ![problem.m, problem.n, problem.batch].contains(&0));
        let cases = filled
            .map(cut)
            .unique_by(|Case { problem: it, .. }| (it.m, it.n, it.k, it.batch, it.tensors))
            .collect_vec();
        let Some(count) = self.sample else { return cases };
        let chosen = fastrand::Rng::with_seed(self.seed).choose_multiple(0..cases.len(), count.min(cases.len()));
        chosen.into_iter().sorted().map(|index| cases[index]).collect()
    }
}

impl Candidate {
    /// The solution with its kernel's name, or why the generator rejects it.
    pub fn resolve(solution: Solution, target: Target) -> Result<Self, String> {
        let kernel = Gemm::resolve(&solution, target).map_err(|rejection| rejection.to_string())?;
        Ok(Self { kernel: kernel.name().into(), solution, cost: None })
    }
}

/// Without the candidates that an earlier one equals in kernel, launch and assumptions.
pub fn distinct(candidates: impl Iterator<Item = Candidate>) -> Vec<Candidate> {
    candidates.unique_by(|candidate| (candidate.name(), candidate.solution.assumptions.clone())).collect()
}

fn located(config: &Config, group: &Group, message: String) -> tensile_config::Error {
    tensile_config::Error { file: config.file.clone(), line: group.line, key: None, message }
}

/// A small problem with the same edges: each size keeps its remainder by half the limit, and each tensor its padding.
fn cut_down(problem: &Problem, limit: u64) -> Problem {
    let half = (limit / 2).max(1);
    let cut = |size: u64| if size <= limit { size } else { half + (size - 1) % half + 1 };
    let mut small =
        Problem { m: cut(problem.m), n: cut(problem.n), k: cut(problem.k), batch: problem.batch.min(2), ..*problem };
    for operand in Operand::ALL {
        let ([rows, _], [small_rows, small_columns]) = (problem.stored_shape(operand), small.stored_shape(operand));
        let [element, column, batch] = problem.tensors[operand].strides;
        let padding = column.saturating_sub(rows.saturating_mul(element));
        let column = (small_rows * cut(element) + cut(padding)).max(1);
        small.tensors[operand].strides = [cut(element), column, if batch == 0 { 0 } else { column * small_columns }];
        small.tensors[operand].offset = cut(problem.tensors[operand].offset);
    }
    small
}
