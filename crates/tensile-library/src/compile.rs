//! Compiles a plan's kernels, each once, and links them into the code objects of the layout.
//!
//! Starting clang costs a good part of a small kernel, so kernels are compiled in batches. A batch ends where a kernel's
//! own name says so, which leaves the other batches, and their cache entries, as they were when the logic changes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use itertools::Itertools;
use rayon::prelude::*;
use tensile_codegen::{Gemm, helper, print};
use tensile_compile::Compiler;
use tensile_core::abi::{Helper, HelperTypes};
use tensile_core::{DataType, Target, Vendor};

use crate::output::Output;
use crate::plan::Plan;
use crate::{Error, Event, Goal, Layout, Observer, Options, Result};

/// The average number of kernels in a batch, and half of the most.
const BATCH: usize = 8;

/// Kernels that are compiled together, and the code objects that they all go into.
struct Batch<'a> {
    kernels: Vec<&'a Gemm>,
    files: BTreeSet<String>,
}

/// Writes the code objects for the plan's GPU. `targets` are its XNACK modes.
///
/// As with AMD, only the helpers' file comes in modes. The rest runs in either, so builds for the two can be overlaid.
pub(crate) fn write_code_objects(
    plan: &Plan,
    targets: &[Target],
    options: &Options,
    output: &Output,
    observe: Observer,
) -> Result<()> {
    let batches = batches(plan, options);
    let files: BTreeSet<&String> = batches.iter().flat_map(|batch| &batch.files).collect();
    let helper_file = |target: &Target| {
        options.path(plan.gpu, &format!("Kernels.so-000-{}.hsaco", target.to_string().replace(':', "-")))
    };
    if options.goal == Goal::Manifest {
        return files
            .into_iter()
            .cloned()
            .chain(targets.iter().map(helper_file))
            .try_for_each(|name| output.add(name, &[]));
    }
    let target = Target::from(plan.gpu);
    let compiler = Compiler::new(target, &options.compile)?;
    output.prepare()?;
    let objects = compile(plan, &batches.iter().collect_vec(), &compiler, observe)?;

    let store = |name: String, target, code: Result<Vec<u8>, tensile_compile::Error>| {
        let code = code.map_err(|cause| Error::Tool { what: name.clone(), cause: cause.to_string() })?;
        output.add(name, &if options.compress { compressed(code, target, options)? } else { code })
    };
    observe(Event::Stage(format!("linking for {}", plan.gpu.name), files.len() + targets.len()));
    let members =
        batches.iter().zip(&objects).flat_map(|(batch, object)| batch.files.iter().map(move |file| (file, object)));
    members.into_group_map().into_par_iter().try_for_each(|(file, objects)| {
        store(file.clone(), target, compiler.link(&objects)).map(|()| observe(Event::Advance(1)))
    })?;
    targets.iter().try_for_each(|&target| {
        let sources = helpers(plan).chunks(batch_size(target)).map(|some| helper_source(some, target)).collect_vec();
        store(helper_file(&target), target, Compiler::new(target, &options.compile)?.compile_all(&sources))?;
        observe(Event::Advance(1));
        Ok(())
    })
}

/// Compiles every `count`th batch from `first` on, for the cache's sake.
pub(crate) fn fill_cache(plan: &Plan, first: usize, count: usize, options: &Options, observe: Observer) -> Result<()> {
    let batches = batches(plan, options);
    let compiler = Compiler::new(plan.gpu.into(), &options.compile)?;
    compile(plan, &batches.iter().skip(first).step_by(count).collect_vec(), &compiler, observe).map(drop)
}

/// Writes each kernel as a C++ file that compiles by itself.
pub(crate) fn write_sources(plan: &Plan, output: &Output) -> Result<()> {
    let target = Target::from(plan.gpu);
    let extension = if target.vendor() == Vendor::Amd { "hip" } else { "cu" };
    let add =
        |name: &str, source: String| output.add(format!("{}/{name}.{extension}", plan.gpu.name), source.as_bytes());
    let kernels = plan.parts.iter().flat_map(|part| part.kernels()).unique().collect_vec();
    kernels.into_par_iter().try_for_each(|kernel| add(kernel.name(), print(&[kernel.build()], target)))?;
    add("Kernels", helper_source(&helpers(plan), target))
}

fn compile(plan: &Plan, batches: &[&Batch], compiler: &Compiler, observe: Observer) -> Result<Vec<Vec<u8>>> {
    let kernel_count = batches.iter().map(|batch| batch.kernels.len()).sum();
    observe(Event::Stage(format!("compiling for {}", plan.gpu.name), kernel_count));
    let object = |batch: &&Batch| {
        let source = print(&batch.kernels.iter().map(|kernel| kernel.build()).collect_vec(), plan.gpu.into());
        let object = compiler.object(&source).map_err(|cause| Error::Tool {
            what: batch.kernels.iter().map(|kernel| kernel.name()).join(", "),
            cause: cause.to_string(),
        })?;
        observe(Event::Advance(batch.kernels.len()));
        Ok(object)
    };
    batches.par_iter().with_max_len(1).map(object).collect()
}

fn batches<'a>(plan: &'a Plan, options: &Options) -> Vec<Batch<'a>> {
    let mut homes = BTreeMap::<&str, (&Gemm, BTreeSet<String>)>::new();
    let all = plan.parts.iter().flat_map(|part| part.kernels().map(move |kernel| (part, kernel)));
    for (part, kernel) in all.filter(|(_, it)| options.kernels.as_ref().is_none_or(|names| names.contains(it.name()))) {
        let name = match options.layout {
            Layout::Lazy => format!("{}.co", part.stem),
            Layout::Separate | Layout::Merged => format!("TensileLibrary_{}.co", plan.gpu.name),
            Layout::Unmerged => format!("{}_{}.co", kernel.name(), plan.gpu.name),
        };
        homes.entry(kernel.name()).or_insert((kernel, BTreeSet::new())).1.insert(options.path(plan.gpu, &name));
    }
    let size = batch_size(plan.gpu.into());
    let ends_batch = |kernel: &Gemm| usize::from(blake3::hash(kernel.name().as_bytes()).as_bytes()[0]) % size == 0;
    let mut batches = Vec::<Batch>::new();
    for (kernel, files) in homes.into_values().sorted_by(|a, b| a.1.cmp(&b.1)) {
        let is_open = |batch: &&mut Batch| {
            batch.files == files
                && batch.kernels.len() < 2 * size
                && !batch.kernels.last().is_some_and(|it| ends_batch(it))
        };
        match batches.last_mut().filter(is_open) {
            Some(batch) => batch.kernels.push(kernel),
            None => batches.push(Batch { kernels: vec![kernel], files }),
        }
    }
    batches
}

/// NVRTC has no process to start, and CUDA loads each compiled source by itself, when it is first used.
fn batch_size(target: Target) -> usize {
    if target.vendor() == Vendor::Amd { BATCH } else { 1 }
}

/// The plan's helpers. rocBLAS loads their file at start-up, so there is always at least one.
fn helpers(plan: &Plan) -> Vec<Helper> {
    let types = HelperTypes { dest: DataType::F32, compute: DataType::F32, pointer_array: false };
    let placeholder = plan.helpers.is_empty().then_some(Helper::BetaOnly { types, to_workspace: false });
    plan.helpers.values().copied().chain(placeholder).collect()
}

fn helper_source(helpers: &[Helper], target: Target) -> String {
    print(&helpers.iter().map(|it| helper(it, target)).collect_vec(), target)
}

/// The code object as a compressed offload bundle. NVIDIA's have no such form.
fn compressed(code: Vec<u8>, target: Target, options: &Options) -> Result<Vec<u8>> {
    if target.vendor() != Vendor::Amd {
        return Ok(code);
    }
    let bundler: PathBuf = match &options.bundler {
        Some(path) => path.clone(),
        None => options.llvm()?.tool("clang-offload-bundler")?,
    };
    let targets = format!("--targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--{target}");
    let bundle = xshell::Shell::new().and_then(|shell| {
        let command = xshell::cmd!(shell, "{bundler} --compress --type=o --bundle-align=4096 {targets}");
        command.args(["--input=/dev/null", "--input=-", "--output=-"]).quiet().stdin(code).output()
    });
    Ok(bundle.map_err(|cause| Error::Tool { what: "a compressed bundle".into(), cause: cause.to_string() })?.stdout)
}
