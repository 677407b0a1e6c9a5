//! `swarmlog tokens`, with the flags of `pulsar tokens`. It needs no broker.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use swarmlog_auth::{Algorithm, Signer, TOKEN_BYTES_MAX, TokenOptions, Unverified, Verifier};
use swarmlog_model::UnixMillis;
use swarmlog_settings::conf;

use crate::{amount, terminal};

const OWNER_ONLY: u32 = 0o600;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a key that both signs and checks tokens
    CreateSecretKey {
        /// HS256, HS384 or HS512
        #[arg(short = 'a', long, value_name = "NAME", default_value = "HS256")]
        signature_algorithm: Algorithm,
        /// Where to write it [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Write it in base64, for use as data:;base64,KEY
        #[arg(short, long)]
        base64: bool,
    },
    /// Make a private key that signs tokens, and a public key that checks them
    CreateKeyPair {
        #[command(flatten)]
        pair: PairAlgorithm,
        #[arg(long, value_name = "FILE")]
        output_private_key: PathBuf,
        #[arg(long, value_name = "FILE")]
        output_public_key: PathBuf,
    },
    /// Print a new token
    Create(Create),
    /// Print a token's header and claims, without checking them
    Show(TokenSource),
    /// Check a token as a broker would, and print its claims
    Validate(Validate),
}

#[derive(clap::Args)]
pub struct PairAlgorithm {
    /// That of the key pair: RS256, RS384, RS512, ES256 or ES384
    #[arg(short = 'a', long, value_name = "NAME", default_value = "RS256")]
    signature_algorithm: Algorithm,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("key").required(true))]
pub struct Create {
    /// The role that it logs in as
    #[arg(short, long, value_name = "ROLE")]
    subject: String,
    /// How long it holds, such as 90s, 1h, 3d or 10y [default: for ever]
    #[arg(short, long, value_name = "SPAN", value_parser = lifetime)]
    expiry_time: Option<Duration>,
    /// A path, file:///PATH or data:;base64,KEY [also -sk]
    #[arg(long, alias = "sk", value_name = "KEY", group = "key")]
    secret_key: Option<String>,
    /// The same for a private key [also -pk]
    #[arg(long, alias = "pk", value_name = "KEY", group = "key")]
    private_key: Option<String>,
    #[command(flatten)]
    pair: PairAlgorithm,
    /// A further field of the header [also -hs]
    #[arg(long, alias = "hs", value_name = "KEY=VALUE", value_parser = header)]
    headers: Vec<(String, Value)>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("key").required(true))]
pub struct Validate {
    /// A path, file:///PATH or data:;base64,KEY [also -sk]
    #[arg(long, alias = "sk", value_name = "KEY", group = "key")]
    secret_key: Option<String>,
    /// The same for a public key [also -pk]
    #[arg(long, alias = "pk", value_name = "KEY", group = "key")]
    public_key: Option<String>,
    #[command(flatten)]
    pair: PairAlgorithm,
    #[command(flatten)]
    source: TokenSource,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct TokenSource {
    /// The token [default: the variable TOKEN, or else SWARMLOG_TOKEN]
    token: Option<String>,
    /// Read it from standard input
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Read it from a file
    #[arg(short = 'f', long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::CreateSecretKey { signature_algorithm, output, base64 } => {
            let secret = swarmlog_auth::generate_secret(signature_algorithm)?;
            let text = BASE64_STANDARD.encode(&secret);
            let bytes = if base64 { text.as_bytes() } else { &secret };
            match output {
                Some(path) => Ok(key_file(&path)?.write_all(bytes)?),
                None if io::stdout().is_terminal() => {
                    ensure!(base64, "a key is not text; give --output FILE or --base64");
                    terminal::line(&text)
                }
                None => Ok(io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())?),
            }
        }
        Command::CreateKeyPair { pair, output_private_key, output_public_key } => {
            ensure!(output_private_key != output_public_key, "each key needs a file of its own");
            let keys = swarmlog_auth::generate_key_pair(pair.signature_algorithm)?;
            let (mut private, mut public) =
                (key_file(&output_private_key)?, key_file(&output_public_key)?);
            Ok(private.write_all(&keys.private).and_then(|()| public.write_all(&keys.public))?)
        }
        Command::Create(arguments) => terminal::line(&create(arguments)?),
        Command::Show(source) => {
            let token = source.read()?;
            let Unverified { header, claims, .. } = Unverified::parse(&token)?;
            let lines = [json!(header).to_string(), "---".into(), json!(claims).to_string()];
            lines.iter().try_for_each(|line| terminal::line(line))
        }
        Command::Validate(Validate { secret_key, public_key, pair, source }) => {
            let public_algorithm = pair.signature_algorithm.to_string();
            let options =
                TokenOptions { secret_key, public_key, public_algorithm, ..Default::default() };
            let verifier = Verifier::new(&options)?.context("the key is empty")?;
            let token = source.read()?;
            verifier.verify(&token, SystemTime::now().into())?;
            terminal::line(&json!(Unverified::parse(&token)?.claims).to_string())
        }
    }
}

fn create(arguments: Create) -> anyhow::Result<String> {
    let Create { subject, expiry_time, secret_key, private_key, pair, headers } = arguments;
    swarmlog_auth::check_role(&subject)?;
    let signer = match private_key {
        Some(key) => Signer::with_private_key(&key, pair.signature_algorithm)?,
        None => Signer::with_secret_key(&secret_key.unwrap_or_default())?,
    };
    let mut claims = json!({"sub": subject});
    if let Some(lifetime) = expiry_time {
        claims["exp"] = ((UnixMillis::from(SystemTime::now()) + lifetime).0 / 1000).into();
    }
    Ok(signer.sign(headers.into_iter().collect(), &claims)?)
}

impl TokenSource {
    fn read(self) -> anyhow::Result<String> {
        if let Some(path) = self.token_file {
            return conf::read_text(&path);
        }
        if self.stdin {
            let mut line = String::new();
            io::stdin().lock().take(2 * TOKEN_BYTES_MAX as u64).read_line(&mut line)?;
            return Ok(line);
        }
        let variable = || ["TOKEN", "SWARMLOG_TOKEN"].iter().find_map(|it| std::env::var(it).ok());
        let token = self.token.or_else(variable);
        token.context("give the token as an argument, with --stdin or --token-file, or in TOKEN")
    }
}

/// A key that is overwritten takes all its tokens with it, so only an empty file may be there.
fn key_file(path: &Path) -> anyhow::Result<File> {
    let cannot_write = || format!("cannot write {}", path.display());
    let mut options = OpenOptions::new();
    let file = options.append(true).create(true).mode(OWNER_ONLY).open(path);
    let file = file.with_context(cannot_write)?;
    let metadata = file.metadata().with_context(cannot_write)?;
    if metadata.is_file() {
        ensure!(metadata.len() == 0, "{} exists; remove it, or name another", path.display());
        file.set_permissions(Permissions::from_mode(OWNER_ONLY)).with_context(cannot_write)?;
    }
    Ok(file)
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    amount::seconds(text).and_then(amount::finite).map(Duration::from_secs)
}

fn header(text: &str) -> anyhow::Result<(String, Value)> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}
