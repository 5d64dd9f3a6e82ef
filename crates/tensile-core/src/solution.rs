//! A way to compute a problem type: the structure of a kernel, and how it is launched.
//!
//! Pairs are indexed by dimension of D: 0 is m (and operand A), 1 is n (and operand B).

use serde::{Deserialize, Serialize};

use crate::ProblemType;

/// The shape of a matrix instruction: `blocks` independent m×n×k products.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MatrixShape {
    /// Rows.
    pub m: u32,
    /// Columns.
    pub n: u32,
    /// Depth.
    pub k: u32,
    /// Products per instruction.
    pub blocks: u32,
}

/// What multiplies, and how a tile is shared out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Multiply {
    /// Each thread multiplies by itself.
    Fma {
        /// The grid of threads over the tile (AMD's `WorkGroup[0..2]`).
        threads: [u32; 2],
    },
    /// Waves issue matrix instructions. With a [`wgmma`](Self::is_wgmma), a "wave" is its four warps.
    Matrix {
        /// The instruction.
        shape: MatrixShape,
        /// How many of its blocks lie along m (AMD's `MatrixInstBM`); the rest lie along n.
        blocks_m: u32,
        /// The grid of waves over the tile (AMD's `MIWaveGroup`).
        waves: [u32; 2],
    },
}

impl Multiply {
    /// Whether it is sm_90's `wgmma`, the only instruction with a side of 64. That side is A's, or else B's.
    pub fn is_wgmma(self) -> bool {
        matches!(self, Self::Matrix { shape, .. } if shape.m == 64 || shape.n == 64)
    }
}

/// What makes two kernels different, whoever tuned them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Structure {
    /// The part of D that a work group computes.
    pub tile: [u32; 2],
    /// The part of k that one turn of the main loop covers (`DepthU`).
    pub depth: u32,
    /// The thread or wave layout.
    pub multiply: Multiply,
    /// Copies of that layout in a work group, which share each turn's depth (`LocalSplitU`).
    pub local_split: u32,
    /// Lanes per wave.
    pub wave_size: u32,
}

/// Choices that the generator makes unless our own logic or a config fixes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Tuning {
    /// The most elements per global load of A and of B (`GlobalLoadVectorWidthA`, `B`).
    pub load_width: [Option<u32>; 2],
    /// Turns of the main loop that shared memory holds (`Stages`).
    pub stages: Option<u32>,
    /// Work groups per cluster along m, n and k, on sm_90 (`Cluster`). Along m and n they share loads; along k they
    /// split the sums.
    pub cluster: Option<[u32; 3]>,
    /// Work groups that must fit on a compute unit together (`Occupancy`).
    pub occupancy: Option<u32>,
    /// Whether persistent work groups on sm_90 share the odd tiles out along k (`StreamTiles`).
    pub stream_k: bool,
    /// Whether a split on an NVIDIA GPU has only [as many slices as fill it](Split::filling) (`FillSplit`).
    pub fill: bool,
}

/// Where the partial sums of a split k meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Accumulation {
    /// Atomically in D (`globalAccumulation` 0).
    Atomic,
    /// Atomically in one workspace buffer of the compute type (1).
    SharedBuffer,
    /// In a workspace buffer per slice, summed in a fixed order (2).
    BufferPerSlice,
}

/// A split of k over work groups (`GlobalSplitU` above 1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Split {
    /// The number of slices.
    pub count: u32,
    /// How they are added.
    pub accumulation: Accumulation,
}

impl Split {
    /// The slices, up to `most`, with which `tiles` of so many turns each take up the `places` that run at once.
    pub fn filling(most: u32, places: u64, tiles: u64, turns: u64) -> u32 {
        // A slice of one turn costs more to add up than it saves.
        (places / tiles.max(1)).min(turns / 2).min(most.into()).max(1) as u32
    }
}

/// Whether work groups stay to compute further tiles (`PersistentKernel`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Persistence {
    /// A work group per tile.
    #[default]
    Off,
    /// At most this many work groups per compute unit.
    PerUnit(u32),
    /// A number that follows from the tile count (-1).
    Auto,
}

/// A condition on one size, in AMD's order: 0 is m, 1 is n, 2 the batch count and 3 is k.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum SizeRule {
    /// The size equals the value.
    Equal(u8, u64),
    /// The size is greater than the value.
    GreaterThan(u8, u64),
    /// The size is less than the value.
    LessThan(u8, u64),
    /// The value divides the size.
    Multiple(u8, u64),
}

/// The problems that a solution is meant for. They become predicates, whether or not the kernel relies on them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Assumptions {
    /// Divisors of m, n and k (`AssertFree0ElementMultiple` and its like).
    pub multiples: [u32; 3],
    /// The least m and n.
    pub least_free: [u32; 2],
    /// The least k.
    pub least_k: u32,
    /// Further conditions on sizes.
    pub sizes: Vec<SizeRule>,
    /// Strides that have a fixed value: the tensor, the stride's index, and the value.
    pub strides: Vec<(crate::Operand, u8, u64)>,
    /// The value that alpha must have.
    pub alpha: Option<i8>,
    /// The value that beta must have.
    pub beta: Option<i8>,
    /// Whether C and D must be the same memory.
    pub c_is_d: bool,
    /// Whether a tile of A and B, and one of C and D, may span 4 GiB or more (`BufferLoad` and `BufferStore` off).
    #[serde(default)]
    pub wide_offsets: [bool; 2],
}

impl Default for Assumptions {
    fn default() -> Self {
        let (sizes, strides) = Default::default();
        Self {
            multiples: [1; 3],
            least_free: [1; 2],
            least_k: 0,
            sizes,
            strides,
            alpha: None,
            beta: None,
            c_is_d: false,
            wide_offsets: [false; 2],
        }
    }
}

/// One candidate or winner. Solutions that differ only in how they are launched share a kernel.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Solution {
    /// What is computed.
    pub problem: ProblemType,
    /// The shape of the kernel.
    pub structure: Structure,
    /// Fixed choices within that shape.
    pub tuning: Tuning,
    /// The split of k over work groups.
    pub split: Option<Split>,
    /// Whether work groups loop over tiles.
    pub persistence: Persistence,
    /// The width, in tiles, of the bands in which tiles are visited (`WorkGroupMapping`).
    pub mapping: i32,
    /// Limits on the problems.
    pub assumptions: Assumptions,
}

impl Solution {
    /// The plain solution with this structure: no split, no assumptions, every other choice left to the generator.
    pub fn new(problem: ProblemType, structure: Structure) -> Self {
        let (tuning, split, persistence, assumptions) = Default::default();
        Self { problem, structure, tuning, split, persistence, mapping: 8, assumptions }
    }

    /// Whether it asks for sm_90's TMA: by its instruction, or by more stages than registers can fill.
    pub fn asks_for_tma(&self) -> bool {
        self.structure.multiply.is_wgmma() || self.tuning.stages > Some(2)
    }

    /// Whether an input is transposed first unless k is contiguous in it. `wgmma` transposes only 16-bit ones itself.
    pub fn needs_contiguous_k(&self) -> bool {
        self.structure.multiply.is_wgmma() && self.problem.a.bytes() != 2
    }
}
