//! The kernels around a k that is split over the grid: one prepares the sums, and one finishes them.

use tensile_core::{
    DataType, Operand,
    abi::{Arg, Helper, HelperTypes},
};

use crate::{
    ir::{Builder, Space, Special, Type, Val},
    parts::{Args, Bytes, Number, Variable, grid},
};

/// Slices whose loads are in flight together.
const SLICES_AT_ONCE: u32 = 8;

/// A thread's element of D.
#[derive(Clone, Copy)]
struct Place<'b> {
    row: Val<'b>,
    column: Val<'b>,
    batch: Val<'b>,
}

impl<'b> Place<'b> {
    /// The first of this thread's `vector` rows, and whether that is inside D. Each place has `reduction` threads, an
    /// equal distance apart in the work group.
    fn new(b: &'b Builder, args: &Args<'b>, vector: u32, reduction: u32) -> (Self, Val<'b>) {
        let [m, n, batches] = [0, 1, 2].map(|index| args.get(Arg::Size(index)));
        let places = Helper::THREADS / reduction;
        let index = b.special(Special::Group(0)) * places + b.thread() % places;
        let (row, rest) = (index % (m / vector) * vector, index / (m / vector));
        let place = Self { row, column: rest % n, batch: rest / n };
        (place, place.batch.lt(batches))
    }

    fn in_matrix(self, matrix: Val<'b>, leading: Val<'b>, ty: DataType) -> Val<'b> {
        matrix + (self.column.wide() * leading.wide() + self.row.wide()) * ty.bytes()
    }

    fn in_tensor(self, args: &Args<'b>, operand: Operand, ty: DataType, needed: Val<'b>) -> Val<'b> {
        self.in_matrix(args.matrix(operand, ty, self.batch, needed), args.get(Arg::Stride(operand, 1)), ty)
    }

    /// The address of the first slice's sum. The workspace is dense.
    fn in_workspace(self, args: &Args<'b>, workspace: Val<'b>, ty: DataType) -> Val<'b> {
        self.in_matrix(workspace + matrix_bytes(args, ty) * self.batch.wide(), args.get(Arg::Size(0)), ty)
    }

    /// beta · C, `down` rows further on.
    fn scaled_c(self, args: &Args<'b>, ty: DataType, down: u32) -> Number<'b> {
        let beta = args.scalar(Arg::Beta).expect("helpers always have a beta");
        beta * load(beta.is_nonzero(), self.in_tensor(args, Operand::C, ty, beta.is_nonzero()) + down * ty.bytes(), ty)
    }
}

fn matrix_bytes<'b>(args: &Args<'b>, ty: DataType) -> Val<'b> {
    args.get(Arg::Size(0)).wide() * args.get(Arg::Size(1)).wide() * ty.bytes()
}

fn load<'b>(guard: Val<'b>, address: Val<'b>, ty: DataType) -> Number<'b> {
    Number::decode(ty, &Bytes::of(guard.builder.load_if(guard, Space::Global, address, Type::raw(ty.bytes()))))
}

fn store<'b>(address: Val<'b>, value: Number<'b>, ty: DataType) {
    address.builder.store(Space::Global, address, Number::encode(ty, &[value]).raw());
}

pub fn beta_only<'b>(b: &'b Builder, args: &Args<'b>, types: HelperTypes, to_workspace: bool) {
    let (place, exists) = Place::new(b, args, 1, 1);
    grid::await_previous_kernel(b);
    b.when(exists, || {
        let value = place.scaled_c(args, types.dest, 0);
        if to_workspace {
            store(place.in_workspace(args, args.get(Arg::Pointer(Operand::D)), types.compute), value, types.compute);
        } else {
            store(place.in_tensor(args, Operand::D, types.dest, b.bool(true)), value, types.dest);
        }
    });
}

pub fn conversion<'b>(
    b: &'b Builder,
    args: &Args<'b>,
    HelperTypes { dest, compute, .. }: HelperTypes,
    vector: u32,
    reduction: u32,
) {
    let ((place, exists), places) = (Place::new(b, args, vector, reduction), Helper::THREADS / reduction);
    let (slices, first) = (args.get(Arg::Slices), place.in_workspace(args, args.get(Arg::Workspace), compute));
    let slice_bytes = matrix_bytes(args, compute) * args.get(Arg::Size(2)).wide();
    let totals: Vec<_> = (0..vector).map(|_| Variable::new("total", Number::constant(b, compute, 0.0))).collect();
    grid::await_previous_kernel(b);
    b.count(b.thread() / places, exists.select(slices, 0), reduction * SLICES_AT_ONCE, |start| {
        for (down, total) in (0..).zip(&totals) {
            let term = |slice: Val<'b>| {
                load(slice.lt(slices), first + slice_bytes * slice.wide() + down * compute.bytes(), compute)
            };
            let terms: Vec<_> = (0..SLICES_AT_ONCE).map(|index| term(start + index * reduction)).collect();
            total.set(terms.into_iter().fold(total.get(), |sum, term| sum + term));
        }
    });

    let exact = Number::exact_type(compute);
    let slot = |thread: Val<'b>, down: u32| (thread + down * Helper::THREADS) * exact.bytes();
    if reduction > 1 {
        for (down, total) in (0..).zip(&totals) {
            b.store(Space::Shared, slot(b.thread(), down), Number::encode(exact, &[total.get()]).raw());
        }
        b.barrier();
    }
    let total = |down: u32| {
        let theirs = |other| b.load(Space::Shared, slot(b.thread() + other * places, down), Type::raw(exact.bytes()));
        let others = (1..reduction).map(|other| Number::decode(exact, &Bytes::of(theirs(other))));
        others.fold(totals[down as usize].get(), |sum, term| sum + term)
    };
    b.when(exists & b.thread().lt(places), || {
        let alpha = args.scalar(Arg::Alpha).expect("a conversion has an alpha");
        let result = |down| {
            let exact = alpha.mul_add(total(down), place.scaled_c(args, dest, down));
            let round = |seed| exact.round_randomly(dest, seed, [place.batch, place.column, place.row + down]);
            args.find(Arg::Seed).filter(|_| dest.is_fp8()).map_or(exact, round)
        };
        let results: Vec<_> = (0..vector).map(result).collect();
        let d = place.in_tensor(args, Operand::D, dest, b.bool(true));
        (0..).zip(results).for_each(|(down, result)| store(d + down * dest.bytes(), result, dest));
    });
}
