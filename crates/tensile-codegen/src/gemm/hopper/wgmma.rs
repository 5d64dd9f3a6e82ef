//! Consumers that multiply straight from shared memory, with the matrix unit running a turn ahead of them.

use std::iter::zip;

use itertools::iproduct;

use super::{Hopper, WARPGROUP, ring::Ring};
use crate::{
    gemm::{Frame, schedule::Work, tiling::Accumulators},
    ir::{Intrinsic, Mutable, Special, Val},
    parts::Number,
};

const FENCE: &str = "wgmma.fence.sync.aligned;";
const COMMIT: &str = "wgmma.commit_group.sync.aligned;";

/// The matrix unit keeps few bits of FP8 sums, so each turn's are added to f32 sums outside it.
fn promotes(frame: &Frame) -> bool {
    frame.problem.a.is_fp8()
}

/// Registers that the loop needs beside the sums.
pub fn registers(frame: &Frame) -> u32 {
    if promotes(frame) { frame.tiling.atom.sum_type().lanes } else { 0 }
}

fn instruction(frame: &Frame, accumulate: bool) -> Intrinsic {
    let (atom, problem) = (&frame.tiling.atom, &frame.problem);
    let [first, second] = atom.order().map(|dim| u8::from(!problem.k_contiguous()[dim]));
    let options = match problem.a.bytes() {
        _ if problem.a.is_integer() => String::new(),
        2 => format!(", 1, 1, {first}, {second}"),
        _ => ", 1, 1".into(),
    };
    let (n, k, types, accumulate) =
        (atom.size[atom.order()[1]], atom.k_values, atom.ptx_types(problem), u8::from(accumulate));
    Intrinsic::ptx(format!("wgmma.mma_async.sync.aligned.m64n{n}k{k}.{types} {{$0}}, $1, $2, {accumulate}{options};"))
}

/// Waits for every `wgmma`. Naming the variable keeps the compiler from reading it any earlier.
fn wait_for(sum: Mutable<'_>) {
    sum.update_in_place(Intrinsic::ptx("wgmma.wait_group.sync.aligned 0;"), &[]);
}

/// Multiplies one tile. `meanwhile` is other work for each turn, done while the matrix unit is busy.
pub fn main_loop<'b>(
    hopper: &Hopper,
    frame: &Frame,
    ring: &Ring<'b>,
    work: &Work<'b>,
    warpgroup: Val<'b>,
    meanwhile: impl Fn(),
) -> Vec<Number<'b>> {
    let (b, tiling) = (warpgroup.builder, &frame.tiling);
    let sums = Accumulators::zeros(b, tiling, &frame.problem);
    let starts = [0, 1].map(|dim| {
        let address = b.special(Special::SharedBase) + hopper.input_offset(dim);
        hopper.inputs[dim].descriptor_start(address, tiling.wave_origin(dim, warpgroup * WARPGROUP))
    });
    let ptx = |text: &'static str| b.effect(Intrinsic::ptx(text), &[]);
    let (steps, repeats) = (0..frame.depth / tiling.atom.k_values, 0..sums.0.len() as u32);
    let issue = |sources: [Val<'b>; 2], sum: Mutable<'b>, repeat: u32, step: u32, accumulate: bool| {
        let rows = [repeat % tiling.repeats[0], repeat / tiling.repeats[0]];
        let descriptors = tiling.atom.order().map(|dim| {
            let start = starts[dim] + sources[dim] * (hopper.stage_bytes() / 16);
            hopper.inputs[dim].descriptor(start, rows[dim] * tiling.group_pitch(dim), step * tiling.atom.k_values)
        });
        sum.update_in_place(instruction(frame, accumulate), &descriptors);
    };

    if promotes(frame) {
        let partial = b.var("partial", b.bits(tiling.atom.sum_type(), 0));
        b.count(b.u32(0), work.k_length, frame.depth, |k| {
            let stage = ring.await_filled();
            let sources = ring.sources(stage, k / frame.depth);
            for repeat in repeats.clone() {
                partial.update_in_place(Intrinsic::ptx(FENCE), &[]);
                steps.clone().for_each(|step| issue(sources, partial, repeat, step, step > 0));
                ptx(COMMIT);
                wait_for(partial);
                if repeat + 1 == repeats.end {
                    ring.release(stage);
                }
                let terms = partial.get().lanes();
                let add = |sum: Val<'b>| zip(sum.lanes(), terms).map(|(x, y)| x + y).collect::<Vec<_>>();
                sums.update(repeat as usize, |sum| b.vector(&add(sum.re)).into());
            }
            meanwhile();
        });
        return sums.finish();
    }
    // The last wait stays inside the branch: ptxas serialises every wgmma if the zeros can reach it directly.
    b.when(work.k_length.differs(0), || {
        let (done, previous) = (b.var("done", b.u32(0)), b.var("previous", b.u32(0)));
        b.repeat(|| {
            let (k, stage) = (done.get(), ring.await_filled());
            let sources = ring.sources(stage, k / frame.depth);
            ptx(FENCE);
            iproduct!(steps, repeats)
                .for_each(|(step, repeat)| issue(sources, sums.0[repeat as usize][0], repeat, step, true));
            ptx(COMMIT);
            ptx("wgmma.wait_group.sync.aligned 1;");
            b.when(k.differs(0), || ring.release(previous.get()));
            meanwhile();
            previous.set(stage);
            done.set(k + frame.depth);
            (k + frame.depth).lt(work.k_length)
        });
        sums.0.iter().for_each(|parts| wait_for(parts[0]));
        ring.release(previous.get());
    });
    sums.finish()
}
