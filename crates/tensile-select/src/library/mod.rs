//! A library folder, opened for one GPU. Its files are read when a search first needs them.

mod cache;
mod layout;
mod overrides;

use std::{
    cell::RefCell,
    fmt,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError},
};

use tensile_core::{Problem, ProblemType};

use self::{cache::Cache, overrides::Overrides};
use crate::{
    Basis, Error, Explanation, Hardware, Kernel, Plan, Pointers, Request, Result,
    catalogue::{Catalogue, Format, Record},
    request::Task,
    search::{Branch, Links, Search, link, reach},
};

/// The solutions for one GPU. Threads may share it, and no answer depends on an earlier call.
pub struct Library {
    hardware: Hardware,
    entry: File,
    /// Whether the entry file also holds other GPUs' solutions.
    is_merged: bool,
    /// The files that its placeholders name. They are numbered from 1.
    parts: Vec<Part>,
    cache: Cache,
    overrides: Overrides,
}

struct Part {
    stem: String,
    file: OnceLock<File>,
    /// Held while loading, so that threads don't all parse the same file.
    loading: Mutex<()>,
}

/// A catalogue file, ready to be searched.
pub(crate) struct File {
    number: u32,
    path: PathBuf,
    /// The names of the code objects with its assembly kernels and with its source kernels.
    code_objects: [String; 2],
    pub records: Vec<Record>,
    pub root: Branch,
}

/// A solution in a library.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    /// What the catalogue says of it.
    pub record: &'a Record,
    file: &'a File,
    position: u32,
}

impl<'a> Choice<'a> {
    pub(crate) fn new(file: &'a File, position: u32) -> Self {
        Self { record: &file.records[position as usize], file, position }
    }

    /// The catalogue file that holds it.
    pub fn catalogue(&self) -> &'a Path {
        &self.file.path
    }

    /// The name of its code object as AMD's host library reports it, without any XNACK suffix.
    pub fn code_object_name(&self) -> &'a str {
        &self.file.code_objects[usize::from(self.record.mapping.source_kernel)]
    }

    /// The number of its file, below [`Library::file_count`], and its position there: dense keys for a cache.
    pub fn place(&self) -> [usize; 2] {
        [self.file.number as usize, self.position as usize]
    }

    /// The solutions of its file, by position.
    pub fn siblings(&self) -> impl ExactSizeIterator<Item = Choice<'a>> + use<'a> {
        self.file.choices()
    }
}

impl fmt::Debug for Choice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "solution {} of {}", self.record.index, self.file.path.display())
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library").field("path", &self.entry.path).field("hardware", &self.hardware).finish()
    }
}

impl Library {
    /// Opens the library in a folder, in any of rocBLAS's layouts, or the one whose entry catalogue is at `path`.
    pub fn open(path: impl AsRef<Path>, mut hardware: Hardware) -> Result<Self> {
        let path = layout::find_entry(path.as_ref(), &mut hardware)?;
        let (entry, Links { stems, other_gpus }) = File::read(0, path, &hardware.arch)?;
        if matches!(&entry.root, Branch::First(rows) if rows.is_empty()) && !other_gpus.is_empty() {
            let (folder, present) = (layout::folder(&entry.path).into(), Vec::from_iter(other_gpus));
            return Err(Error::NoLibrary { arch: hardware.arch, folder, tried: vec![entry.path], present });
        }
        if entry.path.file_stem().and_then(|stem| stems.get(stem.to_str()?)).is_some() {
            return Err(Error::Corrupt { path: entry.path, cause: "a placeholder points at this file itself".into() });
        }
        let mut stems = Vec::from_iter(stems);
        stems.sort_unstable_by_key(|&(_, number)| number);
        let parts =
            stems.into_iter().map(|(stem, _)| Part { stem, file: OnceLock::new(), loading: Mutex::new(()) }).collect();
        let is_merged = !other_gpus.is_empty();
        Ok(Self { hardware, entry, is_merged, parts, cache: Cache::new(), overrides: Overrides::default() })
    }

    /// The GPUs that a folder has catalogues for, by the names of its files.
    pub fn architectures(folder: impl AsRef<Path>) -> Vec<String> {
        layout::architectures(folder.as_ref())
    }

    /// Makes the solutions that a file in the form of rocBLAS's `ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH` names win for
    /// their problems, wherever they are usable.
    pub fn with_overrides(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.overrides = Overrides::read(path.as_ref(), &self)?;
        Ok(self)
    }

    /// The GPU. Its architecture is a generic one if only that has a library here.
    pub fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    /// The entry catalogue.
    pub fn path(&self) -> &Path {
        &self.entry.path
    }

    /// The number of catalogue files, read or not.
    pub fn file_count(&self) -> usize {
        1 + self.parts.len()
    }

    /// The best usable solution. Once the files that it needs are read, this does not allocate.
    #[inline]
    pub fn best(&self, request: &Request) -> Result<Option<Choice<'_>>> {
        let task = Task::new(request, &self.hardware);
        if let Some(choice) = self.overrides.find(self, &task, &|_| true) {
            return Ok(Some(choice));
        }
        let Some(key) = cache::key(&task) else { return self.search(task, &|_| true, None) };
        if let Some(place) = self.cache.get(&key) {
            return Ok(place.and_then(|place| self.at(place)));
        }
        let choice = self.search(task, &|_| true, None)?;
        self.cache.put(&key, choice.map(|choice| choice.place()));
        Ok(choice)
    }

    /// The best usable solution that can be launched on these addresses, with its plan.
    #[inline]
    pub fn plan(&self, request: &Request, pointers: &Pointers) -> Result<Option<(Choice<'_>, Plan<'_>)>> {
        let Some(choice) = self.best(request)? else { return Ok(None) };
        match Plan::new(choice.record, request, &self.hardware, pointers) {
            Err(error @ Error::Unsupported(_)) => {
                let can_launch = |record: &Record| Plan::new(record, request, &self.hardware, pointers).is_ok();
                let choice = self.best_where(request, &can_launch)?.ok_or(error)?;
                Ok(Some((choice, Plan::new(choice.record, request, &self.hardware, pointers)?)))
            }
            plan => Ok(Some((choice, plan?))),
        }
    }

    /// The best usable solution among those that are `wanted`.
    fn best_where(&self, request: &Request, wanted: &dyn Fn(&Record) -> bool) -> Result<Option<Choice<'_>>> {
        let task = Task::new(request, &self.hardware);
        self.overrides
            .find(self, &task, wanted)
            .map_or_else(|| self.search(task, wanted, None), |choice| Ok(Some(choice)))
    }

    /// Up to `count` solutions, each the best once those before it are left out.
    pub fn top(&self, request: &Request, count: usize) -> Result<Vec<Choice<'_>>> {
        let (mut ranking, mut taken) = (Vec::new(), rustc_hash::FxHashSet::default());
        while ranking.len() < count
            && let Some(choice) = self.best_where(request, &|record| !taken.contains(&record.index))?
        {
            taken.insert(choice.record.index);
            ranking.push(choice);
        }
        Ok(ranking)
    }

    /// The best usable solution, with the reasons.
    pub fn explain(&self, request: &Request) -> Result<Explanation<'_>> {
        let (task, notes) = (Task::new(request, &self.hardware), RefCell::default());
        if let Some(choice) = self.overrides.find(self, &task, &|_| true) {
            return Ok(Explanation { choice: Some(choice), basis: Some(Basis::Override), refused: Vec::new() });
        }
        let choice = self.search(task, &|_| true, Some(&notes))?;
        Ok(Explanation { choice, ..notes.into_inner() })
    }

    /// A message for a request that has no solution: what was asked, and why the nearest solution is refused.
    pub fn why_none(&self, request: &Request) -> String {
        let Problem { ty, m, n, k, batch, .. } = request.problem;
        let refused = self.explain(request).ok().and_then(|explanation| explanation.refused.into_iter().next());
        let reason = refused.map_or("it has none of this type".into(), |(choice, refusal)| {
            format!("the first to be tried was solution {}, but {refusal}", choice.record.index)
        });
        format!(
            "{} has no solution for {} with m={m} n={n} k={k} batch={batch}: {reason}",
            self.path().display(),
            ty.name()
        )
    }

    /// Every usable solution that the tree offers for the request, by rising index.
    pub fn all(&self, request: &Request) -> Result<Vec<Choice<'_>>> {
        let mut choices = self.offered(request)?;
        choices.retain(|choice| choice.record.refusal(request, &self.hardware).is_none());
        Ok(choices)
    }

    /// The solutions of exactly this problem type, whatever sizes they accept, by rising index.
    pub fn of_type(&self, ty: &ProblemType) -> Result<Vec<Choice<'_>>> {
        let mut choices = self.offered(&Request::new(Problem::packed(*ty, 1, 1, 1, 1)))?;
        choices.retain(|choice| choice.record.problem_type() == Some(*ty));
        Ok(choices)
    }

    /// The solution with this index. Files are read until it is found.
    pub fn by_index(&self, index: u32) -> Result<Option<Choice<'_>>> {
        if let Some(choice) = self.own_solutions()?.into_iter().find(|choice| choice.record.index == index) {
            return Ok(Some(choice));
        }
        let (read, unread): (Vec<_>, Vec<_>) =
            (1..self.file_count()).partition(|&number| self.loaded(number).is_some());
        for number in read.into_iter().chain(unread) {
            if let Some(choice) = self.file(number)?.choices().find(|choice| choice.record.index == index) {
                return Ok(Some(choice));
            }
        }
        Ok(None)
    }

    /// Reads every file, and gives the solutions for all cards of the architecture, file by file.
    pub fn solutions(&self) -> Result<Vec<Choice<'_>>> {
        let mut choices = self.own_solutions()?;
        for number in 1..self.file_count() {
            choices.extend(self.file(number)?.choices());
        }
        Ok(choices)
    }

    /// The existing files that may hold one of a solution's kernels, the likeliest first.
    pub fn code_objects(&self, choice: &Choice<'_>, kernel: Kernel) -> impl Iterator<Item = PathBuf> {
        layout::code_objects(layout::folder(&self.entry.path), &self.hardware, choice, kernel)
    }

    /// With xf32 allowed but not on offer, plain f32 will do.
    fn search<'a>(
        &'a self,
        mut task: Task<'a>,
        wanted: &dyn Fn(&Record) -> bool,
        notes: Option<&RefCell<Explanation<'a>>>,
    ) -> Result<Option<Choice<'a>>> {
        loop {
            let choice = Search::new(self, &task, wanted, notes).run()?;
            if choice.is_some() || !std::mem::take(&mut task.request.problem.ty.xf32) {
                return Ok(choice);
            }
        }
    }

    /// The solutions under the rows that hold for the request.
    fn offered(&self, request: &Request) -> Result<Vec<Choice<'_>>> {
        let (mut task, mut choices) = (Task::new(request, &self.hardware), Vec::new());
        loop {
            choices.extend(reach(self, &|predicate| task.holds(predicate))?);
            if !std::mem::take(&mut task.request.problem.ty.xf32) {
                return Ok(distinct(choices));
            }
        }
    }

    /// Those of the entry file that are for our architecture.
    fn own_solutions(&self) -> Result<Vec<Choice<'_>>> {
        if !self.is_merged || self.entry.records.is_empty() {
            return Ok(self.entry.choices().collect());
        }
        let mut choices = reach(self, &|_| true)?;
        choices.retain(|choice| choice.file.number == 0);
        Ok(distinct(choices))
    }

    pub(crate) fn entry(&self) -> &File {
        &self.entry
    }

    #[inline]
    fn loaded(&self, number: usize) -> Option<&File> {
        number.checked_sub(1).map_or(Some(&self.entry), |part| self.parts[part].file.get())
    }

    #[inline]
    fn at(&self, [number, position]: [usize; 2]) -> Option<Choice<'_>> {
        Some(Choice::new(self.loaded(number)?, position as u32))
    }

    /// A failure is not remembered: the next search tries the file again.
    pub(crate) fn file(&self, number: usize) -> Result<&File> {
        if let Some(file) = self.loaded(number) {
            return Ok(file);
        }
        let part = &self.parts[number - 1];
        let _loading = part.loading.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = part.file.get() {
            return Ok(file);
        }
        let name = format!("{}.{}", part.stem, Format::of(&self.entry.path).extension());
        let (file, links) = File::read(number as u32, self.entry.path.with_file_name(name), &self.hardware.arch)?;
        if let Some(stem) = links.stems.keys().next() {
            let cause = format!("it has the placeholder {stem:?}, but only an entry catalogue may have any");
            return Err(Error::Corrupt { path: file.path, cause });
        }
        Ok(part.file.get_or_init(|| file))
    }
}

fn distinct(mut choices: Vec<Choice<'_>>) -> Vec<Choice<'_>> {
    choices.sort_by_key(|choice| choice.record.index);
    choices.dedup_by_key(|choice| choice.record.index);
    choices
}

impl File {
    fn read(number: u32, path: PathBuf, arch: &str) -> Result<(Self, Links)> {
        let Catalogue { solutions: records, library, .. } = Catalogue::read(&path)?;
        let corrupt = |cause| Error::Corrupt { path: path.clone(), cause };
        let (root, links) = link(library, &records, arch).map_err(corrupt)?;
        let code_objects = layout::code_object_names((number > 0).then_some(&path), arch);
        Ok((Self { number, path, code_objects, records, root }, links))
    }

    fn choices(&self) -> impl ExactSizeIterator<Item = Choice<'_>> {
        (0..self.records.len() as u32).map(|position| Choice::new(self, position))
    }
}
