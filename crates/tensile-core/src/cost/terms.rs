//! The kinds of work that a cost model knows.

use bytemuck::{Pod, Zeroable, cast, cast_ref};
use serde::{Deserialize, Serialize};
use serde_big_array::Array;

/// A number for each kind of work: how much of it there is, or what it costs. It is stored as a list, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable, Serialize, Deserialize)]
#[serde(from = "Array<f32, { Terms::COUNT }>", into = "Array<f32, { Terms::COUNT }>")]
#[repr(C)]
pub struct Terms {
    /// What occupies the compute units.
    pub compute: Compute,
    /// What occupies memory meanwhile.
    pub memory: Memory,
    /// What overlaps with nothing.
    pub serial: Serial,
}

/// Work groups, and the turns of their main loops.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Groups {
    /// The work groups.
    pub groups: f32,
    /// Their turns.
    pub turns: f32,
}

/// The work of the compute units.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Compute {
    /// Those that the busiest unit runs one after another.
    pub(super) rounds: Groups,
    /// All that it runs.
    pub busiest: Groups,
    /// Those of the average unit.
    pub average: Groups,
    /// The turns of a unit onto which an overlapping launch crowds.
    pub(super) crowded_turns: f32,
    /// The turns of the rounds, twice over where a unit has more than one work group.
    pub(super) shared_turns: f32,
    /// Kilobytes of zeros beyond the edges of m and n.
    pub(super) zeros: f32,
    /// The part of a last turn that lies beyond k.
    pub(super) empty_turn: f32,
    /// Turns' worth of data that the busiest unit really loads.
    pub(super) loads: f32,
    /// Thousands of requests to one slice of the cache.
    pub(super) queue: f32,
    /// Turns on columns that straddle sectors.
    pub(super) sector_turns: f32,
    /// Turns on columns that straddle only lines.
    pub(super) line_turns: f32,
    /// Tiles' worth of results on the busiest unit.
    pub(super) stores: f32,
    /// Those that need C.
    pub(super) stores_with_c: f32,
    /// Those whose columns are not aligned to 8 bytes.
    pub(super) narrow_stores: f32,
}

/// Traffic, in megabytes.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Memory {
    /// A and B, where they are read in place.
    pub(super) inputs: f32,
    pub(super) d: f32,
    pub(super) c: f32,
    /// All reads of inputs whose columns straddle sectors.
    pub(super) straddling_inputs: f32,
    /// D, where two tiles write parts of one sector.
    pub(super) straddling_d: f32,
}

/// The start and the end of a launch, and the launches around it.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Serial {
    pub(super) launch: f32,
    /// The share of the units that make their first loads at once.
    pub(super) first_loads: f32,
    /// Those of columns that straddle sectors.
    pub(super) first_straddling_loads: f32,
    /// Those that queue for a small input.
    pub(super) first_hot_loads: f32,
    /// The memory's run-up, which grows with the root of the traffic.
    pub(super) run_up: f32,
    /// The share of the last tile that is stored.
    pub(super) last_stores: f32,
    /// Megabytes of partial sums that meet in memory.
    pub(super) partial_sums: f32,
    /// The depth of the tree that adds them.
    pub(super) slice_levels: f32,
    /// The work groups that share a tile under stream-K.
    pub(super) sharers: f32,
    /// The launch that copies inputs.
    pub(super) copy_launch: f32,
    /// The megabytes that it copies.
    pub(super) copies: f32,
    /// What those cost more once they outgrow the cache or are mostly padding.
    pub(super) slow_copies: f32,
    /// Tiles' worth of results that TMA cannot store.
    pub(super) unmapped_stores: f32,
    /// The rounds that wait for C.
    pub(super) waits_for_c: f32,
}

impl Terms {
    /// The number of kinds of work.
    pub const COUNT: usize = size_of::<Self>() / size_of::<f32>();

    /// The numbers, in their stored order.
    pub fn values(&self) -> &[f32; Self::COUNT] {
        cast_ref(self)
    }

    /// The terms that a function gives for each position in that order.
    pub fn from_fn(value: impl FnMut(usize) -> f32) -> Self {
        cast::<[f32; Self::COUNT], _>(std::array::from_fn(value))
    }
}

impl From<Array<f32, { Self::COUNT }>> for Terms {
    fn from(values: Array<f32, { Self::COUNT }>) -> Self {
        cast(values.0)
    }
}

impl From<Terms> for Array<f32, { Terms::COUNT }> {
    fn from(terms: Terms) -> Self {
        Self(*terms.values())
    }
}

/// The numbers of some terms.
pub(super) fn flat(terms: &impl Pod) -> &[f32] {
    bytemuck::cast_slice(std::slice::from_ref(terms))
}

/// The sum of each count times its price.
pub(super) fn priced<T: Pod>(counts: &T, prices: &T) -> f32 {
    std::iter::zip(flat(counts), flat(prices)).map(|(count, price)| count * price).sum()
}
