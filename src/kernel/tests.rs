//! Every kernel against a scalar loop, at every length, on every instruction set this machine has.

use pulp::Simd;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::block::{AddRows, DotRows};
use super::descend::{StepTable, Steps};
use super::gram::AddGram;
use super::padded::{Centre, Images};
use super::vector::Dot;
use super::{Matrix, Multiply, PADDING, Product, Real, Rows, first_non_finite};

fn numbers<T: Real>(len: usize, seed: u64) -> Vec<T> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed << 32 | len as u64);
    (0..len).map(|_| T::narrow(rng.random_range(-1.0..1.0))).collect()
}

fn naive_dot<A: Real, B: Real>(a: &[A], b: &[B]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a.widen() * b.widen()).sum()
}

fn assert_close<T: Real>(found: &[T], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        let error = (found.widen() - expected).abs();
        assert!(error <= 200.0 * T::default_epsilon().widen(), "{found} against {expected}");
    }
}

fn check_rows<T: Real>(simd: impl Simd, width: usize, rows: Rows) {
    let values = &numbers::<T>(11 * width, 1)[..];
    let row = |i| &values[rows.get(i) * width..][..width];
    let weights = &numbers::<T>(width, 2)[..];
    let factors = &numbers::<f64>(rows.len(), 3)[..];

    let dots: Vec<f64> = (0..rows.len()).map(|i| naive_dot(row(i), weights)).collect();
    let mut out = vec![0.0; rows.len()];
    simd.vectorize(DotRows {
        values,
        pitch: width,
        rows,
        weights,
        intercept: 0.0,
        out: &mut out,
        stride: 1,
    });
    assert_close(&out, &dots);
    assert_close(&[simd.vectorize(Dot(row(0), weights))], &dots[..1]);

    let mut sum = numbers::<f64>(width, 4);
    let column = |j: usize| (0..rows.len()).map(|i| factors[i] * row(i)[j].widen()).sum::<f64>();
    let expected: Vec<f64> = (0..width).map(|j| sum[j] + column(j)).collect();
    simd.vectorize(AddRows { values, pitch: width, rows, factors, stride: 1, sum: &mut sum });
    assert_close(&sum, &expected);

    let mut table = StepTable {
        targets: factors.to_vec(),
        offsets: numbers(rows.len(), 12),
        gains: vec![-0.02; rows.len()],
        decays: factors.iter().map(|factor| 0.1 * factor.abs()).collect(),
        records: out,
    };
    let mut expected: Vec<f64> = weights.iter().map(|w| w.widen()).collect();
    let (mut bias, mut predictions) = (0.5, Vec::new());
    for i in 0..rows.len() {
        predictions.push(naive_dot(row(i), &expected) + bias + table.offsets[i]);
        let step = 0.02 * (predictions[i] - factors[i]);
        let shrinkage = 1.0 - table.decays[i];
        expected.iter_mut().zip(row(i)).for_each(|(w, x)| *w = shrinkage * *w - step * x.widen());
        bias -= step;
    }
    let (mut weights, mut intercept) = (weights.to_vec(), T::narrow(0.5));
    let steps = Steps {
        values,
        rows,
        table: &mut table,
        weights: &mut weights,
        intercept: Some(&mut intercept),
    };
    simd.vectorize(steps.kernel(|prediction, target| (prediction, prediction - target)));
    assert_close(&Vec::from_iter(table.records.into_iter().map(T::narrow)), &predictions);
    assert_close(&[intercept], &[bias]);
    assert_close(&weights, &expected);
}

fn check_outputs(simd: impl Simd, outputs: usize) {
    let values = &numbers::<f32>(12, 7)[..];
    let row_starts = [0, 3, 6, 9, 12];
    let indices = [0, 1, 2].repeat(4);
    let rows = Rows::listed(&[3, 0, 2]);
    let table = &numbers::<f64>(3 * outputs, 8)[..];
    let x = |i: usize, j: usize| values[3 * rows.get(i) + j].widen();
    for matrix in [
        Matrix::Dense { values, width: 3 },
        Matrix::Sparse { row_starts: &row_starts, indices: &indices, values },
    ] {
        for product in [Product::Forward, Product::Backward, Product::BackwardSquared] {
            let entry = |a, b| match product {
                Product::Forward => x(a, b),
                Product::Backward => x(b, a),
                Product::BackwardSquared => x(b, a).powi(2),
            };
            let expected = |at: usize| {
                1.0 + (0..3)
                    .map(|b| entry(at / outputs, b) * table[b * outputs + at % outputs])
                    .sum::<f64>()
            };
            let mut result = vec![1.0; 3 * outputs];
            simd.vectorize(Multiply { product, matrix, rows, outputs, table, result: &mut result });
            assert_close(&result, &Vec::from_iter((0..3 * outputs).map(expected)));
        }
    }
}

fn check_padded(simd: impl Simd, width: usize) {
    let pitch = super::padded(width);
    let values = &numbers::<f32>(7 * width, 9)[..];
    let origins = &numbers::<f64>(width, 10)[..];
    let limits = &vec![1.7; width][..];
    let rows = Rows::listed(&[6, 0, 3, 3, 1, 5]);
    let mut out = vec![0.0; rows.len() * pitch];
    let within = simd.vectorize(Centre { values, rows, origins, limits, out: &mut out, pitch });
    let matrix = numbers::<f64>(8 * width, 11);
    let matrix = matrix.as_chunks::<8>().0;
    let mut squares = vec![0.0; rows.len()];
    simd.vectorize(Images { matrix, rows: &out, out: &mut squares });
    for i in 0..rows.len() {
        let centre = |j: usize| values[rows.get(i) * width + j].widen() - origins[j];
        let centred = Vec::from_iter((0..width).map(centre));
        assert_eq!(out[i * pitch..][..width], centred);
        assert_eq!(within >> i & 1 == 1, centred.iter().all(|x| x.abs() <= 1.7));
        let image = |lane: usize| (0..width).map(|j| centred[j] * matrix[j][lane]).sum::<f64>();
        let mean_square = (0..8).map(|lane| image(lane).powi(2)).sum::<f64>() / 8.0;
        assert_close(&[squares[i] / mean_square], &[1.0]);
    }
}

fn check_all(simd: impl Simd) {
    (1..=70).for_each(|width| check_padded(simd, width));
    (1..=70).for_each(|outputs| check_outputs(simd, outputs));
    for width in 0..=70 {
        for rows in [Rows::first(11).slice(1..11), Rows::listed(&[9, 2, 2, 10, 0, 5, 7])] {
            check_rows::<f32>(simd, width, rows);
            check_rows::<f64>(simd, width, rows);
        }
    }
    for size in 1..=3 * PADDING {
        let stride = size.next_multiple_of(PADDING);
        let z = numbers::<f64>(7 * stride, 5);
        let mut gram = vec![1.0; stride * stride];
        simd.vectorize(AddGram { y: &z, z: &z, size, stride, gram: &mut gram });
        for (i, j) in (0..size).flat_map(|i| (i..size).map(move |j| (i, j))) {
            let expected = 1.0 + z.chunks(stride).map(|row| row[i] * row[j]).sum::<f64>();
            assert_close(&[gram[i * stride + j]], &[expected]);
        }
    }
}

#[test]
fn simd_equals_scalar_at_every_length() {
    check_all(pulp::Scalar::new());
    // The widths of NEON and AVX-512, emulated for machines that lack them.
    check_all(pulp::Scalar128b);
    check_all(pulp::Scalar512b);
    #[cfg(target_arch = "x86_64")]
    {
        pulp::x86::V3::try_new().into_iter().for_each(check_all);
        pulp::x86::V4::try_new().into_iter().for_each(check_all);
    }
    #[cfg(target_arch = "aarch64")]
    pulp::aarch64::Neon::try_new().into_iter().for_each(check_all);
}

#[test]
fn a_non_finite_number_is_found_at_every_position() {
    assert_eq!(first_non_finite(&[f32::MAX; 100]), None);
    for position in 0..100 {
        for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            let mut values = numbers::<f32>(100, 6);
            values[position] = bad;
            assert_eq!(
                (first_non_finite(&values), super::largest(&values)),
                (Some(position), f64::INFINITY)
            );
        }
    }
}
