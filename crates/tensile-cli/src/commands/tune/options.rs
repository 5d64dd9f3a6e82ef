//! The options that `tune` and `retune` share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tensile_core::Target;
use tensile_runtime::DeviceName;
use tensile_tune::plan::Planner;
use tensile_tune::search::{Budget, Search, Shard, Strategy};

/// Trials for each size where the generator proposes the candidates and no budget is given.
const USUAL_TRIALS: Budget = Budget::Count(64);

#[derive(clap::Args)]
pub struct Options {
    /// hip:N, cuda:N, an index or emu:GFX; several of one kind work side by side [default: the first GPU]
    #[arg(short, long, value_delimiter = ',')]
    pub device: Vec<DeviceName>,
    /// The order of trials [default: exhaustive for a config with no budget, otherwise guided]
    #[arg(long, value_name = "STRATEGY", value_parser = strategy())]
    search: Option<Strategy>,
    /// Trials for each size: a count, or a share of the candidates such as 10% [default for logs and CSVs: 64]
    #[arg(long, value_name = "N|P%")]
    trials: Option<Budget>,
    /// Stop measuring after this long, such as 90s, 20m or 8h, and write what was found
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    time: Option<Duration>,
    /// Keep few kernels, such that no size is more than this much slower than its best
    #[arg(long, value_name = "P%", value_parser = share)]
    pub prune: Option<f32>,
    /// Count a trial that takes this long as hung [default: 10s, and more for a large size]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Cut m, n, k and a contraction's extents down to N and batches to 2, to check a config on the emulator
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    max_size: Option<u32>,
    /// Keep at most N sizes of each group, chosen at random
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    sample: Option<u32>,
    /// Seeds the search and the samples
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Threads that compile [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: Option<u16>,
    /// Compile and measure everything again
    #[arg(long)]
    pub no_cache: bool,
    /// Override global parameters of the config
    #[arg(long, num_args = 1.., value_name = "NAME=VALUE")]
    pub global_parameters: Vec<String>,
    /// The format of the library's catalogue [default: msgpack]
    #[arg(long, value_name = "FORMAT", value_parser = ["msgpack", "yaml"])]
    pub library_format: Option<String>,
    /// The version of AMD code objects
    #[arg(long, value_name = "VERSION", value_parser = ["default", "V4", "V5", "V6", "4", "5", "6"])]
    pub code_object_version: Option<String>,
    /// The clang to use
    #[arg(long, value_name = "PATH")]
    pub cxx_compiler: Option<PathBuf>,
    /// List the winner of every size
    #[arg(short, long, alias = "debug")]
    pub verbose: bool,
    #[command(flatten)]
    _without_effect: WithoutEffect,
}

/// Options of AMD's tools that scripts pass, and that concern its client program or its temporary files.
#[derive(clap::Args)]
struct WithoutEffect {
    #[arg(
        short, long, hide = true,
        aliases = ["runtime-language", "arch", "client-path", "client-build-path", "client-lock", "prebuilt-client", "asm-cache"]
    )]
    platform: Vec<OsString>,
    #[arg(long, hide = true, alias = "no-merge-files", action = clap::ArgAction::Count)]
    short_names: u8,
}

impl Options {
    pub fn search(&self, is_proposed: bool, shard: Shard) -> Search {
        let has_budget = self.trials.is_some() || self.time.is_some();
        let strategy =
            self.search.unwrap_or(if has_budget || is_proposed { Strategy::Guided } else { Strategy::Exhaustive });
        let trials = self.trials.or((!has_budget && strategy != Strategy::Exhaustive).then_some(USUAL_TRIALS));
        Search { strategy, trials, time: self.time, shard, seed: self.seed }
    }

    pub fn planner(&self, target: Target) -> Planner {
        let (max_size, sample) = (self.max_size.map(u64::from), self.sample.map(|count| count as usize));
        Planner { target, exhaustive: true, max_size, sample, seed: self.seed }
    }
}

fn strategy() -> impl TypedValueParser<Value = Strategy> {
    PossibleValuesParser::new(["exhaustive", "guided", "random"]).try_map(|name| name.parse())
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds =
        units.iter().find_map(|(unit, seconds)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * seconds));
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a time such as 90s, 20m or 8h")
}

fn share(text: &str) -> Result<f32, &'static str> {
    let percent = text.strip_suffix('%').and_then(|number| number.parse::<f32>().ok());
    percent.filter(|&percent| percent >= 0.0).map(|percent| percent / 100.0).ok_or("expected a share such as 2%")
}
