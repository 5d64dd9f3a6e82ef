//! The harness for problems of any size: a sampled check, and rotating operands for timing.
//!
//! The sample is a few arithmetic progressions through D's memory, because a GPU copies each back in one call: one
//! across all of it, one along each edge, a dense one at the last corner, and the guards. Whatever padding they cross
//! must be unchanged.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;
use tensile_core::{Batching, Operand, Problem, Scalar};
use tensile_device::{Buffer, Device, Result, Stream};

use crate::arena::Pools;
use crate::format::POISON;
use crate::layout::{ALIGNMENT, Layout, Position};
use crate::oracle::{Expected, Oracle};
use crate::timing::{self, MAX_RUNS};
use crate::verdict::Tally;
use crate::{Accuracy, Addresses, Effort, Failure, Format, Timing, Work};

/// The reference multiplies about this many terms, within the limits on the sample's size.
const TERMS: u64 = 1 << 22;
const LEAST_SAMPLE: u64 = 256;
const LARGEST_SAMPLE: u64 = 4096;

/// A problem in an [`Arena`](crate::Arena), with its sampled reference.
pub struct Trial<'a> {
    device: &'a dyn Device,
    /// Copies of the problem that share as little memory as the pools allow. Only the first is checked.
    windows: Vec<Addresses>,
    _pointer_arrays: Option<Buffer<'a>>,
    /// The first window's D and its size.
    result: (u64, u64),
    /// What D must hold before a run, when it is also C.
    initial: Option<u64>,
    format: Format,
    probes: Probes,
}

type Probes = Arc<[(Progression, Vec<Outcome>)]>;

/// The references of long sums, which take longer than many trials. A tuner comes back to a problem in every round.
#[derive(Default)]
pub struct References {
    /// By the problem, in words.
    known: HashMap<String, Probes>,
    elements: usize,
}

impl References {
    const LEAST_K: u64 = 1024;
    /// About 120 MB.
    const MOST_ELEMENTS: usize = 1 << 21;

    fn get_or_make(&mut self, problem: &Problem, make: impl FnOnce() -> Probes) -> Probes {
        let key = format!("{problem:?}");
        self.known.get(&key).cloned().unwrap_or_else(|| {
            let probes = make();
            if problem.k >= Self::LEAST_K && self.elements < Self::MOST_ELEMENTS {
                self.elements += probes.iter().map(|(_, outcomes)| outcomes.len()).sum::<usize>();
                self.known.insert(key, probes.clone());
            }
            probes
        })
    }
}

/// Indices into D's memory.
#[derive(Clone, Copy)]
struct Progression {
    first: u64,
    step: u64,
    count: u64,
}

enum Outcome {
    Element(Position, Expected),
    Padding(Vec<u8>),
}

impl<'a> Trial<'a> {
    pub(crate) fn new(
        device: &'a dyn Device,
        problem: &Problem,
        pools: &Pools<'_>,
        references: &mut References,
    ) -> Result<Self> {
        let (layouts, values) = (Layout::all(problem), pools.inputs.map(|pool| &pool.values));
        let mut windows = windows(problem, &layouts, pools);
        let (layout, format) = (layouts[Operand::D], values[Operand::C].format);
        let result = (windows[0].tensors[Operand::D], layout.bytes());
        let reads_d = problem.c_is_d && problem.beta != Scalar::default();

        let oracle = Oracle::new(problem, device.info().target, values);
        let outcome = |index| match layout.position(index) {
            Some(position) => Outcome::Element(position, oracle.expect_one(position)),
            None if reads_d => Outcome::Padding(format.encode(values[Operand::C].gather(index, 0, 1))),
            None => Outcome::Padding(vec![POISON; format.bytes()]),
        };
        let probe =
            |at: Progression| (at, (0..at.count).into_par_iter().map(|i| outcome(at.first + i * at.step)).collect());
        let probes =
            references.get_or_make(problem, || progressions(&layout, problem.k).into_par_iter().map(probe).collect());

        let pointer_arrays = (problem.ty.batching == Batching::PointerArray)
            .then(|| point_through_arrays(device, &mut windows, &layouts))
            .transpose()?;
        let initial = reads_d.then(|| pools.inputs[Operand::C].buffer.address());
        Ok(Self { device, windows, _pointer_arrays: pointer_arrays, result, initial, format, probes })
    }

    /// Poisons D, runs `work` once on the null stream, and checks the sample.
    pub fn check(&self, work: Work<'_>) -> std::result::Result<Accuracy, Failure> {
        let (device, (d, bytes), width) = (self.device, self.result, self.format.bytes());
        device.fill(d - ALIGNMENT, POISON, bytes + 2 * ALIGNMENT)?;
        if let Some(c) = self.initial {
            device.copy(d, c, bytes)?;
        }
        work(&self.windows[0], Stream::default())?;
        device.synchronize()?;

        let (mut tally, mut stray) = (Tally::default(), None);
        for (at, outcomes) in self.probes.iter() {
            let (mut found, [start, pitch]) =
                (vec![0; outcomes.len() * width], [at.first, at.step].map(|i| i * width as u64));
            match at.step {
                1 => device.read(d + start, &mut found)?,
                _ => device.read_strided(d + start, pitch, width, &mut found)?,
            }
            for ((stored, outcome), i) in found.chunks_exact(width).zip(outcomes).zip(0..) {
                match outcome {
                    Outcome::Element(position, expected) => tally.compare(*position, self.format, stored, expected),
                    Outcome::Padding(before) if before != stored => stray = Some((start + i * pitch) as i64),
                    Outcome::Padding(_) => {}
                }
            }
        }
        for start in [-(ALIGNMENT as i64), bytes as i64] {
            let mut guard = [0; ALIGNMENT as usize];
            device.read(d.wrapping_add_signed(start), &mut guard)?;
            stray = stray.or(guard.iter().position(|&byte| byte != POISON).map(|byte| start + byte as i64));
        }
        let accuracy = tally.finish()?;
        stray.map_or(Ok(accuracy), |byte| Err(Failure::Overwritten { tensor: "D".into(), byte }))
    }

    /// Times one run of each of `works`, in turns. [`Self::check`] each first, which also warms it up.
    pub fn time(&self, works: &mut [Work<'_>], effort: Effort) -> Result<Vec<Timing>> {
        timing::measure(self.device, &self.windows, works, effort)
    }
}

fn windows(problem: &Problem, layouts: &[Layout; 4], pools: &Pools<'_>) -> Vec<Addresses> {
    let window = |run: u64| {
        let mut tensors = Operand::ALL.map(|operand| {
            let (pool, guard) =
                if operand == Operand::D { (pools.result, ALIGNMENT) } else { (&pools.inputs[operand].buffer, 0) };
            let size = layouts[operand].bytes().max(1).next_multiple_of(ALIGNMENT);
            let count = (pool.bytes().saturating_sub(2 * guard) / size).max(1);
            pool.address() + guard + run % count * size
        });
        if problem.c_is_d {
            tensors[Operand::C] = tensors[Operand::D];
        }
        Addresses { tensors, bias: pools.inputs[3].buffer.address(), scales: pools.scales }
    };
    (0..MAX_RUNS as u64).map(window).collect()
}

/// Uploads a pointer array for each tensor of each window, and puts its address in the tensor's place.
fn point_through_arrays<'a>(
    device: &'a dyn Device,
    windows: &mut [Addresses],
    layouts: &[Layout; 4],
) -> Result<Buffer<'a>> {
    let arrays = windows.iter().flat_map(|window| layouts.iter().zip(window.tensors));
    let buffer =
        Buffer::holding(device, &arrays.flat_map(|(layout, at)| layout.pointer_array(at)).collect::<Vec<_>>())?;
    let array_bytes = 8 * layouts[0].extents[2];
    for (window, first) in windows.iter_mut().zip((0..).step_by(4)) {
        // Tensors that are the same memory share an array.
        let which = |address| window.tensors.iter().take_while(|&&other| other != address).count() as u64;
        window.tensors = window.tensors.map(|address| buffer.address() + (first + which(address)) * array_bytes);
    }
    Ok(buffer)
}

fn progressions(layout: &Layout, k: u64) -> Vec<Progression> {
    let (span, sample) = (layout.span(), (TERMS / k.max(1)).clamp(LEAST_SAMPLE, LARGEST_SAMPLE));
    if layout.extents.contains(&0) {
        return Vec::new();
    }
    if span <= sample {
        return vec![Progression { first: 0, step: 1, count: span }];
    }
    let longest_step = i32::MAX as u64 / layout.element_bytes;
    // Up to `count` elements along one dimension, ending at `last`.
    let line = |last: Position, dimension: usize, count: u64, skip: u64| {
        let step = skip.saturating_mul(layout.strides[dimension]).max(1);
        let count = if step > longest_step { 1 } else { count.min(last[dimension] / skip + 1) };
        Progression { first: layout.index(last) - (count - 1) * step, step: if count > 1 { step } else { 1 }, count }
    };
    // An odd step meets every lane of a tile.
    let edge =
        |last: Position, dimension: usize| line(last, dimension, sample / 16, (16 * last[dimension] / sample) | 1);
    let corner @ [row, column, _] = layout.extents.map(|extent| extent - 1);

    // Whole columns and then 0.618 of one, the golden ratio, which spreads the rows as evenly as the columns.
    let (even, ld) = ((span / (sample / 2)).min(longest_step / 2), layout.strides[1].clamp(1, longest_step / 2));
    let step = (if even > ld { even / ld * ld - ld * 382 / 1000 } else { even }) | 1;
    let across = Progression { first: 0, step, count: span.div_ceil(step).min(4 * sample) };
    vec![
        across,
        edge([row, 0, 0], 0),
        edge([0, column, 0], 1),
        edge(corner, 0),
        edge(corner, 1),
        line(corner, 0, 32, 1),
    ]
}
