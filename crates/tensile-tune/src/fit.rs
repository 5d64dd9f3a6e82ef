//! Fits cost models to measured times.
//!
//! A search tries a solution mostly where it is good, so its samples are few and lopsided. Fitting therefore goes from
//! the general to the particular, each step drawn to the one before: all solutions for some element types together, then
//! those of one [`Kind`], then each solution over all four layouts, whose kernels cost nearly the same, and last each
//! layout.

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tensile_core::{CostModel, Multiply, Persistence, Problem, ProblemType, Solution, Structure, Terms, Transpose};

use crate::{Ranking, Standings};

const N: usize = Terms::COUNT;
/// What a factor of e on one price costs, as a squared relative error of one sample, at each of those steps.
const TYPE_PULL: f64 = 0.01;
const KIND_PULL: f64 = 0.03;
const SOLUTION_PULL: f64 = 0.012;
const LAYOUT_PULL: f64 = 0.2;
/// The relative error beyond which a sample counts as an outlier.
const OUTLIER: f64 = 0.3;
const STEPS: usize = 10;
const DAMPING: f64 = 0.003;
/// About how many samples a fit of several solutions takes.
const COMMON_SAMPLES: usize = 4000;

/// The cost models of winners.
pub type Models<'a> = FxHashMap<&'a Solution, CostModel>;

/// A solution's time, and the winner's on the same problem.
#[derive(Clone, Copy)]
pub(crate) struct Timing<'a> {
    pub solution: &'a Solution,
    pub problem: &'a Problem,
    pub time: f32,
    pub best: f32,
}

struct Point {
    model: CostModel,
    terms: Terms,
    log_time: f64,
    log_best: f64,
}

/// Solutions of one kind differ only in their sizes, so their prices are off the guess by like factors.
#[derive(PartialEq, Eq, Hash)]
struct Kind {
    problem: ProblemType,
    /// Whether it multiplies by `wgmma`, by any matrix instruction, and from what TMA brings.
    main_loop: [bool; 3],
    /// Whether it is persistent, splits k over the grid, and splits k over a cluster.
    schedule: [bool; 3],
}

impl Kind {
    fn of(solution: &Solution) -> Self {
        let Solution { problem, structure: Structure { multiply, .. }, tuning, split, persistence, .. } = *solution;
        let is_clustered = tuning.cluster.is_some_and(|[.., along_k]| along_k > 1);
        Self {
            problem,
            main_loop: [multiply.is_wgmma(), matches!(multiply, Multiply::Matrix { .. }), solution.asks_for_tma()],
            schedule: [persistence != Persistence::Off, split.is_some(), is_clustered],
        }
    }
}

/// The solution with its layout left out.
pub(crate) fn in_any_layout(solution: &Solution) -> Solution {
    let problem = ProblemType { trans_a: Transpose::N, trans_b: Transpose::N, ..solution.problem };
    Solution { problem, ..solution.clone() }
}

/// Gives a model for each of `winners`, each of which must have been timed in some layout.
pub fn cost_models<'a>(winners: Vec<&'a Solution>, all: &[Standings<'a>], compute_units: u32) -> Models<'a> {
    let timings = all.iter().flat_map(|standings| &standings.rankings).flat_map(|Ranking { case, entries, .. }| {
        let (problem, best) = (&case.problem, entries.first().map_or(0.0, |winner| winner.time));
        entries.iter().map(move |entry| Timing { solution: &entry.candidate.solution, problem, time: entry.time, best })
    });
    fit(winners, timings, compute_units)
}

/// The same, from bare times.
pub(crate) fn fit<'a>(
    winners: Vec<&'a Solution>,
    all: impl Iterator<Item = Timing<'a>>,
    compute_units: u32,
) -> Models<'a> {
    let mut timings: BTreeMap<_, Vec<Timing>> = winners.iter().map(|it| (in_any_layout(it), Vec::new())).collect();
    for timing in all {
        if let Some(timings) = timings.get_mut(&in_any_layout(timing.solution)) {
            timings.push(timing);
        }
    }
    let point = |model: CostModel, &Timing { problem, time, best, .. }: &Timing| {
        let [log_time, log_best] = [time, best].map(|time| f64::from(time).ln());
        Point { model, terms: model.terms(problem, compute_units), log_time, log_best }
    };
    let refit = |model: CostModel, timings: &[Timing], pull| {
        let (factors, loss) = minimise(&timings.iter().map(|timing| point(model, timing)).collect_vec(), pull);
        (scaled(model, &factors), loss)
    };
    // Scales the models of some solutions by the factors that fit them best together.
    let refit_together = |mut models: Vec<(_, CostModel)>, pull| {
        let all = models.iter().flat_map(|&(solution, model)| timings[solution].iter().map(move |it| (model, it)));
        let step = all.clone().count().div_ceil(COMMON_SAMPLES).max(1);
        let (factors, _) = minimise(&all.step_by(step).map(|(model, timing)| point(model, timing)).collect_vec(), pull);
        models.iter_mut().for_each(|(_, model)| *model = scaled(*model, &factors));
        models
    };

    let guesses = timings.keys().map(|solution| (solution, CostModel::guess(solution)));
    let types = guesses.into_group_map_by(|(solution, _)| solution.problem).into_par_iter();
    let kinds = types.flat_map(|(_, models)| {
        refit_together(models, TYPE_PULL).into_iter().into_group_map_by(|(solution, _)| Kind::of(solution))
    });
    let general = kinds.flat_map(|(_, models)| refit_together(models, KIND_PULL)).map(|(solution, guess)| {
        // Where a solution leaves its occupancy open, the times tell it.
        let fits = solution.tuning.occupancy.map_or(vec![1, 2, 4], |fixed| vec![fixed]).into_iter().map(|occupancy| {
            let mut model = guess;
            model.occupancy = occupancy;
            refit(model, &timings[solution], SOLUTION_PULL)
        });
        (solution, fits.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(guess, |(model, _)| model))
    });
    let general: FxHashMap<_, _> = general.collect();
    let particular = |winner: &'a Solution| {
        let family = in_any_layout(winner);
        let own = timings[&family].iter().copied().filter(|timing| timing.problem.ty == winner.problem);
        let reach = timings[&family].iter().map(|timing| timing.time).reduce(f32::max);
        (winner, CostModel { reach, ..refit(general[&family], &own.collect_vec(), LAYOUT_PULL).0 })
    };
    winners.into_par_iter().map(particular).collect()
}

impl Point {
    /// Selection is decided among those that are nearly best, and those that the model takes to be.
    fn weight(&self, miss: f64) -> f64 {
        ((2.0 * (self.log_best - self.log_time)).exp().max(0.15) * (-2.0 * miss.min(0.0)).exp()).min(1.0)
    }
}

/// The model with each price multiplied by e to the power of its factor, which keeps prices positive.
fn scaled(model: CostModel, factors: &[f64; N]) -> CostModel {
    CostModel { prices: Terms::from_fn(|term| model.prices.values()[term] * factors[term].exp() as f32), ..model }
}

/// The factors that fit best, and their loss, by damped Gauss-Newton steps on reweighted squares.
fn minimise(points: &[Point], pull: f64) -> ([f64; N], f64) {
    let error = |point: &Point, model: &CostModel| f64::from(model.total(&point.terms)).ln() - point.log_time;
    let mut factors = [0.0; N];
    for _ in 0..STEPS {
        let mut matrix: [[f64; N]; N] =
            std::array::from_fn(|i| std::array::from_fn(|j| f64::from(i == j) * (pull + DAMPING)));
        let mut gradient = factors.map(|factor| pull * factor);
        for point in points {
            let model = scaled(point.model, &factors);
            let (miss, slopes) = (error(point, &model), model.shares(&point.terms).values().map(f64::from));
            let weight = point.weight(miss) / (1.0 + (miss / OUTLIER).powi(2));
            for (i, slope) in slopes.iter().enumerate().filter(|(_, slope)| **slope != 0.0) {
                gradient[i] += weight * slope * miss;
                matrix[i].iter_mut().zip(slopes).for_each(|(cell, other)| *cell += weight * slope * other);
            }
        }
        factors.iter_mut().zip(solve(matrix, gradient)).for_each(|(factor, step)| *factor -= step.clamp(-0.8, 0.8));
    }
    let loss = |point: &Point| {
        let miss = error(point, &scaled(point.model, &factors));
        point.weight(miss) * (miss / OUTLIER).powi(2).ln_1p() * OUTLIER * OUTLIER
    };
    (factors, points.iter().map(loss).sum::<f64>() + pull * factors.iter().map(|it| it * it).sum::<f64>())
}

/// Solves a positive definite system, which needs no pivoting.
fn solve(mut matrix: [[f64; N]; N], mut right: [f64; N]) -> [f64; N] {
    for pivot in 0..N {
        for row in (0..N).filter(|&row| row != pivot) {
            let factor = matrix[row][pivot] / matrix[pivot][pivot];
            matrix[row] = std::array::from_fn(|column| matrix[row][column] - factor * matrix[pivot][column]);
            right[row] -= factor * right[pivot];
        }
    }
    std::array::from_fn(|row| right[row] / matrix[row][row])
}
