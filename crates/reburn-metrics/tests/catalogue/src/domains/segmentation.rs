//! The metrics of `segmentation.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    let task = Task::multiclass(3, Predictions::Logits).with_convention(table.convention);
    table.add("dice", Dice::new(task));
    table.add("dice imagewise each", Dice::new(task).imagewise().per_class());
    table.add("dice each", Dice::new(task).per_class());
    table.add("dice foreground", Dice::new(task).without_background());
    table.add("iou", MeanIou::new(task));
    table.add("iou foreground", MeanIou::new(task).without_background());
    table.add("iou imagewise", MeanIou::new(task).imagewise());
}
