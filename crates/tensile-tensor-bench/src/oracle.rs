//! One element of an operation's result, in f64, and how far from it a right result may lie.

use std::{cell::RefCell, collections::HashMap};

use num_complex::Complex64;
use tensile_core::{DataType, Fp8Format, Scalar};
use tensile_reference::Format;
use tensile_tensor::{Binary, Kind, Label, Operation, Padding, Tensor, Unary};

pub fn format(ty: DataType) -> Format {
    Format::new(ty, Fp8Format::Ocp)
}

/// An operator of a real number, by the host's library.
pub fn unary(op: Unary, x: f64) -> f64 {
    use Unary::*;
    // The standard library's inverse hyperbolic functions overflow, and lose digits near 1.
    let t = x.abs() - 1.0;
    match op {
        Identity | Conj => x,
        Relu if x < 0.0 => 0.0,
        Relu => x,
        Rcp => x.recip(),
        Sigmoid if x < 0.0 => x.exp() / (1.0 + x.exp()),
        Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Neg => -x,
        Asinh | Acosh if x > 1e100 || (op == Asinh && x < -1e100) => (x.abs().ln() + 2_f64.ln()).copysign(x),
        Asinh => x.asinh(),
        Acosh if x >= 1.0 => (t + (t * t + 2.0 * t).sqrt()).ln_1p(),
        Acosh => f64::NAN,
        Atanh => x.abs().atanh().copysign(x),
        Sqrt => x.sqrt(),
        Tanh => x.tanh(),
        Exp => x.exp(),
        Log => x.ln(),
        Abs => x.abs(),
        Sin => x.sin(),
        Cos => x.cos(),
        Tan => x.tan(),
        Sinh => x.sinh(),
        Cosh => x.cosh(),
        Asin => x.asin(),
        Acos => x.acos(),
        Atan => x.atan(),
        Ceil => x.ceil(),
        Floor => x.floor(),
    }
}

fn apply(op: Unary, x: Complex64) -> Complex64 {
    match op {
        Unary::Identity => x,
        Unary::Conj => x.conj(),
        Unary::Neg => -x,
        _ => unary(op, x.re).into(),
    }
}

fn join(op: Binary, x: Complex64, y: Complex64) -> Complex64 {
    match op {
        Binary::Add => x + y,
        Binary::Mul => x * y,
        _ if x.is_nan() || y.is_nan() => f64::NAN.into(),
        Binary::Max => x.re.max(y.re).into(),
        Binary::Min => x.re.min(y.re).into(),
    }
}

fn stride(operation: &Operation, (input, padding): (usize, Option<&Padding>), label: Label) -> i64 {
    if padding.is_none_or(|it| it.labels.contains(&label)) { operation.inputs[input].stride(label) } else { 0 }
}

/// An operation on one set of data.
pub struct Oracle<'a> {
    operation: &'a Operation,
    /// The inputs and their paddings, each of which is a sum over some indices' strides in an input.
    forms: Vec<(usize, Option<&'a Padding>)>,
    /// The extent of each summed index, and its stride in each of those.
    summed: Vec<(u64, Vec<i64>)>,
    tensors: Vec<&'a Tensor>,
    /// The stride of each of the output's indices in each form, and last in the addend.
    kept: Vec<Vec<i64>>,
    /// The sums so far and their terms' squares, by the forms' first offsets. They serve any plan and any scalars.
    known: RefCell<HashMap<Vec<i64>, (Complex64, f64)>>,
}

impl<'a> Oracle<'a> {
    pub fn new(operation: &'a Operation) -> Self {
        let extents = operation.extents().expect("the operation has been planned");
        let summed = extents.into_iter().filter(|(label, _)| !operation.output.labels.contains(label));
        let inputs = operation.inputs.iter().enumerate();
        let paddings = inputs.clone().flat_map(|(index, input)| input.padding.iter().map(move |it| (index, Some(it))));
        let forms: Vec<_> = inputs.map(|(index, _)| (index, None)).chain(paddings).collect();
        let strides = |label| forms.iter().map(|&form| stride(operation, form, label)).collect();
        let summed = summed.map(|(label, extent)| (extent, strides(label))).collect();
        let along = |stride: &dyn Fn(Label) -> i64| operation.output.labels.iter().map(|&it| stride(it)).collect();
        let in_addend = along(&|label| operation.addend.as_ref().map_or(0, |addend| addend.stride(label)));
        let kept =
            forms.iter().map(|&form| along(&|label| stride(operation, form, label))).chain([in_addend]).collect();
        let tensors = operation.tensors().map(|(_, tensor)| tensor).collect();
        Self { operation, forms, summed, tensors, kept, known: RefCell::default() }
    }

    /// The terms of each element.
    pub fn terms(&self) -> u64 {
        self.summed.iter().map(|(extent, _)| extent).product()
    }

    /// Calls `visit` with each form's offset for every value of the summed indices.
    fn each_term(summed: &[(u64, Vec<i64>)], offsets: &[i64], visit: &mut impl FnMut(&[i64])) {
        let Some(((extent, strides), rest)) = summed.split_first() else { return visit(offsets) };
        let mut offsets = offsets.to_vec();
        for _ in 0..*extent {
            Self::each_term(rest, &offsets, visit);
            offsets.iter_mut().zip(strides).for_each(|(offset, stride)| *offset += stride);
        }
    }

    /// The result at the output's `coordinates`, and its tolerance. `value` reads an element, given its offset and its
    /// tensor's place in [`Operation::tensors`].
    pub fn element(
        &self,
        coordinates: &[u64],
        scalars: [Scalar; 3],
        value: impl Fn(usize, i64) -> Complex64,
    ) -> (Complex64, f64) {
        let Self { operation: Operation { kind, inputs, addend, output }, tensors, .. } = self;
        let scalars = scalars.map(|scalar| Complex64::new(scalar.re, scalar.im));
        let start = |strides: &Vec<i64>| strides.iter().zip(coordinates).map(|(stride, &at)| stride * at as i64).sum();
        let mut starts: Vec<i64> = self.kept.iter().map(start).collect();
        let in_addend = starts.pop().unwrap_or_default();
        let read = |index: usize, offsets: &[i64]| {
            let mut paddings = self.forms.iter().zip(offsets).filter(|((input, _), _)| *input == index);
            let exists = paddings.all(|((_, padding), offset)| padding.is_none_or(|it| it.inside.contains(offset)));
            if exists { apply(tensors[index].op, value(index, offsets[index])) } else { Complex64::ZERO }
        };
        let scaled = |index: usize, scale: Complex64| match inputs.get(index) {
            _ if scale == Complex64::ZERO => scale,
            Some(_) => scale * read(index, &starts),
            None => scale * apply(tensors[index].op, value(index, in_addend)),
        };
        let doubles = tensors.iter().any(|tensor| tensor.ty.real() == DataType::F64);
        let roundoff = format(if doubles { DataType::F64 } else { DataType::F32 }).roundoff();

        let (result, error) = if let Kind::Elementwise(ops) = kind {
            let first = scaled(0, scalars[0]);
            let (result, size) = (1..inputs.len()).fold((first, first.norm()), |(result, size), index| {
                let (op, term) = (ops[index - 1], scaled(index, scalars[index]));
                (join(op, result, term), if op == Binary::Mul { size * term.norm() } else { size + term.norm() })
            });
            (result, 24.0 * roundoff * size)
        } else {
            let op = if let Kind::Reduction(op) = kind { *op } else { Binary::Add };
            let sum = || {
                let (mut total, mut squares) = (Complex64::from(op.identity()), 0.0);
                Self::each_term(&self.summed, &starts, &mut |offsets| {
                    let term = (1..inputs.len()).fold(read(0, offsets), |term, index| term * read(index, offsets));
                    total = join(op, total, term);
                    squares += term.norm_sqr();
                });
                (total, squares)
            };
            let (total, squares) = match scalars[0] {
                Complex64::ZERO => Default::default(),
                _ => *self.known.borrow_mut().entry(starts.clone()).or_insert_with(sum),
            };
            let terms = self.terms() as f64;
            // A contraction rounds its inputs' operators, and the product of the first two of three, to their type.
            let rounds =
                *kind == Kind::Contraction && (inputs.len() > 2 || inputs.iter().any(|it| it.op != Unary::Identity));
            let early = if rounds { 8.0 * format(inputs[0].ty).roundoff() } else { 0.0 };
            // Roundings add up like a random walk, but NVIDIA's matrix units truncate, which has a sign.
            let drift = if *kind == Kind::Contraction && inputs[0].ty.bytes() == 2 { terms / 4.0 } else { 0.0 };
            let error = match op {
                Binary::Add => {
                    (roundoff * (16.0 + 4.0 * terms.sqrt() + drift) + early) * (squares.sqrt() + total.norm())
                }
                Binary::Mul => roundoff * 16.0 * (terms + 1.0) * total.norm(),
                _ => roundoff * 16.0 * total.norm(),
            };
            let old = addend.as_ref().map_or(Complex64::ZERO, |_| scaled(inputs.len(), scalars[1]));
            let total = if output.ty.is_complex() { scalars[0] * total } else { (scalars[0].re * total.re).into() };
            (total + old, scalars[0].norm() * error + 16.0 * roundoff * old.norm())
        };
        let finished = apply(output.op, result);
        let spread = [-error, error].map(|error| (apply(output.op, result + error) - finished).norm());
        let error = spread[0].max(spread[1]) + 8.0 * roundoff * finished.norm();
        (finished, error + 1.5 * format(output.ty).rounding_error(finished.norm() + error))
    }
}
