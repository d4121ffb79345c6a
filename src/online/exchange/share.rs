//! One worker's share of a round, on a cluster.
//!
//! Every worker holds the same posterior. Each sums the parabolas of its own rows, from the same
//! weights. An exchange then gives all of them the total, and the rows that enter the sample.

use alloc::collections::BTreeMap;

use super::wire::{Received, write_row, write_tally};
use crate::data::{Batch, RowBuffer, Source, gather};
use crate::error::Result;
use crate::kernel::{self, Real};
use crate::online::chosen::Chosen;
use crate::online::common::Setting;
use crate::online::counting::Run;
use crate::online::diagonal::frozen::FrozenSums;
use crate::online::diagonal::store::DiagonalStore;
use crate::online::full::block::{BlockOutput, RoundStart};
use crate::online::full::block_work::BlockWork;
use crate::online::full::store::FullStore;
use crate::online::full::sums::RoundSum;
use crate::online::posterior::{Posterior, VALUES_PER_SWEPT_SLOT};
use crate::online::row::columns::KnownColumns;
use crate::online::sample::kept::{MAX_ROWS, SparseRows};
use crate::online::sample::tally::RowTally;
use crate::online::store::Store;
use crate::online::work::OnlineWork;
use crate::optimizer::driver::Pace;
use crate::optimizer::guard::Seen;
use crate::portable::*;

#[derive(Clone, Debug)]
pub struct Share {
    /// The rows of the round that come before this worker's next.
    rows_before: u64,
    /// The sum of its rows' weighted losses, and of their sample weights.
    loss: f64,
    weight: f64,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    /// The first rows all enter the sample. So they are sent whole, and every worker learns them.
    Rows {
        message: Vec<f64>,
        owners: Vec<usize>,
    },
    Full(Vec<RoundSum>, Box<BlockWork>),
    /// The sums, and a copy of the posterior that gives slots to this worker's new features.
    Diagonal(FrozenSums, Box<Posterior<DiagonalStore>>),
}

impl Share {
    /// Returns the share, and the number of rows that all workers should learn before the exchange.
    pub fn open(posterior: &Chosen, setting: Setting, pace: &Pace) -> (Self, u64) {
        let layout = posterior.common().layout;
        let mut rows = posterior.rows_left_in_round(setting);
        let content = match posterior {
            _ if posterior.common().sample.threshold.is_none() => {
                rows = MAX_ROWS as u64;
                Content::Rows { message: Vec::new(), owners: pace.owners(rows) }
            }
            Chosen::Full(full) => Content::Full(
                vec![RoundSum::zeros(layout.width + 1); layout.outputs],
                full.store.block.clone(),
            ),
            Chosen::Diagonal(diagonal) => {
                let sums = FrozenSums { outputs: layout.outputs, values: Vec::new() };
                Content::Diagonal(sums, Box::new(diagonal.clone()))
            }
        };
        (Self { rows_before: pace.rows_before_own(rows), loss: 0.0, weight: 0.0, content }, rows)
    }

    pub fn learn<T: Real>(
        &mut self,
        posterior: &Chosen,
        rows: Batch<T>,
        setting: Setting,
        work: &mut OnlineWork,
    ) {
        let rows_before = self.rows_before as usize;
        self.rows_before += rows.len() as u64;
        self.weight += (0..rows.len()).map(|at| rows.weight(at)).sum::<f64>();
        match &mut self.content {
            Content::Rows { message, .. } => {
                let mut features = SparseRows::default();
                for at in 0..rows.len() {
                    features.push(rows.row(at));
                    message.extend([rows.target(at), rows.offset(at), rows.weight(at)]);
                    write_row(message, features.row(at));
                }
            }
            Content::Full(sums, block) => {
                let Chosen::Full(Posterior { common, store, .. }) = posterior else { return };
                let out = BlockOutput { sums, tally: &mut work.tally };
                let run = Run::next(common, setting).after(rows_before);
                self.loss += RoundStart { common, outputs: &store.outputs }
                    .learn_blocks(rows, run, out, block);
            }
            Content::Diagonal(sums, copy) => {
                for at in 0..rows.len() {
                    copy.prefetch_after(rows, at);
                    let label = (rows.target(at), rows.weight(at));
                    let (loss, _) = copy.learn_row(
                        rows.row_with_offset(at),
                        label,
                        (setting, rows_before + at),
                        Some(sums),
                        work,
                    );
                    self.loss += rows.weight(at) * loss;
                }
            }
        }
    }

    /// Makes the exchange, and adds all workers' rows to `seen`. Returns the sum of their losses,
    /// each times its sample weight.
    pub fn exchange<T: Real>(
        self,
        posterior: &mut Chosen,
        (workers, seen): (&dyn Source<T>, &mut Seen),
        setting: Setting,
        work: &mut OnlineWork,
    ) -> Result<f64> {
        let mut tally = core::mem::take(&mut work.tally);
        let mut frozen = FrozenSums::default();
        let mut message = vec![self.loss, self.weight];
        write_tally(&mut message, &tally);
        match self.content {
            Content::Rows { message, owners } => {
                let rows = interleave(
                    &gather(workers, &message)?,
                    &owners,
                    posterior.common().layout.width,
                );
                let Some(rows) = rows.dataset() else { return Ok(0.0) };
                seen.rows += rows.n_rows() as u64;
                seen.weight +=
                    rows.weights().map_or(rows.n_rows() as f64, |weights| weights.iter().sum());
                return Ok(posterior.learn(rows.batch(), setting, work).0);
            }
            Content::Full(sums, _) => {
                write_new_values(&mut message, &posterior.common().columns, &tally.new_values);
                if let Chosen::Full(full) = posterior {
                    add_round_sums(&mut full.store, sums, workers)?;
                }
            }
            Content::Diagonal(sums, copy) => {
                frozen = sums;
                write_new_columns(
                    &mut message,
                    [&posterior.common().columns, &copy.common.columns],
                    &mut frozen,
                );
                frozen.values.resize(posterior.common().columns.len() * frozen.per_slot(), 0.0);
                workers.all_reduce(&mut frozen.values)?;
            }
        }

        let mut loss = 0.0;
        tally = RowTally::default();
        for message in gather(workers, &message)? {
            let mut message = Received(&message);
            let [own_loss, own_weight] = message.array();
            loss += own_loss;
            seen.weight += own_weight;
            tally.append(&message.read_tally());
            read_new_columns(message, &mut posterior.common_mut().columns, &mut frozen);
        }
        seen.rows += tally.sums.rows;
        match posterior {
            Chosen::Full(full) => {
                full.absorb(&mut tally, setting, &mut work.noise.numbers);
                full.check(false, Posterior::is_worth_ending, setting, work);
            }
            Chosen::Diagonal(own) => {
                admit_shared_columns(own, &tally);
                own.take_frozen_steps(frozen, tally.sums.weight, setting, work);
                own.absorb(&mut tally, setting, &mut work.noise.numbers);
                let is_forgetting =
                    own.watch.is_forgetting(MAX_ROWS, (&own.common, &own.store), setting, work);
                own.check(is_forgetting, |_| false, setting, work);
            }
        }
        Ok(loss)
    }
}

/// Takes each row from the message of its owner.
fn interleave(messages: &[Vec<f64>], owners: &[usize], width: usize) -> RowBuffer<f64> {
    let mut messages = Vec::from_iter(messages.iter().map(|message| Received(message)));
    let mut features = SparseRows::default();
    let mut rows = RowBuffer::new(width);
    for (at, &owner) in owners.iter().enumerate() {
        let [target, offset, weight] = messages[owner].array();
        messages[owner].read_row(&mut features);
        rows.push(features.row(at).with_offset(offset), &[target], weight);
    }
    rows
}

// A column that has varied for the first time is sent as its feature, its scale and any frozen sums.
fn write_new_values(out: &mut Vec<f64>, known: &KnownColumns, new_values: &[(usize, f64)]) {
    let mut columns = BTreeMap::new();
    for &(slot, distance) in new_values {
        columns.entry(slot).or_insert(known.by_slot[slot]).note_value(distance);
    }
    out.extend(columns.values().flat_map(|column| [column.feature as f64, column.scale]));
}

/// Moves the sums of the columns that only `copy` has admitted to `out`.
fn write_new_columns(out: &mut Vec<f64>, [known, copy]: [&KnownColumns; 2], sums: &mut FrozenSums) {
    for (slot, column) in copy.by_slot.iter().enumerate() {
        let is_known = known.by_slot.get(slot).is_some_and(|own| own.is_admitted());
        if column.is_admitted() && !is_known {
            out.extend([column.feature as f64, column.scale]);
            out.extend(sums.slot_mut(slot).iter_mut().map(core::mem::take));
        }
    }
}

fn read_new_columns(mut message: Received, columns: &mut KnownColumns, sums: &mut FrozenSums) {
    while !message.0.is_empty() {
        let [feature, scale] = message.array();
        let slot = columns.add_slot(feature as usize);
        columns.by_slot[slot].note_value(scale);
        let own_sums = message.take(sums.per_slot());
        kernel::add_scaled(sums.slot_mut(slot), 1.0, own_sums);
    }
}

/// Gives the diagonal store what its new columns and the sample's new rows need.
fn admit_shared_columns(
    Posterior { common, store, .. }: &mut Posterior<DiagonalStore>,
    tally: &RowTally,
) {
    tally.features.features().iter().for_each(|&feature| _ = common.columns.add_slot(feature));
    common.columns.admit_all();
    store.solve(common, None, common.ridge.penalty);
    // An exchange visits every slot anyway, so the round may end with a sweep.
    common.unswept_values = VALUES_PER_SWEPT_SLOT * common.columns.len() as u64;
}

/// Adds all workers' `sums` to those of the round.
fn add_round_sums<T: Real>(
    store: &mut FullStore,
    mut sums: Vec<RoundSum>,
    workers: &dyn Source<T>,
) -> Result<()> {
    sums.iter_mut().for_each(RoundSum::add_block);
    let mut numbers = Vec::from_iter(
        sums.iter_mut().flat_map(|round| round.sum.numbers_mut()).map(|number| *number),
    );
    workers.all_reduce(&mut numbers)?;
    let own = store.rounds.iter_mut().flat_map(|round| round.sum.numbers_mut());
    own.zip(numbers).for_each(|(sum, total)| *sum += total);
    Ok(())
}
