//! What AMD's catalogue format cannot say about a launch.

use serde::{Deserialize, Serialize};

use crate::Fusion;

/// The `extensions` record of a solution. Libraries meant for rocBLAS never have one.
///
/// A solution with this record has the argument list of [`MainArgs::extended`](super::MainArgs) and a one-dimensional
/// grid of whole clusters. There are ceil(T0 / cluster\[0\]) · ceil(T1 / cluster\[1\]) · slices · batch of them, where T0
/// and T1 count tiles and slices is `globalSplitU`, or fewer under [`Self::fill`]. A persistent kernel gets at most
/// compute units · `persistentKernel` / cluster size (rounded down, at least 1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Extensions {
    /// [`Self::VERSION`] when written. A reader refuses a later one.
    pub version: u32,
    /// Dynamic shared memory of the main kernel.
    pub shared_bytes: u32,
    /// Work groups per cluster along m, n and k. The launch's cluster size is their product.
    pub cluster: [u32; 3],
    /// Whether the main kernel and its helpers are launched with [`overlap`](crate::launch::Geometry::overlap).
    pub overlap: bool,
    /// Bytes that the address, leading dimension and (with several batches) batch stride of A and of B must be
    /// multiples of. If an operand is not so aligned and the workspace has room, [`Helper::Realign`](super::Helper)
    /// first copies it there, after any split-K buffers (once for all batches, if its batch stride is 0). Without room the
    /// problem is cut into pieces whose copies fit, or else the solution is refused. C and D need no alignment.
    pub alignment: [u32; 2],
    /// Whether the kernel takes A, or B, transposed. Such an operand is copied however it is aligned.
    #[serde(default)]
    pub transposed: [bool; 2],
    /// The tensor maps that the kernel takes.
    pub copies: Option<TileCopies>,
    /// Its fused epilogue, which a problem must match. Never combined with `globalSplitU`.
    pub fusion: Fusion,
    /// Whether the persistent work groups share tiles along k. All of them are then launched, however few the tiles.
    /// The workspace starts with a tile of sums and [`Self::FLAG_BYTES`] for each, and needs no clearing.
    #[serde(default)]
    pub stream_k: bool,
    /// If it is not 0, k has only [the slices that fill](crate::Split::filling) each unit with so many work groups.
    #[serde(default)]
    pub fill: u32,
}

impl Extensions {
    /// The version that this release writes.
    pub const VERSION: u32 = 1;
    /// Room for a work group's flags under stream-K.
    pub const FLAG_BYTES: u32 = 256;

    /// The tensor maps that lead the arguments: none, A and B, or also D.
    pub fn maps(&self) -> u8 {
        self.copies.map_or(0, |copies| 2 + u8::from(copies.d.is_some()))
    }
}

/// The [`tile`](crate::launch::TensorMap::tile) of each tensor map, over the tensor as the kernel reads it.
///
/// An operand whose batch stride is 0 is mapped as one batch; the kernel sees that stride and asks for batch 0.
/// Elements of 16 bytes are mapped as pairs of 8. When k is 0 the maps of A and B are left zero, and are not used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TileCopies {
    /// For A.
    pub a: [u32; 2],
    /// For B.
    pub b: [u32; 2],
    /// For D, if the kernel has that argument. Where D's address, leading dimension, m or (with several batches)
    /// batch stride is not a multiple of 16 bytes, the map is left zero and [`Arg::MappedD`](super::Arg) is 0.
    pub d: Option<[u32; 2]>,
}
