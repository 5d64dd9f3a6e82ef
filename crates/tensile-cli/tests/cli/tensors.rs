//! `tensile bench` and `tensile tune` on tensor operations.

use std::fs;

use crate::{Outcome, tensile};

#[test]
fn bench_checks_and_times_an_expression() {
    let folder = tempfile::tempdir().unwrap();
    let csv = folder.path().join("times.csv");
    let bench = |extents| {
        let mut command = tensile();
        command.args(["bench", "--device", "emu:gfx90a", "--einsum", "ikb,kj->bji", "--extents", extents, "--csv"]);
        command.arg(&csv);
        command
    };
    bench("i=20,j=24,k=32,b=3").succeeds();
    let table = fs::read_to_string(&csv).unwrap();
    assert!(table.starts_with("suite,case,dtype,backend,time_us,tflops,rel_error,"), "{table}");
    assert!(table.contains("einsum,\"ikb,kj->bji\",f32,tensile,") && table.contains(",ok,"), "{table}");
    bench("i=20,j=24,k=32").fails_with(1);
}

#[test]
fn tune_builds_a_library_of_contractions_that_verify_checks() {
    let folder = tempfile::tempdir().unwrap();
    let (config, out) = (folder.path().join("config.yaml"), folder.path().join("out"));
    let ty = "{OperationType: TensorContraction, DataType: s, NumIndicesC: 2, IndexAssignmentsA: [0, 2, 3], \
              IndexAssignmentsB: [3, 2, 1], MirrorDimsA: [3]}";
    let group = |size| {
        let forks = "ForkParameters: [WorkGroup: [[16, 4, 1]], ThreadTile: [[3, 5]], DepthU: [4]]";
        format!("{{{forks}, BenchmarkFinalParameters: [ProblemSizes: [Exact: {size}]]}}")
    };
    let gemm = format!("[{{OperationType: GEMM, DataType: s}}, {}]", group("[20, 9, 8]"));
    fs::write(&config, format!("BenchmarkProblems: [[{ty}, {}], {gemm}]", group("[16, 9, 3, 4]"))).unwrap();
    tensile().args(["tune", "--device", "emu:gfx90a", "--trials", "3"]).args([&config, &out]).succeeds();
    let table = fs::read_to_string(out.join("2_BenchmarkData/contractions.csv")).unwrap();
    assert_eq!(table.matches(",true,ok,").count(), 3, "{table}");
    assert!(table.contains("extents=[16, 3, 4] strides=[1, 16, -48]"), "{table}");
    assert!(table.contains("contract 48x20x4 threads=16x4 "), "the fork was not tried: {table}");

    let verify = || tensile().arg("verify").arg(&out).output().unwrap();
    let report = String::from_utf8(verify().stdout).unwrap();
    assert!(
        report.contains("gfx90a: 1 tensor plans;") && report.matches(" 1 passed, 0 failed").count() == 2,
        "{report}"
    );
    let plan = fs::read_dir(out.join("library/tensors/gfx90a")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&plan).unwrap();
    for (place, expected) in [(500, "it is damaged"), (20, "its format is version 3"), (0, "not a tensor plan")] {
        bytes[place] ^= 2;
        fs::write(&plan, &bytes).unwrap();
        let output = verify();
        assert!(String::from_utf8(output.stdout).unwrap().contains(expected) && output.status.code() == Some(1));
    }

    fs::rename(out.join("library/tensors"), folder.path().join("tensors")).unwrap();
    assert!(tensile().arg("inspect").arg(folder.path()).fails_with(1).contains("has tensor plans but no GEMMs"));
}
