//! The process's one emulated GPU, as the environment describes it.

use std::{env, sync::LazyLock};

use tensile_core::Target;
use tensile_device::Error;
use tensile_emu::Emulator;

use crate::status::{Result, Status};

pub struct Runtime {
    pub emulator: Emulator,
    /// What programs are told, which decides which of a library's tunings they choose.
    pub compute_units: u32,
    /// The GPU as which the kernels that are compiled into the program run. It may not have been built for ours.
    pub program_target: Target,
    /// Whether to print a line for each launch.
    pub logs: bool,
}

impl Runtime {
    pub fn get() -> Result<&'static Self> {
        static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(|| Runtime::start().map_err(Status::from));
        RUNTIME.as_ref().map_err(|status| *status)
    }

    fn start() -> tensile_device::Result<Self> {
        let target: Option<Target> = setting("TENSILE_EMU_GPU")?;
        let target = target.ok_or_else(|| Error::Unavailable("set TENSILE_EMU_GPU to a GPU such as gfx942".into()))?;
        Ok(Self {
            emulator: Emulator::new(target)?,
            compute_units: setting("TENSILE_EMU_UNITS")?.map_or(target.gpu.compute_units, std::num::NonZero::get),
            program_target: setting("TENSILE_EMU_PROGRAM_GPU")?.unwrap_or(target),
            logs: setting::<u8>("TENSILE_EMU_LOG")?.is_some_and(|level| level > 0),
        })
    }
}

fn setting<T: std::str::FromStr<Err: std::fmt::Display>>(name: &str) -> tensile_device::Result<Option<T>> {
    let parse = |text: String| text.parse().map_err(|why| Error::Unavailable(format!("{name}: {why}")));
    env::var(name).ok().map(parse).transpose()
}

pub fn emulator() -> Result<&'static Emulator> {
    Ok(&Runtime::get()?.emulator)
}
