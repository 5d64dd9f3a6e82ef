//! Inputs that are read through sliding windows with zeros at their ends, as a convolution's is.
//!
//! The two indices of a window step along one dimension of memory. So the input is copied once, between zeros, into
//! the workspace, where any kernel can read it with no guards. The windows themselves are never spelled out.

use std::ops::Range;

use itertools::Itertools;

use crate::{Label, Tensor, Unary};

/// An input's elements are zero, and are not read, unless two indices' part of their offset lies in a range.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Padding {
    /// The two indices.
    pub labels: [Label; 2],
    /// The range, in elements.
    pub inside: Range<i64>,
}

/// A tensor that starts this many bytes from an address.
pub type Shifted = (Tensor, i64);

/// How a padded input becomes a plain one.
pub struct Unpadded {
    /// The copy, with its zeros.
    pub whole: Tensor,
    /// The elements that exist, in the input and in the copy.
    pub source: Shifted,
    pub target: Shifted,
    /// The copy, with the input's indices.
    pub view: Shifted,
}

fn gcd(x: i64, y: i64) -> i64 {
    if y == 0 { x.abs() } else { gcd(y, x % y) }
}

/// A dimension of memory.
struct Dimension {
    label: Label,
    stride: i64,
    /// The places that are reached, and those of them that exist.
    reached: Range<i64>,
    existing: Range<i64>,
}

impl Tensor {
    fn shifted(mut self, elements: i64) -> Shifted {
        let bytes = elements * i64::from(self.ty.bytes());
        self.alignment = gcd(bytes, self.alignment.into()) as u32;
        (self, bytes)
    }

    fn dimension_of_memory(&self, label: Label) -> Dimension {
        let last = |label| self.dimensions().find(|it| it.0 == label).map_or(0, |(_, extent, _)| extent as i64 - 1);
        let Some(Padding { labels, inside }) = self.padding.iter().find(|padding| padding.labels.contains(&label))
        else {
            let (stride, reached) = (self.stride(label), 0..last(label) + 1);
            return Dimension { label, stride, existing: reached.clone(), reached };
        };
        let stride = gcd(self.stride(labels[0]), self.stride(labels[1])).max(1);
        let [x, y] = labels.map(|label| self.stride(label) / stride * last(label));
        let reached = x.min(0) + y.min(0)..x.max(0) + y.max(0) + 1;
        let place = |offset: i64| (-offset.saturating_neg().div_euclid(stride)).clamp(reached.start, reached.end);
        Dimension {
            label: labels[0],
            stride,
            existing: place(inside.start)..place(inside.end).max(place(inside.start)),
            reached,
        }
    }

    pub(crate) fn unpadded(&self) -> Unpadded {
        let dimensions = self.labels.iter().map(|&label| self.dimension_of_memory(label)).filter(|it| it.stride != 0);
        let dimensions = dimensions.unique_by(|it| it.label).sorted_by_key(|it| it.stride.abs()).collect_vec();
        let dense = |range: fn(&Dimension) -> &Range<i64>| {
            let extents = dimensions.iter().map(|it| (range(it).end - range(it).start) as u64).collect_vec();
            Self::packed(self.ty, &extents).labelled(dimensions.iter().map(|it| it.label))
        };
        let (whole, existing) = (dense(|it| &it.reached), dense(|it| &it.existing));
        let in_copy = |place: fn(&Dimension) -> i64| {
            dimensions.iter().zip(&whole.strides).map(|(it, stride)| (place(it) - it.reached.start) * stride).sum()
        };
        let strides = dimensions.iter().map(|it| it.stride).collect();
        let source = Self { strides, alignment: self.alignment, op: self.op, ..existing.clone() };
        let seen = |(label, _, stride): (Label, u64, i64)| {
            let own = self.dimension_of_memory(label);
            if own.stride == 0 { 0 } else { stride / own.stride * whole.stride(own.label) }
        };
        let strides = self.dimensions().map(seen).collect();
        Unpadded {
            source: source.shifted(dimensions.iter().map(|it| it.existing.start * it.stride).sum()),
            target: Self { strides: whole.strides.clone(), ..existing }.shifted(in_copy(|it| it.existing.start)),
            view: Self { strides, alignment: 16, op: Unary::Identity, padding: vec![], ..self.clone() }
                .shifted(in_copy(|_| 0)),
            whole,
        }
    }
}
