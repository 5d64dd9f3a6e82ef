//! The system packages that the tasks need, and their installation.
//!
//! A need is met by a program or file, however it got there, so a machine that has everything is never asked for root.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use xshell::{Cmd, Shell, cmd};

/// What the machine is set up for.
#[derive(Clone, Copy, PartialEq, PartialOrd, clap::ValueEnum)]
pub enum Purpose {
    /// Building kernels and C programs
    Demo,
    /// The test suite
    Test,
    /// The linters and the packaging checks
    Ci,
}

/// The LLVM versions that can build our kernels, best first.
const LLVM_VERSIONS: [u32; 4] = [22, 21, 20, 19];

enum Probe {
    Programs(&'static [&'static str]),
    File(&'static str),
    /// These of LLVM's programs, all in one of [`LLVM_VERSIONS`] or later.
    Llvm(&'static [&'static str]),
    /// A Python that can make virtual environments.
    Venv,
}

struct Need {
    purpose: Purpose,
    probe: Probe,
    /// The packages' names, by [`Manager`]. `{llvm}` is the best version on offer.
    packages: [&'static str; 3],
}

const NEEDS: &[Need] = {
    use {Probe::*, Purpose::*};
    const fn need(purpose: Purpose, probe: Probe, packages: [&'static str; 3]) -> Need {
        Need { purpose, probe, packages }
    }
    &[
        need(
            Demo,
            Llvm(&["clang", "ld.lld", "llvm-objdump"]),
            ["clang-{llvm} lld-{llvm} llvm-{llvm}", "clang lld llvm", "clang lld llvm"],
        ),
        need(
            Test,
            Llvm(&["clang", "ld.lld", "llvm-objdump", "clang-offload-bundler"]),
            ["clang-tools-{llvm} lld-{llvm} llvm-{llvm}", "clang-tools-extra", "clang"],
        ),
        need(Test, Programs(&["c++"]), ["g++", "gcc-c++", "gcc-c++"]),
        need(Test, Programs(&["cmake", "make"]), ["cmake make"; 3]),
        need(Test, Programs(&["ninja"]), ["ninja-build", "ninja-build", "ninja"]),
        need(Test, Programs(&["readelf", "valgrind"]), ["binutils valgrind"; 3]),
        need(
            Test,
            Programs(&["munged", "sbatch", "slurmctld", "slurmd"]),
            [
                "munge slurm-client slurmctld slurmd",
                "munge slurm slurm-slurmctld slurm-slurmd",
                "munge slurm slurm-node",
            ],
        ),
        need(Ci, Venv, ["python3-venv", "python3", "python3"]),
        need(Ci, Programs(&["git", "meson", "zstd"]), ["git meson zstd"; 3]),
        need(Ci, Programs(&["pkg-config"]), ["pkgconf", "pkgconf-pkg-config", "pkgconf-pkg-config"]),
        need(Ci, Programs(&["cpio", "rpmbuild"]), ["cpio rpm", "cpio rpm-build", "cpio rpm-build"]),
        need(Ci, Programs(&["rpmlint"]), ["rpmlint"; 3]),
        need(Ci, File("/usr/include/hip/hip_runtime_api.h"), ["libamdhip64-dev", "rocm-hip-devel", "rocm-hip-devel"]),
    ]
};

impl Probe {
    fn is_met(&self, sh: &Shell) -> bool {
        match self {
            Self::Programs(programs) => programs.iter().all(|program| has(program)),
            Self::File(path) => Path::new(path).exists(),
            Self::Llvm(tools) => {
                let has_tools = |suffix| tools.iter().all(|tool| has(&format!("{tool}{suffix}")));
                let version = cmd!(sh, "clang -dumpversion").read().unwrap_or_default();
                let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
                LLVM_VERSIONS.iter().any(|version| has_tools(format!("-{version}")))
                    || major >= LLVM_VERSIONS.last().copied() && has_tools(String::new())
            }
            Self::Venv => cmd!(sh, "python3 -c 'import ensurepip'").quiet().ignore_stderr().run().is_ok(),
        }
    }
}

fn has(program: &str) -> bool {
    which::which(program).is_ok() || Path::new("/usr/sbin").join(program).exists()
}

#[derive(Clone, Copy)]
enum Manager {
    Apt,
    Dnf,
    Zypper,
}

/// Says which packages are missing, and installs them.
pub fn ensure(sh: &Shell, purpose: Purpose) -> Result<()> {
    let missing = || NEEDS.iter().filter(|need| need.purpose <= purpose && !need.probe.is_met(sh));
    let packages = |manager| missing().map(|need| need.packages[manager as usize]).join(" ");
    if missing().next().is_none() {
        return Ok(());
    }
    let (_, manager) = [("apt-get", Manager::Apt), ("dnf", Manager::Dnf), ("zypper", Manager::Zypper)]
        .into_iter()
        .find(|(program, _)| has(program))
        .with_context(|| format!("found no apt, dnf or zypper; please install: {}", packages(Manager::Dnf)))?;

    let mut names = packages(manager);
    let install: &[&str] = match manager {
        Manager::Apt => {
            // One dead source fails the update, and leaves the others usable.
            as_root(sh, &["apt-get", "update", "-qq"])?.ignore_status().run()?;
            if names.contains("{llvm}") {
                names = names.replace("{llvm}", &best_apt_llvm(sh)?);
            }
            &["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qy", "--no-install-recommends"]
        }
        Manager::Dnf => &["dnf", "install", "-y"],
        Manager::Zypper => &["zypper", "--non-interactive", "install"],
    };
    eprintln!("Missing system packages: {names}");
    as_root(sh, install)?.args(names.split(' ')).run().with_context(|| format!("please install: {names}"))?;
    ensure!(missing().next().is_none(), "still missing or too old: {}", packages(manager));
    Ok(())
}

fn best_apt_llvm(sh: &Shell) -> Result<String> {
    let on_offer = cmd!(sh, "apt-cache pkgnames clang-").read()?;
    let best = LLVM_VERSIONS.iter().find(|version| on_offer.lines().any(|name| name == format!("clang-{version}")));
    Ok(best.context("apt offers no clang 19 or later")?.to_string())
}

fn as_root<'a>(sh: &'a Shell, words: &[&str]) -> Result<Cmd<'a>> {
    let launcher = if cmd!(sh, "id -u").read()? == "0" { "env" } else { "sudo" };
    Ok(cmd!(sh, "{launcher} {words...}"))
}
