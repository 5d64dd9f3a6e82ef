//! Tensor contractions, permutations, element-wise operations and reductions.
//!
//! An [`Operation`] describes one. A [`Plan`] chooses kernels for it, compiles them, and runs them any number of times:
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (device, a, b, d) = (tensile_runtime::open_device("hip:0")?, 0, 0, 0);
//! use tensile_core::DataType::F16;
//! use tensile_tensor::{Arguments, Operation, Options, Plan, Tensor};
//!
//! let inputs = vec![Tensor::packed(F16, &[96, 84, 24]), Tensor::packed(F16, &[84, 48])];
//! let operation = Operation::einsum("aic,ib->abc", inputs, Tensor::packed(F16, &[96, 48, 24]))?;
//! let plan = Plan::new(device, &operation, &Options { workspace_limit: 0, ..Options::default() })?;
//! plan.run(&Arguments::new(&[a, b], d), Default::default())?;
//! # Ok(()) }
//! ```

mod canonical;
mod compiled;
mod einsum;
mod error;
mod guard;
mod library;
mod lower;
mod operation;
mod padding;
mod plan;
mod program;
mod recipe;

pub use compiled::Compiled;
pub use einsum::Einsum;
pub use error::{Error, Result};
pub use guard::Arguments;
pub use library::{Entry, Library};
pub use operation::{Kind, Label, Operation, Role, Tensor};
pub use padding::Padding;
pub use plan::{Choice, Options, Plan};
pub use tensile_codegen::tensor::{Binary, Unary};
