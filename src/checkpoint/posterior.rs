//! Storing what `Online` has learned, and checking it on the way back.

use super::convert::{Stored, same_fields};
use super::shapes::*;
use crate::model::{Layout, MAX_PARAMS};
use crate::online::audit::watch::Watch;
use crate::online::chosen::Chosen;
use crate::online::common::{Common, Round, Totals, Units};
use crate::online::diagonal::cells::{Cell, Diagonal};
use crate::online::full::store::Waiting;
use crate::online::full::sums::{ParabolaSum, RoundSum};
use crate::online::full::system::Full;
use crate::online::posterior::Posterior;
use crate::online::row::columns::{Column, Columns, is_narrow};
use crate::online::row::prior::Ridge;
use crate::online::sample::kept::{KeptRow, MAX_ROWS, MAX_VALUES, Sample};
use crate::online::sample::noise::Noise;
use crate::online::store::Store;
use crate::online::warm::{Evidence, WarmStart};

/// No run gets this far, and a count below it cannot overflow.
pub const MAX_COUNT: u64 = 1 << 62;

same_fields! {
    Layout => LayoutV3 { width, outputs, intercept }
    Column => ColumnV3 { feature, origin, scale, limit }
    Sample => SampleV3 { rows, offsets, features, values, offered, time, threshold, max_values }
    KeptRow => KeptV3 { target, offset, weight, number, time, importance, allowed_loss, is_wild }
    WarmStart => WarmStartV3 { params, lead, share }
    Evidence => EvidenceV3 { sum, squares, shocks }
    Units => UnitsV3 {
        base_noise, noise, constant_loss, constant_slope, row_size, mean_variance, signal, determined, dispersion, is_quadratic
    }
    Noise => NoiseV3 { error, slope }
    Ridge => RidgeV3 { learned, intercept, penalty, lasso }
    Round => RoundV3 { rows, fading, weight, variance_sum, is_repeat }
    Waiting => WaitingV3 { values, targets, weights, offsets, room }
}

pub fn store(posterior: &Chosen) -> PosteriorV3 {
    let Common { layout, columns, sample, warm, base, constant, units, ridge, totals, round } =
        posterior.common();
    let (stores, waiting, watch) = match posterior {
        Chosen::Full(Posterior { store, watch, .. }) => (
            store.outputs.iter().zip(&store.rounds).map(store_full).collect(),
            store.waiting.to_shape(),
            *watch,
        ),
        Chosen::Diagonal(Posterior { store, watch, .. }) => (
            store.outputs.iter().map(store_diagonal).collect(),
            Waiting::default().to_shape(),
            *watch,
        ),
    };
    let Totals {
        steps,
        rows,
        wild_rows,
        time,
        unit_weight,
        weight,
        evidence,
        unsampled_weight,
        unswept_values,
        objective,
    } = *totals;
    let Watch { next_audit, last_surprise, cursor, forgetting, tolerance, surprise } = watch;
    PosteriorV3 {
        layout: layout.to_shape(),
        columns: columns.by_slot[1..].iter().map(Column::to_shape).collect(),
        stores,
        sample: sample.to_shape(),
        warm: warm.to_shape(),
        base: base.clone(),
        constant: constant.clone(),
        units: units.to_shape(),
        ridge: ridge.to_shape(),
        totals: TotalsV3 {
            steps,
            rows,
            wild_rows,
            time,
            unit_weight,
            weight,
            evidence,
            unsampled_weight,
            unswept_values,
            next_audit,
            last_surprise,
            objective,
        },
        round: round.to_shape(),
        watch: WatchV3 { cursor, forgetting, tolerance, surprise },
        waiting,
    }
}

fn store_full((system, round): (&Full, &RoundSum)) -> StoreV3 {
    let sums = |ParabolaSum { gradient, curvature }: &ParabolaSum| SumsV3 {
        gradient: gradient.clone(),
        curvature: (0..curvature.size).flat_map(|i| &curvature.row(i)[i..]).copied().collect(),
    };
    StoreV3::Full {
        weights: system.weights.clone(),
        past: sums(&system.past),
        round: sums(&round.sum),
        block: round.block.clone(),
    }
}

fn store_diagonal(own: &Diagonal) -> StoreV3 {
    let cell = |&Cell { weight, curvature, ridge, time }: &Cell| [weight, curvature, ridge, time];
    StoreV3::Diagonal { cells: own.cells.iter().map(cell).collect(), duals: own.duals.clone() }
}

/// Whether a model could have this layout, so that memory for it may be taken.
pub fn is_possible(layout: Layout) -> bool {
    layout.outputs > 0 && layout.n_params() <= MAX_PARAMS
}

/// It gives `None` if the parts do not fit together.
pub fn restore(shape: PosteriorV3) -> Option<Chosen> {
    let layout = Some(Layout::from_shape(shape.layout)).filter(|&layout| is_possible(layout))?;
    let TotalsV3 {
        steps,
        rows,
        wild_rows,
        time,
        unit_weight,
        weight,
        evidence,
        unsampled_weight,
        unswept_values,
        next_audit,
        last_surprise,
        objective,
    } = shape.totals;
    let WatchV3 { cursor, forgetting, tolerance, surprise } = shape.watch;
    let watch = Watch { next_audit, last_surprise, cursor, forgetting, tolerance, surprise };
    let common = Common {
        layout,
        columns: restore_columns(layout, Vec::from_shape(shape.columns))?,
        sample: Sample::from_shape(shape.sample),
        warm: Option::from_shape(shape.warm),
        base: shape.base,
        constant: shape.constant,
        units: Units::from_shape(shape.units),
        ridge: Ridge::from_shape(shape.ridge),
        totals: Totals {
            steps,
            rows,
            wild_rows,
            time,
            unit_weight,
            weight,
            evidence,
            unsampled_weight,
            unswept_values,
            objective,
        },
        round: Round::from_shape(shape.round),
    };
    let (waiting, n_slots) = (Waiting::from_shape(shape.waiting), common.columns.len());
    if shape.stores.len() != layout.outputs || !is_consistent(&common, &watch, &waiting) {
        return None;
    }
    let mut posterior = Chosen::new(common);
    match &mut posterior {
        Chosen::Full(own) => {
            let outputs = shape.stores.into_iter().map(|store| restore_full(store, n_slots));
            (own.store.outputs, own.store.rounds) = outputs.collect::<Option<_>>()?;
            (own.store.waiting, own.watch) = (waiting, watch);
            // The factors are not stored, as they follow from the sums.
            own.store.factor(&own.common);
        }
        Chosen::Diagonal(own) => {
            let outputs = shape.stores.into_iter().map(|store| restore_diagonal(store, n_slots));
            (own.store.outputs, own.watch) = (outputs.collect::<Option<_>>()?, watch);
            own.store.add_cells(&own.common);
        }
    }
    Some(posterior)
}

fn restore_columns(layout: Layout, list: Vec<Column>) -> Option<Columns> {
    let is_in_range = list.iter().all(|column| column.feature < layout.width);
    if !is_in_range || (is_narrow(layout) && list.len() != layout.width) {
        return None;
    }
    let columns = Columns::with_columns(layout, list.into_iter());
    let has_own_slot = |slot: usize| columns.slot_of(columns.by_slot[slot].feature) == slot;
    (1..columns.len()).all(has_own_slot).then_some(columns)
}

fn restore_full(shape: StoreV3, n_slots: usize) -> Option<(Full, RoundSum)> {
    let sums = |SumsV3 { gradient, curvature }| {
        if gradient.len() != n_slots || curvature.len() != n_slots * (n_slots + 1) / 2 {
            return None;
        }
        let mut sums = ParabolaSum { gradient, ..ParabolaSum::zeros(n_slots) };
        let mut entries = curvature.into_iter();
        for i in 0..n_slots {
            sums.curvature.row_mut(i)[i..]
                .iter_mut()
                .zip(&mut entries)
                .for_each(|(to, from)| *to = from);
        }
        Some(sums)
    };
    let StoreV3::Full { weights, past, round, block } = shape else { return None };
    let round = RoundSum { sum: sums(round)?, block };
    let fits = weights.len() == n_slots
        && round.block.len().is_multiple_of(round.sum.curvature.stride)
        && round.block.len() < round.block_capacity();
    let past = sums(past)?;
    fits.then(|| (Full::new(weights, past), round))
}

fn restore_diagonal(shape: StoreV3, n_slots: usize) -> Option<Diagonal> {
    let cell = |[weight, curvature, ridge, time]: [f64; 4]| Cell { weight, curvature, ridge, time };
    let StoreV3::Diagonal { cells, duals } = shape else { return None };
    let fits = cells.len() == n_slots && [0, n_slots].contains(&duals.len());
    fits.then(|| Diagonal { cells: cells.into_iter().map(cell).collect(), duals })
}

fn is_consistent(common: &Common, watch: &Watch, waiting: &Waiting) -> bool {
    let Common { layout, columns, sample, warm, base, constant, totals, round, .. } = common;
    let counts = [
        totals.steps,
        totals.rows,
        totals.wild_rows,
        totals.unswept_values,
        round.rows,
        sample.offered,
    ];
    let has_slot = |&feature: &usize| feature < layout.width && columns.slot_of(feature) > 0;
    let is_sorted = |span: &[usize]| sample.features[span[0]..span[1]].is_sorted_by(|a, b| a < b);
    [base.len(), constant.len()] == [layout.outputs; 2]
        && warm.as_ref().is_none_or(|warm| warm.params.len() == layout.n_params())
        && counts.iter().all(|&count| count < MAX_COUNT)
        && sample.len().max(watch.cursor) <= MAX_ROWS
        && (MAX_VALUES as u64..MAX_COUNT).contains(&(sample.max_values as u64))
        && sample.offsets.len() == sample.len() + 1
        && [waiting.weights.len(), waiting.offsets.len()] == [waiting.targets.len(); 2]
        && Some(waiting.values.len()) == waiting.targets.len().checked_mul(layout.width)
        && (waiting.targets.is_empty() || is_narrow(*layout))
        && sample.offsets.is_sorted()
        && sample.offsets[0] == 0
        && [sample.features.len(), sample.values.len()] == [sample.offsets[sample.len()]; 2]
        && sample.features.iter().all(has_slot)
        && sample.offsets.windows(2).all(is_sorted)
}
