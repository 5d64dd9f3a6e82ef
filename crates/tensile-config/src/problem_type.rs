//! The `ProblemType` map of configs and logic files.
//!
//! Every key here changes what is computed, so an unknown one is an error rather than something to skip.

use strum::{VariantArray, VariantNames};
use tensile_core::{Activation, Batching, DataType, F16Alt, Fusion, ProblemType, Transpose};

use crate::convolution::Convolution;
use crate::yaml::{Kind, Node, Value};
use crate::{Result, did_you_mean};

/// The most indices that a contraction may have.
pub const MAX_INDICES: usize = 18;

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "OperationType", "DataType", "DestDataType", "ComputeDataType", "HighPrecisionAccumulate", "F32XdlMathOp",
    "TransposeA", "TransposeB", "ComplexConjugateA", "ComplexConjugateB", "UseBeta", "Batched", "StridedBatched",
    "UseInitialStridesAB", "UseInitialStridesCD", "StochasticRounding", "Fp16AltImpl", "Fp16AltImplRound",
    "IndexAssignmentsA", "IndexAssignmentsB", "NumIndicesC", "SetConstStrideA", "SetConstStrideB", "ZeroPadA",
    "ZeroPadB", "MirrorDimsA", "MirrorDimsB", "ConvolutionConfig", "UseBias", "UseScaleAB", "ActivationType",
];

/// Keys that follow from the others, that AMD has retired, or that only steer its assembly writer.
#[rustfmt::skip]
const IGNORED_KEYS: &[&str] = &[
    "AllowNoFreeDims", "AssignedDerivedParameters", "Fp32toFp8SWClip", "Fp8NoPackUpConversion", "Index0", "Index01A",
    "Index01B", "Index1", "IndexAssignmentLDA", "IndexAssignmentLDB", "IndexAssignmentLDC", "IndexAssignmentsLD",
    "IndexUnroll", "IndexUnrollA", "IndexUnrollB", "IndicesBatch", "IndicesFree", "IndicesSummation",
    "NumIndicesBatch", "NumIndicesFree", "NumIndicesLD", "NumIndicesSummation", "SilentHighPrecisionAccumulate",
    "TLUA", "TLUB", "Tensor0", "Tensor1", "TileA", "TileAwareSelection", "TileB", "TotalIndices", "UseInitialStrides",
];

/// AMD's types in the order that numbers them: the long name, and the elements of A and of B.
const TYPES: [(&str, [DataType; 2]); 14] = {
    use DataType::*;
    [
        ("single", [F32; 2]),
        ("double", [F64; 2]),
        ("complexSingle", [C32; 2]),
        ("complexDouble", [C64; 2]),
        ("half", [F16; 2]),
        ("int8x4", [I8x4; 2]),
        ("int32", [I32; 2]),
        ("bfloat16", [Bf16; 2]),
        ("int8", [I8; 2]),
        ("xfloat32", [Xf32; 2]),
        ("float8", [F8; 2]),
        ("bfloat8", [Bf8; 2]),
        ("float8Bfloat8", [F8, Bf8]),
        ("bfloat8Float8", [Bf8, F8]),
    ]
};

/// AMD's `OperationType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[allow(missing_docs, reason = "the names are AMD's, and say it all")]
pub enum Operation {
    #[strum(serialize = "GEMM")]
    Gemm,
    TensorContraction,
    ConvolutionForward,
    ConvolutionBackwardData,
    ConvolutionBackwardWeights,
}

/// How A or B is indexed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Input {
    /// Its indices, fastest first (`IndexAssignments`). A convolution's config implies them.
    pub indices: Vec<u8>,
    /// Summed indices that run backwards (`MirrorDims`).
    pub mirrored: Vec<u8>,
    /// Pairs of an index and its fixed stride (`SetConstStride`).
    pub constant_strides: Vec<[i64; 2]>,
    /// A free index, a summed index, and the zeros before and after (`ZeroPad`).
    pub zero_pads: Vec<[i64; 4]>,
}

impl Input {
    /// The fixed stride of the dimension in this place, if it has one.
    pub fn constant_stride(&self, place: usize) -> Option<i64> {
        let index = i64::from(*self.indices.get(place)?);
        self.constant_strides.iter().find(|pair| pair[0] == index).map(|pair| pair[1])
    }
}

/// Everything that a `ProblemType` map says, which may be more than a GEMM.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// Types and options. The transposes mean something only if [`Self::gemm`] succeeds.
    pub ty: ProblemType,
    /// The kind of operation.
    pub operation: Operation,
    /// How many indices C has (`NumIndicesC`). They are numbered first; the summed ones follow.
    pub indices_c: u8,
    /// A and B.
    pub inputs: [Input; 2],
    /// A convolution's `ConvolutionConfig`.
    pub convolution: Option<Convolution>,
}

impl Description {
    /// The problem as a GEMM, which a contraction with a GEMM's indices is too; or why it is none.
    pub fn gemm(&self) -> Result<ProblemType, String> {
        let plain = self.inputs.iter().all(|input| input.mirrored.is_empty() && input.zero_pads.is_empty());
        let indices = gemm_indices([self.ty.trans_a, self.ty.trans_b].map(|it| it != Transpose::N), self.is_batched());
        let [a, b] = self.inputs.each_ref().map(|input| &input.indices);
        if plain && self.convolution.is_none() && self.indices_c <= 3 && [a, b] == indices.each_ref() {
            Ok(self.ty)
        } else {
            Err(format!("this {} is not a plain GEMM", self.operation))
        }
    }

    /// Whether a GEMM's sizes are m, n, batch, k rather than m, n, k.
    pub fn is_batched(&self) -> bool {
        self.indices_c > 2
    }

    /// How many sizes a problem has.
    pub fn index_count(&self) -> usize {
        self.inputs.iter().flat_map(|input| &input.indices).max().map_or(0, |&last| usize::from(last) + 1)
    }
}

impl From<ProblemType> for Description {
    fn from(ty: ProblemType) -> Self {
        let indices = gemm_indices([ty.trans_a, ty.trans_b].map(|it| it != Transpose::N), true);
        let inputs = indices.map(|indices| Input { indices, ..Input::default() });
        Self { ty, operation: Operation::Gemm, indices_c: 3, inputs, convolution: None }
    }
}

fn gemm_indices([trans_a, trans_b]: [bool; 2], batched: bool) -> [Vec<u8>; 2] {
    let k = 2 + u8::from(batched);
    [if trans_a { [k, 0] } else { [0, k] }, if trans_b { [1, k] } else { [k, 1] }]
        .map(|matrix| matrix.into_iter().chain(batched.then_some(2)).collect())
}

/// Reads a config's problem type.
pub fn read(node: &Node) -> Result<Description> {
    read_with(node, |unknown| Err(unknown_key(unknown)))
}

pub(crate) fn unknown_key(entry: &Node) -> crate::Error {
    entry.unknown_key(KEYS.iter().copied())
}

/// Reads a problem type, leaving unknown keys to `on_unknown`.
pub(crate) fn read_with(node: &Node, on_unknown: impl FnMut(&Node) -> Result<()>) -> Result<Description> {
    let is_unknown = |entry: &&Node| !KEYS.contains(&entry.key()) && !IGNORED_KEYS.contains(&entry.key());
    node.entries()?.iter().filter(is_unknown).try_for_each(on_unknown)?;
    let flag = |key: &str, default| node.get(key).map_or(Ok(default), Node::bool);

    let operation = node.get("OperationType").map_or(Ok(Operation::Gemm), |it| word(it, Operation::VARIANTS))?;
    let written =
        |(indices_c, [a, b]): (u8, [Vec<u8>; 2])| Ok((indices_c, [input(node, 'A', a)?, input(node, 'B', b)?]));
    let mut convolution = None;
    let (indices_c, inputs) = match operation {
        Operation::Gemm => {
            let (batched, transposes) =
                (flag("Batched", false)?, [flag("TransposeA", false)?, flag("TransposeB", true)?]);
            written((2 + u8::from(batched), gemm_indices(transposes, batched)))?
        }
        Operation::TensorContraction => contraction_indices(node).and_then(written)?,
        _ => convolution.insert(Convolution::read(operation, node.require("ConvolutionConfig")?)?).indices(),
    };
    let [a, b] = data_types(node.require("DataType")?)?;
    let dest = node.get("DestDataType").map_or(Ok(a), data_type)?;
    let compute = match node.get("ComputeDataType").map_or(Ok(dest), data_type)? {
        DataType::F16 | DataType::Bf16 if flag("HighPrecisionAccumulate", false)? => DataType::F32,
        other => other,
    };
    let transpose = |transposed: bool, key| match (transposed, a.is_complex() && flag(key, false)?) {
        (false, false) => Ok(Transpose::N),
        (true, false) => Ok(Transpose::T),
        (true, true) => Ok(Transpose::C),
        (false, true) => Err(node.require(key)?.error("only a transposed operand can be conjugated")),
    };
    let is_summed = |indices: &[u8]| indices.first().is_some_and(|&index| index >= indices_c);
    let ty = ProblemType {
        b,
        dest,
        compute,
        trans_a: transpose(is_summed(&inputs[0].indices), "ComplexConjugateA")?,
        trans_b: transpose(!is_summed(&inputs[1].indices), "ComplexConjugateB")?,
        use_beta: flag("UseBeta", true)? && convolution.is_none(),
        batching: if flag("StridedBatched", true)? { Batching::Strided } else { Batching::PointerArray },
        initial_strides_ab: flag("UseInitialStridesAB", false)?,
        initial_strides_cd: flag("UseInitialStridesCD", false)?,
        xf32: a == DataType::Xf32
            || a == DataType::F32 && node.get("F32XdlMathOp").map_or(Ok(a), data_type)? == DataType::Xf32,
        stochastic_rounding: flag("StochasticRounding", false)?,
        f16_alt: f16_alt(flag("Fp16AltImpl", false)?, flag("Fp16AltImplRound", false)?),
        fusion: Fusion {
            bias: flag("UseBias", false)?,
            scales: flag("UseScaleAB", false)?,
            activation: node.get("ActivationType").map_or(Ok(Activation::None), |it| word(it, Activation::VARIANTS))?,
        },
        ..ProblemType::gemm(a, Transpose::N, Transpose::N)
    };
    let stored = |it| if it == DataType::Xf32 { DataType::F32 } else { it };
    let ty = ProblemType { b: stored(b), dest: stored(dest), compute: stored(compute), ..ty };
    Ok(Description { ty, operation, indices_c, inputs, convolution })
}

pub(crate) fn f16_alt(alternative: bool, round: bool) -> F16Alt {
    match (alternative, round) {
        (false, _) => F16Alt::Off,
        (true, false) => F16Alt::Truncate,
        (true, true) => F16Alt::Round,
    }
}

/// One of an enumeration's `names`.
pub(crate) fn word<T: std::str::FromStr>(node: &Node, names: &[&str]) -> Result<T> {
    node.text()?.parse().map_err(|_| node.expected(format!("one of {}", names.join(", "))))
}

fn contraction_indices(node: &Node) -> Result<(u8, [Vec<u8>; 2])> {
    let indices_c: u8 = node.require("NumIndicesC")?.int()?;
    let [a, b] = ["IndexAssignmentsA", "IndexAssignmentsB"].map(|key| {
        let list = node.require(key)?;
        let indices: Vec<u8> = list.ints()?;
        if !itertools::Itertools::all_unique(&mut indices.iter()) || indices.iter().any(|&it| it >= MAX_INDICES as u8) {
            return Err(list.expected(format!("distinct indices below {MAX_INDICES}")));
        }
        Ok(indices)
    });
    let (a, b) = (a?, b?);
    let count = a.iter().chain(&b).map(|index| index + 1).max().unwrap_or(0).max(indices_c.saturating_add(1));
    for index in 0..count {
        match (index < indices_c, a.contains(&index), b.contains(&index)) {
            (true, false, false) => return Err(node.error(format!("index {index} of C is in neither A nor B"))),
            (false, false, _) | (false, _, false) => {
                return Err(node.error(format!("index {index} is summed, so it must be in both A and B")));
            }
            _ => {}
        }
    }
    Ok((indices_c, [a, b]))
}

fn input(node: &Node, letter: char, indices: Vec<u8>) -> Result<Input> {
    fn tuple<const N: usize>(node: &Node) -> Result<[i64; N]> {
        node.ints()?.try_into().map_err(|_| node.expected(format!("{N} numbers")))
    }
    let items = |key| node.get(&format!("{key}{letter}")).map_or(Ok(&[][..]), Node::list_or_null);
    Ok(Input {
        indices,
        mirrored: items("MirrorDims")?.iter().map(Node::int).collect::<Result<_>>()?,
        constant_strides: items("SetConstStride")?.iter().map(tuple).collect::<Result<_>>()?,
        zero_pads: items("ZeroPad")?.iter().map(tuple).collect::<Result<_>>()?,
    })
}

/// The elements of A and B, from AMD's number, letters or name for them, or from ours (`bf16`).
fn data_types(node: &Node) -> Result<[DataType; 2]> {
    let Kind::Text(text) = node.kind() else {
        let row = TYPES.get(node.int::<usize>()?).ok_or_else(|| node.expected("a type number from 0 to 13"))?;
        return Ok(row.1);
    };
    let letters = |[a, b]: [DataType; 2]| if a == b { a.letter().into() } else { [a.letter(), b.letter()].concat() };
    let amds =
        TYPES.iter().find(|(name, pair)| [*name, &letters(*pair)].iter().any(|it| it.eq_ignore_ascii_case(text)));
    amds.map(|row| row.1).or_else(|| text.parse().ok().map(|ours| [ours; 2])).ok_or_else(|| {
        let ours = <DataType as VariantArray>::VARIANTS.iter().map(|&it| it.into());
        let hint = did_you_mean(text, TYPES.iter().map(|row| row.0).chain(ours));
        node.error(format!("unknown type {}{hint}", node.value().excerpt()))
    })
}

fn data_type(node: &Node) -> Result<DataType> {
    let [a, b] = data_types(node)?;
    if a == b { Ok(a) } else { Err(node.expected("a single type")) }
}

/// The map that [`read`], and AMD's tools, read back as `ty`. Options that are off are left out.
pub fn write(ty: &ProblemType) -> Value {
    let number = |pair| TYPES.iter().position(|row| row.1 == pair).map_or(Value::Null, |it| Value::Int(it as i64));
    let [a, b] = Description::from(*ty).inputs;
    let mut entries = vec![
        ("OperationType", "GEMM".into()),
        ("DataType", number([ty.a, ty.b])),
        ("DestDataType", number([ty.dest; 2])),
        ("ComputeDataType", number([ty.compute; 2])),
        ("HighPrecisionAccumulate", ty.high_precision_accumulate().into()),
        ("TransposeA", (ty.trans_a != Transpose::N).into()),
        ("TransposeB", (ty.trans_b != Transpose::N).into()),
        ("UseBeta", ty.use_beta.into()),
        ("ComplexConjugateA", (ty.trans_a == Transpose::C).into()),
        ("ComplexConjugateB", (ty.trans_b == Transpose::C).into()),
        ("Batched", true.into()),
        // These follow from the above, but AMD's reader of logic does not derive them.
        ("IndexAssignmentsA", Value::list(a.indices)),
        ("IndexAssignmentsB", Value::list(b.indices)),
        ("NumIndicesC", 3.into()),
        ("TotalIndices", 4.into()),
        ("IndicesFree", Value::list([0, 1])),
        ("IndicesBatch", Value::list([2])),
        ("IndicesSummation", Value::list([3])),
    ];
    let options = [
        (ty.batching == Batching::PointerArray, "StridedBatched", false.into()),
        (ty.initial_strides_ab, "UseInitialStridesAB", true.into()),
        (ty.initial_strides_cd, "UseInitialStridesCD", true.into()),
        (ty.xf32, "F32XdlMathOp", number([DataType::Xf32; 2])),
        (ty.stochastic_rounding, "StochasticRounding", true.into()),
        (ty.f16_alt != F16Alt::Off, "Fp16AltImpl", true.into()),
        (ty.f16_alt == F16Alt::Round, "Fp16AltImplRound", true.into()),
        (ty.fusion.bias, "UseBias", true.into()),
        (ty.fusion.scales, "UseScaleAB", true.into()),
        (ty.fusion.activation != Activation::None, "ActivationType", ty.fusion.activation.to_string().as_str().into()),
    ];
    entries.extend(options.into_iter().filter_map(|(is_on, key, value)| is_on.then_some((key, value))));
    Value::map(entries)
}
