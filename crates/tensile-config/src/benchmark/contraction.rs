//! The sizes of a `TensorContraction` or a convolution, with every stride and padding worked out.

use std::ops::Range;

use tensile_core::ProblemType;

use crate::Result;
use crate::convolution::Convolution;
use crate::problem_type::{Description, Input};
use crate::yaml::Node;

/// One of a contraction's tensors.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Indexed {
    /// Each dimension's index and stride. A mirrored dimension's is negative, and starts from its last element.
    pub dimensions: Vec<(u8, i64)>,
    /// Pairs of indices, whose part of the offset must lie in the range for an element to be anything but zero.
    pub windows: Vec<([u8; 2], Range<i64>)>,
}

/// D = alpha · sum(A · B) + beta · C.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contraction {
    /// The line of its size.
    pub line: u32,
    /// Its types.
    pub ty: ProblemType,
    /// By index.
    pub extents: Vec<u64>,
    /// A, B, C and D.
    pub tensors: [Indexed; 4],
}

/// One tensor, from the strides and pads that a size's `entry` gives for its `letter`. A stride that is not given
/// follows the dimension before it.
fn indexed(input: &Input, letter: char, extents: &[u64], leading: u64, entry: &Node) -> Result<Indexed> {
    let list = |key: &str| entry.get(&format!("{key}{letter}")).map_or(Ok(vec![]), Node::ints::<i64>);
    let (given, starts, ends) = (list("strides")?, list("padStart")?, list("padEnd")?);
    let (mut dimensions, mut next) = (vec![], 1_i64);
    for (place, &index) in input.indices.iter().enumerate() {
        let usual = if place == 1 { next.max(leading as i64) } else { next };
        let stride =
            input.constant_stride(place).or(given.get(place).copied()).filter(|&stride| stride >= 0).unwrap_or(usual);
        next = if stride == 0 { next } else { stride.saturating_mul(extents[usize::from(index)] as i64) };
        dimensions.push((index, if input.mirrored.contains(&index) { -stride } else { stride }));
    }

    let window = |(number, &[free, summed, before, after]): (usize, &[i64; 4])| {
        let find = |index: i64| {
            let found = dimensions
                .iter()
                .find(|it| index == it.0.into())
                .map(|&(index, stride)| (index, stride, extents[usize::from(index)] as i64));
            found.ok_or_else(|| entry.error(format!("ZeroPad{letter} names index {index}, which {letter} lacks")))
        };
        let ((free, step, count), (summed, tap, taps)) = (find(free)?, find(summed)?);
        let [before, after] = [(&starts, before), (&ends, after)]
            .map(|(given, fixed)| given.get(number).copied().unwrap_or(fixed).max(0));
        let reach = tap.saturating_mul(taps - 1);
        let edge = step.saturating_mul(count).saturating_add(reach.saturating_abs()).saturating_sub(after);
        Ok(([free, summed], before.saturating_add(reach.min(0))..edge.saturating_add(reach.min(0))))
    };
    let windows = input.zero_pads.iter().enumerate().map(window).collect::<Result<_>>()?;
    Ok(Indexed { dimensions, windows })
}

impl Contraction {
    /// The contraction of one size, which may end in the leading dimensions of D, C, A and B.
    pub(super) fn new(description: &Description, size: &[u64], entry: &Node) -> Result<Self> {
        let ([a, b], (extents, leading)) = (&description.inputs, size.split_at(description.index_count()));
        let result = Input { indices: (0..description.indices_c).collect(), ..Input::default() };
        let [a, b, c, d] =
            [(a, 'A', 2), (b, 'B', 3), (&result, 'C', 1), (&result, 'D', 0)].map(|(input, letter, place)| {
                indexed(input, letter, extents, leading.get(place).copied().unwrap_or(0), entry)
            });
        Ok(Self { line: entry.line(), ty: description.ty, extents: extents.into(), tensors: [a?, b?, c?, d?] })
    }

    /// That of a `Conv` size.
    pub(super) fn of_convolution(ty: ProblemType, convolution: &Convolution, entry: &Node) -> Result<Self> {
        let (extents, [a, b, d]) = convolution.size(entry)?;
        Ok(Self { line: entry.line(), ty, extents, tensors: [a, b, d.clone(), d] })
    }
}
