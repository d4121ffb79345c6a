//! Going on from an `Online` run of format version 3. All that it had learned is carried over.

use super::convert::Stored;
use super::packed::pack;
use super::shapes::*;
use crate::online::warm::Evidence;

pub fn migrate(state: OnlineStateV3) -> OnlineStateV4 {
    let OnlineStateV3 { posterior, expects_same_rows, earlier_wild_rows, wild_rows } = state;
    OnlineStateV4 {
        posterior: posterior.map(migrate_posterior),
        expects_same_rows,
        earlier_wild_rows,
        wild_rows,
    }
}

/// What version 3 did not measure gets a neutral value, until the first audit.
pub fn migrate_posterior(old: PosteriorV3) -> PosteriorV4 {
    let UnitsV3 {
        base_noise,
        noise,
        constant_loss,
        constant_slope,
        row_size,
        mean_variance,
        signal,
        determined,
        dispersion,
    } = old.units;
    let RidgeV3 { learned, intercept, penalty, lasso } = old.ridge;
    let TotalsV3 { steps, rows, wild_rows, time, unit_weight, weight, evidence } = old.totals;
    PosteriorV4 {
        layout: old.layout,
        columns: ColumnsV4 {
            features: old.columns.iter().map(|column| column.feature).collect(),
            origins: pack(old.columns.iter().map(|column| column.origin)),
            scales: pack(old.columns.iter().map(|column| column.scale)),
            limits: pack(old.columns.iter().map(|column| column.limit)),
            outstanding: Vec::new(),
        },
        sums: old.stores.into_iter().map(migrate_store).collect(),
        sample: old.sample,
        waiting: old.waiting,
        warm: old.warm.map(migrate_start),
        base: old.base,
        constant: old.constant,
        units: UnitsV4 {
            base_noise,
            noise,
            constant_loss,
            constant_slope,
            row_size,
            mean_variance,
            signal,
            determined,
            dispersion,
            rows_per_weight: 1.0,
            copies: 1.0,
        },
        ridge: RidgeV4 { learned, outstanding: learned, intercept, penalty, lasso },
        totals: TotalsV4 {
            steps,
            rows,
            wild_rows,
            time,
            unit_weight,
            weight,
            evidence,
            objective: 0,
        },
        round: old.round,
    }
}

fn migrate_store(store: StoreV3) -> SumsV4 {
    let sum = |SumsV3 { gradient, curvature }| pack(gradient.into_iter().chain(curvature));
    match store {
        StoreV3::Full { weights, past, round, block } => SumsV4::Full {
            weights: pack(weights),
            past: sum(past),
            round: sum(round),
            block: pack(block),
        },
        StoreV3::Diagonal { cells, duals } => {
            let [weights, curvatures, ridges, times] =
                [0, 1, 2, 3].map(|part| pack(cells.iter().map(|cell| cell[part])));
            SumsV4::Diagonal { weights, curvatures, ridges, times, duals: pack(duals) }
        }
    }
}

/// A verdict against the start was final in version 3, so its evidence was not kept up.
fn migrate_start(WarmStartV3 { params, lead, share }: WarmStartV3) -> WarmStartV4 {
    let lead = if share == 1.0 { Evidence::OVERWHELMING.to_shape() } else { lead };
    WarmStartV4 { params: pack(params), lead, share }
}
