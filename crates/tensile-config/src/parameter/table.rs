//! Every solution parameter. `docs/parameters.md` is generated from this table.

use super::Legal::{self, *};
use super::Role::{self, *};
use super::{Group, MAX_SIDE};

const fn group(role: Role, members: &'static [(&'static str, Legal)], about: &'static str) -> Group {
    Group { role, members, about }
}

const WIDTH: Legal = OneOf(&[-1, 1, 2, 3, 4, 6, 8, 16]);

#[rustfmt::skip]
pub(super) const GROUPS: &[Group] = &[
    group(Honoured, &[("WorkGroup", Sides(&[3]))],
        "Threads along m and n, and the number of such grids that share each turn's depth (local split-K). \
         Default `[16, 16, 1]`."),
    group(Honoured, &[("ThreadTile", Sides(&[2]))],
        "Elements of D per thread; times `WorkGroup`, the macro tile. With a four-number `MatrixInstruction`: \
         instructions along m, and elements along n, per wave. Default `[4, 4]`."),
    group(Honoured, &[("MatrixInstruction", Sides(&[0, 4, 9]))],
        "`[m, n, k, blocks]`, laid out by `WorkGroup` and `ThreadTile`; or those four followed by the blocks along m, \
         a wave's instructions along m and n, and the waves along m and n. On sm_90, m = 64 is `wgmma`, and a wave \
         is four warps. Default `[]`: FMA."),
    group(Honoured, &[("DepthU", Range(-16, MAX_SIDE))],
        "The part of k in one turn of the main loop. -1 (the default) is the least depth at which every thread loads \
         an element, -2 a vector of A or B, -3 a vector of each; every step below doubles that."),
    group(Honoured, &[("WavefrontSize", OneOf(&[32, 64]))],
        "Lanes per wave. The default is the GPU's own in a config, and 64 in AMD's logic."),
    group(Honoured, &[("MacroTile", Sides(&[2])), ("MacroTileShapeMin MacroTileShapeMax", Range(1, 512))],
        "Reject candidates with another macro tile, or whose long side over the short one is outside these bounds."),
    group(Honoured, &[("GlobalSplitU", Range(1, 4096)), ("GlobalSplitUAlgorithm", Words(&["SingleBuffer", "MultipleBuffer"]))],
        "Slices of k, each with its own work groups. `SingleBuffer` (the default) adds them atomically; \
         `MultipleBuffer` gives each a workspace buffer and adds them in a fixed order."),
    group(Honoured, &[("MinKForGSU", OneOf(&[16, 32, 64, 128, 256]))],
        "The least k per slice of a split that uses workspace. The default is 256 in AMD's logic, and none otherwise."),
    group(Honoured, &[("PersistentKernel", Range(-1, 512))],
        "Work groups per compute unit, which then loop over the tiles; -1 derives it from the tile count. Default 0: \
         a work group per tile."),
    group(Honoured, &[("WorkGroupMapping", Range(-1024, 1024))],
        "The width, in tiles, of the bands in which tiles are visited. Default 8."),
    group(Honoured, &[("Fp16AltImpl Fp16AltImplRound", Flag)],
        "Multiply f16 inputs as bf16, truncated or rounded, where the matrix unit would flush denormals."),
    group(Honoured, &[("AssertFree0ElementMultiple AssertFree1ElementMultiple AssertSummationElementMultiple", Range(1, MAX_SIDE))],
        "Selected only where the value divides m, n or k."),
    group(Honoured, &[("AssertSizeEqual AssertSizeGreaterThan AssertSizeLessThan AssertSizeMultiple", PerIndex)],
        "Selected only where each listed size compares so. Indices 0 to 3 are m, n, the batch count and k."),
    group(Honoured, &[("AssertStrideAEqual AssertStrideBEqual AssertStrideCEqual AssertStrideDEqual", PerIndex)],
        "Selected only where each listed stride has that value. Indices 0 to 2 are rows, columns and batches."),
    group(Honoured, &[("AssertAlphaValue AssertBetaValue", Range(-1, 1)), ("AssertCEqualsD", Flag)],
        "Selected only where the scalar is 1 or -1 (false: any), or where C and D are the same memory."),
    group(Honoured, &[("BufferLoad BufferStore", Flag)],
        "True (the default): offsets in a tile of A and B, or of C and D, have 32 bits, which limits leading dimensions. \
         False: 64 bits, and a slower kernel."),
    group(Honoured, &[("LeastFreeSizes", Sides(&[2])), ("LeastK", Range(0, u32::MAX as i64))],
        "Ours. Selected only where m and n, or k, are at least this."),

    group(Tuned, &[("GlobalReadVectorWidth GlobalLoadVectorWidthA GlobalLoadVectorWidthB", WIDTH)],
        "The most elements per global load, of both inputs or of one. In AMD's logic they still set the least m and n, \
         so that selection stays AMD's."),
    group(Tuned, &[("Stages", Range(1, 32))], "Ours. Turns of the main loop that shared memory holds."),
    group(Tuned, &[("Cluster", Sides(&[3]))],
        "Ours, for sm_90. Work groups per cluster along m and n, which share loads, and along k, which split the sums."),
    group(Tuned, &[("Occupancy", Range(1, 32))], "Ours. Work groups that must fit on a compute unit together."),
    group(Tuned, &[("StreamTiles", Flag)],
        "Ours, for persistent sm_90 kernels. Stream-K: tiles that would leave compute units idle are shared out along k."),
    group(Tuned, &[("FillSplit", Flag)],
        "Ours, for NVIDIA GPUs. `GlobalSplitU` is a limit: each problem gets the slices that put `Occupancy` work groups \
         on every compute unit."),

    group(Advisory, &[
        ("KernelLanguage", Words(&["Assembly", "Source"])), ("ISA CustomKernelName", Anything),
        ("ReplacementKernel NoReject", Flag), ("MACInstruction", Words(&["MAD", "FMA", "MAC"])),
        ("MemoryModifierFormat", Words(&["GLC", "SC0"])),
    ], "Which of AMD's writers makes the kernel. Ours all come from one generator."),
    group(Advisory, &[
        ("VectorWidth StoreVectorWidth", WIDTH), ("VectorWidthB LocalReadVectorWidth", OneOf(&[-1, 1, 2, 4, 8, 16])),
        ("StoreRemapVectorWidth", OneOf(&[-1, 0, 1, 2, 4, 8, 16])), ("VectorAtomicWidth", OneOf(&[-1, 1, 2])),
        ("VectorStore", Range(-1, 1)), ("LocalDotLayout", OneOf(&[1, 2, 4, 8])),
    ], "Widths of shared-memory reads and of stores, which follow from the layout."),
    group(Advisory, &[
        ("GlobalReadCoalesceGroupA GlobalReadCoalesceGroupB GlobalReadCoalesceVectorA \
          GlobalReadCoalesceVectorB WaveSeparateGlobalReadA WaveSeparateGlobalReadB GlobalRead2A GlobalRead2B \
          DirectToLdsA DirectToLdsB DirectToVgprA DirectToVgprB Use64bShadowLimit", Flag),
        ("ThreadSeparateGlobalReadA ThreadSeparateGlobalReadB", OneOf(&[0, 1, 2, 4])),
        ("UseInstOffsetForGRO UseSgprForGRO", Range(-1, 1)), ("FractionalLoad", Range(0, 2)),
        ("NumLoadsCoalescedA NumLoadsCoalescedB", Range(-1, 64)), ("EdgeType", Words(&["Branch", "ShiftPtr", "None"])),
        ("NonTemporalA NonTemporalB NonTemporalC NonTemporalD", Range(0, 7)),
        ("ForceStoreSC1", Words(&["Auto", "false", "true"])),
    ], "How global memory is addressed and cached."),
    group(Advisory, &[
        ("LocalWrite2A LocalWrite2B LocalRead2A LocalRead2B UnrollMajorLDSA UnrollMajorLDSB", Flag),
        ("1LDSBuffer TransposeLDS", Range(-1, 1)), ("LdsPadA LdsPadB", Range(-1, 127)),
        ("LdsBlockSizePerPadA LdsBlockSizePerPadB", OneOf(&[-1, 0, 64, 128, 256, 512, 1024, 2048, 4096])),
        ("DepthULdsDivisor", OneOf(&[1, 2, 4])),
    ], "The layout of shared memory."),
    group(Advisory, &[
        ("LoopDoWhile LoopTail UnrollMemFence SuppressNoLoadLoop ExpandPointerSwap ScheduleGlobalRead \
          ScheduleLocalWrite OptPreLoopVmcnt PrefetchAcrossPersistent PrefetchAcrossPersistentMode \
          VgprForLocalReadPacking ClusterLocalRead", Flag),
        ("PrefetchGlobalRead OptNoLoadLoop AggressivePerfMode", Range(0, 2)), ("PrefetchLocalRead", Range(0, 128)),
        ("ScheduleIterAlg", Range(0, 3)), ("GlobalReadPerMfma LocalWritePerMfma", Number),
        ("InnerUnroll", OneOf(&[1, 2, 4, 8, 16, 32, 64])), ("ExtraMiLatencyLeft", Range(0, 8)),
        ("ExtraLatencyForLR", Range(-80, 16)),
    ], "Prefetching and the order of instructions in the main loop."),
    group(Advisory, &[
        ("SourceSwap AtomicAddC InterleaveAlpha LdcEqualsLdd StorePriorityOpt GroupLoadStore StoreCInUnroll \
          StoreCInUnrollExact StoreCInUnrollPostLoop", Flag),
        ("NumElementsPerBatchStore StoreSyncOpt", Range(0, 255)), ("StoreCInUnrollInterval", Range(1, 15)),
    ], "The order of the epilogue."),
    group(Advisory, &[
        ("MIArchVgpr DisableVgprOverlapping", Flag), ("MinVgprNumber MaxVgprNumber", Range(0, 256)),
        ("MaxOccupancy", Range(1, 40)),
    ], "Registers, which LLVM allocates."),
    group(Advisory, &[
        ("StaggerU", OneOf(&[0, 2, 4, 8, 16, 32, 64])), ("StaggerUMapping", Range(0, 4)),
        ("StaggerUStride", OneOf(&[0, 16, 32, 64, 128, 256, 512, 1024, 2048])),
        ("WorkGroupMappingType", Words(&["B", "Z"])),
        ("GlobalSplitUWorkGroupMappingRoundRobin GlobalSplitUSummationAssignmentRoundRobin GlobalSplitUAtomicAdd \
          PersistentKernelAlongBatch StreamKAtomic", Flag),
        ("StreamK", Range(0, 3)), ("StreamKXCCMapping", Range(0, 8)),
    ], "The order of tiles and of k. A stream-K solution is built with a work group per tile."),
    group(Advisory, &[
        ("PackFreeDims PackSummationDims UnrollIncIsDepthU DelayRemainingArguments", Flag),
        ("PackBatchDims MagicDivAlg", Range(0, 2)), ("PackGranularity", OneOf(&[2])),
        ("PreloadKernelArguments", Range(-1, 1)),
    ], "Packing of indices and arguments. Our kernels have one argument layout."),
    group(Advisory, &[("AssertMinApproxSize", Range(-1, 3)), ("AssertAIGreaterThanEqual AssertAILessThanEqual", Number)],
        "Hints on the size of problems, which become no predicate."),
    group(Advisory, &[
        ("CheckTensorDimAsserts DisableAtomicFail", Flag), ("CheckDimOverflow", Range(0, 2)),
        ("DebugStreamK", Range(0, 3)), ("DisableKernelPieces", Range(-18, 9)),
        ("PerformanceSyncLocation PerformanceWaitLocation", Range(-1, 256)), ("PerformanceWaitCount", Range(-1, 15)),
    ], "Debugging aids of AMD's writer."),

    group(Derived, &[(
        "AssignedDerivedParameters AssignedProblemIndependentDerivedParameters CodeObjectVersion EnableF32XdlMathOp \
         EnableMatrixInstruction EnableMatrixInstructionStore GlobalWriteVectorWidth GuaranteeNoPartialA \
         GuaranteeNoPartialB Ideals Kernel LSCA LSCB LSPA LSPB LVCA LVCB LVPA LVPB LdsInitCVgprs LdsNumElements \
         LdsNumElementsAlignedA LdsNumElementsAlignedB LdsOffsetA LdsOffsetA_Blk LdsOffsetB LdsOffsetB_Blk LinearModel \
         LocalSplitU LocalWriteUseSgprA LocalWriteUseSgprB LoopIters LoopUnroll MFMA_BF16_1K MIBlock MIInputPerThread \
         MIOutputVectorWidth MIRegPerOut MIWaveGroup MIWaveTile MIWaveTileA MIWaveTileB MacroTile0 MacroTile1 \
         MacroTileA MacroTileB MatrixInstB MatrixInstBM MatrixInstBN MatrixInstK MatrixInstM MatrixInstN \
         NoLdsWriteCode NoTailLoop NumElementsPerThread NumGlobalWriteVectorsPerThread NumLoadsA NumLoadsB \
         NumLoadsPerpendicularA NumLoadsPerpendicularB NumThreads PackedC0IdxChars PackedC0IndicesX PackedC1IdxChars \
         PackedC1IndicesX SolutionIndex SolutionNameMin SplitGlobalRead SubGroup0 SubGroup1 SubGroupA SubGroupB \
         ThreadTile0 ThreadTile1 ThreadTileA ThreadTileB Valid VectorWidthA _DepthULds _GlobalAccumulation \
         _NumElemPerMfmaInput _UseSgprForGRO _VectorStore _WorkspaceSizePerElemC _staggerStrideShift \
         allowLRVWBforTLUandMI allowLRVWforTLUandMI fractionalPerpOverhangA fractionalPerpOverhangB", Anything,
    )], "AMD's tools compute these from the others."),
    group(Derived, &[(
        "BenchmarkFork DirectToLds GlobalReadWarmup InstSplit LdsBlockSizePerPad LdsPad MIUseAccVgpr MIWG0 MIWG1 \
         MinGlobalWriteVectorWidth PVA PVB PackedC0Indices PackedC1Indices PreciseBoundsCheck SuppresssNoLoadLoop", Anything,
    )], "Older releases wrote these."),
];
