//! `tensile create-library`, which takes the command line of AMD's `TensileCreateLibrary`.

use std::fmt::Display;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Context;
use itertools::Itertools;
use tensile_core::Target;
use tensile_library::{Embedding, Event, Format, Goal, GpuReport, LIBRARY_FOLDER, Layout, MANIFEST, Options, Source};

use crate::progress::Progress;
use crate::usage;

/// Build a library from logic files
///
/// Writes OUT/library, which rocBLAS and libtensile load. Without LOGIC, built-in logic gives a complete library. A GPU
/// that has no logic borrows its nearest sibling's. The new library replaces the old one in one step, and other GPUs'
/// files and files that are not ours stay.
#[derive(clap::Args)]
#[command(override_usage = "tensile create-library [OPTIONS] [LOGIC] <OUT> [HIP]", args_override_self = true)]
pub struct Args {
    /// A logic file or a folder of them, the output folder, and AMD's runtime language (HIP or HSA), which has no effect
    #[arg(value_name = "[LOGIC] OUT [HIP]", required = true, num_args = 1..=3)]
    paths: Vec<PathBuf>,

    /// GPUs such as gfx90a:xnack-, gfx11-generic or sm_90, joined by `_`, `;` or `,`
    ///
    /// `all` is every GPU that the logic names and, if the logic has a fallback, every AMD GPU.
    #[arg(long, visible_alias = "arch", value_name = "GPUS", default_value = "all", value_parser = targets)]
    architecture: Targets,
    /// Build only the problem types whose names end in one of these, such as _SB or Alik_Bljk_HHS_BH
    #[arg(long, value_name = "ENDINGS", value_delimiter = ',')]
    only: Vec<String>,
    /// Kernels to compile at once; below 1, or above the number of cores, one per core
    #[arg(short, long, default_value_t = -1, allow_negative_numbers = true)]
    jobs: i64,
    /// 0 prints only what needs attention, 1 also progress, and 2 or 3 every substituted solution
    #[arg(short, long, value_name = "LEVEL", default_value_t = 1, value_parser = clap::value_parser!(u8).range(0..=3))]
    verbose: u8,

    #[command(flatten, next_help_heading = "Layout (lazy, unless one of the first four says otherwise)")]
    layout: LayoutArgs,
    #[command(flatten, next_help_heading = "Toolchain")]
    toolchain: ToolchainArgs,
    #[command(flatten, next_help_heading = "Instead of building")]
    goal: GoalArgs,
    #[command(flatten, next_help_heading = "Accepted for AMD's sake, without effect")]
    inert: InertArgs,
}

#[derive(clap::Args)]
struct LayoutArgs {
    /// A catalogue and a code object per problem type, loaded on first use
    #[arg(long)]
    lazy_library_loading: bool,
    /// A catalogue and a code object per GPU
    #[arg(long)]
    separate_architectures: bool,
    /// One catalogue, and a code object per GPU
    #[arg(long, overrides_with = "no_merge_files")]
    merge_files: bool,
    /// One catalogue, and a code object per kernel
    #[arg(long, conflicts_with_all = ["lazy_library_loading", "separate_architectures"])]
    no_merge_files: bool,
    /// Put each GPU's files in OUT/library/<GPU>/, as ROCm 7 does
    #[arg(long)]
    architecture_folders: bool,
    /// Store code objects as compressed offload bundles, as ROCm 7 does
    #[arg(long)]
    compress: bool,
    /// How catalogues are stored
    #[arg(long, value_name = "FORMAT", default_value = "msgpack", value_parser = ["msgpack", "yaml"])]
    library_format: String,
    /// Text to store in the catalogues
    #[arg(long, value_name = "TEXT")]
    version: Option<String>,
    /// Also write TensileMasterSolutionIndex.csv, which lists every solution's index and kernel
    #[arg(long)]
    write_master_solution_index: bool,
    /// Also write NAME.cpp, which embeds the library in a program that links AMD's host library
    #[arg(long, value_name = "NAME", value_parser = file_stem)]
    embed_library: Option<String>,
    /// The key under which that program finds it
    #[arg(long, value_name = "KEY")]
    embed_library_key: Option<String>,
    /// Also write OUT/best-solution.ini, which points AMD's benchmark client at the library
    #[arg(long)]
    client_config: bool,
}

#[derive(clap::Args)]
struct ToolchainArgs {
    /// The clang to compile with. `amdclang++` and `hipcc` stand for the best one that is installed
    #[arg(long, value_name = "PROGRAM")]
    cxx_compiler: Option<PathBuf>,
    /// The clang-offload-bundler for --compress
    #[arg(long, value_name = "PROGRAM", env = "TENSILE_ROCM_OFFLOAD_BUNDLER_PATH")]
    offload_bundler: Option<PathBuf>,
    /// The AMD code object version: default (4), V4, V5 or V6. Generic targets always get 6
    #[arg(long, value_name = "VERSION", default_value = "default", value_parser = code_object_version)]
    code_object_version: u32,
    /// Compile every kernel, and neither read nor fill the cache
    #[arg(long, conflicts_with = "shard")]
    no_cache: bool,
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct GoalArgs {
    /// Check that every file in the manifest exists
    #[arg(long)]
    verify_manifest: bool,
    /// Write only the manifest
    #[arg(long)]
    generate_manifest_and_exit: bool,
    /// Write only each kernel's C++, to OUT/sources
    #[arg(long)]
    generate_sources_and_exit: bool,
    /// Report what would be built, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Compile share I of N (from 0) into the cache, so that a later build only links
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<Goal>,
}

#[derive(clap::Args)]
struct InertArgs {
    /// Kernels are compiled in batches of the builder's choosing
    #[arg(long, value_name = "N")]
    num_merged_files: Option<u32>,
    /// Kernel names are short already
    #[arg(long, overrides_with = "no_short_file_names")]
    short_file_names: bool,
    /// The default
    #[arg(long)]
    no_short_file_names: bool,
    /// No GPU is ever looked for
    #[arg(long)]
    no_enumerate: bool,
    /// No assembler is probed
    #[arg(long)]
    ignore_asm_cap_cache: bool,
    /// There are no temporary files; see --generate-sources-and-exit
    #[arg(long)]
    keep_build_tmp: bool,
    /// The client is `tensile bench`
    #[arg(long)]
    build_client: bool,
    /// Nothing is configured with CMake
    #[arg(long, value_name = "PROGRAM")]
    cmake_cxx_compiler: Option<PathBuf>,
    /// No C is compiled
    #[arg(long, value_name = "PROGRAM")]
    c_compiler: Option<PathBuf>,
    /// Nothing is assembled; see --cxx-compiler
    #[arg(long, value_name = "PROGRAM")]
    assembler: Option<PathBuf>,
    /// These steer AMD's Python
    #[arg(long, value_name = "KEY=VALUE", num_args = 1..)]
    global_parameters: Vec<String>,
}

impl InertArgs {
    fn given(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            (self.num_merged_files.is_some(), "--num-merged-files"),
            (self.short_file_names, "--short-file-names"),
            (self.no_enumerate, "--no-enumerate"),
            (self.ignore_asm_cap_cache, "--ignore-asm-cap-cache"),
            (self.keep_build_tmp, "--keep-build-tmp"),
            (self.build_client, "--build-client"),
            (self.cmake_cxx_compiler.is_some(), "--cmake-cxx-compiler"),
            (self.c_compiler.is_some(), "--c-compiler"),
            (self.assembler.is_some(), "--assembler"),
            (!self.global_parameters.is_empty(), "--global-parameters"),
        ];
        flags.into_iter().filter_map(|(is_given, flag)| is_given.then_some(flag))
    }
}

/// Early forms of gfx942, which rocBLAS 6 still lists and LLVM has dropped.
const RETIRED: [&str; 2] = ["gfx940", "gfx941"];

#[derive(Clone)]
struct Targets {
    /// Empty for `all`.
    known: Vec<Target>,
    retired: Vec<String>,
}

fn targets(text: &str) -> anyhow::Result<Targets> {
    let words = text.split(['_', ';', ',', ' ']).filter(|word| !word.is_empty()).map(String::from);
    // NVIDIA's names contain AMD's separator.
    let names = words.coalesce(|word, next| if word == "sm" { Ok(format!("sm_{next}")) } else { Err((word, next)) });
    let (retired, names): (Vec<_>, Vec<_>) = names.partition(|name| RETIRED.iter().any(|gpu| name.starts_with(gpu)));
    anyhow::ensure!(!names.is_empty(), "it names no GPU that LLVM supports");
    let known = if names == ["all"] { vec![] } else { names.iter().map(|name| name.parse()).try_collect()? };
    Ok(Targets { known, retired })
}

fn code_object_version(text: &str) -> Result<u32, &'static str> {
    let number = if text == "default" { Some(4) } else { text.trim_start_matches(['V', 'v']).parse().ok() };
    number.filter(|number| (4..=6).contains(number)).ok_or("expected default, V4, V5 or V6")
}

fn shard(text: &str) -> Result<Goal, &'static str> {
    let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    let (index, count) = numbers.filter(|(index, count)| index < count).ok_or("expected I/N with I from 0 to N - 1")?;
    Ok(Goal::Shard { index, count })
}

fn file_stem(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    is_plain.then(|| text.to_owned()).ok_or("expected a name of letters, digits, `_`, `-` and `.`")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let is_language = |path: &Path| ["HIP", "HSA"].iter().any(|language| path == Path::new(language));
    let (source, out) = match &args.paths[..] {
        [out] => (Source::BuiltIn, out),
        [out, language] if is_language(language) => (Source::BuiltIn, out),
        [.., language] if args.paths.len() == 3 && !is_language(language) => {
            return Err(usage(format!("the runtime language is HIP or HSA, not `{}`", language.display())));
        }
        [logic, out] | [logic, out, _] => (Source::Folder(logic.clone()), out),
        _ => return Err(usage("expected [LOGIC] OUT [HIP]")),
    };
    if args.goal.verify_manifest {
        let count = tensile_library::verify_manifest(out)?;
        return Ok(writeln!(stdout(), "all {count} files of the manifest are present")?);
    }
    let options = options(&args)?;
    let console = Console::new(args.verbose);
    if let Some(flags) = args.inert.given().map(String::from).reduce(|all, flag| all + ", " + &flag) {
        console.note(format!("note: without effect here: {flags}"));
    }
    for name in &args.architecture.retired {
        console.note(format!("note: {name} is left out, as LLVM has dropped it"));
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let jobs = usize::try_from(args.jobs).ok().filter(|jobs| (1..=cores).contains(jobs)).unwrap_or(cores);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs).build()?;
    let report = pool.install(|| tensile_library::build(source, out, &options, &|event| console.show(event)));
    drop(console);
    let report = report?;

    if args.layout.client_config && options.goal == Goal::Library {
        write_client_config(out).with_context(|| format!("cannot write best-solution.ini in {}", out.display()))?;
    }
    if args.verbose > 0 && report.files > 0 {
        let (files, megabytes) = (report.files, report.bytes as f64 / 1e6);
        match options.goal {
            Goal::Manifest => writeln!(stdout(), "{}: {files} files listed", report.folder.join(MANIFEST).display())?,
            _ => writeln!(stdout(), "{}: {files} files, {megabytes:.2} MB", report.folder.display())?,
        }
    }
    Ok(())
}

fn options(Args { architecture, only, layout: files, toolchain, goal, .. }: &Args) -> anyhow::Result<Options> {
    let layouts = [
        (files.lazy_library_loading, Layout::Lazy),
        (files.separate_architectures, Layout::Separate),
        (files.merge_files, Layout::Merged),
        (files.no_merge_files, Layout::Unmerged),
    ];
    let layout = first_given(layouts);
    if files.embed_library.is_some() && !layout.has_one_catalogue() {
        return Err(usage("--embed-library needs one catalogue; use --merge-files without --separate-architectures"));
    }
    let goals = [
        (goal.generate_manifest_and_exit, Goal::Manifest),
        (goal.generate_sources_and_exit, Goal::Sources),
        (goal.dry_run, Goal::Plan),
    ];
    // rocBLAS's build names one of these whether or not it is installed, and `hipcc` is no clang.
    let is_customary = |path: &&PathBuf| *path == Path::new("amdclang++") || path.ends_with("hipcc");
    let defaults = tensile_compile::Options::default();
    Ok(Options {
        kernels: None,
        targets: architecture.known.clone(),
        only: only.clone(),
        goal: goal.shard.unwrap_or(first_given(goals)),
        layout,
        subfolders: files.architecture_folders,
        format: if files.library_format == "yaml" { Format::Yaml } else { Format::MessagePack },
        version: files.version.clone(),
        compile: tensile_compile::Options {
            cache: defaults.cache.filter(|_| !toolchain.no_cache),
            code_object_version: toolchain.code_object_version,
            clang: toolchain.cxx_compiler.as_ref().filter(|path| !is_customary(path)).cloned(),
        },
        compress: files.compress,
        bundler: toolchain.offload_bundler.clone(),
        solution_index: files.write_master_solution_index,
        embedding: files.embed_library.clone().map(|name| Embedding { name, key: files.embed_library_key.clone() }),
    })
}

fn first_given<T: Default>(choices: impl IntoIterator<Item = (bool, T)>) -> T {
    choices.into_iter().find_map(|(is_given, choice)| is_given.then_some(choice)).unwrap_or_default()
}

fn write_client_config(out: &Path) -> std::io::Result<()> {
    let folder = std::path::absolute(out.join(LIBRARY_FOLDER))?;
    let manifest = std::fs::read_to_string(folder.join(MANIFEST))?;
    let line = |key: &str, name: &str| format!("{key}={}\n", folder.join(name).display());
    let is_entry = |name: &&str| (name.ends_with(".dat") || name.ends_with(".yaml")) && !name.contains("_Type_");
    let entry = manifest.lines().find(is_entry).map(|name| line("library-file", name));
    let code = manifest.lines().filter(|name| name.ends_with("co")).map(|name| line("code-object", name));
    std::fs::write(out.join("best-solution.ini"), entry.into_iter().chain(code).join("") + "best-solution=True\n")
}

/// Shows a build's events on stderr.
pub(crate) struct Console {
    verbosity: u8,
    stage: Mutex<Option<Progress>>,
}

impl Console {
    pub(crate) fn new(verbosity: u8) -> Self {
        Self { verbosity, stage: Mutex::new(None) }
    }

    pub(crate) fn show(&self, event: Event) {
        let stage = || self.stage.lock().expect("no holder panics");
        match event {
            Event::Note(text) => self.note(format!("note: {text}")),
            // rocBLAS builds at level 0, and build services kill a job that stays silent through a long stage.
            Event::Stage(label, steps) => {
                stage().take();
                *stage() = (self.verbosity > 0 || label.starts_with("compiling")).then(|| Progress::new(label, steps));
            }
            Event::Advance(steps) => stage().iter().for_each(|progress| progress.advance(steps)),
            Event::Planned(gpu) => {
                stage().take();
                self.planned(gpu);
            }
        }
    }

    fn planned(&self, gpu: &GpuReport) {
        self.note(gpu);
        if self.verbosity > 1 {
            return gpu.substitutions.iter().for_each(|substitution| self.note(format!("  {substitution}")));
        }
        let counts = gpu.substitutions.iter().counts_by(|it| (it.built.is_some(), &it.reason));
        for ((is_built, reason), count) in counts.into_iter().sorted_by_key(|&(key, count)| (usize::MAX - count, key)) {
            self.note(format!("  {count} {}: {reason}", if is_built { "built as their nearest" } else { "left out" }));
        }
    }

    fn note(&self, line: impl Display) {
        match &*self.stage.lock().expect("no holder panics") {
            Some(progress) => progress.note(line),
            None => _ = writeln!(std::io::stderr(), "{line}"),
        }
    }
}
