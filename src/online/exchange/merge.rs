//! Joining what two learners have learned from different rows.
//!
//! Sums of parabolas simply add, once both are written in the same terms: from the same starting
//! model, with the same origins, and with sample weights in the same unit.

use crate::kernel;
use crate::online::chosen::Chosen;
use crate::online::common::{Common, Setting};
use crate::online::diagonal::store::DiagonalStore;
use crate::online::full::store::FullStore;
use crate::online::posterior::{Posterior, RoundEnding};
use crate::online::row::columns::Column;
use crate::online::store::Store;
use crate::online::work::OnlineWork;
use crate::portable::*;

/// Adds the rows of `other` to `own`. Both have the same layout, and have concluded their rounds.
pub fn merge(own: &mut Chosen, other: Chosen, setting: Setting, work: &mut OnlineWork) {
    match (own, other) {
        (Chosen::Full(own), Chosen::Full(other)) => join(own, other, add_full, setting, work),
        (Chosen::Diagonal(own), Chosen::Diagonal(other)) => {
            join(own, other, add_diagonal, setting, work)
        }
        _ => unreachable!("the layout decides on the learner"),
    }
}

/// How the other learner's numbers translate into this one's.
struct Translation {
    /// The slot here of each of its slots.
    slots: Vec<usize>,
    /// By output and by its slot, what to add to a weight to measure it from this start.
    shifts: Vec<Vec<f64>>,
    /// The factor on its sample weights.
    factor: f64,
}

fn join<S: Store>(
    own: &mut Posterior<S>,
    mut other: Posterior<S>,
    add_sums: fn([&mut Posterior<S>; 2], &Translation, Setting, &mut OnlineWork),
    setting: Setting,
    work: &mut OnlineWork,
) {
    if own.common.warm.is_none() && other.common.warm.is_some() {
        core::mem::swap(own, &mut other);
    }
    let slots = share_columns(own, &mut other);
    let factor = other.common.totals.unit_weight / own.common.totals.unit_weight;
    let shifts =
        (0..own.common.layout.outputs).map(|output| shifts(&own.common, &other.common, output));
    let translation = Translation { slots, shifts: shifts.collect(), factor };
    add_sums([own, &mut other], &translation, setting, work);

    let (common, other) = (&mut own.common, other.common);
    common.sample.join(&other.sample, factor);
    let totals = &mut common.totals;
    totals.steps += other.totals.steps;
    totals.rows += other.totals.rows;
    totals.wild_rows += other.totals.wild_rows;
    totals.weight += factor * other.totals.weight;
    totals.evidence += factor * other.totals.evidence;

    if let Some((own, other)) = common.warm.as_mut().zip(other.warm)
        && own.params == other.params
    {
        own.lead.join(other.lead);
        own.share = own.share.max(other.share);
    }
    own.end_round(RoundEnding::Final, setting, work);
    own.common.sample.make_room(setting.half_life, &mut work.noise.numbers);
}

/// Gives the columns of both the same origins. Returns the slot in `own` for each of the other's.
fn share_columns<S: Store>(own: &mut Posterior<S>, other: &mut Posterior<S>) -> Vec<usize> {
    let columns = other.common.columns.by_slot[1..].iter();
    let mut slots = vec![0];
    slots.extend(columns.map(|column| own.common.columns.add_slot(column.feature)));
    own.store.add_cells(&own.common);
    for (other_slot, &slot) in slots.iter().enumerate().skip(1) {
        let known = own.common.columns.by_slot[slot];
        let column =
            if known.is_admitted() { known } else { other.common.columns.by_slot[other_slot] };
        replace_column(own, slot, column);
        replace_column(other, other_slot, column);
    }
    own.common.columns.update(0..own.common.columns.len());
    other.common.columns.update(0..other.common.columns.len());
    slots
}

fn replace_column<S: Store>(posterior: &mut Posterior<S>, slot: usize, column: Column) {
    let old = core::mem::replace(&mut posterior.common.columns.by_slot[slot], column);
    if column.origin != old.origin {
        posterior.store.shift_origin(slot, column.origin - old.origin);
    }
}

/// For one output, what to add to each of the other's weights to measure it from the start of `own`.
fn shifts(own: &Common, other: &Common, output: usize) -> Vec<f64> {
    let start = |common: &Common, place: Option<usize>| {
        common.warm.as_ref().zip(place).map_or(0.0, |(warm, place)| warm.params[place])
    };
    let lead = |place| start(other, place) - start(own, place);
    let first = own.layout.weights_of(output).start;
    let mut shifts =
        vec![lead(own.layout.intercept_of(output)) + other.base[output] - own.base[output]];
    for column in &other.columns.by_slot[1..] {
        let shift = lead(Some(first + column.feature));
        shifts[0] += shift * column.origin;
        shifts.push(shift);
    }
    shifts
}

fn add_full(
    [own, other]: [&mut Posterior<FullStore>; 2],
    translation: &Translation,
    _: Setting,
    _: &mut OnlineWork,
) {
    let pairs = own.store.outputs.iter_mut().zip(&mut other.store.outputs);
    for ((own, other), shifts) in pairs.zip(&translation.shifts) {
        kernel::add_scaled(&mut other.weights, 1.0, shifts);
        own.add(other, translation.factor);
    }
}

fn add_diagonal(
    [own, other]: [&mut Posterior<DiagonalStore>; 2],
    Translation { slots, shifts, factor }: &Translation,
    setting: Setting,
    work: &mut OnlineWork,
) {
    own.store.solve(&own.common, None, own.common.ridge.penalty);
    let mut anchors = own.anchors(own.common.totals.weight, setting, work);
    let other_anchors = other.anchors(factor * other.common.totals.weight, setting, work);
    for (output, (store, shifts)) in own.store.outputs.iter_mut().zip(shifts).enumerate() {
        let (prior, other_prior) = (own.common.prior(output), other.common.prior(output));
        let other = &other.store.outputs[output];
        for (at, (&slot, shift)) in slots.iter().zip(shifts).enumerate() {
            let slope =
                other.gradient(at, other_prior.ridge.penalty, other_prior.starting_weight(at));
            let added = other.cells[at];
            let cell = &mut store.cells[slot];
            let slope = slope + added.curvature * (cell.weight - added.weight - shift);
            cell.curvature += factor * added.curvature;
            cell.weight -= factor * slope * cell.variance();
        }
        // Both learners' kept rows should still score about as they did.
        anchors[output].append(&other_anchors[output], slots, shifts);
        anchors[output].hold(store, |slot, weight| !prior.is_pinned(slot, weight));
    }
}
