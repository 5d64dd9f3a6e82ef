//! Puts a library in place all at once.
//!
//! While a build runs, its files wait in one file that has no name, so a killed build leaves nothing behind. At the end
//! the next state of the folder is laid out beside it, with links to whatever stays, and the two folders are swapped.
//! The manifest records what we wrote, and only that is ever removed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{CWD, FlockOperation, RenameFlags};
use rustix::io::Errno;
use tensile_core::{Gpu, Target};

use crate::error::At;
use crate::{Error, Goal, LIBRARY_FOLDER, Result};

/// The list of a library's files, one to a line, relative to itself.
pub const MANIFEST: &str = "TensileManifest.txt";

/// The files of a build, which threads may add in any order.
pub(crate) struct Output {
    out: PathBuf,
    folder: &'static str,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    spool: Option<File>,
    files: BTreeMap<String, Range<u64>>,
}

impl Output {
    pub fn new(out: &Path, folder: &'static str) -> Self {
        Self { out: out.to_owned(), folder, waiting: Mutex::default() }
    }

    /// Makes sure that files can be added, before any work is spent on them.
    pub fn prepare(&self) -> Result<()> {
        let spool = &mut self.waiting.lock().expect("no holder panics").spool;
        if spool.is_none() {
            *spool = Some(fs::create_dir_all(&self.out).and_then(|()| tempfile::tempfile_in(&self.out)).at(&self.out)?);
        }
        Ok(())
    }

    pub fn add(&self, name: String, bytes: &[u8]) -> Result<()> {
        self.prepare()?;
        let mut waiting = self.waiting.lock().expect("no holder panics");
        let spool = waiting.spool.as_mut().expect("it was prepared");
        let start = spool.stream_position().and_then(|start| spool.write_all(bytes).map(|()| start));
        let start = start.at(&self.out.join(self.folder).join(&name))?;
        waiting.files.insert(name, start..start + bytes.len() as u64);
        Ok(())
    }

    pub fn names(&self) -> Vec<String> {
        self.waiting.lock().expect("no holder panics").files.keys().cloned().collect()
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let waiting = self.waiting.lock().expect("no holder panics");
        let place = &waiting.files[name];
        let mut bytes = vec![0; (place.end - place.start) as usize];
        waiting.spool.as_ref().expect("a file was added").read_exact_at(&mut bytes, place.start).at(&self.out)?;
        Ok(bytes)
    }

    /// Replaces what earlier builds made for `targets`, and returns the number and the size of the new files.
    pub fn commit(self, targets: &[Target], goal: Goal) -> Result<(usize, u64)> {
        self.prepare()?;
        // If the folder is a link, it is the folder behind it that is replaced.
        let named = self.out.join(self.folder);
        let folder = named.canonicalize().unwrap_or(named);
        let parent = folder.parent().unwrap_or(&self.out);
        let [next, previous] = ["next", "previous"].map(|role| parent.join(format!(".tensile-{}-{role}", self.folder)));
        let lock = File::open(parent).at(parent)?;
        // Builds into one folder take turns, where the file system can lock.
        _ = rustix::fs::flock(&lock, FlockOperation::LockExclusive);

        // A build that was killed in this very function may have left these.
        if previous.exists() && !folder.exists() {
            fs::rename(&previous, &folder).at(&previous)?;
        }
        let clear =
            || [&next, &previous].into_iter().filter(|it| it.exists()).try_for_each(|it| fs::remove_dir_all(it).at(it));
        clear()?;
        let outcome = self.lay_out(&folder, &next, targets, goal).and_then(|totals| {
            swap(&next, &folder, &previous).at(&folder)?;
            Ok(totals)
        });
        if folder.exists() || !previous.exists() {
            clear()?;
        }
        outcome
    }

    fn lay_out(&self, folder: &Path, next: &Path, targets: &[Target], goal: Goal) -> Result<(usize, u64)> {
        let names = self.names();
        let mut listed = listed_by_us(folder)?;
        let mut replaced = BTreeSet::from([MANIFEST.to_owned()]);
        if goal != Goal::Manifest {
            replaced.extend(take_outdated(&mut listed, targets).into_iter().chain(names.iter().cloned()));
        }
        if folder.exists() {
            link_tree(folder, next, &replaced)?
        } else {
            fs::create_dir(next).at(next)?
        }

        let mut bytes = 0;
        for name in names.iter().filter(|_| goal != Goal::Manifest) {
            let (path, contents) = (next.join(name), self.read(name)?);
            let parent = path.parent().expect("it lies in `next`");
            fs::create_dir_all(parent).and_then(|()| fs::write(&path, &contents)).at(&folder.join(name))?;
            bytes += contents.len() as u64;
        }
        listed.extend(names.iter().cloned());
        let manifest: String = listed.iter().flat_map(|name| [name, "\n"]).collect();
        fs::write(next.join(MANIFEST), manifest).at(&folder.join(MANIFEST))?;
        Ok((names.len(), bytes))
    }
}

/// The lines of the folder's manifest. AMD's tools write absolute paths, so their files never pass for ours.
fn listed_by_us(folder: &Path) -> Result<BTreeSet<String>> {
    let path = folder.join(MANIFEST);
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        other => other.at(&path)?,
    };
    Ok(text.lines().filter(|line| !line.is_empty() && !line.starts_with('/')).map(str::to_owned).collect())
}

/// Removes from `listed`, and returns, the files that a build for `targets` supersedes.
fn take_outdated(listed: &mut BTreeSet<String>, targets: &[Target]) -> BTreeSet<String> {
    let is_rebuilt = |owner: Target| targets.iter().any(|it| *it == owner || Target::from(it.gpu) == owner);
    // Files that name no GPU, such as a merged catalogue, stay as long as any other GPU's do.
    let others_stay = listed.iter().filter_map(|name| owner(name)).any(|owner| !is_rebuilt(owner));
    let (outdated, kept) =
        std::mem::take(listed).into_iter().partition(|name| owner(name).map_or(!others_stay, is_rebuilt));
    *listed = kept;
    outdated
}

/// The target that a file's name ends with, or that its folder is named after.
fn owner(name: &str) -> Option<Target> {
    let stem = name.rsplit_once('.')?.0;
    let modes = [("", None), ("-xnack+", Some(true)), ("-xnack-", Some(false))];
    let by_ending = Gpu::ALL.iter().find_map(|gpu| {
        let (_, xnack) =
            modes.iter().find(|(mode, _)| stem.strip_suffix(mode).is_some_and(|it| it.ends_with(gpu.name)))?;
        Some(Target { gpu, xnack: *xnack })
    });
    by_ending.or_else(|| name.split_once('/')?.0.parse().ok())
}

/// Repeats the tree of `from` at `to` with hard links, leaving out the files in `except`.
fn link_tree(from: &Path, to: &Path, except: &BTreeSet<String>) -> Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry.at(from)?;
        let relative = entry.path().strip_prefix(from).expect("the walk stays inside");
        let twin = to.join(relative);
        if entry.file_type().is_dir() {
            fs::create_dir(&twin).at(&twin)?;
            fs::set_permissions(&twin, fs::metadata(entry.path()).at(entry.path())?.permissions()).at(&twin)?;
        } else if relative.to_str().is_none_or(|name| !except.contains(name)) {
            // Another user's files cannot be linked.
            fs::hard_link(entry.path(), &twin).or_else(|_| fs::copy(entry.path(), &twin).map(drop)).at(entry.path())?;
        }
    }
    Ok(())
}

/// Makes `next` the `folder`: in one step where the file system can (NFS cannot), and otherwise in two.
fn swap(next: &Path, folder: &Path, previous: &Path) -> io::Result<()> {
    if !folder.exists() {
        return fs::rename(next, folder);
    }
    match rustix::fs::renameat_with(CWD, next, CWD, folder, RenameFlags::EXCHANGE) {
        Err(Errno::INVAL | Errno::NOSYS) => fs::rename(folder, previous).and_then(|()| fs::rename(next, folder)),
        outcome => Ok(outcome?),
    }
}

/// Checks that every file in the manifest of `out/library` exists and is not empty, and returns their number.
pub fn verify_manifest(out: &Path) -> Result<usize> {
    let folder = out.join(LIBRARY_FOLDER);
    let manifest = folder.join(MANIFEST);
    let text = fs::read_to_string(&manifest).at(&manifest)?;
    let names = || text.lines().filter(|line| !line.is_empty());
    let is_missing = |name: &&str| !fs::metadata(folder.join(name)).is_ok_and(|file| file.len() > 0);
    let missing: Vec<String> = names().filter(is_missing).map(str::to_owned).collect();
    match names().count() {
        0 => Err(Error::Request(format!("{} is empty", manifest.display()))),
        count if missing.is_empty() => Ok(count),
        _ => Err(Error::Incomplete { manifest, missing }),
    }
}
