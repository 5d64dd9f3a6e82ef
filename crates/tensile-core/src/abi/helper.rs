//! The small kernels around a main kernel: their names and arguments.

use super::{Arg, ArgType};
use crate::{DataType, Operand};

/// What the beta-only and conversion kernels know of a problem type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HelperTypes {
    /// C and D.
    pub dest: DataType,
    /// alpha, beta and the workspace.
    pub compute: DataType,
    /// Whether C and D come as pointer arrays.
    pub pointer_array: bool,
}

/// A helper kernel. Every one runs in work groups of [`Self::THREADS`], along x.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Helper {
    /// Writes beta · C before a split kernel adds to it atomically. A thread per element.
    BetaOnly {
        /// Its types.
        types: HelperTypes,
        /// Whether it writes the workspace, in the compute type, rather than D.
        to_workspace: bool,
    },
    /// D = alpha · (sum of the workspace's slices) + beta · C, with `reduction` threads per `vector` elements.
    Conversion {
        /// Its types.
        types: HelperTypes,
        /// Whether it takes a seed.
        stochastic_rounding: bool,
        /// The `<x>` and `_mod<U>` of AMD's name, which only AMD's own kernels rely on.
        unroll: Option<(u32, Option<u32>)>,
        /// 1 or 2.
        vector: u32,
        /// 1, 2, 4 or 16.
        reduction: u32,
    },
    /// Copies A and B to aligned places, in one launch. An operand that needs no copy has a `CopySize` of zeros.
    ///
    /// A thread moves [`Self::REALIGN_CHUNKS`] chunks of 16 bytes. An operand has ceil(bytes of a column / 16) · columns ·
    /// batches chunks, which must stay below 2^32, and A's work groups come before B's. The columns of one that is
    /// transposed count in whole [bands](Self::TRANSPOSED_BAND).
    Realign {
        /// The size of an element.
        element_bytes: u32,
        /// Whether the copy of A, or of B, is its transpose.
        transposed: [bool; 2],
    },
}

impl Helper {
    /// Threads per work group.
    pub const THREADS: u32 = 256;
    /// Chunks per thread of [`Self::Realign`].
    pub const REALIGN_CHUNKS: u32 = 4;

    /// Columns that neighbouring threads of [`Self::Realign`] transpose together.
    pub const TRANSPOSED_BAND: u32 = 32;

    /// Shared memory per work group, in which the threads of a reduction meet.
    pub fn shared_bytes(&self) -> u32 {
        match *self {
            Self::Conversion { types, vector, reduction: 2.., .. } => {
                Self::THREADS * vector * types.compute.bytes().max(4)
            }
            _ => 0,
        }
    }

    /// The kernel's symbol.
    pub fn name(&self) -> String {
        let stem =
            |types: &HelperTypes| format!("Cijk_{}{}", types.dest.letter(), ["", "_GB"][types.pointer_array as usize]);
        match self {
            Self::BetaOnly { types, to_workspace } => stem(types) + ["", "_GA"][*to_workspace as usize],
            Self::Conversion { types, unroll, vector, reduction, .. } => {
                let part =
                    |mark: &str, value: Option<u32>| value.map(|value| format!("{mark}{value}")).unwrap_or_default();
                let parts = [
                    part("", unroll.map(|(remainder, _)| remainder)),
                    part("_mod", unroll.and_then(|(_, modulus)| modulus)),
                    part("_VW", Some(*vector).filter(|&vector| vector > 1)),
                    part("_R", Some(*reduction).filter(|&reduction| reduction > 1)),
                ];
                format!("{}_PostGSU{}", stem(types), parts.concat())
            }
            Self::Realign { element_bytes, transposed: [a, b] } => {
                format!("Realign{element_bytes}{}{}", ["", "_AT"][usize::from(*a)], ["", "_BT"][usize::from(*b)])
            }
        }
    }

    /// Calls `arg` for each argument, in order.
    pub fn visit(&self, mut arg: impl FnMut(Arg, ArgType)) {
        use {Arg::*, ArgType::*, Operand::*};
        let mut put = |present: bool, ty: ArgType, args: &[Arg]| {
            args.iter().filter(|_| present).for_each(|&meaning| arg(meaning, ty));
        };
        match *self {
            Self::BetaOnly { types, .. } => {
                put(true, ArgType::Pointer, &[D, C].map(Arg::Pointer));
                put(types.pointer_array, U64, &[D, C].map(Offset));
                put(true, U32, &[Stride(D, 1), Stride(D, 2), Stride(C, 1), Stride(C, 2), Size(0), Size(1), Size(2)]);
                put(true, Scalar(types.compute), &[Beta]);
            }
            Self::Conversion { types, stochastic_rounding, .. } => {
                put(true, ArgType::Pointer, &[Arg::Pointer(D), Workspace, Arg::Pointer(C)]);
                put(types.pointer_array, U64, &[D, C].map(Offset));
                put(true, Scalar(types.compute), &[Alpha, Beta]);
                put(true, U32, &[Stride(D, 1), Stride(D, 2), WorkspaceStride(1), WorkspaceStride(2)]);
                put(true, U32, &[Stride(C, 1), Stride(C, 2), Size(0), Size(1), Size(2), Slices]);
                put(stochastic_rounding, U32, &[Seed]);
            }
            Self::Realign { .. } => {
                for operand in [A, B] {
                    put(true, ArgType::Pointer, &[Copy(operand), Arg::Pointer(operand)]);
                    put(
                        true,
                        U64,
                        &[CopyStride(operand, 1), CopyStride(operand, 2), Stride(operand, 1), Stride(operand, 2)],
                    );
                }
                for operand in [A, B] {
                    put(true, U32, &[0, 1, 2].map(|dimension| CopySize(operand, dimension)));
                }
            }
        }
    }
}
