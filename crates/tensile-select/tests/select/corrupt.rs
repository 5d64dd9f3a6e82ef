//! Damaged and hostile files give an error that names them, and never a panic.

use std::{fs, path::Path};

use tempfile::TempDir;
use tensile_core::{Accumulation, Split, abi::TileCopies};
use tensile_select::{
    Library,
    catalogue::{Catalogue, Distance, Feature, Forest, Fork, Format, Node, Predicate, Record, Tree},
};

use crate::{exercise::exercise, fixture::*};

fn forest(forks: Vec<Fork>) -> Node {
    let trees = vec![Tree { forks, value: single(1) }];
    Node::DecisionTree(Forest {
        features: vec![Feature::FreeSizeA { index: 0 }],
        trees,
        otherwise: Box::new(single(-1)),
    })
}

fn fork(feature: u32, at_most: i32) -> Fork {
    Fork { feature, threshold: 64.0, at_most, above: -1 }
}

/// A catalogue with something of everything.
fn sample() -> Catalogue {
    let mut record = record_of(1, sgemm(), |interface| {
        interface.split = Some(Split { count: 4, accumulation: Accumulation::BufferPerSlice });
        let copies = Some(TileCopies { a: [32, 16], b: [16, 32], d: Some([32, 32]) });
        interface.extensions = Some(tensile_core::abi::Extensions { alignment: [16; 2], copies, ..extensions() });
    });
    record.problem_predicate = Predicate::SizeMultiple { index: 2, value: 1 };
    let nodes = [forest(vec![fork(0, -2)]), table(Distance::Euclidean, &[([1, 2, 3], 1), ([90, 60, 200], 1)])];
    let library = on_gpus([("gfx90a", None, Node::first_of(nodes.map(|node| (Predicate::TruePred, node))))]);
    Catalogue { version: None, solutions: vec![record], library }
}

/// The message for a file with this content, which must start with the file's name.
#[track_caller]
fn refusal(name: &str, bytes: &[u8]) -> String {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    let message = Library::open(&folder, gfx90a()).unwrap_err().to_string();
    message.strip_prefix(&format!("{}: ", path.display())).unwrap_or_else(|| panic!("{message}")).into()
}

#[track_caller]
fn refusal_of(edit: impl FnOnce(&mut Catalogue)) -> String {
    let mut catalogue = sample();
    edit(&mut catalogue);
    refusal(ENTRY, &catalogue.write(Format::MessagePack))
}

#[test]
fn a_record_by_itself_is_read_back_and_checked() {
    let mut record = sample().solutions.remove(0);
    assert_eq!(Record::from_bytes(&record.to_bytes()).as_ref(), Ok(&record));
    record.mapping.depth = 0;
    assert_eq!(Record::from_bytes(&record.to_bytes()).unwrap_err(), "`depthU` is 0, not from 1 to 65536");
}

#[test]
fn every_truncation_is_refused() {
    let bytes = sample().write(Format::MessagePack);
    assert_eq!(refusal(ENTRY, &[]), "the file is empty");
    assert_eq!(refusal(ENTRY, &[&bytes[..], &[0]].concat()), "1 bytes follow the catalogue");
    for len in 1..bytes.len() {
        let message = refusal(ENTRY, &bytes[..len]);
        assert!(message.ends_with("the file ends too early"), "{len}: {message}");
    }
}

/// The format has no checksum, so a flip inside a number or a kernel's name gives another valid file.
#[test]
fn every_flipped_bit_is_refused_or_survived() {
    let (folder, mut bytes) = (TempDir::new().unwrap(), sample().write(Format::MessagePack));
    let (path, mut refused) = (folder.path().join(ENTRY), 0);
    for bit in 0..8 * bytes.len() {
        bytes[bit / 8] ^= 1 << (bit % 8);
        fs::write(&path, &bytes).unwrap();
        if let Err(error) = exercise(&path) {
            assert!(error.to_string().contains(ENTRY), "bit {bit}: {error}");
            refused += 1;
        }
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
    assert!(refused * 10 > 8 * bytes.len() * 9, "only {refused} of {} flips were refused", 8 * bytes.len());
}

#[test]
fn a_damaged_optional_key_is_not_taken_for_a_new_one() {
    let text = String::from_utf8(sample().write(Format::Yaml)).unwrap();
    let read = |key: &str| Catalogue::from_bytes(text.replace("stridedBatched", key).as_bytes(), Format::Yaml);
    assert_eq!(
        read("stridedBatchee").unwrap_err(),
        "solutions[0].problemType: `stridedBatchee` is a damaged `stridedBatched`"
    );
    assert_eq!(read("keyOfALaterRelease").unwrap(), sample());
}

#[test]
fn references_out_of_range_are_refused() {
    let missing = "the tree names solution 7, which the file does not have";
    assert_eq!(refusal_of(|it| it.library = single(7)), missing);
    assert_eq!(refusal_of(|it| it.library = table(Distance::Euclidean, &[([1, 1, 1], 7)])), missing);
    assert_eq!(refusal_of(|it| it.solutions.push(record(1))), "two solutions have the index 1");
    assert_eq!(
        refusal_of(|it| it.library = table(Distance::Euclidean, &[([1, 1], 1)])),
        "a table has 3 properties, but keys of 2"
    );
    for forks in [vec![], vec![fork(0, 0)], vec![fork(0, 1)], vec![fork(0, -3)], vec![fork(1, -2)]] {
        assert!(refusal_of(|it| it.library = forest(forks)).starts_with("decision tree 0 "));
    }
}

#[test]
fn records_that_cannot_be_launched_are_refused() {
    assert_eq!(refusal_of(|it| it.solutions[0].mapping.depth = 0), "solution 1: `depthU` is 0, not from 1 to 65536");
    assert!(refusal_of(|it| it.solutions[0].mapping.work_group = [u32::MAX; 3]).contains("`workGroup`"));
    assert!(
        refusal_of(|it| it.solutions[0].extensions.as_mut().unwrap().version = 99).contains("version of `extensions`")
    );
}

#[test]
fn placeholders_stay_in_the_folder_and_do_not_loop() {
    let placeholder = |stem: &str| Node::Placeholder { value: stem.into() };
    for stem in ["../outside", "/absolute", "sub/file", ""] {
        assert!(refusal_of(|it| it.library = placeholder(stem)).ends_with("is not the name of a file in this folder"));
    }
    assert_eq!(
        refusal_of(|it| it.library = placeholder("TensileLibrary_lazy_gfx90a")),
        "a placeholder points at this file itself"
    );

    let folder = TempDir::new().unwrap();
    write(&folder.path().join(ENTRY), [], placeholder("part"));
    write(&folder.path().join("part.dat"), [], placeholder("part"));
    let error = Library::open(&folder, gfx90a()).unwrap().best(&request(1, 1, 1)).unwrap_err().to_string();
    assert!(error.contains("part.dat: it has the placeholder \"part\""), "{error}");
}

#[test]
fn a_missing_part_is_an_error_until_it_appears() {
    let folder = TempDir::new().unwrap();
    let rows = [Node::Placeholder { value: "part".into() }, single(2)].map(|node| (Predicate::TruePred, node));
    write(&folder.path().join(ENTRY), [record(2)], Node::first_of(rows));
    let (library, part) = (Library::open(&folder, gfx90a()).unwrap(), folder.path().join("part.dat"));
    let error = || library.best(&request(1, 1, 1)).unwrap_err().to_string();
    assert!(error().starts_with(&format!("{}: No such file", part.display())));
    fs::create_dir(&part).unwrap();
    assert_eq!(error(), format!("{}: not a regular file", part.display()));
    fs::remove_dir(&part).unwrap();
    fs::File::create(&part).unwrap().set_len(Catalogue::MAX_BYTES + 1).unwrap();
    assert!(error().contains("more than the limit"));
    write(&part, [record(1)], single(1));
    assert_eq!(best(&library, &request(1, 1, 1)), Some(1));
}

#[test]
fn absurd_lengths_and_nesting_are_refused() {
    for head in [&b"\xdf"[..], b"\x81\xa9solutions\xdd", b"\x81\xa7version\xdb", b"\x81\xa5other\xdd"] {
        assert!(refusal(ENTRY, &[head, &[0xff; 4]].concat()).ends_with("the file ends too early"));
    }
    let nots = b"\x82\xa4type\xa3Not\xa5value".repeat(100_000);
    let rows = b"\x81\xa7library\x82\xa4type\xa7Problem\xa4rows\x91\x81\xa9predicate";
    assert!(refusal(ENTRY, &[&rows[..], &nots].concat()).ends_with("nested more than 64 deep"));
    assert!(refusal(ENTRY, &[&b"\x81\xa5other"[..], &[0x91; 1_000_000]].concat()).ends_with("the file ends too early"));

    let yaml = |text: String| refusal("TensileLibrary.yaml", text.as_bytes());
    assert!(yaml("[".repeat(1_000_000)).starts_with("brackets are nested"));
    assert!(yaml("[\"]\",".repeat(1_000_000)).starts_with("brackets are nested"));
    assert!(yaml("- ".repeat(10_000)).contains("recursion limit"));
    let doubling = (1..60).map(|level| format!("- &a{level} [*a{0}, *a{0}]\n", level - 1));
    assert!(
        yaml(format!("- &a0 {}\n{}", "x".repeat(100), doubling.collect::<String>()))
            .contains("aliases expand to too much")
    );
}

/// The fuzzer's seeds, and whatever it has found.
#[test]
fn the_fuzzers_inputs_are_survived() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/inputs");
    let outcomes: Vec<_> = fs::read_dir(corpus).unwrap().map(|entry| exercise(&entry.unwrap().path())).collect();
    assert!(outcomes.iter().any(Result::is_ok));
}
