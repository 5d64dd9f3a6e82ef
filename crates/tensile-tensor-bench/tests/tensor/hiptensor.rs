//! hipTensor's test descriptions, in which every key holds a list and the tests are their product.
//!
//! Its compute type is a least precision, which ours always meets, so cases that differ only in that are one here.

use std::{
    collections::HashMap,
    env, fs,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
    time::Instant,
};

use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde_yaml::Value;
use tensile_core::{DataType, Scalar};
use tensile_tensor::{Binary, Choice, Compiled, Kind, Label, Operation, Options, Plan, Tensor};

use crate::{assert_none, device, faults_of, options, sample_size};

/// An operation, how many of its plans to check, and the limit on workspace.
type Key = (Operation, usize, u64);

fn list<T: DeserializeOwned>(file: &Value, key: &str) -> Vec<T> {
    serde_yaml::from_value(file[key].clone()).unwrap_or_else(|error| panic!("{key}: {error}"))
}

fn types(file: &Value) -> Vec<Vec<Option<DataType>>> {
    use DataType::*;
    let known = [("R_16F", F16), ("R_16BF", Bf16), ("R_32F", F32), ("R_64F", F64), ("C_32F", C32), ("C_64F", C64)];
    let find = |name: &String| known.iter().find(|(suffix, _)| name.ends_with(suffix)).map(|&(_, ty)| ty);
    list::<Vec<String>>(file, "Tensor Data Types").iter().map(|names| names.iter().map(find).collect()).collect()
}

fn operator<T: std::str::FromStr<Err: std::fmt::Debug>>(name: &str) -> T {
    name.trim_start_matches("HIPTENSOR_OP_").parse().unwrap()
}

fn scalars(file: &Value) -> Vec<[Scalar; 3]> {
    let scalar = |value: &Value| {
        let part = |index: usize| value.get(index).and_then(Value::as_f64);
        Scalar { re: value.as_f64().or(part(0)).unwrap(), im: part(1).unwrap_or_default() }
    };
    let all =
        |key: &str| file[key].as_sequence().map_or(vec![Scalar::default()], |list| list.iter().map(scalar).collect());
    iproduct!(all("Alphas"), all("Betas")).map(|(alpha, beta)| [alpha, beta, Scalar::default()]).collect()
}

fn tensor(ty: DataType, extents: &[u64], modes: &[i32]) -> Tensor {
    Tensor::packed(ty, extents).labelled(modes.iter().copied().map(Label))
}

/// The tensor that has some of another's modes.
fn picked(ty: DataType, extents: &[u64], modes: &[i32]) -> Tensor {
    tensor(ty, &modes.iter().map(|&mode| extents[mode as usize]).collect_vec(), modes)
}

fn contractions(file: &Value) -> Vec<Key> {
    let (lengths, modes) = (list::<[Vec<u64>; 3]>(file, "Lengths"), list::<[Vec<i32>; 3]>(file, "Modes"));
    let shapes = lengths.iter().zip(modes.iter().cycle()).collect_vec();
    let counts =
        list::<String>(file, "Algorithm Types").into_iter().map(|it| if it.ends_with("PATIENT") { 2 } else { 1 });
    let limits =
        list::<String>(file, "Worksize Prefs").into_iter().map(|it| if it.ends_with("MIN") { 0 } else { u64::MAX });
    let cases = iproduct!(types(file), shapes, counts, limits).map(|(types, (lengths, modes), count, limit)| {
        let [a, b, addend, output] =
            [0, 1, 2, 3].map(|it| Some(tensor(types[it]?, &lengths[it.min(2)], &modes[it.min(2)])));
        let inputs = vec![a.unwrap(), b.unwrap()];
        (Operation { kind: Kind::Contraction, inputs, addend, output: output.unwrap() }, count, limit)
    });
    cases.collect()
}

fn permutations(file: &Value) -> Vec<Key> {
    let (lengths, orders) = (list::<Vec<u64>>(file, "Lengths"), list::<Vec<i32>>(file, "Permuted Dims"));
    let cases = iproduct!(types(file), &lengths, &orders, list::<[String; 2]>(file, "Operators")).map(
        |(types, lengths, order, ops)| {
            let inputs = vec![Tensor { op: operator(&ops[0]), ..Tensor::packed(types[0].unwrap(), lengths) }];
            let output = Tensor { op: operator(&ops[1]), ..picked(inputs[0].ty, lengths, order) };
            (Operation { kind: Kind::Elementwise([Binary::Add; 2]), inputs, addend: None, output }, 1, 0)
        },
    );
    cases.collect()
}

fn reductions(file: &Value) -> Vec<Key> {
    let (lengths, kept) = (list::<Vec<u64>>(file, "Lengths"), list::<Vec<i32>>(file, "Output Dims"));
    let cases =
        iproduct!(types(file), &lengths, &kept, list::<String>(file, "Operators")).map(|(types, lengths, kept, op)| {
            let (inputs, output) =
                (vec![Tensor::packed(types[0].unwrap(), lengths)], picked(types[0].unwrap(), lengths, kept));
            (
                Operation { kind: Kind::Reduction(operator(&op)), inputs, addend: Some(output.clone()), output },
                1,
                u64::MAX,
            )
        });
    cases.collect()
}

/// An operation, with every count of plans, limit on workspace and set of scalars that it is listed with.
struct Listed {
    operation: Operation,
    ways: Vec<(usize, u64)>,
    scalars: Vec<[Scalar; 3]>,
}

/// The distinct operations in a folder's files. Those that come to the same addresses are one.
fn listed(folder: &str, read: fn(&Value) -> Vec<Key>) -> Vec<Listed> {
    let root = Path::new(&env::var_os("TENSILE_SHARED_DATA").unwrap()).join("hiptensor-cases/test").join(folder);
    let files = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().flatten();
    let texts = files.filter(|entry| entry.file_type().is_file()).map(|entry| fs::read(entry.path()).unwrap());
    let (mut places, mut all) = (HashMap::new(), vec![]);
    for text in texts.unique() {
        let file: Value = serde_yaml::from_slice(&text).unwrap();
        let own = scalars(&file);
        for (operation, count, limit) in read(&file) {
            let place = *places.entry(operation.canonical()).or_insert(all.len());
            all.extend((place == all.len()).then(|| Listed { operation, ways: vec![], scalars: vec![] }));
            let Listed { ways, scalars, .. } = &mut all[place];
            ways.extend(Some((count, limit)).filter(|way| !ways.contains(way)));
            scalars.extend(own.iter().filter(|it| !scalars.contains(it)).collect_vec());
        }
    }
    all
}

/// Checks each distinct plan of some operations, whose kernels are compiled together.
fn faults(number: usize, batch: &[(usize, &Listed)]) -> Vec<String> {
    let device = device(number);
    let asked = |(count, workspace_limit)| Options { choice: Choice::Measure(count), workspace_limit, ..options() };
    let requests = batch.iter().flat_map(|(_, it)| it.ways.iter().map(|&way| (&it.operation, asked(way))));
    let mut compiled = Compiled::together(device.info(), &requests.collect_vec()).unwrap().into_iter();
    let check = |&(case, Listed { operation, ways, scalars }): &(usize, &Listed)| {
        let own = compiled.by_ref().take(ways.len()).flatten().map(|it| Plan::load(&device, operation, it).unwrap());
        let plans = own.unique_by(|plan| plan.description().to_owned()).collect_vec();
        faults_of(&*device, case, operation, &plans, scalars)
    };
    batch.iter().flat_map(check).collect()
}

fn check(folder: &str, read: fn(&Value) -> Vec<Key>, most_together: usize) {
    let mut all = listed(folder, read);
    fastrand::Rng::with_seed(1).shuffle(&mut all);
    let shard = env::var("TENSILE_TEST_SHARD").unwrap_or("0/1".into());
    let (index, count) = shard.split('/').map(|number| number.parse().unwrap()).collect_tuple().unwrap();
    let own = all.iter().enumerate().take(sample_size(30)).skip(index).step_by(count).collect_vec();
    assert!(!own.is_empty());
    // Batches take the emulated GPUs in turn, so even a small sample has three.
    let (size, start, done) = (most_together.min(own.len().div_ceil(3)), Instant::now(), AtomicUsize::new(0));
    let check = |(number, batch): (usize, &[(usize, &Listed)])| {
        let faults = faults(number, batch);
        faults.iter().for_each(|fault| println!("{fault}"));
        let (before, seconds) = (done.fetch_add(batch.len(), Ordering::Relaxed), start.elapsed().as_secs());
        let (done, total) = (before + batch.len(), own.len());
        if 10 * done / total > 10 * before / total {
            println!("{folder}, part {shard} of {} operations: {done} of {total} after {seconds} s", all.len());
        }
        faults
    };
    assert_none(own.par_chunks(size).enumerate().flat_map(check).collect());
}

#[test]
#[ignore = "needs TENSILE_SHARED_DATA"]
fn shared_hiptensor_contractions_match_the_reference() {
    check("01_contraction", contractions, 1);
}

#[test]
#[ignore = "needs TENSILE_SHARED_DATA"]
fn shared_hiptensor_permutations_match_the_reference() {
    check("02_permutation", permutations, 40);
}

#[test]
#[ignore = "needs TENSILE_SHARED_DATA"]
fn shared_hiptensor_reductions_match_the_reference() {
    check("03_reduction", reductions, 40);
}
