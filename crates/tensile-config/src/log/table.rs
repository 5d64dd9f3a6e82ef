//! Tables of sizes, as CSV with a header.

use tensile_core::DataType;

use super::Workload;
use super::call::{Fields, is_named};
use crate::benchmark::{Case, MAX_SIZES};
use crate::{Error, Result};

/// One row of a table, for one type.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Its `suite` or `set` column, or nothing.
    pub suite: String,
    /// Its GEMM.
    pub case: Case,
}

/// Adds the rows of a table to `workload`. See [`read_rows`].
pub fn read_sizes(table: &[u8], types: &[DataType], workload: &mut Workload) -> Result<()> {
    read_rows(table, types)?.into_iter().try_for_each(|row| workload.add(row.case))
}

/// Reads each row once for each of `types` or, if there are none, with the type in its `dtype` column.
pub fn read_rows(table: &[u8], types: &[DataType]) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for_each_row(table, &[&["m"], &["n"], &["k"]], |fields| add_row(fields, types, &mut rows)).map(|()| rows)
}

/// Visits the rows of any table, whose header is the first line that has one name from each of `columns`.
pub fn for_each_row(table: &[u8], columns: &[&[&str]], mut visit: impl FnMut(&Fields<'_>) -> Result<()>) -> Result<()> {
    let text = String::from_utf8_lossy(table).replace("\r\n", "\n").replace('\r', "\n");
    let (titles, delimiter) = find_header(&text, columns)?;
    let body = text.splitn(titles + 1, '\n').last().unwrap_or_default();
    let mut reader = reader(body, delimiter);
    let header = reader.headers().map_err(Error::new)?.clone();
    for record in reader.records() {
        let record = record.map_err(Error::new)?;
        // The reader's own count stops before any blank lines that lead the record.
        let start = record.position().map_or((0, 0), |position| (position.line(), position.byte() as usize));
        let blank = body.bytes().skip(start.1).take_while(|&byte| byte == b'\n').count();
        let line = (titles + blank) as u32 + start.0 as u32;
        // A spreadsheet's `#N/A` is no comment.
        if record.iter().all(str::is_empty) || record[0].split(' ').next() == Some("#") {
            continue;
        }
        if record.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Err(
                Error::new(format!("the row has more than the header's {} columns", header.len())).at_line(line)
            );
        }
        visit(&Fields(header.iter().zip(&record).collect())).map_err(|error| error.at_line(line))?;
    }
    Ok(())
}

fn add_row(fields: &Fields<'_>, types: &[DataType], rows: &mut Vec<Row>) -> Result<()> {
    let own = if types.is_empty() {
        let own = fields.data_type(&["dtype", "datatype", "type"])?;
        Some(own.ok_or_else(|| Error::new("the row has no type; add a dtype column, or give --dtype"))?)
    } else {
        None
    };
    for &input in types.iter().chain(&own) {
        let mut ty = fields.problem_type(input)?;
        ty.dest = fields.data_type(&["desttype"])?.unwrap_or(ty.dest);
        let suite = fields.find(&["suite", "set"]).map(|(_, name)| name.into()).unwrap_or_default();
        rows.push(Row { suite, case: fields.case(ty)? });
    }
    if rows.len() > MAX_SIZES { Err(Error::new(format!("more than the limit of {MAX_SIZES} sizes"))) } else { Ok(()) }
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).trim(csv::Trim::All).from_reader(text.as_bytes())
}

/// The number of lines above the one that names the `columns`, and the delimiter with which it does.
fn find_header(text: &str, columns: &[&[&str]]) -> Result<(usize, u8)> {
    let names_all = |line: &str, delimiter: u8| {
        let has = |wanted: &&str| line.split(char::from(delimiter)).any(|name| is_named(name, wanted));
        columns.iter().all(|names| names.iter().any(has))
    };
    let header = |(index, line)| Some((index, b",;\t|".iter().copied().find(|&it| names_all(line, it))?));
    text.split('\n').enumerate().find_map(header).ok_or_else(|| {
        let names: Vec<_> = columns.iter().map(|names| names.join(" or ")).collect();
        let (last, others) = names.split_last().expect("a table has columns");
        Error::new(format!("no line is a header with the columns {} and {last}", others.join(", ")))
    })
}
