//! Telling spam from other messages with hashed words, a chunk at a time and with no vocabulary.

use talweg::prelude::*;
use talweg::{FeatureHasher, Result};

/// Made-up messages, model-labelled: 1 is spam.
const MESSAGES: [(f64, &str); 12] = [
    (1.0, "WIN a free prize now, just click here"),
    (0.0, "Are we still on for lunch tomorrow?"),
    (1.0, "Free entry! Claim your cash reward today"),
    (0.0, "The meeting has moved to room 4"),
    (1.0, "Urgent: click to claim your prize"),
    (0.0, "Can you send me the notes from the meeting?"),
    (1.0, "Cheap loans, instant cash, apply now"),
    (0.0, "Running late, start lunch without me"),
    (1.0, "You have been chosen to win a free holiday"),
    (0.0, "Thanks for the notes, see you tomorrow"),
    (1.0, "Last chance to claim your free offer"),
    (0.0, "I left the keys on the kitchen table"),
];

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

fn main() -> Result<()> {
    let hasher = FeatureHasher::new(18)?;
    let mut model = LinearModel::<f32>::new(hasher.n_features());
    // AdaGrad gives rare words larger steps than common ones.
    let mut optimizer = Sgd::new(Constant::new(0.5)).with_rule(Rule::adagrad());

    for chunk in MESSAGES.chunks(4) {
        let x = hasher.counts(chunk.iter().map(|(_, text)| words(text)))?;
        let labels: Vec<f64> = chunk.iter().map(|&(label, _)| label).collect();
        optimizer.epoch(&mut model, &Dataset::new(x, labels)?, &LogisticLoss)?;
    }

    let unseen = ["Click now for your FREE cash", "Shall we have lunch after the meeting?"];
    let probabilities = model.predict_probabilities(hasher.counts(unseen.map(words))?)?;
    for (text, spam) in unseen.iter().zip(probabilities.column(1)) {
        println!("{:3.0}% spam: {text}", 100.0 * spam);
    }
    Ok(())
}
