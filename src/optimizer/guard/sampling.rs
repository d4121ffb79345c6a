//! Choosing the single steps that the guard looks at.
//!
//! Each step has its own loss for free, but its reference takes another prediction. So only two kinds
//! of row get one. An *alarming* row has a loss that would be unusable beside the usual reference,
//! and it stands for itself. Of the *calm* rows, every so many stands for those before it. A healthy
//! run therefore pays for few rows, and in a blow-up the guard sees them all.

use super::judge::{Judge, Losses};
use super::snapshot::Snapshot;

/// One calm row in this many is measured. That costs about a tenth of the cheapest step.
const CALM_ROWS: u64 = 32;

#[derive(Clone, Default)]
pub struct StepSampling<S> {
    /// It becomes the good state if the rows after it go well.
    pub candidate: Snapshot<S>,
    /// The rows until the next candidate. A wide model waits longer, so that a step stays O(non-zeros).
    pub rows_left: u64,
    /// The calm rows since one was last measured.
    pub calm_rows: u64,
    /// The mean reference of recent rows.
    pub usual_reference: f64,
    /// How often the model's owner has edited it since a calm row was last measured.
    pub edits: u64,
}

impl<S> StepSampling<S> {
    /// Counts a row that had this `loss`. If it is to be measured, returns the rows that it stands for.
    #[inline(always)]
    pub fn rows_due(&mut self, loss: f64) -> Option<u64> {
        if !Losses::new(loss, self.usual_reference).is_usable() {
            return Some(1);
        }
        self.calm_rows += 1;
        (self.calm_rows >= CALM_ROWS).then(|| core::mem::take(&mut self.calm_rows))
    }

    /// Takes note of the reference of `rows` rows.
    pub fn note_reference(&mut self, rows: u64, reference: f64) {
        let change = Judge::share_of_window(rows) * (reference - self.usual_reference);
        if change.is_finite() {
            self.usual_reference += change;
        }
    }

    /// Counts an edit, and says whether the guard should start again at once. That costs O(d), and is of
    /// no use if the model is edited after every step. So after a second edit, the guard waits for a pause,
    /// and until then it notices only overflow.
    pub fn restarts_on_edit(&mut self) -> bool {
        if self.edits == 0 {
            return true;
        }
        self.edits = self.edits.saturating_add(1);
        self.calm_rows = 0;
        self.usual_reference = f64::MAX;
        false
    }

    /// Takes note that a calm row is due, and says whether the guard has been waiting to start again.
    pub fn ends_wait(&mut self) -> bool {
        core::mem::take(&mut self.edits) > 1
    }
}
