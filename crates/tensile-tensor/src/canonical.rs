//! One spelling for all the ways to describe the same computation on the same addresses.

use itertools::Itertools;

use crate::{Label, Operation, Padding, Tensor};

impl Operation {
    /// A valid operation with its indices numbered, and its dimensions ordered, by their strides and extents. Dimensions
    /// that move nothing are left out.
    pub fn canonical(&self) -> Self {
        let traits = |label: Label| {
            let of = |tensor: &Tensor| {
                let extent = tensor.dimensions().filter(|it| it.0 == label).map(|it| it.1).find(|&extent| extent != 1);
                let padding = tensor.padding.iter().find(|padding| padding.labels.contains(&label));
                let stride = tensor.stride(label);
                (stride, extent.filter(|_| stride != 0), padding.map(|it| (it.inside.start, it.inside.end)))
            };
            self.tensors().map(|(_, tensor)| of(tensor)).collect_vec()
        };
        let is_kept = |tensor: &Tensor, (label, extent, stride): (Label, u64, i64)| {
            let repeats = stride == 0 && extent > 0 && self.output.labels.contains(&label);
            tensor.padding.iter().any(|padding| padding.labels.contains(&label)) || (extent != 1 && !repeats)
        };
        let kept = self.tensors().flat_map(|(_, tensor)| tensor.dimensions().filter(|&it| is_kept(tensor, it)));
        let labels = kept.map(|(label, ..)| label).unique().sorted_by_cached_key(|&it| traits(it)).collect_vec();
        let renamed = |label: Label| Label(labels.iter().take_while(|&&other| other != label).count() as i32);

        let tensor = |tensor: &Tensor| {
            let kept = tensor.dimensions().filter(|&it| is_kept(tensor, it));
            let dimensions =
                kept.map(|(label, extent, stride)| (renamed(label), extent, stride * i64::from(extent > 1)));
            let (labels, extents, strides) = dimensions.sorted().multiunzip();
            let padding = tensor.padding.iter().map(|Padding { labels, inside }| {
                let [x, y] = labels.map(renamed);
                Padding { labels: [x.min(y), x.max(y)], inside: inside.clone() }
            });
            Tensor { labels, extents, strides, padding: padding.sorted_by_key(|it| it.labels).collect(), ..*tensor }
        };
        let (inputs, addend) = (self.inputs.iter().map(tensor).collect(), self.addend.as_ref().map(tensor));
        Self { kind: self.kind, inputs, addend, output: tensor(&self.output) }
    }
}
