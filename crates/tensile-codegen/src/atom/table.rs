//! Every matrix instruction that we emit, and the GPUs that have it.

use tensile_core::{DataType, DataType::*, Family, Family::*, MatrixShape};

/// A kind of matrix instruction, which decides the spelling and the layout of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// CDNA's, with the suffix of its builtin.
    Mfma(&'static str),
    /// gfx11's, where both halves of a wave hold the whole of each input.
    Wmma,
    /// gfx12's, where the halves share k.
    SplitWmma,
    /// NVIDIA's warp-level `mma.sync`.
    MmaSync,
    /// sm_90's `wgmma`, which reads its inputs from shared memory. Its n is any multiple of the row's, up to 256. A
    /// solution that names it with m and n exchanged gives it B first, which suits a small m.
    Wgmma,
}

/// Instructions of one kind and input type.
pub struct Row {
    /// The GPUs that have them.
    pub families: &'static [Family],
    /// Their kind.
    pub unit: Unit,
    /// The type of their inputs; `F8` stands for any pair of the two FP8 types.
    pub input: DataType,
    /// m, n, k and blocks of each.
    pub shapes: &'static [[u32; 4]],
}

const fn row(families: &'static [Family], unit: Unit, input: DataType, shapes: &'static [[u32; 4]]) -> Row {
    Row { families, unit, input, shapes }
}

const CDNA: &[Family] = &[Cdna1, Cdna2, Cdna3, Cdna4];
const CDNA2_ON: &[Family] = &[Cdna2, Cdna3, Cdna4];
const CDNA3_ON: &[Family] = &[Cdna3, Cdna4];
const NVIDIA: &[Family] = &[Ampere, Hopper];

const FOUR_PER_LANE: &[[u32; 4]] = &[[32, 32, 8, 1], [16, 16, 16, 1], [32, 32, 4, 2], [16, 16, 4, 4], [4, 4, 4, 16]];
const EIGHT_PER_LANE: &[[u32; 4]] = &[[32, 32, 16, 1], [16, 16, 32, 1]];
const CUBE: &[[u32; 4]] = &[[16, 16, 16, 1]];

/// The instructions, with each family's fastest for a type first.
pub const ROWS: &[Row] = &[
    row(&[Cdna4], Unit::Mfma("_f16"), F16, EIGHT_PER_LANE),
    row(&[Cdna4], Unit::Mfma("_bf16"), Bf16, EIGHT_PER_LANE),
    row(&[Cdna4], Unit::Mfma("_i8"), I8, &[[32, 32, 32, 1], [16, 16, 64, 1]]),
    row(CDNA, Unit::Mfma("f32"), F32, &[[32, 32, 2, 1], [16, 16, 4, 1], [32, 32, 1, 2], [16, 16, 1, 4], [4, 4, 1, 16]]),
    row(CDNA, Unit::Mfma("f16"), F16, FOUR_PER_LANE),
    row(CDNA2_ON, Unit::Mfma("bf16_1k"), Bf16, FOUR_PER_LANE),
    row(&[Cdna1, Cdna2], Unit::Mfma("bf16"), Bf16, &[[32, 32, 4, 1], [16, 16, 8, 1]]),
    row(&[Cdna1, Cdna2], Unit::Mfma("bf16"), Bf16, &[[32, 32, 2, 2], [16, 16, 2, 4], [4, 4, 2, 16]]),
    row(CDNA3_ON, Unit::Mfma("_i8"), I8, EIGHT_PER_LANE),
    row(&[Cdna1, Cdna2], Unit::Mfma("i8"), I8, &[[32, 32, 8, 1], [16, 16, 16, 1]]),
    row(CDNA, Unit::Mfma("i8"), I8, &[[32, 32, 4, 2], [16, 16, 4, 4], [4, 4, 4, 16]]),
    row(CDNA2_ON, Unit::Mfma("f64"), F64, &[[16, 16, 4, 1], [4, 4, 4, 4]]),
    row(&[Cdna3], Unit::Mfma("_xf32"), Xf32, &[[32, 32, 4, 1], [16, 16, 8, 1]]),
    row(CDNA3_ON, Unit::Mfma(""), F8, EIGHT_PER_LANE),
    row(&[Rdna3], Unit::Wmma, F16, CUBE),
    row(&[Rdna3], Unit::Wmma, Bf16, CUBE),
    row(&[Rdna3], Unit::Wmma, I8, CUBE),
    row(&[Rdna4], Unit::SplitWmma, F16, CUBE),
    row(&[Rdna4], Unit::SplitWmma, Bf16, CUBE),
    row(&[Rdna4], Unit::SplitWmma, I8, CUBE),
    row(&[Rdna4], Unit::SplitWmma, F8, CUBE),
    row(&[Hopper], Unit::Wgmma, F16, &[[64, 8, 16, 1]]),
    row(&[Hopper], Unit::Wgmma, Bf16, &[[64, 8, 16, 1]]),
    row(&[Hopper], Unit::Wgmma, F8, &[[64, 8, 32, 1]]),
    row(&[Hopper], Unit::Wgmma, Xf32, &[[64, 8, 8, 1]]),
    row(&[Hopper], Unit::Wgmma, I8, &[[64, 16, 32, 1]]),
    row(&[Hopper], Unit::MmaSync, F64, &[[16, 8, 4, 1], [16, 8, 8, 1], [16, 8, 16, 1]]),
    row(NVIDIA, Unit::MmaSync, F64, &[[8, 8, 4, 1]]),
    row(NVIDIA, Unit::MmaSync, F16, &[[16, 8, 16, 1]]),
    row(NVIDIA, Unit::MmaSync, Bf16, &[[16, 8, 16, 1]]),
    row(NVIDIA, Unit::MmaSync, Xf32, &[[16, 8, 8, 1]]),
    row(NVIDIA, Unit::MmaSync, I8, &[[16, 8, 32, 1]]),
];

/// The instructions that a family has for an input type, fastest first.
pub fn instructions(family: Family, input: DataType) -> impl Iterator<Item = (Unit, MatrixShape)> {
    let rows = ROWS.iter().filter(move |row| row.input == input && row.families.contains(&family));
    rows.flat_map(|row| row.shapes.iter().map(|&[m, n, k, blocks]| (row.unit, MatrixShape { m, n, k, blocks })))
}

/// The kind of the instruction with this shape, if the family has it.
pub fn find(family: Family, input: DataType, shape: MatrixShape) -> Option<Unit> {
    let matches = |&(unit, listed): &(Unit, MatrixShape)| match unit {
        Unit::Wgmma => {
            let mut widths = (listed.n..=256).step_by(listed.n as usize);
            widths.any(|n| [MatrixShape { n, ..listed }, MatrixShape { m: n, n: listed.m, ..listed }].contains(&shape))
        }
        _ => shape == listed,
    };
    instructions(family, input).find(matches).map(|(unit, _)| unit)
}
