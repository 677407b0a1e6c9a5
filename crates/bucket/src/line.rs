//! Other people's text, made fit for one line of a log.

const CHARACTERS_MAX: usize = 300;

pub fn one_line(text: &str) -> String {
    let mut line = String::new();
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == CHARACTERS_MAX || line.len() > 2 * CHARACTERS_MAX => return line + "...",
            '"' | '\'' | '\\' => line.push(character),
            _ => line.extend(character.escape_debug()),
        }
    }
    line
}
