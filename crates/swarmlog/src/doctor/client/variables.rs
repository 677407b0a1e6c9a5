//! Every `${NAME}` in a client's file, whichever program reads that value.

use std::collections::BTreeMap;

use crate::doctor::SET_VARIABLES;
use crate::doctor::json::walk;
use crate::doctor::report::{Problem, Report};
use crate::endpoint::Contents;
use swarmlog_settings::conf;

pub fn check(contents: &Contents, report: &mut Report) {
    // Of a repeated key, only the last counts.
    let values: BTreeMap<String, &str> = match contents {
        Contents::Conf(assignments) => {
            assignments.iter().map(|one| (one.key.clone(), &*one.value)).collect()
        }
        Contents::Json(json) => {
            let texts = walk(json).into_iter();
            texts.filter_map(|(place, value)| Some((place, value.as_str()?))).collect()
        }
    };
    for (place, value) in values.into_iter().filter(|(_, value)| value.contains("${")) {
        match conf::expand_from_environment(value) {
            Ok(_) => report.pass(&place, "its variables are set"),
            Err(error) => report.fail(&place, Problem::new(error, SET_VARIABLES)),
        }
    }
}
