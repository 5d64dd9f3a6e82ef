//! Reads a thread's operands from shared memory, and multiplies them.
//!
//! A turn is cut into steps. In each, a lane reads `span` consecutive k, for one or more issues of the atom.

use itertools::iproduct;
use tensile_core::DataType;

use super::{Frame, tiling::Accumulators};
use crate::{
    ir::{Intrinsic, Space, Special, Type, Val},
    parts::{Bytes, Number},
};

/// A thread's inputs for one step: for A and B, the bytes of each repeat of each issue.
pub type Operands<'b> = [Vec<Bytes<'b>>; 2];

/// A layout of one operand's turn in shared memory.
pub trait Staged {
    /// The rows × k of a block that one instruction can move.
    fn piece(&self, block: [u32; 2]) -> [u32; 2];

    /// If set, each lane owns runs of so many k, and takes the j-th of a run when its turn XOR its own number is j.
    /// The order of a sum's terms is free, so long as A and B agree on it.
    fn rotation(&self) -> Option<u32> {
        None
    }

    /// The offset of the element at a row and k.
    fn place<'b>(&self, at: [Val<'b>; 2]) -> Val<'b>;
}

/// The first row and k of each piece of a block.
pub fn pieces(block: [u32; 2], piece: [u32; 2]) -> impl Iterator<Item = [u32; 2]> {
    iproduct!(0..block[1] / piece[1], 0..block[0] / piece[0]).map(move |(k, row)| [row * piece[0], k * piece[1]])
}

pub fn steps(frame: &Frame, span: u32) -> u32 {
    frame.depth / (frame.tiling.slices * frame.tiling.atom.k_groups * span)
}

/// Rows of A or columns of B that a lane holds for one atom.
pub fn rows_per_lane(frame: &Frame, dim: usize) -> u32 {
    frame.tiling.atom.inputs[dim].values.size() / frame.tiling.atom.k_values
}

/// Reads a thread's elements of A (`dim` 0) or B for one step, from the stage at `base`.
pub fn read<'b>(
    frame: &Frame,
    dim: usize,
    stage: &impl Staged,
    base: Val<'b>,
    thread: Val<'b>,
    span: u32,
    step: Val<'b>,
) -> Vec<Bytes<'b>> {
    let (tiling, atom, size) = (&frame.tiling, &frame.tiling.atom, frame.problem.a.bytes());
    let (interleave, [first_row, share]) = (tiling.interleave[dim], tiling.input_origin(dim, thread));
    let (lane, first_turn) = (share % atom.k_groups, (share / atom.k_groups + step * tiling.slices) * span);
    let k_of = |k: u32| match (stage.rotation(), first_turn + k) {
        (Some(run), turn) => (turn / run * atom.k_groups + lane) * run + ((turn % run) ^ (lane % run)),
        (None, _) => (share + step * (tiling.slices * atom.k_groups)) * span + k,
    };
    let block = [interleave * rows_per_lane(frame, dim), span];
    let piece = stage.piece(block);
    // Each group of interleaved repeats is one block, kept with k fastest.
    let groups = (0..tiling.repeats[dim] / interleave).map(|group| {
        let mut elements = vec![Bytes::default(); (block[0] * span) as usize];
        for [row, k] in pieces(block, piece) {
            let address = base + stage.place([first_row + group * tiling.group_pitch(dim) + row, k_of(k)]);
            let data = load(frame, dim, address, piece[0] * piece[1] * size);
            for ((i, j), element) in iproduct!(0..piece[0], 0..piece[1]).zip(data.elements(size)) {
                elements[((row + i) * span + k + j) as usize] = element;
            }
        }
        elements
    });
    let groups: Vec<_> = groups.collect();
    let operand = |(issue, group, repeat): (u32, &Vec<Bytes<'b>>, u32)| {
        let element = |[row, k]: [u32; 2]| {
            group[((row * interleave + repeat) * span + issue * atom.k_values + k) as usize].clone()
        };
        atom.inputs[dim].values.iter().map(element).collect()
    };
    iproduct!(0..span / atom.k_values, &groups, 0..interleave).map(operand).collect()
}

fn load<'b>(frame: &Frame, dim: usize, offset: Val<'b>, bytes: u32) -> Bytes<'b> {
    let b = offset.builder;
    if frame.problem.a != DataType::C64 || rows_per_lane(frame, dim) == 1 || b.is_amd() {
        return Bytes::of(b.load(Space::Shared, offset, Type::raw(bytes)));
    }
    // The instruction wants two rows' real parts side by side. Given whole numbers, ptxas moves them there for each use.
    let (address, text) = (b.special(Special::SharedBase) + offset, "ld.volatile.shared.f64 $0, [$1];");
    [0, 8].map(|part| Bytes::of(b.ordered(Intrinsic::ptx(text), &[address + part], Type::F64))).into_iter().collect()
}

/// One issue of the atom: the repeat that it adds to, and its inputs.
pub type Product<'b> = (usize, [Number<'b>; 2]);

/// One step's products, in the order to issue them.
pub fn products<'b>(frame: &Frame, operands: &Operands<'b>) -> Vec<Product<'b>> {
    let Frame { problem, tiling, .. } = frame;
    let [rows, columns] = tiling.repeats.map(|repeats| repeats as usize);
    let prepare = |dim: usize| operands[dim].iter().map(|bytes| tiling.atom.operand(problem, dim, bytes)).collect();
    let [a, b]: [Vec<_>; 2] = [0, 1].map(prepare);
    let all = iproduct!(a.chunks(rows).zip(b.chunks(columns)), 0..columns, 0..rows);
    let product = |((a, b), column, row): ((&[Number<'b>], &[Number<'b>]), usize, usize)| {
        // Going back and forth keeps one operand from each instruction to the next.
        let row = if column % 2 == 0 { row } else { rows - 1 - row };
        (row + column * rows, [a[row], b[column]])
    };
    all.map(product).collect()
}

/// Adds products to the sums.
pub fn issue<'b>(frame: &Frame, products: &[Product<'b>], sums: &Accumulators<'b>) {
    for &(repeat, [a, b]) in products {
        sums.update(repeat, |sum| frame.tiling.atom.multiply(&frame.problem, a, b, sum));
    }
}

/// Adds one step's products to the sums.
pub fn multiply<'b>(frame: &Frame, operands: &Operands<'b>, sums: &Accumulators<'b>) {
    issue(frame, &products(frame, operands), sums);
}
