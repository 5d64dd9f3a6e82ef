//! Random device memory that problems of any size share.
//!
//! Drawing and uploading gigabytes would take seconds. So each input is a random pattern that the device repeats
//! through a pool, and a tensor is a window into it. The periods are distinct primes: no two rows line up, and an
//! index that is off by a power of two finds other data.

use tensile_core::{Operand, Problem};
use tensile_device::{Buffer, Device, Error, Result};

use crate::layout::{ALIGNMENT, Layout};
use crate::oracle::SCALES;
use crate::trial::References;
use crate::values::Values;
use crate::{Data, Format, Trial};

/// For A, B, C and the bias, in elements.
const PERIODS: [usize; 4] = [65_521, 65_519, 65_497, 65_479];

/// The reference holds a row and a column in memory on each thread.
const LONGEST_SUM: u64 = 1 << 24;

/// The pools of one device. They grow to fit the largest problem so far, and are refilled when the types change.
pub struct Arena<'a> {
    device: &'a dyn Device,
    data: [Data; 4],
    /// A, B, C and the bias.
    inputs: [Option<Pool<'a>>; 4],
    result: Option<Buffer<'a>>,
    scales: Option<Buffer<'a>>,
    /// They outlast the pools, which are always filled alike.
    references: References,
}

pub struct Pool<'a> {
    pub buffer: Buffer<'a>,
    pub values: Values,
}

/// The arena's memory, ready for one problem.
pub struct Pools<'a> {
    pub inputs: [&'a Pool<'a>; 4],
    /// Room for D, with a guard on each side.
    pub result: &'a Buffer<'a>,
    pub scales: [u64; 2],
}

impl<'a> Arena<'a> {
    /// An arena that holds no memory yet.
    pub fn new(device: &'a dyn Device) -> Self {
        Self::with_data(device, [Data::Random; 3])
    }

    /// An arena with this data in A, B and C. Only random data makes a check mean anything, so this is for timing.
    pub fn with_data(device: &'a dyn Device, [a, b, c]: [Data; 3]) -> Self {
        let (inputs, references) = Default::default();
        Self { device, data: [a, b, c, Data::Random], inputs, result: None, scales: None, references }
    }

    /// Lays out a problem and computes its sampled reference, for any number of kernels to be checked and timed on.
    pub fn trial(&mut self, problem: &Problem) -> Result<Trial<'_>> {
        if problem.k > LONGEST_SUM {
            return Err(Error::Unavailable(format!("k is above {LONGEST_SUM}, the most that can be checked")));
        }
        let (device, layouts) = (self.device, Layout::all(problem));
        let bias_bytes = problem.m.saturating_mul(layouts[Operand::D].element_bytes);
        for (operand, pool) in Operand::ALL.into_iter().zip(&mut self.inputs) {
            let format = Format::new(problem.data_type(operand), device.info().target.family().fp8_format());
            let bytes = if operand == Operand::D { bias_bytes } else { layouts[operand].bytes() };
            if pool.as_ref().is_none_or(|pool| pool.values.format != format || pool.buffer.bytes() < bytes) {
                let old = pool.take().map(|pool| pool.buffer);
                let buffer = grown(device, old, bytes, operand != Operand::D)?;
                let mut random = fastrand::Rng::with_seed(operand as u64);
                let values = Values::draw(format, PERIODS[operand], self.data[operand], &mut random);
                *pool = Some(Pool::fill(device, buffer, values)?);
            }
        }
        let guarded = layouts[Operand::D].bytes().saturating_add(2 * ALIGNMENT);
        let result = grown(device, self.result.take(), guarded, true)?;
        let scales = match &mut self.scales {
            Some(scales) => scales,
            // Each is repeated to fill 16 bytes, the alignment that cuBLASLt asks for.
            none => none.insert(Buffer::holding(device, &SCALES.map(|it| it.to_le_bytes().repeat(4)).concat())?),
        };
        let pools = Pools {
            inputs: self.inputs.each_ref().map(|pool| pool.as_ref().expect("it was filled above")),
            result: self.result.insert(result),
            scales: [scales.address(), scales.address() + 16],
        };
        Trial::new(device, problem, &pools, &mut self.references)
    }
}

/// `old` if it has `bytes` bytes, or else a new buffer. One that windows rotate through is several times the cache.
fn grown<'a>(device: &'a dyn Device, old: Option<Buffer<'a>>, bytes: u64, rotates: bool) -> Result<Buffer<'a>> {
    if let Some(old) = old.filter(|old| old.bytes() >= bytes) {
        return Ok(old);
    }
    let info = device.info();
    if bytes > info.memory_bytes {
        return Err(Error::OutOfMemory { bytes });
    }
    let step = if rotates && !info.emulated { 4 * info.cache_bytes } else { 0 };
    Buffer::new(device, bytes.max(1).next_multiple_of(step.next_multiple_of(ALIGNMENT).max(ALIGNMENT)))
}

impl<'a> Pool<'a> {
    fn fill(device: &dyn Device, buffer: Buffer<'a>, values: Values) -> Result<Self> {
        let (mut pattern, start, total) = (values.encode(), buffer.address(), buffer.bytes());
        pattern.truncate(total as usize);
        device.write(start, &pattern)?;
        let mut filled = pattern.len() as u64;
        while filled < total {
            let more = filled.min(total - filled);
            device.copy(start + filled, start, more)?;
            filled += more;
        }
        Ok(Self { buffer, values })
    }
}
