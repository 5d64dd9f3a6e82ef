//! Predicts a solution's time from a problem's sizes.
//!
//! The nearest tuned size says little about a new one, because time jumps whenever the tiles spill into another round
//! over the compute units. So the model counts what jumps (rounds, turns of the main loop, bytes) exactly, and
//! leaves only the price of each count to be fitted.

use std::{iter::zip, ops::Range};

use serde::{Deserialize, Serialize};
use serde_big_array::BigArray;

use crate::{Multiply, Operand, Persistence, Problem, Scalar, Solution, Split, Tuning};

/// The terms that occupy the compute units, and those that occupy memory meanwhile. The rest overlap with nothing.
const COMPUTE: Range<usize> = 0..17;
const MEMORY: Range<usize> = 17..22;
/// The terms for the megabytes of A and B that are read in place, those of D, the launch, and those that are copied.
const INPUTS: usize = MEMORY.start;
const RESULT: usize = INPUTS + 1;
const LAUNCH: usize = MEMORY.end;
const COPIES: usize = 32;
/// The most turns of an input that a persistent work group can be counted on to keep.
const RESIDENT_TURNS: f32 = 4.0;
/// An input of fewer megabytes lies in so few slices of the cache that all first loads queue for them.
const HOT_MEGABYTES: f32 = 0.01;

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
    #[serde(with = "BigArray")]
    pub prices: [f32; Self::TERMS],
}

impl CostModel {
    /// The number of kinds of work.
    pub const TERMS: usize = 36;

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

    /// A lower bound: the launch, the bytes and the first six terms, with nothing rounded up.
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
        let [rounds, busiest] = [rounds, average].map(|count| [count.max(whole), (count * turns).max(slice)]);
        let counts = [rounds, busiest, [average, average * turns]];
        let compute = zip(counts.as_flattened(), &self.prices).map(|(count, price)| count * price).sum();
        let inputs = (m + n) * k * problem.ty.a.bytes() as f32 * self.prices[INPUTS].min(self.prices[COPIES]);
        let memory = (inputs + m * n * problem.ty.dest.bytes() as f32 * self.prices[RESULT]) * batch * 1e-6;
        // The margin is for rounding.
        0.999 * (overlapped(compute, memory) + self.prices[LAUNCH])
    }

    /// Counts the work in `problem`.
    pub fn terms(&self, problem: &Problem, compute_units: u32) -> [f32; Self::TERMS] {
        let parts = |size: u64, part: u32| size.div_ceil(part.max(1).into());
        let count = |axis: usize, size| parts(parts(size, self.tile[axis]), self.cluster[axis]);
        let (along_m, along_n) = (count(0, problem.m) as f32, count(1, problem.n) as f32);
        let [tile_m, tile_n, depth] = self.tile.map(|side| side.max(1) as f32);
        let [cluster_m, cluster_n, cluster_k] = self.cluster.map(|side| side.max(1) as f32);
        let (cluster_size, occupancy) = (cluster_m * cluster_n * cluster_k, self.occupancy.max(1) as f32);
        let (units, clusters) = (compute_units as f32, along_m * along_n * problem.batch as f32);
        let fill = |most| {
            Split::filling(most, (units * occupancy) as u64, (clusters * cluster_size) as u64, count(2, problem.k))
        };
        let slices = if self.fills { fill(self.slices) } else { self.slices };
        let (turns, slices) = (count(2, parts(problem.k, slices)) as f32, slices as f32);

        // A cluster must lie within one group of units, so large ones leave about one unit in eleven unused.
        let places = match cluster_size > 2.0 {
            true => (units * 10.0 / 11.0 * occupancy / cluster_size).floor() / occupancy,
            false => (units / cluster_size).floor(),
        };
        // Work groups on the average unit and on the busiest, and the rounds in which that one runs them. While units
        // have room to spare, a launch that overlaps the one before it crowds onto those that are free first.
        let average = clusters * slices / places.max(1.0);
        let (busiest, rounds, crowded) = match self.streams {
            true => (average, average / occupancy, 0.0),
            false => (
                average.ceil(),
                (average / occupancy).ceil(),
                (2.0 * average).ceil().min(average.ceil().max(occupancy)),
            ),
        };
        let covered = |size: u64, cover: f32| size as f32 / cover.max(1.0);
        let rows = covered(problem.m, along_m * cluster_m * tile_m);
        let columns = covered(problem.n, along_n * cluster_n * tile_n);
        let filled_turns = covered(problem.k, slices * cluster_k * depth);

        let may_keep = self.stays && !self.streams && problem.batch == 1 && turns <= RESIDENT_TURNS;
        // A kept input is loaded once, but counts for eight turns: the shipped prices were fitted to that count.
        let loads = |across: f32| if may_keep && across == 1.0 { (rounds * turns / 8.0).max(1.0).recip() } else { 1.0 };
        let [a, b] = [self.input(problem, 0, loads(along_m)), self.input(problem, 1, loads(along_n))];
        let d_bytes = problem.ty.dest.bytes();
        let d = problem.m as f32 * problem.n as f32 * problem.batch as f32 * d_bytes as f32 * 1e-6;
        let column_of_d = (problem.tensors[Operand::D].strides[1] | problem.m).wrapping_mul(d_bytes.into());
        let d_is_off = |bytes: u64| f32::from(column_of_d % bytes > 0);
        let reads_c = f32::from(problem.beta != Scalar::default());
        let straddled = 2.0 * (a.sectors * tile_m / cluster_n + b.sectors * tile_n / cluster_m) / (tile_m + tile_n);
        let copied = a.copied * a.megabytes + b.copied * b.megabytes;
        // The busiest unit has at least one tile on an edge.
        let overhang = a.overhang * (busiest / along_m).max(1.0) + b.overhang * (busiest / along_n).max(1.0);
        let stored = busiest * rows * columns;
        [
            // Compute.
            rounds,
            rounds * turns,
            busiest,
            busiest * turns,
            average,
            average * turns,
            crowded * turns,
            rounds * turns * busiest.min(2.0),
            overhang * filled_turns,
            busiest * (turns - filled_turns).clamp(0.0, 1.0) / (slices * cluster_k),
            busiest * filled_turns * (a.loads * rows * tile_m + b.loads * columns * tile_n) / (tile_m + tile_n),
            (a.queue * along_n + b.queue * along_m) * 1e-3,
            average * turns * straddled,
            average * turns * (a.lines + b.lines),
            stored,
            stored * reads_c,
            stored * d_is_off(8),
            // Memory.
            a.megabytes + b.megabytes - copied,
            d,
            d * reads_c,
            a.sectors * a.megabytes * along_n + b.sectors * b.megabytes * along_m,
            d * d_is_off(32) * f32::from(along_m * cluster_m > 1.0),
            // The launch, the first loads of all units at once, the memory's run-up, and the last tile's stores.
            1.0,
            average.min(1.0),
            average.min(occupancy) * (a.sectors + b.sectors),
            average.min(occupancy) * turns.min(RESIDENT_TURNS) * (a.heat + b.heat),
            (a.megabytes + b.megabytes + d).sqrt(),
            rows * columns,
            // Sums that meet.
            if self.slices > 1 { d * slices } else { 0.0 },
            slices.log2(),
            if self.streams { average.recip().max(1.0).min(turns) } else { 0.0 },
            // Copies, which are slower once they outgrow the cache or are mostly padding.
            a.copied.max(b.copied),
            copied,
            copied * (1.0 + copied / 10.0).log2() + a.padding + b.padding,
            // Narrow stores, and waits for C.
            stored * d_is_off(16),
            rounds * reads_c,
        ]
    }

    fn input(&self, problem: &Problem, side: usize, loads: f32) -> Input {
        let (operand, element) = ([Operand::A, Operand::B][side], problem.ty.a.bytes());
        let ([rows, columns], k_contiguous) = (problem.stored_shape(operand), problem.ty.k_contiguous()[side]);
        let bits = problem.tensors[operand].strides[1].wrapping_mul(element.into()).trailing_zeros();
        let copied = bits < self.alignment[side].trailing_zeros() || (self.transposes && !k_contiguous);
        let piece = self.tile[side].clamp(1, if k_contiguous || self.transposes { 64 } else { 128 / element });
        let beyond = (u64::from(piece) - [problem.m, problem.n][side] % u64::from(piece)) as u32 % piece;
        let column_bytes = (rows as f32 * element as f32).max(1.0);
        let bytes = column_bytes * columns as f32;
        let megabytes = bytes * problem.batch as f32 * 1e-6;
        Input {
            megabytes,
            loads,
            heat: (HOT_MEGABYTES / megabytes).min(1.0),
            padding: if copied { megabytes * 16.0 / column_bytes } else { 0.0 },
            queue: loads * bytes / column_bytes.min(128.0) / (bytes / 128.0).clamp(1.0, 64.0),
            copied: copied.into(),
            sectors: (!copied && bits < 5).into(),
            lines: (!copied && (5..7).contains(&bits)).into(),
            overhang: loads * beyond as f32 * self.tile[2] as f32 * element as f32 * 1e-3,
        }
    }

    /// The time of work that is already counted. Arithmetic and traffic overlap: the longer hides most of the shorter.
    pub fn total(&self, terms: &[f32; Self::TERMS]) -> f32 {
        let [compute, memory, serial] = self.costs(terms);
        overlapped(compute, memory) + serial
    }

    /// Each term's share of the [total](Self::total): by how many percent that grows when its price grows by one.
    pub fn shares(&self, terms: &[f32; Self::TERMS]) -> [f32; Self::TERMS] {
        let [compute, memory, serial] = self.costs(terms);
        let both = overlapped(compute, memory).max(f32::MIN_POSITIVE);
        let exposed = |term| match term {
            _ if COMPUTE.contains(&term) => compute / both,
            _ if MEMORY.contains(&term) => memory / both,
            _ => 1.0,
        };
        std::array::from_fn(|term| self.prices[term] * terms[term] * exposed(term) / (both + serial))
    }

    fn costs(&self, terms: &[f32; Self::TERMS]) -> [f32; 3] {
        let cost = |range: Range<usize>| range.map(|term| self.prices[term] * terms[term]).sum();
        [cost(COMPUTE), cost(MEMORY), cost(MEMORY.end..Self::TERMS)]
    }

    /// Plausible prices for a solution that nobody has measured: where a search starts, and what a fit is drawn to.
    pub fn guess(solution: &Solution) -> Self {
        let Solution { problem, structure, .. } = solution;
        let Tuning { cluster, occupancy, stream_k, fill, load_width, .. } = solution.tuning;
        let (tile, by_tma) = ([structure.tile[0], structure.tile[1], structure.depth], solution.asks_for_tma());
        let slices = solution.split.map_or(1, |split| split.count);
        let ([m, n, k], bytes) = (tile.map(|side| side as f32), problem.a.bytes() as f32);
        // Multiply-adds and bytes that one compute unit manages in a microsecond.
        let rate = match structure.multiply {
            Multiply::Fma { .. } => 1.5e5,
            multiply if multiply.is_wgmma() => 7.4e6 / bytes,
            _ if bytes < 4.0 || problem.xf32 => 4e6 / bytes,
            _ => 2.3e5,
        } / if problem.a.is_complex() { 4.0 } else { 1.0 };
        let (load, store) = ((m + n) * k * bytes / if by_tma { 9e4 } else { 4e4 }, m * n / 2e4);
        let turn = (m * n * k / rate).hypot(load);
        let (wait, zeros, queue) = if by_tma { (0.03, 0.03, 0.5) } else { (0.3, 0.001, 0.001) };
        let launches = if slices > 1 { 4.0 } else { 2.0 };
        #[rustfmt::skip]
        let prices = [
            0.5, wait, 0.05 + 0.2 * store, 0.6 * turn, 0.2 * store, 0.2 * turn, 0.1 * turn, 0.05 * turn,
            zeros, 50.0 * zeros * load, 0.2 * load, queue, 0.2 * load, 0.05 * load, 0.5 * store, store, 0.3 * store,
            0.22, 0.25, 0.25, 0.02, 0.08,
            launches, 0.5, 0.1, 0.05, 0.1, 0.3 * store,
            0.5, 0.1, store,
            1.5, 0.4, 0.05,
            store, 0.3,
        ];
        Self {
            tile,
            cluster: cluster.unwrap_or([1; 3]),
            slices,
            fills: fill,
            stays: solution.persistence != Persistence::Off,
            streams: stream_k,
            occupancy: occupancy.unwrap_or(1),
            alignment: load_width
                .map(|width| if by_tma { 16 } else { (width.unwrap_or(1) * problem.a.bytes()).min(16) }),
            transposes: solution.needs_contiguous_k(),
            reach: None,
            prices,
        }
    }
}

fn overlapped(compute: f32, memory: f32) -> f32 {
    (compute * compute + memory * memory).sqrt()
}

/// What the model needs to know of A or B. A condition is 0 or 1.
struct Input {
    megabytes: f32,
    /// The share of the tiles that load it. The others find it in shared memory.
    loads: f32,
    /// From 0 to 1, how much it suffers for being [small](HOT_MEGABYTES).
    heat: f32,
    /// The most megabytes by which its copy is larger.
    padding: f32,
    /// The requests that one pass over it makes of each slice of the cache. A small input lies in few of them.
    queue: f32,
    /// Whether it is copied first, and then comes from the cache.
    copied: f32,
    /// Whether its columns straddle the cache's sectors, or else its lines.
    sectors: f32,
    lines: f32,
    /// The kilobytes of zeros that TMA makes up in each turn of a tile on the edge.
    overhang: f32,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DataType, ProblemType, Structure, Transpose};

    fn model(cluster: [u32; 3], slices: u32) -> CostModel {
        let mut prices = [0.0; CostModel::TERMS];
        prices[3] = 1.0;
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
            let prices = std::array::from_fn(|_| if random.u8(..4) == 0 { random.f32() } else { 0.0 });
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
        let model = CostModel { prices: [0.1; CostModel::TERMS], ..model([1; 3], 2) };
        let shares = model.shares(&model.terms(&problem(1001, 700, 333), 4));
        assert!((shares.iter().sum::<f32>() - 1.0).abs() < 1e-5);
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
