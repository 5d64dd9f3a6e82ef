//! `tensile inspect`.

use std::io::{self, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::Serialize;
use tensile_core::Target;
use tensile_inspect::{Contents, KernelFacts, Ratios, Selection};
use tensile_select::{Hardware, Library};

use crate::progress::Progress;

/// Show a library's contents and its kernels' resources
///
/// Lists problem types, then each kernel's registers, LDS, occupancy and what one wave issues in a turn of the main
/// loop. The counts come from the emulator and are not timings. It takes our libraries and AMD's.
#[derive(clap::Args)]
pub struct Args {
    /// The library's folder, or the folder that holds `library`
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The GPUs to look at [default: all in the library]
    #[arg(long, value_name = "GFX", value_delimiter = ',')]
    arch: Vec<Target>,
    /// Compare size, selection and kernels with another library, in place of listing kernels
    #[arg(long, value_name = "OTHER")]
    compare: Option<PathBuf>,
    /// Look at no more than this many kernels for each GPU [default: all, or 50 with --compare]
    #[arg(long, value_name = "N")]
    sample: Option<usize>,
    /// List only the kernels whose names contain this text
    #[arg(long, value_name = "TEXT", conflicts_with = "compare")]
    filter: Option<String>,
    /// Random problems of each type that --compare asks both libraries about
    #[arg(long, value_name = "N", default_value_t = 1000)]
    queries: usize,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    version: u32,
    gpus: Vec<GpuReport>,
}

#[derive(Serialize)]
struct GpuReport {
    arch: String,
    contents: Contents,
    kernels: Vec<KernelFacts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<Comparison>,
}

#[derive(Serialize)]
struct Comparison {
    other: Contents,
    selection: Selection,
    kernels: Ratios,
}

pub fn run(args: Args) -> Result<()> {
    let folder = library_folder(&args.folder)?;
    let hardware = match &args.arch[..] {
        [] => Library::architectures(&folder).iter().map(|name| typical(name)).collect_vec(),
        named => named.iter().map(|&target| target.into()).collect(),
    };
    if hardware.is_empty() {
        let hint = match &tensile_tensor::Library::at(&folder).targets()?[..] {
            [] => "has no catalogue that is named after a GPU; for a merged library, give --arch",
            _ => "has tensor plans but no GEMMs to inspect; `tensile verify` counts and checks them",
        };
        bail!("{} {hint}", folder.display());
    }
    let gpus: Vec<_> = hardware.into_iter().map(|hardware| args.inspect(&folder, hardware)).try_collect()?;
    if args.json {
        return Ok(writeln!(stdout(), "{}", serde_json::to_string_pretty(&Report { version: 1, gpus })?)?);
    }
    Ok(gpus.iter().try_for_each(|gpu| gpu.print(&mut stdout().lock()))?)
}

pub(super) fn library_folder(path: &Path) -> Result<PathBuf> {
    path.metadata().with_context(|| path.display().to_string())?;
    Ok(Some(path.join(tensile_library::LIBRARY_FOLDER)).filter(|inner| inner.is_dir()).unwrap_or(path.to_owned()))
}

/// A library may serve GPUs that we know nothing of.
fn typical(name: &str) -> Hardware {
    name.parse::<Target>().map_or_else(|_| Hardware::new(name, 1), Hardware::from)
}

impl Args {
    fn inspect(&self, folder: &Path, hardware: Hardware) -> Result<GpuReport> {
        let library = Library::open(folder, hardware.clone())?;
        let (arch, contents) = (hardware.arch.clone(), Contents::of(&library)?);
        let label = format!("profiling for {arch}");
        let Some(other) = &self.compare else {
            let mut choices = tensile_inspect::distinct_kernels(&library)?;
            choices.retain(|choice| self.filter.as_ref().is_none_or(|text| choice.record.name.contains(text)));
            let count = self.sample.unwrap_or(usize::MAX).min(choices.len());
            let choices = (0..count).map(|position| choices[position * choices.len() / count]).collect_vec();
            let progress = Progress::new(label, count);
            let kernels = tensile_inspect::kernel_facts(&library, &choices, &|| progress.advance(1))?;
            return Ok(GpuReport { arch, contents, kernels, comparison: None });
        };
        let other = Library::open(library_folder(other)?, hardware)?;
        let sample = self.sample.unwrap_or(50).min(contents.solutions);
        let selection = tensile_inspect::compare_selection([&library, &other], self.queries)?;
        let progress = Progress::new(label, 2 * sample);
        let kernels = tensile_inspect::compare_kernels([&library, &other], sample, &|| progress.advance(1))?;
        let comparison = Some(Comparison { other: Contents::of(&other)?, selection, kernels });
        Ok(GpuReport { arch, contents, kernels: Vec::new(), comparison })
    }
}

/// A column's heading, and a kernel's figure in it.
type Column = (&'static str, fn(&KernelFacts) -> Option<u64>);

const COLUMNS: [Column; 15] = [
    ("threads", |it| Some(it.threads.into())),
    ("VGPRs", |it| Some(it.vgprs.into())),
    ("AGPRs", |it| Some(it.agprs.into())),
    ("SGPRs", |it| Some(it.sgprs.into())),
    ("scratch", |it| Some(it.scratch_bytes.into())),
    ("LDS bytes", |it| Some(it.shared_bytes.into())),
    ("occupancy", |it| it.occupancy.map(u64::from)),
    ("loop: all", |it| it.main_loop.as_ref().map(tensile_inspect::instructions)),
    ("matrix", |it| it.main_loop.map(|turn| turn.matrix)),
    ("  FMA", |it| it.main_loop.map(|turn| turn.fma)),
    ("loads", |it| it.main_loop.map(|turn| turn.global_loads)),
    ("LDS reads", |it| it.main_loop.map(|turn| turn.lds_reads)),
    ("writes", |it| it.main_loop.map(|turn| turn.lds_writes)),
    ("conflicts", |it| it.main_loop.map(|turn| turn.lds_conflicts)),
    ("waits", |it| it.main_loop.map(|turn| turn.waits)),
];

impl GpuReport {
    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}: {}", self.arch, summary(&self.contents))?;
        if let Some(comparison) = &self.comparison {
            return comparison.print(out);
        }
        writeln!(out, "\nsolutions  kernels  problem type")?;
        for (name, counts) in &self.contents.types {
            writeln!(out, "{:>9}  {:>7}  {name}", counts.solutions, counts.kernels)?;
        }
        if !self.kernels.is_empty() {
            writeln!(out, "\n{}  kernel", COLUMNS.map(|(heading, _)| heading).join("  "))?;
        }
        for kernel in &self.kernels {
            let cell = |(heading, figure): Column| {
                format!("{:>1$}", figure(kernel).map_or("-".into(), |figure| figure.to_string()), heading.len())
            };
            writeln!(out, "{}  {}", COLUMNS.map(cell).join("  "), kernel.name)?;
            kernel.failure.iter().try_for_each(|failure| writeln!(out, "  not counted: {failure}"))?;
        }
        writeln!(out)
    }
}

impl Comparison {
    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let Selection { common_types, other_types: [first, second], queries, same_index, differences } =
            &self.selection;
        writeln!(out, "other: {}", summary(&self.other))?;
        writeln!(out, "problem types: {common_types} in both, {} only here, {} only there", first.len(), second.len())?;
        writeln!(out, "selection: the same index for {same_index} of {queries} problems")?;
        for (cause, difference) in differences {
            writeln!(out, "  {}: {cause}\n    such as {}", difference.count, difference.example)?;
        }
        writeln!(out, "kernels of {} common solutions, this library over the other:", self.kernels.solutions)?;
        self.kernels.ratios.iter().try_for_each(|(figure, ratio)| writeln!(out, "  {ratio:5.2}  {figure}"))
    }
}

fn summary(Contents { solutions, kernels, catalogue_bytes, code_bytes, .. }: &Contents) -> String {
    let [catalogues, code] = [catalogue_bytes, code_bytes].map(|&bytes| bytes as f64 / 1e6);
    format!("{solutions} solutions, {kernels} kernels, {catalogues:.2} MB of catalogues, {code:.2} MB of code")
}
