//! From a [`Solution`] back to the fewest parameters that give it.

use itertools::Itertools;
use tensile_core::{Accumulation, F16Alt, Multiply, Persistence, SizeRule, Solution};

use super::Parameters;
use super::derive::{BUFFER_KEYS, LOAD_WIDTH_KEYS, MULTIPLE_KEYS, STRIDE_KEYS, span};
use crate::yaml::Value;

impl From<&Solution> for Parameters {
    fn from(solution: &Solution) -> Self {
        let Solution { problem, structure, tuning, split, persistence, mapping, assumptions } = solution;
        let mut parameters = Self::default();
        let mut set = |name: &str, value: Option<Value>| value.map(|value| parameters.set(name, value));
        let when = |condition: bool, value: Value| condition.then_some(value);

        let span = span(&structure.multiply);
        let [repeats_m, repeats_n] = [0, 1].map(|axis| structure.tile[axis] / span[axis] as u32);
        match structure.multiply {
            Multiply::Fma { threads: [m, n] } => {
                set("WorkGroup", Some(Value::list([m, n, structure.local_split])));
                set("ThreadTile", Some(Value::list([repeats_m, repeats_n])));
            }
            Multiply::Matrix { shape, blocks_m, waves: [m, n] } => {
                let numbers = [shape.m, shape.n, shape.k, shape.blocks, blocks_m, repeats_m, repeats_n, m, n];
                set("MatrixInstruction", Some(Value::list(numbers)));
                set("WorkGroup", when(structure.local_split > 1, Value::list([16, 16, structure.local_split])));
            }
        }
        set("DepthU", Some(structure.depth.into()));
        set("WavefrontSize", Some(structure.wave_size.into()));
        set("WorkGroupMapping", Some((*mapping).into()));
        set("Fp16AltImpl", when(problem.f16_alt != F16Alt::Off, true.into()));
        set("Fp16AltImplRound", when(problem.f16_alt == F16Alt::Round, true.into()));

        for (key, width) in LOAD_WIDTH_KEYS.into_iter().zip(tuning.load_width) {
            set(key, width.map(Value::from));
        }
        set("Stages", tuning.stages.map(Value::from));
        set("Cluster", tuning.cluster.map(Value::list));
        set("Occupancy", tuning.occupancy.map(Value::from));
        set("StreamTiles", when(tuning.stream_k, true.into()));
        set("FillSplit", when(tuning.fill, true.into()));

        if let Some(split) = split {
            set("GlobalSplitU", Some(split.count.into()));
            let per_slice = split.accumulation == Accumulation::BufferPerSlice;
            set("GlobalSplitUAlgorithm", when(per_slice, "MultipleBuffer".into()));
        }
        match *persistence {
            Persistence::Off => None,
            Persistence::PerUnit(groups) => set("PersistentKernel", Some(groups.into())),
            Persistence::Auto => set("PersistentKernel", Some((-1).into())),
        };

        for (key, multiple) in MULTIPLE_KEYS.into_iter().zip(assumptions.multiples) {
            set(key, when(multiple > 1, multiple.into()));
        }
        set("LeastFreeSizes", when(assumptions.least_free != [1, 1], Value::list(assumptions.least_free)));
        set("LeastK", when(assumptions.least_k > 0, assumptions.least_k.into()));
        set("AssertAlphaValue", assumptions.alpha.map(|value| Value::Int(value.into())));
        set("AssertBetaValue", assumptions.beta.map(|value| Value::Int(value.into())));
        set("AssertCEqualsD", when(assumptions.c_is_d, true.into()));
        for (key, wide) in BUFFER_KEYS.into_iter().zip(assumptions.wide_offsets) {
            set(key, when(wide, false.into()));
        }
        let sizes = assumptions.sizes.iter().map(|rule| match *rule {
            SizeRule::Equal(index, value) => ("AssertSizeEqual", index, value),
            SizeRule::GreaterThan(index, value) => ("AssertSizeGreaterThan", index, value),
            SizeRule::LessThan(index, value) => ("AssertSizeLessThan", index, value),
            SizeRule::Multiple(index, value) => ("AssertSizeMultiple", index, value),
        });
        let strides = assumptions.strides.iter().map(|&(operand, index, value)| (STRIDE_KEYS[operand], index, value));
        let per_index = sizes.chain(strides).map(|(key, index, value)| (key, (index, value as i64)));
        for (key, entries) in per_index.into_group_map() {
            set(key, Some(Value::map(entries)));
        }
        parameters
    }
}
