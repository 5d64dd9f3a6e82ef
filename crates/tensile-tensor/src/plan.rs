//! Chooses, compiles and keeps the kernels of one operation.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use tensile_compile::Cache;
use tensile_core::Structure;
use tensile_device::{Buffer, Device, Info, Stream};

use crate::{
    Arguments, Compiled, Error, Operation, Result,
    guard::Guard,
    lower,
    program::Program,
    recipe::{Kitchen, Recipe},
};

/// How kernels are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    /// By a model of their times.
    #[default]
    Model,
    /// By timing this many of the model's favourites, on tensors that are allocated for the purpose.
    Measure(usize),
}

impl Choice {
    /// A number of candidates that takes seconds.
    pub const USUAL_COUNT: usize = 12;
    /// Times that many.
    pub const MEASURED: Self = Self::Measure(Self::USUAL_COUNT);
}

/// How to plan.
#[derive(Clone, Debug)]
pub struct Options {
    /// The default is by model.
    pub choice: Choice,
    /// Tiles that a measurement of a contraction tries as well, such as a config's.
    pub forks: Vec<Structure>,
    /// The most workspace that the plan may need; the default is no limit.
    pub workspace_limit: u64,
    /// Where plans are kept; the default is [`Cache::user`].
    pub cache: Option<Cache>,
}

impl Default for Options {
    fn default() -> Self {
        Self { choice: Choice::Model, forks: vec![], workspace_limit: u64::MAX, cache: Cache::user() }
    }
}

/// An operation that is ready to run on one device. It borrows nothing, and threads can share it.
pub struct Plan {
    guard: Guard,
    program: Program,
}

impl Options {
    /// The model's favourites, and then the forks that can be built.
    pub(crate) fn recipes(&self, info: &Info, operation: &Operation) -> Result<Vec<Recipe>> {
        let (count, forks) = match self.choice {
            Choice::Model => (1, &[][..]),
            Choice::Measure(count) => (count, &self.forks[..]),
        };
        let mut recipes = favourites(info, operation, count, self.workspace_limit)?;
        for &fork in forks {
            recipes.extend(lower::recipes(&Kitchen::new(info, 1, self.workspace_limit).only(fork), operation)?);
        }
        Ok(recipes.into_iter().unique_by(Recipe::to_string).collect())
    }
}

/// The model's `count` favourites within a limit on workspace.
fn favourites(info: &Info, operation: &Operation, count: usize, limit: u64) -> Result<Vec<Recipe>> {
    operation.validate()?;
    let within = |limit| lower::recipes(&Kitchen::new(info, count.max(1), limit), operation);
    let recipes = within(limit)?;
    if !recipes.is_empty() {
        return Ok(recipes);
    }
    let needs = |limit| within(limit).ok()?.iter().map(|recipe| recipe.workspace_bytes).min();
    Err(match std::iter::successors(needs(u64::MAX), |bytes| needs(bytes.checked_sub(1)?)).last() {
        Some(needed) => Error::Workspace { needed, given: limit },
        None => Error::too_large(),
    })
}

fn encode(compiled: &Compiled) -> Vec<u8> {
    rmp_serde::to_vec_named(compiled).expect("plans are plain data")
}

impl Plan {
    /// The workspace that the model's favourite needs.
    pub fn workspace_estimate(info: &Info, operation: &Operation) -> Result<u64> {
        Ok(favourites(info, operation, 1, u64::MAX)?[0].workspace_bytes)
    }

    /// The [descriptions](Self::description) of the model's `count` favourites, which needs no device or compiler.
    pub fn alternatives(info: &Info, operation: &Operation, count: usize, workspace_limit: u64) -> Result<Vec<String>> {
        Ok(favourites(info, operation, count, workspace_limit)?.iter().map(Recipe::to_string).collect())
    }

    /// Finds the plan in the cache, or makes it.
    pub fn new(device: Arc<dyn Device>, operation: &Operation, options: &Options) -> Result<Self> {
        let Info { name, target, compute_units, .. } = device.info();
        let make = || {
            let candidates = Compiled::candidates(device.info(), operation, options)?.iter().map(encode).collect_vec();
            Self::fastest(&device, operation, candidates)
        };
        let facts = (env!("TENSILE_GENERATOR"), name, target.to_string(), compute_units);
        let key =
            format!("plan {facts:?} {:?} {operation:?}", (options.choice, &options.forks, options.workspace_limit));
        let stored = options.cache.as_ref().map_or_else(make, |cache| cache.get_or_make(&[key.as_bytes()], make))?;
        Self::decode(&device, operation, &stored)
    }

    /// All the plans that [`Choice::Measure`] would choose from, the model's favourite first.
    pub fn candidates(device: &Arc<dyn Device>, operation: &Operation, options: &Options) -> Result<Vec<Self>> {
        let compiled = Compiled::candidates(device.info(), operation, options)?;
        compiled.into_iter().map(|compiled| Self::load(device, operation, compiled)).collect()
    }

    fn decode(device: &Arc<dyn Device>, operation: &Operation, stored: &[u8]) -> Result<Self> {
        let unreadable = |error| Error::Unsupported(format!("the cached plan is unreadable: {error}"));
        Self::load(device, operation, rmp_serde::from_slice(stored).map_err(unreadable)?)
    }

    /// Loads what was compiled for this operation and this device's target.
    pub fn load(device: &Arc<dyn Device>, operation: &Operation, compiled: Compiled) -> Result<Self> {
        Ok(Self { guard: Guard::new(operation), program: Program::load(device.clone(), compiled)? })
    }

    fn fastest(device: &Arc<dyn Device>, operation: &Operation, mut candidates: Vec<Vec<u8>>) -> Result<Vec<u8>> {
        if candidates.len() == 1 {
            return Ok(candidates.remove(0));
        }
        let (mut arguments, mut buffers) = (Arguments::new(&[], 0), vec![]);
        for (role, tensor) in operation.tensors() {
            let (span, alignment) = (tensor.span().start.min(0)..tensor.span().end.max(0), u64::from(tensor.alignment));
            let buffer = Buffer::new(&**device, (span.end - span.start) as u64 + alignment)?;
            // In every type this makes a small normal number.
            device.fill(buffer.address(), 0x3c, buffer.bytes())?;
            *arguments.address_mut(role) = (buffer.address() + span.start.unsigned_abs()).next_multiple_of(alignment);
            buffers.push(buffer);
        }
        let time = |stored: &Vec<u8>| {
            let plan = Self::decode(device, operation, stored)?;
            let workspace = Buffer::new(&**device, plan.workspace_bytes())?;
            plan.time(
                &**device,
                &Arguments { workspace: workspace.address(), workspace_bytes: workspace.bytes(), ..arguments },
            )
        };
        let times: Vec<_> = candidates.iter().map(time).try_collect()?;
        Ok(candidates.swap_remove(times.iter().position_min().unwrap_or_default()))
    }

    /// The median time of a few runs on its `device`, each with a cold cache.
    pub fn time(&self, device: &dyn Device, arguments: &Arguments) -> Result<Duration> {
        self.guard.check(arguments, self.workspace_bytes())?;
        let samples = if device.info().emulated { 1 } else { 5 };
        let times = device.time(samples, &mut |stream| self.program.run(arguments, stream))?;
        Ok(times.into_iter().sorted().nth(samples / 2).unwrap_or_default())
    }

    /// The workspace that [`Self::run`] needs.
    pub fn workspace_bytes(&self) -> u64 {
        self.program.workspace_bytes
    }

    /// Its kernels, in words.
    pub fn description(&self) -> &str {
        &self.program.description
    }

    /// Checks the arguments, and queues the kernels. It neither allocates nor waits.
    pub fn run(&self, arguments: &Arguments, stream: Stream) -> Result<()> {
        self.guard.check(arguments, self.workspace_bytes())?;
        Ok(self.program.run(arguments, stream)?)
    }
}
