//! One GEMM call from named fields, whatever syntax they were written in.

use std::str::FromStr;

use tensile_core::{Batching, DataType, Operand, Problem, ProblemType, Transpose};

use crate::benchmark::Case;
use crate::{Error, Result};

/// rocBLAS's and other people's names for types, beside our own.
const TYPE_NAMES: [(DataType, &[&str]); 11] = [
    (DataType::F32, &["s", "f32_r", "fp32", "float", "float32", "single"]),
    (DataType::F64, &["d", "f64_r", "fp64", "double", "float64"]),
    (DataType::C32, &["c", "f32_c"]),
    (DataType::C64, &["z", "f64_c"]),
    (DataType::F16, &["h", "f16_r", "fp16", "half", "float16"]),
    (DataType::Bf16, &["b", "bf16_r", "bfloat16"]),
    (DataType::I8, &["i8_r", "int8"]),
    (DataType::I32, &["i32_r", "int32"]),
    (DataType::F8, &["f8_r", "fp8"]),
    (DataType::Bf8, &["bf8_r"]),
    (DataType::Xf32, &["tf32"]),
];

/// The type that `name` stands for in logs, tables and on the command line.
pub fn data_type(name: &str) -> Option<DataType> {
    let other = TYPE_NAMES.iter().find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
    other.map(|&(ty, _)| ty).or_else(|| name.parse().ok())
}

/// Whether a field's name is `wanted`, which is in lower case with no separators.
pub(super) fn is_named(name: &str, wanted: &str) -> bool {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).eq(wanted.chars())
}

/// Names and values, as they were written.
pub struct Fields<'a>(pub(super) Vec<(&'a str, &'a str)>);

impl<'a> Fields<'a> {
    /// The first field that has one of `names` and is not empty.
    pub fn find(&self, names: &[&str]) -> Option<(&'a str, &'a str)> {
        self.0.iter().copied().find(|(name, value)| !value.is_empty() && names.iter().any(|it| is_named(name, it)))
    }

    fn read<T>(&self, names: &[&str], what: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let wrong = |name: &str, value: &str| Error {
            key: Some(name.into()),
            ..Error::new(format!("expected {what}, found {:?}", value.chars().take(40).collect::<String>()))
        };
        self.find(names).map(|(name, value)| parse(value).ok_or_else(|| wrong(name, value))).transpose()
    }

    fn number<T: FromStr>(&self, names: &[&str]) -> Result<Option<T>> {
        // Data frames write whole numbers as `128.0`.
        self.read(names, "a whole number that is neither negative nor too large", |text| {
            text.strip_suffix(".0").unwrap_or(text).parse().ok()
        })
    }

    fn size(&self, name: &str) -> Result<u64> {
        let size = self.number::<u32>(&[name, &format!("size{name}")])?;
        size.map(u64::from).ok_or_else(|| Error::new(format!("{name} is missing")))
    }

    pub(super) fn data_type(&self, names: &[&str]) -> Result<Option<DataType>> {
        self.read(names, "a type such as f32, f16 or bf16", data_type)
    }

    fn transpose(&self, names: &[&str], input: DataType) -> Result<Transpose> {
        let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
            "0" | "false" => Some(Transpose::N),
            "1" | "true" => Some(Transpose::T),
            "c" if !input.is_complex() => Some(Transpose::T),
            letter => letter.parse().ok(),
        };
        Ok(self.read(names, "N, T or C", parse)?.unwrap_or_default())
    }

    /// The strided-batched type with these inputs, and the transposes that the fields give.
    pub(super) fn problem_type(&self, input: DataType) -> Result<ProblemType> {
        let trans_a = self.transpose(&["transa", "transposea"], input)?;
        Ok(ProblemType::gemm(input, trans_a, self.transpose(&["transb", "transposeb"], input)?))
    }

    /// The call that the fields describe.
    pub(super) fn case(&self, ty: ProblemType) -> Result<Case> {
        let batch = self.number::<u32>(&["batch", "batchcount", "batches", "batchsize"])?.unwrap_or(1);
        let mut problem = Problem::packed(ty, self.size("m")?, self.size("n")?, self.size("k")?, batch.into());
        let names = [("lda", "stridea"), ("ldb", "strideb"), ("ldc", "stridec"), ("ldd", "strided")];
        for (operand, (leading, stride)) in Operand::ALL.into_iter().zip(names) {
            if operand == Operand::D {
                problem.tensors[operand] = problem.tensors[Operand::C];
            }
            if let Some(ld) = self.number::<u32>(&[leading])? {
                problem.set_leading_dimension(operand, u64::from(ld).max(problem.stored_shape(operand)[0]));
            }
            if let Some(stride) = self.number(&[stride])?.filter(|_| batch > 1 && ty.batching == Batching::Strided) {
                problem.tensors[operand].strides[2] = stride;
            }
        }
        // As in rocBLAS's profile, a scalar is 0, 1, -1 or anything else.
        let scalar = |name: &str, default: f64| {
            let part = |name: &str| self.read(&[name], "a number", |text| text.parse::<f64>().ok());
            let (re, im) = (part(name)?.unwrap_or(default), part(&format!("{name}i"))?.unwrap_or(0.0));
            Ok::<_, Error>(if im == 0.0 && [0.0, 1.0, -1.0].contains(&re) { re } else { 2.0 }.into())
        };
        (problem.alpha, problem.beta) = (scalar("alpha", 1.0)?, scalar("beta", 0.0)?);
        Ok(Case { problem, calls: self.number(&["calls", "callcount", "count"])?.unwrap_or(1) })
    }
}
