//! Shapes for contracting in place: a GEMM's structure, and an order of modes for each of its indices.

use itertools::{Itertools, iproduct};
use tensile_codegen::{
    atom::{Atom, Unit, table},
    tensor::{Axis, Binary, Contraction, ContractionShape, Digit, Mode, Nest},
};
use tensile_core::{
    DataType, Multiply,
    Operand::{self, *},
    ProblemType, Structure, Transpose,
};

use super::{
    Kitchen, Method, Recipe, Task,
    contract::Part,
    machine::{self, Cycles, Machine, Run},
};

/// Layouts whose every shape is considered.
const SHORTLIST: usize = 24;

/// A way to share a tile out, with what the model needs to know of it.
#[derive(Clone, Copy)]
struct Layout {
    multiply: Multiply,
    tile: [u32; 2],
    threads: u32,
    /// The depth must be a multiple of this.
    unit: u32,
    /// Elements of A and of B that a thread reads for each k.
    operands: [f64; 2],
    /// Rows that a thread holds in a row, and that neighbouring threads hold together.
    runs: [u32; 2],
    /// The size of a sum.
    sum_bytes: u32,
}

/// The type in which the matrix unit multiplies.
fn unit_type(machine: &Machine, ty: DataType) -> DataType {
    Atom::matrix_type(&ProblemType::gemm(ty, Transpose::N, Transpose::N), machine.family)
}

impl Layout {
    fn new(machine: &Machine, ty: DataType, multiply: Multiply, tile: [u32; 2]) -> Self {
        let (wave, sum_bytes) = (machine.family.wave_size(), ty.bytes().max(4));
        let runs = |rows: u32| [1, 8].map(|count| count << (rows | (16 / ty.bytes())).trailing_zeros());
        match multiply {
            Multiply::Matrix { shape, waves, .. } => Self {
                multiply,
                tile,
                threads: wave * waves[0] * waves[1],
                unit: shape.k,
                operands: [0, 1].map(|dim| f64::from(tile[dim] / waves[dim]) / f64::from(wave)),
                runs: runs(2 * tile[0] / waves[0] / shape.m),
                sum_bytes: sum_bytes << u32::from(unit_type(machine, ty) != ty.real()),
            },
            Multiply::Fma { threads } => Self {
                multiply,
                tile,
                threads: threads[0] * threads[1],
                unit: 4,
                operands: [0, 1].map(|dim| f64::from(tile[dim] / threads[dim])),
                runs: runs(tile[0] / threads[0]),
                sum_bytes,
            },
        }
    }
}

fn layouts(machine: &Machine, ty: DataType) -> Vec<Layout> {
    let unit_type = unit_type(machine, ty);
    let usable =
        table::instructions(machine.family, unit_type).filter(|&(unit, it)| unit != Unit::Wgmma && it.blocks == 1);
    let shapes = usable.map(|(_, shape)| shape).unique_by(|shape| shape.m).filter(|shape| shape.m >= 16).collect_vec();
    let waves = [[1, 1], [2, 1], [4, 1], [8, 1], [2, 2], [4, 2], [2, 4], [1, 4]];
    let matrices =
        iproduct!(&shapes, waves, [1, 2, 3, 4, 6], [1, 2, 3, 4, 5, 6, 8]).map(|(&shape, waves, down, across)| {
            (Multiply::Matrix { shape, blocks_m: 1, waves }, [shape.m * down * waves[0], shape.n * across * waves[1]])
        });
    let grids = [[8, 8], [16, 8], [8, 16], [16, 16], [32, 8], [32, 4], [32, 2], [64, 2], [128, 1]];
    let by_thread = iproduct!(grids, [2, 4, 8, 12], [1, 2, 4, 6, 8, 12])
        .map(|(threads, down, across)| (Multiply::Fma { threads }, [threads[0] * down, threads[1] * across]));
    matrices
        .chain(by_thread.filter(|_| shapes.is_empty() || unit_type != ty.real()))
        .map(|(multiply, tile)| Layout::new(machine, ty, multiply, tile))
        .filter(|it| it.threads <= 256 && it.tile[0] * it.tile[1] * it.sum_bytes <= 512 * it.threads)
        .collect()
}

fn plain_axis(nest: &Nest, modes: &[usize]) -> Axis {
    Axis(modes.iter().map(|&mode| Digit::whole(mode, nest.modes[mode].extent)).collect())
}

/// Rows that start with `run` neighbours in A, and fill the rest of a tile with neighbours in D.
fn woven_axis(nest: &Nest, run: u32, tile: u32) -> Axis {
    let mut rest = plain_axis(nest, &Part::Rows.modes(nest, D)).0;
    let (mut digits, mut room, mut cut) = (vec![], run, None);
    for mode in Part::Rows.modes(nest, A) {
        let digit = rest.iter_mut().find(|digit| digit.axis == mode).expect("every row mode is in D");
        let [low, high] = digit.split(room.min(digit.extent.next_power_of_two()));
        (*digit, room, cut) = (high, room / low.extent, Some(mode));
        digits.push(low);
        if room == 1 {
            break;
        }
    }
    // The rest of A's mode comes next, so that the tiles which run together finish its lines of memory.
    rest.retain(|digit| digit.extent > 1);
    let filled = (0..=rest.len()).find(|&count| Digit::product(&rest[..count]) >= tile / run).unwrap_or(rest.len());
    rest[filled..].sort_by_key(|digit| Some(digit.axis) != cut);
    Axis([digits, rest].concat())
}

/// Adds how much of each mode one tile of an axis covers to `cover`.
fn add_cover(axis: &Axis, tile: u32, cover: &mut [u32]) {
    let mut room = tile;
    for digit in &axis.0 {
        cover[digit.axis] *= room.min(digit.extent);
        room = room.div_ceil(digit.extent);
    }
}

/// The elements of a tensor that lie in a row from the start of an axis.
fn contiguous(nest: &Nest, operand: Operand, axis: &Axis) -> u64 {
    let mut run = 1;
    for digit in &axis.0 {
        if nest.modes[digit.axis].strides[operand].unsigned_abs() * u64::from(digit.weight) != run {
            break;
        }
        run *= u64::from(digit.extent);
    }
    run
}

struct Model<'a> {
    machine: Machine,
    nest: &'a Nest,
    orders: [Vec<usize>; 4],
}

impl Model<'_> {
    /// The shape's cycles, once its stages and occupancy have been filled in. `None` if it cannot fit.
    fn cycles(&self, layout: &Layout, shape: &mut ContractionShape) -> Option<Cycles> {
        let (Self { machine, nest, .. }, Layout { tile, threads, .. }) = (self, *layout);
        let (ty, depth, by_matrix) =
            (nest.element(A).ty, shape.structure.depth, matches!(layout.multiply, Multiply::Matrix { .. }));
        let (size, team, area) = (f64::from(ty.bytes()), f64::from(threads), f64::from(tile[0] * tile[1]));
        let turns = f64::from(shape.axes[2].size().div_ceil(depth).div_ceil(shape.slices));
        let mut cover = vec![1; nest.modes.len()];
        [tile[0], tile[1], depth]
            .into_iter()
            .zip(&shape.axes)
            .for_each(|(tile, axis)| add_cover(axis, tile, &mut cover));
        let run = |operand: Operand| Run::of(nest, operand, &self.orders[operand], &cover);

        // One turn of the main loop.
        let operand_bytes = (layout.operands[0] + layout.operands[1]) * size;
        let mut local = team * f64::from(depth) * operand_bytes / Machine::LINE / if by_matrix { 1.0 } else { 2.0 };
        let narrow_reads = layout.operands.map(|count| {
            if by_matrix {
                count * size / 12.0
            } else {
                count / f64::from(1 << (count as u32 | (16 / ty.bytes())).trailing_zeros())
            }
        });
        let mut instructions = 20.0 + f64::from(depth) * (narrow_reads[0] + narrow_reads[1]);
        let (mut cache, mut traffic, mut loaded, mut setup) = (0.0, 0.0, 0, 80.0);
        for (dim, operand) in [A, B].into_iter().enumerate() {
            let ((along_k, vector), elements) = (shape.loading(nest, dim), tile[dim] * depth);
            let (bytes, loads) = (f64::from(elements) * size, elements.div_ceil(vector * threads));
            let together =
                run(operand).cut(contiguous(nest, operand, &shape.axes[if along_k { 2 } else { dim }]) as f64 * size);
            let transposes = along_k != by_matrix;
            local += bytes * together.lines() + bytes / Machine::LINE * if transposes { 1.5 } else { 1.0 };
            cache += bytes * run(operand).sectors() / Machine::CACHE_RATE;
            let op = f64::from(nest.element(operand).op.instructions() * vector);
            let decodes = shape.axes[2].cut(depth).1.len().saturating_sub(1) as f64;
            instructions +=
                f64::from(loads) * (5.0 + op + 2.0 * decodes + if transposes { f64::from(vector) } else { 0.0 });
            setup += f64::from(loads) * 4.0 * shape.axes[dim].0.len() as f64;
            loaded += loads * ((vector * ty.bytes()).div_ceil(4) + 1);
            let reread = if machine::bytes(nest, operand) > machine.cache_bytes / 2.0 {
                shape.tiles()[1 - dim].div_ceil(12)
            } else {
                1
            };
            traffic += machine::bytes(nest, operand) * run(operand).traffic(operand) * f64::from(reread);
        }
        let multiplies = turns * area * f64::from(depth) / machine.multiply_rate(ty, by_matrix);
        let (mut local, mut cache, mut instructions) = (turns * local, turns * cache, turns * instructions + setup);

        let looped = multiplies + local + cache;

        // The stores.
        let stored = if shape.slices > 1 { nest.compute_type() } else { nest.element(D).ty }.bytes();
        let (d_bytes, decodes) =
            (area * f64::from(stored), 3.0 * (shape.axes[0].0.len() + shape.axes[1].0.len()) as f64);
        let mut shared_bytes = 0;
        let together = if shape.staged {
            let (_, walk, _) = shape.staged_walk(nest, threads);
            let gathers = walk.vector.axis != 0 || walk.vector.weight != 1;
            let reads = if gathers { walk.vector.extent } else { 1 };
            instructions += f64::from(walk.round_count()) * (6.0 + decodes + 1.5 * f64::from(reads))
                + area / team / f64::from(layout.runs[0]);
            local += d_bytes / Machine::LINE
                + (d_bytes / Machine::LINE).max(f64::from(walk.round_count() * reads * threads) / 24.0);
            let staged = if nest.tensors[C].is_some() { nest.compute_type().bytes() } else { stored };
            shared_bytes = tile[0] * tile[1] * staged * 9 / 8;
            let aligned = Digit::product(&shape.axes[0].cut(tile[0]).0) == tile[0] || gathers;
            if aligned { run(D) } else { run(D).cut(contiguous(nest, D, &shape.axes[0]) as f64 * f64::from(stored)) }
        } else {
            let vector = shape.direct_vector(nest).min(layout.runs[0]);
            instructions += area / team / f64::from(vector) * (4.0 + decodes / 3.0);
            let rows = if vector == layout.runs[0] {
                contiguous(nest, D, &shape.axes[0]).min(layout.runs[1].into())
            } else {
                vector.into()
            };
            run(D).cut((rows * u64::from(stored)) as f64)
        };
        instructions += 1.5 * area / team;
        local += d_bytes * together.lines();
        cache += d_bytes * together.sectors() / Machine::CACHE_RATE * (1.0 + 16.0 / together.bytes.max(16.0));
        // A wave's stores should fill lines of memory, and the tiles that run together should fill pages.
        let mut wide = vec![1; nest.modes.len()];
        (0..2).for_each(|dim| add_cover(&shape.axes[dim], 8 * tile[dim], &mut wide));
        for operand in nest.operands().filter(|&operand| operand >= C) {
            let pages = Run::of(nest, operand, &self.orders[operand], &wide);
            let scattered = (384.0 / pages.bytes).min(1.0) + (40.0 / together.bytes).min(0.45);
            traffic +=
                machine::bytes(nest, operand) * (run(operand).traffic(operand) + scattered) * f64::from(shape.slices);
        }

        let sums = tile[0] * tile[1] * layout.sum_bytes / 4 / threads;
        let step = if by_matrix { layout.unit.max(64 / ty.bytes()).min(depth) } else { 1 };
        let working = sums + (operand_bytes * f64::from(step) / 4.0) as u32;
        let registers = if turns > 1.0 { 28 + working + loaded } else { (28 + working.max(loaded)).max(sums + loaded) };
        let stage_bytes = (tile[0] + tile[1]) * depth * ty.bytes() * 9 / 8;
        let residents = |stages: u32| machine.residents(threads, registers, shared_bytes.max(stages * stage_bytes));
        shape.stages = if turns > 2.0 && residents(2) == residents(1) { 2 } else { 1 };
        shape.occupancy = residents(shape.stages).min(1024 / threads);
        let others = instructions * team / machine.issue_rate;
        // Conversions to and from a wider unit's type go at an eighth of the rate of other instructions.
        let converted = turns * f64::from(depth) * team * (layout.operands[0] + layout.operands[1]) + area;
        let conversions = if layout.sum_bytes > ty.bytes().max(4) { 8.0 * converted / machine.issue_rate } else { 0.0 };
        let issue = if by_matrix { multiplies.hypot(conversions) + others / 2.0 } else { multiplies + others };
        // Only the main loop overlaps with itself. For the rest, the fewer the work groups, the more often all are waiting.
        let exposed = (issue + local + cache - looped).max(0.0) + looped / turns;
        let stalls = 1.0 + 0.2 / f64::from(shape.occupancy.max(1));
        // A wave has a quarter of the compute unit, which shows where too few are there to fill the others.
        let waves = threads.div_ceil(machine.family.wave_size());
        let is_sparse = shape.groups() * u64::from(waves) < 8 * u64::from(machine.units);
        let exposed = exposed + if is_sparse { issue * (4.0 / f64::from(waves) - 1.0).max(0.0) } else { 0.0 };
        let group = Cycles {
            issue: issue * stalls,
            local,
            cache,
            memory: 0.0,
            latency: Machine::LATENCY * (turns + 0.5) + exposed,
        };
        if registers > 255 || shape.occupancy == 0 {
            return None;
        }

        // Small tiles end faster than work groups can start, so each group takes several.
        let cycles = machine.spread(group, shape.groups(), shape.occupancy, traffic * stalls);
        let (dispatch, most) =
            (Machine::DISPATCH * shape.groups() as f64, shape.groups() / u64::from(32 * machine.units));
        shape.repeats = ((2.0 * dispatch / cycles.total()).ceil() as u64).min(most).max(1) as u32;
        Some(Cycles { latency: cycles.latency.max(dispatch / f64::from(shape.repeats)), ..cycles })
    }
}

impl Kitchen<'_> {
    pub(super) fn tiled(&self, task: &Task) -> Vec<Recipe> {
        let (nest, machine) = (&task.nest, self.machine);
        let (ty, model) = (nest.element(A).ty, Model { machine, nest, orders: Operand::ALL.map(|it| nest.order(it)) });
        // What does not fit a 32-bit row or column goes to the batches.
        let mut batches = Part::Batches.modes(nest, D);
        let [rows, columns] = [(Part::Rows, A), (Part::Columns, B)].map(|(part, input)| {
            let mut modes = part.modes(nest, D);
            while plain_axis(nest, &modes).size() > Mode::LONGEST {
                batches.extend(modes.pop());
            }
            let own = part.modes(nest, input).into_iter().filter(|mode| modes.contains(mode)).collect();
            [modes, own].iter().dedup().map(|modes| plain_axis(nest, modes)).collect_vec()
        });
        let depths =
            [A, B].map(|input| plain_axis(nest, &Part::Depth.modes(nest, input))).into_iter().dedup().collect_vec();
        let fastest =
            |operand| nest.order(operand).first().copied().filter(|&it| Part::of(&nest.modes[it]) == Part::Rows);
        let weaves = fastest(A).is_some() && fastest(A) != fastest(D) && Part::Rows.size(nest) <= Mode::LONGEST.into();
        let ([m, n, k], batches) = ([&rows, &columns, &depths].map(|axes| axes[0].size()), plain_axis(nest, &batches));
        let partial_bytes = nest.volume(D).saturating_mul(nest.compute_type().bytes().into());
        let room = self.workspace_limit.saturating_sub(task.scratch + 256) / partial_bytes;

        // The shapes of one layout, with their cycles. A glance covers only the likeliest few.
        let shapes = |layout: &Layout, glance: bool| {
            let (Layout { multiply, tile, unit, .. }, most) = (*layout, if glance { 1 } else { usize::MAX });
            let runs =
                [16, 8, 32, 4].into_iter().filter(|&run| weaves && tile[0].is_multiple_of(run) && tile[0] >= 4 * run);
            let rows =
                rows.iter().cloned().chain(runs.take(most).map(|run| woven_axis(nest, run, tile[0]))).collect_vec();
            let whole = k.min(1 << 16).next_multiple_of(unit);
            let snug = [24, 12, 48].into_iter().filter(|&depth| k.is_multiple_of(depth));
            let turns = [whole].into_iter().chain([64, 128, 32].map(|bytes| bytes / ty.bytes())).chain(snug).unique();
            let turns =
                turns.filter(|&depth| depth.is_multiple_of(unit) && depth <= whole && depth * ty.bytes() <= 192);
            let turns =
                self.structure.map_or_else(|| turns.take(most.saturating_mul(2)).collect(), |it| vec![it.depth]);
            let others = iproduct!([true, false], &columns, &depths).take(most).collect_vec();
            let mut ranked = vec![];
            for (depth, rows, &(staged, columns, along_k)) in iproduct!(turns, &rows, &others) {
                let structure =
                    Structure { tile, depth, multiply, local_split: 1, wave_size: machine.family.wave_size() };
                let axes = [rows, columns, along_k, &batches].map(Axis::clone);
                let mut shape =
                    ContractionShape { axes, structure, stages: 1, occupancy: 1, slices: 1, repeats: 1, staged };
                let Some(cycles) = model.cycles(layout, &mut shape) else { continue };
                let wanted = u64::from(machine.units * shape.occupancy) / shape.groups();
                let slices = wanted.min((k / depth / 4).into()).min(room) as u32;
                let mut sliced = (slices > 1).then(|| ContractionShape { slices, ..shape.clone() });
                if let Some((cycles, sliced)) = sliced.as_mut().and_then(|it| model.cycles(layout, it)).zip(sliced) {
                    let again = Cycles::LAUNCH + machine.memory_cycles(partial_bytes as f64 * f64::from(slices));
                    ranked.push((cycles.total() + again, cycles, sliced));
                }
                ranked.push((cycles.total(), cycles, shape));
            }
            ranked
        };
        let is_snug = |it: &Layout| it.tile[0] / 2 < m.max(17) && it.tile[1] / 2 < n.max(9);
        let mut layouts = match self.structure {
            Some(Structure { multiply, tile, .. }) => vec![Layout::new(&machine, ty, multiply, tile)],
            None => layouts(&machine, ty).into_iter().filter(is_snug).collect(),
        };
        layouts.sort_by_cached_key(|layout| {
            shapes(layout, true).iter().map(|shape| shape.0 as u64).min().unwrap_or(u64::MAX)
        });
        let recipes = |shortlist: &[Layout]| {
            let mut ranked = shortlist.iter().flat_map(|layout| shapes(layout, false)).collect_vec();
            ranked.sort_unstable_by(|x, y| x.0.total_cmp(&y.0));
            let kind = |it: &ContractionShape| {
                (it.structure.tile, it.staged, matches!(it.structure.multiply, Multiply::Fma { .. }))
            };
            let built =
                ranked.into_iter().filter_map(|(_, cycles, it)| Some((kind(&it), self.contraction(task, it, cycles)?)));
            built.unique_by(|(kind, _)| *kind).map(|(_, recipe)| recipe).take(self.count).collect_vec()
        };
        // The generator has the last word, and may reject a whole shortlist.
        layouts.chunks(SHORTLIST + self.count).map(recipes).find(|recipes| !recipes.is_empty()).unwrap_or_default()
    }

    fn contraction(&self, task: &Task, mut shape: ContractionShape, cycles: Cycles) -> Option<Recipe> {
        // Room for more work groups than there are would only cost registers.
        shape.occupancy = shape.groups().div_ceil(self.machine.units.into()).min(shape.occupancy.into()) as u32;
        let ContractionShape { structure: Structure { tile: [rows, columns], depth, multiply, .. }, slices, .. } =
            shape;
        let (Multiply::Fma { threads: [down, across] } | Multiply::Matrix { waves: [down, across], .. }) = multiply;
        let by = if matches!(multiply, Multiply::Fma { .. }) { "threads" } else { "waves" };
        let axes = shape.axes.iter().map(|axis| axis.0.iter().map(|digit| digit.extent).join("·")).join("|");
        let description = format!(
            "contract {rows}x{columns}x{depth} {by}={down}x{across} modes={axes} stages={} occupancy={} slices={slices} repeats={}{}",
            shape.stages,
            shape.occupancy,
            shape.repeats,
            if shape.staged { " staged" } else { "" }
        );
        self.in_slices(task, slices, Binary::Add, |task| {
            let contraction = Contraction::plan(task.nest.clone(), shape, self.info.target).ok()?;
            Some(task.by(Method::Contraction(contraction.into()), description, cycles))
        })
    }
}
