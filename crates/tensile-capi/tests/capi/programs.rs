//! Compiles C programs against the shared library, and runs them under Valgrind.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::LazyLock,
};

use tensile_library::{Options, Source};

const STRICT: [&str; 4] = ["-Wall", "-Wextra", "-pedantic", "-Werror"];

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn shared_library() -> PathBuf {
    crate::built::shared_library("libtensile.so")
}

/// A folder with the shared library under its soname, and f32 kernels for gfx90a in `library`.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("capi");
    _ = fs::remove_dir_all(&folder);
    let mut options = Options::for_target("gfx90a".parse().unwrap());
    options.only = vec!["Cijk_Ailk_Bljk_SB".into()];
    options.compile.cache = None;
    tensile_library::build(Source::BuiltIn, &folder, &options, &|_| {}).unwrap();
    symlink(shared_library(), folder.join("libtensile.so.0")).unwrap();
    folder
});

#[track_caller]
fn run(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(status.success() && stderr.is_empty(), "{command:?}: {status}\n{stdout}\n{stderr}");
    stdout
}

/// Compiles a program as C99.
#[track_caller]
fn compile(source: &str) -> PathBuf {
    let (source, mut compiler) = (in_crate(source), Command::new("cc"));
    let program = FOLDER.join(source.file_stem().unwrap());
    compiler.args(STRICT).args(["-std=c99", "-I"]).args([in_crate("include"), source, shared_library()]);
    run(compiler.args(["-lm", "-pthread", "-o"]).arg(&program));
    program
}

/// Runs one on the library. Valgrind must find no error and no lost block.
#[track_caller]
fn run_clean(source: &str, args: &[&str]) -> String {
    let (program, mut valgrind) = (compile(source), Command::new("valgrind"));
    valgrind.args(["--quiet", "--error-exitcode=1", "--leak-check=full"]).env("LD_LIBRARY_PATH", &*FOLDER);
    valgrind.arg(format!("--suppressions={}", in_crate("tests/capi/loader.supp").display()));
    run(valgrind.arg(program).arg(FOLDER.join("library")).args(args))
}

#[test]
#[cfg(feature = "emu")]
fn gemm_example_gets_the_right_product() {
    assert!(run_clean("../../examples/c/gemm.c", &["emu:gfx90a"]).contains(" 0 of 15000 elements wrong"));
}

#[test]
#[cfg(feature = "emu")]
fn contraction_example_gets_the_right_result() {
    let program = compile("../../examples/c/contraction.c");
    let environment = [("LD_LIBRARY_PATH", &*FOLDER), ("TENSILE_CACHE_DIR", &*FOLDER)];
    assert!(run(Command::new(&program).arg("emu:gfx1100").envs(environment)).ends_with("\n0 wrong\n"));

    // hipTensor once aborted as it was loaded for a GPU that it did not know.
    let unknown = Command::new(&program).arg("emu:gfx9999").envs(environment).output().unwrap();
    assert_eq!(unknown.status.code(), Some(1));
    assert!(String::from_utf8(unknown.stderr).unwrap().contains("gfx9999"));
}

#[test]
#[cfg(feature = "emu")]
fn convolution_example_runs_a_tuned_plan_with_no_compiler() {
    use tensile_tensor::{Compiled, Entry, Library};

    let config = tensile_config::benchmark::Config::read(&in_crate("../../examples/configs/convolution.yaml"), &[]);
    let operation = tensile_tensor_bench::from_config(&config.unwrap().groups[0].contractions[0]);
    let (device, folder) = (tensile_runtime::open_device("emu:gfx942").unwrap(), tempfile::tempdir().unwrap());
    let options = tensile_tensor::Options { cache: None, ..Default::default() };
    let compiled = Compiled::candidates(device.info(), &operation, &options).unwrap().remove(0);
    Library::at(&folder).add(device.info().target, &Entry { operation, compiled }).unwrap();

    let program = compile("../../examples/c/convolution.c");
    let on = |device: &str| {
        let mut command = Command::new(&program);
        command.arg(folder.path()).arg(device).env("LD_LIBRARY_PATH", &*FOLDER);
        // The emulator needs LLVM, so the compiler is there, but it is made to fail.
        command.env("TENSILE_COMPILER_FLAGS", "--no-such-flag").env("TENSILE_CACHE_DIR", &*FOLDER);
        command
    };
    assert!(run(&mut on("emu:gfx942")).ends_with("\n0 wrong\n"));
    let refusal = String::from_utf8(on("emu:gfx90a").output().unwrap().stderr).unwrap();
    assert!(refusal.contains("has no plan for this operation on gfx90a"), "{refusal}");
}

#[test]
fn plan_example_prints_launches() {
    let output = run_clean("../../examples/c/plan.c", &["gfx90a", "1000", "2000", "500"]);
    assert!(
        output.contains("\nlaunch Cijk_Ailk_Bljk_SB") && output.contains("e8030000d007000001000000f4010000"),
        "{output}"
    );
}

#[test]
fn threads_example_agrees_with_itself() {
    assert_eq!(run_clean("../../examples/c/threads.c", &["gfx90a"]), "8 of 8 threads agree on 200 sizes\n");
}

#[test]
fn calls_keep_the_headers_promises() {
    assert_eq!(run_clean("tests/capi/contract.c", &[]), "");
}

#[test]
fn the_header_is_strict_cpp() {
    run(Command::new("c++")
        .args(STRICT)
        .args(["-std=c++17", "-fsyntax-only", "-x", "c++"])
        .arg(in_crate("include/tensile.h")));
}

#[test]
fn exactly_the_headers_functions_are_exported_with_a_version() {
    let header = fs::read_to_string(in_crate("include/tensile.h")).unwrap();
    let code = header.lines().filter(|line| line.starts_with(char::is_alphabetic) && !line.starts_with("typedef"));
    let names =
        code.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next().filter(|name| !name.is_empty()));
    let mut expected: Vec<_> = names.map(|name| format!("{name}@@libtensile.so.0")).collect();
    assert!(expected.iter().all(|name| name.starts_with("tensile_")));
    expected.push("libtensile.so.0".into());
    expected.sort();

    let symbols = run(Command::new("nm").args(["--dynamic", "--defined-only"]).arg(shared_library()));
    let mut exported: Vec<_> = symbols.lines().filter_map(|line| line.rsplit(' ').next()).collect();
    exported.sort();
    assert_eq!(exported, expected);
    assert!(run(Command::new("readelf").arg("--dynamic").arg(shared_library())).contains("[libtensile.so.0]"));
}
