//! The time and memory of selection, through the Rust API and through `libtensile.so`.
//!
//! `TENSILE_BENCH_LIBRARY` names a rocBLAS library folder with gfx90a in it. Each figure comes from a process of its
//! own, and each span runs from the sizes to the packed arguments.
#![allow(unsafe_code)]

#[path = "../../../tests/built.rs"]
mod built;

use std::{
    env,
    ffi::{CString, c_char, c_void},
    fs,
    hint::black_box,
    mem::{self, MaybeUninit},
    process::Command,
    ptr::{null, null_mut},
    thread,
    time::{Duration, Instant},
};

use tensile::{
    library::tensile_options,
    problem::{TENSILE_ALLOW_ATOMICS, tensile_operands, tensile_problem},
};
use tensile_core::{DataType, Problem, ProblemType, Transpose};
use tensile_select::{Hardware, Library, Plan, Pointers, Request};

const FOLDER: &str = "TENSILE_BENCH_LIBRARY";
const WORKSPACE: u64 = 32 << 20;
const DISTINCT: usize = 100_000;

type Case = (DataType, Transpose);
const CASES: [(&str, Case); 2] = [("f32 NN", (DataType::F32, Transpose::N)), ("f16 TN", (DataType::F16, Transpose::T))];

trait Api: Sync {
    fn open(folder: &str) -> Self;
    /// Something that answers for one thread.
    fn asker(&self, case: Case) -> impl FnMut([u64; 3]);
    fn load_all(&self);
}

impl Api for Library {
    fn open(folder: &str) -> Self {
        Library::open(folder, Hardware::new("gfx90a", 110)).unwrap()
    }

    fn asker(&self, (input, trans_a): Case) -> impl FnMut([u64; 3]) {
        move |[m, n, k]| {
            let problem = Problem::packed(ProblemType::gemm(black_box(input), trans_a, Transpose::N), m, n, k, 1);
            let request = Request { atomics_allowed: true, ..Request::new(problem).with_workspace(WORKSPACE) };
            let choice = self.best(&request).unwrap().unwrap();
            let plan = Plan::new(choice.record, &request, self.hardware(), black_box(&Pointers::default())).unwrap();
            plan.for_each(|launch| _ = black_box(launch));
        }
    }

    fn load_all(&self) {
        self.solutions().unwrap();
    }
}

type Handle = *mut c_void;

struct C {
    libtensile: libloading::Library,
    library: usize,
}

impl C {
    /// The caller states the function's type.
    unsafe fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: as the caller promises.
        unsafe { *self.libtensile.get(name.as_bytes()).unwrap() }
    }
}

impl Api for C {
    fn open(folder: &str) -> Self {
        let (folder, mut library) = (CString::new(folder).unwrap(), null_mut());
        let (struct_size, arch) = (size_of::<tensile_options>(), c"gfx90a".as_ptr());
        let options = tensile_options { struct_size, arch, cu_count: 110, is_apu: 0, override_file: null() };
        // SAFETY: the type and the arguments are as in the header.
        unsafe {
            let libtensile = libloading::Library::new(built::shared_library("libtensile.so"));
            let api = Self { libtensile: libtensile.unwrap(), library: 0 };
            let open: extern "C" fn(*const c_char, Handle, &tensile_options, &mut Handle) -> u32 =
                api.function("tensile_library_open");
            assert_eq!(open(folder.as_ptr(), null_mut(), &options, &mut library), 0);
            Self { library: library as usize, ..api }
        }
    }

    fn asker(&self, (input, trans_a): Case) -> impl FnMut([u64; 3]) {
        type Init = extern "C" fn(*mut tensile_problem, usize, u32, u32, u32, u64, u64, u64) -> u32;
        type Fill = extern "C" fn(Handle, usize, Handle, &tensile_problem, &tensile_operands) -> u32;
        let (mut plan, [a, b, d, workspace]) = (null_mut(), [1usize, 2, 3, 4].map(|tag| (tag << 40) as Handle));
        // SAFETY: the types and the arguments are as in the header, and zero is a value of every operand.
        unsafe {
            let (init, fill): (Init, Fill) =
                (self.function("tensile_problem_init"), self.function("tensile_plan_fill"));
            assert_eq!(self.function::<extern "C" fn(&mut Handle) -> u32>("tensile_plan_new")(&mut plan), 0);
            let operands =
                tensile_operands { struct_size: size_of::<tensile_operands>(), a, b, d, workspace, ..mem::zeroed() };
            move |[m, n, k]| {
                let mut problem = MaybeUninit::uninit();
                assert_eq!(
                    init(problem.as_mut_ptr(), size_of::<tensile_problem>(), input as u32, trans_a as u32, 0, m, n, k),
                    0
                );
                let problem = problem.assume_init_mut();
                (problem.flags, problem.workspace_bytes) = (TENSILE_ALLOW_ATOMICS.into(), WORKSPACE);
                assert_eq!(fill(plan, self.library, null_mut(), problem, &operands), 0);
            }
        }
    }

    fn load_all(&self) {
        // SAFETY: the type and the argument are as in the header.
        assert_eq!(unsafe { self.function::<extern "C" fn(usize) -> u32>("tensile_library_preload") }(self.library), 0);
    }
}

fn cpu_time(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn mebibytes(field: &str) -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}

fn quantile(times: &mut [Duration], share: f64) -> Duration {
    *times.select_nth_unstable((times.len() as f64 * share) as usize).1
}

fn unseen(api: &impl Api, case: Case, draw: fn(&mut fastrand::Rng) -> u64) {
    let (mut ask, mut random) = (api.asker(case), fastrand::Rng::with_seed(1));
    let mut seen = std::collections::HashSet::new();
    let sizes = std::iter::repeat_with(|| [(); 3].map(|()| draw(&mut random))).filter(|&size| seen.insert(size));
    let mut samples: Vec<_> = sizes.take(DISTINCT).map(|size| (size, Duration::MAX)).collect();
    ask([1, 1, 1]);
    let before = mebibytes("VmRSS:");
    for (size, time) in &mut samples {
        let start = Instant::now();
        ask(*size);
        *time = start.elapsed();
    }
    let growth = mebibytes("VmRSS:") - before;
    let mut times: Vec<_> = samples.iter().map(|&(_, time)| time).collect();
    print!("median {:.2?}, p99 {:.2?}, growth {growth:.1} MiB", quantile(&mut times, 0.5), quantile(&mut times, 0.99));
}

/// Goes round 64 sizes, and gives the CPU time of one answer.
fn repeated(api: &impl Api, case: Case, threads: u32) -> Duration {
    let work = || {
        let mut ask = api.asker(case);
        let mut round = || (1..=64).for_each(|step| ask([100 * step, 7000 - 90 * step, 64 * step]));
        round();
        let start = cpu_time(libc::CLOCK_THREAD_CPUTIME_ID);
        (0..5000).for_each(|_| round());
        (cpu_time(libc::CLOCK_THREAD_CPUTIME_ID) - start) / (64 * 5000)
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum::<Duration>() / threads
    })
}

fn measure<A: Api>(folder: &str, figure: &str, case: Case) {
    let api = A::open(folder);
    match figure {
        "first answer" => {
            api.asker(case)([1000, 2000, 500]);
            print!("{}", cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID).as_nanos());
        }
        "unseen, uniform" => unseen(&api, case, |random| random.u64(1..=8192)),
        "unseen, log-uniform" => unseen(&api, case, |random| (4.0 + 10.0 * random.f64()).exp2() as u64),
        "repeated" => print!("{:.0?}; on 8 threads {:.0?}", repeated(&api, case, 1), repeated(&api, case, 8)),
        _ => {
            api.load_all();
            print!("{:.2?} of CPU, peak {:.0} MiB", cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID), mebibytes("VmHWM:"));
        }
    }
    mem::forget(api);
}

fn main() {
    let Ok(folder) = env::var(FOLDER) else {
        return eprintln!("selection: skipped, because {FOLDER} does not name a rocBLAS library folder");
    };
    if let [_, api, figure, case] = &env::args().collect::<Vec<_>>()[..] {
        let (_, case) = *CASES.iter().find(|(name, _)| name == case).unwrap();
        return if api == "C" {
            measure::<C>(&folder, figure, case)
        } else {
            measure::<Library>(&folder, figure, case)
        };
    }
    let figures = ["first answer", "unseen, uniform", "unseen, log-uniform", "repeated"];
    let rows = figures.into_iter().flat_map(|figure| CASES.map(|(case, _)| (figure, case)));
    for (figure, case) in rows.chain([("load all", CASES[0].0)]) {
        for api in ["Rust", "C"] {
            let run = || {
                let output = Command::new(env::current_exe().unwrap()).args([api, figure, case]).output().unwrap();
                assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
                String::from_utf8(output.stdout).unwrap()
            };
            let result = if figure == "first answer" {
                let timed = |_| {
                    let start = Instant::now();
                    (Duration::from_nanos(run().parse().unwrap()), start.elapsed())
                };
                let (mut cpu, mut wall): (Vec<_>, Vec<_>) = (0..41).map(timed).unzip();
                format!(
                    "median {:.1?} of CPU, {:.1?} from spawn to exit",
                    quantile(&mut cpu, 0.5),
                    quantile(&mut wall, 0.5)
                )
            } else {
                run()
            };
            println!("{figure:<20} {:<7} {api:<5} {result}", if figure == "load all" { "" } else { case });
        }
    }
}
