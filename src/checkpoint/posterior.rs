//! Storing what `Online` has learned, and checking it on the way back.

use super::convert::{Stored, same_fields};
use super::packed::{pack, unpack, unpack_up_to};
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
use crate::online::row::columns::{Column, KnownColumns, is_narrow};
use crate::online::row::prior::{Prior, Ridge};
use crate::online::sample::kept::{KeptRow, LEAST_ROWS, MAX_ROWS, MAX_VALUES, Sample};
use crate::online::sample::noise::Noise;
use crate::online::store::Store;
use crate::online::warm::{Evidence, WarmStart};

/// No run gets this far, and a count below it cannot overflow.
pub const MAX_COUNT: u64 = 1 << 62;

/// It stands in the file for a cell's ridge, if that is the one that the prior gives.
const RIDGE_OF_PRIOR: f64 = -1.0;

same_fields! {
    Layout => LayoutV3 { width, outputs, intercept }
    Evidence => EvidenceV3 { sum, squares }
    Units => UnitsV4 {
        base_noise, noise, constant_loss, constant_slope, row_size, mean_variance, signal, determined, dispersion,
        rows_per_weight, copies
    }
    Noise => NoiseV3 { error, slope }
    Ridge => RidgeV4 { learned, outstanding, intercept, penalty, lasso }
    Totals => TotalsV4 { steps, rows, wild_rows, time, unit_weight, weight, evidence, objective }
    Round => RoundV3 { rows, fading, weight, variance_sum, is_repeat }
    Watch => WatchV4 { next_audit, last_audit, allowed_wild_rows, last_alarm, cursor, forgetting, tolerance }
}

/// Returns the part that lasts, and the part that makes a resume exact.
pub fn store(posterior: &Chosen) -> (PosteriorV4, ResumeV4) {
    let common = posterior.common();
    let (sums, waiting, watch) = match posterior {
        Chosen::Full(Posterior { store, watch, .. }) => (
            store.outputs.iter().zip(&store.rounds).map(store_full).collect(),
            store.waiting.clone(),
            watch,
        ),
        Chosen::Diagonal(Posterior { store, watch, .. }) => {
            let one = |(output, own)| store_diagonal(own, common.prior(output));
            (store.outputs.iter().enumerate().map(one).collect(), Waiting::default(), watch)
        }
    };
    let Waiting { values, targets, weights, offsets, room } = waiting;
    let warm = |WarmStart { params, lead, share }: &WarmStart| WarmStartV4 {
        params: pack(params.iter().copied()),
        lead: lead.to_shape(),
        share: *share,
    };
    let lasting = PosteriorV4 {
        layout: common.layout.to_shape(),
        columns: store_columns(&common.columns.by_slot[1..]),
        sums,
        sample: store_sample(&common.sample),
        waiting: WaitingV3 { values, targets, weights, offsets },
        warm: common.warm.as_ref().map(warm),
        base: common.base.clone(),
        constant: common.constant.clone(),
        units: common.units.to_shape(),
        ridge: common.ridge.to_shape(),
        totals: common.totals.to_shape(),
        round: common.round.to_shape(),
    };
    let resume = ResumeV4 {
        watch: watch.to_shape(),
        allowed_losses: pack(common.sample.rows.iter().map(|row| row.allowed_loss)),
        unswept_values: common.unswept_values,
        waiting_room: room,
    };
    (lasting, resume)
}

fn store_columns(columns: &[Column]) -> ColumnsV4 {
    ColumnsV4 {
        features: columns.iter().map(|column| column.feature).collect(),
        origins: pack(columns.iter().map(|column| column.origin)),
        scales: pack(columns.iter().map(|column| column.scale)),
        limits: pack(columns.iter().map(|column| column.limit)),
        outstanding: (1..=columns.len()).filter(|slot| columns[slot - 1].is_outstanding).collect(),
    }
}

fn store_sample(sample: &Sample) -> SampleV3 {
    let row =
        |&KeptRow { target, offset, weight, number, time, importance, is_wild, .. }: &KeptRow| {
            KeptV3 { target, offset, weight, number, time, importance, is_wild }
        };
    SampleV3 {
        rows: sample.rows.iter().map(row).collect(),
        offsets: sample.row_starts.clone(),
        features: sample.features.clone(),
        values: sample.values.clone(),
        offered: sample.offered,
        time: sample.time,
        threshold: sample.threshold,
        max_values: sample.max_values,
    }
}

fn store_full((system, round): (&Full, &RoundSum)) -> SumsV4 {
    let sum = |sum: &ParabolaSum| pack(sum.clone().numbers_mut().map(|number| *number));
    SumsV4::Full {
        weights: pack(system.weights.iter().copied()),
        past: sum(&system.past),
        round: sum(&round.sum),
        block: pack(round.block.iter().copied()),
    }
}

fn store_diagonal(Diagonal { cells, duals }: &Diagonal, prior: Prior) -> SumsV4 {
    let ridge = |(slot, cell): (usize, &Cell)| {
        if cell.ridge == prior.ridge(slot) { RIDGE_OF_PRIOR } else { cell.ridge }
    };
    SumsV4::Diagonal {
        weights: pack(cells.iter().map(|cell| cell.weight)),
        curvatures: pack(cells.iter().map(|cell| cell.curvature)),
        ridges: pack(cells.iter().enumerate().map(ridge)),
        times: pack(cells.iter().map(|cell| cell.time)),
        duals: pack(duals.iter().copied()),
    }
}

/// Whether a model could have this layout, so that memory for it may be taken.
pub fn is_possible(layout: Layout) -> bool {
    layout.outputs > 0 && layout.n_params() <= MAX_PARAMS
}

/// It gives `None` if the parts do not fit together.
pub fn restore(shape: PosteriorV4, resume: Option<ResumeV4>) -> Option<Chosen> {
    let layout = Some(Layout::from_shape(shape.layout)).filter(|&layout| is_possible(layout))?;
    let warm = match shape.warm {
        Some(WarmStartV4 { params, lead, share }) => Some(WarmStart {
            params: unpack(params, layout.n_params())?,
            lead: Evidence::from_shape(lead),
            share,
        }),
        None => None,
    };
    let mut common = Common {
        layout,
        columns: restore_columns(layout, shape.columns)?,
        sample: restore_sample(shape.sample),
        warm,
        base: shape.base,
        constant: shape.constant,
        units: Units::from_shape(shape.units),
        ridge: Ridge::from_shape(shape.ridge),
        totals: Totals::from_shape(shape.totals),
        round: Round::from_shape(shape.round),
        unswept_values: 0,
    };
    let WaitingV3 { values, targets, weights, offsets } = shape.waiting;
    let mut waiting = Waiting { values, targets, weights, offsets, room: 0 };
    // If the sample is too small for an audit, the next one comes as soon as it is not.
    let mut watch = Watch { next_audit: LEAST_ROWS as u64, ..Watch::new() };
    if let Some(resume) = resume {
        let allowed = unpack(resume.allowed_losses, common.sample.len())?;
        common.sample.rows.iter_mut().zip(allowed).for_each(|(row, loss)| row.allowed_loss = loss);
        (common.unswept_values, waiting.room) = (resume.unswept_values, resume.waiting_room);
        watch = Watch::from_shape(resume.watch);
    }
    if shape.sums.len() != layout.outputs || !is_consistent(&common, &watch, &waiting) {
        return None;
    }
    let mut posterior = Chosen::new(common);
    match &mut posterior {
        Chosen::Full(own) => {
            let outputs = shape.sums.into_iter().map(|sums| restore_full(sums, layout.width + 1));
            (own.store.outputs, own.store.rounds) = outputs.collect::<Option<_>>()?;
            (own.store.waiting, own.watch) = (waiting, watch);
            // The factors are not stored, as they follow from the sums.
            own.store.factor(&own.common);
        }
        Chosen::Diagonal(own) => {
            let one = |(output, sums)| restore_diagonal(sums, own.common.prior(output));
            own.store.outputs =
                shape.sums.into_iter().enumerate().map(one).collect::<Option<_>>()?;
            own.watch = watch;
            own.store.add_cells(&own.common);
        }
    }
    Some(posterior)
}

fn restore_columns(layout: Layout, shape: ColumnsV4) -> Option<KnownColumns> {
    let ColumnsV4 { features, origins, scales, limits, outstanding } = shape;
    let len = features.len();
    let (origins, scales, limits) =
        (unpack(origins, len)?, unpack(scales, len)?, unpack(limits, len)?);
    if features.iter().any(|&feature| feature >= layout.width)
        || (is_narrow(layout) && len != layout.width)
    {
        return None;
    }
    let column = |at: usize| Column {
        feature: features[at],
        origin: origins[at],
        scale: scales[at],
        limit: limits[at],
        is_outstanding: outstanding.binary_search(&(at + 1)).is_ok(),
    };
    let columns = KnownColumns::with_columns(layout, (0..len).map(column));
    let has_own_slot = |slot: usize| columns.slot_of(columns.by_slot[slot].feature) == slot;
    (1..columns.len()).all(has_own_slot).then_some(columns)
}

fn restore_sample(shape: SampleV3) -> Sample {
    let SampleV3 { rows, offsets, features, values, offered, time, threshold, max_values } = shape;
    let row = |KeptV3 { target, offset, weight, number, time, importance, is_wild }| KeptRow {
        target,
        offset,
        weight,
        number,
        time,
        importance,
        is_wild,
        allowed_loss: f64::MAX,
    };
    let rows = rows.into_iter().map(row).collect();
    Sample { rows, row_starts: offsets, features, values, offered, time, threshold, max_values }
}

fn restore_full(shape: SumsV4, n_slots: usize) -> Option<(Full, RoundSum)> {
    let SumsV4::Full { weights, past, round, block } = shape else { return None };
    let sum = |packed| {
        let mut sum = ParabolaSum::zeros(n_slots);
        let numbers = unpack(packed, sum.numbers_mut().count())?;
        sum.numbers_mut().zip(numbers).for_each(|(to, from)| *to = from);
        Some(sum)
    };
    let mut round = RoundSum { sum: sum(round)?, block: Vec::new() };
    round.block = unpack_up_to(block, round.block_capacity() - 1)?;
    let system = Full::new(unpack(weights, n_slots)?, sum(past)?);
    round.block.len().is_multiple_of(round.sum.curvature.stride).then_some((system, round))
}

fn restore_diagonal(shape: SumsV4, prior: Prior) -> Option<Diagonal> {
    let SumsV4::Diagonal { weights, curvatures, ridges, times, duals } = shape else { return None };
    let n_slots = prior.columns.len();
    let [weights, curvatures, ridges, times] =
        [weights, curvatures, ridges, times].map(|packed| unpack(packed, n_slots));
    let (weights, curvatures, ridges, times) = (weights?, curvatures?, ridges?, times?);
    let cell = |slot: usize| Cell {
        weight: weights[slot],
        curvature: curvatures[slot],
        ridge: if ridges[slot] == RIDGE_OF_PRIOR { prior.ridge(slot) } else { ridges[slot] },
        time: times[slot],
    };
    let duals = unpack_up_to(duals, n_slots).filter(|duals| [0, n_slots].contains(&duals.len()))?;
    Some(Diagonal { cells: (0..n_slots).map(cell).collect(), duals })
}

fn is_consistent(common: &Common, watch: &Watch, waiting: &Waiting) -> bool {
    let Common { layout, columns, sample, base, constant, totals, round, .. } = common;
    let counts = [
        totals.steps,
        totals.rows,
        totals.wild_rows,
        common.unswept_values,
        round.rows,
        sample.offered,
    ];
    let has_slot = |&feature: &usize| feature < layout.width && columns.slot_of(feature) > 0;
    let is_sorted = |span: &[usize]| sample.features[span[0]..span[1]].is_sorted_by(|a, b| a < b);
    [base.len(), constant.len()] == [layout.outputs; 2]
        && counts.iter().all(|&count| count < MAX_COUNT)
        && sample.len().max(watch.cursor) <= MAX_ROWS
        && (MAX_VALUES as u64..MAX_COUNT).contains(&(sample.max_values as u64))
        && sample.row_starts.len() == sample.len() + 1
        && [waiting.weights.len(), waiting.offsets.len()] == [waiting.targets.len(); 2]
        && Some(waiting.values.len()) == waiting.targets.len().checked_mul(layout.width)
        && (waiting.targets.is_empty() || is_narrow(*layout))
        && sample.row_starts.is_sorted()
        && sample.row_starts[0] == 0
        && [sample.features.len(), sample.values.len()] == [sample.row_starts[sample.len()]; 2]
        && sample.features.iter().all(has_slot)
        && sample.row_starts.windows(2).all(is_sorted)
}
