//! The aligned and transposed copies that sm_90's kernels read. Here an AMD kernel reads them, so that the emulator can.

use fastrand::Rng;
use itertools::{Itertools, iproduct};
use tensile_codegen::Gemm;
use tensile_core::{
    Activation, DataType, Fusion, ProblemType, Solution, Transpose,
    abi::{Extensions, Interface},
};
use tensile_select::catalogue::Record;

use crate::{
    fma,
    harness::{Loaded, draw_problem},
    problem,
};

#[test]
fn a_tn_kernel_serves_every_layout_through_copies() {
    let (target, mut random) = ("gfx942".parse().unwrap(), Rng::with_seed(1));
    // On an AMD GPU only a fused kernel has extensions.
    let fusion = Fusion { activation: Activation::Relu, ..Fusion::default() };
    for input in [DataType::F8, DataType::F16, DataType::F32] {
        let solution = |ty| fma(ProblemType { fusion, dest: DataType::F32, ..ty }, [32, 16], 16, [8, 8]);
        let tn = solution(ProblemType::gemm(input, Transpose::T, Transpose::N));
        let gemm = Gemm::resolve(&tn, target).unwrap();
        let layouts = (0..4).map(|layout| solution(problem(input, layout))).collect_vec();
        let record = |solution: &Solution| {
            let (plain, transposed) = (gemm.interface(&tn), solution.problem.k_contiguous().map(|is| !is));
            let extensions = plain.extensions.map(|it| Extensions { alignment: [16; 2], transposed, ..it });
            Record::new(0, gemm.name(), solution, &Interface { extensions, ..plain })
        };
        let loaded = Loaded::with_records(target, std::slice::from_ref(&gemm), layouts.iter().map(record).collect());
        for ((index, solution), _) in iproduct!(layouts.iter().enumerate(), 0..8) {
            let problem = draw_problem(solution, &mut random);
            loaded.check(index, &problem).unwrap_or_else(|failure| panic!("{failure}\n{problem:?}"));
        }
    }
}
