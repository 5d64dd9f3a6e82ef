//! A solution as a catalogue records it: a kernel's name, when it may run, and how it is launched.

use std::collections::BTreeMap;

use tensile_core::{
    Accumulation, Batching, DataType, F16Alt, Fusion, ProblemType, Split,
    abi::{Extensions, Helper},
};

use super::{Operation, Predicate};
use crate::Kernel;

record! {
    /// One solution.
    pub struct Record {
        /// The kernel's symbol.
        name: String = "name",
        /// What it computes.
        ty: RecordType = "problemType",
        /// The devices that it runs on.
        hardware_predicate: Predicate = "hardwarePredicate",
        /// The problems that it solves.
        problem_predicate: Predicate = "problemPredicate",
        /// What it needs of the caller.
        task_predicate: Predicate = "taskPredicate" or Predicate::TruePred,
        /// What its launch follows from.
        mapping: SizeMapping = "sizeMapping",
        /// Whether it takes a debug buffer, which we never give.
        debug_kernel: bool = "debugKernel",
        /// Its position in its logic file.
        logic_index: i32 = "libraryLogicIndex" or -1,
        /// Its number, unique in the library. rocBLAS's users see one more.
        index: u32 = "index",
        /// Its speed on whole tiles and waves, by k.
        ideals: BTreeMap<i32, f64> = "ideals" or BTreeMap::new(),
        /// Kept, but not used in selection.
        linear_model: LinearModel = "linearModel" or LinearModel::default(),
        /// What AMD's format cannot say.
        extensions: Option<Box<Extensions>> = "extensions" or None,
    }
}

record! {
    /// A record's `problemType`.
    pub struct RecordType {
        /// The layouts.
        operation: Operation = "operationIdentifier",
        /// The elements of A.
        a: DataType = "aType",
        /// The elements of B.
        b: DataType = "bType",
        /// The elements of C.
        c: DataType = "cType",
        /// The elements of D.
        d: DataType = "dType",
        /// Ours, and written only where [`Self::compute`] could not tell.
        unusual_compute: Option<DataType> = "computeType" or None,
        /// Whether there is a beta.
        use_beta: bool = "useBeta",
        /// Whether sums are wider than inputs.
        high_precision_accumulate: bool = "highPrecisionAccumulate",
        /// Whether A and B have a stride 0.
        initial_strides_ab: bool = "useInitialStridesAB" or false,
        /// Whether C and D have a stride 0.
        initial_strides_cd: bool = "useInitialStridesCD" or false,
        /// False for pointer arrays.
        strided_batched: bool = "stridedBatched" or true,
        /// The type as which f32 inputs are multiplied.
        f32_math: DataType = "f32XdlMathOp" or DataType::F32,
        /// Whether rounding is stochastic.
        stochastic_rounding: bool = "stochasticRounding" or false,
    }
}

impl RecordType {
    /// The type of alpha, beta and the sums, which AMD's files only imply.
    pub fn compute(&self) -> DataType {
        self.unusual_compute.unwrap_or(match self.a {
            input if input.is_integer() => DataType::I32,
            _ if self.high_precision_accumulate => DataType::F32,
            input => input,
        })
    }
}

record! {
    /// A record's `sizeMapping`.
    pub struct SizeMapping {
        /// Its product is the number of threads.
        work_group: [u32; 3] = "workGroup",
        /// The rows and columns of a tile, and 1.
        macro_tile: [u32; 3] = "macroTile",
        /// Not used in launches.
        thread_tile: [u32; 2] = "threadTile",
        /// The part of k that a turn of the main loop covers.
        depth: u32 = "depthU",
        /// The most different starting points along k.
        stagger: u32 = "staggerU",
        /// Slices of k.
        slices: u32 = "globalSplitU",
        /// The logarithm of the turns between starting points.
        stagger_shift: u32 = "staggerStrideShift",
        /// The width of a band of tiles, along n if positive and along m if negative.
        band: i32 = "workGroupMapping",
        /// Only for contractions with several sums.
        pack_summation_dims: u32 = "packSummationDims" or 0,
        /// Folds the batch into m or n, which we do not launch.
        pack_batch_dims: u32 = "packBatchDims" or 0,
        /// Only for packed dimensions.
        magic_div_alg: u32 = "magicDivAlg" or 1,
        /// The kind of stream-K, or 0.
        stream_k: u32 = "streamK" or 0,
        /// 1 if stream-K adds atomically.
        stream_k_atomic: u32 = "streamKAtomic" or 0,
        /// Work groups per compute unit; -1 for a share of the tiles, 0 for one per tile.
        persistent: i32 = "persistentKernel",
        /// Whether persistent work groups also loop over the batch.
        persistent_along_batch: bool = "persistentKernelAlongBatch" or false,
        /// Whether it is one of AMD's compiled kernels.
        source_kernel: bool = "sourceKernel",
        /// Where slices meet: 0 in D, 1 in one buffer, 2 in a buffer each.
        accumulation: u32 = "globalAccumulation",
        /// Bytes of workspace per element of D.
        workspace_per_element: u32 = "workspaceSizePerElemC",
        /// Whether the main loop's arguments come first.
        preload: u32 = "preloadKernargs" or 0,
    }
}

impl SizeMapping {
    /// Threads per work group.
    pub fn threads(&self) -> u32 {
        self.work_group.into_iter().fold(1, u32::saturating_mul)
    }

    /// The split of k over work groups, if there is one.
    pub fn split(&self) -> Option<Split> {
        let accumulation = match self.accumulation {
            0 => Accumulation::Atomic,
            1 => Accumulation::SharedBuffer,
            _ => Accumulation::BufferPerSlice,
        };
        (self.slices > 1).then_some(Split { count: self.slices, accumulation })
    }
}

record! {
    /// A record's `linearModel`.
    #[derive(Default)]
    pub struct LinearModel {
        /// Time per unit of k.
        slope: Option<f64> = "slope" or None,
        /// Time at k = 0.
        intercept: Option<f64> = "intercept" or None,
        /// The highest speed.
        max: Option<f64> = "max" or None,
    }
}

impl Record {
    /// Its fused epilogue.
    pub fn fusion(&self) -> Fusion {
        self.extensions.as_ref().map(|extensions| extensions.fusion).unwrap_or_default()
    }

    /// The dynamic shared memory with which one of its kernels is launched.
    pub fn shared_bytes(&self, kernel: Kernel) -> u32 {
        self.extensions.as_ref().filter(|_| kernel == Kernel::Main).map_or(0, |extensions| extensions.shared_bytes)
    }

    /// Whether its count of slices is only a limit, and each problem gets those that fill the device.
    pub fn fills(&self) -> bool {
        self.extensions.as_ref().is_some_and(|extensions| extensions.fill > 0)
    }

    /// Its treatment of f16 inputs, which only the predicates tell.
    pub fn f16_alt(&self) -> F16Alt {
        match [Predicate::Fp16AltImpl, Predicate::Fp16AltImplRound].map(|mark| self.problem_predicate.requires(&mark)) {
            [_, true] => F16Alt::Round,
            [true, false] => F16Alt::Truncate,
            [false, false] => F16Alt::Off,
        }
    }

    /// Whether the f16 alternative is asked for but this solution lacks it. AMD falls back to such ones in silence.
    pub fn drops_f16_alt(&self, ty: &ProblemType) -> bool {
        ty.a == DataType::F16 && ty.f16_alt != F16Alt::Off && self.f16_alt() != ty.f16_alt
    }

    /// The type of problem that it solves, if that is a GEMM.
    pub fn problem_type(&self) -> Option<ProblemType> {
        let ty = &self.ty;
        let Operation::Gemm(trans_a, trans_b) = ty.operation else { return None };
        Some(ProblemType {
            a: ty.a,
            b: ty.b,
            dest: ty.d,
            compute: ty.compute(),
            trans_a,
            trans_b,
            use_beta: ty.use_beta,
            batching: if ty.strided_batched { Batching::Strided } else { Batching::PointerArray },
            initial_strides_ab: ty.initial_strides_ab,
            initial_strides_cd: ty.initial_strides_cd,
            xf32: ty.f32_math == DataType::Xf32,
            stochastic_rounding: ty.stochastic_rounding,
            f16_alt: self.f16_alt(),
            fusion: self.fusion(),
        })
    }

    /// Whether it sums in a workspace that its launch never gives it, as ten of AMD's for gfx90a do.
    pub fn is_unsound(&self) -> bool {
        let mapping = &self.mapping;
        mapping.slices > 1 && mapping.accumulation == 0 && mapping.workspace_per_element > 0 && mapping.stream_k == 0
    }

    /// Every helper kernel that some problem or device could make it launch.
    pub fn helpers(&self) -> Vec<Helper> {
        crate::plan::possible_helpers(self)
    }

    /// Checks the bounds that planning relies on.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let within = |name: &str, value: u32, most: u32| match (1..=most).contains(&value) {
            true => Ok(()),
            false => Err(format!("{name} is {value}, not from 1 to {most}")),
        };
        let mapping = &self.mapping;
        within("the size of `workGroup`", mapping.threads(), 1024)?;
        mapping.macro_tile[..2].iter().try_for_each(|&side| within("a side of `macroTile`", side, 1 << 16))?;
        within("`depthU`", mapping.depth, 1 << 16)?;
        within("`globalSplitU`", mapping.slices, 1 << 16)?;
        if mapping.stagger_shift >= 32 || mapping.accumulation > 3 || mapping.persistent < -1 {
            return Err("`staggerStrideShift`, `globalAccumulation` or `persistentKernel` is out of range".into());
        }
        if self.name.is_empty() || self.name.contains('\0') {
            return Err("its name is no symbol".into());
        }
        let Some(extensions) = &self.extensions else { return Ok(()) };
        within("the version of `extensions`", extensions.version, Extensions::VERSION)?;
        extensions.cluster.iter().try_for_each(|&side| within("a side of `cluster`", side, 16))?;
        extensions.alignment.iter().try_for_each(|&bytes| match bytes.is_power_of_two() {
            true => within("an `alignment`", bytes, 128),
            false => Err(format!("an `alignment` is {bytes}, not a power of two")),
        })
    }
}
