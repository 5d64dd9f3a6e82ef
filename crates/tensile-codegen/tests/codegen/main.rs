//! Generated kernels, compiled by clang and run on the emulator.

mod harness;
mod instructions;
mod nvidia;
mod parts;
mod realign;
mod rounding;
mod source;

use tensile_core::{DataType, Family, MatrixShape, Multiply, ProblemType, Solution, Structure, Transpose};

/// The four layouts, by any number.
fn problem(input: DataType, layout: usize) -> ProblemType {
    let transposed = if input.is_complex() { Transpose::C } else { Transpose::T };
    let [a, b] = [layout & 1, layout & 2].map(|bit| if bit == 0 { Transpose::N } else { transposed });
    ProblemType::gemm(input, a, b)
}

fn fma(problem: ProblemType, tile: [u32; 2], depth: u32, threads: [u32; 2]) -> Solution {
    Solution::new(
        problem,
        Structure { tile, depth, multiply: Multiply::Fma { threads }, local_split: 1, wave_size: 64 },
    )
}

/// Two waves, which each issue the instruction `repeats` times along m and n, and twice along k, in a turn.
fn matrix(problem: ProblemType, family: Family, shape: MatrixShape, blocks_m: u32, repeats: [u32; 2]) -> Solution {
    let tile = [shape.m * blocks_m * repeats[0], shape.n * shape.blocks / blocks_m * repeats[1] * 2];
    let multiply = Multiply::Matrix { shape, blocks_m, waves: [1, 2] };
    Solution::new(
        problem,
        Structure { tile, depth: 2 * shape.k, multiply, local_split: 1, wave_size: family.wave_size() },
    )
}

const fn shape(m: u32, n: u32, k: u32) -> MatrixShape {
    MatrixShape { m, n, k, blocks: 1 }
}
