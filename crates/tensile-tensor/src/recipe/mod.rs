//! Ways to compute a task, each a few kernels in a row, ranked by a model of their times.
//!
//! | module | proposes |
//! |---|---|
//! | [`sweep`] | boxes for permutations, element-wise operations and reductions |
//! | [`contract`] | which tensors of a contraction to reorder in the workspace first, if any |
//! | [`tiles`] | tiles, and orders of modes, for contracting in place |
//! | [`gemm`] | the GPU's tuned solutions, for what has become a batched GEMM |

mod contract;
mod gemm;
mod machine;
mod sweep;
mod tiles;

use std::fmt;

use itertools::Itertools;
use tensile_codegen::tensor::{Contraction, Element, Mode, Nest, Sweep, Unary};
use tensile_core::{DataType, Operand, Problem, Solution, Structure};
use tensile_device::Info;

use self::machine::{Cycles, Machine};
use crate::{
    Arguments,
    program::{Factor, Location},
};

/// A nest, with where its tensors and scalars come from.
#[derive(Clone, Debug)]
pub struct Task {
    pub nest: Nest,
    pub places: [Location; 4],
    pub factors: [Factor; 3],
    /// Bytes at the start of the workspace that are in use.
    pub scratch: u64,
}

impl Task {
    /// Takes room in the workspace.
    fn allocate(&mut self, bytes: u64) -> u64 {
        let start = self.scratch.next_multiple_of(Arguments::WORKSPACE_ALIGNMENT);
        self.scratch = start.saturating_add(bytes).min(1 << 62);
        start
    }

    /// Replaces a tensor by `copies` in the workspace, with the modes in `order`. With a `pitch`, the stride that
    /// follows that many of them is rounded up to 16 bytes, as TMA needs, or to whole lines if it is long.
    fn relocate(&mut self, operand: Operand, ty: DataType, order: &[usize], pitch: Option<usize>, copies: u32) {
        self.nest.modes.iter_mut().for_each(|mode| mode.strides[operand] = 0);
        let (mut stride, size) = (1_u64, u64::from(ty.bytes()));
        for (index, &mode) in order.iter().enumerate() {
            let unit = if stride.saturating_mul(size) >= 512 { 128 } else { 16 };
            stride = stride.next_multiple_of(if pitch == Some(index) { unit / size } else { 1 });
            self.nest.modes[mode].strides[operand] = stride as i64;
            stride *= u64::from(self.nest.modes[mode].extent);
        }
        self.nest.tensors[operand] = Some(Element { ty, alignment: 16, op: Unary::Identity });
        self.places[operand] = Location::Workspace(self.allocate(stride.saturating_mul((ty.bytes() * copies).into())));
    }

    /// The task that leaves `slices` unscaled results in the workspace, with the modes in `order`, and the task that
    /// reduces those to D.
    fn through_workspace(&self, ty: DataType, order: &[usize], pitch: Option<usize>, slices: u32) -> [Self; 2] {
        use Operand::*;
        let mut first = Self { factors: [Factor::One, Factor::One, Factor::Zero], ..self.clone() };
        first.relocate(D, ty, order, pitch, slices);
        first.nest.tensors[C] = None;
        first.nest.modes.iter_mut().for_each(|mode| mode.strides[C] = 0);

        let kept = self.nest.modes.iter().zip(&first.nest.modes).filter(|(mode, _)| !mode.is_summed());
        let modes =
            kept.map(|(old, new)| Mode { strides: [new.strides[D], 0, old.strides[C], old.strides[D]], ..*old });
        let over_slices = Mode { extent: slices, strides: [self.nest.volume(D) as i64, 0, 0, 0] };
        let tensors = [first.nest.tensors[D], None, self.nest.tensors[C], self.nest.tensors[D]];
        let nest = Nest { modes: modes.chain([over_slices]).collect(), tensors };
        let places = [first.places[D], Location::Nowhere, self.places[C], self.places[D]];
        let second = Self { nest, places, factors: self.factors, scratch: first.scratch };
        [first, second.simplified()]
    }

    /// The same for a sum in `slices` parts.
    fn sliced(&self, slices: u32) -> [Self; 2] {
        self.through_workspace(self.nest.compute_type(), &self.nest.order(Operand::D), None, slices)
    }

    /// The recipe that does it all in one step.
    fn by(&self, method: Method, description: String, cycles: Cycles) -> Recipe {
        let step = Step { method, places: self.places, factors: self.factors, description, cycles };
        Recipe { steps: vec![step], workspace_bytes: self.scratch }
    }
}

#[derive(Clone)]
pub enum Method {
    Sweep(Box<Sweep>),
    Contraction(Box<Contraction>),
    Gemm { solution: Box<Solution>, problem: Box<Problem>, scratch: u64 },
}

#[derive(Clone)]
pub struct Step {
    pub method: Method,
    pub places: [Location; 4],
    pub factors: [Factor; 3],
    description: String,
    cycles: Cycles,
}

#[derive(Clone, Default)]
pub struct Recipe {
    pub steps: Vec<Step>,
    pub workspace_bytes: u64,
}

impl Recipe {
    pub fn then(mut self, next: &Self) -> Self {
        self.steps.extend(next.steps.iter().cloned());
        Self { workspace_bytes: self.workspace_bytes.max(next.workspace_bytes), ..self }
    }

    fn main_step(&self) -> Option<String> {
        let slowest = self.steps.iter().max_by(|x, y| x.cycles.total().total_cmp(&y.cycles.total()));
        slowest.map(|step| step.description.clone())
    }

    fn cycles(&self) -> f64 {
        self.steps.iter().map(|step| step.cycles.total()).sum()
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.steps.iter().map(|step| format!("{} {:.0?}", step.description, step.cycles)).format("; "))
    }
}

/// Proposes recipes for one device.
#[derive(Clone, Copy)]
pub struct Kitchen<'a> {
    info: &'a Info,
    machine: Machine,
    /// How many to propose.
    count: usize,
    workspace_limit: u64,
    /// If there is one, contractions are done in place and with this tile.
    structure: Option<Structure>,
}

impl<'a> Kitchen<'a> {
    pub fn new(info: &'a Info, count: usize, workspace_limit: u64) -> Self {
        Self { info, machine: Machine::of(info), count, workspace_limit, structure: None }
    }

    pub fn only(self, structure: Structure) -> Self {
        Self { structure: Some(structure), ..self }
    }

    /// For the steps around the one that matters most, of which only the favourite is wanted.
    fn favourite(&self) -> Self {
        Self { count: 1, ..*self }
    }

    fn has_room(&self, task: &Task) -> bool {
        task.scratch <= self.workspace_limit.min(1 << 56)
    }

    /// The fastest of those that fit the workspace, in order.
    pub fn best(&self, recipes: impl IntoIterator<Item = Recipe>) -> Vec<Recipe> {
        // A kernel is not proposed again with more copies around it.
        let fitting = recipes.into_iter().filter(|recipe| recipe.workspace_bytes <= self.workspace_limit);
        fitting
            .sorted_by(|x, y| x.cycles().total_cmp(&y.cycles()))
            .unique_by(Recipe::main_step)
            .take(self.count)
            .collect()
    }
}
