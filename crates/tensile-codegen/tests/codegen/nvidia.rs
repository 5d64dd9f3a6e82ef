//! What can be known of sm_90's kernels without the GPU. With one, `tensile verify` and `tensile bench` run them.

use std::assert_matches;

use itertools::Itertools;
use tensile_codegen::{Gemm, Rejection, helper, print, search_space};
use tensile_compile::{Compiler, code_object};
use tensile_core::{Activation, DataType, Fusion, ProblemType, Solution, Target, Tuning, abi::Helper};

use crate::problem;

fn sm_90() -> Target {
    "sm_90".parse().unwrap()
}

/// One solution for each combination of the ways to schedule and to split.
fn kinds(problem: &ProblemType) -> impl Iterator<Item = Solution> {
    search_space(problem, sm_90()).into_iter().unique_by(|solution| {
        let Tuning { cluster, stream_k, stages, .. } = solution.tuning;
        let clustered = cluster.map(|[m, n, k]| (m * n > 1, k > 1));
        (clustered, stream_k, stages.is_some(), solution.split.is_some(), solution.persistence != Default::default())
    })
}

#[test]
fn the_first_proposal_needs_no_alignment() {
    for input in [DataType::F16, DataType::F32, DataType::F64, DataType::F8] {
        let first = &search_space(&problem(input, 1), sm_90())[0];
        let extensions = Gemm::resolve(first, sm_90()).unwrap().interface(first).extensions.unwrap();
        assert_eq!(extensions.alignment, [input.bytes(); 2]);
    }
}

#[test]
fn impossible_solutions_are_rejected_with_their_reason() {
    let streaming = kinds(&problem(DataType::Bf16, 0)).find(|solution| solution.tuning.stream_k).unwrap();
    let reason = |change: fn(&mut Solution)| {
        let mut solution = streaming.clone();
        change(&mut solution);
        Gemm::resolve(&solution, sm_90()).unwrap_err()
    };
    assert_eq!(reason(|it| it.persistence = Default::default()).to_string(), "stream-K needs a persistent kernel");
    assert_matches!(
        reason(|it| it.tuning.stages = Some(9)),
        Rejection::TooLarge { what: "bytes of shared memory", .. }
    );
    assert_matches!(reason(|it| it.tuning.cluster = Some([4, 4, 1])), Rejection::TooLarge { needed: 16, limit: 8, .. });
}

/// A column of the staging buffer would be shorter than a line of TMA's swizzle.
#[test]
fn fp8_results_are_not_stored_by_tma() {
    let maps_d = |dest| {
        kinds(&ProblemType { dest, ..problem(DataType::F8, 1) }).any(|solution| {
            let interface = Gemm::resolve(&solution, sm_90()).unwrap().interface(&solution);
            interface.extensions.unwrap().maps() == 3
        })
    };
    assert_eq!([DataType::Bf16, DataType::F8].map(maps_d), [true, false]);
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_each_kind_of_kernel_with_its_sums_in_registers() {
    let fusion = Fusion { bias: true, scales: true, activation: Activation::Gelu };
    let problems =
        [problem(DataType::Bf16, 0), problem(DataType::F32, 2), ProblemType { fusion, ..problem(DataType::F8, 1) }];
    let gemms = problems.iter().flat_map(kinds).map(|solution| Gemm::resolve(&solution, sm_90()).unwrap().build());
    let compiler = Compiler::new(sm_90(), &Default::default()).unwrap();
    for kernel in gemms.chain([helper(&Helper::Realign { element_bytes: 1, transposed: [true, false] }, sm_90())]) {
        let image = compiler.compile(&print(std::slice::from_ref(&kernel), sm_90())).unwrap();
        let [compiled] = &code_object::kernels(&image).unwrap()[..] else { panic!("not one kernel") };
        assert!(compiled.scratch_bytes <= 256, "{} spills {} bytes", kernel.name, compiled.scratch_bytes);
    }
}
