//! Finds a package's shared library from its tests and benchmarks, which Cargo does not tell where it is.

use std::{env, fs, path::PathBuf};

/// Each thing that Cargo builds for a package has a folder `HASH/out`, side by side. It has just brought this library
/// up to date, so the newest is of the present source.
pub fn shared_library(name: &str) -> PathBuf {
    let this = env::current_exe().unwrap();
    let package = this.ancestors().nth(3).unwrap();
    let paths = fs::read_dir(package).unwrap().map(|unit| unit.unwrap().path().join("out").join(name));
    let newest = paths.filter_map(|path| Some((path.metadata().ok()?.modified().unwrap(), path))).max();
    newest.unwrap_or_else(|| panic!("{name} is not under {}", package.display())).1
}
