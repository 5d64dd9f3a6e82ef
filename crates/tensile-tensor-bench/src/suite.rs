//! The operations to run: a built-in suite, the user's table in the same form, or one expression.

use std::collections::HashMap;

use itertools::Itertools;
use tensile_config::log::for_each_row;
use tensile_core::DataType;
use tensile_tensor::{Binary, Einsum, Error, Kind, Label, Operation, Result, Tensor};

/// The built-in suites.
pub const SUITES: [(&str, &str); 3] = [
    ("tccg", include_str!("../suites/tccg.csv")),
    ("transpose", include_str!("../suites/transpose.csv")),
    ("streams", include_str!("../suites/streams.csv")),
];

/// One operation on dense tensors.
#[derive(Clone, Debug)]
pub struct Case {
    /// Its operation and expression, or its permutation and extents.
    pub name: String,
    /// What it computes.
    pub operation: Operation,
}

fn invalid(text: String) -> Error {
    Error::Invalid(text)
}

/// The items of a list that spaces, commas or semicolons divide.
fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| it.is_whitespace() || ",;".contains(it)).filter(|item| !item.is_empty())
}

fn numbers(text: &str) -> Result<Vec<u64>> {
    items(text).map(|it| it.parse().map_err(|_| invalid(format!("{it:?} is not a whole number")))).collect()
}

/// Reads pairs like `i:64` or `j = 32`.
fn named_extents(text: &str) -> Result<HashMap<Label, u64>> {
    let (text, mut extents) = (text.split([':', '=']).map(str::trim).join("="), HashMap::new());
    for pair in items(&text) {
        let parts =
            pair.split_once('=').and_then(|(letter, extent)| letter.parse::<char>().ok().zip(extent.parse().ok()));
        let (letter, extent) = parts.ok_or_else(|| invalid(format!("{pair:?} is not like i=64")))?;
        if extents.insert(letter.into(), extent).is_some_and(|other| other != extent) {
            return Err(invalid(format!("index '{letter}' has two extents")));
        }
    }
    Ok(extents)
}

impl Case {
    /// `expression` is NumPy's, with the last index fastest, or TCCG's `C-A-B`, with the first. `extents` is like
    /// `i:64 j:32` or `i=64,j=32`. `operation` is empty, or `map` or `reduce` and an operator.
    pub fn new(operation: &str, expression: &str, extents: &str, ty: DataType) -> Result<Self> {
        let (extents, operation) = (named_extents(extents)?, items(operation).join(" ").to_lowercase());
        let reversed = expression.chars().rev().collect::<String>();
        let text = match reversed.split('-').collect_tuple() {
            Some((b, a, c)) if !expression.contains('>') => format!("{a},{b}->{c}"),
            _ => expression.into(),
        };
        let terms = text.split("->").next().unwrap_or_default().split(',');
        let einsum =
            Einsum::parse(&text, &terms.map(|it| it.chars().filter(|it| it.is_alphabetic()).count()).collect_vec())?;
        let tensor = |labels: &Vec<Label>| {
            let known =
                |label| extents.get(label).copied().ok_or_else(|| invalid(format!("index {label} has no extent")));
            let sizes: Vec<_> = labels.iter().rev().map(known).try_collect()?;
            Ok(Tensor::packed(ty, &sizes).labelled(labels.iter().rev().copied()))
        };
        let inputs: Vec<_> = einsum.inputs.iter().map(tensor).collect::<Result<_>>()?;
        let kind = match operation.split_once(' ').map(|(kind, op)| (kind, op.parse::<Binary>())) {
            Some(("map", Ok(op))) => Kind::Elementwise([op; 2]),
            Some(("reduce", Ok(op))) => Kind::Reduction(op),
            _ if !operation.is_empty() => {
                return Err(invalid(format!("{operation:?} is not like `map add` or `reduce max`")));
            }
            _ if inputs.len() == 1 => Kind::Reduction(Binary::Add),
            _ => Kind::Contraction,
        };
        let name = format!("{operation} {expression}").trim_start().into();
        let operation = Operation { kind, inputs, addend: None, output: tensor(&einsum.output)? };
        operation.validate().map(|()| Self { name, operation })
    }

    fn permutation(order: &str, extents: &str, ty: DataType) -> Result<Self> {
        let (order, extents) = (numbers(order)?, numbers(extents)?);
        if !order.iter().copied().sorted().eq(0..extents.len() as u64) {
            return Err(invalid(format!("{order:?} is not a permutation of {} dimensions", extents.len())));
        }
        let output = Tensor::packed(ty, &order.iter().map(|&from| extents[from as usize]).collect_vec());
        let output = output.labelled(order.iter().map(|&from| Label(from as i32)));
        let (kind, inputs) = (Kind::Elementwise([Binary::Add; 2]), vec![Tensor::packed(ty, &extents)]);
        let operation = Operation { kind, inputs, addend: None, output };
        operation
            .validate()
            .map(|()| Self { name: format!("{} of {}", order.iter().join(" "), extents.iter().join("x")), operation })
    }

    /// Real operations in a contraction of two tensors; 0 for anything else.
    pub fn flops(&self) -> f64 {
        let Operation { kind, inputs, output, .. } = &self.operation;
        let steps: f64 = self.operation.extents().unwrap_or_default().values().map(|&extent| extent as f64).product();
        let per_step = if output.ty.is_complex() { 8.0 } else { 2.0 };
        if (*kind, inputs.len()) == (Kind::Contraction, 2) { per_step * steps } else { 0.0 }
    }

    /// The least traffic: each tensor moved once.
    pub fn bytes(&self) -> f64 {
        self.operation.tensors().map(|(_, tensor)| tensor.volume() as f64 * f64::from(tensor.ty.bytes())).sum()
    }
}

/// A suite's table has one column of each of these.
const COLUMNS: [&[&str]; 2] = [&["extents"], &["expression", "permutation"]];

/// Whether a table is one of tensor operations.
pub fn is_suite(table: &[u8]) -> bool {
    // Only a missing header has no line.
    !for_each_row(table, &[&COLUMNS.concat()], |_| Ok(())).is_err_and(|error| error.line.is_none())
}

/// The cases of a table with the columns `extents`, and `expression` or `permutation`.
pub fn load_suite(table: &[u8], ty: DataType) -> Result<Vec<Case>> {
    let mut cases = vec![];
    let read = for_each_row(table, &COLUMNS, |fields| {
        let field = |name| fields.find(&[name]).map(|(_, value)| value);
        let [operation, extents] = ["operation", "extents"].map(|name| field(name).unwrap_or_default());
        let case = match (field("expression"), field("permutation")) {
            _ if extents.is_empty() => Err(invalid("the row has no extents".into())),
            (Some(expression), None) => Case::new(operation, expression, extents, ty),
            (None, Some(order)) => Case::permutation(order, extents, ty),
            _ => Err(invalid("a row needs either an expression or a permutation".into())),
        };
        case.map(|case| cases.push(case)).map_err(tensile_config::Error::new)
    });
    read.map(|()| cases).map_err(|error| invalid(error.to_string()))
}
