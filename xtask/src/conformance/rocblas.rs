//! Debian's rocBLAS, unpacked into a folder. It needs a newer C library than the host may have, so it is never
//! installed, and runs under the loader that comes with it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tensile_select::Library;
use xshell::{Shell, cmd};

const SUITE: &str = "forky";
const PACKAGES: [&str; 11] = [
    "librocblas4",
    "librocblas4-bench",
    "librocblas4-tests",
    "librocblas4-tests-data",
    "libblas3",
    "libc6",
    "libgcc-s1",
    "libgfortran5",
    "libquadmath0",
    "libroctx64-4",
    "libstdc++6",
];
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
/// On a GPU that Debian does not build for, the kernels compiled into rocBLAS and its clients run as this one's.
const SPARE_GPU: &str = "gfx90a";

pub struct Rocblas {
    root: PathBuf,
    /// The kernels that it is given.
    pub library: PathBuf,
    /// Whether those are the ones that it comes with.
    pub is_shipped: bool,
    /// The GPUs that Debian builds for.
    gpus: Vec<String>,
    /// The stand-in runtime, under the names that the clients link.
    stand_in: TempDir,
}

impl Rocblas {
    pub fn get(sh: &Shell, home: &Path, runtime: &Path, library: Option<PathBuf>) -> Result<Self> {
        let root = home.join("root");
        if !root.exists() {
            download(sh, home, &root).context("cannot get Debian's rocBLAS, which needs apt and a Debian mirror")?;
        }
        let versions = sh.read_dir(root.join(LIBRARIES).join("rocblas"))?;
        let shipped = versions.first().context("rocBLAS came without kernels")?.join("library");
        // A copy, so that a build meanwhile changes nothing.
        let stand_in = TempDir::new()?;
        fs::copy(runtime, stand_in.path().join("libamdhip64.so.6"))?;
        symlink("libamdhip64.so.6", stand_in.path().join("librocm_smi64.so.1"))?;
        let gpus = Library::architectures(&shipped);
        Ok(Self { root, is_shipped: library.is_none(), library: library.unwrap_or(shipped), gpus, stand_in })
    }

    pub fn test_data(&self) -> PathBuf {
        self.root.join("usr/share/librocblas4-tests/data/rocblas_gtest.data")
    }

    /// Runs a client, given as its path below `usr/libexec/rocm`. Gives whether it succeeded, and all that it printed.
    pub fn run(&self, client: &str, gpu: &str, args: &[&str], log: &Path) -> Result<(bool, String)> {
        let (libraries, file) = (self.root.join(LIBRARIES), File::create(log)?);
        let status = Command::new(libraries.join("ld-linux-x86-64.so.2"))
            .arg("--library-path")
            .arg(std::env::join_paths([self.stand_in.path(), &libraries, &libraries.join("blas")])?)
            .arg(self.root.join("usr/libexec/rocm").join(client))
            .args(args)
            .envs([("TENSILE_EMU_GPU", gpu), ("TENSILE_EMU_LOG", "1"), ("GTEST_LISTENER", "PASS_LINE_IN_LOG")])
            .env("TENSILE_EMU_PROGRAM_GPU", if self.gpus.iter().any(|it| it == gpu) { gpu } else { SPARE_GPU })
            .env("ROCBLAS_TENSILE_LIBPATH", &self.library)
            .stdout(file.try_clone()?)
            .stderr(file)
            .status()?;
        Ok((status.success(), String::from_utf8_lossy(&fs::read(log)?).into_owned()))
    }
}

/// The kernels whose launches the stand-in's log tells of: Tensile's, and those compiled into rocBLAS and its clients.
pub fn launched(log: &str) -> (BTreeSet<&str>, BTreeSet<&str>) {
    let names = log.split("tensile-emu: launch ").skip(1).filter_map(|rest| rest.split(' ').next());
    names.partition(|name| name.contains("Cijk_"))
}

/// Whether the stand-in refused something or stopped a kernel, which the clients don't always notice.
pub fn complained(log: &str) -> bool {
    log.split("tensile-emu: ").skip(1).any(|message| !message.starts_with("launch "))
}

/// Uses the host's mirror with a source list and state of its own, and leaves the host's alone.
fn download(sh: &Shell, home: &Path, root: &Path) -> Result<()> {
    let work = TempDir::new_in(sh.create_dir(home)?)?;
    let (_inside, here) = (sh.push_dir(work.path()), work.path());
    let mirrors = cmd!(sh, "apt-get indextargets --no-release-info --format $(REPO_URI)").read()?;
    let mirror = mirrors.lines().find(|uri| uri.ends_with("/debian/")).context("apt knows no Debian mirror")?;
    let keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
    sh.write_file("sources.list", format!("deb [arch=amd64 signed-by={keyring}] {mirror} {SUITE} main\n"))?;
    sh.create_dir("lists/partial")?;
    let folders =
        [("Etc::sourcelist", "sources.list"), ("Etc::sourceparts", "none"), ("State::lists", "lists"), ("Cache", ".")];
    let options = &folders.map(|(option, path)| format!("-oDir::{option}={}", here.join(path).display()));
    cmd!(sh, "apt-get -qq {options...} update").run()?;
    cmd!(sh, "apt-get -qq {options...} download {PACKAGES...}").run()?;
    for package in sh.read_dir(here)?.iter().filter(|path| path.extension().is_some_and(|kind| kind == "deb")) {
        cmd!(sh, "dpkg-deb --extract {package} root").quiet().run()?;
    }
    Ok(fs::rename(here.join("root"), root)?)
}
