//! What the workers of a cluster send each other, as lists of numbers.

use crate::data::Row;
use crate::online::sample::kept::{KeptRow, SparseRows};
use crate::online::sample::tally::{RowSums, RowTally};
use crate::online::warm::Evidence;
use crate::portable::*;

/// Numbers that have yet to be read.
pub struct Received<'a>(pub &'a [f64]);

impl<'a> Received<'a> {
    pub fn take(&mut self, len: usize) -> &'a [f64] {
        let (front, rest) = self.0.split_at(len);
        self.0 = rest;
        front
    }

    pub fn array<const N: usize>(&mut self) -> [f64; N] {
        let front = self.take(N);
        core::array::from_fn(|at| front[at])
    }

    /// Reads what [`write_row`] wrote, and adds it to `rows`.
    pub fn read_row(&mut self, rows: &mut SparseRows) {
        let [len] = self.array();
        let features =
            Vec::from_iter(self.take(len as usize).iter().map(|&feature| feature as usize));
        rows.push(Row { indices: Some(&features), values: self.take(len as usize), offset: 0.0 });
    }

    /// Reads what [`write_tally`] wrote.
    pub fn read_tally(&mut self) -> RowTally {
        let [rows, wild_rows, weight, variance] = self.array();
        let [sum, squares, n_candidates] = self.array();
        let lead = Evidence { sum, squares };
        let sums =
            RowSums { rows: rows as u64, wild_rows: wild_rows as u64, weight, variance, lead };
        let mut tally = RowTally { sums, ..RowTally::default() };
        for _ in 0..n_candidates as usize {
            let [target, offset, weight, number, time, importance, allowed_loss, is_wild] =
                self.array();
            tally.candidates.push(KeptRow {
                target,
                offset,
                weight,
                number: number as u64,
                time,
                importance,
                allowed_loss,
                is_wild: is_wild > 0.0,
            });
            self.read_row(&mut tally.features);
        }
        tally
    }
}

/// Writes a sparse row.
pub fn write_row(out: &mut Vec<f64>, x: Row) {
    out.push(x.values.len() as f64);
    out.extend(x.iter().map(|(feature, _)| feature as f64));
    out.extend(x.values);
}

/// Writes a tally without its new values, whose slots mean nothing to another worker.
pub fn write_tally(out: &mut Vec<f64>, tally: &RowTally) {
    let RowSums { rows, wild_rows, weight, variance, lead } = tally.sums;
    out.extend([rows as f64, wild_rows as f64, weight, variance]);
    out.extend([lead.sum, lead.squares, tally.candidates.len() as f64]);
    for (at, &row) in tally.candidates.iter().enumerate() {
        let KeptRow { target, offset, weight, number, time, importance, allowed_loss, is_wild } =
            row;
        out.extend([
            target,
            offset,
            weight,
            number as f64,
            time,
            importance,
            allowed_loss,
            f64::from(is_wild),
        ]);
        write_row(out, tally.features.row(at));
    }
}
