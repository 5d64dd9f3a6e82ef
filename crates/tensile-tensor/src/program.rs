//! A compiled plan on a device.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tensile_codegen::tensor::pack_arguments;
use tensile_core::{Problem, Scalar, launch::Geometry};
use tensile_device::{Device, Function, Launch, Module, Stream};
use tensile_select::{Hardware, Kernel, Pointers, Request, catalogue::Record};

use crate::{
    Arguments, Error, Result, Role,
    compiled::{Call, Compiled, CompiledStep},
};

/// Where a kernel finds one of its tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Location {
    Nowhere,
    /// This many bytes from a tensor's address.
    Tensor(Role, i64),
    /// This many bytes into the workspace.
    Workspace(u64),
}

/// Where it gets one of its scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Factor {
    Zero,
    One,
    /// From [`Arguments::scalars`].
    Given(usize),
}

enum Launcher {
    Tensor(Function, Geometry),
    Gemm { record: Box<Record>, problem: Box<Problem>, scratch: u64, functions: Vec<(usize, Function)> },
}

type LoadedStep = (Launcher, [Location; 4], [Factor; 3]);

pub struct Program {
    device: Arc<dyn Device>,
    hardware: Hardware,
    modules: Vec<Module>,
    steps: Vec<LoadedStep>,
    unweighted: Option<Vec<LoadedStep>>,
    pub workspace_bytes: u64,
    pub description: String,
}

impl Program {
    pub fn load(device: Arc<dyn Device>, compiled: Compiled) -> Result<Self> {
        let Compiled { steps, unweighted, workspace_bytes, description } = compiled;
        let hardware = tensile_runtime::hardware(device.info());
        let mut program =
            Self { device, hardware, modules: vec![], steps: vec![], unweighted: None, workspace_bytes, description };
        let mut load = |steps: Vec<_>| steps.into_iter().map(|step| program.load_step(step)).try_collect();
        (program.steps, program.unweighted) = (load(steps)?, unweighted.map(load).transpose()?);
        Ok(program)
    }

    fn load_step(&mut self, CompiledStep { code, call, places, factors }: CompiledStep) -> Result<LoadedStep> {
        let (device, module) = (&*self.device, self.device.load(&code)?);
        self.modules.push(module);
        let launcher = match call {
            Call::Tensor { name, groups, threads, shared_bytes, overlap } => {
                let geometry = Geometry { shared_bytes, overlap, ..Geometry::plain([groups, 1, 1], threads) };
                Launcher::Tensor(device.function(module, &name, shared_bytes)?, geometry)
            }
            Call::Gemm { record, problem, scratch } => {
                let unreadable = |cause| Error::Unsupported(format!("the plan's GEMM is unreadable: {cause}"));
                let record = Record::from_bytes(&record).map_err(unreadable)?;
                let find = |kernel: Kernel| {
                    let function = device.function(module, &kernel.name(&record), record.shared_bytes(kernel));
                    function.map(|it| (kernel.slot(), it))
                };
                let kernels = record.helpers().into_iter().map(Kernel::Helper).chain([Kernel::Main]);
                let functions = kernels.map(find).try_collect()?;
                Launcher::Gemm { record: record.into(), problem, scratch, functions }
            }
        };
        Ok((launcher, places, factors))
    }

    /// Queues the kernels, for arguments that have been checked.
    pub fn run(&self, arguments: &Arguments, stream: Stream) -> tensile_device::Result<()> {
        let unweighted = self.unweighted.as_ref().filter(|_| arguments.scalars[0] == Scalar::default());
        for (launcher, places, factors) in unweighted.unwrap_or(&self.steps) {
            let tensors = places.map(|place| match place {
                Location::Nowhere => 0,
                Location::Tensor(role, offset) => arguments.address(role).wrapping_add_signed(offset),
                Location::Workspace(offset) => arguments.workspace + offset,
            });
            let scalars @ [alpha, _, beta] = factors.map(|factor| match factor {
                Factor::Zero => Scalar::default(),
                Factor::One => 1.0.into(),
                Factor::Given(index) => arguments.scalars[index],
            });
            match *launcher {
                Launcher::Tensor(function, geometry) => {
                    let args = &pack_arguments(tensors, scalars);
                    self.device.launch(function, &Launch { geometry, args, maps: &[] }, stream)?;
                }
                Launcher::Gemm { ref record, ref problem, scratch, ref functions } => {
                    let pointers =
                        Pointers { tensors, workspace: arguments.workspace + scratch, ..Pointers::default() };
                    let request =
                        Request::new(Problem { alpha, beta, ..**problem }).with_workspace(u64::MAX).at(&pointers);
                    let plan = tensile_select::Plan::new(record, &request, &self.hardware, &pointers);
                    plan.map_err(|error| tensile_device::Error::Call(error.to_string()))?.try_for_each(|launch| {
                        let found = functions.iter().find(|(slot, _)| *slot == launch.kernel.slot());
                        let (_, function) = found.expect("every helper was compiled");
                        let launch = Launch { geometry: launch.geometry, args: &launch.args, maps: &launch.maps };
                        self.device.launch(*function, &launch, stream)
                    })?;
                }
            }
        }
        Ok(())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // The kernels may still be queued. Both calls fail only after a fault, which the caller meets elsewhere.
        _ = self.device.synchronize();
        self.modules.iter().for_each(|&module| _ = self.device.unload(module));
    }
}
