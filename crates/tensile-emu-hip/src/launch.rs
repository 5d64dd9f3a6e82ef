//! Modules and launches, of loaded code objects and of the kernels that are compiled into the program.

use std::{
    cell::Cell,
    collections::BTreeMap,
    ffi::{CStr, c_char, c_int},
    ptr::with_exposed_provenance,
    slice,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tensile_device::{Device, Function, Module};
use tensile_emu::Dispatch;

use crate::{
    exports,
    image::code_object,
    runtime::{Runtime, emulator},
    status::{Result, Status, give},
    stream::{Stream, enqueue, record, spend},
};

/// The keys of the `extra` list of a launch.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;
const END: usize = 3;

#[derive(Clone, Copy)]
#[repr(C)]
struct Dim3([u32; 3]);

#[derive(Clone, Copy)]
struct Configuration {
    groups: Dim3,
    threads: Dim3,
    shared_bytes: usize,
    stream: Stream,
}

/// What clang registers for each translation unit.
#[repr(C)]
struct FatBinary {
    magic: u32,
    version: u32,
    bundle: *const u8,
}

/// The program's own kernels. They are registered before `main`, so nothing is loaded until it is launched.
struct Registry {
    /// The address of a host stub, to those of its bundle and its name.
    kernels: BTreeMap<usize, (usize, usize)>,
    loaded: BTreeMap<usize, Module>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry { kernels: BTreeMap::new(), loaded: BTreeMap::new() });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    /// Between the two halves of a `<<<...>>>`.
    static PUSHED: Cell<Option<Configuration>> = const { Cell::new(None) };
}

/// # Safety
/// `name` is a C string.
unsafe fn find(module: Module, name: *const c_char) -> Result<Function> {
    // SAFETY: as the caller promises.
    Ok(emulator()?.function(module, &unsafe { CStr::from_ptr(name) }.to_string_lossy(), 0)?)
}

/// Packs the arguments, which are given one by one or else in `extra`.
///
/// # Safety
/// Both lists are null or as HIP describes them.
unsafe fn arguments(function: Function, each: *const *const u8, mut extra: *const usize) -> Result<Vec<u8>> {
    let (mut packed, mut buffer, mut len) = (Vec::new(), 0, 0);
    // SAFETY: as the caller promises.
    unsafe {
        if !each.is_null() {
            for (index, place) in emulator()?.arguments(function)?.into_iter().enumerate() {
                packed.resize(place.start, 0);
                packed.extend(slice::from_raw_parts(*each.add(index), place.len()));
            }
            return Ok(packed);
        }
        while !extra.is_null() && *extra != END {
            match *extra {
                BUFFER_POINTER => buffer = *extra.add(1),
                BUFFER_SIZE => len = *with_exposed_provenance::<usize>(*extra.add(1)),
                _ => return Err(Status::INVALID_VALUE),
            }
            extra = extra.add(2);
        }
        Ok(if buffer == 0 { packed } else { slice::from_raw_parts(with_exposed_provenance(buffer), len).to_vec() })
    }
}

fn launch(function: Function, configuration: Configuration, args: Vec<u8>) -> Result {
    let Configuration { groups: Dim3(groups), threads: Dim3(threads), shared_bytes, stream } = configuration;
    let shared_bytes = shared_bytes.try_into().map_err(|_| Status::INVALID_VALUE)?;
    enqueue(stream, move || {
        let (Runtime { emulator, logs, .. }, dispatch) =
            (Runtime::get()?, Dispatch { groups, threads, shared_bytes, args: &args });
        if *logs {
            eprintln!("tensile-emu: launch {} {groups:?} {threads:?}", emulator.name(function)?);
        }
        spend(|| Ok(emulator.profile(function, dispatch)?.estimate))?;
        Ok(emulator.dispatch(function, dispatch)?)
    })
}

exports! {
    fn hipModuleLoadData(module: *mut usize, image: *const u8) {
        give(module, emulator()?.load(code_object(image)?)?.0)
    }

    fn hipModuleUnload(module: usize) {
        Ok(emulator()?.unload(Module(module))?)
    }

    fn hipModuleGetFunction(function: *mut usize, module: usize, name: *const c_char) {
        give(function, find(Module(module), name)?.0)
    }

    fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(groups: *mut u32, function: usize, threads: u32, shared_bytes: usize) {
        give(groups, emulator()?.occupancy(Function(function), threads, shared_bytes as u32)?)
    }

    fn hipModuleLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared_bytes: u32,
        stream: Stream, each: *const *const u8, extra: *const usize,
    ) {
        let (groups, threads, shared_bytes) = (Dim3([x, y, z]), Dim3([width, height, depth]), shared_bytes as usize);
        let function = Function(function);
        launch(function, Configuration { groups, threads, shared_bytes, stream }, arguments(function, each, extra)?)
    }

    fn hipExtModuleLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared_bytes: usize,
        stream: Stream, each: *const *const u8, extra: *const usize, start: usize, stop: usize, _flags: u32,
    ) {
        // This call counts work items. Partial groups are not supported.
        let whole = |items: u32, threads| items.checked_rem(threads).filter(|rest| *rest == 0).map(|_| items / threads);
        let [Some(x), Some(y), Some(z)] = [whole(x, width), whole(y, height), whole(z, depth)] else {
            return Err(Status::INVALID_VALUE);
        };
        let (groups, threads, function) = (Dim3([x, y, z]), Dim3([width, height, depth]), Function(function));
        let mark = |event| if event == 0 { Ok(()) } else { record(event, stream) };
        mark(start)?;
        launch(function, Configuration { groups, threads, shared_bytes, stream }, arguments(function, each, extra)?)?;
        mark(stop)
    }

    fn hipLaunchKernel(stub: usize, groups: Dim3, threads: Dim3, each: *const *const u8, shared_bytes: usize, stream: Stream) {
        let (bundle, name) = *registry().kernels.get(&stub).ok_or(Status::NOT_FOUND)?;
        let loaded = registry().loaded.get(&bundle).copied();
        let Runtime { emulator, program_target, .. } = Runtime::get()?;
        let module = match loaded {
            Some(module) => module,
            None => emulator.load_as(code_object(with_exposed_provenance(bundle))?, *program_target)?,
        };
        registry().loaded.insert(bundle, module);
        let function = find(module, with_exposed_provenance(name))?;
        let args = arguments(function, each, std::ptr::null())?;
        launch(function, Configuration { groups, threads, shared_bytes, stream }, args)
    }

    fn __hipPushCallConfiguration(groups: Dim3, threads: Dim3, shared_bytes: usize, stream: Stream) {
        PUSHED.set(Some(Configuration { groups, threads, shared_bytes, stream }));
        Ok(())
    }

    fn __hipPopCallConfiguration(groups: *mut Dim3, threads: *mut Dim3, shared_bytes: *mut usize, stream: *mut Stream) {
        let pushed = PUSHED.take().ok_or(Status::ILLEGAL_STATE)?;
        give(groups, pushed.groups)?;
        give(threads, pushed.threads)?;
        give(shared_bytes, pushed.shared_bytes)?;
        give(stream, pushed.stream)
    }

    fn __hipRegisterFunction(bundle: usize, stub: usize, _symbol: usize, name: usize, _thread_limit: c_int) {
        registry().kernels.insert(stub, (bundle, name));
        Ok(())
    }

    fn __hipUnregisterFatBinary(bundle: usize) {
        registry().kernels.retain(|_, (owner, _)| *owner != bundle);
        let module = registry().loaded.remove(&bundle);
        module.map_or(Ok(()), |module| Ok(emulator()?.unload(module)?))
    }
}

/// The bundle's address serves as its handle.
#[unsafe(no_mangle)]
extern "C" fn __hipRegisterFatBinary(binary: &FatBinary) -> *const u8 {
    binary.bundle
}
