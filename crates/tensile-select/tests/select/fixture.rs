//! Small libraries, made in memory.

use std::{fs, path::Path};

use tempfile::TempDir;
use tensile_core::{
    DataType, Multiply, Persistence, Problem, ProblemType, Solution, Structure, Transpose,
    abi::{Extensions, Interface},
};
use tensile_select::{
    Hardware, Library, Request,
    catalogue::{Catalogue, Distance, Format, Node, Predicate, Record, Row, Table},
};

pub const ENTRY: &str = "TensileLibrary_lazy_gfx90a.dat";

pub fn sgemm() -> ProblemType {
    ProblemType::gemm(DataType::F32, Transpose::N, Transpose::N)
}

pub fn request(m: u64, n: u64, k: u64) -> Request {
    Request::new(Problem::packed(sgemm(), m, n, k, 1))
}

pub fn gfx90a() -> Hardware {
    Hardware::new("gfx90a", 110)
}

pub fn extensions() -> Extensions {
    let (shared_bytes, overlap, copies, fusion, stream_k, transposed, fill) = Default::default();
    let (cluster, alignment) = ([1; 3], [1; 2]);
    Extensions { version: 1, shared_bytes, cluster, overlap, alignment, transposed, copies, fusion, stream_k, fill }
}

/// A solution with a tile of 64×32×16, after `edit` has changed its interface.
pub fn record_of(index: u32, ty: ProblemType, edit: impl FnOnce(&mut Interface)) -> Record {
    let (tile, depth, multiply) = ([64, 32], 16, Multiply::Fma { threads: [16, 16] });
    let solution = Solution::new(ty, Structure { tile, depth, multiply, local_split: 1, wave_size: 64 });
    let (persistence, assumptions) = (Persistence::Off, Default::default());
    let mut interface =
        Interface { threads: 256, tile, depth, mapping: 8, split: None, persistence, assumptions, extensions: None };
    edit(&mut interface);
    Record::new(index, format!("kernel{index}"), &solution, &interface)
}

pub fn record(index: u32) -> Record {
    record_of(index, sgemm(), |_| {})
}

pub fn requiring(mut record: Record, predicate: Predicate) -> Record {
    record.problem_predicate = Predicate::all([record.problem_predicate, predicate]);
    record
}

pub fn single(index: i64) -> Node {
    Node::Single { index }
}

pub fn table<const N: usize>(distance: Distance, rows: &[([u64; N], u32)]) -> Node {
    let mut table = Table::default();
    rows.iter().for_each(|(key, index)| table.push(key, *index, 1.0));
    Node::matching(distance, table)
}

pub fn on_gpus<const N: usize>(rows: [(&str, Option<u32>, Node); N]) -> Node {
    let row = |(arch, units, library)| Row { predicate: Predicate::for_gpu(arch, units, None), library };
    Node::Hardware { rows: rows.map(row).into() }
}

pub fn write(path: &Path, solutions: impl Into<Vec<Record>>, library: Node) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, Catalogue { version: None, solutions: solutions.into(), library }.write(Format::of(path))).unwrap();
}

/// A library of one file.
pub fn library(solutions: impl Into<Vec<Record>>, tree: Node) -> Library {
    let folder = TempDir::new().unwrap();
    write(&folder.path().join(ENTRY), solutions, tree);
    Library::open(&folder, gfx90a()).unwrap()
}

pub fn best(library: &Library, request: &Request) -> Option<u32> {
    library.best(request).unwrap().map(|choice| choice.record.index)
}
