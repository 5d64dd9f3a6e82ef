//! Proposes solutions: a search space for a problem type, and a stand-in for a solution that cannot be built.

mod hopper;

use itertools::{Itertools, iproduct};
use tensile_core::{
    Accumulation, Family, MatrixShape, Multiply, ProblemType, Solution, Split, Structure, Target, Tuning, Vendor,
};

use crate::{
    Gemm,
    atom::{Atom, Unit, table},
};

/// Tiles from the most to the least generally useful.
const TILES: &[[u32; 2]] = &[
    [128, 128],
    [64, 64],
    [128, 64],
    [64, 128],
    [256, 128],
    [128, 256],
    [32, 32],
    [64, 32],
    [32, 64],
    [128, 32],
    [64, 16],
    [16, 64],
    [16, 16],
];

/// Solutions worth trying for a problem type, all of which can be built. The first works for any problem of the type,
/// with no workspace, and is a fair choice where nothing has been measured.
pub fn search_space(problem: &ProblemType, target: Target) -> Vec<Solution> {
    let family = target.family();
    let plain = structures(problem, family).map(|structure| Solution::new(*problem, structure));
    let mut plain = plain.filter(|solution| Gemm::resolve(solution, target).is_ok());
    let candidates = match family {
        Family::Hopper => hopper::search_space(problem, plain.next()),
        _ => with_variants(&plain.collect_vec(), family),
    };
    candidates.into_iter().unique().filter(|solution| Gemm::resolve(solution, target).is_ok()).collect()
}

/// Structures for the fastest unit that the family has for the type, through the register pipeline.
fn structures(problem: &ProblemType, family: Family) -> impl Iterator<Item = Structure> {
    let instructions = table::instructions(family, Atom::input_type(problem));
    let usable = instructions.filter(|&(unit, shape)| unit != Unit::Wgmma && shape.blocks == 1);
    let shapes: Vec<MatrixShape> = usable.map(|(_, shape)| shape).unique_by(|shape| shape.m).collect();
    let multiplies: Vec<_> = match shapes[..] {
        [] => [[16, 16], [16, 8], [8, 8]].map(|threads| Multiply::Fma { threads }).into(),
        _ => iproduct!(shapes, [[2, 2], [4, 1], [1, 4], [1, 1], [4, 2]])
            .map(|(shape, waves)| Multiply::Matrix { shape, blocks_m: 1, waves })
            .collect(),
    };
    let depths = [64, 128, 32].map(|bytes| (bytes / problem.a.bytes()).max(4));
    let all = iproduct!(TILES, depths, multiplies).map(move |(&tile, depth, multiply)| Structure {
        tile,
        depth,
        multiply,
        local_split: 1,
        wave_size: family.wave_size(),
    });
    let words = crate::parts::Number::exact_type(problem.compute).bytes() / 4;
    all.filter(move |structure| {
        let threads = match structure.multiply {
            Multiply::Fma { threads } => threads[0] * threads[1],
            Multiply::Matrix { waves, .. } => waves[0] * waves[1] * structure.wave_size,
        };
        (4..=128).contains(&(structure.tile[0] * structure.tile[1] * words / threads))
    })
}

/// The plain solutions, then the same with wide loads where those are not the default, and the small ones with k split.
fn with_variants(plain: &[Solution], family: Family) -> Vec<Solution> {
    let wide = Tuning { load_width: [Some(16); 2], ..Tuning::default() };
    let tuning = if family.vendor() == Vendor::Nvidia { wide } else { Tuning::default() };
    let all = iproduct!(plain, [1, 4, 16])
        .filter(|(solution, count)| *count == 1 || solution.structure.tile.iter().all(|&side| side <= 64));
    let variants = all.map(|(solution, count)| Solution { tuning, split: split(count), ..solution.clone() });
    plain.iter().cloned().chain(variants).collect()
}

/// A deterministic split of k over the grid.
fn split(count: u32) -> Option<Split> {
    (count > 1).then_some(Split { count, accumulation: Accumulation::BufferPerSlice })
}

/// The solution that can be built and is most like `solution`. It keeps the assumptions, and the split if it can.
pub fn nearest(solution: &Solution, target: Target) -> Option<Solution> {
    let Structure { tile, depth, .. } = solution.structure;
    let distance = |other: &Structure| {
        let ratio = |a: u32, b: u32| (f64::from(a.max(1)) / f64::from(b.max(1))).ln().abs();
        let sides = ratio(tile[0], other.tile[0]) + ratio(tile[1], other.tile[1]);
        (1000.0 * (2.0 * sides + ratio(depth, other.depth))) as u32
            + u32::from(other.multiply != solution.structure.multiply)
    };
    let shallower = [1, 2, 4].map(|divisor| Structure { depth: depth / divisor, ..solution.structure });
    let candidates =
        shallower.into_iter().chain(structures(&solution.problem, target.family())).sorted_by_key(distance);
    iproduct!(candidates, [solution.split, None])
        .map(|(structure, split)| Solution { structure, split, tuning: Tuning::default(), ..solution.clone() })
        .find(|candidate| Gemm::resolve(candidate, target).is_ok())
}
