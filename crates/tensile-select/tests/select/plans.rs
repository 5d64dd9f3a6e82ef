//! The launches that AMD's recorded answers do not cover: our extensions, stream-K, and problems that must be cut.

use std::assert_matches;

use tensile_core::{
    Accumulation, Batching, DataType, Fusion, Operand, Persistence, Problem, ProblemType, Split, Transpose,
    abi::{Extensions, TileCopies},
    launch::{Geometry, TensorMap},
};
use tensile_select::{Error, Hardware, Kernel, Launch, Plan, Pointers, Refusal, Request, catalogue::Record};

use crate::fixture::*;

const POINTERS: Pointers = Pointers {
    tensors: [0xa << 40, 0xb << 40, 0xc << 40, 0xd << 40],
    workspace: 0xe << 40,
    bias: 0xf << 40,
    scales: [8, 12],
};

fn plan(record: &Record, problem: Problem, hardware: &Hardware) -> Result<Vec<Launch>, Error> {
    Ok(Plan::new(record, &Request::new(problem).with_workspace(u64::MAX), hardware, &POINTERS)?.launches())
}

fn h100() -> Hardware {
    Hardware::new("sm_90", 132)
}

fn words(launch: &Launch, offset: usize) -> Vec<u32> {
    launch.args[offset..].as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect()
}

fn longs(launch: &Launch, offset: usize) -> Vec<u64> {
    launch.args[offset..].as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect()
}

fn names(record: &Record, launches: &[Launch]) -> Vec<String> {
    launches.iter().map(|launch| launch.kernel.name(record).into()).collect()
}

fn half() -> ProblemType {
    ProblemType::gemm(DataType::F16, Transpose::N, Transpose::N)
}

fn mapped() -> Record {
    let copies = Some(TileCopies { a: [64, 16], b: [16, 32], d: Some([64, 32]) });
    record_of(1, half(), |it| {
        it.extensions = Some(Extensions { alignment: [16; 2], copies, overlap: true, ..extensions() })
    })
}

#[test]
fn an_extended_grid_is_whole_clusters_along_x() {
    let geometry = |persistence, m| {
        let record = record_of(1, sgemm(), |interface| {
            interface.persistence = persistence;
            interface.extensions = Some(Extensions { cluster: [2, 1, 4], shared_bytes: 999, ..extensions() });
        });
        plan(&record, Problem::packed(sgemm(), m, 65, 64, 3), &h100()).unwrap()[0].geometry
    };
    let expected =
        |clusters: u32| Geometry { shared_bytes: 999, cluster: 8, ..Geometry::plain([8 * clusters, 1, 1], 256) };
    assert_eq!(geometry(Persistence::Off, 129), expected(2 * 3 * 3));
    assert_eq!(geometry(Persistence::PerUnit(1), 129), expected(132 / 8));
    assert_eq!(geometry(Persistence::PerUnit(1), 1), expected(9));
}

#[test]
fn our_stream_k_launches_every_group_with_a_tile_of_workspace_each() {
    let record = record_of(1, sgemm(), |interface| {
        interface.persistence = Persistence::PerUnit(2);
        interface.extensions = Some(Extensions { stream_k: true, ..extensions() });
    });
    let [main] = &plan(&record, request(8, 8, 8).problem, &h100()).unwrap()[..] else { panic!("one launch") };
    assert_eq!((main.geometry.groups, longs(main, 0).pop()), ([264, 1, 1], Some(POINTERS.workspace)));
    let each = 64 * 32 * 4 + u64::from(Extensions::FLAG_BYTES);
    assert_eq!(record.workspace_bytes(&request(8, 8, 8), &h100()), 264 * each);
}

#[test]
fn tensor_maps_cover_the_tensors_as_stored() {
    let mut problem = Problem::packed(half(), 72, 5, 24, 3);
    problem.tensors[Operand::B].strides[2] = 0;
    problem.tensors[Operand::A].offset = 8;
    let [main] = &plan(&mapped(), problem, &h100()).unwrap()[..] else { panic!("one launch") };
    let map = |arg_offset, address, extents, strides, tile| TensorMap {
        arg_offset,
        address,
        element_bytes: 2,
        tf32: false,
        extents,
        strides,
        tile,
    };
    let expected = [
        map(0, (0xa << 40) + 16, [72, 24, 3], [144, 3456], [64, 16]),
        map(128, 0xb << 40, [24, 5, 1], [48, 240], [16, 32]),
        map(256, 0xd << 40, [72, 5, 3], [144, 720], [64, 32]),
    ];
    assert_eq!((&main.maps[..], words(main, 0).pop()), (&expected[..], Some(1)));

    let [main] = &plan(&mapped(), Problem::packed(half(), 71, 5, 0, 1), &h100()).unwrap()[..] else {
        panic!("one launch")
    };
    assert_eq!((main.maps.len(), words(main, 0).pop()), (0, Some(0)));
}

#[test]
fn a_misaligned_input_is_copied_or_refused() {
    let (record, problem) = (mapped(), Problem::packed(half(), 70, 5, 24, 3));
    let needed = 256 * 24 * 3;
    let refusal = |bytes| record.refusal(&Request::new(problem).with_workspace(bytes), &h100());
    assert_eq!([refusal(needed), refusal(needed - 1)], [None, Some(Refusal::Workspace(needed))]);

    let launches = plan(&record, problem, &h100()).unwrap();
    assert_eq!(names(&record, &launches), ["Realign2", "kernel1"]);
    assert_eq!(longs(&launches[0], 0)[..6], [0xe << 40, 0xa << 40, 128, 128 * 24, 70, 70 * 24]);
    assert_eq!(words(&launches[0], 96), [70, 24, 3, 0, 0, 0]);
    assert_eq!(launches[0].geometry, Geometry { overlap: true, ..Geometry::plain([1; 3], 256) });
    assert_eq!((launches[1].maps[0].address, launches[1].maps[0].strides), (0xe << 40, [256, 256 * 24]));

    let shifted = Request { addresses: [0, 2], ..Request::new(Problem::packed(half(), 72, 5, 24, 1)) };
    assert_eq!(record.workspace_bytes(&shifted, &h100()), 64 * 5);
}

#[test]
fn a_transposed_input_is_mapped_as_its_copy() {
    let mut record = mapped();
    record.extensions.as_mut().unwrap().transposed = [true, false];
    let launches = plan(&record, Problem::packed(half(), 72, 8, 24, 1), &h100()).unwrap();
    assert_eq!(names(&record, &launches), ["Realign2_AT", "kernel1"]);
    let TensorMap { address, extents, strides, .. } = launches[1].maps[0];
    assert_eq!((address, extents, strides), (POINTERS.workspace, [24, 72, 1], [64, 64 * 72]));
}

#[test]
fn an_input_too_large_for_the_workspace_is_copied_in_pieces() {
    let (record, hardware, offered) = (mapped(), h100(), 32 << 20);
    let request = Request::new(Problem::packed(half(), 100_001, 8, 1000, 1));
    assert_matches!(record.refusal(&request.with_workspace(offered - 1), &hardware), Some(Refusal::Workspace(_)));
    assert_eq!(record.refusal(&request.with_workspace(offered), &hardware), None);

    let plan = Plan::new(&record, &request.with_workspace(offered), &hardware, &POINTERS).unwrap();
    let copies: Vec<_> = plan.launches().iter().filter_map(|launch| launch.maps.first().copied()).collect();
    assert_eq!((plan.pieces(), plan.workspace_bytes()), (8, offered));
    assert_eq!(copies.iter().map(|map| map.extents[0]).sum::<u64>(), 100_001);
    assert!(copies.iter().all(|map| map.address == POINTERS.workspace && map.strides[1] <= offered));
}

#[test]
fn a_filling_split_has_the_slices_and_the_workspace_that_the_problem_can_use() {
    let record = record_of(1, sgemm(), |interface| {
        interface.split = Some(Split { count: 512, accumulation: Accumulation::BufferPerSlice });
        interface.extensions = Some(Extensions { fill: 2, ..extensions() });
    });
    let depth = u64::from(record.mapping.depth);
    for (m, turns, slices) in [(64, 10_000, 264), (128, 10_000, 132), (64, 10, 5), (64 * 300, 10_000, 1)] {
        let request = request(m, 8, turns * depth);
        let launches = plan(&record, request.problem, &h100()).unwrap();
        assert_eq!(u64::from(launches[0].geometry.groups[0]), m / 64 * slices);
        assert_eq!(words(&launches[1], 0).pop(), Some(slices as u32));
        assert_eq!(record.workspace_bytes(&request, &h100()), m * 8 * slices * 4);
        assert_matches!(launches[1].kernel, Kernel::Helper(helper) if record.helpers().contains(&helper));
    }
}

#[test]
fn a_fused_epilogue_must_be_asked_for_and_gets_its_pointers() {
    let fusion = Fusion { bias: true, scales: true, ..Fusion::default() };
    let ty = ProblemType { fusion, ..sgemm() };
    let record = record_of(1, ty, |interface| interface.extensions = Some(Extensions { fusion, ..extensions() }));
    assert_eq!(record.refusal(&request(8, 8, 8), &h100()), Some(Refusal::Fusion(fusion)));
    assert!(longs(&plan(&record, Problem::packed(ty, 8, 8, 8, 1), &h100()).unwrap()[0], 0).ends_with(&[
        0xf << 40,
        8,
        12
    ]));
}

#[test]
fn every_helper_that_is_launched_is_listed() {
    let mut seen = std::collections::BTreeSet::new();
    for (input, count) in
        [DataType::F32, DataType::F64, DataType::C32].into_iter().flat_map(|ty| [3, 64, 128].map(|n| (ty, n)))
    {
        let ty = ProblemType::gemm(input, Transpose::N, Transpose::N);
        let record =
            record_of(1, ty, |it| it.split = Some(Split { count, accumulation: Accumulation::BufferPerSlice }));
        for m in [1, 100, 141, 281, 282, 563, 564, 4000] {
            let launches = plan(&record, Problem::packed(ty, m, 100, 9999, 1), &gfx90a()).unwrap();
            let Kernel::Helper(helper) = launches[1].kernel else { panic!("a conversion follows") };
            assert!(record.helpers().contains(&helper), "{helper:?}");
            seen.insert(helper.name());
        }
    }
    for name in ["Cijk_C_PostGSU", "Cijk_S_PostGSU3_VW2", "Cijk_S_PostGSU64_mod64_R4", "Cijk_D_PostGSU32_mod32_R2"] {
        assert!(seen.contains(name), "{name} is not among {seen:?}");
    }
}

#[test]
fn stream_k_clears_only_the_flags_that_it_reserves() {
    let mut record = record(1);
    (record.mapping.stream_k, record.mapping.workspace_per_element, record.mapping.band) = (2, 4, 1);
    let problem = Problem::packed(sgemm(), 640, 320, 100, 3);
    let partials = 110 * 64 * 32 * 4;
    assert_eq!(record.workspace_bytes(&Request::new(problem), &gfx90a()), partials + 4 * 110);

    let launches = plan(&record, problem, &gfx90a()).unwrap();
    assert_eq!(names(&record, &launches), ["WSFlags", "kernel1"]);
    assert_eq!((longs(&launches[0], 0)[0], words(&launches[0], 8)), ((0xe << 40) + partials, vec![110]));
    assert_eq!(launches[1].geometry.groups, [110, 1, 1]);
    // 300 tiles of 7 turns; the 80 that are left over are shared by 110 groups.
    assert!(words(&launches[1], 0).ends_with(&[2100, 5, 110, 80, 10, 0]));
}

#[test]
fn a_wide_batch_stride_is_cut_only_where_it_is_stepped_along() {
    let mut problem = Problem::packed(sgemm(), 8, 8, 8, 3);
    problem.tensors[Operand::A].strides[2] = (1 << 32) + 64;
    let addresses: Vec<_> =
        plan(&record(1), problem, &gfx90a()).unwrap().iter().map(|launch| longs(launch, 16)[..3].to_vec()).collect();
    let expected = [0, 1, 2]
        .map(|batch| [(0xd << 40) + 256 * batch, (0xc << 40) + 256 * batch, (0xa << 40) + ((4 << 32) + 256) * batch]);
    assert_eq!(addresses, expected);

    problem.ty.batching = Batching::PointerArray;
    assert_eq!(plan(&record_of(1, problem.ty, |_| {}), problem, &gfx90a()).unwrap().len(), 1);
}

#[test]
fn a_grid_is_cut_to_the_devices_limits() {
    let groups = |arch, m, n, batch| {
        let launches = plan(&record(1), Problem::packed(sgemm(), m, n, 1, batch), &Hardware::new(arch, 64)).unwrap();
        launches.iter().map(|launch| launch.geometry.groups).collect::<Vec<_>>()
    };
    assert_eq!(groups("gfx1100", 1, 32 * 70_000, 1), [[1, 70_000, 1]]);
    assert_eq!(groups("gfx1201", 1, 32 * 70_000, 1), [[1, 35_008, 1], [1, 34_992, 1]]);
    assert_eq!(groups("gfx1201", 1, 1, 65_537), [[1, 1, 32_769], [1, 1, 32_768]]);
}

#[test]
fn what_cannot_be_cut_is_unsupported() {
    let reason = |record: &Record, problem| match plan(record, problem, &gfx90a()) {
        Err(Error::Unsupported(reason)) => reason,
        other => panic!("{other:?}"),
    };
    assert_eq!(
        reason(&record(1), Problem::packed(sgemm(), 1, 1, 1 << 32, 1)),
        "solution 1: k does not fit its argument"
    );
    let mut problem = Problem::packed(sgemm(), 8, 8, 8, 2);
    problem.tensors[Operand::C].strides = [1, 1 << 32, 0];
    assert!(reason(&record(1), problem).contains("leading dimension"));
    problem.tensors[Operand::C].strides = [1, 8, 1 << 32];
    let only_pairs = requiring(record(1), tensile_select::catalogue::Predicate::BatchSizeEqual { index: 0, value: 2 });
    assert!(reason(&only_pairs, problem).contains("must be cut, but for a piece it requires BatchSizeEqual"));
}
