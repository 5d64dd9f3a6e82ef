//! Copies A and B to aligned places, so that TMA and wide loads serve any leading dimension, and transposes those that
//! the matrix unit cannot read as they are.
//!
//! Each 16 bytes of a column are cut from the two aligned chunks that they straddle, so every access is a whole chunk.
//! The padding after a column gets whatever followed it, which no kernel lets into a result.

use std::iter::zip;

use tensile_core::{
    Operand,
    abi::{Arg, Helper},
};

use crate::{
    ir::{Builder, Intrinsic, Space, Special, Type, Val},
    parts::{Args, Bytes, grid},
};

const CHUNK: u32 = 16;
const CHUNKS: u32 = Helper::REALIGN_CHUNKS;
const EARLY_GROUPS: u32 = 512;

/// The copy of one operand.
struct Job<'a, 'b> {
    args: &'a Args<'b>,
    operand: Operand,
    element: u32,
    transposed: bool,
    /// The operand's rows, columns and batches.
    sizes: [Val<'b>; 3],
}

struct Chunk<'b> {
    /// The row, column and batch of its first element.
    at: [Val<'b>; 3],
    exists: Val<'b>,
    from: Val<'b>,
}

pub fn realign<'b>(b: &'b Builder, args: &Args<'b>, element: u32, transposed: [bool; 2]) {
    let [of_a, of_b] = [Operand::A, Operand::B].map(|operand| Job {
        args,
        operand,
        element,
        transposed: transposed[operand as usize],
        sizes: [0, 1, 2].map(|dimension| args.get(Arg::CopySize(operand, dimension))),
    });
    let group = b.special(Special::Group(0));
    b.branch(group.lt(of_a.groups()), || of_a.run(group), || of_b.run(group - of_a.groups()));
}

impl<'b> Job<'_, 'b> {
    fn chunks_per_column(&self) -> Val<'b> {
        self.sizes[0].div_ceil(CHUNK / self.element)
    }

    /// The columns that are taken together.
    fn band(&self) -> u32 {
        if self.transposed { Helper::TRANSPOSED_BAND } else { 1 }
    }

    fn groups(&self) -> Val<'b> {
        let chunks = self.chunks_per_column() * self.sizes[1].div_ceil(self.band()) * self.band() * self.sizes[2];
        chunks.wide().div_ceil(Helper::THREADS * CHUNKS).convert(Type::U32)
    }

    fn address(&self, pointer: fn(Operand) -> Arg, stride: fn(Operand, u8) -> Arg, at: [Val<'b>; 3]) -> Val<'b> {
        let [leading, between] = [1, 2].map(|index| self.args.get(stride(self.operand, index)));
        let [row, column, batch] = at.map(Val::wide);
        self.args.get(pointer(self.operand)) + (row + column * leading + batch * between) * self.element
    }

    /// The chunk with a number. They run across a band, then down it.
    fn chunk(&self, index: Val<'b>) -> Chunk<'b> {
        let ([_, columns, batches], band) = (self.sizes, self.band());
        let (down, rest) = (index / band % self.chunks_per_column(), index / band / self.chunks_per_column());
        let (column, batch) = (rest % columns.div_ceil(band) * band + index % band, rest / columns.div_ceil(band));
        let at = [down * (CHUNK / self.element), column, batch];
        let from = self.address(Arg::Pointer, Arg::Stride, at).named("from");
        Chunk { at, exists: batch.lt(batches) & column.lt(columns), from }
    }

    fn run(&self, group: Val<'b>) {
        let (b, [rows, columns, batches]) = (group.builder, self.sizes);
        // A thread transposes neighbouring columns. Otherwise it is neighbouring threads whose chunks should adjoin.
        let [per_thread, per_round] = if self.transposed { [CHUNKS, 1] } else { [1, Helper::THREADS] };
        let first = group * (Helper::THREADS * CHUNKS) + b.thread() * per_thread;
        let chunks: Vec<_> = (0..CHUNKS).map(|round| self.chunk(first + round * per_round)).collect();

        // Only the first work groups can start before the previous kernel ends.
        for chunk in chunks.iter().filter(|_| grid::overlaps(b.family)) {
            b.when(chunk.exists & b.special(Special::Group(0)).lt(EARLY_GROUPS), || grid::prefetch(chunk.from));
        }
        grid::await_previous_kernel(b);

        let end = self.address(Arg::Pointer, Arg::Stride, [rows, columns - 1, batches - 1]).named("end");
        let far_from_end =
            chunks.iter().fold(b.bool(true), |all, chunk| all & (!chunk.exists | (chunk.from + 2 * CHUNK).le(end)));
        b.branch(
            far_from_end,
            || self.store(&chunks, &by_chunk(&chunks)),
            || self.store(&chunks, &by_element(&chunks, end, self.element)),
        );
    }

    fn store(&self, chunks: &[Chunk<'b>], data: &[Bytes<'b>]) {
        let Chunk { at: [row, column, batch], exists, .. } = chunks[0];
        let put = |guard: Val<'b>, at, data: &Bytes<'b>| {
            let b = guard.builder;
            b.when(guard, || b.store(Space::Global, self.address(Arg::Copy, Arg::CopyStride, at), data.raw()));
        };
        if !self.transposed {
            return zip(chunks, data).for_each(|(chunk, data)| put(chunk.exists, chunk.at, data));
        }
        for down in 0..CHUNK / self.element {
            let across = data.iter().map(|chunk| chunk.element(down, self.element)).collect();
            put(exists & (row + down).lt(self.sizes[0]), [column, row + down, batch], &across);
        }
    }
}

fn by_chunk<'b>(chunks: &[Chunk<'b>]) -> Vec<Bytes<'b>> {
    let b = chunks[0].from.builder;
    let shift = |chunk: &Chunk<'b>| chunk.from.convert(Type::U32) % CHUNK;
    let straddled = chunks.iter().map(|chunk| {
        let load = |guard, index: u32| {
            b.load_if(guard, Space::Global, chunk.from - shift(chunk).wide() + index * CHUNK, Type::raw(CHUNK))
        };
        [load(chunk.exists, 0).lanes(), load(chunk.exists & shift(chunk).differs(0), 1).lanes()].concat()
    });
    let cut = |(chunk, mut words): (&Chunk<'b>, Vec<Val<'b>>)| {
        for skip in [2, 1] {
            let skips = (shift(chunk) & (4 * skip)).differs(0);
            words =
                words.windows(skip as usize + 1).map(|words| skips.select(words[skip as usize], words[0])).collect();
        }
        let funnel = |pair: &[Val<'b>]| match b.is_amd() {
            true => b.pure(Intrinsic::amdgcn("alignbyte"), &[pair[1], pair[0], shift(chunk) % 4], Type::U32),
            false => {
                b.pure(Intrinsic::builtin("__funnelshift_r"), &[pair[0], pair[1], shift(chunk) % 4 * 8], Type::U32)
            }
        };
        words.windows(2).map(funnel).map(Bytes::of).collect()
    };
    zip(chunks, straddled.collect::<Vec<_>>()).map(cut).collect()
}

/// Loads chunks without reading past the operand's `end`.
fn by_element<'b>(chunks: &[Chunk<'b>], end: Val<'b>, element: u32) -> Vec<Bytes<'b>> {
    let load = |chunk: &Chunk<'b>, index: u32| {
        let address = chunk.from + index * element;
        Bytes::of(end.builder.load_if(chunk.exists & address.lt(end), Space::Global, address, Type::raw(element)))
    };
    chunks.iter().map(|chunk| (0..CHUNK / element).map(|index| load(chunk, index)).collect()).collect()
}
