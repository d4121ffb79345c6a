//! Folds by group, forward in time and row by row, against a loop over separate fits.

use talweg::prelude::*;
use talweg::{PenaltyPath, Selection};

use crate::support::*;

const PENALTIES: [f64; 3] = [1.0, 0.1, 0.01];

/// The mean held-out loss under each penalty. A split is the rows to train on and those to test.
fn by_hand(data: &Examples, loss: &dyn Objective, splits: &[[Vec<usize>; 2]]) -> Vec<f64> {
    let tested: usize = splits.iter().map(|[_, test]| test.len()).sum();
    let total = |l2: f64| {
        let of_split = |[train, test]: &[Vec<usize>; 2]| {
            let model = talweg::fit(&data.pick(train).dense::<f64>(), loss.with_l2(l2)).unwrap();
            test.len() as f64 * model.loss(&data.pick(test).dense(), loss).unwrap()
        };
        splits.iter().map(of_split).sum::<f64>()
    };
    PENALTIES.map(|l2| total(l2) / tested as f64).into()
}

fn losses(selection: Selection) -> Vec<f64> {
    selection.curve.iter().map(|point| point.loss).collect()
}

#[test]
fn each_kind_of_fold_holds_out_the_rows_that_it_says() {
    let labels = Vec::from_iter((0..240).map(|row| 2020 + row * row % 7));
    let label_split = |label| {
        [false, true].map(|is_held| {
            Vec::from_iter((0..240).filter(|&row| (labels[row] == label) == is_held))
        })
    };
    let by_label = [2020, 2021, 2022, 2024].map(label_split);
    let forward = [60, 120, 180].map(|start| [0..start, start..start + 60].map(Vec::from_iter));
    let path = || PenaltyPath::l2().with_penalties(PENALTIES);
    for kind in [0, 1, 3, 4, 6] {
        let (data, loss) = with_loss(Examples::draw(240, 3, 1.0, kind as u64), kind);
        for (path, splits) in [
            (path().with_row_folds(labels.clone()), &by_label[..]),
            (path().with_folds(4).with_groups(labels.clone()), &by_label),
            (path().with_folds(3).forward_in_time(), &forward),
        ] {
            let found = path.cross_validate(&Chunked(&data.dense(), 50), &loss).unwrap();
            assert_close(&losses(found), &by_hand(&data, &loss, splits), 2e-3);
        }
    }
}

#[test]
fn groups_keep_copies_of_a_row_from_flattering_a_faint_penalty() {
    for seed in 0..3 {
        // Five columns matter, and 45 are noise.
        let mut random = Random::new(seed + 5);
        let once =
            Examples::draw(60, 5, 1.0, seed).map_rows(|x| x.resize_with(50, || random.normal()));
        // With six copies, a random fold almost never holds all of a row's.
        let copies = Vec::from_iter((0..360).map(|row| row % 60));
        let data = once.pick(&copies).dense::<f64>();
        let random = PenaltyPath::l2().cross_validate(&data, SquaredLoss).unwrap();
        let grouped =
            PenaltyPath::l2().with_groups(copies).cross_validate(&data, SquaredLoss).unwrap();
        assert!(grouped.penalty > random.penalty);
        // The noise alone has a loss of 0.5, which no model can beat on new rows.
        let [flattered, honest] =
            [random, grouped].map(|found| losses(found).into_iter().fold(f64::MAX, f64::min));
        assert!(flattered < 0.5 && honest > 0.5, "{flattered} {honest}");
    }
}

#[test]
fn the_one_standard_error_rule_takes_the_strongest_penalty_within_one() {
    let data = Examples::draw(150, 8, 1.0, 0).dense::<f64>();
    let found = PenaltyPath::l1().cross_validate(&data, SquaredLoss).unwrap();
    let place = |penalty| found.curve.iter().position(|point| point.penalty == penalty).unwrap();
    let best = found.curve[place(found.penalty)];
    let at = place(found.one_se_penalty);
    assert!(
        found.one_se_penalty > found.penalty
            && found.curve[at].loss <= best.loss + best.standard_error
    );
    assert!(found.curve[..at].iter().all(|point| point.loss > best.loss + best.standard_error));
}

#[test]
fn folds_that_cannot_be_made_are_errors() {
    let data = Examples::draw(6, 1, 1.0, 0).dense::<f64>();
    let validate = |path: PenaltyPath| path.cross_validate(&data, SquaredLoss);
    assert_says(validate(PenaltyPath::l2().with_groups([1, 2])), "one for each row");
    assert_says(validate(PenaltyPath::l2().with_groups([1, 2, 3, 1, 2, 3])), "number of groups");
    assert_says(validate(PenaltyPath::l2().with_row_folds([4; 6])), "at least 2");
    assert_says(
        validate(PenaltyPath::l2().with_folds(6).forward_in_time()),
        "below the number of rows",
    );
}

#[test]
fn a_class_that_a_fold_cannot_learn_is_refused() {
    let mut data = Examples::draw(120, 2, 1.0, 0);
    let validate = |data: &Examples, path: PenaltyPath| {
        path.with_penalties(PENALTIES).cross_validate(&data.dense::<f64>(), Softmax::new(3))
    };
    let groups = || PenaltyPath::l2().with_groups((0..120).map(|row| row / 10));
    data.y = (0..120).map(|row| f64::from(row % 3)).collect();
    validate(&data, PenaltyPath::l2().forward_in_time()).unwrap();
    validate(&data, groups()).unwrap();

    data.y = (0..120).map(|row| f64::from(row % if row < 110 { 2 } else { 3 })).collect();
    assert_says(validate(&data, PenaltyPath::l2().forward_in_time()), "lack a class");
    assert_says(validate(&data, groups()), "lack a class");
}

#[test]
fn the_largest_labels_stay_apart() {
    let data = Examples::draw(60, 2, 1.0, 0).dense::<f64>();
    let [small, large] = [0, usize::MAX - 5].map(|first| {
        let path = PenaltyPath::l2().with_groups((0..60).map(|row| first + row % 6));
        losses(path.with_penalties(PENALTIES).cross_validate(&data, SquaredLoss).unwrap())
    });
    assert_eq!(small, large);
}
