//! A fitted table: its model, its encoding and its loss.

use std::sync::{Arc, OnceLock};

use super::own_loss::{OwnLoss, loss_of};
use crate::data::Source;
use crate::error::{Result, same_count};
use crate::metrics::{Roc, Tally};
use crate::model::{LinearModel, Model};
use crate::table::read::codebook::Codebook;
use crate::table::read::encoded::Encoded;
use crate::table::read::encoding::Encoding;
use crate::table::read::family::Family;
use crate::table::read::input::Input;
use crate::table::read::reader::Reader;

/// A linear model with all that it needs to read a file again. It is saved as one file.
#[derive(Clone, Debug)]
pub struct TableModel {
    pub(crate) linear: LinearModel,
    pub(crate) family: Family,
    pub(crate) own_loss: Option<OwnLoss>,
    pub(crate) encoding: Encoding,
    /// Made when the first record is predicted.
    pub(crate) codebook: OnceLock<Arc<Codebook>>,
}

/// How well a model fits some rows, by their sample weights.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scores {
    /// The number of rows that have weight.
    pub rows: u64,
    /// The mean loss, without penalties.
    pub loss: f64,
    /// A regression's errors in the target's units, or a classifier's accuracy.
    pub tally: Tally,
    /// For two classes, on one machine.
    pub auc: Option<f64>,
}

impl TableModel {
    pub(crate) fn new(
        linear: LinearModel,
        family: Family,
        own_loss: Option<OwnLoss>,
        encoding: Encoding,
    ) -> Self {
        Self { linear, family, own_loss, encoding, codebook: OnceLock::new() }
    }

    /// The coefficients, in the file's units. The [encoding](Encoding::feature_names) names them.
    pub fn linear(&self) -> &LinearModel {
        &self.linear
    }

    /// The loss that it was trained with. Under a loss of your own, this only says what the target is.
    pub fn family(&self) -> Family {
        self.family
    }

    /// How it reads columns and labels.
    pub fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    /// The same coefficients under another loss, to go on training with it.
    ///
    /// # Errors
    /// If the loss is for another kind of target.
    pub fn with_family(self, family: Family) -> Result<Self> {
        Self::new(self.linear, family, None, self.encoding).checked()
    }

    /// Checks that the coefficients, the encoding and the loss belong together.
    pub(crate) fn checked(self) -> Result<Self> {
        let Self { linear, family, encoding, .. } = &self;
        let n_classes = n_classes_of(linear, *family);
        encoding.check()?;
        same_count("encoded features", linear.n_features(), encoding.n_features)?;
        same_count("classes", n_classes, encoding.classes.len())?;
        family.loss(n_classes).terms().validate(linear.n_outputs())?;
        Ok(self)
    }

    /// Reads another file that has targets, as the training file was read: to score the model, or
    /// to train it further. `reader` need only say what differs, and which column has weights.
    pub fn read(&self, input: impl Into<Input>, reader: &Reader) -> Result<Encoded<'static>> {
        let open = |input| reader.open_by(input, &self.encoding, self.family, true);
        input.into().read_by(|input| open(input)?.encode(self.family))
    }

    /// Scores the model in one pass over rows that it has [read](Self::read), or was trained on.
    ///
    /// # Errors
    /// If the rows were encoded in another way.
    pub fn scores(&self, data: &Encoded) -> Result<Scores> {
        self.encoding.check_same_meaning(&data.encoding)?;
        let loss = loss_of(self.own_loss.as_ref(), self.family, self.encoding.classes.len());
        let binary = self.linear.n_outputs() == 1;
        let mut tally = Tally::default();
        let mut roc = Roc::default();
        let mut sums = [0.0; 2];
        data.scan(&mut |chunk| {
            let rows = chunk.batch_in_place().present().count();
            let before = tally.weight();
            if self.family.classifies() {
                tally.add_labels(&self.linear.predict_labels(chunk)?, chunk)?;
            } else {
                tally.add_predictions(
                    self.linear
                        .predict(chunk)?
                        .map(|score| self.family.response(score).min(f64::MAX)),
                    chunk,
                )?;
            }
            if self.family.classifies() && binary {
                roc.add(self.linear.predict(chunk)?, chunk)?;
            }
            if rows > 0 {
                sums = [
                    sums[0] + rows as f64,
                    sums[1] + (tally.weight() - before) * self.linear.loss(chunk, &loss)?,
                ];
            }
            Ok(())
        })?;
        data.all_reduce(&mut sums)?;
        let tally = tally.over_workers(data)?;
        Ok(Scores {
            rows: sums[0] as u64,
            loss: sums[1] / tally.weight(),
            tally,
            auc: roc.auc().filter(|_| data.n_workers() == 1),
        })
    }
}

/// The number of classes that a model tells apart, which is zero for a regression.
pub fn n_classes_of(linear: &LinearModel, family: Family) -> usize {
    if family.classifies() { linear.n_outputs().max(2) } else { 0 }
}
