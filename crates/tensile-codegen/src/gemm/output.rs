//! From finished sums to D: alpha, beta, the fused operations, rounding, and stores that respect the edges.

use std::iter::zip;

use itertools::Itertools;
use tensile_core::{Accumulation, Activation, Batching, DataType, Family, Operand, abi::Arg};

use super::{
    Frame,
    drain::{self, Drain},
    occupancy,
    schedule::Work,
};
use crate::{
    ir::{Space, Type, Val},
    layout::Layout,
    parts::{Args, Bytes, Number, Variable, Window, grid},
};

/// Sums in neighbouring rows of one column of the tile, starting at a multiple of their number.
#[derive(Clone)]
pub struct Run<'b> {
    pub row: Val<'b>,
    pub column: Val<'b>,
    pub values: Vec<Number<'b>>,
}

/// The tile's part of a matrix.
#[derive(Clone, Copy)]
pub struct Patch<'b> {
    pub window: Window<'b>,
    /// Bytes between rows, and between columns.
    strides: [Val<'b>; 2],
}

impl<'b> Patch<'b> {
    fn new(frame: &Frame, matrix: Val<'b>, strides: [Val<'b>; 2], ty: DataType, work: &Work<'b>) -> Self {
        let strides = strides.map(|stride| stride + work.opaque_zero(frame));
        let strides = strides.map(|stride| if frame.wide_offsets[1] { stride.wide() } else { stride } * ty.bytes());
        let start = (0..2).fold(matrix, |address, dim| address + work.origin[dim].wide() * strides[dim].wide());
        Self { window: Window::new(start), strides }
    }

    /// The offset of a run, and whether it lies wholly within `extent`.
    fn place(&self, Run { row, column, values }: &Run<'b>, extent: [Val<'b>; 2]) -> (Val<'b>, Val<'b>) {
        let term = |dim: usize, index: Val<'b>, length: u32| {
            (index.convert(self.strides[dim].ty()) * self.strides[dim], (index + length).le(extent[dim]))
        };
        Window::combine([term(0, *row, values.len() as u32), term(1, *column, 1)])
    }

    /// Whether each column starts at a multiple of `bytes`.
    fn is_aligned(&self, bytes: u32) -> Val<'b> {
        let start = self.window.address(self.strides[1].builder.u32(0)).convert(Type::U32);
        ((start | self.strides[1].convert(Type::U32)) % bytes).equals(0)
    }
}

/// Where one tile's sums go, and what happens to them on the way.
#[derive(Clone, Copy)]
pub struct Output<'b> {
    /// The type that is stored: D's, or the compute type in a workspace.
    pub ty: DataType,
    pub d: Patch<'b>,
    /// C and beta.
    pub c: Option<(Patch<'b>, Number<'b>)>,
    alpha: Option<Number<'b>>,
    bias: Option<Window<'b>>,
    activation: Activation,
    /// The seed of stochastic rounding.
    seed: Option<Val<'b>>,
    work: Work<'b>,
    atomic: bool,
    singly: bool,
}

/// Runs whose C is loaded before any of them is stored. C may be D, so the compiler cannot do that by itself.
const LOADS_AT_ONCE: usize = 8;

/// Whether D is stored an element at a time.
pub fn stores_singly(frame: &Frame) -> bool {
    frame.problem.initial_strides_cd || frame.wide_offsets[1]
}

/// Starts the tile's part of C on its way to sm_90's L2 cache, so that the epilogue need not wait for memory.
pub fn prefetch_c<'b>(frame: &Frame, args: &Args<'b>, work: &Work<'b>, thread: Val<'b>) {
    const LINE_BYTES: u32 = 128;
    let (b, ty) = (thread.builder, frame.problem.dest);
    // A pointer array may not be read before the previous kernel ends.
    let is_plain = frame.problem.batching == Batching::Strided && frame.accumulation.is_none() && !stores_singly(frame);
    let Some(beta) = (is_plain && frame.family == Family::Hopper).then(|| args.scalar(Arg::Beta)).flatten() else {
        return;
    };
    b.when(beta.is_nonzero(), || {
        let matrix = args.matrix(Operand::C, ty, work.batch, b.bool(true));
        let c = Patch::new(frame, matrix, args.strides(Operand::C), ty, work);
        let lines = (frame.tile[0] * ty.bytes()).div_ceil(LINE_BYTES);
        b.count(thread, work.extent[1] * lines, frame.tiling.threads(), |index| {
            let row = index % lines * (LINE_BYTES / ty.bytes());
            let address = c.window.address(row * c.strides[0] + index / lines * c.strides[1]);
            b.when(row.lt(work.extent[0]), || grid::prefetch(address));
        });
    });
}

impl<'b> Output<'b> {
    pub fn new(frame: &Frame, args: &Args<'b>, work: &Work<'b>) -> Self {
        let (b, problem) = (work.batch.builder, &frame.problem);
        let in_workspace =
            matches!(frame.accumulation, Some(Accumulation::SharedBuffer | Accumulation::BufferPerSlice));
        let per_slice = frame.accumulation == Some(Accumulation::BufferPerSlice);
        let ty = if in_workspace { problem.compute } else { problem.dest };
        let d = if in_workspace {
            let [m, n, batches] = [0, 1, 2].map(|index| args.get(Arg::Size(index)).wide());
            let index = if per_slice { work.slice.wide() * batches + work.batch.wide() } else { work.batch.wide() };
            args.get(Arg::Pointer(Operand::D)) + index * m * n * ty.bytes()
        } else {
            args.shared_matrix(Operand::D, ty, work.batch, b.bool(true))
        };
        let c = args.scalar(Arg::Beta).filter(|_| frame.accumulation.is_none()).map(|beta| {
            let needed = beta.is_nonzero().named("reads_c");
            let matrix = args.shared_matrix(Operand::C, ty, work.batch, needed);
            let patch = Patch::new(frame, matrix, args.strides(Operand::C), ty, work);
            (patch, beta)
        });
        let scales = [Operand::A, Operand::B].into_iter().filter_map(|operand| args.find(Arg::Scale(operand)));
        let scaled = |alpha| scales.fold(alpha, |alpha, scale| alpha * b.load(Space::Global, scale, Type::F32).into());
        Self {
            ty,
            d: Patch::new(frame, d, args.strides(Operand::D), ty, work),
            c,
            alpha: args.scalar(Arg::Alpha).filter(|_| !per_slice).map(scaled),
            bias: args.find(Arg::Bias).map(|bias| Window::new(bias + work.origin[0].wide() * ty.bytes())),
            activation: problem.fusion.activation,
            seed: args.find(Arg::Seed).filter(|_| ty.is_fp8()),
            work: *work,
            atomic: frame.accumulation.is_some() && !per_slice,
            singly: stores_singly(frame),
        }
    }

    /// The same output, for code that runs only when beta is zero.
    pub fn without_c(&self) -> Self {
        Self { c: None, ..*self }
    }

    /// The most elements that one store may move.
    pub fn widest_run(&self) -> u32 {
        if self.singly { 1 } else { 16 / self.ty.bytes() }
    }

    /// The values that the runs have in D.
    pub fn results(&self, runs: &[Run<'b>]) -> Vec<Vec<Number<'b>>> {
        let (ty, size, Work { origin, extent, batch, .. }) = (self.ty, self.ty.bytes(), self.work);
        let places = runs.iter().flat_map(|run| (0..run.values.len() as u32).map(|i| [run.row + i, run.column]));
        let places = places.collect_vec();
        let mut biases: Vec<(Val<'b>, Number<'b>)> = vec![];
        for (bias, &[row, _]) in self.bias.into_iter().cartesian_product(&places) {
            if biases.iter().all(|&(known, _)| known != row) {
                biases.push((row, Number::decode(ty, &bias.load(row * size, size, row.lt(extent[0])))));
            }
        }
        let mut finished = zip(self.scaled(runs), places).map(|(value, [row, column])| {
            let bias = biases.iter().find(|&&(known, _)| known == row);
            let value = bias.map_or(value, |&(_, bias)| value + bias).activate(self.activation);
            self.seed.map_or(value, |seed| value.round_randomly(ty, seed, [batch, origin[1] + column, origin[0] + row]))
        });
        runs.iter().map(|run| finished.by_ref().take(run.values.len()).collect()).collect()
    }

    /// alpha · sum + beta · C, for the elements of all the runs.
    fn scaled(&self, runs: &[Run<'b>]) -> Vec<Number<'b>> {
        let (ty, size) = (self.ty, self.ty.bytes());
        let products = runs.iter().flat_map(|run| &run.values).map(|&sum| self.alpha.map_or(sum, |alpha| alpha * sum));
        let Some((c, beta)) = self.c else { return products.collect() };
        let with_c = |window: Window<'b>, products: &mut dyn Iterator<Item = Number<'b>>| {
            let load = |run: &Run<'b>| {
                let (offset, inside) = c.place(run, self.work.extent);
                window.load(offset, run.values.len() as u32 * size, inside)
            };
            let olds: Bytes<'b> = runs.iter().map(load).collect();
            zip(olds.elements(size), products).map(|(old, new)| beta.mul_add(Number::decode(ty, &old), new)).collect()
        };
        let b = beta.re.builder;
        if !b.is_amd() {
            return with_c(c.window.only_if(beta.is_nonzero()), &mut { products });
        }
        let values = products.map(|product| Variable::new("value", product)).collect_vec();
        b.when(beta.is_nonzero(), || {
            let sums: Vec<_> = with_c(c.window, &mut values.iter().map(Variable::get));
            zip(&values, sums).for_each(|(value, sum)| value.set(sum));
        });
        values.iter().map(Variable::get).collect()
    }

    /// Stores all of a thread's runs, whose first elements lie at `starts`.
    ///
    /// Unrolled, that is most of a kernel's code and of the time that LLVM takes. So for AMD GPUs one batch of runs is
    /// unrolled, in a loop that moves each further batch into the registers of the first.
    pub fn store_in_batches(&self, frame: &Frame, runs: &[Run<'b>], starts: &Layout<3>) {
        let (b, count) = (runs[0].row.builder, runs.len() as u32);
        let words =
            runs[0].values.iter().flat_map(|value| value.parts()).map(|part| part.ty().bytes() / 4).sum::<u32>();
        // A batch needs twice its registers again, for C and the results, but each one waits for memory.
        let least_words = (count * words / 4).clamp(if occupancy::comes_first(frame) { 4 } else { 8 }, 32);
        let length = starts.prefixes().find(|length| length * words >= least_words).unwrap_or(count);
        if length == count || !b.is_amd() {
            return self.store(runs);
        }
        let batches = runs.chunks(length as usize).collect_vec();
        if drain::is_needed(frame) {
            let mut drain = Drain::new(frame);
            return batches.into_iter().for_each(|batch| self.store(&drain.take(batch)));
        }
        let sums = |batch: usize| batches[batch].iter().flat_map(|run| run.values.iter().copied());
        let held = sums(0).map(|sum| Variable::new("held", sum)).collect_vec();
        let hold = |batch| zip(&held, sums(batch)).for_each(|(held, sum)| held.set(sum));
        let (counter, last) = (b.var("batch", b.u32(0)), batches.len() - 1);
        let store = || {
            let index = counter.get().below(count / length);
            let [down, across, _] = starts.at(index * length);
            let batch = zip(runs, held.chunks(runs[0].values.len())).map(|(first, values)| Run {
                row: first.row + down,
                column: first.column + across,
                values: values.iter().map(Variable::get).collect(),
            });
            self.store(&batch.collect_vec());
            index.differs(last as u32)
        };
        b.repeat_with(store, || {
            counter.update(|index| index + 1);
            hold(last);
            (1..last).for_each(|batch| b.when(counter.get().equals(batch as u32), || hold(batch)));
        });
    }

    /// Stores runs of one length, given column by column, wherever the edges of D fall.
    pub fn store(&self, runs: &[Run<'b>]) {
        let (b, length) = (runs[0].row.builder, runs[0].values.len() as u32);
        let elements = || {
            let split = |run: &Run<'b>| {
                (0..)
                    .zip(&run.values)
                    .map(|(i, &value)| Run { row: run.row + i, column: run.column, values: vec![value] })
                    .collect_vec()
            };
            self.store_whole(&runs.iter().flat_map(split).collect_vec());
        };
        let even = (self.work.extent[0] % length).equals(0);
        if length == 1 || self.atomic {
            elements();
        } else if b.is_amd() {
            b.when(!even, || self.store_whole(&self.cut_run(runs)));
            self.store_whole(runs);
        } else {
            let bytes = length * self.ty.bytes();
            let c_aligned = self.c.map_or(b.bool(true), |(c, beta)| !beta.is_nonzero() | c.is_aligned(bytes));
            b.branch(even & self.d.is_aligned(bytes) & c_aligned, || self.store_whole(runs), elements);
        }
    }

    /// The elements of the one run in each column that D's last row cuts short, if this thread has it.
    fn cut_run(&self, runs: &[Run<'b>]) -> Vec<Run<'b>> {
        let (rows, length) = (self.work.extent[0], runs[0].values.len() as u32);
        let cut = rows / length * length;
        let column = |runs: &[Run<'b>]| {
            let row = runs.iter().fold(rows, |row, run| run.row.equals(cut).select(cut, row));
            let pick = |i: usize| {
                let choose = |picked: Number<'b>, run: &Run<'b>| {
                    run.values[i].zip(picked, |x, y| run.row.equals(cut).select(x, y))
                };
                runs[1..].iter().fold(runs[0].values[i], choose)
            };
            (0..length - 1)
                .map(|i| Run { row: row + i, column: runs[0].column, values: vec![pick(i as usize)] })
                .collect_vec()
        };
        runs.chunk_by(|x, y| x.column == y.column).flat_map(column).collect()
    }

    /// Stores those of the runs that lie wholly inside D.
    fn store_whole(&self, runs: &[Run<'b>]) {
        for batch in runs.chunks(LOADS_AT_ONCE) {
            for (run, values) in batch.iter().zip(self.results(batch)) {
                let (offset, inside) = self.d.place(run, self.work.extent);
                let data = Number::encode(self.ty, &values);
                if self.atomic {
                    let inside = if Window::is_buffered(offset) { offset.lt(Window::LIMIT) } else { inside };
                    offset.builder.when(inside, || self.add_atomically(offset, &data));
                } else {
                    self.d.window.store(offset, &data, inside);
                }
            }
        }
    }

    fn add_atomically(&self, offset: Val<'b>, element: &Bytes<'b>) {
        let part = if self.ty == DataType::F16 { Type::F16 } else { Number::part_type(self.ty) };
        for (index, bytes) in (0..).zip(element.elements(part.bytes())) {
            offset.builder.atomic_add(self.d.window.address(offset) + index * part.bytes(), bytes.to(part));
        }
    }
}
