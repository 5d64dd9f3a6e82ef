//! Counts the work that a solution makes of a problem.

use super::{CostModel, terms::*};
use crate::{Operand, Problem, Scalar, Split};

/// The most turns of an input that a persistent work group can be counted on to keep.
const RESIDENT_TURNS: f32 = 4.0;
/// An input of fewer megabytes lies in so few slices of the cache that all first loads queue for them.
const HOT_MEGABYTES: f32 = 0.01;

impl CostModel {
    /// Counts the work in `problem`.
    pub fn terms(&self, problem: &Problem, compute_units: u32) -> Terms {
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
        let with_turns = |groups| Groups { groups, turns: groups * turns };
        let compute = Compute {
            rounds: with_turns(rounds),
            busiest: with_turns(busiest),
            average: with_turns(average),
            crowded_turns: crowded * turns,
            shared_turns: rounds * turns * busiest.min(2.0),
            zeros: overhang * filled_turns,
            empty_turn: busiest * (turns - filled_turns).clamp(0.0, 1.0) / (slices * cluster_k),
            loads: busiest * filled_turns * (a.loads * rows * tile_m + b.loads * columns * tile_n) / (tile_m + tile_n),
            queue: (a.queue * along_n + b.queue * along_m) * 1e-3,
            sector_turns: average * turns * straddled,
            line_turns: average * turns * (a.lines + b.lines),
            stores: stored,
            stores_with_c: stored * reads_c,
            narrow_stores: stored * d_is_off(8),
        };
        let memory = Memory {
            inputs: a.megabytes + b.megabytes - copied,
            d,
            c: d * reads_c,
            straddling_inputs: a.sectors * a.megabytes * along_n + b.sectors * b.megabytes * along_m,
            straddling_d: d * d_is_off(32) * f32::from(along_m * cluster_m > 1.0),
        };
        let serial = Serial {
            launch: 1.0,
            first_loads: average.min(1.0),
            first_straddling_loads: average.min(occupancy) * (a.sectors + b.sectors),
            first_hot_loads: average.min(occupancy) * turns.min(RESIDENT_TURNS) * (a.heat + b.heat),
            run_up: (a.megabytes + b.megabytes + d).sqrt(),
            last_stores: rows * columns,
            partial_sums: if self.slices > 1 { d * slices } else { 0.0 },
            slice_levels: slices.log2(),
            sharers: if self.streams { average.recip().max(1.0).min(turns) } else { 0.0 },
            copy_launch: a.copied.max(b.copied),
            copies: copied,
            slow_copies: copied * (1.0 + copied / 10.0).log2() + a.padding + b.padding,
            unmapped_stores: stored * d_is_off(16),
            waits_for_c: rounds * reads_c,
        };
        Terms { compute, memory, serial }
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
