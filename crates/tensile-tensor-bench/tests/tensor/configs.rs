//! The contractions and convolutions of benchmark configs.

use std::{env, path::Path};

use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use tensile_config::{benchmark::Config, yaml};
use tensile_core::DataType::F32;
use tensile_device::Buffer;
use tensile_reference::Format;
use tensile_tensor::{Arguments, Operation, Plan};
use tensile_tensor_bench::from_config;

use crate::{assert_none, device, faults, options, sample_size};

fn operations(config: &Config) -> Vec<Operation> {
    config.groups.iter().flat_map(|group| &group.contractions).map(from_config).collect()
}

fn config(problem_type: &str, size: &str) -> tensile_config::Result<Config> {
    let group = format!("{{BenchmarkFinalParameters: [ProblemSizes: [{size}]]}}");
    let text = format!("BenchmarkProblems: [[{{DataType: s, UseBeta: False, {problem_type}}}, {group}]]");
    Config::from_node(&yaml::parse(text).unwrap(), &[])
}

fn only_operation(problem_type: &str, size: &str) -> Operation {
    operations(&config(problem_type, size).unwrap()).remove(0)
}

/// The output of a contraction of dense inputs.
fn run(operation: &Operation, inputs: [&[f64]; 2]) -> Vec<f64> {
    let (device, format) = (device(0), Format::new(F32, tensile_core::Fp8Format::Ocp));
    let plan = Plan::new(device.clone(), operation, &options()).unwrap();
    let inputs = inputs.map(|values| Buffer::holding(&*device, &format.encode(values.iter().copied())).unwrap());
    let [output, workspace] =
        [4 * operation.output.volume(), plan.workspace_bytes()].map(|bytes| Buffer::new(&*device, bytes).unwrap());
    let lead = |input: usize| operation.inputs[input].padding.iter().map(|it| it.inside.start).sum::<i64>();
    let addresses = [0, 1].map(|it| inputs[it].address().wrapping_add_signed(-4 * lead(it)));
    let arguments = Arguments::new(&addresses, output.address());
    let arguments = Arguments { workspace: workspace.address(), workspace_bytes: workspace.bytes(), ..arguments };
    plan.run(&arguments, Default::default()).unwrap();
    format.decode(&output.read().unwrap()).collect()
}

#[test]
fn a_padded_mirrored_window_is_a_convolution() {
    let ty = "OperationType: TensorContraction, NumIndicesC: 2, IndexAssignmentsA: [0, 2], IndexAssignmentsB: [2, 1], \
              ZeroPadA: [[0, 2, -1, -1]], MirrorDimsA: [2]";
    let operation = only_operation(ty, "Exact: {sizes: [4, 1, 3], stridesA: [1, 1], padStartA: [1], padEndA: [1]}");
    assert_eq!(run(&operation, [&[1.0, 2.0, 3.0, 4.0], &[1.0, 10.0, 100.0]]), [12.0, 123.0, 234.0, 340.0]);
}

#[test]
fn a_convolution_config_implies_its_indices() {
    let ty = "OperationType: ConvolutionForward, ConvolutionConfig: [Filter: 2x3, Stride: 2x2]";
    let Operation { inputs, output, .. } =
        only_operation(ty, "Exact: {sizes: [5, 6, 7, 8, 2, 3, 9], stridesA: [-1, 11, -1, 22, 132]}");
    let dimensions =
        |tensor: &tensile_tensor::Tensor| tensor.dimensions().map(|(label, _, stride)| (label.0, stride)).collect_vec();
    assert_eq!(dimensions(&inputs[0]), [(5, 1), (4, 11), (0, 2), (1, 22), (6, 132), (3, 1188)]);
    assert_eq!(dimensions(&inputs[1]), [(5, 1), (4, 3), (6, 6), (2, 54), (3, 0)]);
    assert_eq!(output.extents, [5, 6, 7, 8]);
}

/// Beside the loops that define all three. Each side is an image's, a filter's, a stride, a dilation and two pads.
#[test]
fn conv_sizes_are_the_convolution_and_its_gradients() {
    let cases = [
        (["NCHW", "KCYX"], [[5, 3, 1, 2, 2, 1], [6, 2, 1, 1, 0, 0]]),
        (["NHWC", "KYXC"], [[6, 3, 2, 1, 1, 1], [9, 4, 3, 1, 2, 0]]),
        (["CNHW", "CYXK"], [[4, 1, 2, 1, 0, 0], [3, 1, 1, 1, 1, 1]]),
    ];
    iproduct!(cases, [1, 2, 4]).par_bridge().for_each(|(([image, weights], sides), g)| {
        let ([h, y, u, l, p, p_], [w, x, v, j, q, q_], [n, c, k]) = (sides[0], sides[1], [2, 4, 12]);
        let [rows, columns] = sides.map(|[size, taps, step, gap, s, e]| (s + size + e - (taps - 1) * gap - 1) / step + 1);
        // The input, the weights and the output.
        let shapes = [(image, "NCHW", [n, c, h, w]), (weights, "KCYX", [k, c / g, y, x]), (image, "NCHW", [n, k, rows, columns])];
        let place = |tensor: usize, at: [i32; 4]| {
            let (format, usual, extents) = shapes[tensor];
            format.chars().map(|letter| usual.find(letter).unwrap()).fold(0, |sum, it| sum * extents[it] + at[it]) as usize
        };
        let mut random = fastrand::Rng::with_seed(1);
        let given = shapes.map(|(.., extents)| (0..extents.iter().product()).map(|_| random.i8(-4..5).into()).collect_vec());
        let mut expected = given.each_ref().map(|values: &Vec<f64>| vec![0.0; values.len()]);
        let (inputs, outputs) = (c / g, k / g);
        for (n, c, k, row, column, y, x) in iproduct!(0..n, 0..inputs, 0..k, 0..rows, 0..columns, 0..y, 0..x) {
            let [down, across] = [row * u + y * l - p, column * v + x * j - q];
            if (0..h).contains(&down) && (0..w).contains(&across) {
                let at = [place(0, [n, k / outputs * inputs + c, down, across]), place(1, [k, c, y, x]), place(2, [n, k, row, column])];
                for [d, a, b] in [[2, 0, 1], [0, 2, 1], [1, 0, 2]] {
                    expected[d][at[d]] += given[a][at[a]] * given[b][at[b]];
                }
            }
        }

        let size = format!(
            "Conv: {{n: {n}, c: {c}, k: {k}, h: {h}, w: {w}, y: {y}, x: {x}, u: {u}, v: {v}, l: {l}, j: {j}, p: {p}, q: {q}, \
             p_: {p_}, q_: {q_}, g: {g}}}"
        );
        for (name, tensors @ [a, b, d]) in [("Forward", [0, 1, 2]), ("BackwardData", [2, 1, 0]), ("BackwardWeights", [0, 2, 1])] {
            let formats = "ABD".chars().zip(tensors).map(|(letter, it)| format!("Tensor{letter}Format: {}", shapes[it].0));
            let open = ["Filter", "Stride", "Dilation", "PadStart", "PadEnd"].map(|key| format!("{key}: NxN"));
            let ty = format!("OperationType: Convolution{name}, ConvolutionConfig: [{}]", formats.chain(open).join(", "));
            assert_eq!(run(&only_operation(&ty, &size), [&given[a], &given[b]]), expected[d], "{ty}, {size}");
        }
    });
}

/// The indices that AMD's own tests expect.
#[test]
fn backward_weights_has_amds_indices() {
    let ty = "OperationType: ConvolutionBackwardWeights, ConvolutionConfig: [Filter: 3x1]";
    let Operation { inputs, output, .. } = only_operation(ty, "Exact: [3, 4, 5, 6, 7]");
    let indices = [&inputs[0], &inputs[1], &output].map(|it| it.labels.iter().map(|label| label.0).collect_vec());
    assert_eq!(indices, [&[3, 0, 1, 4][..], &[3, 2, 4, 1], &[0, 1, 2]]);
}

#[test]
fn a_bad_convolution_is_refused_with_its_key() {
    for (settings, size, expected) in [
        ("Filter: 3x3x3", "h: 8", "Filter: expected 2 sides"),
        ("Strides: 2x2", "h: 8", "did you mean Stride?"),
        ("TensorBFormat: NCHW", "h: 8", "TensorBFormat: expected a format such as KCYX"),
        ("Filter: 3x3", "h: 8, x: 5", "x is 5, but the ConvolutionConfig's Filter is 3"),
        ("Filter: 3x3", "x: 3", "h is missing"),
        ("Filter: 9x3", "h: 8", "the filter is larger than the padded image"),
        ("Stride: 2x2", "h: 7", "needs an image that it divides"),
        ("GroupCount: 2", "h: 8", "k is 3, which 2 groups do not divide"),
        ("GroupCount: 2", "h: 8, g: 1", "g is 1, but the ConvolutionConfig's GroupCount is 2"),
        ("Stride: 1x1", "h: 8, g: 0", "g: expected at least 1"),
    ] {
        let ty = format!("OperationType: ConvolutionBackwardData, ConvolutionConfig: [{settings}]");
        let error = config(&ty, &format!("Conv: {{n: 1, c: 2, k: 3, w: 8, {size}}}")).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let grouped =
        config("OperationType: ConvolutionForward, ConvolutionConfig: [GroupCount: 2]", "Exact: [4, 4, 4, 4]");
    assert!(grouped.unwrap_err().to_string().contains("give a Conv size"));
}

#[test]
fn a_gemm_takes_its_constant_strides() {
    let config =
        config("OperationType: GEMM, Batched: True, SetConstStrideB: [[2, 0]]", "Exact: [4, 5, 6, 7]").unwrap();
    assert_eq!(config.groups[0].cases[0].problem.tensors.map(|it| it.strides[2]), [28, 0, 20, 20]);
}

#[test]
#[ignore = "needs TENSILE_SHARED_DATA"]
fn shared_contraction_configs_match_the_reference() {
    let root = Path::new(&env::var_os("TENSILE_SHARED_DATA").unwrap()).join("tensile-configs/Tests/extended");
    let files =
        walkdir::WalkDir::new(root).sort_by_file_name().into_iter().flatten().filter(|it| it.file_type().is_file());
    let is_small = |operation: &Operation| operation.extents().unwrap().values().product::<u64>() < 1 << 21;
    let configs = files.filter_map(|file| Config::read(file.path(), &[]).ok()).map(|config| operations(&config));
    let (mut random, configs) = (fastrand::Rng::with_seed(1), configs.filter(|it| !it.is_empty()).collect_vec());
    configs
        .iter()
        .flatten()
        .for_each(|operation| operation.validate().unwrap_or_else(|error| panic!("{error}: {operation:?}")));
    let sample =
        configs.iter().flat_map(|all| random.choose_multiple(all.iter().filter(|it| is_small(it)), sample_size(1)));
    let sample = sample.unique().collect_vec();
    println!("{} sizes of {} configs; {} checked", configs.iter().flatten().count(), configs.len(), sample.len());
    assert!(configs.len() >= 45);
    let scalars = [[2.0, -1.0, 0.0].map(Into::into)];
    assert_none(sample.par_iter().enumerate().flat_map(|(case, it)| faults(case, it, 1, u64::MAX, &scalars)).collect());
}
