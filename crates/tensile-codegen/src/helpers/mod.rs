//! The small kernels that run before or after a main kernel.

mod realign;
mod split;

use tensile_core::{Target, abi::Helper};

use crate::{
    ir::{Builder, Kernel},
    parts::{Args, grid},
};

/// Generates a helper kernel.
pub fn helper(helper: &Helper, target: Target) -> Kernel {
    let b = Builder::new(helper.name(), target.family(), Helper::THREADS);
    let args = Args::declare(&b, |arg| helper.visit(arg));
    grid::admit_next_kernel(&b);
    match *helper {
        Helper::BetaOnly { types, to_workspace } => split::beta_only(&b, &args, types, to_workspace),
        Helper::Conversion { types, vector, reduction, .. } => split::conversion(&b, &args, types, vector, reduction),
        Helper::Realign { element_bytes, transposed } => realign::realign(&b, &args, element_bytes, transposed),
    }
    b.finish(helper.shared_bytes(), 1)
}
