//! The rows that checks are made on. None outlasts its epoch, so none reaches a checkpoint.

use crate::data::{Batch, RowBuffer};
use crate::kernel::Real;
use crate::model::{Model, Scratch, Sums, accumulate, with_scorer};
use crate::objective::Criterion;

/// A check scores at least this many rows, if the epoch has them.
const CHECKED_ROWS: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Witnesses<T> {
    /// The unfinished batch.
    batch: RowBuffer<T>,
    /// The first rows since the last check. They replace the `checked` ones once they are enough.
    gathered: RowBuffer<T>,
    checked: RowBuffer<T>,
    is_renewed: bool,
    /// The batch with the highest loss, and that loss as it was last measured.
    hardest: RowBuffer<T>,
    hardest_loss: f64,
}

impl<T: Real> Witnesses<T> {
    pub fn add_rows(&mut self, rows: Batch<T>, n_features: usize) {
        if self.batch.len() == 0 {
            self.batch.reset(n_features);
        }
        self.batch.extend(rows);
    }

    /// Ends the batch. It can be a witness only if it has a mean `loss`, which a wild batch has not.
    pub fn end_batch(&mut self, loss: Option<f64>) {
        let n_features = self.batch.n_features();
        if let Some(rows) = self.batch.dataset().filter(|_| loss.is_some() && !self.is_renewed) {
            if self.gathered.len() == 0 {
                self.gathered.reset(n_features);
            }
            self.gathered.extend(rows.batch());
            if self.gathered.len() >= CHECKED_ROWS {
                core::mem::swap(&mut self.gathered, &mut self.checked);
                self.gathered.reset(n_features);
                self.is_renewed = true;
            }
        }
        if let Some(loss) = loss.filter(|&loss| loss > self.hardest_loss) {
            core::mem::swap(&mut self.batch, &mut self.hardest);
            self.hardest_loss = loss;
        }
        self.batch.reset(n_features);
    }

    /// Makes the next rows the checked ones.
    pub fn renew(&mut self) {
        self.is_renewed = false;
    }

    /// The model's mean loss on the checked rows, if there are any.
    pub fn loss(
        &self,
        model: &impl Model<Scalar = T>,
        criterion: Criterion,
        mean_weight: f64,
    ) -> Option<f64> {
        mean_loss(
            model,
            if self.checked.len() > 0 { &self.checked } else { &self.gathered },
            criterion,
            mean_weight,
        )
    }

    /// What the hardest batch would add to that loss, if it were among those rows.
    pub fn measure_hardest(
        &mut self,
        model: &impl Model<Scalar = T>,
        criterion: Criterion,
        mean_weight: f64,
    ) -> f64 {
        let loss = mean_loss(model, &self.hardest, criterion, mean_weight);
        self.hardest_loss = loss.filter(|loss| loss.is_finite()).unwrap_or(0.0);
        self.hardest_loss * (self.hardest.len() as f64 / CHECKED_ROWS as f64).min(1.0)
    }
}

/// `rows` have been through the model's basis. Their weights count relative to `mean_weight`.
fn mean_loss<M: Model>(
    model: &M,
    rows: &RowBuffer<M::Scalar>,
    criterion: Criterion,
    mean_weight: f64,
) -> Option<f64> {
    let (rows, mut sums) = (rows.dataset()?, Sums::new(0));
    with_scorer(model, true, |scorer| {
        accumulate(scorer, &criterion, rows.batch(), &mut sums, &mut Scratch::default())
    });
    Some(sums.value(0) / (rows.n_rows() as f64 * mean_weight))
}
