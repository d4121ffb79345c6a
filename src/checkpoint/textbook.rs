//! Storing the textbook optimizers.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::convert::{Stored, same_fields};
use super::shapes::*;
use super::stochastic::{restore_guard, restore_progress, store_guard, store_progress};
use crate::kernel::Real;
use crate::model::Imprint;
use crate::optimizer::guard::{Counts, RunState, Seen};
use crate::optimizer::textbook::{Account, Batching, Recipe, State, Textbook};
use crate::optimizer::{GradientDescent, MiniBatch, Sgd, Stochastic, UpdateRule};
use crate::schedule::Schedule;

same_fields! {
    State => TextbookStateV2 { steps, n_params, slots, l1, accounts, averaged, iterate, iterate_sum }
}

impl Stored for Account {
    type Shape = [f64; 2];

    fn to_shape(&self) -> [f64; 2] {
        [self.allowed, self.applied]
    }

    fn from_shape([allowed, applied]: [f64; 2]) -> Self {
        Self { allowed, applied }
    }
}

impl Stored for Batching {
    type Shape = MethodV2;

    fn to_shape(&self) -> MethodV2 {
        match *self {
            Self::GradientDescent => MethodV2::GradientDescent,
            Self::Sgd => MethodV2::Sgd,
            Self::MiniBatch(size) => MethodV2::MiniBatch(size),
        }
    }

    fn from_shape(shape: MethodV2) -> Self {
        match shape {
            MethodV2::GradientDescent => Self::GradientDescent,
            MethodV2::Sgd => Self::Sgd,
            MethodV2::MiniBatch(size) => Self::MiniBatch(size),
        }
    }
}

/// The average that the state has put in the model, if it has one.
pub fn average<T: Real>(state: &State) -> Option<Vec<T>> {
    (state.averaged > 0)
        .then(|| (0..state.iterate_sum.len()).map(|at| state.average_at(at)).collect())
}

fn migrate(state: TextbookStateV1) -> Result<RunState<State>, &'static str> {
    let TextbookStateV1 { counts, n_params, first, second, iterate, iterate_sum } = state;
    let CountsV1 { steps, epochs, averaged, rows, weight } = counts;
    if second.iter().any(|&square| square < 0.0) {
        return Err("a square in the optimizer's state is negative");
    }
    let slots = if first.len() == second.len() {
        first.into_iter().zip(second).flat_map(<[f64; 2]>::from).collect()
    } else {
        [first, second].concat()
    };
    let state =
        State { steps, n_params, slots, averaged, iterate, iterate_sum, ..State::default() };
    Ok(RunState { counts: Counts { epochs, seen: Seen { rows, weight } }, state })
}

fn store<S: Schedule, R: UpdateRule>(optimizer: &Stochastic<Textbook<S, R>>) -> TextbookV4<&S, &R> {
    let learner = optimizer.learner();
    let Recipe { method, average_from, clipping } = learner.recipe;
    let settings = SettingsV3 {
        clipping,
        method: method.to_shape(),
        rule: &learner.rule,
        shuffle: optimizer.shuffle,
        seed: optimizer.seed,
        averaging: average_from.is_some(),
        average_from: average_from.unwrap_or(0),
    };
    TextbookV4 {
        schedule: &learner.schedule,
        settings,
        state: None,
        progress: Some(store_progress(&optimizer.progress, State::to_shape)),
        guard: Some(store_guard(&optimizer.guard, State::to_shape)),
        accounts_in_gradients: learner.rule.is_adaptive(),
        checksum: optimizer.imprint.checksum(),
    }
}

/// `name` is that of the type which was asked for.
fn restore<S: Schedule, R: UpdateRule>(
    shape: TextbookV4<S, R>,
    name: &str,
) -> Result<Stochastic<Textbook<S, R>>, String> {
    let SettingsV3 { method, rule, shuffle, seed, averaging, average_from, clipping } =
        shape.settings;
    let method = Batching::from_shape(method);
    if method.name() != name {
        return Err(format!("the optimizer is {}, not {name}", method.name()));
    }
    // Accounts in another unit cannot be converted, so the carrying forward starts again.
    let state: fn(TextbookStateV2) -> State =
        match shape.accounts_in_gradients == rule.is_adaptive() {
            true => State::from_shape,
            false => |old| {
                State::from_shape(TextbookStateV2 {
                    accounts: vec![[0.0; 2]; old.accounts.len()],
                    ..old
                })
            },
        };
    let progress = match shape.progress {
        Some(progress) => restore_progress(progress, state),
        None => migrate(shape.state.ok_or("the optimizer's state is missing")?)?,
    };
    let recipe = Recipe { method, average_from: averaging.then_some(average_from), clipping };
    let learner = Textbook::new(recipe, shape.schedule, rule);
    let mut optimizer = Stochastic::resumed(learner, shuffle, seed, progress);
    optimizer.imprint = Imprint::from_checksum(shape.checksum);
    if let Some(guard) = shape.guard {
        optimizer.guard = restore_guard(guard, state);
    }
    Ok(optimizer)
}

macro_rules! stored {
    ($($name:ident),*) => {$(
        impl<S: Schedule + Serialize, R: UpdateRule + Serialize> Serialize for $name<S, R> {
            fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
                store(&self.0).serialize(serializer)
            }
        }

        impl<'de, S, R> Deserialize<'de> for $name<S, R>
        where
            S: Schedule + Deserialize<'de>,
            R: UpdateRule + Deserialize<'de>,
        {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let shape = Deserialize::deserialize(deserializer)?;
                restore(shape, stringify!($name)).map(Self).map_err(D::Error::custom)
            }
        }
    )*};
}

stored!(GradientDescent, Sgd, MiniBatch);
