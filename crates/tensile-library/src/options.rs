//! What to build, and in which shape.

use std::collections::BTreeSet;
use std::path::PathBuf;

use tensile_compile::Llvm;
use tensile_core::{Gpu, ProblemType, Target};

use crate::{Error, Format};

/// The settings of a build. The default is rocBLAS's: the lazy layout, in MessagePack.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The GPUs to build for. With none, those that the logic names; if it has a fallback, every AMD GPU as well.
    pub targets: Vec<Target>,
    /// If not empty, only problem types whose [name](ProblemType::name) ends in one of these are built.
    pub only: Vec<String>,
    /// If set, only the kernels of these names are compiled. The catalogue is whole, but selects others in vain.
    pub kernels: Option<BTreeSet<String>>,
    /// How far to go.
    pub goal: Goal,
    /// How the library is cut into files.
    pub layout: Layout,
    /// Puts each GPU's files in a folder named after it. The merged layouts have no such form.
    pub subfolders: bool,
    /// How catalogues are stored.
    pub format: Format,
    /// Free text that is stored in catalogues.
    pub version: Option<String>,
    /// The compiler, its cache and the code object version.
    pub compile: tensile_compile::Options,
    /// Stores AMD code objects as compressed offload bundles, which HIP loads from ROCm 6.2 on.
    pub compress: bool,
    /// The `clang-offload-bundler` for that; the default is the one beside clang.
    pub bundler: Option<PathBuf>,
    /// Adds `TensileMasterSolutionIndex.csv`.
    pub solution_index: bool,
    /// Adds a C++ file that holds the library.
    pub embedding: Option<Embedding>,
}

/// How far a build goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    /// Only the report; nothing is written.
    Plan,
    /// A share of the kernels, compiled into the cache for a later build to link. Nothing else is written.
    Shard {
        /// Which share, from 0.
        index: usize,
        /// How many there are.
        count: usize,
    },
    /// The list of the library's files.
    Manifest,
    /// Each kernel's C++.
    Sources,
    /// The library.
    #[default]
    Library,
}

/// AMD's four ways to cut a library into files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// A small catalogue per GPU, and a catalogue and code object per problem type that are loaded on first use.
    #[default]
    Lazy,
    /// A catalogue and a code object per GPU.
    Separate,
    /// One catalogue, and a code object per GPU.
    Merged,
    /// One catalogue, and a code object per kernel.
    Unmerged,
}

impl Layout {
    /// Whether all GPUs share one catalogue.
    pub fn has_one_catalogue(self) -> bool {
        matches!(self, Self::Merged | Self::Unmerged)
    }
}

/// A library as C++, for programs that link AMD's host library and load no files.
#[derive(Clone, Debug)]
pub struct Embedding {
    /// The file's name, without `.cpp`.
    pub name: String,
    /// The key under which the program finds the data.
    pub key: Option<String>,
}

impl Options {
    /// The default options, for one GPU.
    pub fn for_target(target: Target) -> Self {
        Self { targets: vec![target], ..Self::default() }
    }

    /// Refuses what would give a library in which nothing is found.
    pub(crate) fn check(&self) -> crate::Result<()> {
        let needs_own_catalogue = self.subfolders || self.targets.iter().any(|target| target.gpu.is_generic());
        if needs_own_catalogue && self.layout.has_one_catalogue() {
            let cause = "generic targets and folders per GPU need a catalogue per GPU: the lazy or the separate layout";
            return Err(Error::Request(cause.into()));
        }
        Ok(())
    }

    pub(crate) fn includes(&self, problem: &ProblemType) -> bool {
        self.only.is_empty() || self.only.iter().any(|ending| problem.name().ends_with(ending))
    }

    pub(crate) fn llvm(&self) -> Result<Llvm, tensile_compile::Error> {
        self.compile.clang.as_ref().map_or_else(|| Llvm::find().cloned(), Llvm::of)
    }

    /// Where one of a GPU's files goes, within the library.
    pub(crate) fn path(&self, gpu: &Gpu, name: &str) -> String {
        if self.subfolders { format!("{}/{name}", gpu.name) } else { name.to_owned() }
    }
}
