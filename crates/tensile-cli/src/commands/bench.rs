//! `tensile bench`.

mod tensors;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use tensile_bench::report::{self, Rows, Summary};
use tensile_bench::{Case, Event, Options, Outcome, Status};
use tensile_core::{Activation, DataType, Fusion};
use tensile_device::Device;
use tensile_library::Source;
use tensile_reference::Effort;
use tensile_runtime::{DeviceName, Gemm};
use tensile_select::{Library, Pointers, Request};

use super::create_library::Console;
use super::inspect::library_folder;
use crate::device::DeviceArg;
use crate::progress::Progress;

/// Time our kernels beside the vendor's libraries
///
/// Runs each size through our selection and through cuBLAS and cuBLASLt, or rocBLAS and hipBLASLt, on the same random
/// data with a cold cache, checks every result, and prints mean speed-ups. Without --device, every GPU of the first
/// one's model takes a share of the sizes. It fails if one of our results is wrong.
#[derive(clap::Args)]
pub struct Args {
    /// squares, ragged, deepbench, llm, or a CSV file with the columns m, n and k; for tensor operations tccg,
    /// transpose, streams, or a CSV file with the columns expression and extents
    #[arg(long, value_name = "NAME_OR_CSV", value_delimiter = ',', default_value = "squares")]
    suite: Vec<String>,
    /// The types to run each size in: f16, bf16, f32, tf32, f64, c32, c64, f8, bf8, i8 [default: the suite's own]
    #[arg(long, value_name = "TYPE", value_delimiter = ',', value_parser = data_type)]
    dtype: Vec<DataType>,
    /// Write a row for each library on each size
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write a report with speed-up and roofline plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The library to select from [default: the built-in logic, compiled on first use]
    #[arg(long, value_name = "DIR")]
    library: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArg,
    /// The workspace that every library gets
    #[arg(long, value_name = "MIB", default_value_t = 512)]
    workspace: u32,
    /// How many turns each library gets on each size
    #[arg(long, value_name = "N", default_value_t = Effort::THOROUGH.rounds as u16, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Run only every Nth size of each suite
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    every: u32,
    /// Fuse a bias
    #[arg(long)]
    bias: bool,
    /// Fuse scales for A and B
    #[arg(long)]
    scales: bool,
    /// Fuse an activation
    #[arg(long, default_value = "none", value_parser = PossibleValuesParser::new(["none", "relu", "gelu"]).try_map(|it| it.parse::<Activation>()))]
    activation: Activation,
    /// Leave out the vendor's libraries
    #[arg(long)]
    no_peers: bool,
    #[command(flatten)]
    tensors: tensors::Args,
}

fn data_type(name: &str) -> Result<DataType, String> {
    tensile_config::log::data_type(name).ok_or_else(|| "it is not a data type".into())
}

pub fn run(args: Args) -> Result<()> {
    let operations = tensors::cases(&args)?;
    if !operations.is_empty() {
        return tensors::run(&args, &operations);
    }
    let cases = args.cases()?;
    let devices = args.devices()?;
    let (workspace_bytes, built) = (u64::from(args.workspace) << 20, tempfile::tempdir()?);
    let folder = match &args.library {
        Some(folder) => folder,
        None => build_library(&*devices[0], &cases, workspace_bytes, built.path()).map(|()| built.path())?,
    };
    let folder = &library_folder(folder)?;
    let libraries: Vec<_> = devices.into_iter().map(|device| Gemm::open(device, folder)).try_collect()?;

    let create = |path: &Path| File::create(path).with_context(|| format!("cannot write {}", path.display()));
    let mut rows = args.csv.as_deref().map(create).transpose()?.map(Rows::new);
    let page = args.html.as_deref().map(create).transpose()?;
    let effort = Effort { rounds: args.rounds.into(), ..Effort::THOROUGH };
    let options = Options { workspace_bytes, effort, peers: !args.no_peers };
    let (mut outcomes, progress) = (Vec::new(), Progress::new("timing", cases.len()));
    let finished = tensile_bench::run(&cases, &libraries, options, |event| {
        match event {
            Event::Missing(backend, cause) => progress.note(format_args!("without {backend}: {cause}")),
            Event::Done(outcome) => {
                troubles(&outcome).for_each(|line| progress.note(line));
                rows.as_mut().map(|rows| rows.add(&outcome)).transpose().context("cannot write the CSV")?;
                outcomes.push(*outcome);
                progress.advance(1);
            }
        }
        anyhow::Ok(())
    });
    drop(progress);

    // What was measured before a fault is still reported.
    if let Some(mut page) = page {
        let command = std::env::args_os().skip(1).map(|arg| arg.display().to_string()).join(" ");
        page.write_all(report::page(&outcomes, &format!("tensile {command}")).as_bytes())
            .context("cannot write the report")?;
    }
    let printed = write!(stdout(), "{}", Summary::new(&outcomes));
    finished?;
    let failed = outcomes.iter().filter(|outcome| outcome.failed()).count();
    ensure!(failed == 0, "{failed} of our {} results failed", outcomes.len());
    Ok(printed?)
}

impl Args {
    fn cases(&self) -> Result<Vec<Case>> {
        let (mut cases, types) = (Vec::new(), self.dtype.iter().copied().unique().collect_vec());
        for suite in &self.suite {
            cases.extend(tensile_bench::load_suite(suite, &types)?.into_iter().step_by(self.every as usize));
        }
        let fusion = Fusion { bias: self.bias, scales: self.scales, activation: self.activation };
        cases.iter_mut().for_each(|case| case.problem.ty.fusion = fusion);
        Ok(cases)
    }

    /// The device that was named, or else every GPU like the first: times from unlike GPUs do not belong in one mean.
    fn devices(&self) -> Result<Vec<Arc<dyn Device>>> {
        let first = self.device.open()?;
        let others = if self.device.device.is_some() { Vec::new() } else { DeviceName::gpus() };
        let alike = others.into_iter().skip(1).flat_map(DeviceName::open).filter(|it| it.info() == first.info());
        Ok([first.clone()].into_iter().chain(alike).collect())
    }
}

/// Builds the catalogue of the built-in logic, and then the kernels that it selects for the cases.
fn build_library(device: &dyn Device, cases: &[Case], workspace_bytes: u64, out: &Path) -> Result<()> {
    let build = |kernels| {
        let (only, console) = (cases.iter().map(|case| case.problem.ty.name()).unique().collect(), Console::new(0));
        let usual = tensile_library::Options::for_target(device.info().target);
        let options = tensile_library::Options { only, kernels: Some(kernels), ..usual };
        tensile_library::build(Source::BuiltIn, out, &options, &|event| console.show(event))
    };
    let library = Library::open(build(BTreeSet::new())?.folder, tensile_runtime::hardware(device.info()))?;
    let selected = cases.iter().filter_map(|case| {
        let request = Request::new(case.problem).with_workspace(workspace_bytes);
        match library.plan(&request, &Pointers::default()) {
            // The benchmark reports that case as refused.
            Err(tensile_select::Error::Unsupported(_)) => None,
            planned => planned.transpose(),
        }
    });
    Ok(build(selected.map_ok(|(choice, _)| choice.record.name.clone()).try_collect()?).map(drop)?)
}

/// A line for each result that is not right. A vendor's library need not offer every type and layout.
fn troubles(outcome: &Outcome) -> impl Iterator<Item = String> {
    let peers = outcome.peers.iter().filter(|peer| matches!(peer.status, Status::Wrong(_)));
    let entries = outcome.failed().then_some(&outcome.ours).into_iter().chain(peers);
    entries.map(|it| {
        format!("{} in {}: {} {} {}", outcome.case.name(), outcome.case.data_type(), it.backend, it.status, it.kernel)
    })
}
