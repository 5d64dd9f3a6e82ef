//! The functions that tensor operations apply to their elements.

use super::math;
use crate::{ir::Val, parts::Number};

/// A function of one element.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    serde::Serialize,
    serde::Deserialize,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[allow(missing_docs, reason = "the rest are the C functions of those names")]
pub enum Unary {
    /// x.
    #[default]
    Identity,
    Sqrt,
    /// max(x, 0).
    Relu,
    Conj,
    /// 1 / x.
    Rcp,
    /// 1 / (1 + exp(-x)).
    Sigmoid,
    Tanh,
    Exp,
    Log,
    Abs,
    /// -x.
    Neg,
    Sin,
    Cos,
    Tan,
    Sinh,
    Cosh,
    Asin,
    Acos,
    Atan,
    Asinh,
    Acosh,
    Atanh,
    Ceil,
    Floor,
}

impl Unary {
    /// Whether complex numbers have it.
    pub fn takes_complex(self) -> bool {
        matches!(self, Self::Identity | Self::Conj | Self::Neg)
    }

    /// Roughly how many instructions it takes.
    pub fn instructions(self) -> u32 {
        use Unary::*;
        match self {
            Identity => 0,
            Relu | Conj | Abs | Neg | Ceil | Floor => 1,
            Sqrt | Rcp => 10,
            _ => 40,
        }
    }

    pub(crate) fn apply<'b>(self, number: Number<'b>) -> Number<'b> {
        let x = number.re;
        let result = match self {
            Self::Identity => return number,
            Self::Conj => return number.conjugate(),
            Self::Neg => return Number::from_parts(number.parts().map(|part| -part)),
            Self::Relu => (!x.lt(0)).select(x, 0),
            Self::Rcp => x.builder.number(x.ty(), 1.0) / x,
            Self::Sqrt => math::sqrt(x),
            Self::Sigmoid => math::sigmoid(x),
            Self::Tanh => math::tanh(x),
            Self::Exp => math::exp(x),
            Self::Log => math::log(x),
            Self::Abs => math::abs(x),
            Self::Sin => math::sin(x),
            Self::Cos => math::cos(x),
            Self::Tan => math::tan(x),
            Self::Sinh => math::sinh(x),
            Self::Cosh => math::cosh(x),
            Self::Asin => math::asin(x),
            Self::Acos => math::acos(x),
            Self::Atan => math::atan(x),
            Self::Asinh => math::asinh(x),
            Self::Acosh => math::acosh(x),
            Self::Atanh => math::atanh(x),
            Self::Ceil => math::ceil(x),
            Self::Floor => math::floor(x),
        };
        x.equals(x).select(result, x).into()
    }
}

/// A function that joins two elements, or reduces many. The result is NaN if either is.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    serde::Serialize,
    serde::Deserialize,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Binary {
    /// The sum.
    #[default]
    Add,
    /// The product.
    Mul,
    /// The greater.
    Max,
    /// The lesser.
    Min,
}

impl Binary {
    /// Whether complex numbers have it.
    pub fn takes_complex(self) -> bool {
        matches!(self, Self::Add | Self::Mul)
    }

    /// The reduction of no elements.
    pub fn identity(self) -> f64 {
        match self {
            Self::Add => 0.0,
            Self::Mul => 1.0,
            Self::Max => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
        }
    }

    pub(crate) fn apply<'b>(self, x: Number<'b>, y: Number<'b>) -> Number<'b> {
        let first_if = |wins: Val<'b>| (wins | x.re.differs(x.re)).select(x.re, y.re).into();
        match self {
            Self::Add => x + y,
            Self::Mul => x * y,
            Self::Max => first_if(y.re.lt(x.re)),
            Self::Min => first_if(x.re.lt(y.re)),
        }
    }

    /// Reduces one or more numbers pairwise, which keeps both the rounding error and the chain of operations short.
    pub(crate) fn reduce<'b>(self, numbers: &[Number<'b>]) -> Number<'b> {
        match numbers.split_at(numbers.len() / 2) {
            ([], _) => numbers[0],
            (left, right) => self.apply(self.reduce(left), self.reduce(right)),
        }
    }
}
