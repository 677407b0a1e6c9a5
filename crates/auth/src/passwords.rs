//! Users and their passwords, from a file that `htpasswd -m` has written.

use std::collections::HashMap;

use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use crate::source::read_key;
use crate::{AuthError, Login, check_role, refuse};

const SCHEME: &str = "$apr1$";
const PASSWORD_BYTES_MAX: usize = 256;
const ROUNDS: usize = 1000;
const DIGITS: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const HASH_DIGITS: usize = 22;

/// For each user, the salt and the hash.
pub struct Passwords(HashMap<String, (String, String)>);

impl Passwords {
    /// `source` is a path, a `file:` URL or a `data:` URL.
    pub fn load(source: &str) -> Result<Self, AuthError> {
        let parsed =
            read_key(source).and_then(|bytes| Self::parse(&String::from_utf8_lossy(&bytes)));
        parsed.map_err(|error| error.of_setting("basicAuthConf"))
    }

    pub fn parse(text: &str) -> Result<Self, AuthError> {
        let mut users = HashMap::new();
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        let lines = lines.map(str::trim).zip(1..);
        for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
            let (user, stored) = line.split_once(':').unwrap_or_default();
            let parts = stored.trim().strip_prefix(SCHEME).and_then(|rest| rest.split_once('$'));
            let Some((salt, hash)) = parts.filter(|(_, hash)| hash.len() == HASH_DIGITS) else {
                return refuse(format!(
                    "line {number} is not USER:{SCHEME}…; write it with htpasswd -m"
                ));
            };
            check_role(user).map_err(|error| error.of_setting(&format!("line {number}")))?;
            users.insert(user.trim().into(), (salt.into(), hash.into()));
        }
        if users.is_empty() {
            return refuse("the file has no user; add one with htpasswd -m");
        }
        Ok(Self(users))
    }

    /// Takes `user:password`. An unknown user costs as much time as a known one.
    pub fn verify(&self, given: &[u8]) -> Result<Login, AuthError> {
        let mut parts = given.splitn(2, |byte| *byte == b':');
        let (user, password) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let known = str::from_utf8(user).ok().and_then(|user| self.0.get_key_value(user));
        let (salt, hash) = known.map_or(("", ""), |(_, (salt, hash))| (salt, hash));
        let is_right = password.len() <= PASSWORD_BYTES_MAX
            && apr1(password, salt.as_bytes()).ct_eq(hash.as_bytes()).into();
        match known.filter(|_| is_right) {
            Some((user, _)) => Ok(Login { role: user.as_str().into(), expires: None }),
            None => refuse("the user or the password is wrong"),
        }
    }
}

/// Apache's variant of MD5-crypt.
fn apr1(password: &[u8], salt: &[u8]) -> Vec<u8> {
    let md5 = |parts: &[&[u8]]| <[u8; 16]>::from(Md5::digest(parts.concat()));
    let filler =
        Vec::from_iter(md5(&[password, salt, password]).into_iter().cycle().take(password.len()));
    let length_bits = 0..usize::BITS - password.len().leading_zeros();
    let marks = Vec::from_iter(
        length_bits.map(|bit| if password.len() >> bit & 1 == 1 { 0 } else { password[0] }),
    );
    let mut digest = md5(&[password, SCHEME.as_bytes(), salt, &filler, &marks]);
    for round in 0..ROUNDS {
        let (first, last) =
            if round % 2 == 1 { (password, &digest[..]) } else { (&digest[..], password) };
        let unless = |divisor, part| if round % divisor == 0 { &[][..] } else { part };
        digest = md5(&[first, unless(3, salt), unless(7, password), last]);
    }
    let groups: [&[usize]; 6] =
        [&[0, 6, 12], &[1, 7, 13], &[2, 8, 14], &[3, 9, 15], &[4, 10, 5], &[11]];
    let digits = |group: &[usize]| {
        let bits = group.iter().fold(0, |bits, &index| bits << 8 | usize::from(digest[index]));
        (0..=group.len()).map(move |place| DIGITS[bits >> (6 * place) & 63])
    };
    groups.into_iter().flat_map(digits).collect()
}

#[test]
fn hashes_that_openssl_has_made_are_verified() {
    let text = "\u{feff}# staff\r\n\r\nagent : $apr1$2eqsGF9c$efznNUZMApFBFTRuaAlPi1\rlong:$apr1$7aJBW3Q.$VVoFAv1xZbdRlWJKrcnWo1\n";
    let users = Passwords::parse(text).unwrap();
    let role =
        |given: &str| users.verify(given.as_bytes()).ok().map(|login| login.role.to_string());
    assert_eq!(role("agent:pass:word").as_deref(), Some("agent"));
    assert_eq!(role("long:a password of more than sixteen bytes").as_deref(), Some("long"));
    for wrong in ["agent:pass", "agent:", "agent", "long:pass:word", "nobody:", ":", ""] {
        assert_eq!(role(wrong), None, "{wrong}");
    }
    let fault = Passwords::parse("\nagent:$2y$05$secret").err().unwrap().to_string();
    assert_eq!(fault, "line 2 is not USER:$apr1$…; write it with htpasswd -m");
    let fault = Passwords::parse("# staff\n").err().unwrap().to_string();
    assert_eq!(fault, "the file has no user; add one with htpasswd -m");
}
