//! The main loop for FMA, MFMA, WMMA and `mma.sync`, in which operands pass through registers to shared memory.
//!
//! This module plans it: how wide the accesses are and how far ahead they run, given what that costs in occupancy.
//! [`turns`] puts them in order.

mod turns;

use std::cmp::Reverse;

use itertools::iproduct;
use tensile_core::{Family, Solution, Vendor};

use self::turns::Turns;
use super::{
    Frame,
    copy::{Copier, CopyPlan, Feed},
    drain,
    occupancy::{self, Unit as ComputeUnit},
    operands::{rows_per_lane, steps},
    output::{self, Output},
    reduce,
    schedule::{Work, for_each_work},
    stage::{Pattern, SAMPLED_THREADS, Stage},
};
use crate::{
    Rejection,
    atom::{Engine, Unit},
    ir::{Builder, Val},
    layout::widest,
    parts::{Args, Number, grid},
    rejection::{fit, require},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pipeline {
    pub copies: [CopyPlan; 2],
    stages: [Stage; 2],
    /// Consecutive k that a lane reads in one step, for one or more issues of the atom.
    span: u32,
    /// Whether shared memory holds two turns, which saves one of the two barriers in each.
    double_buffered: bool,
    /// Whether each step's operands are read during the step before it.
    read_ahead: bool,
}

/// Registers for addresses, counters and temporaries: what LLVM usually takes, and what it may take.
const USUAL_SPARE_REGISTERS: u32 = 6;
const SPARE_REGISTERS: u32 = 20;
/// What it takes beside, for addresses in a second buffer.
const BUFFER_REGISTERS: u32 = 5;

/// The waves on a SIMD beyond which more are not worth a slower main loop.
fn enough_waves(frame: &Frame, read_ahead: bool) -> u32 {
    match frame.tiling.atom.engine.is_matrix() {
        // A matrix unit idles without reads ahead.
        true if !read_ahead => 2,
        _ if occupancy::comes_first(frame) => 8,
        _ => 4,
    }
}

/// The most elements that one load of A (`dim` 0) or B may move.
fn load_limit(frame: &Frame, solution: &Solution, dim: usize) -> u32 {
    let asked = solution.tuning.load_width[dim];
    // A vector may run over the end of a column, but not past the next, where memory may end. AMD's range check
    // catches whole words beyond that.
    let rows = solution.assumptions.least_free[dim];
    let safe = match frame.problem.a.bytes() {
        _ if frame.problem.k_contiguous()[dim] => 16,
        bytes if frame.wide_offsets[0] || (bytes == 1 && rows < 3) => rows + 1,
        _ => 16,
    };
    match frame.family.vendor() {
        _ if frame.problem.initial_strides_ab => 1,
        // Wider loads need aligned operands, so they are for tuning to ask for.
        Vendor::Nvidia => asked.unwrap_or(1),
        Vendor::Amd => asked.unwrap_or(safe).min(safe),
    }
}

/// Whether an operand is read up to 16 bytes of k at a time, as it arrives that way or is too narrow to read otherwise.
fn is_deep(frame: &Frame, dim: usize) -> bool {
    let element = frame.problem.a.bytes();
    match frame.tiling.atom.engine {
        Engine::Matrix(Unit::MmaSync, _) if element >= 8 && dim == 0 => false,
        engine => engine.is_matrix() && (frame.problem.k_contiguous()[dim] || element < 4),
    }
}

/// The choices that decide how many registers a kernel needs.
#[derive(Clone, Copy)]
struct Draft {
    span: u32,
    /// Consecutive k that lie together in each stage.
    chunks: [u32; 2],
    copies: [CopyPlan; 2],
    read_ahead: bool,
}

impl Draft {
    /// From the fastest to the most frugal.
    fn all(frame: &Frame, solution: &Solution) -> impl Iterator<Item = Self> {
        let (tiling, atom, element) = (&frame.tiling, &frame.tiling.atom, frame.problem.a.bytes());
        let (issues, is_amd) = (steps(frame, atom.k_values), frame.family.vendor() == Vendor::Amd);
        let most_issues = match is_deep(frame, 0) || is_deep(frame, 1) {
            true => 16 / (element * atom.k_values),
            // A step costs a wait, so it should have a few products.
            false if is_amd && atom.engine.is_matrix() => (4 / (tiling.repeats[0] * tiling.repeats[1])).min(issues / 2),
            false => 1,
        };
        let widest_issues = widest(issues, most_issues);
        let issues = [widest_issues, if is_amd { widest_issues.div_ceil(2) } else { widest_issues }];
        let consecutive =
            |dim: usize| atom.inputs[dim].values.0.first().filter(|digit| digit.1[1] == 1).map_or(1, |digit| digit.0);
        iproduct!([true, false], issues).map(move |(read_ahead, issues)| {
            let span = issues * atom.k_values;
            let chunks =
                [0, 1].map(|dim| widest(if is_deep(frame, dim) { span } else { consecutive(dim) }, 16 / element));
            let copies = [0, 1].map(|dim| CopyPlan::new(frame, dim, load_limit(frame, solution, dim), chunks[dim]));
            Self { span, chunks, copies, read_ahead }
        })
    }

    fn loaded_registers(&self) -> u32 {
        self.copies.iter().map(CopyPlan::registers).sum()
    }

    fn registers(&self, frame: &Frame, spare: u32) -> u32 {
        let Frame { tiling, problem, .. } = frame;
        let words = |dim| tiling.repeats[dim] * (rows_per_lane(frame, dim) * self.span * problem.a.bytes()).div_ceil(4);
        let others = self.loaded_registers() + ((words(0) + words(1)) << u32::from(self.read_ahead)) + spare;
        let (sums, scratch) =
            (tiling.sum_registers(problem), self.copies[0].scratch_registers().max(self.copies[1].scratch_registers()));
        match frame.family {
            // It keeps the sums of matrix instructions in a second file, and hands out as many of each.
            Family::Cdna1 if tiling.atom.engine.is_matrix() => 2 * sums.max(others),
            // Only sums can lie in the upper half of the file, and LLVM needs room to move in the lower.
            Family::Cdna2 | Family::Cdna3 | Family::Cdna4 if others + scratch > 200 => 312 + others + scratch,
            _ => sums + others,
        }
    }

    /// The best stages that take at most `limit` bytes, or else the smallest; and their passes of the banks.
    fn stages(&self, frame: &Frame, limit: u32) -> ([Stage; 2], u32) {
        let (element, unpadded) = (frame.problem.a.bytes(), unpadded_bytes(frame));
        let room = limit.saturating_sub(unpadded[0] + unpadded[1]) / 2;
        let [a, b] = [0, 1].map(|dim| {
            let patterns = [self.copies[dim].pattern(), read_pattern(frame, dim, self.span)];
            let limit = unpadded[dim] + room.min(unpadded[dim] / 2);
            let stage = Stage::plan(element, [frame.tile[dim], frame.depth], self.chunks[dim], &patterns, limit);
            (stage, stage.passes(&patterns))
        });
        ([a.0, b.0], a.1 + b.1)
    }
}

fn unpadded_bytes(frame: &Frame) -> [u32; 2] {
    frame.tile.map(|rows| rows * frame.depth * frame.problem.a.bytes())
}

impl Pipeline {
    pub fn plan(frame: &Frame, solution: &Solution) -> Result<Self, Rejection> {
        let (unit, sums) = (ComputeUnit::of(frame), frame.tiling.sum_registers(&frame.problem));
        let (register_limit, is_amd) = (unit.register_limit(frame.occupancy), frame.family.vendor() == Vendor::Amd);
        let buffers = solution.tuning.stages.unwrap_or(1);
        require(frame.cluster[..2] == [1, 1], "only wgmma kernels share loads within a cluster")?;
        fit("stages", buffers, 2)?;
        fit("registers for the sums", sums, register_limit)?;

        let least_bytes = buffers * unpadded_bytes(frame).iter().sum::<u32>();
        let groups = |draft: &Draft, bytes| unit.groups(draft.registers(frame, USUAL_SPARE_REGISTERS), bytes);
        let merit = |draft: &Draft| {
            let excess = draft.registers(frame, SPARE_REGISTERS).saturating_sub(register_limit);
            let enough = enough_waves(frame, draft.read_ahead);
            (Reverse(excess), is_amd.then(|| groups(draft, least_bytes).min(unit.groups_for(enough))))
        };
        let draft = Draft::all(frame, solution).min_by_key(|draft| Reverse(merit(draft))).expect("there are four");
        fit("registers", sums + draft.loaded_registers(), register_limit)?;

        // On AMD GPUs a second buffer is never worth the place of a work group, and padding only if it saves much.
        let limit = frame.family.shared_bytes() / frame.occupancy;
        let share = |bytes| limit.min(unit.shared_bytes / groups(&draft, bytes));
        let (mut stages, passes) = draft.stages(frame, limit / buffers);
        let bytes = |stages: &[Stage; 2]| stages[0].bytes() + stages[1].bytes();
        if is_amd && buffers * bytes(&stages) > share(least_bytes) {
            let (tight, tight_passes) = draft.stages(frame, share(least_bytes) / buffers);
            stages = if 2 * tight_passes <= 3 * passes { tight } else { stages };
        }
        let doubled = unit.groups(draft.registers(frame, USUAL_SPARE_REGISTERS + BUFFER_REGISTERS), 2 * bytes(&stages));
        let is_free = if is_amd { doubled == groups(&draft, bytes(&stages)) } else { 4 * bytes(&stages) <= limit };
        let double_buffered =
            solution.tuning.stages.map_or(is_free && 2 * bytes(&stages) <= limit, |stages| stages == 2);
        let Draft { span, copies, read_ahead, .. } = draft;
        let pipeline = Self { copies, stages, span, double_buffered, read_ahead };
        fit("bytes of shared memory", pipeline.shared_bytes(frame), limit).map(|()| pipeline)
    }

    fn turn_bytes(&self) -> u32 {
        self.stages[0].bytes() + self.stages[1].bytes()
    }

    pub fn shared_bytes(&self, frame: &Frame) -> u32 {
        reduce::shared_bytes(frame, self.turn_bytes() << u32::from(self.double_buffered))
    }

    /// The bytes to which A and B must be aligned.
    pub fn alignment(&self, frame: &Frame) -> [u32; 2] {
        let elements = |copy: CopyPlan| if frame.family.vendor() == Vendor::Nvidia { copy.vector } else { 1 };
        self.copies.map(|copy| elements(copy) * frame.problem.a.bytes())
    }

    pub fn emit<'b>(&self, frame: &Frame, b: &'b Builder, args: &Args<'b>) {
        grid::admit_next_kernel(b);
        drain::reserve(frame, b);
        for_each_work(frame, b, args, |work| {
            let thread = (b.thread() + work.opaque_zero(frame)).below(b.threads());
            output::prefetch_c(frame, args, &work, thread);
            grid::await_previous_kernel(b);
            let work = Work { k_length: work.k_length + work.opaque_zero(frame), ..work };
            let copiers = self.copies.map(|plan| Copier::new(plan, frame, args, &work, thread));
            let sums = self.main_loop(frame, &copiers, &work, thread);
            b.comment("Scale and store.");
            reduce::store(frame, &Output::new(frame, args, &work), &sums, thread, self.shared_bytes(frame));
            if frame.persistent {
                b.barrier();
            }
        });
    }

    /// Each thread's sums for one tile.
    pub fn main_loop<'b>(
        &self,
        frame: &Frame,
        feeds: &[impl Feed<'b>; 2],
        work: &Work<'b>,
        thread: Val<'b>,
    ) -> Vec<Number<'b>> {
        Turns { pipeline: self, frame, feeds, thread }.sum(work.k_length)
    }
}

fn read_pattern(frame: &Frame, dim: usize, span: u32) -> Pattern {
    let tiling = &frame.tiling;
    let origins = (0..SAMPLED_THREADS.min(tiling.threads())).map(|thread| tiling.input_origin(dim, thread));
    Pattern {
        block: [tiling.interleave[dim] * rows_per_lane(frame, dim), span],
        origins: origins.map(|[row, share]| [row, share * span]).collect(),
        count: steps(frame, span) * tiling.repeats[dim] / tiling.interleave[dim],
    }
}
