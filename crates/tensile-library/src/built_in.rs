//! The logic that needs no folder: what we have tuned, and an estimate for everything else.
//!
//! The estimate is derived when it is needed, from the generator's own proposals and the cost model's first guess, so
//! it covers a new GPU as soon as the generator does.

use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use tensile_codegen::{Gemm, search_space};
use tensile_config::logic::{Entry, FALLBACK, Logic, Row};
use tensile_core::{
    Activation, Batching, CostModel, DataType, Family, Fusion, Gpu, Problem, ProblemType, Solution, Target, Transpose,
};

use crate::source::{File, lender};
use crate::{Options, Result};

/// The files of `dist/logic`, by their path there, which starts with the GPU's name.
const SHIPPED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/shipped_logic.rs"));

/// Beside the generator's first choice, a fallback has these tiles for problems too small to fill a GPU with that.
const SMALL_TILES: [[u32; 2]; 2] = [[64, 64], [32, 32]];

/// The m and n of a fallback's rows.
const SIDES: [u64; 7] = [32, 128, 256, 512, 1024, 2048, 4096];

/// A GPU's files, each with the problem type that it is named for.
fn files_of(gpu: &'static Gpu) -> impl Iterator<Item = (ProblemType, &'static str)> {
    problem_types(gpu.family).filter_map(|problem| {
        let name = format!("{0}/{0}_{1}.yaml", gpu.name, problem.name());
        SHIPPED.iter().find(|(path, _)| *path == name).map(|&(_, text)| (problem, text))
    })
}

/// The solutions that were tuned on `target` itself, for `problem` or a type that takes the same time.
pub fn tuned(problem: ProblemType, target: Target) -> Result<Vec<Entry>> {
    let logic = nearest(files_of(target.gpu), &problem).map(Logic::parse).transpose()?;
    Ok(logic.map_or(vec![], |logic| retyped(&logic, problem, target).solutions))
}

fn form(ty: &ProblemType) -> ([bool; 2], u32, Batching, Fusion) {
    (ty.k_contiguous(), ty.dest.bytes(), ty.batching, ty.fusion)
}

/// The logic whose kernels are most like those of `problem`, among those that take the same time. Only 8-bit inputs
/// can borrow from another layout, as their kernels see every layout as TN.
fn nearest<T>(tuned: impl Iterator<Item = (ProblemType, T)>, problem: &ProblemType) -> Option<T> {
    let kind = |ty: &ProblemType| (ty.a.bytes(), ty.a.is_integer(), ty.compute, ty.xf32);
    let is_turned = |ty: &ProblemType| ty.k_contiguous() != problem.k_contiguous();
    let alike = tuned.filter(|(ty, _)| kind(ty) == kind(problem) && (!is_turned(ty) || problem.a.bytes() == 1));
    alike.min_by_key(|(ty, _)| (is_turned(ty), form(ty) != form(problem), ty.fusion)).map(|(_, logic)| logic)
}

/// The tuned logic that serves any of `targets`, with what other problem types can borrow from it.
pub(crate) fn shipped(targets: &[Target], options: &Options) -> Result<Vec<File>> {
    let has_logic = |gpu| SHIPPED.iter().any(|(path, _)| path.split('/').next() == Some(gpu));
    let lenders = targets.iter().filter_map(|target| lender(target.gpu, has_logic));
    let mut files = Vec::new();
    for gpu in lenders.unique() {
        let tuned: Vec<Logic> = files_of(gpu).map(|(_, text)| Logic::parse(text)).try_collect()?;
        let borrowed = borrow_for_other_types(&tuned, gpu.into(), options);
        let file = |logic: Logic| File { name: format!("built-in {}", logic.file_name()), logic };
        files.extend(tuned.into_iter().chain(borrowed).map(file));
    }
    Ok(files)
}

/// Logic for the wanted problem types that `tuned` lacks, from types that take the same time, such as f16 for bf16.
///
/// Each borrower costs as many kernels as its lender, so the less usual ones come only where [`Options::only`] asks.
fn borrow_for_other_types(tuned: &[Logic], target: Target, options: &Options) -> Vec<Logic> {
    let lacking = wanted_types(target, options).filter(|ty| tuned.iter().all(|logic| logic.problem != *ty));
    let borrow = |problem: ProblemType| {
        let lender = nearest(tuned.iter().map(|logic| (logic.problem, logic)), &problem)?;
        let is_wanted = form(&lender.problem) == form(&problem) || !options.only.is_empty();
        is_wanted.then(|| retyped(lender, problem, target)).filter(|logic| !logic.solutions.is_empty())
    };
    lacking.collect_vec().into_par_iter().filter_map(borrow).collect()
}

/// `logic` for another problem type, without the solutions that cannot be built for that.
fn retyped(logic: &Logic, problem: ProblemType, target: Target) -> Logic {
    let mut solutions = Vec::new();
    let keep = |entry: &Entry| {
        let solution = Solution { problem, ..entry.solution.clone() };
        Gemm::resolve(&solution, target).ok()?;
        solutions.push(Entry { cost: entry.cost, ..solution.into() });
        Some(solutions.len() as u32 - 1)
    };
    let positions = logic.solutions.iter().map(keep).collect_vec();
    let row = |row: &Row| Some(Row { solution: positions[row.solution as usize]?, estimated: true, ..*row });
    Logic {
        solutions,
        rows: logic.rows.iter().filter_map(row).collect(),
        ..Logic::new(logic.architecture.clone(), problem)
    }
}

/// Untuned logic for the problem types that a BLAS can ask of `target`, as far as `options` include them.
pub fn fallback(target: Target, options: &Options) -> Vec<Logic> {
    wanted_types(target, options).collect_vec().into_par_iter().filter_map(|ty| estimate(ty, target)).collect()
}

/// Fused epilogues would multiply the number of types by twelve, so they come only where [`Options::only`] asks.
fn wanted_types(target: Target, options: &Options) -> impl Iterator<Item = ProblemType> {
    let fusions = iproduct!([false, true], [false, true], [Activation::None, Activation::Relu, Activation::Gelu]);
    let fusions = fusions.map(|(bias, scales, activation)| Fusion { bias, scales, activation });
    let fusions = fusions.filter(|&fusion| fusion == Fusion::default() || !options.only.is_empty());
    let problems = iproduct!(problem_types(target.family()), fusions).map(|(ty, fusion)| ProblemType { fusion, ..ty });
    problems.filter(|problem| options.includes(problem))
}

/// Untuned logic for one problem type, if the generator can build it.
pub fn estimate(problem: ProblemType, target: Target) -> Option<Logic> {
    let space = search_space(&problem, target);
    let first = space.first()?;
    let small = SMALL_TILES.iter().filter_map(|&tile| {
        space.iter().find(|it| it.structure.tile == tile && it.split.is_none() && it.assumptions == first.assumptions)
    });
    let solutions = [first].into_iter().chain(small).unique_by(|solution| solution.structure.tile).collect_vec();
    let models = solutions.iter().map(|solution| CostModel::guess(solution)).collect_vec();
    let rows = iproduct!(SIDES, SIDES).map(|(m, n)| {
        let size = Problem::packed(problem, m, n, 1024, 1);
        let times = models.iter().map(|model| model.predict(&size, target.gpu.compute_units));
        let (microseconds, solution) = times.zip(0..).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a first");
        let gflops = (size.flops() / f64::from(microseconds) / 1e3).round();
        Row { size: [m, n, 1, size.k], leading: None, solution, gflops, estimated: true }
    });
    let rows = rows.collect();
    let entry = |(solution, model): (_, CostModel)| Entry { cost: Some(model), ..Entry::from(Clone::clone(solution)) };
    let solutions = solutions.into_iter().zip(models).map(entry).collect();
    Some(Logic { solutions, rows, ..Logic::new(FALLBACK.into(), problem) })
}

fn problem_types(family: Family) -> impl Iterator<Item = ProblemType> {
    use DataType::*;
    let plain = |input| ProblemType::gemm(input, Transpose::N, Transpose::N);
    let mut types = [F32, F64, C32, C64, F16, Bf16, I8, I8x4].map(plain).to_vec();
    types.extend([F16, Bf16].map(|input| ProblemType { dest: F32, ..plain(input) }));
    types.push(ProblemType { compute: F16, ..plain(F16) });
    if matches!(family, Family::Cdna3 | Family::Cdna4 | Family::Rdna4) {
        for (a, b) in iproduct!([F8, Bf8], [F8, Bf8]) {
            let narrow = if a == b { a } else { Bf8 };
            types.extend([F32, F16, narrow].map(|dest| ProblemType { b, dest, ..plain(a) }));
            types.push(ProblemType { b, dest: narrow, stochastic_rounding: true, ..plain(a) });
        }
    }
    if family == Family::Hopper {
        let fp8 = iproduct!([F8, Bf8], [F8, Bf8], [Bf16, F16, F32]);
        types.extend(fp8.map(|(a, b, dest)| ProblemType { b, dest, ..plain(a) }));
    }
    types.extend(matches!(family, Family::Cdna3 | Family::Ampere | Family::Hopper).then(|| plain(Xf32)));
    types.into_iter().flat_map(|ty| {
        let forms = &[Transpose::N, Transpose::T, Transpose::C][..if ty.a.is_complex() { 3 } else { 2 }];
        let batchings = &[Batching::Strided, Batching::PointerArray][..if ty.a.is_fp8() { 1 } else { 2 }];
        iproduct!(forms, forms, batchings).map(move |(&trans_a, &trans_b, &batching)| ProblemType {
            trans_a,
            trans_b,
            batching,
            ..ty
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_borrows_from_one_that_takes_the_same_time() {
        let target = "sm_90".parse().unwrap();
        let mut tuned = estimate(ProblemType::gemm(DataType::F16, Transpose::T, Transpose::N), target).unwrap();
        tuned.rows.iter_mut().for_each(|row| row.estimated = false);
        let borrowed = |only: &[&str]| {
            let options = Options { only: only.iter().map(|&it| it.into()).collect(), ..Options::default() };
            borrow_for_other_types(std::slice::from_ref(&tuned), target, &options)
        };
        let names = |all: Vec<Logic>| all.iter().map(|logic| logic.problem.name()).collect_vec();
        assert_eq!(names(borrowed(&[])), ["Cijk_Alik_Bljk_BBS_BH"]);
        assert_eq!(names(borrowed(&["HSS_BH_Bias_Gelu"])), ["Cijk_Alik_Bljk_HSS_BH_Bias_Gelu"]);
        let [bf16] = &borrowed(&[])[..] else { panic!() };
        assert!(bf16.rows.len() == tuned.rows.len() && bf16.rows.iter().all(|row| row.estimated));
        assert!(bf16.solutions.iter().all(|entry| entry.solution.problem == bf16.problem && entry.cost.is_some()));
    }

    #[test]
    fn shipped_logic_is_named_for_its_gpu_and_type_and_builds_as_written() {
        for (path, text) in SHIPPED {
            let logic = Logic::parse(text).unwrap_or_else(|error| panic!("{path}: {error}"));
            let target: Target = logic.architecture.name.parse().unwrap();
            assert!(files_of(target.gpu).contains(&(logic.problem, text)), "{path} is not found by its name");
            for entry in &logic.solutions {
                assert_eq!(Gemm::resolve(&entry.solution, target).err(), None, "{path}");
            }
        }
    }
}
