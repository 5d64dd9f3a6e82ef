//! Benchmark configs, logic files and logs, to and from the types of `tensile-core`.
//!
//! The formats are AMD's. What they lack is added as further keys, which AMD's tools ignore. Nothing here knows
//! whether a solution can be built: that is the generator's word.

pub mod benchmark;
pub mod convolution;
mod error;
pub mod log;
pub mod logic;
pub mod parameter;
pub mod problem_type;
pub mod yaml;

pub use error::{Error, Result, did_you_mean};
