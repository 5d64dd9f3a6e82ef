//! From a solution and a problem to launches, as plain data and without allocating.
//!
//! A problem that exceeds the kernel's 32-bit arguments, the device's grid or the room for its aligned copies is cut
//! into pieces along the batch, m and n. Each piece is a whole GEMM with its own helpers, and the pieces use the
//! workspace one after the other.

mod grid;
mod helpers;
mod pack;
mod pieces;
mod stream_k;
mod workspace;

use std::{borrow::Cow, convert::Infallible};

use arrayvec::ArrayVec;
use tensile_core::{
    abi::Helper,
    launch::{Geometry, TensorMap},
};

pub(crate) use self::{helpers::possible_helpers, pieces::has_room, workspace::Workspace};
use self::{pack::Piece, pieces::Pieces};
use crate::{Error, Hardware, Request, Result, catalogue::Record, request::Task};

/// The device addresses of a problem's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pointers {
    /// The tensors or their pointer arrays, before any offset. Indexed by [`Operand`](tensile_core::Operand).
    pub tensors: [u64; 4],
    /// The workspace, a multiple of [`Self::WORKSPACE_ALIGNMENT`].
    pub workspace: u64,
    /// The bias vector, if one is fused.
    pub bias: u64,
    /// The scales of A and B, if they are fused.
    pub scales: [u64; 2],
}

impl Pointers {
    /// What the workspace's address must be a multiple of.
    pub const WORKSPACE_ALIGNMENT: u64 = 128;
}

/// One of a solution's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// The one that the record names.
    Main,
    /// One that runs before or after it.
    Helper(Helper),
    /// Clears the flags of AMD's stream-K kernels.
    ClearFlags,
}

impl Kernel {
    /// The bound of [`Self::slot`].
    pub const SLOTS: usize = 13;

    /// Its symbol.
    pub fn name<'a>(&self, record: &'a Record) -> Cow<'a, str> {
        match self {
            Self::Main => record.name.as_str().into(),
            Self::Helper(helper) => helper.name().into(),
            Self::ClearFlags => "WSFlags".into(),
        }
    }

    /// A small number that tells it from the other kernels of its solution, for those who cache by kernel.
    pub fn slot(&self) -> usize {
        match *self {
            Self::Main => 0,
            Self::ClearFlags => 1,
            Self::Helper(Helper::BetaOnly { .. }) => 2,
            Self::Helper(Helper::Realign { .. }) => 3,
            Self::Helper(Helper::Conversion { vector, reduction, .. }) => (3 + vector + 2 * reduction.ilog2()) as usize,
        }
    }
}

/// One kernel launch.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// What runs.
    pub kernel: Kernel,
    /// In what shape.
    pub geometry: Geometry,
    /// Its packed arguments, with zeros where the tensor maps go.
    pub args: ArrayVec<u8, { Self::MAX_ARG_BYTES }>,
    /// The maps that the device must encode into them.
    pub maps: ArrayVec<TensorMap, 3>,
}

impl Launch {
    /// No argument list is longer.
    pub const MAX_ARG_BYTES: usize = 768;
}

/// The launches that solve one problem with one solution, to be run in order on one stream.
#[derive(Clone, Debug)]
pub struct Plan<'a> {
    record: &'a Record,
    task: Task<'a>,
    pointers: Pointers,
    pieces: Pieces,
    workspace_bytes: u64,
}

impl<'a> Plan<'a> {
    /// Plans the launches. The solution must be one that does not [refuse](Record::refusal) the request.
    #[inline]
    pub fn new(record: &'a Record, request: &Request, hardware: &'a Hardware, pointers: &Pointers) -> Result<Self> {
        let mut task = Task::new(request, hardware);
        task.request.addresses = [pointers.tensors[0], pointers.tensors[1]];
        let needed = Workspace::new(record, &task);
        let workspace_bytes = needed.bytes;
        if !has_room(record, &task, &needed) {
            return Err(Error::Invalid(format!(
                "solution {} needs {workspace_bytes} bytes of workspace, but has {}",
                record.index, request.workspace_bytes
            )));
        }
        if workspace_bytes > 0 && !pointers.workspace.is_multiple_of(Pointers::WORKSPACE_ALIGNMENT) {
            return Err(Error::Invalid(format!("the workspace is not aligned to {}", Pointers::WORKSPACE_ALIGNMENT)));
        }
        let pieces = Pieces::new(record, &task)?;
        Ok(Self {
            record,
            task,
            pointers: *pointers,
            pieces,
            workspace_bytes: workspace_bytes.min(request.workspace_bytes),
        })
    }

    /// The solution.
    pub fn record(&self) -> &'a Record {
        self.record
    }

    /// The workspace that the launches use.
    pub fn workspace_bytes(&self) -> u64 {
        self.workspace_bytes
    }

    /// Into how many pieces the problem is cut: 1 as a rule, and 0 if D is empty.
    pub fn pieces(&self) -> u64 {
        self.pieces.count()
    }

    /// Packs each launch in turn and hands it to `run`, until that fails.
    pub fn try_for_each<E>(&self, mut run: impl FnMut(&Launch) -> Result<(), E>) -> Result<(), E> {
        let (args, maps) = (ArrayVec::new(), ArrayVec::new());
        let mut launch = Launch { kernel: Kernel::Main, geometry: Geometry::plain([0; 3], 0), args, maps };
        let mut run_piece = |task: &Task<'_>, pointers: &Pointers| {
            let piece = Piece::new(self.record, task, pointers);
            piece.kernels().into_iter().try_for_each(|kernel| {
                piece.pack(kernel, &mut launch);
                run(&launch)
            })
        };
        if self.pieces() == 1 {
            return run_piece(&self.task, &self.pointers);
        }
        (0..self.pieces()).try_for_each(|number| {
            let (task, pointers) = self.pieces.cut(number, &self.task, &self.pointers);
            run_piece(&task, &pointers)
        })
    }

    /// Packs each launch in turn and hands it to `run`.
    pub fn for_each(&self, mut run: impl FnMut(&Launch)) {
        let Ok(()) = self.try_for_each::<Infallible>(|launch| {
            run(launch);
            Ok(())
        });
    }

    /// All launches.
    pub fn launches(&self) -> Vec<Launch> {
        let mut launches = Vec::new();
        self.for_each(|launch| launches.push(launch.clone()));
        launches
    }
}
