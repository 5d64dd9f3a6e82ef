//! `ProblemSizes`: exact sizes as lists or maps, and ranges.
//!
//! A size lists the extents in AMD's order (m, n, the batch count if there is one, k). For a GEMM, the leading
//! dimensions of D, C, A and B may follow.

use itertools::Itertools;
use tensile_core::{Operand, Problem, ProblemType};

use super::{Case, Contraction, Globals};
use crate::Result;
use crate::problem_type::{self, Description};
use crate::yaml::{self, Node};

/// The most sizes in one config, log or table.
pub const MAX_SIZES: usize = 250_000;

const LEADING: [Operand; 4] = [Operand::D, Operand::C, Operand::A, Operand::B];
const STRIDES: [&str; 4] = ["stridesA", "stridesB", "stridesC", "stridesD"];
const FIELDS: [&str; 6] = ["sizes", "count", "padStartA", "padEndA", "padStartB", "padEndB"];

/// What a problem type says about its sizes.
pub(super) struct Shape {
    pub description: Description,
    pub problem: Result<ProblemType>,
    /// The number of extents.
    extents: usize,
}

/// One dimension of a range.
enum Axis {
    Values(Vec<u64>),
    /// Takes the value of another dimension.
    Mirror(usize),
}

impl Shape {
    pub fn batched(problem: ProblemType) -> Self {
        Self { description: problem.into(), problem: Ok(problem), extents: 4 }
    }

    pub fn read(ty: &Node) -> Result<Self> {
        let description = problem_type::read(ty)?;
        let problem = description.gemm().map_err(|cause| ty.error(cause));
        let extents = description.index_count();
        Ok(Self { description, problem, extents })
    }

    /// Expands `list`, or AMD's default sizes, and takes their number from `room`.
    pub fn cases(
        &self,
        list: Option<&Node>,
        globals: &Globals,
        room: &mut usize,
    ) -> Result<(Vec<Case>, Vec<Contraction>)> {
        let Some(list) = list else {
            let batch = if self.extents == 4 { ", [1]" } else { "" };
            return self.cases(Some(&yaml::parse(format!("[Range: [[64, 64, 64, 512], 0{batch}]]"))?), globals, room);
        };
        let (mut cases, mut contractions) = (Vec::new(), Vec::new());
        for item in list.list_or_null()? {
            for entry in item.entries()? {
                let sizes = match entry.key() {
                    "Range" | "Exact" if self.description.convolution.as_ref().is_some_and(|it| it.is_grouped()) => {
                        return Err(entry.error("this has no index for the GroupCount; give a Conv size"));
                    }
                    "Range" => self.range(entry, *room)?,
                    "Exact" => vec![self.exact(entry)?],
                    // MinStride only sizes the buffers of AMD's client.
                    "MinStride" => continue,
                    "Conv" => {
                        let Description { ty, convolution, .. } = &self.description;
                        let convolution = convolution.as_ref().ok_or_else(|| entry.error("this is no convolution"))?;
                        *room = room.checked_sub(1).ok_or_else(|| too_many(entry))?;
                        contractions.push(Contraction::of_convolution(*ty, convolution, entry)?);
                        continue;
                    }
                    _ => return Err(entry.unknown_key(["Range", "Exact", "Conv", "MinStride"])),
                };
                *room = room.checked_sub(sizes.len()).ok_or_else(|| too_many(entry))?;
                for size in sizes {
                    match self.problem {
                        Ok(ty) => cases.push(self.case(ty, &size, entry, globals)?),
                        Err(_) => contractions.push(Contraction::new(&self.description, &size, entry)?),
                    }
                }
            }
        }
        Ok((cases, contractions))
    }

    fn exact(&self, entry: &Node) -> Result<Vec<u64>> {
        let list = match entry.entries() {
            Err(_) => entry,
            Ok(fields) => {
                let known = || FIELDS.into_iter().chain(STRIDES);
                if let Some(unknown) = fields.iter().find(|field| !known().contains(&field.key())) {
                    return Err(unknown.unknown_key(known()));
                }
                entry.require("sizes")?
            }
        };
        let numbers = list.list()?;
        let extents = self.extents;
        if ![extents, extents + LEADING.len()].contains(&numbers.len()) {
            return Err(list.expected(format!("{extents} sizes, or {extents} and 4 leading dimensions")));
        }
        let number = |(index, number): (usize, &Node)| match number.int::<i64>()? {
            -1 if index >= extents => Ok(0),
            _ => extent(number),
        };
        numbers.iter().enumerate().map(number).collect()
    }

    fn range(&self, entry: &Node, room: usize) -> Result<Vec<Vec<u64>>> {
        let written = entry.list()?;
        let extents = self.extents;
        let (mut axes, mut count) = (Vec::new(), 1);
        for item in written.iter().take(extents + LEADING.len()) {
            let axis = Axis::read(item, written, room / count)?;
            if let Axis::Values(values) = &axis {
                count *= values.len();
            }
            axes.push(axis);
        }
        if axes.is_empty() {
            return Err(entry.expected("a list with an item for each dimension"));
        }
        axes.extend((axes.len()..extents).map(|_| Axis::Mirror(0)));
        let size = |mut index: usize| {
            let mut size = Vec::with_capacity(axes.len());
            for axis in &axes {
                size.push(match axis {
                    Axis::Values(values) => values[index % values.len()],
                    Axis::Mirror(_) => 0,
                });
                index /= if let Axis::Values(values) = axis { values.len() } else { 1 };
            }
            for (dimension, axis) in axes.iter().enumerate() {
                if let &Axis::Mirror(source) = axis {
                    size[dimension] = size.get(source).copied().unwrap_or_default();
                }
            }
            size
        };
        Ok((0..count).map(size).collect())
    }

    fn case(&self, ty: ProblemType, size: &[u64], entry: &Node, globals: &Globals) -> Result<Case> {
        let (extents, leading) = size.split_at(self.extents);
        let mut problem = match *extents {
            [m, n, k] => Problem::packed(ty, m, n, k, 1),
            [m, n, batch, k] => Problem::packed(ty, m, n, k, batch),
            _ => return Err(entry.expected("the 3 or 4 sizes of a GEMM")),
        };
        for (operand, &ld) in LEADING.into_iter().zip(leading) {
            problem.set_leading_dimension(operand, ld.max(problem.tensors[operand].strides[1]));
        }
        for (operand, key) in Operand::ALL.into_iter().zip(STRIDES) {
            let listed = entry.get(key).map_or(Ok(vec![]), Node::ints::<i64>)?;
            let fixed = |place: usize| self.description.inputs.get(operand as usize)?.constant_stride(place);
            let given = |place: usize| u64::try_from(fixed(place).or(listed.get(place).copied())?).ok();
            if (0..3).all(|place| given(place).is_none()) {
                continue;
            }
            let [rows, columns] = problem.stored_shape(operand);
            let element = given(0).unwrap_or(1);
            let column = given(1).unwrap_or(problem.tensors[operand].strides[1].max(element.saturating_mul(rows)));
            problem.tensors[operand].strides = [element, column, given(2).unwrap_or(column.saturating_mul(columns))];
        }
        if globals.c_is_d && problem.tensors[Operand::C].strides != problem.tensors[Operand::D].strides {
            return Err(entry.error("with CEqualD, C and D must have the same strides"));
        }
        globals.dress(&mut problem);
        Ok(Case { problem, calls: entry.get("count").map_or(Ok(1), Node::int::<i64>)?.max(1) as u64 })
    }
}

impl Axis {
    fn read(item: &Node, dimensions: &[Node], room: usize) -> Result<Self> {
        let Ok(numbers) = item.list() else {
            let source = item.int::<usize>()?;
            let exists = dimensions.get(source).is_some_and(|other| !std::ptr::eq(other, item));
            return if exists {
                Ok(Self::Mirror(source))
            } else {
                Err(item.expected("the index of another dimension"))
            };
        };
        let [first, step, growth, last] = match numbers.iter().map(extent).collect::<Result<Vec<_>>>()?[..] {
            [only] => [only, 1, 0, only],
            [first, last] => [first, first, 0, last],
            [first, step, last] => [first, step, 0, last],
            [first, step, growth, last] => [first, step, growth, last],
            _ => return Err(item.expected("[size], [min, max], [min, step, max] or [min, step, step increase, max]")),
        };
        if step == 0 && growth == 0 {
            return Err(item.error("a range with a step of 0 never ends"));
        }
        // The first value counts even when it lies past the last, as in AMD's tool.
        let next =
            |&(value, step): &(u64, u64)| Some((value + step, step + growth)).filter(|&(value, _)| value <= last);
        let values =
            std::iter::successors(Some((first, step)), next).map(|(value, _)| value).take(room + 1).collect_vec();
        if values.len() > room { Err(too_many(item)) } else { Ok(Self::Values(values)) }
    }
}

/// Kernels take each size as 32 bits.
fn extent(number: &Node) -> Result<u64> {
    number.int::<u32>().map(u64::from)
}

fn too_many(place: &Node) -> crate::Error {
    place.error(format!("the file has more than the limit of {MAX_SIZES} sizes"))
}
