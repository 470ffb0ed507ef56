//! The GPU against the CPU, for the ops that sort, index, pad, convert, and transpose a convolution.
//!
//! Every result must agree to the last bit, and every error to the last letter.

use chainrt::transfer_guard::{self, Level};
use chainrt::{DType, DTypes, Device, Tensor};

use crate::common::{program, tensor, vector};
use crate::kernels::{FLOATS, small, within};
use crate::{GPU, call, strictly_on};

const NUMBERS: [DType; 5] = [DType::F32, DType::F16, DType::BF16, DType::I32, DType::I64];

/// The results of an op, or its error, on the CPU and on the GPU.
fn both(op: &str, attributes: &str, inputs: &[Tensor]) -> [Result<Vec<Tensor>, String>; 2] {
    let names = |prefix: &str, count: usize| (0..count).map(|index| format!("%{prefix}{index}")).collect::<Vec<_>>();
    let count = if op == "TopKV2" { 2 } else { 1 };
    let (parameters, operands) = (names("x", inputs.len()).join(": !T, "), names("x", inputs.len()).join(", "));
    let (results, types) = (names("y", count).join(", "), vec!["!T"; count].join(", "));
    let program = program(&format!(
        "func.func @main({parameters}: !T) -> ({types}) {{
          {results} = exec \"tf.{op}\"({operands}) {{{attributes}}} : {count}
          tfrt.return {results} : {types}
        }}"
    ));
    [Device::HOST, GPU]
        .map(|device| call(&strictly_on(device, &program), device, "main", inputs).map_err(|error| error.to_string()))
}

#[track_caller]
fn assert_same(op: &str, attributes: &str, inputs: &[Tensor]) {
    let [cpu, gpu] = both(op, attributes, inputs).map(|outcome| outcome.unwrap_or_else(|error| panic!("{error}")));
    let types: Vec<_> = inputs.iter().map(|input| (input.dtype(), input.shape())).collect();
    assert!(cpu == gpu, "{op} {{{attributes}}} of {types:?}: the CPU gives {cpu:?}, and the GPU {gpu:?}");
}

#[track_caller]
fn assert_same_error(op: &str, inputs: &[Tensor], message: &str) {
    let [cpu, gpu] = both(op, "", inputs).map(Result::unwrap_err);
    assert!(cpu == gpu && gpu.contains(message), "the CPU says {cpu}, and the GPU {gpu}");
}

/// Random integers in `0..limit`.
fn below(limit: i32, dtype: DType, shape: &[usize]) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(limit as u64);
    let elements: Vec<i32> = (0..shape.iter().product()).map(|_| rng.i32(0..limit)).collect();
    tensor(shape, &elements).cast(dtype).unwrap()
}

fn sorted_below(limit: i32, len: usize) -> Tensor {
    let mut ids = below(limit, DType::I32, &[len]).as_slice::<i32>().unwrap().to_vec();
    ids.sort_unstable();
    vector(&ids)
}

#[test]
fn transposed_convolutions_of_every_geometry() {
    let explicit = "padding = \"EXPLICIT\", explicit_paddings = [0, 0, 4, 1, 0, 3, 0, 0]";
    // The images, the filter, the gradient, the strides, and the other attributes.
    let ways = [
        ([2, 10, 12, 8], [4, 4, 8, 6], [2, 5, 6, 6], [2, 2], "padding = \"SAME\""),
        ([2, 9, 8, 3], [3, 2, 3, 5], [2, 4, 3, 5], [2, 3], "padding = \"VALID\""),
        ([1, 9, 9, 4], [3, 3, 4, 1], [1, 9, 9, 1], [1, 1], "padding = \"SAME\", dilations = [1, 2, 3, 1]"),
        ([3, 6, 5, 1], [2, 3, 1, 4], [3, 5, 3, 4], [2, 2], explicit),
        ([2, 7, 7, 4], [1, 1, 4, 8], [2, 7, 7, 8], [1, 1], "padding = \"VALID\""),
        ([2, 7, 7, 4], [1, 1, 4, 8], [2, 3, 3, 8], [3, 3], "padding = \"VALID\""),
        ([2, 4, 6, 6], [3, 3, 4, 5], [2, 5, 3, 3], [1, 1], "padding = \"SAME\", data_format = \"NCHW\""),
        ([1, 2, 2, 4], [3, 3, 4, 2], [1, 0, 0, 2], [1, 1], "padding = \"VALID\""),
    ];
    let check =
        |dtype,
         (images, filter, gradient, [down, across], more): ([i32; 4], [usize; 4], [usize; 4], [i32; 2], &str)| {
            let strides = if more.contains("NCHW") { [1, 1, 2, 2] } else { [1, down, across, 1] };
            let inputs = [vector(&images), small(dtype, &filter), small(dtype, &gradient)];
            assert_same("Conv2DBackpropInput", &format!("strides = {strides:?}, {more}"), &inputs);
        };
    FLOATS.into_iter().for_each(|dtype| ways.into_iter().for_each(|way| check(dtype, way)));
    // The contributions of these take two bands, which meet inside the second image.
    check(DType::F32, ([2, 180, 128, 32], [5, 5, 32, 2], [2, 90, 64, 2], [2, 2], "padding = \"SAME\""));
}

#[test]
fn top_k_of_rows_that_share_a_tile_fill_one_or_are_merged() {
    let sizes =
        [(700, 6, 2), (5, 1, 1), (3, 2048, 2048), (2, 2049, 5), (2, 9000, 9000), (1, 9000, 3000), (1, 50_001, 300)];
    for (dtype, (rows, len, k)) in [DType::F32, DType::I64].into_iter().flat_map(|dtype| sizes.map(|s| (dtype, s))) {
        assert_same("TopKV2", "", &[within(900, dtype, &[rows, len]), Tensor::scalar(k)]);
    }
    for (dtype, index_type) in NUMBERS.into_iter().zip(["i16", "i64", "i32", "i64", "i16"]) {
        let inputs = [within(200, dtype, &[2, 2500]), Tensor::scalar(70)];
        assert_same("TopKV2", &format!("index_type = {index_type}"), &inputs);
    }
    let odd = [0.0, -0.0, f32::NAN, f32::NEG_INFINITY, -1.5, -f32::NAN, f32::INFINITY, 0.0, -2.5, f32::MAX];
    assert_same("TopKV2", "", &[vector(&odd), Tensor::scalar(10)]);
    assert_same("TopKV2", "", &[vector(&[0, i32::MIN, i32::MAX, -1, i32::MIN]), Tensor::scalar(5)]);
    assert_same("TopKV2", "", &[vector(&[1 << 40, i64::MIN, i64::MAX, -1, i64::MIN]), Tensor::scalar(5)]);
}

#[test]
fn gathers_by_any_number_of_coordinates() {
    for (dtype, index_dtype) in [(DType::U8, DType::I16), (DType::F16, DType::I32), (DType::F64, DType::I64)] {
        for depth in [0, 1, 3, 8, 10] {
            let inputs = [within(100, dtype, &[2; 10]), below(2, index_dtype, &[30, 11, depth])];
            assert_same("GatherNd", "", &inputs);
        }
    }
    let inputs = [small(DType::F32, &[3, 4, 5]), tensor(&[4, 2], &[2, 3, 0, 4, -1, 0, 1_i64 << 62, 1])];
    assert_same("GatherNd", "bad_indices_policy = \"IGNORE\"", &inputs);
    assert_same_error("GatherNd", &inputs, "indices[1] = [0,4] is out of bounds for [3,4,5]");
    let early = [small(DType::F32, &[2; 9]), tensor(&[1, 9], &[0, 2, 0, 0, 0, 0, 0, 0, 1])];
    assert_same_error("GatherNd", &early, "indices[0] = [0,2,0,0,0,0,0,0,1] is out of bounds");
}

#[test]
fn reflections_bands_and_ranges() {
    for dtype in [DType::U8, DType::F16, DType::F32, DType::Complex128] {
        for mode in ["mode = \"REFLECT\"", "mode = \"SYMMETRIC\""] {
            for sides in [[0, 0, 3, 3, 2, 5, 0, 0], [1, 0, 0, 19, 1, 1, 3, 1], [0; 8]] {
                assert_same("MirrorPad", mode, &[within(100, dtype, &[2, 20, 17, 4]), tensor(&[4, 2], &sides)]);
            }
        }
        for [lower, upper] in [[-1, 0], [0, -1], [2, 5], [20, 17], [0, 0]].map(|band| band.map(Tensor::scalar)) {
            assert_same("MatrixBandPart", "", &[within(100, dtype, &[3, 20, 17]), lower, upper]);
        }
    }
    for dtype in NUMBERS {
        for terms in [[-7.0, 3000.0, 3.0], [900.0, -5.0, -1.1], [4.0, 4.0, 1.0_f32]] {
            assert_same("Range", "", &terms.map(|term| Tensor::scalar(term).cast(dtype).unwrap()));
        }
    }
    assert_same("Range", "", &[i64::MIN, i64::MAX, 1 << 60].map(Tensor::scalar));
}

#[test]
fn where_finds_marks_in_any_number_of_axes() {
    let shapes: [&[usize]; 6] = [&[], &[0, 3], &[5], &[70, 1001], &[3, 1, 40, 7], &[2; 10]];
    for (dtype, shape) in [DType::Bool, DType::F32, DType::I64].into_iter().flat_map(|d| shapes.map(|s| (d, s))) {
        assert_same("Where", "", &[within(1, dtype, shape)]);
    }
    assert_same("Where", "", &[vector(&[false; 9])]);
    assert_same("Where", "", &[vector(&[f32::NAN, -0.0, 0.5])]);
}

#[test]
fn segments_that_a_thread_or_a_team_reduces() {
    // With 90 ids for 200 rows some segments are empty, and with 3 for 5000 each has a team.
    let sizes = [(200, 90, 33), (5000, 3, 2)];
    for (dtype, (rows, count, columns)) in NUMBERS.into_iter().flat_map(|dtype| sizes.map(|s| (dtype, s))) {
        let (data, ids) = (small(dtype, &[rows, columns]), sorted_below(count, rows));
        for op in ["SegmentSum", "SegmentMean", "SegmentMax", "SegmentMin"] {
            assert_same(op, "", &[data.clone(), ids.clone()]);
        }
        let unsorted = [data.clone(), within(count - 1, DType::I32, &[rows]), Tensor::scalar(count + 1)];
        for op in ["UnsortedSegmentSum", "UnsortedSegmentMax", "UnsortedSegmentMin"] {
            assert_same(op, "", &unsorted);
        }
        let picked = [data, below(rows as i32, DType::I64, &[rows]), ids, Tensor::scalar(count + 2)];
        assert_same("SparseSegmentSum", "", &picked[..3]);
        if FLOATS.contains(&dtype) {
            assert_same("SparseSegmentMeanWithNumSegments", "", &picked);
            assert_same("SparseSegmentSqrtN", "", &picked[..3]);
        }
    }
    let (data, count) = (small(DType::I32, &[4, 5, 3]), Tensor::scalar(7));
    for id_dtype in [DType::I16, DType::I64] {
        assert_same("UnsortedSegmentProd", "", &[data.clone(), within(6, id_dtype, &[4, 5]), count.clone()]);
    }
    assert_same("SegmentProd", "", &[data, vector(&[1, 1, 3, 3])]);
    assert_same("UnsortedSegmentSum", "", &[small(DType::F32, &[0, 2]), vector::<i32>(&[]), count]);
}

#[test]
fn bad_segment_ids_are_the_errors_that_they_are_on_the_cpu() {
    let (data, four) = (small(DType::F32, &[3, 2]), Tensor::scalar(4));
    assert_same_error("SegmentSum", &[data.clone(), vector(&[0, 2, 1])], "1 follows 2 at position 2");
    assert_same_error("SegmentMax", &[data.clone(), vector(&[-1, 0, 1])], "the id -1 is not in [0, 2)");
    let far = vector(&[-1, 1_i64 << 32, 4]);
    assert_same_error("UnsortedSegmentSum", &[data.clone(), far, four.clone()], "the id 4294967296 is not below");
    for (rows, ids, message) in [
        ([0, 3], [0, 1], "indices[1] = 3 is not in [0, 3)"),
        ([0, 1], [1, 0], "0 follows 1"),
        ([0, 1], [-1, 0], "the id -1 is not in [0, 4)"),
        ([0, 1], [0, 4], "the id 4 is not in [0, 4)"),
    ] {
        let inputs = [data.clone(), vector(&rows), vector(&ids), four.clone()];
        assert_same_error("SparseSegmentSumWithNumSegments", &inputs, message);
    }
}

#[test]
fn the_guard_sees_neither_a_check_nor_a_size_that_depends_on_data() {
    let _guard = transfer_guard::scope(None, Level::Disallow);
    let data = small(DType::F32, &[3, 2]);
    assert_same("Where", "", std::slice::from_ref(&data));
    assert_same("SegmentSum", "", &[data.clone(), vector(&[0, 0, 2])]);
    assert_same_error("GatherNd", &[data, tensor(&[1, 1], &[3])], "indices[0] = [3] is out of bounds");
}

#[test]
fn casts_saturate_floats_and_wrap_integers() {
    let edges = [7, 8, 15, 16, 31, 32, 63, 64].map(|bits| 2_f64.powi(bits));
    let near = edges.iter().flat_map(|&edge| [edge, edge - 1.0, edge - 0.5, edge + 1.0, edge * (1.0 - 1e-7)]);
    let floats: Vec<f64> = near.chain([0.0, 0.9, 1.5, 1e30, 1e300, f64::INFINITY]).flat_map(|x| [x, -x]).collect();
    let integers = vector(&[0, 1, -1, 200, -200, 70_000, 1 << 31, (1 << 40) + 3, (1 << 24) + 1, i64::MAX, i64::MIN]);
    let spelled = |dtype: DType| if dtype == DType::Bool { "i1".to_owned() } else { dtype.name().replace('u', "ui") };
    for to in DTypes::REALS.or(DTypes::BOOL).iter() {
        // The bits of a NaN that stays a float are not defined.
        let nan = (!DTypes::FLOATS.contains(to)).then_some(f64::NAN);
        let floats = vector(&floats.iter().copied().chain(nan).collect::<Vec<_>>());
        for from in DTypes::REALS.iter() {
            let source = if DTypes::FLOATS.contains(from) { &floats } else { &integers };
            assert_same("Cast", &format!("DstT = {}", spelled(to)), &[source.cast(from).unwrap()]);
        }
    }
}
