//! Stream-K: where the tiles do not divide evenly over the work groups, the odd ones are shared out turn by turn.
//!
//! The turns of those tiles form one sequence, of which each work group takes an equal stretch, last tile first. A
//! stretch that stops short of a tile's end leaves its sums in the workspace, and the one that reaches the end adds them
//! up, in a fixed order. So a work group waits only for lower-numbered ones, and only for their first piece of work: it
//! cannot deadlock, however few of them run at once.
//!
//! Each warp has its own flag, which its reader resets. Nothing clears the workspace first, so "set" is a 64-bit
//! pattern that other data will not hold by chance.

use std::iter::zip;

use tensile_core::abi::{Arg, Extensions};

use super::{fresh_thread, turns};
use crate::{
    gemm::{
        Frame,
        schedule::{Schedule, Work},
    },
    ir::{Builder, Intrinsic, Space, Special, Type, Val},
    parts::{Args, Bytes, Number},
};

const READY: u64 = 0x9e37_79b9_7f4a_7c15;
/// A shorter stretch costs more to hand over than to compute.
const LEAST_TURNS: u32 = 4;
/// Longer sums are not shared, which keeps the numbering of all turns within 32 bits.
const MOST_TURNS: u32 = 1 << 20;

/// A work group's part in a tile that others have parts in too.
#[derive(Clone, Copy)]
pub struct Share<'b> {
    /// Whether the tile goes on after this part.
    unfinished: Val<'b>,
    /// The clusters that did the parts before it: from this one to the work group's own.
    first_cluster: Val<'b>,
}

/// Runs `body` for each tile, or part of one, of this work group.
pub fn for_each_share<'b>(frame: &Frame, b: &'b Builder, args: &Args<'b>, body: impl FnOnce(Work<'b>, Share<'b>)) {
    let (schedule, k) = (Schedule::new(frame, b, args), args.get(Arg::Size(3)));
    let (own, clusters, tiles) = (schedule.first(), schedule.step(), schedule.total());
    let turns = turns(frame, args);
    // With a whole round among them, no stretch is shorter than a tile, so at most two meet in one.
    let uneven = (tiles % clusters).differs(0) & turns.lt(MOST_TURNS);
    let shared = uneven.select(tiles.min(tiles % clusters + clusters), 0).named("shared_tiles");
    let stretch = (shared * turns).div_ceil(clusters).max(LEAST_TURNS).named("stretch");
    let [begin, end] = [own, own + 1].map(|cluster| (cluster * stretch).min(shared * turns));
    let last = end.saturating_sub(1) / turns;
    let parts = begin.lt(end).select(last + 1 - begin / turns, 0);
    b.count(b.u32(0), parts + (tiles - shared).saturating_sub(own).div_ceil(clusters), 1, |index| {
        let is_part = index.lt(parts);
        let tile = is_part.select(last - index, shared + (index - parts) * clusters + own);
        let from = is_part.select(begin.saturating_sub(tile * turns), 0);
        let to = is_part.select(turns.min(end - tile * turns), turns);
        let k_start = from * frame.depth;
        let work = Work { k_start, k_length: (to * frame.depth).min(k) - k_start, ..schedule.at(tile) };
        body(
            work,
            Share { unfinished: to.lt(turns), first_cluster: is_part.select(tile * turns / stretch, own).min(own) },
        );
    });
}

/// One work group's place in the workspace: its sums, in the order of the threads' registers, then its warps' flags.
struct Parcel<'b> {
    sums: Val<'b>,
    flag: Val<'b>,
}

impl<'b> Share<'b> {
    /// Hands a part's sums on, or else completes them and gives them to `store`.
    pub fn settle(self, frame: &Frame, args: &Args<'b>, sums: &[Number<'b>], store: impl FnOnce(&[Number<'b>])) {
        let (b, ty) = (self.unfinished.builder, Number::exact_type(frame.problem.compute));
        let (group, cluster, thread) =
            (b.special(Special::Group(0)), frame.cluster[0] * frame.cluster[1], fresh_thread(b));
        let (tile_bytes, round_bytes) = (frame.tile[0] * frame.tile[1] * ty.bytes(), 16 * frame.tiling.threads());
        let parcel = |group: Val<'b>| {
            let start = args.get(Arg::Workspace) + group.wide() * (tile_bytes + Extensions::FLAG_BYTES);
            Parcel { sums: start + (thread * 16).wide(), flag: start + (thread / 32 * 8).wide() + tile_bytes }
        };
        let set_flag = |text: &'static str, flag: Val<'b>, value: u64| {
            b.effect(Intrinsic::builtin("__syncwarp"), &[]);
            b.when((thread % 32).equals(0), || b.effect(Intrinsic::ptx(text), &[flag, b.bits(Type::U64, value)]));
        };
        let per_vector = (16 / ty.bytes()) as usize;
        let give = || {
            let own = parcel(group);
            for (round, values) in (0..).zip(sums.chunks(per_vector)) {
                b.store(Space::Global, own.sums + round * round_bytes, Number::encode(ty, values).raw());
            }
            set_flag("st.release.gpu.global.u64 [$0], $1;", own.flag, READY);
        };
        b.branch(self.unfinished, give, || {
            let totals: Vec<Vec<_>> =
                sums.iter().map(|sum| sum.parts().map(|part| b.var("total", part)).collect()).collect();
            b.count(self.first_cluster * cluster + group % cluster, group, cluster, |other| {
                let theirs = parcel(other);
                b.repeat(|| {
                    let flag =
                        b.ordered(Intrinsic::ptx("ld.acquire.gpu.global.u64 $0, [$1];"), &[theirs.flag], Type::U64);
                    flag.differs(b.bits(Type::U64, READY))
                });
                for (round, totals) in (0..).zip(totals.chunks(per_vector)) {
                    let size = totals.len() as u32 * ty.bytes();
                    let data = Bytes::of(b.load(Space::Global, theirs.sums + round * round_bytes, Type::raw(size)));
                    for (total, element) in zip(totals, data.elements(ty.bytes())) {
                        zip(total, Number::decode(ty, &element).parts())
                            .for_each(|(part, more)| part.update(|sum| sum + more));
                    }
                }
                set_flag("st.relaxed.gpu.global.u64 [$0], $1;", theirs.flag, 0);
            });
            store(
                &totals.iter().map(|total| Number::from_parts(total.iter().map(|part| part.get()))).collect::<Vec<_>>(),
            );
        });
    }
}
