//! libFuzzer around the target that `FUZZ_TARGET` names. `cargo xtask fuzz` builds and runs it.

#![cfg_attr(fuzzing, no_main)]

#[cfg(not(fuzzing))]
fn main() -> std::process::ExitCode {
    eprintln!("this build has no fuzzer; run `cargo xtask fuzz`");
    std::process::ExitCode::FAILURE
}

#[cfg(fuzzing)]
mod fuzzer {
    use std::path::PathBuf;
    use std::sync::LazyLock;
    use std::{env, fs, process};

    use rustix::process::{Resource, Rlimit, setrlimit};
    use swarmlog_fuzz::{TARGETS, Target};

    /// A runaway allocation fails, even if its pages are never touched.
    const MEMORY_BYTES_MAX: Option<u64> = Some(2 << 30);

    static TARGET: LazyLock<&Target> = LazyLock::new(|| {
        let name = env::var("FUZZ_TARGET").unwrap_or_default();
        TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
            TARGETS.iter().for_each(|target| println!("{}", target.name));
            process::exit(i32::from(!name.is_empty()))
        })
    });

    fn prepare() {
        let seeds = (TARGET.seeds)();
        if let Some(corpus) = env::var_os("FUZZ_CORPUS").map(PathBuf::from) {
            for (index, seed) in seeds.into_iter().enumerate() {
                fs::write(corpus.join(format!("seed-{index}")), seed).expect("cannot write a seed");
            }
        }
        let limit = Rlimit { current: MEMORY_BYTES_MAX, maximum: MEMORY_BYTES_MAX };
        setrlimit(Resource::Data, limit).expect("cannot limit the memory");
    }

    libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| {
        (TARGET.run)(input);
    });
}
