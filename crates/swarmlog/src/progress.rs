//! A line on standard error that counts long work. It shows only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn counter(what: &'static str) -> ProgressBar {
    let template = "{spinner} {human_pos} {msg} in {elapsed}";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new_spinner()
        .with_style(style)
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}
