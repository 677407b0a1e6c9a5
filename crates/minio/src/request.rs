//! As much of HTTP/1.1 as the relay and a mock need.

use std::io::{self, BufRead, ErrorKind, Read};

/// A request whose body has a declared length, as all of ours do.
pub struct Request {
    /// The first line and the headers, as they were sent.
    pub head: String,
    pub body: Vec<u8>,
}

impl Request {
    /// Fails at the connection's end.
    pub fn read(client: &mut impl BufRead) -> io::Result<Self> {
        let mut request = Self { head: String::new(), body: Vec::new() };
        while !request.head.ends_with("\r\n\r\n") {
            if client.read_line(&mut request.head)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        let length = request.header("content-length").and_then(|length| length.parse().ok());
        let length = length.unwrap_or(0);
        if (client.take(length).read_to_end(&mut request.body)? as u64) < length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(request)
    }

    pub fn method(&self) -> &str {
        self.head.split(' ').next().unwrap_or_default()
    }

    /// The path with the query.
    pub fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().skip(1).filter_map(|line| line.split_once(':'));
        headers.find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }
}
