//! A kernel launch as plain data: what a plan holds and a device is given.

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// Work groups (not work items) along x, y and z.
    pub groups: [u32; 3],
    /// Threads per work group, all along x.
    pub threads: u32,
    /// Dynamic shared memory per work group.
    pub shared_bytes: u32,
    /// Work groups per cluster, along x; 1 for none.
    pub cluster: u32,
    /// The kernel may start while the one before it in the stream ends, and waits for it before it touches memory
    /// (CUDA's programmatic dependent launch).
    pub overlap: bool,
}

impl Geometry {
    /// A launch with none of the NVIDIA-only features.
    pub fn plain(groups: [u32; 3], threads: u32) -> Self {
        Self { groups, threads, shared_bytes: 0, cluster: 1, overlap: false }
    }
}

/// A batch of matrices as the tensor memory accelerator sees it. The device encodes it into the kernel's arguments,
/// tiled, not interleaved, with 128-byte L2 promotion, and with zeros for elements out of bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// Where its [`Self::BYTES`] bytes go in the arguments.
    pub arg_offset: u32,
    /// The first element, a multiple of 16.
    pub address: u64,
    /// 1, 2, 4 or 8.
    pub element_bytes: u32,
    /// Whether the elements are f32, which the copy rounds to TF32.
    pub tf32: bool,
    /// Rows, columns and batches, each at least 1.
    pub extents: [u64; 3],
    /// Bytes between columns and between batches, multiples of 16.
    pub strides: [u64; 2],
    /// Rows and columns that one copy moves. The rows make 32, 64 or 128 bytes, which is also the swizzle.
    pub tile: [u32; 2],
}

impl TensorMap {
    /// The size of an encoded map.
    pub const BYTES: u32 = 128;
    /// Its alignment among the arguments.
    pub const ALIGN: u32 = 64;
}
