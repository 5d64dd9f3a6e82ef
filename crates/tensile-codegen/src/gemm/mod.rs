//! GEMM kernels. Each is put together from the same parts, around one of two main loops.
//!
//! | part | decides |
//! |---|---|
//! | [`schedule`] | which tile, batch and slice of k a work group computes |
//! | [`tiling`] | which thread holds which sums |
//! | [`pipeline`] | the main loop through registers: [`copy`] fills a [`stage`] of shared memory, and threads read it |
//! | [`hopper`] | the main loop of sm_90: TMA fills shared memory, and `wgmma` or threads read it |
//! | [`operands`] | how threads read their operands from a stage, and multiply them |
//! | [`occupancy`] | how many work groups fit a compute unit |
//! | [`reduce`] | how sums that were split within a work group or cluster meet |
//! | [`drain`] | how sums leave the accumulation registers of CDNA |
//! | [`output`] | scaling, fusion and the stores to D |
//! | [`contraction`] | where rows, columns and k lie, if the operands are tensors |

pub(crate) mod contraction;
mod copy;
mod drain;
mod hopper;
mod occupancy;
mod operands;
mod output;
mod pipeline;
mod reduce;
mod schedule;
mod stage;
mod tiling;

use std::hash::{Hash, Hasher};

use tensile_core::{
    Accumulation, DataType, Family, Fusion, Multiply, Persistence, ProblemType, Solution, Target, Vendor,
    abi::{Extensions, Interface, MainArgs},
};

use self::{hopper::Hopper, pipeline::Pipeline, tiling::Tiling};
use crate::{
    Rejection,
    atom::Engine,
    ir::{Builder, Kernel},
    parts::{Args, Number, grid},
    rejection::{fit, require},
};

/// What both main loops and the parts around them need to know.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Frame {
    problem: ProblemType,
    family: Family,
    tile: [u32; 2],
    depth: u32,
    tiling: Tiling,
    /// How the slices of a k that is split over the grid meet.
    accumulation: Option<Accumulation>,
    persistent: bool,
    /// The number of slices, where neither the arguments nor the grid tell it.
    fixed_slices: Option<u32>,
    /// Whether offsets within a tile have 64 bits: those of A and B, and those of C and D.
    wide_offsets: [bool; 2],
    cluster: [u32; 3],
    occupancy: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum MainLoop {
    Registers(Pipeline),
    Hopper(Hopper),
}

/// The plan of one kernel. Solutions with equal plans share it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gemm {
    frame: Frame,
    main_loop: MainLoop,
    name: String,
}

impl Hash for Gemm {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// The most that any one size in a solution may be, which keeps the arithmetic on them from overflowing.
const LARGEST_SIZE: u32 = 2048;

impl Frame {
    fn new(solution: &Solution, family: Family) -> Result<Self, Rejection> {
        let Solution { problem, structure, tuning, split, .. } = *solution;
        check_types(&problem)?;
        let cluster = tuning.cluster.unwrap_or([1; 3]);
        let occupancy = tuning.occupancy.unwrap_or(1);
        let (Multiply::Fma { threads: grid } | Multiply::Matrix { waves: grid, .. }) = structure.multiply;
        let counts = [structure.depth, structure.local_split, occupancy, tuning.stages.unwrap_or(1)];
        let sizes = [&structure.tile[..], &grid, &cluster, &counts].concat();
        require(!sizes.contains(&0), "a size or count is zero")?;
        sizes.iter().try_for_each(|&size| fit("in one size or count", size, LARGEST_SIZE))?;
        require(cluster == [1; 3] || family == Family::Hopper, "only sm_90 has clusters")?;
        fit("work groups in a cluster", cluster.into_iter().fold(1, u32::saturating_mul), 8)?;

        let accumulation = split.map(|split| split.accumulation);
        let can_fill = family.vendor() == Vendor::Nvidia && accumulation == Some(Accumulation::BufferPerSlice);
        require(!tuning.fill || can_fill, "only a split with a buffer per slice, on an NVIDIA GPU, can fill it")?;
        let fused = problem.fusion != Fusion::default();
        require(split.is_none() || !fused, "a fused epilogue needs the whole sum, so k cannot be split over the grid")?;
        require(
            split.is_none() || !problem.initial_strides_cd,
            "the helper kernels of a split k take no initial strides",
        )?;
        require(
            accumulation != Some(Accumulation::Atomic) || problem.dest == problem.compute,
            "atomic sums in D need D to have the compute type",
        )?;
        let persistent = solution.persistence != Persistence::Off;
        // No predicate limits a first stride.
        let unlimited = [problem.initial_strides_ab, problem.initial_strides_cd];
        let is_amd = family.vendor() == Vendor::Amd;
        let wide_offsets = [0, 1].map(|side| solution.assumptions.wide_offsets[side] || (unlimited[side] && is_amd));
        let mut frame = Self {
            problem,
            family,
            tile: structure.tile,
            depth: structure.depth,
            tiling: Tiling::new(&problem, &structure, family)?,
            accumulation,
            persistent,
            fixed_slices: None,
            wide_offsets,
            cluster,
            occupancy,
        };
        frame.fixed_slices = split.filter(|_| persistent && !frame.is_extended()).map(|split| split.count);
        Ok(frame)
    }

    /// Whether the kernel is launched by our extensions, rather than as one of AMD's.
    fn is_extended(&self) -> bool {
        self.family.vendor() == Vendor::Nvidia || self.problem.fusion != Fusion::default()
    }
}

fn check_types(problem: &ProblemType) -> Result<(), Rejection> {
    let &ProblemType { a, b, dest, compute, fusion, .. } = problem;
    require(a == b || (a.is_fp8() && b.is_fp8()), "A and B have different types")?;
    let sums = [a, dest, compute].map(Number::exact_type);
    require(sums == [sums[0]; 3], "the inputs, the result and the compute type do not go together")?;
    require(!dest.is_integer() || dest == DataType::I32, "integer results must be i32")?;
    require(fusion == Fusion::default() || compute == DataType::F32, "a fused epilogue needs f32 sums")
}

impl Gemm {
    /// Plans the kernel of a solution.
    pub fn resolve(solution: &Solution, target: Target) -> Result<Self, Rejection> {
        let mut frame = Frame::new(solution, target.family())?;
        let main_loop = match frame.family == Family::Hopper && solution.asks_for_tma() {
            true => MainLoop::Hopper(Hopper::plan(&mut frame, solution)?),
            false if solution.tuning.stream_k => {
                return Err(Rejection::Unsupported("stream-K needs sm_90's TMA main loop"));
            }
            false => MainLoop::Registers(Pipeline::plan(&frame, solution)?),
        };
        // rocBLAS caches kernels by name across modules, so the name must tell any two plans apart.
        let digest = blake3::hash(format!("{frame:?}{main_loop:?}").as_bytes()).to_hex();
        let instruction = match frame.tiling.atom.engine {
            Engine::Matrix(_, shape) => format!("MI{}x{}x{}x{}", shape.m, shape.n, shape.k, shape.blocks),
            _ => "FMA".into(),
        };
        let ([rows, columns], depth) = (frame.tile, frame.depth);
        let name = format!("{}_MT{rows}x{columns}x{depth}_{instruction}_{}", frame.problem.name(), &digest[..12]);
        Ok(Self { frame, main_loop, name })
    }

    /// The kernel's symbol.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Threads per work group.
    pub fn threads(&self) -> u32 {
        match &self.main_loop {
            MainLoop::Registers(_) => self.frame.tiling.threads(),
            MainLoop::Hopper(hopper) => hopper.threads(&self.frame),
        }
    }

    /// Shared memory per work group.
    pub fn shared_bytes(&self) -> u32 {
        match &self.main_loop {
            MainLoop::Registers(pipeline) => pipeline.shared_bytes(&self.frame),
            MainLoop::Hopper(hopper) => hopper.shared_bytes(&self.frame),
        }
    }

    fn extensions(&self) -> Option<Extensions> {
        let frame = &self.frame;
        frame.is_extended().then(|| {
            let (alignment, copies, transposed) = match &self.main_loop {
                MainLoop::Registers(pipeline) => (pipeline.alignment(frame), None, [false; 2]),
                MainLoop::Hopper(hopper) => ([16; 2], Some(hopper.copies()), hopper.transposed),
            };
            Extensions {
                version: Extensions::VERSION,
                shared_bytes: if frame.family.vendor() == Vendor::Nvidia { self.shared_bytes() } else { 0 },
                cluster: frame.cluster,
                overlap: grid::overlaps(frame.family),
                alignment,
                transposed,
                copies,
                fusion: frame.problem.fusion,
                stream_k: matches!(&self.main_loop, MainLoop::Hopper(hopper) if hopper.stream_k),
                fill: 0,
            }
        })
    }

    /// How the kernel is launched for `solution`, which must be one that resolves to it.
    pub fn interface(&self, solution: &Solution) -> Interface {
        let fill = if solution.tuning.fill { self.frame.occupancy } else { 0 };
        Interface {
            threads: self.threads(),
            tile: self.frame.tile,
            depth: self.frame.depth,
            mapping: solution.mapping.unsigned_abs().max(2),
            split: solution.split,
            persistence: solution.persistence,
            assumptions: solution.assumptions.clone(),
            extensions: self.extensions().map(|extensions| Extensions { fill, ..extensions }),
        }
    }

    /// Generates the kernel.
    pub fn build(&self) -> Kernel {
        let frame = &self.frame;
        let b = Builder::new(self.name.clone(), frame.family, self.threads());
        let layout = MainArgs::canonical(&frame.problem, frame.persistent, self.extensions().as_ref());
        let args = Args::declare(&b, |arg| layout.visit(arg));
        match &self.main_loop {
            MainLoop::Registers(pipeline) => pipeline.emit(frame, &b, &args),
            MainLoop::Hopper(hopper) => hopper.emit(frame, &b, &args),
        }
        b.finish(self.shared_bytes(), frame.occupancy)
    }
}
