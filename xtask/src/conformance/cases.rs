//! Samples of `rocblas-test`'s GEMM tests. Its data file takes minutes to list, and a part of it a second.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

use anyhow::Result;
use itertools::Itertools;

use super::{
    record::Record,
    rocblas::{Rocblas, complained, launched},
    types::{Coverage, Kind, Mode, label},
};

const HEADER_BYTES: usize = 592;
/// Each also with `_ex` and `_ex3`.
const FUNCTIONS: [&str; 3] = ["gemm", "gemm_batched", "gemm_strided_batched"];
/// The ends of the names of 26 tests that are quick only on a GPU: they go up to 4096³.
const TOO_LARGE: [&str; 2] = ["gemm_bf16", "_internal"];
/// A sample starts with this many tests of each type, since not all of them launch a kernel.
const FIRST_OF_EACH: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suite {
    Small,
    Other,
    Fp8,
    /// xf32 and the f16 alternatives. No quick test asks for them, so these are `pre_checkin` ones.
    Modes,
}

impl Suite {
    fn of(record: &Record) -> Option<(Self, Kind)> {
        let function = record.function().trim_end_matches("_ex3").trim_end_matches("_ex");
        let is_wanted = FUNCTIONS.contains(&function) && !TOO_LARGE.iter().any(|end| record.name().ends_with(end));
        let kind = is_wanted.then(|| record.kind())??;
        let suite = match record.category() {
            "pre_checkin" if kind.1 != Mode::Plain => Self::Modes,
            "quick" if kind.is_fp8() => Self::Fp8,
            "quick" if record.name().starts_with("gemm_small") => Self::Small,
            "quick" => Self::Other,
            _ => return None,
        };
        Some((suite, kind))
    }
}

/// The tests that share a name and a function.
type Family = Vec<(Kind, Record)>;

pub struct Records {
    header: [u8; HEADER_BYTES],
    families: BTreeMap<(Suite, String, String), Family>,
}

impl Records {
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
        let (mut records, mut record) =
            (Self { header: [0; HEADER_BYTES], families: BTreeMap::new() }, Record([0; 576]));
        file.read_exact(&mut records.header)?;
        while file.read_exact(&mut record.0).is_ok() {
            if let Some((suite, kind)) = Suite::of(&record) {
                let family = (suite, record.name().into(), record.function().into());
                records.families.entry(family).or_default().push((kind, record));
            }
        }
        Ok(records)
    }

    /// A suite's families, with only the tests of these kinds.
    fn families(&self, suite: Suite, kinds: &[Kind]) -> impl Iterator<Item = Vec<&(Kind, Record)>> {
        let families = self.families.iter().filter(move |(key, _)| key.0 == suite);
        families.map(|(_, family)| family.iter().filter(|(kind, _)| kinds.contains(kind)).collect())
    }

    /// Those of `kinds` that a suite has tests of.
    pub fn kinds(&self, suite: Suite, kinds: &[Kind]) -> impl Iterator<Item = Kind> {
        self.families(suite, kinds).flatten().map(|(kind, _)| *kind).unique()
    }

    /// A data file with `count` of a suite's tests, drawn evenly from their families, unless that makes none.
    pub fn sample(
        &self,
        suite: Suite,
        kinds: &[Kind],
        count: Option<usize>,
        random: &mut fastrand::Rng,
    ) -> Option<Vec<u8>> {
        let mut drawn = Vec::new();
        for mut family in self.families(suite, kinds) {
            random.shuffle(&mut family);
            drawn.extend(family.into_iter().enumerate().map(|(round, test)| ((round, random.u32(..)), test)));
        }
        drawn.sort_unstable_by_key(|(order, _)| *order);
        let mut seen = HashMap::new();
        drawn.sort_by_cached_key(|(_, (kind, _))| {
            FIRST_OF_EACH.min(*seen.entry(*kind).and_modify(|n| *n += 1).or_insert(0))
        });
        drawn.truncate(count.unwrap_or(usize::MAX));
        let records = drawn.iter().flat_map(|(_, (_, record))| &record.0);
        (!drawn.is_empty()).then(|| self.header.iter().chain(records).copied().collect())
    }
}

/// What became of some tests. Many pass without a kernel, so those that ran one are counted apart.
#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    cases: usize,
    /// Or crashed.
    failed: usize,
    skipped: usize,
    passed_with_kernel: usize,
    /// Those that launched one of the kernels that are compiled into rocBLAS or the test.
    with_own_kernel: usize,
    kernels: usize,
    exited_well: bool,
}

impl Tally {
    fn read(log: &str, exited_well: bool, coverage: &mut Coverage) -> Self {
        let (mut tally, mut kernels) = (Self { exited_well, ..Self::default() }, HashSet::new());
        for case in log.split("[ RUN      ]").skip(1) {
            let case = case.split("[----------]").next().unwrap_or(case);
            let ((launches, own), passed) = (launched(case), case.contains("[       OK ]"));
            let skipped = case.contains("[  SKIPPED ]");
            tally.cases += 1;
            tally.skipped += usize::from(skipped);
            let complained = complained(case);
            tally.failed += usize::from(complained || !(passed || skipped));
            tally.with_own_kernel += usize::from(!own.is_empty());
            if passed && !complained && !launches.is_empty() {
                tally.passed_with_kernel += 1;
                launches
                    .iter()
                    .filter_map(|name| label(name))
                    .unique()
                    .for_each(|label| coverage.of(&label).tests += 1);
            }
            kernels.extend(launches);
        }
        Self { kernels: kernels.len(), ..tally }
    }

    pub fn passed(&self) -> bool {
        self.exited_well && self.failed == 0 && self.passed_with_kernel > 0
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cases, failed, skipped, passed_with_kernel, with_own_kernel, kernels, .. } = self;
        write!(
            f,
            "{cases} cases, {failed} failed, {skipped} skipped; {passed_with_kernel} passed with a launch, of {kernels} kernels; \
             {with_own_kernel} launched one of rocBLAS's own"
        )
    }
}

pub fn run(rocblas: &Rocblas, gpu: &str, data: &Path, log: &Path, coverage: &mut Coverage) -> Result<Tally> {
    let (exited_well, log) =
        rocblas.run("librocblas4-tests/rocblas-test", gpu, &["--data", &data.to_string_lossy()], log)?;
    Ok(Tally::read(&log, exited_well, coverage))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cases_with_a_clean_launch_count() {
        let log = "[ RUN      ] idle\ntensile-emu: launch _Z7convert [1, 1, 1]\n[       OK ] idle\n\
            [ RUN      ] good\ntensile-emu: launch Cijk_Ailk_Bljk_SB_MT8 [1, 1, 1]\n[       OK ] good\n\
            [ RUN      ] stopped\ntensile-emu: launch Cijk_Ailk_Bljk_DB_MT8 [1, 1, 1]\ntensile-emu: LDS race\n[       OK ] stopped\n\
            [ RUN      ] crashed\n";
        let expected = Tally {
            cases: 4,
            failed: 2,
            skipped: 0,
            passed_with_kernel: 1,
            with_own_kernel: 1,
            kernels: 2,
            exited_well: true,
        };
        let coverage = &mut Coverage::default();
        assert_eq!(Tally::read(log, true, coverage), expected);
        assert_eq!(["SB", "DB"].map(|label| coverage.of(label).tests), [1, 0]);
        assert!(!Tally::read("[ RUN      ] idle\n[       OK ] idle\n", true, coverage).passed());
    }
}
