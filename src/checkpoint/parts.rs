//! Storing models, bases, schedules, rules and hashers.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::convert::{Stored, same_fields, serde_by_shape};
use super::params::Params;
use super::shapes::*;
use crate::basis::{Basis, Gaussian, Identity, Polynomial, Sigmoid, Standardize};
use crate::data::FeatureHasher;
use crate::kernel::Real;
use crate::model::LinearModel;
use crate::optimizer::Rule;
use crate::schedule::{Constant, Cosine, InverseSqrt, Power, WarmUp};

same_fields! {
    Identity => IdentityV2 { n_features }
    Polynomial => PolynomialV2 { degree, n_features }
    Gaussian => GaussianV2 { centers, width, n_features }
    Sigmoid => SigmoidV2 { centers, scale }
    Standardize => StandardizeV2 { means, deviations }
    Constant => ConstantV2 { rate }
    InverseSqrt => InverseSqrtV2 { first_rate }
    Power => PowerV2 { first_rate, power }
    Cosine => CosineV2 { first_rate, steps }
}
serde_by_shape!(Identity, Polynomial, Gaussian, Sigmoid, Standardize);
serde_by_shape!(Constant, InverseSqrt, Power, Cosine, Rule);

impl Stored for Rule {
    type Shape = RuleV2;

    fn to_shape(&self) -> RuleV2 {
        match *self {
            Self::Plain => RuleV2::Plain,
            Self::Momentum { beta } => RuleV2::Momentum { beta },
            Self::AdaGrad { epsilon } => RuleV2::AdaGrad { epsilon },
            Self::Adam { beta1, beta2, epsilon } => RuleV2::Adam { beta1, beta2, epsilon },
        }
    }

    fn from_shape(shape: RuleV2) -> Self {
        match shape {
            RuleV2::Plain => Self::Plain,
            RuleV2::Momentum { beta } => Self::Momentum { beta },
            RuleV2::AdaGrad { epsilon } => Self::AdaGrad { epsilon },
            RuleV2::Adam { beta1, beta2, epsilon } => Self::Adam { beta1, beta2, epsilon },
        }
    }
}

impl<S: Serialize> Serialize for WarmUp<S> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let Self { steps, then } = self;
        WarmUpV2 { steps: *steps, then }.serialize(serializer)
    }
}

impl<'de, S: Deserialize<'de>> Deserialize<'de> for WarmUp<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let WarmUpV2 { steps, then } = Deserialize::deserialize(deserializer)?;
        Ok(Self { steps, then })
    }
}

impl<T: Real + Serialize, B: Serialize> Serialize for LinearModel<T, B> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let Self { basis, outputs, intercept, loss_params, .. } = self;
        LinearModelV4 {
            basis,
            outputs: *outputs,
            intercept: *intercept,
            loss_params: *loss_params,
            params: Params(self.param_slice()),
        }
        .serialize(serializer)
    }
}

impl<'de, T, B> Deserialize<'de> for LinearModel<T, B>
where
    T: Real + Deserialize<'de>,
    B: Basis + Deserialize<'de>,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let LinearModelV4 { basis, outputs, intercept, loss_params, params: Params(params) } =
            Deserialize::deserialize(deserializer)?;
        let mut model = Self::from_parts(basis, outputs, intercept, params);
        model.loss_params = loss_params;
        model.checked().map_err(D::Error::custom)
    }
}

impl Serialize for FeatureHasher {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        FeatureHasherV2 { bits: self.bits, crosses: self.crosses().to_vec() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for FeatureHasher {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let FeatureHasherV2 { bits, crosses } = Deserialize::deserialize(deserializer)?;
        let with_crosses = |hasher| crosses.into_iter().try_fold(hasher, Self::with_hashed_cross);
        Self::new(bits).and_then(with_crosses).map_err(D::Error::custom)
    }
}
