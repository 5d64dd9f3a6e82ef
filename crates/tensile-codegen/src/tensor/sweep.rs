//! Kernels that pass over their tensors once: permutations, element-wise operations and reductions.
//!
//! A work group takes a box of the nest and walks it in the order of the tensor that leads: D in a map, and the larger
//! input in a reduction. An input that this order would read in scraps is loaded in its own, through shared memory.

use itertools::Itertools;
use tensile_core::{Family, Operand, launch::Geometry};

use super::{
    Binary, Digit, Nest, Unary, Walk,
    combine::Combiner,
    exchange::{Exchange, Side},
    geometry,
    io::{Io, Place, Strip},
    symbol,
};
use crate::{
    Rejection,
    ir::{Builder, Kernel, Special, Val},
    layout::gcd,
    parts::{Bytes, Number},
    rejection::{fit, require},
};

/// What a sweep computes. Tensors that the nest lacks are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Formula {
    /// D = (alpha · A ∘ beta · B) ∘ gamma · C, with these two operators. An input whose scalar is zero is not read,
    /// and with no input D is zero.
    Map([Binary; 2]),
    /// D = alpha · reduce(A · B) + gamma · C, over the modes that D lacks. With no A there is nothing to reduce.
    Reduce(Binary),
}

/// How a sweep is shared out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SweepShape {
    /// The box's extent along each mode, which may overhang it.
    pub tile: Vec<u32>,
    /// The most threads in a work group.
    pub threads: u32,
    /// Parts of a reduction, which write as many copies of a dense D.
    pub slices: u32,
}

/// Contiguous bytes that make an access worth its sectors.
const COALESCED: u32 = 64;

impl SweepShape {
    /// The tensor whose order the work follows.
    pub fn lead(nest: &Nest, formula: Formula) -> Operand {
        nest.larger_input().filter(|_| matches!(formula, Formula::Reduce(_))).unwrap_or(Operand::D)
    }

    /// The digits of a tensor's part of the box, fastest first.
    pub(super) fn digits(&self, nest: &Nest, operand: Operand) -> Vec<Digit> {
        let digits = nest.order(operand).into_iter().map(|mode| Digit::whole(mode, self.tile[mode]));
        digits.filter(|digit| digit.extent > 1).collect()
    }

    /// All the digits, with the lead's first.
    fn all_digits(&self, nest: &Nest, lead: Operand) -> Vec<Digit> {
        let lacking = (0..nest.modes.len()).filter(|&mode| nest.modes[mode].strides[lead] == 0 && self.tile[mode] > 1);
        [self.digits(nest, lead), lacking.map(|mode| Digit::whole(mode, self.tile[mode])).collect()].concat()
    }

    fn walk_of(&self, nest: &Nest, operand: Operand, order: &[Digit]) -> Walk {
        let vector = order.first().map_or(1, |first| gcd(first.extent, nest.vector(operand, first.axis)));
        Walk::new(order, vector, self.threads)
    }

    /// The walk in which results are computed.
    pub fn main_walk(&self, nest: &Nest, lead: Operand) -> Walk {
        self.walk_of(nest, lead, &self.all_digits(nest, lead))
    }

    /// The walk in which an input is loaded into shared memory, if it is.
    pub fn staging_walk(&self, nest: &Nest, lead: Operand, input: Operand) -> Option<Walk> {
        let contiguous = |order: &[Digit]| {
            let follows = |run: u32, digit: &Digit| nest.modes[digit.axis].strides[input].unsigned_abs() == run.into();
            let own = order.iter().filter(|digit| nest.modes[digit.axis].strides[input] != 0);
            let run = own
                .into_iter()
                .try_fold(1, |run, digit| if follows(run, digit) { Ok(run * digit.extent) } else { Err(run) });
            (run.unwrap_or_else(|run| run) * nest.element_bytes(input)).min(COALESCED)
        };
        let own = self.digits(nest, input);
        (contiguous(&self.digits(nest, lead)) < contiguous(&own) && input != lead)
            .then(|| self.walk_of(nest, input, &own))
    }

    /// The numbers of boxes along the modes that are summed, or else along those that are not.
    pub fn boxes(&self, nest: &Nest, summed: bool) -> u64 {
        let chosen = nest.modes.iter().zip(&self.tile).filter(|(mode, _)| mode.is_summed() == summed);
        chosen.fold(1, |boxes, (mode, &tile)| boxes.saturating_mul(mode.extent.div_ceil(tile).into()))
    }
}

/// An input that goes through shared memory.
#[derive(Clone, Debug)]
struct Staged {
    operand: Operand,
    walk: Walk,
    exchange: Exchange,
    base: u32,
}

/// Where a box starts.
#[derive(Clone, Copy)]
pub(super) struct Corner<'a, 'b> {
    pub origin: &'a [Val<'b>],
    /// Whether it is known not to overhang any summed mode.
    pub is_whole: bool,
}

impl<'a, 'b> From<&'a [Val<'b>]> for Corner<'a, 'b> {
    fn from(origin: &'a [Val<'b>]) -> Self {
        Self { origin, is_whole: false }
    }
}

/// The plan of one such kernel.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub(super) nest: Nest,
    formula: Formula,
    pub(super) shape: SweepShape,
    family: Family,
    pub(super) walk: Walk,
    staged: Vec<Staged>,
    combiner: Option<Combiner>,
    shared_bytes: u32,
    /// How it is launched.
    pub geometry: Geometry,
}

impl Sweep {
    /// The inputs that the main walk reads.
    pub fn inputs(nest: &Nest, formula: Formula) -> impl Iterator<Item = Operand> + Clone {
        let last = if matches!(formula, Formula::Map(_)) { Operand::C } else { Operand::B };
        nest.operands().filter(move |&operand| operand <= last)
    }

    /// Plans the kernel.
    pub fn plan(nest: Nest, formula: Formula, shape: SweepShape, family: Family) -> Result<Self, Rejection> {
        let (lead, axes) = (SweepShape::lead(&nest, formula), nest.modes.len().max(1));
        let walk = shape.main_walk(&nest, lead);
        let (mut staged, mut shared_bytes) = (vec![], 0);
        for operand in Self::inputs(&nest, formula) {
            let Some(own) = shape.staging_walk(&nest, lead, operand) else { continue };
            let mut read_order = shape.all_digits(&nest, lead);
            read_order.retain(|digit| nest.modes[digit.axis].strides[operand] != 0);
            let sides = [Side::of(&own, shape.digits(&nest, operand), axes), Side::of(&walk, read_order, axes)];
            let (exchange, base) = (Exchange::plan(nest.element_bytes(operand), &sides), shared_bytes);
            shared_bytes += exchange.bytes;
            staged.push(Staged { operand, walk: own, exchange, base });
        }
        let threads = staged.iter().map(|staged| staged.walk.threads()).fold(walk.threads(), u32::max);
        let threads = threads.next_multiple_of(family.wave_size());
        let combiner = match formula {
            Formula::Reduce(op) => Some(Combiner::plan(&nest, &shape, &walk, op, threads)),
            Formula::Map(_) => None,
        };
        let shared_bytes = combiner.as_ref().map_or(shared_bytes, |combiner| shared_bytes.max(combiner.shared_bytes()));
        fit("bytes of shared memory", shared_bytes, family.shared_bytes())?;
        require(shape.boxes(&nest, true) <= i32::MAX as u64, "the reduction is too long")?;
        let groups = shape.boxes(&nest, false).saturating_mul(shape.slices.into());
        let geometry = geometry(family, groups, threads, shared_bytes)?;
        Ok(Self { nest, formula, shape, family, walk, staged, combiner, shared_bytes, geometry })
    }

    /// Generates the kernel.
    pub fn build(&self) -> Kernel {
        let kind = if self.combiner.is_some() { "reduce" } else { "map" };
        let b = Builder::new(symbol(kind, self), self.family, self.geometry.threads);
        let mut io = Io::declare(&b, &self.nest);
        let group = b.special(Special::Group(0)).below(self.geometry.groups[0]);
        let (origin, slice) = (self.origin(group, false), group / self.shape.boxes(&self.nest, false) as u32);
        io.select_slice(slice);
        match (self.formula, &self.combiner) {
            (Formula::Map(ops), _) => self.map(&io, origin[..].into(), ops),
            (_, combiner) => combiner.iter().for_each(|combiner| combiner.reduce(self, &io, &origin, slice)),
        }
        b.finish(self.shared_bytes, 1)
    }

    pub(super) fn axes(&self) -> usize {
        self.nest.modes.len().max(1)
    }

    /// The first coordinates of a box along the summed modes, or else along the others.
    ///
    /// Boxes advance along each tensor's fastest modes in turn, so that those which run together are close in all.
    pub(super) fn origin<'b>(&self, index: Val<'b>, summed: bool) -> Vec<Val<'b>> {
        let Self { nest, shape, .. } = self;
        let boxes = |axis: usize| Digit::whole(axis, nest.modes[axis].extent).split(shape.tile[axis])[1];
        let orders = [SweepShape::lead(nest, self.formula)].into_iter().chain(nest.operands()).map(|operand| {
            let cut = nest.order(operand).into_iter().filter(|&mode| nest.modes[mode].is_summed() == summed);
            cut.filter(|&mode| boxes(mode).extent > 1).enumerate().collect_vec()
        });
        let modes = orders.flatten().sorted_by_key(|&(rank, _)| rank).map(|(_, mode)| mode);
        // A summed mode may be in no tensor at all, if the input repeats along it.
        let rest = (0..nest.modes.len()).filter(|&mode| nest.modes[mode].is_summed() == summed);
        let mut origin = vec![index.builder.u32(0); self.axes()];
        Digit::decode(&modes.chain(rest).unique().map(boxes).collect_vec(), index, &mut origin);
        origin
    }

    /// The modes whose last box overhangs.
    pub(super) fn ragged(&self) -> impl Iterator<Item = usize> {
        (0..self.nest.modes.len()).filter(|&axis| !self.nest.modes[axis].extent.is_multiple_of(self.shape.tile[axis]))
    }

    /// The place at `local` coordinates in a box.
    pub(super) fn place<'b>(&self, io: &Io<'b>, corner: Corner<'_, 'b>, local: &[Val<'b>]) -> Place<'b> {
        let (Corner { origin, is_whole }, modes) = (corner, &self.nest.modes);
        let guarded = self.ragged().filter(|&axis| !(is_whole && modes[axis].is_summed()));
        guarded.fold(io.place(origin) + io.place(local), |place, axis| {
            place.only_if(local[axis].lt(io.b.u32(modes[axis].extent) - origin[axis]))
        })
    }

    /// The places of a thread's vectors.
    pub(super) fn places<'b>(&self, io: &Io<'b>, corner: Corner<'_, 'b>, walk: &Walk) -> Vec<Place<'b>> {
        let active = io.b.thread().lt(walk.threads());
        walk.places(self.axes(), io.b.thread())
            .iter()
            .map(|local| self.place(io, corner, local).only_if(active))
            .collect()
    }

    pub(super) fn is_staged(&self) -> bool {
        !self.staged.is_empty()
    }

    /// Each input's stored elements, for each round of the main walk. All loads are issued before any is waited for.
    pub(super) fn fetch<'b>(&self, io: &Io<'b>, corner: Corner<'_, 'b>) -> Vec<(Operand, Vec<Bytes<'b>>)> {
        let (b, staging) = (io.b, |operand| self.staged.iter().find(|staged| staged.operand == operand));
        let load = |operand: Operand| {
            let walk = staging(operand).map_or(&self.walk, |staged| &staged.walk);
            let needed = if self.combiner.is_some() { b.bool(true) } else { io.scalars[operand as usize].is_nonzero() };
            let places = self.places(io, corner, walk).into_iter();
            (operand, places.map(|place| io.load(operand, place.only_if(needed), strip(walk))).collect_vec())
        };
        let mut inputs = Self::inputs(&self.nest, self.formula).map(load).collect_vec();
        let each_staged = inputs.iter_mut().filter_map(|(operand, rounds)| Some((staging(*operand)?, rounds)));
        let mut each_staged = each_staged.collect_vec();
        for (Staged { walk, exchange, base, .. }, rounds) in &each_staged {
            b.when(b.thread().lt(walk.threads()), || {
                for (local, data) in walk.places(self.axes(), b.thread()).iter().zip(rounds.iter()) {
                    exchange.write(*base, local, walk.vector, data);
                }
            });
        }
        if self.is_staged() {
            b.barrier();
        }
        for (Staged { exchange, base, .. }, rounds) in &mut each_staged {
            let places = self.walk.places(self.axes(), b.thread());
            **rounds = places.iter().map(|local| exchange.read(*base, local, self.walk.vector)).collect();
        }
        inputs
    }

    fn map<'b>(&self, io: &Io<'b>, corner: Corner<'_, 'b>, ops: [Binary; 2]) {
        let (inputs, places) = (self.fetch(io, corner), self.places(io, corner, &self.walk));
        let store = |data: &dyn Fn(usize) -> Bytes<'b>| {
            (0..).zip(&places).for_each(|(round, &place)| io.store_raw(place, strip(&self.walk), &data(round)));
        };
        let compute = |round: usize| {
            let mut terms = inputs.iter().map(|(operand, rounds)| (*operand, io.scaled(*operand, &rounds[round])));
            let zeros = || vec![Number::constant(io.b, io.compute, 0.0); self.walk.vector.extent as usize];
            let first = terms.next().map_or_else(zeros, |(_, first)| first);
            io.encode(&terms.fold(first, |results, (operand, terms)| {
                results.into_iter().zip(terms).map(|(x, y)| ops[operand as usize - 1].apply(x, y)).collect()
            }))
        };
        let d = self.nest.element(Operand::D);
        let unchanged = |operand| (self.nest.element(operand).ty, self.nest.element(operand).op, d.op);
        // A plain copy keeps every bit, whatever the elements really are.
        let copies = match inputs[..] {
            [(operand, _)] if unchanged(operand) == (d.ty, Unary::Identity, Unary::Identity) => {
                let scale = io.scalars[operand as usize];
                scale.im.iter().fold(scale.re.equals(1), |one, im| one & im.equals(0))
            }
            _ => io.b.bool(false),
        };
        io.b.branch(copies, || store(&|round| inputs[0].1[round].clone()), || store(&compute));
    }
}

pub(super) fn strip(walk: &Walk) -> Strip {
    Strip { mode: walk.vector.axis, length: walk.vector.extent }
}
