//! Whether a predicate holds, and whether a solution can serve a request.

use tensile_core::{Batching, DataType, F16Alt, Fusion, Operand, Problem, Scalar};

use crate::{
    Hardware, Metric, Request,
    catalogue::{Operation, Predicate, Record, ScalarClass, f32_math},
    plan::{Workspace, has_room},
    request::Task,
};

/// Why a solution cannot serve a request.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Refusal<'a> {
    /// One of its predicates fails.
    #[error("it requires {0}")]
    Predicate(&'a Predicate),
    /// It sums in another type.
    #[error("it computes in {0}")]
    Compute(DataType),
    /// It has another epilogue.
    #[error("its epilogue is {0:?}")]
    Fusion(Fusion),
    /// It needs more workspace, for partial sums or for aligned copies of its inputs.
    #[error("it needs {0} bytes of workspace")]
    Workspace(u64),
    /// It needs an alignment that the host cannot see through a pointer array.
    #[error("it needs aligned inputs, which a pointer array does not promise")]
    Alignment,
    /// See [`Record::is_unsound`].
    #[error("it splits k into a workspace that its launch does not provide")]
    Unsound,
    /// Its kernel takes arguments that a GEMM does not have.
    #[error("it is a debug kernel or packs dimensions")]
    Arguments,
}

impl Record {
    /// The first reason why it cannot serve the request, if there is one.
    pub fn refusal(&self, request: &Request, hardware: &Hardware) -> Option<Refusal<'_>> {
        let mut task = Task::new(request, hardware);
        task.request.problem.ty.xf32 &= self.ty.f32_math == DataType::Xf32;
        task.refusal(self)
    }

    /// The workspace that it needs for the request.
    pub fn workspace_bytes(&self, request: &Request, hardware: &Hardware) -> u64 {
        Workspace::new(self, &Task::new(request, hardware)).bytes
    }
}

impl Task<'_> {
    pub(crate) fn refusal<'r>(&self, record: &'r Record) -> Option<Refusal<'r>> {
        let predicates = [&record.problem_predicate, &record.hardware_predicate, &record.task_predicate];
        if let Some(failed) = predicates.into_iter().find_map(|predicate| self.first_failure(predicate)) {
            return Some(Refusal::Predicate(failed));
        }
        let ty = &self.problem().ty;
        if record.ty.compute() != ty.compute {
            return Some(Refusal::Compute(record.ty.compute()));
        }
        if record.fusion() != ty.fusion {
            return Some(Refusal::Fusion(record.fusion()));
        }
        if record.debug_kernel || record.mapping.pack_batch_dims != 0 {
            return Some(Refusal::Arguments);
        }
        if record.is_unsound() && !self.request.like_rocblas {
            return Some(Refusal::Unsound);
        }
        let needs_alignment = |alignment: [u32; 2]| alignment.iter().any(|&bytes| bytes > ty.a.bytes());
        if ty.batching == Batching::PointerArray
            && record.extensions.as_ref().is_some_and(|e| needs_alignment(e.alignment))
        {
            return Some(Refusal::Alignment);
        }
        let needed = Workspace::new(record, self);
        (!has_room(record, self, &needed)).then_some(Refusal::Workspace(needed.bytes))
    }

    fn first_failure<'p>(&self, predicate: &'p Predicate) -> Option<&'p Predicate> {
        let parts = if let Predicate::And { value } = predicate { value } else { std::slice::from_ref(predicate) };
        parts.iter().find(|part| !self.test(part))
    }

    pub(crate) fn holds(&self, predicate: &Predicate) -> bool {
        self.first_failure(predicate).is_none()
    }

    #[inline(always)]
    fn test(&self, predicate: &Predicate) -> bool {
        use {Operand::*, Predicate::*};
        let (request, problem, gpu) = (&self.request, self.problem(), self.hardware);
        let Problem { ty, m, n, k, batch, tensors, .. } = problem;
        let size = |index: &u8| [m, n, batch, k].get(usize::from(*index)).copied();
        let stride = |operand: Operand, index: &u8| tensors[operand].strides.get(usize::from(*index));
        let within_4_gib = |operand: Operand, columns: u64, more: u32| {
            let elements = tensors[operand].strides[1].saturating_mul(columns).saturating_add(more.into());
            elements.saturating_mul(problem.data_type(operand).bytes().into()) < 1 << 32
        };
        let is_class = |scalar: Scalar, class: &ScalarClass| *class == ScalarClass::Any || *class == scalar.into();
        match predicate {
            TruePred | EqualityMatching | PersistentKernelCheck => true,
            KernelLanguageCompatible { .. } | ArithmeticUnitCompatible { .. } => true,
            // Every solution is held to its workspace, whether it asks for that or not.
            WorkspaceCheck => true,
            FalsePred => false,
            And { .. } => self.holds(predicate),
            Or { value } => value.iter().any(|part| self.holds(part)),
            Not { value } => !self.holds(value),

            AMDGPU { value } => self.holds(value),
            Processor { value } => gpu.arch == *value,
            TargetProcessor { value } => {
                gpu.arch == *value || (value == "gfx900" && gpu.arch.starts_with("gfx") && gpu.arch != "gfx803")
            }
            CUCount { value } => gpu.cu_count == *value,
            IsAPU { value } => u8::from(gpu.is_apu) == *value,

            OperationIdentifierEqual { value } => {
                matches!(*value, Operation::Gemm(a, b) if (a, b) == (ty.trans_a, ty.trans_b))
            }
            TypesEqual { value } => *value == [ty.a, ty.b, ty.dest, ty.dest],
            HighPrecisionAccumulate { value } => ty.high_precision_accumulate() == *value,
            F32XdlMathOp { value } => f32_math(ty) == *value,
            StochasticRounding { value } => ty.stochastic_rounding == *value,
            StridedBatched { value } => (ty.batching == Batching::Strided) == *value,
            Fp16AltImpl => ty.f16_alt != F16Alt::Off,
            Fp16AltImplRound => ty.f16_alt == F16Alt::Round,

            LeadingFree0SizesGreaterOrEqual { value } => m >= value,
            LeadingFree1SizesGreaterOrEqual { value } => n >= value,
            GlobalSplitUCheckMinK { value } => k >= value,
            Free0SizeMultiple { value, .. } => m.is_multiple_of(*value),
            Free1SizeMultiple { value, .. } => n.is_multiple_of(*value),
            BoundSizeMultiple { value, .. } => k.is_multiple_of(*value),
            BatchSizeMultiple { value, .. } => batch.is_multiple_of(*value),
            BatchSizeEqual { value, .. } => batch == value,
            SizeEqual { index, value } | ProblemSizeEqual { index, value } => size(index) == Some(value),
            SizeGreaterThan { index, value } => size(index).is_some_and(|size| size > value),
            SizeLessThan { index, value } => size(index).is_some_and(|size| size < value),
            SizeMultiple { index, value } => size(index).is_some_and(|size| size.is_multiple_of(*value)),
            SizeInRange { index, value } => size(index).is_some_and(|size| (value.min..value.max).contains(size)),
            MaxProblemSizeGreaterThan { value } => m.max(n).max(k) > value,
            AIGreaterThanEqual { value } => flops_per_byte(problem) >= *value,
            AILessThanEqual { value } => flops_per_byte(problem) <= *value,

            StrideAEqual { index, value } => stride(A, index) == Some(value),
            StrideBEqual { index, value } => stride(B, index) == Some(value),
            StrideCEqual { index, value } => stride(C, index) == Some(value),
            StrideDEqual { index, value } => stride(D, index) == Some(value),
            LDCEqualsLDD => tensors[C].strides[1] == tensors[D].strides[1],
            CDStridesEqual => tensors[C].strides == tensors[D].strides,
            BufferLoadOffsetLimitCheck { value } => {
                within_4_gib(A, value.columns_a.into(), value.shift_a)
                    && within_4_gib(B, value.columns_b.into(), value.shift_b)
            }
            // Kernels address C as they do D, but AMD checks only D.
            BufferStoreOffsetLimitCheck { value } => {
                within_4_gib(D, *value, 0)
                    && (request.like_rocblas || problem.beta == Scalar::default() || within_4_gib(C, *value, 0))
            }

            AlphaValue { value } => is_class(problem.alpha, value),
            BetaValue { value } => is_class(problem.beta, value),
            BetaZero => problem.beta == Scalar::default(),
            BetaOne => is_class(problem.beta, &ScalarClass::One),
            CEqualsD => problem.c_is_d,

            DeterministicMode { value } => request.atomics_allowed != *value,
            CUEfficiency => request.metric == Metric::CuEfficiency,
            ExperimentalGrid => request.metric == Metric::ExperimentalGrid,
            ExperimentalDTree => request.metric == Metric::ExperimentalDtree,
        }
    }
}

/// Arithmetic intensity, with each tensor moved once. A beta adds the reading and scaling of C.
fn flops_per_byte(problem: &Problem) -> f64 {
    let [m, n, k] = [problem.m, problem.n, problem.k].map(|size| size as f64);
    let [a, b, d] = [problem.ty.a, problem.ty.b, problem.ty.dest].map(|ty| f64::from(ty.bytes()));
    let reads_c = f64::from(problem.beta != Scalar::default());
    2.0 * m * n * (k + reads_c) / (m * k * a + k * n * b + m * n * d * (1.0 + reads_c))
}
