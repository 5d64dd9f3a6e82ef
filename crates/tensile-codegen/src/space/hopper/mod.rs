//! The search space of sm_90: each [`menu`] whose unit can multiply the type.

mod menu;

use itertools::iproduct;
use tensile_core::{DataType, Family, MatrixShape, Multiply, Persistence, ProblemType, Solution, Structure, Tuning};

use self::menu::{Menu, Shape, Way};
use super::split;
use crate::atom::{Atom, Unit, table};

/// The limit on a split that fills the GPU.
const MOST_SLICES: u32 = 512;
/// Shared memory that the stages of a multiprocessor's work groups may take together.
const STAGE_BYTES: u32 = 224 << 10;

/// What multiplies, and what feeds it.
#[derive(Clone, Copy)]
struct Maker<'a> {
    problem: &'a ProblemType,
    instruction: Option<(Unit, MatrixShape)>,
    by_tma: bool,
}

/// `fallback` serves any problem, and stays first.
pub fn search_space(problem: &ProblemType, fallback: Option<Solution>) -> Vec<Solution> {
    let find = |wanted| {
        table::instructions(Family::Hopper, Atom::matrix_type(problem, Family::Hopper)).find(|it| it.0 == wanted)
    };
    let (wgmma, mma_sync) = (find(Unit::Wgmma), find(Unit::MmaSync));
    let is_f32 = problem.a == DataType::F32 && !problem.xf32;
    let is_transposed = problem.a.bytes() == 4 && problem.k_contiguous() != [true; 2];
    let menus = [
        (mma_sync.is_some(), menu::DIRECT_MMA_SYNC, mma_sync, false),
        (is_f32 || problem.a == DataType::F64, menu::DIRECT_FMA, None, false),
        (problem.a.bytes() > 1, menu::DOT_PRODUCTS, None, false),
        (wgmma.is_some(), menu::WGMMA, wgmma, true),
        (wgmma.is_none() || is_transposed, menu::MMA_SYNC, mma_sync, true),
        (is_f32, menu::FMA, None, true),
    ];
    let served = menus.into_iter().filter(|&(serves, ..)| serves);
    let make = |(_, menu, instruction, by_tma)| Maker { problem, instruction, by_tma }.solutions(menu);
    fallback.into_iter().chain(served.flat_map(make)).collect()
}

impl Maker<'_> {
    fn solutions(self, menu: &Menu) -> Vec<Solution> {
        let entries = menu.iter().flat_map(|(ways, shapes)| iproduct!(*shapes, *ways));
        entries
            .flat_map(|(&shape, &way)| self.loads(shape).into_iter().flat_map(move |it| scheduled(it, way)))
            .collect()
    }

    /// A shape with each width of load that is worth a kernel.
    fn loads(self, shape @ ([rows, columns], _, local_split, ..): Shape) -> Vec<Solution> {
        let widths: &[[u32; 2]] = match self.problem.a.bytes() {
            _ if self.by_tma => return self.depths(self.plain(shape, [None; 2])),
            _ if self.instruction.is_none() => &[[1, 1]],
            1 => &[[4, 4]],
            2 if local_split > 1 => &[[1, 1], [8, 8]],
            2 if (rows, columns) == (64, 8) => &[[1, 1], [2, 1]],
            2 if (rows, columns) == (16, 32) => &[[1, 1], [1, 2]],
            _ => &[[1, 1]],
        };
        widths.iter().map(|widths| self.plain(shape, widths.map(Some))).collect()
    }

    /// The deeper f64 instruction passes over the sums half as often, which draws less power. Complex operands may not
    /// leave it the registers.
    fn depths(self, shallow: Solution) -> Vec<Solution> {
        let mut deep = shallow.clone();
        if let Multiply::Matrix { shape, .. } = &mut deep.structure.multiply {
            shape.k = 8;
        }
        match self.problem.a {
            DataType::F64 => vec![deep],
            DataType::C64 => vec![shallow, deep],
            _ => vec![shallow],
        }
    }

    fn plain(self, (tile, grid, local_split, occupancy, bytes): Shape, load_width: [Option<u32>; 2]) -> Solution {
        let multiply = match self.instruction {
            Some((Unit::Wgmma, shape)) => {
                let [m, n] = if tile[0] < shape.m { [tile[0], shape.m] } else { [shape.m, tile[1] / grid[1]] };
                Multiply::Matrix { shape: MatrixShape { m, n, ..shape }, blocks_m: 1, waves: grid }
            }
            Some((_, shape)) => Multiply::Matrix { shape, blocks_m: 1, waves: grid },
            None => Multiply::Fma { threads: grid },
        };
        let element = self.problem.a.bytes();
        let depth = (bytes / element).max(8);
        // The menus allow for the registers of narrower elements.
        let occupancy = if element == 16 && !self.by_tma { occupancy.div_ceil(2) } else { occupancy };
        let fitting = STAGE_BYTES / occupancy / ((tile[0] + tile[1]) * depth * element);
        let stages = (self.by_tma && !multiply.is_wgmma()).then_some(fitting.clamp(3, 6));
        let structure = Structure { tile, depth, multiply, local_split, wave_size: 32 };
        let tuning = Tuning { occupancy: Some(occupancy), stages, load_width, ..Tuning::default() };
        Solution { tuning, ..Solution::new(*self.problem, structure) }
    }
}

fn scheduled(plain: Solution, way: Way) -> Vec<Solution> {
    let with = |cluster, stream_k, persistence| {
        let tuning = Tuning { cluster: Some(cluster), stream_k, ..plain.tuning };
        Solution { tuning, persistence, ..plain.clone() }
    };
    let stay = Persistence::PerUnit(plain.tuning.occupancy.unwrap_or(1));
    match way {
        Way::Split(counts) => counts.iter().map(|&parts| with([1, 1, parts], false, Persistence::Off)).collect(),
        Way::Paired => [[2, 1, 1], [1, 2, 1]].map(|cluster| with(cluster, false, Persistence::Off)).into(),
        Way::Stay => vec![with([1; 3], false, stay)],
        Way::Herd => {
            let is_tall = plain.structure.tile[0] > plain.structure.tile[1];
            [2, 4].map(|count| with(if is_tall { [count, 1, 1] } else { [1, count, 1] }, false, stay)).into()
        }
        Way::Stream => vec![with([1; 3], true, stay)],
        Way::Fill => {
            vec![Solution { split: split(MOST_SLICES), tuning: Tuning { fill: true, ..plain.tuning }, ..plain }]
        }
        Way::Grind => {
            let Structure { tile, multiply, .. } = plain.structure;
            // Only `wgmma` is fast enough for the loads to be worth sharing.
            let sharings = match (multiply.is_wgmma(), tile[0] * tile[1]) {
                (true, ..=8192) => 5,
                (true, _) => 3,
                (false, _) => 1,
            };
            let clusters = [[1, 1, 1], [2, 1, 1], [1, 2, 1], [2, 2, 1], [1, 4, 1]].into_iter().take(sharings);
            let streams = !multiply.is_wgmma() || tile.iter().all(|side| side % 128 == 0);
            let ways = iproduct!([false, true], clusters).filter(|&(stream_k, _)| streams || !stream_k);
            ways.map(|(stream_k, cluster)| with(cluster, stream_k, stay)).collect()
        }
    }
}
