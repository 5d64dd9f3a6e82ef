//! Deep sums through `rocblas-bench`. The quick tests stop short of long main loops and of split-K.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, ensure};
use itertools::{Itertools, iproduct};
use tensile_core::{
    Batching, DataType, Problem, ProblemType, Target,
    Transpose::{N, T},
};
use tensile_select::{Library, Request, catalogue::Record};

use super::{
    record::type_name,
    rocblas::{Rocblas, complained, launched},
    types::{Coverage, FLAGS, Kind, Mode, label},
};

/// m, n, k and the batch count: several tiles with a tail, then two shapes that logic may split along k.
const DEEP: [[u64; 4]; 3] = [[200, 136, 523, 1], [64, 64, 4096, 1], [33, 17, 30_001, 1]];
/// The same for a solution that splits: ragged if it takes that, or else round.
const SPLIT: [[u64; 4]; 2] = [[71, 37, 2051, 2], [64, 64, 4096, 1]];
/// What rocBLAS has on offer from the start.
const WORKSPACE_BYTES: u64 = 32 << 20;

pub struct Run {
    kind: Kind,
    problem: Problem,
    /// The index and kernel of a solution that splits k, which rocBLAS is told to use.
    split: Option<(u32, String)>,
}

/// For each kind, the deep sizes, and one solution for each form of split and of batching that the library has.
pub fn problems(rocblas: &Rocblas, target: Target, kinds: &[Kind], random: &mut fastrand::Rng) -> Result<Vec<Run>> {
    let library = Library::open(&rocblas.library, target.into())?;
    let mut runs = Vec::new();
    for &kind in kinds {
        let pose = |[trans_a, trans_b]: [_; 2], batching, [m, n, k, batch]: [u64; 4]| {
            let ty = ProblemType { trans_a, trans_b, batching, ..kind.problem_type() };
            Problem { alpha: 2.0.into(), beta: 3.0.into(), c_is_d: true, ..Problem::packed(ty, m, n, k, batch) }
        };
        // rocBLAS's logic has no stochastic rounding for other sizes.
        let multiple = if kind.1 == Mode::Stochastic { 4 } else { 1 };
        for [m, n, k, batch] in DEEP {
            let [m, n, k] = [m, n, k].map(|size| size.next_multiple_of(multiple));
            let problem =
                pose([(); 2].map(|()| if random.bool() { N } else { T }), Batching::Strided, [m, n, k, batch]);
            runs.push(Run { kind, problem, split: None });
        }

        let own_label = Some(kind.label());
        let splits = |record: &Record| record.mapping.slices > 1 && label(&record.name) == own_label;
        let (mut forms, mut has_split) = (BTreeMap::<_, Vec<_>>::new(), false);
        for (a, b, batching) in iproduct!([N, T], [N, T], [Batching::Strided, Batching::PointerArray]) {
            let problems = SPLIT.map(|size| pose([a, b], batching, size));
            for record in library.of_type(&problems[0].ty)?.iter().map(|choice| choice.record).filter(|it| splits(it)) {
                let takes = |&problem: &Problem| {
                    let request = Request { atomics_allowed: true, ..Request::new(problem) };
                    record.refusal(&request.with_workspace(WORKSPACE_BYTES), library.hardware()).is_none()
                };
                has_split = true;
                if let Some(problem) = problems.into_iter().find(takes) {
                    let run = Run { kind, problem, split: Some((record.index, record.name.clone())) };
                    forms.entry((record.mapping.accumulation, batching)).or_default().push(run);
                }
            }
        }
        ensure!(!has_split || !forms.is_empty(), "no solution that splits k takes our sizes in {}", kind.label());
        runs.extend(forms.into_values().filter_map(|runs| random.choice(runs)));
    }
    random.shuffle(&mut runs);
    Ok(runs)
}

/// Prints the outcome, and tells whether all were right.
pub fn run(rocblas: &Rocblas, gpu: &str, runs: &[Run], out: &Path, coverage: &mut Coverage) -> Result<bool> {
    let mut wrong = 0;
    for (index, run) in runs.iter().enumerate() {
        let (args, log) = (run.args(), out.join(format!("{gpu}-deep-{index}.log")));
        let (exited_well, text) =
            rocblas.run("librocblas4-bench/rocblas-bench", gpu, &args.split(' ').collect_vec(), &log)?;
        let (kernels, own_label) = (launched(&text).0, run.kind.label());
        let ran = match &run.split {
            // A helper comes before or after the slices.
            Some((_, name)) => kernels.contains(&**name) && kernels.len() > 1,
            None => kernels.iter().any(|name| label(name).as_ref() == Some(&own_label)),
        };
        // It exits with 0 even if the result is wrong.
        let error = norm_error(&text);
        if exited_well && ran && !complained(&text) && error.is_some_and(|error| error <= tolerance(run.kind)) {
            let counts = coverage.of(&own_label);
            *if run.split.is_some() { &mut counts.split } else { &mut counts.deep } += 1;
        } else {
            println!("{gpu} rocblas-bench {args}: error {error:?}, kernels {kernels:?} (see {})", log.display());
            wrong += 1;
        }
    }
    let split = runs.iter().filter(|run| run.split.is_some()).count();
    println!("{gpu} rocblas-bench: {} deep and {split} split problems, {wrong} wrong", runs.len() - split);
    Ok(wrong == 0)
}

impl Run {
    fn args(&self) -> String {
        let Problem { ty, m, n, k, batch, alpha, beta, tensors, .. } = self.problem;
        let [a, b, dest, sum] = self.kind.0.map(type_name);
        let batched = if ty.batching == Batching::Strided { "strided_batched" } else { "batched" };
        let function = if self.kind.is_fp8() { "ex3 --composite_compute_type f32" } else { "ex" };
        let flags = FLAGS.iter().find(|row| row.0 == self.kind.1).map_or(0, |row| row.1);
        let strides = "abcd"
            .chars()
            .zip(tensors)
            .map(|(name, tensor)| format!("--ld{name} {} --stride_{name} {}", tensor.strides[1], tensor.strides[2]));
        // rocBLAS counts solutions from 1.
        let (algo, solution) = self.split.as_ref().map_or((0, 0), |(index, _)| (1, index + 1));
        format!(
            "-f gemm_{batched}_{function} --compute_type {sum} --a_type {a} --b_type {b} --c_type {dest} --d_type {dest} \
             --transposeA {:?} --transposeB {:?} -m {m} -n {n} -k {k} --batch_count {batch} {} --alpha {} --beta {} \
             --flags {flags} --math_mode {} --algo {algo} --solution_index {solution} \
             --initialization rand_int --verify 1 --iters 1 --cold_iters 0",
            ty.trans_a,
            ty.trans_b,
            strides.format(" "),
            alpha.re,
            beta.re,
            u8::from(ty.xf32),
        )
    }
}

/// The relative error that a kind allows on small integers.
fn tolerance(kind: Kind) -> f64 {
    use DataType::*;
    match kind {
        // The reference draws other random bits. This is half of the largest relative step.
        Kind([.., F8, _], Mode::Stochastic) => 1.0 / 16.0,
        Kind(_, Mode::Stochastic) => 1.0 / 8.0,
        Kind([.., F16], _) => 3e-2,
        Kind([.., F16, _], _) => 1e-3,
        Kind([.., Bf16, _], _) => 1e-2,
        _ => 0.0,
    }
}

/// The larger of the errors with alpha and beta on the host and on the device.
fn norm_error(output: &str) -> Option<f64> {
    let (names, values) = output.lines().tuple_windows().find(|(names, _)| names.contains("norm_error_1"))?;
    let errors = names.split(',').zip(values.split(',')).filter(|(name, _)| name.starts_with("norm_error"));
    errors.map(|(_, value)| value.trim().parse().unwrap_or(f64::NAN).abs()).max_by(f64::total_cmp)
}
