//! Decides which tensors of a contraction to reorder in the workspace.
//!
//! Most contractions are fastest in place. A copy pays where a tensor is small and read many times, or where so much
//! arithmetic follows that the faster kernels of a plain GEMM win the time back.

use itertools::{Itertools, iproduct};
use tensile_codegen::tensor::{Binary, Formula, Mode, Nest, Unary};
use tensile_core::Operand::{self, *};

use super::{
    Kitchen, Recipe, Task, gemm,
    machine::{self, Cycles},
};
use crate::program::{Factor, Location};

/// Which of a GEMM's indices a mode is part of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Rows,
    Columns,
    Depth,
    Batches,
}

impl Part {
    pub fn of(mode: &Mode) -> Self {
        match mode.strides.map(|stride| stride != 0) {
            [.., false] => Self::Depth,
            [_, false, ..] => Self::Rows,
            [false, ..] => Self::Columns,
            _ => Self::Batches,
        }
    }

    /// Its modes, in a tensor's order; any that the tensor lacks come last.
    pub fn modes(self, nest: &Nest, operand: Operand) -> Vec<usize> {
        let all = nest.order(operand).into_iter().chain(0..nest.modes.len()).unique();
        all.filter(|&mode| Self::of(&nest.modes[mode]) == self).collect()
    }

    pub fn size(self, nest: &Nest) -> u64 {
        nest.modes.iter().filter(|mode| Self::of(mode) == self).map(|mode| u64::from(mode.extent)).product()
    }
}

/// A contraction with one of m, n and k this short may be faster as a sweep.
const THIN: u64 = 8;

impl Task {
    /// The task with A and B exchanged if D's fastest mode is one of B's, since kernels store along rows.
    fn upright(mut self) -> Self {
        if self.nest.order(D).first().is_some_and(|&mode| Part::of(&self.nest.modes[mode]) == Part::Columns) {
            self.nest.modes.iter_mut().for_each(|mode| mode.strides.swap(0, 1));
            self.nest.tensors.swap(0, 1);
            self.places.swap(0, 1);
        }
        self
    }

    /// Moves an input to the workspace, and gives the task that copies it there.
    fn pack(&mut self, input: Operand, groups: [Vec<usize>; 3]) -> Self {
        let old = self.clone();
        let groups =
            groups.map(|group| group.into_iter().filter(|&it| old.nest.modes[it].strides[input] != 0).collect_vec());
        let pitch = groups.iter().map(Vec::len).find(|&count| count > 0);
        self.relocate(input, old.nest.element(input).ty, &groups.concat(), pitch, 1);
        let own = old.nest.modes.iter().zip(&self.nest.modes).filter(|(mode, _)| mode.strides[input] != 0);
        let modes = own.map(|(old, new)| Mode { strides: [old.strides[input], 0, 0, new.strides[input]], ..*old });
        let nest =
            Nest { modes: modes.collect(), tensors: [old.nest.tensors[input], None, None, self.nest.tensors[input]] };
        let places = [old.places[input], Location::Nowhere, Location::Nowhere, self.places[input]];
        Self { nest, places, factors: [Factor::One; 3], scratch: self.scratch }.simplified()
    }

    /// The copies that come first, the contraction, and the copy that follows, if these tensors go through the workspace.
    /// Each copy takes the order of its modes from the tensors that stay.
    fn reordered(&self, [a, b, d]: [bool; 3]) -> (Vec<Self>, Self, Option<Self>) {
        let nest = &self.nest;
        let rows = Part::Rows.modes(nest, if d && !a { A } else { D });
        let columns = Part::Columns.modes(nest, if d && !b { B } else { D });
        let depth = Part::Depth.modes(nest, if a && !b { B } else { A });
        let batches = Part::Batches.modes(
            nest,
            if !d {
                D
            } else if !a {
                A
            } else {
                B
            },
        );
        // 16-bit matrix instructions want k together, and the wider types' kernels want rows together.
        let layout = |free: &Vec<usize>| match nest.element_bytes(A) {
            2 => [depth.clone(), free.clone(), batches.clone()],
            _ => [free.clone(), depth.clone(), batches.clone()],
        };
        let mut main = self.clone();
        let packed = [(a, A, &rows), (b, B, &columns)].into_iter().filter(|(wanted, ..)| *wanted);
        let before = packed.map(|(_, input, free)| main.pack(input, layout(free))).collect();
        if !d {
            return (before, main.simplified(), None);
        }
        // A result that is only copied can be rounded at once, unless it needs alpha to come into range.
        let only_copied = nest.tensors[C].is_none() && nest.element(D).op == Unary::Identity;
        let ty = if only_copied { nest.element(D).ty } else { nest.compute_type() };
        let [mut main, mut after] =
            main.through_workspace(ty, &[&rows[..], &columns, &batches].concat(), Some(rows.len().max(1)), 1);
        std::mem::swap(&mut main.factors[0], &mut after.factors[0]);
        (before, main.simplified(), Some(after))
    }
}

impl Kitchen<'_> {
    pub fn contractions(&self, task: &Task) -> Vec<Recipe> {
        let task = task.clone().upright();
        let [m, n, k] = [Part::Rows, Part::Columns, Part::Depth].map(|part| part.size(&task.nest));
        if self.structure.is_some() {
            return if k == 1 || m * n == 1 { vec![] } else { self.tiled(&task) };
        }
        let mut recipes = if m.min(n).min(k) <= THIN { self.reductions(&task, Binary::Add) } else { vec![] };
        if k == 1 || m * n == 1 {
            return recipes;
        }

        let moved = |operand| self.machine.memory_cycles(machine::bytes(&task.nest, operand));
        let least: f64 = task.nest.operands().map(moved).sum();
        for through in iproduct!([false, true], [false, true], [false, true]).map(|(d, a, b)| [a, b, d]) {
            let copied = [A, B, D].into_iter().zip(through).filter(|&(_, copied)| copied);
            let bound = least + copied.map(|(operand, _)| Cycles::LAUNCH + 2.0 * moved(operand)).sum::<f64>();
            if recipes.len() == self.count && recipes.last().is_some_and(|last| last.cycles() < bound + Cycles::LAUNCH)
            {
                continue;
            }
            let (before, main, after) = task.reordered(through);
            if !self.has_room(&main) {
                continue;
            }
            let copy = |task: &Task| self.favourite().sweeps(task, Formula::Map([Binary::Add; 2])).pop();
            let all =
                |tasks: &[Task]| tasks.iter().try_fold(Recipe::default(), |recipe, it| Some(recipe.then(&copy(it)?)));
            let Some((before, after)) = all(&before).zip(all(after.as_slice())) else { continue };
            // No one way may crowd the others out of a measurement.
            let some = Self { count: self.count - self.count / 4, ..*self };
            // A GEMM makes its own aligned copies, and its layouts differ less than their models' errors do.
            let gemms = if through.contains(&true) && gemm::is_plain(&task.nest) { vec![] } else { some.gemms(&main) };
            let mains = some.tiled(&main).into_iter().chain(gemms);
            recipes = self.best(recipes.into_iter().chain(mains.map(|main| before.clone().then(&main).then(&after))));
        }
        recipes
    }
}
