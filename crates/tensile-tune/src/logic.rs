//! Winners as a logic file.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use tensile_codegen::Gemm;
use tensile_config::logic::{Entry, Logic, Row};
use tensile_core::{Operand, Problem, Solution, Target, Vendor};

use crate::fit::{cost_models, in_any_layout};
use crate::standings::cover;
use crate::{Models, Ranking, Result, Setup, Standings, gflops};

/// How near to the best the all-rounders come on every size.
const ALL_ROUND_LOSS: f32 = 0.15;

/// The logic of each problem type that has a winner.
pub fn logic(all: &[Standings<'_>], setup: &Setup) -> Result<Vec<Logic>> {
    let target = setup.target()?;
    // rocBLAS, which reads AMD logic, has no use for a model, nor for a solution without a row.
    let is_modelled = target.vendor() == Vendor::Nvidia;
    let all_rounders = if is_modelled { all_rounders(all) } else { Vec::new() };
    let won = all.iter().filter(|standings| !standings.winners().is_empty()).collect_vec();
    let solutions = won.iter().map(|standings| standings.solutions(&all_rounders, target)).collect_vec();
    let models = if is_modelled {
        cost_models(solutions.iter().flatten().collect(), all, setup.compute_units)
    } else {
        Models::default()
    };
    Ok(won.iter().zip(&solutions).map(|(it, solutions)| it.logic(solutions, setup, target, &models)).collect())
}

/// A few winners that between them do well on the sizes of every layout. One layout's sizes leave out kinds of problem
/// that another's have, and a kernel is as good at those in any layout.
fn all_rounders(all: &[Standings<'_>]) -> Vec<Solution> {
    let winners: FxHashSet<_> = all.iter().flat_map(Standings::winners).map(|it| in_any_layout(&it.solution)).collect();
    let rankings = all.iter().flat_map(|standings| &standings.rankings).collect_vec();
    cover(&rankings, ALL_ROUND_LOSS, |solution| winners.get(&in_any_layout(solution))).into_iter().cloned().collect()
}

impl Standings<'_> {
    /// Its winners, and then those of `all_rounders` that can be built for its layout.
    fn solutions(&self, all_rounders: &[Solution], target: Target) -> Vec<Solution> {
        let borrowed = all_rounders.iter().filter_map(|it| {
            let own = Solution { problem: self.problem, ..it.clone() };
            (in_any_layout(&own) == *it && Gemm::resolve(&own, target).is_ok()).then_some(own)
        });
        self.winners().into_iter().map(|winner| winner.solution.clone()).chain(borrowed).unique().collect()
    }

    fn logic(&self, solutions: &[Solution], setup: &Setup, target: Target, models: &Models<'_>) -> Logic {
        let mut logic = Logic::new(target.gpu.name.into(), self.problem);
        // A config's names are for the GPU that it was written for, which need not be the one that ran.
        if self.naming.architecture.as_deref().is_none_or(|name| name == target.gpu.name) {
            logic.schedule = self.naming.schedule.clone().unwrap_or(logic.schedule);
            logic.device_names.clone_from(&self.naming.devices);
        }
        if logic.device_names.is_empty() {
            logic.device_names.push(setup.device.clone());
        }

        let entry = |solution: &Solution| Entry { cost: models.get(solution).copied(), ..solution.clone().into() };
        logic.solutions = solutions.iter().map(entry).collect();

        let positions: FxHashMap<_, _> = solutions.iter().zip(0..).collect();
        let row = |Ranking { case, entries, .. }: &Ranking| {
            let (winner, problem) = (entries.first()?, &case.problem);
            let Problem { m, n, batch, k, tensors, .. } = *problem;
            let leading = [Operand::D, Operand::C, Operand::A, Operand::B].map(|operand| tensors[operand].strides[1]);
            Some(Row {
                size: [m, n, batch, k],
                leading: Some(leading.map(|ld| ld.try_into().unwrap_or(u32::MAX))),
                solution: positions[&winner.candidate.solution],
                gflops: (f64::from(gflops(problem, winner.time)) * 1e3).round() / 1e3,
                estimated: setup.estimated,
            })
        };
        logic.rows = self.rankings.iter().filter_map(row).collect();
        logic
    }
}
