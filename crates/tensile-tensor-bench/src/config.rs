//! The operation that a benchmark config's contraction is.

use tensile_config::benchmark::{Contraction, Indexed};
use tensile_core::{DataType, Transpose};
use tensile_tensor::{Kind, Label, Operation, Padding, Tensor, Unary};

/// Its labels are the config's indices.
pub fn from_config(Contraction { ty, extents, tensors: [a, b, c, d], .. }: &Contraction) -> Operation {
    let label = |index: u8| Label(index.into());
    let tensor = |Indexed { dimensions, windows }: &Indexed, ty: DataType, form: Transpose| Tensor {
        labels: dimensions.iter().map(|&(index, _)| label(index)).collect(),
        extents: dimensions.iter().map(|&(index, _)| extents[usize::from(index)]).collect(),
        strides: dimensions.iter().map(|&(_, stride)| stride).collect(),
        op: if form == Transpose::C { Unary::Conj } else { Unary::Identity },
        padding: windows
            .iter()
            .map(|(indices, inside)| Padding { labels: indices.map(label), inside: inside.clone() })
            .collect(),
        // AMD's address is that of the first element in memory, from which a mirror or a padding moves ours.
        alignment: if windows.is_empty() && dimensions.iter().all(|&(_, stride)| stride >= 0) {
            16
        } else {
            ty.bytes()
        },
        ..Tensor::packed(ty, &[])
    };
    Operation {
        kind: Kind::Contraction,
        inputs: vec![tensor(a, ty.a, ty.trans_a), tensor(b, ty.b, ty.trans_b)],
        addend: ty.use_beta.then(|| tensor(c, ty.dest, Transpose::N)),
        output: tensor(d, ty.dest, Transpose::N),
    }
}
