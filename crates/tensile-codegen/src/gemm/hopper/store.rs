//! Stores D through shared memory, so that TMA writes it while the consumers go on to their next tile.
//!
//! Each warpgroup sends its 64 rows a few columns at a time, through two buffers in turn. As many results as registers
//! allow wait there, to be sent while the matrix unit works on the next tile. Where D is not aligned for a tensor map,
//! the warpgroup copies each buffer out itself, a column at a time, which still makes whole cache lines.

use std::iter::zip;

use itertools::iproduct;
use tensile_core::{Operand, abi::Arg};

use super::{WARPGROUP, fence_for_tma, fresh_thread, input::swizzled, uses_wgmma};
use crate::{
    gemm::{
        Frame,
        output::{Output, Run},
        reduce,
        schedule::Work,
    },
    ir::{Intrinsic, Mutable, Space, Special, Type, Val},
    parts::{Args, Bytes, Number},
};

const ROWS: u32 = 64;
const LINE_BYTES: u32 = 128;
const MOST_BUFFER_BYTES: u32 = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Staging {
    element: u32,
    /// Columns per buffer.
    columns: u32,
    /// The buffers' worth of results that wait in registers, to be sent during the next tile's first turns.
    deferred: u32,
}

impl Staging {
    /// `None` where plain stores do as well: for narrow or flat tiles, and for partial sums. Nor can FP8 results be
    /// staged, as a column of a buffer would not fill a line of the swizzle.
    pub fn plan(frame: &Frame, free_registers: u32) -> Option<Self> {
        let (element, [height, width]) = (frame.problem.dest.bytes(), frame.tiling.atom.size);
        let is_whole = frame.accumulation.is_none() && !reduce::is_needed(frame);
        let fills_lines = ROWS * element >= LINE_BYTES;
        let worthwhile = uses_wgmma(frame) && height == ROWS && width >= 32 && is_whole && fills_lines;
        let mut candidates = (1..=MOST_BUFFER_BYTES / (ROWS * element * 16)).rev().map(|count| 16 * count);
        let columns = candidates.find(|columns| worthwhile && width % columns == 0)?;
        let fitting = free_registers / Self { element, columns, deferred: 1 }.registers();
        let deferred = if frame.persistent { fitting.min(2 * frame.tiling.sums() / columns) } else { 0 };
        Some(Self { element, columns, deferred })
    }

    /// Registers per thread that it takes from the main loop.
    pub fn registers(self) -> u32 {
        self.deferred * self.buffer_bytes() / WARPGROUP / 4
    }

    fn buffer_bytes(self) -> u32 {
        ROWS * self.columns * self.element
    }

    pub fn bytes(self, frame: &Frame) -> u32 {
        frame.tiling.threads() / WARPGROUP * 2 * self.buffer_bytes()
    }

    /// The tile of D's tensor map.
    pub fn copy(self) -> [u32; 2] {
        [LINE_BYTES / self.element, self.columns]
    }

    /// Where an element lies in a buffer, under the 128-byte swizzle.
    fn offset<'b>(self, row: Val<'b>, column: Val<'b>) -> Val<'b> {
        let byte = row * self.element;
        byte / LINE_BYTES * (self.columns * LINE_BYTES) + swizzled(column, byte % LINE_BYTES, LINE_BYTES)
    }

    /// Starts a warpgroup's use of the staging area, which is at `offset` in shared memory.
    pub fn start<'a, 'b>(
        self,
        frame: &'a Frame,
        args: &'a Args<'b>,
        offset: u32,
        warpgroup: Val<'b>,
    ) -> Storer<'a, 'b> {
        let (b, tiling) = (warpgroup.builder, &frame.tiling);
        let corners = iproduct!(0..tiling.repeats[1], 0..tiling.repeats[0], 0..tiling.atom.size[1] / self.columns);
        let parts = corners.map(|(across, down, index)| {
            let within = [down * tiling.group_pitch(0), across * tiling.group_pitch(1) + index * self.columns];
            let corner = [0, 1].map(|dim| tiling.wave_origin(dim, warpgroup * WARPGROUP) + within[dim]);
            Part { corner, data: b.var("results", b.bits(Type::raw(self.buffer_bytes() / WARPGROUP), 0)) }
        });
        let parts: Vec<_> = parts.collect();
        let thread = (b.thread() % WARPGROUP).named("member");
        Storer {
            staging: self,
            frame,
            args,
            warpgroup,
            thread,
            buffers: warpgroup * (2 * self.buffer_bytes()) + offset,
            current: b.var("staged", b.u32(0)),
            sent: b.var("sent", b.u32(self.deferred)),
            tile: ["row", "column", "batch"].map(|label| b.var(label, b.u32(0))),
            parts,
        }
    }
}

/// The results for one buffer, while they wait in registers.
struct Part<'b> {
    /// Their first row and column in the tile.
    corner: [Val<'b>; 2],
    data: Mutable<'b>,
}

pub struct Storer<'a, 'b> {
    staging: Staging,
    frame: &'a Frame,
    args: &'a Args<'b>,
    warpgroup: Val<'b>,
    /// The thread's index in the warpgroup.
    thread: Val<'b>,
    buffers: Val<'b>,
    /// The offset of the buffer to fill next.
    current: Mutable<'b>,
    parts: Vec<Part<'b>>,
    /// How many of the deferred parts, which are the first, have gone.
    sent: Mutable<'b>,
    /// The first row and column, and the batch, of their tile.
    tile: [Mutable<'b>; 3],
}

impl<'b> Storer<'_, 'b> {
    /// Where in a part each of the thread's results belongs.
    fn places(&self) -> Vec<[Val<'b>; 2]> {
        let fragment = &self.frame.tiling.atom.output;
        let (lane, values) = (fragment.lanes.at(fresh_thread(self.thread.builder)), fragment.values.iter());
        values.take(self.staging.columns as usize / 2).map(|[row, column]| [lane[0] + row, lane[1] + column]).collect()
    }

    /// Takes a tile's sums.
    pub fn store(&self, work: &Work<'b>, output: &Output<'b>, sums: &[Number<'b>]) {
        let b = self.thread.builder;
        let round = |output: &Output<'b>| {
            let places = self.places();
            for (Part { corner, data }, sums) in zip(&self.parts, sums.chunks(places.len())) {
                let runs = zip(&places, sums).map(|(place, &sum)| Run {
                    row: corner[0] + place[0],
                    column: corner[1] + place[1],
                    values: vec![sum],
                });
                data.set(Number::encode(output.ty, &output.results(&runs.collect::<Vec<_>>()).concat()).raw());
            }
        };
        self.send_rest();
        // The usual case, with no C to read, gets straight-line code of its own.
        let reads_c = output.c.map_or(b.bool(false), |(_, beta)| beta.is_nonzero());
        b.branch(!reads_c, || round(&output.without_c()), || round(output));
        zip(self.tile, [work.origin[0], work.origin[1], work.batch]).for_each(|(var, value)| var.set(value));
        self.parts[self.staging.deferred as usize..].iter().for_each(|part| self.send(part));
        self.sent.set(b.u32(0));
    }

    /// Sends the next part that waits, if there is one.
    pub fn send_one(&self) {
        if let count @ 1.. = self.staging.deferred {
            let (b, sent) = (self.thread.builder, self.sent.get());
            b.when(sent.lt(count), || {
                zip(0..count, &self.parts).for_each(|(index, part)| b.when(sent.equals(index), || self.send(part)));
                self.sent.set(sent + 1);
            });
        }
    }

    fn send_rest(&self) {
        if let count @ 1.. = self.staging.deferred {
            self.thread.builder.count(self.sent.get(), count, 1, |_| self.send_one());
        }
    }

    /// Sends what still waits, and stays until TMA has read it.
    pub fn finish(&self) {
        self.send_rest();
        self.await_reads();
    }

    fn await_reads(&self) {
        let b = self.thread.builder;
        b.when(self.thread.equals(0), || b.effect(Intrinsic::ptx("cp.async.bulk.wait_group.read 0;"), &[]));
    }

    fn send(&self, part: &Part<'b>) {
        let (b, buffer) = (self.thread.builder, self.buffers + self.current.get());
        self.fill(buffer, &Bytes::of(part.data.get()));
        // The fence would also wait for the threads' own stores to D.
        let mapped = self.args.get(Arg::MappedD).differs(0);
        b.when(mapped, || fence_for_tma(b));
        // The other buffer must be free by the time that anyone is past the barrier.
        self.await_reads();
        b.effect(Intrinsic::ptx(format!("bar.sync $0, {WARPGROUP};")), &[self.warpgroup + 1]);
        let (corner, batch) = ([0, 1].map(|dim| self.tile[dim].get() + part.corner[dim]), self.tile[2].get());
        let by_tma = || b.when(self.thread.equals(0), || self.copy_by_tma(buffer, corner, batch));
        b.branch(mapped, by_tma, || self.copy_by_threads(buffer, corner, batch));
        self.current.update(|current| current ^ self.staging.buffer_bytes());
    }

    /// Writes a thread's results to a buffer.
    fn fill(&self, buffer: Val<'b>, data: &Bytes<'b>) {
        let (b, staging) = (buffer.builder, self.staging);
        if staging.element != 2 {
            for (&[row, column], element) in self.places().iter().zip(data.elements(staging.element)) {
                b.store(Space::Shared, buffer + staging.offset(row, column), element.raw());
            }
            return;
        }
        // A warp transposes 16×16 elements at once, and each lane gives the address of eight rows of one column.
        let (warp, lane) = (self.thread / 32, self.thread % 32);
        let (row, column) = (warp * 16 + lane / 8 % 2 * 8, lane / 16 * 8 + lane % 8);
        for (group, words) in (0..).zip(data.elements(16)) {
            let address = b.special(Special::SharedBase) + buffer + staging.offset(row, column + 16 * group);
            b.effect(
                Intrinsic::ptx("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [$0], {$1};"),
                &[address, words.raw()],
            );
        }
    }

    fn copy_by_tma(&self, buffer: Val<'b>, [row, column]: [Val<'b>; 2], batch: Val<'b>) {
        let (b, [rows, columns]) = (buffer.builder, self.staging.copy());
        let batch = self.args.get(Arg::Stride(Operand::D, 2)).differs(0).select(batch, 0);
        for block in 0..ROWS / rows {
            let source = b.special(Special::SharedBase) + buffer + block * columns * LINE_BYTES;
            let copy =
                Intrinsic::ptx("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [$0, {$1, $2, $3}], [$4];");
            b.effect(copy, &[self.args.get(Arg::Map(Operand::D)), row + block * rows, column, batch, source]);
        }
        b.effect(Intrinsic::ptx("cp.async.bulk.commit_group;"), &[]);
    }

    fn copy_by_threads(&self, buffer: Val<'b>, corner: [Val<'b>; 2], batch: Val<'b>) {
        let (b, args, staging, ty) = (buffer.builder, self.args, self.staging, self.frame.problem.dest);
        let thread = fresh_thread(b) % WARPGROUP;
        let [row, column] = [thread % ROWS, thread / ROWS];
        let pitch = args.get(Arg::Stride(Operand::D, 1)).wide() * staging.element;
        let start = args.matrix(Operand::D, ty, batch, b.bool(true)) + (corner[0] + row).wide() * staging.element;
        let target = b.var("target", start + (corner[1] + column).wide() * pitch);
        let columns = args.get(Arg::Size(1)).saturating_sub(corner[1]).min(staging.columns);
        let columns = (corner[0] + row).lt(args.get(Arg::Size(0))).select(columns, 0);
        b.count(b.u32(0), columns.div_ceil(16), 1, |group| {
            let own = (0..16).step_by(2).map(|step| group.below(staging.columns) * 16 + column + step);
            let read = |column| {
                (column, b.load(Space::Shared, buffer + staging.offset(row, column), Type::raw(staging.element)))
            };
            for (column, element) in own.map(read).collect::<Vec<_>>() {
                b.when(column.lt(columns), || b.store(Space::Global, target.get(), element));
                target.update(|target| target + pitch * 2);
            }
        });
    }
}
