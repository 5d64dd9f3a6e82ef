//! Predicts a solution's time from a problem's sizes.
//!
//! The nearest tuned size says little about a new one, because time jumps whenever the tiles spill into another round
//! over the compute units. So the model counts what jumps (rounds, turns of the main loop, bytes) exactly, and
//! leaves only the price of each count to be fitted.

mod count;
mod guess;
mod terms;

use serde::{Deserialize, Serialize};

pub use self::terms::Terms;
use self::terms::{Groups, flat, priced};
use crate::Problem;

/// How a solution cuts a problem into work, and what each kind of work costs it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CostModel {
    /// The macro tile and the depth of a turn.
    pub tile: [u32; 3],
    /// Work groups per cluster along m, n and k.
    pub cluster: [u32; 3],
    /// Slices of k that meet in memory.
    pub slices: u32,
    /// Whether only those are used that [fill](Split::filling) the device.
    pub fills: bool,
    /// Whether work groups are persistent.
    pub stays: bool,
    /// Whether the turns of all tiles are shared out evenly (stream-K).
    pub streams: bool,
    /// Work groups that share a compute unit.
    pub occupancy: u32,
    /// The bytes to which A and B must be aligned, or else are copied first.
    pub alignment: [u32; 2],
    /// Whether they are also copied unless k is contiguous in them.
    pub transposes: bool,
    /// The longest time that the prices were fitted to, if they were.
    pub reach: Option<f32>,
    /// Microseconds per unit of each of [`Self::terms`].
    pub prices: Terms,
}

impl CostModel {
    /// The time of `problem`, in microseconds. Beyond its reach a model is made pessimistic: of many that extrapolate,
    /// the lowest is more likely to be wrong than fast.
    pub fn predict(&self, problem: &Problem, compute_units: u32) -> f32 {
        let time = self.total(&self.terms(problem, compute_units));
        self.reach.filter(|&reach| time > reach).map_or(time, |reach| time * (time / reach).sqrt().sqrt())
    }

    /// The same, unless a glance at the sizes shows it to be more than `limit`. The glance is much quicker.
    #[inline]
    pub fn predict_within(&self, problem: &Problem, compute_units: u32, limit: f32) -> Option<f32> {
        (self.least(problem, compute_units) <= limit).then(|| self.predict(problem, compute_units))
    }

    /// A lower bound: the launch, the bytes, the work groups and their turns, with nothing rounded up.
    #[inline]
    fn least(&self, problem: &Problem, compute_units: u32) -> f32 {
        let [m, n, k, batch] = [problem.m, problem.n, problem.k, problem.batch].map(|size| size as f32);
        let [tile_m, tile_n, depth] = self.tile.map(|side| side.max(1) as f32);
        let tiles = (m / tile_m).max(m.min(1.0)) * (n / tile_n).max(n.min(1.0)) * batch;
        let units = compute_units.max(self.cluster.into_iter().fold(1, u32::saturating_mul)) as f32;
        let (average, turns) = (tiles / units, k / depth);
        // Without stream-K, some unit has a whole slice of a tile.
        let whole = if self.streams { 0.0 } else { tiles.min(1.0) };
        let slice = whole * turns / (self.slices.max(1) as f32 * self.cluster[2].max(1) as f32);
        let rounds = average / self.occupancy.max(1) as f32;
        let on_busiest = |groups: f32| Groups { groups: groups.max(whole), turns: (groups * turns).max(slice) };
        let counts = [on_busiest(rounds), on_busiest(average), Groups { groups: average, turns: average * turns }];
        let Terms { compute, memory, serial } = &self.prices;
        let compute = priced(&counts, &[compute.rounds, compute.busiest, compute.average]);
        let inputs = (m + n) * k * problem.ty.a.bytes() as f32 * memory.inputs.min(serial.copies);
        let memory = (inputs + m * n * problem.ty.dest.bytes() as f32 * memory.d) * batch * 1e-6;
        // The margin is for rounding.
        0.999 * (overlapped(compute, memory) + serial.launch)
    }

    /// The time of work that is already counted. Arithmetic and traffic overlap: the longer hides most of the shorter.
    pub fn total(&self, terms: &Terms) -> f32 {
        let [compute, memory, serial] = self.costs(terms);
        overlapped(compute, memory) + serial
    }

    /// Each term's share of the [total](Self::total): by how many percent that grows when its price grows by one.
    pub fn shares(&self, terms: &Terms) -> Terms {
        let [compute, memory, serial] = self.costs(terms);
        let both = overlapped(compute, memory).max(f32::MIN_POSITIVE);
        let [in_compute, in_memory] = [flat(&terms.compute).len(), flat(&terms.memory).len()];
        let exposed = |term| match term {
            _ if term < in_compute => compute / both,
            _ if term < in_compute + in_memory => memory / both,
            _ => 1.0,
        };
        Terms::from_fn(|term| self.prices.values()[term] * terms.values()[term] * exposed(term) / (both + serial))
    }

    fn costs(&self, terms: &Terms) -> [f32; 3] {
        let Terms { compute, memory, serial } = &self.prices;
        [priced(&terms.compute, compute), priced(&terms.memory, memory), priced(&terms.serial, serial)]
    }
}

fn overlapped(compute: f32, memory: f32) -> f32 {
    (compute * compute + memory * memory).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DataType, Multiply, ProblemType, Solution, Structure, Transpose};

    fn model(cluster: [u32; 3], slices: u32) -> CostModel {
        let mut prices = Terms::from_fn(|_| 0.0);
        prices.compute.busiest.turns = 1.0;
        let multiply = Multiply::Fma { threads: [16, 16] };
        let structure = Structure { tile: [128, 128], depth: 64, multiply, local_split: 1, wave_size: 32 };
        CostModel { cluster, slices, prices, ..CostModel::guess(&Solution::new(problem(1, 1, 1).ty, structure)) }
    }

    fn problem(m: u64, n: u64, k: u64) -> Problem {
        Problem::packed(ProblemType::gemm(DataType::F16, Transpose::T, Transpose::N), m, n, k, 1)
    }

    #[test]
    fn one_more_tile_than_the_units_hold_costs_a_round() {
        let time = |m| model([1; 3], 1).predict(&problem(m, 128, 640), 4);
        assert_eq!([time(1), time(512), time(513)], [10.0, 10.0, 20.0]);
    }

    #[test]
    fn streaming_costs_only_the_share_of_a_round() {
        let mut streaming = model([1; 3], 1);
        streaming.streams = true;
        assert_eq!(streaming.predict(&problem(513, 128, 640), 4), 12.5);
    }

    #[test]
    fn a_model_is_distrusted_only_beyond_its_reach() {
        let time = |reach| CostModel { reach: Some(reach), ..model([1; 3], 1) }.predict(&problem(128, 128, 1024), 4);
        assert_eq!([time(16.0), time(1.0)], [16.0, 32.0]);
    }

    #[test]
    fn a_glance_never_rules_out_a_model_that_is_within_the_limit() {
        let (mut random, mut ruled_out) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100_000 {
            let [m, n, k, batch] = [16, 16, 16, 8].map(|bits| (random.f32() * bits as f32).exp2() as u64);
            let (problem, units) = (Problem::packed(problem(1, 1, 1).ty, m, n, k - 1, batch), random.u32(1..200));
            let [fills, stays, streams] = [(); 3].map(|()| random.bool());
            let prices = Terms::from_fn(|_| if random.u8(..4) == 0 { random.f32() } else { 0.0 });
            let plain = model([(); 3].map(|()| random.u32(1..3)), 1 << random.u32(..6));
            let model = CostModel { fills, stays, streams, occupancy: random.u32(1..5), prices, ..plain };
            let time = model.predict(&problem, units);
            assert_eq!(model.predict_within(&problem, units, time), Some(time), "{model:?} {problem:?} {units}");
            ruled_out += u32::from(model.predict_within(&problem, units, time / 2.0).is_none());
        }
        assert!(ruled_out > 1000, "{ruled_out}");
    }

    #[test]
    fn the_terms_shares_make_up_the_whole() {
        let model = CostModel { prices: Terms::from_fn(|_| 0.1), ..model([1; 3], 2) };
        let shares = model.shares(&model.terms(&problem(1001, 700, 333), 4));
        assert!((shares.values().iter().sum::<f32>() - 1.0).abs() < 1e-5);
    }

    #[test]
    fn a_filling_split_takes_only_the_slices_that_find_a_unit() {
        let filling = CostModel { fills: true, ..model([1; 3], 512) };
        assert_eq!([128, 256, 512].map(|m| filling.predict(&problem(m, 128, 1280), 4)), [5.0, 10.0, 20.0]);
    }

    #[test]
    fn a_split_pays_only_while_units_are_idle() {
        for split in [model([1; 3], 2), model([1, 1, 2], 1)] {
            assert_eq!([256, 512].map(|m| split.predict(&problem(m, 128, 640), 4)), [5.0, 10.0]);
        }
    }
}
