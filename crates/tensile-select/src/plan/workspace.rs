//! What goes where in the workspace: partial sums first, then aligned copies of A and B.

use tensile_core::{
    Batching, Operand, Placement,
    abi::{Extensions, Helper},
};

use super::{Pointers, grid::Grid, stream_k::StreamK};
use crate::{catalogue::Record, request::Task};

/// The layout for one solution and problem. Sizes saturate.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Workspace {
    /// Of A and of B, if the kernel cannot read them where they are.
    pub copies: [Option<AlignedCopy>; 2],
    /// The whole.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AlignedCopy {
    /// Bytes from the start of the workspace.
    pub start: u64,
    pub placement: Placement,
    /// Rows, columns and batches, as stored.
    pub sizes: [u64; 3],
    /// The 16-byte chunks that the copying kernel moves.
    pub chunks: u64,
}

pub(super) fn product(factors: impl IntoIterator<Item = u64>) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}

fn aligned(bytes: u64) -> u64 {
    bytes.checked_next_multiple_of(Pointers::WORKSPACE_ALIGNMENT).unwrap_or(u64::MAX)
}

fn is_aligned(task: &Task<'_>, operand: Operand, alignment: u64) -> bool {
    let problem = task.problem();
    let [_, ld, batch_stride] = problem.tensors[operand].strides;
    let steps = ld | if problem.batch > 1 { batch_stride } else { 0 };
    (task.address(operand) | steps.wrapping_mul(problem.data_type(operand).bytes().into())) & (alignment.max(1) - 1)
        == 0
}

impl Workspace {
    #[inline]
    pub fn new(record: &Record, task: &Task<'_>) -> Self {
        let (problem, mapping) = (task.problem(), &record.mapping);
        let bytes = match StreamK::new(mapping, task) {
            Some(stream_k) if stream_k.partial_tiles => stream_k.workspace_bytes(),
            _ if record.extensions.as_ref().is_some_and(|extensions| extensions.stream_k) => {
                let tile =
                    product([mapping.macro_tile[0], mapping.macro_tile[1], problem.ty.compute.bytes()].map(u64::from));
                product([Grid::new(record, task).groups[0], tile.saturating_add(Extensions::FLAG_BYTES.into())])
            }
            _ if record.fills() => {
                let slices = Grid::new(record, task).slices;
                product([problem.m, problem.n, problem.batch, slices.into(), problem.ty.compute.bytes().into()])
            }
            _ => product([problem.m, problem.n, problem.batch, mapping.workspace_per_element.into()]),
        };
        let mut workspace = Self { bytes, copies: [None; 2] };
        if let Some(extensions) = &record.extensions
            && problem.ty.batching == Batching::Strided
            && !task.sizes().contains(&0)
        {
            for (side, operand) in [Operand::A, Operand::B].into_iter().enumerate() {
                let transposed = extensions.transposed[side];
                if transposed || !is_aligned(task, operand, extensions.alignment[side].into()) {
                    workspace.copies[side] = Some(workspace.add_copy(task, operand, transposed));
                }
            }
        }
        workspace
    }

    fn add_copy(&mut self, task: &Task<'_>, operand: Operand, transposed: bool) -> AlignedCopy {
        let problem = task.problem();
        let (element, [rows, columns]) = (u64::from(problem.data_type(operand).bytes()), problem.stored_shape(operand));
        let is_shared = problem.tensors[operand].strides[2] == 0;
        let batches = if is_shared { 1 } else { problem.batch };
        let ([length, count], band) =
            if transposed { ([columns, rows], Helper::TRANSPOSED_BAND.into()) } else { ([rows, columns], 1) };
        // No column straddles more cache lines than it must.
        let pitch = match length.saturating_mul(element) {
            short @ ..Pointers::WORKSPACE_ALIGNMENT => short.next_power_of_two().max(16),
            long => aligned(long),
        };
        let strides = [1, pitch / element, if is_shared { 0 } else { (pitch / element).saturating_mul(count) }];
        let start = aligned(self.bytes);
        self.bytes = start.saturating_add(product([pitch, count, batches]));
        let chunks = product([rows.saturating_mul(element).div_ceil(16), columns.div_ceil(band), band, batches]);
        AlignedCopy { start, placement: Placement { strides, offset: 0 }, sizes: [rows, columns, batches], chunks }
    }
}
