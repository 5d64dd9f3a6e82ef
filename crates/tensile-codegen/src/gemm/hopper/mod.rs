//! The main loop of sm_90. One producer thread keeps a ring of stages full by TMA, and consumer warpgroups multiply
//! from them, with `wgmma` or from their own registers. The ring runs on across tiles, so a tile's stores overlap the next one's loads.

mod input;
mod ring;
mod store;
mod stream;
mod threads;
mod wgmma;

use tensile_core::{
    Batching, Operand, Solution,
    abi::{Arg, TileCopies},
};

use self::{
    input::{Input, Loader},
    ring::Ring,
    store::{Staging, Storer},
    stream::Share,
};
use super::{
    Frame,
    output::{self, Output},
    reduce,
    schedule::{Work, for_each_work},
};
use crate::{
    Rejection,
    atom::{Engine, Unit},
    ir::{Builder, Intrinsic, Special, Type, Val},
    parts::{Args, Number, grid},
    rejection::{divide, fit, require},
};

/// Threads that issue one `wgmma` together.
const WARPGROUP: u32 = 128;
/// Registers per lane in each quarter of a multiprocessor, which holds one warp of every warpgroup.
const REGISTER_FILE: u32 = 512;
const PRODUCER_REGISTERS: u32 = 24;
/// What a consumer needs beside its sums.
const SPARE_REGISTERS: u32 = 24;
/// Shared memory of a multiprocessor, and what the system keeps of it for each work group.
const SHARED_BYTES: u32 = 228 << 10;
const RESERVED_BYTES: u32 = 1 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hopper {
    inputs: [Input; 2],
    stages: u32,
    /// Absent where the threads store their sums themselves.
    staging: Option<Staging>,
    /// Registers per consumer thread, where it has to take them from a whole producer warpgroup.
    rebalanced: Option<u32>,
    pub stream_k: bool,
    /// Whether a helper transposes A, or B, first.
    pub transposed: [bool; 2],
}

fn uses_wgmma(frame: &Frame) -> bool {
    matches!(frame.tiling.atom.engine, Engine::Matrix(Unit::Wgmma, _))
}

fn turns<'b>(frame: &Frame, args: &Args<'b>) -> Val<'b> {
    args.get(Arg::Size(3)).div_ceil(frame.depth).max(1)
}

/// Whether this is the one lane that its warp picks. The compiler then knows that a single thread runs the branch.
fn elected(b: &Builder) -> Val<'_> {
    let elect = Intrinsic::ptx("{ .reg .pred chosen; elect.sync _|chosen, 0xffffffff; selp.u32 $0, 1, 0, chosen; }");
    b.ordered(elect, &[], Type::U32).differs(0)
}

/// The thread's index, in a form that the compiler cannot hoist. In a loop over tiles it would otherwise compute every
/// address of the epilogue beforehand, and spill them.
fn fresh_thread(b: &Builder) -> Val<'_> {
    b.ordered(Intrinsic::ptx("mov.u32 $0, %tid.x;"), &[], Type::U32).below(b.threads())
}

/// Orders this thread's accesses to shared memory before those that TMA makes later.
fn fence_for_tma(b: &Builder) {
    b.effect(Intrinsic::ptx("fence.proxy.async.shared::cta;"), &[]);
}

/// Whether the next kernel may take its place while this one multiplies. It then gets whichever multiprocessors have
/// room, however uneven that is, which only a kernel that waits for memory can afford.
fn admits_early(frame: &Frame) -> bool {
    frame.persistent || frame.tile[0].min(frame.tile[1]) <= 16 || (uses_wgmma(frame) && frame.cluster[2] == 1)
}

/// Starts the first turns on their way to L2, while the previous kernel may still run: the cache is coherent, so that is
/// safe. Work groups that need the same operand take different turns.
fn warm_cache<'b>(frame: &Frame, args: &Args<'b>, work: &Work<'b>, loads: &[Loader<'b>; 2]) {
    const TURNS_EACH: u32 = 3;
    for (load, across) in loads.iter().zip([1, 0]) {
        let width = frame.tile[across] * frame.cluster[across];
        let peers = args.get(Arg::Size(across as u8)).div_ceil(width);
        let turns = work.k_length.div_ceil(frame.depth).min(peers * TURNS_EACH);
        peers
            .builder
            .count(work.origin[across] / width, turns, peers, |turn| load.prefetch(work.k_start + turn * frame.depth));
    }
}

impl Hopper {
    pub fn plan(frame: &mut Frame, solution: &Solution) -> Result<Self, Rejection> {
        let (tuning, stored) = (&solution.tuning, frame.problem.k_contiguous());
        let k_contiguous = stored.map(|stored| stored || solution.needs_contiguous_k());
        let transposed = [0, 1].map(|dim| k_contiguous[dim] != stored[dim]);
        for dim in (0..2).filter(|&dim| k_contiguous[dim]) {
            // The swizzle keeps neighbouring lanes apart only if they read neighbouring lines.
            frame.tiling.interleave[dim] = 1;
        }
        let frame @ Frame { problem, tiling, cluster, .. } = &*frame;
        require(problem.batching == Batching::Strided, "a tensor map cannot follow a pointer array")?;
        require(!problem.initial_strides_ab && !problem.initial_strides_cd, "a tensor map needs a first stride of 1")?;
        require(
            tiling.slices == 1 || !uses_wgmma(frame),
            "wgmma kernels split k over a cluster, not within a work group",
        )?;
        require(!reduce::is_needed(frame) || cluster[..2] == [1, 1], "a cluster that shares loads cannot split k")?;
        require(
            !reduce::is_needed(frame) || !frame.persistent,
            "split sums meet in the stages, which a persistent kernel is refilling by then",
        )?;
        require(!tuning.stream_k || frame.persistent, "stream-K needs a persistent kernel")?;
        require(!tuning.stream_k || frame.accumulation.is_none(), "stream-K splits k by itself")?;
        require(!tuning.stream_k || problem.compute.bytes() >= 4, "stream-K hands on sums of 32 bits or more")?;
        let inputs = [Input::new(frame, 0, k_contiguous[0])?, Input::new(frame, 1, k_contiguous[1])?];

        let consumers = divide("the number of consumer threads", tiling.threads(), WARPGROUP)?;
        fit("consumer warpgroups", consumers, 4)?;
        let working = if uses_wgmma(frame) { wgmma::registers(frame) } else { threads::registers(frame) };
        let even_share = REGISTER_FILE / (frame.occupancy * (4 * consumers + 1)).div_ceil(4) / 8 * 8;
        let pool = REGISTER_FILE / (frame.occupancy * (consumers + 1)) / 8 * 8 * (consumers + 1);
        let uneven_share = (pool.saturating_sub(PRODUCER_REGISTERS) / consumers / 8 * 8).min(240);
        // ptxas wants room for the widest instruction in the registers that the kernel starts with.
        let widest_instruction = tiling.atom.sum_type().lanes + SPARE_REGISTERS + 2;
        let helps = uneven_share > even_share && widest_instruction <= pool / (consumers + 1);
        let busy = tiling.sum_registers(problem) + working + SPARE_REGISTERS;
        let most = if helps { uneven_share } else { even_share.min(240) };
        let staging = Staging::plan(frame, most.saturating_sub(busy + SPARE_REGISTERS));
        let needed = busy + staging.map_or(0, Staging::registers);
        let rebalanced = (helps && needed + 2 * SPARE_REGISTERS > even_share).then_some(uneven_share);
        fit("registers for one instruction", widest_instruction, even_share)?;
        fit("registers", needed, rebalanced.unwrap_or(even_share.min(255)))?;

        let limit = (SHARED_BYTES / frame.occupancy).saturating_sub(RESERVED_BYTES);
        let mut hopper = Self { inputs, stages: 0, staging, rebalanced, stream_k: tuning.stream_k, transposed };
        let room = limit.saturating_sub(hopper.staging_bytes(frame));
        hopper.stages = tuning.stages.unwrap_or((room / (hopper.stage_bytes() + Ring::BYTES_PER_STAGE)).clamp(2, 8));
        require(hopper.stages >= 2, "wgmma kernels need two stages or more")?;
        fit("stages", hopper.stages, 32)?;
        fit("bytes of shared memory", hopper.shared_bytes(frame), limit).map(|()| hopper)
    }

    pub fn threads(&self, frame: &Frame) -> u32 {
        frame.tiling.threads() + if self.rebalanced.is_some() { WARPGROUP } else { 32 }
    }

    fn stage_bytes(&self) -> u32 {
        self.inputs[0].bytes() + self.inputs[1].bytes()
    }

    /// Where A (`dim` 0) or B starts in a stage.
    fn input_offset(&self, dim: usize) -> u32 {
        [0, self.inputs[0].bytes()][dim]
    }

    fn ring_bytes(&self, frame: &Frame) -> u32 {
        reduce::shared_bytes(frame, self.stages * self.stage_bytes()).next_multiple_of(1024)
    }

    fn staging_bytes(&self, frame: &Frame) -> u32 {
        self.staging.map_or(0, |staging| staging.bytes(frame))
    }

    /// The stages, then the staging area of D, then the barriers.
    pub fn shared_bytes(&self, frame: &Frame) -> u32 {
        self.ring_bytes(frame) + self.staging_bytes(frame) + self.stages * Ring::BYTES_PER_STAGE
    }

    pub fn copies(&self) -> TileCopies {
        TileCopies { a: self.inputs[0].copy(), b: self.inputs[1].copy(), d: self.staging.map(Staging::copy) }
    }

    /// Whether A, or B, is the same for all of a work group's tiles, and fits in the ring. It is then loaded once. The
    /// whole GPU would otherwise queue for its few lines of the cache.
    fn residents<'b>(&self, frame: &Frame, args: &Args<'b>) -> [Val<'b>; 2] {
        let fits = turns(frame, args).le(self.stages);
        let is_regular = fits.builder.bool(frame.persistent && !self.stream_k && frame.accumulation.is_none());
        [Operand::A, Operand::B].map(|operand| {
            let is_shared = args.get(Arg::Size(2)).equals(1) | args.get(Arg::Stride(operand, 2)).equals(0);
            is_regular & fits & is_shared & args.get(Arg::Tiles(operand as u8)).le(frame.cluster[operand as usize])
        })
    }

    pub fn emit<'b>(&self, frame: &Frame, b: &'b Builder, args: &Args<'b>) {
        let consumers = frame.tiling.threads();
        let shared = b.special(Special::SharedBase).named("shared");
        let sharers = frame.cluster[0] * frame.cluster[1];
        let barriers = shared + self.ring_bytes(frame) + self.staging_bytes(frame);
        let ring = Ring::new(barriers, self.stages, self.residents(frame, args), sharers);
        // The shuffle shows the compiler that a whole warp agrees, so descriptors stay in uniform registers.
        let shuffle = [b.u32(u32::MAX), b.thread() / 32, b.u32(0)];
        let warp = b.ordered(Intrinsic::builtin("__shfl_sync"), &shuffle, Type::U32).below(b.threads() / 32);
        let warpgroup = (warp / 4).named("warpgroup");
        let as_producer = |work: &dyn Fn()| b.when(warp.equals(consumers / 32), || b.when(elected(b), work));
        as_producer(&|| {
            ring.initialise(consumers / 32);
            b.when(args.get(Arg::Size(3)).differs(0), || {
                for operand in [Operand::A, Operand::B] {
                    b.effect(Intrinsic::ptx("prefetch.tensormap [$0];"), &[args.get(Arg::Map(operand))]);
                }
            });
        });
        if sharers > 1 {
            grid::cluster_barrier(b)
        } else {
            b.barrier()
        }
        if admits_early(frame) {
            grid::admit_next_kernel(b);
        }

        let rebalance = |direction: &str, registers: Option<u32>| {
            let text = registers.map(|registers| format!("setmaxnreg.{direction}.sync.aligned.u32 {registers};"));
            text.into_iter().for_each(|text| b.effect(Intrinsic::ptx(text), &[]));
        };
        let consume = || {
            rebalance("inc", self.rebalanced);
            self.consume(frame, args, &ring, warpgroup);
        };
        b.branch(warpgroup.lt(consumers / WARPGROUP), consume, || {
            rebalance("dec", self.rebalanced.and(Some(PRODUCER_REGISTERS)));
            as_producer(&|| self.produce(frame, args, &ring, shared));
        });
    }

    fn for_each_work<'b>(
        &self,
        frame: &Frame,
        b: &'b Builder,
        args: &Args<'b>,
        body: impl FnOnce(Work<'b>, Option<Share<'b>>),
    ) {
        match self.stream_k {
            true => stream::for_each_share(frame, b, args, |work, share| body(work, Some(share))),
            false => for_each_work(frame, b, args, |work| body(work, None)),
        }
    }

    fn produce<'b>(&self, frame: &Frame, args: &Args<'b>, ring: &Ring<'b>, shared: Val<'b>) {
        let b = shared.builder;
        b.comment("The producer.");
        let is_first = b.var("is_first", b.bool(true));
        self.for_each_work(frame, b, args, |work, _| {
            let extent = [0, 1].map(|dim| (is_first.get() | !ring.residents[dim]).select(work.extent[dim], 0));
            is_first.set(b.bool(false));
            let loads = self.inputs.map(|input| input.loader(frame, args, &Work { extent, ..work }));
            if !frame.persistent {
                warm_cache(frame, args, &work, &loads);
            }
            let bytes = (loads[0].bytes() + loads[1].bytes()).named("bytes");
            grid::await_previous_kernel(b);
            b.count(b.u32(0), work.k_length, frame.depth, |k| {
                let (stage, filled) = ring.acquire(bytes);
                let start = |dim| shared + stage * self.stage_bytes() + self.input_offset(dim);
                (0..2).for_each(|dim| loads[dim].load(work.k_start + k, start(dim), filled));
            });
        });
        ring.outlive_sharers();
    }

    fn consume<'b>(&self, frame: &Frame, args: &Args<'b>, ring: &Ring<'b>, warpgroup: Val<'b>) {
        let b = warpgroup.builder;
        b.comment("The consumers.");
        let storer = self.staging.map(|staging| staging.start(frame, args, self.ring_bytes(frame), warpgroup));
        self.for_each_work(frame, b, args, |work, share| {
            output::prefetch_c(frame, args, &work, fresh_thread(b));
            let sums = match uses_wgmma(frame) {
                true => {
                    wgmma::main_loop(self, frame, ring, &work, warpgroup, || storer.iter().for_each(Storer::send_one))
                }
                false => threads::main_loop(self, frame, ring, &work),
            };
            if !admits_early(frame) {
                grid::admit_next_kernel(b);
            }
            grid::await_previous_kernel(b);
            let store = |sums: &[Number<'b>]| {
                let output = Output::new(frame, args, &work);
                match &storer {
                    Some(storer) => storer.store(&work, &output, sums),
                    None => reduce::store(frame, &output, sums, fresh_thread(b), self.ring_bytes(frame)),
                }
            };
            match share {
                Some(share) => share.settle(frame, args, &sums, store),
                None => store(&sums),
            }
        });
        storer.iter().for_each(Storer::finish);
    }
}
