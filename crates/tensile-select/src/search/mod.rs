//! A file's tree in the form that is searched, and the search.
//!
//! Linking checks every reference once, so the search cannot fail, except in loading a further file.

mod forest;
mod granularity;
mod link;
mod nearest;
mod needs;
mod order;
mod table;

use std::{
    cell::{OnceCell, RefCell},
    fmt,
};

use tensile_core::{CostModel, Operand, Problem};

pub(crate) use self::link::{Links, link};
use self::{forest::Forest, needs::Needs, table::Lookup};
use crate::{
    Choice, Error, Library, Refusal, Result,
    catalogue::{Distance, Predicate, Record},
    library::File,
    request::Task,
};

/// A linked [`Node`](crate::catalogue::Node). Solutions are positions in their file, and files positions in the library.
#[derive(Debug)]
pub(crate) enum Branch {
    Record(u32),
    File(usize),
    First(Vec<(Predicate, Branch)>),
    Table(Box<Lookup>, Vec<Branch>),
    Forest(Box<Forest>, Vec<Branch>),
    Granularity { records: Vec<u32>, exact: Vec<([u64; 4], u32)> },
    LeastTime(Vec<(u32, CostModel)>),
}

/// What decided for a solution.
#[derive(Clone, Debug, PartialEq)]
pub enum Basis {
    /// The override file names it.
    Override,
    /// A table's row.
    Row {
        /// How the row was found.
        distance: Distance,
        /// Its sizes.
        key: Vec<i64>,
        /// The speed that was measured there.
        speed: f64,
    },
    /// The decision tree at this position said yes, or none did.
    Tree(Option<usize>),
    /// It loses least to partial tiles and waves.
    Granularity,
    /// Its model predicts the least time: this many microseconds.
    Model(f32),
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Override => write!(f, "the override file names it"),
            Self::Row { distance: Distance::Equality, key, .. } => {
                write!(f, "it was tuned for this very size, {key:?}")
            }
            Self::Row { distance, key, speed } => {
                write!(f, "it has the nearest usable row by {distance:?} distance, {key:?}, with speed {speed}")
            }
            Self::Tree(Some(tree)) => write!(f, "decision tree {tree} says yes"),
            Self::Tree(None) => write!(f, "no decision tree says yes, and it is their default"),
            Self::Granularity => write!(f, "it loses least to partial tiles and waves"),
            Self::Model(time) => write!(f, "its model predicts the least time, {time:.1} µs"),
        }
    }
}

/// How a search went.
#[derive(Clone, Debug, Default)]
pub struct Explanation<'a> {
    /// Its answer.
    pub choice: Option<Choice<'a>>,
    /// What decided, unless the tree leads straight to the solution.
    pub basis: Option<Basis>,
    /// Solutions that led at some point of the search, but cannot serve the request.
    pub refused: Vec<(Choice<'a>, Refusal<'a>)>,
}

/// One walk through a library's tree.
pub(crate) struct Search<'a, 's> {
    library: &'a Library,
    task: &'s Task<'a>,
    /// Solutions that this refuses count as unusable.
    wanted: &'s dyn Fn(&Record) -> bool,
    notes: Option<&'s RefCell<Explanation<'a>>>,
    /// The first file that failed to load. It voids the answer.
    failure: OnceCell<Error>,
}

impl<'a, 's> Search<'a, 's> {
    pub fn new(
        library: &'a Library,
        task: &'s Task<'a>,
        wanted: &'s dyn Fn(&Record) -> bool,
        notes: Option<&'s RefCell<Explanation<'a>>>,
    ) -> Self {
        Self { library, task, wanted, notes, failure: OnceCell::new() }
    }

    pub fn run(self) -> Result<Option<Choice<'a>>> {
        let entry = self.library.entry();
        let choice = self.best(entry, &entry.root);
        self.failure.into_inner().map_or(Ok(choice), Err)
    }

    fn note(&self, basis: impl FnOnce() -> Basis) {
        if let Some(notes) = self.notes {
            notes.borrow_mut().basis = Some(basis());
        }
    }

    fn usable(&self, file: &'a File, position: u32) -> Option<Choice<'a>> {
        let choice = Choice::new(file, position);
        let Some(refusal) = self.task.refusal(choice.record) else {
            return (self.wanted)(choice.record).then_some(choice);
        };
        if let Some(notes) = self.notes {
            notes.borrow_mut().refused.push((choice, refusal));
        }
        None
    }

    fn best(&self, file: &'a File, branch: &'a Branch) -> Option<Choice<'a>> {
        let problem = self.task.problem();
        match branch {
            Branch::Record(position) => self.usable(file, *position),
            Branch::File(_) if self.failure.get().is_some() => None,
            Branch::File(slot) => {
                let file = self.library.file(*slot).map_err(|error| self.failure.set(error)).ok()?;
                self.best(file, &file.root)
            }
            Branch::First(rows) => rows
                .iter()
                .filter(|(predicate, _)| self.task.holds(predicate))
                .find_map(|(_, row)| self.best(file, row)),
            Branch::Table(lookup, leaves) => {
                // An explanation wants to see the refusals.
                let met = if self.notes.is_some() { Needs::ALL } else { Needs::met_by(self.task) };
                let (row, choice) = lookup.find(problem, met, |leaf| self.best(file, &leaves[leaf]))?;
                self.note(|| lookup.basis(row));
                Some(choice)
            }
            Branch::Forest(forest, leaves) => {
                let (tree, choice) =
                    forest.candidates(problem).find_map(|tree| Some((tree, self.best(file, &leaves[tree])?)))?;
                self.note(|| Basis::Tree(Some(tree).filter(|tree| tree + 1 < leaves.len())));
                Some(choice)
            }
            Branch::Granularity { records, exact } => {
                let tuned = exact.iter().find(|(key, _)| *key == self.task.sizes());
                let choice = tuned.and_then(|&(_, position)| self.usable(file, position)).or_else(|| {
                    let candidates = records.iter().map(|&position| (position, &file.records[position as usize]));
                    let cost = |record, _| Some(-granularity::speed(record, self.task));
                    Some(self.cheapest(file, candidates, cost, 0.0)?.0)
                })?;
                self.note(|| Basis::Granularity);
                Some(choice)
            }
            Branch::LeastTime(models) => {
                let (problem, units) = (as_modelled(self.task), self.task.hardware.cu_count);
                let candidates = models.iter().map(|(position, model)| (*position, model));
                let cost = |model: &CostModel, limit| Some(model.predict_within(&problem, units, limit as f32)?.into());
                let (choice, time) = self.cheapest(file, candidates, cost, f64::INFINITY)?;
                self.note(|| Basis::Model(time as f32));
                Some(choice)
            }
        }
    }

    /// The first usable solution with the least cost below `bound`. `cost` is told the one to beat, and may give up.
    fn cheapest<T>(
        &self,
        file: &'a File,
        candidates: impl Iterator<Item = (u32, T)>,
        cost: impl Fn(T, f64) -> Option<f64>,
        bound: f64,
    ) -> Option<(Choice<'a>, f64)> {
        candidates.fold(None, |best, (position, candidate)| {
            let least = best.map_or(bound, |(_, least)| least);
            let lead = cost(candidate, least).filter(|&cost| cost < least);
            lead.and_then(|cost| Some((self.usable(file, position)?, cost))).or(best)
        })
    }
}

/// Models tell a misaligned input, and so the cost of realigning it, by its leading dimension alone. So that
/// takes on any lesser alignment of the address or the batch stride here.
fn as_modelled(task: &Task<'_>) -> Problem {
    let mut problem = *task.problem();
    for operand in [Operand::A, Operand::B] {
        let batch_stride = if problem.batch > 1 { problem.tensors[operand].strides[2] } else { 0 };
        let bytes = task.address(operand) | batch_stride.wrapping_mul(problem.data_type(operand).bytes().into());
        problem.tensors[operand].strides[1] |= bytes % 16 / u64::from(problem.data_type(operand).bytes());
    }
    problem
}

/// The solutions that the tree leads to through rows that `enter` accepts, loading files on the way. They may repeat.
pub(crate) fn reach<'a>(library: &'a Library, enter: &dyn Fn(&Predicate) -> bool) -> Result<Vec<Choice<'a>>> {
    let (mut found, mut is_visited) = (Vec::new(), vec![false; library.file_count()]);
    let mut pending = vec![(library.entry(), &library.entry().root)];
    while let Some((file, branch)) = pending.pop() {
        let choice = |&position: &u32| Choice::new(file, position);
        match branch {
            Branch::Record(position) => found.push(choice(position)),
            Branch::Granularity { records, .. } => found.extend(records.iter().map(choice)),
            Branch::LeastTime(models) => found.extend(models.iter().map(|(position, _)| choice(position))),
            Branch::File(number) if is_visited[*number] => {}
            Branch::File(number) => {
                is_visited[*number] = true;
                pending.push(library.file(*number).map(|file| (file, &file.root))?);
            }
            Branch::First(rows) => {
                pending.extend(rows.iter().filter(|(predicate, _)| enter(predicate)).map(|(_, row)| (file, row)));
            }
            Branch::Table(_, leaves) | Branch::Forest(_, leaves) => {
                pending.extend(leaves.iter().map(|leaf| (file, leaf)))
            }
        }
    }
    Ok(found)
}
