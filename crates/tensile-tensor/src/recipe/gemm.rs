//! Hands a contraction that is a batched GEMM to the solutions that were tuned on this GPU, if there are any. Their
//! fitted cost models say how long they take.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex},
};

use itertools::Itertools;
use tensile_codegen::tensor::{Mode, Nest, Unary};
use tensile_core::{
    CostModel,
    Operand::{self, *},
    Placement, Problem, ProblemType, Solution, Target, Transpose,
};
use tensile_library::built_in;
use tensile_select::{Pointers, Request, catalogue::Record};

use super::{
    Kitchen, Method, Recipe, Task,
    contract::Part,
    machine::{self, Cycles, Machine},
};
use crate::{compiled::gemm_record, program::Factor};

/// Multiply-adds below which a kernel made to measure is as fast, and compiles sooner.
const LEAST_WORK: f64 = 2e6;

/// The GEMM that a nest is. One row or column mode more than a matrix has can serve as the batch.
fn as_gemm(nest: &Nest) -> Option<Problem> {
    let [rows, columns, depth, batches] =
        [Part::Rows, Part::Columns, Part::Depth, Part::Batches].map(|part| part.modes(nest, D));
    let ((&m, more_rows), (&n, more_columns)) = (rows.split_first()?, columns.split_first()?);
    let batch = [more_rows, more_columns, &batches].concat().into_iter().at_most_one().ok()?;
    let batch = batch.map_or(Mode { extent: 1, strides: [0; 4] }, |mode| nest.modes[mode]);
    let [m, n, k] = [m, n, depth.into_iter().exactly_one().ok()?].map(|mode| nest.modes[mode]);

    let place = |operand: Operand, fast: Mode, slow: Mode| {
        let [one, ld, step] = [fast, slow, batch].map(|mode| u64::try_from(mode.strides[operand]).ok());
        let (element, strides) = (nest.element(operand), [one?, ld?, step?]);
        let plain = strides[0] == 1 && strides[1] >= fast.extent.into() && element.op == Unary::Identity;
        plain.then_some(Placement { strides, offset: 0 })
    };
    let either = |operand, fast, slow| {
        place(operand, fast, slow)
            .map(|it| (it, Transpose::N))
            .or_else(|| Some((place(operand, slow, fast)?, Transpose::T)))
    };
    let ((a, trans_a), (b, trans_b), d) = (either(A, m, k)?, either(B, k, n)?, place(D, m, n)?);
    let dest = nest.element(D).ty;
    let c = nest.tensors[C].map_or(Some(d), |c| place(C, m, n).filter(|_| c.ty == dest))?;
    // The code that reads C would be half of what there is to compile.
    let ty = ProblemType {
        dest,
        use_beta: nest.tensors[C].is_some(),
        ..ProblemType::gemm(nest.element(A).ty, trans_a, trans_b)
    };
    let [m, n, k, batch] = [m, n, k, batch].map(|mode| mode.extent.into());
    Some(Problem {
        tensors: [a, b, c, d],
        beta: f64::from(u8::from(ty.use_beta)).into(),
        ..Problem::packed(ty, m, n, k, batch)
    })
}

/// Whether a nest is a GEMM as it stands, with no row or column mode as its batch.
pub(super) fn is_plain(nest: &Nest) -> bool {
    [Part::Rows, Part::Columns].iter().all(|part| part.modes(nest, D).len() == 1) && as_gemm(nest).is_some()
}

type Solutions = Arc<[(Solution, Record, CostModel)]>;

/// Reading the logic takes a while, so it is done once for each type.
fn solutions(ty: ProblemType, target: Target) -> Solutions {
    static KNOWN: LazyLock<Mutex<HashMap<(ProblemType, String), Solutions>>> = LazyLock::new(Mutex::default);
    let list = || {
        let tuned = built_in::tuned(ty, target).expect("the built-in logic is sound").into_iter();
        let recorded = tuned.filter_map(|it| Some((gemm_record(&it.solution, target).ok()?.1, it.cost?, it.solution)));
        recorded.map(|(record, model, solution)| (solution, record, model)).collect()
    };
    let mut known = KNOWN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    known.entry((ty, target.to_string())).or_insert_with(list).clone()
}

/// Tiles for each compute unit.
fn rounds(model: &CostModel, problem: &Problem, units: u32) -> f64 {
    let [rows, columns, _] = model.tile.map(u64::from);
    (problem.m.div_ceil(rows) * problem.n.div_ceil(columns) * problem.batch) as f64 / f64::from(units)
}

/// The factor by which a tuned model's time is off beside this planner's, most of all on shapes that tuning saw few of.
fn correction(model: &CostModel, problem: &Problem, units: u32) -> f64 {
    let streams_few = model.streams && rounds(model, problem, units) < 0.5 && problem.flops() < 2e9;
    let factors = [(problem.k < 64, 1.3), (streams_few, 1.2), (problem.ty.a.bytes() == 2, 0.95)];
    factors.into_iter().filter(|(applies, _)| *applies).map(|(_, factor)| factor).product()
}

/// The cycles in which the second-level cache can at best feed all the tiles. It bounds narrow tiles in large batches.
fn feeding_cycles(model: &CostModel, problem: &Problem, units: u32) -> f64 {
    let readers = |dim: usize, size: u64| size.div_ceil((model.tile[dim] * model.cluster[dim]).into()) as f64;
    let lines = problem.m as f64 * readers(1, problem.n) + problem.n as f64 * readers(0, problem.m);
    let bytes = lines * problem.k as f64 * problem.batch as f64 * f64::from(problem.ty.a.bytes());
    bytes / (1.1 * Machine::CACHE_RATE * f64::from(units))
}

impl Kitchen<'_> {
    pub(super) fn gemms(&self, task: &Task) -> Vec<Recipe> {
        let Some(problem) = as_gemm(&task.nest).filter(|it| it.flops() >= 2.0 * LEAST_WORK) else { return vec![] };
        let (hardware, solutions) = (tensile_runtime::hardware(self.info), solutions(problem.ty, self.info.target));
        // The worst addresses that the tensors may have need the most workspace.
        let worst = |it: Operand| (it as u64) << 32 | task.nest.tensors[it].map_or(0, |it| u64::from(it.alignment));
        let pointers = Pointers { tensors: Operand::ALL.map(worst), ..Pointers::default() };
        let (request, units) = (Request::new(problem).with_workspace(u64::MAX).at(&pointers), self.machine.units);
        let usable = solutions.iter().filter(|(_, record, _)| record.refusal(&request, &hardware).is_none());
        // Where tiles abound, splitting a short k cannot help, whatever a model makes of it.
        let splits_idly =
            |it: &CostModel| it.cluster[2] * it.slices > 1 && problem.k <= 256 && rounds(it, &problem, units) > 8.0;
        let usable = usable.filter(|(.., model)| !splits_idly(model));
        let usable = usable.map(|it @ (.., model)| (it, model.predict(&problem, units))).collect_vec();
        // A model is wary of times beyond those that it has seen. That ranks GEMMs, but is no reason to avoid them all.
        let Some(&((.., model), wary)) = usable.iter().min_by(|x, y| x.1.total_cmp(&y.1)) else { return vec![] };
        let expected = Cycles::PER_MICROSECOND * f64::from(model.total(&model.terms(&problem, units)));
        // On shapes unlike those, it may also promise more than the memory can deliver.
        let bytes = task.nest.operands().map(|operand| machine::bytes(&task.nest, operand)).sum();
        let least = 1.15 * self.machine.memory_cycles(bytes);
        let scale = correction(model, &problem, units) * expected.max(least) / f64::from(wary);

        self.best(usable.into_iter().map(|((solution, record, model), time)| {
            let issue = feeding_cycles(model, &problem, units).max(scale * f64::from(time));
            let (mut task, needed) = (task.clone(), record.workspace_bytes(&request, &hardware));
            let scratch = if needed > 0 { task.allocate(needed) } else { 0 };
            if !problem.ty.use_beta {
                (task.places[C], task.factors[2]) = (task.places[D], Factor::Zero);
            }
            let Problem { ty, m, n, k, batch, .. } = problem;
            let ([rows, columns], depth, tuning) = (solution.structure.tile, solution.structure.depth, solution.tuning);
            let description = format!(
                "gemm {rows}x{columns}x{depth} sizes={m}x{n}x{k}{}{}*{batch} cluster={} slices={}{}",
                ty.trans_a,
                ty.trans_b,
                tuning.cluster.unwrap_or([1; 3]).iter().format("x"),
                solution.split.map_or(1, |split| split.count),
                if tuning.stream_k { " streamed" } else { "" }
            );
            let method = Method::Gemm { solution: solution.clone().into(), problem: problem.into(), scratch };
            task.by(method, description, Cycles { issue, ..Cycles::default() })
        }))
    }
}
