//! Tables of operations, as people and spreadsheets write them.

use itertools::Itertools;
use tensile_core::DataType::F32;
use tensile_tensor_bench::{is_suite, load_suite};

#[test]
fn spellings_of_a_table_give_the_same_operations() {
    let read =
        |table: &str| load_suite(table.as_bytes(), F32).unwrap().into_iter().map(|it| it.operation).collect_vec();
    let plain = "operation,expression,permutation,extents\nreduce max,ab->a,,a:6 b:20\n,,1 0,4 5\n";
    let saved = "\u{feff}My suite\r\n\r\nOperation;Expression;Permutation;Extents\r\n\
                 Reduce\u{a0} MAX; ab -> a ;;a = 6, b = 20\r\n;;;\r\n;;1,0;4,5";
    assert!(is_suite(saved.as_bytes()) && !is_suite(b"m,n,k\n1,2,3\n"));
    assert_eq!(read(saved), read(plain));
    assert_eq!(read(plain).iter().map(|it| it.output.extents.clone()).collect_vec(), [vec![6], vec![5, 4]]);
}

#[test]
fn a_faulty_table_is_refused_with_its_line() {
    for (table, expected) in [
        ("expression,extents\n\nab->a,a:6 b:2 a:7", "line 3: index 'a' has two extents"),
        ("expression,extents\nab,bc->ac,a:6 b:2 c:7", "line 2: the row has more than the header's 2 columns"),
        ("permutation,extents\n1 0,", "line 2: the row has no extents"),
        ("permutation,sizes\n1 0,4 5", "the columns extents and expression or permutation"),
    ] {
        let error = load_suite(table.as_bytes(), F32).unwrap_err().to_string();
        assert!(is_suite(table.as_bytes()) && error.contains(expected), "{error}");
    }
}
