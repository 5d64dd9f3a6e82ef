//! From labelled tensors to nests of loops, and from an operation to the recipes that can compute it.

use std::collections::BTreeMap;

use itertools::Itertools;
use tensile_codegen::tensor::{Element, Formula, Mode, Nest};
use tensile_core::Operand;

use crate::{
    Arguments, Binary, Error, Kind, Label, Operation, Result, Role, Tensor,
    padding::Unpadded,
    program::{Factor, Location},
    recipe::{Kitchen, Recipe, Task},
};

/// A tensor in its place.
type Placed<'t> = (&'t Tensor, Location);

/// An extent as factors that each fit a mode.
fn factors(label: Label, extent: u64) -> Result<Vec<u64>> {
    let least = extent.div_ceil(Mode::LONGEST.into());
    let outer = (least..least + (1 << 16)).find(|&outer| extent.is_multiple_of(outer) && outer <= Mode::LONGEST.into());
    let too_long = || Error::Unsupported(format!("index {label} has extent {extent}: over 2^31, with no small factor"));
    outer.map(|outer| vec![extent / outer, outer]).ok_or_else(too_long)
}

/// The task for tensors that are given by [`Operand`].
fn task(extents: &BTreeMap<Label, u64>, tensors: [Option<Placed<'_>>; 4], factors_of: [Factor; 3]) -> Result<Task> {
    let used = |label| tensors.iter().flatten().any(|(tensor, _)| tensor.labels.contains(label));
    let mut modes = vec![];
    for (&label, &extent) in extents.iter().filter(|&(label, &extent)| extent > 1 && used(label)) {
        let mut strides = tensors.map(|placed| placed.map_or(0, |(tensor, _)| tensor.stride(label)));
        for extent in factors(label, extent)? {
            modes.push(Mode { extent: extent as u32, strides });
            strides = strides.map(|stride| stride * extent as i64);
        }
    }
    let element =
        |(tensor, _): Placed<'_>| Element { ty: tensor.ty, alignment: tensor.alignment.min(16), op: tensor.op };
    let nest = Nest { modes, tensors: tensors.map(|placed| placed.map(element)) };
    let places = tensors.map(|placed| placed.map_or(Location::Nowhere, |(_, place)| place));
    Ok(Task { nest, places, factors: factors_of, scratch: 0 }.simplified())
}

/// The recipes for a valid operation, the likeliest to be fastest first.
pub fn recipes(kitchen: &Kitchen<'_>, operation: &Operation) -> Result<Vec<Recipe>> {
    let (mut plain, mut before, mut scratch) = (operation.clone(), vec![Recipe::default()], 0);
    let mut places = [0, 1, 2].map(|index| Location::Tensor(Role::Input(index), 0));
    for (index, input) in
        operation.inputs.iter().enumerate().filter(|(_, it)| !it.padding.is_empty() && it.volume() > 0)
    {
        let (Unpadded { whole, source, target, view }, start) = (input.unpadded(), scratch);
        whole.validate(format_args!("the padded copy of input {index}"))?;
        scratch += (whole.span().end as u64).next_multiple_of(Arguments::WORKSPACE_ALIGNMENT);
        let in_copy = |shift: i64| Location::Workspace(start + shift as u64);
        let mut sweep = |from, to: Placed<'_>| {
            let extents = to.0.dimensions().map(|(label, extent, _)| (label, extent)).collect();
            let task = Task { scratch, ..task(&extents, [from, None, None, Some(to)], [Factor::One; 3])? };
            before = before
                .iter()
                .zip(kitchen.sweeps(&task, Formula::Map([Binary::Add; 2])))
                .map(|(done, next)| done.clone().then(&next))
                .collect();
            Ok::<_, Error>(())
        };
        sweep(None, (&whole, in_copy(0)))?;
        if source.0.volume() > 0 {
            let from = (&source.0, Location::Tensor(Role::Input(index), source.1));
            sweep(Some(from), (&target.0, in_copy(target.1)))?;
        }
        (plain.inputs[index], places[index]) = (view.0, in_copy(view.1));
    }
    let mains = plain_recipes(kitchen, &plain, places, scratch)?;
    Ok(before.iter().cartesian_product(&mains).map(|(before, main)| before.clone().then(main)).collect())
}

/// The recipe that is left of a contraction or reduction when alpha is zero: it scales the addend, and reads no input.
pub fn unweighted(kitchen: &Kitchen<'_>, operation: &Operation) -> Result<Option<Recipe>> {
    let Operation { kind, addend, output, .. } = operation;
    if matches!(kind, Kind::Elementwise(_)) || output.volume() == 0 {
        return Ok(None);
    }
    let addend = addend.as_ref().map(|addend| (addend, Location::Tensor(Role::Addend, 0)));
    let tensors = [None, None, addend, Some((output, Location::Tensor(Role::Output, 0)))];
    let task = task(&operation.extents()?, tensors, [Factor::Zero, Factor::Zero, Factor::Given(1)])?;
    let recipe = kitchen.sweeps(&task, Formula::Map([Binary::Add; 2])).into_iter().next();
    recipe.map(Some).ok_or_else(Error::too_large)
}

/// [`recipes`] for inputs that have no padding and lie at `places`, with `scratch` bytes of the workspace in use.
fn plain_recipes(
    kitchen: &Kitchen<'_>,
    operation: &Operation,
    places: [Location; 3],
    scratch: u64,
) -> Result<Vec<Recipe>> {
    let (extents, placed) = (operation.extents()?, |role: Role, tensor| (tensor, Location::Tensor(role, 0)));
    let input = |index: usize| operation.inputs.get(index).map(|input| (input, places[index]));
    let addend = operation.addend.as_ref().map(|addend| placed(Role::Addend, addend));
    let output = Some(placed(Role::Output, &operation.output));
    let (given, sums) = ([0, 1, 2].map(Factor::Given), [Factor::Given(0), Factor::One, Factor::Given(1)]);
    let reduction = if let Kind::Reduction(op) = operation.kind { op } else { Binary::Add };
    let whole = |tensors, factors| task(&extents, tensors, factors).map(|task| Task { scratch, ..task });
    let has_terms = !extents.values().contains(&0);
    Ok(match (operation.kind, operation.inputs.len()) {
        _ if operation.output.volume() == 0 => vec![Recipe::default()],
        (Kind::Elementwise(ops), _) => {
            kitchen.sweeps(&whole([input(0), input(1), input(2), output], given)?, Formula::Map(ops))
        }
        _ if !has_terms => kitchen.sweeps(&whole([None, None, addend, output], sums)?, Formula::Reduce(reduction)),
        (Kind::Reduction(_), _) => kitchen.reductions(&whole([input(0), None, addend, output], sums)?, reduction),
        (Kind::Contraction, 2) => kitchen.contractions(&whole([input(0), input(1), addend, output], sums)?),
        (Kind::Contraction, _) => {
            let mut recipes = vec![];
            for [left, right, last] in [[0, 1, 2], [0, 2, 1], [1, 2, 0]] {
                let between = intermediate(operation, &extents, [left, right], last);
                if between.validate("").is_err() {
                    continue;
                }
                let (held, scratch) =
                    (Some((&between, Location::Workspace(scratch))), scratch + between.span().end as u64);
                let first = task(&extents, [input(left), input(right), None, held], [Factor::One; 3])?;
                let second = task(&extents, [held, input(last), addend, output], sums)?;
                let [first, second] = [first, second].map(|task| kitchen.contractions(&Task { scratch, ..task }));
                recipes
                    .extend(first.iter().zip(second.iter().cycle()).map(|(first, second)| first.clone().then(second)));
            }
            kitchen.best(recipes)
        }
    })
}

/// The product of two of three inputs: a dense tensor with the indices that are still needed, in their order.
fn intermediate(operation: &Operation, extents: &BTreeMap<Label, u64>, pair: [usize; 2], last: usize) -> Tensor {
    let needed =
        |label: &Label| operation.inputs[last].labels.contains(label) || operation.output.labels.contains(label);
    let larger_first = pair.map(|index| &operation.inputs[index]).into_iter().sorted_by_key(|it| !it.volume());
    let dimensions =
        larger_first.flat_map(|input| input.dimensions().sorted_by_key(|(.., stride)| stride.unsigned_abs()));
    let labels = dimensions.map(|(label, ..)| label).filter(needed).unique().collect_vec();
    Tensor::packed(operation.inputs[0].ty, &labels.iter().map(|label| extents[label]).collect_vec()).labelled(labels)
}

impl Task {
    /// The task with modes merged wherever one continues another in every tensor, and in one order whatever the labels.
    pub fn simplified(mut self) -> Self {
        let modes = &mut self.nest.modes;
        modes.retain(|mode| mode.extent > 1);
        let continues = |inner: &Mode, outer: &Mode| {
            inner.strides.map(|stride| stride * i64::from(inner.extent)) == outer.strides
                && inner.extent.checked_mul(outer.extent).is_some_and(|extent| extent <= Mode::LONGEST / 2)
        };
        while let Some((inner, outer)) = (0..modes.len())
            .cartesian_product(0..modes.len())
            .find(|&(inner, outer)| inner != outer && continues(&modes[inner], &modes[outer]))
        {
            modes[inner].extent *= modes[outer].extent;
            modes.remove(outer);
        }
        modes.sort_by_key(|mode| (mode.is_summed(), mode.strides[Operand::D].abs(), mode.strides));
        self
    }
}
