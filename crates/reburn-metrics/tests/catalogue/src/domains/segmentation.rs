//! The metrics of `segmentation.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    let task = match table.data.kind.as_str() {
        "multilabel" => Task::multilabel(3, Predictions::Logits).with_ignore_index(-1),
        _ => Task::multiclass(3, Predictions::Logits).with_convention(table.convention),
    };
    table.add("dice", Dice::new(task));
    table.add("dice imagewise each", Dice::new(task).imagewise().per_class());
    table.add("dice each", Dice::new(task).per_class());
    table.add("dice foreground", Dice::new(task).without_background());
    table.add("iou", MeanIou::new(task));
    table.add("iou foreground", MeanIou::new(task).without_background());
    table.add("iou imagewise", MeanIou::new(task).imagewise());
    for (name, average) in [("micro", Average::Micro), ("weighted", Average::Weighted)] {
        let dice = Dice::new(task).with_average(average);
        table.add(&format!("dice {name} foreground"), dice.without_background());
        table.add(&format!("dice {name} imagewise"), dice.imagewise());
        table.loss(&format!("soft {name}"), dice.soft());
    }
    table.loss("soft", Dice::new(task).soft());
    table
        .loss("soft imagewise foreground", Dice::new(task).soft().imagewise().without_background());
    table.loss("soft iou", MeanIou::new(task).soft());
    let imagewise = MeanIou::new(task).soft().imagewise();
    table.loss("soft iou imagewise foreground", imagewise.without_background());

    let generalized = GeneralizedDice::new(task);
    table.add("generalized square", generalized);
    table.add("generalized simple", generalized.with_weights(AreaWeights::Inverse));
    table.add("generalized linear", generalized.with_weights(AreaWeights::Equal));
    table.add("generalized foreground", generalized.without_background());
    table.add("generalized each", generalized.per_class());
    table.loss("soft generalized", generalized.soft());

    let hausdorff = || HausdorffDistance::new(task);
    table.add("hausdorff", hausdorff());
    table.add("hausdorff each", hausdorff().per_class());
    table.add("hausdorff spaced", hausdorff().with_spacing([2.5, 1.0, 0.5]));
    table.add("hausdorff 95", hausdorff().with_quantile(0.95));
    let chessboard = hausdorff().with_distance(PixelDistance::Chessboard);
    table.add("hausdorff chessboard", chessboard.without_background());
    let taxicab = hausdorff().with_distance(PixelDistance::Taxicab);
    table.add("hausdorff taxicab directed", taxicab.directed());
}
