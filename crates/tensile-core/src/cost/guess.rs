//! The cost model that follows from a solution's parameters alone.

use super::{CostModel, terms::*};
use crate::{Multiply, Persistence, Solution, Tuning};

impl CostModel {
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
        let compute = Compute {
            rounds: Groups { groups: 0.5, turns: wait },
            busiest: Groups { groups: 0.05 + 0.2 * store, turns: 0.6 * turn },
            average: Groups { groups: 0.2 * store, turns: 0.2 * turn },
            crowded_turns: 0.1 * turn,
            shared_turns: 0.05 * turn,
            zeros,
            empty_turn: 50.0 * zeros * load,
            loads: 0.2 * load,
            queue,
            sector_turns: 0.2 * load,
            line_turns: 0.05 * load,
            stores: 0.5 * store,
            stores_with_c: store,
            narrow_stores: 0.3 * store,
        };
        let memory = Memory { inputs: 0.22, d: 0.25, c: 0.25, straddling_inputs: 0.02, straddling_d: 0.08 };
        let serial = Serial {
            launch: if slices > 1 { 4.0 } else { 2.0 },
            first_loads: 0.5,
            first_straddling_loads: 0.1,
            first_hot_loads: 0.05,
            run_up: 0.1,
            last_stores: 0.3 * store,
            partial_sums: 0.5,
            slice_levels: 0.1,
            sharers: store,
            copy_launch: 1.5,
            copies: 0.4,
            slow_copies: 0.05,
            unmapped_stores: store,
            waits_for_c: 0.3,
        };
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
            prices: Terms { compute, memory, serial },
        }
    }
}
