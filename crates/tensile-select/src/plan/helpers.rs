//! Which helper kernels a solution launches. The rules for the conversion are AMD's, because its host library asks
//! our code objects for kernels by the names that they give.

use tensile_core::{
    DataType,
    abi::{Helper, HelperTypes},
};

use super::{grid::Grid, workspace::product};
use crate::{catalogue::Record, request::Task};

fn types(record: &Record) -> HelperTypes {
    HelperTypes { dest: record.ty.d, compute: record.ty.compute(), pointer_array: !record.ty.strided_batched }
}

/// Whether the main kernel writes the workspace in place of D.
pub(super) fn sums_in_workspace(record: &Record) -> bool {
    record.mapping.accumulation != 0 && record.mapping.stream_k == 0
}

/// The buffers that the conversion adds.
pub(super) fn buffers(record: &Record) -> u32 {
    if record.mapping.accumulation == 1 { 1 } else { record.mapping.slices }
}

pub(super) fn elements(task: &Task<'_>) -> u64 {
    let [m, n, batch, _] = task.sizes();
    product([m, n, batch])
}

#[inline]
pub(super) fn beta_only(record: &Record) -> Option<Helper> {
    let mapping = &record.mapping;
    let adds_atomically =
        (mapping.slices > 1 && mapping.accumulation != 2) || (mapping.stream_k > 0 && mapping.stream_k_atomic != 0);
    adds_atomically.then(|| Helper::BetaOnly { types: types(record), to_workspace: sums_in_workspace(record) })
}

#[inline]
pub(super) fn conversion(record: &Record, task: &Task<'_>) -> Option<Helper> {
    sums_in_workspace(record).then(|| {
        let (elements, resident_threads) = (elements(task), 256 * u64::from(task.hardware.cu_count));
        if record.fills() {
            // Sums are shared until a thread has one batch of loads, or the GPU is full.
            let slices = Grid::new(record, task).slices;
            let pays = |&threads: &u32| {
                slices > 2 * threads && elements.saturating_mul(threads.into()) <= 8 * resident_threads
            };
            return conversion_with(record, 1, reductions(record).find(pays).unwrap_or(1));
        }
        let paired = is_tuned(record) && task.problem().m.is_multiple_of(2) && elements > 2 * resident_threads;
        let vector = 1 + u32::from(paired);
        let is_resident =
            |&threads: &u32| elements.saturating_mul(threads.into()) / u64::from(vector) <= resident_threads;
        conversion_with(record, vector, reductions(record).find(is_resident).unwrap_or(1))
    })
}

/// Whether AMD has variants of the conversion for this compute type.
fn is_tuned(record: &Record) -> bool {
    matches!(record.ty.compute(), DataType::F32 | DataType::F64)
}

/// The numbers of threads, above one, that may share an element's sum; most first.
fn reductions(record: &Record) -> impl Iterator<Item = u32> {
    let most = if is_tuned(record) && buffers(record).is_power_of_two() { buffers(record) / 32 } else { 1 };
    let least = if record.ty.compute() == DataType::F32 { 4 } else { 2 };
    let (choices, allowed) = if record.fills() { ([16, 4], 4..=16) } else { ([4, 2], least..=most) };
    choices.into_iter().filter(move |threads| allowed.contains(threads))
}

fn conversion_with(record: &Record, vector: u32, reduction: u32) -> Helper {
    let (buffers, unit) = (buffers(record), 16 * reduction);
    let unroll = (is_tuned(record) && record.mapping.accumulation != 1)
        .then(|| ((buffers - 1) % unit + 1, (buffers > unit).then_some(unit)));
    let stochastic_rounding = record.ty.stochastic_rounding;
    Helper::Conversion { types: types(record), stochastic_rounding, unroll, vector, reduction }
}

pub(super) fn realign(record: &Record) -> Helper {
    let transposed = record.extensions.as_ref().map_or([false; 2], |extensions| extensions.transposed);
    Helper::Realign { element_bytes: record.ty.a.bytes(), transposed }
}

pub(crate) fn possible_helpers(record: &Record) -> Vec<Helper> {
    let mut helpers = Vec::from_iter(beta_only(record));
    if sums_in_workspace(record) {
        helpers.push(conversion_with(record, 1, 1));
        // Pairs are for large problems and shared sums for small ones, so no kernel has both.
        helpers.extend((is_tuned(record) && !record.fills()).then(|| conversion_with(record, 2, 1)));
        helpers.extend(reductions(record).map(|reduction| conversion_with(record, 1, reduction)));
    }
    let alignments = record.extensions.iter().flat_map(|extensions| extensions.alignment);
    helpers.extend((alignments.max() > Some(record.ty.a.bytes())).then(|| realign(record)));
    helpers
}
