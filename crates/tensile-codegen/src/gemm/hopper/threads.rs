//! Consumers that read their operands into registers, for the types that `wgmma` lacks. With the copying left to TMA,
//! their loop is little but multiplications.

use super::{Hopper, fence_for_tma, ring::Ring};
use crate::{
    atom::Engine,
    gemm::{
        Frame,
        operands::{self, rows_per_lane, steps},
        schedule::Work,
        tiling::Accumulators,
    },
    ir::Intrinsic,
    layout::widest,
    parts::Number,
};

/// Multiplications in the unrolled part of a turn: more would overflow the instruction cache.
const UNROLLED: u32 = 1024;

/// The k that each of the four lanes of a row takes from a line, where those are wide elements for the matrix unit.
/// Taken in [rotated order](operands::Staged::rotation), they meet no bank conflicts under the swizzle in any layout.
pub fn rotation(frame: &Frame) -> Option<u32> {
    let element = frame.problem.a.bytes();
    (frame.tiling.atom.k_groups == 4 && element >= 8 && (frame.depth * element).is_multiple_of(128))
        .then(|| 32 / element)
}

/// Consecutive k that a lane reads in one step.
fn span(frame: &Frame) -> u32 {
    let atom = &frame.tiling.atom;
    // Elements that are converted, or multiplied one by one, may come from any register of a wide read.
    let loose = atom.engine == Engine::Fma || atom.input != frame.problem.a;
    let wanted = match frame.problem.k_contiguous() {
        _ if rotation(frame).is_some() => 1,
        [true, _] | [_, true] if loose => 16 / frame.problem.a.bytes(),
        // Lanes that read every other line of the swizzle meet no bank conflicts.
        [false, _] if atom.k_groups > 1 => 2,
        _ => 1,
    };
    atom.k_values * widest(steps(frame, atom.k_values), wanted / atom.k_values)
}

/// Registers for operands: the smaller side of a step is held whole, while the other streams past.
pub fn registers(frame: &Frame) -> u32 {
    let side =
        |dim: usize| frame.tiling.repeats[dim] * rows_per_lane(frame, dim) * span(frame) * frame.problem.a.bytes() / 4;
    side(0).min(side(1)) + side(0).max(side(1)) / 2
}

pub fn main_loop<'b>(hopper: &Hopper, frame: &Frame, ring: &Ring<'b>, work: &Work<'b>) -> Vec<Number<'b>> {
    let (b, tiling, span) = (work.k_length.builder, &frame.tiling, span(frame));
    let sums = Accumulators::zeros(b, tiling, &frame.problem);
    let per_step = sums.0.len() as u32 * span / tiling.atom.k_values;
    let unrolled = widest(steps(frame, span), UNROLLED / per_step);
    let laps = steps(frame, span) / unrolled;
    b.count(b.u32(0), work.k_length, frame.depth, |k| {
        let stage = ring.await_filled();
        let sources = ring.sources(stage, k / frame.depth);
        let lap = |lap| {
            for step in 0..unrolled {
                let read = |dim: usize| {
                    let base = sources[dim] * hopper.stage_bytes() + hopper.input_offset(dim);
                    operands::read(frame, dim, &hopper.inputs[dim], base, b.thread(), span, lap * unrolled + step)
                };
                operands::multiply(frame, &[0, 1].map(read), &sums);
            }
        };
        if laps == 1 {
            lap(b.u32(0))
        } else {
            b.count(b.u32(0), laps, 1, |index| lap(index.below(laps)))
        }
        // An arrival alone does not keep TMA from overwriting what is still being read.
        fence_for_tma(b);
        b.effect(Intrinsic::builtin("__syncwarp"), &[]);
        ring.release(stage);
    });
    sums.finish()
}
