//! `ConvolutionConfig`, and the contraction that a convolution is.
//!
//! Indices are letters here. N is the batch, G the group, and C and K its channels before and after a forward pass. W, H
//! and D run over an image, and X, Y and Z over the filter. A is always the tensor that windows slide over:
//!
//! | operation | A | B | D |
//! |---|---|---|---|
//! | forward | input | weights | output |
//! | backward data | output | weights | input |
//! | backward weights | input | output | weights |

use std::ops::Range;

use itertools::Itertools;

use crate::Result;
use crate::benchmark::Indexed;
use crate::problem_type::{Input, Operation};
use crate::yaml::{Kind, Node};

const IMAGE: &str = "WHD";
const WINDOW: &str = "XYZ";

/// What each side of an image has: its key in the config, its default, and its keys in a `Conv` size, width first.
const SIDES: [(&str, Option<i64>, [&str; 3]); 6] = [
    ("Spatial", None, ["w", "h", "d"]),
    ("Filter", Some(1), ["x", "y", "z"]),
    ("Stride", Some(1), ["v", "u", "#"]),
    ("Dilation", Some(1), ["j", "l", "^"]),
    ("PadStart", Some(0), ["q", "p", "$"]),
    ("PadEnd", Some(0), ["q_", "p_", "$_"]),
];
const FORMATS: [&str; 3] = ["TensorAFormat", "TensorBFormat", "TensorDFormat"];
const FLAGS: [&str; 3] = ["PackedSpatialDims", "PackedFilterDims", "UnrollOnChannel"];

/// A convolution's problem type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Convolution {
    operation: Operation,
    /// The letters of A, B and D, fastest first, with `*` for all the sides.
    formats: [String; 3],
    /// By [`SIDES`] and then by side; `None` where each size has its own.
    sides: [Vec<Option<i64>>; 6],
    /// By [`FLAGS`].
    flags: [bool; 3],
    /// The `GroupCount`, unless each size has its own.
    groups: Option<u32>,
}

/// The letters of A, B and D, fastest first, and all of them in the order that numbers them.
struct Spelling {
    tensors: [String; 3],
    all: String,
    /// The index that B lacks, and that AMD gives it with a stride of 0.
    batch: char,
}

impl Spelling {
    fn index(&self, letter: char) -> Option<u8> {
        self.all.find(letter).map(|index| index as u8)
    }

    /// Cuts each tensor's channels into groups. The weights have every K, but only one group's C.
    fn add_groups(&mut self) {
        for tensor in &mut self.tensors {
            let channels = tensor.find('K').or(tensor.find('C')).expect("every tensor has channels");
            tensor.insert(channels + 1, 'G');
        }
        self.all.push('G');
    }
}

/// Numbers written like 3x1, with the width last and N for any.
fn read_sides(node: &Node, rank: usize, least: i64) -> Result<Vec<Option<i64>>> {
    let side = |text: &str| match text {
        "N" | "n" => Some(None),
        _ => text.parse::<u32>().ok().map(i64::from).filter(|&side| side >= least).map(Some),
    };
    let sides = node.text().ok().and_then(|text| text.rsplit('x').map(side).collect::<Option<Vec<_>>>());
    let example = ["\"3x1\"", "\"3x3x1\""][rank - 2];
    let wrong = || node.expected(format!("{rank} sides such as {example}, each N or at least {least}"));
    sides.filter(|sides| sides.len() == rank).ok_or_else(wrong)
}

/// Only pads may be zero.
fn least(key: &str) -> i64 {
    i64::from(!key.starts_with("Pad"))
}

impl Convolution {
    /// Reads a `ConvolutionConfig`: a map, or a list of them.
    pub(crate) fn read(operation: Operation, config: &Node) -> Result<Self> {
        let maps = if config.is_null() { &[] } else { config.list().unwrap_or(std::slice::from_ref(config)) };
        let entries: Vec<_> = maps.iter().map(Node::entries).flatten_ok().try_collect()?;
        let known = || SIDES.iter().map(|side| side.0).chain(FORMATS).chain(FLAGS).chain(["GroupCount"]);
        if let Some(unknown) = entries.iter().find(|entry| !known().contains(&entry.key())) {
            return Err(unknown.unknown_key(known()));
        }
        let get = |key: &str| entries.iter().copied().rfind(|entry| entry.key() == key);
        // 0 asks for the default, and YAML reads 0x0 as 0.
        let given = |key: &str| get(key).filter(|entry| !matches!(entry.kind(), Kind::Int(0) | Kind::Null));
        let groups = given("GroupCount").map(Node::int).transpose()?;

        let rank = if given(FORMATS[0]).is_some_and(|it| it.text().is_ok_and(|text| text.len() == 5)) { 3 } else { 2 };
        let (weights, output) = match operation {
            Operation::ConvolutionBackwardData => (1, 0),
            Operation::ConvolutionBackwardWeights => (2, 1),
            _ => (1, 2),
        };
        let mut formats = ["*CN"; 3].map(String::from);
        for (tensor, key) in FORMATS.into_iter().enumerate() {
            let (sides, channels) = if tensor == weights { (WINDOW, "CK") } else { (IMAGE, "CN") };
            let usual = if tensor == weights { "*CK".into() } else { formats[0].clone() };
            let read = |node: &Node| {
                let format = node.text()?.chars().rev().collect::<String>().replace(&sides[..rank], "*");
                let example = channels.chars().rev().chain(sides[..rank].chars().rev()).join("");
                let is_sound = format.chars().sorted().eq("*".chars().chain(channels.chars()));
                if is_sound { Ok(format) } else { Err(node.expected(format!("a format such as {example}"))) }
            };
            formats[tensor] = given(key).map_or(Ok(usual), read)?;
        }
        formats[output] = formats[output].replace('C', "K");

        let mut sides = SIDES.map(|(_, usual, _)| vec![usual; rank]);
        for (sides, (key, ..)) in sides.iter_mut().zip(SIDES) {
            *sides = given(key).map_or(Ok(sides.clone()), |node| read_sides(node, rank, least(key)))?;
        }
        let [image, filter, unroll] = FLAGS.map(|key| get(key).map_or(Ok(true), Node::bool));
        Ok(Self { operation, formats, sides, flags: [image?, filter?, unroll?], groups })
    }

    /// Whether it has groups, for which `Exact` and `Range` sizes have no index.
    pub(crate) fn is_grouped(&self) -> bool {
        self.groups.is_some_and(|count| count > 1)
    }

    fn rank(&self) -> usize {
        self.sides[0].len()
    }

    fn spell(&self, image: &str, window: &str) -> Spelling {
        let (free, summed, batch) = match self.operation {
            Operation::ConvolutionBackwardWeights => (window, image, 'C'),
            _ => (image, window, 'N'),
        };
        let [a, b, d] = &self.formats;
        let [a, b, d] = [a.replace('*', &format!("{summed}{free}")), b.replace('*', summed), d.replace('*', free)];
        let channel: String = b.chars().filter(|&it| !d.contains(it) && !summed.contains(it)).collect();
        let (summed, [.., unrolls_on_channel]) = (summed.chars().rev().join(""), self.flags);
        let all = if unrolls_on_channel { format!("{d}{summed}{channel}") } else { format!("{d}{channel}{summed}") };
        Spelling { tensors: [a, format!("{b}{batch}"), d], all, batch }
    }

    /// The number of D's indices, and A and B, as AMD's tool numbers them for `Exact` and `Range` sizes. Where the
    /// config allows, an image's sides share one index, and those of the filter that are 1 have none.
    pub(crate) fn indices(&self) -> (u8, [Input; 2]) {
        let ([_, filter, stride, dilation, before, after], [packs_image, packs_filter, _]) = (&self.sides, self.flags);
        let padded = |&side: &usize| before[side] != Some(0) || after[side] != Some(0);
        let is_one = |sides: &[Option<i64>]| sides.iter().all(|&side| side == Some(1));
        let packs_image = packs_image && is_one(&stride[1..]) && !(0..self.rank()).any(|side| padded(&side));
        let packs_filter = packs_filter && (is_one(&dilation[1..]) || is_one(filter));
        let has_index = |side: &usize| !packs_filter || filter[*side] != Some(1) || padded(side);
        let window: String = (0..self.rank()).filter(has_index).map(|side| &WINDOW[side..=side]).collect();
        let spelling = self.spell(&IMAGE[..if packs_image { 1 } else { self.rank() }], &window);

        let index = |letter: char| spelling.index(letter).map(i64::from);
        let steps = [('W', stride[0]), ('X', dilation[0])].into_iter().filter(|_| self.formats[0].starts_with('*'));
        let pads = IMAGE.chars().zip(WINDOW.chars()).take(self.rank()).enumerate().filter(|(side, _)| padded(side));
        let [a, b, d] =
            spelling.tensors.each_ref().map(|it| it.chars().filter_map(|it| spelling.index(it)).collect_vec());
        let a = Input {
            indices: a,
            constant_strides: steps.filter_map(|(letter, step)| Some([index(letter)?, step?])).collect(),
            zero_pads: pads.filter_map(|(_, (image, window))| Some([index(image)?, index(window)?, -1, -1])).collect(),
            mirrored: vec![],
        };
        let constant_strides = index(spelling.batch).map(|batch| [batch, 0]).into_iter().collect();
        (d.len() as u8, [a, Input { indices: b, constant_strides, ..Input::default() }])
    }

    /// The numbers of one side of a `Conv` size, by [`SIDES`].
    fn side(&self, size: &Node, side: usize) -> Result<[i64; 6]> {
        let mut numbers = [0; 6];
        for (row, (key, _, fields)) in SIDES.into_iter().enumerate() {
            // The pad at the end is that at the start, unless it is given.
            let (field, fixed) = (fields[side], self.sides[row][side]);
            let given = size.get(field).or_else(|| size.get(field.trim_end_matches('_')).filter(|_| fixed.is_none()));
            let missing =
                || size.error(format!("{field} is missing, and the ConvolutionConfig's {key} leaves it open"));
            numbers[row] = match given.map(Node::int::<i32>).transpose()?.map(i64::from).filter(|&it| it != -1) {
                None => fixed.ok_or_else(missing)?,
                Some(number) if number >= least(key) && fixed.is_none_or(|fixed| fixed == number) => number,
                Some(number) => {
                    let allowed = fixed.map_or(format!("at least {}", least(key)), |fixed| fixed.to_string());
                    return Err(
                        size.error(format!("{field} is {number}, but the ConvolutionConfig's {key} is {allowed}"))
                    );
                }
            };
        }
        Ok(numbers)
    }

    /// The number of groups of a `Conv` size.
    fn groups(&self, size: &Node) -> Result<u32> {
        let Some(given) = size.get("g") else { return Ok(self.groups.unwrap_or(1)) };
        match (given.int()?, self.groups) {
            (0, _) => Err(given.expected("at least 1")),
            (count, Some(fixed)) if count != fixed => {
                Err(size.error(format!("g is {count}, but the ConvolutionConfig's GroupCount is {fixed}")))
            }
            (count, _) => Ok(count),
        }
    }

    /// The extents, and A, B and D, of a `Conv` size such as `{n: 8, c: 64, k: 32, h: 14, w: 14}`. Its tensors are dense.
    pub(crate) fn size(&self, size: &Node) -> Result<(Vec<u64>, [Indexed; 3])> {
        let rank = self.rank();
        let known = || SIDES.iter().flat_map(|side| &side.2[..rank]).copied().chain(["n", "c", "k", "g", "count"]);
        if let Some(unknown) = size.entries()?.iter().find(|entry| !known().contains(&entry.key())) {
            return Err(unknown.unknown_key(known()));
        }
        let (groups, mut spelling) = (self.groups(size)?, self.spell(&IMAGE[..rank], &WINDOW[..rank]));
        if groups > 1 {
            spelling.add_groups();
        }
        let index = |letter: char| spelling.index(letter).expect("every letter has an index");
        let mut extents = vec![groups.into(); spelling.all.len()];
        for (letter, key, parts) in [('N', "n", 1), ('C', "c", groups), ('K', "k", groups)] {
            let extent: u32 = size.require(key)?.int()?;
            if !extent.is_multiple_of(parts) {
                return Err(size.error(format!("{key} is {extent}, which {parts} groups do not divide")));
            }
            extents[usize::from(index(letter))] = (extent / parts).into();
        }

        let mut slides: [Vec<Slide>; 3] = Default::default();
        for (side, letters) in IMAGE.chars().zip(WINDOW.chars()).take(rank).enumerate() {
            let [input, filter, stride, dilation, before, after] = self.side(size, side)?;
            let output = (before + input + after - (filter - 1) * dilation - 1).div_euclid(stride) + 1;
            if output < 1 {
                return Err(size.error("the filter is larger than the padded image"));
            }
            let indices @ [image, window] = [letters.0, letters.1].map(index);
            let (lengths, steps, inside) = if self.operation != Operation::ConvolutionBackwardData {
                ([output, filter], [stride, dilation], before..before + input)
            } else if stride == 1 {
                ([input, filter], [1, -dilation], -before..output - before)
            } else if input % stride == 0 && (dilation == 1 || filter == 1) {
                // Each phase of the input meets every `stride`-th weight, so it is a convolution with a shorter filter.
                let (phase, lead) = (extents.len() as u8, (before + stride - 1) / stride);
                let first = stride * lead - before;
                extents.push(stride);
                slides[1].push(Slide { indices: [window, phase], steps: [stride, 1], inside: first..first + filter });
                slides[2].push(Slide { indices: [image, phase], steps: [stride, 1], inside: 0..input });
                ([input / stride, (first + filter - 1) / stride + 1], [1, -1], -lead..output - lead)
            } else {
                return Err(size.error("backward data with a stride needs an image that it divides, and no dilation"));
            };
            [extents[usize::from(image)], extents[usize::from(window)]] = lengths;
            slides[0].push(Slide { indices, steps, inside });
        }

        let tensors = [0, 1, 2].map(|tensor| {
            let letters = spelling.tensors[tensor].chars().filter(|&letter| tensor != 1 || letter != spelling.batch);
            dense(letters.map(index), &extents, &slides[tensor])
        });
        Ok((extents.iter().map(|&extent| extent as u64).collect(), tensors))
    }
}

/// Two indices that step along one dimension of memory, and the values of their sum that exist.
struct Slide {
    indices: [u8; 2],
    steps: [i64; 2],
    inside: Range<i64>,
}

/// A dense tensor with these indices, fastest first. A slide takes the place of its first index.
fn dense(indices: impl Iterator<Item = u8>, extents: &[i64], slides: &[Slide]) -> Indexed {
    let (mut tensor, mut unit) = (Indexed::default(), 1_i64);
    for own in indices.filter(|&own| slides.iter().all(|slide| slide.indices[1] != own)) {
        let times = move |factor: i64| factor.saturating_mul(unit);
        let Some(Slide { indices, steps, inside }) = slides.iter().find(|slide| slide.indices[0] == own) else {
            tensor.dimensions.push((own, unit));
            unit = times(extents[usize::from(own)]);
            continue;
        };
        tensor.dimensions.extend([0, 1].map(|it| (indices[it], times(steps[it]))));
        let [across, within] = [0, 1].map(|it| steps[it] * (extents[usize::from(indices[it])] - 1));
        if inside.start != 0 || within < 0 || across + within >= inside.end {
            tensor.windows.push((*indices, times(inside.start)..times(inside.end)));
        }
        unit = times(inside.end - inside.start);
    }
    tensor
}
