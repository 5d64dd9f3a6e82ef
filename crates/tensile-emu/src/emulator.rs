//! The emulator as a [`Device`].

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rustc_hash::FxHashMap;
use tensile_compile::code_object::bundle;
use tensile_core::{Family, Target, Vendor};
use tensile_device::{Device, Error, Function, Info, Launch, Module, Result, Stream};

use crate::{
    code_object::CodeObject,
    counters::Profile,
    decode::{self, Program},
    dispatch::{Dispatch, Runner},
    estimate,
    kernel::Kernel,
    memory::{Memory, Region},
};

const MEMORY_BYTES: u64 = 16 << 30;
const DEFAULT_INSTRUCTION_LIMIT: u64 = 1 << 28;

/// An emulated AMD GPU.
///
/// A launch runs to its end on the calling thread, and holds the device meanwhile: for parallel work, give each thread
/// an emulator. It stays usable after a fault.
pub struct Emulator {
    info: Info,
    instruction_limit: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    memory: Memory,
    modules: FxHashMap<Module, LoadedModule>,
    kernels: FxHashMap<Function, (Kernel, Program)>,
    /// The streams of [`Device::time`], with the estimates of their launches so far.
    timed: FxHashMap<Stream, Duration>,
    handles: usize,
}

struct LoadedModule {
    code: CodeObject,
    target: Target,
    functions: FxHashMap<String, Function>,
}

impl State {
    fn handle(&mut self) -> usize {
        self.handles += 1;
        self.handles
    }

    fn locate(&mut self, access: &'static str, address: u64, bytes: usize) -> Result<(&mut Region, usize)> {
        self.memory.find(access, address, bytes).map_err(|cause| Error::Call(cause.to_string()))
    }

    fn new_region(&self, bytes: u64) -> Result<Region> {
        let fits = bytes <= MEMORY_BYTES.saturating_sub(self.memory.allocated);
        fits.then(|| Region::new(bytes as usize)).ok_or(Error::OutOfMemory { bytes })
    }
}

fn unknown(handle: impl std::fmt::Debug) -> Error {
    Error::Call(format!("{handle:?} is not loaded"))
}

impl Emulator {
    /// Starts an emulated GPU.
    ///
    /// # Errors
    /// If the target is not AMD's, or LLVM's library is missing or too old for it.
    pub fn new(target: Target) -> Result<Self> {
        require(target)?;
        let wide = if target.family() >= Family::Rdna4 { 65_535 } else { u32::MAX };
        let info = Info {
            name: format!("emulated {}", target.gpu.name),
            target,
            compute_units: target.gpu.compute_units,
            is_apu: false,
            memory_bytes: MEMORY_BYTES,
            cache_bytes: 0,
            max_groups: [i32::MAX as u32, wide, wide],
            emulated: true,
        };
        Ok(Self { info, instruction_limit: DEFAULT_INSTRUCTION_LIMIT, state: Mutex::default() })
    }

    /// Sets after how many instructions a work group counts as a runaway. The default is 2²⁸.
    #[must_use]
    pub fn with_instruction_limit(self, instruction_limit: u64) -> Self {
        Self { instruction_limit, ..self }
    }

    /// Loads code whose kernels run as they would on `target`, on this device's memory. No hardware can do that.
    pub fn load_as(&self, image: &[u8], target: Target) -> Result<Module> {
        require(target)?;
        let mut state = self.state();
        let code = unbundle(image, target).and_then(|image| CodeObject::load(&image, &mut state.memory));
        let code = code.map_err(|why| Error::Call(format!("cannot load the code object: {why}")))?;
        let module = Module(state.handle());
        state.modules.insert(module, LoadedModule { code, target, functions: FxHashMap::default() });
        Ok(module)
    }

    /// Runs a kernel with work groups of any shape.
    pub fn dispatch(&self, function: Function, dispatch: Dispatch<'_>) -> Result<()> {
        self.start(function, &dispatch, |runner| runner.run())
    }

    /// Counts what the first work group of a launch does, and leaves memory as it was.
    pub fn profile<'a>(&self, function: Function, launch: impl Into<Dispatch<'a>>) -> Result<Profile> {
        self.start(function, &launch.into(), |runner| runner.profile())
    }

    /// A kernel's name.
    pub fn name(&self, function: Function) -> Result<String> {
        self.describe(function, |kernel| kernel.name.clone())
    }

    /// Where each of a kernel's declared arguments goes among the packed ones.
    pub fn arguments(&self, function: Function) -> Result<Vec<Range<usize>>> {
        self.describe(function, |kernel| {
            let declared = kernel.metadata.arguments.iter().filter(|argument| argument.hidden().is_none());
            declared.map(|argument| argument.bytes()).collect()
        })
    }

    /// How many work groups of a kernel fit a compute unit at once.
    pub fn occupancy(&self, function: Function, threads: u32, shared_bytes: u32) -> Result<u32> {
        self.describe(function, |kernel| {
            let waves = threads.div_ceil(kernel.isa.lanes as u32).max(1);
            estimate::occupancy(kernel, waves, kernel.lds_bytes.saturating_add(shared_bytes))
        })
    }

    /// The memory that is not allocated.
    pub fn free_bytes(&self) -> u64 {
        MEMORY_BYTES.saturating_sub(self.state().memory.allocated)
    }

    /// Allocates zeroed memory whose device address is also its host address. [`Device::free`] frees it.
    pub fn alloc_shared(&self, bytes: u64) -> Result<u64> {
        let mut state = self.state();
        let mut region = state.new_region(bytes.max(1))?;
        let address = region.overwrite(0..region.bytes.len()).as_mut_ptr().expose_provenance() as u64;
        state.memory.insert_at(address, region);
        Ok(address)
    }

    /// Whether an address is of the kind that [`Device::alloc`] gives, which no host pointer is.
    pub fn is_device_address(address: u64) -> bool {
        Memory::ARENA.contains(&address)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn describe<T>(&self, function: Function, read: impl FnOnce(&Kernel) -> T) -> Result<T> {
        self.state().kernels.get(&function).map(|(kernel, _)| read(kernel)).ok_or_else(|| unknown(function))
    }

    fn start<T>(
        &self,
        function: Function,
        dispatch: &Dispatch<'_>,
        run: impl FnOnce(&mut Runner<'_>) -> std::result::Result<T, String>,
    ) -> Result<T> {
        let State { memory, kernels, .. } = &mut *self.state();
        let (kernel, program) = kernels.get_mut(&function).ok_or_else(|| unknown(function))?;
        let refuse = |why| Error::Call(format!("cannot launch {}: {why}", kernel.name));
        dispatch.validate(kernel, self.info.max_groups).map_err(refuse)?;
        let runner = Runner::new(dispatch, kernel, program, memory, self.instruction_limit);
        run(&mut runner.ok_or(Error::OutOfMemory { bytes: dispatch.args.len() as u64 })?).map_err(Error::Fault)
    }
}

fn require(target: Target) -> Result<()> {
    if target.vendor() != Vendor::Amd {
        return Err(Error::Unavailable(format!("the emulator runs only AMD GPUs, and {target} is not one")));
    }
    decode::require(target.gpu).map_err(Error::Unavailable)
}

/// The image itself or, of an offload bundle, the entry that runs on `ours`.
fn unbundle(image: &[u8], ours: Target) -> std::result::Result<Cow<'_, [u8]>, Box<dyn std::error::Error>> {
    if !bundle::is_bundle(image) {
        return Ok(image.into());
    }
    let entry = bundle::entries(image)?.into_iter().find(|entry| check_target(&entry.target, ours).is_ok());
    Ok(entry.ok_or_else(|| format!("it has no code for {ours}"))?.code)
}

/// Refuses code for another GPU, which would decode as nonsense.
fn check_target(id: &str, ours: Target) -> std::result::Result<(), String> {
    let built: Target = id.trim_start_matches("amdgcn-amd-amdhsa--").parse().map_err(|error| format!("{error}"))?;
    let same_family = built.family() == ours.family()
        || matches!((built.family(), ours.family()), (Family::Vega, Family::Vega20) | (Family::Cdna3, Family::Cdna4));
    let same_mode = built.xnack.zip(ours.xnack).is_none_or(|(built, ours)| built == ours);
    let runs = same_mode && (built.gpu == ours.gpu || (built.gpu.is_generic() && same_family));
    runs.ok_or_else(|| format!("it was built for {built}, not {ours}"))
}

impl Device for Emulator {
    fn info(&self) -> &Info {
        &self.info
    }

    fn alloc(&self, bytes: u64) -> Result<u64> {
        let mut state = self.state();
        let region = state.new_region(bytes)?;
        state.memory.insert(region).ok_or(Error::OutOfMemory { bytes })
    }

    fn free(&self, address: u64) -> Result<()> {
        let region = self.state().memory.remove(address);
        region.map(drop).ok_or_else(|| Error::Call(format!("{address:#x} is not the start of an allocation")))
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let mut state = self.state();
        let (region, at) = state.locate("write", address, bytes.len())?;
        region.overwrite(at..at + bytes.len()).copy_from_slice(bytes);
        Ok(())
    }

    /// Bytes that nothing wrote read as `0xff`.
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.state().locate("read", address, bytes.len()).map(|(region, at)| region.download(at, bytes))
    }

    fn fill(&self, address: u64, value: u8, bytes: u64) -> Result<()> {
        let mut state = self.state();
        let (region, at) = state.locate("write", address, bytes as usize)?;
        region.overwrite(at..at + bytes as usize).fill(value);
        Ok(())
    }

    fn load(&self, image: &[u8]) -> Result<Module> {
        self.load_as(image, self.info.target)
    }

    fn unload(&self, module: Module) -> Result<()> {
        let mut state = self.state();
        let loaded = state.modules.remove(&module).ok_or_else(|| unknown(module))?;
        state.memory.remove(loaded.code.base);
        loaded.functions.values().for_each(|function| drop(state.kernels.remove(function)));
        Ok(())
    }

    fn function(&self, module: Module, name: &str, _shared_bytes: u32) -> Result<Function> {
        let mut state = self.state();
        let function = Function(state.handle());
        let State { memory, modules, kernels, .. } = &mut *state;
        let LoadedModule { code, target, functions } = modules.get_mut(&module).ok_or_else(|| unknown(module))?;
        if let Some(&known) = functions.get(name) {
            return Ok(known);
        }
        let address = code.descriptor(name).ok_or_else(|| Error::NoSuchKernel(name.into()))?;
        let mut read = || {
            let metadata = code.metadata(name).map_err(|why| why.to_string())?;
            metadata.target.as_deref().map_or(Ok(()), |id| check_target(id, *target))?;
            let (region, at) = memory.find("read", address, 64).map_err(|cause| cause.to_string())?;
            Kernel::new(name, target.gpu, code.base, (address, &region.bytes[at..at + 64]), metadata)
        };
        let kernel = read().map_err(|why| Error::Call(format!("cannot load {name}: {why}")))?;
        let program = Program::new(kernel.isa, kernel.registers);
        kernels.insert(function, (kernel, program));
        functions.insert(name.into(), function);
        Ok(function)
    }

    fn launch(&self, function: Function, launch: &Launch<'_>, stream: Stream) -> Result<()> {
        if !launch.maps.is_empty() || launch.geometry.cluster > 1 {
            return Err(Error::Call("AMD GPUs have neither tensor maps nor clusters".into()));
        }
        if !self.state().timed.contains_key(&stream) {
            return self.dispatch(function, launch.into());
        }
        let estimate = self.profile(function, launch)?.estimate;
        self.state().timed.entry(stream).and_modify(|sum| *sum += estimate);
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// Sums the estimates of [`Emulator::profile`], so it costs one work group a launch and changes no memory.
    fn time(&self, samples: usize, work: &mut dyn FnMut(Stream) -> Result<()>) -> Result<Vec<Duration>> {
        let stream = Stream(self.state().handle());
        self.state().timed.insert(stream, Duration::ZERO);
        let outcome = work(stream);
        let sum = self.state().timed.remove(&stream).unwrap_or_default();
        outcome.map(|()| vec![sum; samples])
    }
}
