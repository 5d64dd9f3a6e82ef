//! The reduction of a sweep: each thread reduces what it loads, and the threads' results meet in shared memory.
//!
//! The order is fixed, so results do not vary from run to run.

use itertools::Itertools;
use tensile_core::Operand;

use super::{
    Binary, Digit, Nest, Sweep, SweepShape, Unary, Walk,
    exchange::{Exchange, Side},
    io::Io,
    sweep::{Corner, strip},
    walk::greatest_divisor,
};
use crate::{
    ir::{Mutable, Val},
    parts::Number,
};

/// Coordinates here have one more axis than the nest: which of the threads that share a result this one is.
#[derive(Clone, Debug)]
pub struct Combiner {
    op: Binary,
    /// Threads that share each result.
    sharers: u32,
    /// A first step that leaves fewer partial results, where there are many and threads to spare: how many, and its walk.
    thinning: Option<(u32, Walk)>,
    /// The walk over D.
    results: Walk,
    exchange: Exchange,
}

/// Partial results that one thread may as well combine by itself.
const FEW: u32 = 16;

fn is_summed(nest: &Nest, axis: usize) -> bool {
    nest.modes.get(axis).is_some_and(|mode| mode.is_summed())
}

/// A thread's number among those that share its results.
fn sharer<I: crate::layout::Index>(nest: &Nest, walk: &Walk, thread: I) -> I {
    let mut weight = 1;
    let digits = walk.lanes.iter().map(|digit| {
        let step = if is_summed(nest, digit.axis) { weight } else { 0 };
        weight *= if step > 0 { digit.extent } else { 1 };
        (digit.extent, [step])
    });
    crate::layout::Layout::new(digits).at(thread)[0]
}

impl Combiner {
    pub fn plan(nest: &Nest, shape: &SweepShape, walk: &Walk, op: Binary, threads: u32) -> Self {
        let (extra, kept) = (nest.modes.len().max(1), shape.digits(nest, Operand::D));
        let sharers = walk.lanes.iter().filter(|digit| is_summed(nest, digit.axis)).map(|digit| digit.extent).product();
        let with_sharers = |count| [&kept[..], &[Digit::whole(extra, count)]].concat();
        let left = greatest_divisor(sharers, (threads / Digit::product(&kept)).min(FEW));
        let thinning = (sharers > FEW && left > 1).then(|| (left, Walk::new(&with_sharers(left), 1, threads)));
        let results = Walk::new(&kept, 1, threads);

        let start = |thread| [walk.start(extra, thread), vec![sharer(nest, walk, thread)]].concat();
        let starts = (0..walk.threads().min(Side::SAMPLED)).map(start).collect();
        let writers = Side { order: with_sharers(sharers), vector: Digit::whole(extra, 1), starts };
        let readers = Side::of(thinning.as_ref().map_or(&results, |(_, walk)| walk), with_sharers(sharers), extra + 1);
        let exchange = Exchange::plan(nest.compute_type().bytes(), &[writers, readers]);
        Self { op, sharers, thinning, results, exchange }
    }

    pub fn shared_bytes(&self) -> u32 {
        self.exchange.bytes
    }

    /// Reduces every `slices`-th box along the summed modes, from number `slice`, and stores the results.
    pub fn reduce<'b>(&self, sweep: &Sweep, io: &Io<'b>, origin: &[Val<'b>], slice: Val<'b>) {
        let (b, Sweep { nest, walk, .. }, extra) = (io.b, sweep, sweep.axes());
        // For each element that a thread loads, the step from its first result to the one that this goes into.
        let targets =
            walk.places(extra, 0).into_iter().cartesian_product(0..walk.vector.extent).map(|(mut place, i)| {
                place[walk.vector.axis] += i;
                (0..extra).map(|axis| if is_summed(nest, axis) { 0 } else { place[axis] }).collect_vec()
            });
        let targets = targets.collect_vec();
        let identity = Number::constant(b, io.compute, self.op.identity());
        let declare = |target| (target, identity.parts().map(|part| b.var("partial", part)).collect_vec());
        let partials = targets.iter().unique().map(declare).collect_vec();
        let get = |parts: &[Mutable<'b>]| Number::from_parts(parts.iter().map(|part| part.get()));

        if nest.larger_input().is_some() {
            b.count(slice, sweep.shape.boxes(nest, true) as u32, sweep.shape.slices, |index| {
                let origin = origin.iter().zip(sweep.origin(index, true)).map(|(&x, y)| x + y).collect_vec();
                let add = |is_whole| {
                    let terms = self.terms(sweep, io, Corner { origin: &origin, is_whole });
                    let terms = targets.iter().zip(terms).into_group_map();
                    for (target, parts) in &partials {
                        let total = self.op.apply(get(parts), self.op.reduce(&terms[target]));
                        parts.iter().zip(total.parts()).for_each(|(part, value)| part.set(value));
                    }
                };
                // With a guard on each load, NVIDIA's compiler runs out of predicates and waits for the loads in turn.
                let cut = sweep.ragged().filter(|&axis| is_summed(nest, axis) && !b.is_amd());
                let fits = cut.map(|axis| (origin[axis] + sweep.shape.tile[axis]).le(nest.modes[axis].extent));
                match fits.reduce(|x, y| x & y).filter(|_| sweep.shape.boxes(nest, true) > 1) {
                    Some(is_whole) => b.branch(is_whole, || add(true), || add(false)),
                    None => add(false),
                }
                if sweep.is_staged() {
                    b.barrier();
                }
            });
        }

        let (one, thread) = (Digit::whole(extra, 1), b.thread());
        let write =
            |place: &[Val<'b>], number| self.exchange.write(0, place, one, &Number::encode(io.compute, &[number]));
        // Reduces `count` partial results, `step` apart.
        let gather = |place: &[Val<'b>], count: u32, step: u32| {
            let read = |index: u32| {
                let place = [&place[..extra], &[place[extra] + index * step]].concat();
                Number::decode(io.compute, &self.exchange.read(0, &place, one))
            };
            self.op.reduce(&(0..count).map(read).collect_vec())
        };
        b.when(thread.lt(walk.threads()), || {
            for (target, parts) in &partials {
                let place = walk.start(extra, thread).into_iter().zip(*target).map(|(start, &step)| start + step);
                write(&place.chain([sharer(nest, walk, thread)]).collect_vec(), get(parts));
            }
        });
        b.barrier();
        if let Some((left, walk)) = &self.thinning {
            b.when(thread.lt(walk.threads()), || {
                for place in walk.places(extra + 1, thread) {
                    write(&place, gather(&place, self.sharers / left, *left));
                }
            });
            b.barrier();
        }
        b.when(thread.lt(self.results.threads()), || {
            let left = self.thinning.as_ref().map_or(self.sharers, |(left, _)| *left);
            let finish =
                |local: Vec<Val<'b>>| (sweep.place(io, origin.into(), &local[..extra]), vec![gather(&local, left, 1)]);
            let sums = self.results.places(extra + 1, thread).into_iter().map(finish).collect_vec();
            io.store_sums(strip(&self.results), &sums);
        });
    }

    /// What each element that a thread loads from a box adds to its result.
    fn terms<'b>(&self, sweep: &Sweep, io: &Io<'b>, corner: Corner<'_, 'b>) -> Vec<Number<'b>> {
        let (inputs, identity) = (sweep.fetch(io, corner), Number::constant(io.b, io.compute, self.op.identity()));
        let zeros_suffice =
            self.op == Binary::Add && inputs.iter().all(|(input, _)| io.nest.element(*input).op == Unary::Identity);
        let round = |(round, place): (usize, super::io::Place<'b>)| {
            let factors = inputs.iter().map(|(input, rounds)| io.decode(*input, &rounds[round]));
            let products = factors.reduce(|xs, ys| xs.into_iter().zip(ys).map(|(x, y)| x * y).collect());
            let inside = place.inside | io.b.bool(zeros_suffice && inputs.len() == 1);
            products.into_iter().flatten().map(move |term| term.zip(identity, |x, y| inside.select(x, y)))
        };
        sweep.places(io, corner, &sweep.walk).into_iter().enumerate().flat_map(round).collect()
    }
}
