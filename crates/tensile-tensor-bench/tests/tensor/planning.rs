//! Each way to run an operation, the cache of plans, and the faults that hipTensor's changelog records.

use std::{fs, sync::Arc};

use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use tensile_compile::Cache;
use tensile_core::{
    DataType::{self, *},
    Scalar,
};
use tensile_device::{Buffer, Info};
use tensile_tensor::{Arguments, Choice, Operation, Options, Plan, Tensor};
use tensile_tensor_bench::{Case, Trial};

use crate::{assert_none, device, faults, options};

const SCALARS: [Scalar; 3] = Trial::SCALARS;

fn einsum(expression: &str, extents: &str, ty: DataType) -> Operation {
    Case::new("", expression, extents, ty).unwrap().operation
}

#[test]
fn every_kind_of_recipe_is_proposed_and_right() {
    let cases = [
        ("abcd-dbea-ec", "a:40 b:3 c:24 d:36 e:20", F16, "staged"),
        ("abcdef-dega-gfbc", "a:8 b:5 c:3 d:8 e:3 f:4 g:24", F32, "contract"),
        ("ab-cad-dcb", "a:24 b:20 c:50 d:61", F64, "; reduce"),
        ("bij,bjk->bik", "b:3 i:33 j:40 k:17", C32, "contract"),
        ("bik,bkj->bij", "b:9001 i:10 j:9 k:12", F16, "repeats=2"),
        ("ij->", "i:700 j:300", F32, "; reduce"),
        ("iij,j->i", "i:19 j:50", Bf16, "reduce"),
        ("abc->cab", "a:37 b:5 c:70", F16, "map"),
    ];
    let check = |(case, (expression, extents, ty, expected)): (usize, (&str, &str, DataType, &str))| {
        let operation = einsum(expression, extents, ty);
        let described = Plan::alternatives(device(case).info(), &operation, 3, u64::MAX).unwrap().join("\n");
        assert!(described.contains(expected), "{expression}: no {expected:?} in\n{described}");
        faults(case, &operation, 3, u64::MAX, &[SCALARS])
    };
    assert_none(cases.into_par_iter().enumerate().flat_map(check).collect());
}

/// For these, the generator may reject every tile that the model shortlists.
#[test]
fn thin_products_have_plans_on_every_family() {
    let sizes = [[25065, 30, 15], [3001, 3001, 13], [70001, 47, 23], [11, 999, 31]];
    let cases = iproduct!(["sm_90", "sm_80", "gfx942", "gfx1100"], [F16, F64, C64], sizes).collect_vec();
    cases.into_par_iter().for_each(|(gpu, ty, [m, n, k])| {
        let info = Info { target: gpu.parse().unwrap(), compute_units: 132, ..device(0).info().clone() };
        let plans = Plan::alternatives(&info, &einsum("ik,kj->ij", &format!("i:{n} j:{m} k:{k}"), ty), 12, 0).unwrap();
        assert!(plans.iter().any(|plan| plan.starts_with("contract")), "{m}x{n}x{k} in {ty} on {gpu}: {plans:?}");
    });
}

#[test]
fn three_inputs_are_contracted_in_the_cheaper_order() {
    for (extents, between) in [("i:2000 j:2000 k:2000 l:16", 2000 * 16), ("i:8 j:2000 k:2000 l:2000", 8 * 2000)] {
        let bytes = Plan::workspace_estimate(device(0).info(), &einsum("ij,jk,kl->il", extents, F32)).unwrap();
        assert!((4 * between..4 * 2000 * 2000).contains(&bytes), "{extents}: {bytes}");
    }
}

/// hipTensor ignored an output's strides, mixed up inputs with different orders of modes, and read bf16 scalars as zero.
#[test]
fn every_tensor_has_its_own_layout_and_scalars_count_in_bf16() {
    let mut operation = einsum("kmlb,nlbk->mnb", "k:5 l:12 m:20 n:18 b:2", Bf16);
    operation.addend = Some(Tensor::packed(Bf16, &[20, 2, 18]).labelled("mbn".chars()));
    operation.output.strides = vec![1000, 1, 24];
    assert_none(faults(0, &operation, 1, u64::MAX, &[SCALARS]));
}

#[test]
fn with_alpha_zero_the_inputs_are_not_read() {
    for (case, expression) in ["ik,kj->ij", "ik,kl,lj->ij", "ikj->ij"].into_iter().enumerate() {
        let (device, plain) = (device(case), einsum(expression, "i:20 j:20 k:12 l:10", F32));
        let holding = |value: f32| Buffer::holding(&*device, &value.to_le_bytes().repeat(20 * 20 * 12)).unwrap();
        for (addend, expected) in [(None, 0.0_f32), (Some(plain.output.clone()), 6.0)] {
            let plan = Plan::new(device.clone(), &Operation { addend, ..plain.clone() }, &options()).unwrap();
            let ([input, output], workspace) =
                ([f32::NAN, 3.0].map(holding), Buffer::new(&*device, plan.workspace_bytes()).unwrap());
            let arguments = Arguments {
                addend: output.address(),
                scalars: [0.0, 2.0, 0.0].map(Into::into),
                workspace: workspace.address(),
                workspace_bytes: workspace.bytes(),
                ..Arguments::new(&[input.address(); 3], output.address())
            };
            plan.run(&arguments, Default::default()).unwrap();
            assert_eq!(output.read().unwrap()[..4 * 400], expected.to_le_bytes().repeat(400), "{expression}");
        }
    }
}

#[test]
fn offsets_beyond_4_gib_are_reached() {
    let device = device(0);
    let far = |extents: &[u64]| Tensor { strides: vec![1, 1 << 26], ..Tensor::packed(F32, extents) };
    let operation = Operation::einsum("ki,kj->ji", vec![far(&[16, 20]), far(&[16, 18])], far(&[18, 20])).unwrap();
    let plan = Plan::new(device.clone(), &operation, &Options { workspace_limit: 0, ..options() }).unwrap();
    let memory = [(); 2].map(|()| Buffer::new(&*device, 20 << 28).unwrap());
    let line = |buffer: usize, index: u64| memory[buffer].address() + (index << 28);
    (0..20).for_each(|i| device.write(line(0, i), &(i as f32).to_le_bytes().repeat(16)).unwrap());
    plan.run(&Arguments::new(&[line(0, 0); 2], line(1, 0)), Default::default()).unwrap();
    let mut last = [0; 4];
    device.read(line(1, 19) + 4 * 17, &mut last).unwrap();
    assert_eq!(f32::from_le_bytes(last), 16.0 * 19.0 * 17.0);
}

/// hipTensor's plans once depended on their descriptors, and on the device that was current.
#[test]
fn a_measured_plan_keeps_its_own_device_and_outlives_its_operation() {
    let (own, describe) = (device(1), || einsum("ij->ji", "i:40 j:50", F32));
    let plan = Plan::new(own.clone(), &describe(), &Options { choice: Choice::Measure(2), ..options() }).unwrap();
    device(2).make_current().unwrap();
    assert!(Trial::new(&*own, &describe(), 0).unwrap().check(&plan, SCALARS).unwrap().unwrap() < 1e-6);
}

#[test]
fn the_cache_survives_concurrent_and_torn_writes() {
    let (folder, device, operation) = (tempfile::tempdir().unwrap(), device(0), einsum("ij->j", "i:9 j:70", F32));
    let options = Options { cache: Some(Cache::at(folder.path())), ..Options::default() };
    let plan = || Plan::new(Arc::clone(&device), &operation, &options).unwrap();
    let entries = || walkdir::WalkDir::new(&folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let stamps = || entries().map(|entry| entry.metadata().unwrap().modified().unwrap()).sorted().collect_vec();
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(plan))));
    let written = stamps();
    plan();
    assert!(!written.is_empty() && stamps() == written, "a cached plan was made again");

    for entry in entries() {
        let bytes = fs::read(entry.path()).unwrap();
        fs::write(entry.path(), &bytes[..bytes.len() / 2]).unwrap();
    }
    assert!(Trial::new(&*device, &operation, 1 << 20).unwrap().check(&plan(), SCALARS).unwrap().is_ok());
}

#[test]
fn the_check_notices_a_wrong_result() {
    let (device, operation) = (device(0), einsum("ij->ji", "i:40 j:40", F32));
    let other = Plan::new(device.clone(), &einsum("ij->ij", "i:40 j:40", F32), &options()).unwrap();
    assert!(Trial::new(&*device, &operation, 0).unwrap().check(&other, SCALARS).unwrap().is_err());
}
