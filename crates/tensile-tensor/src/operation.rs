//! What is to be computed, and whether that makes sense.

use std::{collections::BTreeMap, fmt, ops::Range};

use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};
use tensile_core::DataType;

use crate::{Binary, Padding, Result, Unary, error::ensure};

/// The name of an index: any number, which is shown as a letter if it is the code of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Label(pub i32);

impl From<char> for Label {
    fn from(letter: char) -> Self {
        Self(letter as i32)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match char::from_u32(self.0 as u32).filter(|letter| letter.is_alphabetic()) {
            Some(letter) => write!(f, "'{letter}'"),
            None => write!(f, "{}", self.0),
        }
    }
}

/// A tensor as an operation sees it, without its address.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tensor {
    /// Its elements.
    pub ty: DataType,
    /// The index of each dimension. An index that an input repeats takes its diagonal.
    pub labels: Vec<Label>,
    /// The length of each.
    pub extents: Vec<u64>,
    /// Elements per step along each, which may be negative, or zero in an input.
    pub strides: Vec<i64>,
    /// Bytes that its address will be a multiple of. 16 allows the widest accesses.
    pub alignment: u32,
    /// Applied to each element: of an input first, and of the output last.
    pub op: Unary,
    /// Where an input is zero, after that. It takes workspace.
    pub padding: Vec<Padding>,
}

impl Tensor {
    /// The most dimensions.
    pub const MOST_DIMENSIONS: usize = 32;

    /// A dense tensor whose first dimension is the fastest, and whose indices are 0, 1, 2, ...
    pub fn packed(ty: DataType, extents: &[u64]) -> Self {
        let strides = extents.iter().scan(1_i64, |stride, &extent| {
            Some(std::mem::replace(stride, stride.saturating_mul(extent.max(1).try_into().unwrap_or(i64::MAX))))
        });
        let labels = (0..).map(Label).take(extents.len()).collect();
        Self {
            ty,
            labels,
            extents: extents.into(),
            strides: strides.collect(),
            alignment: 16,
            op: Unary::Identity,
            padding: vec![],
        }
    }

    /// The same with other indices.
    pub fn labelled(self, labels: impl IntoIterator<Item = impl Into<Label>>) -> Self {
        Self { labels: labels.into_iter().map(Into::into).collect(), ..self }
    }

    /// Its index, extent and stride in each dimension.
    pub fn dimensions(&self) -> impl Iterator<Item = (Label, u64, i64)> {
        izip!(&self.labels, &self.extents, &self.strides).map(|(&label, &extent, &stride)| (label, extent, stride))
    }

    /// Elements per step of an index: 0 if the tensor lacks it or it cannot step.
    pub fn stride(&self, label: Label) -> i64 {
        self.dimensions().filter(|&(own, extent, _)| own == label && extent > 1).map(|(.., stride)| stride).sum()
    }

    /// The number of its elements.
    pub fn volume(&self) -> u64 {
        self.extents.iter().fold(1, |volume, &extent| volume.saturating_mul(extent))
    }

    /// Bytes from its address to its first byte and to past its last.
    pub fn span(&self) -> Range<i64> {
        if self.volume() == 0 {
            return 0..0;
        }
        if !self.padding.is_empty() {
            let (source, shift) = self.unpadded().source;
            return source.span().start + shift..source.span().end + shift;
        }
        let size = i64::from(self.ty.bytes());
        self.dimensions().fold(0..size, |span, (_, extent, stride)| {
            let reach = stride.saturating_mul((extent - 1).try_into().unwrap_or(i64::MAX)).saturating_mul(size);
            span.start.saturating_add(reach.min(0))..span.end.saturating_add(reach.max(0))
        })
    }

    /// Checks what does not depend on an operation. `name` is what errors call the tensor.
    pub fn validate(&self, name: impl fmt::Display) -> Result<()> {
        use DataType::*;
        let Self { ty, alignment, op, .. } = *self;
        let [labels, rank, strides] = [self.labels.len(), self.extents.len(), self.strides.len()];
        ensure!(rank <= Self::MOST_DIMENSIONS, "{name} has {rank} dimensions; the limit is {}", Self::MOST_DIMENSIONS);
        ensure!(labels == rank, "{name} has {rank} dimensions but {labels} indices");
        ensure!(strides == rank, "{name} has {rank} dimensions but {strides} strides");
        let known = matches!(ty, F16 | Bf16 | F32 | F64 | C32 | C64);
        ensure!(known, Unsupported: "{name} is {ty}, but tensors are f16, bf16, f32, f64, c32 or c64");
        ensure!(op.takes_complex() || !ty.is_complex(), Unsupported: "{name} is complex, which {op} does not take");
        ensure!(
            alignment.is_power_of_two() && alignment >= ty.bytes(),
            "the alignment of {name} is {alignment}, but must be a power of two and at least an element's {} bytes",
            ty.bytes()
        );
        let padded = self.padding.iter().flat_map(|padding| padding.labels).collect_vec();
        let distinct = padded.iter().all_unique() && self.labels.iter().all_unique();
        let own = padded.iter().all(|label| distinct && self.labels.contains(label));
        ensure!(own, "the padding of {name} must name distinct indices of its own");
        let span = Self { padding: vec![], ..self.clone() }.span();
        ensure!(span.start > -(1 << 56) && span.end < 1 << 56, "{name} does not fit in the address space");
        Ok(())
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ty, labels, extents, strides, op, padding, .. } = self;
        write!(f, "{ty} modes=[{}] extents={extents:?} strides={strides:?}", labels.iter().format(", "))?;
        for Padding { labels: [x, y], inside } in padding {
            write!(f, " padding=[{x}, {y}]:{inside:?}")?;
        }
        if *op == Unary::Identity { Ok(()) } else { write!(f, " op={op}") }
    }
}

/// How the inputs make the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// alpha · (the product of two or three inputs, summed over the indices that the output lacks) + beta · addend.
    Contraction,
    /// (alpha · first ∘ beta · second) ∘ gamma · third, for one to three inputs and with these two operators. An input
    /// is repeated along the indices that it lacks. With one input this is a permutation.
    Elementwise([Binary; 2]),
    /// alpha · (one input, reduced over the indices that the output lacks) + beta · addend.
    Reduction(Binary),
}

/// Which of an operation's tensors one is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Counted from 0.
    Input(usize),
    /// The tensor that is added.
    Addend,
    /// The result.
    Output,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(index) => write!(f, "input {index}"),
            Self::Addend => f.write_str("the addend"),
            Self::Output => f.write_str("the output"),
        }
    }
}

/// One computation on tensors of fixed shapes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Operation {
    /// Its formula.
    pub kind: Kind,
    /// What it reads.
    pub inputs: Vec<Tensor>,
    /// What a contraction or reduction adds, in any layout. It is repeated along the indices that it lacks.
    pub addend: Option<Tensor>,
    /// What it writes.
    pub output: Tensor,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.tensors().map(|(role, tensor)| format!("{role}: {tensor}")).format("; "))
    }
}

impl Operation {
    /// All its tensors, the output last.
    pub fn tensors(&self) -> impl Iterator<Item = (Role, &Tensor)> {
        let inputs = self.inputs.iter().enumerate().map(|(index, input)| (Role::Input(index), input));
        inputs.chain(self.addend.iter().map(|addend| (Role::Addend, addend))).chain([(Role::Output, &self.output)])
    }

    /// The extent of each index. A dimension of length 1 in an input or the addend gives way to any other.
    pub fn extents(&self) -> Result<BTreeMap<Label, u64>> {
        let mut found = BTreeMap::new();
        for (role, tensor) in self.tensors() {
            for (label, extent, _) in tensor.dimensions() {
                let (known, source) = found.entry(label).or_insert((extent, role));
                if *known == 1 && (*source != role || extent == 1) {
                    (*known, *source) = (extent, role);
                }
                let repeats = extent == 1 && role != Role::Output && *source != role;
                ensure!(
                    extent == *known || repeats,
                    "index {label} has extent {known} in {source} but {extent} in {role}"
                );
            }
        }
        Ok(found.into_iter().map(|(label, (extent, _))| (label, extent)).collect())
    }

    /// Which of alpha, beta and gamma scales a tensor, which is not read when that is zero.
    pub fn scalar_of(&self, role: Role) -> Option<usize> {
        match (role, self.kind) {
            (Role::Input(index), Kind::Elementwise(_)) => Some(index),
            (Role::Input(_), _) => Some(0),
            (Role::Addend, _) => Some(1),
            (Role::Output, _) => None,
        }
    }

    /// Checks that it makes sense.
    pub fn validate(&self) -> Result<()> {
        let (name, counts, ops) = match self.kind {
            Kind::Contraction => ("a contraction", 2..=3, vec![]),
            Kind::Elementwise(ops) => ("an element-wise operation", 1..=3, ops.into()),
            Kind::Reduction(op) => ("a reduction", 1..=1, vec![op]),
        };
        let (count, output) = (self.inputs.len(), &self.output);
        let allowed = counts.clone().join(" or ");
        ensure!(counts.contains(&count), "{name} takes {allowed} inputs, not {count}");
        let maps = matches!(self.kind, Kind::Elementwise(_));
        ensure!(!maps || self.addend.is_none(), "{name} has no addend");
        self.tensors().try_for_each(|(role, tensor)| tensor.validate(role))?;
        let extents = self.extents()?;
        let steps = extents.values().try_fold(1_u64, |steps, &extent| steps.checked_mul(extent.max(1)));
        ensure!(steps.is_some_and(|steps| steps < 1 << 62), "the extents multiply to more than 2^62");

        for (role, tensor) in self.tensors() {
            let (ty, first) = (tensor.ty, self.inputs[0].ty);
            ensure!(tensor.padding.is_empty() || matches!(role, Role::Input(_)), "{role} cannot be padded");
            let agrees = match role {
                _ if self.kind != Kind::Contraction => ty.is_complex() == first.is_complex(),
                Role::Input(_) => ty == first,
                Role::Addend | Role::Output => ty == first || (ty, first.bytes()) == (DataType::F32, 2),
            };
            ensure!(agrees, Unsupported: "{role} is {ty}, which {name} does not mix with input 0's {first}");
            for (label, extent, _) in tensor.dimensions().filter(|_| maps || role == Role::Addend) {
                ensure!(extent == 1 || output.labels.contains(&label), "index {label} of {role} is not in the output");
            }
        }
        for op in ops.into_iter().take(if maps { count - 1 } else { 1 }) {
            ensure!(op.takes_complex() || !output.ty.is_complex(), Unsupported: "{op} does not take complex numbers");
        }
        self.validate_output()
    }

    /// Each step must clear all the faster ones, so that no two elements of the output share memory.
    fn validate_output(&self) -> Result<()> {
        if let Some(label) = self.output.labels.iter().duplicates().next() {
            ensure!(false, "index {label} occurs twice in the output");
        }
        let moving = self.output.dimensions().filter(|&(_, extent, _)| extent > 1 && self.output.volume() > 0);
        let mut reach = 0;
        for (label, extent, stride) in moving.sorted_by_key(|(.., stride)| stride.unsigned_abs()) {
            let step = stride.unsigned_abs();
            ensure!(
                step > reach,
                "the output overlaps itself: index {label} has stride {stride}, and needs {}",
                reach + 1
            );
            reach += step * (extent - 1);
        }
        Ok(())
    }
}
