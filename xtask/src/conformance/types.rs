//! The combinations of data types that rocBLAS asks Tensile for, and how many cases reached a kernel of each.

use std::collections::BTreeMap;

use tensile_core::{DataType, DataType::*, F16Alt, Family, ProblemType, Transpose::N};

/// What a caller can ask for beside the types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    Plain,
    Xf32,
    Stochastic,
    Alt(F16Alt),
}

/// Each mode's bit in `rocblas_gemm_flags`. Where two are set, the first counts.
pub const FLAGS: [(Mode, u32); 3] =
    [(Mode::Alt(F16Alt::Round), 16 | 4), (Mode::Alt(F16Alt::Truncate), 4), (Mode::Stochastic, 32)];

/// The types of A, of B, of C and D, and of the sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(pub [DataType; 4], pub Mode);

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> {
        let uniform = [F32, F64, C32, C64, F16].map(|ty| [ty; 3]);
        let widened = [[F16, F16, F32], [F16, F32, F32], [Bf16, Bf16, F32], [Bf16, F32, F32], [I8, I32, I32]];
        let plain =
            uniform.into_iter().chain(widened).map(|[input, dest, sum]| Self([input, input, dest, sum], Mode::Plain));
        let alts = [F16Alt::Truncate, F16Alt::Round].map(|alt| Self([F16, F16, F16, F32], Mode::Alt(alt)));
        let fp8 =
            [[F8, F8, F8], [F8, Bf8, Bf8], [Bf8, F8, Bf8], [Bf8, Bf8, Bf8]].into_iter().flat_map(|[a, b, narrow]| {
                [(F32, Mode::Plain), (F16, Mode::Plain), (narrow, Mode::Plain), (narrow, Mode::Stochastic)]
                    .map(|(dest, mode)| Self([a, b, dest, F32], mode))
            });
        plain.chain(alts).chain([Self([F32; 4], Mode::Xf32)]).chain(fp8)
    }

    pub fn is_fp8(self) -> bool {
        self.0[0].is_fp8()
    }

    /// Whether rocBLAS has it on a family of GPUs.
    pub fn is_on(self, family: Family) -> bool {
        match self.1 {
            Mode::Alt(_) => family == Family::Cdna2,
            mode => family == Family::Cdna3 || !(mode == Mode::Xf32 || self.is_fp8()),
        }
    }

    /// With neither input transposed.
    pub fn problem_type(self) -> ProblemType {
        let Self([a, b, dest, compute], mode) = self;
        let f16_alt = if let Mode::Alt(alt) = mode { alt } else { F16Alt::Off };
        let (xf32, stochastic_rounding) = (mode == Mode::Xf32, mode == Mode::Stochastic);
        ProblemType { b, dest, compute, f16_alt, xf32, stochastic_rounding, ..ProblemType::gemm(a, N, N) }
    }

    pub fn label(self) -> String {
        label(&self.problem_type().name()).expect("a type's name starts its kernels' names")
    }
}

/// The part of a GEMM kernel's name that tells its types, such as `HHS_BH`. Helper kernels have none.
pub fn label(kernel: &str) -> Option<String> {
    let after_layouts = kernel.strip_prefix("Cijk_A")?.splitn(3, '_').nth(2)?;
    Some(after_layouts.split("_MT").next()?.replace("_GB", ""))
}

/// The cases that passed and launched a kernel of one type. The kernel's name tells, since rocBLAS may fall back to
/// another type than it was asked for.
#[derive(Default)]
pub struct Counts {
    /// Whether a suite that ran has tests of the type.
    pub has_cases: bool,
    pub tests: usize,
    pub deep: usize,
    pub split: usize,
}

#[derive(Default)]
pub struct Coverage(BTreeMap<String, Counts>);

impl Coverage {
    pub fn of(&mut self, label: &str) -> &mut Counts {
        self.0.entry(label.into()).or_default()
    }

    /// The types that `rocblas-test` should have launched, and did not.
    pub fn idle(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, counts)| counts.has_cases && counts.tests == 0).map(|(label, _)| &**label)
    }

    pub fn print(&self, gpu: &str) {
        println!("{gpu} passed with a launch: rocblas-test   deep  split");
        for (label, Counts { tests, deep, split, .. }) in &self.0 {
            println!("{gpu} {label:>21} {tests:12} {deep:6} {split:6}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_counts_for_its_own_type_only() {
        let xf32 = Kind([F32; 4], Mode::Xf32).label();
        assert_eq!(label("Cijk_Alik_Bjlk_SB_MX_MT64x64x16_MI16x16x8x1"), Some(xf32.clone()));
        assert_eq!(label("Cijk_AlikC_Bljk_CB_GB_MT8x8x8").as_deref(), Some("CB"));
        assert_eq!(label("Cijk_S_GB"), None);

        let mut coverage = Coverage::default();
        coverage.of(&xf32).has_cases = true;
        coverage.of("SB").tests += 1;
        assert_eq!(coverage.idle().collect::<Vec<_>>(), [xf32]);
    }
}
