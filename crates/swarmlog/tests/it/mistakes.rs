//! An operator's slips, each of which could cost history.

use std::fs;
use std::process::Command;

use crate::broker::{Broker, data, run, serve};
use crate::site::{Site, new_folder};
use crate::traffic::assert_lines;

#[test]
fn a_start_without_the_settings_does_not_shorten_the_retention() {
    let folder = Broker::start(&["defaultRetentionTimeInMinutes=525600"]).stop();
    run(&mut serve(&folder), b"").failed_with("kept with defaultRetentionTimeInMinutes=525600");
    let folder = Broker::start_in(folder, &["defaultRetentionTimeInMinutes=10080"]).stop();
    Broker::start_in(folder, &[]).stop();
}

#[test]
fn a_flush_of_a_mistyped_directory_asks_no_other_broker() {
    Site::directory().run("archive flush").failed_with("is not a data directory");
}

#[test]
fn an_old_copy_of_the_data_directory_is_refused() {
    let (site, copy) = (Site::directory(), new_folder());
    let original = site.start().stop();
    run(Command::new("cp").arg("-r").args([data(&original, ""), data(&copy, "")]), b"").output();
    let original = site.start_in(original).stop();
    site.run_in(&copy, "serve").failed_with("the data directory is an old copy");
    site.start_in(original).stop();
}

#[test]
fn a_lost_settings_object_is_named_and_written_again() {
    let site = Site::directory();
    let broker = site.start();
    broker.produce("t", 0..10);
    broker.flush();
    let folder = broker.stop();
    fs::remove_dir_all(site.root.join("settings")).unwrap();
    site.run("archive verify").failed_with("the object in settings/ is missing");
    site.run_in(&new_folder(), "serve").failed_with("the archive of another data directory");
    site.start_in(folder).stop();
    assert_lines(&site.start_in(site.restore().0).run("replay t", "").output(), 0..10);
}

#[test]
fn an_archive_does_not_move_to_where_another_is_moving() {
    let (site, folder) = (Site::directory(), Broker::start(&[]).stop());
    fs::create_dir_all(site.root.join("moving")).unwrap();
    fs::write(site.root.join("moving/0123456789abcdef"), "x").unwrap();
    site.run_in(&folder, "serve").failed_with("holds the archive of another data directory");
    assert_eq!(Vec::from_iter(site.keys("")), ["moving/0123456789abcdef"]);
    Broker::start_in(folder, &[]).stop();
}

#[test]
fn a_new_bucket_that_cannot_be_reached_stops_the_start() {
    let Some(mut minio) = swarmlog_minio::Minio::start_or_skip() else { return };
    let (site, folder) = (Site::on(&minio), Broker::start(&[]).stop());
    minio.stop();
    site.run_in(&folder, "serve").failed_with("cannot use the archive");
}
