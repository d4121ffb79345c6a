//! Going on from an `Online` run of format version 2.
//!
//! A run of under 64 rows holds them all, and they become the sample. A longer run holds only its
//! sums. Those are carried over, and a sample is started with the rows that come next.

use std::collections::BTreeMap;

use super::convert::Stored;
use super::online_v3::migrate_posterior;
use super::posterior::{MAX_COUNT, is_possible, restore};
use super::shapes::*;
use crate::data::Row;
use crate::kernel;
use crate::model::Layout;
use crate::online::chosen::Chosen;
use crate::online::common::{Common, Round};
use crate::online::learner::OnlineState;
use crate::online::sample::kept::{KeptRow, LEAST_ROWS, MAX_VALUES, SparseRows};
use crate::online::warm::{Evidence, WarmStart};

/// Version 2 expected the columns together to explain this many typical errors.
const PRIOR_ERRORS: f64 = 2.0;

/// It gives `None` if the state contradicts itself. Version 2 divided sample weights by their mean.
pub fn migrate(state: OnlineStateV2, mean_weight: f64, half_life: f64) -> Option<OnlineState> {
    let (Some((width, outputs, intercept)), Some(sums)) = (state.shape, state.posterior) else {
        return state.kept.is_empty().then(OnlineState::default);
    };
    let layout = Layout { width, outputs, intercept };
    let has_start = state.start.is_empty() || state.start.len() == layout.n_params();
    if !(is_possible(layout)
        && has_start
        && sums.stores.len() == outputs
        && sums.limited < MAX_COUNT)
    {
        return None;
    }
    // Its model had all of the learner's change to the start.
    let warm = WarmStart::new(&state.start).map(|warm| WarmStart {
        share: 1.0,
        lead: Evidence::OVERWHELMING,
        ..warm
    });
    let wild_rows = sums.limited;
    let posterior = if state.kept.is_empty() {
        restore(migrate_posterior(from_sums(layout, sums, warm, mean_weight)?), None)?
    } else {
        Chosen::new(from_rows(Common::new(layout, warm, mean_weight), &state.kept, half_life)?)
    };
    Some(OnlineState {
        posterior: Some(posterior),
        must_conclude: true,
        wild_rows,
        ..OnlineState::default()
    })
}

fn from_rows(mut common: Common, rows: &[KeptRowV2], half_life: f64) -> Option<Common> {
    if rows.len() >= LEAST_ROWS {
        return None;
    }
    for row in rows {
        let x = Row::sparse(&row.features, &row.values).ok()?;
        x.check(0, common.layout.width).ok()?;
        x.iter().for_each(|(feature, _)| _ = common.columns.add_slot(feature));
        let mut features = SparseRows::default();
        features.push(x);
        let sample = &mut common.sample;
        sample.offered += 1;
        sample.time += 1.0 / half_life;
        let weight = Some(row.weight).filter(|&weight| weight > 0.0)?;
        let kept = KeptRow::new((row.target, 0.0), weight, weight, sample.offered, sample.time);
        sample.keep(features.row(0), kept);
    }
    let Common { sample, totals, .. } = &mut common;
    totals.weight = sample.rows.iter().map(|row| sample.faded_weight(row)).sum();
    totals.evidence = totals.weight;
    totals.rows = sample.offered;
    totals.steps = sample.offered;
    Some(common)
}

fn from_sums(
    layout: Layout,
    sums: PosteriorV2,
    warm: Option<WarmStart>,
    mean_weight: f64,
) -> Option<PosteriorV3> {
    let PosteriorV2 { noise, prior, evidence, weight, rows, .. } = sums;
    let old_columns = &sums.columns.by_slot;
    let columns = migrate_columns(&sums.columns);
    let migrate = |store| migrate_store(store, old_columns, columns.len() + 1);
    let stores = sums.stores.into_iter().map(migrate).collect::<Option<_>>()?;

    let error = noise.loss / noise.slope;
    let slope = noise.square_slope / noise.slope;
    let row_size = (sums.columns.entries / sums.columns.rows).max(1.0);
    // The base's noise was not stored. The first audit measures it.
    let units = UnitsV3 {
        base_noise: NoiseV3 { error, slope },
        noise: NoiseV3 { error, slope },
        constant_loss: f64::MAX,
        constant_slope: slope,
        row_size,
        mean_variance: row_size * error / (slope * evidence.max(1.0)),
        signal: prior.signal * row_size / (PRIOR_ERRORS * error).powi(2),
        determined: 0.0,
        dispersion: error * slope,
    };
    let ridge = RidgeV3 {
        lasso: 0.0,
        learned: prior.temperature / prior.signal,
        intercept: old_columns.first()?.ridge,
        penalty: 0.0,
    };
    let totals = TotalsV3 {
        steps: rows,
        rows,
        wild_rows: sums.limited,
        time: 0.0,
        unit_weight: mean_weight,
        weight,
        evidence,
    };
    Some(PosteriorV3 {
        layout: layout.to_shape(),
        columns,
        stores,
        sample: SampleV3 {
            rows: Vec::new(),
            offsets: vec![0],
            features: Vec::new(),
            values: Vec::new(),
            offered: 0,
            time: 0.0,
            threshold: None,
            max_values: MAX_VALUES,
        },
        warm: warm.map(|warm| WarmStartV3 {
            params: warm.params,
            lead: warm.lead.to_shape(),
            share: warm.share,
        }),
        base: vec![sums.base; layout.outputs],
        constant: vec![sums.base; layout.outputs],
        units,
        ridge,
        totals,
        round: Round::NEW.to_shape(),
        waiting: WaitingV3 {
            values: Vec::new(),
            targets: Vec::new(),
            weights: Vec::new(),
            offsets: Vec::new(),
        },
    })
}

/// A wide model's feature had no slot while it stayed at its origin. Such features go last.
fn migrate_columns(columns: &ColumnsV2) -> Vec<ColumnV3> {
    let mut origins: BTreeMap<usize, f64> = columns.origins.iter().copied().collect();
    let migrate = |&ColumnV2 { feature, count, scale, wild, .. }: &ColumnV2| {
        let scale = if count > 0 { scale } else { 0.0 };
        let origin = origins.remove(&feature).unwrap_or(0.0);
        ColumnV3 { feature, origin, scale, limit: (wild * scale).min(f64::MAX) }
    };
    let mut list: Vec<ColumnV3> = columns.by_slot.iter().skip(1).map(migrate).collect();
    list.extend(origins.into_iter().map(|(feature, origin)| ColumnV3 {
        feature,
        origin,
        scale: 0.0,
        limit: 0.0,
    }));
    list
}

fn migrate_store(store: StoreV2, columns: &[ColumnV2], n_slots: usize) -> Option<StoreV3> {
    match store {
        StoreV2::Full(FullV2 { w, b, a, .. }) => {
            if [w.len(), b.len()] != [n_slots; 2] || a.len() != n_slots * n_slots {
                return None;
            }
            let row_of =
                |i: usize| Vec::from_iter((0..n_slots).map(|j| a[i.min(j) * n_slots + i.max(j)]));
            let gradient = (0..n_slots).map(|i| kernel::dot(&row_of(i), &w) - b[i]).collect();
            let curvature: Vec<f64> = (0..n_slots).flat_map(|i| row_of(i).split_off(i)).collect();
            let round =
                SumsV3 { gradient: vec![0.0; n_slots], curvature: vec![0.0; curvature.len()] };
            Some(StoreV3::Full {
                weights: w,
                past: SumsV3 { gradient, curvature },
                round,
                block: Vec::new(),
            })
        }
        StoreV2::Diagonal(cells) if cells.len() == columns.len() => {
            let migrate =
                |(cell, column): (&CellV2, &ColumnV2)| [cell.w, cell.a, column.ridge, 0.0];
            let mut cells: Vec<[f64; 4]> = cells.iter().zip(columns).map(migrate).collect();
            cells.resize(n_slots, [0.0; 4]);
            Some(StoreV3::Diagonal { cells, duals: Vec::new() })
        }
        StoreV2::Diagonal(_) => None,
    }
}
