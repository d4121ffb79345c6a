//! Bounds and penalty factors that are given by a column's name.

use std::ops::Range;

use super::scaling::Scaling;
use crate::error::{Error, Result};
use crate::model::Layout;
use crate::objective::{Limit, Limits};
use crate::table::read::encoding::{Encoding, Kind};
use crate::text::parser::quoted;

#[derive(Clone, Default)]
pub struct ColumnLimits(pub Vec<(String, Limit)>);

impl ColumnLimits {
    /// The limits of a model's parameters, in the file's units. It gives `None` if there are none.
    pub fn resolve(&self, encoding: &Encoding, layout: Layout) -> Result<Option<Limits>> {
        let mut limits = Limits::default();
        for (name, limit) in &self.0 {
            let features = features_of(encoding, name, *limit)?;
            let starts = (0..layout.outputs).map(|output| layout.weights_of(output).start);
            limits = limits
                .and(starts.flat_map(|start| features.clone().map(move |j| (start + j, *limit))));
            limits.validate(layout.n_params(), layout.n_weights()).map_err(
                |error| match error {
                    Error::Bounds { low, high, .. } => {
                        Error::Bounds { name: format!("column {}", quoted(name)), low, high }
                    }
                    other => other,
                },
            )?;
        }
        Ok((!self.0.is_empty()).then_some(limits))
    }
}

/// The features that stand for the column of this `name`.
fn features_of(encoding: &Encoding, name: &str, limit: Limit) -> Result<Range<usize>> {
    let refusal = |reason: &str| Error::Format {
        name: format!("column {}", quoted(name)),
        reason: reason.into(),
    };
    match encoding.spans().find(|(_, column)| column.name == name) {
        Some((span, column)) if matches!(column.kind, Kind::Number { .. }) => {
            Ok(span.start..span.start + 1)
        }
        Some((span, _)) if (limit.low, limit.high) == (Limit::NONE.low, Limit::NONE.high) => {
            Ok(span)
        }
        Some(_) => Err(refusal(
            "it is no number, and its levels could evade any bounds by trading with the intercept",
        )),
        None => {
            let unnamed = if encoding.columns.is_empty() { encoding.n_features } else { 0 };
            let feature = (0..unnamed).find(|&feature| encoding.feature_name(feature) == name);
            feature
                .map(|j| j..j + 1)
                .ok_or_else(|| refusal("the model has no feature of that name"))
        }
    }
}

/// The same `limits`, for coefficients of scaled columns.
pub fn scaled(limits: &Limits, scaling: &Scaling, layout: Layout) -> Limits {
    let scale = |&(at, limit): &(usize, Limit)| {
        let deviation = scaling.deviation(at % layout.width);
        (at, Limit { low: limit.low * deviation, high: limit.high * deviation, ..limit })
    };
    Limits::default().and(limits.entries().iter().map(scale))
}

/// Scaling a bound there and back may round it. This puts each coefficient that is so near exactly on it.
pub fn snap_to_bounds(limits: &Limits, params: &mut [f64]) {
    for &(at, limit) in limits.entries() {
        let is_near = |bound: &f64| (params[at] / bound - 1.0).abs() <= 2.0 * f64::EPSILON;
        params[at] = [limit.low, limit.high].into_iter().find(is_near).unwrap_or(params[at]);
    }
}
