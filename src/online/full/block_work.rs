//! Memory for one block of rows.

use crate::kernel;
use crate::model::Layout;
use crate::online::row::parabola::BLOCK_ROWS;
use crate::online::row::parabola::ClassTotal;
use crate::portable::*;

/// The numbers of one block of rows, for the full store.
#[derive(Clone, Debug, Default)]
pub struct BlockWork {
    /// The centred rows, which start `pitch` apart.
    pub centred: Vec<f64>,
    pub pitch: usize,

    // For each row.
    pub targets: [f64; BLOCK_ROWS],
    /// The relative weight, and the same in the units of the round's sums.
    pub weights: [f64; BLOCK_ROWS],
    pub grown_weights: [f64; BLOCK_ROWS],
    pub growths: [f64; BLOCK_ROWS],
    pub is_wild: [bool; BLOCK_ROWS],
    pub losses: [f64; BLOCK_ROWS],
    /// The loss's slope at the best constant.
    pub constant_slopes: [f64; BLOCK_ROWS],
    /// The part of `xᵀPx` that columns which are not admitted yet add.
    pub new_variances: [f64; BLOCK_ROWS],
    /// That of the `moved_scores`.
    pub class_totals: [ClassTotal; BLOCK_ROWS],
    /// The sum of `xᵀPx` over the outputs.
    pub variances: [f64; BLOCK_ROWS],

    // For each output of each row.
    pub start_scores: Vec<f64>,
    pub scores: Vec<f64>,
    /// The scores after the steps of the outputs that have been learned so far.
    pub moved_scores: Vec<f64>,
    pub derivatives: Vec<f64>,

    // For each row, and the output that is being learned.
    pub own_targets: [f64; BLOCK_ROWS],
    pub predictions: [f64; BLOCK_ROWS],
    /// The estimate of `xᵀPx`.
    pub estimates: [f64; BLOCK_ROWS],
    pub blurs: [f64; BLOCK_ROWS],
    /// The parabola that the row adds.
    pub slopes: [f64; BLOCK_ROWS],
    pub curvatures: [f64; BLOCK_ROWS],

    /// Room for one row's slots, and for its outputs.
    pub image: Vec<f64>,
    pub spare: Vec<f64>,
}

impl BlockWork {
    pub fn new(layout: Layout) -> Self {
        let pitch = kernel::padded(layout.width + 1);
        let by_output = || vec![0.0; BLOCK_ROWS * layout.outputs];
        Self {
            pitch,
            centred: vec![0.0; BLOCK_ROWS * pitch],
            image: vec![0.0; layout.width + 1],
            spare: vec![0.0; layout.outputs],
            start_scores: by_output(),
            scores: by_output(),
            moved_scores: by_output(),
            derivatives: by_output(),
            ..Self::default()
        }
    }
}
