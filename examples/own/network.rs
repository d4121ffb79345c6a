//! A multilayer perceptron as a `Model`, with matrix products for batches.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use talweg::nalgebra::{
    DMatrix, DMatrixView, DMatrixViewMut, DVector, DVectorView, DVectorViewMut,
};
use talweg::prelude::*;

#[derive(Clone, Copy)]
#[allow(dead_code, reason = "each program uses only some of them")]
pub enum Activation {
    Relu,
    Tanh,
}

impl Activation {
    fn apply(self, values: &mut [f64]) {
        match self {
            Self::Relu => values.iter_mut().for_each(|value| *value = value.max(0.0)),
            Self::Tanh => values.iter_mut().for_each(|value| *value = value.tanh()),
        }
    }

    /// Multiplies `derivatives` by the function's slope where it gave these `values`.
    fn chain(self, derivatives: &mut [f64], values: &[f64]) {
        let pairs = derivatives.iter_mut().zip(values);
        match self {
            Self::Relu => pairs.for_each(|(by, &value)| *by = if value > 0.0 { *by } else { 0.0 }),
            Self::Tanh => pairs.for_each(|(by, value)| *by *= 1.0 - value * value),
        }
    }
}

/// The size of a layer, and where its weights and its biases start among the parameters.
#[derive(Clone, Copy)]
struct Layer {
    inputs: usize,
    outputs: usize,
    weights: usize,
    biases: usize,
}

/// All weights come before all biases, so that penalties can leave the biases out.
#[derive(Clone)]
pub struct Network {
    layers: Vec<Layer>,
    activation: Activation,
    params: DVector<f64>,
}

impl Network {
    /// `widths` runs from the inputs to the outputs. The weights are drawn as in Glorot and Bengio (2010).
    pub fn new(widths: &[usize], activation: Activation, seed: u64) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut layers = Vec::new();
        let mut params = Vec::new();
        for pair in widths.windows(2) {
            let [inputs, outputs] = [pair[0], pair[1]];
            let bound = (6.0 / (inputs + outputs) as f64).sqrt();
            layers.push(Layer { inputs, outputs, weights: params.len(), biases: 0 });
            params.extend((0..inputs * outputs).map(|_| rng.random_range(-bound..bound)));
        }
        for layer in &mut layers {
            layer.biases = params.len();
            params.resize(params.len() + layer.outputs, 0.0);
        }
        Self { layers, activation, params: params.into() }
    }

    fn weights(&self, layer: Layer) -> DMatrixView<'_, f64> {
        DMatrixView::from_slice(
            &self.params.as_slice()[layer.weights..],
            layer.outputs,
            layer.inputs,
        )
    }

    fn biases(&self, layer: Layer) -> DVectorView<'_, f64> {
        self.params.rows(layer.biases, layer.outputs)
    }
}

/// Gives `matrix` this size, in the memory that it has. Its entries may then be anything.
fn reshape(matrix: &mut DMatrix<f64>, rows: usize, columns: usize) {
    let mut values = Vec::from(std::mem::take(matrix).data);
    values.resize(rows * columns, 0.0);
    *matrix = DMatrix::from_vec(rows, columns, values);
}

impl Model for Network {
    type Scalar = f64;

    fn n_features(&self) -> usize {
        self.layers[0].inputs
    }

    fn n_outputs(&self) -> usize {
        self.layers[self.layers.len() - 1].outputs
    }

    fn n_penalized(&self) -> usize {
        self.layers[0].biases
    }

    fn params(&self) -> DVectorView<'_, f64> {
        self.params.as_view()
    }

    fn params_mut(&mut self) -> DVectorViewMut<'_, f64> {
        self.params.as_view_mut()
    }

    /// One example is a batch of one.
    fn forward(&self, x: Row, mut outputs: DVectorViewMut<f64>) {
        let x = DMatrix::from_fn(self.n_features(), 1, |j, _| x.get(j));
        self.forward_batch(x.as_view(), outputs.columns_mut(0, 1), &mut Vec::new());
    }

    fn backward(&self, x: Row, derivatives: DVectorView<f64>, gradient: DVectorViewMut<f64>) {
        let x = DMatrix::from_fn(self.n_features(), 1, |j, _| x.get(j));
        let mut activations = Vec::new();
        self.forward_batch(
            x.as_view(),
            DMatrix::zeros(self.n_outputs(), 1).as_view_mut(),
            &mut activations,
        );
        self.backward_batch(x.as_view(), derivatives.columns(0, 1), &mut activations, gradient);
    }

    /// Keeps the input and each layer's output. As many matrices follow them, for their derivatives.
    fn forward_batch(
        &self,
        x: DMatrixView<f64>,
        mut outputs: DMatrixViewMut<f64>,
        activations: &mut Vec<DMatrix<f64>>,
    ) {
        let depth = self.layers.len();
        activations.resize(2 * (depth + 1), DMatrix::default());
        reshape(&mut activations[0], x.nrows(), x.ncols());
        activations[0].copy_from(&x);
        for (at, &layer) in self.layers.iter().enumerate() {
            let [input, output, ..] = &mut activations[at..] else { unreachable!() };
            reshape(output, layer.outputs, x.ncols());
            output.column_iter_mut().for_each(|mut column| column.copy_from(&self.biases(layer)));
            output.gemm(1.0, &self.weights(layer), input, 1.0);
            if at + 1 < depth {
                self.activation.apply(output.as_mut_slice());
            }
        }
        outputs.copy_from(&activations[depth]);
    }

    fn backward_batch(
        &self,
        x: DMatrixView<f64>,
        derivatives: DMatrixView<f64>,
        activations: &mut Vec<DMatrix<f64>>,
        gradient: DVectorViewMut<f64>,
    ) {
        let gradient: &mut [f64] = gradient.into();
        let depth = self.layers.len();
        let (values, by_values) = activations.split_at_mut(depth + 1);
        reshape(&mut by_values[depth], derivatives.nrows(), x.ncols());
        by_values[depth].copy_from(&derivatives);
        for (at, &Layer { inputs, outputs, weights, biases }) in
            self.layers.iter().enumerate().rev()
        {
            let [by_input, by_output, ..] = &mut by_values[at..] else { unreachable!() };
            let input = &values[at];
            let mut by_weights =
                DMatrixViewMut::from_slice(&mut gradient[weights..], outputs, inputs);
            // Each transpose is a copy, so the larger factor is left as it is.
            if inputs <= outputs {
                by_weights.gemm(1.0, by_output, &input.transpose(), 1.0);
            } else {
                by_weights += (input * by_output.transpose()).transpose();
            }
            let mut by_biases = DVectorViewMut::from_slice(&mut gradient[biases..], outputs);
            by_output.column_iter().for_each(|column| by_biases += column);
            if at > 0 {
                reshape(by_input, inputs, x.ncols());
                by_input.gemm(1.0, &self.weights(self.layers[at]).transpose(), by_output, 0.0);
                self.activation.chain(by_input.as_mut_slice(), input.as_slice());
            }
        }
    }
}

/// Made-up classes that no line separates. Each is a few overlapping clouds of points.
#[allow(dead_code, reason = "some programs bring their own data")]
pub fn clouds(
    rows: usize,
    width: usize,
    classes: usize,
    seed: u64,
) -> talweg::Result<Dataset<'static>> {
    const CLOUDS_PER_CLASS: usize = 6;
    let (centres, _) = talweg::synthetic::regression(CLOUDS_PER_CLASS * classes, width, seed)?;
    let (noise, _) = talweg::synthetic::regression(rows, width, seed + 1)?;
    // In more dimensions, it takes more noise to make the clouds overlap.
    let spread = (width as f64 / (width as f64 + 40.0)).sqrt();
    let mut x = Vec::new();
    for (centre, noise) in Vec::from_iter(centres.rows()).into_iter().cycle().zip(noise.rows()) {
        x.extend(
            (0..width).map(|j| (1.0 - spread * spread) * centre.get(j) + spread * noise.get(j)),
        );
    }
    Dataset::from_rows(x, width, Vec::from_iter((0..rows).map(|row| (row % classes) as f64)))
}
