//! From parameters to a [`Solution`], by AMD's rules for tiles, waves and predicates.

use tensile_core::{
    Accumulation, Assumptions, DataType, F16Alt, MatrixShape, Multiply, Operand, Persistence, ProblemType, SizeRule,
    Solution, Split, Structure, Tuning,
};

use super::Parameters;
use crate::problem_type::{Description, f16_alt};
use crate::yaml::Value;

/// Whom a set of parameters was meant for, which decides its defaults and whether its tuning binds us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A solution that AMD's tuner chose for AMD's kernels.
    Amd,
    /// A candidate of a config, or a solution that we tuned.
    Ours {
        /// The default for `WavefrontSize`: the GPU's own.
        wave_size: u32,
    },
}

/// A size assertion's key, and the rule that it makes of an index and a value.
type SizeKey = (&'static str, fn(u8, u64) -> SizeRule);

const SIZE_KEYS: [SizeKey; 4] = [
    ("AssertSizeEqual", SizeRule::Equal),
    ("AssertSizeGreaterThan", SizeRule::GreaterThan),
    ("AssertSizeLessThan", SizeRule::LessThan),
    ("AssertSizeMultiple", SizeRule::Multiple),
];
pub(super) const STRIDE_KEYS: [&str; 4] =
    ["AssertStrideAEqual", "AssertStrideBEqual", "AssertStrideCEqual", "AssertStrideDEqual"];
pub(super) const MULTIPLE_KEYS: [&str; 3] =
    ["AssertFree0ElementMultiple", "AssertFree1ElementMultiple", "AssertSummationElementMultiple"];
pub(super) const LOAD_WIDTH_KEYS: [&str; 2] = ["GlobalLoadVectorWidthA", "GlobalLoadVectorWidthB"];
pub(super) const BUFFER_KEYS: [&str; 2] = ["BufferLoad", "BufferStore"];

const MAX_THREADS: u32 = 1024;
const MAX_TILE_SIDE: u64 = 1 << 16;

impl Parameters {
    /// The solution that these parameters describe, or why they contradict each other. Values must have passed
    /// [`Parameter::check`](super::Parameter::check).
    pub fn solution(&self, description: &Description, origin: Origin) -> Result<Solution, String> {
        let mut problem = description.ty;
        if problem.f16_alt == F16Alt::Off || self.flag("Fp16AltImplRound") {
            problem.f16_alt = f16_alt(self.flag("Fp16AltImpl"), self.flag("Fp16AltImplRound"));
        }
        let structure = self.structure(&problem, origin)?;
        let split = self.split(&problem);
        let mapping = match self.int("WorkGroupMapping").unwrap_or(8) as i32 {
            -1 => 1,
            mapping => mapping,
        };
        let persistence = match self.int("PersistentKernel").unwrap_or(0) {
            _ if origin == Origin::Amd && split.is_some() => Persistence::Off,
            0 => Persistence::Off,
            ..0 => Persistence::Auto,
            groups => Persistence::PerUnit(groups as u32),
        };
        let tuning = if origin == Origin::Amd { Tuning::default() } else { self.tuning() };
        let assumptions = self.assumptions(description, &structure, split, origin)?;
        Ok(Solution { tuning, split, persistence, mapping, assumptions, ..Solution::new(problem, structure) })
    }

    fn structure(&self, problem: &ProblemType, origin: Origin) -> Result<Structure, String> {
        let default_wave_size = if let Origin::Ours { wave_size } = origin { wave_size } else { 64 };
        let wave_size = self.positive("WavefrontSize").unwrap_or(default_wave_size);
        let [group_m, group_n, local_split] = self.sides("WorkGroup").unwrap_or([16, 16, 1]);
        let thread_tile @ [tile_m, tile_n] = self.sides("ThreadTile").unwrap_or([4, 4]);

        // What multiplies, and how often that repeats along m and n to fill the tile.
        let (multiply, repeats) = if let Some([m, n, k, blocks]) = self.sides("MatrixInstruction") {
            if tile_n % n != 0 {
                return Err(format!("ThreadTile's {tile_n} is not a multiple of the instruction's n, {n}"));
            }
            let wave_count = (group_m * group_n / wave_size).max(1);
            let along_m = (group_m / m).max(1);
            let blocks_m = along_m.min(blocks);
            let waves_m = (along_m / blocks_m).min(wave_count);
            let shape = MatrixShape { m, n, k, blocks };
            (Multiply::Matrix { shape, blocks_m, waves: [waves_m, wave_count / waves_m] }, [tile_m, tile_n / n])
        } else if let Some([m, n, k, blocks, blocks_m, tile_m, tile_n, waves_m, waves_n]) =
            self.sides("MatrixInstruction")
        {
            let shape = MatrixShape { m, n, k, blocks };
            (Multiply::Matrix { shape, blocks_m, waves: [waves_m, waves_n] }, [tile_m, tile_n])
        } else {
            (Multiply::Fma { threads: [group_m, group_n] }, thread_tile)
        };

        let (threads, least_depth) = match multiply {
            Multiply::Fma { .. } => (group_m * group_n, 2),
            Multiply::Matrix { shape, blocks_m, .. } if shape.blocks % blocks_m != 0 => {
                return Err(format!("{blocks_m} blocks along m do not divide the instruction's {}", shape.blocks));
            }
            Multiply::Matrix { shape, waves, .. } => (waves[0] * waves[1] * wave_size, shape.k),
        };
        let threads = threads.saturating_mul(local_split);
        if threads > MAX_THREADS {
            return Err(format!("a work group would have {threads} threads; the limit is {MAX_THREADS}"));
        }
        let span = span(&multiply);
        let tile = [0, 1].map(|axis| span[axis] * u64::from(repeats[axis]));
        if tile.iter().any(|&side| side > MAX_TILE_SIDE) {
            return Err(format!("the macro tile {tile:?} has a side above the limit of {MAX_TILE_SIDE}"));
        }
        let tile = tile.map(|side| side as u32);
        self.check_tile(tile)?;

        let depth = match self.int("DepthU").unwrap_or(-1) {
            0 => return Err("DepthU is 0".into()),
            depth @ 1.. => depth as u32,
            rule => {
                let vector = self.positive("GlobalReadVectorWidth").unwrap_or((16 / problem.a.bytes()).min(4));
                let (short, long) = (tile[0].min(tile[1]), tile[0].max(tile[1]));
                let (elements, side) = [(1, short), (vector, long), (vector, short)][(-1 - rule).min(2) as usize];
                let least = (threads * elements).div_ceil(side).max(least_depth * local_split);
                least.next_power_of_two().saturating_mul(1 << (-3 - rule).max(0))
            }
        };
        Ok(Structure { tile, depth, multiply, local_split, wave_size })
    }

    fn check_tile(&self, tile: [u32; 2]) -> Result<(), String> {
        if self.sides("MacroTile").is_some_and(|wanted| wanted != tile) {
            return Err(format!("the macro tile {tile:?} is not the one that MacroTile asks for"));
        }
        let shape = tile[0].max(tile[1]) / tile[0].min(tile[1]);
        let least = self.positive("MacroTileShapeMin").unwrap_or(1);
        if shape < least || self.positive("MacroTileShapeMax").is_some_and(|most| shape > most) {
            return Err(format!("the macro tile {tile:?} is outside MacroTileShapeMin and MacroTileShapeMax"));
        }
        Ok(())
    }

    fn split(&self, problem: &ProblemType) -> Option<Split> {
        let count = self.positive("GlobalSplitU").filter(|&count| count > 1)?;
        // Where logic has the derived form of the algorithm, AMD's tools believe that, even if the two disagree.
        let algorithm = self.get("_GlobalAccumulation").or(self.get("GlobalSplitUAlgorithm"));
        let accumulation = if algorithm.and_then(Value::as_text) == Some("MultipleBuffer") {
            Accumulation::BufferPerSlice
        } else if problem.compute == problem.dest {
            Accumulation::Atomic
        } else {
            Accumulation::SharedBuffer
        };
        Some(Split { count, accumulation })
    }

    fn tuning(&self) -> Tuning {
        Tuning {
            load_width: LOAD_WIDTH_KEYS.map(|key| self.positive("GlobalReadVectorWidth").or(self.positive(key))),
            stages: self.positive("Stages"),
            cluster: self.sides("Cluster"),
            occupancy: self.positive("Occupancy"),
            stream_k: self.flag("StreamTiles"),
            fill: self.flag("FillSplit"),
        }
    }

    fn assumptions(
        &self,
        problem: &Description,
        structure: &Structure,
        split: Option<Split>,
        origin: Origin,
    ) -> Result<Assumptions, String> {
        let ty = &problem.ty;
        // AMD's kernels step back from an edge by a whole vector, so they need room for one along m and n.
        let least_free = [0, 1].map(|axis| {
            let needs_room = origin == Origin::Amd && !ty.k_contiguous()[axis] && ty.a != DataType::I8x4;
            if needs_room { self.amd_load_width(ty, structure, axis) } else { 1 }
        });
        let per_slice = self.positive("MinKForGSU").unwrap_or(if origin == Origin::Amd { 256 } else { 0 });
        // AMD takes the flag that older files have for a buffer, whatever its value.
        let has_buffer = split.is_some_and(|split| split.accumulation != Accumulation::Atomic)
            || matches!(self.get("_GlobalAccumulation"), Some(Value::Bool(_)));
        let least_k = if has_buffer { split.map_or(1, |split| split.count) * per_slice } else { 0 };

        let mut sizes = Vec::new();
        for (key, rule) in SIZE_KEYS {
            for (index, value) in self.per_index(key) {
                let index = if index == 2 && !problem.is_batched() { 3 } else { index };
                if index > 3 || matches!(rule(index, value), SizeRule::Multiple(_, 0)) {
                    return Err(format!("{key} cannot ask {value} of size {index}"));
                }
                sizes.push(rule(index, value));
            }
        }
        let mut strides = Vec::new();
        for operand in Operand::ALL {
            let has_initial_stride = if operand < Operand::C { ty.initial_strides_ab } else { ty.initial_strides_cd };
            for (index, value) in self.per_index(STRIDE_KEYS[operand]) {
                if index > 2 {
                    return Err(format!("{} names stride {index}, and a GEMM has 0 to 2", STRIDE_KEYS[operand]));
                }
                // Without initial strides, the problem type already says that the first is 1.
                if index > 0 || has_initial_stride {
                    strides.push((operand, index, value));
                }
            }
        }
        let scalar = |key| self.int(key).filter(|&value| value != 0).map(|value| value as i8);
        Ok(Assumptions {
            multiples: MULTIPLE_KEYS.map(|key| self.positive(key).unwrap_or(1)),
            least_free: self.sides("LeastFreeSizes").unwrap_or(least_free),
            least_k: self.positive("LeastK").unwrap_or(least_k),
            sizes,
            strides,
            alpha: scalar("AssertAlphaValue"),
            beta: scalar("AssertBetaValue"),
            c_is_d: self.flag("AssertCEqualsD"),
            wide_offsets: BUFFER_KEYS.map(|key| self.int(key) == Some(0)),
        })
    }

    /// The elements per load in AMD's kernel. Fractional loads narrow for as long as one each still covers a turn.
    fn amd_load_width(&self, ty: &ProblemType, structure: &Structure, axis: usize) -> u32 {
        let mut width = self.positive(LOAD_WIDTH_KEYS[axis]).or(self.positive("GlobalReadVectorWidth")).unwrap_or(1);
        let least = if ty.a == DataType::F16 { 2 } else { 1 };
        let elements = u64::from(structure.tile[axis]) * u64::from(structure.depth);
        let threads = self.positive("NumThreads").filter(|_| self.positive("FractionalLoad").is_some());
        while width > least && threads.is_some_and(|threads| u64::from(threads) * u64::from(width / 2) >= elements) {
            width /= 2;
        }
        width
    }

    fn int(&self, name: &str) -> Option<i64> {
        self.get(name)?.as_int()
    }

    fn flag(&self, name: &str) -> bool {
        self.int(name) == Some(1)
    }

    /// The value, unless it is absent or one of AMD's ways to say "choose for me".
    fn positive(&self, name: &str) -> Option<u32> {
        self.int(name)?.try_into().ok().filter(|&value| value > 0)
    }

    fn sides<const N: usize>(&self, name: &str) -> Option<[u32; N]> {
        <[i64; N]>::try_from(self.get(name)?.as_ints()?).ok().map(|sides| sides.map(|side| side as u32))
    }

    /// The entries of an assertion, without those that -1 leaves open.
    fn per_index(&self, name: &str) -> impl Iterator<Item = (u8, u64)> {
        let entries = if let Some(Value::Map(entries)) = self.get(name) { &**entries } else { &[] };
        entries.iter().filter_map(|(index, value)| Some((index.parse().ok()?, value.as_int()?.try_into().ok()?)))
    }
}

/// The part of a tile that one multiplication by every thread or wave covers.
pub(super) fn span(multiply: &Multiply) -> [u64; 2] {
    let product = |factors: [u32; 3]| factors.into_iter().map(u64::from).product();
    match *multiply {
        Multiply::Fma { threads } => threads.map(u64::from),
        Multiply::Matrix { shape, blocks_m, waves } => {
            [product([shape.m, blocks_m, waves[0]]), product([shape.n, shape.blocks / blocks_m, waves[1]])]
        }
    }
}
