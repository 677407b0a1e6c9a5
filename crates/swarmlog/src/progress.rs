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

/// For work that has nothing to count.
pub fn waiting(what: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} for {elapsed}");
    let spinner = counter(what).with_style(style.expect("the template is valid"));
    spinner.enable_steady_tick(std::time::Duration::from_millis(200));
    spinner
}
