//! One solution's kernels on a device.

use tensile_core::Problem;
use tensile_device::{Device, Function, Launch, Module, Stream};
use tensile_select::{Hardware, Kernel, Plan, Pointers, Request, catalogue::Record};

use crate::{Error, Result};

/// A solution's kernels, by [`Kernel::slot`]. All are found at once, so that no later size has to load anything.
#[derive(Debug)]
pub(crate) struct Functions([Option<Function>; Kernel::SLOTS]);

impl Functions {
    /// `find` gives `None` for a kernel that is nowhere. For a helper, that matters only if a launch needs it.
    pub fn new(record: &Record, mut find: impl FnMut(Kernel) -> Result<Option<Function>>) -> Result<Self> {
        let mut functions = [None; Kernel::SLOTS];
        let flags = (record.mapping.stream_k > 0).then_some(Kernel::ClearFlags);
        for kernel in [Kernel::Main].into_iter().chain(record.helpers().into_iter().map(Kernel::Helper)).chain(flags) {
            functions[kernel.slot()] = find(kernel)?;
        }
        Ok(Self(functions))
    }

    pub fn launch(&self, device: &dyn Device, plan: &Plan<'_>, stream: Stream) -> Result<()> {
        plan.try_for_each(|tensile_select::Launch { kernel, geometry, args, maps }| {
            let missing = || Error::CodeObject(format!("no code object has the kernel {}", kernel.name(plan.record())));
            let function = self.0[kernel.slot()].ok_or_else(missing)?;
            Ok(device.launch(function, &Launch { geometry: *geometry, args, maps }, stream)?)
        })
    }
}

/// The kernel, if this module has it.
pub(crate) fn find_in(
    device: &dyn Device,
    module: Module,
    record: &Record,
    kernel: Kernel,
) -> Result<Option<Function>> {
    match device.function(module, &kernel.name(record), record.shared_bytes(kernel)) {
        Err(tensile_device::Error::NoSuchKernel(_)) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// Plans a solution that the caller chose, and so may not be usable. `None` if D is empty.
pub(crate) fn checked_plan<'a>(
    record: &'a Record,
    request: &Request,
    hardware: &'a Hardware,
    pointers: &Pointers,
) -> Result<Option<Plan<'a>>> {
    if is_empty(&request.problem) {
        return Ok(None);
    }
    match record.refusal(request, hardware) {
        Some(refusal) => {
            Err(Error::NoSolution(format!("solution {} cannot solve this problem: {refusal}", record.index)))
        }
        None => Ok(Some(Plan::new(record, request, hardware, pointers)?)),
    }
}

pub(crate) fn is_empty(problem: &Problem) -> bool {
    [problem.m, problem.n, problem.batch].contains(&0)
}

/// A solution outside any library, such as a candidate in tuning.
pub struct Program<'a> {
    device: &'a dyn Device,
    hardware: Hardware,
    record: Record,
    functions: Functions,
}

impl<'a> Program<'a> {
    /// Finds the record's kernel and its [helpers](Record::helpers) in `modules`, which must stay loaded.
    pub fn new(device: &'a dyn Device, record: Record, modules: &[Module]) -> Result<Self> {
        let find = |kernel| {
            modules.iter().find_map(|&module| find_in(device, module, &record, kernel).transpose()).transpose()
        };
        let functions = Functions::new(&record, find)?;
        Ok(Self { device, hardware: crate::hardware(device.info()), record, functions })
    }

    /// Plans as if the device had this many compute units.
    pub fn with_compute_units(mut self, count: u32) -> Self {
        self.hardware.cu_count = count.max(1);
        self
    }

    /// Its record.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// The device, as its record's methods want it.
    pub fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    /// One of its kernels.
    pub fn function(&self, kernel: Kernel) -> Option<Function> {
        self.functions.0[kernel.slot()]
    }

    /// The workspace that [`Self::run`] needs for tensors at these addresses.
    pub fn workspace_bytes(&self, problem: &Problem, pointers: &Pointers) -> u64 {
        self.record.workspace_bytes(&Request::new(*problem).at(pointers), &self.hardware)
    }

    /// Queues the launches. Atomic sums are allowed, and the workspace must have [`Self::workspace_bytes`].
    pub fn run(&self, problem: &Problem, pointers: &Pointers, stream: Stream) -> Result<()> {
        let request = Request { atomics_allowed: true, ..Request::new(*problem).with_workspace(u64::MAX).at(pointers) };
        let plan = checked_plan(&self.record, &request, &self.hardware, pointers)?;
        plan.map_or(Ok(()), |plan| self.functions.launch(self.device, &plan, stream))
    }
}
