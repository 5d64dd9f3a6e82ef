//! The nodes, distances and predicates, above all those that AMD's shipped libraries do not use.

use std::assert_matches;

use tensile_core::{Accumulation, Batching, CostModel, DataType, F16Alt, Problem, ProblemType, Split, Transpose};
use tensile_select::{
    Basis, Refusal, Request,
    catalogue::{Catalogue, Distance, ExactRow, Feature, Forest, Fork, Format, Modelled, Node, Predicate, Table, Tree},
};

use crate::fixture::*;

fn never(index: u32) -> tensile_select::catalogue::Record {
    requiring(record(index), Predicate::FalsePred)
}

#[test]
fn each_distance_has_its_own_nearest_row() {
    let rows = [([130, 130, 130], 1), ([100, 100, 170], 2), ([400, 400, 400], 3), ([100, 100, 10], 4)];
    let nearest = |distance, [m, n, k]: [u64; 3]| {
        best(&library([1, 2, 3, 4].map(record), table(distance, &rows)), &request(m, n, k))
    };
    assert_eq!(nearest(Distance::Euclidean, [100; 3]), Some(1));
    assert_eq!(nearest(Distance::Manhattan, [100; 3]), Some(2));
    assert_eq!(nearest(Distance::Euclidean, [100, 100, 60]), Some(4));
    assert_eq!(nearest(Distance::Ratio, [100, 100, 60]), Some(2));
    assert_eq!(nearest(Distance::JensenShannon, [1000, 1000, 100]), Some(4));
    assert_eq!(nearest(Distance::GridBased, [131, 1, 1]), Some(3));
    let random = || (1..40).map(|m| nearest(Distance::Random, [m, 1, 1])).collect::<Vec<_>>();
    assert_eq!(random(), random());
    assert!((1..=4).all(|index| random().contains(&Some(index))));
}

#[test]
fn equality_tries_only_the_first_row_and_reads_nothing_past_the_end() {
    let rows = [([8, 8, 1, 8], 1), ([9, 9, 1, 9], 2), ([9, 9, 1, 9], 1)];
    let library = library([record(1), never(2)], table(Distance::Equality, &rows));
    assert_eq!([7, 8, 9, 10].map(|size| best(&library, &request(size, size, size))), [None, Some(1), None, None]);
}

#[test]
fn a_grid_moves_on_to_later_cells_and_then_back() {
    let rows = [([10, 10, 10], 1), ([20, 20, 10], 2), ([30, 30, 10], 3), ([40, 40, 10], 2)];
    let library = library([record(1), never(2), record(3)], table(Distance::GridBased, &rows));
    assert_eq!([5, 15, 35, 99].map(|size| best(&library, &request(size, size, 10))), [1, 3, 3, 3].map(Some));
}

#[test]
fn far_from_its_cell_a_grid_no_longer_tells_its_rows_apart() {
    let library = library([1, 2].map(record), table(Distance::GridBased, &[([512, 512, 64], 1), ([512, 512, 128], 2)]));
    assert_eq!([512, 1].map(|size| best(&library, &request(size, size, 1 << 20))), [Some(2), Some(1)]);
}

#[test]
fn a_row_may_hold_a_subtree() {
    let mut rows = Table::default();
    rows.push(&[1, 1, 1], 1, 0.0);
    rows.push_subtree(&[50, 50, 50], Node::first_of([(Predicate::SizeEqual { index: 0, value: 50 }, single(2))]), 0.0);
    let library = library([1, 2].map(record), Node::matching(Distance::Euclidean, rows));
    assert_eq!([50, 51].map(|m| best(&library, &request(m, 50, 50))), [Some(2), Some(1)]);
}

#[test]
fn granularity_prefers_exact_sizes_and_then_full_tiles() {
    let mut records = [[64, 32], [48, 32]].map(|tile| record_of(tile[0], sgemm(), |interface| interface.tile = tile));
    records.iter_mut().for_each(|record| record.ideals = [(100, 1000.0)].into());
    let exact = vec![ExactRow { key: [64, 3520, 1, 7], index: 48 }];
    let library = library(records, Node::GranularitySelection { indices: vec![64, 48], exact });
    assert_eq!([(64, 8), (96, 8), (64, 7)].map(|(m, k)| best(&library, &request(m, 3520, k))), [64, 48, 48].map(Some));
}

#[test]
fn the_problem_scale_is_m_times_n() {
    let trees =
        vec![Tree { forks: vec![Fork { feature: 0, threshold: 1000.0, at_most: -2, above: -1 }], value: single(1) }];
    let forest = Forest { features: vec![Feature::ProblemScaleMeasure], trees, otherwise: Box::new(single(2)) };
    let library = library([1, 2].map(record), Node::DecisionTree(forest));
    assert_eq!([(2, 500), (500, 3)].map(|(m, n)| best(&library, &request(m, n, 1))), [Some(1), Some(2)]);
}

/// Solution 1 is fast but must first copy misaligned inputs, and solution 2 takes them as they are.
#[test]
fn the_least_time_counts_the_copy_of_a_misaligned_input() {
    let aligned = |interface: &mut tensile_core::abi::Interface| {
        interface.extensions = Some(tensile_core::abi::Extensions { alignment: [16; 2], ..extensions() });
    };
    let ty = ProblemType::gemm(DataType::F32, Transpose::N, Transpose::N);
    let solution = |tile| {
        let multiply = tensile_core::Multiply::Fma { threads: [16, 16] };
        tensile_core::Solution::new(
            ty,
            tensile_core::Structure { tile, depth: 16, multiply, local_split: 1, wave_size: 32 },
        )
    };
    let (guess, [even, odd]) = (CostModel::guess(&solution([64, 32])), [1000, 1001].map(|m| request(m, 1000, 1000)));
    // One model prices only what misalignment adds, and the other is a constant just above nothing.
    let [counts, more] = [even, odd].map(|request| *guess.terms(&request.problem, 110).values());
    let only = |price: f32, wanted: &dyn Fn(usize) -> bool| CostModel {
        prices: tensile_core::Terms::from_fn(|term| if wanted(term) { price } else { 0.0 }),
        ..guess
    };
    let models = [only(1.0, &|term| counts[term] == 0.0 && more[term] > 0.0), only(1e-6, &|term| counts[term] == 1.0)];
    let candidates = (1..).zip(models).map(|(index, model)| Modelled { index, model }).collect();
    let exact = table(Distance::Equality, &[([1001, 7, 1, 8], 1)]);
    let tree =
        Node::first_of([(Predicate::EqualityMatching, exact), (Predicate::TruePred, Node::LeastTime { candidates })]);
    let library = library([record_of(1, ty, aligned), record(2)], tree);

    let ample = |request: Request| best(&library, &request.with_workspace(u64::MAX));
    assert_eq!([ample(even), ample(odd)], [Some(1), Some(2)]);
    assert_eq!(ample(Request { addresses: [0, 4], ..even }), Some(2));
    assert_eq!([ample(request(1001, 7, 8)), best(&library, &request(1001, 7, 8))], [Some(1), Some(2)]);
    assert_matches!(library.explain(&even).unwrap().basis, Some(Basis::Model(_)));
}

#[test]
fn predicates_are_read_from_yaml_with_keys_in_any_order() {
    let mut problem = Problem::packed(sgemm(), 100, 200, 300, 6);
    (problem.alpha, problem.beta) = ((-1.0).into(), 1.0.into());
    problem.tensors[2].strides[2] += 1;
    // Each holds with the first value, and fails with the second.
    let cases = [
        ("{index: 0, type: BatchSizeMultiple, value: @}", "3", "4"),
        ("{value: @, type: BatchSizeEqual, index: 0}", "6", "1"),
        ("{type: SizeMultiple, index: 3, value: @}", "150", "0"),
        ("{type: SizeEqual, index: @, value: 300}", "3", "4"),
        ("{type: SizeInRange, index: 1, value: @}", "{min: 200}", "{max: 200}"),
        ("{type: MaxProblemSizeGreaterThan, value: @}", "299", "300"),
        ("{type: AIGreaterThanEqual, value: @}", "23", "23.2"),
        ("{type: AILessThanEqual, value: @}", "23.2", "23"),
        ("{type: AlphaValue, value: '@'}", "-1", "1"),
        ("{type: @}", "BetaOne", "BetaZero"),
        ("{type: @}", "LDCEqualsLDD", "CDStridesEqual"),
        ("{type: Not, value: {type: @}}", "FalsePred", "TruePred"),
        ("{type: Or, value: [{type: CEqualsD}, {type: IsAPU, value: @}]}", "false", "1"),
        ("{type: AMDGPU, value: {type: TargetProcessor, value: @}}", "gfx900", "gfx803"),
    ];
    for (form, holds, fails) in cases {
        for (value, expected) in [(holds, Some(1)), (fails, None)] {
            let rows = format!("[{{library: {{index: 1, type: Single}}, predicate: {}}}]", form.replace('@', value));
            let text = format!("\u{feff}library: {{rows: {rows}, type: Problem}}\r\nsolutions: []\r\n");
            let tree = Catalogue::from_bytes(text.as_bytes(), Format::Yaml).unwrap().library;
            assert_eq!(best(&library([record(1)], tree), &Request::new(problem)), expected, "{form} with {value}");
        }
    }
}

#[test]
fn the_compute_type_must_match_too() {
    let half = ProblemType::gemm(DataType::F16, Transpose::N, Transpose::N);
    let wide = ProblemType { compute: DataType::F64, ..half };
    let [usual, unusual] = [half, wide].map(|ty| record_of(1, ty, |_| {}));
    let request = Request::new(Problem::packed(wide, 8, 8, 8, 1));
    assert_eq!(usual.refusal(&request, &gfx90a()), Some(Refusal::Compute(DataType::F32)));
    assert_eq!(best(&library([unusual], single(1)), &request), Some(1));
}

#[test]
fn listing_by_type_tells_the_f16_alternative() {
    let plain = ProblemType::gemm(DataType::F16, Transpose::N, Transpose::N);
    let types = [F16Alt::Off, F16Alt::Truncate, F16Alt::Round].map(|f16_alt| ProblemType { f16_alt, ..plain });
    let records: Vec<_> = (0..).zip(types).map(|(index, ty)| record_of(index, ty, |_| {})).collect();
    let library = library(records, Node::first_of((0..3).map(|index| (Predicate::TruePred, single(index)))));
    for (index, ty) in (0..).zip(&types) {
        assert_eq!(library.of_type(ty).unwrap().iter().map(|choice| choice.record.index).collect::<Vec<_>>(), [index]);
    }
}

#[test]
fn only_rocblas_gets_its_unsound_answers() {
    let ty = ProblemType { batching: Batching::PointerArray, ..sgemm() };
    let in_place = record_of(1, ty, |interface| interface.assumptions.c_is_d = true);
    let mut unconverted =
        record_of(2, ty, |it| it.split = Some(Split { count: 3, accumulation: Accumulation::Atomic }));
    unconverted.mapping.workspace_per_element = 4;
    let sound = Request { atomics_allowed: true, ..Request::new(Problem::packed(ty, 8, 8, 8, 2)).with_workspace(512) };
    for (record, refusal) in [(in_place, Refusal::Predicate(&Predicate::CEqualsD)), (unconverted, Refusal::Unsound)] {
        assert_eq!(record.refusal(&sound, &gfx90a()), Some(refusal));
        assert_eq!(record.refusal(&Request { like_rocblas: true, ..sound }, &gfx90a()), None);
    }
}

/// AMD's host library crashes on a size feature that has none.
#[test]
fn size_features_are_written_with_their_index() {
    use Feature::*;
    for feature in [FreeSizeA { index: 0 }, FreeSizeB { index: 0 }, BatchSize { index: 0 }, BoundSize { index: 0 }] {
        assert_eq!(serde_json::to_value(feature).unwrap()["index"], 0);
    }
}
