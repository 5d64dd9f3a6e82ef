//! Problems made for one kernel: the smallest that reach each of its paths, within its solution's predicates.

use tensile_core::{Operand, Problem, ProblemType, Scalar};
use tensile_select::catalogue::{Predicate, Record, ScalarClass};

/// What a split that follows the problem counts as. Its limit would make the reference too dear.
const FILLING_SLICES: u32 = 10;

/// A problem in a kernel's own units.
struct Shape {
    /// Whole tiles along m and n.
    tiles: [u64; 2],
    /// Whether a partial tile follows them.
    ragged: bool,
    /// Turns of the main loop for each slice of k.
    turns: u64,
    /// Whether part of a turn follows them.
    tail: bool,
    batch: u64,
    /// Elements between columns.
    padding: u64,
    beta: f64,
    c_is_d: bool,
}

/// The problems for `record`. Without `thorough` they are two, which cost the emulator as little as they can.
pub fn problems(record: &Record, ty: ProblemType, thorough: bool) -> Vec<Problem> {
    let plain =
        Shape { tiles: [1, 1], ragged: true, turns: 3, tail: true, batch: 1, padding: 0, beta: -3.0, c_is_d: false };
    // Many slices make a long sum dear, so then it goes with the problem that has fewer tiles.
    let turns = if record.mapping.slices > 2 { [1, 3] } else { [3, 1] };
    let mut shapes = vec![
        Shape { turns: turns[0], padding: 3, ..plain },
        Shape { tiles: [0, 0], turns: turns[1], tail: false, batch: 2, beta: 0.0, ..plain },
    ];
    if thorough {
        let band = u64::from(record.mapping.band.unsigned_abs()).min(8);
        shapes.extend([
            Shape { tiles: [2, 2], ragged: false, turns: 10, tail: false, beta: 0.0, ..plain },
            Shape { tiles: [2, band + 1], turns: 0, batch: 2, beta: 1.0, c_is_d: true, ..plain },
            Shape { tiles: [band + 1, 1], turns: 2, padding: 16, beta: 0.0, ..plain },
            Shape { tiles: [0, 0], turns: 0, tail: false, ..plain },
        ]);
    }
    let predicates = record.problem_predicate.conjuncts();
    shapes.iter().map(|shape| shape.problem(record, ty, &predicates)).collect()
}

impl Shape {
    fn problem(&self, record: &Record, ty: ProblemType, predicates: &[&Predicate]) -> Problem {
        let (mapping, limits) = (&record.mapping, Limits::of(predicates));
        // A little over half of a unit, odd where the predicates allow.
        let with_part = |whole: u64, unit: u32, partial: bool| {
            whole * u64::from(unit)
                + if partial { u64::from((unit / 2 + 1) | 1).min((unit - 1).max(1).into()) } else { 0 }
        };
        let [m, n] = [0, 1].map(|side| with_part(self.tiles[side], mapping.macro_tile[side], self.ragged));
        let slices = if record.fills() { FILLING_SLICES } else { mapping.slices };
        let k = with_part(self.turns * u64::from(slices), mapping.depth, self.tail);
        let [m, n, batch, k] = [0, 1, 2, 3].map(|index| limits[index].nearest([m, n, self.batch, k][index]));

        let im = if ty.compute.is_complex() { 0.5 } else { 0.0 };
        let scalar = |re: f64| Scalar { re, im: if re.abs() > 1.0 { im } else { 0.0 } };
        let beta = scalar(if ty.use_beta { self.beta } else { 0.0 });
        let mut problem =
            Problem { alpha: scalar(2.0), beta, c_is_d: self.c_is_d, ..Problem::packed(ty, m, n, k, batch) };
        for (operand, times) in Operand::ALL.into_iter().zip(1..) {
            let spread = if operand < Operand::C { ty.initial_strides_ab } else { ty.initial_strides_cd };
            let fixed = |index| predicates.iter().find_map(|predicate| fixed_stride(predicate, operand, index));
            let [rows, columns] = problem.stored_shape(operand);
            let first = fixed(0).unwrap_or(if spread { 2 } else { 1 });
            // Each tensor is padded differently, so that a kernel which mixes up their strides is wrong.
            let ld = fixed(1).unwrap_or(rows.saturating_mul(first).saturating_add(self.padding * times).max(1));
            problem.tensors[operand].strides = [first, ld, fixed(2).unwrap_or(ld.saturating_mul(columns))];
        }
        predicates.iter().for_each(|predicate| obey(predicate, &mut problem));
        if problem.c_is_d {
            problem.tensors[Operand::C] = problem.tensors[Operand::D];
        }
        problem
    }
}

fn fixed_stride(predicate: &Predicate, operand: Operand, which: u8) -> Option<u64> {
    match (predicate, operand) {
        (Predicate::StrideAEqual { index, value }, Operand::A)
        | (Predicate::StrideBEqual { index, value }, Operand::B)
        | (Predicate::StrideCEqual { index, value }, Operand::C)
        | (Predicate::StrideDEqual { index, value }, Operand::D) => (*index == which).then_some(*value),
        _ => None,
    }
}

/// Applies a predicate on the scalars, or on how C and D relate.
fn obey(predicate: &Predicate, problem: &mut Problem) {
    let of_class = |class, any| match class {
        ScalarClass::One => 1.0.into(),
        ScalarClass::MinusOne => (-1.0).into(),
        ScalarClass::Any => any,
    };
    match *predicate {
        Predicate::AlphaValue { value } => problem.alpha = of_class(value, problem.alpha),
        Predicate::BetaValue { value } => problem.beta = of_class(value, problem.beta),
        Predicate::BetaZero => problem.beta = 0.0.into(),
        Predicate::BetaOne => problem.beta = 1.0.into(),
        Predicate::CEqualsD => problem.c_is_d = true,
        Predicate::LDCEqualsLDD | Predicate::CDStridesEqual => {
            problem.tensors[Operand::C] = problem.tensors[Operand::D]
        }
        _ => {}
    }
}

/// The values that one size may take.
#[derive(Clone, Copy)]
struct Limits {
    least: u64,
    most: u64,
    multiple: u64,
}

impl Limits {
    const ANY: Self = Self { least: 0, most: u32::MAX as u64, multiple: 1 };

    /// Those of m, n, the batch count and k.
    fn of(predicates: &[&Predicate]) -> [Self; 4] {
        use Predicate::*;
        let within = |least, most| Self { least, most, ..Self::ANY };
        let (from, multiple) = (|least| within(least, u64::MAX), |multiple| Self { multiple, ..Self::ANY });
        let mut all = [Self::ANY; 4];
        for predicate in predicates {
            let (index, limits) = match **predicate {
                LeadingFree0SizesGreaterOrEqual { value } => (0, from(value)),
                LeadingFree1SizesGreaterOrEqual { value } => (1, from(value)),
                GlobalSplitUCheckMinK { value } => (3, from(value)),
                MaxProblemSizeGreaterThan { value } => (3, from(value.saturating_add(1))),
                Free0SizeMultiple { value, .. } => (0, multiple(value)),
                Free1SizeMultiple { value, .. } => (1, multiple(value)),
                BatchSizeMultiple { value, .. } => (2, multiple(value)),
                BoundSizeMultiple { value, .. } => (3, multiple(value)),
                BatchSizeEqual { value, .. } => (2, within(value, value)),
                SizeEqual { index, value } | ProblemSizeEqual { index, value } => (index, within(value, value)),
                SizeGreaterThan { index, value } => (index, from(value.saturating_add(1))),
                SizeLessThan { index, value } => (index, within(0, value.saturating_sub(1))),
                SizeMultiple { index, value } => (index, multiple(value)),
                SizeInRange { index, value } => (index, within(value.min, value.max.saturating_sub(1))),
                _ => continue,
            };
            if let Some(so_far) = all.get_mut(usize::from(index)) {
                *so_far = so_far.and(limits);
            }
        }
        all
    }

    fn and(self, other: Self) -> Self {
        let [small, large] = [self.multiple.min(other.multiple).max(1), self.multiple.max(other.multiple).max(1)];
        let multiple = if large.is_multiple_of(small) { large } else { large.saturating_mul(small) };
        Self { least: self.least.max(other.least), most: self.most.min(other.most), multiple }
    }

    /// The allowed value nearest below `wanted`, so that a partial tile stays one, or else the least that is allowed.
    fn nearest(self, wanted: u64) -> u64 {
        let below = wanted.min(self.most) / self.multiple * self.multiple;
        let least = self.least.max(wanted.min(1)).min(self.most);
        below.max(least.checked_next_multiple_of(self.multiple).unwrap_or(least))
    }
}
