//! The plain download that a replay is read against: whole objects, straight into one buffer.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ring::{digest, hmac};
use swarmlog_minio::Minio;

use crate::brokers::archive::{BUCKET, Object, REGION};
use crate::deadline::interrupted;

const BUFFER_BYTES: usize = 1 << 20;
const READ_TIME_MAX: Duration = Duration::from_secs(60);

pub fn megabytes_per_second(minio: &Minio, objects: &[Object], at_once: usize) -> Result<f64> {
    let (start, next, port) = (Instant::now(), AtomicUsize::new(0), minio.port());
    let download = || {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_read_timeout(Some(READ_TIME_MAX))?;
        let mut stream = BufReader::with_capacity(BUFFER_BYTES, stream);
        while let Some(object) = objects.get(next.fetch_add(1, Ordering::Relaxed)) {
            ensure!(!interrupted(), "interrupted");
            stream.get_mut().write_all(signed_get(port, &object.key).as_bytes())?;
            discard_answer(&mut stream, object)?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..at_once).map(|_| scope.spawn(download)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a download panicked"))
    })?;
    let bytes: u64 = objects.iter().map(|object| object.stored_bytes).sum();
    Ok(bytes as f64 / 1e6 / start.elapsed().as_secs_f64())
}

fn discard_answer(stream: &mut impl BufRead, object: &Object) -> Result<()> {
    let (Object { key, stored_bytes, .. }, mut head) = (object, String::new());
    while !head.ends_with("\r\n\r\n") {
        ensure!(stream.read_line(&mut head)? > 0, "MinIO did not answer for {key}");
    }
    let is_whole = head.contains(&format!("\r\nContent-Length: {stored_bytes}\r\n"));
    ensure!(head.starts_with("HTTP/1.1 200") && is_whole, "MinIO answered for {key}:\n{head}");
    let mut left = *stored_bytes as usize;
    while left > 0 {
        let length = stream.fill_buf()?.len().min(left);
        ensure!(length > 0, "MinIO cut {key} short");
        stream.consume(length);
        left -= length;
    }
    Ok(())
}

/// With AWS Signature Version 4. The archive's keys need no escaping.
fn signed_get(port: u16, key: &str) -> String {
    const SIGNED: &str = "host;x-amz-content-sha256;x-amz-date";
    const PAYLOAD: &str = "UNSIGNED-PAYLOAD";
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
    let (path, scope) =
        (format!("/{BUCKET}/{key}"), format!("{}/{REGION}/s3/aws4_request", &time[..8]));
    let headers =
        format!("host:127.0.0.1:{port}\nx-amz-content-sha256:{PAYLOAD}\nx-amz-date:{time}\n");
    let request = format!("GET\n{path}\n\n{headers}\n{SIGNED}\n{PAYLOAD}");
    let hash = hex(digest::digest(&digest::SHA256, request.as_bytes()).as_ref());
    let statement = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{hash}");
    let sign = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let signing_key = scope.split('/').fold(format!("AWS4{}", Minio::SECRET).into_bytes(), sign);
    format!(
        "GET {path} HTTP/1.1\r\n{}authorization:AWS4-HMAC-SHA256 Credential={}/{scope}, \
         SignedHeaders={SIGNED}, Signature={}\r\n\r\n",
        headers.replace('\n', "\r\n"),
        Minio::KEY_ID,
        hex(&sign(signing_key, &statement)),
    )
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
