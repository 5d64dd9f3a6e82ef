//! The smallest product that a group of lanes computes together: a matrix instruction, or a grid of threads that each
//! do one multiply-add. Which lane holds which element is data, apart from the code that issues the instruction.
//!
//! A sum does not depend on how k is numbered, so long as A and B agree. Every lane is therefore taken to hold
//! consecutive k, whatever the manual calls them. Rows may be renumbered too, if A and the result agree.

mod issue;
pub mod table;

use tensile_core::{DataType, F16Alt, Family, MatrixShape, Multiply, ProblemType, Vendor};

pub use self::table::Unit;
use crate::{
    Rejection,
    layout::{Layout, widest},
    rejection::divide,
};

/// Which elements of a matrix each lane holds: an element's coordinates are those of its lane plus those of its value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fragment {
    /// By lane.
    pub lanes: Layout<2>,
    /// By position in the lane's registers.
    pub values: Layout<2>,
}

/// What does the multiplying.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// Multiply-adds.
    Fma,
    /// Multiply-adds of two f16 at a time.
    PackedFma,
    /// Dot products of the elements in a word.
    Dot,
    /// A matrix instruction.
    Matrix(Unit, MatrixShape),
}

impl Engine {
    /// Whether it is a matrix instruction.
    pub fn is_matrix(self) -> bool {
        matches!(self, Self::Matrix(..))
    }
}

/// One multiplication step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Atom {
    /// What issues it.
    pub engine: Engine,
    /// The real type that it multiplies.
    pub input: DataType,
    /// Rows and columns of the product.
    pub size: [u32; 2],
    /// Groups of lanes that hold different k.
    pub k_groups: u32,
    /// Consecutive k that a lane holds.
    pub k_values: u32,
    /// A and B. Lanes give (row or column, k group), and values give (row or column, k).
    pub inputs: [Fragment; 2],
    /// The product, as (row, column).
    pub output: Fragment,
    /// Whether the instruction is given B first, and so computes the transposed product.
    pub swapped: bool,
}

const ROW: [u32; 2] = [1, 0];
const COLUMN: [u32; 2] = [0, 1];
const K: [u32; 2] = [0, 1];
const SAME: [u32; 2] = [0, 0];

impl Atom {
    /// The type that matrix instructions must take for a problem.
    pub fn input_type(problem: &ProblemType) -> DataType {
        match problem.a.real() {
            DataType::F32 if problem.xf32 => DataType::Xf32,
            DataType::F16 if problem.f16_alt != F16Alt::Off => DataType::Bf16,
            DataType::Bf8 => DataType::F8,
            other => other,
        }
    }

    /// The type of the instructions that serve a problem on a family. sm_90 has none for f32, but its f64 ones outrun
    /// its f32 multiply-adds, and widening loses nothing.
    pub fn matrix_type(problem: &ProblemType, family: Family) -> DataType {
        match Self::input_type(problem) {
            DataType::F32 if family == Family::Hopper => DataType::F64,
            other => other,
        }
    }

    /// The atom of a solution, in which each thread's share of a turn is `depth`.
    pub fn new(problem: &ProblemType, multiply: Multiply, depth: u32, family: Family) -> Result<Self, Rejection> {
        match multiply {
            Multiply::Fma { threads } => Ok(Self::thread_grid(problem.a, threads, depth, family)),
            Multiply::Matrix { shape, blocks_m, .. } => {
                let input = Self::matrix_type(problem, family);
                let unit = table::find(family, input, shape).ok_or(Rejection::NoInstruction { shape, input })?;
                let blocks = [blocks_m, divide("the instruction's block count", shape.blocks, blocks_m)?];
                if unit == Unit::Wgmma && shape.m != 64 {
                    let exchanged = Self::matrix(unit, input, MatrixShape { m: shape.n, n: shape.m, ..shape }, blocks);
                    return Ok(Self { engine: Engine::Matrix(unit, shape), ..exchanged.transposed() });
                }
                Ok(Self::matrix(unit, input, shape, blocks))
            }
        }
    }

    /// The dimensions, 0 for A and 1 for B, in the order in which the instruction takes them.
    pub fn order(&self) -> [usize; 2] {
        if self.swapped { [1, 0] } else { [0, 1] }
    }

    /// Lanes that take part.
    pub fn lanes(&self) -> u32 {
        self.output.lanes.size()
    }

    /// The same product with the instruction's operands exchanged, so that lanes run down D's columns. Only AMD's
    /// instructions, which are square, have such a form.
    pub fn swap(&self) -> Option<Self> {
        let Engine::Matrix(unit @ (Unit::Mfma(_) | Unit::Wmma | Unit::SplitWmma), shape) = self.engine else {
            return None;
        };
        Some(Self::matrix(unit, self.input, shape, [1, 0].map(|dim| self.size[dim] / shape.m)).transposed())
    }

    /// What the instruction computes when it is given B first.
    fn transposed(self) -> Self {
        let Self { inputs: [a, b], output, size: [rows, columns], .. } = self;
        let transpose = |layout: Layout<2>| layout.map(|[row, column]| [column, row]);
        let output = Fragment { lanes: transpose(output.lanes), values: transpose(output.values) };
        Self { inputs: [b, a], output, size: [columns, rows], swapped: true, ..self }
    }

    /// Threads that each keep f16 sums of `rows` neighbouring rows.
    pub fn packed(threads: [u32; 2], rows: u32, family: Family) -> Self {
        let Self { inputs: [a, b], output, .. } = Self::thread_grid(DataType::F16, threads, 1, family);
        let stretch = |fragment: Fragment| Fragment {
            lanes: fragment.lanes.map(|[row, other]| [row * rows, other]),
            values: Layout::new([(rows, ROW)]),
        };
        let (inputs, output, size) = ([stretch(a), b], stretch(output), [threads[0] * rows, threads[1]]);
        let (engine, input) = (Engine::PackedFma, DataType::F16);
        Self { engine, input, size, k_groups: 1, k_values: 1, inputs, output, swapped: false }
    }

    fn thread_grid(input: DataType, threads: [u32; 2], depth: u32, family: Family) -> Self {
        let dot = match input {
            DataType::I8x4 => Some(1),
            DataType::I8 => Some(4),
            DataType::F16 if issue::has_dot_products(family) => Some(2),
            _ => None,
        };
        let dot = dot.filter(|&length| depth.is_multiple_of(length));
        let k_values = dot.unwrap_or(1);
        // Neighbouring threads form 8×4 patches, which share more of what they read than a column of 32 does.
        // AMD's banks gain nothing by that, and whole columns store to fewer cache lines.
        let rows = if family.vendor() == Vendor::Amd { threads[0] } else { widest(threads[0], 8) };
        let columns = widest(threads[1], 4);
        let patches = [(threads[0] / rows, [rows, 0]), (threads[1] / columns, [0, columns])];
        let lanes = Layout::new([(rows, ROW), (columns, COLUMN)]).then(patches);
        Self {
            engine: if dot.is_some() { Engine::Dot } else { Engine::Fma },
            input: input.real(),
            size: threads,
            k_groups: 1,
            k_values,
            inputs: [0, 1]
                .map(|dim| Fragment { lanes: lanes.map(|step| [step[dim], 0]), values: Layout::new([(k_values, K)]) }),
            output: Fragment { lanes, values: Layout::default() },
            swapped: false,
        }
    }

    fn matrix(unit: Unit, input: DataType, shape: MatrixShape, blocks: [u32; 2]) -> Self {
        let MatrixShape { m, n, k, .. } = shape;
        let k_groups = match unit {
            Unit::Mfma(_) => 64 / (m * shape.blocks),
            Unit::Wmma | Unit::Wgmma => 1,
            Unit::SplitWmma => 2,
            Unit::MmaSync => 4,
        };
        let k_values = k / k_groups;
        let fragment = |lanes: &[(u32, [u32; 2])], values: &[(u32, [u32; 2])]| Fragment {
            lanes: Layout::new(lanes.iter().copied()),
            values: Layout::new(values.iter().copied()),
        };
        let [blocks_down, blocks_across] = [(blocks[0], [m, 0]), (blocks[1], [0, n])];
        let operand = |dim: usize| match unit {
            Unit::Mfma(_) => {
                let [down, across] = [blocks_down, blocks_across].map(|(extent, step)| (extent, [step[dim], 0]));
                fragment(&[(m, ROW), down, across, (k_groups, K)], &[(k_values, K)])
            }
            Unit::Wmma => fragment(&[(16, ROW), (2, SAME)], &[(k_values, K)]),
            Unit::SplitWmma => fragment(&[(16, ROW), (2, K)], &[(k_values, K)]),
            // The manual's rows g and g + 8 are numbered 2g and 2g + 1, so that a lane's rows are neighbours.
            Unit::MmaSync => {
                let (rows, per_register) = ([m, n][dim] / 8, (4 / input.bytes()).max(1));
                let values = [(per_register, K), (rows, ROW), (k_values / per_register, [0, per_register])];
                fragment(&[(4, K), (8, [rows, 0])], &values)
            }
            Unit::Wgmma => Fragment::default(),
        };
        let output = match (unit, input, m) {
            (Unit::Mfma(_), DataType::F64, 4) => fragment(&[(4, COLUMN), blocks_down, blocks_across, (4, ROW)], &[]),
            (Unit::Mfma(_), DataType::F64, _) => fragment(&[(16, COLUMN), (4, ROW)], &[(4, [4, 0])]),
            (Unit::Mfma(_), _, 4) => fragment(&[(4, COLUMN), blocks_down, blocks_across], &[(4, ROW)]),
            (Unit::Mfma(_), ..) => fragment(
                &[(n, COLUMN), (64 / n, [4, 0])],
                &[(4, ROW), (m * n / 256, [256 / n, 0]), blocks_down, blocks_across],
            ),
            (Unit::Wmma, ..) => fragment(&[(16, COLUMN), (2, ROW)], &[(8, [2, 0])]),
            (Unit::SplitWmma, ..) => fragment(&[(16, COLUMN), (2, [8, 0])], &[(8, ROW)]),
            (Unit::MmaSync, ..) => fragment(&[(4, [0, 2]), (8, [m / 8, 0])], &[(2, COLUMN), (m / 8, ROW)]),
            (Unit::Wgmma, ..) => {
                fragment(&[(4, [0, 2]), (8, ROW), (4, [16, 0])], &[(2, COLUMN), (2, [8, 0]), (n / 8, [0, 8])])
            }
        };
        let (engine, size) = (Engine::Matrix(unit, shape), [m * blocks[0], n * blocks[1]]);
        Self { engine, input, size, k_groups, k_values, inputs: [0, 1].map(operand), output, swapped: false }
    }
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::*;

    fn atoms() -> impl Iterator<Item = Atom> {
        let shapes = table::ROWS.iter().flat_map(|row| row.shapes.iter().map(move |shape| (row, shape)));
        shapes
            .flat_map(|(row, &[m, n, k, blocks])| {
                let grids = [[1, blocks], [blocks, 1]];
                grids.map(|grid| Atom::matrix(row.unit, row.input, MatrixShape { m, n, k, blocks }, grid))
            })
            .flat_map(|atom| [atom.swap(), Some(atom)].into_iter().flatten())
    }

    #[test]
    fn each_element_of_a_product_is_held_exactly_once() {
        for Atom { output: Fragment { lanes, values }, size, engine, .. } in atoms() {
            let held = iproduct!(lanes.iter().collect_vec(), values.iter().collect_vec());
            let held = held.map(|(lane, value)| (lane[0] + value[0], lane[1] + value[1])).sorted();
            assert!(held.eq(iproduct!(0..size[0], 0..size[1])), "{engine:?}");
        }
    }

    #[test]
    fn the_lanes_hold_the_whole_of_each_input() {
        for atom in atoms().filter(|atom| !matches!(atom.engine, Engine::Matrix(Unit::Wgmma, _))) {
            for (Fragment { lanes, values }, size) in atom.inputs.iter().zip(atom.size) {
                let held = iproduct!(lanes.iter().collect_vec(), values.iter().collect_vec());
                let held = held.map(|(lane, value)| (lane[0] + value[0], lane[1] * atom.k_values + value[1]));
                assert!(held.sorted().dedup().eq(iproduct!(0..size, 0..atom.k_groups * atom.k_values)), "{atom:?}");
            }
        }
    }
}
