//! Gives each solution of one GPU an index, a kernel and a file. Nothing is compiled yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use tensile_codegen::{Gemm, nearest};
use tensile_config::logic::{DEFAULT_METRIC, Logic};
use tensile_core::abi::Helper;
use tensile_core::{F16Alt, Gpu, Solution, Target};
use tensile_select::catalogue::Record;

use crate::source::{File, Serving};
use crate::{Error, GpuReport, Lineage, Result, Substitution};

/// Everything that one GPU's part of a library holds.
pub(crate) struct Plan {
    pub gpu: &'static Gpu,
    pub parts: Vec<Part>,
    /// By name, which is how the host library asks for them.
    pub helpers: BTreeMap<String, Helper>,
    pub report: GpuReport,
}

/// One logic file, as it serves the GPU.
pub(crate) struct Part {
    pub file: Arc<File>,
    pub is_fallback: bool,
    /// The variant of the GPU that it is reserved for.
    pub cu_count: Option<u32>,
    pub is_apu: Option<bool>,
    /// What its catalogue and code object are called in the lazy layout. Several parts may share them.
    pub stem: String,
    first_index: u32,
    /// By position in the logic; `None` where a solution was left out.
    built: Vec<Option<Built>>,
}

struct Built {
    solution: Solution,
    kernel: Arc<Gemm>,
}

/// A solution's kernel, with the reason if it is not the one asked for.
type Resolved = (Option<(Solution, Gemm)>, Option<String>);

impl Plan {
    /// Solutions are numbered from `first_index` if there is one, and otherwise as AMD numbers a GPU's own catalogue.
    pub fn new(gpu: &'static Gpu, serving: Serving, first_index: Option<u32>) -> Result<Self> {
        let report = GpuReport { gpu, lineage: serving.lineage, solutions: 0, kernels: 0, substitutions: vec![] };
        let mut plan = Self { gpu, parts: Vec::new(), helpers: BTreeMap::new(), report };
        let mut kernels = BTreeMap::new();
        let mut next_index = first_index.unwrap_or(0);
        for (is_fallback, files) in [(true, serving.fallback), (false, serving.tuned)] {
            if !is_fallback && first_index.is_none() {
                next_index = next_index.max(index_base(gpu));
            }
            for file in files {
                let is_own = !is_fallback && serving.lineage == Lineage::Own;
                let built = plan.resolve_file(&file, is_own, &mut kernels)?;
                let variant = is_own.then_some(&file.logic.architecture);
                let (cu_count, is_apu) = variant.map_or((None, None), |it| (it.cu_count, it.is_apu));
                let stem = String::new();
                let part = Part { file, is_fallback, cu_count, is_apu, stem, first_index: next_index, built };
                next_index += part.built.len() as u32;
                plan.report.solutions += part.kernels().count();
                if part.kernels().next().is_some() {
                    plan.parts.push(Part { stem: part.lazy_stem(gpu), ..part });
                }
            }
        }
        plan.report.kernels = kernels.len();
        Ok(plan)
    }

    fn resolve_file(
        &mut self,
        file: &File,
        is_own: bool,
        kernels: &mut BTreeMap<String, Arc<Gemm>>,
    ) -> Result<Vec<Option<Built>>> {
        let target = Target::from(self.gpu);
        let resolved: Vec<_> = file.logic.solutions.par_iter().map(|entry| resolve(&entry.solution, target)).collect();
        let mut all = Vec::with_capacity(resolved.len());
        for (position, (mut built, mut reason)) in resolved.into_iter().enumerate() {
            if let Some((solution, kernel)) = &built
                && let Err(name) = self.claim_helpers(solution, kernel)
            {
                built = resolve(&Solution { split: None, ..solution.clone() }, target).0;
                reason = Some(format!("its split needs a helper kernel whose name, {name}, one of other types has"));
            }
            if let Some(reason) = reason {
                let file = file.name.clone();
                if is_own && built.is_none() {
                    return Err(Error::Unbuildable { file, position, gpu: self.gpu.name, reason });
                }
                let built = built.as_ref().map(|(solution, _)| solution.clone());
                self.report.substitutions.push(Substitution { file, position, reason, built });
            }
            all.push(built.map(|(solution, kernel)| {
                let shared = kernels.entry(kernel.name().to_owned()).or_insert_with(|| Arc::new(kernel));
                Built { solution, kernel: shared.clone() }
            }));
        }
        Ok(all)
    }

    /// Adds a solution's helpers, unless a different one has one of their names: AMD's names omit the compute type.
    fn claim_helpers(&mut self, solution: &Solution, kernel: &Gemm) -> Result<(), String> {
        let helpers = record(0, solution, kernel).helpers().into_iter().map(|helper| (helper.name(), helper));
        let helpers: Vec<_> = helpers.collect();
        match helpers.iter().find(|(name, helper)| self.helpers.get(name).is_some_and(|other| other != helper)) {
            Some((name, _)) => return Err(name.clone()),
            None => self.helpers.extend(helpers),
        }
        Ok(())
    }
}

fn resolve(solution: &Solution, target: Target) -> Resolved {
    match Gemm::resolve(solution, target) {
        Ok(kernel) => (Some((solution.clone(), kernel)), None),
        Err(rejection) => {
            let substitute =
                nearest(solution, target).and_then(|other| Some((Gemm::resolve(&other, target).ok()?, other)));
            (substitute.map(|(kernel, other)| (other, kernel)), Some(rejection.to_string()))
        }
    }
}

fn record(index: u32, solution: &Solution, kernel: &Gemm) -> Record {
    Record::new(index, kernel.name(), solution, &kernel.interface(solution))
}

/// AMD's first index for a GPU's own solutions: the digits of its name, read as hexadecimal, times 2^18.
fn index_base(gpu: &Gpu) -> u32 {
    let from_first_digit = gpu.name.trim_start_matches(|c: char| !c.is_ascii_digit());
    from_first_digit.chars().map_while(|digit| digit.to_digit(16)).fold(0, |number, digit| number * 16 + digit) << 18
}

impl Part {
    pub fn logic(&self) -> &Logic {
        &self.file.logic
    }

    /// The index of the solution at a position of the logic, unless it was left out.
    pub fn index(&self, position: u32) -> Option<u32> {
        self.built.get(position as usize)?.as_ref().map(|_| self.first_index + position)
    }

    /// Each solution's kernel.
    pub fn kernels(&self) -> impl Iterator<Item = &Gemm> {
        self.built.iter().flatten().map(|built| &*built.kernel)
    }

    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.built.iter().zip(0..).filter_map(|(built, position)| {
            let Built { solution, kernel } = built.as_ref()?;
            Some(Record { logic_index: position as i32, ..record(self.first_index + position, solution, kernel) })
        })
    }

    /// AMD's name, except that a fallback's also names the GPU, so that libraries for different GPUs share no file.
    fn lazy_stem(&self, gpu: &Gpu) -> String {
        let Logic { problem, metric, .. } = self.logic();
        let when = |condition: bool, word: &str| condition.then(|| word.to_owned());
        let words = [
            Some(format!("TensileLibrary_Type_{}{}", problem.a.letter(), problem.dest.letter())),
            when(problem.high_precision_accumulate(), "HPA"),
            when(problem.f16_alt == F16Alt::Round, "Fp16AltRnz"),
            when(problem.f16_alt != F16Alt::Off, "Fp16Alt"),
            when(metric != DEFAULT_METRIC, metric),
            Some(problem.operation()),
            self.cu_count.map(|count| format!("CU{count}")),
            self.is_apu.map(|is_apu| if is_apu { "APU" } else { "XPU" }.to_owned()),
            when(self.is_fallback, "fallback"),
            Some(gpu.name.to_owned()),
        ];
        itertools::join(words.into_iter().flatten(), "_")
    }
}
