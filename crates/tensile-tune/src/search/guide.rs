//! Predicts the time of a candidate on a case, whether or not either was tried.
//!
//! The cost model knows what follows from counting: rounds of tiles, turns, traffic. Boosted trees learn what it gets
//! wrong on this device, from the candidate's knobs and those counts, so one trial informs every case.

use tensile_core::{CostModel, Operand};

use super::boost::Trees;
use crate::fit::{Timing, fit};
use crate::{Job, Models};

/// A measured time, and the best on its case.
pub(super) struct Sample {
    pub candidate: usize,
    pub case: usize,
    pub time: f32,
    pub best: f32,
}

pub(super) struct Guide<'a> {
    job: &'a Job,
    compute_units: u32,
    guesses: Vec<CostModel>,
    trees: Trees,
}

/// The winners' fitted cost models.
pub(super) struct Selection<'a> {
    job: &'a Job,
    compute_units: u32,
    models: Models<'a>,
}

impl Selection<'_> {
    pub fn time(&self, winner: usize, case: usize) -> f32 {
        self.models[&self.job.candidates[winner].solution].predict(&self.job.cases[case].problem, self.compute_units)
    }
}

impl<'a> Guide<'a> {
    pub fn new(job: &'a Job, compute_units: u32) -> Self {
        let guesses = job.candidates.iter().map(|candidate| CostModel::guess(&candidate.solution)).collect();
        Self { job, compute_units, guesses, trees: Trees::default() }
    }

    pub fn learn(&mut self, samples: &[Sample], random: &mut fastrand::Rng) {
        let (guesses, columns) = self.describe(samples.iter().map(|sample| (sample.candidate, sample.case)));
        let errors = samples.iter().zip(guesses).map(|(sample, guess)| sample.time.ln() - guess).collect();
        // Telling the good from the best matters more than telling the bad from the worst.
        let weights: Vec<f32> = samples.iter().map(|sample| (sample.best / sample.time).powi(2).max(0.1)).collect();
        self.trees = Trees::fit(&columns, errors, &weights, random);
    }

    /// Fits the models by which a library would choose among `winners`.
    pub fn selection(&self, winners: impl Iterator<Item = usize>, samples: &[Sample]) -> Selection<'a> {
        let (job, compute_units) = (self.job, self.compute_units);
        let timings = samples.iter().map(|&Sample { candidate, case, time, best }| Timing {
            solution: &job.candidates[candidate].solution,
            problem: &job.cases[case].problem,
            time,
            best,
        });
        let winners = winners.map(|winner| &job.candidates[winner].solution).collect();
        Selection { job, compute_units, models: fit(winners, timings, compute_units) }
    }

    /// Whether an earlier tuning left any candidate a model.
    pub fn remembers(&self) -> bool {
        self.job.candidates.iter().any(|candidate| candidate.cost.is_some())
    }

    /// The time by such a model. A candidate without one comes last.
    pub fn remembered_time(&self, candidate: usize, case: usize) -> f32 {
        let predict = |model: CostModel| model.predict(&self.job.cases[case].problem, self.compute_units);
        self.job.candidates[candidate].cost.map_or(f32::INFINITY, predict)
    }

    /// The logarithms of the predicted times.
    pub fn log_times(&self, candidates: &[usize], case: usize) -> Vec<f32> {
        let (mut times, columns) = self.describe(candidates.iter().map(|&candidate| (candidate, case)));
        self.trees.add_to(&mut times, &columns);
        times
    }

    /// For pairs of candidate and case: the logarithm of the cost model's guess, and a column for each feature.
    fn describe(&self, pairs: impl Iterator<Item = (usize, usize)>) -> (Vec<f32>, Vec<Vec<f32>>) {
        let (mut guesses, mut columns) = (Vec::new(), Vec::<Vec<f32>>::new());
        for (candidate, case) in pairs {
            let (model, problem) = (&self.guesses[candidate], &self.job.cases[case].problem);
            let terms = model.terms(problem, self.compute_units);
            let guess = model.total(&terms);
            let [m, n, k, batch] = [problem.m, problem.n, problem.k, problem.batch].map(|size| size as f32);
            let [tile_m, tile_n, depth] = model.tile.map(|side| side as f32);
            let (busiest, average) = (terms.compute.busiest, terms.compute.average);
            let alignment = |operand: Operand| problem.tensors[operand].strides[1].trailing_zeros().min(6) as f32;
            let stages = self.job.candidates[candidate].solution.tuning.stages.unwrap_or(2) as f32;
            let derived = [
                m,
                n,
                k,
                m * n * batch,
                m * n * k * batch,
                alignment(Operand::A).min(alignment(Operand::B)),
                alignment(Operand::D),
                tile_m * tile_n,
                tile_m * tile_n * depth,
                (tile_m + tile_n) * depth * stages,
                model.cluster.iter().product::<u32>() as f32,
                m / tile_m,
                n / tile_n,
                average.groups,
                average.groups / busiest.groups.max(1.0),
                average.turns / average.groups,
                guess,
                guess / (m * n * k * batch).max(1.0),
            ];
            let knobs = self.job.candidates[candidate].knobs().map(|(_, value)| value as f32);
            columns.resize_with(derived.len() + knobs.len(), Vec::new);
            columns.iter_mut().zip(derived.into_iter().chain(knobs)).for_each(|(column, value)| column.push(value));
            guesses.push(guess.ln());
        }
        (guesses, columns)
    }
}
