//! Tuned plans that ship with a program, and load with no compiler.
//!
//! Each is a file `tensors/GPU/NAME.plan` in a library's folder. Its name hashes the canonical operation, so finding one
//! reads nothing else, and libraries can be copied over each other.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tensile_core::Target;
use tensile_device::Device;

use crate::{Compiled, Error, Operation, Plan, Result};

/// A file is this, the version, a hash of the rest, and an [`Entry`] as MessagePack.
const MAGIC: &[u8] = b"tensile tensor plan\n";
/// Changes with the layout of an entry, the names of files, and the arguments of tensor kernels.
const VERSION: u32 = 1;
const EXTENSION: &str = "plan";

/// The tensor plans in a library's folder.
pub struct Library {
    folder: PathBuf,
}

/// One of them.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// What it computes.
    pub operation: Operation,
    /// How.
    pub compiled: Compiled,
}

/// Alignments are left out, since each run checks the addresses themselves.
fn file_name(operation: &Operation) -> String {
    let Operation { kind, mut inputs, mut addend, mut output } = operation.canonical();
    inputs.iter_mut().chain(&mut addend).chain([&mut output]).for_each(|tensor| tensor.alignment = 0);
    let bytes = rmp_serde::to_vec(&Operation { kind, inputs, addend, output }).expect("operations are plain data");
    format!("{}.{EXTENSION}", &blake3::hash(&bytes).to_hex()[..32])
}

/// What a folder holds, in order; nothing if there is no such folder.
fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(folder).and_then(|entries| entries.map_ok(|entry| entry.path()).collect::<io::Result<Vec<_>>>())
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(vec![]),
        found => Ok(found.map_err(|error| Error::Io(folder.into(), error))?.into_iter().sorted().collect()),
    }
}

impl Library {
    /// The library in `folder`, which need not exist yet.
    pub fn at(folder: impl AsRef<Path>) -> Self {
        Self { folder: folder.as_ref().join("tensors") }
    }

    fn folder_of(&self, target: Target) -> PathBuf {
        self.folder.join(target.to_string().replace(":xnack", "-xnack"))
    }

    /// The GPUs that it has plans for.
    pub fn targets(&self) -> Result<Vec<Target>> {
        let target = |path: &PathBuf| path.file_name()?.to_str()?.replace("-xnack", ":xnack").parse().ok();
        Ok(children(&self.folder)?.iter().filter_map(target).collect())
    }

    /// The files of one of those.
    pub fn files(&self, target: Target) -> Result<Vec<PathBuf>> {
        let is_plan = |path: &PathBuf| path.extension().is_some_and(|extension| extension == EXTENSION);
        Ok(children(&self.folder_of(target))?.into_iter().filter(is_plan).collect())
    }

    /// Adds a plan, in place of any other for the same operation. The file appears whole or not at all.
    pub fn add(&self, target: Target, entry: &Entry) -> Result<PathBuf> {
        let (folder, body) = (self.folder_of(target), rmp_serde::to_vec_named(entry).expect("plans are plain data"));
        let path = folder.join(file_name(&entry.operation));
        let write = || {
            fs::create_dir_all(&folder)?;
            let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(&folder)?;
            file.write_all(&[MAGIC, &VERSION.to_le_bytes(), blake3::hash(&body).as_bytes(), &body].concat())?;
            Ok(file.persist(&path)?)
        };
        write().map_err(|error| Error::Io(path.clone(), error))?;
        Ok(path)
    }

    /// Loads the plan of an operation, whose indices may have any labels and whose dimensions may come in any order.
    pub fn plan(&self, device: &Arc<dyn Device>, operation: &Operation) -> Result<Plan> {
        operation.validate()?;
        let (target, name) = (device.info().target, file_name(operation));
        let mut paths = [target, Target { xnack: None, ..target }].into_iter().map(|it| self.folder_of(it).join(&name));
        let Some(path) = paths.find(|path| path.exists()) else {
            self.folder.metadata().map_err(|error| Error::Io(self.folder.clone(), error))?;
            return Err(Error::Absent { folder: self.folder.clone(), target });
        };
        let Entry { operation, compiled } = Entry::read(&path)?;
        Plan::load(device, &operation, compiled)
    }
}

impl Entry {
    /// Reads one of [`Library::files`].
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).map_err(|error| Error::Io(path.into(), error))?;
        Self::decode(&bytes, path).map_err(|cause| Error::Corrupt(path.into(), cause))
    }

    fn decode(bytes: &[u8], path: &Path) -> std::result::Result<Self, String> {
        let (version, rest) =
            bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or("not a tensor plan")?;
        let version = u32::from_le_bytes(*version);
        if version != VERSION {
            return Err(format!("its format is version {version}, and this release reads {VERSION}"));
        }
        let sound = rest.split_first_chunk().filter(|(hash, body)| blake3::hash(body).as_bytes() == *hash);
        let (_, body) = sound.ok_or("it is damaged or cut short")?;
        let entry: Self = rmp_serde::from_slice(body).map_err(|error| error.to_string())?;
        entry.operation.validate().map_err(|error| error.to_string())?;
        let name = file_name(&entry.operation);
        if path.ends_with(&name) { Ok(entry) } else { Err(format!("it is the plan that should be named {name}")) }
    }
}
