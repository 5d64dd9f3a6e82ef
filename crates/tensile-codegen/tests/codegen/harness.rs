//! Compiles solutions, and runs them on the emulator against the reference.

use fastrand::Rng;
use itertools::Itertools;
use tensile_codegen::{Gemm, helper, print};
use tensile_compile::{Compiler, Options, code_object};
use tensile_core::{Operand, Problem, Scalar, Solution, Target};
use tensile_device::{Device, Launch, Module};
use tensile_emu::Emulator;
use tensile_reference::{Accuracy, Case, Failure};
use tensile_select::{Hardware, Plan, Pointers, Request, catalogue::Record};

/// Solutions loaded on an emulated GPU.
pub struct Loaded {
    pub gpu: Emulator,
    module: Module,
    pub records: Vec<Record>,
}

impl Loaded {
    /// # Panics
    /// If a solution is rejected, does not compile, or spills.
    pub fn new(target: Target, solutions: &[Solution]) -> Self {
        let resolve = |solution| Gemm::resolve(solution, target).unwrap_or_else(|why| panic!("{solution:?}: {why}"));
        let gemms = solutions.iter().map(resolve).collect_vec();
        let record = |(gemm, solution): (&Gemm, _)| Record::new(0, gemm.name(), solution, &gemm.interface(solution));
        let records = gemms.iter().zip(solutions).map(record).collect_vec();
        Self::with_records(target, &gemms, records)
    }

    /// Kernels that are launched as `records` say.
    pub fn with_records(target: Target, gemms: &[Gemm], records: Vec<Record>) -> Self {
        let helpers = records.iter().flat_map(Record::helpers).unique_by(|it| it.name()).map(|it| helper(&it, target));
        let kernels = gemms.iter().unique().map(Gemm::build).chain(helpers).collect_vec();
        let compiler = Compiler::new(target, &Options { cache: None, ..Options::default() }).unwrap();
        let code = compiler.compile(&print(&kernels, target)).unwrap_or_else(|error| panic!("{error}"));
        for kernel in code_object::kernels(&code).unwrap() {
            assert_eq!(kernel.scratch_bytes, 0, "{} spills", kernel.name);
        }
        let gpu = Emulator::new(target).unwrap();
        Self { module: gpu.load(&code).unwrap(), gpu, records }
    }

    /// Runs solution `index`, on a GPU so small that persistent kernels have to loop.
    pub fn run(&self, index: usize, problem: &Problem, pointers: &Pointers) -> tensile_device::Result<()> {
        let (record, hardware) = (&self.records[index], Hardware::new(self.gpu.info().target.gpu.name, 2));
        let request = Request { atomics_allowed: true, ..Request::new(*problem).with_workspace(u64::MAX) };
        let workspace = self.gpu.alloc(record.workspace_bytes(&request, &hardware).max(1))?;
        let plan = Plan::new(record, &request, &hardware, &Pointers { workspace, ..*pointers }).unwrap();
        plan.try_for_each(|launch| {
            let function = self.gpu.function(self.module, &launch.kernel.name(record), 0)?;
            let launch = Launch { geometry: launch.geometry, args: &launch.args, maps: &[] };
            self.gpu.launch(function, &launch, Default::default())
        })?;
        self.gpu.free(workspace)
    }

    /// Checks every byte that solution `index` leaves in memory.
    pub fn check(&self, index: usize, problem: &Problem) -> Result<Accuracy, Failure> {
        Case::new(&self.gpu, problem, 1)?.check(&mut |at, _| {
            self.run(index, problem, &Pointers { tensors: at.tensors, workspace: 0, bias: at.bias, scales: at.scales })
        })
    }
}

/// A problem of a few tiles and turns that the solution's assumptions allow, with all else drawn at random.
pub fn draw_problem(solution: &Solution, random: &mut Rng) -> Problem {
    let Solution { problem: ty, structure, assumptions, .. } = solution;
    let slices = solution.split.map_or(1, |split| split.count.min(4));
    let least = [assumptions.least_free[0], assumptions.least_free[1], 0];
    let most = [2 * structure.tile[0], 2 * structure.tile[1], (3 + slices) * structure.depth];
    let [m, n, k] = [0, 1, 2].map(|axis| {
        let size = random.u32(1..=[3, most[axis], most[axis], most[axis]][random.clone().usize(..4)]);
        u64::from(size.max(least[axis]).next_multiple_of(assumptions.multiples[axis]))
    });
    let mut problem = Problem::packed(*ty, m, n, k, random.u64(1..=2));
    for operand in Operand::ALL {
        let strided = if operand < Operand::C { ty.initial_strides_ab } else { ty.initial_strides_cd };
        let ([rows, columns], step) = (problem.stored_shape(operand), if strided { random.u64(1..=3) } else { 1 });
        let leading = rows * step + random.choice([0, 0, 1, 3]).unwrap();
        problem.tensors[operand].strides = [step, leading, leading * columns + random.u64(..2)];
        problem.tensors[operand].offset = random.u64(..3);
    }
    let mut scalar = |fixed: Option<i8>, choices: &[f64]| match (fixed, *random.choice(choices).unwrap()) {
        (Some(value), _) => Scalar::from(f64::from(value)),
        (None, re) => Scalar { re, im: if ty.compute.is_complex() { re / 2.0 } else { 0.0 } },
    };
    problem.alpha = scalar(assumptions.alpha, &[0.0, 1.0, 2.0, 2.0, -1.0, -1.0, -1.0, -1.0]);
    problem.beta = scalar(assumptions.beta.or((!ty.use_beta).then_some(0)), &[0.0, 1.0, -2.0]);
    problem.c_is_d = assumptions.c_is_d || random.u8(..4) == 0;
    if problem.c_is_d {
        problem.tensors[Operand::C] = problem.tensors[Operand::D];
    }
    problem
}

/// Checks each solution on `count` drawn problems.
pub fn check_all(gpu: &str, solutions: &[Solution], count: usize) {
    let (loaded, mut random) = (Loaded::new(gpu.parse().unwrap(), solutions), Rng::with_seed(1));
    for (index, solution) in solutions.iter().enumerate() {
        for problem in std::iter::repeat_with(|| draw_problem(solution, &mut random)).take(count) {
            if let Err(failure) = loaded.check(index, &problem) {
                panic!("{gpu}: {failure}\n{solution:?}\n{problem:?}");
            }
        }
    }
}
