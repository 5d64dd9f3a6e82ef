//! An existing logic file as a job, and the job's winners back in that file.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use tensile_config::benchmark::{Case, Globals, Method, Naming};
use tensile_config::logic::{FALLBACK, Logic, Row};
use tensile_core::{Operand, Problem};

use crate::merge::{Policy, Tally, drop_unused, merge};
use crate::plan::{Planner, distinct};
use crate::{Candidate, Error, Job, Result};

/// The sizes of the logic's rows.
pub fn cases(logic: &Logic, globals: &Globals) -> Vec<Case> {
    let case = |&Row { size: [m, n, batch, k], leading, .. }: &Row| {
        let mut problem = Problem::packed(logic.problem, m, n, k, batch);
        for (operand, ld) in
            [Operand::D, Operand::C, Operand::A, Operand::B].into_iter().zip(leading.into_iter().flatten())
        {
            problem.set_leading_dimension(operand, problem.tensors[operand].strides[1].max(ld.into()));
        }
        globals.dress(&mut problem);
        Case { problem, calls: 1 }
    };
    logic.rows.iter().map(case).collect()
}

/// The job that tries the logic's solutions on `cases`. `note` is told of those that cannot be built as they are.
pub fn job(logic: &Logic, cases: &[Case], method: Method, planner: &Planner, note: impl Fn(String)) -> Result<Job> {
    let (tuned_for, gpu) = (logic.architecture.name.as_str(), planner.target.gpu.name);
    if ![gpu, FALLBACK].contains(&tuned_for) {
        return Err(Error::Invalid(format!("the logic is for {tuned_for}, but the device is a {gpu}")));
    }
    let resolved = logic.solutions.iter().map(|entry| {
        Candidate::resolve(entry.solution.clone(), planner.target).map(|it| Candidate { cost: entry.cost, ..it })
    });
    let (candidates, rejections): (Vec<_>, Vec<_>) = resolved.partition_result();
    rejections
        .into_iter()
        .counts()
        .into_iter()
        .sorted()
        .for_each(|(reason, count)| note(format!("{count} solutions left out: {reason}")));
    let (name, candidates) = (format!("{}_00", logic.problem.name()), distinct(candidates.into_iter()));
    Ok(Job { name, naming: Naming::default(), method, candidates, cases: planner.cases(cases, logic.problem) })
}

/// `old` with the rows of `tuned`. Its solutions keep their positions, so solution indices stay valid.
pub fn update(old: &Logic, tuned: &Logic) -> Result<(Logic, Tally)> {
    let mut tuned = Logic { architecture: old.architecture.clone(), ..tuned.clone() };
    let originals: FxHashMap<_, _> = old.solutions.iter().rev().map(|entry| (&entry.solution, entry)).collect();
    for entry in &mut tuned.solutions {
        entry.amd_parameters = originals.get(&entry.solution).and_then(|original| original.amd_parameters.clone());
    }
    let mut updated = old.clone();
    let policy = Policy { force: true, keep_leading: old.rows.iter().all(|row| row.leading.is_some()), tags: false };
    merge(&mut updated, &tuned, policy).map(|tally| (updated, tally))
}

/// Of `updated`, only the sizes of `tuned` and the solutions that win them.
pub fn remake(updated: &Logic, tuned: &Logic) -> Logic {
    let sizes: FxHashSet<_> = tuned.rows.iter().map(|row| row.size).collect();
    let mut logic = updated.clone();
    logic.rows.retain(|row| sizes.contains(&row.size));
    drop_unused(&mut logic);
    logic
}
