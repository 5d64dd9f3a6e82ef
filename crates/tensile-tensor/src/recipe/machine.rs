//! The cost model's view of a GPU. Its figures need only rank kernels: sm_90's were fitted to times on an H200,
//! and the other families' rates come from data sheets.

use tensile_codegen::tensor::Nest;
use tensile_core::{DataType, Family, Operand};
use tensile_device::Info;

/// How long each resource would take over a kernel if nothing else held it up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cycles {
    /// Instructions, or the matrix unit.
    pub issue: f64,
    /// Shared memory and the first-level cache.
    pub local: f64,
    /// The path from the second-level cache.
    pub cache: f64,
    /// Device memory.
    pub memory: f64,
    /// Waits that other work groups on the compute unit do not fill.
    pub latency: f64,
}

impl Cycles {
    /// What any kernel takes.
    pub const LAUNCH: f64 = 3000.0;
    /// On an H200 under load.
    pub const PER_MICROSECOND: f64 = 1750.0;

    /// The resources overlap, but not perfectly.
    pub fn total(&self) -> f64 {
        let Self { issue, local, cache, memory, latency } = *self;
        Self::LAUNCH + [issue, local, cache, memory, latency].map(|cycles| cycles.powi(3)).iter().sum::<f64>().cbrt()
    }
}

/// Rates are for one compute unit and one cycle.
#[derive(Clone, Copy)]
pub struct Machine {
    pub family: Family,
    pub units: u32,
    /// Bytes from device memory.
    memory_rate: f64,
    /// Threads' instructions.
    pub issue_rate: f64,
    /// Multiply-adds of the matrix unit, in 16-bit types and in f64; f32 goes at the greater of that and `issue_rate`.
    matrix_rates: [f64; 2],
    /// 32-bit registers.
    registers: u32,
    shared_bytes: u32,
    /// Bytes of the second-level cache.
    pub cache_bytes: f64,
}

impl Machine {
    /// Bytes from the second-level cache, and through the first.
    pub const CACHE_RATE: f64 = 36.0;
    pub const LINE: f64 = 128.0;
    /// What is fetched or written, however little of it is wanted.
    pub const SECTOR: f64 = 32.0;
    /// Cycles that a load takes on a busy GPU.
    pub const LATENCY: f64 = 1000.0;
    /// Cycles from the start of one work group to that of the next, anywhere on the GPU.
    pub const DISPATCH: f64 = 2.15;

    pub fn of(info: &Info) -> Self {
        let family = info.target.family();
        let (memory_rate, issue_rate, matrix_rates, registers, shared_kib) = match family {
            Family::Hopper => (17.0, 128.0, [1200.0, 128.0], 1 << 16, 224),
            Family::Ampere => (11.0, 96.0, [900.0, 64.0], 1 << 16, 100),
            Family::Cdna1 | Family::Cdna2 => (8.0, 64.0, [512.0, 128.0], 1 << 17, 64),
            Family::Cdna3 | Family::Cdna4 => (8.0, 64.0, [1024.0, 128.0], 1 << 17, 64),
            _ => (4.0, 64.0, [256.0, 4.0], 1 << 16, 64),
        };
        let (units, shared_bytes, cache_bytes) = (info.compute_units.max(1), shared_kib << 10, info.cache_bytes as f64);
        Self { family, units, memory_rate, issue_rate, matrix_rates, registers, shared_bytes, cache_bytes }
    }

    /// Multiply-adds of elements, by the matrix unit or not.
    pub fn multiply_rate(&self, ty: DataType, by_matrix: bool) -> f64 {
        let real = match ty.real().bytes() {
            2 if by_matrix => self.matrix_rates[0],
            8 if by_matrix => self.matrix_rates[1],
            8 => self.matrix_rates[1].min(self.issue_rate / 2.0),
            _ if by_matrix => self.matrix_rates[1].max(self.issue_rate),
            _ => 0.7 * self.issue_rate,
        };
        real / if ty.is_complex() { 4.0 } else { 1.0 }
    }

    /// Work groups that fit on a compute unit together.
    pub fn residents(&self, threads: u32, registers: u32, shared_bytes: u32) -> u32 {
        // Each wave's registers lie in one quarter of the file, so it may get fewer than its share. The compiler can
        // save a sixth of them before it spills.
        let (wave, least) = (self.family.wave_size(), (registers * 5 / 6).next_multiple_of(8));
        let by_quarters = self.registers / 4 / (wave * least) * 4 / threads.div_ceil(wave);
        let by_registers = by_quarters.min(self.registers / (threads * registers.next_multiple_of(8)));
        by_registers.min(2048 / threads).min(self.shared_bytes / shared_bytes.next_multiple_of(1024).max(1024)).min(16)
    }

    /// The cycles in which the whole GPU moves this much of its memory.
    pub fn memory_cycles(&self, bytes: f64) -> f64 {
        bytes / (self.memory_rate * f64::from(self.units))
    }

    /// A kernel's cycles, from one work group's and the bytes of device memory that all of them move.
    pub fn spread(&self, group: Cycles, groups: u64, residents: u32, bytes: f64) -> Cycles {
        let turns = groups.div_ceil(self.units.into()) as f64;
        Cycles {
            issue: group.issue * turns,
            local: group.local * turns,
            cache: group.cache * turns,
            memory: self.memory_cycles(bytes),
            latency: group.latency * (turns / f64::from(residents)).ceil(),
        }
    }
}

/// The contiguous pieces in which a tile touches a tensor.
#[derive(Clone, Copy)]
pub struct Run {
    pub bytes: f64,
    /// Whether they start and end on sectors.
    aligned: bool,
}

impl Run {
    /// For a tile that covers this much of each mode. `order` is the tensor's.
    pub fn of(nest: &Nest, operand: Operand, order: &[usize], cover: &[u32]) -> Self {
        let (size, mut run, mut joined) = (u64::from(nest.element_bytes(operand)), 1, 0);
        for &mode in order {
            if nest.modes[mode].strides[operand].unsigned_abs() != run {
                break;
            }
            (run, joined) = (run * u64::from(cover[mode].min(nest.modes[mode].extent)), joined + 1);
        }
        let steps = order[joined..].iter().fold(run, |steps, &mode| steps | nest.modes[mode].strides[operand] as u64);
        Self { bytes: (run * size) as f64, aligned: steps.wrapping_mul(size).is_multiple_of(Machine::SECTOR as u64) }
    }

    /// The same, if threads take it in pieces of at most `bytes`.
    pub fn cut(self, bytes: f64) -> Self {
        Self {
            bytes: self.bytes.min(bytes),
            aligned: self.aligned && (bytes >= self.bytes || bytes % Machine::SECTOR == 0.0),
        }
    }

    /// Bytes of sectors that are touched for each byte that is wanted.
    pub fn sectors(self) -> f64 {
        if self.aligned { 1.0 } else { (Machine::SECTOR / self.bytes).max(1.0 + Machine::SECTOR / 2.0 / self.bytes) }
    }

    /// Cycles of the first-level cache for each byte.
    pub fn lines(self) -> f64 {
        1.0 / self.bytes.min(Machine::LINE)
    }

    /// Bytes' worth of device memory's time for each byte. Short runs waste it, and far more when they are written.
    pub fn traffic(self, operand: Operand) -> f64 {
        let lost = if operand == Operand::D { 160.0 } else { 28.0 } * if self.aligned { 1.0 } else { 1.5 };
        1.0 + (lost / self.bytes).min(2.5) * self.sectors()
    }
}

/// The size of a tensor's elements together.
pub fn bytes(nest: &Nest, operand: Operand) -> f64 {
    nest.volume(operand) as f64 * f64::from(nest.element_bytes(operand))
}
