//! The GEMM call: select, plan and launch.
//!
//! A code object is loaded when a solution in it first runs. From then on a call reads only what is already there,
//! so it takes no lock of ours, allocates nothing, and can be captured in a graph.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use tensile_device::{Device, Function, Module, Stream};
use tensile_select::{Choice, Kernel, Library, Plan, Pointers, Request};

use crate::{
    Error, Result,
    program::{Functions, checked_plan, find_in, is_empty},
};

/// A library on a device. Threads may share it.
pub struct Gemm {
    device: Arc<dyn Device>,
    library: Library,
    /// By [`Choice::place`].
    functions: Vec<OnceLock<Vec<OnceLock<Box<Functions>>>>>,
    modules: Mutex<HashMap<PathBuf, Module>>,
}

impl Gemm {
    /// Opens the device's library in a folder.
    pub fn open(device: Arc<dyn Device>, folder: impl AsRef<Path>) -> Result<Self> {
        let library = Library::open(folder, crate::hardware(device.info()))?;
        Ok(Self::new(device, library))
    }

    /// Takes a library that was opened for the device's [`hardware`](crate::hardware).
    pub fn new(device: Arc<dyn Device>, library: Library) -> Self {
        let functions = (0..library.file_count()).map(|_| OnceLock::new()).collect();
        Self { device, library, functions, modules: Mutex::default() }
    }

    /// The device.
    pub fn device(&self) -> &dyn Device {
        &*self.device
    }

    /// The library.
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// The workspace with which [`Self::run`] is fastest, whatever the request offers.
    pub fn workspace_bytes(&self, request: &Request) -> Result<u64> {
        let request = Request { like_rocblas: false, ..request.with_workspace(u64::MAX) };
        request.validate()?;
        if is_empty(&request.problem) {
            return Ok(0);
        }
        let [a, b] = request.addresses;
        Ok(self.plan(&request, &Pointers { tensors: [a, b, 0, 0], ..Pointers::default() })?.1.workspace_bytes())
    }

    /// Queues the launches of the best sound solution, and says which that is; none if D is empty.
    pub fn run(&self, request: &Request, pointers: &Pointers, stream: Stream) -> Result<Option<Choice<'_>>> {
        let request = sound(request, pointers)?;
        if is_empty(&request.problem) {
            return Ok(None);
        }
        let (choice, plan) = self.plan(&request, pointers)?;
        self.functions(&choice)?.launch(self.device(), &plan, stream)?;
        Ok(Some(choice))
    }

    /// Queues the launches of one of this library's solutions, if it is usable and sound.
    pub fn run_solution(
        &self,
        choice: &Choice<'_>,
        request: &Request,
        pointers: &Pointers,
        stream: Stream,
    ) -> Result<()> {
        let plan = checked_plan(choice.record, &sound(request, pointers)?, self.library.hardware(), pointers)?;
        plan.map_or(Ok(()), |plan| self.functions(choice)?.launch(self.device(), &plan, stream))
    }

    /// Loads all that [`Self::run`] would, and launches nothing. Call it before capturing a graph.
    pub fn prepare(&self, request: &Request, pointers: &Pointers) -> Result<Option<Choice<'_>>> {
        let request = sound(request, pointers)?;
        if is_empty(&request.problem) {
            return Ok(None);
        }
        let (choice, _) = self.plan(&request, pointers)?;
        self.load(&choice).map(|()| Some(choice))
    }

    /// Loads a solution's kernels.
    pub fn load(&self, choice: &Choice<'_>) -> Result<()> {
        self.functions(choice).map(drop)
    }

    #[inline]
    fn plan<'a>(&'a self, request: &Request, pointers: &Pointers) -> Result<(Choice<'a>, Plan<'a>)> {
        self.library.plan(request, pointers)?.ok_or_else(|| self.no_solution(request))
    }

    #[cold]
    fn no_solution(&self, request: &Request) -> Error {
        Error::NoSolution(self.library.why_none(request))
    }

    #[inline]
    fn functions(&self, choice: &Choice<'_>) -> Result<&Functions> {
        let [file, position] = choice.place();
        let slot = &self.functions[file].get_or_init(|| choice.siblings().map(|_| OnceLock::new()).collect())[position];
        if let Some(functions) = slot.get() {
            return Ok(functions);
        }
        let functions = Functions::new(choice.record, |kernel| self.find(choice, kernel))?;
        Ok(slot.get_or_init(|| Box::new(functions)))
    }

    #[cold]
    fn find(&self, choice: &Choice<'_>, kernel: Kernel) -> Result<Option<Function>> {
        for path in self.library.code_objects(choice, kernel) {
            if let Some(function) = find_in(self.device(), self.module(path)?, choice.record, kernel)? {
                return Ok(Some(function));
            }
        }
        if kernel != Kernel::Main {
            return Ok(None);
        }
        let expected = choice.catalogue().with_file_name(choice.code_object_name());
        Err(Error::CodeObject(format!("{} is missing, or lacks the kernel {}", expected.display(), choice.record.name)))
    }

    fn module(&self, path: PathBuf) -> Result<Module> {
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&module) = modules.get(&path) {
            return Ok(module);
        }
        let image = fs::read(&path).map_err(|cause| tensile_select::Error::Io { path: path.clone(), cause })?;
        let module =
            self.device.load(&image).map_err(|error| Error::CodeObject(format!("{}: {error}", path.display())))?;
        modules.insert(path, module);
        Ok(module)
    }
}

/// The request as it really is: checked, about these very pointers, and with none of rocBLAS's assumptions.
#[inline]
fn sound(request: &Request, pointers: &Pointers) -> Result<Request> {
    request.validate()?;
    Ok(Request { like_rocblas: false, ..request.at(pointers) })
}

impl Drop for Gemm {
    fn drop(&mut self) {
        let modules = self.modules.get_mut().unwrap_or_else(PoisonError::into_inner);
        // A kernel may still be running. These fail only after a fault, which the call that met it has reported.
        if !modules.is_empty() {
            _ = self.device.synchronize();
        }
        modules.drain().for_each(|(_, module)| _ = self.device.unload(module));
    }
}
