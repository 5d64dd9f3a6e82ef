//! Judges the search and the cost model by the journals of a real GPU, with no GPU.
//!
//! ```text
//! cargo run --release -p tensile-tune --example replay -- search 10% JOURNAL
//! cargo run --release -p tensile-tune --example replay -- select 48 JOURNAL
//! ```
//!
//! The journal is of an exhaustive run, and both tasks search it again within a budget, taking each time from it.
//! `search` compares the winners with the true ones. `select` holds back a fifth of the sizes in turn, fits cost models
//! to what the search found on the rest, and selects by them.

use std::error::Error;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use itertools::Itertools;
use tensile_core::Problem;
use tensile_tune::search::{Bench, Budget, Search, Shard, Strategy, Visit};
use tensile_tune::{Candidate, Outcome, Ranking, Results, Stage, Standings, Trials, cost_models};

const SEEDS: u64 = 5;
const FOLDS: usize = 5;

fn main() -> Result<(), Box<dyn Error>> {
    let args = std::env::args().skip(1).collect_vec();
    let usage = "usage: replay search|select BUDGET JOURNAL";
    let [task, budget, journal] = &args[..] else { return Err(usage.into()) };
    let (budget, all) = (budget.parse()?, Results::read(Path::new(journal))?);
    match task.as_str() {
        "search" => search(&all, budget),
        "select" => select(&all, budget),
        _ => Err(usage.into()),
    }
}

/// What a search within `budget` would have recorded.
fn replay(all: &Results, strategy: Strategy, budget: Budget, seed: u64) -> Result<Results, Box<dyn Error>> {
    let bench = Replay { all, asked: Mutex::default() };
    Search { strategy, trials: Some(budget), time: None, shard: Shard::WHOLE, seed }.run(&all.jobs, &bench)?;
    Ok(Results { trials: bench.asked.into_inner().expect("no holder panics"), ..all.clone() })
}

/// Answers trials from a journal, and keeps those that were asked for.
struct Replay<'a> {
    all: &'a Results,
    asked: Mutex<Trials>,
}

impl Replay<'_> {
    fn look_up(&self, job: usize, candidate: usize, case: usize, stage: Stage) -> Option<&Outcome> {
        let job = &self.all.jobs[job];
        let find = |stage| self.all.trials.get(job.case_id(case), &job.candidates[candidate].name(), stage);
        find(stage).or_else(|| find(Stage::Screen))
    }
}

impl Bench for Replay<'_> {
    fn compute_units(&self) -> u32 {
        self.all.setup.compute_units
    }

    fn is_exact(&self) -> bool {
        self.all.setup.estimated
    }

    fn accepts(&self, job: usize, candidate: usize, case: usize) -> bool {
        self.look_up(job, candidate, case, Stage::Screen).is_some()
    }

    fn measure(&self, visits: &[Visit], _: Option<Instant>) -> tensile_tune::Result<Vec<Vec<Option<Outcome>>>> {
        let answer = |&Visit { job, case, .. }: &Visit, &(candidate, stage): &(usize, Stage)| {
            let (outcome, job) = (self.look_up(job, candidate, case, stage)?.clone(), &self.all.jobs[job]);
            self.asked.lock().unwrap().insert(
                job.case_id(case),
                job.candidates[candidate].name(),
                stage,
                outcome.clone(),
            );
            Some(outcome)
        };
        Ok(visits.iter().map(|visit| visit.trials.iter().map(|trial| answer(visit, trial)).collect()).collect())
    }
}

fn search(all: &Results, budget: Budget) -> Result<(), Box<dyn Error>> {
    let count = |results: &Results| -> usize {
        results
            .jobs
            .iter()
            .flat_map(|job| (0..job.cases.len()).map(|case| results.trials.on(job.case_id(case)).count()))
            .sum()
    };
    let truth = rankings(all);
    let kernels = truth.iter().flat_map(|ranking| &ranking.entries).unique_by(|entry| &entry.candidate.kernel).count();
    println!("{}: {} sizes, {kernels} kernels that ran, {} trials", all.setup.device, truth.len(), count(all));
    for strategy in [Strategy::Guided, Strategy::Random, Strategy::Exhaustive] {
        let (mut losses, mut trials) = (Vec::new(), 0);
        for seed in 0..SEEDS {
            let found = replay(all, strategy, budget, seed)?;
            let loss = |(found, truth): (&Ranking, _)| {
                loss(truth, found.entries.first().map(|it| (0.0, it.candidate)).into_iter())
            };
            losses.push(geometric_mean(&rankings(&found).iter().zip(&truth).filter_map(loss).collect_vec()));
            trials = trials.max(count(&found));
        }
        let (mean, worst) = (percent(geometric_mean(&losses)), percent(losses.into_iter().fold(0.0, f32::max)));
        println!(
            "{strategy:?}: {mean:.2}% behind the best over {SEEDS} seeds, {worst:.2}% at worst, with {trials} trials"
        );
    }
    Ok(())
}

fn select(all: &Results, budget: Budget) -> Result<(), Box<dyn Error>> {
    let (found, units) = (replay(all, Strategy::Guided, budget, 0)?, all.setup.compute_units);
    for (found, truth) in found.standings(|_, _, _| true).iter().zip(all.standings(|_, _, _| true)) {
        let (mut by_model, mut by_nearest) = (Vec::new(), Vec::new());
        for fold in 0..FOLDS {
            let rest =
                found.rankings.iter().enumerate().filter(|(index, it)| index % FOLDS != fold && !it.entries.is_empty());
            let rest = Standings { rankings: rest.map(|(_, ranking)| ranking.clone()).collect(), ..found.clone() };
            let winners = rest.winners();
            let models =
                cost_models(winners.iter().map(|it| &it.solution).collect(), std::slice::from_ref(&rest), units);
            for held in truth.rankings.iter().skip(fold).step_by(FOLDS) {
                let problem = &held.case.problem;
                let predicted =
                    winners.iter().map(|&winner| (models[&winner.solution].predict(problem, units), winner));
                by_model.extend(loss(held, predicted));
                let distance = |other: &Problem| {
                    let sides = [(problem.m, other.m), (problem.n, other.n), (problem.k, other.k)];
                    sides.iter().map(|&(a, b)| (a.abs_diff(b) as f32).powi(2)).sum()
                };
                by_nearest.extend(loss(
                    held,
                    rest.rankings.iter().map(|it| (distance(&it.case.problem), it.entries[0].candidate)),
                ));
            }
        }
        for (way, losses) in [("cost models", by_model), ("the nearest row", by_nearest)] {
            let (mean, worst) = (percent(geometric_mean(&losses)), percent(losses.iter().copied().fold(0.0, f32::max)));
            println!(
                "{} by {way}: {mean:.1}% behind over {} sizes, {worst:.0}% at worst",
                truth.problem.name(),
                losses.len()
            );
        }
    }
    Ok(())
}

/// The time of the candidate with the least score, of those that accept the case, over the best time.
fn loss<'a>(truth: &Ranking, scored: impl Iterator<Item = (f32, &'a Candidate)>) -> Option<f32> {
    let mut choices = scored.sorted_by(|a, b| a.0.total_cmp(&b.0));
    let chosen = choices.find_map(|(_, choice)| truth.entries.iter().find(|entry| entry.candidate == choice))?;
    Some(chosen.time / truth.entries[0].time)
}

fn rankings(results: &Results) -> Vec<Ranking<'_>> {
    results.standings(|_, _, _| true).into_iter().flat_map(|standings| standings.rankings).collect()
}

fn geometric_mean(ratios: &[f32]) -> f32 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f32>() / ratios.len() as f32).exp()
}

fn percent(ratio: f32) -> f32 {
    100.0 * (ratio - 1.0)
}
