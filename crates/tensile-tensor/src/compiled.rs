//! From an operation to code objects and launches, as plain data that the cache or a library can hold.

use std::{collections::BTreeMap, sync::Mutex};

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tensile_codegen::{Gemm, Kernel, helper, print};
use tensile_compile::Compiler;
use tensile_core::{Problem, Solution, Target, launch::Geometry};
use tensile_device::Info;
use tensile_select::catalogue::Record;

use crate::{
    Error, Operation, Options, Result, lower,
    program::{Factor, Location},
    recipe::{Kitchen, Method, Recipe, Step},
};

#[derive(Clone, Serialize, Deserialize)]
pub enum Call {
    /// A kernel that was made for this problem.
    Tensor { name: String, groups: u32, threads: u32, shared_bytes: u32, overlap: bool },
    /// A GEMM with its helpers, whose own workspace starts `scratch` bytes into ours.
    Gemm {
        /// Its [`Record`]. A later generator may make another kernel of the same solution, but launches this one alike.
        #[serde(with = "serde_bytes")]
        record: Vec<u8>,
        problem: Box<Problem>,
        scratch: u64,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CompiledStep {
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    pub call: Call,
    pub places: [Location; 4],
    pub factors: [Factor; 3],
}

/// A plan's kernels and launches, for one target but on no device.
#[derive(Clone, Serialize, Deserialize)]
pub struct Compiled {
    pub(crate) steps: Vec<CompiledStep>,
    /// What runs in their place if alpha is zero.
    pub(crate) unweighted: Option<Vec<CompiledStep>>,
    pub(crate) workspace_bytes: u64,
    pub(crate) description: String,
}

/// The kernel of a GEMM solution, and how to launch it.
pub fn gemm_record(solution: &Solution, target: Target) -> Result<(Gemm, Record)> {
    let gemm = Gemm::resolve(solution, target).map_err(|rejection| Error::Unsupported(rejection.to_string()))?;
    let record = Record::new(0, gemm.name(), solution, &gemm.interface(solution));
    Ok((gemm, record))
}

fn compiler(target: Target, options: &Options) -> Result<Compiler> {
    let options = tensile_compile::Options { cache: options.cache.clone(), ..Default::default() };
    Ok(Compiler::at_run_time(target, &options)?)
}

impl Compiled {
    /// All that [`Choice::Measure`](crate::Choice::Measure) would choose from, the model's favourite first.
    pub fn candidates(info: &Info, operation: &Operation, options: &Options) -> Result<Vec<Self>> {
        Self::generate(info, operation, options, |kernels| {
            // Apart, a GEMM's helpers are compiled once for all plans.
            let sources = kernels.chunks(1).map(|kernel| print(kernel, info.target)).collect_vec();
            Ok(compiler(info.target, options)?.compile_all(&sources)?)
        })
    }

    /// The [candidates](Self::candidates) of many operations, with one code object that all share. Starting a compiler
    /// takes longer than a small kernel does. The cache is that of the first options.
    pub fn together(info: &Info, requests: &[(&Operation, Options)]) -> Result<Vec<Vec<Self>>> {
        let Some((_, first)) = requests.first() else { return Ok(vec![]) };
        let distinct = Mutex::new(BTreeMap::new());
        let note = |kernels: Vec<Kernel>| {
            distinct.lock().expect("no holder panics").extend(kernels.into_iter().map(|it| (it.name.clone(), it)));
            Ok(vec![])
        };
        let generate = |(operation, options): &(&Operation, Options)| Self::generate(info, operation, options, note);
        let mut all: Vec<_> = requests.iter().map(generate).try_collect()?;
        let kernels = distinct.into_inner().expect("no holder panics").into_values().collect_vec();
        let code = compiler(info.target, first)?.compile(&print(&kernels, info.target))?;
        for Self { steps, unweighted, .. } in all.iter_mut().flatten() {
            steps.iter_mut().chain(unweighted.iter_mut().flatten()).for_each(|step| step.code = code.clone());
        }
        Ok(all)
    }

    fn generate(
        info: &Info,
        operation: &Operation,
        options: &Options,
        compile: impl Fn(Vec<Kernel>) -> Result<Vec<u8>> + Sync,
    ) -> Result<Vec<Self>> {
        let recipes = options.recipes(info, operation)?;
        let unweighted = lower::unweighted(&Kitchen::new(info, 1, 0), operation)?;
        let step = |&Step { ref method, places, factors, .. }: &Step| {
            let (call, kernels) = Call::new(method, info.target)?;
            Ok(CompiledStep { code: compile(kernels)?, call, places, factors })
        };
        let steps = |recipe: &Recipe| recipe.steps.par_iter().map(step).collect::<Result<Vec<_>>>();
        let mut all: Vec<_> =
            recipes.par_iter().chain(&unweighted).with_max_len(1).map(steps).collect::<Result<_>>()?;
        let unweighted = all.split_off(recipes.len()).pop();
        let whole = |(recipe, steps): (&Recipe, _)| Self {
            steps,
            unweighted: unweighted.clone(),
            workspace_bytes: recipe.workspace_bytes,
            description: recipe.to_string(),
        };
        Ok(recipes.iter().zip(all).map(whole).collect())
    }
}

impl Call {
    /// How to launch a method, and its kernels.
    fn new(method: &Method, target: Target) -> Result<(Self, Vec<Kernel>)> {
        let made_to_measure = |kernel: Kernel, geometry| {
            let Geometry { groups: [groups, ..], threads, shared_bytes, overlap, .. } = geometry;
            (Self::Tensor { name: kernel.name.clone(), groups, threads, shared_bytes, overlap }, vec![kernel])
        };
        Ok(match method {
            Method::Sweep(sweep) => made_to_measure(sweep.build(), sweep.geometry),
            Method::Contraction(contraction) => made_to_measure(contraction.build(), contraction.geometry),
            Method::Gemm { solution, problem, scratch } => {
                let (gemm, record) = gemm_record(solution, target)?;
                let helpers = record.helpers().into_iter().map(|it| helper(&it, target));
                let call = Self::Gemm { record: record.to_bytes(), problem: problem.clone(), scratch: *scratch };
                (call, [gemm.build()].into_iter().chain(helpers).collect())
            }
        })
    }
}
