//! The GPU against the CPU, at sizes that take the paths which TensorFlow's small cases do not.
//!
//! The elements are small integers, so sums are exact in any order and the two must agree to the last bit.

use chainrt::{DType, Device, Tensor};

use crate::common::{program, tensor, vector};
use crate::{GPU, call, strictly_on};

pub(crate) const FLOATS: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

pub(crate) fn within(bound: i32, dtype: DType, shape: &[usize]) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    let elements: Vec<i32> = (0..shape.iter().product()).map(|_| rng.i32(-bound..=bound)).collect();
    tensor(shape, &elements).cast(dtype).unwrap()
}

pub(crate) fn small(dtype: DType, shape: &[usize]) -> Tensor {
    within(3, dtype, shape)
}

/// The first result of an op on the CPU and on the GPU, as `f64`.
fn both(op: &str, attributes: &str, inputs: &[Tensor]) -> [Vec<f64>; 2] {
    let names: Vec<_> = (0..inputs.len()).map(|index| format!("%x{index}")).collect();
    let (parameters, operands) = (names.join(": !T, "), names.join(", "));
    let program = program(&format!(
        "func.func @main({parameters}: !T) -> !T {{
          %y = exec \"tf.{op}\"({operands}) {{{attributes}}} : 1
          tfrt.return %y : !T
        }}"
    ));
    [Device::HOST, GPU].map(|device| {
        let outputs = call(&strictly_on(device, &program), device, "main", inputs);
        outputs.unwrap_or_else(|error| panic!("{error}"))[0].cast(DType::F64).unwrap().as_slice().unwrap().to_vec()
    })
}

#[track_caller]
fn assert_same(op: &str, attributes: &str, inputs: &[Tensor]) {
    let [cpu, gpu] = both(op, attributes, inputs);
    let types: Vec<_> = inputs.iter().map(|input| (input.dtype(), input.shape())).collect();
    let difference = cpu.iter().zip(&gpu).enumerate().find(|(_, (cpu, gpu))| cpu != gpu);
    assert!(difference.is_none() && cpu.len() == gpu.len(), "{op} {{{attributes}}} of {types:?}: {difference:?}");
}

#[test]
fn broadcasts_in_packs_and_over_more_axes_than_a_launch_takes() {
    let pairs: [[&[usize]; 2]; 5] = [
        [&[5001], &[]],
        [&[70, 48], &[48]],
        [&[70, 1], &[1, 48]],
        [&[70, 3, 6], &[70, 1, 6]],
        [&[2, 1, 2, 1, 2, 1, 2, 1, 2, 1], &[1, 3, 1, 2, 1, 2, 1, 2, 1, 3]],
    ];
    for (dtype, shapes) in FLOATS.into_iter().chain([DType::I64]).flat_map(|dtype| pairs.map(|pair| (dtype, pair))) {
        let [x, y] = shapes.map(|shape| small(dtype, shape));
        assert_same("Sub", "", &[x.clone(), y.clone()]);
        assert_same("Less", "", &[x.clone(), y.clone()]);
        assert_same("SelectV2", "", &[y.cast(DType::Bool).unwrap(), x, y]);
    }
}

#[test]
fn copies_in_tiles_and_in_wide_units() {
    for dtype in [DType::U8, DType::F16, DType::F32, DType::F64] {
        let transpose = |shape: &[usize], order: &[i32]| {
            assert_same("Transpose", "", &[within(100, dtype, shape), vector(order)]);
        };
        transpose(&[130, 67], &[1, 0]);
        transpose(&[3, 70, 2, 33], &[0, 3, 2, 1]);
        transpose(&[2, 40, 35, 4], &[0, 2, 1, 3]);
        transpose(&[2; 10], &[9, 8, 7, 6, 5, 4, 3, 2, 1, 0]);
        let x = within(100, dtype, &[9, 64]);
        for first in [0, 1, 2, 16] {
            assert_same("Slice", "", &[x.clone(), vector(&[2, first]), vector(&[6, 32])]);
            assert_same("Pad", "", &[x.clone(), tensor(&[2, 2], &[1, 2, first, 16])]);
        }
    }
}

#[test]
fn reductions_and_scans_in_several_parts() {
    let shapes: [[usize; 3]; 6] =
        [[1, 70_001, 1], [3, 20_003, 1], [700, 37, 1], [1, 9001, 3], [2, 3000, 40], [5, 9, 513]];
    for (dtype, shape) in [DType::F32, DType::F16, DType::I64].into_iter().flat_map(|dtype| shapes.map(|s| (dtype, s)))
    {
        let (terms, varied) =
            ([small(dtype, &shape), Tensor::scalar(1)], [within(2000, dtype, &shape), Tensor::scalar(1)]);
        assert_same("Sum", "", &terms);
        assert_same("Cumsum", "", &terms);
        assert_same("Cumsum", "exclusive = true, reverse = true", &terms);
        ["Min", "ArgMax", "ArgMin"].iter().for_each(|op| assert_same(op, "", &varied));
    }
    assert_same("Mean", "", &[small(DType::F32, &[1 << 16, 4]), Tensor::scalar(0)]);
}

#[test]
fn softmax_of_rows_that_a_warp_a_block_or_nothing_holds() {
    for (op, length) in
        ["Softmax", "LogSoftmax"].into_iter().flat_map(|op| [197, 1000, 4096, 5003, 9000].map(|n| (op, n)))
    {
        let [cpu, gpu] = both(op, "", &[within(9, DType::F32, &[5, length])]);
        assert!(cpu.iter().zip(&gpu).all(|(cpu, gpu)| (cpu - gpu).abs() <= 1e-5 * cpu.abs()), "{op} of {length}");
    }
}

#[test]
fn every_way_to_convolve() {
    let ways: [([usize; 4], [usize; 4], usize); 8] = [
        // Large tiles; then small ones, with the depth in parts and with nothing aligned.
        ([1, 120, 120, 4], [2, 2, 4, 132], 1),
        ([1, 7, 7, 68], [3, 3, 68, 72], 1),
        ([2, 19, 17, 3], [7, 7, 3, 70], 2),
        // Halves, as patches for cuBLAS.
        ([2, 12, 11, 16], [3, 3, 16, 24], 2),
        // Groups, in tiles and as a batch of products.
        ([1, 9, 9, 24], [3, 3, 8, 12], 1),
        ([2, 9, 9, 24], [1, 1, 8, 15], 1),
        // Depthwise, in packs and with a multiplier.
        ([2, 14, 13, 32], [3, 3, 1, 32], 2),
        ([1, 14, 13, 8], [5, 5, 1, 16], 1),
    ];
    for (dtype, (images, filter, stride)) in FLOATS.into_iter().flat_map(|dtype| ways.map(|way| (dtype, way))) {
        let attributes = format!("padding = \"SAME\", strides = [1, {stride}, {stride}, 1]");
        assert_same("Conv2D", &attributes, &[small(dtype, &images), small(dtype, &filter)]);
    }
}

#[test]
fn windows_over_packs_of_channels() {
    for images in FLOATS.map(|dtype| within(50, dtype, &[2, 16, 12, 24])) {
        for op in ["MaxPool", "AvgPool"] {
            let attributes = "padding = \"SAME\", ksize = [1, 2, 4, 1], strides = [1, 2, 4, 1]";
            assert_same(op, attributes, std::slice::from_ref(&images));
        }
        for op in ["ResizeBilinear", "ResizeNearestNeighbor"] {
            assert_same(op, "half_pixel_centers = true", &[images.clone(), vector(&[32, 6])]);
        }
    }
}

#[test]
fn products_that_read_and_write_through_strides() {
    for dtype in FLOATS {
        let [a, b] = [&[3, 1, 20, 20][..], &[4, 20, 20]].map(|shape| small(dtype, shape));
        for flags in ["", "adj_x = true", "adj_y = true", "adj_x = true, adj_y = true"] {
            assert_same("BatchMatMulV2", flags, &[a.clone(), b.clone()]);
        }
        let [queries, keys] = [[2, 7, 3, 8], [2, 9, 3, 8]].map(|shape| small(dtype, &shape));
        assert_same("Einsum", "equation = \"bqhd,bkhd->bhqk\"", &[queries, keys.clone()]);
        assert_same("Einsum", "equation = \"bhqk,bkhd->bqhd\"", &[small(dtype, &[2, 3, 7, 9]), keys]);
    }
}
