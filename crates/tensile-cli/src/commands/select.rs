//! `tensile select`.

use std::{
    collections::{HashMap, hash_map::Entry},
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;
use tensile_core::{Activation, DataType, Fusion, Transpose};
use tensile_select::{
    Choice, Explanation, Hardware, Library, Metric,
    query::{Answer, BatchMode, Query},
};

/// A query is well under a kilobyte, and one that is stored with its answer a few.
const MAX_LINE_BYTES: u64 = 1 << 20;
const REFUSALS_SHOWN: usize = 5;

/// Show which kernel a library selects for a problem, and how it is launched
///
/// The answers are those of rocBLAS's host library, and need no GPU. Ask one question with -m, -n and -k, or give a
/// file with a JSON query on each line to get a JSON answer for each.
#[derive(clap::Args)]
pub struct Args {
    /// The folder with the catalogues, such as OUT/library or rocblas/library
    #[arg(long, value_name = "DIR")]
    library: PathBuf,
    /// A file of JSON queries, or - for standard input
    #[arg(long, value_name = "FILE", conflicts_with = "Question", required_unless_present = "m")]
    queries: Option<PathBuf>,
    /// A CSV file that pins solutions to problems, as rocblas-gemm-tune writes it
    #[arg(long, value_name = "FILE")]
    overrides: Option<PathBuf>,
    #[command(flatten)]
    question: Question,
}

#[derive(clap::Args)]
#[command(next_help_heading = "One question")]
struct Question {
    /// Rows of D
    #[arg(short, long, requires_all = ["n", "k"])]
    m: Option<u64>,
    /// Columns of D
    #[arg(short, long)]
    n: Option<u64>,
    /// The length of the sums
    #[arg(short, long)]
    k: Option<u64>,
    /// The number of products
    #[arg(long, value_name = "COUNT")]
    batch: Option<u64>,
    /// The GPU [default: the library's only one]
    #[arg(long, value_name = "GFX")]
    arch: Option<String>,
    /// Its compute units [default: those of a typical card]
    #[arg(long, value_name = "COUNT")]
    cu_count: Option<u32>,
    /// It shares its memory with the host
    #[arg(long)]
    apu: bool,
    /// The type of A and B: f16, bf16, f32, xf32, f64, c32, c64, i8, f8 or bf8
    #[arg(long, value_name = "TYPE", default_value = "f32")]
    dtype: DataType,
    /// The type of C and D [default: the usual one for --dtype]
    #[arg(long, value_name = "TYPE")]
    dest_type: Option<DataType>,
    /// The type of the sums [default: the usual one for --dtype]
    #[arg(long, value_name = "TYPE")]
    compute_type: Option<DataType>,
    /// How A is stored: N, T or C
    #[arg(long, value_name = "OP", default_value = "N")]
    trans_a: Transpose,
    /// How B is stored: N, T or C
    #[arg(long, value_name = "OP", default_value = "N")]
    trans_b: Transpose,
    /// The leading dimension of A [default: dense]
    #[arg(long)]
    lda: Option<u64>,
    /// The leading dimension of B [default: dense]
    #[arg(long)]
    ldb: Option<u64>,
    /// The leading dimension of C [default: dense]
    #[arg(long)]
    ldc: Option<u64>,
    /// The leading dimension of D [default: that of C]
    #[arg(long)]
    ldd: Option<u64>,
    /// The factor of the product
    #[arg(long, default_value_t = 1.0, allow_negative_numbers = true)]
    alpha: f64,
    /// The factor of C
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true)]
    beta: f64,
    /// C and D are the same memory
    #[arg(long)]
    c_is_d: bool,
    /// Batches come as arrays of pointers
    #[arg(long)]
    pointer_array: bool,
    /// The workspace on offer [default: any]
    #[arg(long, value_name = "BYTES")]
    workspace: Option<u64>,
    /// Forbid atomic sums
    #[arg(long)]
    deterministic: bool,
    /// The tuning to prefer: device_efficiency, cu_efficiency, experimental_dtree or experimental_grid
    #[arg(long, value_parser = |name: &str| serde_json::from_value::<Metric>(name.into()))]
    metric: Option<Metric>,
    /// Multiply f16 inputs as bf16, on gfx90a
    #[arg(long)]
    fp16_alt: bool,
    /// The same, rounding where that truncates
    #[arg(long)]
    fp16_alt_rnz: bool,
    /// Fuse a bias
    #[arg(long)]
    bias: bool,
    /// Fuse scales for A and B
    #[arg(long)]
    scales: bool,
    /// Fuse an activation: relu or gelu
    #[arg(long)]
    activation: Option<Activation>,
    /// List the best COUNT solutions
    #[arg(long, value_name = "COUNT", conflicts_with_all = ["all", "index", "json"])]
    top: Option<usize>,
    /// List every solution that fits
    #[arg(long, conflicts_with_all = ["index", "json"])]
    all: bool,
    /// Plan this solution, or say why it is refused
    #[arg(long)]
    index: Option<u32>,
    /// Answer in JSON, with the packed arguments
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let result = match &args.queries {
        Some(path) => answer_file(&args, path, &mut out),
        None => answer_question(&args, &mut out),
    };
    out.flush()?;
    result
}

impl Args {
    fn open(&self, hardware: Hardware) -> tensile_select::Result<Library> {
        let library = Library::open(&self.library, hardware)?;
        self.overrides.iter().try_fold(library, Library::with_overrides)
    }
}

/// A bad line gets an answer too, so that answers and queries stay in step.
fn answer_file(args: &Args, path: &Path, out: &mut impl Write) -> Result<()> {
    let named = || path.display().to_string();
    let mut input: Box<dyn BufRead> = match path == Path::new("-") {
        true => Box::new(io::stdin().lock()),
        false => Box::new(BufReader::new(File::open(path).with_context(named)?)),
    };
    let (mut libraries, mut line, mut failures) = (HashMap::new(), Vec::new(), 0);
    for number in 1.. {
        let place = || format!("{}:{number}", path.display());
        line.clear();
        if input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).with_context(named)? == 0 {
            break;
        }
        ensure!((line.len() as u64) < MAX_LINE_BYTES, "{}: the line is longer than 1 MiB", place());
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if text.is_empty() {
            continue;
        }
        let answer = answer_line(args, text, &mut libraries).unwrap_or_else(|error| {
            eprintln!("{}: {error}", place());
            failures += 1;
            Answer::Error { reason: error.to_string() }
        });
        if let Answer::Ok { f16_alt_dropped: true, .. } = answer {
            eprintln!("{}: note: {F16_ALT_DROPPED}", place());
        }
        writeln!(out, "{}", serde_json::to_string(&answer)?)?;
        if path == Path::new("-") {
            out.flush()?;
        }
    }
    ensure!(failures == 0, "{failures} of the queries failed");
    Ok(())
}

const F16_ALT_DROPPED: &str = "no kernel with the fp16 alternative fits, so that flag is dropped, as rocBLAS drops it";

fn answer_line(args: &Args, text: &[u8], libraries: &mut HashMap<Hardware, Library>) -> Result<Answer> {
    #[derive(Deserialize)]
    struct Stored {
        query: Option<Query>,
    }
    let query = serde_json::from_slice::<Stored>(text)?.query.map_or_else(|| serde_json::from_slice(text), Ok)?;
    let library = match libraries.entry(query.hardware()?) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => {
            let library = args.open(entry.key().clone())?;
            entry.insert(library)
        }
    };
    Ok(query.answer(library)?)
}

impl Question {
    fn query(&self, folder: &Path) -> Result<Query> {
        let only_one = || {
            std::fs::metadata(folder).with_context(|| folder.display().to_string())?;
            Library::architectures(folder).into_iter().exactly_one().map_err(|mut present| {
                crate::usage(format!(
                    "--arch is needed; {} has libraries for: [{}]",
                    folder.display(),
                    present.join(", ")
                ))
            })
        };
        Ok(Query {
            arch: self.arch.clone().map_or_else(only_one, Ok)?,
            cu_count: self.cu_count,
            is_apu: self.apu,
            ab_type: Some(self.dtype),
            cd_type: self.dest_type,
            compute_type: self.compute_type,
            trans_a: self.trans_a,
            trans_b: self.trans_b,
            m: self.m.unwrap_or_default(),
            n: self.n.unwrap_or_default(),
            k: self.k.unwrap_or_default(),
            batch_count: self.batch,
            batch_mode: if self.pointer_array { BatchMode::PointerArray } else { BatchMode::Strided },
            lda: self.lda,
            ldb: self.ldb,
            ldc: self.ldc,
            ldd: self.ldd.or(self.ldc),
            alpha: Some([self.alpha, 0.0]),
            beta: Some([self.beta, 0.0]),
            c_is_d: self.c_is_d,
            workspace_bytes: self.workspace,
            atomics_allowed: Some(!self.deterministic),
            performance_metric: self.metric.unwrap_or_default(),
            fp16_alt_impl: self.fp16_alt || self.fp16_alt_rnz,
            fp16_alt_impl_rnz: self.fp16_alt_rnz,
            fusion: Fusion { bias: self.bias, scales: self.scales, activation: self.activation.unwrap_or_default() },
            ..Query::default()
        })
    }
}

fn answer_question(args: &Args, out: &mut impl Write) -> Result<()> {
    let (question, query) = (&args.question, args.question.query(&args.library)?);
    let request = query.request().map_err(crate::usage)?;
    let library = args.open(query.hardware().map_err(crate::usage)?)?;
    if question.all || question.top.is_some() {
        let choices = question.top.map_or_else(|| library.all(&request), |count| library.top(&request, count))?;
        ensure!(!choices.is_empty() || question.top == Some(0), library.why_none(&request));
        for Choice { record, .. } in choices {
            writeln!(
                out,
                "{}\t{}\t{}",
                record.index,
                record.workspace_bytes(&request, library.hardware()),
                record.name
            )?;
        }
        return Ok(());
    }
    let explanation = match question.index {
        None => library.explain(&request)?,
        Some(index) => {
            let choice = library.by_index(index)?.with_context(|| format!("the library has no solution {index}"))?;
            if let Some(refusal) = choice.record.refusal(&request, library.hardware()) {
                bail!("solution {index} is refused: {refusal}");
            }
            Explanation { choice: Some(choice), ..Explanation::default() }
        }
    };
    let answer = explanation.choice.map_or(Ok(Answer::NoSolution), |choice| query.answer_with(&library, choice))?;
    if question.json {
        writeln!(out, "{}", serde_json::to_string(&answer)?)?;
    }
    match &answer {
        Answer::NoSolution => bail!(library.why_none(&request)),
        Answer::Unsupported { reason } => bail!("unsupported: {reason}"),
        Answer::Ok { f16_alt_dropped: true, .. } if question.json => eprintln!("note: {F16_ALT_DROPPED}"),
        _ if question.json => {}
        _ => describe(&explanation, &answer, out)?,
    }
    Ok(())
}

fn describe(explanation: &Explanation<'_>, answer: &Answer, out: &mut impl Write) -> io::Result<()> {
    let (Some(choice), Answer::Ok { xf32_fell_back, f16_alt_dropped, required_workspace_bytes, launches, .. }) =
        (explanation.choice, answer)
    else {
        return Ok(());
    };
    let (record, mapping) = (choice.record, &choice.record.mapping);
    let mut line = |label: &str, text: String| writeln!(out, "{label:<10}{text}");
    line("solution", format!("{} (rocBLAS's index {})", record.index, u64::from(record.index) + 1))?;
    line("file", choice.catalogue().display().to_string())?;
    explanation.basis.iter().try_for_each(|basis| line("because", basis.to_string()))?;
    let limit = if record.fills() { "up to " } else { "" };
    let split = if mapping.slices > 1 { format!(", k in {limit}{} slices", mapping.slices) } else { String::new() };
    line("tile", format!("{}x{}x{}{split}", mapping.macro_tile[0], mapping.macro_tile[1], mapping.depth))?;
    line("workspace", format!("{required_workspace_bytes} bytes"))?;
    for launch in launches {
        let (grid, threads) = (launch.num_work_groups.iter().join("x"), launch.work_group_size[0]);
        line("launch", format!("{grid} groups of {threads}: {}", launch.kernel_name))?;
    }
    let notes = [
        (*xf32_fell_back, "no xf32 kernel fits, so this one multiplies in f32"),
        (*f16_alt_dropped, F16_ALT_DROPPED),
        (record.is_unsound(), "this launch omits a conversion that the kernel needs; libtensile's GEMM call avoids it"),
    ];
    notes.iter().filter(|(applies, _)| *applies).try_for_each(|(_, note)| line("note", note.to_string()))?;
    let mut refused = explanation.refused.iter().unique_by(|(choice, _)| choice.record.index);
    for (choice, refusal) in refused.by_ref().take(REFUSALS_SHOWN) {
        line("refused", format!("{}: {refusal}", choice.record.index))?;
    }
    match refused.count() {
        0 => Ok(()),
        more => line("refused", format!("{more} more")),
    }
}
