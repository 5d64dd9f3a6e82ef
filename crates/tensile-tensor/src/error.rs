//! Why an operation was not planned or run.

use std::{io, path::PathBuf};

use tensile_core::Target;

/// An error. Nothing has been written when one of the first three is returned.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operation or an argument makes no sense. The text names the index or the argument.
    #[error("{0}")]
    Invalid(String),
    /// It makes sense, but no kernel does it.
    #[error("{0}")]
    Unsupported(String),
    /// There is too little workspace.
    #[error("the workspace has {given} bytes, and {needed} are needed")]
    Workspace {
        /// What would do.
        needed: u64,
        /// What was offered.
        given: u64,
    },
    /// A library has no plan for it.
    #[error("{} has no plan for this operation on {target}", folder.display())]
    Absent {
        /// The library.
        folder: PathBuf,
        /// The device's GPU.
        target: Target,
    },
    /// A library's file cannot be read or written.
    #[error("{path}: {1}", path = .0.display())]
    Io(PathBuf, io::Error),
    /// It is not a plan that this release can read.
    #[error("{path}: {1}", path = .0.display())]
    Corrupt(PathBuf, String),
    /// A kernel could not be compiled.
    #[error(transparent)]
    Compile(#[from] tensile_compile::Error),
    /// The device refused.
    #[error(transparent)]
    Device(#[from] tensile_device::Error),
}

impl Error {
    pub(crate) fn too_large() -> Self {
        Self::Unsupported("the operation is too large for one launch".into())
    }
}

impl From<tensile_select::Error> for Error {
    fn from(error: tensile_select::Error) -> Self {
        Self::Unsupported(error.to_string())
    }
}

/// The result of planning or running.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`], or another variant with a text, unless a condition holds.
macro_rules! ensure {
    ($holds:expr, $variant:ident: $($text:tt)+) => {
        if !$holds {
            return Err($crate::Error::$variant(format!($($text)+)));
        }
    };
    ($holds:expr, $($text:tt)+) => { ensure!($holds, Invalid: $($text)+) };
}
pub(crate) use ensure;
