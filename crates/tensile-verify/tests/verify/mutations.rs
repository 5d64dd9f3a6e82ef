//! Verification can fail: each of the usual bugs, planted in a good kernel, is caught by the default problems.

use std::assert_matches;
use std::fs;

use rayon::prelude::*;
use tensile_codegen::search_space;
use tensile_core::DataType::{Bf16, F16, F32};
use tensile_core::Transpose::{N, T};
use tensile_core::{Family, ProblemType, Solution, Target};
use tensile_emu::Emulator;
use tensile_verify::{Options, Runner, Verdict};

use crate::Built;

const S_NOP: u32 = 0xbf80_0000;

/// A bug, and how it is planted.
enum Mutation {
    /// The main loop's barrier, the last in the code, becomes a no-op.
    Barrier,
    /// The last wait before that barrier does.
    Wait,
    /// This statement changes the arguments before the kernel looks at them.
    First(&'static str),
}

const MUTATIONS: [(&str, Mutation); 9] = [
    ("a dropped barrier", Mutation::Barrier),
    ("a dropped wait", Mutation::Wait),
    ("a wrong stride", Mutation::First("stride_c_1 = stride_d_1;")),
    ("a wrong batch stride", Mutation::First("stride_b_2 = 0;")),
    ("swapped operands", Mutation::First("u64 a = pointer_a; pointer_a = pointer_b; pointer_b = a;")),
    ("a missing edge guard along m", Mutation::First("m = tiles_0 * TILE_M;")),
    ("a missing edge guard along n", Mutation::First("n = tiles_1 * TILE_N;")),
    ("a skipped tail", Mutation::First("k -= k % DEPTH;")),
    ("C read when beta is 0", Mutation::First("beta += 1e-30f;")),
];

impl Mutation {
    fn plant(&self, solution: &Solution, target: Target) -> Built {
        if let Self::First(statement) = self {
            let ([m, n], depth) = (solution.structure.tile, solution.structure.depth);
            let planted = format!("{{ const u32 TILE_M = {m}, TILE_N = {n}, DEPTH = {depth}; {statement} }}");
            let edit = |source: String| {
                let (signature, body) = source.split_once("u32 padding) {").expect("the last argument is the padding");
                format!("{signature}u32 padding) {{ {planted} {body}")
            };
            return Built::new(solution, target, edit).unwrap();
        }
        // The upper halves of `s_barrier` and `s_waitcnt`.
        let (s_barrier, s_waitcnt) = if target.family() == Family::Rdna3 { (0xbfbd, 0xbf89) } else { (0xbf8a, 0xbf8c) };
        let built = Built::new(solution, target, |source| source).unwrap();
        let mut code = fs::read(&built.file).unwrap();
        let words = code.as_chunks_mut::<4>().0;
        let barrier = words.iter().rposition(|word| u32::from_le_bytes(*word) == s_barrier << 16).unwrap();
        let wait = words[..barrier].iter().rposition(|word| u32::from_le_bytes(*word) >> 16 == s_waitcnt).unwrap();
        words[if matches!(self, Self::Wait) { wait } else { barrier }] = S_NOP.to_le_bytes();
        fs::write(&built.file, code).unwrap();
        built
    }
}

fn verdict(built: &Built, target: Target) -> Verdict {
    Runner::new(&Emulator::new(target).unwrap()).verify(&built.subject(), Options::default())
}

#[test]
fn every_mutation_is_caught() {
    let mut random = fastrand::Rng::with_seed(5);
    for (gpu, input) in [("gfx906", F32), ("gfx908", F16), ("gfx942", Bf16), ("gfx1100", F16)] {
        let (target, [a, b]) = (gpu.parse().unwrap(), [(); 2].map(|()| if random.bool() { N } else { T }));
        let mut space = search_space(&ProblemType::gemm(input, a, b), target);
        // A single wave needs no barrier.
        let has_waves =
            |it: &Solution| tensile_codegen::Gemm::resolve(it, target).is_ok_and(|gemm| gemm.threads() > 64);
        space.retain(|it| it.structure.tile == [64, 64] && it.split.is_none() && has_waves(it));
        let solution = random.choice(&space).unwrap();
        let unchanged = verdict(&Built::new(solution, target, |source| source).unwrap(), target);
        assert_matches!(unchanged, Verdict::Passed { problems: 2, .. }, "{gpu}");
        MUTATIONS.par_iter().for_each(|(bug, mutation)| {
            let verdict = verdict(&mutation.plant(solution, target), target);
            println!("{gpu}, {bug}: {verdict:?}");
            assert_matches!(verdict, Verdict::Failed { .. }, "{bug} was missed on {gpu}");
        });
    }
}
