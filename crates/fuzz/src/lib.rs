//! Fuzz targets for what clients send and what stores hold. Each runs on into the code that uses what was
//! parsed. In the fuzzer's build every checksum is 0, so that changed bytes get past them.

mod doors;
mod machine;
mod payloads;
mod peers;
mod samples;
mod settings;
mod stored;

pub struct Target {
    pub name: &'static str,
    /// Valid inputs, from which the fuzzer sets out.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Returns whether the input was understood. It must not panic, hang or take much memory.
    pub run: fn(&[u8]) -> bool,
}

pub const TARGETS: [Target; 9] = [
    doors::pulsar::TARGET,
    doors::kafka::TARGET,
    doors::http::TARGET,
    payloads::TARGET,
    stored::SEGMENTS,
    stored::CHECKPOINTS,
    stored::OBJECTS,
    settings::TARGET,
    peers::TARGET,
];

/// An input whose first byte says what the rest is.
fn tagged(tag: usize, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&[tag as u8], bytes.as_ref()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A target whose seeds have gone stale would fuzz nothing but its first check.
    #[test]
    fn each_target_understands_its_seeds() {
        let mut stale = Vec::new();
        for Target { name, seeds, run } in TARGETS {
            let seeds = seeds();
            assert!(!seeds.is_empty(), "{name}");
            let show = |seed: &Vec<u8>| format!("{name}: {:.400}", seed.escape_ascii().to_string());
            stale.extend(seeds.iter().filter(|seed| !run(seed)).map(show));
        }
        assert!(stale.is_empty(), "{}", stale.join("\n"));
    }
}
