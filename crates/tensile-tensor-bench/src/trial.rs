//! An operation's tensors on a device, filled so that the host knows every element without holding them all.

use std::cell::Cell;

use num_complex::Complex64;
use tensile_core::Scalar;
use tensile_device::{Buffer, Device};
use tensile_tensor::{Arguments, Binary, Kind, Operation, Plan, Result, Role, Tensor, Unary};

use crate::oracle::{Oracle, format};

/// Elements after which a tensor's memory repeats. It is prime, so a wrong index is unlikely to find the right value.
const PERIOD: u64 = 65_521;
/// A large finite number in every type.
const POISON: u8 = 0x7b;
/// Bytes on either side of the output that must stay as they are.
const MARGIN: u64 = 256;
/// An output of up to this many bytes is read whole, which shows any element that was missed and any stray write.
const WHOLE: u64 = 1 << 24;
/// Terms that the reference sums: past that, it takes a sample of the elements.
const TERMS: u64 = 1 << 21;
const SAMPLES: u64 = 256;

struct Stored<'a> {
    buffer: Buffer<'a>,
    /// Elements of the buffer before the tensor's address.
    lead: u64,
    /// The parts of the values that repeat.
    values: Vec<f64>,
    parts: usize,
}

impl<'a> Stored<'a> {
    /// Room for a tensor, at an address that is no better aligned than it promises.
    fn new(device: &'a dyn Device, tensor: &Tensor) -> Result<Self> {
        let (span, alignment) = (tensor.span(), u64::from(tensor.alignment));
        let lead = (MARGIN + span.start.unsigned_abs()).next_multiple_of(2 * alignment) + alignment;
        let buffer = Buffer::new(device, lead + span.end.max(0) as u64 + MARGIN)?;
        Ok(Self { buffer, lead: lead / u64::from(tensor.ty.bytes()), values: vec![], parts: format(tensor.ty).parts })
    }

    fn fill(&mut self, device: &dyn Device, tensor: &Tensor, mut draw: impl FnMut() -> f64) -> Result<()> {
        let (format, start, bytes) = (format(tensor.ty), self.buffer.address(), self.buffer.bytes());
        let count = PERIOD.min(bytes / format.bytes() as u64) as usize * format.parts;
        let encoded = format.encode((0..count).map(|_| draw()));
        self.values = format.decode(&encoded).collect();
        device.write(start, &encoded)?;
        let mut filled = encoded.len() as u64;
        while filled < bytes {
            device.copy(start + filled, start, filled.min(bytes - filled))?;
            filled *= 2;
        }
        Ok(())
    }

    fn value(&self, offset: i64) -> Complex64 {
        complex(&self.values[(self.lead.wrapping_add_signed(offset) % PERIOD) as usize * self.parts..][..self.parts])
    }
}

fn complex(parts: &[f64]) -> Complex64 {
    Complex64::new(parts[0], parts.get(1).copied().unwrap_or_default())
}

/// Random data for one operation, on which any of its plans can be checked and timed.
pub struct Trial<'a> {
    device: &'a dyn Device,
    operation: &'a Operation,
    /// As [`Operation::tensors`] lists them.
    stored: Vec<Stored<'a>>,
    workspace: Buffer<'a>,
    oracle: Oracle<'a>,
    worst_error: Cell<f64>,
    /// Their addresses, and the scalars, which the caller may change.
    pub arguments: Arguments,
}

impl<'a> Trial<'a> {
    /// Scalars that show if one of them is left out or taken for another.
    pub const SCALARS: [Scalar; 3] =
        [Scalar { re: 2.25, im: 0.0 }, Scalar { re: -0.5, im: 0.0 }, Scalar { re: 1.5, im: 0.0 }];

    /// Allocates and fills the tensors, with values that the operators take and that products do not run away on.
    pub fn new(device: &'a dyn Device, operation: &'a Operation, workspace_bytes: u64) -> Result<Self> {
        let (mut random, workspace) = (fastrand::Rng::with_seed(1), Buffer::new(device, workspace_bytes)?);
        let mut arguments = Arguments { workspace: workspace.address(), workspace_bytes, ..Arguments::new(&[], 0) };
        let signed =
            operation.tensors().all(|(_, tensor)| !matches!(tensor.op, Unary::Sqrt | Unary::Log | Unary::Acosh));
        let mut stored = vec![];
        for (role, tensor) in operation.tensors() {
            let mut draw = || {
                let size = match (operation.kind, tensor.op) {
                    (_, Unary::Acosh) => 1.0 + random.f64(),
                    (Kind::Reduction(Binary::Mul), _) if !tensor.ty.is_complex() => (0.1 * (random.f64() - 0.5)).exp(),
                    _ => 0.01 + 0.98 * random.f64(),
                };
                if signed && random.bool() { -size } else { size }
            };
            let mut memory = Stored::new(device, tensor)?;
            if role != Role::Output {
                memory.fill(device, tensor, &mut draw)?;
            }
            *arguments.address_mut(role) = memory.buffer.address() + memory.lead * u64::from(tensor.ty.bytes());
            stored.push(memory);
        }
        Ok(Self {
            device,
            operation,
            stored,
            workspace,
            oracle: Oracle::new(operation),
            worst_error: Cell::default(),
            arguments,
        })
    }

    /// The largest error that a check has let pass, as a share of its tolerance.
    pub fn worst_error(&self) -> f64 {
        self.worst_error.get()
    }

    /// Runs a plan. Gives its relative error, or says how it is wrong.
    pub fn check(&self, plan: &Plan, scalars: [Scalar; 3]) -> Result<std::result::Result<f64, String>> {
        let (Self { device, operation, oracle, .. }, stored) = (self, &self.stored[self.stored.len() - 1]);
        let (output, format) = (&operation.output, format(operation.output.ty));
        device.fill(stored.buffer.address(), POISON, stored.buffer.bytes())?;
        device.fill(self.workspace.address(), POISON, self.workspace.bytes())?;
        // A tensor whose scalar is zero must not be read.
        let mut arguments = Arguments { scalars, ..self.arguments };
        let is_unread = |role: &Role| operation.scalar_of(*role).is_some_and(|it| scalars[it] == Scalar::default());
        operation.tensors().map(|(role, _)| role).filter(is_unread).for_each(|role| *arguments.address_mut(role) = 0);
        plan.run(&arguments, Default::default())?;

        let (volume, terms) = (output.volume(), oracle.terms().max(1));
        let is_whole = stored.buffer.bytes() <= WHOLE || volume == 0;
        let mut memory = if is_whole { stored.buffer.read()? } else { vec![] };
        let mut random = fastrand::Rng::with_seed(2);
        let sample = (0..SAMPLES.min(TERMS / terms)).map(|_| random.u64(..volume.max(1)));
        let indices: Vec<_> = if is_whole { (0..volume).collect() } else { sample.chain([volume - 1]).collect() };
        let (mut errors, mut norms, mut bytes) = (0.0, 0.0, vec![0; format.bytes()]);
        let one_in = (indices.len() as u64).saturating_mul(terms).div_ceil(TERMS).clamp(1, volume.max(1));
        let (mut coordinates, mut parts) = (vec![], vec![]);
        for (number, mut index) in indices.into_iter().enumerate() {
            let digit = |&extent: &u64| {
                let digit = index % extent;
                index /= extent;
                digit
            };
            coordinates.splice(.., output.extents.iter().map(digit));
            let offset: i64 = coordinates.iter().zip(&output.strides).map(|(&at, stride)| at as i64 * stride).sum();
            let start = stored.lead.wrapping_add_signed(offset) as usize * bytes.len();
            if is_whole {
                bytes.fill(POISON);
                memory[start..][..format.bytes()].swap_with_slice(&mut bytes);
            } else {
                device.read(stored.buffer.address() + start as u64, &mut bytes)?;
            }
            if number > 0 && random.u64(..one_in) != 0 && bytes.iter().any(|&byte| byte != POISON) {
                continue;
            }
            parts.splice(.., format.decode(&bytes));
            let found = complex(&parts);
            let (expected, tolerance) =
                oracle.element(&coordinates, scalars, |tensor, offset| self.stored[tensor].value(offset));
            let error = (found - expected).norm();
            if error <= tolerance {
                self.worst_error.set(self.worst_error.get().max(error / tolerance));
                (errors, norms) = (errors + error * error, norms + expected.norm_sqr());
            } else if found.re != format.round(expected.re) && !(found.is_nan() && expected.is_nan()) {
                return Ok(Err(format!("element {coordinates:?} is {found}, not {expected} ± {tolerance:.1e}")));
            }
        }
        Ok(match memory.iter().position(|&byte| byte != POISON) {
            Some(place) => Err(format!("byte {place} of the output's memory is not an element's, but was written")),
            None => Ok(if errors > 0.0 { (errors / norms).sqrt() } else { 0.0 }),
        })
    }
}
