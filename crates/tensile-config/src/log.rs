//! An application's workload: the GEMM calls in a rocBLAS log, or the rows of a table of sizes.
//!
//! The three syntaxes (bench lines, profile lines, CSV rows) all come down to named fields, which [`call`] interprets.

mod call;
mod rocblas;
mod table;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use indexmap::IndexMap;
use tensile_core::{Problem, ProblemType};

pub use call::{Fields, data_type};
pub use rocblas::read_log;
pub use table::{Row, for_each_row, read_rows, read_sizes};

use crate::benchmark::{Case, MAX_SIZES};
use crate::{Error, Result};

/// Longer lines are other output, and are read in pieces of this many bytes.
const MAX_LINE: u64 = 1 << 16;

/// What a user's file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A benchmark config.
    Config,
    /// One in the alternate format.
    AlternateConfig,
    /// Logic.
    Logic,
    /// A rocBLAS bench or profile log.
    Log,
    /// A table of sizes.
    Sizes,
}

/// How lines start that only one kind of YAML has.
const OPENINGS: [(&str, Kind); 7] = [
    ("BenchmarkProblems:", Kind::Config),
    ("BenchmarkCommonParameters:", Kind::AlternateConfig),
    ("ForkParameters:", Kind::AlternateConfig),
    ("- {MinimumRequiredVersion:", Kind::Logic),
    ("- MinimumRequiredVersion:", Kind::Logic),
    ("ArchitectureName:", Kind::Logic),
    ("Solutions:", Kind::Logic),
];

impl Kind {
    /// Goes by the first line that tells, since logs have any name and profile logs are YAML too. A pipe can be read
    /// only once, and is taken for a log.
    pub fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let metadata = path.metadata().map_err(|cause| Error::new(cause).in_file(path))?;
        let mut kind = None;
        if metadata.is_file() && extension != "csv" && extension != "tsv" {
            let tell = |_, line: &str| {
                let line = line.trim_start_matches('\u{feff}');
                let is_call = !line.trim_start().starts_with('#') && rocblas::is_call(line);
                kind = OPENINGS.iter().find(|(opening, _)| line.starts_with(opening)).map(|&(_, kind)| kind);
                kind = kind.or(is_call.then_some(Self::Log));
                Ok(kind.is_none())
            };
            each_line(open(path)?, tell).map_err(|error| error.in_file(path))?;
        }
        Ok(kind.unwrap_or(match extension.to_str() {
            Some("yaml" | "yml") => Self::Config,
            Some("csv" | "tsv") => Self::Sizes,
            Some("log") => Self::Log,
            _ if metadata.is_file() => Self::Sizes,
            _ => Self::Log,
        }))
    }
}

/// Distinct sizes and how often each is called.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    /// For each size, its calls and the most frequent of the forms (strides, scalars) in which it was counted at once.
    sizes: IndexMap<(ProblemType, [u64; 4]), (u64, Case)>,
    /// The first few lines that look like GEMM calls but could not be read.
    pub warnings: Vec<Error>,
    /// The number of all such lines.
    pub unread: u64,
}

impl Workload {
    /// Counts calls. Those that leave a kernel nothing to multiply are left out.
    pub fn add(&mut self, case: Case) -> Result<()> {
        let Problem { ty, m, n, k, batch, alpha, .. } = case.problem;
        if [m, n, k, batch, case.calls].contains(&0) || alpha == 0.0.into() {
            return Ok(());
        }
        let (calls, usual) = self.sizes.entry((ty, [m, n, batch, k])).or_insert((0, case));
        *calls = calls.saturating_add(case.calls);
        if case.calls > usual.calls {
            *usual = case;
        }
        if self.sizes.len() > MAX_SIZES {
            return Err(Error::new(format!("more than the limit of {MAX_SIZES} distinct sizes")));
        }
        Ok(())
    }

    /// One case for each size, in the order of first appearance: a row of logic cannot tell its forms apart.
    pub fn cases(&self) -> impl Iterator<Item = Case> {
        self.sizes.values().map(|&(calls, usual)| Case { calls, ..usual })
    }
}

/// Opens a file as a stream of lines, since a log can be larger than memory.
pub fn open(path: &Path) -> Result<impl BufRead + use<>> {
    File::open(path).map(BufReader::new).map_err(|cause| Error::new(cause).in_file(path))
}

/// Hands each numbered line to `visit`, until it answers false.
fn each_line(mut input: impl BufRead, mut visit: impl FnMut(u32, &str) -> Result<bool>) -> Result<()> {
    let (mut line, mut number) = (Vec::new(), 1u32);
    while input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).map_err(Error::new)? > 0 {
        if !visit(number, &String::from_utf8_lossy(&line))? {
            break;
        }
        number = number.saturating_add(line.ends_with(b"\n").into());
        line.clear();
    }
    Ok(())
}
