//! The vocabulary that every other crate shares: problems, types, solutions, targets and the kernel argument layout.
//!
//! Nothing here touches a file or a device.

pub mod abi;
mod cost;
mod data_type;
pub mod launch;
mod problem;
mod problem_type;
mod solution;
mod target;

pub use cost::{CostModel, Terms};
pub use data_type::DataType;
pub use problem::{Operand, Placement, Problem, Scalar};
pub use problem_type::{Activation, Batching, F16Alt, Fusion, ProblemType, Transpose};
pub use solution::{
    Accumulation, Assumptions, MatrixShape, Multiply, Persistence, SizeRule, Solution, Split, Structure, Tuning,
};
pub use target::{Family, Fp8Format, Gpu, Target, UnknownTarget, Vendor};

/// The candidate that `name` was most likely meant to be, if any is close.
pub fn nearest_name<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro(&name, &candidate.to_lowercase()), candidate));
    scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}
