//! The tuner on a pretend GPU, whose times follow a formula of its own and whose kernels fail on demand.

mod journal;
mod merge;
mod search;
mod worker;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::iproduct;
use tensile_config::benchmark::{Case, Globals, Naming};
use tensile_config::logic::Logic;
use tensile_core::{
    Accumulation, DataType, MatrixShape, Multiply, Problem, ProblemType, Solution, Split, Structure, Transpose,
};
use tensile_tune::search::{Search, Shard, Strategy};
use tensile_tune::{Built, Candidate, Crew, Error, Job, Journal, Kernels, Outcome, Results, Rig, Setup, Trial};

const UNITS: u32 = 100;
const EXHAUSTIVE: Search =
    Search { strategy: Strategy::Exhaustive, trials: None, time: None, shard: Shard::WHOLE, seed: 0 };

fn problem_type() -> ProblemType {
    ProblemType::gemm(DataType::F16, Transpose::T, Transpose::N)
}

fn random_problem(random: &mut fastrand::Rng) -> Problem {
    let [m, n, k] = [(); 3].map(|()| 8 * 2f64.powf(2.0 + 8.0 * random.f64()) as u64);
    Problem::packed(problem_type(), m, n, k, 1)
}

/// Every `step`th of 1,200 candidates, on `cases` random sizes.
fn job(step: usize, cases: usize) -> Job {
    let sides = [16, 32, 64, 128, 256];
    let candidate = |(m, n, depth, stages, slices): (u32, u32, u32, u32, u32)| {
        let multiply =
            Multiply::Matrix { shape: MatrixShape { m: 16, n: 8, k: 16, blocks: 1 }, blocks_m: 1, waves: [1, 1] };
        let structure = Structure { tile: [m, n], depth, multiply, local_split: 1, wave_size: 32 };
        let mut solution = Solution::new(problem_type(), structure);
        solution.tuning.stages = Some(stages);
        solution.split = (slices > 1).then_some(Split { count: slices, accumulation: Accumulation::BufferPerSlice });
        Candidate { kernel: format!("MT{m}x{n}x{depth}_S{stages}"), solution, cost: None }
    };
    let candidates =
        iproduct!(sides, sides, [32, 64, 128], [2, 3, 4, 6], [1, 2, 4, 16]).step_by(step).map(candidate).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let cases = (0..cases).map(|_| Case { problem: random_problem(&mut random), calls: 1 }).collect();
    Job { name: "job".into(), naming: Naming::default(), method: Globals::default().method, candidates, cases }
}

/// Has what the cost model lacks: latency that stages hide, a cliff, and a quirk for each kernel.
fn true_time(solution: &Solution, problem: &Problem) -> f32 {
    let ([m, n], depth) = (solution.structure.tile, solution.structure.depth);
    let (stages, slices) = (solution.tuning.stages.unwrap(), solution.split.map_or(1, |split| split.count));
    let groups = problem.m.div_ceil(m.into()) * problem.n.div_ceil(n.into()) * u64::from(slices);
    let turns = problem.k.div_ceil((depth * slices).into()) as f32;
    let turn = ((m * n * depth) as f32 / 3e6).max(((m + n) * depth) as f32 / 4e4).max(0.6 / stages as f32);
    let cliff = if (m + n) * depth * stages > 100_000 { 3.0 } else { 1.0 };
    let quirk = 1.0 + 0.06 * fastrand::Rng::with_seed((m * 7919 + n * 131 + depth * 3 + stages).into()).f32();
    let reduction = if slices > 1 { 1.5 + (problem.m * problem.n) as f32 * slices as f32 * 2e-6 } else { 0.0 };
    let rounds = groups.div_ceil(UNITS.into()) as f32;
    2.0 + reduction + rounds * (0.1 * stages as f32 + (m * n) as f32 / 3e4 + turns * turn * cliff * quirk)
}

#[derive(Clone, Copy)]
struct Gpu<'a> {
    trials: &'a AtomicUsize,
    /// Overrules the formula.
    fate: fn(&Trial<'_>, usize) -> Option<Result<Outcome, Error>>,
}

impl Rig for Gpu<'_> {
    fn run(&mut self, trial: &Trial<'_>) -> Result<Outcome, Error> {
        let timed = Outcome::Timed(true_time(&trial.candidate.solution, trial.problem));
        let outcome = (self.fate)(trial, self.trials.load(Ordering::Relaxed)).unwrap_or(Ok(timed))?;
        self.trials.fetch_add(1, Ordering::Relaxed);
        Ok(outcome)
    }
}

struct AnyKernel;

impl Kernels for AnyKernel {
    fn accepts(&self, _: usize, _: usize, _: &Problem) -> bool {
        true
    }

    fn build(&self, _: &Candidate) -> Built {
        Ok([].into())
    }
}

fn setup() -> Setup {
    let (device, target, release) = ("pretend".into(), "sm_90".into(), "1".into());
    Setup { device, target, compute_units: UNITS, is_apu: false, estimated: false, release }
}

/// Runs a search on `devices` GPUs, and gives the journal's contents and the number of trials made.
fn run(
    path: &Path,
    job: &Job,
    search: Search,
    devices: usize,
    fate: fn(&Trial<'_>, usize) -> Option<Result<Outcome, Error>>,
) -> (Results, usize) {
    let (jobs, setup, trials) = (std::slice::from_ref(job), &setup(), &AtomicUsize::new(0));
    let mut journal = Journal::start(path, setup, jobs, search.shard, false).unwrap();
    let crew = Crew { jobs, setup, kernels: &AnyKernel, threads: 2, observer: &|_| {} };
    if crew.run(&search, &mut vec![Gpu { trials, fate }; devices], &mut journal).is_ok() {
        journal.finish().unwrap();
    }
    (Results::read(path).unwrap(), trials.load(Ordering::Relaxed))
}

fn tune(job: &Job, search: Search) -> (Results, usize) {
    run(&tempfile::tempdir().unwrap().path().join("journal"), job, search, 1, |_, _| None)
}

fn logic(results: &Results) -> Logic {
    tensile_tune::logic(&results.standings(|_, _, _| true), &results.setup).unwrap().remove(0)
}

/// The geometric mean, over `problems`, of the chosen solution's time over the best of `rivals`.
fn slowdown<'a>(choices: impl Iterator<Item = (&'a Solution, Problem)>, rivals: &[&Solution]) -> f32 {
    let ratio = |(chosen, problem): (&Solution, Problem)| {
        let best = rivals.iter().map(|rival| true_time(rival, &problem)).fold(f32::INFINITY, f32::min);
        (true_time(chosen, &problem) / best).ln()
    };
    let logs: Vec<f32> = choices.map(ratio).collect();
    (logs.iter().sum::<f32>() / logs.len() as f32).exp()
}
