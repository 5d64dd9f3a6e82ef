//! Contractions: GEMM's schedule, tiling and main loop, with rows, columns, k and batches that each run over a list of
//! modes. The tensors are read and written where they lie.

mod axis;
mod gather;
mod scatter;

use tensile_core::{
    Accumulation, Operand, Persistence, ProblemType, Solution, Split, Structure, Target, Transpose, Tuning, abi::Arg,
    launch::Geometry,
};

pub use self::axis::Axis;
use self::{gather::Gatherer, scatter::Scatter};
use super::{
    Frame,
    pipeline::Pipeline,
    schedule::{Work, for_each_work},
};
use crate::{
    Rejection,
    ir::{Builder, Kernel},
    layout::gcd,
    parts::Args,
    rejection::{fit, require},
    tensor::{
        Mode, Nest, geometry,
        io::{Io, Place},
        symbol,
    },
};

/// How a contraction is shared out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContractionShape {
    /// Rows (modes that B lacks), columns (that A lacks), k and batches. k's digits do not overhang.
    pub axes: [Axis; 4],
    /// As for a GEMM.
    pub structure: Structure,
    /// Turns that shared memory holds: 1 or 2.
    pub stages: u32,
    /// Work groups that must fit on a compute unit together.
    pub occupancy: u32,
    /// Parts of k, which write as many copies of a dense D.
    pub slices: u32,
    /// Tiles that a work group computes, one after the other.
    pub repeats: u32,
    /// Whether D is stored through shared memory.
    pub staged: bool,
}

/// The width of a band of tiles.
const BAND: u32 = 8;

impl ContractionShape {
    /// Whether A (`dim` 0) or B is loaded along k, and how many elements one load can move.
    pub fn loading(&self, nest: &Nest, dim: usize) -> (bool, u32) {
        let operand = Operand::ALL[dim];
        let stride = |axis: &Axis| axis.0.first().map(|digit| nest.modes[digit.axis].strides[operand].unsigned_abs());
        let [across, along] = [dim, 2].map(|axis| stride(&self.axes[axis]).filter(|&it| it > 0).unwrap_or(u64::MAX));
        let first = self.axes[if along < across { 2 } else { dim }].0.first();
        (along < across, first.map_or(1, |digit| gcd(digit.extent, nest.vector(operand, digit.axis))))
    }

    /// Tiles along the rows and along the columns.
    pub fn tiles(&self) -> [u32; 2] {
        [0, 1].map(|dim| self.axes[dim].size().div_ceil(self.structure.tile[dim]))
    }

    /// The number of work groups, if each computes one tile.
    pub fn groups(&self) -> u64 {
        let factors = self.tiles().into_iter().chain([self.axes[3].size(), self.slices]);
        factors.fold(1, |groups, factor| groups.saturating_mul(factor.into()))
    }

    fn solution(&self, nest: &Nest) -> Solution {
        let [(a_along_k, a_width), (b_along_k, b_width)] = [0, 1].map(|dim| self.loading(nest, dim));
        let [trans_a, trans_b] = [a_along_k, !b_along_k].map(|it| if it { Transpose::T } else { Transpose::N });
        let gemm = ProblemType::gemm(nest.element(Operand::A).ty, trans_a, trans_b);
        let problem = ProblemType { b: nest.element(Operand::B).ty, dest: nest.element(Operand::D).ty, ..gemm };
        let tuning = Tuning {
            load_width: [Some(a_width), Some(b_width)],
            stages: Some(self.stages),
            occupancy: Some(self.occupancy),
            ..Tuning::default()
        };
        let split =
            (self.slices > 1).then_some(Split { count: self.slices, accumulation: Accumulation::BufferPerSlice });
        let persistence = if self.repeats > 1 { Persistence::Auto } else { Persistence::Off };
        Solution { tuning, split, persistence, ..Solution::new(problem, self.structure) }
    }
}

/// The plan of a kernel for D = alpha · sum(A · B) + gamma · C.
#[derive(Clone, Debug)]
pub struct Contraction {
    nest: Nest,
    shape: ContractionShape,
    frame: Frame,
    pipeline: Pipeline,
    scatter: Scatter,
    shared_bytes: u32,
    /// How it is launched.
    pub geometry: Geometry,
}

impl Contraction {
    /// Plans the kernel.
    pub fn plan(nest: Nest, shape: ContractionShape, target: Target) -> Result<Self, Rejection> {
        shape.axes.iter().try_for_each(|axis| fit("values of one index", axis.size(), Mode::LONGEST))?;
        require(shape.structure.local_split == 1, "a contraction splits k over the grid only")?;
        let (family, solution) = (target.family(), shape.solution(&nest));
        require(solution.problem.compute == nest.compute_type(), "C or D is wider than the sums")?;
        let frame = Frame::new(&solution, family)?;
        let (pipeline, scatter) = (Pipeline::plan(&frame, &solution)?, Scatter::plan(&nest, &shape, &frame));
        let shared_bytes = pipeline.shared_bytes(&frame).max(scatter.shared_bytes());
        fit("bytes of shared memory", shared_bytes, family.shared_bytes() / shape.occupancy)?;
        let mut geometry = geometry(family, shape.groups(), frame.tiling.threads(), shared_bytes)?;
        geometry.groups[0] = geometry.groups[0].div_ceil(shape.repeats);
        Ok(Self { nest, shape, frame, pipeline, scatter, shared_bytes, geometry })
    }

    fn batch<'b>(&self, io: &Io<'b>, work: &Work<'b>) -> Place<'b> {
        self.shape.axes[3].place(io, work.batch, io.b.u32(0), 1).only_if(io.veil())
    }

    /// Generates the kernel.
    pub fn build(&self) -> Kernel {
        let Self { nest, shape, frame, pipeline, .. } = self;
        let b = Builder::new(symbol("contract", self), frame.family, self.geometry.threads);
        let mut io = Io::declare(&b, nest);
        let ([m, n, k, batches], [down, across]) = (shape.axes.each_ref().map(Axis::size), shape.tiles());
        let sizes = [(Arg::Size(0), m), (Arg::Size(1), n), (Arg::Size(2), batches), (Arg::Size(3), k)];
        let parts = [(Arg::Slices, shape.slices), (Arg::Groups, self.geometry.groups[0])];
        let grid = [(Arg::Tiles(0), down), (Arg::Tiles(1), across), (Arg::Mapping, BAND.min(across))];
        for_each_work(frame, &b, &Args::constants(&b, sizes.into_iter().chain(parts).chain(grid)), |work| {
            io.select_slice(work.slice);
            let feeds = [0, 1].map(|dim| Gatherer::new(self, &io, &work, dim, pipeline.copies[dim]));
            let sums = pipeline.main_loop(frame, &feeds, &work, b.thread());
            b.comment("Scale and store.");
            self.scatter.store(self, &io, &work, &sums);
            if frame.persistent {
                b.barrier();
            }
        });
        b.finish(self.shared_bytes, frame.occupancy)
    }
}
