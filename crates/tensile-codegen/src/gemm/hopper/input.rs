//! One operand's part of a stage: how TMA writes it, and how it is read.
//!
//! The operand's contiguous index is cut into lines of at most 128 bytes, the width of the swizzle. A block is one
//! such line for each value of the other index. Work groups that need the same block each fetch a share of its lines,
//! for all of them.
//!
//! Timings suggest that TMA makes up zeros beyond a matrix more slowly than it copies. So a block goes in several
//! copies, and those wholly past the last row are left out: what lies there instead only reaches sums that are never
//! stored.

use itertools::iproduct;
use tensile_core::{Operand, abi::Arg};

use crate::{
    Rejection,
    gemm::{
        Frame,
        operands::Staged,
        schedule::{Work, cluster_place},
    },
    ir::{Intrinsic, Type, Val},
    layout::{Index, widest},
    parts::{Args, grid::Mailbox},
    rejection::{divide, require},
};

/// Lines after which the swizzle repeats.
const PERIOD: u32 = 8;
/// The most rows in one copy of an operand with k contiguous.
const MOST_ROWS: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input {
    dim: usize,
    k_contiguous: bool,
    element: u32,
    line_bytes: u32,
    lines: u32,
    blocks: u32,
    sharers: u32,
    /// Lines in one copy.
    copied_lines: u32,
    rotation: Option<u32>,
}

impl Input {
    pub fn new(frame: &Frame, dim: usize, k_contiguous: bool) -> Result<Self, Rejection> {
        let (wgmma, element) = (super::uses_wgmma(frame), frame.problem.a.bytes());
        let [along, lines] = if k_contiguous { [frame.depth, frame.tile[dim]] } else { [frame.tile[dim], frame.depth] };
        let line_bytes =
            widest(element * if wgmma && !k_contiguous { frame.tiling.atom.size[dim] } else { along }, 128);
        require(line_bytes >= 32, "an operand's contiguous side must be a multiple of 32 bytes")?;
        let sharers = frame.cluster[1 - dim];
        let periods = divide("the side of a block that a cluster shares", lines, PERIOD * sharers)?;
        let most = if k_contiguous { MOST_ROWS } else { 256 } / PERIOD;
        let copied_lines = PERIOD * (1..=most).rfind(|count| periods % count == 0).unwrap_or(1);
        let blocks = along * element / line_bytes;
        let rotation = super::threads::rotation(frame);
        Ok(Self { dim, k_contiguous, element, line_bytes, lines, blocks, sharers, copied_lines, rotation })
    }

    fn block_bytes(&self) -> u32 {
        self.lines * self.line_bytes
    }

    /// The bytes that it takes in a stage, where the swizzle must start afresh after it.
    pub fn bytes(&self) -> u32 {
        (self.blocks * self.block_bytes()).next_multiple_of(PERIOD * 128)
    }

    /// The tile of its tensor map.
    pub fn copy(&self) -> [u32; 2] {
        [self.line_bytes / self.element, self.copied_lines]
    }

    /// Prepares the copies for a tile.
    pub fn loader<'b>(self, frame: &Frame, args: &Args<'b>, work: &Work<'b>) -> Loader<'b> {
        let (b, operand) = (work.batch.builder, [Operand::A, Operand::B][self.dim]);
        let (place, rank_steps) = (cluster_place(frame, b), [1, frame.cluster[0]]);
        let sharers = (0..self.sharers).map(|index| 1 << (index * rank_steps[1 - self.dim])).sum();
        Loader {
            input: self,
            map: args.get(Arg::Map(operand)),
            row: work.origin[self.dim],
            rows: work.extent[self.dim],
            depth: frame.depth,
            batch: args.get(Arg::Stride(operand, 2)).differs(0).select(work.batch, 0),
            first_line: place[1 - self.dim] * (self.lines / self.sharers),
            receivers: (b.u32(sharers) << (place[self.dim] * rank_steps[self.dim])).convert(Type::U16),
        }
    }

    /// The offset of an element before swizzling, in the 16-byte units of descriptors.
    fn offset<I: Index>(&self, row: I, k: I) -> I {
        let [along, across] = if self.k_contiguous { [k, row] } else { [row, k] };
        let width = self.copy()[0];
        along / width * (self.block_bytes() / 16) + across * (self.line_bytes / 16) + along % width * self.element / 16
    }

    /// The low word of the descriptor of `first_row`, for the operand at `address`.
    pub fn descriptor_start<'b>(&self, address: Val<'b>, first_row: Val<'b>) -> Val<'b> {
        // The "leading" offset steps from block to block, which an instruction does only along m or n.
        let leading = if self.k_contiguous { 1 } else { self.block_bytes() / 16 };
        (address & 0x3ffff) / 16 + self.offset(first_row, address.builder.u32(0)) + (leading << 16)
    }

    /// The descriptor of the operand that starts `row` rows and `k` further on.
    pub fn descriptor<'b>(&self, start: Val<'b>, row: u32, k: u32) -> Val<'b> {
        let (stride, swizzle) = (PERIOD * self.line_bytes / 16, 8 - self.line_bytes.ilog2());
        let b = start.builder;
        b.vector(&[start + self.offset(row, k), b.u32(stride | swizzle << 30)]).bitcast(Type::U64)
    }
}

/// The copies of one operand for one tile.
pub struct Loader<'b> {
    input: Input,
    map: Val<'b>,
    /// The tile's first row, and how many of its rows are wanted.
    row: Val<'b>,
    rows: Val<'b>,
    depth: u32,
    batch: Val<'b>,
    /// Where this work group's share of each block starts.
    first_line: Val<'b>,
    /// A bit for each work group that gets the copies.
    receivers: Val<'b>,
}

impl<'b> Loader<'b> {
    /// The bytes that arrive in a turn, from all who share it.
    pub fn bytes(&self) -> Val<'b> {
        let rows = self.input.copy()[usize::from(self.input.k_contiguous)];
        self.rows.div_ceil(rows) * (rows * self.depth * self.input.element)
    }

    /// Calls `copy` with the map and coordinates of each copy of the turn that starts at `k`, and its place in a stage.
    fn for_each_copy(&self, k: Val<'b>, copy: impl Fn([Val<'b>; 4], Val<'b>)) {
        let (b, input) = (k.builder, &self.input);
        let [along, across] = if input.k_contiguous { [k, self.row] } else { [self.row, k] };
        let ([width, lines], halves) = (input.copy(), input.element.div_ceil(8));
        for (block, part) in iproduct!(0..input.blocks, 0..input.lines / input.sharers / lines) {
            let line = self.first_line + part * lines;
            let source = [self.map, (along + block * width) * halves, across + line, self.batch];
            let first_row = if input.k_contiguous { line } else { b.u32(block * width) };
            b.when(first_row.lt(self.rows), || copy(source, line * input.line_bytes + block * input.block_bytes()));
        }
    }

    /// Brings a turn into the L2 cache.
    pub fn prefetch(&self, k: Val<'b>) {
        let prefetch = Intrinsic::ptx("cp.async.bulk.prefetch.tensor.3d.L2.global [$0, {$1, $2, $3}];");
        self.for_each_copy(k, |source, _| k.builder.effect(prefetch.clone(), &source));
    }

    /// Copies a turn to `start` in shared memory, and counts its bytes at `filled`.
    pub fn load(&self, k: Val<'b>, start: Val<'b>, filled: Mailbox<'b>) {
        const COPY: &str = "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes";
        let (multicast, mask) = if self.input.sharers > 1 { (".multicast::cluster", ", $6") } else { ("", "") };
        let copy = Intrinsic::ptx(format!("{COPY}{multicast} [$4], [$0, {{$1, $2, $3}}], [$5]{mask};"));
        self.for_each_copy(k, |source, place| {
            k.builder.effect(copy.clone(), &[&source[..], &[start + place, filled.0, self.receivers]].concat());
        });
    }
}

/// Where a byte of a line lies under TMA's swizzle, which permutes the 16-byte units of each line.
pub fn swizzled<'b>(line: Val<'b>, byte: Val<'b>, line_bytes: u32) -> Val<'b> {
    line * line_bytes + ((byte / 16) ^ (line % PERIOD / (128 / line_bytes))) * 16 + byte % 16
}

impl Staged for Input {
    fn piece(&self, [rows, depth]: [u32; 2]) -> [u32; 2] {
        let most = 16 / self.element;
        match self.k_contiguous {
            true if self.rotation.is_some() => [1, 1],
            true => [1, widest(depth, most)],
            false => [widest(rows, most), 1],
        }
    }

    fn rotation(&self) -> Option<u32> {
        self.rotation
    }

    fn place<'b>(&self, [row, k]: [Val<'b>; 2]) -> Val<'b> {
        let ([along, across], width) = (if self.k_contiguous { [k, row] } else { [row, k] }, self.copy()[0]);
        along / width * self.block_bytes() + swizzled(across, along % width * self.element, self.line_bytes)
    }
}
