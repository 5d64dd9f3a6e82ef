//! Cuts a problem until every number of its launches fits where it must go, and its copies fit the workspace.

use tensile_core::{Batching, Operand, abi::Helper};

use super::{Pointers, Workspace, grid::Grid, helpers, stream_k::StreamK};
use crate::{Error, Result, catalogue::Record, request::Task};

const U32: u64 = u32::MAX as u64;
/// More launches than this would take longer to queue than anyone waits.
const MAX_PIECES: u64 = 1 << 20;

/// With less workspace, pieces whose copies fit in it would be too small to be worth their launches.
const LEAST_SHARED_WORKSPACE: u64 = 32 << 20;

/// Positions in [`Task::sizes`].
const M: usize = 0;
const N: usize = 1;
const BATCH: usize = 2;

/// A limit that is passed, and the dimension whose cutting helps, if any does.
struct Excess(&'static str, Option<usize>);

/// m, n and the batch count of the whole problem and of all pieces but the last along each.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pieces {
    whole: [u64; 3],
    piece: [u64; 3],
    count: u64,
}

impl Pieces {
    #[inline]
    pub fn new(record: &Record, task: &Task<'_>) -> Result<Self> {
        let [m, n, batch, _] = task.sizes();
        let whole = [m, n, batch];
        let count = u64::from(!whole.contains(&0));
        let pieces = Self { whole, piece: whole, count };
        if count == 0 || excess(record, task).is_none() { Ok(pieces) } else { pieces.shrink(record, task) }
    }

    #[cold]
    fn shrink(mut self, record: &Record, task: &Task<'_>) -> Result<Self> {
        let unsupported = |what: &str| Error::Unsupported(format!("solution {}: {what}", record.index));
        let first = |pieces: &Self| pieces.cut(0, task, &Pointers::default()).0;
        while let Some(Excess(what, dimension)) = excess(record, &first(&self)) {
            let dimension =
                dimension.filter(|&at| self.piece[at] > unit(record, at)).ok_or_else(|| unsupported(what))?;
            self.piece[dimension] = self.piece[dimension].div_ceil(2).next_multiple_of(unit(record, dimension));
        }
        self.count = super::workspace::product(self.counts());
        if self.count > MAX_PIECES {
            return Err(unsupported("the problem would have to be cut into more than 2^20 pieces"));
        }
        // Pieces differ only in being last or not along each dimension.
        let [along_m, along_n, along_batch] = self.counts();
        for corner in 0..8 {
            let last = |dimension: usize, count: u64| (corner >> dimension & 1) * (count - 1);
            let number = last(M, along_m) + along_m * (last(N, along_n) + along_n * last(BATCH, along_batch));
            let (piece, _) = self.cut(number, task, &Pointers::default());
            if let Some(refusal) = record.refusal(&piece.request, task.hardware) {
                return Err(unsupported(&format!("the problem must be cut, but for a piece {refusal}")));
            }
            if let Some(Excess(what, _)) = excess(record, &piece) {
                return Err(unsupported(what));
            }
        }
        Ok(self)
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    fn counts(&self) -> [u64; 3] {
        [M, N, BATCH].map(|dimension| self.whole[dimension].div_ceil(self.piece[dimension]))
    }

    /// One piece, as a problem of its own. They are numbered along m first and along the batch last.
    pub fn cut<'a>(&self, number: u64, task: &Task<'a>, pointers: &Pointers) -> (Task<'a>, Pointers) {
        let [along_m, along_n, _] = self.counts();
        let position = [number % along_m, number / along_m % along_n, number / along_m / along_n];
        let start = [M, N, BATCH].map(|dimension| position[dimension] * self.piece[dimension]);
        let (mut task, mut pointers) = (*task, *pointers);
        let problem = &mut task.request.problem;
        [problem.m, problem.n, problem.batch] =
            [M, N, BATCH].map(|dimension| self.piece[dimension].min(self.whole[dimension] - start[dimension]));

        let [a_transposed, b_plain] = problem.ty.k_contiguous();
        let corner_a = if a_transposed { [0, start[M]] } else { [start[M], 0] };
        let corner_b = if b_plain { [0, start[N]] } else { [start[N], 0] };
        let corners = [corner_a, corner_b, [start[M], start[N]], [start[M], start[N]]];
        let strided = problem.ty.batching == Batching::Strided;
        for ((tensor, pointer), [row, column]) in problem.tensors.iter_mut().zip(&mut pointers.tensors).zip(corners) {
            let steps = [row, column, if strided { start[BATCH] } else { 0 }].into_iter().zip(tensor.strides);
            tensor.offset = steps.fold(tensor.offset, |sum, (count, step)| sum.wrapping_add(count.wrapping_mul(step)));
            *pointer = pointer.wrapping_add(if strided { 0 } else { start[BATCH].wrapping_mul(8) });
        }
        pointers.bias = pointers.bias.wrapping_add(start[M].wrapping_mul(problem.ty.dest.bytes().into()));
        (task, pointers)
    }
}

/// Pieces are multiples of this. Sixteen tiles keep the sizes divisible and the addresses aligned.
fn unit(record: &Record, dimension: usize) -> u64 {
    if dimension == BATCH { 1 } else { 16 * u64::from(record.mapping.macro_tile[dimension]) }
}

/// Whether what a problem needs fits the workspace on offer, if need be by cutting it until its copies of A and B do.
#[inline]
pub(crate) fn has_room(record: &Record, task: &Task<'_>, needed: &Workspace) -> bool {
    let offered = task.request.workspace_bytes;
    let can_share = || offered >= LEAST_SHARED_WORKSPACE && needed.copies.iter().any(Option::is_some);
    needed.bytes <= offered || can_share() && least_workspace(record, task) <= offered
}

/// The bytes that the smallest piece needs.
fn least_workspace(record: &Record, task: &Task<'_>) -> u64 {
    let [m, n, batch, _] = task.sizes();
    let whole = [m, n, batch];
    let least = Pieces { whole, piece: [M, N, BATCH].map(|at| whole[at].min(unit(record, at))), count: 0 };
    Workspace::new(record, &least.cut(0, task, &Pointers::default()).0).bytes
}

/// The first limit that the launches for this problem would pass.
#[inline]
fn excess(record: &Record, task: &Task<'_>) -> Option<Excess> {
    let (problem, hardware, [m, n, batch, k]) = (task.problem(), task.hardware, task.sizes());
    let extended = record.extensions.is_some();
    // Tensor maps take signed coordinates.
    let most = if extended { i32::MAX as u64 / u64::from(problem.ty.a.bytes().div_ceil(8)) } else { U32 };
    let largest = if m >= n { M } else { N };
    let any = Some(if batch > 1 { BATCH } else { largest });
    macro_rules! require {
        ($fits:expr, $cut:expr, $what:literal) => {
            if !$fits {
                return Some(Excess($what, $cut));
            }
        };
    }
    require!(k <= most, None, "k does not fit its argument");
    require!(m.max(n) <= most, Some(largest), "m or n does not fit its argument");
    require!(batch <= most, any, "the batch count does not fit its argument");

    let has_helper = helpers::sums_in_workspace(record) || helpers::beta_only(record).is_some();
    let workspace = extended.then(|| Workspace::new(record, task));
    let copies = workspace.iter().flat_map(|workspace| workspace.copies).flatten();
    for operand in Operand::ALL {
        let [row_stride, ld, batch_stride] = problem.tensors[operand].strides;
        if (row_stride | ld | batch_stride) <= U32 {
            continue;
        }
        // A stride that is never stepped along may be cut, as AMD cuts it.
        let [rows, columns] = problem.stored_shape(operand);
        let fits = (row_stride <= U32 || rows <= 1) && (ld <= U32 || columns <= 1);
        require!(fits || rows == 0 || columns == 0, None, "a leading dimension does not fit in 32 bits");
        let wide = extended && (operand < Operand::C || !has_helper);
        let fits = batch_stride <= if wide { 1 << 36 } else { U32 };
        require!(fits || batch == 1 || !record.ty.strided_batched, any, "a batch stride does not fit its argument");
    }
    for copy in copies {
        require!(copy.chunks <= U32 && copy.placement.strides[1] <= U32, any, "an input is too large to realign");
    }
    if let Some(Workspace { copies, bytes }) = workspace {
        let divisible = [M, N].into_iter().filter(|&side| [m, n][side] > unit(record, side));
        let larger = divisible.max_by_key(|&side| copies[side].map(|copy| copy.chunks));
        require!(
            bytes <= task.request.workspace_bytes,
            if batch > 1 { any } else { larger },
            "the workspace is too small"
        );
    }

    let grid = Grid::new(record, task);
    let along_x = if grid.span == grid.tiles[0] && !extended { Some(M) } else { any };
    let fits = grid.span <= most && hardware.can_launch(grid.groups[0], record.mapping.threads());
    require!(fits, along_x, "the grid is too large along x");
    require!(grid.groups[1] <= hardware.max_groups[1].into(), Some(N), "the grid is too large along y");
    require!(grid.groups[2] <= hardware.max_groups[2].into(), any, "the grid is too large along z");
    if let Some(stream_k) = StreamK::new(&record.mapping, task) {
        require!(stream_k.total_turns() <= U32, any, "stream-K has too many turns to count");
    }
    if has_helper {
        let per_thread = match helpers::conversion(record, task) {
            Some(Helper::Conversion { vector, .. }) if !extended && helpers::beta_only(record).is_none() => vector,
            _ => 1,
        };
        let groups = helpers::elements(task).div_ceil(u64::from(Helper::THREADS * per_thread));
        require!(groups.saturating_mul(Helper::THREADS.into()) <= U32, any, "a helper's grid is too large");
        require!(m * n <= U32 || !helpers::sums_in_workspace(record), Some(largest), "a buffer of sums is too large");
    }
    None
}
