//! Issues an atom whose inputs are in registers.

use tensile_core::{DataType, Family, MatrixShape, ProblemType, Transpose};

use super::{Atom, Engine, Unit};
use crate::{
    ir::{Intrinsic, Scalar, Type, Val},
    parts::{Bytes, Number},
};

pub(super) fn has_dot_products(family: Family) -> bool {
    matches!(family, Family::Vega20 | Family::Cdna1 | Family::Cdna2 | Family::Cdna3 | Family::Cdna4)
        || matches!(family, Family::Rdna2 | Family::Rdna3 | Family::Rdna4)
}

impl Atom {
    /// The type of a lane's part of the product.
    pub fn sum_type(&self) -> Type {
        let part = if self.engine == Engine::PackedFma { Type::F16 } else { Number::part_type(self.input) };
        part.scalar.times(self.output.values.size())
    }

    /// What PTX calls the types of the sums and of the two inputs.
    pub fn ptx_types(&self, problem: &ProblemType) -> String {
        let name = |ty| match ty {
            _ if self.input == DataType::F64 => "f64".into(),
            DataType::F32 => "tf32".into(),
            DataType::I8 => "s8".into(),
            DataType::F8 => "e4m3".into(),
            DataType::Bf8 => "e5m2".into(),
            other => other.to_string(),
        };
        let [first, second]: [String; 2] = self.order().map(|dim| name([problem.a, problem.b][dim].real()));
        format!("{}.{first}.{second}", self.ptx_sum_type())
    }

    fn ptx_sum_type(&self) -> String {
        if self.input.is_integer() { "s32".into() } else { Number::part_type(self.input).to_string() }
    }

    /// Turns a lane's stored elements of A (`dim` 0) or B into what [`Self::multiply`] takes.
    pub fn operand<'b>(&self, problem: &ProblemType, dim: usize, bytes: &Bytes<'b>) -> Number<'b> {
        let stored = [problem.a, problem.b][dim];
        let numbers = || bytes.elements(stored.bytes()).map(|element| Number::decode(stored, &element));
        let b = bytes.element(0, 1).raw().builder;
        match self.engine {
            _ if self.engine == Engine::Fma || stored.is_complex() || self.input == DataType::F64 => {
                let conjugated = [problem.trans_a, problem.trans_b][dim] == Transpose::C;
                let numbers: Vec<_> = numbers().map(|x| if conjugated { x.conjugate() } else { x }).collect();
                let widen = |part: Val<'b>| part.convert(Number::part_type(self.input));
                let part = |index| numbers.iter().map(|x| x.parts().nth(index).map(widen)).collect::<Option<Vec<_>>>();
                Number::from_parts((0..2).filter_map(part).map(|lanes| b.vector(&lanes)))
            }
            Engine::Matrix(Unit::MmaSync, _) if self.input == DataType::Xf32 => {
                let round = |x: Number<'b>| b.pure(Intrinsic::ptx("cvt.rna.tf32.f32 $0, $1;"), &[x.re], Type::U32);
                b.vector(&numbers().map(round).collect::<Vec<_>>()).into()
            }
            Engine::PackedFma if dim == 1 => {
                b.vector(&vec![bytes.to(Type::F16); self.output.values.size() as usize]).into()
            }
            _ => bytes.to(self.operand_type(bytes.size())).into(),
        }
    }

    /// The type in which the builtin takes an input of `size` bytes.
    fn operand_type(&self, size: u32) -> Type {
        let scalar = match (self.engine, self.input) {
            (_, DataType::F64) => Scalar::F64,
            (Engine::Matrix(Unit::MmaSync, _), _) => Scalar::U32,
            (_, DataType::F32 | DataType::Xf32) => Scalar::F32,
            (_, DataType::F16) => Scalar::F16,
            (Engine::Matrix(Unit::Mfma("_bf16"), _), _) => Scalar::Bf16,
            (_, DataType::Bf16) => Scalar::I16,
            (Engine::Matrix(Unit::Mfma(_), _), _) if size == 8 => Scalar::I64,
            _ => Scalar::I32,
        };
        scalar.times(size / scalar.bytes())
    }

    /// `sum + a · b`.
    pub fn multiply<'b>(&self, problem: &ProblemType, a: Number<'b>, b: Number<'b>, sum: Number<'b>) -> Number<'b> {
        let real = |a, b, sum| self.multiply_real(problem, [a, b], sum);
        let (Some(a_im), Some(b_im), Some(sum_im)) = (a.im, b.im, sum.im) else {
            return real(a.re, b.re, sum.re).into();
        };
        let negated: Vec<_> = b_im.lanes().into_iter().map(|lane| -lane).collect();
        let (re, im) = (real(a.re, b.re, sum.re), real(a.re, b_im, sum_im));
        Number { re: real(a_im, a_im.builder.vector(&negated), re), im: Some(real(a_im, b.re, im)) }
    }

    /// `sum` plus a product of zeros, by one of AMD's matrix instructions.
    pub fn add_nothing<'b>(&self, problem: &ProblemType, sum: Val<'b>) -> Val<'b> {
        let zero = sum.builder.bits(self.operand_type(self.k_values * self.input.bytes()), 0);
        self.multiply_real(problem, [zero; 2], sum)
    }

    fn multiply_real<'b>(&self, problem: &ProblemType, inputs: [Val<'b>; 2], sum: Val<'b>) -> Val<'b> {
        match self.engine {
            Engine::Fma | Engine::PackedFma => inputs[0].mul_add(inputs[1], sum),
            Engine::Dot => dot(self.input, inputs, sum),
            Engine::Matrix(Unit::MmaSync, MatrixShape { m, n, k, .. }) => {
                let types = format!("{}.{}", self.ptx_types(problem), self.ptx_sum_type());
                let text = format!("mma.sync.aligned.m{m}n{n}k{k}.row.col.{types} {{$0}}, {{$1}}, {{$2}}, {{$3}};");
                sum.builder.pure(Intrinsic::ptx(text), &[inputs[0], inputs[1], sum], sum.ty())
            }
            Engine::Matrix(unit, shape) => self.amd_matrix(unit, shape, [problem.a, problem.b], inputs, sum),
        }
    }

    fn amd_matrix<'b>(
        &self,
        unit: Unit,
        shape: MatrixShape,
        types: [DataType; 2],
        inputs: [Val<'b>; 2],
        sum: Val<'b>,
    ) -> Val<'b> {
        let b = sum.builder;
        let order = self.order();
        let ([x, y], types) = (order.map(|dim| inputs[dim]), order.map(|dim| types[dim]));
        let (integer, zero, signed) = (self.input.is_integer(), b.u32(0), b.bool(true));
        let scalar = if integer { Scalar::I32 } else { sum.ty().scalar };
        let addend = sum.bitcast(scalar.times(sum.ty().lanes));
        let suffix = match (unit, self.input) {
            (_, DataType::F8) => types.map(|ty| if ty == DataType::F8 { "_fp8" } else { "_bf8" }).concat(),
            (Unit::Mfma(suffix), _) => suffix.into(),
            (_, DataType::I8) => "_iu8".into(),
            (_, input) => format!("_{input}"),
        };
        let name = format!("{}_{}x{}x{}{suffix}", scalar.times(1), shape.m, shape.n, shape.k);
        let wmma = || format!("wmma_{name}_w32{}", if unit == Unit::SplitWmma { "_gfx12" } else { "" });
        let (name, operands) = match unit {
            Unit::Mfma(_) => (format!("mfma_{name}"), vec![x, y, addend, zero, zero, zero]),
            _ if integer => (wmma(), vec![signed, x, signed, y, addend, b.bool(false)]),
            _ => (wmma(), vec![x, y, addend]),
        };
        b.pure(Intrinsic::amdgcn(&name), &operands, addend.ty()).bitcast(sum.ty())
    }
}

/// `sum` plus the dot product of the elements in two words.
fn dot<'b>(input: DataType, [x, y]: [Val<'b>; 2], sum: Val<'b>) -> Val<'b> {
    let b = sum.builder;
    let (signed, unclamped) = (b.bool(true), b.bool(false));
    let (intrinsic, operands) = match b.family {
        _ if input == DataType::F16 => (Intrinsic::amdgcn("fdot2"), vec![x, y, sum, unclamped]),
        Family::Rdna3 | Family::Rdna4 => (Intrinsic::amdgcn("sudot4"), vec![signed, x, signed, y, sum, unclamped]),
        family if has_dot_products(family) => (Intrinsic::amdgcn("sdot4"), vec![x, y, sum, unclamped]),
        _ if !b.is_amd() => (Intrinsic::ptx("dp4a.s32.s32 $0, $1, $2, $3;"), vec![x, y, sum]),
        _ => {
            let byte = |word, index| Number::decode(DataType::I8, &Bytes::of(word).element(index, 1)).re;
            return (0..4).fold(sum, |sum, index| byte(x, index).mul_add(byte(y, index), sum));
        }
    };
    b.pure(intrinsic, &operands, sum.ty())
}
