//! How much curvature is worth measuring.

use super::metric::Detail;
use super::survey::Survey;
use crate::model::Layout;

/// A sample this many times the number of parameters makes a factor better than a diagonal.
const ROWS_PER_PARAM: usize = 10;

/// A sample size and a level of detail. Both only ever grow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan<'a> {
    survey: &'a Survey,
    layout: Layout,
    /// The rows that there are to sample from.
    available: usize,
    pub rows: usize,
    pub detail: Detail,
}

impl<'a> Plan<'a> {
    /// A factor if that costs about as little as a pass, and else a diagonal.
    pub fn first(survey: &'a Survey, layout: Layout, available: usize) -> Self {
        let cheap_rows = (available / 8).min(1 << 14).min((1 << 21) / survey.row_size.max(1));
        let diagonal =
            Self { survey, layout, available, rows: available, detail: Detail::Diagonal };
        let factored = Self { detail: diagonal.finest(), ..diagonal }
            .with_rows(cheap_rows.max(2000).max(ROWS_PER_PARAM * layout.n_params()));
        if factored.detail != Detail::Diagonal
            && factored.work() <= (1.5 * factored.pass_work()).max(3e7)
        {
            return factored;
        }
        // A sample would miss most of the features of sparse data. On dense data, the final proof
        // needs a few rows per parameter.
        if survey.sparse { diagonal } else { diagonal.with_rows(2000.max(2 * layout.n_params())) }
    }

    /// The next better plan, or this one again if there is none.
    pub fn grown(self) -> Self {
        if self.detail == self.finest() {
            return self.with_rows(4 * self.rows);
        }
        Self { detail: self.finest(), ..self }
            .with_rows(self.rows.max(ROWS_PER_PARAM * self.layout.n_params()))
    }

    pub fn can_grow(self) -> bool {
        self.rows < self.available || self.detail != self.finest()
    }

    /// The most detail that memory allows: 32 MiB a matrix, or up to the size of dense data.
    pub fn finest(self) -> Detail {
        let Layout { width, outputs, .. } = self.layout;
        let values = self.survey.rows.saturating_mul(self.survey.row_size);
        let limit = if self.survey.sparse { 0 } else { values.min(1 << 26) }.max(1 << 22);
        if self.layout.n_params().saturating_pow(2) <= limit {
            Detail::Full
        } else if outputs > 1 && width.saturating_pow(2).saturating_mul(outputs) <= limit {
            Detail::Blocks
        } else {
            Detail::Diagonal
        }
    }

    /// The time that measuring takes, in passes.
    pub fn cost(self) -> f64 {
        self.work() / self.pass_work()
    }

    /// A sample is a copy. Past half the data, 16 MiB and 20 rows per parameter, use the data itself.
    fn with_rows(self, rows: usize) -> Self {
        let held = ((1 << 21) / (self.survey.row_size + 1))
            .max(2 * ROWS_PER_PARAM * self.layout.n_params());
        let whole = 2 * rows > self.available || rows > held.max(1 << 14);
        Self { rows: if whole { self.available } else { rows }, ..self }
    }

    /// Work is counted in values read from memory, against which dense products are cheap.
    fn pass_work(self) -> f64 {
        (self.available as f64 * self.row_work() + 8.0 * self.layout.n_params() as f64).max(2e5)
    }

    fn row_work(self) -> f64 {
        let per_value = if self.survey.sparse { 4.0 } else { 1.0 };
        (per_value * self.survey.row_size as f64 + 8.0) * self.layout.outputs as f64
    }

    fn work(self) -> f64 {
        let (size, blocks) = match self.detail {
            Detail::Blocks => (self.layout.width as f64, self.layout.outputs as f64),
            Detail::Full => (self.layout.n_params() as f64, 1.0),
            _ => return 6.0 * self.rows as f64 * self.row_work(),
        };
        let sparse_row = if self.layout.outputs == 1 { self.survey.row_size as f64 } else { size };
        let per_row = (size * size / 64.0).min(sparse_row * sparse_row);
        blocks * (self.rows as f64 * per_row + size.powi(3) / 16.0)
    }
}
