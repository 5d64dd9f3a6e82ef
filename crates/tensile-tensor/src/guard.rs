//! The arguments of one run, and the checks that they pass before anything is launched.

use std::ops::Range;

use tensile_core::Scalar;

use crate::{Error, Kind, Operation, Result, Role, error::ensure};

/// Device addresses and scalars.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Arguments {
    /// Each input's first element.
    pub inputs: [u64; 3],
    /// The addend's.
    pub addend: u64,
    /// The output's.
    pub output: u64,
    /// alpha, beta and gamma. A tensor whose scalar is zero is not read, and its address may be null.
    pub scalars: [Scalar; 3],
    /// Memory that the plan may overwrite, aligned to [`Self::WORKSPACE_ALIGNMENT`].
    pub workspace: u64,
    /// Its size.
    pub workspace_bytes: u64,
}

impl Arguments {
    /// What the workspace's address must be a multiple of.
    pub const WORKSPACE_ALIGNMENT: u64 = 256;

    /// Arguments with every scalar 1, and no addend or workspace.
    pub fn new(inputs: &[u64], output: u64) -> Self {
        let inputs = std::array::from_fn(|index| inputs.get(index).copied().unwrap_or_default());
        Self { inputs, output, scalars: [1.0.into(); 3], ..Self::default() }
    }

    /// A tensor's address.
    pub fn address(&self, role: Role) -> u64 {
        match role {
            Role::Input(index) => self.inputs[index],
            Role::Addend => self.addend,
            Role::Output => self.output,
        }
    }

    /// The same, to be set.
    pub fn address_mut(&mut self, role: Role) -> &mut u64 {
        match role {
            Role::Input(index) => &mut self.inputs[index],
            Role::Addend => &mut self.addend,
            Role::Output => &mut self.output,
        }
    }
}

/// What is checked of one tensor.
struct Rule {
    role: Role,
    span: Range<i64>,
    alignment: u64,
    scalar: Option<usize>,
    /// Whether it may be the output, because each of its elements is read only by the thread that then writes it.
    in_place: bool,
}

/// The checks, worked out once for a plan.
pub struct Guard {
    /// The output's comes last.
    rules: Vec<Rule>,
    real: bool,
}

impl Guard {
    pub fn new(operation: &Operation) -> Self {
        let output = &operation.output;
        let rules = operation.tensors().filter(|(_, tensor)| tensor.volume() > 0).map(|(role, tensor)| {
            let alike = output.labels.iter().all(|&label| tensor.stride(label) == output.stride(label));
            let scalar = operation.scalar_of(role);
            let is_summed = matches!(role, Role::Input(_)) && !matches!(operation.kind, Kind::Elementwise(_));
            let in_place =
                role == Role::Output || (!is_summed && alike && tensor.ty == output.ty && tensor.padding.is_empty());
            Rule { role, span: tensor.span(), alignment: tensor.alignment.into(), scalar, in_place }
        });
        Self { rules: if output.volume() > 0 { rules.collect() } else { vec![] }, real: !output.ty.is_complex() }
    }

    pub fn check(&self, arguments: &Arguments, needed: u64) -> Result<()> {
        let Arguments { scalars, workspace, workspace_bytes: given, .. } = *arguments;
        for (name, scalar) in ["alpha", "beta", "gamma"].into_iter().zip(scalars) {
            ensure!(!self.real || scalar.im == 0.0, "{name} is complex, but the tensors are real");
        }
        if given < needed {
            return Err(Error::Workspace { needed, given });
        }
        let usable = workspace != 0 && workspace.is_multiple_of(Arguments::WORKSPACE_ALIGNMENT);
        ensure!(
            usable || needed == 0,
            "the workspace is null or not aligned to {} bytes",
            Arguments::WORKSPACE_ALIGNMENT
        );

        let bytes = |rule: &Rule| {
            let address = arguments.address(rule.role);
            address.saturating_add_signed(rule.span.start)..address.saturating_add_signed(rule.span.end)
        };
        let meet = |x: Range<u64>, y: Range<u64>| x.start.max(y.start) < x.end.min(y.end);
        let Some(output) = self.rules.last() else { return Ok(()) };
        for rule in self.rules.iter().filter(|rule| rule.scalar.is_none_or(|index| scalars[index] != Scalar::default()))
        {
            let (Rule { role, alignment, .. }, address) = (rule, arguments.address(rule.role));
            ensure!(address != 0, "{role} is null");
            ensure!(
                address.is_multiple_of(*alignment),
                "{role} is not aligned to the {alignment} bytes that it promised"
            );
            let is_output = rule.in_place && address == arguments.output;
            ensure!(is_output || !meet(bytes(rule), bytes(output)), "the output overlaps {role}");
            ensure!(!meet(bytes(rule), workspace..workspace.saturating_add(needed)), "the workspace overlaps {role}");
        }
        Ok(())
    }
}
