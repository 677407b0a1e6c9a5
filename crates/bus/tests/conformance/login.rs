//! A broker that wants a login. The other tests show that the right one gets in.

use swarmlog_bus::ErrorKind;

use crate::stage::on_each_back_end;

const WRONG: &str = "the-wrong-secret";

#[test]
#[ignore = "needs a broker that checks logins, as some do in `cargo xtask test bus`"]
fn a_wrong_one_is_an_error_that_does_not_show_it() {
    on_each_back_end(|stage| {
        let stage = stage.with(|config| {
            config.token.iter_mut().for_each(|token| *token = WRONG.into());
            config.login.iter_mut().for_each(|login| login.secret = WRONG.into());
        });
        let producer = stage.bus.producer(&stage.topic);
        let consumer = stage.bus.subscribe(&stage.topic, &stage.group("all"), |_| Ok(()));
        for error in [producer.wait().unwrap_err(), consumer.wait().unwrap_err()] {
            println!("login: {error}");
            assert_eq!(error.kind(), ErrorKind::Unavailable);
            assert!(!format!("{error} {:?}", stage.bus).contains(WRONG));
        }
    });
}
